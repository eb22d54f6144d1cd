import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import napari_malaria
from napari_malaria.errors import InputError
from napari_malaria.learning.augmentation.export import export_augmented
from napari_malaria.learning.augmentation.mixing import CHANGES, Augmenter, Change, Interpolations, Mixer
from napari_malaria.learning.autoencoder import SHIPPED, SHIPPED_AS_PUBLISHED, load_autoencoder
from napari_malaria.learning.dataset import load_cells
from napari_malaria.learning.interpolation import K_VALUES, interpolate
from napari_malaria.progress import Cancelled

pictures = arrays(np.uint8, (4, 4, 3))


@settings(max_examples=30)
@given(pictures, pictures, st.floats(0, 1))
def test_equation_1(a, b, k):
    low, high = np.minimum(a, b).astype(float), np.maximum(a, b).astype(float)
    assert napari_malaria.interpolate(a, b, k) == pytest.approx(low + k * (high - low), abs=1e-3)
    assert np.array_equal(interpolate(a, b, k), interpolate(b, a, k))
    assert np.array_equal(interpolate(a, b, 0), low)
    assert np.array_equal(interpolate(a, b, 1), high)


@pytest.mark.parametrize(("b", "k"), [([1, 2, 3], 0.5), ([1, 2], 1.1), ([1, 2], -0.1), ([1, 2], np.nan)])
def test_unlike_shapes_and_a_wild_k_are_refused(b, k):
    with pytest.raises(InputError):
        interpolate([3, 4], b, k)


@pytest.mark.parametrize("path", [SHIPPED, SHIPPED_AS_PUBLISHED])
def test_equation_2_is_equation_1_on_the_features(cells, path):
    autoencoder = load_autoencoder(path)
    first, second = autoencoder.encode(cells.pictures[:2])
    low, high = np.minimum(first, second), np.maximum(first, second)
    expected = autoencoder.decode((low + 0.3 * (high - low))[None])
    assert Mixer(cells.pictures[:2], "feature", autoencoder)(0, 1, 0.3).astype(int) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 7])
def test_the_sequence_holds_every_pair_at_every_k_once(cells, count):
    pairs = Interpolations(Mixer(cells.pictures[:count], "spatial"))
    expected = [(*pair, k) for pair in itertools.combinations(range(count), 2) for k in K_VALUES]
    assert len(pairs) == 11 * count * (count - 1) // 2
    assert sorted(map(pairs.parents, range(len(pairs)))) == expected
    with pytest.raises(IndexError):
        pairs[len(pairs)]


def test_the_sequence_is_lazy_and_seeded(cells):
    many = np.broadcast_to(cells.pictures[:1], (100_000, 50, 50, 3))
    tracemalloc.start()
    first, again, other = (Interpolations(Mixer(many, "spatial"), seed=seed) for seed in (1, 1, 2))
    assert first[-1].shape == next(iter(first)).shape == (50, 50, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(first) == 54_999_450_000
    assert peak < 2_000_000
    assert first.parents(5) == again.parents(5) != other.parents(5)


def test_each_classic_change_does_what_it_says():
    dot = np.zeros((50, 50, 3), np.uint8)
    dot[9:11, 24:26] = 100

    def place(change):
        return np.argwhere(change.applied(dot)[..., 1] > 40).mean(axis=0).round(0).tolist()

    assert np.array_equal(Change().applied(dot), dot)
    assert np.array_equal(Change(degrees=90).applied(dot), np.rot90(dot))
    assert np.array_equal(Change(degrees=90, flip=True).applied(dot), np.rot90(dot)[:, ::-1])
    assert np.array_equal(Change(shift=(0.1, 0)).applied(dot), np.roll(dot, 5, axis=1))
    assert place(Change(zoom=1.2))[0] == 6
    assert Change(gains=(1.1, 1, 0.9)).applied(dot)[9, 24].tolist() == [110, 100, 90]
    assert not any(
        np.array_equal(*(Change.single(name, end).applied(dot[:, ::-1] + np.roll(dot, 9, 1)) for end in (0.2, 1)))
        for name in CHANGES
    )


def test_training_batches_mix_only_within_a_label(rng):
    levels = np.array([10, 20, 200, 210], np.uint8)
    flat = np.tile(levels[:, None, None, None], (1, 4, 4, 3))
    batch = Augmenter(flat, np.array([1, 1, 2, 2]), "spatial", ks=(0.5,))(np.tile([0, 0, 3, 3], 20), rng)
    assert set(batch[:, 0, 0, 0]) == {10, 15, 205, 210}


def test_an_export_names_each_pictures_parents_and_k(cells, tmp_path):
    assert export_augmented(cells, tmp_path / "out", count=60, ks=(0.2, 0.7)) == 60
    manifest, row_of = pd.read_csv(tmp_path / "out/manifest.csv"), {name: row for row, name in enumerate(cells.names)}
    assert set(manifest.k) == {0.2, 0.7}
    for child in manifest.itertuples():
        first, second = row_of[child.parent_a], row_of[child.parent_b]
        expected = interpolate(cells.pictures[first], cells.pictures[second], child.k)
        assert np.abs(np.asarray(Image.open(tmp_path / "out" / child.file)) - expected).max() < 0.51
        assert cells.labels[first] == cells.labels[second]
    kin = manifest.melt("patient", ["parent_a", "parent_b"])
    assert kin.groupby(kin.value.str[:2]).patient.nunique().max() == 1
    assert len(set(load_cells([tmp_path / "out"]).patients)) == 5


@pytest.mark.parametrize("augmentation", ["classic", "spatial-lined-up", "feature", "feature-path", "cross-fade"])
def test_the_other_augmentations_export_too(cells, tmp_path, augmentation):
    assert (
        export_augmented(cells, tmp_path, augmentation, count=12, colour=False)
        == len(list(tmp_path.glob("*/*.png")))
        == 12
    )


def test_an_export_harms_no_folder_and_leaves_nothing_when_cancelled(cells, tmp_path):
    def cancel(done, total):
        if done == 3:
            raise Cancelled

    with pytest.raises(Cancelled):
        export_augmented(cells, tmp_path / "out", progress=cancel)
    assert not list(tmp_path.iterdir())
    (tmp_path / "mine.txt").write_text("kept")
    with pytest.raises(InputError, match="already holds"):
        export_augmented(cells, tmp_path)
