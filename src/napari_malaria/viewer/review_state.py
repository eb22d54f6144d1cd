"""The reader, and their review of the session's slide, shared by every dock of a viewer."""

import numpy as np
import shapely
from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QInputDialog, QWidget

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.review.decisions import Review
from napari_malaria.review.marks import AREA_COLOURS, Area, Purpose, geometry_of
from napari_malaria.review.readers import Preferences, reader_name
from napari_malaria.viewer.layers.data_layers import IdLayer
from napari_malaria.viewer.layers.points import PointsLayer
from napari_malaria.viewer.layers.regions import RegionPen, RegionsLayer
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.widgets.dock import bring_up

QUESTION = "Your name, to be kept with each of your decisions:"
NOBODY = "(unnamed)"  # looks, but never marks
OTHER_WINDOWS_MS = 2000


def known_reader() -> str | None:
    return Preferences.load().reader.strip() or None


def remember_reader(name: str) -> None:
    Preferences.change(reader=reader_name(name))


def ask_reader(parent: QWidget | None, again: bool = False) -> str | None:
    """The remembered name, or else the one typed now; None if they give none. `again` lets another reader sit down."""
    if (known := known_reader()) and not again:
        return known
    typed, accepted = QInputDialog.getText(parent, "Who is reading?", QUESTION, text=known or "")
    if not accepted or not typed.strip():
        return None
    remember_reader(typed)
    return reader_name(typed)


class ReviewState(QObject):
    changed = Signal()  # the reading, its cells, marks or areas
    noticed = Signal(str)
    list_asked = Signal(object, str)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.reader = known_reader()
        self.review: Review | None = None
        self.failure = ""  # why an open slide has no reading
        self.importing = False  # a job writes to the marks, and will hand over a reading that has them
        self.pen = RegionPen(session, "New region", "#{:02x}{:02x}{:02x}".format(*AREA_COLOURS[Purpose.COUNT]))
        self.regions = RegionsLayer(session, self.signed)
        self.points = PointsLayer(session, "Suspects and marks", self.signed)
        self._other_windows = QTimer(self, interval=OTHER_WINDOWS_MS, timeout=self._take_in_other_windows)
        session.slide_leaving.connect(self._leave)
        session.slide_changed.connect(self._open)
        session.cells_changed.connect(self._tell)
        self._open()

    def set_reader(self, name: str) -> None:
        remember_reader(name)
        if reader_name(name) != self.reader:
            self.reader = reader_name(name)
            self._open()

    def signed(self, parent: QWidget | None = None) -> Review:
        """The reading, for changing. Asks for the reader's name if it is not known yet."""
        if self.reader is None:
            if (name := ask_reader(parent)) is None:
                raise InputError("Nothing was marked: each mark needs its reader's name.")
            self.set_reader(name)
        if self.importing:
            raise InputError("Nothing was marked: wait for the import to end, or cancel it.")
        if self.review is None:
            raise InputError(self.failure or "Open a slide first.")
        return self.review

    def show_list(self, rows: np.ndarray | list[int], title: str) -> None:
        """Bring up the Annotate dock on exactly these cells, in this order."""
        if not self.receivers(self.list_asked):
            bring_up(self.session.viewer, "Annotate")
        self.list_asked.emit(np.asarray(rows, np.intp), title)

    def take_up(self, review: Review) -> None:
        self._leave()
        self.review, self.session.overrule = review, self._overrule
        review.cells_changed.connect(self._show_cells)
        review.areas_changed.connect(self.show_areas)
        review.store.noticed.connect(self._notice)
        self._other_windows.start()
        self.show_areas()

    def _leave(self) -> None:
        self._other_windows.stop()
        if self.review is not None:
            self.review.cells_changed.disconnect(self._show_cells)
            self.review.areas_changed.disconnect(self.show_areas)
        self.review, self.failure, self.session.overrule = None, "", None

    def _open(self) -> None:
        self._leave()
        review = None
        if (slide := self.session.slide) is not None:
            if slide.source:
                Preferences.opened(slide.source)
            try:
                review = Review(slide, self.reader or NOBODY, self.session.analysis)
            except (InputError, OSError) as error:
                self.failure = str(error)
        if review is None:
            self.show_areas()
        else:
            self.take_up(review)

    def _overrule(self, found: Cells) -> tuple[Cells, np.ndarray]:
        assert self.review is not None
        if self.review.merged.analysis is not self.session.analysis:
            self.review.set_analysis(self.session.analysis, self.review.merged.diameter)
        return self.review.merged.cells, self.review.merged.reviewed

    def _show_cells(self) -> None:
        self.session.refresh_cells()

    def show_areas(self) -> None:
        areas = self.review.merged.areas if self.review else ()
        self.pen.clear()
        self.regions.show(self.review)
        if self.session.slide is not None:
            self.session.excluded = self._regions([area for area in areas if area.purpose is Purpose.LEAVE_OUT])
        self.session.refresh_cells()

    def _regions(self, areas: list[Area]) -> tuple[Region, ...]:
        return tuple(
            Region(tuple(part.exterior.coords[:-1]), self.review.merged.anchors.number(area))
            for area in areas
            for part in shapely.get_parts(geometry_of(area.shape))
            if part and self.review
        )

    def _take_in_other_windows(self) -> None:
        try:
            if self.review is not None and not self.importing:
                self.review.store.refresh()
        except (InputError, OSError) as error:
            self._notice(str(error))

    def _notice(self, text: str) -> None:
        self.noticed.emit(text)

    def _tell(self) -> None:
        self.points.show(self.review)
        if self.regions.layer is None:  # it comes with the first result or mark
            self.regions.show(self.review)
        self.changed.emit()


class MethodLayers:
    """Another method's cells as ids and points. The reader's one set of marks lies over every method's cells."""

    def __init__(self, session: Session, title: str) -> None:
        self._state = session.shared(ReviewState)
        self._analysis: Analysis | None = None
        self._review: Review | None = None
        self.ids = IdLayer(session, f"{title}: cells")
        self.points = PointsLayer(session, f"{title}: suspects and marks", self._signed)
        self._state.changed.connect(self._follow_reader)

    def show(self, analysis: Analysis | None) -> None:
        self._analysis = analysis
        self._follow_reader()

    def _follow_reader(self) -> None:
        main, own = self._state.review, self._review
        if main is None or self._analysis is None:
            self.points.clear()
            self.ids.clear()
            self._review = None
        elif own is None or own.store is not main.store or own.merged.analysis is not self._analysis:
            self._review = Review(main.slide, main.store, self._analysis)
            self._review.cells_changed.connect(self._show_cells)
            self._review.areas_changed.connect(self._show_cells)
            self._show_cells()

    def _show_cells(self) -> None:
        if self._review is not None:
            self.ids.show(self._review.merged.cells)
            self.points.show(self._review)

    def _signed(self) -> Review:
        self._state.signed()  # a new reader brings a new review of this method's cells too
        assert self._review is not None
        return self._review
