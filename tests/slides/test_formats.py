import json
import os
import subprocess
import sys

import numpy as np
import openslide
import pytest
import pyvips
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.slides import open_slide

APERIO = "Aperio Image Library v12\n1000x700 (128x128) JPEG/RGB Q=90|AppMag = 40|MPP = 0.2520"


@pytest.mark.parametrize("quality", [80, 95], ids=["YCbCr", "RGB"])
def test_jpeg_tiles_read_directly_equal_openslides(pattern, whole, tmp_path, quality):
    path = tmp_path / "frottis é" / "血片 1.TIFF"
    path.parent.mkdir()
    image = pyvips.Image.new_from_array(pattern(1024, 768), interpretation="srgb")
    image.tiffsave(path, tile=True, pyramid=True, compression="jpeg", Q=quality)
    peer = openslide.OpenSlide(path)
    for level, size in enumerate(peer.level_dimensions):
        assert np.array_equal(whole(path, level).pixels, peer.read_region((0, 0), level, size).convert("RGB"))


@pytest.mark.parametrize("name", ["slide.tiff", "slide.scn"], ids=["directly", "through OpenSlide"])
def test_a_damaged_tile_leaves_the_others_readable(pattern, tiled_tiff, whole, name):
    path = tiled_tiff(pattern(), name)
    expected = whole(path).pixels
    expected[:128, 128:256] = 255
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[1])
        file.write(bytes(tiff.pages[0].databytecounts[1]))
    assert whole(path).gaps == (LeftOut(Box(128, 0, 256, 128), "unreadable"),)
    assert np.array_equal(whole(path).pixels, expected)


def test_a_sparse_slide_without_a_pyramid_has_a_quick_overview(pattern, tmp_path):
    tiles = (pattern(512, 512) if index == 0 else None for index in range(100 * 100))
    shape = {"shape": (51200, 51200, 3), "dtype": np.uint8, "tile": (512, 512)}
    tifffile.imwrite(path := tmp_path / "sparse.tif", tiles, compression="zlib", **shape)
    picture = open_slide(path).pictures[0]
    overview = picture.read(len(picture.levels) - 1, picture.levels[-1].box)
    assert overview.pixels[:4, :4].max() < 255 == overview.pixels[4:].min()
    assert sum(gap.box.area for gap in overview.gaps) == 51200**2 - 512**2
    assert len(picture.absent(picture.box)) == 9999


@pytest.mark.parametrize(
    "options, microns",
    [
        ({}, None),
        ({"resolution": (300, 300), "resolutionunit": "inch"}, None),
        ({"resolution": (40000, 40000), "resolutionunit": "centimeter"}, 0.25),
        ({"description": APERIO, "metadata": None, "compression": "jpeg"}, 0.252),
        ({"ome": True, "metadata": {"PhysicalSizeX": 120, "PhysicalSizeXUnit": "nm"}}, 0.12),
        ({"ome": True}, None),
        ({"imagej": True, "resolution": (8, 8), "metadata": {"unit": "micron"}}, 0.125),
    ],
    ids=["none", "printer's", "resolution", "Aperio", "OME", "OME without", "ImageJ"],
)
def test_the_scale_is_the_files_or_unknown(pattern, tmp_path, options, microns):
    tifffile.imwrite(path := tmp_path / "slide.tif", pattern(128, 128), tile=(128, 128), **options)
    assert open_slide(path).pictures[0].microns_per_pixel == (microns and pytest.approx(microns))


@pytest.mark.parametrize("axes", ["YXS", "CYX"])
def test_ome_tiff_pyramids(pattern, whole, tmp_path, axes):
    with tifffile.TiffWriter(path := tmp_path / "slide.ome.tif") as writer:
        for step, options in (1, {"subifds": 1, "metadata": {"axes": axes}}), (2, {"subfiletype": 1}):
            level = pattern()[::step, ::step]
            data, colours = (level, "rgb") if axes == "YXS" else (np.moveaxis(level, 2, 0), "minisblack")
            writer.write(data, tile=(128, 128), photometric=colours, **options)
    assert np.array_equal(whole(path).pixels, pattern())
    assert np.array_equal(whole(path, 1).pixels, pattern()[::2, ::2])


