"""A small map in a corner of the canvas, with the scale bar and the sweep's buttons."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QRectF, Qt, QTimer
from qtpy.QtGui import QColor, QImage, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QFrame, QInputDialog, QOpenGLWidget, QWidget

from napari_malaria.cells import Label, is_infected
from napari_malaria.cells.labels import COLOURS, SELECTED
from napari_malaria.review.navigation import SeenArea
from napari_malaria.slides import Picture
from napari_malaria.slides.scaled import read_scaled, resized
from napari_malaria.viewer.docks.annotate.navigation import Navigation, ScaleBar
from napari_malaria.viewer.docks.annotate.slide_gallery import SlideGallery
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.widgets.controls import column_in, label, row
from napari_malaria.viewer.widgets.gallery.grid import Thumbnails
from napari_malaria.viewer.widgets.keys import NEXT_FIELD, PREVIOUS_FIELD

LONGEST_SIDE, SHORTEST_SIDE = 180, 24
UNSEEN = (0, 0, 0, 105)
CONFIRMED = (200, 0, 0)
REDRAW_MS = 120
TIP = (
    "The whole picture. Click or drag to go there.\n"
    "Yellow: the machine's infected cells. Red: those you confirmed.\n"
    "Bright: what you have looked at, close enough to judge cells."
)
STYLE = """
QFrame#navigator { background: #262930; border-radius: 4px; }
QFrame#navigator QWidget { background: transparent; color: white; font-size: 11px; }
QFrame#navigator QPushButton { background: #414851; }
"""
MARGIN = 8


class Overview(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__(toolTip=TIP)
        self._session = session
        self.thumbnails = Thumbnails(self)
        self.thumbnails.arrived.connect(self.update)
        self._coverage: SeenArea | None = None
        self._film = QPixmap()  # shade and dots
        self._soon = QTimer(self, singleShot=True, interval=REDRAW_MS, timeout=self._draw_film)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_picture(self, picture: Picture | None, coverage: SeenArea | None) -> None:
        self.thumbnails.clear()
        self._coverage, self._film = coverage, QPixmap()
        if picture is not None:
            scale = LONGEST_SIDE / max(picture.bounds.width, picture.bounds.height)
            sides = (max(round(side * scale), SHORTEST_SIDE) for side in (picture.bounds.width, picture.bounds.height))
            self.setFixedSize(*sides)
            self.thumbnails.want([("map", partial(_small_picture, picture, 2 * scale))])
            self.redraw_soon()

    def redraw_soon(self) -> None:
        """Not within the keystroke that changed a cell: the map can wait a moment, and the next cell can't."""
        if not self._soon.isActive():
            self._soon.start()

    def _draw_film(self) -> None:
        if self._coverage is None or self._session.picture is None:
            return
        cells, width, height = self._session.cells, self.width(), self.height()
        seen = resized(self._coverage.seen.view(np.uint8) * 255, width, height) > 0
        film = np.where(seen[..., None], 0, UNSEEN).astype(np.uint8)
        rows = np.flatnonzero(is_infected(cells.label))
        rows = rows[(cells.image[rows] == self._session.image) & (cells.counted[rows] | self._session.decided[rows])]
        x, y = (axis.astype(int) for axis in self._on_map(cells.x[rows], cells.y[rows]))
        radius = int(len(rows) < 1000)
        for by_reader, colour in (False, COLOURS[Label.RING]), (True, CONFIRMED):
            chosen = self._session.decided[rows] == by_reader
            for dx, dy in np.ndindex(2 * radius + 1, 2 * radius + 1):
                across, down = (
                    (x[chosen] + dx - radius).clip(0, width - 1),
                    (y[chosen] + dy - radius).clip(0, height - 1),
                )
                film[down, across] = (*colour, 255)
        pixels = film.tobytes()
        self._film = QPixmap.fromImage(QImage(pixels, width, height, QImage.Format.Format_RGBA8888).copy())
        self.update()

    def _on_map(self, x: Any, y: Any) -> tuple[Any, Any]:
        assert self._session.picture is not None
        bounds = self._session.picture.bounds
        return (x - bounds.x0) * self.width() / bounds.width, (y - bounds.y0) * self.height() / bounds.height

    def paintEvent(self, event: Any) -> None:
        if self._session.picture is None:
            return
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.fillRect(self.rect(), QColor("lightgrey"))
        for layer in self.thumbnails.get("map"), self._film:
            if layer is not None and not layer.isNull():
                painter.drawPixmap(self.rect(), layer)
        view = self._session.view.box
        (x0, y0), (x1, y1) = self._on_map(view.x0, view.y0), self._on_map(view.x1, view.y1)
        frame = QRectF(0, 0, max(x1 - x0 - 1, 6), max(y1 - y0 - 1, 6))
        frame.moveCenter(QRectF(x0, y0, x1 - x0, y1 - y0).center())
        for colour, width in (QColor("black"), 3), (QColor(*SELECTED), 1):
            painter.setPen(QPen(colour, width))
            painter.drawRect(frame)

    def mousePressEvent(self, event: Any) -> None:
        if (picture := self._session.picture) is not None:
            bounds, point = picture.bounds, event.pos()
            across, down = np.clip([point.x() / self.width(), point.y() / self.height()], 0, 1)
            self._session.view.look_at(bounds.x0 + across * bounds.width, bounds.y0 + down * bounds.height)

    def mouseMoveEvent(self, event: Any) -> None:
        if event.buttons():
            self.mousePressEvent(event)


