"""What passes for a parasite. Each painter takes the red cells' diameter in pixels."""

import numpy as np

from napari_malaria.learning.simulator.patch import Sketch, StainPatch, heading

PLATELET_WIDTH = 0.3  # in red-cell diameters
LYMPHOCYTE_WIDTH = 1.15
GRANULOCYTE_WIDTH = 1.7


def platelet(diameter: float, rng: np.random.Generator, on_cell: bool = False) -> StainPatch:
    """Purple granules in pale blue. Lying on a red cell, it presses a clear halo into it."""
    sketch = Sketch(0.36, rng)
    radius = PLATELET_WIDTH / 2 * rng.uniform(0.65, 1.25)
    body = sketch.blob(0, radius, 0.2, 0.018)
    granules = sketch.dots(sketch.scatter(rng.integers(10, 26), radius * 0.72), 0.02, 0.011)
    depth = rng.uniform(0.7, 1.25)
    sketch.cytoplasm += depth * (0.2 * body + 0.12 * granules)
    sketch.chromatin += depth * (0.17 * body * sketch.texture(0.05, 0.3) + 0.36 * granules)
    if on_cell:
        sketch.clearing += sketch.blob(0, radius + 0.045, 0.05, 0.022) * rng.uniform(0.4, 0.9)
    return sketch.patch(diameter)


def howell_jolly_body(diameter: float, rng: np.random.Generator) -> StainPatch:
    """A dense, round remnant of the nucleus with no cytoplasm, off the centre of its cell."""
    sketch = Sketch(0.5, rng)
    body = sketch.blob(sketch.point(0.1, 0.34), rng.uniform(0.04, 0.075), 0.02)
    sketch.chromatin += body * rng.uniform(0.8, 1.2)
    sketch.cytoplasm += body * rng.uniform(0.5, 0.9)
    return sketch.patch(diameter)


def stippling(diameter: float, rng: np.random.Generator) -> StainPatch:
    """Basophilic stippling: fine blue grains all over a cell."""
    sketch = Sketch(0.5, rng)
    grains = sketch.dots(sketch.scatter(rng.integers(25, 90), 0.42), rng.uniform(0.01, 0.018))
    sketch.cytoplasm += grains * rng.uniform(0.3, 0.7)
    sketch.chromatin += grains * 0.1
    return sketch.patch(diameter)


def precipitate(diameter: float, rng: np.random.Generator) -> StainPatch:
    """A straggling cluster of dark stain grains, which lies above the film and often out of focus."""
    sketch = Sketch(0.6, rng)
    walk = rng.normal(0, rng.uniform(0.02, 0.055), (rng.integers(3, 45), 2)).cumsum(axis=0)
    grains = sketch.dots(
        (walk - walk.mean(axis=0)).clip(-0.48, 0.48), rng.uniform(0.014, 0.032), rng.uniform(0.007, 0.02)
    )
    sketch.chromatin += grains * rng.uniform(0.4, 0.9)
    sketch.cytoplasm += grains * rng.uniform(0.5, 1.1)
    return sketch.patch(diameter)


def dust(diameter: float, rng: np.random.Generator) -> StainPatch:
    """A grey speck: sharp and dark on the slide, or a faint shadow from the optics."""
    sketch = Sketch(0.6, rng)
    if rng.random() < 0.5:
        speck = sketch.blob(0, rng.uniform(0.02, 0.08), 0.35, 0.012) * rng.uniform(0.35, 1)
    else:
        speck = sketch.blob(0, rng.uniform(0.1, 0.28), 0.1, 0.06) * rng.uniform(0.06, 0.2)
    sketch.pigment += 0.75 * speck
    sketch.cytoplasm += 0.45 * speck
    return sketch.patch(diameter)


def white_cell(diameter: float, rng: np.random.Generator, lymphocyte: bool | None = None) -> StainPatch:
    """A small lymphocyte, or a granulocyte with a lobed nucleus."""
    lymphocyte = rng.random() < 0.35 if lymphocyte is None else lymphocyte
    radius = (LYMPHOCYTE_WIDTH if lymphocyte else GRANULOCYTE_WIDTH) / 2
    sketch = Sketch(radius * 1.2, rng)
    body = sketch.blob(0, radius, 0.04, 0.012)
    if lymphocyte:
        nucleus = sketch.blob(sketch.point(0.03, 0.07), radius * 0.8, 0.05, 0.012)
        sketch.cytoplasm += 0.38 * body * sketch.texture(0.1, 0.1)
    else:
        nucleus = _lobes(sketch, radius) * body
        granules = sketch.dots(sketch.scatter(420, radius * 0.96), 0.014) * body
        sketch.chromatin += (0.12 * body + 0.13 * granules) * (1 - nucleus)
        sketch.cytoplasm += 0.07 * body
        sketch.pigment += 0.04 * body
    clumps = nucleus * sketch.texture(0.09, 0.13) * sketch.texture(0.04, 0.06)
    sketch.chromatin += 0.85 * clumps
    sketch.cytoplasm += 0.62 * clumps
    sketch.clearing += body
    return sketch.patch(diameter)


def _lobes(sketch: Sketch, radius: float) -> np.ndarray:
    rng = sketch.rng
    count = rng.integers(3, 5)
    angles = rng.uniform(0, 7) + np.linspace(0, rng.uniform(1.05, 1.15) * count, count)
    lobes = [
        sketch.blob(place, radius * rng.uniform(0.26, 0.33), 0.11, 0.012) for place in heading(angles) * radius * 0.48
    ]
    thread = sketch.dots(heading(np.linspace(angles[0], angles[-1], 50)) * radius * 0.48, 0.035, 0.012)
    return np.max([*lobes, thread], axis=0)