def test_an_ome_tiff_cannot_name_another_file(pattern, whole, tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    tifffile.imwrite(tmp_path / "private.tif", pattern(64, 48, seed=1))
    pixels = 'DimensionOrder="XYCZT" Type="uint8" SizeX="64" SizeY="48" SizeC="3" SizeZ="1" SizeT="1"'
    elsewhere = '<TiffData><UUID FileName="../private.tif">urn:uuid:2</UUID></TiffData>'
    image = f'<Image><Pixels {pixels}><Channel SamplesPerPixel="3"/>{elsewhere}</Pixels></Image>'
    path = tmp_path / "inner/slide.ome.tif"
    tifffile.imwrite(path, pattern(64, 48), description=f'<OME UUID="urn:uuid:1">{image}</OME>', metadata=None)
    opened, plain_open = [], open
    monkeypatch.setattr("builtins.open", lambda file, *a, **k: opened.append(str(file)) or plain_open(file, *a, **k))
    assert np.array_equal(whole(path).pixels, pattern(64, 48))
    assert "private" not in str(opened)
    tifffile.imread(path)  # left to itself, tifffile does follow the name
    assert "private" in str(opened)


@pytest.fixture
def ome_zarr(pattern, tmp_path):
    def write(zarr_format=2, channels=3):
        group = zarr.open_group(path := tmp_path / "slide.ome.zarr", mode="w", zarr_format=zarr_format)
        datasets = []
        for step in 1, 2:
            data = np.moveaxis(pattern(400, 300)[::step, ::step], 2, 0)[np.newaxis, :channels, np.newaxis]
            group.create_array(f"s{step}", shape=data.shape, dtype=data.dtype, chunks=(1, 3, 1, 128, 128))[:] = data
            scale = {"type": "scale", "scale": [1, 1, 1, 0.2 * step, 0.2 * step]}
            datasets.append({"path": f"s{step}", "coordinateTransformations": [scale]})
        axes = [{"name": name} | ({"unit": "micrometer"} if name in "yx" else {}) for name in "tczyx"]
        attributes = {"multiscales": [{"axes": axes, "datasets": datasets}]}
        group.attrs.update(attributes if zarr_format == 2 else {"ome": attributes})
        return path

    return write


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr(pattern, ome_zarr, whole, zarr_format):
    path = ome_zarr(zarr_format)
    assert open_slide(path).pictures[0].microns_per_pixel == 0.2
    assert np.array_equal(whole(path).pixels, pattern(400, 300))
    assert np.array_equal(whole(path, 1).pixels, pattern(400, 300)[::2, ::2])


def test_lost_and_damaged_zarr_chunks_are_gaps(ome_zarr, whole):
    path = ome_zarr()
    (path / "s1/0.0.0.0.0").unlink()
    (path / "s1/0.0.0.0.1").write_bytes(b"damaged")
    assert whole(path).gaps == (LeftOut(Box(0, 0, 128, 128), "absent"), LeftOut(Box(128, 0, 256, 128), "unreadable"))


@pytest.mark.parametrize(
    "file, change, cause",
    [
        ("s1/.zarray", lambda about: about.update(compressor={"id": "pickle"}), "pickle"),
        ("s1/.zarray", lambda about: about.update(chunks=[1, 3, 1, 10**5, 10**5]), "limit"),
        (".zattrs", lambda about: about["multiscales"][0]["datasets"][0].update(path="../other"), "outside"),
        (".zattrs", dict.clear, "not an OME-Zarr image"),
    ],
)
def test_a_bad_zarr_is_refused(ome_zarr, file, change, cause):
    path = ome_zarr()
    change(about := json.loads((path / file).read_text()))
    (path / file).write_text(json.dumps(about))
    with pytest.raises(InputError, match=cause):
        open_slide(path)


def test_fluorescence_is_refused(ome_zarr, tmp_path):
    tifffile.imwrite(tmp_path / "five.ome.tif", np.zeros((5, 32, 32), np.uint16), metadata={"axes": "CYX"})
    for path in tmp_path / "five.ome.tif", ome_zarr(channels=2):
        with pytest.raises(InputError, match=r"\d channel"):
            open_slide(path)


def test_a_scanners_index_cannot_name_a_file_outside_its_folder(tmp_path):
    (path := tmp_path / "slide.vms").write_text("[Virtual Microscope Specimen]\nImageFile=../private.jpg\n")
    with pytest.raises(InputError, match="outside its own folder"):
        open_slide(path)


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9])
@pytest.mark.parametrize("name", ["field.jpg", "field.png", "field.tif", "slide.tiff", "vips.tiff"])
def test_a_cut_off_file_is_refused(pattern, tiled_tiff, tmp_path, capfd, name, share):
    path, pixels = tmp_path / name, pattern(400, 300)
    if name == "vips.tiff":  # its directory of tiles comes after them
        pyvips.Image.new_from_array(pixels, interpretation="srgb").tiffsave(path, tile=True, pyramid=True)
    else:
        tiled_tiff(pixels) if name == "slide.tiff" else Image.fromarray(pixels).save(path)
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(InputError, match=f"{name}: .*(cut off|empty)") as refusal:
        open_slide(path)
    assert str(refusal.value).count(name) == 1
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "name, cause",
    [("notes.txt", "not a picture"), ("text.jpg", "not a picture"), ("a.DNG", "export it"), ("a.ndpi", "can't read")],
)
def test_an_unsupported_file_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=f"{name}: no such file|cannot find"):
        open_slide(tmp_path / name)
    (tmp_path / name).write_text("some words")
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        open_slide(tmp_path / name)


