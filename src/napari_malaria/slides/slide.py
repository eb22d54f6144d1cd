"""One specimen: a scan, a photograph, or a folder of photographed fields."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from napari_malaria.slides.picture import Picture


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

    def __deepcopy__(self, memo: dict) -> "Slide":
        return self  # it is only ever read, and napari copies a layer's metadata along with the layer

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
