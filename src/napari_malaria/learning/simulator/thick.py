"""A thick film: the red cells are lysed, and white cells, platelets and bare parasites lie in what is left of them."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from napari_malaria.cells import Cells, Label
from napari_malaria.learning.simulator import lookalikes as things
from napari_malaria.learning.simulator.film import Glass
from napari_malaria.learning.simulator.parasites import parasite
from napari_malaria.learning.simulator.patch import GIEMSA, Sketch, Stain, StainPatch, heading, mottle
from napari_malaria.learning.simulator.smear import Smear, sample_path
from napari_malaria.spreadsheet import write_csv

THICK_SAMPLE_NAME = "simulated_thick_film"
WHITE_CELLS_PER_UL = 8000
AREA_PER_WHITE_CELL = 40  # in squares of its diameter: a thick film at the dense end of what is usual
SHRUNK = 0.72  # a red cell's diameter over a white cell's, at the scale to which slow drying shrinks what is drawn


def simulate_thick(
    width: int = 1024,
    height: int = 768,
    *,
    diameter: float = 48,
    seed: int = 0,
    per_ul: float = 6000,
    stain: Stain = GIEMSA,
    lookalikes: float = 1,
    blur: float = 0.016,
    noise: float = 1.8,
) -> Smear:
    """A thick film of P. falciparum whose white cells are `diameter` pixels across.

    `per_ul` is the parasites' density, at 8,000 white cells. The cells are the white cells, then the parasites.
    `lookalikes`, `blur` and `noise` are as for a thin film.
    """
    rng = np.random.default_rng(seed)
    white = round(width * height / (AREA_PER_WHITE_CELL * diameter**2))
    parasites = round(white * per_ul / WHITE_CELLS_PER_UL)
    unit = SHRUNK * diameter
    film = Glass(width, height, unit, 1, stain, False, rng)
    _lysed_blood(film)
    places = _apart(white, parasites, diameter, (width, height), rng)
    for x, y in places[:white]:
        film.add(_white_cell(diameter, rng), x, y)
    for x, y in places[white:]:
        film.add(parasite(Label.GAMETOCYTE, unit, rng) if rng.random() < 0.02 else _collapsed_ring(diameter, rng), x, y)
    for painter, each in ((_platelet, 7), (things.precipitate, 0.5), (things.dust, 1)):
        for x, y in rng.random((rng.poisson(each * white * lookalikes), 2)) * (width, height):
            film.add(painter(unit, rng), x, y)
    labels = np.repeat([Label.WHITE_CELL, Label.PARASITE], [white, parasites])
    radii = np.repeat([diameter / 2, diameter / 4], [white, parasites])
    cells = Cells.at(places[:, 0], places[:, 1], radii, labels, labels == Label.PARASITE)
    return Smear(film.photograph(blur, noise), cells, None, diameter)


def thick_sample_path() -> Path:
    return sample_path().with_name(THICK_SAMPLE_NAME)


def write_thick_sample(folder: Path, seed: int = 0, fields: int = 16) -> Path:
    """Writes a folder of photographed fields, and beside it the truth as a table of marks. Returns the folder."""
    (path := folder / THICK_SAMPLE_NAME).mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(fields):
        smear, name = (
            simulate_thick(1120, 840, diameter=40, seed=seed * fields + number, noise=1),
            f"field-{number + 1:02}.jpg",
        )
        (path / name).write_bytes(
            cv2.imencode(".jpg", smear.image[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()
        )
        for x, y, code in zip(smear.cells.x.tolist(), smear.cells.y.tolist(), smear.cells.label, strict=True):
            rows.append((name, round(x, 1), round(y, 1), Label(code).key))
    write_csv(folder / f"{THICK_SAMPLE_NAME}_truth.csv", ("image", "x", "y", "label"), rows)
    return path


def _lysed_blood(film: Glass) -> None:
    """Clouds of stroma, with the creases of the red cells' ghosts in them."""
    rng, shape, unit = film.rng, film.haemoglobin.shape, film.diameter
    clouds = 0.6 * mottle(shape, 6 * unit, rng) + 0.5 * mottle(shape, 1.7 * unit, rng)
    cover = 1 / (1 + np.exp(-2 * (clouds + rng.uniform(0, 1))))
    creases = np.exp(-6 * mottle(shape, 0.6 * unit, rng) ** 2) * (1 + 0.5 * mottle(shape, 0.7 * unit, rng))
    stroma = cover * (1 + rng.uniform(0.1, 0.3) * creases + 0.07 * mottle(shape, 0.15 * unit, rng))
    film.amounts += cv2.merge([stroma * rng.uniform(0.05, 0.16), stroma * rng.uniform(0.04, 0.1), 0 * stroma])
    film.haemoglobin += rng.uniform(0.03, 0.15) * cover


def _apart(white: int, parasites: int, diameter: float, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Places for both, none on a white cell."""
    places = np.empty(white + parasites, complex)
    for row in range(len(places)):
        while True:
            places[row] = complex(*rng.uniform(diameter / 3, np.subtract(size, diameter / 3)))
            if (abs(places[: min(row, white)] - places[row]) > 0.95 * diameter).all():
                break
    return np.column_stack([places.real, places.imag])


def _white_cell(diameter: float, rng: np.random.Generator) -> StainPatch:
    """A dense nucleus, round or in huddled lobes, in a haze of what was its cytoplasm."""
    sketch = Sketch(0.8, rng)
    if rng.random() < 0.35:
        nucleus = sketch.blob(0, rng.uniform(0.36, 0.45), 0.05, 0.018)
    else:
        count = rng.integers(2, 5)
        angles = rng.uniform(0, 7) + np.arange(count) * rng.uniform(4.8, 6.3) / count
        places = heading(angles) * rng.uniform(0.22, 0.33)
        lobes = [sketch.blob(place, rng.uniform(0.19, 0.28), 0.14, 0.018) for place in places]
        nucleus = np.max(lobes, axis=0)
    haze = sketch.blob(0, 0.54, 0.1, 0.06) * sketch.texture(0.06, 0.2) * rng.uniform(0.03, 0.2)
    clumps = nucleus * sketch.texture(0.1, 0.13) * rng.uniform(0.7, 1.3)
    sketch.chromatin += 0.8 * clumps + haze
    sketch.cytoplasm += 0.9 * clumps + 0.6 * haze
    return sketch.patch(diameter)


def _collapsed_ring(diameter: float, rng: np.random.Generator) -> StainPatch:
    """A dot of chromatin with a wisp of cytoplasm: a ring, or what is left of one, as a comma or a pair of wings."""
    sketch = Sketch(0.4, rng)
    radius, towards = rng.uniform(0.07, 0.12), rng.uniform(0, 2 * np.pi)
    arc = towards + rng.uniform(0.3, 1.2) + np.linspace(0, rng.uniform(2, 5.5), 14)
    sketch.cytoplasm += sketch.dots(heading(arc) * radius, rng.uniform(0.025, 0.04), 0.014) * rng.uniform(0.3, 0.6)
    dot = sketch.blob(heading(towards) * radius * 0.8, rng.uniform(0.042, 0.06), 0.12, 0.012)
    sketch.chromatin += dot * rng.uniform(0.6, 1)
    return sketch.patch(diameter)


def _platelet(diameter: float, rng: np.random.Generator) -> StainPatch:
    """Paler and more ragged than on a thin film."""
    platelet = things.platelet(diameter * rng.uniform(0.8, 1.3), rng)
    return replace(platelet, amounts=platelet.amounts * rng.uniform(0.3, 0.8))
