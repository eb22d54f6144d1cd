import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.slides import open_slide


@pytest.mark.parametrize("overlap", [0, 1, 16])
def test_full_resolution_comes_first_and_is_exact(pattern, deepzoom, whole, overlap):
    assert np.array_equal(whole(deepzoom(pattern(), overlap=overlap)).pixels, pattern())


def test_no_level_loses_or_doubles_a_row_at_a_seam(deepzoom, whole):
    pixels = np.full((701, 1001, 3), 255, np.uint8)
    pixels[np.arange(701), np.arange(701)] = 0
    pixels[253:256, 507:510] = (200, 0, 0)
    path, reference = deepzoom(pixels), deepzoom(pixels, "untiled", tile_size=2048)
    levels = open_slide(path).pictures[0].levels
    assert len(levels) == 3
    for index in range(len(levels)):
        expected = Image.open(reference.parent / "untiled_files" / str(10 - index) / "0_0.png")
        assert np.array_equal(whole(path, index).pixels, expected)


@pytest.mark.parametrize("width, halves", [(508, [508, 254]), (509, [509, 255, 128]), (1017, [1017, 509, 255, 128])])
def test_level_sizes_round_up(pattern, deepzoom, width, halves):
    slide = open_slide(deepzoom(pattern(width, 60)))
    assert [level.width for level in slide.pictures[0].levels] == halves
    assert not slide.warnings


def test_a_missing_last_column_warns_and_shifts_nothing(pattern, deepzoom, whole, tmp_path):
    path = deepzoom(pattern(509, 60))
    (tmp_path / "slide_files/9/2_0.png").unlink()
    assert "1 of its 3" in open_slide(path).warnings[0]
    assert np.array_equal(whole(path).pixels[:, :508], pattern(509, 60)[:, :508])


def test_absent_tiles_are_glass_and_are_named(pattern, deepzoom, tmp_path):
    picture = open_slide(deepzoom(pattern())).pictures[0]
    assert picture.absent(picture.box) == ()
    for name in "0_0", "1_2":
        (tmp_path / f"slide_files/10/{name}.png").unlink()
    os.utime(tmp_path / "slide_files/10", (0, 0))  # as some archives leave it
    gaps = LeftOut(Box(0, 0, 254, 254), "absent"), LeftOut(Box(254, 508, 508, 700), "absent")
    expected = pattern()
    for gap in gaps:
        expected[gap.box.slices] = 255
    patch = picture.read(0, picture.box)
    assert np.array_equal(patch.pixels, expected)
    assert patch.gaps == picture.absent(picture.box) == gaps
    assert picture.absent(Box(300, 300, 600, 600)) == gaps[1:]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:1000] + bytes(600) + data[1600:]],
    ids=["empty", "cut off", "overwritten"],
)
@pytest.mark.parametrize("suffix", ["jpeg", "png"])
def test_a_damaged_tile_costs_only_its_own_area(pattern, deepzoom, whole, tmp_path, damage, suffix):
    path = deepzoom(pattern(600, 300), suffix=f".{suffix}")
    expected = whole(path).pixels
    expected[:254, 254:508] = 255
    tile = tmp_path / f"slide_files/10/1_0.{suffix}"
    tile.write_bytes(damage(tile.read_bytes()))
    assert whole(path).gaps == (LeftOut(Box(254, 0, 508, 254), "unreadable"),)
    assert np.array_equal(whole(path).pixels, expected)


