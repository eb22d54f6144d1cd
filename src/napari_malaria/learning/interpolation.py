"""The paper's interpolation between two cells, and the plain cross-fade that it is often taken for."""

import numpy as np
from numpy.typing import ArrayLike

from napari_malaria.errors import InputError

K_VALUES = tuple(step / 10 for step in range(11))


def interpolate(a: ArrayLike, b: ArrayLike, k: ArrayLike) -> np.ndarray:
    """`min(a, b) + k * (max(a, b) - min(a, b))`, element by element: equation 1 on pixels, equation 2 on features.

    It is no cross-fade: k = 0 takes the darker of each pair of pixels, and k = 1 the lighter. `k` is one number, or
    an array that broadcasts against the pictures. The result is in floating point, so nothing is lost to rounding.
    """
    a, b, k = _checked(a, b, k)
    return (1 - k) * np.minimum(a, b) + k * np.maximum(a, b)  # this form is exact at both ends


def cross_fade(a: ArrayLike, b: ArrayLike, k: ArrayLike) -> np.ndarray:
    """`a` at k = 0, `b` at k = 1."""
    a, b, k = _checked(a, b, k)
    return (1 - k) * a + k * b


def as_levels(picture: np.ndarray) -> np.ndarray:
    """Rounded to uint8."""
    return np.rint(picture).clip(0, 255).astype(np.uint8)


def as_rgb(pictures: np.ndarray) -> np.ndarray:
    """A single channel as grey."""
    return pictures if pictures.shape[-1] == 3 else pictures.repeat(3, axis=-1)


def _checked(a: ArrayLike, b: ArrayLike, k: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    a, b, weights = np.asarray(a), np.asarray(b), np.asarray(k, float)
    if a.shape != b.shape:
        raise InputError(f"The two pictures must have one shape, not {a.shape} and {b.shape}.")
    if not ((weights >= 0) & (weights <= 1)).all():
        raise InputError(f"k must lie between 0 and 1, not {k!s}.")
    precision = np.result_type(a, b, np.float32)
    return a.astype(precision), b.astype(precision), weights.astype(precision)
