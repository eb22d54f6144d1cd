"""Trains all of the default method, in order."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.learning.fields import HEALTHY_SOURCES, MALARIA_SOURCES, Split, labelled_fields
from napari_malaria.learning.recipes.thin.calibrate import calibrate
from napari_malaria.learning.recipes.thin.examples import Examples, as_found
from napari_malaria.learning.recipes.thin.scaled_fields import ScaledField, scaled_field, simulated_fields
from napari_malaria.learning.recipes.thin.train_classifier import train_classifier
from napari_malaria.learning.recipes.thin.train_finder import train_finder
from napari_malaria.learning.recipes.thin.train_inspector import train_inspector
from napari_malaria.learning.splitting import held_out
from napari_malaria.methods.runtime import network
from napari_malaria.methods.thin.cutouts import all_on_glass
from napari_malaria.methods.thin.finder import FINDER
from napari_malaria.methods.thin.inspector import INSPECTOR
from napari_malaria.progress import Progress, part_of, unwatched

STEPS = {"inspector": 5000, "finder": 20000, "classifier": 20000}
SIMULATED_FIELDS = 120


def retrain(
    data: Path,
    out: Path,
    seed: int = 0,
    progress: Progress = unwatched,
    *,
    without: Collection[str] = (),
    effort: float = 1,
) -> None:
    """`without` names sources of fields to leave out altogether. `effort` scales the number of steps."""
    rng = np.random.default_rng(seed)
    steps = {name: max(round(count * effort), 1) for name, count in STEPS.items()}

    def real(split: Split) -> list[ScaledField]:
        sources = [source for source in MALARIA_SOURCES + HEALTHY_SOURCES if source not in without]
        return [scaled_field(field) for source in sources for field in labelled_fields(data, source, split)]

    out.mkdir(parents=True, exist_ok=True)
    fields = real("fit") + simulated_fields(SIMULATED_FIELDS, rng)
    train_inspector(fields, out / INSPECTOR.name, steps["inspector"], seed, part_of(progress, 0, 70))
    train_finder(fields, out / FINDER.name, steps["finder"], seed, part_of(progress, 70, 330))

    finder, cutouts = network(out / FINDER.name), nih_cutouts(data, "train")
    kept = ~held_out([cutout.patient for cutout in cutouts], 0.1)
    crops, _ = all_on_glass([cutout.pixels() for cutout in cutouts])
    infected = np.array([cutout.infected for cutout in cutouts])
    examples = Examples([as_found(field, finder) for field in fields], crops[kept], infected[kept], rng)
    train_classifier(examples, out, steps["classifier"], seed, part_of(progress, 330, 1000))
    calibrate([as_found(field, finder) for field in real("validation")], out)
