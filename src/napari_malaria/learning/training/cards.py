"""The card inside a model's file: what it learned from, and how it did."""

from collections.abc import Mapping

import napari_malaria
from napari_malaria.learning.dataset import LabelledCells
from napari_malaria.learning.training.settings import CAPTIONS, Training

TERMS = "Made from the shipped weights, whose training data's terms still apply: see their card."


def card_of(
    settings: Training, learned: LabelledCells, held_out: LabelledCells, by_patient: bool, steps: int
) -> dict[str, str]:
    """Counts only: the file may be passed on, so it names no patient, slide or reader."""

    def described(cells: LabelledCells) -> str:
        return f"{len(cells)} cells, {cells.infected.sum()} infected; patients or slides: {len(set(cells.patients))}"

    interpolated = settings.augmentation not in ("none", "classic")
    return {
        "model": CAPTIONS[settings.model],
        "made_with": f"napari-malaria {napari_malaria.__version__}",
        "trained_on": described(learned),
        "held_out": described(held_out),
        "split": "by patient or slide" if by_patient else "by cell, so the result is likely too good",
        "augmentation": settings.augmentation + interpolated * f", k = {', '.join(f'{k:g}' for k in settings.ks)}",
        "steps": str(steps),
        "seed": str(settings.seed),
    } | ({"terms": TERMS} if settings.model == "default" else {})


def card_lines(card: Mapping[str, str]) -> list[str]:
    """Without control characters, which a stranger's file could aim at the terminal."""
    lines = (f"{name.replace('_', ' ').capitalize()}: {value}" for name, value in card.items())
    return ["".join(filter(str.isprintable, line)) for line in lines]
