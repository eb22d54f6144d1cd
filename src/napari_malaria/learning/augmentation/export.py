"""Writes an augmented dataset: class folders, and a manifest of each picture's parents and k."""

from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
from PIL import Image

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.files import scratch_beside
from napari_malaria.learning.augmentation.mixing import Augmentation, Change, Domain, Interpolations, Mixer
from napari_malaria.learning.autoencoder import Autoencoder
from napari_malaria.learning.dataset import LabelledCells
from napari_malaria.learning.interpolation import K_VALUES
from napari_malaria.progress import Progress, unwatched
from napari_malaria.spreadsheet import write_csv

FAMILIES = 5
HEADER = ("file", "label", "patient", "augmentation", "k", "parent_a", "parent_b")
Child = tuple[np.ndarray, int, int | None, float | None]  # a picture, its parents' rows, and k


def export_augmented(
    cells: LabelledCells,
    folder: Path,
    augmentation: Augmentation = "spatial",
    *,
    count: int = 1000,
    ks: Sequence[float] = K_VALUES,
    colour: bool = True,
    seed: int = 0,
    autoencoder: Autoencoder | None = None,
    progress: Progress = unwatched,
) -> int:
    """Writes up to `count` pictures, evenly over the labels, into a new folder. Returns how many.

    Patients are dealt into families, parents share a family, and the manifest gives the family as the patient:
    so a later split by patient never has relatives on both sides.
    """
    if augmentation == "none":
        raise InputError("Choose an augmentation to export: classic, or an interpolation such as spatial.")
    if augmentation != "classic" and not ks:
        raise InputError("Every value of k is ruled out. Allow at least one.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: already holds something. Choose a new or empty folder.")
    rng, pictures = np.random.default_rng(seed), cells.pictures
    names, patient = np.unique(cells.patients, return_inverse=True)
    families = rng.permutation(len(names))[patient] % FAMILIES + 1
    streams = []
    for family, label in sorted(set(zip(families.tolist(), cells.labels.tolist(), strict=True))):
        rows = np.flatnonzero((families == family) & (cells.labels == label))
        if augmentation == "classic":
            streams.append(_changed(pictures, rows, rng))
        else:
            streams.append(_mixed(pictures, rows, augmentation, ks, seed, autoencoder))
    children = (child for turn in zip_longest(*streams) for child in turn if child)

    manifest = []
    with scratch_beside(folder) as draft:  # so Cancel leaves no half dataset
        for number, (picture, first, second, k) in enumerate(islice(children, count)):
            progress(number, count)
            key = Label(cells.labels[first]).key
            (draft / key).mkdir(exist_ok=True)
            file = f"{key}/{augmentation}-{number:06}.png"
            Image.fromarray(picture.squeeze() if colour else picture[..., 0]).save(draft / file, compress_level=1)
            parents = str(cells.names[first]), "" if second is None else str(cells.names[second])
            manifest.append((file, key, f"family {families[first]}", augmentation, k, *parents))
        if not manifest:
            raise InputError(
                "Too few cells: interpolation needs two with the same label, from the same group of patients."
            )
        write_csv(draft / "manifest.csv", HEADER, manifest)
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
    return len(manifest)


def _changed(pictures: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[Child]:
    while True:
        for row in rng.permutation(rows).tolist():
            yield Change.random(rng).applied(np.ascontiguousarray(pictures[row])), row, None, None


def _mixed(
    pictures: np.ndarray,
    rows: np.ndarray,
    domain: Domain,
    ks: Sequence[float],
    seed: int,
    autoencoder: Autoencoder | None,
) -> Iterator[Child]:
    pairs = Interpolations(Mixer(pictures[rows], domain, autoencoder), ks, seed)
    for start in range(0, len(pairs), 32):
        indices = range(len(pairs))[start : start + 32]
        for picture, (first, second, k) in zip(pairs.pictures(indices), map(pairs.parents, indices), strict=True):
            yield picture, rows[first], rows[second], k
