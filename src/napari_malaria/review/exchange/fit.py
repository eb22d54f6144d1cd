"""How well marks fall on a picture's cells."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells.index import NO_CELL, cells_under
from napari_malaria.cells.labels import Label, is_infected, is_red
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides import Slide
from napari_malaria.slides.formats.flat import Photograph

FEWEST_CELLS = 10
# How the marks of a file that fits are expected to fall. The figures are cautious: doubt costs only a question.
OUTSIDE, ON_NO_CELL, ON_A_RIM, IN_A_MIDDLE = 0.002, 0.08, 0.32, 0.6
PARASITES_CALLED = 0.7
THICK_FOUND = 0.5  # of a thick film's parasites and white cells, even in a new laboratory
LEAST_COVER, MOST_COVER = 0.3, 0.9


class MarkPoints(NamedTuple):
    """Marks that ought to lie on cells."""

    points: np.ndarray  # x and y
    labels: np.ndarray


class Fit(NamedTuple):
    odds: float  # the natural logarithm of how much likelier the marks fall so by intent than by chance
    judged: int
    off: int  # those of the judged that are on no cell

    @classmethod
    def total(cls, fits: Iterable[Fit]) -> Fit:
        return cls(*map(sum, zip(*fits, strict=True)))


class PictureCells:
    """One picture's cells, if they are known."""

    def __init__(self, box: Box, analysis: Analysis | None = None, image: int = 0) -> None:
        self._box, self._image, self._analysis = box, image, None
        if analysis is None:
            return
        cells = analysis.cells
        red, thick = is_red(cells.label) & (cells.image == image), cells.thick & (cells.image == image)
        self._has_thin, self._has_thick = np.count_nonzero(red) >= FEWEST_CELLS, thick.any()
        if self._has_thin:
            area = np.count_nonzero(red) * np.pi / 4 * (analysis.cell_diameter_px or 0) ** 2
            self._analysis, self._cover = analysis, np.clip(area / box.area, LEAST_COVER, MOST_COVER)
            self._suspects = np.clip(is_infected(cells.label[red]).mean(), 0.01, 0.5)
        elif self._has_thick:
            area = np.pi / 4 * np.square(cells[thick].diameters).sum()
            self._analysis, self._cover = analysis, np.clip(area / box.area, 0.02, THICK_FOUND)

    def __bool__(self) -> bool:
        return self._analysis is not None

    def fit(self, spots: MarkPoints) -> Fit:
        x, y = spots.points.T
        inside = self._box.grown(1).contains(x, y)
        if self._analysis is None:  # all that can be told is which marks miss the picture
            named = spots.labels != 0
            outside = int((named & ~inside).sum())
            return Fit(0, int(named.sum()), outside)
        outside, cells = int((~inside).sum()), self._analysis.cells
        seen = inside & self._analysis.covers(self._image, x, y)
        if self._has_thin and self._has_thick:
            seen &= spots.labels != Label.PARASITE
        rows, distances = cells_under(cells, np.full(seen.sum(), self._image), x[seen], y[seen])
        on = rows != NO_CELL
        if not self._has_thin:  # the machine misses too many here to hold a miss against a file
            hits, misses = np.log(THICK_FOUND / self._cover), np.log((1 - THICK_FOUND) / (1 - self._cover))
            return Fit(float(hits * on.sum() + misses * (~on).sum() + outside * np.log(OUTSIDE)), 0, 0)
        hit = cells[rows[on]]
        # By chance, a quarter of the marks on cells would be within half a radius of the centre.
        ratios = np.where(distances[on] <= hit.diameters / 4, IN_A_MIDDLE / 0.25, ON_A_RIM / 0.75) / self._cover
        calls = PARASITES_CALLED / self._suspects, (1 - PARASITES_CALLED) / (1 - self._suspects)
        ratios *= np.where(is_infected(spots.labels[seen][on]), np.where(is_infected(hit.label), *calls), 1)
        between = int((~on).sum())
        odds = np.log(ratios).sum() + between * np.log(ON_NO_CELL / (1 - self._cover)) + outside * np.log(OUTSIDE)
        return Fit(float(odds), len(rows) + outside, between + outside)


class KnownCells:
    """From the kept analysis. A photograph that has none is analysed on first need; a whole slide is not."""

    def __init__(self, slide: Slide) -> None:
        self.slide = slide
        self._films: dict[int, PictureCells] = {}

    def __getitem__(self, image: int) -> PictureCells:
        if image not in self._films:
            picture = self.slide.pictures[image]
            film = PictureCells(picture.box, self.kept, image)
            if not film and isinstance(picture, Photograph):
                from napari_malaria.analysis.run import analyze

                film = PictureCells(picture.box, analyze(Slide.of(picture)))
            self._films[image] = film
        return self._films[image]

    @cached_property
    def kept(self) -> Analysis | None:
        with suppress(InputError):  # one that can't be read must not keep a reader from their marks
            return load_analysis(self.slide)
        return None
