"""A paper's result beside the default method's, with the cells on which they disagree picked out."""

import numpy as np
from qtpy.QtWidgets import QWidget

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.run import analyze
from napari_malaria.cells import Cells
from napari_malaria.methods.papers.disagreement import Disagreement, disagreement
from napari_malaria.viewer.docks.papers.dock import MethodDock
from napari_malaria.viewer.docks.papers.method_view import judged_diameter
from napari_malaria.viewer.layers.overlays import CellOverlay
from napari_malaria.viewer.widgets.controls import button, column_in, label, row
from napari_malaria.viewer.widgets.jobs import Job, JobThread

ONLY_HERE, ONLY_DEFAULT = (255, 0, 200), (0, 220, 255)


class Comparison(QWidget):
    def __init__(self, dock: MethodDock) -> None:
        super().__init__()
        self._dock, session = dock, dock.session
        self.disputed, self._at = Cells.empty(), -1
        self._default = dock.own(CellOverlay(session, "Default method: outlines"))
        self._overlays = (
            dock.own(CellOverlay(session, f"Infected by {dock.title} only", ONLY_HERE, inset=-5)),
            dock.own(CellOverlay(session, "Infected by the default method only", ONLY_DEFAULT, inset=-5)),
        )
        tip = "Pick out the cells that only one of the two methods calls infected, in the same area"
        self.button = button("Compare with the default method", tip, self.compare)
        self.job, self.summary = Job(dock), label()
        self._steppers = (
            button("Previous", "Go to the previous cell on which they disagree", lambda: self.step(-1)),
            button("Next", "Go to the next cell on which they disagree", lambda: self.step(1)),
        )
        self._buttons = row(*self._steppers, button("Hide", "Take the comparison off the slide", self.clear))
        column_in(self, self.button, self._buttons, self.job, self.summary)
        dock.result_changed.connect(self.clear)
        dock.job.running_changed.connect(lambda _running: self._enable())
        self.clear()

    def compare(self) -> None:
        slide, ours, shown = self._dock.session.slide, self._dock.result, self._dock.session.analysis
        if slide is None or ours is None:
            return
        covered = shown and shown.method == "default" and shown.finished and shown.region in (None, ours.region)

        def work(task: JobThread) -> tuple[Analysis, Disagreement]:
            diameter = ours.cell_diameter_px or judged_diameter(slide)
            if covered and shown:
                theirs = shown
            else:
                theirs = analyze(slide, cell_diameter=diameter, region=ours.region, progress=task)
            task(0, 0)  # half a run must not pass for a comparison
            cells = theirs.cells
            if ours.region:
                cells = cells[(cells.image == ours.region.image) & ours.region.contains(cells.x, cells.y)]
            return theirs, disagreement(ours.cells, cells, diameter)

        self.job.start(work, lambda outcome: self._show(*outcome), title="Running the default method")

    def step(self, cells: int) -> None:
        if len(self.disputed):
            self._at = (max(self._at, 0) + cells if cells < 0 else self._at + cells) % len(self.disputed)
            cell = self.disputed[[self._at]]
            self._dock.session.centre_on(float(cell.x[0]), float(cell.y[0]), int(cell.image[0]))
            self.job.message.say(f"Disagreement {self._at + 1:,} of {len(self.disputed):,} is in the middle.")

    def clear(self) -> None:
        self.job.drop()
        self.disputed, self._at = Cells.empty(), -1
        for overlay in self._default, *self._overlays:
            overlay.clear()
        self.summary.hide()
        self._buttons.hide()
        self._enable()

    def _enable(self) -> None:
        result = self._dock.result
        self.button.setEnabled(
            result is not None and result.finished and not self._dock.job.running and not self._dock.trial
        )

    def _show(self, theirs: Analysis, found: Disagreement) -> None:
        if theirs is not self._dock.session.analysis:
            self._default.show(theirs.cells, left_out=theirs.left_out)
        for overlay, cells in zip(self._overlays, found.infected, strict=True):
            overlay.show(cells)
        disputed = Cells.joined(found.infected)
        self.disputed = disputed[np.lexsort((-disputed.score, disputed.image))]
        here, default = map(len, found.infected)
        self.summary.setText(
            f"Infected by both: {found.both_infected:,}\n"
            f"By this method only (magenta): {here:,}\n"
            f"By the default only (cyan): {default:,}\n"
            f"Other red cells that only one outlined: {sum(map(len, found.found)):,}"
        )
        self.summary.show()
        self._buttons.show()
        for stepper in self._steppers:
            stepper.setEnabled(len(disputed) > 0)
