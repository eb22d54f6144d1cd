"""Which film a picture shows, and the tasks for a thick one. On a scan with both, each is read as what it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.analysis.blocks import Part, Task, block_tasks
from napari_malaria.cells import Cells, FilmKind
from napari_malaria.geometry import Box, Region
from napari_malaria.methods.method import Scale
from napari_malaria.methods.thick.method import ThickMethod, some_of
from napari_malaria.methods.thick.survey import Ground, glances, measured, share_of, view_of, views_at
from napari_malaria.slides import Picture, Slide
from napari_malaria.slides.scaled import FULL_RESOLUTION_PIXELS

THICK = ThickMethod()
# The share of a picture that must look like a thick film, by what else is known of the slide.
AMONG_THICK, ALONE, WITH_RED_CELLS, AMONG_THIN = 0.25, 0.6, 0.75, 0.92
SURE = 0.8  # the share of one place, for a slide to bear both films
NARROWEST, NARROWEST_PX = 8, 400  # in white cells: a close-up of one cell on a thin film looks like a thick film
SURROUNDINGS = 4  # white cells' widths on every side decide what a place is


class ThickPart(NamedTuple):
    scale: Scale
    beside_thin: bool = False


def usual_thick(pictures: Sequence[Picture], film: FilmKind | None, diameter: float | None) -> Scale | None:
    """The usual scale of a folder, if its fields are mostly of a thick film."""
    if film is FilmKind.THIN:
        return None
    if film is None:
        some = some_of(pictures)[::2]
        if np.mean([share_of(Ground.THICK, glances(picture, 2)) > ALONE for picture in some]) < 0.5:
            return None
    return Scale(diameter, thick=True) if diameter else THICK.measure(pictures)


def thick_part(
    picture: Picture, usual: Scale, film: FilmKind | None, diameter: float | None, alone: bool
) -> ThickPart | None:
    """None for a picture that shows no thick film. The user's `film` and `diameter` overrule what is seen."""
    if film is FilmKind.THIN:
        return None
    if film is None:
        seen = glances(picture, 4) if usual.thick else glances(picture)
        thick = [glance for glance in seen if share_of(Ground.THICK, [glance]) > SURE]
        if thick and alone and usual.diameter and any(share_of(Ground.THIN, [each]) > SURE for each in seen):
            size = measured([view for glance in thick[:6] for view in views_at(picture, *glance.box.centre)])
            if size.white_cells >= 3:
                return ThickPart(THICK.accept(picture, size.diameter), beside_thin=True)
        least = AMONG_THICK if usual.thick else ALONE if not usual.diameter else WITH_RED_CELLS if alone else AMONG_THIN
        if share_of(Ground.THICK, seen) < least:
            return None
    if diameter:
        scale = THICK.accept(picture, diameter)
    else:
        scale = THICK.measure_field(picture, usual) if usual.thick else THICK.measure([picture])
    is_close_up = max(picture.box) < max(NARROWEST * (scale.diameter or 0), NARROWEST_PX)
    return None if is_close_up and film is None and not usual.thick else ThickPart(scale)


def film_tasks(picture: Picture, image: int, part: ThickPart, thin: list[Task], region: Region | None) -> list[Task]:
    """The `thin` tasks, and those of the thick film."""
    diameter = part.scale.diameter
    if diameter is None or part.scale.refusal:
        return thin
    tasks = thin + block_tasks(picture, image, THICK, diameter, region)
    if not thin and picture.box.area <= FULL_RESOLUTION_PIXELS:  # a scan also has its label, ink and edges
        return tasks
    return [OneFilmTask(**vars(task), white_cell=diameter) for task in tasks]


@dataclass(frozen=True, eq=False)
class OneFilmTask(Task):
    """A block of a scan, of which only what lies on its method's kind of film is kept."""

    white_cell: float

    def run(self, slide: Slide) -> Part:
        picture, wants_thick = slide.pictures[self.image], self.method.thick
        box = self.area.grown(round(SURROUNDINGS * self.white_cell)).clipped(picture.box)
        grounds = view_of(picture, box, self.white_cell).grounds
        lead = grounds[Ground.THICK] - grounds[Ground.THIN] - grounds[Ground.FOREIGN]
        own = (cv2.blur(lead, (6 * SURROUNDINGS + 1,) * 2) > 0.1) == wants_thick
        if not own.any():
            return Part(Cells.empty(), (), Scale(self.diameter, thick=wants_thick))

        def is_own(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            rows, columns = _in_map(y, box.y0, box.height, len(own)), _in_map(x, box.x0, box.width, own.shape[1])
            return own[rows, columns]

        part = self._run(picture, is_own)
        # To the method for thin films, a thick one is a fault that would hide it from the other count.
        left_out = (area for area in part.left_out if is_own(*_corners(area.box)).all() or area.reason in _DAMAGE)
        return part._replace(left_out=tuple(left_out))


_DAMAGE = ("absent", "unreadable")


def _in_map(places: np.ndarray, start: int, length: int, cells: int) -> np.ndarray:
    return ((places - start) * cells / length).astype(int).clip(0, cells - 1)


def _corners(box: Box) -> tuple[np.ndarray, np.ndarray]:
    return np.array([box.x0, box.x1] * 2), np.repeat([box.y0, box.y1], 2)
