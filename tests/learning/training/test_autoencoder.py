import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file
from scipy import ndimage
from scipy.special import expit, logit

from napari_malaria.analysis.classify import cutout_classifier
from napari_malaria.cells import is_infected
from napari_malaria.errors import InputError
from napari_malaria.learning.augmentation.mixing import Augmenter, Interpolations, Mixer
from napari_malaria.learning.autoencoder import SHIPPED, SHIPPED_AS_PUBLISHED, load_autoencoder
from napari_malaria.learning.autoencoder.convolutional import NETWORKS, crops_of, parts_of
from napari_malaria.learning.autoencoder.convolutional_training import Networks
from napari_malaria.learning.autoencoder.stacked_training import Rbm, Standardised, unrolled
from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.learning.interpolation import K_VALUES
from napari_malaria.learning.lining_up import lined_up
from napari_malaria.methods.papers.crops import crops_of_cutouts


def spotted(row, column):
    rows, columns = np.mgrid[:50, :50]
    cell = np.where((np.hypot(rows - 24.5, columns - 24.5) < 25)[..., None], (210, 160, 170), 0)
    return np.where((np.hypot(rows - row, columns - column) < 2.6)[..., None], (150, 60, 140), cell).astype(np.uint8)


def spots_in(crop):
    """The centre, as (row, column), of each dark patch well inside the cell."""
    inside = np.hypot(*np.mgrid[:50, :50] - 24.5) < 22
    patches, count = ndimage.label((crop[..., 1] < 125) & inside)
    return np.array(ndimage.center_of_mass(patches > 0, patches, range(1, count + 1)))


def test_the_papers_one_has_its_layers_and_is_shown_as_it_decodes(cells):
    published = load_autoencoder(SHIPPED_AS_PUBLISHED)
    shapes = [weights.shape for weights, _ in published.layers]
    assert shapes == [(1500, 2500), (500, 1500), (30, 500), (500, 30), (1500, 500), (2500, 1500)]
    values = cells.pictures[0, ..., 0].ravel() / 255
    for number, (weights, bias) in enumerate(published.layers):
        values = weights @ values + bias if number == 2 else expit(weights @ values + bias)
    assert published.decode(published.encode(cells.pictures[:1])).ravel() == pytest.approx(255 * values, abs=0.6)


@pytest.mark.parametrize("place", [(12, 30), (36, 18), (24, 10)])
def test_lining_up_puts_the_parasite_on_the_right_and_the_parts_lose_nothing(place):
    crops = spotted(*place)[None]
    expected = [[24.5, 24.5 + np.hypot(*np.subtract(place, 24.5))]]
    assert spots_in(lined_up(crops)[0]) == pytest.approx(np.array(expected), abs=1.2)
    assert np.abs(crops_of(parts_of(crops)) - lined_up(crops).astype(int))[0, 9:-9, 9:-9].max() < 25


def test_on_the_straight_path_one_parasite_moves_from_its_place_in_a_to_that_in_b():
    strip = Mixer(np.stack([spotted(21, 24), spotted(24, 7)]), "feature-path")(0, 1, K_VALUES)
    spots = np.array([spots_in(crop) for crop in strip])
    assert spots.shape == (11, 1, 2)
    assert spots[:, 0, 1] == pytest.approx(np.linspace(28, 42, 11), abs=1.2)


@pytest.mark.parametrize("domain", ["feature-path", "spatial-lined-up"])
def test_for_training_lined_up_cells_are_turned_any_way_again(domain, rng):
    cells = np.stack([spotted(24, 10), spotted(10, 24)])
    batch = Augmenter(cells, np.ones(2), domain)(np.zeros(40, int), rng)[::2]
    for pictures in batch, Interpolations(Mixer(cells, domain)):
        spots = np.array([spots_in(picture)[0] for picture in pictures])
        assert len({tuple(quarter) for quarter in spots > 24.5}) == 4