def test_a_lost_coarse_tile_is_made_from_the_finer_level(pattern, deepzoom, whole, tmp_path):
    path = deepzoom(pattern())
    expected = whole(path, 1).pixels
    (tmp_path / "slide_files/9/1_0.png").unlink()
    assert whole(path, 1).gaps == ()
    assert np.abs(whole(path, 1).pixels.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("depth", ["one", "onetile"])
def test_a_pyramid_that_stops_short_and_is_numbered_from_there(pattern, deepzoom, whole, depth):
    path, expected = deepzoom(pattern(), depth=depth), whole(deepzoom(pattern(), "complete"), 1).pixels
    assert np.array_equal(whole(path).pixels, pattern())
    assert np.abs(whole(path, 1).pixels.astype(int) - expected).max() <= 1


def test_a_pyramid_that_lacks_its_full_resolution_is_not_shifted(pattern, deepzoom, whole, tmp_path):
    expected = whole(path := deepzoom(pattern()), 1).pixels
    shutil.rmtree(tmp_path / "slide_files/10")
    assert "12 of its 12" in open_slide(path).warnings[0]
    assert np.array_equal(whole(path, 1).pixels, expected)


@pytest.mark.parametrize("width, height", [(1, 1), (200, 100), (4000, 3)])
def test_odd_shapes_open_with_shrinking_levels(pattern, deepzoom, whole, width, height):
    path = deepzoom(pattern(width, height))
    areas = [level.box.area for level in open_slide(path).pictures[0].levels]
    assert areas == sorted(set(areas), reverse=True)
    assert np.array_equal(whole(path).pixels, pattern(width, height))


def test_any_box_of_any_level_matches_the_whole(pattern, deepzoom):
    picture = open_slide(deepzoom(pattern(333, 251), tile_size=50, overlap=3)).pictures[0]
    padded = [picture.read(index, level.box.grown(400)).pixels for index, level in enumerate(picture.levels)]
    assert np.array_equal(padded[0], np.pad(pattern(333, 251), [(400,), (400,), (0,)], constant_values=255))
    corner, side = st.integers(-100, 180), st.integers(0, 250)

    @settings(max_examples=60)
    @given(st.integers(0, len(padded) - 1), corner, corner, side, side, st.booleans())
    def check(level, x, y, width, height, browsing):
        box = Box(x, y, x + width, y + height)
        pixels = picture.read(level, box, browsing=browsing).pixels
        assert np.array_equal(pixels, padded[level][box.moved(400, 400).slices])
        pixels[:] = 0  # the caller's to change

    check()


def test_the_folder_of_tiles_finds_its_descriptor_in_any_letter_case(pattern, deepzoom, whole, tmp_path):
    deepzoom(pattern(300, 200)).rename(tmp_path / "Frottis é 1.2.XML")
    for tile in list(tmp_path.glob("slide_files/*/*.png")):
        tile.rename(tile.with_suffix(".PNG"))
    folder = (tmp_path / "slide_files").rename(tmp_path / "frottis é 1.2_FILES")
    assert open_slide(folder).name == "Frottis é 1.2.XML"
    assert np.array_equal(whole(folder).pixels, pattern(300, 200))


@pytest.mark.parametrize("what", ["slide.dzi", "slide_files"])
def test_half_a_pyramid_is_refused_by_naming_the_other_half(pattern, deepzoom, tmp_path, what):
    deepzoom(pattern(30, 20))
    (tmp_path / what).rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match=f"{what}, is not beside it"):
        open_slide(next(tmp_path.glob("slide*")))


def test_a_slide_that_vanishes_is_an_error_and_not_glass(pattern, deepzoom, tmp_path):
    slide = open_slide(deepzoom(pattern()))
    shutil.rmtree(tmp_path / "slide_files")
    picture = slide.pictures[0]
    for use in lambda: picture.read(0, picture.box), lambda: picture.absent(picture.box), lambda: slide.stamp:
        with pytest.raises(InputError, match=r"slide\.dzi: the slide has gone"):
            use()


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ('"png"', '"png/../../../secret.png"', "format"),
        ('"300"', '"-300"', "size"),
        ('"300"', '"3000000000"', "limit"),
        ('"300"', '"wide"', "Width"),
        ('"254"', '"0"', "limit"),
        ('"254"', '"100000"', "limit"),
        ('Overlap="1"', 'Overlap="-1"', "overlap"),
        ('"png"', '"jpg"', "no jpg tiles"),
        ("</Image>", "", "XML"),
        ("UTF-8", "no-such-encoding", "XML"),
        ("<Image", '<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]><Image', "not allowed"),
        ("<Size", "<Other", "no Image with a Size"),
        ("</Image>", "</Image>" + " " * 2**20, "larger"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_descriptor_is_refused_with_its_cause(pattern, deepzoom, old, new, cause):
    path = deepzoom(pattern(300, 200))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"slide\.dzi: .*{cause}"):
        open_slide(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_descriptor_saved_on_windows_opens(pattern, deepzoom, encoding):
    path = deepzoom(pattern(300, 200))
    path.write_text(path.read_text().replace("UTF-8", encoding.removesuffix("-sig")), encoding, newline="\r\n")
    assert open_slide(path).pictures[0].box == Box(0, 0, 300, 200)


@settings(max_examples=60)
@given(st.lists(st.integers(-2, 600) | st.integers() | st.text(max_size=4), min_size=4, max_size=4))
def test_any_numbers_in_a_descriptor_open_or_are_refused(pattern, deepzoom, tmp_path, values):
    path = tmp_path / "slide.dzi" if (tmp_path / "slide.dzi").exists() else deepzoom(pattern(300, 200))
    xml = '<Image Format="png" TileSize="{}" Overlap="{}"><Size Width="{}" Height="{}"/></Image>'
    path.write_text(xml.format(*values), "utf-8")
    try:
        picture = open_slide(path).pictures[0]
    except InputError as error:
        assert "slide.dzi" in str(error)
    else:
        assert picture.read(0, Box(0, 0, 20, 10)).pixels.shape == (10, 20, 3)
