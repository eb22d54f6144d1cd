"""Results as napari's own kinds of layer, for its tools and other plugins: what they share, and the cells' ids."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Labels, Layer
from napari.utils.notifications import show_info, show_warning
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QMessageBox

from napari_malaria.analysis.layer_data import cell_ids
from napari_malaria.cells import Cells
from napari_malaria.errors import InputError
from napari_malaria.review.decisions import Review
from napari_malaria.slides import Slide
from napari_malaria.viewer.layers.overlays import Overlay
from napari_malaria.viewer.layers.state import SlideState
from napari_malaria.viewer.napari_internals import main_window_of, rest_while_hidden

SETTLE_MS = 200  # so that no key in the gallery waits for these layers
SETTLE_LARGE_MS = 2000  # updating tens of thousands of points takes longer than a key may, so await a real pause
LARGE = 100_000  # cells
WATCH_MS = 300
MOST_UNASKED = 20  # an edit of more cells or regions than this is confirmed first
SOURCE = "napari-malaria source"  # in a layer's metadata: a function that gives its `LayerSource`


class LayerSource(NamedTuple):
    """What a writer must know of a layer beyond its data."""

    slide: Slide
    image: int
    reader: str
    diameter: float


class DataLayer(Overlay):
    """Follows the picture on show, a moment after the last change. Hidden at first, so that a pan costs nothing."""

    def __init__(self, state: SlideState, name: str) -> None:
        super().__init__(state, name)
        self._settled = QTimer(singleShot=True, timeout=self.update)
        state.image_changed.connect(self.update_soon)
        state.data_layers_toggled.connect(self._update_now)

    def update_soon(self) -> None:
        if self.state.slide is not None:
            can_wait = len(self.state.cells) > LARGE and self.layer is not None and not self.layer.visible
            self._settled.start(SETTLE_LARGE_MS if can_wait else SETTLE_MS)

    def update(self) -> None:
        raise NotImplementedError

    def clear(self) -> None:
        self._settled.stop()
        super().clear()

    def _add(self, kind: type[Layer], data: Any, **keywords: Any) -> Any:
        layer = super()._add(kind, data, visible=False, **keywords)
        layer.events.visible.connect(self._catch_up)
        rest_while_hidden(layer)
        return layer

    def _catch_up(self) -> None:
        if self._settled.isActive():
            self._update_now()

    def _update_now(self) -> None:
        self._settled.start(0)


class IdLayer(DataLayer):
    """Each cell filled with its id."""

    def __init__(self, state: SlideState, name: str) -> None:
        super().__init__(state, name)
        self._cells = Cells.empty()
        self._painted: tuple[np.ndarray, np.ndarray, int] | None = None

    def show(self, cells: Cells) -> None:
        self._cells = cells
        self.update_soon()

    def clear(self) -> None:
        self._cells, self._painted = Cells.empty(), None
        super().clear()

    def update(self) -> None:
        cells, image, picture = self._cells, self.state.image, self.state.picture
        if picture is None or not len(cells) or not self.state.has_data_layers:
            self._remove()
            return
        gone = np.flatnonzero(cells.label == 0)
        if self.layer is not None and self._painted is not None:
            x, gone_before, image_before = self._painted
            if x is cells.x and image == image_before and np.array_equal(gone, gone_before):
                return  # a new label changes no id
        self._painted = cells.x, gone, image
        ids = cell_ids(cells, (picture.box.width, picture.box.height), image)
        if self.layer is not None and self.layer.multiscale == isinstance(ids, list):
            self._set_pixels(ids)
        else:
            self._remove()
            self._add(Labels, ids, multiscale=isinstance(ids, list), cache=False, opacity=0.4)


class EditedLayer(DataLayer):
    """A layer whose edits are the reader's decisions: each is saved as one step, announced, and can be undone."""

    def __init__(self, state: SlideState, name: str, signed: Callable[[], Review]) -> None:
        """`signed` gives the review for changing, once it knows who is reading."""
        super().__init__(state, name)
        self._signed = signed
        self._review: Review | None = None
        self._image = 0  # the one that the layer shows
        self._ours = False  # we are writing to the layer, or asking about its last edit
        # napari's features table writes into the layer, and tells nobody.
        self._watch = QTimer(interval=WATCH_MS, timeout=self.take_edits)

    def show(self, review: Review | None) -> None:
        self._review = review
        self.update_soon()

    def update(self) -> None:
        if self._ours or (self.layer is not None and self._is_mid_edit()):
            self.update_soon()
            return
        self.take_edits()
        if self._review is None or self.state.slide is None or not self._is_wanted(self._review):
            self._remove()
            return
        self._ours, self._image = True, self.state.image
        try:
            self._write(self._review)
        finally:
            self._ours = False

    def take_edits(self, finished: bool = False) -> None:
        if self.layer is None or self._review is None or self._ours or (not finished and self._is_mid_edit()):
            return
        self._ours = True
        try:
            if (done := self._save_edits(self.layer)) is None:
                return
            if done:
                show_info(done)
        except (InputError, OSError) as error:
            show_warning(str(error))
            self._forget_shown()
        finally:
            self._ours = False
        self._settled.start(0)  # not at once: napari has not finished with the layer

    def clear(self) -> None:
        self.take_edits()
        self._review = None
        super().clear()

    def _is_wanted(self, review: Review) -> bool:
        return self.state.has_data_layers and bool(review.merged.analysis or review.store.marks)

    def _write(self, review: Review) -> None:
        raise NotImplementedError

    def _save_edits(self, layer: Any) -> str | None:
        """Returns what was saved, in words, or None if the layer is as we left it."""
        raise NotImplementedError

    def _forget_shown(self) -> None:
        """After an edit that was not saved, so that the next update puts the layer right."""

    def _on_data(self, event: Any) -> None:
        raise NotImplementedError

    def _is_mid_edit(self) -> bool:
        raise NotImplementedError

    def _confirm(self, count: int, what: str) -> None:
        if count > MOST_UNASKED:
            buttons, parent = QMessageBox.StandardButton, main_window_of(self.state.viewer)
            question = f"This edit decides {count:,} {what} at once, and may change the count. Keep it?"
            if QMessageBox.question(parent, self.name, question, buttons.Yes | buttons.No, buttons.No) != buttons.Yes:
                raise InputError("The edit was not kept.")

    def _add(self, kind: type[Layer], data: Any, **keywords: Any) -> Any:
        def source() -> LayerSource | None:  # a function, since napari copies metadata along with a layer
            review = self._review
            if review is None:
                return None
            return LayerSource(review.slide, self._image, review.store.reader, review.merged.diameter)

        layer = super()._add(kind, data, metadata={SOURCE: source}, **keywords)
        layer.events.data.connect(self._on_data)
        layer.events.features.connect(self._on_features)
        layer.bind_key("Control-Z", lambda _layer: self._step(Review.undo))
        layer.bind_key("Control-Shift-Z", lambda _layer: self._step(Review.redo))
        self.state.viewer.layers.selection.events.active.connect(self._show_when_chosen)
        self._watch.start()
        return layer

    def _remove(self) -> None:
        self._watch.stop()
        self.state.viewer.layers.selection.events.active.disconnect(self._show_when_chosen)
        super()._remove()

    def _on_features(self) -> None:
        self.take_edits()

    def _show_when_chosen(self, event: Any) -> None:
        """napari's tools don't work on a hidden layer."""
        if self._layer is not None and event.value is self._layer and not self.state.follower.is_paused:
            self._layer.visible = True

    def _step(self, step: Callable[[Review], object]) -> None:
        self.take_edits()
        try:
            step(self._signed())
        except (InputError, OSError) as error:
            show_warning(str(error))
