import tracemalloc

import dask.array as da
import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_malaria.slides.formats import deepzoom
from napari_malaria.slides.formats.deepzoom import Descriptor
from napari_malaria.viewer.reader import napari_get_reader

PIXELS = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)


@pytest.fixture
def sparse(tmp_path):
    """A pyramid with one tile in each level."""

    def write(width, height, name="slide.dzi"):
        about = Descriptor(width, height, 254, 0, "png")
        for number, level in enumerate(reversed(about.levels)):
            (folder := tmp_path / "slide_files" / str(number)).mkdir(parents=True)
            Image.new("RGB", (min(level.width, 254), min(level.height, 254)), "purple").save(folder / "0_0.png")
        (tmp_path / name).write_text(about.xml())
        return tmp_path / name

    return write


@pytest.fixture
def tiles_read(monkeypatch):
    tiles, read = [], deepzoom.DeepZoom.fetch
    monkeypatch.setattr(deepzoom.DeepZoom, "fetch", lambda self, *args: tiles.append(args[0]) or read(self, *args))
    return tiles


@pytest.mark.parametrize("name", ["slide.dzi", "slide.DZI", "slide.Xml"])
def test_a_huge_slide_is_ours_and_only_its_overview_is_read(viewer, sparse, tiles_read, name):
    (layer,) = viewer.open(sparse(100_000, 100_000, name), plugin=None)
    assert all(isinstance(level, da.Array) and level.dtype == np.uint8 for level in layer.data)
    assert layer.rgb and layer.data[0].shape == (100_000, 100_000, 3)
    assert 0 < len(set(tiles_read)) < 40
    assert min(tile.level for tile in tiles_read) >= 6


def test_opening_takes_little_memory(sparse):
    path = sparse(316_000, 316_000)
    tracemalloc.start()
    napari_get_reader(path)(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20


@pytest.mark.parametrize("width, height", [(1, 1), (200, 100), (4000, 3), (3000, 70_000)])
def test_any_shape_is_drawn_from_few_tiles(viewer, sparse, tiles_read, width, height):
    (layer,) = viewer.open(sparse(width, height), plugin="napari-malaria")
    viewer.window.show()
    viewer.reset_view()
    viewer.screenshot(flash=False)
    viewer.window.main_menu.window().hide()
    assert max(layer.data[layer.data_level].shape) <= 4096
    assert 0 < len(set(tiles_read)) < 40


def test_the_layer_has_the_files_scale_and_invents_none(viewer, tmp_path):
    tifffile.imwrite(tmp_path / "known.tif", PIXELS, resolution=(40000, 40000), resolutionunit="centimeter")
    tifffile.imwrite(tmp_path / "unknown.tif", PIXELS)
    known, unknown = (viewer.open(path, plugin="napari-malaria")[0] for path in sorted(tmp_path.iterdir()))
    assert (tuple(known.scale), str(known.units[0])) == ((0.25, 0.25), "micrometer")
    assert (tuple(unknown.scale), str(unknown.units[0])) == ((1, 1), "pixel")


def test_ordinary_images_open_as_they_do_without_us(viewer, tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "holiday.png")
    (layer,) = viewer.open(path)
    assert layer.source.reader_plugin == "napari" and not layer.multiscale
    (ours,) = viewer.open(path, plugin="napari-malaria")
    assert np.array_equal(ours.data[0].compute(), layer.data)


def test_what_is_plainly_not_a_slide_is_declined(tmp_path):
    (tmp_path / "marks.xml").write_text("<Annotations/>")
    for name in "a.png", "b.png":
        Image.fromarray(PIXELS).save(tmp_path / name)
    assert napari_get_reader(str(tmp_path / "marks.xml")) is None
    assert napari_get_reader([str(tmp_path / "a.png"), str(tmp_path / "b.png")]) is None
