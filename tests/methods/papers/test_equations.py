"""The papers' formulas, against independent implementations of them."""

import colorsys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats
from scipy.spatial.distance import mahalanobis
from skimage.filters import threshold_otsu

from napari_malaria.methods.papers import hue
from napari_malaria.methods.papers.boundaries import laplacian, profile, sobel
from napari_malaria.methods.papers.otsu import otsu

LEVEL = st.integers(0, 255)
quick = settings(max_examples=60)


def correlated(count=4000):
    return np.random.default_rng(0).multivariate_normal([3, -1], [[4, 1.5], [1.5, 1]], count)


@quick
@given(LEVEL, LEVEL, LEVEL)
def test_hsi_is_equation_5_without_its_slips(r, g, b):
    h, s, i = hue.hsi(np.array([r, g, b], np.uint8))
    assert i == pytest.approx((r + g + b) / 3)
    if r == g == b:
        assert (h, s) == (0, 0)
        return
    theta = np.degrees(np.arccos(((r - g) + (r - b)) / 2 / np.sqrt((r - g) ** 2 + (r - b) * (g - b))))
    assert h == pytest.approx(theta if b <= g else 360 - theta, abs=1e-3)
    assert s == pytest.approx(1 - 3 * min(r, g, b) / (r + g + b), abs=1e-5)


def test_the_hue_plane_keeps_hue_and_joins_the_reds_on_both_sides_of_zero():
    colours = np.array([[[200, 100, 98], [200, 98, 100], [90, 40, 160]]], np.uint8)
    plane = hue.hue_plane(colours)
    assert hue.hue_and_saturation(plane) == pytest.approx(hue.hsi(colours + 8)[..., :2], abs=1e-3)
    assert np.ptp(hue.hsi(colours)[0, :2, 0]) > 350
    assert np.linalg.norm(plane[0, 0] - plane[0, 1]) < 0.03


def test_the_distance_is_equation_6():
    points = correlated()
    inverse = np.linalg.inv(np.cov(points.T))
    expected = [mahalanobis(point, points.mean(axis=0), inverse) ** 2 for point in points[:20]]
    assert hue.Cloud.of(points).squared_distance(points[:20]) == pytest.approx(expected, rel=1e-4)


def test_the_p_value_is_that_of_chi_square_and_the_ellipse_its_contour():
    assert hue.critical(0.01) == pytest.approx(9.21, abs=0.005)
    assert hue.critical(0.2) == pytest.approx(stats.chi2.isf(0.2, 2))
    cloud = hue.Cloud.of(points := correlated(40_000))
    assert (cloud.squared_distance(points) > 9.21).mean() == pytest.approx(0.01, abs=0.002)
    assert cloud.squared_distance(cloud.ellipse(9.21)) == pytest.approx(9.21)


def test_many_parasites_hide_each_other_only_from_the_published_fit():
    parasites = np.tile([3.0, 5.0], (440, 1))
    points = np.random.default_rng(0).permutation(np.vstack([correlated(), parasites]))
    assert hue.Cloud.of(points).squared_distance(parasites).max() < 9.21
    assert hue.Cloud.of_most(points).squared_distance(parasites).min() > 30


def test_the_size_filter_keeps_only_components_in_its_range():
    mask = np.zeros((20, 20), bool)
    mask[1, 1] = mask[5:8, 5:8] = mask[12:, 12:] = True
    assert np.array_equal(np.argwhere(hue.sized(mask, 2, 20)), np.argwhere(np.ones((3, 3))) + 5)


def test_the_manual_range_is_in_opencvs_hsv():
    colours = [(290, 0.4), (240, 0.4), (290, 0.1), (290, 0.9)]
    rgb = np.uint8([[np.multiply(colorsys.hsv_to_rgb(h / 360, s, 0.8), 255) for h, s in colours]])
    assert hue.in_hsv_range(rgb, (128, 180), (40, 180), (0, 255)).tolist() == [[True, False, False, False]]


def test_k_means_numbers_colours_from_the_rarest():
    picture = np.full((30, 30, 3), 240, np.uint8)
    picture[:12], picture[:3] = (200, 120, 140), (80, 20, 120)
    assert hue.clusters(picture, 3)[[0, 5, 20], 0].tolist() == [1, 2, 3]


def test_the_threshold_is_otsus():
    levels = np.random.default_rng(0).normal([[60], [170]], 25, (2, 3000)).clip(0, 255).astype(np.uint8)
    assert np.array_equal(otsu(levels), levels > threshold_otsu(levels))


def test_laplacian_and_sobel():
    picture = np.random.default_rng(0).random((12, 12), np.float32)
    assert laplacian(picture) == pytest.approx(ndimage.laplace(picture, mode="mirror"), abs=1e-5)
    slopes = (ndimage.sobel(picture, axis, mode="mirror") for axis in (0, 1))
    assert sobel(picture) == pytest.approx(np.hypot(*slopes) / 4, abs=1e-5)


def test_a_profile_reads_pixels_at_their_centres_and_nothing_outside():
    ramp = np.tile(np.arange(10.0), (5, 1))
    assert profile(ramp, (2.5, 1.5), (5.5, 1.5)) == pytest.approx(np.arange(2, 5.5, 0.5))
    assert np.isnan(profile(ramp, (8, 2), (14, 2))[-1])
