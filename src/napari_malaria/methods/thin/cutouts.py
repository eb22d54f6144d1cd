"""Single cells for the classifier: from pictures that are already cut out, or from places on a slide."""

from collections.abc import Sequence

import cv2
import numpy as np

from napari_malaria.cells import Cells
from napari_malaria.methods.runtime import network
from napari_malaria.methods.thin.crops import DETAIL_CELL_PX, DETAIL_SIDE
from napari_malaria.methods.thin.finder import FINDER, centres
from napari_malaria.methods.thin.light import FINDER_CELL_PX, Light
from napari_malaria.slides import Picture
from napari_malaria.slides.scaled import read_squares, resized

# A cut-out shows neither glass nor neighbours, so it is recoloured as a typical cell and laid on typical glass.
TYPICAL = np.array([[225, 225, 225], [195, 170, 190]], np.float32)
BLACK = 24
FRAMED_CELL = 0.75  # of the picture's side, where the cell is shown in its surroundings
_NEIGHBOURHOOD = 112  # pixels at the finder's scale


def on_glass(cutout: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A picture of one cell as a detailed crop, with its (glass, typical cell) colours."""
    brightest = cv2.max(cv2.max(cutout[..., 0], cutout[..., 1]), cutout[..., 2]).reshape(cutout.shape[:2])
    corners = brightest[[0, 0, -1, -1], [0, -1, 0, -1]]
    if (corners < BLACK).sum() < 2 or not (brightest >= BLACK).any():
        return _framed(cutout)
    # Half the cell's brightness parts it from the black, whose edge lossy formats smear.
    red, green, blue = (np.median(cutout[brightest >= BLACK], axis=0) + 1).tolist()
    cell = cv2.morphologyEx(np.pad(brightest > max(red, green, blue) * 0.3, 2).astype(np.uint8), cv2.MORPH_CLOSE, None)
    outer, _ = cv2.findContours(cell, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cell = cv2.drawContours(cell, outer, -1, (1,), -1)
    cell = cv2.erode(cell, None)[2:-2, 2:-2]
    moments = cv2.moments(cell)
    if moments["m00"] < 20:
        return _framed(cutout)
    pixels = cv2.transform(cutout, np.diag(TYPICAL[1] / (red, green, blue)))
    pixels[cell == 0] = TYPICAL[0]
    diameter = max(2 * np.sqrt(moments["m00"] / np.pi), 0.72 * max(cell.shape))
    return _centred(
        pixels, moments["m10"] / moments["m00"], moments["m01"] / moments["m00"], diameter, TYPICAL[0]
    ), TYPICAL


def _framed(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width = pixels.shape[:2]
    glass = np.percentile(pixels, 97, axis=(0, 1))
    crop = _centred(pixels, (width - 1) / 2, (height - 1) / 2, FRAMED_CELL * max(height, width), glass)
    middle = slice(DETAIL_SIDE // 4, -DETAIL_SIDE // 4)
    cell = np.median(crop[middle, middle], axis=(0, 1))
    return crop, np.array([glass, cell], np.float32)


def _centred(pixels: np.ndarray, x: float, y: float, diameter: float, glass: np.ndarray) -> np.ndarray:
    step = diameter / DETAIL_CELL_PX
    side = max(round(DETAIL_SIDE * step), 1)
    shift = np.array([[1, 0, round((side - 1) / 2 - x)], [0, 1, round((side - 1) / 2 - y)]], np.float32)
    return resized(cv2.warpAffine(pixels, shift, (side, side), borderValue=glass.tolist()), DETAIL_SIDE, DETAIL_SIDE)


def all_on_glass(cutouts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    crops, references = zip(*map(on_glass, cutouts), strict=True)
    return np.stack(crops), np.stack(references)


def in_context(picture: Picture, x: np.ndarray, y: np.ndarray, diameter: float) -> tuple[np.ndarray, np.ndarray]:
    """The cells at those full-resolution places, as the analysis would show them to the classifier."""
    references, middle = np.empty((len(x), 2, 3), np.float32), _NEIGHBOURHOOD / 2
    span = _NEIGHBOURHOOD / FINDER_CELL_PX * diameter
    for row, around in enumerate(read_squares(picture, x, y, span, _NEIGHBOURHOOD)):
        light = Light(around)
        across, down, _ = centres(network(FINDER), light.evened())
        references[row] = light.references(np.append(across, middle), np.append(down, middle))[-1]
    return read_squares(picture, x, y, DETAIL_SIDE / DETAIL_CELL_PX * diameter, DETAIL_SIDE), references


def cut_outs(picture: Picture, cells: Cells) -> list[np.ndarray]:
    """Each cell at full resolution, on black beyond its outline, as in NIH's collection."""
    cutouts = []
    for x, y, outline in zip(cells.x, cells.y, cells.outlines(), strict=True):
        outline = 1.08 * (outline - (x, y))  # parasites often lie on the very edge
        side = int(2 * abs(outline).max()) + 2
        (square,) = read_squares(picture, np.array([x]), np.array([y]), side, side)
        mask = cv2.fillPoly(
            np.zeros((side, side), np.uint8), [np.rint(outline + (side - 1) / 2).astype(np.int32)], (1,)
        )
        left, top, width, height = cv2.boundingRect(mask)
        cutouts.append((square * mask[..., None])[top : top + height, left : left + width])
    return cutouts
