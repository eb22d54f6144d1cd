"""Opening slides and reading views, against OpenSlide and the napari-wsi plugin.

The plugin is measured where it can be imported. Install it apart, so that napari does not offer it:
`pip install --target PEER napari-wsi`, then run with `PYTHONPATH=PEER`.
"""

import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import openslide
import pyvips
import simplejpeg
import tifffile
import zarr

from benchmarks.measure import Row, seconds
from napari_malaria.geometry import Box
from napari_malaria.learning.simulator import sample_path
from napari_malaria.slides import Picture, disk_cache, open_slide
from napari_malaria.slides.formats.deepzoom import DeepZoom, Descriptor
from napari_malaria.slides.preview import Previewer
from napari_malaria.slides.tiled import Tile
from napari_malaria.viewer.reader import layer_data

VIEWS = [Box(x, y, x + 1920, y + 1080) for y in range(37, 7000, 1536) for x in range(91, 8000, 2560)]  # share no tile
HUGE_SIDE = 316_228
SLOW_TILE_S = 0.05
OPEN_IN_NEW_PROCESS = """
import sys, time, numpy, psutil
from napari_malaria.viewer.reader import layer_data, open_slide
before, start = psutil.Process().memory_info().rss, time.perf_counter()
levels = layer_data(open_slide(sys.argv[1]))[0]
numpy.asarray(levels[-1])
print(time.perf_counter() - start, (psutil.Process().memory_info().rss - before) / 1e6)
"""
SLOW_SERVER = """
import http.server, os, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    def log_message(self, *arguments): pass
    def do_GET(self):
        time.sleep(float(sys.argv[2]))
        if not os.path.isfile(path := sys.argv[1] + self.path):
            return self.send_error(404)
        size, wanted = os.path.getsize(path), self.headers["Range"]
        first, last = map(int, wanted[6:].split("-")) if wanted else (0, size)
        with open(path, "rb") as file:
            file.seek(first)
            data = file.read(last + 1 - first)
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", len(data))
        self.send_header("Content-Range", f"bytes {first}-{first + len(data) - 1}/{size}")
        self.end_headers()
        self.wfile.write(data)
http.server.ThreadingHTTPServer.request_queue_size = 128
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


class SlowDeepZoom(DeepZoom):
    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        time.sleep(SLOW_TILE_S)
        return super()._decode(tile, box)


def write_slides(smear: np.ndarray, scratch: Path) -> tuple[Path, Path]:
    image = pyvips.Image.new_from_array(smear, interpretation="srgb").replicate(3, 3).crop(0, 0, 10240, 8192)
    image.dzsave(str(scratch / "views"), tile_size=256, overlap=1, suffix=".jpeg[Q=80]")
    tiles = {"tile": True, "tile_width": 256, "tile_height": 256}
    image.tiffsave(str(scratch / "views.tiff"), pyramid=True, compression="jpeg", Q=80, **tiles)
    return scratch / "views.dzi", scratch / "views.tiff"


def write_zarr(smear: np.ndarray, scratch: Path) -> Path:
    group = zarr.open_group(path := scratch / "views.zarr", mode="w", zarr_format=2)
    pixels, steps = np.tile(np.moveaxis(smear, 2, 0), (2, 2)), (1, 4, 16)
    for step in steps:
        level = pixels[:, ::step, ::step]
        group.create_array(str(step), shape=level.shape, dtype=level.dtype, chunks=(3, 512, 512))[:] = level
    group.attrs["multiscales"] = [{"axes": list("cyx"), "datasets": [{"path": str(step)} for step in steps]}]
    return path


def write_huge_slides(smear: np.ndarray, scratch: Path) -> tuple[Path, Path]:
    """100 gigapixels: a DeepZoom with one tile a level, and a TIFF whose two million tiles all point at one."""
    about = Descriptor(HUGE_SIDE, HUGE_SIDE, 256, 0, "jpeg")
    tile = simplejpeg.encode_jpeg(smear[:256, :256].copy(), colorsubsampling="420")
    for number in range(len(about.levels)):
        (folder := scratch / "huge_files" / str(number)).mkdir(parents=True, exist_ok=True)
        (folder / "0_0.jpeg").write_bytes(tile)
    (scratch / "huge.dzi").write_text(about.xml())
    with tifffile.TiffWriter(scratch / "huge.tiff", bigtiff=True) as writer:
        for index, level in enumerate(about.levels[:12]):
            tiles = iter([tile] + [b""] * ((-(-level.width // 256)) ** 2 - 1))
            layout = {"shape": (level.height, level.width, 3), "dtype": np.uint8, "tile": (256, 256)}
            writer.write(tiles, compression="jpeg", subfiletype=int(index > 0), metadata=None, **layout)
    with tifffile.TiffFile(scratch / "huge.tiff", mode="r+") as tiff:
        for page in list(tiff.pages):
            for tag in page.tags["TileOffsets"], page.tags["TileByteCounts"]:
                tag.overwrite([tag.value[0]] * tag.count)
    return scratch / "huge.dzi", scratch / "huge.tiff"


def view_ms(read: Callable[[Box], object]) -> float:
    return 1000 * statistics.median(seconds(partial(read, view)) for view in VIEWS)


def array_ms(level: np.ndarray) -> float:
    return view_ms(lambda view: np.asarray(level[view.slices]))


def peers_ms(tiff: Path) -> dict[str, float]:
    handle = openslide.OpenSlide(tiff)
    times = {"OpenSlide": view_ms(lambda view: handle.read_region(view[:2], 0, (view.width, view.height)))}
    try:
        from napari_wsi.reader import wsi_reader_openslide
    except ImportError:
        return times
    return times | {"napari-wsi": array_ms(wsi_reader_openslide(str(tiff))(str(tiff))[0][0][0])}


def blurred_then_sharp(picture: Picture, path: Path) -> str:
    ready = threading.Event()
    previewer = Previewer(picture, ready.set)
    first, sharp = [], []
    for view in VIEWS[::4]:
        exact = open_slide(path).pictures[0].read(0, view).pixels
        start = time.perf_counter()
        pixels = previewer.read(0, view)
        first.append(time.perf_counter() - start)
        while not np.array_equal(pixels, exact) and ready.wait(10):
            ready.clear()
            pixels = previewer.read(0, view)
        sharp.append(time.perf_counter() - start)
    previewer.close()
    return f"shown in {1000 * statistics.median(first):.0f} ms, sharp in {1000 * statistics.median(sharp):.0f} ms"


def on_a_server(path: Path) -> Row:
    """From a server in a process of its own, so that it takes no turns from the reader's threads."""
    command = [sys.executable, "-c", SLOW_SERVER, str(path.parent), str(SLOW_TILE_S)]
    fresh_cache = mock.patch.object(disk_cache, "cache_folder", lambda: path.parent / "cache")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, fresh_cache:
        try:
            picture = open_slide(f"http://127.0.0.1:{server.stdout.readline().strip()}/{path.name}").pictures[0]
            what = f"A view from a server that takes {1000 * SLOW_TILE_S:.0f} ms a request, {path.suffix}"
            return Row(what, blurred_then_sharp(picture, path))
        finally:
            server.kill()