@pytest.mark.parametrize("sizes", [{"ImageWidth": 32608, "ImageLength": 32592}, {"ImageWidth": 3211360}])
def test_a_small_tiff_that_claims_to_be_huge_is_refused(pattern, tmp_path, sizes):
    tifffile.imwrite(path := tmp_path / "field.tif", pattern(96, 80), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, size in sizes.items():
            tiff.pages[0].tags[name].overwrite(size)
    with pytest.raises(InputError, match="cut off"):
        open_slide(path)


def test_a_tiff_that_shrinks_while_open_has_gone(pattern, tiled_tiff):
    picture = open_slide(path := tiled_tiff(pattern())).pictures[0]
    os.truncate(path, 1000)
    with pytest.raises(InputError, match="has gone"):
        picture.read(0, picture.box)


def test_without_openslide_its_formats_say_what_to_install(pattern, tiled_tiff, deepzoom, whole, monkeypatch):
    monkeypatch.setitem(sys.modules, "openslide", None)
    with pytest.raises(InputError, match="pip install openslide-python openslide-bin"):
        open_slide(tiled_tiff(pattern(), "deflated.svs", compression="zlib", description=APERIO))
    for path in deepzoom(pattern()), tiled_tiff(pattern(), "usual.svs", description=APERIO):
        assert np.abs(whole(path).pixels.astype(int) - pattern()).mean() < 3


def test_opening_a_photograph_imports_no_other_reader(pattern, tmp_path):
    Image.fromarray(pattern(64, 48)).save(path := tmp_path / "field.jpg")
    script = "import sys, napari_malaria as m; m.open_slide(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True).stdout
    assert not {"tifffile", "openslide", "zarr", "dask", "pyvips", "imagecodecs"} & set(modules.split())


@settings(max_examples=150)
@given(st.sampled_from(["jpg", "png", "tiff"]), st.dictionaries(st.integers(0, 400), st.integers(0, 255), max_size=4))
def test_a_damaged_header_opens_or_is_refused(pattern, tiled_tiff, tmp_path, suffix, changes):
    path, pixels = tmp_path / f"slide.{suffix}", pattern(160, 96)
    tiled_tiff(pixels, tile=64) if suffix == "tiff" else Image.fromarray(pixels).save(path)
    data = bytearray(path.read_bytes())
    for place, value in changes.items():
        data[place] = value
    path.write_bytes(data)
    try:
        assert open_slide(path).pictures[0].read(0, Box(0, 0, 100, 80)).pixels.shape == (80, 100, 3)
    except InputError as error:
        assert path.name in str(error)


def test_other_programs_files_open_or_name_their_fault(real_data, whole):
    refused = {"unopenable.tiff": "compression", "unreadable.svs": "damaged"}
    for path in [*(real_data / "formats/slides").iterdir(), *(real_data / "formats/deepzoom").glob("[tw]*")]:
        if path.name in refused:
            with pytest.raises(InputError, match=refused[path.name]):
                open_slide(path)
        elif path.suffix in (".svs", ".tiff", ".dcm"):
            peer = openslide.OpenSlide(path)
            assert np.array_equal(whole(path).pixels, peer.read_region((0, 0), 0, peer.dimensions).convert("RGB"))
        else:
            assert whole(path).gaps == ()
            assert whole(path).pixels.std() > 10
