"""The same picture gives the same pixels, however it was saved."""

import gc

import imagecodecs
import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image

from napari_malaria.errors import InputError
from napari_malaria.files import cache_folder
from napari_malaria.geometry import Box
from napari_malaria.progress import Cancelled
from napari_malaria.slides import open_slide, slide_from_array
from napari_malaria.slides.formats import detection


@pytest.fixture(scope="module")
def palette_image(pattern):
    return Image.fromarray(pattern(300, 200)).quantize(200)


@pytest.fixture(scope="module")
def rgb(palette_image):
    return np.asarray(palette_image.convert("RGB"))


@pytest.fixture(params=["in memory", "unpacked"])
def either_size(request, monkeypatch):
    if request.param == "unpacked":
        monkeypatch.setattr(detection, "MAX_IN_MEMORY_PIXELS", 1000)


@pytest.mark.parametrize(
    "mode, suffix",
    [(mode, suffix) for mode in ("RGB", "RGBA", "P") for suffix in ("png", "TIF")] + [("CMYK", "tiff")],
)
def test_colour_modes(palette_image, rgb, whole, tmp_path, either_size, mode, suffix):
    (palette_image if mode == "P" else Image.fromarray(rgb).convert(mode)).save(path := tmp_path / f"é 1.2.{suffix}")
    assert np.array_equal(whole(path).pixels, rgb)


@pytest.mark.parametrize("suffix", ["bmp", "webp"])
def test_other_image_formats(rgb, whole, tmp_path, suffix):
    Image.fromarray(rgb).save(path := tmp_path / f"field.{suffix}", lossless=True)
    assert np.array_equal(whole(path).pixels, rgb)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg_is_not_rotated_by_its_exif(rgb, whole, tmp_path, either_size, mode):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(rgb).convert(mode).save(path := tmp_path / "field.jpg", quality=98, subsampling=0, exif=exif)
    assert np.abs(whole(path).pixels.astype(int) - rgb).mean() < 2


def test_cmyk_follows_its_colour_profile(whole, tmp_path):
    stain = np.full((32, 32, 3), (190, 150, 175), np.uint8)
    inks = pyvips.Image.new_from_array(stain, interpretation="srgb").icc_transform("cmyk", input_profile="srgb")
    for name in "field.tif", "field.jpg":
        inks.write_to_file(tmp_path / name)
        assert np.abs(whole(tmp_path / name).pixels.astype(int) - stain).max() <= 6


@pytest.mark.parametrize("scale", [1, 16, 4095 / 255, 256, 257])
def test_any_depth_in_a_16_bit_file(rgb, whole, tiled_tiff, deepzoom, tmp_path, either_size, scale):
    dark_corner = rgb.copy()
    dark_corner[:128, :128] //= 8  # a whole tile, which must not be brightened on its own
    deep = np.rint(dark_corner * float(scale)).astype(np.uint16)
    (tmp_path / "field.png").write_bytes(imagecodecs.png_encode(deep))
    tifffile.imwrite(tmp_path / "field.tif", deep, byteorder=">")
    pyramids = tiled_tiff(deep, compression=None), deepzoom(deep, tile_size=100, suffix=".png[bitdepth=16]")
    for path in tmp_path / "field.png", tmp_path / "field.tif", *pyramids:
        assert np.array_equal(whole(path).pixels, dark_corner)


def test_transparent_is_glass(rgb, whole, tiled_tiff, deepzoom, tmp_path):
    rgba = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    rgba[:, 150:] = 0
    expected = rgb.copy()
    expected[:, 150:] = 255
    Image.fromarray(rgba).save(tmp_path / "field.png")
    straight = tiled_tiff(rgba, compression=None)
    premultiplied = tiled_tiff(rgba, "premultiplied.tif", compression=None, extrasamples=["assocalpha"])
    through_openslide = tiled_tiff(rgba, "slide.scn", compression=None)
    for path in tmp_path / "field.png", straight, premultiplied, through_openslide, deepzoom(rgba):
        assert np.array_equal(whole(path).pixels, expected), path.name


@pytest.mark.parametrize(
    "options",
    [
        {"rowsperstrip": 7, "compression": "lzw", "predictor": True},
        {"tile": (48, 80), "compression": "zstd"},
        {"planarconfig": "separate"},
        {"planarconfig": "separate", "tile": (64, 64), "bigtiff": True},
    ],
    ids=str,
)
def test_tiff_layouts(rgb, whole, tmp_path, either_size, options):
    data = np.moveaxis(rgb, 2, 0) if "planarconfig" in options else rgb
    tifffile.imwrite(path := tmp_path / "field.tif", data, photometric="rgb", **options)
    assert np.array_equal(whole(path).pixels, rgb)


def test_grey_opens_as_grey(rgb, whole, tmp_path):
    Image.fromarray(rgb[..., 0]).save(tmp_path / "field.png")
    tifffile.imwrite(tmp_path / "field.tif", 255 - rgb[..., 0], photometric="miniswhite")
    for name in "field.png", "field.tif":
        assert np.array_equal(whole(tmp_path / name).pixels, rgb[..., [0, 0, 0]])


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_huge_flat_image_that_is_cut_off_says_so(rgb, whole, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(detection, "MAX_IN_MEMORY_PIXELS", 1000)
    Image.fromarray(rgb).save(path := tmp_path / f"huge.{suffix}")
    assert "convert" in open_slide(path).warnings[0]
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"huge.{suffix}: it is damaged"):
        whole(path)


def test_a_jpeg_past_pillows_own_limit_opens_and_its_unpacking_can_be_stopped(tmp_path):
    stain = (pyvips.Image.black(14_000, 14_000) + 200).cast("uchar")
    stain.jpegsave(tmp_path / "huge.jpg")
    picture = open_slide(tmp_path / "huge.jpg").pictures[0]

    def cancel(done, total):
        raise Cancelled

    with pytest.raises(Cancelled):
        picture.prepare(cancel)
    gc.collect()  # libvips holds the file until then, and Windows lists it while it is open
    assert not list(cache_folder().iterdir())
    assert (picture.read(0, Box(13_900, 13_900, 14_000, 14_000)).pixels == 200).all()


def test_arrays_of_every_kind(rgb):
    import dask.array as da

    opaque = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    for data in rgb, opaque, rgb / 255, rgb.astype(np.uint16) * 16, da.from_array(rgb, 70), [rgb, rgb[::2, ::2]]:
        picture = slide_from_array(data).pictures[0]
        assert np.array_equal(picture.read(0, picture.box).pixels, rgb)
    with pytest.raises(InputError, match="nuclei: not an RGB picture"):
        slide_from_array(rgb[..., 0], "nuclei")


def test_coarse_levels_are_the_same_from_a_file_and_from_an_array(pattern, whole, tmp_path):
    pixels = pattern(1301, 1027)
    Image.fromarray(pixels).save(path := tmp_path / "field.bmp")
    picture = slide_from_array(pixels).pictures[0]
    assert [level.downsample for level in picture.levels] == [1, 2, 4]
    assert np.array_equal(picture.read(2, picture.levels[2].box).pixels, whole(path, 2).pixels)
    assert np.abs(whole(path, 1).pixels[:-1, :-1] - pixels[:-1, :-1].reshape(513, 2, 650, 2, 3).mean((1, 3))).max() <= 1
