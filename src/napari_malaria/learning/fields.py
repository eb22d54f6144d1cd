"""Labelled smear fields, laid out as `fields/{train,test}/SOURCE/{images/,labels.csv,set.json}`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import pandas as pd

from napari_malaria.errors import InputError

Split = Literal["fit", "validation", "train", "test"]  # "train" is "fit" and "validation" together

MALARIA_SOURCES = ("bbbc041", "iml", "nih")
HEALTHY_SOURCES = ("chula", "bccd", "raabin")  # only some of their cells are labelled
ATLAS = "cdc"  # every species, in many stains; its parasites are labelled, and its red cells are not
NEW_LABORATORY = "buckelew"  # labelled like the atlas, and never trained on
WHITE_CELLS = "cellavision"  # healthy, with one labelled white cell in each picture


@dataclass(frozen=True, eq=False)
class Field:
    source: str
    path: Path
    diameter: float  # of its red cells, or typical of its source
    labels: pd.DataFrame  # x, y, x0, y0, x1, y1, label
    unlabelled_infected: float = 0  # how many infected cells its source's labellers left out of a typical field

    def pixels(self) -> np.ndarray:
        return cv2.imdecode(np.fromfile(self.path, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def labelled_fields(data: Path, source: str, split: Split) -> list[Field]:
    folder = data / "fields" / ("test" if split == "test" else "train") / source
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of labelled fields")
    about = json.loads((folder / "set.json").read_text())
    labels = pd.read_csv(folder / "labels.csv").eval("x = (x0 + x1) / 2\ny = (y0 + y1) / 2")
    paths = sorted((folder / "images").iterdir())
    if split in ("fit", "validation"):
        paths = [path for at, path in enumerate(paths) if _validates(source, at, len(paths)) == (split == "validation")]
    unlabelled = about.get("unlabelled_infected_per_field", 0)
    typical, own = about["cell_diameter_px"], about.get("cell_diameter_by_image", {})
    return [
        Field(source, path, own.get(path.name, typical), labels[labels.image == path.name], unlabelled)
        for path in paths
    ]


def _validates(source: str, position: int, count: int) -> bool:
    # Neighbouring file names tend to share a patient, so validation takes runs of them.
    if source == "nih":
        return position in (1, count - 1)
    return position // 10 % 5 == 2
