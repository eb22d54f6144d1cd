"""The HTML page, laid out on one sheet of A4."""

import io
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import escape

from napari_malaria.cases.report.page import data_address

CAN_PRINT = find_spec("plutoprint") is not None  # it is built for the commonest systems only
FONT_SIZES_PT = (9, 8.4, 7.8, 7.2, 6.6, 6, 5, 4)  # the largest that keeps the report to one page is used
FONTS = {"normal": "DejaVuSans.ttf", "bold": "DejaVuSans-Bold.ttf"}
NO_CHARACTER = "\u0378"  # Unicode has not assigned it, so it is drawn as every missing character is
TRIAL_PX = 32
SPELLED_OUT = (
    '<p class="alert small">This computer has no font for the characters that are given as [U+…]. '
    "The report's HTML file has them as they were typed.</p>"
)


def pdf_page(html: str) -> bytes:
    stream = io.BytesIO()
    _laid_out(html).write_to_pdf_stream(stream)
    return stream.getvalue()


def png_page(html: str, width: int) -> bytes:
    """The PDF's page as a picture; empty on a system that can't make PDFs."""
    if not CAN_PRINT:
        return b""
    import plutoprint

    book = _laid_out(html)
    page_width, page_height = (book.get_page_size_at(0)[side] / plutoprint.UNITS_PX for side in (0, 1))
    stream = io.BytesIO()
    with plutoprint.ImageCanvas(width, round(width * page_height / page_width)) as canvas:
        canvas.clear_surface(1, 1, 1)
        canvas.scale(width / page_width, width / page_width)
        book.render_page(canvas, 0)
        canvas.write_to_png_stream(stream)
    return stream.getvalue()


def _laid_out(html: str) -> Any:
    # As boxes, two patients' identifiers would look the same.
    if missing := _without_a_font(html):
        html = html.translate({ord(character): f"[U+{ord(character):04X}]<wbr>" for character in missing})
        html = html.replace("</footer>", f"{SPELLED_OUT}</footer>")
    for size in FONT_SIZES_PT:
        book = _book(html, f"html {{ font-size: {size}pt !important }}")
        if book.get_page_count() == 1:
            break
    return book


def _without_a_font(text: str) -> list[str]:
    """Found by drawing each one, since only the layout engine knows which of the system's fonts it would use."""
    import plutoprint

    unusual = sorted(character for character in set(text) if character > "\xff")
    if not unusual:
        return []
    across, down = TRIAL_PX, len(unusual) // TRIAL_PX + 1
    squares = "".join(
        f'<p style="left: {at % across * TRIAL_PX}px; top: {at // across * TRIAL_PX}px">{escape(character)}</p>'
        for at, character in enumerate([NO_CHARACTER, *unusual])
    )
    book = _book(squares, f"p {{ position: absolute; margin: 0; font: {TRIAL_PX // 2}px/{TRIAL_PX}px Report }}")
    with plutoprint.ImageCanvas(across * TRIAL_PX, down * TRIAL_PX) as canvas:
        book.render_document(canvas)
        pixels = np.frombuffer(bytes(canvas.get_data()), np.uint32)
    box, *drawn = pixels.reshape(down, TRIAL_PX, across, TRIAL_PX).swapaxes(1, 2).reshape(-1, TRIAL_PX**2)
    return [character for character, square in zip(unusual, drawn, strict=False) if np.array_equal(square, box)]


def _book(html: str, style: str) -> Any:
    import plutoprint

    class FetchesNothing(plutoprint.ResourceFetcher):
        """Takes the place of the fetcher that can reach files and the network."""

        def fetch_url(self, url: str) -> plutoprint.ResourceData:
            return plutoprint.ResourceData(b"")

    book = plutoprint.Book(plutoprint.PAGE_SIZE_A4)
    book.custom_resource_fetcher = FetchesNothing()
    book.load_html(html, user_style=f"{_font_faces()} {style}")
    return book


@cache
def _font_faces() -> str:
    """A face that every installation has, through matplotlib. Scripts that it lacks come from the system's fonts.

    They go in as addresses: a font that Python hands over is freed after Python has ended, which crashes.
    """
    folder = Path(str(metadata.distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf")))
    sources = {weight: data_address("font/ttf", (folder / name).read_bytes()) for weight, name in FONTS.items()}
    return "".join(
        f'@font-face {{ font-family: Report; font-weight: {weight}; src: url("{source}") }}'
        for weight, source in sources.items()
    )
