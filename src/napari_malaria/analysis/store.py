"""Analyses, and the finished tasks of a run that may go on, in the slide's work folder."""

import json
import shutil
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, PositiveFloat

from napari_malaria.analysis.blocks import Part, Task
from napari_malaria.analysis.covered import box_table
from napari_malaria.analysis.plan import AnyTask, Settings
from napari_malaria.analysis.result import Analysis, Overlap, Sample
from napari_malaria.analysis.seams import NO_SEAM, Seam
from napari_malaria.cells import Cells, FilmKind, Tally
from napari_malaria.errors import InputError, too_new
from napari_malaria.files import replacing
from napari_malaria.geometry import Box, LeftOut, Region
from napari_malaria.methods.method import Scale
from napari_malaria.slides import Slide
from napari_malaria.slides.fingerprints import digest
from napari_malaria.slides.work_folder import work_folder

VERSION = 2
_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, IndexError, zipfile.BadZipFile)


class StoredAnalysis(BaseModel):
    """All of an analysis but its cells. Version 1 lacks the fields that have a default."""

    images: tuple[str, ...]
    pictures: tuple[str, ...]  # their fingerprints
    method: str
    model_version: str
    cell_diameter_px: PositiveFloat | None
    left_out: tuple[LeftOut, ...]
    warnings: tuple[str, ...]
    region: Region | None
    finished: bool
    blocks: list[tuple[int, int, int, int, int]] | None = None
    sample: Sample | None = None
    overlaps: tuple[Overlap, ...] = ()
    model_name: str = ""
    diameters: tuple[PositiveFloat | None, ...] = ()
    film: FilmKind = FilmKind.THIN


def _write(path: Path, cells: Cells, about: dict[str, Any]) -> None:
    text = json.dumps(about | {"version": VERSION})
    with replacing(path) as scratch:
        np.savez(scratch, allow_pickle=False, about=np.frombuffer(text.encode(), np.uint8), **cells.columns())