def run(scratch: Path) -> list[Row]:
    sample = open_slide(sample_path()).pictures[0]
    smear = sample.read(0, sample.box).pixels
    deepzoom, tiff = write_slides(smear, scratch)
    peers, rows = peers_ms(tiff), []
    for kind, path in ("DeepZoom", deepzoom), ("TIFF", tiff):
        level = layer_data(open_slide(path))[0][0]
        cold, warm = array_ms(level), array_ms(level)
        what = f"A cold 1920 x 1080 view through the layer's array, {kind}"
        rows += [Row(what, f"{cold:.1f} ms", f"{name}: {ms:.0f} ms", f"{ms / cold:.1f}×") for name, ms in peers.items()]
        rows.append(Row(f"The same view again, {kind}", f"{warm:.1f} ms"))
    for kind, path in zip(("DeepZoom", "TIFF"), write_huge_slides(smear, scratch), strict=True):
        report = subprocess.run([sys.executable, "-c", OPEN_IN_NEW_PROCESS, path], capture_output=True, check=True)
        took, megabytes = map(float, report.stdout.split())
        rows.append(Row(f"Opening 100 gigapixels, {kind}", f"{took:.2f} s, {megabytes:.0f} MB"))
    what = f"A view from a disk that takes {1000 * SLOW_TILE_S:.0f} ms a tile"
    rows.append(Row(what, blurred_then_sharp(SlowDeepZoom(deepzoom), deepzoom)))
    return [*rows, *map(on_a_server, (deepzoom, tiff, write_zarr(smear, scratch)))]
