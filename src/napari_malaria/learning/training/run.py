"""From labelled cells to one model file with its card, and how it compares with the current model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_malaria.cells import is_infected
from napari_malaria.errors import InputError
from napari_malaria.files import replacing
from napari_malaria.learning.augmentation.mixing import Augmenter
from napari_malaria.learning.autoencoder import load_autoencoder
from napari_malaria.learning.autoencoder.training import train_autoencoder
from napari_malaria.learning.dataset import LabelledCells, Source, load_cells
from napari_malaria.learning.loop import OnStep, Schedule, Step
from napari_malaria.learning.papers.lenet import Labelled, save_lenet, train_lenet
from napari_malaria.learning.splitting import set_aside
from napari_malaria.learning.training.cards import card_of
from napari_malaria.learning.training.fine_tuning import FineTuning, balanced_rows
from napari_malaria.learning.training.outcome import HeldOutCalls, TrainingOutcome
from napari_malaria.learning.training.settings import Training, check_destination
from napari_malaria.methods.papers import lenet
from napari_malaria.methods.thin.classifier import CLASSIFIER, classify_crops
from napari_malaria.progress import Progress, unwatched

FEWEST_OF_A_CLASS = 10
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
    cells = load_cells(sources, reader, detailed=settings.model == "default", progress=progress)
    _check_classes(cells)
    progress(0, 0)  # reading is over, and training has yet to begin
    aside, by_patient = set_aside(cells.patients.tolist(), cells.infected, HELD_OUT_SHARE, settings.seed)
    learned, held_out = cells[~aside], cells[aside]
    before = _calls(settings, held_out, current)
    history: list[Step] = []

    def record(step: Step) -> None:
        history.append(step)
        if on_step:
            on_step(step)

    with replacing(out) as draft:
        draft.touch()  # a folder that can't be written to fails now, not after the training
        save = _trained(settings, learned, held_out, record, progress)
        card = card_of(settings, learned, held_out, by_patient, len(history))
        save(draft, card)
        # The file is what gets judged, since packing its weights changes them a little.
        after = _calls(settings, held_out, draft)
        card |= {"result": after.summary(), "current_model": before.summary()}
        save(draft, card)
    return TrainingOutcome(
        settings, out, card, history, held_out, after, before, [] if by_patient else [_not_by_patient(cells)]
    )


def _check_classes(cells: LabelledCells) -> None:
    infected, others = int(cells.infected.sum()), int((~cells.infected).sum())
    if not infected or not others:
        only = "infected" if infected else "uninfected"
        raise InputError(
            f"All {len(cells)} cells are {only}. Training needs {FEWEST_OF_A_CLASS} or more of each class."
        )
    if min(infected, others) < FEWEST_OF_A_CLASS:
        raise InputError(
            f"Too few cells: {infected} infected and {others} uninfected. "
            f"Training needs {FEWEST_OF_A_CLASS} or more of each class."
        )


def _not_by_patient(cells: LabelledCells) -> str:
    if len(set(cells.patients)) > 1:
        cause = "No patient or slide could be held out with both classes left on each side"
    else:
        cause = "All cells come from one patient or slide" if cells.patients[0] else "The cells' patients are not known"
    return f"{cause}, so the held-out cells were drawn at random. Expect worse figures on other patients."


def _trained(
    settings: Training, cells: LabelledCells, held_out: LabelledCells, on_step: OnStep, progress: Progress
) -> Saver:
    if settings.model == "default":
        tuning = FineTuning(settings)
        tuning.fit(cells, held_out, on_step, progress)
        return tuning.save

    # These two stop when validation stops improving, which must not be judged on the held-out cells.
    aside, _ = set_aside(cells.patients.tolist(), cells.infected, VALIDATION_SHARE, settings.seed)
    if cells.infected[~aside].all() or not cells.infected[~aside].any():
        raise InputError("Too few cells of one class are left to learn from, once some patients are held out.")
    validation = cells[np.random.default_rng(settings.seed).permutation(np.flatnonzero(aside))[:MOST_VALIDATED]]
    cells, steps = cells[~aside], settings.most_steps
    schedule = Schedule(steps, check_every=max(steps // 20, 1), patience=8, seed=settings.seed)
    if settings.model == "autoencoder":
        autoencoder = train_autoencoder(
            cells.pictures[..., 0],
            validation.pictures[..., 0],
            replace(schedule, learning_rate=4e-3),
            emphasis=settings.emphasis,
            turn=settings.augmentation == "classic",
            on_step=on_step,
            progress=progress,
        )
        return lambda path, card: replace(autoencoder, card=card).save(path)

    red = settings.model == "lenet5-red"
    pictures = np.ascontiguousarray(cells.pictures[..., :1]) if red else cells.pictures
    augmented, infected = Augmenter(pictures, cells.labels, settings.augmentation, settings.ks), cells.infected

    def draw(rng: np.random.Generator) -> Labelled:
        rows = balanced_rows(infected, 64, rng)
        return Labelled(augmented(rows, rng), infected[rows])

    checks = Labelled(validation.pictures, validation.infected)
    network, _ = train_lenet(draw, checks, schedule, start="red" if red else "rgb", on_step=on_step, progress=progress)
    return lambda path, card: save_lenet(network, path, card)


def _calls(settings: Training, cells: LabelledCells, model: Path | None) -> HeldOutCalls:
    """With no `model`, those of the shipped one."""
    if settings.model == "default":
        called, scores = np.zeros(len(cells), bool), np.zeros(len(cells), np.float32)
        for cut_out in np.unique(cells.cut_out).tolist():
            rows = cells.cut_out == cut_out
            labels, scores[rows] = classify_crops(
                cells.pictures[rows], cells.colours[rows], model or CLASSIFIER, cut_out=cut_out
            )
            called[rows] = is_infected(labels)
        return HeldOutCalls(cells.infected, called, scores)
    pictures = cells.pictures
    if settings.model == "autoencoder":
        pictures, model = load_autoencoder(model).reconstruct(pictures[..., 0])[..., None].repeat(3, axis=3), None
    scores = lenet.score_crops(pictures, model or lenet.SHIPPED["rgb" if settings.model == "lenet5" else "red"])
    return HeldOutCalls(cells.infected, scores >= 0.5, scores)
