"""Phones', cameras' and scanners' files give the pixels that they mean, and name what they lack."""

import json
import shutil
import zlib
from pathlib import Path

import cv2
import numpy as np
import openslide
import pytest
import tifffile
import zarr
from PIL import Image

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.review.exchange.exporting import export_items
from napari_malaria.review.exchange.importing import read_marks
from napari_malaria.review.marks import Mark
from napari_malaria.slides import open_slide

HEIC = Path(__file__).with_name("turned.heic")  # `pattern(96, 64)`, which the phone says to turn clockwise


def error(pixels, expected):
    return np.abs(pixels.astype(int) - expected).mean()


def write_zarr(group, data, axes="cyx", chunks=None, fill_value=0, **attributes):
    group = group if isinstance(group, zarr.Group) else zarr.open_group(group, mode="w", zarr_format=2)
    group.create_array("0", shape=data.shape, dtype=data.dtype, chunks=chunks or data.shape, fill_value=fill_value)
    group["0"][:] = data
    group.attrs.update({"multiscales": [{"axes": list(axes), "datasets": [{"path": "0"}]}], **attributes})


def test_a_picture_is_known_by_its_content(pattern, whole, tmp_path):
    Image.fromarray(pattern(96, 64)).save(tmp_path / "jpeg.HEIC", "JPEG", quality=95)
    assert error(whole(tmp_path / "jpeg.HEIC").pixels, pattern(96, 64)) < 3
    for path in HEIC, shutil.copy(HEIC, tmp_path / "heic.jpg"):
        assert error(whole(path).pixels, np.rot90(pattern(96, 64), -1)) < 3
    (tmp_path / "cut.heic").write_bytes(HEIC.read_bytes()[:900])
    with pytest.raises(InputError, match=r"cut\.heic: the file is damaged"):
        open_slide(tmp_path / "cut.heic")


def test_jpeg_tiffs_with_separate_colours_or_one(pattern, whole, tmp_path):
    pixels, options = pattern(300, 200), {"compression": "jpeg", "tile": (128, 128)}
    tifffile.imwrite(
        tmp_path / "planar.tif", np.moveaxis(pixels, 2, 0), planarconfig="separate", photometric="rgb", **options
    )
    tifffile.imwrite(tmp_path / "grey.tif", pixels[..., 0], **options)
    assert error(whole(tmp_path / "planar.tif").pixels, pixels) < 2
    assert error(whole(tmp_path / "grey.tif").pixels, pixels[..., :1]) < 2


def test_lossless_ycbcr(pattern, whole, tmp_path):
    image = Image.fromarray(pixels := pattern(300, 200)).convert("YCbCr")
    image.save(tmp_path / "full.tif", compression="tiff_lzw")
    assert error(whole(tmp_path / "full.tif").pixels, pixels) < 1.5

    samples = np.asarray(image)
    luma = samples[..., 0].reshape(100, 2, 150, 2).swapaxes(1, 2).reshape(100, 150, 4)
    blocks = np.dstack([luma, cv2.resize(samples, (150, 100), interpolation=cv2.INTER_AREA)[..., 1:]])
    strips = (zlib.compress(blocks[row : row + 16].tobytes()) for row in range(0, 100, 16))
    layout = {"shape": pixels.shape, "dtype": np.uint8, "rowsperstrip": 32, "subsampling": (1, 1)}
    tifffile.imwrite(path := tmp_path / "subsampled.tif", strips, photometric="ycbcr", compression="zlib", **layout)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["YCbCrSubSampling"].overwrite((2, 2))
    assert error(whole(path).pixels, np.asarray(Image.open(path).convert("RGB"))) < 1  # libtiff's reading
    assert error(whole(path).pixels, pixels) < 3


@pytest.mark.parametrize("by_colour", [True, False], ids=["colours", "names"])
def test_channels_are_put_in_order(pattern, whole, tmp_path, by_colour):
    stored = np.moveaxis(pattern(64, 48), 2, 0)[[2, 0, 1]]
    names = ["a", "b", "c"] if by_colour else ["Blue", "Red", "Green"]
    ome = {"Name": names} | ({"Color": [65535, -16776961, 16711935]} if by_colour else {})
    tifffile.imwrite(tmp_path / "a.ome.tif", stored, photometric="minisblack", metadata={"axes": "CYX", "Channel": ome})
    colours = ["0000FF", "FF0000", "00FF00"] if by_colour else ["FFFFFF"] * 3
    channels = [{"label": name, "color": colour} for name, colour in zip(names, colours, strict=True)]
    write_zarr(tmp_path / "a.zarr", stored, omero={"channels": channels})
    for name in "a.ome.tif", "a.zarr":
        assert np.array_equal(whole(tmp_path / name).pixels, pattern(64, 48))
    write_zarr(tmp_path / "unnamed.zarr", stored)
    assert open_slide(tmp_path / "a.zarr").fingerprint == open_slide(tmp_path / "unnamed.zarr").fingerprint


