"""New specimens onto the worklist, and a folder into which a camera is still saving."""

import os
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.run import analyze
from napari_malaria.analysis.store import load_analysis
from napari_malaria.errors import InputError
from napari_malaria.progress import Cancelled, Progress, unwatched
from napari_malaria.slides import Slide, open_slide
from napari_malaria.slides.address import Source
from napari_malaria.slides.formats.deepzoom import TILES_SUFFIX
from napari_malaria.slides.formats.detection import FIELD_SUFFIXES, is_zarr
from napari_malaria.slides.formats.folder import contents, subfolders_with_photographs
from napari_malaria.slides.work_folder import SUFFIX, remember_place, work_folder

DEEPEST = 3  # such as a month, a day and a patient


def specimens_in(folder: Path) -> list[Path]:
    """What a folder of cases holds. Empty for anything that is itself one specimen."""
    if not folder.is_dir() or is_zarr(folder) or folder.name.endswith((TILES_SUFFIX, SUFFIX)):
        return []
    fields, scans, _ = contents(folder)
    inner = subfolders_with_photographs(folder)
    cases = [field for field in fields if _has_work(field)]
    holds_cases = len(cases) == len(fields) or any(map(_has_work, (*scans, *inner)))
    if fields and (_has_work(folder) or not holds_cases):
        return []
    if {scan.suffix.lower() for scan in scans} == {".dcm"}:  # the levels of one slide
        scans = scans[:1]
    return [*cases, *scans, *inner] if len(scans) > 1 or inner or cases else []


def are_loose_photographs(paths: list[Path]) -> bool:
    """Several might be the fields of one specimen, or one of each of several."""
    chosen = [path for path in paths if path.is_file() and path.suffix.lower() in FIELD_SUFFIXES]
    fields = {field for folder in {path.parent for path in chosen} for field in contents(folder)[0]}
    return sum(path in fields and not _has_work(path) for path in chosen) > 1


def enter(paths: Iterable[Path], progress: Progress = unwatched) -> tuple[list[Path], list[str]]:
    """Make a case of each specimen. Gives those that were opened, and why any could not be."""
    entered, failures = [], []
    given = (Path(os.path.abspath(path)) for path in paths)  # noqa: PTH100 (as `open_slide` does)
    specimens = list(dict.fromkeys(each for path in given for each in _new_in(path)))
    for done, path in enumerate(specimens):
        progress(done, len(specimens))
        try:
            work_folder(open_slide(path), create=True)
            entered.append(path)
        except (InputError, OSError) as error:
            failures.append(str(error))
    return entered, failures


def analyse_waiting(source: Source | Slide, progress: Progress = unwatched) -> Analysis:
    """Unless it has a finished analysis. Of a folder, only the added fields are analysed."""
    slide = source if isinstance(source, Slide) else open_slide(source)
    if (kept := load_analysis(slide)) and kept.finished:
        return kept
    if not (analysis := analyze(slide, keep=True, progress=progress)).finished:
        raise Cancelled
    return analysis


class Arrivals:
    """Tells when a folder's photographs have changed, and the camera has finished writing them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._taken = self._last = self._listing()

    def have_come(self) -> bool:
        """To be asked every second or two. It is true once for each change, when nothing has moved since last asked."""
        before, self._last = self._last, self._listing()
        settled = self._last == before != self._taken and all(size for size, _ in before.values())
        self._taken = before if settled else self._taken
        return settled and bool(before)

    def take(self, names: Container[str]) -> None:
        """These are in hand as they now are, so their coming is no news."""
        now = self._listing()
        self._taken = {
            name: now[name] if name in names else self._taken[name]
            for name in now
            if name in names or name in self._taken
        }

    def _listing(self) -> dict[str, tuple[int, int]]:
        try:
            with os.scandir(self.folder) as entries:
                fields = [
                    each for each in entries if each.name.lower().endswith(FIELD_SUFFIXES) and each.name[0] != "."
                ]
                return {each.name: (each.stat().st_size, each.stat().st_mtime_ns) for each in fields}
        except OSError:
            return {}


def _new_in(path: Path, depth: int = 0) -> Iterator[Path]:
    """The cases that a folder already holds are listed without being opened."""
    if path.name.endswith((TILES_SUFFIX, SUFFIX)):  # people drag these along with their slides
        remember_place(path.parent)
    elif depth < DEEPEST and (inner := specimens_in(path)):
        remember_place(path)
        yield from (each for one in inner if not _has_work(one) for each in _new_in(one, depth + 1))
    else:
        yield path


def _has_work(path: Path) -> bool:
    return path.with_name(path.name + SUFFIX).is_dir()
