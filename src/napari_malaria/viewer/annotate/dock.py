"""The Annotate dock."""

from typing import Any

import napari
import numpy as np
from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QWidget

from napari_malaria.review.reading import Reading
from napari_malaria.viewer.annotate.files import Files
from napari_malaria.viewer.annotate.filters import FilterBar
from napari_malaria.viewer.annotate.navigator import Navigator
from napari_malaria.viewer.annotate.progress_line import progress_line
from napari_malaria.viewer.annotate.slide_desk import SlideDesk
from napari_malaria.viewer.annotate.stage import Stage
from napari_malaria.viewer.annotate.tools import Tools
from napari_malaria.viewer.annotate.workspace import Workspace
from napari_malaria.viewer.dock import Dock
from napari_malaria.viewer.frame import canvas_of
from napari_malaria.viewer.jobs import Job
from napari_malaria.viewer.kit import Message, button, column_in, heading, label, row
from napari_malaria.viewer.pointer import Click
from napari_malaria.viewer.recent import RecentSlides


class AnnotateDock(Dock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, scrolls=False)
        self.workspace = self.session.shared(Workspace)
        self.desk, self.filters, self.job = SlideDesk(self.workspace), FilterBar(), Job(self)
        self.tools, self.files, self.stage = Tools(self.desk), Files(self.desk, self.job), Stage(self.desk)
        self.navigator = Navigator(self.desk, self.stage)
        self.progress, self.notice, self.list_title = label(), Message(), heading("")
        self.progress.setToolTip(
            "Suspects are the cells that the machine calls infected. The Report dock has the count"
        )
        self.progress.setStyleSheet("QLabel { font-size: 12px; }")  # or its second line wraps, and the gallery jumps
        leave = button("All cells", "Leave this list", self._apply_filter)
        self._given = row(self.list_title, leave, stretching=self.list_title)
        self._canvas = canvas_of(self.session.viewer)
        self._reading: Reading | None = None
        self._lay_out()
        self._connect()
        self._follow_reading()
        self.stage.arrive()

    def _lay_out(self) -> None:
        top = row(self.progress, self.files.button, stretching=self.progress)
        self._work = QWidget()
        column = column_in(self._work)
        column.setSpacing(3)
        for widget in top, self.filters, self._given, self.desk, self.tools:
            column.addWidget(widget, int(widget is self.desk))
        self.column.setSpacing(0)
        self.column.addWidget(self.notice, alignment=Qt.AlignmentFlag.AlignTop)
        self.column.addWidget(self._work, 1)
        self.column.addWidget(self.job)
        self.without_slide.addWidget(RecentSlides(self))

    def _connect(self) -> None:
        session, workspace, stage = self.session, self.workspace, self.stage
        self._links = [
            (workspace.changed, self._follow_reading),
            (workspace.noticed, self.desk.message.warn),
            (workspace.list_asked, self._show_list),
        ]
        for signal, slot in self._links:
            signal.connect(slot)
        self.filters.changed.connect(self._apply_filter)
        self.desk.list_changed.connect(self._show_list_title)
        self.desk.keys.reaches = self._hears
        self.closed.connect(self._shut)
        self.front_changed.connect(self._on_front)
        self.follow(session.clicked, self._on_click)
        self.follow(workspace.pen.drawn, self.tools.on_drawn)
        self.follow(session.slide_leaving, self._leave_slide)
        self.follow(session.window_closing, stage.save)
        self.follow(session.slide_changed, stage.arrive)
        self.follow(session.image_changed, stage.turn)
        self.follow(session.view_changed, stage.moved)
        self.follow(session.view_changed, self.navigator.follow_view)

    def showEvent(self, event: Any) -> None:
        self.navigator.place_on(self._canvas)

    def _on_front(self, in_front: bool) -> None:
        if in_front:
            self.desk.gallery.setFocus()
        else:
            self.tools.put_down()

    def _on_click(self, click: Click) -> None:
        if self.in_front:
            self.tools.on_click(click)
        elif click.row is not None and click.button == 1:
            self.desk.pick(click.row, on_slide=True)

    def _hears(self, focused: QWidget) -> bool:
        """The keys also work from the slide, but not blindly behind another tab, nor while napari's own would act."""
        if self.isAncestorOf(focused):
            return True
        layer = self.session.viewer.layers.selection.active
        editing = layer is not None and not isinstance(layer, Image) and layer is not self.workspace.pen.layer
        return focused is self._canvas and self.in_front and not editing and self.session.viewer.dims.ndim == 2

    def _follow_reading(self) -> None:
        reading, desk = self.workspace.reading, self.desk
        desk.follow_reading()
        self.stage.follow_reader()
        self._work.setVisible(reading is not None)
        opened, self._reading = reading is not self._reading, reading
        if reading is None:
            self.notice.fail(self.workspace.failure)
        else:
            if opened:
                self.notice.warn("\n".join(reading.store.notices))
            self.progress.setText(progress_line(reading.merged))
            desk.undo_button.setEnabled(reading.store.next_undo is not None)
            desk.redo_button.setEnabled(reading.store.next_redo is not None)
            self.navigator.overview.redraw_soon()
            self._show_list_title()

    def _apply_filter(self) -> None:
        self.desk.set_filter(self.filters.filter)
        self.desk.gallery.setFocus()

    def _show_list(self, rows: np.ndarray, title: str) -> None:
        self.desk.show_list(rows, title)
        if isinstance(holder := self.parent(), QDockWidget):
            holder.show()
            holder.raise_()
        self.desk.gallery.setFocus()

    def _show_list_title(self) -> None:
        desk = self.desk
        self.filters.setHidden(bool(desk.given_title))
        self._given.setVisible(bool(desk.given_title))
        if desk.given_title and desk.merged is not None:
            done = np.count_nonzero(desk.merged.reviewed[desk.gallery.rows])
            self.list_title.setText(f"{desk.given_title}: {done:,} of {len(desk.gallery.rows):,} done")

    def _leave_slide(self) -> None:
        self.stage.leave()
        self.tools.put_down()
        self.desk.set_deck(None)
        self.desk.merged = None

    def _shut(self) -> None:
        while self._links:
            signal, slot = self._links.pop()
            signal.disconnect(slot)
        self._leave_slide()
        self.desk.keys.reaches = lambda widget: False
        self.navigator.close()
        self.navigator.setParent(self)
