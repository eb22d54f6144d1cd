"""What was fetched from servers, on the disk and within a limit."""

import hashlib
import os
import threading
import zlib
from contextlib import suppress
from pathlib import Path

from napari_malaria.files import cache_folder, replacing

CACHE_MB = 2000
TRIMMED_SHARE = 0.1  # of the cache, which is then free for new tiles until it is looked over again


class DiskCache:
    """Files that several processes share. Those unused for longest go first."""

    def __init__(self) -> None:
        self.folder = cache_folder() / "web"
        self.limit = CACHE_MB * 10**6
        self._room, self._trimming = 0.0, threading.RLock()

    def path(self, key: object) -> Path:
        return self.folder / hashlib.sha256(ascii(key).encode()).hexdigest()[:32]

    def get(self, key: object) -> bytes | None:
        with suppress(OSError):
            entry = (path := self.path(key)).read_bytes()
            os.utime(path)
            if entry[:4] == zlib.crc32(data := entry[4:]).to_bytes(4):  # entries are not synced
                return data
        return None

    def put(self, key: object, data: bytes) -> None:
        # One at a time, or trimming would miss what is being written. A full disk costs only speed.
        with self._trimming, suppress(OSError):
            self.make_room(len(data) + 4)
            with replacing(self.path(key), sync=False) as draft:
                draft.write_bytes(zlib.crc32(data).to_bytes(4) + data)

    def make_room(self, size: int) -> None:
        with self._trimming:
            if size > self._room:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)  # these are patients' pictures
                self._room = self.limit - self._trimmed_to(self.limit * (1 - TRIMMED_SHARE) - size)
                self._room = min(self._room, self.limit * TRIMMED_SHARE + size)  # other processes write too
            self._room -= size

    def _trimmed_to(self, most: float) -> int:
        entries = []
        for entry in os.scandir(self.folder):
            with suppress(OSError):
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        total = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if total <= most:
                break
            with suppress(OSError):
                Path(path).unlink()
                total -= size
        return total
