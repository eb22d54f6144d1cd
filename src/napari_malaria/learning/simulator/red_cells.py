"""Where red cells lie, their outlines, and how the haemoglobin is spread in each."""

from enum import IntEnum

import numpy as np
from scipy.spatial import KDTree

SPOKES = 128  # an outline's radii; a multiple of the cell table's rays
ANGLES = np.arange(SPOKES) * (2 * np.pi / SPOKES)
_FROM_CENTRE = np.linspace(0, 2, 129)  # in units of the cell's own radius


class RedCellForm(IntEnum):
    DISC = 0
    CRENATED = 1
    ELLIPTICAL = 2
    TARGET = 3
    TEAR_DROP = 4
    POLYCHROMATIC = 5
    SPHERICAL = 6


def random_forms(count: int, odd_share: float, rng: np.random.Generator) -> np.ndarray:
    odd = rng.choice(list(RedCellForm)[1:], count, p=[0.3, 0.22, 0.12, 0.1, 0.12, 0.14])
    return np.where(rng.random(count) < odd_share, odd, RedCellForm.DISC)


def spread_out(radii: np.ndarray, size: tuple[int, int], piled_share: float, rng: np.random.Generator) -> np.ndarray:
    """Drops discs at random and nudges them apart, which leaves the chains and gaps of a real film."""
    places = rng.random((len(radii), 2)) * size
    if not len(radii):
        return places
    bodies = radii * np.where(rng.random(len(radii)) < piled_share, 0.55, rng.uniform(0.93, 1.14, len(radii)))
    half = np.divide(size, 2)  # opposite edges are joined, or cells would pile up along them
    for _ in range(24):
        first, second = KDTree(places, boxsize=size).query_pairs(2 * bodies.max(), output_type="ndarray").T
        apart = (places[first] - places[second] + half) % size - half
        distances = np.hypot(*apart.T) + 1e-6
        pushes = apart * (0.55 * (bodies[first] + bodies[second] - distances).clip(min=0) / distances)[:, None]
        np.add.at(places, first, pushes)
        np.add.at(places, second, -pushes)
        places = places % size % size  # the first may round a tiny negative up to the size itself
    return places


def outlines(
    radii: np.ndarray, forms: np.ndarray, stretch: np.ndarray, turns: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each cell's radius along every spoke. `stretch` is its length over its width, along the angle `turns`."""
    angles = ANGLES - turns[:, None]
    shapes = np.sqrt(stretch)[:, None] / np.hypot(np.cos(angles), stretch[:, None] * np.sin(angles))
    for order in range(3, 7):
        depth, phase = rng.normal(0, 0.13 / order**2, (len(radii), 1)), rng.uniform(0, 7, (len(radii), 1))
        shapes *= 1 + depth * np.cos(order * angles + phase)
    tears = forms == RedCellForm.TEAR_DROP
    shapes[tears] *= 0.92 + 0.5 * np.exp(-6 * np.abs(np.sin(angles[tears] / 2)) ** 1.2)
    return radii[:, None] * shapes


def press_together(shapes: np.ndarray, places: np.ndarray, rng: np.random.Generator) -> None:
    """Flattens neighbours against one another, in place. Those that lie too close slide over each other instead."""
    radii = shapes.mean(axis=1)
    pairs = KDTree(places).query_pairs(2.3 * radii.max(initial=0), output_type="ndarray")
    distances = np.hypot(*(places[pairs[:, 0]] - places[pairs[:, 1]]).T)
    pressed = (distances > 0.86 * radii[pairs].sum(axis=1)) & (rng.random(len(pairs)) < 0.8)
    own, other = np.concatenate([pairs[pressed], pairs[pressed, ::-1]]).T
    apart = places[other] - places[own]
    wall = np.hypot(*apart.T) * radii[own] / (radii[own] + radii[other])
    facing = np.cos(ANGLES - np.arctan2(apart[:, 1], apart[:, 0])[:, None]).clip(min=0)
    # A high power of the inverse radii is a minimum with rounded corners.
    crowding = (radii[:, None] / shapes) ** 24
    np.add.at(crowding, own, (facing * (radii[own] / wall)[:, None]) ** 24)
    shapes[:] = radii[:, None] * crowding ** (-1 / 24)


def crenate(shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The outline with an echinocyte's blunt spikes."""
    phase = rng.integers(11, 19) * ANGLES + 1.6 * np.sin(2 * ANGLES + rng.uniform(0, 7)) + np.sin(5 * ANGLES)
    heights = rng.uniform(0.07, 0.14) * (1 + 0.5 * np.sin(3 * ANGLES + rng.uniform(0, 7)))
    return shape * (1 + heights * (0.6 - np.abs(np.sin(phase / 2))))


def profile(form: int, pallor: float, width: float) -> np.ndarray:
    """Haemoglobin from the centre out to twice the radius: a biconcave disc is thinnest in the middle."""
    hollow = pallor * np.exp(-((_FROM_CENTRE / width) ** 2.8))
    if form == RedCellForm.TARGET:
        hollow = 0.62 * np.exp(-(((_FROM_CENTRE - 0.47) / 0.17) ** 2))
    elif form in (RedCellForm.SPHERICAL, RedCellForm.POLYCHROMATIC):
        hollow = 0.12 * hollow - (0.2 if form == RedCellForm.SPHERICAL else 0) * (1 - _FROM_CENTRE.clip(0, 1) ** 2)
    return ((1 - hollow) * (1 - 0.14 * _FROM_CENTRE.clip(0, 1) ** 8)).astype(np.float32)


class PolarGrid:
    """The distance and spoke of every pixel around a cell's centre, worked out once for all cells."""

    def __init__(self, reach: float) -> None:
        self.half = int(reach) + 3
        down, across = np.mgrid[-self.half : self.half, -self.half : self.half].astype(np.float32) + 0.5
        self.distance = np.hypot(across, down)
        self.spoke = np.rint(np.arctan2(down, across) * (4 * SPOKES / (2 * np.pi))).astype(np.intp) % (4 * SPOKES)

    def cell(self, shape: np.ndarray, thickness: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A square of the cell's cover (0 to 1), and one of its haemoglobin, whose hollow is `shift` off centre."""
        half = int(shape.max()) + 2
        window = (slice(self.half - half, self.half + half),) * 2
        fine = np.interp(np.arange(4 * SPOKES) / 4, np.arange(SPOKES + 1), np.append(shape, shape[0]))
        edge, distance = fine.astype(np.float32).take(self.spoke[window]), self.distance[window]
        cover = (edge - distance + 0.5).clip(0, 1)
        axis = np.arange(-half, half, dtype=np.float32) + 0.5
        across, down = shift.tolist()
        # Towards the middle the contours round off, so that a dent in the edge leaves no crease.
        rounded = edge + (float(shape.mean()) - edge) * 0.5 * (1 - distance / edge).clip(0, 1)
        steps = np.sqrt((axis - across) ** 2 + (axis[:, None] - down) ** 2) / rounded * 64
        return cover, cover * thickness.take(steps.astype(np.intp), mode="clip")
