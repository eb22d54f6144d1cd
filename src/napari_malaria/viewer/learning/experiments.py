"""The curves of the interpolation experiments: ours, or those of the user's own run."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_malaria.learning.experiments.charts import TITLES, draw
from napari_malaria.learning.experiments.results import PUBLISHED, Results
from napari_malaria.viewer.kit import Message, button, column_in, hint, label
from napari_malaria.viewer.plot import Plot

OURS = "Classic did best, and interpolation did not help. LeNet-5 on NIH's cut-out cells, tested on other patients."


class ExperimentCurves(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.about, self.message = hint(), Message()
        self.plots = {name: Plot("The mean over the seeds, from the lowest to the highest", 190) for name in TITLES}
        self.results: Results | None = None
        column = column_in(self)
        column.addWidget(self.about)
        for name, title in TITLES.items():
            column.addWidget(label(title))
            column.addWidget(self.plots[name])
        column.addWidget(button("Open your own run…", "The results.json of 'napari-malaria experiments'", self._ask))
        column.addWidget(self.message)

    def open(self, path: Path = PUBLISHED) -> None:
        self.message.clear()
        with self.message.catching():
            self.results = Results.load(path)
            self.about.setText(OURS if path == PUBLISHED else f"The run in {path.parent.name}.")
            for name, plot in self.plots.items():
                plot.begin("", "")
                draw(plot.axes, self.results, name)
                plot.finish()

    def showEvent(self, event: object) -> None:
        if self.results is None:
            self.open()

    def _ask(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Open the results of a run", "", "Results (*.json)")
        if file:
            self.open(Path(file))
