"""The thick film's hand counter on its own, for a specimen of which there is no picture."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_malaria.cases import wording
from napari_malaria.cases.entries import LoneCount
from napari_malaria.files import data_folder
from napari_malaria.viewer.docks.report.form import white_cell_count
from napari_malaria.viewer.docks.report.tally import TallyPad
from napari_malaria.viewer.widgets.controls import Message, button, column_in, form_of, heading, hint, row

ALONE = "This count is kept until you begin a new one. For it to be on a report, open the specimen's picture first."


def _file() -> Path:
    return data_folder() / "thick-film.json"


class Counter(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._count = LoneCount()
        self.message, self.tally = Message(), TallyPad(partial(self._change, "thick_film"))
        self.white_cells = white_cell_count(partial(self._change, "white_cells"))
        self.new = button("New count", "Set everything to zero, for the next specimen", lambda: self._keep(LoneCount()))
        column = column_in(self, heading("Thick film, at the microscope"), hint(ALONE), self.tally)
        column.addLayout(form_of({"White cells": self.white_cells}))
        column.addWidget(row(None, self.new))
        column.addWidget(self.message)
        with self.message.catching():
            self._show(LoneCount.load(_file()))

    def _change(self, name: str, value: Any) -> None:
        if value != getattr(self._count, name):
            with self.message.catching():
                self._keep(self._count.changed(**{name: value}))

    def _keep(self, count: LoneCount) -> None:
        self.message.clear()
        self._show(count)
        with self.message.catching():
            count.save(_file())

    def _show(self, count: LoneCount) -> None:
        self._count, film = count, count.thick_film
        self.tally.show_film(film)
        self.tally.result.setText(wording.thick_film(film, count).text if film.started else "")
        self.white_cells.setValue(count.white_cells or 0)
