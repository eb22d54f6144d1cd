"""Flags for a second reader: raising them, and the note that the next reader sees."""

import html
from contextlib import suppress

from qtpy.QtWidgets import QMenu, QWidget

from napari_malaria.cases.entries import key_of
from napari_malaria.cases.flags import Raised, flagged_cells, flags_in_words, flags_on
from napari_malaria.errors import InputError
from napari_malaria.viewer.docks.annotate.slide_gallery import SlideGallery
from napari_malaria.viewer.docks.report.case_menu import ask_for_second_reading
from napari_malaria.viewer.live_count import LiveCount
from napari_malaria.viewer.session import Spot
from napari_malaria.viewer.widgets.controls import Message, column_in, row
from napari_malaria.viewer.widgets.keys import FLAG

LONGEST_SHOWN = 160  # the rest is in the tooltip, so that the gallery keeps its room


class FlagBanner(QWidget):
    """It takes no room unless another reader has asked for a second reading."""

    def __init__(self, gallery: SlideGallery, menu: QMenu) -> None:
        super().__init__()
        self._gallery, self._live_count = gallery, gallery.session.shared(LiveCount)
        self._flags: list[Raised] = []
        self._next, self.words = 0, Message()
        self.cells = gallery.key_button("Show cell", "", "Go to the next flagged cell", self.show_next)
        column_in(self, row(self.words, self.cells, stretching=self.words))
        menu.addAction(f"Flag this cell for a second reader…\t{FLAG}", self.flag_chosen)
        gallery.keys.bind(FLAG, self.flag_chosen)
        self.hide()

    def follow_case(self) -> None:
        self._flags, self._next = [], 0
        with suppress(InputError, OSError):  # the dock says why there is no reading
            reader = key_of((details := self._live_count.details).reader)
            self._flags = [each for each in flags_on(details) if key_of(each.reader) != reader]
        words = flags_in_words(self._flags)
        self.words.warn(words if len(words) <= LONGEST_SHOWN else f"{words[:LONGEST_SHOWN]}…")
        self.words.setToolTip(f"<p>{html.escape(words)}</p>")
        self.cells.setVisible(any(flag.picture for _, flag in self._flags))
        self.setVisible(bool(self._flags))

    def show_next(self) -> None:
        """One that only the flagging reader found is pointed at, ready for its class's key."""
        gallery = self._gallery
        if not (cells := flagged_cells(gallery.merged, self._flags) if gallery.merged else []):
            gallery.message.say("The flagged cells are on another film of this case.")
            return
        cell, self._next = cells[at := self._next % len(cells)], self._next + 1
        if cell.row is None:
            gallery.session.centre_on(cell.x, cell.y, cell.image)
            gallery.point_at(Spot(cell.x, cell.y, cell.image))
        else:
            gallery.pick(cell.row, on_slide=False)
        gallery.message.warn(f"Flagged cell {at + 1} of {len(cells)}" + f": {cell.note}" * bool(cell.note))

    def flag_chosen(self) -> None:
        gallery = self._gallery
        with gallery.message.catching():
            gallery.signed()
            if not gallery.grid.chosen:
                raise InputError("Pick a cell first, in the gallery or on the slide.")
            if ask_for_second_reading(self._live_count, self, gallery.grid.chosen):
                gallery.message.say("Flagged. The worklist now asks for a second reading.")
