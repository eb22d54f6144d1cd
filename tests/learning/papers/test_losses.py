"""The U-Net and its loss, against the paper."""

import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity

from napari_malaria.learning.papers.unet import UNet, hybrid_loss, rms_loss, ssim_loss

RANDOM = np.random.default_rng(0)
PICTURES = RANDOM.random((3, 1, 32, 48), np.float32)
OUTPUTS = (PICTURES * 0.6 + RANDOM.random((3, 2, 32, 48), np.float32) * 0.3).astype(np.float32)
BINARISED = (PICTURES > 0.7).astype(np.float32)


def equation_2():
    def slopes(picture):
        return np.stack([np.diff(picture, axis=1)[:-1], np.diff(picture, axis=0)[:, :-1]])

    wang = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": 0}
    pairs = zip(OUTPUTS[:, 0], PICTURES[:, 0], strict=True)
    return 1 - np.mean([structural_similarity(slopes(a), slopes(b), **wang) for a, b in pairs])


def equation_3():
    return np.mean([(a.std() - b.std()) ** 2 for a, b in zip(OUTPUTS[:, 1], BINARISED, strict=True)])


def test_the_loss_is_equations_1_to_4():
    outputs, pictures, binarised = map(torch.from_numpy, (OUTPUTS, PICTURES, BINARISED))
    assert ssim_loss(outputs[:, :1], pictures).item() == pytest.approx(equation_2(), abs=1e-4)
    assert rms_loss(outputs[:, 1:], binarised).item() == pytest.approx(equation_3(), abs=1e-6)
    assert hybrid_loss(outputs, pictures, binarised).item() == pytest.approx(equation_2() + equation_3(), abs=1e-4)


def test_the_contrast_loss_does_not_say_where_the_contrast_lies():
    binarised = torch.from_numpy(BINARISED)
    assert rms_loss(1 - binarised.flip(-1), binarised).item() == pytest.approx(0, abs=1e-9)


def test_four_blocks_each_way_with_batch_normalisation_dropout_and_two_outputs():
    network = UNet().eval()
    kinds = [type(module) for module in network.modules()]
    assert kinds.count(torch.nn.BatchNorm2d) == 2 * (4 + 1 + 4) == kinds.count(torch.nn.Conv2d) - 1
    assert (kinds.count(torch.nn.ConvTranspose2d), kinds.count(torch.nn.Dropout)) == (4, 1)
    assert network(torch.from_numpy(PICTURES)).shape == (3, 2, 32, 48)