@pytest.mark.parametrize("kind", ["ZYXS", "CZYX", "pages", "zarr"])
def test_a_focus_stack_opens_on_its_sharp_plane_and_has_the_others(pattern, tmp_path, kind):
    sharp = pattern(300, 200)
    sharp[::20] //= 2
    planes = np.stack([cv2.GaussianBlur(sharp, (0, 0), blur) for blur in (4, 1.5, 0.1, 2)])
    planes[0] = (planes[0] + np.random.default_rng(0).normal(0, 3, sharp.shape)).clip(0, 255)  # noise is no detail
    path, by_colour = tmp_path / ("z.zarr" if kind == "zarr" else "z.tif"), np.moveaxis(planes, 3, 0)
    if kind == "zarr":
        write_zarr(path, by_colour, "czyx")
    elif kind == "pages":
        tifffile.imwrite(path, planes, metadata=None)
    else:
        data, colours = (planes, "rgb") if kind == "ZYXS" else (by_colour, "minisblack")
        tifffile.imwrite(path, data, photometric=colours, ome=True, metadata={"axes": kind})
    slide = open_slide(path)
    picture = slide.pictures[0]
    assert (picture.plane, picture.planes) == (2, 4) and "plane 3, is analysed" in slide.warnings[0]
    assert np.array_equal(picture.read(0, picture.box).pixels, planes[2])
    for plane in range(4):
        other = picture.at_plane(1).at_plane(plane)
        assert np.array_equal(other.read(0, other.box).pixels, planes[plane])
        assert other.fingerprint == picture.fingerprint


@pytest.mark.parametrize("options", [{"metadata": None}, {"ome": True, "metadata": {"axes": "TYXS"}}])
def test_of_pages_that_are_no_focus_stack_the_first_is_used(pattern, whole, tmp_path, options):
    pages = np.stack([cv2.blur(pattern(300, 200), (9, 9)), pattern(300, 200, seed=1)])
    tifffile.imwrite(path := tmp_path / "pages.tif", pages, **options)
    assert "only the first" in open_slide(path).warnings[0]
    assert np.array_equal(whole(path).pixels, pages[0])


@pytest.mark.parametrize("fill_value", [0, 255])
def test_a_lost_chunk_of_one_colour_is_a_gap(pattern, whole, tmp_path, fill_value):
    write_zarr(path := tmp_path / "a.zarr", np.moveaxis(pattern(300, 200), 2, 0), "cyx", (1, 64, 64), fill_value)
    assert whole(path).gaps == ()
    (path / "0/1.1.3").unlink()
    assert whole(path).gaps == (LeftOut(Box(128, 0, 256, 128), "absent"),)


def test_of_bioformats2raws_series_the_largest_opens(pattern, whole, tmp_path):
    root = zarr.open_group(path := tmp_path / "a.zarr", mode="w", zarr_format=2)
    root.attrs["bioformats2raw.layout"] = 3
    for number, size in enumerate([(30, 20), (300, 200), (64, 48)]):
        write_zarr(root.create_group(str(number)), np.moveaxis(pattern(*size), 2, 0))
    assert np.array_equal(whole(path).pixels, pattern(300, 200)) and not open_slide(path).warnings


@pytest.fixture
def sparse_tiff(pattern, tmp_path):
    def write(name, lacks, tile=128, **options):
        data = zlib.compress(pattern(tile, tile).tobytes())
        tiles = (b"" if lacks(x, y) else data for y in range(0, 768, tile) for x in range(0, 1024, tile))
        layout = {"shape": (768, 1024, 3), "dtype": np.uint8, "tile": (tile, tile), "metadata": None}
        tifffile.imwrite(tmp_path / name, tiles, compression="zlib", **layout, **options)
        return tmp_path / name

    return write


@pytest.mark.parametrize("tile", [128, 32], ids=["a whole tile of ours", "a part of one"])
def test_a_tile_that_openslide_finds_missing_is_a_gap(sparse_tiff, whole, tile):
    path = sparse_tiff("a.svs", lambda x, y: (x, y) == (256, 128), tile, description="Aperio Image Library v12")
    assert whole(path).gaps == (LeftOut(Box(256, 128, 256 + tile, 128 + tile), "absent"),)


def test_geojson_of_a_sparse_tiff_is_measured_from_where_qupath_crops_it(sparse_tiff, tmp_path):
    slide = open_slide(path := sparse_tiff("a.tif", lambda x, y: x < 384 or y < 256))
    stated = openslide.OpenSlide(path).properties  # with bounds from OpenSlide 4.0.1 on
    assert (stated.get("openslide.bounds-x", "384"), stated.get("openslide.bounds-y", "256")) == ("384", "256")
    export_items(file := tmp_path / "m.geojson", slide, [Mark(500, 300, Label.RING)], 40)
    document = json.loads(file.read_text())
    assert document["features"][0]["geometry"]["coordinates"] == [116, 44]
    for place in [116, 44], [500, 300]:  # as the first release wrote it
        document["features"][0]["geometry"]["coordinates"] = place
        file.write_text(json.dumps(document))
        assert [(mark.x, mark.y) for mark in read_marks(file, slide).items] == [(500, 300)]


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("jpeg-named.HEIC", 3),
        ("phone.heic", 3),
        ("ycbcr.tif", 1.5),
        ("planar-jpeg.tif", 2),
        ("blue-first.ome.tif", 0),
        ("focus-stack.ome.tif", 0),
    ],
)
def test_a_real_field(real_data, whole, name, most):
    folder = real_data / "formats" / "awkward"
    assert error(whole(folder / name).pixels, whole(folder / "plain.png").pixels) <= most
