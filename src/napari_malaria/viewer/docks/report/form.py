"""What the reader adds, with help on the species. There is no Save button: each entry is kept as it is made."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from qtpy.QtCore import QEvent, QSignalBlocker, Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QDialog, QGridLayout, QLineEdit, QWidget

from napari_malaria.cases.details import Details
from napari_malaria.cases.entries import LONGEST_NAME
from napari_malaria.cases.findings import thin_film
from napari_malaria.cases.severity import GUIDELINES, Species
from napari_malaria.cases.species_help import CRITERIA, measured
from napari_malaria.errors import InputError
from napari_malaria.review.merged import Merged
from napari_malaria.viewer.docks.report.tally import TallyPad
from napari_malaria.viewer.live_count import LiveCount
from napari_malaria.viewer.widgets.controls import (
    Message,
    Section,
    button,
    column_in,
    form_of,
    heading,
    hint,
    label,
    row,
    text_box,
)

YOURS = "The species is your call. Outlines are the machine's: check a size with the ruler (Annotate, More)."
RED_CELLS, WHITE_CELLS = "Red cells, million/µL", "White cells, thousand/µL"
SPECIES_TIP = "Your call: the program does not guess. Tick several if mixed"


class SpeciesHelp(QDialog):
    """It stays open beside the gallery."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="Help with the species")
        self.measured, table = label(), QWidget()
        grid = QGridLayout(table)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(14)
        for column, (title, stretch) in enumerate({"": 2, "Infected cell": 2, "Stages seen": 3, "Look for": 5}.items()):
            grid.addWidget(hint(title), 0, column)
            grid.setColumnStretch(column, stretch)
        for line, (species, criteria) in enumerate(CRITERIA.items(), 1):
            for column, text in enumerate((species.caption, *criteria)):
                grid.addWidget(label(text), line, column, Qt.AlignmentFlag.AlignTop)
        close = row(hint(YOURS), button("Close", "Back to the form", self.close))
        close.layout().setStretch(0, 1)
        top = heading("Measured on the cells that you confirmed"), self.measured
        column_in(self, *top, heading("On a thin film"), table, close, margin=12)
        self.setMinimumWidth(700)

    def show_for(self, work: Sequence[Merged]) -> None:
        self.measured.setText("\n".join(f"{line.title}: {line.text}" for line in measured(thin_film(work))))
        self.show()
        self.raise_()


class Entry(QLineEdit):
    """A line that follows a saved value, except while it holds something typed that is not saved yet."""

    def __init__(self, save: Callable[[Any], object], tip: str, example: str = "", *, live: bool = True) -> None:
        super().__init__(toolTip=tip, maxLength=LONGEST_NAME, placeholderText=example)
        self._save, self._shown = save, ""
        (self.textChanged if live else self.editingFinished).connect(lambda *_: self.commit())

    @property
    def value(self) -> Any:
        return self.text().strip()

    def commit(self) -> None:
        if self.text() != self._shown and self._save(self.value) is not False:
            self._shown = self.text()

    def show_value(self, value: str | float | None, *, afresh: bool = False) -> None:
        if afresh or (self.text() == self._shown and value != self.value):
            self._shown = f"{value:g}" if isinstance(value, float) else value or ""
            self.setText(self._shown)


class BloodCount(Entry):
    def __init__(self, save: Callable[[Any], object], unit: str, assumed: int) -> None:
        tip = f"From the patient's blood count, in {unit} per µL. It turns the count into parasites per µL"
        super().__init__(save, tip, f"{assumed} is assumed", live=False)

    @property
    def value(self) -> Any:
        """A comma is a decimal one, unless three digits follow it: 4,500 is refused with what else is no number."""
        text = self.text().strip()
        try:
            return float(text if len(text.partition(",")[2]) == 3 else text.replace(",", ".")) if text else None
        except ValueError:
            return text


