"""A change to the shipped classifier's last layer, learned from a user's cells, that acts on films of their colours.

With the few dozen parasites that a reader marks, deeper tuning learns them by heart and does worse on other fields.
And most of what a new laboratory needs is another threshold, which would raise false alarms under any other stain.
"""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnx
import torch
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from napari_malaria.cells import STAGES, is_infected
from napari_malaria.learning.augmentation.mixing import Augmenter
from napari_malaria.learning.dataset import LabelledCells
from napari_malaria.learning.export import export_onnx
from napari_malaria.learning.interpolation import as_levels
from napari_malaria.learning.loop import OnStep, Schedule, Step, fit
from napari_malaria.learning.marked_fields import UNKNOWN
from napari_malaria.learning.training.settings import Training
from napari_malaria.methods.runtime import Network
from napari_malaria.methods.thin.classifier import CLASSIFIER, classifier_in
from napari_malaria.methods.thin.crops import Kind, stain_maps
from napari_malaria.progress import Progress

MOST_VIEWS, MOST_PICTURES = 8, 10_000  # varied pictures of each cell, and of all together
BATCH = 1024
STIFFNESS = 6.0  # what a change of weights costs, in cells
ALARM_WEIGHT = 4.0  # against a miss, when loosening: marked fields are richer in parasites than most films
MOST_SHIFT = 3.0  # of the log odds
# Distances between colours. Nine in ten of a laboratory's cells lie within the first of a cell in its other fields.
SAME_COLOURS, OTHER_COLOURS = 0.17, 0.28
MOST_COLOURS = 200
_OTHER_KINDS = [kind for kind in Kind if kind != Kind.INFECTED]


class Seen(NamedTuple):
    """Cells as the shipped classifier sees them."""

    features: np.ndarray  # (cell, view, feature)
    outputs: np.ndarray  # (cell, view, output)
    colours: np.ndarray
    labels: np.ndarray
    cut_out: np.ndarray

    def some(self, rows: np.ndarray) -> Seen:
        return Seen(*(column[rows] for column in self))


class Colours(torch.nn.Module):
    """From `stain_maps` to a space in which a laboratory's cells lie close: depth of stain, its hue, and the lamp's."""

    def forward(self, maps: Tensor) -> Tensor:
        strength, glass = maps[:, 0, 3:], (-maps[:, 0, :3]).log()
        return torch.cat([0.7 * strength.log(), 0.5 * maps[:, 1:3, 3] / strength, 6 * (glass - glass.mean(1, True))], 1)


class Change(torch.nn.Module):
    """Added to the classifier's outputs: in full for cells near one of `colours`, and not at all far from them."""

    def __init__(self, seen: Seen) -> None:
        super().__init__()
        features = torch.from_numpy(seen.features).flatten(0, 1)
        self.centre = features.mean(0)
        self.spread = float((features - self.centre).square().sum(1).mean().sqrt()) / 3 + 1e-6
        self.weights = torch.nn.Parameter(torch.zeros(features.shape[1], seen.outputs.shape[-1]))
        self.infected = torch.eye(seen.outputs.shape[-1])[Kind.INFECTED]
        self.shift, self.colours = 0.0, torch.from_numpy(_spanning(seen.colours))
        self.everywhere = bool(seen.cut_out.all())  # a cut-out does not show the colours of its film

    def of(self, features: Tensor) -> Tensor:
        return (features - self.centre) / self.spread @ self.weights + self.shift * self.infected

    def forward(self, features: Tensor, outputs: Tensor, colour_maps: Tensor) -> Tensor:
        nearest = (Colours()(colour_maps)[:, None] - self.colours).square().sum(2).min(1, True).values.sqrt()
        share = (OTHER_COLOURS - nearest) / (OTHER_COLOURS - SAME_COLOURS)
        return outputs + share.clamp(float(self.everywhere), 1) * self.of(features)


def _spanning(colours: np.ndarray) -> np.ndarray:
    """A few that are near all the others, chosen farthest first."""
    chosen, gaps = [0], cdist(colours, colours[:1])[:, 0]
    while gaps.max() > SAME_COLOURS / 5 and len(chosen) < MOST_COLOURS:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, cdist(colours, colours[chosen[-1:]])[:, 0])
    return colours[chosen]


def _opened_classifier() -> onnx.ModelProto:
    """The shipped file, giving also the features before its last layer, and its own maps."""
    model = onnx.load(CLASSIFIER)
    graph, last = model.graph, model.graph.node[-1]
    for source, name, axes in (last.input[0], "features", 2), (graph.input[1].name, "colour_maps", 3):
        graph.node.append(onnx.helper.make_node("Identity", [source], [name]))
        graph.output.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * axes))
    return model


