"""Between slide pixels, napari's world and the screen: the view, and a click."""

from typing import Any, NamedTuple

import napari
import numpy as np
from napari.layers import Image
from numpy.typing import ArrayLike

from napari_malaria.geometry import Box, Region
from napari_malaria.slides import Picture


class Viewport:
    """Slide positions are (x, y) from the first pixel's corner; napari's are (row, column) from its centre."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self._canvas, self._camera = viewer.canvas, viewer.scene.camera
        self._layer: Image | None = None
        self._picture: Picture | None = None
        self._image = 0
        self._matrix = np.eye(3)  # from a slide's (y, x, 1) to the world
        self.covered = (0, 0)  # the width and height of the canvas's top-left corner that lie under the map

    def follow(self, layer: Image | None, picture: Picture | None, image: int) -> None:
        """Take up the slide layer's scale, offset and rotation."""
        self._layer, self._picture, self._image = layer, picture, image
        if layer is not None:
            corners = (-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5)
            origin, down, across = (np.array(layer.data_to_world(corner))[-2:] for corner in corners)
            self._matrix[:2] = np.stack([down - origin, across - origin, origin], axis=1)

    def to_world(self, points: ArrayLike) -> np.ndarray:
        return np.asarray(points)[..., ::-1] @ self._matrix[:2, :2].T + self._matrix[:2, 2]

    def to_slide(self, positions: ArrayLike) -> np.ndarray:
        offsets = np.asarray(positions)[..., -2:] - self._matrix[:2, 2]
        return (offsets @ np.linalg.inv(self._matrix[:2, :2]).T)[..., ::-1]

    def placement(self, origin: tuple[float, float] = (0, 0), scale: float = 1) -> dict[str, Any]:
        """Keywords for a layer whose top-left corner is at `origin`, with `scale` pixels to each of the slide's."""
        x, y = np.add(origin, 0.5 / scale)
        to_slide = np.array([[1 / scale, 0, y], [0, 1 / scale, x], [0, 0, 1]])
        matrix, units = self._matrix @ to_slide, None if self._layer is None else self._layer.units[-2:]
        sides = np.diag(matrix)[:2]
        if (sides > 0).all() and not matrix[0, 1] and not matrix[1, 0]:  # as plugins expect, which ignore the affine
            return {"scale": sides, "translate": matrix[:2, 2], "affine": np.eye(3), "units": units}
        return {"scale": np.ones(2), "translate": np.zeros(2), "affine": matrix, "units": units}

    @property
    def zoom(self) -> float:
        """Screen pixels across one pixel of the slide."""
        return self._camera.zoom * self._pixel_size

    @property
    def centre(self) -> tuple[float, float]:
        x, y = self.to_slide(self._camera.center)
        return float(x), float(y)

    @property
    def screen_size(self) -> tuple[int, int]:
        height, width = self._canvas.size
        return width, height

    @property
    def clear_size(self) -> tuple[int, int]:
        """Of the screen beside the map."""
        width, height = self.screen_size
        return max(width - self.covered[0], 100), max(height, 1)

    @property
    def box(self) -> Box:
        """The part of the picture that is on screen."""
        half = np.array(self.screen_size[::-1]) / (2 * self._camera.zoom)
        corners = self.to_slide(self._camera.center[-2:] + half * [(-1, -1), (-1, 1), (1, -1), (1, 1)])
        picture = self._picture
        return Box.around(*corners.min(0), *corners.max(0)).clipped(picture.box if picture else Box(0, 0, 0, 0))

    @property
    def region(self) -> Region:
        return Region.box(*self.box, image=self._image)

    def look_at(self, x: float, y: float, zoom: float | None = None) -> None:
        if zoom is not None:
            self._camera.zoom = zoom / self._pixel_size
        self._camera.center = tuple(self.to_world((x, y)))

    def look_within(self, x: float, y: float, zoom: float, margin: float) -> None:
        """As near to centring the point as shows nothing beyond the picture. The map stays `margin` away from it."""
        centre = point = np.array([x, y])
        if picture := self._picture:
            half, size = np.array(self.screen_size) / 2 / zoom, np.array(picture.box[2:])
            centre = np.where(size > 2 * half, np.clip(point, half, size - half), size / 2)
            hidden = centre - half + np.array(self.covered) / zoom - (point - margin)
            if all(self.covered) and (hidden > 0).all():
                centre[hidden.argmin()] -= hidden.min()
        self.look_at(centre[0], centre[1], zoom)

    def look_beside_map(self, x: float, y: float, zoom: float) -> None:
        self.look_at(x - self.covered[0] / 2 / zoom, y, zoom)

    def fit(self) -> None:
        """Show all of the scanned area, with none of it under the map."""
        if picture := self._picture:
            bounds, (width, height) = picture.bounds, self.clear_size
            self.look_beside_map(*bounds.centre, 0.98 * min(width / bounds.width, height / bounds.height))

    @property
    def _pixel_size(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self._matrix))))


class Click(NamedTuple):
    x: float
    y: float
    image: int
    row: int | None  # of the session's cells
    button: int = 1
    modifiers: frozenset[str] = frozenset()
