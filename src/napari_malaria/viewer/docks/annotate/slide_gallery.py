"""The gallery of a slide's cells. It follows the analysis, and gallery and slide follow each other."""

from collections.abc import Sequence

import numpy as np
from qtpy.QtCore import QTimer, Signal

from napari_malaria.cases.findings import ASEXUAL
from napari_malaria.cells import Label, is_infected
from napari_malaria.review.decisions import Review
from napari_malaria.review.filters import Filter, GalleryOrder, guided_rows
from napari_malaria.review.merged import Merged, same_cells
from napari_malaria.viewer.docks.annotate.slide_cells import SlideCells
from napari_malaria.viewer.review_state import ReviewState
from napari_malaria.viewer.session import Spot
from napari_malaria.viewer.widgets.controls import row
from napari_malaria.viewer.widgets.gallery.gallery import Gallery
from napari_malaria.viewer.widgets.keys import RESUME, shown

NO_CELLS = "No cells yet. Press Analyse, or mark cells yourself: click one on the slide, then press its class's key."
NONE_PASS = "No cell passes these filters."
NOT_A_SUSPECT = "The machine saw no parasite here. Press K if you see none, or else the parasite's key."
GAMETOCYTE = "A gametocyte is left out of the percentage. Press G if it is one, or 9 for a trophozoite."
MOST_HELD = 20_000
TIME_TO_LOOK_MS = 1500


