"""The Annotate dock."""

from typing import Any

import napari
import numpy as np
from napari.layers import Image
from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QComboBox, QDockWidget, QHBoxLayout, QSizePolicy, QWidget

from napari_malaria.cases import wording
from napari_malaria.cases.findings import Findings
from napari_malaria.cells import PARASITES, FilmKind, Label
from napari_malaria.review.decisions import Review
from napari_malaria.review.filters import Filter, Status
from napari_malaria.viewer.docks.annotate.aids import Aids
from napari_malaria.viewer.docks.annotate.flagging import FlagBanner
from napari_malaria.viewer.docks.annotate.more_menu import MoreMenu
from napari_malaria.viewer.docks.annotate.navigation import Navigation
from napari_malaria.viewer.docks.annotate.slide_gallery import SlideGallery
from napari_malaria.viewer.docks.annotate.slide_map import SlideMapCorner
from napari_malaria.viewer.docks.annotate.tools import Tools
from napari_malaria.viewer.layers.viewport import Click
from napari_malaria.viewer.live_count import Guide
from napari_malaria.viewer.napari_internals import canvas_of
from napari_malaria.viewer.review_state import ReviewState
from napari_malaria.viewer.widgets.controls import Message, button, column_in, heading, row
from napari_malaria.viewer.widgets.dock import Dock, bring_up
from napari_malaria.viewer.widgets.jobs import Job
from napari_malaria.viewer.widgets.opening import RecentSlides

CLASSES = {
    "All classes": tuple(Label),
    "Any parasite": PARASITES,
    **{"Infected, no stage" if label is Label.INFECTED else label.caption: (label,) for label in Label},
}
GUIDED = "Guided review"
SCORES = {
    "Any score": (0.0, 1.0),
    **{f"{lowest} and up": (lowest, 1.0) for lowest in (0.9, 0.5, 0.1, 0.01)},
    "0.1 to 0.9": (0.1, 0.9),
    **{f"Up to {highest}": (0.0, highest) for highest in (0.5, 0.1)},
}


