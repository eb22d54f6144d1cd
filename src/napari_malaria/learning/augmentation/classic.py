"""Rotation, translation, flip, zoom and colour perturbation of one square picture."""

from typing import NamedTuple

import cv2
import numpy as np

MOST_SHIFT = 0.06  # of the picture's side
MOST_ZOOM = 0.1
MOST_TINT = 0.12
CHANGES = ("rotation", "translation", "flip", "zoom", "colour")


class Change(NamedTuple):
    degrees: float = 0
    shift: tuple[float, float] = (0, 0)  # right and down, in sides
    flip: bool = False
    zoom: float = 1
    gains: tuple[float, float, float] = (1, 1, 1)  # of red, green and blue

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Change":
        """All five at once."""
        turn, right, down, flip, zoom, red, green, blue = rng.uniform(-1, 1, 8).tolist()
        gains = 1 + MOST_TINT * red, 1 + MOST_TINT * green, 1 + MOST_TINT * blue
        return cls(180 * turn, (MOST_SHIFT * right, MOST_SHIFT * down), flip > 0, 1 + MOST_ZOOM * zoom, gains)

    @classmethod
    def single(cls, name: str, amount: float) -> "Change":
        """One of `CHANGES`, from none at `amount` 0 to the most that training uses at 1."""
        return {
            "rotation": cls(degrees=180 * amount),
            "translation": cls(shift=(MOST_SHIFT * amount, MOST_SHIFT * amount)),
            "flip": cls(flip=amount >= 0.5),
            "zoom": cls(zoom=1 + MOST_ZOOM * amount),
            "colour": cls(gains=(1 + MOST_TINT * amount, 1, 1 - MOST_TINT * amount)),
        }[name]

    def applied(self, picture: np.ndarray, on_black: bool = True) -> np.ndarray:
        """To uint8 (side, side, 3), or the red channel alone as (side, side, 1). Other surroundings are mirrored."""
        side, _, channels = picture.shape
        move = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, self.degrees, self.zoom)
        if self.flip:
            move[0] = (0, 0, side - 1) - move[0]
        move[:, 2] += np.multiply(self.shift, side)
        border = cv2.BORDER_CONSTANT if on_black else cv2.BORDER_REFLECT
        moved = cv2.warpAffine(picture, move, (side, side), borderMode=border)
        return cv2.transform(moved, np.diag(np.array(self.gains[:channels], float))).reshape(picture.shape)
