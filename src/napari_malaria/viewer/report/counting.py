"""The open slide's findings, kept up to date for whichever docks show them."""

from typing import Any

from psygnal import Signal
from qtpy.QtWidgets import QWidget

from napari_malaria.errors import InputError
from napari_malaria.review.count.sample import Calls, draw_sample
from napari_malaria.review.details import Details
from napari_malaria.review.findings import Findings
from napari_malaria.review.merged import Merged
from napari_malaria.viewer.annotate.identity import ask_reader
from napari_malaria.viewer.annotate.workspace import Workspace
from napari_malaria.viewer.session import Session


class Counting:
    """Get it with `session.shared(Counting)`. It counts when asked, so a reader's key never waits for a count."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        self.session, self.workspace = session, session.shared(Workspace)
        self._details: Details | None = None
        self._findings: Findings | None = None
        self.workspace.changed.connect(self._forget)

    @property
    def merged(self) -> Merged:
        if self.workspace.reading is None:
            raise InputError(self.workspace.failure or "Open a slide first.")
        return self.workspace.reading.merged

    @property
    def details(self) -> Details:
        slide, reader = self.session.slide, self.workspace.reader or ""
        if slide is None:
            raise InputError("Open a slide first.")
        if self._details is None or self._details.slide is not slide or self._details.reader != reader:
            self._details = Details(slide, reader)
        return self._details

    @property
    def findings(self) -> Findings:
        if self._findings is None:
            self._findings = Findings.of(self.merged, self.details)
        return self._findings

    def ask_for_reader(self, parent: QWidget) -> None:
        """Asks only the first time."""
        if self.workspace.reader is None:
            if (name := ask_reader(parent)) is None:
                raise InputError("This is kept under the reader's name, so it needs yours.")
            self.workspace.set_reader(name)

    def change(self, **values: dict[str, Any]) -> None:
        self.details.change(**values)
        self._forget()

    def sample_rows(self) -> list[int]:
        """The cells of the random sample that are still to be reviewed. If there are none, a batch is drawn."""
        calls, sample = Calls.of(self.merged), self.details.remarks.sample
        if not self.findings.count.sample_left:
            self.change(remarks={"sample": (sample := draw_sample(calls, sample))})
        rows = sample and sample.rows(calls)
        return rows[1][calls.decided[rows[1]] == 0].tolist() if rows else []

    def _forget(self) -> None:
        self._findings = None
        self.changed.emit()