class FilterBar(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        tip = "The cells that the count needs, or else any cells, by whether you have reviewed them"
        self.status = self._choice([GUIDED, *(status.value for status in Status)], 13, tip)
        self.classes = self._choice(list(CLASSES), 10, "Show only cells of this class: yours, or else the machine's")
        self.scores = self._choice(list(SCORES), 10, "Show only these scores. 1 is surely infected, 0 surely not")

    @property
    def filter(self) -> Filter | None:
        if self.status.currentText() == GUIDED:
            return None
        labels, status = CLASSES[self.classes.currentText()], Status(self.status.currentText())
        return Filter(labels, status, *SCORES[self.scores.currentText()])

    def _on_choice(self, choice: QComboBox) -> None:
        """A guided review can't be narrowed: picking a class or a score leaves it, and going back clears both."""
        if self.status.currentText() == GUIDED:
            follow = {self.classes: 0, self.scores: 0} if choice is self.status else {self.status: 1}
            for other, index in follow.items():
                with QSignalBlocker(other):
                    other.setCurrentIndex(index)
        self.changed.emit()

    def _choice(self, options: list[str], share: int, tip: str) -> QComboBox:
        choice = QComboBox(toolTip=tip, maxVisibleItems=len(options))
        choice.addItems(options)
        choice.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        choice.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        choice.setStyleSheet("QComboBox { padding: 3px 0 3px 4px; }")
        choice.view().setMinimumWidth(160)
        choice.currentIndexChanged.connect(lambda _: self._on_choice(choice))
        self.layout().addWidget(choice, share)
        return choice


def running_figure(findings: Findings) -> str:
    count = findings.count
    if findings.thick_count and findings.film is FilmKind.THICK:
        return wording.headline(findings).title.removesuffix(" (thick film)")
    if count.figure is None:
        return f"Your marks: {count.decisions:,}, {count.parasites:,} with a parasite"
    confirmed = f" ({count.confirmed.infected_cells:,} confirmed)" * bool(count.figure.value)
    return wording.headline(findings).title + confirmed


class AnnotateDock(Dock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, scrolls=False)
        self.state = self.session.shared(ReviewState)
        self.gallery, self.filters, self.job = SlideGallery(self.state), FilterBar(), Job(self)
        self.tools, self.files, self.navigation = (
            Tools(self.gallery),
            MoreMenu(self.gallery, self.job),
            Navigation(self.gallery),
        )
        self.navigator = SlideMapCorner(self.gallery, self.navigation)
        self.files.menu.addSeparator()
        self.flags = FlagBanner(self.gallery, self.files.menu)
        self.aids = Aids(self.gallery, self.files.menu, lambda: self.navigation.entered_scale)
        self.figure, self.guide, self.notice, self.list_title = heading(""), Guide(self), Message(), heading("")
        self.figure.setStyleSheet("font-size: 12pt; padding: 0")
        self.guide.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 14)  # or the gallery would jump with its text
        self.guide.updated.connect(self._show_figure)
        self.report = button("Report", "Go on to the report", lambda: bring_up(self.session.viewer, "Report"), True)
        self.report.hide()
        leave = button("Back", "Leave this list", self._apply_filter)
        self._given = row(self.list_title, leave, stretching=self.list_title)
        self._canvas = canvas_of(self.session.viewer)
        self._review: Review | None = None
        self._lay_out()
        self._connect()
        self._follow_review()
        self.navigation.arrive()

    def _lay_out(self) -> None:
        top = row(self.figure, self.files.button, stretching=self.figure)
        self._work = QWidget()
        column = column_in(self._work)
        column.setSpacing(3)
        for widget in (
            top,
            row(self.guide, self.report, stretching=self.guide),
            self.flags,
            self.filters,
            self._given,
            self.gallery,
            self.tools,
        ):
            column.addWidget(widget, int(widget is self.gallery))
        self.column.setSpacing(0)
        self.column.addWidget(self.notice, alignment=Qt.AlignmentFlag.AlignTop)
        self.column.addWidget(self._work, 1)
        self.column.addWidget(self.job)
        self.without_slide.addWidget(RecentSlides(self))

    def _connect(self) -> None:
        session, state, navigation = self.session, self.state, self.navigation
        self._links = [
            (state.changed, self._follow_review),
            (state.noticed, self.gallery.message.warn),
            (state.list_asked, self._show_list),
        ]
        for signal, slot in self._links:
            signal.connect(slot)
        self.filters.changed.connect(self._apply_filter)
        self.gallery.list_changed.connect(self._show_list_title)
        self.gallery.keys.reaches = self._hears
        self.gallery.keys.bind("Esc", self._put_down)
        self.aids.hiding.toggled.connect(self._hide_filters)
        self.closed.connect(self._shut)
        self.front_changed.connect(self._on_front)
        self.follow(session.clicked, self._on_click)
        self.follow(state.pen.drawn, self.tools.on_drawn)
        self.follow(session.slide_leaving, self._leave_slide)
        self.follow(session.window_closing, navigation.save)
        self.follow(session.slide_changed, navigation.arrive)
        self.follow(session.image_changed, navigation.turn)
        self.follow(session.view_changed, navigation.moved)
        self.follow(session.view_changed, self.navigator.follow_view)

    def showEvent(self, event: Any) -> None:
        self.navigator.place_on(self._canvas)

    def _on_front(self, in_front: bool) -> None:
        if in_front:
            self.gallery.grid.setFocus()
        else:
            self.tools.put_down()

    def _put_down(self) -> None:
        self.tools.put_down()
        self.aids.ruler.clear()

    def _hide_filters(self, calls_hidden: bool) -> None:
        """They would sort the cells by the machine's calls."""
        self.filters.status.setCurrentIndex(0)
        self.filters.setEnabled(not calls_hidden)

    def _on_click(self, click: Click) -> None:
        if self.in_front:
            self.tools.on_click(click)
        elif click.row is not None and click.button == 1:
            self.gallery.pick(click.row, on_slide=True)

    def _hears(self, focused: QWidget) -> bool:
        """The keys also work from the slide, but not blindly behind another tab, nor while napari's own would act."""
        if self.isAncestorOf(focused):
            return True
        layer = self.session.viewer.layers.selection.active
        editing = layer is not None and not isinstance(layer, Image) and layer is not self.state.pen.layer
        return focused is self._canvas and self.in_front and not editing and self.session.viewer.dims.ndim == 2

    def _follow_review(self) -> None:
        review, gallery = self.state.review, self.gallery
        gallery.follow_review()
        self.navigation.follow_reader()
        self._work.setVisible(review is not None)
        opened, self._review = review is not self._review, review
        if review is None:
            self.notice.fail(self.state.failure)
        else:
            if opened:
                self.notice.warn("\n".join(review.store.notices))
                self.figure.clear()  # it was another slide's, or another reader's
                self.guide.say(" ")
                self.flags.follow_case()
            gallery.undo_button.setEnabled(review.store.next_undo is not None)
            gallery.redo_button.setEnabled(review.store.next_redo is not None)
            self.navigator.overview.redraw_soon()
            self._show_list_title()

    def _show_figure(self, findings: Findings) -> None:
        self.figure.setText(running_figure(findings))
        self.figure.setToolTip(wording.headline(findings).text)
        self.report.setVisible(findings.can_stop)

    def _apply_filter(self) -> None:
        self.gallery.set_filter(self.filters.filter)
        self.gallery.grid.setFocus()

    def _show_list(self, rows: np.ndarray, title: str) -> None:
        self.gallery.show_list(rows, title)
        if isinstance(holder := self.parent(), QDockWidget):
            holder.show()
            holder.raise_()
        self.gallery.grid.setFocus()

    def _show_list_title(self) -> None:
        gallery = self.gallery
        self.filters.setHidden(bool(gallery.given_title))
        self._given.setVisible(bool(gallery.given_title))
        if gallery.given_title and gallery.merged is not None:
            done = np.count_nonzero(gallery.merged.reviewed[gallery.grid.rows])
            self.list_title.setText(f"{gallery.given_title}: {done:,} of {len(gallery.grid.rows):,} done")

    def _leave_slide(self) -> None:
        self.navigation.leave()
        self._put_down()
        self.aids.light.reset()
        self.gallery.set_source(None)
        self.gallery.merged = None

    def _shut(self) -> None:
        while self._links:
            signal, slot = self._links.pop()
            signal.disconnect(slot)
        self._leave_slide()
        self.aids.hiding.setChecked(False)
        self.gallery.keys.reaches = lambda widget: False
        self.navigator.close()
        self.navigator.setParent(self)
