"""How the two shipped autoencoders are made."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from napari_malaria.analysis.run import analyze
from napari_malaria.cells import STAGES, Label, is_infected
from napari_malaria.learning.autoencoder import SHIPPED, SHIPPED_AS_PUBLISHED, save_autoencoder
from napari_malaria.learning.autoencoder.convolutional_training import train_convolutional
from napari_malaria.learning.autoencoder.stacked_training import train_stacked
from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.learning.fields import labelled_fields
from napari_malaria.learning.loop import OnStep, Schedule
from napari_malaria.learning.simulator import Stain, simulate
from napari_malaria.learning.splitting import held_out
from napari_malaria.methods.papers.crops import crops_of_cells, crops_of_cutouts
from napari_malaria.methods.thin.cutouts import cut_outs
from napari_malaria.progress import Progress, part_of, unwatched
from napari_malaria.slides import open_slide

STEPS, PUBLISHED_STEPS = 5500, 5000
# Every how-manyth field of a source is taken, and how many of each one's uninfected cells.
FIELDS = {"bbbc041": (1, 2), "iml": (1, 2), "nih": (1, 2), "cdc": (1, 2), "chula": (6, 8)}
TERMS = "Trained on data with terms of their own, some non-commercial: see the card beside the shipped file."


def retrain(
    data: Path, out: Path, seed: int = 0, progress: Progress = unwatched, on_step: OnStep | None = None
) -> None:
    """Trains on `train/` of the labelled data, and writes the weights into the folder `out`."""
    cutouts, random = nih_cutouts(data, "train"), np.random.default_rng(seed)
    crops = np.concatenate([crops_of_cutouts([cutout.pixels()]) for cutout in cutouts])
    aside = held_out([cutout.patient for cutout in cutouts], 0.1, seed)
    validation, card = random.permutation(crops[aside])[:500], {"seed": str(seed), "terms": TERMS}

    infected = np.array([cutout.infected for cutout in cutouts])
    parasites, healthy = map(np.concatenate, zip(*_cells_of_fields(data, random), strict=True))
    pools = [crops[infected & ~aside], crops[~infected & ~aside][::3], parasites, healthy, _simulated(random)]
    shares = 0.42, 0.1, 0.3, 0.08, 0.1
    odds = np.concatenate([np.full(len(pool), share / len(pool)) for pool, share in zip(pools, shares, strict=True)])
    ours = train_convolutional(
        np.concatenate(pools),
        validation,
        STEPS,
        seed=seed,
        odds=odds,
        on_step=on_step,
        progress=part_of(progress, 0, 650),
    )
    save_autoencoder(ours, out / SHIPPED.name, card | {"trained_on": f"{len(odds)} cells"})

    schedule = Schedule(PUBLISHED_STEPS, learning_rate=4e-3, check_every=500, patience=4, seed=seed)
    red = crops[~aside][..., 0]
    published = train_stacked(red, validation[..., 0], schedule, on_step=on_step, progress=part_of(progress, 650, 1000))
    save_autoencoder(published, out / SHIPPED_AS_PUBLISHED.name, card | {"trained_on": f"{len(red)} cells"})


def _cells_of_fields(data: Path, random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Of each field, the cells that the default method calls infected, and some others."""
    for source, (every, healthy) in FIELDS.items():
        for field in labelled_fields(data, source, "train")[::every]:
            slide = open_slide(field.path)
            cells = analyze(slide, cell_diameter=None if source == "cdc" else field.diameter).cells
            others = random.permutation(np.flatnonzero(cells.label == Label.RED_CELL))[:healthy]
            first, second = (
                crops_of_cutouts(cut_outs(slide.pictures[0], cells[rows]))
                for rows in (is_infected(cells.label), others)
            )
            yield first, second


def _simulated(random: np.random.Generator) -> np.ndarray:
    """All four stages alike, in many stains: the real cells hold few schizonts and no crescents."""
    crops, stages = [], dict.fromkeys(STAGES, 1.0)
    for seed in random.integers(1000, 2**31, size=40).tolist():
        smear = simulate(
            400, 400, diameter=48, seed=seed, parasitaemia=0.7, stain=Stain.random(random), stages=stages, overlaps=0
        )
        whole = np.maximum(abs(smear.cells.x - 200), abs(smear.cells.y - 200)) < 170
        crops.append(crops_of_cells(smear.image, smear.cells[whole & is_infected(smear.cells.label)]))
    return np.concatenate(crops)
