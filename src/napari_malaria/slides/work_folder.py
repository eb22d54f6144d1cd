"""Where the work on a slide is kept."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from napari_malaria.errors import InputError, too_new
from napari_malaria.files import data_folder, is_writable, replacing
from napari_malaria.slides.fingerprints import digest
from napari_malaria.slides.formats.detection import is_zarr, open_picture
from napari_malaria.slides.formats.folder import WORK_SUFFIX, Folder, contents, listed
from napari_malaria.slides.identity import (
    KNOWN,
    InDoubt,
    KnownPicture,
    KnownPictures,
    Match,
    Sameness,
    compare,
    find_saved_again,
    take_up,
)
from napari_malaria.slides.slide import Slide
from napari_malaria.slides.work_copies import bring_back, copy_writable, take_in

SUFFIX = WORK_SUFFIX
RECORD = "slide.json"  # says which slide a work folder belongs to
VERSION = 1
PACKAGE = Path(__file__).parents[1]
SAMPLES = PACKAGE.parents[1] / "sample_data"  # in a checkout; work on them is no case

_CLUES: dict[Path, dict[str, list[str]]] = {}  # by place and folder: its slide's name and fingerprints, read once
_TAKEN_UP: WeakKeyDictionary[Slide, Path] = WeakKeyDictionary()
_CLAIMED: WeakKeyDictionary[Slide, tuple[Path, int]] = WeakKeyDictionary()  # with so many pictures decoded


def work_folder(slide: Slide, *, create: bool = False) -> Path:
    """The slide's work folder, which need not exist. Pass `create` before writing there; without it nothing is made.

    Raises `InDoubt` where only the user can say whose the work is.
    """
    beside, store = _places(slide)
    travelling, kept = _found(slide)
    if travelling and is_writable(travelling):
        folder = travelling
        if kept:
            bring_back(kept, travelling)
    elif kept:
        folder = kept
        if travelling and _TAKEN_UP.get(slide) != kept:  # a colleague may have written there since
            take_in(travelling, kept)
    elif travelling and not create:
        folder = travelling
    else:
        folder = _unused_name(slide, beside if beside and not travelling and is_writable(beside) else store)
        if travelling:
            copy_writable(travelling, folder)
    if _TAKEN_UP.get(slide) != folder and (travelling or kept):
        take_up(slide, folder)
        if (record := record_in(folder)) and record["fingerprint"] != slide.fingerprint:
            find_saved_again(slide, folder)
        _TAKEN_UP[slide] = folder
    if create:
        _claim(folder, slide)
    return folder


def work_folders(slide: Slide) -> list[Path]:
    """Every work folder that the slide has: two while it is read-only, and more for a DICOM slide of several files."""
    work_folder(slide)
    if _is_dicom(slide.name):
        return [match.folder for place in _places(slide) if place for match in _matches(slide, place, every=True)]
    return [folder for folder in _found(slide) if folder]


def recognised(slide: Slide) -> Slide:
    """A slide that was just opened, as its work knows it: without the photographs of an earlier specimen."""
    named = (place / _names(slide)[0] for place in _places(slide) if place)
    with suppress(InputError, OSError):  # its pixels can be read all the same, and whatever needs its work is told
        if isinstance(slide, Folder):
            if not_ours := take_up(slide, work_folder(slide)).not_ours:
                return _without(slide, {name for name, file in slide.file_fingerprints.items() if file in not_ours})
        elif slide.likenesses and any(folder.exists() for folder in named):
            work_folder(slide)
    return slide


def settle(slide: Slide, *, same: bool) -> None:
    """The user's answer to `InDoubt`. Open the slide again afterwards."""
    try:
        work_folder(slide)
    except InDoubt as doubt:
        match = doubt.match
    else:
        raise InputError(f"{slide.path}: there is no doubt about which specimen this is")
    beside, store = _places(slide)
    if same:
        if not is_writable(folder := match.folder):
            copy_writable(match.folder, folder := _unused_name(slide, store))
        known = take_up(slide, folder)
        find_saved_again(slide, folder)
        gone = {key: known.pictures.get(key, KnownPicture()) for key in match.gone}
        known = known.changed(pictures=known.pictures | gone, removed=known.removed | match.gone)
    else:
        assert isinstance(slide, Folder)
        known = KnownPictures(not_ours=frozenset(slide.file_fingerprints[name] for name in match.shared))
        if len(match.shared) == len(slide.names):
            known = KnownPictures()
        else:
            slide = _without(slide, set(match.shared))
        folder = _unused_name(slide, beside if beside and is_writable(beside) else store)
    _claim(folder, slide, known)


