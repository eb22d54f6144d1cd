"""Who reads, their preferences, and where each reader's marks on a slide are kept."""

import hashlib
import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import Field

from napari_malaria.errors import InputError
from napari_malaria.files import config_folder, replacing
from napari_malaria.json_files import Versioned
from napari_malaria.review.database import Damaged, MarkDatabase
from napari_malaria.review.store import SPARE, MarkStore
from napari_malaria.slides import Slide
from napari_malaria.slides.address import Source
from napari_malaria.slides.work_folder import work_folder, work_folders

FOLDER = "marks"
SUFFIX = ".sqlite"
MOST_RECENT = 10


def reader_name(typed: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", typed).encode(errors="replace").decode().split())
    if not name:
        raise InputError("A reader needs a name: it is stored with each mark.")
    return name


def file_stem(reader: str) -> str:
    """Safe on every system. Names that differ only in letter case or spacing are one reader; no others share a stem."""
    name = reader_name(reader).casefold()
    legible = re.sub(r"[^a-z0-9]+", "-", unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode())
    return f"{legible.strip('-')[:40] or 'reader'}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def open_marks(slide: Slide, reader: str) -> MarkStore:
    """That reader's marks on the slide. Nothing is written until there is something to keep."""
    stem, copies = file_stem(reader), []
    for path in _files(slide):
        with suppress(InputError):  # another reader's trouble is not this one's, and the store reports its own
            if (name := _reader_in(path, slide)) and file_stem(name) == stem:
                copies.append(path)
    return MarkStore(
        lambda create: work_folder(slide, create=create) / FOLDER / (stem + SUFFIX),
        reader_name(reader),
        slide.fingerprint,
        copies=copies,
        same_subject=slide.matches,
    )


def readers_of(slide: Slide) -> list[str]:
    """Everyone with marks on this slide. An unreadable file is an error, or a consensus would lack a voice."""
    names = [name for path in _files(slide) if (name := _reader_in(path, slide))]
    return sorted({file_stem(name): name for name in names}.values())


def _files(slide: Slide) -> list[Path]:
    """A file that was handed over, or doubled by a sync service, may have any name."""
    files = (path for folder in work_folders(slide) for path in (folder / FOLDER).glob("*" + SUFFIX))
    return sorted(path for path in files if not path.name.startswith("."))  # macOS leaves "._" files on shared disks


def _reader_in(path: Path, slide: Slide) -> str | None:
    spare = MarkDatabase(path.with_name(path.name + SPARE))
    try:
        about = MarkDatabase(path).about() or spare.about()
    except Damaged:
        if not (about := spare.about()):
            raise
    return about[0] if about and slide.matches(about[1]) else None


class Remembered(Versioned):
    @classmethod
    def read(cls, path: Path) -> Self:
        with suppress(OSError, ValueError):
            if not cls.is_newer(data := path.read_bytes()):
                return cls.model_validate_json(data)
        return cls()

    def write(self, path: Path) -> None:
        """A newer release's file is left as it is."""
        with suppress(OSError, ValueError):
            if self.is_newer(path.read_bytes()):
                return
        with suppress(OSError, ValueError), replacing(path) as draft:
            draft.write_text(self.model_dump_json(), encoding="utf-8")


class Preferences(Remembered):
    """Of whoever uses this account."""

    reader: str = ""
    recent: list[str] = Field(default_factory=list)  # slides' paths, the latest first
    thumbnail_px: int = 100
    models: dict[str, str] = Field(default_factory=dict)  # by method: the file chosen in place of the shipped one

    @classmethod
    def load(cls) -> Self:
        return cls.read(_path())

    @classmethod
    def change(cls, **changes: object) -> None:
        cls.load().model_copy(update=changes).write(_path())

    @classmethod
    def opened(cls, slide: Source) -> None:
        cls.change(recent=[*dict.fromkeys([str(slide), *cls.load().recent])][:MOST_RECENT])


def _path() -> Path:
    return config_folder() / "reader.json"
