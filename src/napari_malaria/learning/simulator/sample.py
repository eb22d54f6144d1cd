"""The simulated slide that ships with the product."""

from pathlib import Path

import numpy as np

from napari_malaria.cells import Label
from napari_malaria.learning.simulator.smear import simulate
from napari_malaria.spreadsheet import write_csv

SAMPLE_NAME = "simulated_smear"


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
