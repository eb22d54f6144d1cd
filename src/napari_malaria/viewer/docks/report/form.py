"""What the reader adds. There is no Save button: each entry is kept as it is made."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QCheckBox, QComboBox, QDoubleSpinBox, QGridLayout, QLineEdit, QWidget

from napari_malaria.cases.details import Details
from napari_malaria.cases.entries import LONGEST_NAME
from napari_malaria.cases.severity import GUIDELINES, Species
from napari_malaria.errors import InputError
from napari_malaria.viewer.docks.report.tally import TallyPad
from napari_malaria.viewer.live_count import LiveCount
from napari_malaria.viewer.widgets.controls import Message, Section, column_in, form_of, text_box


class DetailsForm(QWidget):
    def __init__(self, live_count: LiveCount) -> None:
        super().__init__()
        self._live_count = live_count
        self._shown: Details | None = None
        self.faults: dict[str, str] = {}  # entries that stand in the form, but are not saved
        self.message = Message()
        self.identifier = self._line("specimen", "identifier", "The laboratory's number for this specimen")
        self.patient = self._line("specimen", "patient", "The same identifier finds this patient's earlier reports")
        self.collected = self._line("specimen", "collected", "When the blood was taken, year first", live=False)
        self.collected.setPlaceholderText("YYYY-MM-DD HH:MM")
        self.laboratory = self._line("laboratory", "name", "For the heading of every report from this computer")
        save_red_cells = partial(self._save, "specimen", "red_cells")
        self.red_cells = _blood_count(save_red_cells, 12, " million per µL", "Assume 5 million per µL")
        self.white_cells = white_cell_count(partial(self._save, "specimen", "white_cells"))
        self.comment = text_box("Printed on the report", 60)
        self.comment.textChanged.connect(lambda: self._save("remarks", "comment", self.comment.toPlainText()))
        self.guideline = QComboBox(toolTip="Your guideline's threshold for severe malaria, and its cells to count")
        self.guideline.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        for name, guideline in GUIDELINES.items():
            self.guideline.addItem(guideline.caption, name)
        self.guideline.activated.connect(lambda _: self._save("laboratory", "guideline", self.guideline.currentData()))
        self.species = {species: self._species_box(species) for species in Species}
        self.tally = TallyPad(partial(self._save, "remarks", "thick_film"))

        for control in self.red_cells, self.white_cells, self.guideline, *self.tally.totals.values():
            control.installEventFilter(self)

        species = QGridLayout()
        for place, box in enumerate(self.species.values()):
            species.addWidget(box, *divmod(place, 2))
        self.thick_film, self.settings = Section("Thick film"), Section("Blood counts and laboratory")
        self.thick_film.column.addWidget(self.tally)
        counts = {"Red cells": self.red_cells, "White cells": self.white_cells}
        self.settings.column.addLayout(form_of(counts | {"Guideline": self.guideline, "Laboratory": self.laboratory}))
        column = column_in(self)
        specimen = {"Specimen": self.identifier, "Patient": self.patient, "Collected": self.collected}
        column.addLayout(form_of(specimen | {"Species": species, "Comment": self.comment}))
        for widget in self.message, self.thick_film, self.settings:
            column.addWidget(widget)

    def show_details(self, details: Details) -> None:
        if details is self._shown:  # what is being typed stays
            return
        same_slide = self._shown is not None and self._shown.slide is details.slide
        self._shown, remarks = None, details.remarks
        if not same_slide:
            self._show_specimen(details)
        self.comment.setPlainText(remarks.comment)
        for species, box in self.species.items():
            box.setChecked(species in remarks.species)
        self.tally.show_film(remarks.thick_film)
        self._shown = details

    def _show_specimen(self, details: Details) -> None:
        specimen = details.specimen
        self.faults.clear()
        self.message.clear()
        self.identifier.setText(specimen.identifier)
        self.patient.setText(specimen.patient)
        self.collected.setText(specimen.collected)
        self.red_cells.setValue(specimen.red_cells or 0)
        self.white_cells.setValue(specimen.white_cells or 0)
        self.laboratory.setText(details.laboratory.name)
        self.guideline.setCurrentIndex(self.guideline.findData(details.laboratory.guideline))

    def eventFilter(self, watched: Any, event: Any) -> bool:
        """Scrolling the dock must not change a count that happens to pass under the pointer."""
        if is_wheel := event.type() == QEvent.Type.Wheel:
            event.ignore()
        return is_wheel

    def commit(self) -> None:
        """Save what is typed but not yet entered."""
        self.collected.editingFinished.emit()
        for box in self.red_cells, self.white_cells, *self.tally.totals.values():
            box.interpretText()

    def _save(self, part: str, name: str, value: Any) -> None:
        slide = self._live_count.session.slide
        if self._shown is None or self._shown.slide is not slide:
            return
        try:
            if name not in self.faults and value == getattr(getattr(self._live_count.details, part), name):
                return
            if part == "remarks":
                self._live_count.ask_for_reader(self)
            self._live_count.change(**{part: {name: value}})
            self.faults.pop(name, None)
        except InputError as error:
            self.faults[name] = str(error)
        self.message.fail("\n".join(self.faults.values()))

    def _line(self, part: str, name: str, tip: str, live: bool = True) -> QLineEdit:
        line = QLineEdit(toolTip=tip, maxLength=LONGEST_NAME)
        (line.textChanged if live else line.editingFinished).connect(lambda *_: self._save(part, name, line.text()))
        return line

    def _species_box(self, species: Species) -> QCheckBox:
        box = QCheckBox(species.caption, toolTip="Your call: the program does not guess. Tick several if mixed")
        box.toggled.connect(lambda _: self._save("remarks", "species", self._ticked()))
        return box

    def _ticked(self) -> list[Species]:
        return [species for species, box in self.species.items() if box.isChecked()]


def white_cell_count(save: Callable[[float | None], object]) -> QDoubleSpinBox:
    return _blood_count(save, 500, " thousand per µL", "Assume 8 thousand per µL")


def _blood_count(save: Callable[[float | None], object], most: float, unit: str, assumed: str) -> QDoubleSpinBox:
    box = QDoubleSpinBox(maximum=most, singleStep=0.5, suffix=unit, specialValueText=assumed, keyboardTracking=False)
    box.setToolTip("From the patient's blood count. It turns the count into parasites per µL")
    box.valueChanged.connect(lambda value: save(value or None))
    return box
