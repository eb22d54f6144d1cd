"""One specimen: a scan, a photograph, or a folder of photographed fields."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import overload

from napari_malaria.slides.fingerprints import file_fingerprint, file_stamp
from napari_malaria.slides.picture import Picture

FINGERPRINTED_FIELDS = 16


class Slide:
    def __init__(self, pictures: Sequence[Picture], name: str, path: Path | None, warnings: Sequence[str] = ()) -> None:
        self.pictures = pictures
        self.name = name
        self.path = path  # absolute; None for an array that came from no file
        self.warnings = list(warnings)

    @classmethod
    def of(cls, picture: Picture) -> "Slide":
        return cls((picture,), picture.name, picture.path, picture.warnings)

    def __repr__(self) -> str:
        return f"<Slide {self.name!r}>"

    @property
    def is_folder(self) -> bool:
        return False

    @property
    def names(self) -> list[str]:
        """The pictures' file names, without opening any."""
        return [picture.name for picture in self.pictures]

    @cached_property
    def fingerprint(self) -> str:
        """From content alone. Store it with work on this slide, and test a stored one with `matches`."""
        return self.pictures[0].fingerprint

    @property
    def stamp(self) -> str:
        """Changes with any change of the data, and may with a copy. For deciding whether results can be reused."""
        return self.pictures[0].stamp

    def matches(self, fingerprint: str) -> bool:
        """Whether work stored with that fingerprint was done on this specimen."""
        return fingerprint == self.fingerprint


class Fields(Sequence[Picture]):
    """A folder's pictures, each opened on first use."""

    def __init__(self, files: Sequence[Path], open_picture: Callable[[Path], Picture]) -> None:
        self.files = files
        self._open = open_picture
        self._opened: dict[Path, Picture] = {}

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
        return self._opened.get(file) or self._opened.setdefault(file, self._open(file))


class Folder(Slide):
    """It stays the same specimen when fields are added, removed or renamed."""

    pictures: Fields

    @property
    def is_folder(self) -> bool:
        return True

    @property
    def names(self) -> list[str]:
        return [file.name for file in self.pictures.files]

    @cached_property
    def fingerprint(self) -> str:
        files = self.pictures.files
        spread = files[:: -(-len(files) // FINGERPRINTED_FIELDS)]
        return "-".join(sorted({file_fingerprint(file) for file in spread}))

    @cached_property
    def _field_fingerprints(self) -> set[str]:
        return {file_fingerprint(file) for file in self.pictures.files}

    @property
    def stamp(self) -> str:
        return file_stamp(self.pictures.files)

    def matches(self, fingerprint: str) -> bool:
        if fingerprint == self.fingerprint:
            return True
        stored, present = set(fingerprint.split("-")), self._field_fingerprints
        # One shared picture may be a calibration slide or a logo that every folder has.
        return len(stored & present) >= min(2, len(stored), len(present))
