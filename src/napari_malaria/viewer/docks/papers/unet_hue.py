"""The U-Net and hue dock: the second paper, with its comparisons, and adapting to the open slide."""

import math
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, get_args

import cv2
import napari
import numpy as np
from qtpy.QtWidgets import QWidget

from napari_malaria.analysis.blocks import read_block
from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.learning.figures import BLUE, INK, ORANGE
from napari_malaria.methods.papers.boundaries import Boundaries, Operator, profile
from napari_malaria.methods.papers.light import Prepared
from napari_malaria.methods.papers.unet_hue import HueSteps, UnetHue
from napari_malaria.slides.work_folder import work_folder
from napari_malaria.viewer.docks.papers.comparison import Comparison
from napari_malaria.viewer.docks.papers.dock import MethodDock, mapped, numbered, tinted
from napari_malaria.viewer.docks.papers.method_view import SettingsForm, judged_diameter
from napari_malaria.viewer.layers.regions import RegionPen
from napari_malaria.viewer.widgets.controls import button, column_in
from napari_malaria.viewer.widgets.jobs import Job, JobThread
from napari_malaria.viewer.widgets.plot import Plot

if TYPE_CHECKING:
    from napari_malaria.learning.loop import Step

SMOOTHING = 30  # steps
CHART_EVERY = 30  # steps: drawing takes time from the training
LONGEST = 40  # cell diameters
LAYERS = {
    "Normalised": mapped("What the U-Net is given: the green light that is absorbed, with the lamp taken out"),
    "SSIM output": mapped("The U-Net's output that keeps the picture's structure"),
    "RMS output": mapped("The U-Net's output that has the contrast of a mask"),
    "U-Net": mapped("Boundaries: the Laplacian of the sum of the two outputs (the paper's Figure 3d)"),
    "U-Net on the slide": tinted("The same, over the picture (Figure 3e)", "#0050ff"),
    "Laplacian of raw": mapped("The Laplacian of the picture as it is (Figure 3b)"),
    "Sobel of binarised": mapped("Sobel's operator after Otsu's threshold (Figure 3c, by its caption)"),
    "Laplacian of binarised": mapped("The Laplacian after Otsu's threshold (Figure 3c, by the text)"),
    "Red cells": numbered("The cells that the boundaries enclose, each in its own colour"),
    "Distance": mapped("How unusual each colour is: its Mahalanobis distance", "magma"),
    "Outliers": tinted("The pixels that the detector picks, after the size filter", "#fff028"),
    "Flagged cells": tinted("The cells that those pixels make infected", "#d54600", 0.5),
    "k-means": numbered("The picture's colours in k clusters (Figure 4)"),
    "Manual HSV range": tinted("The pixels within the manual range (Figure 4)", "#00dcff"),
}
SPOT_STEPS = {"p_value": 0.0001, "smallest_spot": 0.2, "largest_spot": 25}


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

        def work(task: JobThread) -> Path:
            from napari_malaria.learning.papers.unet import adapt_unet

            path = work_folder(slide, create=True) / "unet-adapted.onnx"
            diameter = judged_diameter(slide)
            adapt_unet(slide, diameter, path, self.steps_an_epoch, lambda step: task.post(self._add, step), task)
            return path

        self.job.start(work, self._use, title="Adapting")

    def _add(self, step: Step) -> None:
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


