"""The page: one HTML template, which is also laid out as the PDF."""

import base64
import io
import re
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
import plutoprint
from markupsafe import Markup

from napari_malaria.cells import Label
from napari_malaria.cells.colours import hex_colour
from napari_malaria.review import wording
from napari_malaria.review.report.archive import Record
from napari_malaria.review.report.slide_map import SlideMap
from napari_malaria.review.snapshots import as_jpeg

MOST_EARLIER = 6
MOST_NOTES = 8
FONT_SIZES_PT = (9, 8.4, 7.8, 7.2, 6.6, 6, 5)  # the largest that keeps the report to one page is used
FONTS = {"normal": "DejaVuSans.ttf", "bold": "DejaVuSans-Bold.ttf"}


class Strip(NamedTuple):
    """Pictures of some of the confirmed parasites of one stage."""

    label: Label
    total: int
    outside: int  # of the total, in areas that are left out
    pictures: Sequence[np.ndarray]


class _FetchesNothing(plutoprint.ResourceFetcher):
    """Takes the place of the fetcher that can reach files and the network."""

    def fetch_url(self, url: str) -> plutoprint.ResourceData:
        return plutoprint.ResourceData(b"")


def html_page(
    record: Record, earlier: Sequence[Record], slide_map: SlideMap, fields: int, strips: Sequence[Strip]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(jpeg=_jpeg_address, time=lambda time: f"{time:%Y-%m-%d %H:%M %z}", colour=hex_colour)
    environment.filters["breakable"] = _breakable
    notes = wording.quality_notes(record.findings)
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES - 1 :] = [f"{len(notes) - MOST_NOTES + 1} further warnings are kept with the analysis."]
    return environment.get_template("page.html").render(
        record=record,
        findings=record.findings,
        wording=wording,
        earlier=earlier[-MOST_EARLIER:],
        earlier_in_all=len(earlier),
        map=slide_map,
        fields=fields,
        strips=strips,
        notes=notes,
    )


def pdf_page(html: str) -> bytes:
    stream = io.BytesIO()
    _laid_out(html).write_to_pdf_stream(stream)
    return stream.getvalue()


def png_page(html: str, width: int) -> bytes:
    """The PDF's page as a picture."""
    book = _laid_out(html)
    page_width, page_height = (book.get_page_size_at(0)[side] / plutoprint.UNITS_PX for side in (0, 1))
    stream = io.BytesIO()
    with plutoprint.ImageCanvas(width, round(width * page_height / page_width)) as canvas:
        canvas.clear_surface(1, 1, 1)
        canvas.scale(width / page_width, width / page_width)
        book.render_page(canvas, 0)
        canvas.write_to_png_stream(stream)
    return stream.getvalue()


def _laid_out(html: str) -> plutoprint.Book:
    for size in FONT_SIZES_PT:
        book = plutoprint.Book(plutoprint.PAGE_SIZE_A4)
        book.custom_resource_fetcher = _FetchesNothing()
        book.load_html(html, user_style=f"{_font_faces()} html {{ font-size: {size}pt !important }}")
        if book.get_page_count() == 1:
            break
    return book


@cache
def _font_faces() -> str:
    """A face that every installation has, through matplotlib. Scripts that it lacks come from the system's fonts.

    They go in as addresses: a font that Python hands over is freed after Python has ended, which crashes.
    """
    folder = Path(str(metadata.distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf")))
    sources = {weight: _address("font/ttf", (folder / name).read_bytes()) for weight, name in FONTS.items()}
    return "".join(
        f'@font-face {{ font-family: Report; font-weight: {weight}; src: url("{source}") }}'
        for weight, source in sources.items()
    )


def _address(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _breakable(text: str) -> Markup:
    """Escaped, and free to wrap inside a very long word. CSS's own rule for that makes PlutoBook split every word."""
    return Markup("<wbr>").join(re.findall(r".*?[!-~]{16}(?=[!-~])|.+", " ".join(text.split())))


def _jpeg_address(pixels: np.ndarray) -> str:
    return _address("image/jpeg", as_jpeg(pixels))
