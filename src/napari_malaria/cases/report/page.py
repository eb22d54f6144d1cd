"""The page: one HTML template, which is also laid out as the PDF."""

import base64
import re
from collections.abc import Sequence
from typing import NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup

from napari_malaria.cases import wording
from napari_malaria.cases.record import Record
from napari_malaria.cases.report.overview import SlideMap
from napari_malaria.cases.worklist.history import change_since_the_first, course_of, curve_png
from napari_malaria.cells import Label
from napari_malaria.cells.labels import hex_colour
from napari_malaria.number_text import local_time
from napari_malaria.review.snapshots import as_jpeg

MOST_EARLIER = 6
MOST_NOTES = 8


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