class SlideGallery(Gallery):
    """The list is a snapshot: a decided cell keeps its place until the filter changes, so nothing jumps."""

    list_changed = Signal()

    def __init__(self, state: ReviewState) -> None:
        super().__init__()
        self.state, self.session = state, state.session
        self.merged: Merged | None = None
        self.filter: Filter | None = None  # None follows the review queue
        self.given_title = ""  # of a list that is shown in place of the filter's
        self.missed: Spot | None = None  # a click on no known cell, waiting for its class
        self.last_label = Label.INFECTED
        self._order: GalleryOrder | None = None
        self._thick = False  # the buttons are named for a thick film
        self._begun = False  # the reader is at work on this list
        self._on_slide = False  # the cell was picked there, so a decision must not carry the view away
        self._areas: object = None
        self._page_changed = QTimer(self, singleShot=True, interval=TIME_TO_LOOK_MS)
        self._following = QTimer(self, singleShot=True, interval=0, timeout=self._follow_selection)
        self._left_at = 0  # the position from which the reader went off to the slide
        self.grid.picked.connect(self._centre_on)
        self.resume_button = self.key_button("Resume", RESUME, "Back to where you were in the gallery", self.resume)
        self.resume_button.hide()
        self.controls.layout().insertWidget(1, self.resume_button)
        confirm = self.key_button("Confirm", "Return", "This suspect is infected, as the machine says", self.confirm)
        tip = "All the undecided suspects that the gallery shows now are infected"
        page = self.key_button("Confirm page", "Shift+Return", tip, self.confirm_page, show_key=False)
        tip = "None of the undecided cells that the gallery shows now has a parasite. Decide the infected ones first"
        self._rest = self.key_button("Rest uninfected", "Ctrl+K", tip, self.clear_page)
        self.column.addWidget(row(confirm, page, self._rest))

    def signed(self) -> Review:
        return self.state.signed(self)

    def follow_review(self) -> None:
        review, old = self.state.review, self.merged
        self.merged = merged = review.merged if review else None
        if merged is None or old is None or merged.anchors.slide is not old.anchors.slide:
            self.given_title, self.missed, self._order = "", None, None
            self.set_source(SlideCells(merged, self.signed, self.session) if merged else None)
            self.set_filter(self.filter)
        elif merged is not old or merged.areas is not self._areas:
            self._order = self._order if merged is old else None
            self._carry_over(old, merged)
        else:
            self._follow_added(merged)
            self._follow_queue(merged)
        self._areas = merged and merged.areas
        self.grid.empty_text = NONE_PASS if merged and merged.cells.label.any() else NO_CELLS
        self.grid.refresh()

    def set_filter(self, wanted: Filter | None) -> None:
        self.filter, self.given_title, self._begun, self._on_slide = wanted, "", False, False
        self._left_at = 0
        self._come_back()
        self.show_rows(self._listed(self.merged) if self.merged else [])
        self.list_changed.emit()

    def show_list(self, rows: np.ndarray, title: str) -> None:
        self.given_title, self.missed = title, None
        self.show_rows(rows)
        self.grid.go_to(self.grid.position)
        self.list_changed.emit()

    def pick(self, row: int, *, on_slide: bool) -> None:
        """Go to a cell's thumbnail. One that the filters hide is let in beside the current one."""
        grid = self.grid
        if on_slide:
            self._go_off()
        if (position := grid.position_of(row)) is None:
            position = grid.position or 0
            grid.show_rows(np.insert(grid.rows, position, row))
        grid.go_to(position, tell=not on_slide)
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
        self.grid.go_to(None)
        self.missed = self.session.selected = None
        self.message.clear()
        self.show_place()

    def begin(self) -> None:
        """Bring the picked cell onto the screen, ready for a key."""
        self.grid.go_to(self.grid.position or 0)
        self.grid.setFocus()

    def resume(self) -> None:
        self.grid.go_to(self.undecided_from(self._left_at) or self._left_at)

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
            self.settle(lambda: self.signed().decide(self.grid.chosen, label), advance=not self._on_slide)

    def confirm(self) -> None:
        """Only a suspect can be confirmed, and a gametocyte takes its own key, since it leaves the percentage."""
        if self._ready():
            self._confirm(self.grid.chosen, advance=not self._on_slide)

    def confirm_page(self) -> None:
        if self._page_ready():
            self._confirm(self.grid.page_rows.tolist(), advance=True)

    def clear_page(self) -> None:
        """A white cell or a platelet stays one: as a red cell it would lower the parasitaemia."""
        if self._page_ready() and self.merged is not None:
            self.grid.choose_page()
            rows = self.grid.page_rows
            cells = self.merged.cells[rows[~self.merged.reviewed[rows]]]
            labels = [*map(Label, np.where(is_infected(cells.label), Label.RED_CELL, cells.label))]
            if self.settle(lambda: self.signed().decide_at(cells.image, cells.x, cells.y, labels)):
                self.grid.reveal(at_top=True)

    def _confirm(self, rows: list[int], advance: bool) -> None:
        assert self.merged is not None
        cells = self.merged.cells[rows]
        if self.session.calls_hidden and not (cells.thick & (cells.label == Label.WHITE_CELL)).all():
            self.message.warn("The machine's calls are hidden, so there is none to confirm. Press the class's key.")
            return
        calls = {row: self.merged.cells.label[row] for row in rows if not self.merged.reviewed[row]}
        thick = self.merged.cells.thick
        plain = [row for row, call in calls.items() if call in ASEXUAL or (call == Label.WHITE_CELL and thick[row])]
        others = [row for row in calls if row not in plain]
        if len(rows) > 1:
            self.grid.choose(rows, self.grid.row)
        if not self.settle(lambda: self.signed().accept(plain), advance and not others):
            return
        if others:
            if len(rows) > 1:
                self.grid.go_to(self.grid.position_of(others[0]))
            self.message.warn(GAMETOCYTE if calls[others[0]] == Label.GAMETOCYTE else NOT_A_SUSPECT)
        elif len(rows) > 1:
            self.grid.reveal(at_top=True)

    def _page_ready(self) -> bool:
        if self._page_changed.isActive() or self.grid.is_loading:
            self.message.warn("New cells have just come onto this page. Look at them first.")
            return False
        return bool(len(self.grid.page)) and self._ready(needs_cell=False)

    def _listed(self, merged: Merged) -> np.ndarray:
        if self.filter is None:
            return guided_rows(merged)
        self._order = self._order or GalleryOrder(merged)
        return self._order.rows(self.filter)

    def _follow_queue(self, merged: Merged) -> None:
        """Whatever is on the page or decided keeps its place. After that come the cells that the queue wants now."""
        grid = self.grid
        if self.filter is not None or self.given_title:
            return
        kept = merged.reviewed[grid.rows]
        kept[: max(grid.page.stop, max(grid.chosen_positions, default=0) + 1)] = True
        wanted = merged.next(None)
        page, chosen, current = grid.page_rows, grid.chosen, grid.row
        grid.show_rows(np.concatenate([grid.rows[kept], wanted[~np.isin(wanted, grid.rows[kept])]]))
        grid.choose(chosen, current)
        if len(grid.page_rows) > len(page) > 0:
            self._page_changed.start()
        self.show_place()

    def _follow_film(self) -> None:
        merged, row = self.merged, self.grid.row
        thick = merged is not None and merged.has_thick and (row is None or bool(merged.cells.thick[row]))
        if thick == self._thick:
            return
        self._thick = thick
        self.name_buttons(thick)
        self._rest.setText(f"{'None in the rest' if thick else 'Rest uninfected'} ({shown('Ctrl+K')})")

    def show_place(self) -> None:
        """The queue's list grows and shrinks, so a place in it would say nothing of how much is left."""
        self._follow_film()
        if self.merged is not None and self.filter is None and not self.given_title:
            self.place.setText(f"{len(self.merged.mark_at):,} decided")
        else:
            super().show_place()

    def return_to(self, rows: Sequence[int]) -> None:
        present = [row for row in rows if self.merged and self.merged.cells.label[row]]
        if len(present) == 1:
            self.pick(present[0], on_slide=False)
        else:
            super().return_to(present)

    def undecided_from(self, start: int) -> int | None:
        if self.merged is None or not len(rows := self.grid.rows[start:]):
            return None
        for part in rows[:1000], rows:
            if not (reviewed := self.merged.reviewed[part]).all():
                return start + int(reviewed.argmin())
        return None

    def _ready(self, needs_cell: bool = True) -> bool:
        """Asks for the name first: giving it opens that reader's marks, and the list is then carried over."""
        if needs_cell and not self.grid.chosen:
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
        if self.resume_button.isHidden() and self.grid.position is not None and self.session.analysis:
            self._left_at = self.grid.position
            self.resume_button.show()
            self.size_slider.hide()

    def _come_back(self) -> None:
        self.resume_button.hide()
        self.size_slider.show()

    def _carry_over(self, old: Merged, new: Merged) -> None:
        """New cells join behind the chosen ones and the suspects on screen, so that no key falls on the wrong cell."""
        grid = self.grid
        grid.source = SlideCells(new, self.signed, self.session)
        fresh = np.empty(0, np.intp) if self.given_title else self._listed(new)
        page = same_cells(old, grid.page_rows, new)
        if self._begun or self.given_title:
            kept, chosen = same_cells(old, self._held(old), new), same_cells(old, grid.chosen[:MOST_HELD], new)
            current = same_cells(old, [] if grid.row is None else [grid.row], new)
            if new is old and not self.given_title:  # a region was drawn
                kept = kept[new.cells.counted[kept] | new.reviewed[kept]]
            rest = np.ones(len(new.cells), bool)
            rest[kept] = False
            fresh = fresh[rest[fresh]]
            grid.show_rows(np.concatenate([kept, fresh]))
            grid.choose(chosen, int(current[0]) if len(current) else None)
        else:
            grid.show_rows(fresh)
            grid.go_to(None if self.missed else self.undecided_from(0) or 0, tell=False)
        if len(page) and not np.isin(grid.page_rows, page).all():
            self._page_changed.start()
        self.show_place()

    def _held(self, merged: Merged) -> np.ndarray:
        """The rows that keep their place at the head of the list."""
        grid = self.grid
        if self.given_title:
            return grid.rows
        passed = max(grid.page.start, max(grid.chosen_positions, default=-1) + 1)
        if passed > MOST_HELD:
            return grid.rows[grid.chosen_positions[:MOST_HELD]]
        ahead = grid.rows[passed : grid.page.stop]
        return np.concatenate(
            [grid.rows[:passed], ahead[is_infected(merged.cells.label[ahead]) | merged.reviewed[ahead]]]
        )

    def _follow_added(self, merged: Merged) -> None:
        """Cells that the reader added come and go with their marks."""
        grid, first = self.grid, len(merged.found)
        listed = grid.rows[grid.rows >= first]
        gone = listed[merged.cells.label[listed] == 0]
        come = np.setdiff1d(first + np.flatnonzero(merged.cells.label[first:]), listed)
        if len(come) and (self.given_title or self.filter):
            come = come[self.filter.passes(merged)[come]] if self.filter and not self.given_title else come[:0]
        if len(gone) or len(come):
            current = grid.row
            grid.show_rows(np.concatenate([come, grid.rows[~np.isin(grid.rows, gone)]]))
            grid.choose([], current)
            if current in gone:
                self.session.selected = None
            self.show_place()
