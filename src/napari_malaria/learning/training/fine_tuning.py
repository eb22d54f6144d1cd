"""Fine-tunes the default classifier, and judges the result on whole fields that it never saw, and on healthy blood."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from napari_malaria.analysis.run import analyze
from napari_malaria.cells import is_infected
from napari_malaria.files import replacing
from napari_malaria.learning.dataset import LabelledCells, Source, cells_on, load_cells, parted
from napari_malaria.learning.loop import OnStep
from napari_malaria.learning.marked_fields import UNKNOWN, Checked, MarkedField, items_of, marked_fields
from napari_malaria.learning.simulator import Stain, simulate
from napari_malaria.learning.splitting import check_classes, folds_of
from napari_malaria.learning.training.cards import card_of, described
from napari_malaria.learning.training.last_layer import moved_threshold, save_changed, seen_by_classifier, tuned
from napari_malaria.learning.training.outcome import MOST_MISTAKES, HeldOutCalls, Mistake, TrainingOutcome
from napari_malaria.learning.training.settings import Training, threshold_file
from napari_malaria.methods.thin.classifier import CLASSIFIER, classify_crops
from napari_malaria.methods.thin.method import DefaultMethod
from napari_malaria.progress import Progress, part_of

FOLDS = 3
SUSPECT_SHARE = 0.06  # of a field's unmarked cells are learned from, the most suspicious: the rest teach nothing
HEALTHY_FILMS = 4
TERMS = "Made from the shipped weights, whose training data's terms still apply: see their card."
PARTLY_MARKED = (
    "Unmarked cells that a model calls infected count against it. Say which fields are fully marked, "
    "and it learns from their look-alikes too."
)
BY_FIELD = "Too few slides to hold one out, so fields of the same slide were. Expect worse figures on other patients."
BY_CELL = (
    "Too few patients are known to hold one out, so cells were, at random. Expect worse figures on other patients."
)
CUT_OUTS = (
    "Cut-out cells show neither a film's colours nor its look-alikes: this model acts on every film, untested on any."
)


def fine_tune(
    sources: Sequence[Source],
    out: Path,
    settings: Training,
    reader: str | None,
    current: Path | None,
    on_step: OnStep | None,
    progress: Progress,
) -> TrainingOutcome:
    """Each third of the data is judged by models that learned from the rest. The files then learn from all of it."""
    data = _MarkedData(sources, settings, reader, part_of(progress, 0, 250))
    (new, threshold, before), mistakes = data.cross_validated(current, part_of(progress, 250, 850))
    seen = seen_by_classifier(data.cells, settings, part_of(progress, 850, 870))
    change, history = tuned(seen, settings, on_step, part_of(progress, 870, 900))
    moved = moved_threshold(seen)

    with replacing(out) as draft, replacing(threshold_file(out)) as moved_draft:
        save_changed(change, draft, {})
        save_changed(moved, moved_draft, {})
        alarms, healthy = _healthy_alarms(data.cells, (draft, moved_draft, current), part_of(progress, 900, 1000))
        new, threshold, before = (
            calls._replace(healthy=(count, healthy))
            for calls, count in zip((new, threshold, before), alarms, strict=True)
        )
        unit = "patient or slide" if data.by_patient else "field" if data.fields else "cell"
        split, known = f"{FOLDS}-fold cross-validation by {unit}", data.cells[data.cells.labels != UNKNOWN]
        card = card_of(settings, described(known), split, len(history), new, before)
        card |= {"acts_on": "every film" if change.everywhere else "films of the colours that it saw", "terms": TERMS}
        save_changed(change, draft, card)
        save_changed(
            moved, moved_draft, card | {"model": "Default classifier, threshold moved", "result": threshold.summary()}
        )

    warnings = [] if data.by_patient else [BY_FIELD if data.fields else BY_CELL]
    warnings += [PARTLY_MARKED] * bool(new.unmarked.any()) + [CUT_OUTS] * change.everywhere
    return TrainingOutcome(settings, out, card, history, new, before, mistakes, warnings, threshold)


class _MarkedData:
    """The fields and cut-outs, the cells to learn from among them, and the fold in which each is held out."""

    def __init__(self, sources: Sequence[Source], settings: Training, reader: str | None, progress: Progress) -> None:
        self._settings, (folders, slides) = settings, parted(sources)
        self.fields = [
            field for slide in slides for field in marked_fields(slide, items_of(slide, reader, settings.fully_marked))
        ]
        self._shipped, parts = [], []
        for done, field in enumerate(self.fields):
            progress(done, len(self.fields))
            self._shipped.append(field.checked(DefaultMethod()))
            parts.append(_instructive(field, self._shipped[-1]))
        cut_outs = [load_cells(folders, detailed=True, progress=progress)] if folders else []
        self.cells = cells = LabelledCells.joined([*parts, *cut_outs])
        check_classes(cells.labels[cells.labels != UNKNOWN])
        # A unit is held out whole: a field, or a single cut-out.
        units = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        units = np.append(units, len(parts) + np.arange(len(cells) - len(units)))
        self._folds, self.by_patient = folds_of(cells.patients, units, cells.infected, FOLDS, settings.seed)
        self._fold_of_field = dict(zip(units.tolist(), self._folds.tolist(), strict=True))

    def cross_validated(self, current: Path | None, progress: Progress) -> tuple[list[HeldOutCalls], list[Mistake]]:
        """The calls of the tuned model, the moved threshold and the current model; and the first one's mistakes."""
        judged: list[tuple[HeldOutCalls, ...]] = []
        mistakes: list[Mistake] = []
        with TemporaryDirectory() as scratch:
            for fold in range(FOLDS):
                part = part_of(progress, 1000 * fold // FOLDS, 1000 * (fold + 1) // FOLDS)
                seen = seen_by_classifier(self.cells[self._folds != fold], self._settings, part_of(part, 0, 100))
                models = Path(scratch) / f"tuned-{fold}.onnx", Path(scratch) / f"threshold-{fold}.onnx"
                save_changed(tuned(seen, self._settings, None, part_of(part, 100, 200))[0], models[0], {})
                save_changed(moved_threshold(seen), models[1], {})
                for number, field in enumerate(self.fields):
                    if self._fold_of_field.get(number) == fold:
                        part_of(part, 200, 1000)(number, len(self.fields))
                        results = [field.checked(DefaultMethod(model=model)) for model in models]
                        results += [field.checked(DefaultMethod(model=current)) if current else self._shipped[number]]
                        judged.append(_side_by_side(results))
                        mistakes += _mistakes_in(field, results[0])
                if len(aside := self.cells[(self._folds == fold) & self.cells.cut_out]):
                    judged.append(tuple(_on_cut_outs(aside, model) for model in (*models, current or CLASSIFIER)))
                    mistakes += judged[-1][0].worst(aside)
        mistakes.sort(key=lambda mistake: -mistake.error)
        return [HeldOutCalls.joined(calls) for calls in zip(*judged, strict=True)], mistakes[:MOST_MISTAKES]


def _instructive(field: MarkedField, found: Checked) -> LabelledCells:
    """The marked cells, and the hard negatives. A find beside a marked parasite may be a piece of it."""
    parasites = found.places[is_infected(found.truth)]
    apart = ~(abs(found.places[:, None] - parasites) < 0.8 * field.diameter).any(axis=1)
    others = np.flatnonzero(~found.marked & apart)
    suspects = others[np.argsort(-found.cells.score[others])[: round(SUSPECT_SHARE * len(others)) + 2]]
    rows = np.append(np.flatnonzero(found.marked), suspects)
    return cells_on(field.slide, replace(found.cells, label=found.truth)[rows], field.diameter, detailed=True)


def _side_by_side(results: Sequence[Checked]) -> tuple[HeldOutCalls, ...]:
    """On the same rows. A faint cell is found only by a model that calls it infected."""
    places = np.unique(np.concatenate([result.places for result in results]))
    truth, called, scores = np.zeros(len(places), np.uint8), [], []
    for result in results:
        rows = places.searchsorted(result.places)
        truth[rows] = result.truth
        called.append(np.isin(np.arange(len(places)), rows[is_infected(result.cells.label)]))
        scores.append(np.bincount(rows, result.cells.score, len(places)))
    return tuple(
        HeldOutCalls(is_infected(truth), *calls, truth == UNKNOWN) for calls in zip(called, scores, strict=True)
    )


def _mistakes_in(field: MarkedField, found: Checked) -> list[Mistake]:
    calls = HeldOutCalls.of(found)
    rows = calls.worst_rows()[:3]
    return calls.some(rows).worst(cells_on(field.slide, found.cells[rows], field.diameter, detailed=True))


def _on_cut_outs(cells: LabelledCells, model: Path) -> HeldOutCalls:
    labels, scores = classify_crops(cells.pictures, cells.colours, model, cut_out=True)
    return HeldOutCalls(cells.infected, is_infected(labels), scores, np.zeros(len(cells), bool))


def _healthy_alarms(cells: LabelledCells, models: Sequence[Path | None], progress: Progress) -> tuple[list[int], int]:
    """On simulated films in the user's colours, with no parasite and many look-alikes; and their cells."""
    rng, alarms, total = np.random.default_rng(0), [0] * len(models), 0
    for film, (glass, cell) in enumerate(cells.colours[rng.integers(len(cells), size=HEALTHY_FILMS)].clip(1)):
        progress(film, HEALTHY_FILMS)
        stain = replace(
            Stain.random(rng), light=tuple(glass.tolist()), haemoglobin=tuple(np.log(glass / cell).clip(0.02).tolist())
        )
        smear = simulate(1200, 1200, diameter=42, seed=film, parasitaemia=0, stain=stain, lookalikes=3)
        total += len(smear.cells)
        for number, model in enumerate(models):
            found = analyze(smear.image, model=model, cell_diameter=smear.diameter).cells
            alarms[number] += int(is_infected(found.label).sum())
    return alarms, total
