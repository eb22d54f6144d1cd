"""Keeps a run's blocks and its result. A disk that fails costs the keeping, never the run."""

from contextlib import suppress
from dataclasses import replace

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import KeptBlocks, save_analysis
from napari_malaria.analysis.task import Task
from napari_malaria.methods.method import Findings
from napari_malaria.slides import Slide


class Keeper:
    def __init__(self, slide: Slide, tasks: list[Task], keep: bool) -> None:
        self._slide, self._keep = slide, keep
        self._blocks: KeptBlocks | None = None
        if keep and len(tasks) > 1:
            with suppress(OSError):
                self._blocks = KeptBlocks(slide, tasks[0])

    def get(self, task: Task) -> Findings | None:
        return self._blocks.get(task) if self._blocks else None

    def put(self, task: Task, findings: Findings) -> None:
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
