"""The reader's history, and what another program's classes mean."""

from qtpy.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QListWidget, QScrollArea, QWidget

from napari_malaria.cells import Label
from napari_malaria.review.exchange.importing import unmapped_classes
from napari_malaria.review.marks import Purpose
from napari_malaria.review.reading import Reading
from napari_malaria.viewer.annotate.slide_deck import local_time
from napari_malaria.viewer.kit import column_in, label

MOST_CLASSES_ASKED = 200
MOST_STEPS_SHOWN = 5000


class HistoryDialog(QDialog):
    def __init__(self, reading: Reading, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="History, latest first")
        steps = QListWidget(toolTip="Each of your steps on this slide")
        for step in reading.store.history[::-1][:MOST_STEPS_SHOWN]:
            action = step.action if step.kind == "do" else f"{step.kind.capitalize()}: {step.action}"
            place = f"  at {step.marks[0].x:.0f}, {step.marks[0].y:.0f}" if len(step.marks) == 1 else ""
            steps.addItem(f"{local_time(step.time)}   {step.reader}   {action}{place}")
        column_in(self, steps, margin=8)
        self.resize(520, 420)
        self.finished.connect(self.deleteLater)


class ClassDialog(QDialog):
    def __init__(self, reading: Reading, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="What do these classes mean?")
        self.choices: dict[tuple[str, bool], QComboBox] = {}
        rows, area = QWidget(), QScrollArea(widgetResizable=True)
        form = QFormLayout(rows)
        for (name, of_regions), count in unmapped_classes(reading).most_common(MOST_CLASSES_ASKED):
            choice = self.choices[name, of_regions] = QComboBox(toolTip="Our class for these")
            choice.addItems(["Keep as it is", *(meaning.caption for meaning in _meanings(of_regions))])
            form.addRow(label(f"{name[:60]} ({count:,} {'regions' if of_regions else 'cells'})"), choice)
        area.setWidget(rows)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        column_in(self, label("A cell whose class is kept as it is counts as unsure."), area, buttons, margin=10)
        self.finished.connect(self.deleteLater)

    @property
    def meanings(self) -> dict[str, Label | Purpose]:
        chosen = {key: choice.currentIndex() for key, choice in self.choices.items()}
        return {name: _meanings(of_regions)[index - 1] for (name, of_regions), index in chosen.items() if index}


def _meanings(of_regions: bool) -> list[Label | Purpose]:
    return [Purpose.COUNT, Purpose.LEAVE_OUT] if of_regions else list(Label)