def record_in(folder: Path) -> dict | None:
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except OSError, ValueError, RecursionError:
        return None
    is_sound = isinstance(record, dict) and all(isinstance(record.get(key), str) for key in ("fingerprint", "name"))
    return record if is_sound else None


def work_store() -> Path:
    """The place for work that can't lie beside its slide."""
    override = os.environ.get("NAPARI_MALARIA_WORK")
    return Path(override).absolute() if override else data_folder() / "work"


def remember_place(place: Path) -> None:
    """A folder that holds work folders, for the worklist. A file for each, so that no window drops another's."""
    if not (file := data_folder() / "case-folders" / digest([bytes(place)])).exists():
        with suppress(OSError), replacing(file) as draft:
            draft.write_bytes(bytes(place))


def remembered_places() -> list[Path]:
    return [Path(os.fsdecode(file.read_bytes())) for file in sorted(data_folder().glob("case-folders/[!.]*"))]


def _places(slide: Slide) -> tuple[Path | None, Path]:
    """The folder that the slide lies in, if work may be kept there, and the place for work that can't."""
    beside = slide.path.parent if slide.path and _source(slide) and not os.environ.get("NAPARI_MALARIA_WORK") else None
    return beside, work_store()


def _source(slide: Slide) -> str:
    """None for the sample: it lies among the program's own files, which an update replaces."""
    return "" if slide.path and slide.path.is_relative_to(PACKAGE) else str(slide.source or "")


def _names(slide: Slide) -> tuple[str, str]:
    """The folder's name, and its name where another slide has taken that."""
    name = slide.name if slide.path else re.sub(r"[^\w. -]", "_", slide.name)
    name = name.encode(errors="replace")[:200].decode(errors="ignore")
    return name + SUFFIX, f"{name}.{digest([slide.fingerprint.encode()])[:8]}{SUFFIX}"


def _unused_name(slide: Slide, place: Path) -> Path:
    plain, distinct = (place / name for name in _names(slide))
    return distinct if plain.exists() else plain


def _without(slide: Folder, names: set[str]) -> Folder:
    theirs, ours = ([file for file in slide.pictures.files if (file.name in names) is left] for left in (True, False))
    if not theirs or not ours:
        return slide
    return Folder(
        slide.path, ours, [*slide.warnings, f"Photographs of another specimen are left out: {listed(theirs)}."]
    )


def _found(slide: Slide) -> tuple[Path | None, Path | None]:
    """Its work beside it, and in the store."""
    best = [max(_matches(slide, place), default=None) if place else None for place in _places(slide)]
    travelling, kept = (match.folder if match and match.sameness is Sameness.SAME else None for match in best)
    if not (travelling or kept) and any(best):
        raise InDoubt(slide, max(filter(None, best)))
    return travelling, kept


def _matches(slide: Slide, place: Path, every: bool = False) -> list[Match]:
    plain, distinct = (place / name for name in _names(slide))
    for folder in () if every else (plain, distinct):
        if (record := record_in(folder)) and (record["name"], record["fingerprint"]) == (slide.name, slide.fingerprint):
            return [Match(Sameness.SAME, 1, _checked(folder, record))]
    matches = []
    for folder in _candidates(slide, place):
        if record := record_in(folder):
            match = _match(slide, folder, record)
            matches += [match._replace(folder=_checked(folder, record))] if match.sameness else []
    # A folder whose record is lost is still the work of the slide that it is named after, if its pictures agree.
    lost = [folder for folder in (distinct, plain) if not matches and folder.is_dir() and record_in(folder) is None]
    matches += [compare(slide, folder, slide.fingerprint, has_its_name=True) for folder in lost[:1]]
    return [match for match in matches if match.sameness]


