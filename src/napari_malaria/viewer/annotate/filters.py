"""The controls that choose which cells the gallery shows."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QComboBox, QHBoxLayout, QSizePolicy, QWidget

from napari_malaria.cells import INFECTED, Label
from napari_malaria.review.order import Filter, Status

CLASSES = {
    "All classes": tuple(Label),
    "Any parasite": INFECTED,
    **{"Infected, no stage" if label is Label.INFECTED else label.caption: (label,) for label in Label},
}
SCORES = {
    "Any score": (0.0, 1.0),
    **{f"{lowest} and up": (lowest, 1.0) for lowest in (0.9, 0.5, 0.1, 0.01)},
    "0.1 to 0.9": (0.1, 0.9),
    **{f"Up to {highest}": (0.0, highest) for highest in (0.5, 0.1)},
}


class FilterBar(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        self.classes = self._choice(list(CLASSES), 10, "Show only cells of this class: yours, or else the machine's")
        self.scores = self._choice(list(SCORES), 10, "Show only these scores. 1 is surely infected, 0 surely not")
        self.status = self._choice([status.value for status in Status], 11, "Show only reviewed, or unreviewed, cells")

    @property
    def filter(self) -> Filter:
        labels, status = CLASSES[self.classes.currentText()], Status(self.status.currentText())
        return Filter(labels, status, *SCORES[self.scores.currentText()])

    def _choice(self, options: list[str], share: int, tip: str) -> QComboBox:
        choice = QComboBox(toolTip=tip, maxVisibleItems=len(options))
        choice.addItems(options)
        choice.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        choice.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        choice.setStyleSheet("QComboBox { padding: 3px 0 3px 4px; }")
        choice.view().setMinimumWidth(160)
        choice.currentIndexChanged.connect(self.changed)
        self.layout().addWidget(choice, share)
        return choice
