"""From labelled cells to one model file with its card, and how it compares with the current model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.files import is_writable, replacing
from napari_malaria.learning.augmentation.mixing import Augmenter
from napari_malaria.learning.autoencoder import SHIPPED_AS_PUBLISHED, Autoencoder, load_autoencoder, save_autoencoder
from napari_malaria.learning.autoencoder.convolutional_training import train_convolutional
from napari_malaria.learning.autoencoder.stacked_training import train_stacked
from napari_malaria.learning.dataset import LabelledCells, Source, load_cells
from napari_malaria.learning.interpolation import as_rgb
from napari_malaria.learning.loop import OnStep, Schedule, Step
from napari_malaria.learning.papers.lenet import Labelled, save_lenet, train_lenet
from napari_malaria.learning.splitting import check_classes, set_aside
from napari_malaria.learning.training.cards import card_of, described
from napari_malaria.learning.training.fine_tuning import fine_tune
from napari_malaria.learning.training.outcome import HeldOutCalls, TrainingOutcome
from napari_malaria.learning.training.settings import Training, check_destination
from napari_malaria.methods.papers import lenet
from napari_malaria.progress import Progress, unwatched

HELD_OUT_SHARE = 0.2
VALIDATION_SHARE = 0.15
MOST_VALIDATED = 1000
Saver = Callable[[Path, Mapping[str, str]], None]


def train(
    sources: Sequence[Source],
    out: Path,
    settings: Training | None = None,
    *,
    reader: str | None = None,
    current: Path | None = None,
    on_step: OnStep | None = None,
    progress: Progress = unwatched,
) -> TrainingOutcome:
    """Writes the model to `out`, and compares it with `current`, by default the shipped model of its kind."""
    settings = settings or Training()
    settings.check()
    check_destination(out, settings)
    out.parent.mkdir(parents=True, exist_ok=True)
    if not is_writable(out.parent):  # now, not after the training
        raise InputError(f"{out.parent}: can't be written to")
    if settings.model == "default":
        return fine_tune(sources, out, settings, reader, current, on_step, progress)

    cells = load_cells(sources, reader, fully_marked=settings.fully_marked, progress=progress)
    check_classes(cells.labels)
    progress(0, 0)  # reading is over, and training has yet to begin
    aside, by_patient = set_aside(cells.patients.tolist(), cells.infected, HELD_OUT_SHARE, settings.seed)
    learned, held_out = cells[~aside], cells[aside]
    before = _calls(settings, held_out, current)
    history: list[Step] = []

    def record(step: Step) -> None:
        history.append(step)
        if on_step:
            on_step(step)

    save = _trained(settings, learned, record, progress)
    with replacing(out) as draft:
        save(draft, {})
        after = _calls(settings, held_out, draft)  # the file is judged, since packing its weights changes them a little
        split = "by patient or slide" if by_patient else "by cell, so the result is likely too good"
        card = card_of(settings, described(learned), split, len(history), after, before)
        card["held_out"] = described(held_out)
        save(draft, card)
    warnings = [] if by_patient else [_not_by_patient(cells)]
    return TrainingOutcome(settings, out, card, history, after, before, after.worst(held_out), warnings)


def _not_by_patient(cells: LabelledCells) -> str:
    if len(set(cells.patients)) > 1:
        cause = "No patient or slide could be held out with both classes left on each side"
    else:
        cause = "All cells come from one patient or slide" if cells.patients[0] else "The cells' patients are not known"
    return f"{cause}, so the held-out cells were drawn at random. Expect worse figures on other patients."


def _trained(settings: Training, cells: LabelledCells, on_step: OnStep, progress: Progress) -> Saver:
    # The weights that validate best are kept, which must not be judged on the held-out cells.
    aside, _ = set_aside(cells.patients.tolist(), cells.infected, VALIDATION_SHARE, settings.seed)
    if cells.infected[~aside].all() or not cells.infected[~aside].any():
        raise InputError("Too few cells of one class are left to learn from, once some patients are held out.")
    validation = cells[np.random.default_rng(settings.seed).permutation(np.flatnonzero(aside))[:MOST_VALIDATED]]
    cells, steps = cells[~aside], settings.most_steps
    schedule = Schedule(steps, check_every=max(steps // 20, 1), patience=8, seed=settings.seed)
    if settings.model == "autoencoder":
        pictures, checked, vary = cells.pictures, validation.pictures, settings.augmentation == "classic"
        autoencoder: Autoencoder
        if settings.published:
            schedule = replace(schedule, learning_rate=4e-3)
            autoencoder = train_stacked(
                pictures[..., 0], checked[..., 0], schedule, turn=vary, on_step=on_step, progress=progress
            )
        else:
            autoencoder = train_convolutional(
                pictures, checked, steps, seed=settings.seed, vary=vary, on_step=on_step, progress=progress
            )
        return lambda path, card: save_autoencoder(autoencoder, path, dict(card))

    if red := settings.model == "lenet5-red":
        schedule = replace(Schedule.from_nothing(steps, settings.seed), check_every=schedule.check_every)
    augmented, infected = Augmenter(cells.pictures, cells.labels, settings.augmentation, settings.ks), cells.infected

    def draw(rng: np.random.Generator) -> Labelled:
        # Half infected, or a few parasites among many healthy cells would teach nothing.
        rows = np.concatenate([rng.choice(np.flatnonzero(kind), 32) for kind in (infected, ~infected)])
        return Labelled(augmented(rows, rng), infected[rows])

    checks = Labelled(validation.pictures, validation.infected)
    network, _ = train_lenet(draw, checks, schedule, start="red" if red else "rgb", on_step=on_step, progress=progress)
    return lambda path, card: save_lenet(network, path, card)


def _calls(settings: Training, cells: LabelledCells, model: Path | None) -> HeldOutCalls:
    """With no `model`, those of the shipped one."""
    if settings.model == "autoencoder":
        autoencoder = load_autoencoder(model or (SHIPPED_AS_PUBLISHED if settings.published else None))
        rebuilt = as_rgb(autoencoder.decode(autoencoder.encode(cells.pictures)))
        scores = lenet.score_crops(rebuilt, lenet.SHIPPED["rgb" if autoencoder.channels == 3 else "red"])
    else:
        scores = lenet.score_crops(
            cells.pictures, model or lenet.SHIPPED["rgb" if settings.model == "lenet5" else "red"]
        )
    return HeldOutCalls(cells.infected, scores >= 0.5, scores, np.zeros(len(cells), bool))
