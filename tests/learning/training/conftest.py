import numpy as np
import pytest
from PIL import Image

from napari_malaria.cells import is_infected
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.papers.crops import crops_of_cells


@pytest.fixture(scope="session")
def nih_folder(tmp_path_factory):
    """Simulated cut-outs from eight patients, laid out and named as NIH's download is."""
    root = tmp_path_factory.mktemp("nih") / "cell_images"
    for patient in range(8):
        smear = simulate(330, 330, diameter=48, seed=patient, parasitaemia=0.45, lookalikes=0, overlaps=0)
        crops = crops_of_cells(smear.image, smear.cells)
        for number, (crop, infected) in enumerate(zip(crops, is_infected(smear.cells.label), strict=True)):
            folder = root / ("Parasitized" if infected else "Uninfected")
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(crop).save(folder / f"C{patient}P1thinF_IMG_1_cell_{number}.png", compress_level=1)
    (root / "Parasitized" / "Thumbs.db").write_bytes(b"\0")
    return root


@pytest.fixture(scope="session")
def cells(nih_folder):
    from napari_malaria.learning.dataset import load_cells

    return load_cells([nih_folder])


@pytest.fixture
def rng():
    return np.random.default_rng(0)
