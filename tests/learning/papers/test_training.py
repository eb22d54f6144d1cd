import numpy as np
import pytest
import torch

from napari_malaria import InputError, analyze
from napari_malaria.learning.loop import Schedule, Validation, fit
from napari_malaria.learning.papers.lenet import Labelled, save_lenet, train_lenet, validated
from napari_malaria.learning.papers.unet import adapt_unet
from napari_malaria.learning.recipes.compare_papers import (
    best_f_score,
    boundary_scores,
    tallies,
    thin_edges,
)
from napari_malaria.learning.recipes.papers import jittered
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.papers.lenet import score_crops
from napari_malaria.methods.papers.otsu import seams
from napari_malaria.methods.papers.unet_hue import UnetHue
from napari_malaria.progress import Cancelled
from napari_malaria.slides import slide_from_array


@pytest.fixture(scope="module")
def smear():
    return simulate(640, 480, diameter=48, seed=1, with_mask=True)


@pytest.fixture(scope="module")
def spotted():
    crops, infected = np.zeros((40, 50, 50, 3), np.uint8), np.arange(40) % 2 == 0
    crops[:, 5:45, 5:45] = np.random.default_rng(0).normal(180, 4, (40, 40, 40, 3))
    crops[infected, 20:28, 20:28] = (60, 40, 120)
    return Labelled(crops, infected)


def stop_at(step):
    def progress(done, total):
        if done == step:
            raise Cancelled

    return progress


@pytest.mark.parametrize("channels", ["rgb", "red"])
def test_lenet_learns_and_its_file_scores_the_same(spotted, channels, tmp_path):
    network, _ = train_lenet(lambda random: spotted.draw(random, 16), None, Schedule(40), start=channels)
    assert validated(network, spotted).accuracy == 1
    save_lenet(network, tmp_path / "own.onnx", {})
    assert score_crops(spotted.crops, tmp_path / "own.onnx") == pytest.approx(network.scores(spotted.crops), abs=0.05)


def test_the_seed_decides_the_run(spotted):
    first, again, other = (train_lenet(spotted.draw, None, Schedule(2, seed=seed))[1] for seed in (1, 1, 2))
    assert first == again != other


def test_stops_early_on_the_best_weights():
    network, weights, losses, seen = torch.nn.Linear(1, 1), [], iter([3, 1, 2, 2, 0]), []

    def validate():
        weights.append(network.bias.item())
        return Validation(next(losses))

    schedule = Schedule(100, check_every=2, patience=2)
    history = fit(network, lambda _: network.bias.sum(), schedule, validate=validate, on_step=seen.append)
    assert len(history) == 8 and seen == history
    assert network.bias.item() == weights[1] != weights[-1]


def test_jitter_keeps_the_black_pure_and_the_cell_lit(spotted):
    random = np.random.default_rng(0)
    for _ in range(20):
        crop = jittered(spotted.crops[0], random)
        assert not crop[0, 0].any() and crop[crop.any(axis=2)].min() >= 1
        assert np.median(crop[crop.any(axis=2)]) > 150


def test_an_adapted_unet_is_another_that_finds_the_same_cells(smear, tmp_path):
    slide, steps = slide_from_array(smear.image), []
    adapt_unet(slide, 48, tmp_path / "adapted.onnx", 1, steps.append)
    adapted = UnetHue(model=tmp_path / "adapted.onnx")
    counts = [len(analyze(slide, method=method, cell_diameter=48).cells) for method in (UnetHue(), adapted)]
    assert len(steps) == 15 and adapted.version() != UnetHue().version()
    assert counts[1] == pytest.approx(counts[0], rel=0.08)


def test_adapting_writes_nothing_if_cancelled_or_given_no_cells(smear, tmp_path):
    with pytest.raises(Cancelled):
        adapt_unet(slide_from_array(smear.image), 48, tmp_path / "a.onnx", 1, progress=stop_at(2))
    with pytest.raises(InputError, match="too few red cells"):
        adapt_unet(slide_from_array(np.full((99, 99, 3), 230, np.uint8)), 48, tmp_path / "a.onnx", 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("shift", "score"), [(0, 1), (2, 1), (3, 0)])
def test_a_boundary_counts_within_a_twentieth_of_a_cell(shift, score):
    mask = np.tile(np.arange(40) < 20, (9, 1))
    found = thin_edges(np.tile(19.5 + shift - np.arange(40, dtype=np.float32), (9, 1)), signed=True)
    assert best_f_score(tallies(found, mask)) == score


def test_the_unet_outlines_cells_better_than_the_operators(smear):
    scores = boundary_scores([(smear.image, (smear.mask > 0) & ~seams(smear.mask), 48)])
    assert max(scores, key=scores.get) == "U-Net"
