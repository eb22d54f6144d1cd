import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from napari_malaria.errors import InputError
from napari_malaria.learning.autoencoder import SHIPPED, load_autoencoder
from napari_malaria.learning.autoencoder.training import Rbm, Standardised, unrolled
from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.methods.papers import lenet
from napari_malaria.methods.papers.crops import crops_of_cutouts


def test_the_shipped_one_has_the_papers_layers_and_is_small():
    shapes = [weights.shape for weights, _ in load_autoencoder().layers]
    assert shapes == [(1500, 2500), (500, 1500), (30, 500), (500, 30), (1500, 500), (2500, 1500)]
    assert SHIPPED.stat().st_size < 10_000_000


@pytest.mark.parametrize("place", [(15, 30), (34, 18), (25, 25)])
def test_a_reconstruction_shows_the_parasite_where_it_was(place):
    rows, columns = np.mgrid[:50, :50]
    inside = np.hypot(rows - 24.5, columns - 24.5) < 18
    clean = np.where(np.hypot(rows - 24.5, columns - 24.5) < 24, 200, 0).astype(np.uint8)
    infected = np.where(np.hypot(rows - place[0], columns - place[1]) < 3, 160, clean).astype(np.uint8)
    with_spot, without = np.where(inside, load_autoencoder().reconstruct(np.stack([infected, clean])), 255)
    assert np.hypot(*np.subtract(np.unravel_index(with_spot.argmin(), (50, 50)), place)) < 3.5
    assert with_spot.min() < 170
    assert without.min() > 180


def test_blank_pictures_go_through():
    blanks = np.stack([np.zeros((50, 50), np.uint8), np.full((50, 50), 255, np.uint8)])
    assert np.isfinite(load_autoencoder().encode(blanks)).all()
    assert load_autoencoder().reconstruct(blanks).shape == blanks.shape


def test_the_classifiers_call_survives_on_unseen_patients(real_data):
    crops = crops_of_cutouts([cutout.pixels() for cutout in nih_cutouts(real_data, "test", disputed=True)[::5]])
    rebuilt = load_autoencoder().reconstruct(crops[..., 0])[..., None].repeat(3, axis=3)
    before, after = (lenet.score_crops(some, lenet.SHIPPED["red"]) >= 0.5 for some in (crops, rebuilt))
    assert (before == after).mean() > 0.88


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
        ({"kind": "autoencoder", "version": "2"}, "newer"),
        ({"kind": "autoencoder", "version": "1"}, "0."),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, card, cause):
    save_file({"0.weights": np.zeros(3, np.int8)}, tmp_path / "other.safetensors", card)
    with pytest.raises(InputError, match=f"other.safetensors.*{cause}"):
        load_autoencoder(tmp_path / "other.safetensors")


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 3000), st.binary(max_size=20))
def test_a_cut_off_file_is_refused(tmp_path, kept, tail):
    with SHIPPED.open("rb") as file:
        (tmp_path / "cut.safetensors").write_bytes(file.read(kept) + tail)
    with pytest.raises(InputError, match=r"cut\.safetensors"):
        load_autoencoder(tmp_path / "cut.safetensors")
