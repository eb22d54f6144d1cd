"""Moving over the slide field by field, its scale, and remembering where the reader has been."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QRect, Qt, QTimer, Signal
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.review.merged import USUAL_DIAMETER_PX
from napari_malaria.review.navigation import Place, Position, SeenArea, Sweep
from napari_malaria.viewer.docks.annotate.slide_gallery import SlideGallery
from napari_malaria.viewer.review_state import NOBODY
from napari_malaria.viewer.session import Session

RED_CELL_MICRONS = 7.5
LONGEST_PX = 170
JUDGED_FROM_PX = 30  # a cell's diameter on the screen
SWEPT_AT_PX = 60
DWELL_MS = 250  # a view that is only passed through has not been looked at
SAVE_MS = 2000


def scale_bar(session: Session, entered: float | None = None) -> tuple[int, str]:
    """A round length: how many pixels of the screen it takes, and its caption."""
    measured = entered or (session.picture.microns_per_pixel if session.picture else None)
    diameter = session.analysis.cell_diameter_px if session.analysis else None
    per_pixel = measured or (diameter and RED_CELL_MICRONS / diameter)
    longest = LONGEST_PX / session.view.zoom * (per_pixel or 1)
    decade = 10 ** math.floor(math.log10(longest))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= longest * 1.000001)
    text = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    if not measured:
        text = f"≈ {text}, estimated" if per_pixel else f"{length:g} px, scale unknown"
    return round(LONGEST_PX * length / longest), text


class ScaleBar(QWidget):
    clicked = Signal()

    def __init__(self, session: Session) -> None:
        tip = f"Where the file gives no scale, it is estimated by taking a red cell as {RED_CELL_MICRONS} µm across.\n"
        super().__init__(toolTip=tip + "Click to enter the true scale.")
        self.entered: float | None = None  # microns a pixel
        self._session = session
        self.setFixedSize(LONGEST_PX + 10, 24)

    def mouseReleaseEvent(self, event: Any) -> None:
        self.clicked.emit()

    def paintEvent(self, event: Any) -> None:
        pixels, text = scale_bar(self._session, self.entered)
        painter = QPainter(self)
        painter.fillRect((self.width() - pixels) // 2, 3, pixels, 3, QColor("white"))
        painter.setPen(QColor("white"))
        painter.drawText(QRect(0, 7, self.width(), 17), Qt.AlignmentFlag.AlignCenter, text)


class Navigation(QObject):
    picture_changed = Signal()
    looked = Signal()

    def __init__(self, gallery: SlideGallery) -> None:
        super().__init__(gallery)
        self._gallery, self._session = gallery, gallery.session
        self.coverage: SeenArea | None = None
        self.field = ""  # the last one swept to, in words
        self._place: Place | None = None
        self._reader, self._fingerprint = NOBODY, ""
        self._swept: tuple[int, float, float, float] | None = None  # picture, x, y and zoom
        self._fields_key: object = None
        self._with_cells = np.empty(0, int)
        self._dwell = QTimer(self, singleShot=True, interval=DWELL_MS, timeout=self._look)
        self._saving = QTimer(self, singleShot=True, interval=SAVE_MS, timeout=self.save)
        self._returning = QTimer(self, singleShot=True, timeout=self._go_back)

    def arrive(self) -> None:
        slide, self._reader = self._session.slide, self._gallery.state.reader or NOBODY
        self._place, self._swept, self.field = Place.load(slide, self._reader) if slide else None, None, ""
        self.turn()
        self._returning.start(0)  # once napari has fitted the new layer to the window

    def leave(self) -> None:
        self.save()
        for timer in self._dwell, self._saving, self._returning:
            timer.stop()
        self._place = self.coverage = self._fields_key = None

    def follow_reader(self) -> None:
        """Another reader has seen nothing yet, but one who has just given their name is still the same person."""
        reader, slide = self._gallery.state.reader or NOBODY, self._session.slide
        if reader != self._reader and slide and self._place is not None:
            if self._reader != NOBODY:
                self.save()
            if (theirs := Place.load(slide, reader)).centre or self._reader != NOBODY:
                self._place = theirs
            self._reader = reader
            self.turn()

    def turn(self) -> None:
        picture, place = self._session.picture, self._place
        self.coverage = None
        with suppress(InputError, OSError):  # a slide that has gone is named by whatever needs its pixels
            if picture and place:
                self._fingerprint = picture.fingerprint
                self.coverage = SeenArea(picture, place.seen.get(self._fingerprint, ""))
        self.picture_changed.emit()
        self.moved()

    @property
    def entered_scale(self) -> float | None:
        return self._place.microns_per_pixel if self._place else None

    def enter_scale(self, microns_per_pixel: float | None) -> None:
        if self._place is not None:
            self._place.microns_per_pixel = microns_per_pixel
            self.save()
            self.looked.emit()

    def moved(self) -> None:
        self._dwell.start()

    def sweep(self, direction: int) -> None:
        """To the next field, or the one before. From afar it starts at the first; bare glass is passed over."""
        session, view = self._session, self._session.view
        if session.slide is None:
            return
        image, (x, y), zoom = session.image, view.centre, view.zoom
        x += view.covered[0] / 2 / zoom
        swept = self._swept
        if swept and swept[0] == image and math.dist((x, y), swept[1:3]) < max(view.screen_size) / swept[3]:
            _, x, y, zoom = swept  # they only went in for a closer look
        starting = zoom * self._diameter < JUDGED_FROM_PX
        zoom = SWEPT_AT_PX / self._diameter if starting else zoom
        here = -1 if starting else int(self._sweep(image, zoom).field_at(x, y))
        direction = 1 if starting else direction
        while 0 <= image < len(session.slide.pictures):
            sweep = self._sweep(image, zoom)
            fields = self._fields(sweep, image)
            if len(ahead := fields[fields > here] if direction > 0 else fields[fields < here][::-1]):
                session.image = image
                x, y = sweep.centre(int(ahead[0]))
                view.look_beside_map(x, y, zoom)
                self._swept = image, x, y, zoom
                self.field = f"Field {np.searchsorted(fields, ahead[0]) + 1:,} of {len(fields):,}"
                self._gallery.let_go()
                self.looked.emit()
                return
            image, here = image + direction, -1 if direction > 0 else 2**62
        self._gallery.message.say(f"That was the {'last' if direction > 0 else 'first'} field.")

    def _sweep(self, image: int, zoom: float) -> Sweep:
        """Of fields that lie beside the map, which would hide a corner of each."""
        assert self._session.slide is not None
        width, height = self._session.view.clear_size
        return Sweep(self._session.slide.pictures[image].bounds, width / zoom, height / zoom)

    def _fields(self, sweep: Sweep, image: int) -> np.ndarray:
        """Those worth a look: all of them, unless a whole analysis says where the cells are."""
        analysis, cells = self._session.analysis, self._session.cells
        if analysis is None or analysis.partial or not len(analysis.cells):
            return np.arange(len(sweep))
        key = analysis, image, sweep.box(0), len(cells)
        if key != self._fields_key:
            here = cells.image == image
            self._fields_key, self._with_cells = (
                key,
                np.flatnonzero(np.bincount(sweep.field_at(cells.x[here], cells.y[here]))),
            )
        return self._with_cells

    @property
    def _diameter(self) -> float:
        picture, analysis = self._session.picture, self._session.analysis
        from_scale = RED_CELL_MICRONS / picture.microns_per_pixel if picture and picture.microns_per_pixel else None
        return (analysis and analysis.cell_diameter_px) or from_scale or USUAL_DIAMETER_PX

    def _look(self) -> None:
        view = self._session.view
        if self._place and self.coverage and view.zoom * self._diameter >= JUDGED_FROM_PX:
            x0, y0, x1, y1 = view.box
            right, below = np.array(view.centre) + (np.array(view.covered) - np.array(view.screen_size) / 2) / view.zoom
            self.coverage.look(Box(max(int(right), x0), y0, x1, y1))
            self.coverage.look(Box(x0, max(int(below), y0), x1, y1))
            self._place.seen[self._fingerprint] = self.coverage.packed
            self.looked.emit()
        if not self._saving.isActive():
            self._saving.start()

    def save(self) -> None:
        session, place = self._session, self._place
        if session.slide is None or session.picture is None or place is None or self._returning.isActive():
            return
        bounds = session.picture.bounds
        if place == Place() and not len(session.cells) and session.view.box.clipped(bounds) == bounds:
            return  # a slide that was only glanced at gets no work folder
        x, y = np.clip(session.view.centre, 0, session.picture.box[2:]).tolist()
        place.centre, place.zoom = Position(image=session.picture.name, x=x, y=y), session.view.zoom
        spot = session.selected
        place.cell = spot and Position(image=session.slide.names[spot.image], x=spot.x, y=spot.y)
        place.save(session.slide, self._reader)

    def _go_back(self) -> None:
        session, place, review = self._session, self._place, self._gallery.state.review
        if session.slide is None or place is None or place.centre is None:
            return
        names = session.slide.names

        def number(position: Position) -> int:
            return names.index(position.image) if position.image in names else 0

        session.image = number(place.centre)
        session.view.look_at(place.centre.x, place.centre.y, place.zoom)
        if place.cell and review and (row := review.row_at(place.cell.x, place.cell.y, number(place.cell))) is not None:
            self._gallery.resume_at(row)