class ProfilePanel(QWidget):
    def __init__(self, dock: MethodDock) -> None:
        super().__init__()
        self._dock = dock
        self.profiles: dict[str, np.ndarray] = {}
        self.line, self.job = dock.own(RegionPen(dock.session, "Profile line", "#e6007e")), Job(dock)
        self.plot = Plot("Each curve is scaled to its own highest value. A good one peaks only at a cell's edge.", 260)
        column_in(
            self,
            button(
                "Draw a line",
                "Drag across a few cells, to plot what each way of outlining sees along the line",
                self._hand_pen,
            ),
            self.job,
            self.plot,
        )
        self.line.drawn.connect(self.measure)
        dock.follow(dock.session.slide_leaving, lambda: self.plot.hide())

    def measure(self, line: Region) -> None:
        slide, method = self._dock.session.slide, self._dock.chosen.unet_hue.value
        if slide is None:
            return
        self.line.show([line])
        length = math.dist(*line.vertices)

        def work(task: object) -> dict[str, np.ndarray]:
            diameter, picture = judged_diameter(slide), slide.pictures[line.image]
            box = line.bounds.grown(round(4 * diameter))
            if length > LONGEST * diameter or not line.bounds.grown(1).clipped(picture.box).area:
                raise InputError(f"Draw the line on the slide, across at most {LONGEST} cells.")
            block, origin, scale, _ = read_block(picture, box, diameter, method.cell_px)
            edges = Boundaries(Prepared(block.pixels, block.diameter), method.weights()[0])
            pictures = {"Raw picture": cv2.cvtColor(block.pixels, cv2.COLOR_RGB2GRAY)}
            pictures |= {name: np.abs(edges.response(name)) for name in get_args(Operator)}
            ends = (np.array(line.vertices) - origin) * scale
            return {name: profile(values, *ends) for name, values in pictures.items()}

        self.job.start(work, lambda profiles: self._chart(profiles, length), title="Measuring")

    def _hand_pen(self) -> None:
        self.line.draw("line")
        self.job.message.say("Drag on the slide, across a few cells.")

    def _chart(self, profiles: dict[str, np.ndarray], length: float) -> None:
        self.profiles, axes = profiles, self.plot.axes
        self.plot.begin("Along the line, pixels", "")
        for place, (name, values) in enumerate(profiles.items()):
            heights, floor = values / np.nanmax(values, initial=1e-6), -1.8 * place
            axes.plot(
                np.linspace(0, length, len(values)), floor + heights, color=ORANGE if name == "U-Net" else BLUE, lw=1
            )
            axes.text(0, floor + 1.15, name, color=INK, size=8)
        axes.set_yticks([])
        self.plot.finish()
        self.plot.reveal()


class UnetHueDock(MethodDock):
    purpose = "Outlines the cells, and flags those that hold an unusual colour."
    colours = MappingProxyType({Label.RED_CELL: (120, 70, 220), Label.INFECTED: (130, 255, 0)})

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, "U-Net and hue", LAYERS)
        self.settings = settings = self.chosen.unet_hue
        self.comparison, self.adapting, self.profile = Comparison(self), AdaptPanel(self), ProfilePanel(self)
        tip = "The colours that were tested. Those outside the ellipse, which these axes may bend, are outliers."
        self.scatter = Plot(tip, 190)
        self.outlining = SettingsForm(self, settings, "boundaries", "anchored", "model", model={"filter": "*.onnx"})
        steps = {name: {"step": step} for name, step in SPOT_STEPS.items()}
        self.detecting = SettingsForm(self, settings, "detector", *SPOT_STEPS, **steps)
        self.others = SettingsForm(self, settings, "k", "hues", "saturations", "values")
        self.column.addWidget(self.comparison)
        self.column.addWidget(self.presets(settings, UnetHue.model_fields))
        self.section("Hue detector", self.detecting, self.scatter, open=True)
        self.section("Show the steps", self.layers)
        self.section("U-Net", self.outlining, self.adapting)
        self.section("Profile along a line", self.profile)
        self.section("k-means and manual range", self.others)
        self.column.addStretch()
        self.steps_changed.connect(self._chart)
        self.follow(settings.changed, self.redraw_soon)
        self.show_stored()

    def method(self) -> UnetHue:
        return self.settings.value

    def _chart(self) -> None:
        if self.viewed is None or not isinstance(self.viewed.steps, HueSteps):
            self.scatter.hide()
            return
        detection, axes = self.viewed.steps.detection, self.scatter.axes
        colours, outside, ellipse = detection.scatter(self.method().p_value)
        if detection.evidence:  # the repaired detector takes hue as an angle, so its axis has the cells in the middle
            middle = np.angle(np.exp(1j * np.radians(colours[:, 0])).sum(), deg=True)
            for points in colours, ellipse:
                points[:, 0] = (points[:, 0] - middle + 180) % 360 + middle - 180
            ellipse[np.flatnonzero(np.abs(np.diff(ellipse[:, 0])) > 180)] = np.nan
        self.scatter.begin("Hue, degrees from red", "Saturation")
        if detection.evidence:
            axes.xaxis.set_major_formatter(lambda hue, _place: f"{hue % 360:.0f}")
        for chosen, colour, name in (~outside, BLUE, "Usual"), (outside, ORANGE, "Outliers"):
            axes.plot(*colours[chosen].T, ".", markersize=1.5, color=colour, label=name)
        axes.set_xlim(axes.get_xlim())  # near grey, the ellipse takes in every hue
        axes.plot(*ellipse.T, color=INK)
        axes.legend(frameon=False, fontsize=8, labelcolor=INK, markerscale=4, handletextpad=0, borderaxespad=0)
        self.scatter.finish()
