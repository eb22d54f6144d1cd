"""Decoded pixels, kept within a budget."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable

from napari_malaria.slides.picture import Patch

ENTRY_BYTES = 1024  # so that entries without pixels are bounded too


class PatchCache:
    """Drops what was least recently used. Safe to use from several threads."""

    def __init__(self, megabytes: int, at_least: int = 1) -> None:
        self._at_least = at_least
        self._free = megabytes * 2**20
        self._patches: OrderedDict[Hashable, Patch] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Patch | None:
        with self._lock:
            patch = self._patches.get(key)
            if patch is not None:
                self._patches.move_to_end(key)
            return patch

    def put(self, key: Hashable, patch: Patch) -> None:
        with self._lock:
            if key not in self._patches:
                self._patches[key] = patch
                self._free -= patch.pixels.nbytes + ENTRY_BYTES
            while self._free < 0 and len(self._patches) > self._at_least:
                self._free += self._patches.popitem(last=False)[1].pixels.nbytes + ENTRY_BYTES


# The budgets are the whole program's, however many slides are open. Keys are unique to one opened picture.
BROWSED = PatchCache(256)
# For the small reads of an analysis, which often share a tile.
RECENT = PatchCache(16 * min(os.cpu_count() or 1, 16), at_least=4)
COSTLY = PatchCache(256)  # whole fields, and overviews that took a pass over the slide to make