def _small_picture(picture: Picture, scale: float) -> np.ndarray:
    return read_scaled(picture, picture.bounds, min(scale, 1), browsing=True).pixels


class SlideMapCorner(QFrame):
    def __init__(self, gallery: SlideGallery, navigation: Navigation) -> None:
        super().__init__(gallery, objectName="navigator")
        self._session, self._navigation = gallery.session, navigation
        self.overview, self.scale_bar, self.progress = Overview(gallery.session), ScaleBar(gallery.session), label()
        self.progress.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.progress.setToolTip("How much of this picture you have looked at, close enough to judge cells")
        back = gallery.key_button("Back", PREVIOUS_FIELD, "To the field before", partial(navigation.sweep, -1))
        on = gallery.key_button(
            "Next field", NEXT_FIELD, "Sweep the slide, field by field", partial(navigation.sweep, 1)
        )
        self.fold_button = gallery.key_button("–", "", "Hide or show the map", self._fold)
        self.fold_button.setFixedWidth(20)
        column = column_in(self, margin=4)
        column.setSpacing(2)
        column.setSizeConstraint(column.SizeConstraint.SetFixedSize)
        column.addWidget(self.overview, alignment=Qt.AlignmentFlag.AlignHCenter)
        for widget in self.progress, row(back, on, self.fold_button), self.scale_bar:
            column.addWidget(widget)
        self.setStyleSheet(STYLE)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)  # a click on the map is none on the slide
        self.hide()
        navigation.picture_changed.connect(self._show_picture)
        self.scale_bar.clicked.connect(self._ask_for_scale)
        navigation.looked.connect(self._show_progress)

    def place_on(self, canvas: QWidget) -> None:
        if self.parent() is not canvas:
            self.setParent(canvas)
            self.move(MARGIN, MARGIN)
            self._show_picture()

    def resizeEvent(self, event: Any) -> None:
        if isinstance(self.parent(), QOpenGLWidget):
            self._session.view.covered = self.geometry().right() + 1, self.geometry().bottom() + 1

    def follow_view(self) -> None:
        self.overview.update()
        self.scale_bar.update()

    def closeEvent(self, event: Any) -> None:
        self.overview.thumbnails.clear()
        self._session.view.covered = 0, 0

    def _show_picture(self) -> None:
        picture = self._session.picture
        self.overview.show_picture(picture, self._navigation.coverage)
        self.setVisible(picture is not None and isinstance(self.parent(), QOpenGLWidget))
        self._show_progress()

    def _show_progress(self) -> None:
        self.scale_bar.entered = self._navigation.entered_scale
        self.scale_bar.update()
        if (coverage := self._navigation.coverage) is not None:
            share = f"{coverage.share:.0%}" if not 0 < coverage.share < 0.01 else "<1%"
            self.progress.setText(" · ".join(filter(None, [self._navigation.field, f"{share} seen"])))
            self.overview.redraw_soon()

    def _ask_for_scale(self) -> None:
        question = "Micrometres across one pixel of this slide (0 to forget it):"
        scale, accepted = QInputDialog.getDouble(
            self.window(), "Scale", question, self._navigation.entered_scale or 0, 0, 100, 3
        )
        if accepted:
            self._navigation.enter_scale(scale or None)

    def _fold(self) -> None:
        self.overview.setVisible(self.overview.isHidden())
        self.fold_button.setText("+" if self.overview.isHidden() else "–")
