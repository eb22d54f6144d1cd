"""The second paper's Figure 3f: each operator's response along a line that the user draws."""

import math
from typing import get_args

import cv2
import numpy as np
from qtpy.QtWidgets import QWidget

from napari_malaria.analysis.blocks import read_block
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.learning.figures import BLUE, INK, ORANGE
from napari_malaria.methods.papers.boundaries import Boundaries, Operator, profile
from napari_malaria.methods.papers.light import Prepared
from napari_malaria.viewer.jobs import Job
from napari_malaria.viewer.kit import button, column_in
from napari_malaria.viewer.papers.dock import MethodDock
from napari_malaria.viewer.papers.look import judged_diameter
from napari_malaria.viewer.plot import Plot
from napari_malaria.viewer.regions import Drawing

LONGEST = 40  # cell diameters


class ProfilePanel(QWidget):
    def __init__(self, dock: MethodDock) -> None:
        super().__init__()
        self._dock = dock
        self.profiles: dict[str, np.ndarray] = {}
        self.line, self.job = dock.own(Drawing(dock.session, "Profile line", "#e6007e")), Job(dock)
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
