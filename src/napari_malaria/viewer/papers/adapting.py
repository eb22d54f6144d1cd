"""Adapts the U-Net to the open slide, with no labels."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtWidgets import QWidget

from napari_malaria.learning.figures import BLUE, ORANGE
from napari_malaria.slides.work import work_folder
from napari_malaria.viewer.jobs import Job
from napari_malaria.viewer.kit import button, column_in
from napari_malaria.viewer.papers.dock import MethodDock
from napari_malaria.viewer.papers.look import judged_diameter
from napari_malaria.viewer.plot import Plot
from napari_malaria.viewer.task import Task

if TYPE_CHECKING:
    from napari_malaria.learning.loop import Step

SMOOTHING = 30  # steps
CHART_EVERY = 30  # steps: drawing takes time from the training


class AdaptPanel(QWidget):
    steps_an_epoch = 60

    def __init__(self, dock: MethodDock) -> None:
        super().__init__()
        self._dock, self._settings = dock, dock.chosen.unet_hue
        self.losses: list[float] = []
        self._adapted: Path | None = None
        tip = "Train the U-Net further on this slide's own cells. It needs no labels, and takes about a minute."
        self.button, self.job = button("Adapt to this slide", tip, self.adapt), Job(dock)
        self.job.cancel_button.setToolTip("Stop, and go on with the U-Net as it was")
        self.curve = Plot("The loss at each training step, and its running mean", 140)
        column_in(self, self.button, self.job, self.curve)
        self.job.running_changed.connect(lambda running: self.button.setEnabled(not running))
        dock.follow(dock.session.slide_changed, self._new_slide)

    def adapt(self) -> None:
        slide = self._dock.session.slide
        if slide is None:
            return
        self.losses = []

        def work(task: Task) -> Path:
            from napari_malaria.learning.papers.unet import adapt_unet

            path = work_folder(slide, create=True) / "unet-adapted.onnx"
            diameter = judged_diameter(slide)
            adapt_unet(slide, diameter, path, self.steps_an_epoch, lambda step: task.post(self._add, step), task)
            return path

        self.job.start(work, self._use, title="Adapting")

    def _add(self, step: "Step") -> None:
        self.losses.append(step.loss)
        if step.number % CHART_EVERY == 1:
            self._chart()
        if step.number == 1:
            self.curve.reveal()

    def _chart(self) -> None:
        self.curve.begin("Step", "Loss")
        self.curve.axes.plot(self.losses, color=BLUE, linewidth=0.5, alpha=0.5)
        if len(self.losses) > SMOOTHING:
            mean = np.convolve(self.losses, np.full(SMOOTHING, 1 / SMOOTHING), "valid")
            self.curve.axes.plot(np.arange(len(mean)) + SMOOTHING / 2, mean, color=ORANGE)
        self.curve.finish()

    def _use(self, path: Path) -> None:
        self._chart()
        self._adapted = path
        self._settings.update(model=path)
        self._dock.preview()
        self.job.message.say(
            "The adapted U-Net is in use for this slide. Press Repaired to go back to the shipped one."
        )

    def _new_slide(self) -> None:
        """What was adapted to one slide is not carried to the next unasked."""
        self.curve.hide()
        if self._adapted and self._settings.value.model == self._adapted:
            self._settings.update(model=None)
