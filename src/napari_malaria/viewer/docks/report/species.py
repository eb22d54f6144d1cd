"""Help with the species: what was measured, above each species' criteria."""

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QGridLayout, QWidget

from napari_malaria.cases.findings import thin_film
from napari_malaria.cases.species_help import CRITERIA, measured
from napari_malaria.review.merged import Merged
from napari_malaria.viewer.widgets.controls import button, column_in, heading, hint, label, row

YOURS = "The species is your call. Outlines are the machine's: check a size with the ruler (Annotate, More)."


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
