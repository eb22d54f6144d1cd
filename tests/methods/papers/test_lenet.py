import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest

from napari_malaria import InputError
from napari_malaria.cells import Cells, is_infected, is_red
from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.learning.loop import save_state
from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.papers.crops import crops_of_cells, crops_of_cutouts
from napari_malaria.methods.papers.lenet import SHIPPED, score_crops, score_cutouts
from napari_malaria.methods.papers.lenet_network import LeNet5
from napari_malaria.methods.papers.otsu_lenet import OtsuLenet, rescored


@pytest.fixture(scope="module")
def crops(smear):
    return crops_of_cells(smear.image, smear.cells)


def test_a_cut_out_and_the_same_cell_in_its_picture_give_the_same_crop():
    y, x = np.mgrid[:200, :300]
    picture = np.dstack([x // 2 + 60, y + 30, np.full_like(x, 128)]).astype(np.uint8)
    cutout = picture * cv2.circle(np.zeros((200, 300), np.uint8), (180, 90), 40, 1, -1)[..., None]
    alone, in_place = crops_of_cutouts([cutout])[0], crops_of_cells(picture, Cells.at(180.5, 90.5, 40.5))[0]
    assert alone.shape == (50, 50, 3) and not alone[0, 0].any() and not in_place[0, 0].any()
    assert np.abs(alone.astype(int) - in_place)[12:38, 12:38].max() <= 1


def test_odd_cut_outs_get_a_score_and_black_is_not_infected():
    scores = score_cutouts([np.zeros((9, 9, 3), np.uint8), np.full((1, 400, 3), 200, np.uint8)])
    assert np.isfinite(scores).all() and scores[0] < 0.5
    assert not len(score_cutouts([]))


def test_the_published_network_sees_the_red_channel_alone(crops):
    other = crops.copy()
    other[..., 1] //= 2
    other[:, 20:25, 20:25, 2] = 255
    assert np.array_equal(score_crops(crops, SHIPPED["red"]), score_crops(other, SHIPPED["red"]))
    assert not np.allclose(score_crops(crops), score_crops(other), atol=0.01)


def test_the_colour_of_the_lamp_changes_no_score(crops):
    assert score_crops(np.rint(crops * [0.9, 0.7, 0.8]).astype(np.uint8)) == pytest.approx(score_crops(crops), abs=0.15)


def test_the_shipped_onnx_and_safetensors_are_one_network(crops):
    assert score_crops(crops, WEIGHTS / "lenet5.safetensors") == pytest.approx(score_crops(crops), abs=1e-3)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["weights.pt", "weights.onnx", "weights.safetensors"])
def test_a_pickle_is_refused_and_never_run(crops, tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with pytest.raises(InputError, match=name):
        score_crops(crops, tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["unet.onnx", "unet.safetensors", "missing.onnx"])
def test_other_networks_are_refused(crops, name):
    with pytest.raises(InputError, match=name):
        score_crops(crops, WEIGHTS / name)


def test_judges_the_cells_of_any_segmentation(smear, slide):
    truth = smear.cells
    judged = rescored(slide, truth, smear.diameter, OtsuLenet())
    red = is_red(truth.label)
    assert np.array_equal(judged.label[~red], truth.label[~red])
    assert (is_infected(judged.label) == is_infected(truth.label)).mean() > 0.95
    assert not len(rescored(slide, Cells.empty(), smear.diameter, OtsuLenet()))


def test_accuracy_on_real_cut_outs(real_data):
    files = nih_cutouts(real_data, "test")
    called = score_cutouts([file.pixels() for file in files]) >= 0.5
    assert (called == [file.infected for file in files]).mean() >= 0.98


def test_the_published_network_has_two_dense_layers_and_no_relu_or_max_pooling():
    kinds = [type(layer).__name__ for layer in LeNet5("red").layers]
    assert kinds == [*["Conv2d", "Tanh", "Subsampling"] * 2, "Flatten", "Linear", "Tanh", "Linear"]


@pytest.mark.parametrize("modern", [False, True])
def test_red_channel_weights_open_with_the_published_layers_and_with_those_of_release_1(crops, tmp_path, modern):
    network = LeNet5("red", modern)
    save_state(network, tmp_path / "own.safetensors")
    assert score_crops(crops, tmp_path / "own.safetensors") == pytest.approx(network.scores(crops))