def test_numpy_runs_the_networks_that_torch_trained(rng):
    ours, networks = load_autoencoder(), Networks()
    networks.load_state_dict({name: torch.tensor(values) for name, values in ours.weights.items()})
    for name, layers in NETWORKS.items():
        values = rng.normal(size=(2, 8, 8, layers[0].inputs)).astype(np.float32)
        expected = networks.through(name, torch.tensor(values).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        assert ours._through(name, values) == pytest.approx(expected.detach().numpy(), abs=1e-3)


@pytest.mark.parametrize("path", [SHIPPED, SHIPPED_AS_PUBLISHED])
def test_blank_pictures_and_specks_go_through(path):
    blanks = np.stack([np.zeros((50, 50, 3), np.uint8), np.full((50, 50, 3), 255, np.uint8)] * 2)
    blanks[2, 7, 7], blanks[3, 1:] = 90, 0
    features = load_autoencoder(path).encode(blanks)
    assert np.isfinite(features).all() and load_autoencoder(path).decode(features).shape[:3] == (4, 50, 50)


def test_the_classifiers_call_survives_on_unseen_patients(real_data):
    crops = crops_of_cutouts([cutout.pixels() for cutout in nih_cutouts(real_data, "test", disputed=True)[::10]])
    rebuilt = load_autoencoder().decode(load_autoencoder().encode(crops))
    before, after = (is_infected(cutout_classifier("default")(some)[0]) for some in (crops, rebuilt))
    assert (before == after).mean() > 0.95


def test_a_file_of_release_1_that_decodes_to_a_map_of_spots_is_still_drawn_as_a_cell(tmp_path):
    published = load_autoencoder(SHIPPED_AS_PUBLISHED)
    tensors = {name: np.zeros_like(values) for name, values in published.tensors().items()}
    cell = spotted(24, 24)
    spot_map = np.select([cell[..., 0] == 150, cell[..., 0] > 0], [0.9, 0.16], 1e-4)
    tensors["5.bias"] = logit(spot_map).ravel().astype(np.float32)
    save_file(tensors, tmp_path / "old.safetensors", {"kind": "autoencoder", "version": "1", "input": "emphasised"})
    old = load_autoencoder(tmp_path / "old.safetensors")
    drawn = old.decode(old.encode(cell[None]))[0, ..., 0]
    assert (drawn[0, 0], drawn[24, 10]) == (0, 204) and drawn[24, 24] < 170


@pytest.mark.parametrize("linear", [False, True])
def test_an_rbm_learns_its_patterns(linear):
    torch.manual_seed(0)
    patterns = (torch.rand(6, 40) < 0.3).float()
    rbm = Rbm(patterns.mean(0), 16, linear)
    errors = [rbm.learn(patterns[torch.randint(6, (32,))], momentum=0.9) for _ in range(200)]
    assert np.mean(errors[-10:]) < errors[0] / 4


def test_unrolling_and_folding_keep_the_function():
    torch.manual_seed(0)
    widths, examples = (12, 9, 6, 3, 6, 9, 12), torch.rand(200, 12)
    layers = [(torch.randn(widths[at + 1], widths[at]), torch.randn(widths[at + 1])) for at in range(6)]
    folded = [part.folded() for part in unrolled(layers, examples) if isinstance(part, Standardised)]
    for (weights, bias), (folded_weights, folded_bias) in zip(layers, folded, strict=True):
        assert folded_weights == pytest.approx(weights.numpy(), abs=0.02)
        assert folded_bias == pytest.approx(bias.numpy(), abs=0.02)


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ({}, "lacks kind"),
        ({"kind": "autoencoder", "version": "3"}, "newer"),
        ({"kind": "autoencoder", "version": "1"}, "0."),
        ({"kind": "autoencoder", "version": "2"}, "cell_encoder"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, card, cause):
    save_file({"0.weights": np.zeros(3, np.int8)}, tmp_path / "other.safetensors", card)
    with pytest.raises(InputError, match=f"other.safetensors.*{cause}"):
        load_autoencoder(tmp_path / "other.safetensors")


@settings(max_examples=25)
@given(st.integers(0, 3000), st.binary(max_size=20))
def test_a_cut_off_file_is_refused(tmp_path, kept, tail):
    with SHIPPED.open("rb") as file:
        (tmp_path / "cut.safetensors").write_bytes(file.read(kept) + tail)
    with pytest.raises(InputError, match=r"cut\.safetensors"):
        load_autoencoder(tmp_path / "cut.safetensors")
