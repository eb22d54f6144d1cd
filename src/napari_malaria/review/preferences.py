"""Small things that are remembered for convenience. Losing one costs no work, so a bad file reads as none."""

from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import Field

from napari_malaria.files import replacing
from napari_malaria.review.stored import Versioned, is_newer
from napari_malaria.user_folders import config_folder

MOST_RECENT = 10


class Remembered(Versioned):
    @classmethod
    def read(cls, path: Path) -> Self:
        with suppress(OSError, ValueError):
            if not is_newer(data := path.read_bytes()):
                return cls.model_validate_json(data)
        return cls()

    def write(self, path: Path) -> None:
        """A newer release's file is left as it is."""
        with suppress(OSError, ValueError):
            if is_newer(path.read_bytes()):
                return
        with suppress(OSError, ValueError), replacing(path) as draft:
            draft.write_text(self.model_dump_json(), encoding="utf-8")


class Preferences(Remembered):
    """Of whoever uses this account."""

    reader: str = ""
    recent: list[str] = Field(default_factory=list)  # slides' paths, the latest first
    thumbnail_px: int = 100

    @classmethod
    def load(cls) -> Self:
        return cls.read(_path())

    @classmethod
    def change(cls, **changes: object) -> None:
        cls.load().model_copy(update=changes).write(_path())

    @classmethod
    def opened(cls, slide: Path) -> None:
        cls.change(recent=[*dict.fromkeys([str(slide), *cls.load().recent])][:MOST_RECENT])


def _path() -> Path:
    return config_folder() / "reader.json"
