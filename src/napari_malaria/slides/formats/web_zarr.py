"""OME-Zarr on a web server."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import zarr
from zarr.abc.store import RangeByteRequest, Store, SuffixByteRequest

from napari_malaria.errors import InputError
from napari_malaria.slides.address import Address
from napari_malaria.slides.checks import MAX_DESCRIPTOR_BYTES
from napari_malaria.slides.focus import in_focus
from napari_malaria.slides.formats.omezarr import OmeZarr, ZarrImage
from napari_malaria.slides.formats.web import OnServer
from napari_malaria.slides.server import CONNECTIONS, Refused, Server
from napari_malaria.slides.slide import Picture

ROOT_FILES = {"zarr.json": 3, ".zattrs": 2}  # with the version of Zarr that has each
METADATA = ("zarr.json", ".zattrs", ".zgroup", ".zarray")
_FETCHING = ThreadPoolExecutor(CONNECTIONS, "zarr")  # asyncio's own pool has too few threads on a small computer


class ServerStore(Store):
    """Only ever read, and through our `Server`: zarr's own store follows redirections and takes some faults for 404."""

    supports_writes = supports_deletes = supports_listing = supports_partial_writes = False

    def __init__(self, server: Server) -> None:
        super().__init__(read_only=True)
        self._server = server

    def __eq__(self, other: object) -> bool:
        return other is self

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        data = await asyncio.get_running_loop().run_in_executor(_FETCHING, self._bytes, key, byte_range)
        return None if data is None else prototype.buffer.from_bytes(data)

    async def get_partial_values(self, prototype: Any, key_ranges: Iterable[tuple[str, Any]]) -> list[Any]:
        return await asyncio.gather(*(self.get(key, prototype, byte_range) for key, byte_range in key_ranges))

    async def exists(self, key: str) -> bool:
        return await asyncio.get_running_loop().run_in_executor(_FETCHING, self._bytes, key, None) is not None

    def _bytes(self, key: str, wanted: Any) -> bytes | None:
        span: tuple[int, ...] = ()
        if isinstance(wanted, RangeByteRequest):
            span = wanted.start, wanted.end - wanted.start
        elif wanted:
            span = (-wanted.suffix if isinstance(wanted, SuffixByteRequest) else wanted.offset,)
        try:
            return self._server.get(self._server.address / key, *span)
        except Refused:
            if key.endswith(METADATA):  # zarr asks for each kind, and S3 says "forbidden" of what it lacks
                return None
            raise

    def _unsupported(self, *arguments: object) -> NoReturn:
        raise NotImplementedError

    set = set_partial_values = delete = list = list_prefix = list_dir = _unsupported  # type: ignore[assignment]


class WebZarr(OnServer, OmeZarr):
    def __init__(self, server: Server, root: Address, version: str, image: ZarrImage, plane: int) -> None:
        super().__init__(image, plane)
        self._settle(server, root, version, lambda: image.fingerprint)


def open_zarr_on_server(address: Address) -> Picture:
    server, refusal = Server(address), None
    for name in ROOT_FILES:
        try:
            data, headers = server.fetch(address / name, most=MAX_DESCRIPTOR_BYTES)
        except Refused as error:
            data, refusal = None, error
        if data is not None:
            break
    else:
        raise refusal or InputError(f"{address}: the server has no such slide (404)")
    options: dict[str, Any] = {"mode": "r", "zarr_format": ROOT_FILES[name], "use_consolidated": False}
    image = ZarrImage(address, zarr.open_group(ServerStore(server), **options))
    return in_focus(lambda plane: WebZarr(server, address / name, headers.version, image, plane), image.planes)
