"""A reader's file of cells, and their answers. It holds pictures alone: no slide, patient, position or machine call."""

import io
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import Field

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.files import data_folder, replacing
from napari_malaria.json_files import Stored
from napari_malaria.review.marks import Mark
from napari_malaria.review.panels.plan import MOST_CELLS
from napari_malaria.review.store import MarkStore

CELLS_SUFFIX, ANSWERS_SUFFIX = ".cells", ".answers"
PLAN, READERS = "panel.json", "readers"
COVER = "cover.json"
LARGEST_PICTURE_PX = 1024


class Cover(Stored):
    subject: str = Field(pattern=r"^[0-9a-f]{32}-[0-9]{1,4}$")  # the panel, and the assignment in it
    reader: str = Field(min_length=1)
    cells: int = Field(ge=0, le=MOST_CELLS)


@contextmanager
def picture_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Pictures are compressed already. Refusing further compression bounds what a file can unpack to."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            packed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
            if packed or sum(member.file_size for member in members) > path.stat().st_size:
                raise zipfile.BadZipFile
            yield archive
    except (zipfile.BadZipFile, KeyError, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{path}: not a panel's file of cells, or a damaged one") from error
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from error


def write_packet(path: Path, cover: Cover, jpegs: Iterable[bytes]) -> None:
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(COVER, cover.model_dump_json())
        for place, jpeg in enumerate(jpegs):
            archive.writestr(f"{place}.jpg", jpeg)


def decoded(jpeg: bytes, source: Path) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
            if max(image.size) > LARGEST_PICTURE_PX:
                raise ValueError("it is too large")
            return np.asarray(image.convert("RGB"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{source}: a cell's picture can't be read") from error


def labels_in(store: MarkStore, cells: int) -> np.ndarray:
    """An answer's id is its cell's place in the reader's file. 0 where there is no answer."""
    marks = (store.marks.get(str(place)) for place in range(cells))
    return np.array([mark.label if mark else 0 for mark in marks], np.uint8)


class Packet:
    """A reader at work on their cells, which are known only by their place in the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with picture_archive(path) as archive:
            self.cover = Cover.parse(archive.read(COVER), path)
            self._jpegs = [archive.read(f"{place}.jpg") for place in range(self.cover.cells)]
        folder = path.absolute().parent
        self.in_panel = folder.name == READERS and (folder.parent / PLAN).exists()
        # A file that came by mail may lie in a temporary folder, which is no place for hours of work.
        kept = data_folder() / "panels" / self.cover.subject
        home = (path if self.in_panel else kept).with_suffix(ANSWERS_SUFFIX)
        self.store = MarkStore(home, self.cover.reader, self.cover.subject)

    def __len__(self) -> int:
        return self.cover.cells

    def label(self, place: int) -> Label | None:
        mark = self.store.marks.get(str(place))
        return mark.label if mark else None

    def picture(self, place: int) -> np.ndarray:
        return decoded(self._jpegs[place], self.path)

    def decide(self, places: Sequence[int], label: Label) -> None:
        self.store.change(label.caption, [Mark(0, 0, label, id=str(place)) for place in places])

    def save_answers(self, target: Path) -> None:
        """The one file that the reader returns."""
        if not self.store.history:
            raise InputError(f"{self.path}: no cell has been answered yet")
        if target.suffix.lower() != ANSWERS_SUFFIX:
            raise InputError(f"{target}: the name of a file of answers ends in {ANSWERS_SUFFIX}")
        with replacing(target) as scratch:
            shutil.copyfile(self.store.path, scratch)
