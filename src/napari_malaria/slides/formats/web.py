"""DeepZoom pyramids and TIFFs on a web server. OME-Zarr is in `web_zarr`, since zarr is slow to import."""

import io
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from napari_malaria.errors import InputError
from napari_malaria.files import replacing
from napari_malaria.slides.address import Address
from napari_malaria.slides.checks import MAX_DESCRIPTOR_BYTES, gone, passing_over_damage
from napari_malaria.slides.fingerprints import SAMPLE_BYTES, digest, sample_offsets
from napari_malaria.slides.focus import in_focus
from napari_malaria.slides.formats.deepzoom import TILES_SUFFIX, DeepZoomTiles, Descriptor, parse_descriptor
from napari_malaria.slides.formats.detection import TIFF_MAGICS
from napari_malaria.slides.formats.tiff import DiskFile, Tiff, check_supported, needs_openslide
from napari_malaria.slides.formats.tiff_layout import Layout, read_layout
from napari_malaria.slides.pixels import open_image
from napari_malaria.slides.server import CONNECTIONS, Headers, Server
from napari_malaria.slides.slide import OVERVIEW_SIDE, Picture
from napari_malaria.slides.tiled import Tile, TiledPicture

HEADER_BLOCK = 2**16
STILL_THERE_S = 5


class OnServer(TiledPicture):
    """What a format's reader needs besides, to be on a server. It comes first among the base classes."""

    waiting_threads = CONNECTIONS

    def _settle(self, server: Server, root: Address, version: str, fingerprint: Callable[[], str]) -> None:
        """`root` is the file that says that the slide is there, and `version` is that file's."""
        self.address, self._server, self._root_file = server.address, server, root
        self._seen_at = time.monotonic()
        self._fingerprint = fingerprint()
        server.version = digest([self._fingerprint.encode(), version.encode()])

    @property
    def fingerprint(self) -> str:
        return self._fingerprint

    @property
    def stamp(self) -> str:
        return f"{self._server.version}{self.plane or ''}"

    def check_present(self) -> None:
        """A slide that was taken off the server must not pass for one whose tiles are all absent."""
        if time.monotonic() - self._seen_at > STILL_THERE_S:
            if self._server.fetch(self._root_file, 0, 1, most=0)[0] is None:
                raise gone(self._server.address)
            self._seen_at = time.monotonic()


class WebDeepZoom(OnServer, DeepZoomTiles):
    """Its folders can't be listed, so a few tiles are asked for to see how it is laid out."""

    def __init__(self, server: Server, about: Descriptor, version: str) -> None:
        address = server.address
        self.name, self._server, self._seen_at = address.name, server, time.monotonic()
        self._tiles, self._root_file = address.with_ending(TILES_SUFFIX), address
        small = min(about.tile_size, OVERVIEW_SIDE)
        count = next(at for at, level in enumerate(about.levels, 1) if max(level.width, level.height) <= small)
        super().__init__(about, about.levels[:count])
        self._top, self._suffix = len(about.levels) - 1, about.format
        if not self._has_level(0):
            self._find_layout()
        while count > 1 and not self._has_level(count - 1):
            count -= 1
        super().__init__(about, about.levels[:count])
        self._settle(server, address, version, self._sampled_fingerprint)

    def _bytes(self, tile: Tile) -> bytes | None:
        return self._server.get(self._tiles / str(self._top - tile.level) / f"{tile.column}_{tile.row}.{self._suffix}")

    def _has_level(self, level: int) -> bool:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            return any(pool.map(self._bytes, self.sample_tiles(level, 3)))

    def _find_layout(self) -> None:
        """Writers mix `jpg` and `jpeg`, and libvips may number from a level that is larger than one pixel."""
        sizes, usual = [level[:2] for level in self._about.levels], self._top
        other = {"jpg": ["jpeg"], "jpeg": ["jpg"]}.get(self._about.format.lower(), [])
        for suffix in self._about.format, *other:
            self._top, self._suffix = usual, suffix
            with passing_over_damage():
                if first := self._server.get(self._tiles / "0" / f"0_0.{suffix}"):
                    size = open_image(io.BytesIO(first)).size
                    self._top = sizes.index(size) if size in sizes else 0
            if any(self._has_level(level) for level in (0, min(self._top, self.stored_levels - 1))):
                return
        raise InputError(f"{self._server.address}: the server has none of its tiles in {self._tiles.name}")


