"""The U-Net and hue dock: the second paper, with its comparisons."""

import napari
import numpy as np

from napari_malaria.learning.figures import BLUE, INK, ORANGE
from napari_malaria.methods.papers.unet_hue import HueSteps, UnetHue
from napari_malaria.viewer.papers.adapting import AdaptPanel
from napari_malaria.viewer.papers.comparison import Comparison
from napari_malaria.viewer.papers.dock import MethodDock
from napari_malaria.viewer.papers.form import Form
from napari_malaria.viewer.papers.profile import ProfilePanel
from napari_malaria.viewer.papers.step_layers import grey, numbered, tinted
from napari_malaria.viewer.plot import Plot

LAYERS = {
    "Normalised": grey("What the U-Net is given: the green light that is absorbed, with the lamp taken out"),
    "SSIM output": grey("The U-Net's output that keeps the picture's structure"),
    "RMS output": grey("The U-Net's output that has the contrast of a mask"),
    "U-Net": grey("Boundaries: the Laplacian of the sum of the two outputs (the paper's Figure 3d)"),
    "U-Net on the slide": tinted("The same, over the picture (Figure 3e)", "#0050ff"),
    "Laplacian of raw": grey("The Laplacian of the picture as it is (Figure 3b)"),
    "Sobel of binarised": grey("Sobel's operator after Otsu's threshold (Figure 3c, by its caption)"),
    "Laplacian of binarised": grey("The Laplacian after Otsu's threshold (Figure 3c, by the text)"),
    "Red cells": numbered("The cells that the boundaries enclose, each in its own colour"),
    "Distance": grey("How unusual each colour is: its Mahalanobis distance", colormap="magma", contrast_limits=(0, 10)),
    "Outliers": tinted("The pixels that the detector picks, after the size filter", "#fff028"),
    "Flagged cells": tinted("The cells that those pixels make infected", "#d54600", 0.5),
    "k-means": numbered("The picture's colours in k clusters (Figure 4)"),
    "Manual HSV range": tinted("The pixels within the manual range (Figure 4)", "#00dcff"),
}
SPOT_STEPS = {"p_value": 0.0001, "smallest_spot": 0.1, "largest_spot": 25}


class UnetHueDock(MethodDock):
    purpose = "Outlines the cells, and flags those that hold an unusual colour."

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, "U-Net and hue", LAYERS)
        self.settings = settings = self.chosen.unet_hue
        self.comparison, self.adapting, self.profile = Comparison(self), AdaptPanel(self), ProfilePanel(self)
        tip = "The colours that were tested. Those outside the ellipse, which these axes may bend, are outliers."
        self.scatter = Plot(tip, 190)
        self.outlining = Form(self, settings, "boundaries", "anchored", "model", model={"filter": "*.onnx"})
        steps = {name: {"step": step} for name, step in SPOT_STEPS.items()}
        self.detecting = Form(self, settings, "detector", *SPOT_STEPS, **steps)
        self.others = Form(self, settings, "k", "hues", "saturations", "values")
        self.column.addWidget(self.comparison)
        self.column.addWidget(self.presets(settings, UnetHue.model_fields))
        self.section("Hue detector", self.detecting, self.scatter, open=True)
        self.section("Show the steps", self.layers)
        self.section("U-Net", self.outlining, self.adapting)
        self.section("Profile along a line", self.profile)
        self.section("k-means and manual range", self.others)
        self.column.addStretch()
        self.look_changed.connect(self._chart)
        self.follow(settings.changed, self.redraw_soon)
        self.show_stored()

    def method(self) -> UnetHue:
        return self.settings.value

    def _chart(self) -> None:
        if self.look is None or not isinstance(self.look.steps, HueSteps):
            self.scatter.hide()
            return
        detection, axes = self.look.steps.detection, self.scatter.axes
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
