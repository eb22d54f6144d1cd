"""Of a stack of planes, the one that is in focus."""

from collections.abc import Callable

import numpy as np

from napari_malaria.geometry import Box
from napari_malaria.slides.slide import Picture

MOST_PLANES = 200
PLACES_ACROSS = 4
PLACE_PX = 256
NOISE_PX = 1.2  # finer detail than this is the camera's, and the same in every plane
SAME_VIEW = 0.7  # the least correlation between blurred overviews of one field


def in_focus(open_plane: Callable[[int], Picture], planes: int, *, is_certain: bool = True) -> Picture:
    """The sharpest plane, from which the others can be reached.

    Where the file does not say that its pages are focal planes, they must show one view, or the first is used alone.
    """
    first = open_plane(0)
    if planes == 1:
        return first
    is_stack = planes <= MOST_PLANES and (is_certain or _show_one_view(first, open_plane(planes - 1)))
    if not is_stack:
        first.warnings += (f"{first.name} holds {planes} planes or pages; only the first is shown and counted.",)
        return first

    def opened(plane: int) -> Picture:
        picture = open_plane(plane)
        picture.plane, picture.planes, picture.open_plane = plane, planes, opened
        return picture

    picture = max(map(opened, range(planes)), key=_sharpness)
    sharpest = f"the sharpest, plane {picture.plane + 1}, is analysed"
    picture.warnings += (f"{picture.name} holds {planes} focal planes; {sharpest}.",)
    return picture


def _sharpness(picture: Picture) -> float:
    """The strength of edges at places all over the picture, whatever the exposure."""
    import cv2

    bounds, total = picture.bounds, 0.0
    for row, column in np.ndindex(PLACES_ACROSS, PLACES_ACROSS):
        x = bounds.x0 + bounds.width * (2 * column + 1) // (2 * PLACES_ACROSS)
        y = bounds.y0 + bounds.height * (2 * row + 1) // (2 * PLACES_ACROSS)
        pixels, gaps = picture.read(0, Box(x, y, x, y).grown(PLACE_PX // 2).clipped(bounds))
        if not gaps:  # whose edges are the sharpest of all
            green = cv2.GaussianBlur(pixels[..., 1].astype(np.float32), (0, 0), NOISE_PX)
            total += float(np.mean(cv2.Laplacian(green, cv2.CV_32F) ** 2) / (green.mean() + 16) ** 2)
    return total


def _show_one_view(*pictures: Picture) -> bool:
    import cv2

    overviews = (picture.read(len(picture.levels) - 1, picture.levels[-1].box).pixels for picture in pictures)
    small = [cv2.resize(overview[..., 1], (24, 24), interpolation=cv2.INTER_AREA).ravel() for overview in overviews]
    return all(map(np.ptp, small)) and bool(np.corrcoef(small)[0, 1] > SAME_VIEW)
