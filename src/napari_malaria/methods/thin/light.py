"""Takes the lamp, the camera and the strength of the stain out of a picture, from each place's own surroundings."""

import cv2
import numpy as np

FINDER_CELL_PX = 14
GRID = 8  # about half a cell
DARKEST_GLASS = 40
FAINTEST_STAIN = 0.12  # so that bare glass and its noise are not magnified into cells
CELL_LEVEL = 110  # in an evened picture
_RIM = 0.3 * FINDER_CELL_PX * np.exp(2j * np.pi * np.arange(6) / 6)


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


class Light:
    """Of a picture whose cells are `FINDER_CELL_PX` across, and whose sides are multiples of `GRID`."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self._smooth = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        self.glass = self._glass()

    def _extremes(self, operation: int) -> np.ndarray:
        step = GRID // 2
        return np.ascontiguousarray(
            cv2.morphologyEx(self._smooth, operation, _square(step), anchor=(0, 0))[::step, ::step]
        )

    def _glass(self) -> np.ndarray:
        """The colour of bare glass, on the grid."""
        brightest = cv2.dilate(self._extremes(cv2.MORPH_DILATE), _square(5))
        # Closing keeps the step between two fields of a mosaic; the floor keeps a clump from passing for glass.
        closed = cv2.erode(brightest, _square(5)).astype(np.float32)
        return cv2.blur(np.maximum(closed, np.maximum(brightest * np.float32(0.85), DARKEST_GLASS)), (3, 3))

    def evened(self) -> np.ndarray:
        """Absorbed light as uint8: glass is 0, and the darkest part of a typical cell near `CELL_LEVEL`."""
        absorbed = cv2.transform(1 - self._extremes(cv2.MORPH_ERODE) / self.glass, np.full((1, 3), 1 / 3))
        weights = np.where(absorbed < 0.96, np.clip(absorbed, 0, 0.2), np.float32(0))  # the dark frame is no stain
        stain = cv2.blur(absorbed * weights, (7, 7)) / (cv2.blur(weights, (7, 7)) + 1e-3)
        gain = CELL_LEVEL / np.maximum(stain, FAINTEST_STAIN)[..., None] / self.glass
        size = self.pixels.shape[1::-1]
        glass = cv2.resize(cv2.convertScaleAbs(self.glass), size)
        gains = cv2.resize(cv2.convertScaleAbs(gain, alpha=24), size)
        return cv2.multiply(cv2.subtract(glass, self.pixels), gains, scale=1 / 24)

    def references(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """For each cell, the colour of the glass near it and of its typical neighbour, as (cell, 2, RGB)."""
        height, width = self.pixels.shape[:2]
        grid = self.glass.shape[:2]
        places = (y // GRID).astype(int).clip(0, grid[0] - 1) * grid[1] + (x // GRID).astype(int).clip(0, grid[1] - 1)
        glass = self.glass.reshape(-1, 3)[places]
        rows = (y + _RIM.imag[:, None]).astype(int).clip(0, height - 1)
        columns = (x + _RIM.real[:, None]).astype(int).clip(0, width - 1)
        rim = self.pixels.reshape(-1, 3).take(rows * width + columns, axis=0)
        own = 1 - rim.mean(axis=0, dtype=np.float32) / glass

        def among_neighbours(weights: np.ndarray) -> np.ndarray:
            sums = np.zeros((*grid, 4), np.float32)
            sums.reshape(-1, 4)[places] = np.column_stack([own * weights, weights])
            near = cv2.blur(sums, (11, 11), borderType=cv2.BORDER_CONSTANT).reshape(-1, 4)[places]
            return near[:, :3] / near[:, 3:]

        typical = among_neighbours(np.ones((len(x), 1), np.float32))
        # A second pass, in which white cells and large parasites weigh little.
        oddness = np.square(own - typical).sum(1, keepdims=True) / (np.square(typical).sum(1, keepdims=True) + 1e-3)
        return np.stack([glass, glass * (1 - among_neighbours(1 / (1 + 12 * oddness)))], axis=1)
