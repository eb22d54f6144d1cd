"""The thick film's hand counter on its own, for a specimen of which there is no picture."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QVBoxLayout, QWidget

from napari_malaria.cases import wording
from napari_malaria.cases.entries import LoneCount
from napari_malaria.errors import InputError
from napari_malaria.files import data_folder
from napari_malaria.viewer.docks.report.form import WHITE_CELLS, white_cell_count
from napari_malaria.viewer.docks.report.tally import TallyPad
from napari_malaria.viewer.widgets.controls import Message, button, column_in, form_of, heading, hint, row
from napari_malaria.viewer.widgets.dock import STYLE

ALONE = "This count is kept until you begin a new one. For it to be on a report, open the specimen's picture first."


def _file() -> Path:
    return data_folder() / "thick-film.json"


class Counter(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.message, self.tally = Message(), TallyPad(lambda change: self._change(thick_film=change))
        self.white_cells = white_cell_count(lambda value: self._change(white_cells=value))
        self.new = button(
            "New count", "Set everything to zero, for the next specimen", lambda: self._change(**dict(LoneCount()))
        )
        column = column_in(self, heading("Thick film, at the microscope"), hint(ALONE), self.tally)
        column.addLayout(form_of({WHITE_CELLS: self.white_cells}))
        column.addWidget(row(None, self.new))
        column.addWidget(self.message)
        self._change()

    def _change(self, **values: Any) -> bool:
        """On top of the saved count, which another window may have changed. A newer release's is left alone."""
        notices: list[str] = []
        try:
            count = LoneCount.load(_file(), notices).changed(**values)
            if values:
                count.save_over(_file())
        except (InputError, OSError) as error:
            self.message.fail(f"This count is not kept. {error}")
            return False
        self.message.warn("\n".join(notices))
        self.tally.show_film(film := count.thick_film)
        self.tally.result.setText(wording.thick_film(film, count).text if film.started else "")
        self.white_cells.show_value(count.white_cells)
        return True


def show_counter(parent: QWidget) -> None:
    """In a window of its own, so that its count is never taken for that of the open slide."""
    dialog, counter = QDialog(parent, windowTitle="Hand tally", styleSheet=STYLE), Counter()
    QVBoxLayout(dialog).addWidget(counter, alignment=Qt.AlignmentFlag.AlignTop)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setMinimumSize(460, 400)  # room for the result, which comes later
    dialog.open()
    counter.tally.setFocus()