class DetailsForm(QWidget):
    """Its `message` is for the dock to place, below all that can be clicked."""

    def __init__(self, live_count: LiveCount) -> None:
        super().__init__()
        self._live_count = live_count
        self._shown: Details | None = None
        self._entries: dict[tuple[str, str], Entry] = {}
        self.faults: dict[str, str] = {}  # entries that stand in the form, but are not saved
        self.message = Message()
        self.identifier = self._line("identifier", "The laboratory's number for this specimen")
        self.patient = self._line("patient", "The same identifier finds this patient's earlier reports")
        self.collected = self._line("collected", "When the blood was taken, year first", "YYYY-MM-DD HH:MM", live=False)
        self.name = self._line("name", "The patient's name")
        self.born = self._line("born", "The patient's birth date, year first", "YYYY-MM-DD", live=False)
        self.requester = self._line("requester", "The ward or doctor who asked for the film")
        self.other_test = self._line("other_test", "The result of a rapid test or PCR", "Rapid test or PCR")
        self.phoned_to = self._line("phoned_to", "Whom you told, and when")
        self.laboratory = self._line("name", "For the heading of every report from this computer", part="laboratory")
        self.red_cells = BloodCount(partial(self._save, "specimen", "red_cells"), "millions", 5)
        self.white_cells = white_cell_count(partial(self._save, "specimen", "white_cells"))
        self._entries |= {("specimen", "red_cells"): self.red_cells, ("specimen", "white_cells"): self.white_cells}
        self.comment = text_box("Printed on the report", 44)
        self.comment.textChanged.connect(lambda: self._save("remarks", "comment", self.comment.toPlainText()))
        self.guideline = QComboBox(toolTip="Your guideline's threshold for severe malaria, and its cells to count")
        self.guideline.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        for name, guideline in GUIDELINES.items():
            self.guideline.addItem(guideline.caption, name)
        self.guideline.view().setMinimumWidth(self.guideline.view().sizeHintForColumn(0) + 30)
        self.guideline.activated.connect(lambda _: self._save("laboratory", "guideline", self.guideline.currentData()))
        self.species = {species: self._species_box(species) for species in Species}
        self.species_help = SpeciesHelp(self)
        self.tally = TallyPad(partial(self._save, "remarks", "thick_film"))
        for control in self.guideline, *self.tally.totals.values():
            control.installEventFilter(self)
        self._lay_out()

    def eventFilter(self, watched: Any, event: Any) -> bool:
        """Scrolling the dock must not change a count that happens to pass under the pointer."""
        if is_wheel := event.type() == QEvent.Type.Wheel:
            event.ignore()
        return is_wheel

    def _lay_out(self) -> None:
        species = QGridLayout()
        species.setVerticalSpacing(2)
        tip = "What was measured on your confirmed cells, beside each species' criteria"
        self.help = button("Sizes, criteria…", tip, self._help_with_species)
        self.help.setStyleSheet("padding: 1px 6px")
        for place, box in enumerate([*self.species.values(), self.help]):
            species.addWidget(box, *divmod(place, 2))
        self.thick_film, self.settings = Section("Thick film, by hand"), Section("Patient, blood counts and laboratory")
        self.thick_film.column.addWidget(self.tally)
        more = {"Name": self.name, "Born": self.born, "Requested by": self.requester, "Other tests": self.other_test}
        more |= {"Phoned to": self.phoned_to, RED_CELLS: self.red_cells, WHITE_CELLS: self.white_cells}
        self.settings.column.addLayout(form_of(more | {"Guideline": self.guideline, "Laboratory": self.laboratory}))
        column = column_in(self)
        specimen = {"Specimen": self.identifier, "Patient": self.patient, "Collected": self.collected}
        column.addLayout(form_of(specimen | {"Species": species, "Comment": self.comment}))
        for widget in self.thick_film, self.settings:
            column.addWidget(widget)

    def show_details(self, details: Details) -> None:
        """What is being typed stays, and the rest follows whatever another window has saved."""
        afresh = self._shown is None or self._shown.slide is not details.slide
        is_new, self._shown, remarks = details is not self._shown, None, details.remarks
        if afresh:
            self.faults.clear()
            self.species_help.close()
        for (part, name), entry in self._entries.items():
            entry.show_value(getattr(getattr(details, part), name), afresh=afresh)
        self.guideline.setCurrentIndex(self.guideline.findData(details.laboratory.guideline))
        if is_new or (self.comment.toPlainText().strip() != remarks.comment and "comment" not in self.faults):
            with QSignalBlocker(self.comment):
                self.comment.setPlainText(remarks.comment)
        for species, box in self.species.items():
            box.setChecked(species in remarks.species)
        self.tally.show_film(remarks.thick_film)
        self._shown = details
        self._show_faults()

    def commit(self) -> None:
        """Save what is typed but not yet entered."""
        for entry in self._entries.values():
            entry.commit()
        for box in self.tally.totals.values():
            box.interpretText()

    def _save(self, part: str, name: str, value: Any) -> bool:
        if self._shown is None or self._shown.slide is not self._live_count.session.slide:
            return False
        try:
            if part == "remarks":
                self._live_count.ask_for_reader(self)
            self._live_count.change(**{part: {name: value}})
            self.faults.pop(name, None)
        except InputError as error:
            self.faults[name] = str(error)
        self._show_faults()
        return name not in self.faults

    def _show_faults(self) -> None:
        if self.faults:
            self.message.fail("\n".join(self.faults.values()))
        else:
            self.message.warn("\n".join(self._shown.notices if self._shown else ()))

    def _line(self, name: str, tip: str, example: str = "", *, part: str = "specimen", live: bool = True) -> Entry:
        self._entries[part, name] = Entry(partial(self._save, part, name), tip, example, live=live)
        return self._entries[part, name]

    def _species_box(self, species: Species) -> QCheckBox:
        def name(ticked: bool) -> None:
            self._save("remarks", "species", lambda named: {*named, species} if ticked else {*named} - {species})

        box = QCheckBox(species.caption, toolTip=SPECIES_TIP)
        box.toggled.connect(name)
        return box

    def _help_with_species(self) -> None:
        with self.message.catching():
            self.species_help.show_for(self._live_count.details.work(self._live_count.merged))


def white_cell_count(save: Callable[[Any], object]) -> BloodCount:
    return BloodCount(save, "thousands", 8)
