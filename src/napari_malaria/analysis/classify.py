"""Classifies folders of cut-out cells, with a classifier given by name or file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.methods.papers import lenet
from napari_malaria.methods.runtime import network
from napari_malaria.methods.thin.classifier import CLASSIFIER, classify_crops
from napari_malaria.methods.thin.cutouts import all_on_glass
from napari_malaria.progress import Progress, unwatched
from napari_malaria.slides.pixels import eight_bit, white_of
from napari_malaria.spreadsheet import write_csv

CutoutClassifier = Callable[[Sequence[np.ndarray]], tuple[np.ndarray, np.ndarray]]
SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp"}
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP")
MAX_CUTOUT_SIDE = 2048
_BATCH = 256
"""RGB pictures of single cells to their labels and scores."""


def cutout_classifier(model: Path | str) -> CutoutClassifier:
    """`model` is "default", "lenet5", "lenet5-red", or a file of either kind."""
    path = {"default": CLASSIFIER, "lenet5": None, "lenet5-red": lenet.SHIPPED["red"]}.get(str(model), Path(model))
    if path and path.suffix.lower() != ".safetensors" and network(path).card.get("kind") != "lenet5":
        return lambda cutouts: classify_crops(*all_on_glass(cutouts), path, cut_out=True)

    def by_lenet(cutouts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        scores = lenet.score_cutouts(cutouts, path)
        return np.where(scores >= 0.5, Label.INFECTED, Label.RED_CELL).astype(np.uint8), scores

    return by_lenet


class Call(NamedTuple):
    file: str  # relative to the folder
    label: Label
    score: float


def cutout_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    files = [path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]
    if not files:
        raise InputError(f"{folder}: no pictures in it or its subfolders")
    return sorted(files)


def read_cutout(path: Path) -> np.ndarray:
    """RGB uint8; what is transparent becomes black, like the surroundings of NIH's cut-outs."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            if max(image.size) > MAX_CUTOUT_SIDE:
                raise InputError(f"{path}: over {MAX_CUTOUT_SIDE} px, too large for one cell. Analyse it as a field.")
            if image.format in ("PNG", "TIFF") and (deep := _deep_pixels(path)) is not None:
                return deep
            return np.asarray(image.convert("RGBA").convert("RGBa"))[..., :3].copy()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not a picture that can be read ({error})") from error


def _deep_pixels(path: Path) -> np.ndarray | None:
    """Of a file with over 8 bits a sample. Pillow would drop the low byte, where a camera's 12 bits lie."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    return None if pixels is None or pixels.dtype == np.uint8 else eight_bit(pixels, white_of(pixels))


def classify(folder: Path | str, model: Path | str = "default", progress: Progress = unwatched) -> list[Call]:
    """`model` is "default", "lenet5" or a model file."""
    folder = Path(folder)
    files, classifier, calls = cutout_files(folder), cutout_classifier(model), []
    for start in range(0, len(files), _BATCH):
        progress(start, len(files))
        batch = files[start : start + _BATCH]
        labels, scores = classifier([read_cutout(path) for path in batch])
        for path, label, score in zip(batch, labels, scores, strict=True):
            calls.append(Call(path.relative_to(folder).as_posix(), Label(label), float(score)))
    return calls


def write_calls(calls: list[Call], path: Path) -> None:
    write_csv(path, Call._fields, ((call.file, call.label.key, f"{call.score:.6g}") for call in calls))
