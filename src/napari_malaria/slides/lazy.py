"""A picture's levels as dask arrays."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import dask.array as da
import numpy as np

from napari_malaria.geometry import Box
from napari_malaria.slides.slide import Picture

CHUNK = 1024
META = np.empty((0, 0, 0), np.uint8)

Preview = Callable[[int, Box], np.ndarray]

_displaying = ContextVar("displaying", default=False)


@contextmanager
def for_display() -> Iterator[None]:
    """What this thread reads meanwhile goes to the screen alone, and so may be a blurred preview."""
    token = _displaying.set(True)
    try:
        yield
    finally:
        _displaying.reset(token)


class _Window:
    """A box of one level, sliced as an array."""

    dtype = META.dtype
    ndim = 3

    def __init__(self, picture: Picture, level: int, box: Box, preview: Preview | None) -> None:
        self.picture, self.level, self.box, self.preview = picture, level, box, preview
        self.shape = (box.height, box.width, 3)

    def narrowed(self, index: Any) -> _Window | None:
        """The window that `index` selects, if that is a box with all three colours."""
        index = index if isinstance(index, tuple) else (index,)
        index = index[:-1] if index and index[-1] is Ellipsis else index
        if len(index) > 3 or not all(isinstance(part, slice) for part in index):
            return None
        parts = (*index, *[slice(None)] * (3 - len(index)))
        rows, columns, colours = (range(side)[part] for side, part in zip(self.shape, parts, strict=True))
        if not (rows and columns) or (rows.step, columns.step) != (1, 1) or colours != range(3):
            return None
        box = Box(columns.start, rows.start, columns.stop, rows.stop).moved(self.box.x0, self.box.y0)
        return _Window(self.picture, self.level, box, self.preview)

    def read(self) -> np.ndarray:
        return self.picture.read(self.level, self.box, browsing=True).pixels

    def __getitem__(self, index: Any) -> np.ndarray:
        window = self.narrowed(index)
        return window.read() if window else self.read()[index]


class LevelArray(da.Array):
    """A dask array in every way, but a plain box of it is read directly: the scheduler costs more than decoding."""

    _window: _Window
    _window_name: str

    @classmethod
    def over(cls, window: _Window) -> LevelArray:
        name = f"slide-{uuid.uuid4().hex}"
        plain = da.from_array(window, (CHUNK, CHUNK, 3), name, meta=META, inline_array=True, fancy=False, asarray=False)
        array = cls(plain.dask, plain.name, plain.chunks, meta=META)
        array._window, array._window_name = window, plain.name
        return array

    @property
    def _is_plain(self) -> bool:
        return self.name == getattr(self, "_window_name", None)  # assigning into a dask array renames it

    def __getitem__(self, index: Any) -> da.Array:
        window = self._window.narrowed(index) if self._is_plain else None
        if window is None:
            return super().__getitem__(index)
        return self if window.box == self._window.box else self.over(window)

    def compute(self, **options: Any) -> np.ndarray:
        return self._window.read() if self._is_plain and not options else super().compute(**options)

    def __array__(self, dtype: Any = None, copy: bool | None = None, **options: Any) -> np.ndarray:
        if self._is_plain and self._window.preview and _displaying.get():
            return np.asarray(self._window.preview(self._window.level, self._window.box), dtype)
        return np.asarray(self.compute(), dtype)


def dask_levels(picture: Picture, preview: Preview | None = None) -> list[da.Array]:
    """RGB uint8 arrays, full resolution first. Reads `for_display` come from `preview`, if it is given."""
    return [LevelArray.over(_Window(picture, index, level.box, preview)) for index, level in enumerate(picture.levels)]
