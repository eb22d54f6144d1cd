"""What is done to the open case as a whole: asking for a second reading, and its films."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QInputDialog, QMenu, QPushButton, QWidget

from napari_malaria.cases import films, flags
from napari_malaria.cases.worklist.intake import analyse_waiting
from napari_malaria.errors import InputError
from napari_malaria.progress import Progress
from napari_malaria.slides import open_slide
from napari_malaria.viewer.live_count import LiveCount
from napari_malaria.viewer.widgets.controls import literal
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import Job
from napari_malaria.viewer.widgets.opening import open_soon


def ask_for_second_reading(live_count: LiveCount, parent: QWidget, rows: Sequence[int] = ()) -> bool:
    """Of those cells, or else of the case. False if the reader thinks better of it."""
    live_count.ask_for_reader(parent)
    merged, what = live_count.merged, "this cell" if len(rows) == 1 else "these cells" if rows else "this case"
    question = f"Your note on {what}. The next reader sees it, but not your result:"
    note, accepted = QInputDialog.getText(parent, "Ask for a second reading", question)
    if accepted:
        flags.flag(live_count.details, note, merged, rows)
        live_count.change()
    return accepted


def add_film(live_count: LiveCount, job: Job, source: Path | str) -> None:
    """It is analysed too, if it is still waiting."""
    case = live_count.details.slide

    def work(progress: Progress) -> None:
        films.join(case, film := open_slide(source))
        analyse_waiting(film, progress)

    job.start(work, lambda _: live_count.read_again(), title="Adding the film")


class CaseMenu(QPushButton):
    def __init__(self, dock: Dock, job: Job) -> None:
        super().__init__("Case ▾", toolTip="Ask for a second reading, or add another film of this specimen")
        self._live_count, self._session, self._job = dock.session.shared(LiveCount), dock.session, job
        self.choices = QMenu(self)
        self.choices.aboutToShow.connect(self._fill)
        self.clicked.connect(lambda: self.choices.popup(self.mapToGlobal(self.rect().bottomLeft())))
        self.setStyleSheet("QPushButton { padding: 8px }")

    def _fill(self) -> None:
        self.choices.clear()
        with self._job.message.catching():
            self._add("Ask for a second reading…", lambda: ask_for_second_reading(self._live_count, self))
            details = self._live_count.details
            if details.remarks.flags:
                self._add("Withdraw my request", lambda: self._live_count.change(remarks={"flags": ()}))
            self.choices.addSeparator()
            self._add("Add a film: a folder of fields…", partial(self._choose_film, folder=True))
            self._add("Add a film: a slide or photograph…", partial(self._choose_film, folder=False))
            for film in details.films:
                if film is not details.slide:
                    self._add(f"Open the film {film.name}", partial(open_soon, self._session, self._job, film))
        with self._job.message.catching():  # also when the case's first film is gone, and nothing else can be done
            if self._session.slide and films.FilmLinks.of(self._session.slide).paths:
                self._add("Take this film out of the case", self.separate)

    def _add(self, text: str, act: Callable[[], object]) -> None:
        def guarded() -> None:
            with self._job.message.catching():
                act()

        self.choices.addAction(literal(text), guarded)

    def _choose_film(self, folder: bool) -> None:
        slide, title = self._live_count.details.slide, "Another film of this specimen"
        if slide.path is None:
            raise InputError("Only slides that are files or folders can be films of one case.")
        start = str(slide.path.parent)
        if (
            chosen := QFileDialog.getExistingDirectory(self, title, start)
            if folder
            else QFileDialog.getOpenFileName(self, title, start)[0]
        ):
            add_film(self._live_count, self._job, Path(chosen))

    def separate(self) -> None:
        if self._session.slide is not None:
            films.separate(self._session.slide)
            self._live_count.read_again()
