"""Where the work on a slide is kept."""

import json
import os
import re
import shutil
from pathlib import Path

from napari_malaria.errors import too_new
from napari_malaria.files import data_folder, is_writable, put_in_place, replacing, scratch_beside
from napari_malaria.slides.fingerprints import digest
from napari_malaria.slides.slide import Slide

SUFFIX = ".malaria"
RECORD = "slide.json"  # says which slide a work folder belongs to
VERSION = 1
PACKAGE = Path(__file__).parents[1]


def work_folder(slide: Slide, *, create: bool = False) -> Path:
    """The slide's work folder, which need not exist. Pass `create` before writing there; without it nothing is made."""
    beside, store = _places(slide)
    travelling = _find(slide, beside) if beside else None
    if travelling and is_writable(travelling):
        folder = travelling
    elif kept := _find(slide, store):
        folder = kept
    elif travelling and not create:
        folder = travelling
    else:
        folder = _unused_name(slide, beside if beside and not travelling and is_writable(beside) else store)
        if travelling:
            _copy_writable(travelling, folder)
    if create:
        _claim(folder, slide)
    return folder


def work_folders(slide: Slide) -> list[Path]:
    """Every work folder that the slide has. There are two once it has been worked on in a read-only place too."""
    return [folder for place in _places(slide) if place and (folder := _find(slide, place))]


def _places(slide: Slide) -> tuple[Path | None, Path]:
    """The folder that the slide lies in, if work may be kept there, and the place for work that can't."""
    if override := os.environ.get("NAPARI_MALARIA_WORK"):
        return None, Path(override).absolute()
    # The sample lies among the program's own files, which an update replaces.
    has_place = slide.path and not slide.path.is_relative_to(PACKAGE)
    return slide.path.parent if slide.path and has_place else None, data_folder() / "work"


def _names(slide: Slide) -> tuple[str, str]:
    """The folder's name, and its name where another slide has taken that."""
    name = slide.name if slide.path else re.sub(r"[^\w. -]", "_", slide.name)
    name = name.encode(errors="replace")[:200].decode(errors="ignore")
    return name + SUFFIX, f"{name}.{digest([slide.fingerprint.encode()])[:8]}{SUFFIX}"


def _unused_name(slide: Slide, place: Path) -> Path:
    plain, distinct = (place / name for name in _names(slide))
    return distinct if plain.exists() else plain


def _record(folder: Path) -> dict | None:
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    is_sound = isinstance(record, dict) and all(isinstance(record.get(key), str) for key in ("fingerprint", "name"))
    return record if is_sound else None


def _find(slide: Slide, place: Path) -> Path | None:
    plain, distinct = (place / name for name in _names(slide))
    for folder in (plain, distinct):
        if (record := _record(folder)) and slide.matches(record["fingerprint"]):
            return _checked(folder, record)
    for folder in sorted(place.glob("*" + SUFFIX)):
        # Under another name, it is this slide's only if that name is gone: a copy of a slide has work of its own.
        if record := _record(folder):
            is_anothers = record["name"] != slide.name and slide.path and (slide.path.parent / record["name"]).exists()
            if not is_anothers and slide.matches(record["fingerprint"]):
                return _checked(folder, record)
    # A folder whose record is lost is still the work of the slide that it is named after.
    return next((folder for folder in (distinct, plain) if folder.is_dir() and _record(folder) is None), None)


def _checked(folder: Path, record: dict) -> Path:
    if record.get("version") != VERSION:
        raise too_new(folder)
    return folder


def _copy_writable(source: Path, target: Path) -> None:
    """Carry on from work that lies in a read-only place. A copy that is cut short never takes the original's place."""
    with scratch_beside(target) as scratch:
        for file in source.rglob("*"):
            if file.is_file() and not file.is_symlink():
                copy = scratch / file.relative_to(source)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        put_in_place(scratch, target)


def _claim(folder: Path, slide: Slide) -> None:
    record = {"version": VERSION, "fingerprint": slide.fingerprint, "name": slide.name}
    if _record(folder) != record:
        with replacing(folder / RECORD) as draft:
            draft.write_text(json.dumps(record))