def _candidates(slide: Slide, place: Path) -> list[Path]:
    """The folders that were this name's, or that know one of its pictures."""
    try:
        names = [name for name in os.listdir(place) if name.endswith(SUFFIX)]  # noqa: PTH208 (few need a path)
    except OSError:
        return []
    clues = _CLUES.setdefault(place, {})
    for name in set(names) - clues.keys():
        if record := record_in(place / name):
            clues[name] = [record["name"], *f"{record['fingerprint']}-{record.get('saved_again')}".split("-")]
    own = {slide.name, *slide.file_fingerprints.values()} if clues else set()
    stem = _names(slide)[0].removesuffix(SUFFIX) + "."
    return [place / name for name in names if name.startswith(stem) or not own.isdisjoint(clues.get(name, ()))]


def _match(slide: Slide, folder: Path, record: dict) -> Match:
    was_at = str(record.get("source") or "") if folder.parent == work_store() else ""
    has_its_name = record["name"] == slide.name and was_at in ("", _source(slide))
    if record["fingerprint"] != slide.fingerprint:
        match = compare(slide, folder, record["fingerprint"], has_its_name)
    elif record["name"] == slide.name or (_is_dicom(slide.name) and _is_dicom(record["name"])):
        return Match(Sameness.SAME, 1, folder)
    else:
        match = Match(Sameness.SAME, 1, folder)
    # Under another name, it is this slide's only if that slide is gone: a copy of a slide has work of its own.
    rival = Path(was_at or slide.path.parent / record["name"]) if slide.path and not has_its_name else None
    return (
        Match(Sameness.OTHER, 0, folder)
        if match.sameness and rival and _is_still_there(rival, folder, record)
        else match
    )


def _is_still_there(path: Path, folder: Path, record: dict) -> bool:
    """A camera's folder that was renamed is soon followed by another of the old name."""
    try:
        fields = contents(path)[0] if path.is_dir() and not is_zarr(path) else []
        there = Folder(path, fields, []) if fields else Slide.of(open_picture(path))
        return compare(there, folder, record["fingerprint"], has_its_name=True).sameness is Sameness.SAME
    except InputError, OSError:
        return False


def _is_dicom(name: str) -> bool:
    """Any of such a slide's files opens the whole of it."""
    return name.lower().endswith(".dcm")


def _checked(folder: Path, record: dict) -> Path:
    if record.get("version") != VERSION:
        raise too_new(folder)
    return folder


def _claim(folder: Path, slide: Slide, known: KnownPictures | None = None) -> None:
    record = {"version": VERSION, "fingerprint": slide.fingerprint, "name": slide.name}
    is_sample = slide.path and slide.path.parent == SAMPLES
    record |= {"source": _source(slide)} if folder.parent == work_store() and not is_sample else {}
    record |= {"saved_again": "-".join(sorted(slide.known_as)[:16])} if slide.known_as else {}
    stored, state = record_in(folder), (folder, len(slide.likenesses))
    if (slide.is_folder or slide.likenesses) and (known or stored != record or _CLAIMED.get(slide) != state):
        saved = KnownPictures.load(folder / KNOWN, [])
        if known is None and stored and not saved.pictures:  # the first release kept only these
            known = KnownPictures(pictures=dict.fromkeys(stored["fingerprint"].split("-"), KnownPicture()))
        if (known := (known or saved).with_those_of(slide)) != saved:
            known.save_over(folder / KNOWN)
        _CLAIMED[slide] = state
    if stored != record:
        with replacing(folder / RECORD) as draft:
            draft.write_text(json.dumps(record))
        _CLUES.get(folder.parent, {}).pop(folder.name, None)
    if folder.parent != work_store():
        remember_place(folder.parent)
