"""What the reader does on the slide itself: add, move and delete marks, write notes, draw regions."""

from collections.abc import Callable
from functools import partial

import numpy as np
import shapely
from qtpy.QtWidgets import QHBoxLayout, QInputDialog, QMenu, QPushButton, QWidget

from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.review.marks import Purpose, geometry_of
from napari_malaria.viewer.docks.annotate.slide_gallery import SlideGallery
from napari_malaria.viewer.layers.viewport import Click
from napari_malaria.viewer.session import Spot
from napari_malaria.viewer.widgets.keys import NOTE

ADD_TIP = "Each click on the slide then adds a cell of the class you last used. So does a click with Shift held"
DELETE_TIP = "Remove your mark from the chosen cells. The machine's call then stands again"
REGIONS_TIP = "Draw where cells lie in one layer and are to be counted, or where they are to be left out"


def menu_button(text: str, tip: str, gallery: SlideGallery) -> tuple[QPushButton, QMenu]:
    made = gallery.key_button(f"{text} ▾", "", tip, lambda: menu.popup(made.mapToGlobal(made.rect().bottomLeft())))
    menu = QMenu(made)
    return made, menu


class Tools(QWidget):
    def __init__(self, gallery: SlideGallery) -> None:
        super().__init__()
        self._gallery, self._state = gallery, gallery.state
        self._next_click: Callable[[Click], object] | None = None
        self._purpose = Purpose.COUNT
        self.adding = gallery.key_button("Add", "", ADD_TIP, self._say_adding)
        self.adding.setCheckable(True)
        self.move_button = gallery.key_button(
            "Move", "", "Move your mark on this cell to where you click next", self.move_mark
        )
        delete = gallery.key_button("Delete", "Del", DELETE_TIP, self.delete, show_key=False)
        note = gallery.key_button("Note", NOTE, "Write a note on this cell", self.write_note)
        regions, self.region_menu = menu_button("Region", REGIONS_TIP, gallery)
        for purpose, verb in (Purpose.COUNT, "Count only inside"), (Purpose.LEAVE_OUT, "Leave out"):
            for shape, name in ("rectangle", "a rectangle"), ("lasso", "a freehand outline"):
                self.region_menu.addAction(f"{verb} {name}", partial(self.draw, purpose, shape))
            self.region_menu.addSeparator()
        self.region_menu.addAction("Delete a region", self.delete_region)
        gallery.keys.bind("Backspace", self.delete)
        gallery.keys.bind("Esc", self.put_down)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for made in self.adding, self.move_button, delete, note, regions:
            layout.addWidget(made)

    def put_down(self) -> None:
        """Back to plain looking, whatever was begun."""
        self._next_click = None
        self.adding.setChecked(False)
        self._state.pen.cancel()
        self._gallery.message.clear()
        if self._gallery.missed is not None:
            self._gallery.missed = self._gallery.session.selected = None

    def on_click(self, click: Click) -> None:
        gallery, spot = self._gallery, Spot(click.x, click.y, click.image)
        if click.button != 1 or gallery.merged is None:
            return
        gallery.message.clear()
        if (action := self._next_click) is not None:
            self._next_click = None
            gallery.attempt(lambda: action(click))
        elif "Shift" in click.modifiers or self.adding.isChecked():
            gallery.add(spot, gallery.last_label)
        elif click.row is not None:
            gallery.pick(click.row, on_slide=True)
        else:
            gallery.point_at(spot)

    def move_mark(self) -> None:
        gallery = self._gallery
        self.put_down()
        if gallery.merged is None or gallery.grid.row not in gallery.merged.mark_at:
            gallery.message.say("Pick one of your own marks first.")
            return
        mark = gallery.merged.mark_at[gallery.grid.row or 0]

        def move(click: Click) -> None:
            review = gallery.signed()
            if (row := review.merged.row_of.get(mark.id)) is not None:
                gallery.pick(review.move(row, click.x, click.y, click.image), on_slide=True)

        self._await_click("Click where the mark belongs. Esc cancels.", move)

    def delete(self) -> None:
        gallery = self._gallery
        if gallery.merged is None or not gallery.merged.reviewed[gallery.grid.chosen].any():
            gallery.message.say(
                "Only your own marks can be deleted. If the machine found no real cell, call it an artefact."
            )
        else:
            gallery.attempt(lambda: gallery.signed().delete(gallery.grid.chosen))

    def write_note(self) -> None:
        gallery = self._gallery
        if gallery.merged is None or (row := gallery.grid.row) is None:
            gallery.message.say("Pick a cell first, in the gallery or on the slide.")
            return
        cells, mark = gallery.merged.cells, gallery.merged.mark_at.get(row)
        place = float(cells.x[row]), float(cells.y[row]), int(cells.image[row])
        question = "Your note on this cell:" if mark else "Your note on this cell, which is unsure until you decide it:"
        note, accepted = QInputDialog.getText(self, "Note", question, text=mark.note if mark else "")

        def write() -> None:  # by its place, for a running analysis may have renumbered the cells meanwhile
            review = gallery.signed()
            if (row := review.row_at(*place)) is None:
                raise InputError(f"That cell is no longer among the machine's. Your note was: {note}")
            review.set_note(row, note.strip())

        if accepted:
            gallery.attempt(write)

    def draw(self, purpose: Purpose, shape: str) -> None:
        self.put_down()
        self._purpose = purpose
        self._state.pen.draw(shape)
        self._gallery.message.say("Drag on the slide. Esc cancels.")

    def on_drawn(self, region: Region) -> None:
        gallery = self._gallery
        if gallery.attempt(lambda: gallery.signed().add_area(region, self._purpose)) and len(
            cells := gallery.session.cells
        ):
            gallery.message.say(f"{cells.counted.sum():,} of {np.count_nonzero(cells.label):,} cells are now counted.")
        self._state.show_areas()  # without the pen's own stroke, kept or not

    def delete_region(self) -> None:
        def delete(click: Click) -> None:
            review = self._gallery.signed()
            here = [area for area in review.merged.areas if review.merged.anchors.number(area) == click.image]
            around = [area for area in here if shapely.intersects_xy(geometry_of(area.shape), click.x, click.y)]
            if not around:
                raise InputError("None of your regions lies there.")
            review.delete_area(min(around, key=lambda area: geometry_of(area.shape).area))

        self.put_down()
        self._await_click("Click inside the region to delete. Esc cancels.", delete)

    def _await_click(self, prompt: str, action: Callable[[Click], object]) -> None:
        self._next_click = action
        self._gallery.message.say(prompt)

    def _say_adding(self) -> None:
        name = self._gallery.last_label.caption.lower()
        prompt = f"Click each cell to mark it {name}. A class's key changes it, and those that follow. Esc stops."
        self._gallery.message.say(prompt if self.adding.isChecked() else "")
