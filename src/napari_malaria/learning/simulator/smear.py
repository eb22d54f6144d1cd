"""A whole picture, from cells to camera, and the simulated slide that ships with the product."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_malaria.cells import RAYS, STAGES, Cells, Label, is_infected, is_red
from napari_malaria.learning.simulator import lookalikes as things
from napari_malaria.learning.simulator import red_cells
from napari_malaria.learning.simulator.film import Glass
from napari_malaria.learning.simulator.parasites import Species, is_crescent, parasite, swelling
from napari_malaria.learning.simulator.patch import GIEMSA, Stain
from napari_malaria.learning.simulator.red_cells import RedCellForm
from napari_malaria.spreadsheet import write_csv

USUAL_STAGES = dict(zip(STAGES, (0.55, 0.25, 0.1, 0.1), strict=True))
SAMPLE_NAME = "simulated_smear"


@dataclass(frozen=True, eq=False)
class Smear:
    """A simulated picture and its truth."""

    image: np.ndarray  # RGB uint8
    cells: Cells  # every red cell, then the white cells, then the platelets that lie free
    mask: np.ndarray | None  # on request: a red or white cell's row in `cells` plus 1, and 0 elsewhere
    diameter: float


def simulate(
    width: int = 1024,
    height: int = 768,
    *,
    diameter: float = 64,
    seed: int = 0,
    density: float = 0.42,
    parasitaemia: float = 0.03,
    species: Species | None = None,
    stages: Mapping[Label, float] = USUAL_STAGES,
    stain: Stain = GIEMSA,
    lookalikes: float = 1,
    odd_shapes: float = 0.1,
    overlaps: float = 0.04,
    blur: float = 0.016,
    noise: float = 1.8,
    with_mask: bool = False,
) -> Smear:
    """A thin film whose red cells are `diameter` pixels across and would cover `density` of the glass.

    `parasitaemia` is the share of red cells with a parasite of any stage, to the nearest cell. `stages` weighs the
    stages; no `species` gives a mixed infection. `lookalikes` multiplies the usual number of white cells, platelets,
    inclusions and dirt. `odd_shapes` and `overlaps` are shares of the red cells. `blur` is in cell diameters, and
    `noise` in grey levels.
    """
    rng = np.random.default_rng(seed)
    red = round(density * width * height / (np.pi * diameter**2 / 4))
    labels = np.repeat([Label.RED_CELL, Label.WHITE_CELL], [red, rng.poisson(red * lookalikes / 500)])
    infected = rng.choice(red, round(parasitaemia * red), replace=False)
    labels[infected] = rng.choice(list(stages), len(infected), p=np.divide([*stages.values()], sum(stages.values())))
    kinds: tuple[Species, ...] = (species,) if species else ("falciparum", "vivax")
    parasites = {row: (Label(labels[row]), kinds[rng.integers(len(kinds))]) for row in infected.tolist()}

    forms = np.where(labels == Label.RED_CELL, red_cells.random_forms(len(labels), odd_shapes, rng), RedCellForm.DISC)
    widths, stretch = _sizes(labels, forms, parasites, rng)
    radii, turns = widths * diameter / 2, rng.uniform(0, 2 * np.pi, len(labels))
    places = np.rint(red_cells.spread_out(radii * stretch**0.25, (width, height), overlaps, rng))
    places = places.clip(0, (width - 1, height - 1))
    shapes = red_cells.outlines(radii, forms, stretch, turns, rng)
    red_cells.press_together(shapes, places, rng)
    shapes[red:] = radii[red:, None]

    film = Glass(width, height, diameter, shapes.max(initial=1) * 1.2, stain, with_mask, rng)
    usual_pallor = rng.uniform(0.42, 0.68)
    for row, (x, y) in enumerate(places.tolist()):
        if row >= red:
            film.add(things.white_cell(diameter, rng, widths[row] == things.LYMPHOCYTE_WIDTH), x, y)
            film.add_red_cell(row, x, y, shapes[row], RedCellForm.DISC, pallor=0, depth=0)
        elif row in parasites:
            stage, kind = parasites[row]
            depth = 0.45 if is_crescent(stage, kind) else swelling(stage, kind) ** -1.2
            pallor = usual_pallor * (0.7 if stage == Label.RING else 0.2)
            cover = film.add_red_cell(row, x, y, shapes[row], forms[row], pallor, depth)
            host = 2 * float(np.percentile(shapes[row], 25)) / diameter
            film.add(parasite(stage, diameter, rng, kind, host, turns[row]), x, y, within=cover)
        else:
            cover = film.add_red_cell(row, x, y, shapes[row], forms[row], usual_pallor, 1)
            _maybe_add_inclusion(film, x, y, cover, lookalikes)
    platelets = _scatter_debris(film, red * lookalikes)

    outlines = shapes[:, :: red_cells.SPOKES // RAYS]
    cells = Cells.at(places[:, 0], places[:, 1], outlines, labels, np.where(is_red(labels), is_infected(labels), 0))
    return Smear(film.photograph(blur, noise), Cells.joined([cells, platelets]), film.mask, diameter)


def _sizes(
    labels: np.ndarray, forms: np.ndarray, parasites: dict[int, tuple[Label, Species]], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's width in usual diameters, and its length over its breadth."""
    widths, stretch = rng.lognormal(0, 0.06, len(labels)), 1 + np.abs(rng.normal(0, 0.11, len(labels)))
    widths *= np.select([forms == RedCellForm.POLYCHROMATIC, forms == RedCellForm.SPHERICAL], [1.12, 0.86], 1)
    stretch[forms == RedCellForm.ELLIPTICAL] += rng.uniform(0.3, 0.8, np.count_nonzero(forms == RedCellForm.ELLIPTICAL))
    for row, (stage, species) in parasites.items():
        widths[row] *= swelling(stage, species)
        if is_crescent(stage, species):
            widths[row], stretch[row] = 1.04, 2.1
    white = labels == Label.WHITE_CELL
    widths[white] = rng.choice([things.LYMPHOCYTE_WIDTH, things.GRANULOCYTE_WIDTH], white.sum(), p=[0.35, 0.65])
    return widths, stretch


