import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from napari_malaria.geometry import Box, LeftOut
from napari_malaria.progress import Cancelled
from napari_malaria.slides import open_slide, slide_from_array
from napari_malaria.slides.pixels import halved
from napari_malaria.slides.writing import write_deepzoom


@settings(max_examples=20)
@given(st.integers(1, 150), st.integers(1, 1300), st.integers(40, 600), st.integers(0, 9))
def test_every_level_survives_the_round_trip(tmp_path, width, height, tile_size, overlap):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    source = slide_from_array(pixels, microns_per_pixel=0.125).pictures[0]
    write_deepzoom(source, tmp_path / "copy.dzi", tile_size=tile_size, overlap=overlap, format="png")
    picture = open_slide(tmp_path / "copy.dzi").pictures[0]
    assert picture.microns_per_pixel == 0.125
    for index, level in enumerate(picture.levels):
        assert np.array_equal(picture.read(index, level.box).pixels, pixels)
        pixels = halved(pixels)


def test_the_tiles_are_those_that_libvips_writes(pattern, deepzoom, tmp_path):
    deepzoom(pattern(509, 300), "theirs")
    write_deepzoom(slide_from_array(pattern(509, 300)).pictures[0], tmp_path / "ours.dzi", format="png")
    ours, theirs = (
        {tile.parts[-2:]: Image.open(tile).size for tile in tmp_path.glob(f"{name}_files/*/*.png")}
        for name in ("ours", "theirs")
    )
    assert ours == theirs


def test_a_gap_stays_a_gap(pattern, deepzoom, whole, tmp_path):
    source = deepzoom(pattern())
    (tmp_path / "slide_files/10/1_1.png").write_bytes(b"damaged")
    gaps = write_deepzoom(open_slide(source).pictures[0], tmp_path / "copy.dzi")
    assert gaps == [LeftOut(Box(254, 254, 508, 508), "unreadable")]
    assert whole(tmp_path / "copy.dzi").gaps == (LeftOut(gaps[0].box, "absent"),)


def test_a_write_that_is_stopped_leaves_the_old_pyramid_whole(pattern, deepzoom, whole, tmp_path):
    path = deepzoom(pattern())
    before = sorted(tmp_path.iterdir())

    def stop(done, total):
        if done:
            raise Cancelled

    with pytest.raises(Cancelled):
        write_deepzoom(slide_from_array(pattern(seed=1)).pictures[0], path, progress=stop)
    assert sorted(tmp_path.iterdir()) == before
    assert np.array_equal(whole(path).pixels, pattern())
