"""Cut-out cells in class folders: `infected/` and `uninfected/`, NIH's `Parasitized/` and `Uninfected/`, or stages."""

import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from napari_malaria.analysis.classify import cutout_files, read_cutout
from napari_malaria.cells import INFECTED, Label
from napari_malaria.csv_reading import read_csv
from napari_malaria.errors import InputError

CLASS_FOLDERS = {label.key: label for label in Label if label not in (Label.UNSURE, Label.PARASITE)} | {
    "uninfected": Label.RED_CELL,
    "parasitized": Label.INFECTED,
}


class Cutout(NamedTuple):
    path: Path
    label: Label
    patient: str  # empty where unknown

    @property
    def infected(self) -> bool:
        return self.label in INFECTED

    def pixels(self) -> np.ndarray:
        return read_cutout(self.path)


def class_folders(folder: Path) -> list[Cutout]:
    """The patient is the `patient` or `slide` of a `manifest.csv` there, or the number in one of NIH's file names."""
    patients = _patients_in(folder / "manifest.csv") if (folder / "manifest.csv").exists() else {}
    cutouts = []
    for path in cutout_files(folder):
        if label := CLASS_FOLDERS.get(path.parent.name.lower().replace(" ", "_")):
            nih = re.match(r"C\d+", path.name)
            listed = patients.get(path.parts[-2:]) or patients.get((path.name,))
            cutouts.append(Cutout(path, label, listed or (nih[0] if nih else "")))
    if not cutouts:
        raise InputError(f"{folder}: no pictures in class folders such as infected/ and uninfected/")
    return cutouts


def _patients_in(manifest: Path) -> dict[tuple[str, ...], str]:
    """By class folder and file name, or by the name alone where the manifest gives no folder."""
    sheet = read_csv(manifest, ("file",))
    files = (PureWindowsPath(file.strip()).parts[-2:] for file in sheet.texts("file"))
    return dict(zip(files, sheet.texts("patient", "slide"), strict=True))


def nih_cutouts(data: Path, split: str, *, disputed: bool = False) -> list[Cutout]:
    """`crops/SPLIT` of the labelled data; with `disputed`, also those whose label was later judged wrong."""
    doubted = set() if disputed else set((data / "crops" / "disputed.txt").read_text().split())
    return [cutout for cutout in class_folders(data / "crops" / split) if cutout.path.name not in doubted]
