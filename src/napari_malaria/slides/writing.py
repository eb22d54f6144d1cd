"""Writing a picture as a DeepZoom pyramid, in one pass from the top."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from napari_malaria.errors import InputError
from napari_malaria.files import put_in_place, scratch_beside
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.progress import Progress, unwatched
from napari_malaria.slides.formats.deepzoom import TILES_SUFFIX, Descriptor
from napari_malaria.slides.pixels import halved
from napari_malaria.slides.slide import Level, Picture, glass
from napari_malaria.slides.tiled import DECODING_THREADS, Tile, TiledPicture

BAND_ROWS = 512
BLOCK_COLUMNS = 4096


class _LevelWriter:
    """Takes a level's rows from the top. Writes each row of tiles once it is whole, and hands the halved rows on."""

    def __init__(
        self, index: int, about: Descriptor, write: Callable[[list[tuple[Tile, Box, np.ndarray]]], None]
    ) -> None:
        self._index, self._about, self._write = index, about, write
        self._level: Level = about.levels[index]
        self._coarser = _LevelWriter(index + 1, about, write) if index + 1 < len(about.levels) else None
        self._rows = np.empty((0, self._level.width, 3), np.uint8)
        self._top = 0  # the level's row that `_rows` starts at
        self._halved_to = 0
        self._tile_row = 0

    def add(self, rows: np.ndarray) -> None:
        size, overlap, level = self._about.tile_size, self._about.overlap, self._level
        self._rows = np.concatenate([self._rows, rows])
        bottom = self._top + len(self._rows)
        while (y := self._tile_row * size) < level.height and min(y + size + overlap, level.height) <= bottom:
            tiles = []
            for column, x in enumerate(range(0, level.width, size)):
                box = Box(x, y, x + size, y + size)
                pixels = self._rows[box.grown(overlap).clipped(level.box).moved(0, -self._top).slices]
                tiles.append((Tile(self._index, column, self._tile_row), box.clipped(level.box), pixels))
            self._write(tiles)
            self._tile_row += 1
        paired = bottom if bottom == level.height else bottom - bottom % 2
        if self._coarser and paired > self._halved_to:
            self._coarser.add(halved(self._rows[self._halved_to - self._top : paired - self._top]))
        self._halved_to = paired
        needed = max(min(self._tile_row * size - overlap, paired), 0)
        self._rows, self._top = self._rows[needed - self._top :].copy(), needed


def _encoder(format: str, quality: int) -> Callable[[np.ndarray], bytes]:
    if format == "png":
        return lambda pixels: cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
    # A ring's chromatin is a few pixels of colour, which the higher qualities keep at full resolution.
    return lambda pixels: simplejpeg.encode_jpeg(pixels, quality, colorsubsampling="444" if quality > 90 else "420")


def write_deepzoom(
    picture: Picture,
    path: Path,
    *,
    tile_size: int = 254,
    overlap: int = 1,
    format: str = "jpeg",
    quality: int = 90,
    progress: Progress = unwatched,
) -> list[LeftOut]:
    """Write `path` and its `_files` folder, replacing any that exist only once all is written. Returns the gaps.

    Memory grows with the picture's width alone. A tile that is all gap is not written, so it stays a gap.
    """
    if format not in ("jpeg", "jpg", "png"):
        raise InputError(f"{path}: tiles can be written as jpeg or png, not as {format}")
    about = Descriptor(*picture.levels[0][:2], tile_size, overlap, format, picture.microns_per_pixel).checked(path)
    with scratch_beside(path) as scratch:
        tiles, descriptor = scratch / "tiles", scratch / "descriptor"
        gaps = _write_tiles(picture, about, tiles, _encoder(format, quality), progress)
        descriptor.write_text(about.xml())
        final = path.with_name(path.stem + TILES_SUFFIX)
        if final.exists():
            put_in_place(final, scratch / "replaced", sync=False)
        put_in_place(tiles, final, sync=False)  # a tile that a power cut empties is reported as unreadable
        put_in_place(descriptor, path)
    return gaps


def _write_tiles(
    picture: Picture, about: Descriptor, root: Path, encode: Callable[[np.ndarray], bytes], progress: Progress
) -> list[LeftOut]:
    folders = [root / str(number) for number in reversed(range(len(about.levels)))]
    for folder in folders:
        folder.mkdir(parents=True)
    gaps: dict[LeftOut, None] = {}
    pending: set[Box] = set()  # the gaps that reach below the tiles written so far

    def write_tile(tile: Tile, box: Box, pixels: np.ndarray) -> None:
        file = folders[tile.level] / f"{tile.column}_{tile.row}.{about.format}"
        file.write_bytes(encode(np.ascontiguousarray(pixels)))

    def write_row(row: list[tuple[Tile, Box, np.ndarray]]) -> None:
        if row[0][0].level == 0 and pending:
            span = Box(0, row[0][1].y0, about.width, row[0][1].y1)
            lost = np.zeros((span.height, span.width), bool)
            for box in pending:
                lost[box.clipped(span).moved(0, -span.y0).slices] = True
            pending.difference_update([box for box in pending if box.y1 <= span.y1])
            row = [entry for entry in row if not lost[:, entry[1].x0 : entry[1].x1].all()]
        list(pool.map(lambda entry: write_tile(*entry), row))

    # Whole tiles of the source at a time, so that none is decoded twice.
    unit_width, unit_height = picture.tile_sizes[0] if isinstance(picture, TiledPicture) else (1, BAND_ROWS)
    columns, rows = unit_width * -(-BLOCK_COLUMNS // unit_width), unit_height * -(-200 // unit_height)
    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        writer = _LevelWriter(0, about, write_row)
        for y in range(0, about.height, rows):
            progress(y, about.height)
            span = Box(0, y, about.width, y + rows).clipped(picture.box)
            band = glass(span)
            for x in range(0, about.width, columns):
                patch = picture.read(0, Box(x, y, x + columns, span.y1).clipped(span))
                band[:, x : x + columns] = patch.pixels
                gaps.update(dict.fromkeys(patch.gaps))
                pending.update(gap.box for gap in patch.gaps)
            writer.add(band)
    progress(about.height, about.height)
    return list(gaps)
