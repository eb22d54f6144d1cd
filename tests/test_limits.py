"""Commands in a process that is short of memory, time or disk: files past a limit are refused, and nothing is lost."""

import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_malaria.slides.formats.deepzoom import Descriptor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

# One process for all the commands, so that the imports are paid for once.
CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
from napari_malaria.cli.main import main
for line in sys.argv[1:]:
    sys.argv[1:] = line.split()
    with contextlib.redirect_stderr(said := io.StringIO()), contextlib.redirect_stdout(said):
        try:
            main()
        except SystemExit as ended:
            print(json.dumps([ended.code, said.getvalue()]), file=sys.__stdout__)
"""


def capped(folder, lines, script=CAPPED):
    done = subprocess.run([sys.executable, "-c", script, *lines], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def png_claiming(width, height, interlaced=0):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, interlaced)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, b"IDAT" + zlib.compress(bytes(999)), b"IEND"]))


def pyramid(folder, name, width, height, tile_size=254):
    """With one tile in each level."""
    about = Descriptor(width, height, tile_size, 0, "png")
    (folder / f"{name}.dzi").write_text(about.xml())
    for number, level in enumerate(reversed(about.levels)):
        (tiles := folder / f"{name}_files" / str(number)).mkdir(parents=True)
        Image.new("RGB", (min(level.width, 254), min(level.height, 254)), "white").save(tiles / "0_0.png")


def test_pictures_past_a_limit(tmp_path):
    pyramid(tmp_path, "pixels", 2_000_000, 2_000_000)
    pyramid(tmp_path, "side", 2**40, 1)
    pyramid(tmp_path, "tiles", 100_000, 100_000, tile_size=1)
    pyramid(tmp_path, "tile", 100_000, 100_000, tile_size=50_000)
    pyramid(tmp_path, "bomb", 200, 200)
    (tmp_path / "bomb_files/8/0_0.png").write_bytes(png_claiming(60_000, 60_000))
    (tmp_path / "flat.png").write_bytes(png_claiming(200_000, 200_000))
    (tmp_path / "interlaced.png").write_bytes(png_claiming(50_000, 50_000, interlaced=1))
    (tmp_path / "hollow.png").write_bytes(png_claiming(90_000, 90_000))
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    (tmp_path / "laughs.dzi").write_text(f'<!DOCTYPE Image [<!ENTITY e0 "ha">{entities}]><Image>&e12;</Image>')
    tifffile.imwrite(tmp_path / "tile.tif", np.zeros((64, 64, 3), np.uint8), tile=(64, 64), compression="zlib")
    with tifffile.TiffFile(tmp_path / "tile.tif", mode="r+") as tiff:
        for tag in "TileWidth", "TileLength":
            tiff.pages[0].tags[tag].overwrite(60_000)
    too_large = "pixels.dzi", "side.dzi", "tiles.dzi", "tile.dzi", "tile.tif", "flat.png", "interlaced.png"
    causes = dict.fromkeys(too_large, "the limit of")
    causes |= {"bomb.dzi": "damaged", "hollow.png": "damaged", "laughs.dzi": "not allowed"}
    endings = capped(tmp_path, [f"analyze {name} --out out" for name in causes])
    for (name, cause), (status, said) in zip(causes.items(), endings, strict=True):
        assert (status, name in said, cause in said) == (2, True, True), said


def test_a_slide_near_the_limit_that_lacks_its_tiles_is_a_result(tmp_path):
    pyramid(tmp_path, "sparse", 999_000, 999_000)
    ((status, said),) = capped(tmp_path, ["analyze sparse.dzi --out out"])
    assert (status, "not scanned" in said) == (0, True), said


def test_annotations_past_a_limit(tmp_path):
    Image.new("RGB", (64, 64), "pink").save(tmp_path / "film.png")
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(301 * 10**6)
    collection = '{"type": "GeometryCollection", "geometries": ['
    files = {
        "many.csv": ("x,y,label\n" + "1,1,ring\n" * 500_001, "more than 500,000"),
        "many.geojson": ("[" + "{}," * 500_000 + "{}]", "more than 500,000"),
        "deep.json": ("[" * 10**6, "nested too deeply"),
        "deep.geojson": ('{"geometry": ' + collection * 10**5 + "]}" * 10**5 + "}", "nested too deeply"),
        "deep.xml": ("<a>" * 10**5 + "</a>" * 10**5, "not the XML of"),
    }
    for name, (text, _) in files.items():
        (tmp_path / name).write_text(text)
    causes = {name: cause for name, (_, cause) in files.items()} | {"large.csv": "larger than 300 MB"}
    endings = capped(tmp_path, [f"marks import film.png {name} --reader A" for name in causes])
    for (name, cause), (status, said) in zip(causes.items(), endings, strict=True):
        assert (status, name in said, cause in said) == (2, True, True), said


def test_a_write_that_fails_is_named_and_leaves_the_old_files(run, analysed_slide, tmp_path):
    def files():
        return {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}

    analysed_slide()
    lines = ["analyze film.png --out out", "convert film.png out/copy.dzi --overwrite", "report film.png --out out"]
    for line in lines:
        run(line)
    before = files()
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    for status, said in capped(tmp_path, lines, "import sys; sys.dont_write_bytecode = True;" + no_room + CAPPED):
        assert (status, "Error: out/" in said) == (2, True), said
    assert files() == before
