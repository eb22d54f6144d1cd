"""The reader's work on the session's slide, shared by every dock of a viewer."""

import napari
import numpy as np
import shapely
from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QWidget

from napari_malaria.cells import Cells
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.review.marks import AREA_COLOURS, Area, Purpose, geometry_of
from napari_malaria.review.preferences import Preferences
from napari_malaria.review.readers import reader_name
from napari_malaria.review.reading import Reading
from napari_malaria.viewer.annotate.identity import ask_reader, known_reader, remember_reader
from napari_malaria.viewer.regions import Drawing
from napari_malaria.viewer.session import Session

NOBODY = "(unnamed)"  # looks, but never marks
OTHER_WINDOWS_MS = 2000
MOST_OUTLINED_AREAS = 300  # napari's shapes layer slows with each


def workspace_of(viewer: napari.Viewer) -> "Workspace":
    return Session.of(viewer).shared(Workspace)


class Workspace(QObject):
    changed = Signal()  # the reading, its cells, marks or areas
    noticed = Signal(str)
    list_asked = Signal(object, str)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.reader = known_reader()
        self.reading: Reading | None = None
        self.failure = ""  # why an open slide has no reading
        self.pen = Drawing(session, "Reader's regions", "#{:02x}{:02x}{:02x}".format(*AREA_COLOURS[Purpose.COUNT]))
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

    def signed(self, parent: QWidget | None = None) -> Reading:
        """The reading, for changing. Asks for the reader's name if it is not known yet."""
        if self.reader is None:
            if (name := ask_reader(parent)) is None:
                raise InputError("Nothing was marked: each mark needs its reader's name.")
            self.set_reader(name)
        if self.reading is None:
            raise InputError(self.failure or "Open a slide first.")
        return self.reading

    def show_list(self, rows: np.ndarray | list[int], title: str) -> None:
        """Bring up the Annotate dock on exactly these cells, in this order."""
        if not self.receivers(self.list_asked):
            self.session.viewer.window.add_plugin_dock_widget("napari-malaria", "Annotate", tabify=True)
        self.list_asked.emit(np.asarray(rows, np.intp), title)

    def _leave(self) -> None:
        self._other_windows.stop()
        if self.reading is not None:
            self.reading.cells_changed.disconnect(self._show_cells)
            self.reading.areas_changed.disconnect(self.show_areas)
        self.reading, self.failure, self.session.overrule = None, "", None

    def _open(self) -> None:
        self._leave()
        if (slide := self.session.slide) is not None:
            if slide.path:
                Preferences.opened(slide.path)
            try:
                self.reading = Reading(slide, self.reader or NOBODY, self.session.analysis)
            except (InputError, OSError) as error:
                self.failure = str(error)
            else:
                self.session.overrule = self._overrule
                self.reading.cells_changed.connect(self._show_cells)
                self.reading.areas_changed.connect(self.show_areas)
                self.reading.store.noticed.connect(self._notice)
                self._other_windows.start()
        self.show_areas()

    def _overrule(self, found: Cells) -> tuple[Cells, np.ndarray]:
        assert self.reading is not None
        if self.reading.merged.analysis is not self.session.analysis:
            self.reading.set_analysis(self.session.analysis, self.reading.merged.diameter)
        return self.reading.merged.cells, self.reading.merged.reviewed

    def _show_cells(self) -> None:
        self.session.refresh_cells()

    def show_areas(self) -> None:
        areas = self.reading.merged.areas if self.reading else ()
        outlined = [area for area in areas if area.purpose is not Purpose.LEAVE_OUT]
        outlined.sort(key=lambda area: area.purpose is not Purpose.COUNT)
        if self.session.slide is not None:
            self.pen.show(self._regions(outlined[:MOST_OUTLINED_AREAS]))
            self.session.excluded = self._regions([area for area in areas if area.purpose is Purpose.LEAVE_OUT])
        self.session.refresh_cells()

    def _regions(self, areas: list[Area]) -> tuple[Region, ...]:
        return tuple(
            Region(tuple(part.exterior.coords[:-1]), self.reading.merged.anchors.number(area))
            for area in areas
            for part in shapely.get_parts(geometry_of(area.shape))
            if part and self.reading
        )

    def _take_in_other_windows(self) -> None:
        try:
            if self.reading is not None:
                self.reading.store.refresh()
        except (InputError, OSError) as error:
            self._notice(str(error))

    def _notice(self, text: str) -> None:
        self.noticed.emit(text)

    def _tell(self) -> None:
        self.changed.emit()