def seen_by_classifier(cells: LabelledCells, settings: Training, progress: Progress) -> Seen:
    """The first view of each cell is the cell as it is."""
    with TemporaryDirectory() as scratch:
        onnx.save(_opened_classifier(), path := Path(scratch) / CLASSIFIER.name)
        classifier = Network(path)
    augmented = Augmenter(cells.pictures, cells.labels, settings.augmentation, settings.ks, on_black=False)
    # Given the same seed, this mixes the colours of the same pairs by the same k.
    mixing = "none" if settings.augmentation == "classic" else settings.augmentation
    recoloured = Augmenter(as_levels(cells.colours[:, None]), cells.labels, mixing, settings.ks)
    count = 1 if settings.augmentation == "none" else int(np.clip(MOST_PICTURES // len(cells), 2, MOST_VIEWS))
    views, rows = [classifier.in_batches(cells.pictures, stain_maps(cells.colours), size=16)], np.arange(len(cells))
    for view in range(1, count):
        progress(view, count)
        pictures, colours = (
            vary(rows, np.random.default_rng([settings.seed, view])) for vary in (augmented, recoloured)
        )
        views.append(classifier.in_batches(pictures, stain_maps(colours[:, 0]), size=16))
    outputs, features, maps = (np.stack(part, axis=1) for part in zip(*views, strict=True))
    return Seen(features, outputs, Colours()(torch.from_numpy(maps[:, 0])).numpy(), cells.labels, cells.cut_out)


class _Loss:
    """A cell that nobody has marked is held to the answer that it had: it is neither a parasite nor a false alarm."""

    def __init__(self, seen: Seen, alarm_weight: float) -> None:
        slope, offset, threshold = classifier_in(CLASSIFIER)[1]
        self.outputs, self._labels = torch.from_numpy(seen.outputs), torch.from_numpy(seen.labels).long()
        on_film = torch.from_numpy(~seen.cut_out)[:, None]
        self._slope = torch.where(on_film, slope, 1.0)
        self._alarm_weight = torch.where(on_film, alarm_weight, 1.0)
        self._offset = on_film * float(offset - np.log(threshold / (1 - threshold)))
        old = self._log_odds(self.outputs, slice(None)).sigmoid()
        self._wanted = torch.where(
            self._labels[:, None] == UNKNOWN, old, torch.tensor(is_infected(seen.labels))[:, None].float()
        )
        self.has_false_alarms = bool(((self._wanted == 0) & (old > 0.5))[:, 0].any())

    def _log_odds(self, outputs: Tensor, rows: np.ndarray | slice) -> Tensor:
        """Even odds are the threshold that the analysis applies."""
        evidence = outputs[..., Kind.INFECTED] - outputs[..., _OTHER_KINDS].logsumexp(-1)
        return self._slope[rows] * evidence + self._offset[rows]

    def __call__(self, change: Tensor, rows: np.ndarray | slice = slice(None)) -> Tensor:
        """The mean over those cells, with that change to their outputs."""
        outputs, labels = self.outputs[rows] + change, self._labels[rows, None, None]
        weights = torch.where((labels[..., 0] != UNKNOWN) & (self._wanted[rows] == 0), self._alarm_weight[rows], 1.0)
        loss = binary_cross_entropy_with_logits(self._log_odds(outputs, rows), self._wanted[rows], weights)
        stages = outputs[..., len(Kind) :].log_softmax(-1) * (labels == torch.tensor(STAGES))
        return loss - 0.4 * stages.sum(-1).mean()


def moved_threshold(seen: Seen) -> Change:
    """The shift of the log odds that suits the marks best, and no other change."""
    change, slope = Change(seen), classifier_in(CLASSIFIER)[1].slope

    def best(loss: _Loss, end: float) -> float:
        def cost(shift: float) -> float:
            return len(seen.labels) * float(loss(shift / slope * change.infected)) + shift**2 / 4

        return min(np.linspace(0, end, 13).tolist(), key=cost) / slope

    # Each way must be earned: a looser threshold against false alarms, a stricter one against lost parasites.
    change.shift = best(_Loss(seen, ALARM_WEIGHT), MOST_SHIFT)
    if not change.shift and (even := _Loss(seen, 1.0)).has_false_alarms:
        change.shift = best(even, -MOST_SHIFT)
    return change


def tuned(seen: Seen, settings: Training, on_step: OnStep | None, progress: Progress) -> tuple[Change, list[Step]]:
    """The moved threshold, and new weights on top of it."""
    change, features = moved_threshold(seen), torch.from_numpy(seen.features)
    loss = _Loss(seen, ALARM_WEIGHT if change.shift > 0 else 1.0)
    count = len(features)

    def batch_loss(rng: np.random.Generator) -> Tensor:
        rows = rng.permutation(count)[: BATCH // features.shape[1] * 2]
        return (
            loss(change.of(features[torch.from_numpy(rows)]), rows)
            + STIFFNESS / 2 * change.weights.square().sum() / count
        )

    schedule = Schedule(settings.most_steps, 0.01, patience=None, seed=settings.seed)
    return change, fit(change, batch_loss, schedule, on_step=on_step, progress=progress)


def save_changed(change: Change, path: Path, card: Mapping[str, str]) -> None:
    """The shipped file with the change joined on, so that wherever it does not act, no answer differs by a bit."""
    shipped, inputs = _opened_classifier(), change.weights.shape
    examples = {
        "features": np.zeros((2, inputs[0])),
        "outputs": np.zeros((2, inputs[1])),
        "colour_maps": -np.ones((2, 4, 4)),
    }
    export_onnx(change, {name: rows.astype(np.float32) for name, rows in examples.items()}, path, {})
    joints = [(shipped.graph.output[0].name, "outputs"), ("features", "features"), ("colour_maps", "colour_maps")]
    added = onnx.load(path)
    added.ir_version = shipped.ir_version
    model = onnx.compose.merge_models(shipped, added, joints, prefix2="change/")
    onnx.helper.set_model_props(model, {**card, **classifier_in(CLASSIFIER)[0].card})
    path.write_bytes(model.SerializeToString())
