"""The desk tied to a slide: the gallery follows the analysis, and gallery and slide follow each other."""

from collections.abc import Sequence

import numpy as np
from qtpy.QtCore import QTimer, Signal

from napari_malaria.cells import Label, is_infected
from napari_malaria.review.merged import Merged, same_cells
from napari_malaria.review.order import Filter, Order
from napari_malaria.review.reading import Reading
from napari_malaria.viewer.annotate.desk import Desk
from napari_malaria.viewer.annotate.keys import RESUME
from napari_malaria.viewer.annotate.slide_deck import SlideDeck
from napari_malaria.viewer.annotate.workspace import Workspace
from napari_malaria.viewer.kit import row
from napari_malaria.viewer.session import Spot

NO_CELLS = "No cells yet. Press Analyse, or mark cells yourself: click one on the slide, then press its class's key."
NONE_PASS = "No cell passes these filters."
MOST_HELD = 20_000
TIME_TO_LOOK_MS = 1500


class SlideDesk(Desk):
    """The list is a snapshot: a decided cell keeps its place until the filter changes, so nothing jumps."""

    list_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.session = workspace, workspace.session
        self.merged: Merged | None = None
        self.filter = Filter()
        self.given_title = ""  # of a list that is shown in place of the filter's
        self.missed: Spot | None = None  # a click on no known cell, waiting for its class
        self.last_label = Label.INFECTED
        self._order: Order | None = None
        self._begun = False  # the reader is at work on this list
        self._on_slide = False  # the cell was picked there, so a decision must not carry the view away
        self._areas: object = None
        self._page_changed = QTimer(self, singleShot=True, interval=TIME_TO_LOOK_MS)
        self._following = QTimer(self, singleShot=True, interval=0, timeout=self._follow_selection)
        self._left_at = 0  # the position from which the reader went off to the slide
        self.gallery.picked.connect(self._centre_on)
        self.resume_button = self.key_button("Resume", RESUME, "Back to where you were in the gallery", self.resume)
        self.resume_button.hide()
        self.controls.layout().insertWidget(1, self.resume_button)
        agree = self.key_button("Agree", "Return", "The machine's call on this cell is right", self.agree)
        tip = "The machine's calls are right on all the undecided cells that the gallery shows now"
        self.column.addWidget(row(agree, self.key_button("Accept page", "Shift+Return", tip, self.accept_page)))

    def signed(self) -> Reading:
        return self.workspace.signed(self)

    def follow_reading(self) -> None:
        reading, old = self.workspace.reading, self.merged
        self.merged = merged = reading.merged if reading else None
        if merged is None or old is None or merged.anchors.slide is not old.anchors.slide:
            self.given_title, self.missed, self._order = "", None, Order(merged) if merged else None
            self.set_deck(SlideDeck(merged, self.signed) if merged else None)
            self.set_filter(self.filter)
        elif merged is not old or merged.areas is not self._areas:
            self._order = self._order if merged is old else Order(merged)
            self._carry_over(old, merged)
        elif len(merged.cells) > len(merged.found):
            self._follow_added(merged)
        self._areas = merged and merged.areas
        self.gallery.empty_text = NONE_PASS if merged and merged.cells.label.any() else NO_CELLS
        self.gallery.refresh()

    def set_filter(self, wanted: Filter) -> None:
        self.filter, self.given_title, self._begun, self._on_slide = wanted, "", False, False
        self._left_at = 0
        self._come_back()
        self.show_rows(self._order.rows(wanted) if self._order else [])
        self.list_changed.emit()

    def show_list(self, rows: np.ndarray, title: str) -> None:
        self.given_title, self.missed = title, None
        self.show_rows(rows)
        self.gallery.go_to(self.gallery.position)
        self.list_changed.emit()

    def pick(self, row: int, *, on_slide: bool) -> None:
        """Go to a cell's thumbnail. One that the filters hide is let in beside the current one."""
        gallery = self.gallery
        if on_slide:
            self._go_off()
        if (position := gallery.position_of(row)) is None:
            position = gallery.position or 0
            gallery.show_rows(np.insert(gallery.rows, position, row))
        gallery.go_to(position, tell=not on_slide)
        if on_slide:
            self.session.select_row(row, centre=False)
        self.missed, self._begun, self._on_slide = None, True, on_slide
        self.show_place()

    def resume_at(self, row: int) -> None:
        """Pick the cell at which the reader left off, and leave the view as it is."""
        self.pick(row, on_slide=True)
        self._on_slide = False
        self._come_back()

    def let_go(self) -> None:
        """Pick nothing, so that a key can't fall on a cell that is no longer in view."""
        self._go_off()
        self.gallery.go_to(None)
        self.missed = self.session.selected = None
        self.message.clear()
        self.show_place()

    def begin(self) -> None:
        """Bring the picked cell onto the screen, ready for a key."""
        self.gallery.go_to(self.gallery.position or 0)
        self.gallery.setFocus()

    def resume(self) -> None:
        self.gallery.go_to(self.undecided_from(self._left_at) or self._left_at)

    def point_at(self, spot: Spot) -> None:
        self.let_go()
        self.missed = self.session.selected = spot
        self.message.say("To add a cell here, press its class's key.")

    def add(self, spot: Spot, label: Label) -> None:
        self.attempt(lambda: self.pick(self.signed().add(spot.x, spot.y, label, spot.image), on_slide=True))

    def decide(self, label: Label) -> None:
        self.last_label = label
        if self.missed is not None:
            self.add(self.missed, label)
        elif self._ready():
            self.settle(lambda: self.signed().decide(self.gallery.chosen, label), advance=not self._on_slide)

    def agree(self) -> None:
        if self._ready():
            self.settle(lambda: self.signed().accept(self.gallery.chosen), advance=not self._on_slide)

    def accept_page(self) -> None:
        if self._page_changed.isActive():
            self.message.warn("New cells have just come onto this page. Look at them, then accept it.")
        elif len(self.gallery.page) and self._ready(needs_cell=False):
            self.gallery.choose_page()
            if self.settle(lambda: self.signed().accept(self.gallery.chosen)):
                self.gallery.reveal(at_top=True)

    def return_to(self, rows: Sequence[int]) -> None:
        present = [row for row in rows if self.merged and self.merged.cells.label[row]]
        if len(present) == 1:
            self.pick(present[0], on_slide=False)
        else:
            super().return_to(present)

    def undecided_from(self, start: int) -> int | None:
        if self.merged is None or not len(rows := self.gallery.rows[start:]):
            return None
        for part in rows[:1000], rows:
            if not (reviewed := self.merged.reviewed[part]).all():
                return start + int(reviewed.argmin())
        return None

    def _ready(self, needs_cell: bool = True) -> bool:
        """Asks for the name first: giving it opens that reader's marks, and the list is then carried over."""
        if needs_cell and not self.gallery.chosen:
            self.message.say("Pick a cell first, in the gallery or on the slide.")
            return False
        self._begun = True
        with self.message.catching():
            self.signed()
            return True
        return False

    def _centre_on(self, row: int) -> None:
        if self.missed is not None:
            self.message.clear()
        self.missed, self._begun, self._on_slide = None, True, False
        if self.session.cells.image[row] == self.session.image:
            # The gallery shows the next cell first: without a graphics card, the slide takes longer to redraw.
            self._following.start()
            self.session.select_row(row, centre=False)
        else:
            self.session.select_row(row)
        self._come_back()

    def _follow_selection(self) -> None:
        if self.session.selected is not None and not self._on_slide:
            self.session.centre_on(*self.session.selected)

    def _go_off(self) -> None:
        if self.resume_button.isHidden() and self.gallery.position is not None and self.session.analysis:
            self._left_at = self.gallery.position
            self.resume_button.show()
            self.size_slider.hide()

    def _come_back(self) -> None:
        self.resume_button.hide()
        self.size_slider.show()

    def _carry_over(self, old: Merged, new: Merged) -> None:
        """New cells join behind the chosen ones and the suspects on screen, so that no key falls on the wrong cell."""
        assert self._order is not None
        gallery = self.gallery
        gallery.deck = SlideDeck(new, self.signed)
        fresh = np.empty(0, np.intp) if self.given_title else self._order.rows(self.filter)
        page = same_cells(old, gallery.page_rows, new)
        if self._begun or self.given_title:
            kept, chosen = same_cells(old, self._held(old), new), same_cells(old, gallery.chosen[:MOST_HELD], new)
            current = same_cells(old, [] if gallery.row is None else [gallery.row], new)
            if new is old and not self.given_title:  # a region was drawn
                kept = kept[new.cells.counted[kept] | new.reviewed[kept]]
            rest = np.ones(len(new.cells), bool)
            rest[kept] = False
            gallery.show_rows(np.concatenate([kept, fresh[rest[fresh]]]))
            gallery.choose(chosen, int(current[0]) if len(current) else None)
        else:
            gallery.show_rows(fresh)
            gallery.go_to(None if self.missed else self.undecided_from(0) or 0, tell=False)
        if len(page) and not np.isin(gallery.page_rows, page).all():
            self._page_changed.start()
        self.show_place()

    def _held(self, merged: Merged) -> np.ndarray:
        """The rows that keep their place at the head of the list."""
        gallery = self.gallery
        if self.given_title:
            return gallery.rows
        passed = max(gallery.page.start, max(gallery.chosen_positions, default=-1) + 1)
        if passed > MOST_HELD:
            return gallery.rows[gallery.chosen_positions[:MOST_HELD]]
        ahead = gallery.rows[passed : gallery.page.stop]
        return np.concatenate(
            [gallery.rows[:passed], ahead[is_infected(merged.cells.label[ahead]) | merged.reviewed[ahead]]]
        )

    def _follow_added(self, merged: Merged) -> None:
        """Cells that the reader added come and go with their marks."""
        gallery, first = self.gallery, len(merged.found)
        listed = gallery.rows[gallery.rows >= first]
        gone = listed[merged.cells.label[listed] == 0]
        come = np.setdiff1d(first + np.flatnonzero(merged.cells.label[first:]), listed)
        come = come[self.filter.passes(merged)[come]] if len(come) and not self.given_title else come[:0]
        if len(gone) or len(come):
            current = gallery.row
            gallery.show_rows(np.concatenate([come, gallery.rows[~np.isin(gallery.rows, gone)]]))
            gallery.choose([], current)
            if current in gone:
                self.session.selected = None
            self.show_place()
