"""What a file may ask of us. Each limit lies above what scanners and cameras write."""

from pathlib import Path

from napari_malaria.errors import InputError

MAX_SIDE = 4_000_000  # a whole 75 mm slide at 0.05 µm a pixel is 1.5 million across
MAX_PIXELS = 10**12
MAX_TILE_SIDE = 8192
MAX_TILE_BYTES = 512 * 2**20
MAX_DESCRIPTOR_BYTES = 2**20
MAX_IN_MEMORY_PIXELS = 64 * 10**6  # a flat image past this is unpacked to disk
MAX_FLAT_PIXELS = 10**10


def check_size(path: Path, width: int, height: int, most: int = MAX_PIXELS) -> None:
    if min(width, height) < 1:
        raise InputError(f"{path}: its size is given as {width} × {height} pixels")
    if max(width, height) > MAX_SIDE or width * height > most:
        limit = f"{MAX_SIDE:,} pixels a side and {most // 10**9:,} gigapixels"
        raise InputError(f"{path}: {width} × {height} pixels is past the limit of {limit}")
