"""Cell boundaries by the U-Net, and by the three operators that the second paper compares it with (Figure 3)."""

from functools import cached_property
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.papers.light import Prepared
from napari_malaria.methods.papers.otsu import binarised, filled, otsu, parted
from napari_malaria.methods.runtime import network

KIND = "unet"
SHIPPED = WEIGHTS / "unet.onnx"
SHIPPED_AS_PUBLISHED = WEIGHTS / "unet-published.onnx"

Operator = Literal["U-Net", "Laplacian of raw", "Sobel of binarised", "Laplacian of binarised"]


def laplacian(picture: np.ndarray) -> np.ndarray:
    return cv2.Laplacian(picture.astype(np.float32), cv2.CV_32F)


def sobel(picture: np.ndarray) -> np.ndarray:
    return cv2.magnitude(*(cv2.Sobel(picture, cv2.CV_32F, *order, scale=1 / 4) for order in ((1, 0), (0, 1))))


def profile(picture: np.ndarray, start: tuple[float, float], end: tuple[float, float]) -> np.ndarray:
    """The picture's values along a line between two (x, y) points, two to a pixel; NaN beyond the picture."""
    from scipy.ndimage import map_coordinates

    points = np.linspace(start, end, 2 * round(np.hypot(*np.subtract(end, start))) + 1) - 0.5
    return map_coordinates(picture.astype(np.float32), points.T[::-1], order=1, cval=np.nan)


def unet_outputs(normalised: np.ndarray, model: Path) -> np.ndarray:
    """The U-Net's SSIM output and its RMS output."""
    unet = network(model)
    if unet.card.get("kind") != KIND:
        raise InputError(f"{model}: not a U-Net (its card lacks kind={KIND})")
    height, width = normalised.shape
    picture = cv2.copyMakeBorder(normalised / 2, 0, -height % 32, 0, -width % 32, cv2.BORDER_REPLICATE)
    return unet(picture[None, None])[0][0, :, :height, :width]


class Boundaries:
    def __init__(self, prepared: Prepared, model: Path = SHIPPED) -> None:
        self.prepared, self._model = prepared, model

    @cached_property
    def outputs(self) -> np.ndarray:
        return unet_outputs(self.prepared.normalised, self._model)

    def response(self, operator: Operator) -> np.ndarray:
        """A Laplacian changes sign on a boundary; Sobel's response peaks there."""
        if operator == "U-Net":
            return laplacian(self.outputs.sum(axis=0))
        if operator == "Laplacian of raw":
            return laplacian(cv2.cvtColor(self.prepared.pixels, cv2.COLOR_RGB2GRAY) / 255)
        return (sobel if operator == "Sobel of binarised" else laplacian)(binarised(self.prepared.pixels))

    def enclosed(self, operator: Operator) -> np.ndarray:
        """The areas that an operator's boundaries enclose, each with its own number."""
        diameter = self.prepared.diameter
        if operator != "U-Net":
            edges = otsu(cv2.normalize(np.abs(self.response(operator)), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U))
            return parted(filled(edges, diameter, gaps_too=True), diameter)
        contrast = np.ascontiguousarray(self.outputs[1])
        stain = self.prepared.normalised[::4, ::4]
        # The published loss is the same whether cells come out bright or dark.
        if np.vdot(contrast[::4, ::4], stain - stain.mean()) < 0:
            contrast = 1 - contrast
        return parted(filled(((contrast > 0.4) & (stain.max() > 0.3)).view(np.uint8), diameter), diameter)
