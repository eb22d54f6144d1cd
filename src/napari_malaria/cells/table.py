"""Cells as NumPy columns, so that millions cost no Python loop."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace

import numpy as np
from numpy.typing import ArrayLike

from napari_malaria.cells.labels import Label

RAYS = 16


def directions(count: int = RAYS) -> np.ndarray:
    """Unit (x, y) vectors, evenly spaced, turning from +x towards +y."""
    angles = np.arange(count) * (2 * np.pi / count)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Cells:
    """One row a cell. Build it with `Cells.at`, and change it with `dataclasses.replace`."""

    image: np.ndarray  # index into the slide's pictures
    x: np.ndarray
    y: np.ndarray
    radii: np.ndarray  # the outline: from the centre to the edge along each of `directions()`
    label: np.ndarray  # `Label` codes
    score: np.ndarray  # how likely infected, 0 to 1; NaN where no model judged the cell
    counted: np.ndarray  # False in an area that is left out of the count, or where another field counts the cell
    extra: dict[str, np.ndarray] = field(default_factory=dict)  # further columns by name, which a method may add

    @classmethod
    def at(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        radii: ArrayLike,
        label: ArrayLike = Label.RED_CELL,
        score: ArrayLike = np.nan,
        image: ArrayLike = 0,
        counted: ArrayLike = True,
        **extra: ArrayLike,
    ) -> Cells:
        """`radii` is one radius, one for each cell, or `RAYS` for each cell. Single values stand for every cell."""
        x, radii = np.atleast_1d(x), np.asarray(radii)

        def column(values: ArrayLike, dtype: type, *tail: int) -> np.ndarray:
            return np.broadcast_to(values, (len(x), *tail)).astype(dtype)

        return cls(
            column(image, np.int32),
            column(x, np.float32),
            column(y, np.float32),
            column(radii[:, None] if radii.ndim == 1 else radii, np.float16, RAYS),
            column(label, np.uint8),
            column(score, np.float32),
            column(counted, bool),
        ).with_columns(**extra)

    @classmethod
    def empty(cls) -> Cells:
        return cls.at([], [], 0)

    @classmethod
    def joined(cls, parts: Iterable[Cells]) -> Cells:
        """A part that lacks a named column gets NaN in it, or 0 if it holds whole numbers or flags."""
        tables = [part.columns() for part in (cls.empty(), *parts)]
        columns = {}
        for name, dtype in {name: column.dtype for table in tables for name, column in table.items()}.items():
            blank = np.nan if dtype.kind == "f" else 0
            columns[name] = np.concatenate(
                [table[name] if name in table else np.full(len(table["x"]), blank, dtype) for table in tables]
            )
        return cls._of(columns)

    @classmethod
    def _of(cls, columns: dict[str, np.ndarray]) -> Cells:
        return cls(**{name: columns.pop(name) for name in _FIXED}, extra=columns)

    def columns(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _FIXED} | self.extra

    def with_columns(self, **extra: ArrayLike) -> Cells:
        """The same cells with these named columns of numbers or flags, which are stored and exported with them."""
        added = {name: np.broadcast_to(values, len(self)).copy() for name, values in extra.items()}
        return replace(self, extra=self.extra | added)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: np.ndarray | slice | list[int]) -> Cells:
        return self._of({name: column[rows] for name, column in self.columns().items()})

    def transformed(self, scale: float, dx: float = 0, dy: float = 0) -> Cells:
        """The same cells, scaled about the origin and then moved."""
        return replace(
            self,
            x=(self.x.astype(float) * scale + dx).astype(np.float32),
            y=(self.y.astype(float) * scale + dy).astype(np.float32),
            radii=(self.radii.astype(np.float32) * scale).astype(np.float16),
        )

    @property
    def thick(self) -> np.ndarray:
        """Which of them lie on a thick film."""
        return self.extra["thick"] if "thick" in self.extra else np.zeros(len(self), bool)

    @property
    def diameters(self) -> np.ndarray:
        return 2 * self.radii.mean(axis=1, dtype=np.float32)

    @property
    def boxes(self) -> np.ndarray:
        """x0, y0, x1, y1 of each outline."""
        radii = np.ascontiguousarray(self.radii.T, dtype=np.float32)
        across, down = (radii * axis[:, None] for axis in directions().T)
        edges = [self.x + across.min(0), self.y + down.min(0), self.x + across.max(0), self.y + down.max(0)]
        return np.stack(edges, axis=1)

    def outlines(self, vertices: int = 32) -> np.ndarray:
        """Smooth polygons, as (cell, vertex, xy). Each is star-shaped about its centre, so it never crosses itself."""
        spectrum = np.fft.rfft(self.radii.astype(np.float32), norm="forward")
        radii = np.maximum(np.fft.irfft(spectrum[:, : RAYS // 2], vertices, norm="forward"), 0.5)
        return np.stack([self.x, self.y], axis=1)[:, None].astype(float) + radii[..., None] * directions(vertices)


_FIXED = tuple(column.name for column in fields(Cells) if column.name != "extra")


def cells_of_mask(mask: np.ndarray) -> tuple[Cells, np.ndarray]:
    """The cells of an integer mask in which 0 is background, and each one's number in that mask."""
    is_start = np.ones(mask.shape, bool)  # of a run of equal pixels in a row
    is_start[:, 1:] = mask[:, 1:] != mask[:, :-1]
    starts = np.flatnonzero(is_start)
    (rows, columns), lengths = np.divmod(starts, mask.shape[1]), np.diff(starts, append=mask.size)
    owners = mask[rows, columns]
    areas = np.bincount(owners, lengths)
    numbers = np.flatnonzero(areas[1:]) + 1
    if not len(numbers):
        return Cells.empty(), numbers
    areas = areas[numbers]
    x, y = (np.bincount(owners, lengths * axis)[numbers] / areas for axis in (columns + lengths / 2, rows + 0.5))
    return Cells.at(x, y, radii_in_mask(mask, numbers, x, y, 2 * np.sqrt(areas / np.pi))), numbers


def radii_in_mask(mask: np.ndarray, numbers: np.ndarray, x: np.ndarray, y: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """How far each numbered cell extends from (x, y) along every ray, up to its `reach`."""
    steps = 32
    counts = np.arange(1, steps + 1)[:, None, None]
    along = (reach * (counts - 0.5) / steps).astype(np.float32)  # by step, ray and cell
    columns, rows = (
        (along * ray + (centre + 1).astype(np.float32)).astype(np.int32).clip(0, side + 1)
        for centre, ray, side in zip((x, y), directions().T[..., None], mask.shape[::-1], strict=True)
    )
    inside = np.pad(mask, 1).take(rows * np.intp(mask.shape[1] + 2) + columns) == numbers.astype(mask.dtype)
    return (inside * counts.astype(np.uint8)).max(axis=0).T.copy().clip(min=1) * reach[:, None] / steps
