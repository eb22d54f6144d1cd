"""The cells that a panel's readers differ on."""

import numpy as np
from qtpy.QtCore import QSize
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QAbstractItemView, QListWidget, QListWidgetItem

from napari_malaria.cells import Label
from napari_malaria.review.panels.outcome import Outcome
from napari_malaria.review.panels.panel import Panel
from napari_malaria.viewer.annotate.thumbnails import pixmap_of

MOST_SHOWN = 300
Disputes = list[tuple[np.ndarray, str]]


def disputes_of(panel: Panel, outcome: Outcome) -> Disputes:
    """Each one's picture and votes; those that still wait for a third reader come first."""
    cells = np.flatnonzero(outcome.disputed)
    shown = cells[np.argsort(outcome.adjudicated[cells] > 0, kind="stable")][:MOST_SHOWN].tolist()

    def described(cell: int) -> str:
        votes = [f"{reader}: {label.caption.lower()}" for reader, label in outcome.votes_on(cell)]
        settled = outcome.adjudicated[cell]
        verdict = f"Adjudicated as {Label(settled).caption.lower()}" if settled else "Waits for a third reader"
        return "\n".join([*votes, verdict])

    return list(zip(panel.pictures(shown), map(described, shown), strict=True))


class Disagreements(QListWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setIconSize(QSize(84, 84))
        self.setMinimumHeight(270)
        self.setSpacing(2)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setToolTip(f"The first {MOST_SHOWN} disputed cells. Don't show them to a reader who has not finished")

    def show_disputes(self, disputes: Disputes) -> None:
        self.clear()
        for picture, text in disputes:
            self.addItem(QListWidgetItem(QIcon(pixmap_of(picture)), text))
