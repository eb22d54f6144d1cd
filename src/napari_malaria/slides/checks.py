"""What a file may ask of us, and its faults in the user's words. Each limit lies above what scanners write."""

from collections.abc import Iterator
from contextlib import contextmanager

from napari_malaria.errors import InputError
from napari_malaria.slides.address import Source

MAX_SIDE = 4_000_000  # a whole 75 mm slide at 0.05 µm a pixel is 1.5 million across
MAX_PIXELS = 10**12
MAX_FLAT_PIXELS = 10**10
MAX_PROGRESSIVE_PIXELS = 400 * 10**6
MAX_IN_MEMORY_PIXELS = 64 * 10**6  # a flat image past this is unpacked to disk
MAX_TILES = 20 * 10**6
MAX_TILE_SIDE = 8192
MAX_TILE_BYTES = 512 * 2**20
MAX_DESCRIPTOR_BYTES = 2**20
NO_PYRAMID = "{} has no pyramid, so it is slow to open and to zoom out of. `napari-malaria convert` makes one."


def check_size(path: Source, width: int, height: int, most: int = MAX_PIXELS) -> None:
    if min(width, height) < 1:
        raise InputError(f"{path}: its size is given as {width} × {height} pixels")
    if max(width, height) > MAX_SIDE or width * height > most:
        limit = f"{MAX_SIDE:,} pixels a side and {most // 10**9:,} gigapixels"
        raise InputError(f"{path}: {width} × {height} pixels is past the limit of {limit}")


def check_tiles(path: Source, width: int, height: int, tile_width: int, tile_height: int) -> None:
    if min(tile_width, tile_height) < 1 or tile_width * tile_height > MAX_TILE_SIDE**2:
        limit = f"1 to {MAX_TILE_SIDE} pixels square"
        raise InputError(f"{path}: its tiles of {tile_width} × {tile_height} pixels are outside the limit of {limit}")
    if -(-width // tile_width) * -(-height // tile_height) > MAX_TILES:
        raise InputError(f"{path}: it has more tiles than the limit of {MAX_TILES:,}")


def plausible_scale(microns_per_pixel: object) -> float | None:
    """The scale, if it can be a microscope's. Most files that have none carry a printer's 72 or 300 dots an inch."""
    try:
        microns = float(str(microns_per_pixel))
    except ValueError:
        return None
    return microns if 0.005 <= microns <= 5 else None


def gone(path: Source) -> InputError:
    return InputError(f"{path}: the slide has gone: it was moved, changed or deleted, or its disk was disconnected")


def damaged(path: Source, error: Exception) -> InputError:
    """Whatever a library raises while parsing a file is that file's fault."""
    if isinstance(error, InputError):
        return error
    if isinstance(error, FileNotFoundError):  # each system has its own words
        return InputError(f"{path}: no such file or directory")
    if isinstance(error, OSError) and error.strerror:
        return InputError(f"{path}: {error.strerror[0].lower()}{error.strerror[1:]}")
    cause = " ".join(str(error).split())[:200] or type(error).__name__
    return InputError(f"{path}: the file is damaged or cut off ({cause})")


@contextmanager
def passing_over_damage() -> Iterator[None]:
    """A damaged tile is reported when it is read. A slide that has gone, or a server that fails, stops all at once."""
    try:
        yield
    except InputError:
        raise
    except Exception:
        pass


@contextmanager
def blamed_on(path: Source) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise damaged(path, error) from error