class WebFile:
    """A file that is read in parts. From a server that can't send parts it is downloaded, once."""

    def __init__(self, server: Server, head: bytes, headers: Headers) -> None:
        self._server, self._headers = server, headers
        self._copy = None if headers.is_part and headers.size else self._downloaded(head)
        self.size = self._copy.size if self._copy else headers.size or 0
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            samples = pool.map(lambda offset: self.read(offset, SAMPLE_BYTES), sample_offsets(self.size))
            self.fingerprint = digest([str(self.size).encode(), *samples])  # the same as on a disk

    def read(self, offset: int, length: int) -> bytes:
        if self._copy:
            return self._copy.read(offset, length)
        server, length = self._server, min(length, self.size - offset)
        key = server.version, offset, length
        if length <= 0:
            return b""
        if server.version and (data := server.cache.get(key)) is not None:
            return data
        data, headers = server.fetch(server.address, offset, length, most=length)
        if data is None or len(data) != length or headers != self._headers:
            raise gone(server.address)
        if server.version:
            server.cache.put(key, data)
        return data

    def _downloaded(self, head: bytes) -> DiskFile:
        server, cache = self._server, self._server.cache
        path = cache.path((str(server.address), self._headers, digest([head]), self._headers.version or uuid.uuid4()))
        limit = f"the limit of {cache.limit // 10**6:,} MB"
        too_large = InputError(f"{server.address}: its server can't send parts, and it is past {limit}. Download it.")
        if (self._headers.size or 0) > cache.limit:
            raise too_large

        def receive(response: Any) -> None:
            with draft.open("wb") as file:
                for part in response.stream(2**20):
                    file.write(part)
                    if file.tell() > cache.limit:
                        raise too_large

        if not path.exists():
            cache.make_room(self._headers.size or 0)
            with replacing(path) as draft:
                if server.ask(server.address, receive) is None:
                    raise gone(server.address)
        path.touch()
        return DiskFile(path)


class _Stream(io.RawIOBase):
    """For tifffile, whose many small reads are served from a few large ones."""

    def __init__(self, file: WebFile) -> None:
        self._file, self._at = file, 0
        self._blocks: dict[int, bytes] = {}

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._file.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        view, (block, skipped) = memoryview(buffer).cast("B"), divmod(self._at, HEADER_BLOCK)
        if skipped + len(view) > HEADER_BLOCK:
            data = self._file.read(self._at, len(view))
        else:
            if block not in self._blocks:
                self._blocks[block] = self._file.read(block * HEADER_BLOCK, HEADER_BLOCK)
            data = self._blocks[block][skipped : skipped + len(view)]
        view[: len(data)] = data
        self._at += len(data)
        return len(data)


class WebTiff(OnServer, Tiff):
    def __init__(self, server: Server, layout: Layout, file: WebFile, version: str) -> None:
        self._settle(server, server.address, version, lambda: file.fingerprint)
        super().__init__(server.address, layout, file.read)


def _open_tiff(server: Server, head: bytes, headers: Headers) -> Picture:
    file, address = WebFile(server, head, headers), server.address
    stream: Any = _Stream(file)
    first = read_layout(address, 0, stream)
    page = first.levels[0][0]
    if needs_openslide(first) or page.is_ndpi or page.is_scn or page.is_bif or page.is_philips:
        raise InputError(f"{address}: this scanner's format can be read only from a disk. Download it.")
    check_supported(address, first)

    def open_plane(plane: int) -> Picture:
        stream.seek(0)
        return WebTiff(server, read_layout(address, plane, stream) if plane else first, file, headers.version)

    return in_focus(open_plane, first.planes, is_certain=first.is_focus_stack)


def open_on_server(address: Address) -> Picture:
    server = Server(address)
    is_descriptor = address.suffix.lower() in (".dzi", ".xml")
    head, headers = server.fetch(address, None if is_descriptor else 0, HEADER_BLOCK, most=MAX_DESCRIPTOR_BYTES)
    if head is None:
        raise InputError(f"{address}: the server has no such slide (404)")
    if head.startswith(TIFF_MAGICS):
        return _open_tiff(server, head[:HEADER_BLOCK], headers)
    if is_descriptor:
        return WebDeepZoom(server, parse_descriptor(address, head), headers.version)
    raise InputError(f"{address}: only a .dzi, a TIFF or a .zarr opens by its address. Download it.")