def _about(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.load(file) as stored:
        about = json.loads(stored["about"].tobytes())
    if about["version"] > VERSION:
        raise too_new(path)
    return about


def _cells(path: Path) -> Cells:
    with path.open("rb") as file, np.load(file) as stored:
        return Cells.at(**{name: stored[name] for name in stored.files if name != "about"})


def _analysis_file(slide: Slide, method: str, *, create: bool = False) -> Path:
    return work_folder(slide, create=create) / f"analysis-{method}.npz"


def save_analysis(slide: Slide, analysis: Analysis) -> None:
    """Unless the one that is stored is better."""
    path = _analysis_file(slide, analysis.method, create=True)
    with suppress(*_DAMAGE):
        _about(path)  # one from a later release is refused
    if analysis.partial or not analysis.cells.counted.any():
        with suppress(InputError):
            if not analysis.may_replace(load_analysis(slide, analysis.method)):
                return
    about = vars(analysis) | {"pictures": [picture.fingerprint for picture in slide.pictures]}
    about["blocks"] = None if analysis.blocks is None else analysis.blocks.tolist()
    _write(path, analysis.cells, StoredAnalysis.model_validate(about).model_dump())


def load_analysis(slide: Slide, method: str = "default") -> Analysis | None:
    path = _analysis_file(slide, method)
    if not path.exists():
        return None
    try:
        return _on_todays_pictures(slide, StoredAnalysis.model_validate(_about(path)), _cells(path))
    except _DAMAGE as error:
        raise InputError(f"{path}: this stored analysis is damaged ({error}). Analyse the slide again.") from error


def stored_tally(folder: Path) -> Tally | None:
    """Of the default method's analysis in a work folder, without its slide. None unless there is one that ended."""
    with suppress(*_DAMAGE):
        about = _about(path := folder / "analysis-default.npz")
        with path.open("rb") as file, np.load(file) as stored:
            return Tally.of(stored["label"][stored["counted"]]) if about["finished"] else None
    return None


def _on_todays_pictures(slide: Slide, stored: StoredAnalysis, cells: Cells) -> Analysis | None:
    """A folder's fields may have been added, renamed or removed."""
    now = _positions_now(slide, stored.images, stored.pictures)
    region = stored.region and replace(stored.region, image=now[stored.region.image])
    if max(now) < 0 or (region and region.image < 0):
        return None
    blocks = None
    if stored.blocks is not None:
        blocks = box_table((now[image], Box(*box)) for image, *box in stored.blocks if now[image] >= 0)
    elif stored.finished and len(cells):
        blocks = box_table((image, slide.pictures[image].box) for image in now if image >= 0)
    overlaps = [Overlap(replace(part, image=now[part.image]), now[first]) for part, first in stored.overlaps]
    overlaps = [overlap for overlap in overlaps if overlap.region.image >= 0]
    has_all = len(set(now) - {-1}) == len(slide.pictures) and all(first >= 0 for _, first in overlaps)
    cells = replace(cells, image=np.array(now, np.int32)[cells.image])
    changed: dict[str, Any] = {
        "images": tuple(slide.names),
        "left_out": tuple(area._replace(image=now[area.image]) for area in stored.left_out if now[area.image] >= 0),
        "region": region,
        "finished": stored.finished and has_all,
        "blocks": blocks,
        "overlaps": tuple(overlaps),
    }
    same = {name: value for name, value in stored if name != "pictures"}
    diameters = dict(zip(now, stored.diameters or [stored.cell_diameter_px] * len(now), strict=True))
    return Analysis(cells[cells.image >= 0], **same | changed).on(slide, diameters)


def _positions_now(slide: Slide, names: Sequence[str], fingerprints: Sequence[str]) -> list[int]:
    """Where each stored picture is today, or -1."""
    free = {(picture.name, picture.fingerprint): at for at, picture in enumerate(slide.pictures)}
    same = [free.pop(stored, -1) for stored in zip(names, fingerprints, strict=True)]
    renamed = {fingerprint: at for (_, fingerprint), at in free.items()}
    return [at if at >= 0 else renamed.pop(fingerprint, -1) for at, fingerprint in zip(same, fingerprints, strict=True)]


class RunStore:
    """Keeps a run's tasks and its result. A disk that fails costs the keeping, never the run.

    A slide's blocks are kept until the run ends. A folder's fields stay, so that only added ones need analysing.
    """

    def __init__(self, slide: Slide, settings: Settings, tasks: Sequence[AnyTask], keep: bool) -> None:
        self._slide, self._settings, self._keep = slide, settings, keep
        self._files: dict[AnyTask, Path] = {}
        self._kept: set[Path] = set()
        if not keep or len(tasks) < 2:
            return
        with suppress(OSError):
            self._folder = work_folder(slide, create=True) / f"blocks-{settings.method.name}"
            self._folder /= digest([settings.identity().encode()])
            pictures = {image: slide.pictures[image] for image in {task.image for task in tasks}}
            stamps = {image: (picture.fingerprint, picture.stamp) for image, picture in pictures.items()}
            for task in tasks:
                block = (task.core, task.diameter, task.method.thick) if isinstance(task, Task) else ()
                self._files[task] = (
                    self._folder / f"{digest([ascii((stamps[task.image], block)).encode()])}.safetensors"
                )
            kept = set(self._folder.glob("*"))
            if kept.issuperset(self._files.values()):  # nothing is new, so the user means "again"
                shutil.rmtree(self._folder)
            else:
                self._kept = kept

    def get(self, task: AnyTask) -> Part | None:
        if self._files.get(task) not in self._kept:
            return None
        try:
            columns = safetensors.numpy.load(self._files[task].read_bytes())
            about = json.loads(columns.pop("about").tobytes())
            columns["image"] = np.full_like(columns["image"], task.image)
            cells, seam = Cells.at(**{name: columns[name] for name in about["columns"]}), NO_SEAM
            if "own" in about:
                cells, seam = cells[: about["own"]], Seam(columns["seam"], cells[about["own"] :], about["reach"])
            left_out = tuple(LeftOut(Box(*box), reason, task.image) for box, reason, _ in about["left_out"])
            return Part(cells, left_out, Scale(*about["scale"]), seam)
        except (*_DAMAGE, safetensors.SafetensorError):
            return None

    def put(self, task: AnyTask, part: Part) -> None:
        # A tile that could not be read may be there next time, and a field may be judged in other company.
        may_change = part.scale.diameter is None or any(gap.reason in ("absent", "unreadable") for gap in part.left_out)
        if task in self._files and not may_change:
            rows, beyond, reach = part.seam
            columns = (Cells.joined([part.cells, beyond]) if len(beyond) else part.cells).columns()
            about = {"left_out": part.left_out, "scale": part.scale, "columns": [*columns]}
            text = json.dumps(about | {"own": len(part.cells), "reach": reach}).encode()
            # A cluster's client writes a thousand of these a second, and NumPy's own archive takes a millisecond.
            with suppress(OSError), replacing(self._files[task], sync=False) as scratch:
                scratch.write_bytes(
                    safetensors.numpy.save(columns | {"seam": rows, "about": np.frombuffer(text, np.uint8)})
                )

    def finish(self, analysis: Analysis) -> Analysis:
        if not self._keep:
            return analysis
        try:
            save_analysis(self._slide, analysis)
            if self._files and analysis.finished and analysis.cells.counted.any():
                self._tidy()
        except OSError as error:
            return replace(analysis, warnings=(*analysis.warnings, f"This analysis could not be kept: {error}."))
        return analysis

    def _tidy(self) -> None:
        if self._settings.region or len(self._slide.pictures) == 1:
            shutil.rmtree(self._folder if self._settings.region else self._folder.parent, ignore_errors=True)
            return
        for other in set(self._folder.parent.glob("*")) - {self._folder}:
            shutil.rmtree(other, ignore_errors=True)
