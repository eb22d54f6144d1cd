"""The page, with its map of the slide: one HTML template, which is also laid out as the PDF."""

import base64
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import jinja2
import numpy as np
from markupsafe import Markup

from napari_malaria.cases import wording
from napari_malaria.cases.record import Record
from napari_malaria.cases.worklist.history import change_since_the_first, course_of, curve_png
from napari_malaria.cells import PARASITES, Cells, Label, is_infected
from napari_malaria.cells.labels import COLOURS, LEFT_OUT, hex_colour
from napari_malaria.geometry import LeftOut
from napari_malaria.number_text import local_time
from napari_malaria.progress import Progress, unwatched
from napari_malaria.review.snapshots import as_jpeg
from napari_malaria.slides import Slide
from napari_malaria.slides.scaled import read_scaled

WIDTH, HEIGHT, GAP = 800, 620, 6
MOST_FIELDS = 20
MARKER = 6
HATCH = 9
MOST_EARLIER = 6
MOST_NOTES = 8


class SlideMap(NamedTuple):
    pixels: np.ndarray
    fields_shown: int


def slide_map(
    slide: Slide, cells: Cells, reviewed: np.ndarray, left_out: Sequence[LeftOut], progress: Progress = unwatched
) -> SlideMap:
    """Only the scan itself is read, never a scanner's label or overview photograph, which may name the patient."""
    fields = len(slide.pictures)
    parasites = np.bincount(cells.image[is_infected(cells.label)], minlength=fields)
    shown = sorted(np.argsort(-parasites, kind="stable")[:MOST_FIELDS].tolist())
    columns = math.ceil(math.sqrt(len(shown)))
    width, height = WIDTH // columns - GAP, HEIGHT // math.ceil(len(shown) / columns) - GAP
    tiles = []
    for done, image in enumerate(shown):
        progress(done, len(shown))
        here = cells.image == image
        areas = [area for area in left_out if area.image == image]
        tiles.append(_field_map(slide, image, cells[here], reviewed[here], areas, width, height))
    step_down, step_across = (max(tile.shape[axis] for tile in tiles) + GAP for axis in (0, 1))
    sheet = np.full((step_down * math.ceil(len(tiles) / columns) - GAP, step_across * columns - GAP, 3), 255, np.uint8)
    for place, tile in enumerate(tiles):
        top, left = place // columns * step_down, place % columns * step_across
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return SlideMap(sheet, len(shown))


def _field_map(
    slide: Slide, image: int, cells: Cells, reviewed: np.ndarray, left_out: list[LeftOut], width: int, height: int
) -> np.ndarray:
    picture = slide.pictures[image]
    bounds = picture.bounds
    pixels, origin, scale, _ = read_scaled(picture, bounds, min(width / bounds.width, height / bounds.height))
    pixels = np.ascontiguousarray(pixels)

    def placed(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        points = (np.stack([x, y], axis=1) - origin) * scale
        return points.clip(0, (pixels.shape[1] - 1, pixels.shape[0] - 1)).astype(int)

    points = placed(cells.x, cells.y)
    if cells.counted.any():
        spacing = 8 if cells.thick.all() else 1.5  # in diameters: a thick film's finds lie far apart
        reach = math.ceil(spacing * scale * float(np.median(cells[:1000].diameters))) + 1
        counted = np.zeros(pixels.shape[:2], np.uint8)
        counted[points[cells.counted, 1], points[cells.counted, 0]] = 1
        uncounted = cv2.dilate(counted, np.ones((2 * reach + 1,) * 2, np.uint8)) == 0
        pixels[uncounted] = 255 - (255 - cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[uncounted, None]) // 3

    hatched = np.zeros(pixels.shape[:2], bool)
    for area in left_out:
        (x0, y0), (x1, y1) = placed(np.array(area.box[::2]), np.array(area.box[1::2]))
        hatched[y0 : y1 + 1, x0 : x1 + 1] = True
    pixels[hatched & (np.indices(hatched.shape).sum(axis=0) % HATCH < 2)] = LEFT_OUT

    for point in _thinned(points[is_infected(cells.label) & ~reviewed & cells.counted]):
        cv2.circle(pixels, point, MARKER - 2, (40, 40, 40), 1, cv2.LINE_AA)
    for label in reversed(PARASITES):
        for point in _thinned(points[(cells.label == label) & reviewed]):
            cv2.circle(pixels, point, MARKER, COLOURS[label], cv2.FILLED, cv2.LINE_AA)
            cv2.circle(pixels, point, MARKER, (0, 0, 0), 1, cv2.LINE_AA)
    return pixels


def _thinned(points: np.ndarray) -> list[list[int]]:
    """One marker for those that would cover each other."""
    return points[np.unique(points // (2 * MARKER), axis=0, return_index=True)[1]].tolist()


class Strip(NamedTuple):
    """Pictures of some of the confirmed parasites of one stage."""

    label: Label
    total: int
    outside: int  # of the total, in areas that are left out
    pictures: Sequence[np.ndarray]


def html_page(
    record: Record, earlier: Sequence[Record], slide_map: SlideMap, fields: int, strips: Sequence[Strip]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(jpeg=_jpeg_address, time=local_time, colour=hex_colour)
    environment.filters["breakable"] = _breakable
    course = course_of([*earlier, record])
    course = course if course and course[-1] is record else []
    notes = list(record.notes)
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES - 1 :] = [f"{len(notes) - MOST_NOTES + 1} further warnings are kept with the analysis."]
    return environment.get_template("page.html").render(
        record=record,
        wording=wording,
        earlier=earlier[-MOST_EARLIER:],
        earlier_in_all=len(earlier),
        curve=course and data_address("image/png", curve_png(course)),
        change=course and change_since_the_first(course),
        map=slide_map,
        fields=fields,
        strips=strips,
        notes=notes,
    )


def data_address(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _breakable(text: str) -> Markup:
    """Escaped, and free to wrap inside a very long word. CSS's own rule for that makes PlutoBook split every word."""
    return Markup("<wbr>").join(re.findall(r".*?[!-~]{16}(?=[!-~])|.+", " ".join(text.split())))


def _jpeg_address(pixels: np.ndarray) -> str:
    return data_address("image/jpeg", as_jpeg(pixels))
