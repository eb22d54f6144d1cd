"""How the shipped autoencoder is made."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_malaria.learning.autoencoder.model import SHIPPED
from napari_malaria.learning.autoencoder.training import train_autoencoder
from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.learning.loop import OnStep, Schedule
from napari_malaria.learning.splitting import held_out
from napari_malaria.methods.papers.crops import crops_of_cutouts
from napari_malaria.progress import Progress, unwatched


def retrain(
    data: Path, out: Path, seed: int = 0, progress: Progress = unwatched, on_step: OnStep | None = None
) -> None:
    """Trains on `crops/train` of the labelled data, and writes the weights into the folder `out`."""
    cutouts = nih_cutouts(data, "train")
    red = crops_of_cutouts([cutout.pixels() for cutout in cutouts])[..., 0]
    aside = held_out([cutout.patient for cutout in cutouts], 0.12, seed)
    validation = np.random.default_rng(seed).permutation(red[aside])[:500]
    schedule = Schedule(11_000, learning_rate=4e-3, check_every=1000, patience=4, seed=seed)
    model = train_autoencoder(red[~aside], validation, schedule, on_step=on_step, progress=progress)
    card = {
        "trained_on": f"{np.count_nonzero(~aside)} cut-out cells, courtesy of the U.S. National Library of Medicine",
        "seed": str(seed),
    }
    replace(model, card=card).save(out / SHIPPED.name)
