import numpy as np
import pytest
import torch

from napari_malaria.cells.table import radii_in_mask
from napari_malaria.learning.recipes.thin.photographs import photographs
from napari_malaria.learning.recipes.thin.replay import Replay, turned, turned_radii
from napari_malaria.methods.thin.crops import DETAIL_SIDE

DOWN, ACROSS = np.indices((DETAIL_SIDE, DETAIL_SIDE)) + 0.5 - DETAIL_SIDE / 2


def radii_of(mask):
    middle = np.array([DETAIL_SIDE / 2])
    return torch.tensor(radii_in_mask(np.asarray(mask, np.int32), np.array([1]), middle, middle, middle - 1)).float()


@pytest.mark.parametrize("way", range(8))
def test_an_outline_turns_with_its_picture(way):
    lopsided = np.hypot((ACROSS - 8) / 1.2, DOWN - 3) < 16
    seen = radii_of(turned(torch.from_numpy(lopsided)[None], way)[0])
    assert (turned_radii(radii_of(lopsided), way) - seen).abs().max() < 1.5


def test_a_replay_forgets_its_oldest_examples_and_draws_by_weight():
    replay, rng = Replay(4), np.random.default_rng(0)
    replay.add([np.arange(3)])
    assert set(replay.draw(100, rng)[1][0].tolist()) == {0, 1, 2}
    replay.add([np.arange(3, 6)], weight=9)
    drawn = np.bincount(replay.draw(2800, rng)[1][0].cpu())
    assert drawn == pytest.approx([0, 0, 100, 900, 900, 900], rel=0.25)


def test_under_any_camera_a_cell_keeps_its_place_and_its_stain_map_finds_it_dense():
    haemoglobin = torch.tensor([0.2, 0.45, 0.3]).expand(200, 3)
    density = torch.from_numpy(np.hypot(ACROSS, DOWN) < 21)[..., None] * haemoglobin[:, None, None]
    detail, coarse, maps = photographs(density, haemoglobin, np.random.default_rng(0))
    assert detail[:, 2, 2].float().std(0).min() > 15
    for crops in detail, coarse:
        stain = torch.einsum("nyxc,nc->nyx", crops.sqrt(), maps[:, 0, :3]) + maps[:, 0, 3, None, None]
        middle = len(stain[0]) // 2
        assert 0.4 < stain[:, middle, middle].median() < 0.8
        assert stain[:, 1, 1].median().abs() < 0.05
        assert (stain.mean(0) - stain.mean(0).flip(0, 1)).abs().max() < 0.06
