"""The card inside a model's file: what it learned from, and how it did."""

from collections.abc import Mapping

import napari_malaria
from napari_malaria.learning.dataset import LabelledCells
from napari_malaria.learning.training.outcome import HeldOutCalls
from napari_malaria.learning.training.settings import CAPTIONS, Training


def described(cells: LabelledCells) -> str:
    return f"{len(cells)} cells, {cells.infected.sum()} infected; patients or slides: {len(set(cells.patients))}"


def card_of(
    settings: Training, trained_on: str, split: str, steps: int, new: HeldOutCalls, current: HeldOutCalls
) -> dict[str, str]:
    """Counts only: the file may be passed on, so it names no patient, slide or reader."""
    interpolated = settings.augmentation not in ("none", "classic")
    return {
        "model": CAPTIONS[settings.model] + ", as published" * (settings.model == "autoencoder" and settings.published),
        "made_with": f"napari-malaria {napari_malaria.__version__}",
        "trained_on": trained_on,
        "split": split,
        "augmentation": settings.augmentation + interpolated * f", k = {', '.join(f'{k:g}' for k in settings.ks)}",
        "steps": str(steps),
        "seed": str(settings.seed),
        "result": new.summary(),
        "current_model": current.summary(),
    }


def card_lines(card: Mapping[str, str]) -> list[str]:
    """Without control characters, which a stranger's file could aim at the terminal."""
    lines = (f"{name.replace('_', ' ').capitalize()}: {value}" for name, value in card.items())
    return ["".join(filter(str.isprintable, line)) for line in lines]
