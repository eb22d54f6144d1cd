"""The question that is put when a folder has only some of a stored specimen's photographs."""

from contextlib import suppress

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QMessageBox

from napari_malaria.cases.entries import Specimen
from napari_malaria.errors import InputError
from napari_malaria.slides import Slide, open_slide
from napari_malaria.slides.identity import InDoubt
from napari_malaria.slides.work_folder import settle, work_folder
from napari_malaria.viewer.napari_internals import main_window_of
from napari_malaria.viewer.session import Session

CHOICES = (
    "As a new specimen it gets a case of its own, and the earlier one's photographs are left out of its count. "
    "The earlier case and its reports stay as they are."
)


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