def _maybe_add_inclusion(film: Glass, x: float, y: float, cover: np.ndarray, lookalikes: float) -> None:
    luck = film.rng.random()
    if luck < 0.002 * lookalikes:
        film.add(things.howell_jolly_body(film.diameter, film.rng), x, y, within=cover)
    elif luck < 0.004 * lookalikes:
        film.add(things.stippling(film.diameter, film.rng), x, y, within=cover)
    elif luck < 0.008 * lookalikes:
        dx, dy = film.rng.uniform(-0.25, 0.25, 2) * film.diameter
        film.add(things.platelet(film.diameter, film.rng, on_cell=True), x + dx, y + dy)


def _scatter_debris(film: Glass, red_cell_count: float) -> Cells:
    """Adds precipitate and dust anywhere, and platelets between the cells. Returns the platelets."""
    rng, size = film.rng, film.haemoglobin.shape[::-1]
    for painter, rate in ((things.precipitate, 0.005), (things.dust, 0.01)):
        for x, y in rng.random((rng.poisson(rate * red_cell_count), 2)) * size:
            film.add(painter(film.diameter, rng), x, y)
    wanted, radius = rng.poisson(0.045 * red_cell_count), things.PLATELET_WIDTH * film.diameter / 2
    free: list[tuple[float, float]] = []
    for x, y in rng.random((6 * wanted, 2)) * size:
        if len(free) < wanted and film.is_bare(x, y, radius):
            film.add(things.platelet(film.diameter, rng), x, y)
            free.append((x, y))
    across, down = np.reshape(free, (-1, 2)).T
    return Cells.at(across, down, radius, Label.PLATELET, 0)


def sample_path() -> Path:
    """The sample's DeepZoom file: inside the installed package, or at the top of a checkout."""
    package = Path(__file__).parents[2]
    installed = package / "sample_data"
    return (installed if installed.is_dir() else package.parents[1] / "sample_data") / f"{SAMPLE_NAME}.dzi"


def write_sample(folder: Path, width: int = 5120, height: int = 4096, seed: int = 0) -> Path:
    """Writes the slide, and beside it the truth as a table of marks. Returns the slide's path."""
    from napari_malaria.slides import slide_from_array
    from napari_malaria.slides.writing import write_deepzoom

    smear = simulate(width, height, diameter=60, seed=seed, density=0.46, parasitaemia=0.02, noise=1.4)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{SAMPLE_NAME}.dzi"
    write_deepzoom(slide_from_array(smear.image).pictures[0], path, tile_size=510, quality=85)
    cells = smear.cells
    places = np.column_stack([cells.x, cells.y, cells.boxes]).astype(float).round(1).tolist()
    rows = ((x, y, Label(code).key, *box) for (x, y, *box), code in zip(places, cells.label, strict=True))
    write_csv(folder / f"{SAMPLE_NAME}_truth.csv", ("x", "y", "label", "x0", "y0", "x1", "y1"), rows)
    return path
