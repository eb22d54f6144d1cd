import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_malaria.cells import STAGES, Label, is_infected, is_red
from napari_malaria.learning import simulator
from napari_malaria.learning.simulator import GIEMSA, Stain, parasite, sample_path, simulate, write_sample
from napari_malaria.slides import open_slide


def test_a_seed_decides_the_picture():
    first, again, other = (simulate(200, 160, diameter=40, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.image, again.image)
    assert not np.array_equal(first.image, other.image)


@settings(max_examples=15)
@given(st.integers(30, 200), st.floats(0, 0.7), st.floats(0, 1), st.integers(0, 999), st.integers(1, 400))
def test_the_truth_holds_at_any_size_density_and_parasitaemia(diameter, density, parasitaemia, seed, width):
    stain = Stain.random(np.random.default_rng(seed))
    smear = simulate(
        width,
        300,
        diameter=diameter,
        density=density,
        parasitaemia=parasitaemia,
        seed=seed,
        stain=stain,
        with_mask=True,
    )
    cells, red = smear.cells, is_red(smear.cells.label).sum()
    assert smear.image.shape == (300, width, 3)
    assert red == round(density * width * 300 / (np.pi * diameter**2 / 4))
    assert is_infected(cells.label).sum() == round(parasitaemia * red)
    assert ((cells.x >= 0) & (cells.x < width) & (cells.y >= 0) & (cells.y < 300)).all()
    assert smear.mask.max() <= len(cells)


def test_outlines_and_mask_lie_on_the_stained_pixels():
    smear = simulate(500, 400, diameter=50, density=0.25, overlaps=0, lookalikes=0, odd_shapes=0, with_mask=True)
    stained = smear.image[..., 1] < 0.88 * GIEMSA.light[1]
    assert stained[smear.mask == 0].mean() < 0.01
    assert stained[smear.mask > 0].mean() > 0.97
    assert np.median(smear.cells.diameters) == pytest.approx(50, rel=0.05)
    for row, box in enumerate(smear.cells.boxes):
        rows, columns = np.nonzero(smear.mask == row + 1)
        painted = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        assert painted == pytest.approx(box.clip(0, (500, 400, 500, 400)), abs=2)


def test_cells_are_pale_in_the_middle():
    smear = simulate(400, 400, parasitaemia=0, lookalikes=0, odd_shapes=0, with_mask=True)
    middles = smear.image[smear.cells.y.astype(int), smear.cells.x.astype(int), 1]
    assert np.median(middles) > np.median(smear.image[smear.mask > 0][:, 1]) + 20


@pytest.mark.parametrize("species", ["falciparum", "vivax"])
@pytest.mark.parametrize("stage", STAGES)
def test_every_stage_shows_chromatin_in_its_own_cell_and_in_no_other(stage, species):
    smear = simulate(
        400, 400, density=0.2, parasitaemia=0.4, stages={stage: 1}, species=species, overlaps=0, lookalikes=0,
        odd_shapes=0, with_mask=True,
    )  # fmt: skip
    whole = np.flatnonzero((smear.cells.boxes > 0).all(axis=1) & (smear.cells.boxes < 400).all(axis=1))
    darkest = np.array([smear.image[smear.mask == row + 1][:, 1].min() for row in whole])
    infected = smear.cells.label[whole] == stage
    assert infected.any()
    assert darkest[infected].max() < darkest[~infected].min()


@pytest.mark.parametrize("name", ["platelet", "howell_jolly_body", "stippling", "precipitate", "dust", "white_cell"])
def test_a_patch_obeys_beer_lambert_and_may_hang_over_the_edge(name):
    patch = getattr(simulator, name)(60, np.random.default_rng(0))
    side = len(patch.clearing)
    picture = np.full((side, side, 3), 200, np.uint8)
    patch.paste(picture, side / 2, side / 2)
    assert picture.min() < 198
    assert picture == pytest.approx(200 * np.exp(-patch.density()), abs=1.6)
    before = picture.copy()
    for x in -3 * side, 4 * side:
        patch.paste(picture, x, 0)
    assert np.array_equal(picture, before)


def test_a_parasite_scales_with_the_cells():
    small, large = (parasite(Label.RING, diameter, np.random.default_rng(0)).density().sum() for diameter in (40, 160))
    assert large / small == pytest.approx(16, rel=0.1)


def test_a_written_sample_opens_with_its_truth(tmp_path):
    path = write_sample(tmp_path, 600, 400)
    assert open_slide(path).pictures[0].box == (0, 0, 600, 400)
    assert len(pd.read_csv(tmp_path / "simulated_smear_truth.csv").query("label == 'red_cell'")) == 38


def test_the_shipped_sample_has_thousands_of_cells_and_every_stage():
    labels = pd.read_csv(sample_path().with_name("simulated_smear_truth.csv")).label
    assert "simulated" in open_slide(sample_path()).name
    assert len(labels) > 3000
    assert set(labels) >= {stage.key for stage in STAGES} | {"white_cell", "platelet"}
