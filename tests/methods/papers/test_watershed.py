import cv2
import numpy as np
import pytest
from skimage import segmentation

from napari_malaria.methods.papers.watershed import watershed


@pytest.mark.parametrize("seed", range(4))
def test_hills_go_to_the_seeds_that_flooding_gives_them(seed):
    random = np.random.default_rng(seed)
    height = cv2.GaussianBlur(random.random((90, 120), np.float32), (0, 0), 3)
    mask = height > np.quantile(height, 0.35)
    # A third of the hills have a seed, so the rest must join one, and some islands have none.
    tops = np.flatnonzero((height == cv2.dilate(height, np.ones((3, 3)))) & mask)[::3]
    seeds = np.zeros(mask.shape, np.int32)
    seeds.put(tops, np.arange(len(tops)) + 1)
    ours, flooded = watershed(height, seeds, mask), segmentation.watershed(-height, seeds, mask=mask)[mask]
    assert np.array_equal(ours == 0, flooded == 0)
    assert (ours == flooded).mean() > 0.95


def test_a_plateau_is_crossed_and_a_corner_is_not():
    mask = np.array([[1, 1, 1, 0], [0, 0, 0, 1]], bool)
    seeds = np.array([[7, 0, 0, 0], [0, 0, 0, 0]], np.int32)
    assert watershed(np.ones(mask.shape, np.float32), seeds, mask).tolist() == [7, 7, 7, 0]
