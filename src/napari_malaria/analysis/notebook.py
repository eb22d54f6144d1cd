"""What a notebook shows of an analysis: the film with its suspects ringed, and the most suspicious cells."""

import base64
import html
from collections.abc import Sequence

import cv2
import numpy as np

from napari_malaria.cells import Cells, is_infected
from napari_malaria.cells.labels import COLOURS
from napari_malaria.geometry import Region
from napari_malaria.slides import Slide
from napari_malaria.slides.scaled import read_scaled, read_squares

WIDTH, TALLEST = 720, 540
SUSPECTS = 10
MOST_RINGS = 2000


def picture_of(slide: Slide, cells: Cells, region: Region | None) -> bytes:
    """As PNG. Of a folder it shows the field with the most suspects."""
    suspects = cells[is_infected(cells.label)]
    suspects = suspects[np.argsort(-suspects.score, kind="stable")]
    image = region.image if region else int(np.bincount(suspects.image, minlength=1).argmax())
    picture = slide.pictures[image]
    box = region.bounds.clipped(picture.box) if region else picture.bounds
    pixels, origin, scale, _ = read_scaled(picture, box, min(WIDTH / box.width, TALLEST / box.height, 1))
    pixels = np.ascontiguousarray(pixels[:, :WIDTH])
    ringed = suspects[suspects.image == image][:MOST_RINGS].transformed(1, -origin[0], -origin[1]).transformed(scale)
    for x, y, diameter, label in zip(ringed.x, ringed.y, ringed.diameters, ringed.label, strict=True):
        cv2.circle(pixels, (round(x), round(y)), max(round(0.65 * diameter), 3), COLOURS[label], 2, cv2.LINE_AA)

    top, side = suspects[:SUSPECTS], WIDTH // SUSPECTS
    strip = [
        read_squares(slide.pictures[at], top.x[[row]], top.y[[row]], 1.6 * float(top.diameters[row]), side)[0]
        for row, at in enumerate(top.image.tolist())
    ]
    parts = [pixels, np.hstack(strip)] if strip else [pixels]
    width = max(part.shape[1] for part in parts)
    page = np.vstack(
        [np.pad(part, ((0, 4), (0, width - part.shape[1]), (0, 0)), constant_values=255) for part in parts]
    )
    return cv2.imencode(".png", page[..., ::-1])[1].tobytes()


def page_of(lines: Sequence[str], png: bytes | None) -> str:
    text = "".join(f"<p>{html.escape(line)}</p>" for line in lines)
    source = f"data:image/png;base64,{base64.b64encode(png or b'').decode()}"
    return text + (f'<img alt="The film, and its most suspicious cells" src="{source}">' if png else "")
