"""Opening a slide off the window's thread, and the slides that were open last."""

import html
from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QInputDialog, QMenu, QWidget

from napari_malaria.review.readers import Preferences
from napari_malaria.slides import Slide, open_slide
from napari_malaria.slides.address import WEB, Source, source_of
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.widgets.controls import button, column_in, empty_out, heading, literal
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import Job, JobThread


def open_soon(session: Session, job: Job, source: Source | Slide) -> None:
    """If it can't be read, the job says why, and the open slide stays."""

    job.start(lambda task: ready_to_show(source, task), session.open, title=f"Opening {source.name}")


def ready_to_show(source: Source | Slide, task: JobThread) -> Slide:
    slide = source if isinstance(source, Slide) else open_slide(source)
    picture = slide.pictures[0]
    picture.prepare(task)
    picture.read(len(picture.levels) - 1, picture.levels[-1].box, browsing=True)
    task(0, 0)  # stops here if the user has cancelled
    return slide


def ask_for_address(parent: QWidget) -> Source | None:
    prompt = "The http(s) address of a DeepZoom (.dzi), TIFF or OME-Zarr slide:"
    text, accepted = QInputDialog.getText(parent, "Open a slide on a server", prompt)
    if not (accepted and text.strip()):
        return None
    return source_of(text if WEB.match(text) else f"https://{text.strip()}")


def recent_slides() -> list[Source]:
    return [source_of(path) for path in Preferences.load().recent]


def add_recent_menu(parent: QMenu, open_path: Callable[[Source], object]) -> QMenu:
    menu = parent.addMenu("Open Recent")

    def fill() -> None:
        menu.clear()
        for path in recent_slides():
            menu.addAction(literal(f"{path.name}  ({path.parent})"), partial(open_path, path))
        if menu.isEmpty():
            menu.addAction("None yet").setEnabled(False)

    menu.aboutToShow.connect(fill)
    return menu


class RecentSlides(QWidget):
    """For a dock's empty page."""

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session, self.job, buttons = dock.session, Job(dock), QWidget()
        self._buttons = column_in(buttons)
        column_in(self, buttons, self.job)

    def showEvent(self, event: object) -> None:
        empty_out(self._buttons)
        if paths := recent_slides():
            self._buttons.addWidget(heading("Recent slides"))
        for path in paths:
            name = f"{path.name}  ({path.parent.name})"
            name = literal(self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, 280))
            tip = f"<p>Open {html.escape(str(path))}</p>"
            self._buttons.addWidget(button(name, tip, partial(open_soon, self._session, self.job, path)))
