"""The second paper's pipeline: a self-supervised U-Net finds the cells, and their colours tell which are infected."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

import numpy as np
from pydantic import Field

from napari_malaria.cells import is_infected, is_red
from napari_malaria.methods.method import Block
from napari_malaria.methods.papers import hue
from napari_malaria.methods.papers.boundaries import SHIPPED, SHIPPED_AS_PUBLISHED, Boundaries, Operator
from napari_malaria.methods.papers.hue import CONSTANTS, CellColours, Evidence, Interiors, likelihood
from napari_malaria.methods.papers.light import Prepared
from napari_malaria.methods.papers.steps import MASK_PX, PaperMethod, Steps, called, only, sorted_out

Level = Annotated[int, Field(ge=0, le=255)]
Hue = Annotated[int, Field(ge=0, le=180)]


@dataclass(frozen=True)
class Detection:
    """What a colour detector made of a picture."""

    squared_distance: np.ndarray
    outliers: np.ndarray
    points: np.ndarray  # the colours that were tested, in the space of `cloud`
    cloud: hue.Cloud
    evidence: Evidence | None = None  # of the repaired detector, whose space is `hue.hue_plane`

    def scatter(self, p_value: float, count: int = 4000) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Hue and saturation of a sample of the colours, which of those lie outside the ellipse, and the ellipse."""
        sample, limit = self.points[:: len(self.points) // count + 1], hue.critical(p_value)
        shown = (lambda points: points) if self.evidence is None else hue.hue_and_saturation
        return shown(sample), self.cloud.squared_distance(sample) > limit, shown(self.cloud.ellipse(limit))


@dataclass(frozen=True)
class HueSteps(Steps):
    detection: Detection


class UnetHue(PaperMethod):
    name: ClassVar[str] = "unet-hue"
    cell_px: ClassVar[float] = MASK_PX
    as_published: ClassVar[dict[str, Any]] = {
        "anchored": False,
        "detector": "Mahalanobis, published",
        "smallest_spot": 10,  # the paper sets it by hand. On the training fields, F1 is level from 6 to 20
    }

    boundaries: Operator = Field(
        "U-Net", title="Boundaries", description="What outlines the cells. The paper compares the U-Net with the rest."
    )
    anchored: bool = Field(
        True,
        title="U-Net that parts cells",
        description="Untick for the U-Net trained on the published loss alone, which leaves touching cells joined.",
    )
    model: Path | None = Field(
        None, title="Own U-Net", description="An adapted U-Net, as .onnx. Leave empty for the shipped one."
    )
    detector: Literal["Six fitted measures", "Mahalanobis, published", "Manual HSV range", "k-means"] = Field(
        "Six fitted measures",
        title="Detector",
        description="What picks out a parasite. Ours weighs six measures of a cell's colour, fitted to labelled cells.",
    )
    p_value: float = Field(
        0.01,
        ge=1e-6,
        le=0.2,
        title="p-value",
        description="A colour rarer than this is an outlier. Lower it to pick only stronger stain.",
    )
    smallest_spot: float = Field(
        0.2, ge=0, le=25, title="Smallest spot, %", description="Of a red cell's area. Smaller outliers are noise."
    )
    largest_spot: float = Field(
        400, ge=25, le=1000, title="Largest spot, %", description="Of a red cell's area. Larger outliers are debris."
    )
    k: int = Field(
        4,
        ge=2,
        le=12,
        title="Clusters",
        description="How many groups k-means sorts the colours into. The rarest is taken for parasites.",
    )
    hues: tuple[Hue, Hue] = Field(
        (128, 180),
        title="Hue, from and to",
        description="The colours that the manual range picks: 0 is red, 120 blue, 150 magenta.",
    )
    saturations: tuple[Level, Level] = Field(
        (40, 180), title="Saturation", description="How strong those colours are: 0 is grey."
    )
    values: tuple[Level, Level] = Field((0, 255), title="Brightness", description="HSV's value: 0 is black.")

    def weights(self) -> tuple[Path, ...]:
        return self.model or (SHIPPED if self.anchored else SHIPPED_AS_PUBLISHED), CONSTANTS

    def steps(self, block: Block) -> HueSteps:
        prepared = Prepared(block.pixels, block.diameter)
        edges = Boundaries(prepared, self.weights()[0])
        cells, rows = sorted_out(edges.enclosed(self.boundaries), prepared.normalised, block.diameter)
        red = is_red(cells.label)
        inside = Interiors(only(rows, red), len(cells))
        detection = self._detect(prepared, inside)

        # A cell is flagged only if it holds outliers; the others keep their order, below the threshold.
        share = inside.mean(inside.of(detection.outliers))
        score = 0.5 + share / 2 if detection.evidence is None else likelihood(detection.evidence)
        cells = called(replace(cells, score=np.where(share > 0, score, score / 10).astype(np.float32) * red), 0.5)

        pictures = {
            "Normalised": lambda: prepared.normalised,
            "SSIM output": lambda: edges.outputs[0],
            "RMS output": lambda: edges.outputs[1],
            **{name: lambda name=name: np.abs(edges.response(name)) for name in get_args(Operator)},
            "U-Net on the slide": lambda: np.abs(edges.response("U-Net")),
            "Red cells": lambda: only(rows, red),
            "Distance": lambda: np.sqrt(detection.squared_distance),
            "Outliers": lambda: detection.outliers,
            "Flagged cells": lambda: only(rows, is_infected(cells.label)) > 0,
            "k-means": lambda: hue.clusters(prepared.pixels, self.k),
            "Manual HSV range": lambda: self._in_range(prepared.pixels),
        }
        return HueSteps(cells, pictures, detection)

    def _detect(self, prepared: Prepared, inside: Interiors) -> Detection:
        cell_area = np.pi * prepared.diameter**2 / 4
        sizes = self.smallest_spot * cell_area / 100, self.largest_spot * cell_area / 100
        limit = hue.critical(self.p_value)
        if self.detector == "Six fitted measures" and inside.mask.any():
            colours = CellColours(prepared.balanced, inside)
            distance = colours.squared_distance()
            outliers = hue.sized(distance > limit, *sizes)
            return Detection(distance, outliers, colours.points, colours.cloud, colours.evidence(outliers))

        points = hue.hsi(prepared.pixels)[..., :2].reshape(-1, 2)
        cloud = hue.Cloud.of(points)
        distance = cloud.squared_distance(points).reshape(inside.mask.shape)
        if self.detector == "k-means":
            picked = hue.clusters(prepared.pixels, self.k) == 1
        else:
            picked = self._in_range(prepared.pixels) if self.detector == "Manual HSV range" else distance > limit
        return Detection(distance, hue.sized(picked, *sizes), points, cloud)

    def _in_range(self, pixels: np.ndarray) -> np.ndarray:
        return hue.in_hsv_range(pixels, self.hues, self.saturations, self.values)
