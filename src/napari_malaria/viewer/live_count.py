"""The open slide's findings, kept up to date for whichever docks show them, once it is clear whose they are."""

from contextlib import suppress
from typing import Any

import psygnal
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import QMessageBox, QWidget

from napari_malaria.cases import wording
from napari_malaria.cases.details import Details
from napari_malaria.cases.entries import Specimen
from napari_malaria.cases.findings import Findings
from napari_malaria.errors import InputError
from napari_malaria.review.merged import Merged
from napari_malaria.slides import Slide, open_slide
from napari_malaria.slides.identity import InDoubt
from napari_malaria.slides.work_folder import settle, work_folder
from napari_malaria.viewer.napari_internals import main_window_of
from napari_malaria.viewer.review_state import OTHER_WINDOWS_MS, ReviewState, ask_reader
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.widgets.controls import Message
from napari_malaria.viewer.widgets.dock import Dock

CHOICES = (
    "As a new specimen it gets a case of its own, and the earlier one's photographs are left out of its count. "
    "The earlier case and its reports stay as they are."
)
PAUSE_MS = 300


class IdentityQuestion:
    """Until it is answered, the slide can be looked at, but has no work and takes none."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.box: QMessageBox | None = None
        self._soon = QTimer(singleShot=True, timeout=self._ask)  # once the slide is in place
        session.slide_changed.connect(self._on_slide)
        self._on_slide()

    def _on_slide(self) -> None:
        if self.box is not None:
            self.box.close()
            self.box = None
        self._soon.start()

    def _ask(self) -> None:
        if (slide := self._session.slide) is None or not slide.is_folder:
            return
        with suppress(InputError, OSError):
            try:
                work_folder(slide)
            except InDoubt as doubt:
                self._show(slide, doubt)

    def _show(self, slide: Slide, doubt: InDoubt) -> None:
        known = Specimen.load(doubt.match.folder / "specimen.json", [])
        names = [known.identifier and f"specimen {known.identifier}", known.patient, known.name, known.collected]
        whose = ", ".join(filter(None, names)) or f"the specimen of {doubt.match.folder.name}"
        text = f"Is the folder {slide.name} still {whose}?\n\n{doubt.facts}\n\n{CHOICES}"
        parent = main_window_of(self._session.viewer)
        self.box = box = QMessageBox(QMessageBox.Icon.Question, "Which specimen is this?", text, parent=parent)
        box.setTextFormat(Qt.TextFormat.PlainText)
        for caption, same in ("A new specimen", False), ("The same specimen", True):
            answer = box.addButton(caption, QMessageBox.ButtonRole.ActionRole)
            answer.clicked.connect(lambda _checked=False, same=same: self._settle(slide, same))
        box.setDefaultButton(box.addButton("Decide later", QMessageBox.ButtonRole.RejectRole))
        box.open()

    def _settle(self, slide: Slide, same: bool) -> None:
        try:
            settle(slide, same=same)
            self._session.open(open_slide(str(slide.path)))
        except (InputError, OSError) as error:
            QMessageBox.warning(main_window_of(self._session.viewer), "This could not be kept", str(error))


class LiveCount:
    """Get it with `session.shared(LiveCount)`. It counts when asked, so a reader's key never waits for a count."""

    changed = psygnal.Signal()
    case_changed = psygnal.Signal()  # something that the worklist shows may have

    def __init__(self, session: Session) -> None:
        self.session, self.state = session, session.shared(ReviewState)
        self._details: Details | None = None
        self._findings: Findings | None = None
        self.state.changed.connect(self._forget)
        self._other_windows = QTimer(self.state, interval=OTHER_WINDOWS_MS, timeout=self._take_in_other_windows)
        self._other_windows.start()
        self.identity = IdentityQuestion(session)

    @property
    def merged(self) -> Merged:
        if self.state.review is None:
            raise InputError(self.state.failure or "Open a slide first.")
        return self.state.review.merged

    @property
    def details(self) -> Details:
        slide, reader = self.session.slide, self.state.reader or ""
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
        if self.state.reader is None:
            if (name := ask_reader(parent)) is None:
                raise InputError("This is kept under the reader's name, so it needs yours.")
            self.state.set_reader(name)

    def change(self, **values: dict[str, Any]) -> None:
        self.details.change(**values)
        self._forget()
        self.case_changed.emit()

    def read_again(self) -> None:
        """The case's films, and the work on those that are not open."""
        self._details = None
        self._forget()
        self.case_changed.emit()

    def _take_in_other_windows(self) -> None:
        if (details := self._details) is not None and details.slide is self.session.slide:
            before = details.specimen, details.remarks, details.laboratory
            with suppress(InputError, OSError):  # the next change tells of it
                details.reload()
            if before != (details.specimen, details.remarks, details.laboratory):
                self._forget()

    def _forget(self) -> None:
        self._findings = None
        self.changed.emit()


class Guide(Message):
    """Says whether review can stop, a moment after each decision."""

    updated = Signal(object)  # the findings that it now speaks of

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._live_count = dock.session.shared(LiveCount)
        self.setToolTip("Review reads on while parasites turn up, and checks the other cells at random")
        self._soon = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self.refresh)
        dock.follow(self._live_count.changed, self._refresh_soon)
        dock.closed.connect(self._soon.stop)
        self._refresh_soon()

    def refresh(self) -> None:
        if self._live_count.session.slide is None:
            return
        with self.catching():
            findings = self._live_count.findings
            self.say(
                wording.guide(findings),
                "warn" if findings.count.left or (findings.thick_count and not findings.can_stop) else "say",
            )
            self.updated.emit(findings)

    def _refresh_soon(self) -> None:
        if not self._soon.isActive():
            self._soon.start()
