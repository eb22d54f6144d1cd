from itertools import combinations

import numpy as np
import pytest
from skimage.color import deltaE_ciede2000, rgb2lab

from napari_malaria.cells import Label
from napari_malaria.cells.labels import COLOURS

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "usual": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("vision", VISION)
def test_every_two_labels_can_be_told_apart(vision):
    linear = (np.array([COLOURS[label] for label in Label]) / 255) ** 2.2
    seen = dict(zip(Label, rgb2lab((linear @ np.transpose(VISION[vision])).clip(0, 1) ** (1 / 2.2)), strict=True))
    distances = {(a.key, b.key): float(deltaE_ciede2000(seen[a], seen[b])) for a, b in combinations(Label, 2)}
    del distances["ring", "parasite"]  # one thing, on two kinds of film
    assert {pair: distance for pair, distance in distances.items() if distance < 12} == {}
