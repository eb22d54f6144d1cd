"""Builds the datasets of the paper's Tables 1 and 2, and runs Table 3 at every k beside the other augmentations."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.learning.augmentation.mixing import Augmentation, Augmenter, Domain, Interpolations, Mixer
from napari_malaria.learning.autoencoder import SHIPPED, SHIPPED_AS_PUBLISHED, Autoencoder, load_autoencoder
from napari_malaria.learning.cutouts import Cutout, class_folders
from napari_malaria.learning.experiments.results import (
    AUGMENTATIONS,
    FILE_NAME,
    INTERPOLATIONS,
    Experiment,
    ExperimentPlan,
    Measure,
    Results,
)
from napari_malaria.learning.loop import Schedule, seeded
from napari_malaria.learning.papers.lenet import Labelled, train_lenet
from napari_malaria.learning.splitting import aside_by_patient
from napari_malaria.methods.papers.crops import crops_of_cutouts
from napari_malaria.methods.papers.lenet_network import LeNet5
from napari_malaria.progress import Progress, unwatched
from napari_malaria.slides.fingerprints import digest

VALIDATION_SHARE = 0.2
BATCH = 32
CONTRAST = 8
Work = dict[tuple[str, float | None], Callable[[], list[Measure]]]  # by augmentation and k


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
        return Labelled(crops, classes[chosen])

    halves = [parted(half, VALIDATION_SHARE) for half in parted(np.arange(len(cutouts)), 0.5)]
    first, second = (Dataset(drawn(most, 1 - VALIDATION_SHARE), drawn(rest, VALIDATION_SHARE)) for most, rest in halves)
    return first, second


def interpolated(
    source: Dataset, domain: Domain, growth: int, seed: int, autoencoder: Autoencoder | None
) -> Callable[[float], Dataset]:
    """Dataset 3 or 4, by k. Parents share a class and a part, and a seed takes the same pairs in every domain."""
    mixers = [
        {kind: Mixer(part.crops[part.infected == kind], domain, autoencoder) for kind in (True, False)}
        for part in source
    ]

    def grown(part: dict[bool, Mixer], k: float) -> Labelled:
        pictures, classes = [], []
        for infected, mixer in part.items():
            pairs = Interpolations(mixer, (k,), seed)
            count = min(growth * len(mixer.cells), len(pairs))
            pictures.append(pairs.pictures(range(count))[..., :1])
            classes.append(np.full(count, infected))
        return Labelled(np.concatenate(pictures), np.concatenate(classes))

    return lambda k: Dataset(*(grown(part, k) for part in mixers))


def run_experiments(
    folder: Path,
    out: Path,
    plan: ExperimentPlan | None = None,
    *,
    leave_out: Collection[str] = (),
    autoencoder: Path = SHIPPED,
    progress: Progress = unwatched,
) -> Results:
    """On the class folders in `folder`, less the files named in `leave_out`. Goes on from what `out` already holds."""
    cutouts, plan = (
        [cell for cell in class_folders(folder) if cell.path.name not in leave_out],
        plan or ExperimentPlan(),
    )
    load_autoencoder(autoencoder)  # a wrong file is refused before any work
    names = "\n".join(f"{cell.path.name} {cell.label} {cell.patient} {cell.path.stat().st_size}" for cell in cutouts)
    inputs = digest([names.encode(errors="replace"), autoencoder.read_bytes(), SHIPPED_AS_PUBLISHED.read_bytes()])
    file = out / FILE_NAME
    results = Results.read(file) if file.exists() else Results(plan=plan, inputs=inputs)
    if (results.plan, results.inputs) != (plan, inputs):
        raise InputError(f"{file}: holds a run with other cells or settings. Choose another folder.")

    each = len(AUGMENTATIONS) + len(INTERPOLATIONS) * len(plan.ks)
    done = {(one.seed, one.augmentation, one.k) for one in results.measures}
    for seed in plan.seeds:
        trial = SeededRun(cutouts, plan, seed, autoencoder, lambda *_: progress(len(done), each * len(plan.seeds)))
        for (augmentation, k), work in trial.work().items():
            if (seed, augmentation, k) not in done:
                results = results.changed(measures=(*results.measures, *work()))
                results.save(file)
                done.add((seed, augmentation, k))
    return results


class SeededRun:
    """All that one seed decides: the patients, the cells, their pairs and the networks' first weights."""

    def __init__(
        self, cutouts: Sequence[Cutout], plan: ExperimentPlan, seed: int, autoencoder: Path, progress: Progress
    ) -> None:
        self._cutouts, self._plan, self._seed, self._progress = cutouts, plan, seed, progress
        self._autoencoder = autoencoder
        self._datasets: dict[str, Callable[[float], Dataset]] = {}

    def work(self) -> Work:
        work: Work = {(name, None): partial(self._choice, name) for name in AUGMENTATIONS}
        return work | {(domain, k): partial(self._at, domain, k) for domain in INTERPOLATIONS for k in self._plan.ks}

    @cached_property
    def _originals(self) -> tuple[Dataset, Dataset]:
        return originals(self._cutouts, self._plan.infected, self._plan.normal, self._seed)

    @cached_property
    def _trained_on_originals(self) -> LeNet5:
        return self._trained(self._originals[1])

    def _at(self, domain: str, k: float) -> list[Measure]:
        first, second = self._originals
        if domain not in self._datasets:
            name, autoencoder = self._meaning(domain)
            self._datasets = {
                domain: interpolated(first, cast(Domain, name), self._plan.growth, self._seed, autoencoder)
            }
        mixed = self._datasets[domain](k)
        return [
            self._measured("figure 8", domain, k, self._trained(mixed), second.whole),
            self._measured("figure 9", domain, k, self._trained_on_originals, mixed.whole),
        ]

    def _choice(self, augmentation: str) -> list[Measure]:
        first, second = self._originals
        return [self._measured("choice", augmentation, None, self._trained(first, augmentation), second.whole)]

    def _meaning(self, name: str) -> tuple[Augmentation, Autoencoder]:
        if name == "feature-published":
            return "feature", load_autoencoder(SHIPPED_AS_PUBLISHED)
        return cast(Augmentation, name), load_autoencoder(self._autoencoder)

    def _trained(self, dataset: Dataset, name: str = "none") -> LeNet5:
        (cells, infected), (augmentation, autoencoder) = dataset.training, self._meaning(name)
        augmented, steps = Augmenter(cells, infected, augmentation, autoencoder=autoencoder), self._plan.steps

        def draw(rng: np.random.Generator) -> Labelled:
            rows = rng.integers(len(cells), size=BATCH)
            return Labelled(levelled(augmented(rows, rng)), infected[rows])

        validation = Labelled(levelled(dataset.validation.crops), dataset.validation.infected)
        schedule = Schedule(steps, 5e-3, check_every=max(steps // 4, 1), patience=None, seed=self._seed)
        # The published layers learn several times more slowly, and a run trains dozens of networks.
        network = seeded(lambda: LeNet5("red", modern=True), self._seed)
        return train_lenet(draw, validation, schedule, start=network, progress=self._progress)[0]

    def _measured(
        self, experiment: Experiment, augmentation: str, k: float | None, network: LeNet5, test: Labelled
    ) -> Measure:
        scores = [network.scores(levelled(test.crops[at : at + 64])) for at in range(0, len(test.crops), 64)]
        right = (np.concatenate(scores) >= 0.5) == test.infected
        accuracy, sensitivity, specificity = (
            round(float(some.mean()), 4) for some in (right, right[test.infected], right[~test.infected])
        )
        return Measure(
            experiment=experiment,
            augmentation=augmentation,
            k=k,
            seed=self._seed,
            accuracy=accuracy,
            sensitivity=sensitivity,
            specificity=specificity,
        )


def levelled(crops: np.ndarray) -> np.ndarray:
    """Each cell's departures from its own mean red level, magnified, about mid-grey; the surroundings are mid-grey too.

    On raw levels, LeNet-5 learns a thousand cells by their outlines and hardly beats calling them all normal.
    """
    red = np.ascontiguousarray(crops[..., :1])
    levels = np.full(red.shape, 127.5, np.float32)
    for cell, out in zip(red[..., 0], levels[..., 0], strict=True):
        inside = cv2.erode((cell > cell.max() // 2).view(np.uint8), np.ones((3, 3), np.uint8))
        mean = cv2.mean(cell, inside)[0] + 1e-6
        out += (cell - np.float32(mean)) * inside * np.float32(255 * CONTRAST / mean)
    return levels
