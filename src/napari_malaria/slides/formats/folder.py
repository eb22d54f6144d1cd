"""A folder of photographed fields, as one specimen."""

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import overload

from natsort import natsorted, ns

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.slides.checks import MAX_IN_MEMORY_PIXELS, blamed_on, gone
from napari_malaria.slides.fingerprints import file_fingerprint, file_stamp
from napari_malaria.slides.formats.deepzoom import TILES_SUFFIX
from napari_malaria.slides.formats.detection import (
    FIELD_SUFFIXES,
    HEIC_SUFFIXES,
    SLIDE_SUFFIXES,
    TIFF_SUFFIXES,
    UNREAD_SUFFIXES,
    open_picture,
)
from napari_malaria.slides.formats.flat import Photograph
from napari_malaria.slides.slide import OVERVIEW_SIDE, Patch, Picture, Slide, glass

WORK_SUFFIX = ".malaria"
FINGERPRINTED_FIELDS = 16
MOST_LOOKED_AT = 200
NOT_PHOTOGRAPHS = (TILES_SUFFIX, WORK_SUFFIX)
SMALLEST_SCAN_BYTES = 4 * 2**20  # a smaller TIFF is not opened to see whether it is a whole slide


def contents(folder: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """A folder's fields, its whole slides, and its pictures in formats that we don't read; each in natural order."""
    entries = natsorted(sorted(folder.iterdir()), key=lambda path: (path.stem, path.suffix), alg=ns.IGNORECASE)
    entries = [path for path in entries if not path.name.startswith(".")]
    scans = [path for path in entries if path.suffix.lower() in SLIDE_SUFFIXES or _is_tiff_scan(path)]
    fields = [
        path for path in entries if path.suffix.lower() in FIELD_SUFFIXES and path.is_file() and path not in scans
    ]
    # A phone's export often holds each photograph twice, and it would be counted twice.
    copied = {path.stem for path in fields if path.suffix.lower() not in HEIC_SUFFIXES}
    fields = [path for path in fields if not (path.suffix.lower() in HEIC_SUFFIXES and path.stem in copied)]
    return fields, scans, [path for path in entries if path.suffix.lower() in UNREAD_SUFFIXES]


def subfolders_with_photographs(folder: Path) -> list[Path]:
    """Without those that are parts of a slide, or our own work."""

    def holds_one(inner: Path) -> bool:
        return any(path.suffix.lower() in FIELD_SUFFIXES for path in islice(inner.rglob("[!.]*"), MOST_LOOKED_AT))

    with os.scandir(folder) as entries:
        inner = natsorted(Path(entry) for entry in entries if entry.is_dir() and not entry.name.startswith("."))
    apart = (*NOT_PHOTOGRAPHS, *SLIDE_SUFFIXES)
    return [path for path in inner if not path.name.lower().endswith(apart) and holds_one(path)]


def _is_tiff_scan(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES or not path.is_file() or path.stat().st_size < SMALLEST_SCAN_BYTES:
        return False
    try:
        return open_picture(path).box.area > MAX_IN_MEMORY_PIXELS
    except InputError:
        return False


def listed(paths: Sequence[Path]) -> str:
    names = ", ".join(path.name for path in paths[:3])
    return names if len(paths) <= 3 else f"{names} and {len(paths) - 3} more"


class Fields(Sequence[Picture]):
    """A folder's pictures, each opened on first use. One that can't be opened is all gap, and adds a warning."""

    def __init__(self, files: Sequence[Path], warnings: list[str], known_as: Mapping[str, str]) -> None:
        self.files, self._known_as = files, known_as
        self._warnings = warnings
        self._opened: dict[Path, Picture] = {}
        self._opening = threading.Lock()

    def __len__(self) -> int:
        return len(self.files)

    @overload
    def __getitem__(self, index: int) -> Picture: ...
    @overload
    def __getitem__(self, index: slice) -> list[Picture]: ...
    def __getitem__(self, index: int | slice) -> Picture | list[Picture]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        file = self.files[index]
        with self._opening:
            if file not in self._opened:
                self._opened[file] = self._open(file)
                self._opened[file].known_as = self._known_as
            return self._opened[file]

    @property
    def opened(self) -> list[Picture]:
        with self._opening:
            return list(self._opened.values())

    def _open(self, file: Path) -> Picture:
        try:
            picture = open_picture(file)
        except InputError as error:
            if not file.exists():
                raise gone(file) from error
            self._warnings.append(f"{str(error).replace(str(file), file.name)}. It is left out.")
            box = Box(0, 0, OVERVIEW_SIDE, OVERVIEW_SIDE)
            return Photograph(file, box.width, box.height, lambda: Patch(glass(box), (LeftOut(box, "unreadable"),)))
        self._warnings += picture.warnings
        return picture


class Folder(Slide):
    """It stays the same specimen when fields are added, removed or renamed."""

    pictures: Fields
    path: Path

    def __init__(self, path: Path, files: Sequence[Path], warnings: Sequence[str]) -> None:
        super().__init__((), path.name, path, warnings)
        self.pictures = Fields(files, self.warnings, self.known_as)
        self._earlier: frozenset[str] = frozenset()

    @property
    def is_folder(self) -> bool:
        return True

    @property
    def names(self) -> list[str]:
        return [file.name for file in self.pictures.files]

    @cached_property
    def fingerprint(self) -> str:
        files = self.pictures.files
        sample = self._fingerprints(files[:: -(-len(files) // FINGERPRINTED_FIELDS)]).values()
        return "-".join(sorted({self.known_as.get(each, each) for each in sample}))

    @cached_property
    def file_fingerprints(self) -> dict[str, str]:
        return self._fingerprints(self.pictures.files)

    def _fingerprints(self, files: Sequence[Path]) -> dict[str, str]:
        found = {}
        for file in files:
            with suppress(OSError):
                found[file.name] = file_fingerprint(file)
        if not found:
            raise gone(self.path)
        return found

    @property
    def likenesses(self) -> dict[str, bytes]:
        return {picture.name: picture.likeness for picture in self.pictures.opened if picture.likeness}

    def take_for(self, known_as: Mapping[str, str], earlier: frozenset[str] = frozenset()) -> None:
        super().take_for(known_as)
        self._earlier |= earlier

    @property
    def stamp(self) -> str:
        with blamed_on(self.path):
            return file_stamp(self.pictures.files)

    def matches(self, fingerprint: str) -> bool:
        if fingerprint == self.fingerprint:
            return True
        stored, present = set(fingerprint.split("-")), {*self.file_fingerprints.values(), *self._earlier}
        # One shared picture may be a calibration slide or a logo that every folder has.
        return len(stored & present) >= min(2, len(stored), len(present))
