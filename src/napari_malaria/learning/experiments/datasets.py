"""Datasets 1 to 4 of the paper's Tables 1 and 2. Each is red channels, as uint8 (cell, 50, 50, 1)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.learning.augmentation.mixing import Domain, Interpolations, Mixer
from napari_malaria.learning.autoencoder import Autoencoder
from napari_malaria.learning.cutouts import Cutout
from napari_malaria.learning.papers.lenet import Labelled
from napari_malaria.learning.splitting import aside_by_patient
from napari_malaria.methods.papers.crops import crops_of_cutouts

VALIDATION_SHARE = 0.2
GROWTH = 10  # interpolated pictures for each original


class Dataset(NamedTuple):
    training: Labelled
    validation: Labelled

    @property
    def whole(self) -> Labelled:
        return Labelled(*map(np.concatenate, zip(*self, strict=True)))


def originals(cutouts: Sequence[Cutout], infected: int, normal: int, seed: int) -> tuple[Dataset, Dataset]:
    """Datasets 1 and 2, each with that many cells. No patient is in two of their four parts."""
    rng = np.random.default_rng(seed)
    patients, classes = np.array([cell.patient for cell in cutouts]), np.array([cell.infected for cell in cutouts])

    def parted(rows: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        aside = aside_by_patient(patients[rows].tolist(), classes[rows], share, seed)
        if aside is None:
            raise InputError(
                "The experiments need both classes from at least four patients, "
                "named in NIH's file names or in a manifest.csv."
            )
        return rows[~aside], rows[aside]

    def drawn(rows: np.ndarray, share: float) -> Labelled:
        chosen = []
        for name, members, count in ("infected", classes[rows], infected), ("normal", ~classes[rows], normal):
            if members.sum() < (wanted := round(share * count)):
                raise InputError(
                    f"Too few {name} cells: after the split by patient, one part has {members.sum()} and needs "
                    f"{wanted}. Two datasets of {count} are drawn; the quick mode takes a tenth."
                )
            chosen += rng.choice(rows[members], wanted, replace=False).tolist()
        crops = crops_of_cutouts([cutouts[row].pixels() for row in chosen])
        return Labelled(np.ascontiguousarray(crops[..., :1]), classes[chosen])

    halves = [parted(half, VALIDATION_SHARE) for half in parted(np.arange(len(cutouts)), 0.5)]
    first, second = (Dataset(drawn(most, 1 - VALIDATION_SHARE), drawn(rest, VALIDATION_SHARE)) for most, rest in halves)
    return first, second


def interpolated(source: Dataset, domain: Domain, k: float, seed: int, autoencoder: Autoencoder | None) -> Dataset:
    """Dataset 3 or 4. Parents share a class and a part, and a seed takes the same pairs in any domain, at any k."""

    def grown(part: Labelled) -> Labelled:
        pictures, classes = [], []
        for infected in True, False:
            cells = part.crops[part.infected == infected]
            pairs = Interpolations(Mixer(cells, domain, autoencoder), (k,), seed)
            count = min(GROWTH * len(cells), len(pairs))
            pictures.append(pairs.pictures(range(count)))
            classes.append(np.full(count, infected))
        return Labelled(np.concatenate(pictures), np.concatenate(classes))

    return Dataset(grown(source.training), grown(source.validation))
