import cv2
import numpy as np
import pytest
import pyvips
import tifffile

from napari_malaria.slides import open_slide


@pytest.fixture(scope="session")
def pattern():
    """Smooth colours that differ everywhere, so that any shift shows and JPEG keeps them close."""

    def make(width=1000, height=700, seed=0):
        coarse = np.random.default_rng(seed).integers(40, 250, (height // 24 + 2, width // 24 + 2, 3), np.uint8)
        return cv2.resize(coarse, (width, height))

    return make


@pytest.fixture
def deepzoom(tmp_path):
    """Written by libvips, so that our reader is not merely held to our writer."""

    def write(pixels, name="slide", tile_size=254, overlap=1, suffix=".png[compression=1]", **options):
        image = pyvips.Image.new_from_array(pixels, interpretation="rgb16" if pixels.dtype == np.uint16 else "srgb")
        image.dzsave(str(tmp_path / name), tile_size=tile_size, overlap=overlap, suffix=suffix, **options)
        return tmp_path / f"{name}.dzi"

    return write


@pytest.fixture
def tiled_tiff(tmp_path):
    def write(pixels, name="slide.tiff", compression="jpeg", tile=128, **options):
        with tifffile.TiffWriter(tmp_path / name) as writer:
            for step in 1, 2, 4:
                layout = {"tile": (tile, tile), "subfiletype": int(step > 1), "metadata": None}
                writer.write(pixels[::step, ::step], compression=compression, **layout, **options)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def whole():
    """All of one level of a file's first picture."""

    def read(path, level=0):
        picture = open_slide(path).pictures[0]
        return picture.read(level, picture.levels[level].box)

    return read
