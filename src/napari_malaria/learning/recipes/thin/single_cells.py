"""The collections of single cells under `cells/`, each cell as a small field of its own."""

from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from napari_malaria.analysis.classify import read_cutout
from napari_malaria.cells import Cells, Label
from napari_malaria.cells.table import radii_in_mask
from napari_malaria.errors import InputError
from napari_malaria.learning.recipes.thin.scaled_fields import FIELD_CELL_PX, ScaledField
from napari_malaria.slides.scaled import resized

SHARP, CULTURE, SICKLE = "sharp-parasites", "culture", "sickle"
COLLECTIONS = {SHARP: 130, CULTURE: 175, SICKLE: 50}  # with their red cells' diameters
SIDE = 2 * FIELD_CELL_PX
_PINK = np.array([0.85, 0.68, 0.75])  # the light that a red cell lets through, where a collection shows none


def single_cells(data: Path, source: str) -> list[ScaledField]:
    paths = sorted((data / "cells" / source).glob("*/*"))
    if not paths:
        raise InputError(f"{data / 'cells' / source}: no pictures of cells in class folders")
    crops = [_scaled(read_cutout(path), FIELD_CELL_PX / COLLECTIONS[source]) for path in paths]
    labels = [Label.RED_CELL if source == SICKLE else Label[path.parent.name.upper()] for path in paths]
    # Only a cell with a ring, or with nothing, shows its haemoglobin.
    plain = [crop for crop, label in zip(crops, labels, strict=True) if label in (Label.RED_CELL, Label.RING)]
    typical = np.median([_own_colour(crop) for crop in plain], axis=0)
    glass = np.median([_glass(crop) for crop in plain], axis=0)
    fields = []
    for path, crop, label in zip(paths, crops, labels, strict=True):
        if source == CULTURE:
            colours = glass, typical
        elif source == SICKLE:
            colours = _glass(crop), _glass(crop) * np.sqrt(_own_colour(crop) / _glass(crop) * typical / glass)
        elif label in (Label.RING, Label.TROPHOZOITE):  # cropped inside its cell, so there is no glass to see
            colours = _own_colour(crop) / _PINK, _own_colour(crop)
        else:
            colours = _glass(crop), _glass(crop) * _PINK
        fields.append(_on_glass(source, path.name, crop, label, np.array(colours, np.float32)))
    return fields


def _scaled(crop: np.ndarray, scale: float) -> np.ndarray:
    return resized(crop, *(min(round(side * scale), SIDE) for side in crop.shape[1::-1]))


def _glass(crop: np.ndarray) -> np.ndarray:
    green = crop[..., 1]
    return np.median(crop[green >= np.percentile(green, 90)], axis=0)


def _own_colour(crop: np.ndarray) -> np.ndarray:
    down, across = (side // 5 for side in crop.shape[:2])
    return np.median(crop[down:-down, across:-across], axis=(0, 1))


def _on_glass(source: str, name: str, crop: np.ndarray, label: Label, colours: np.ndarray) -> ScaledField:
    """In the middle of bare glass, with a model-labelled outline. Sickle cells come with their own surroundings."""
    (height, width), (glass, cell) = crop.shape[:2], colours[:, 1]
    top, left = (SIDE - height) // 2, (SIDE - width) // 2
    pixels = cv2.copyMakeBorder(crop, top, SIDE - height - top, left, SIDE - width - left, cv2.BORDER_REPLICATE)
    down, across = np.indices((SIDE, SIDE)) + 0.5 - SIDE / 2
    inside = abs(2 * down / height) ** 2.6 + abs(2 * across / width) ** 2.6 < 1
    inside &= ndimage.binary_fill_holes(cv2.blur(pixels[..., 1], (3, 3)) < glass - 0.4 * (glass - cell))
    if source != SICKLE:
        cover = cv2.blur(cv2.dilate(inside.astype(np.float32), None), (3, 3))[..., None]
        pixels = (cover * pixels + (1 - cover) * colours[0]).clip(0, 255).astype(np.uint8)
    middle = np.array([SIDE / 2])
    radii = radii_in_mask(inside.astype(np.int32), np.array([1]), middle, middle, 0.9 * middle)
    return ScaledField(source, name, pixels, Cells.at(middle, middle, radii, label), colours[None])
