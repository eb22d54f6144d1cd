"""What the file does to the count."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.spatial import KDTree

from napari_malaria import analyze, open_slide
from napari_malaria.geometry import Box
from napari_malaria.learning.simulator import simulate

DIAMETER = 48


@pytest.fixture(scope="module")
def smear():
    return simulate(1024, 768, diameter=DIAMETER, seed=3).image


def counted(path):
    """The centres of the counted cells, and the warnings."""
    analysis = analyze(open_slide(path), cell_diameter=DIAMETER)
    cells = analysis.cells[analysis.cells.counted]
    return np.column_stack([cells.x, cells.y]), " ".join(analysis.warnings)


@pytest.fixture(scope="module")
def reference(smear, tmp_path_factory):
    Image.fromarray(smear).save(path := tmp_path_factory.mktemp("reference") / "smear.bmp")
    centres = counted(path)[0]
    assert len(centres) > 100
    return centres


def share_found(wanted, found):
    return np.mean(KDTree(found).query(wanted)[0] < DIAMETER / 8)


def table(path):
    """With no setting at all."""
    cells = analyze(open_slide(path)).cells
    return np.column_stack([cells.x, cells.y, cells.label, cells.score, cells.counted])


def test_the_same_picture_gives_the_same_cells(smear, deepzoom, tiled_tiff, tmp_path):
    palette = Image.fromarray(smear[:480, :640]).quantize(256)
    rgb = np.asarray(palette.convert("RGB"))
    (folder := tmp_path / "Frottis É 1.2").mkdir()
    for mode, name in ("RGB", "plain.bmp"), ("RGBA", "alpha.PNG"), ("P", "palette.png"), ("CMYK", "inks.Tif"):
        palette.convert(mode).save(folder / name)
    (folder / "12 bits.png").write_bytes(imagecodecs.png_encode(rgb.astype(np.uint16) * 16, level=1))
    tifffile.imwrite(folder / "16 bits.ome.tif", rgb.astype(np.uint16) * 257)
    pyramids = [deepzoom(rgb, f"tiles of {size}", tile_size=size) for size in (100, 510)]
    expected = table(folder / "plain.bmp")
    assert len(expected) > 50
    for path in *folder.iterdir(), *pyramids, tiled_tiff(rgb, compression="zlib"):
        assert np.array_equal(table(path), expected), path.name


def check_only_lost(area, centres, reference):
    assert not area.contains(*centres.T).any()
    assert share_found(reference[~area.grown(DIAMETER).contains(*reference.T)], centres) > 0.98


def test_a_transparent_half_holds_no_cells_and_leaves_the_other_alone(smear, reference, tmp_path):
    rgba = np.dstack([smear, np.full(smear.shape[:2], 255, np.uint8)])
    rgba[:, 512:] = 0
    tifffile.imwrite(tmp_path / "half.tif", rgba)
    check_only_lost(Box(512, 0, 1024, 768), counted(tmp_path / "half.tif")[0], reference)


def test_an_absent_tile_is_named_and_left_out_of_the_count(smear, reference, deepzoom, tmp_path):
    path = deepzoom(smear)
    (tmp_path / "slide_files/10/1_1.png").unlink()
    centres, warnings = counted(path)
    check_only_lost(Box(254, 254, 508, 508), centres, reference)
    assert "1 tile is absent and left out of the count: x 254 to 508, y 254 to 508" in warnings


def test_a_damaged_tile_is_named_and_left_out_of_the_count(smear, reference, tmp_path):
    tifffile.imwrite(path := tmp_path / "slide.tif", smear, tile=(256, 256), compression="zlib")
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[5])
        file.write(bytes(100))
    centres, warnings = counted(path)
    check_only_lost(Box(256, 256, 512, 512), centres, reference)
    assert "unreadable" in warnings
