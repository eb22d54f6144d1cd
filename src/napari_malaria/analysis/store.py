"""Analyses, and the finished blocks of an unfinished one, in the slide's work folder."""

import json
import shutil
import zipfile
from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveFloat, TypeAdapter

from napari_malaria.analysis.blocks import Task
from napari_malaria.analysis.covered import box_table
from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells
from napari_malaria.errors import InputError, too_new
from napari_malaria.files import replacing
from napari_malaria.geometry import Box, LeftOut, Region
from napari_malaria.methods.method import BlockCells
from napari_malaria.slides import Slide
from napari_malaria.slides.fingerprints import digest
from napari_malaria.slides.work_folder import work_folder

VERSION = 2
_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)


def _write(path: Path, findings: BlockCells, about: dict[str, Any]) -> None:
    text = json.dumps(about | {"version": VERSION, "left_out": findings.left_out})
    with replacing(path) as scratch:
        np.savez(scratch, allow_pickle=False, about=np.frombuffer(text.encode(), np.uint8), **findings.cells.columns())


def _about(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.load(file) as stored:
        about = json.loads(stored["about"].tobytes())
    if about["version"] > VERSION:
        raise too_new(path)
    return about


def _read(path: Path) -> tuple[BlockCells, dict[str, Any]]:
    about = _about(path)
    with path.open("rb") as file, np.load(file) as stored:
        cells = Cells.at(**{name: stored[name] for name in stored.files if name != "about"})
    return BlockCells(
        cells, tuple(LeftOut(Box(*box), reason, image) for box, reason, image in about["left_out"])
    ), about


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
    about = {field.name: getattr(analysis, field.name) for field in fields(analysis) if field.name != "cells"}
    about["region"] = asdict(analysis.region) if analysis.region else None
    about["blocks"] = None if analysis.blocks is None else analysis.blocks.tolist()
    about["pictures"] = [picture.fingerprint for picture in slide.pictures]
    _write(path, BlockCells(analysis.cells, analysis.left_out), about)


def load_analysis(slide: Slide, method: str = "default") -> Analysis | None:
    path = _analysis_file(slide, method)
    if not path.exists():
        return None
    try:
        (cells, left_out), about = _read(path)
        now = _positions_now(slide, about["images"], about["pictures"])
        region = about["region"] and Region(
            tuple(map(tuple, about["region"]["vertices"])), now[about["region"]["image"]]
        )
        if max(now) < 0 or (region and region.image < 0):
            return None
        cells = replace(cells, image=np.array(now, np.int32)[cells.image])
        plain = [about[key] for key in ("method", "model_version", "cell_diameter_px", "warnings", "finished")]
        types = TypeAdapter(tuple[str, str, PositiveFloat | None, tuple[str, ...], bool])
        method, model_version, diameter, warnings, finished = types.validate_python(plain)
        blocks = None
        if about.get("blocks") is not None:
            blocks = np.array(about["blocks"], np.int64).reshape(-1, 5)
            blocks[:, 0] = np.array(now)[blocks[:, 0]]
            blocks = blocks[blocks[:, 0] >= 0]
        elif finished and len(cells):  # version 1 did not name them
            blocks = box_table((image, slide.pictures[image].box) for image in now if image >= 0)
        return Analysis(
            cells[cells.image >= 0],
            tuple(slide.names),
            method,
            model_version,
            diameter,
            tuple(area._replace(image=now[area.image]) for area in left_out if now[area.image] >= 0),
            warnings,
            region,
            finished and len(set(now) - {-1}) == len(slide.pictures),
            blocks,
        )
    except (*_DAMAGE, IndexError) as error:
        raise InputError(f"{path}: this stored analysis is damaged ({error}). Analyse the slide again.") from error


def _positions_now(slide: Slide, names: list[str], fingerprints: list[str]) -> list[int]:
    """Where each stored picture is today, or -1: a folder's fields may be added, renamed or removed."""
    free = {(picture.name, picture.fingerprint): at for at, picture in enumerate(slide.pictures)}
    same = [free.pop(stored, -1) for stored in zip(names, fingerprints, strict=True)]
    renamed = {fingerprint: at for (_, fingerprint), at in free.items()}
    return [at if at >= 0 else renamed.pop(fingerprint, -1) for at, fingerprint in zip(same, fingerprints, strict=True)]


class KeptBlocks:
    """The finished blocks of one run. Other settings, weights, program or slide data have a folder of their own."""

    def __init__(self, slide: Slide, task: Task) -> None:
        method = task.method
        run = slide.stamp, method.identity(), task.diameter, task.region
        self._all = work_folder(slide, create=True) / f"blocks-{method.name}"
        self._folder = self._all / digest([ascii(run).encode()])
        self._whole = task.region is None

    def get(self, task: Task) -> BlockCells | None:
        try:
            return _read(self._folder / f"{task.name}.npz")[0]
        except _DAMAGE:
            return None

    def put(self, task: Task, findings: BlockCells) -> None:
        # A tile that could not be read may be there next time.
        if not any(area.reason in ("absent", "unreadable") for area in findings.left_out):
            _write(self._folder / f"{task.name}.npz", findings, {})

    def discard(self) -> None:
        shutil.rmtree(self._all if self._whole else self._folder, ignore_errors=True)


class RunStore:
    def __init__(self, slide: Slide, tasks: list[Task], keep: bool) -> None:
        self._slide, self._keep = slide, keep
        self._blocks: KeptBlocks | None = None
        if keep and len(tasks) > 1:
            with suppress(OSError):
                self._blocks = KeptBlocks(slide, tasks[0])

    def get(self, task: Task) -> BlockCells | None:
        return self._blocks.get(task) if self._blocks else None

    def put(self, task: Task, findings: BlockCells) -> None:
        if self._blocks:
            with suppress(OSError):
                self._blocks.put(task, findings)

    def finish(self, analysis: Analysis) -> Analysis:
        if not self._keep:
            return analysis
        try:
            save_analysis(self._slide, analysis)
        except OSError as error:
            return replace(analysis, warnings=(*analysis.warnings, f"This analysis could not be kept: {error}."))
        if self._blocks and analysis.finished:
            self._blocks.discard()
        return analysis
