"""What can be done with a paper's result: saving its cells, and scoring it against the reader's marks."""

from pathlib import Path

import numpy as np
from qtpy.QtWidgets import QWidget

from napari_malaria.analysis.export import write_results
from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import is_red
from napari_malaria.errors import InputError
from napari_malaria.learning.marked_fields import UNKNOWN, checked
from napari_malaria.learning.training.outcome import HeldOutCalls
from napari_malaria.review.marks import Item
from napari_malaria.slides import Slide
from napari_malaria.viewer.review_state import ReviewState
from napari_malaria.viewer.widgets.controls import ask_for_new_folder, button, column_in, row
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import Job


def score_against(slide: Slide, result: Analysis, items: list[Item], judges: bool) -> str:
    """On the marked cells, and those of fully marked fields, in the area that the result covers."""
    found = checked(slide, result, items)
    cells, truth = found.cells, found.truth
    covered = result.covers(cells.image, cells.x, cells.y)
    marked = covered & found.marked & is_red(truth)
    if not marked.any():
        raise InputError("You have marked no red cell in this area. Confirm or correct some in the Annotate dock.")
    outlined = np.count_nonzero(marked & is_red(cells.label))
    lines = [f"It outlines {outlined:,} of the {marked.sum():,} red cells that you marked."]
    if judges:
        calls, known = HeldOutCalls.of(found), truth != UNKNOWN
        scored = calls.some(covered & known)
        precision = f"; AP {scored.average_precision:.2f}" if 0 < scored.truth.sum() < len(scored.truth) else ""
        lines.append(f"Against your marks it {scored.counts()}{precision}.")
        if unmarked := np.count_nonzero(calls.called & covered & ~known):
            lines.append(f"It also calls {unmarked:,} unmarked cells infected.")
    return "\n".join(lines)


class ResultActions(QWidget):
    def __init__(self, dock: Dock, judges: bool) -> None:
        super().__init__()
        self._session, self._judges = dock.session, judges
        self._result: Analysis | None = None
        self.job = Job(dock)
        tip = "How this result compares with the cells that you confirmed or corrected in Annotate"
        self.score = button("Score against my marks", tip, self._score)
        column_in(self, row(self.score, button("Save cells…", "As cells.csv and summary.json", self._ask)), self.job)

    def show_result(self, result: Analysis | None) -> None:
        self._result = result
        self.job.drop()
        self.setVisible(result is not None)

    def save_in(self, folder: Path) -> None:
        if (result := self._result) is None:
            return

        def work(_task: object) -> str:
            if (folder / "cells.csv").exists():
                raise InputError(f"{folder}: already holds results. Name a new folder.")
            write_results(result, folder)
            return f"Saved cells.csv and summary.json in {folder}"

        self.job.start(work, self.job.message.say, title="Saving")

    def _score(self) -> None:
        slide, result, review = self._session.slide, self._result, self._session.shared(ReviewState).review
        if slide is not None and result is not None:
            items, judges = review.store.items if review else [], self._judges
            self.job.start(
                lambda _task: score_against(slide, result, items, judges), self.job.message.say, title="Scoring"
            )

    def _ask(self) -> None:
        slide, result = self._session.slide, self._result
        if slide is not None and result is not None:
            name = f"{slide.path.with_suffix('') if slide.path else 'image'}-{result.method}"
            if folder := ask_for_new_folder(self, "Name a new folder for the cells", name):
                self.save_in(folder)
