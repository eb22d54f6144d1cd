"""Where to run, the button that runs, and its progress."""

from enum import Enum

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QRadioButton, QWidget

from napari_malaria.viewer.dock import Dock
from napari_malaria.viewer.jobs import Job
from napari_malaria.viewer.kit import button, column_in, row


class Scope(Enum):
    SLIDE = "Whole slide", "Everything that is open: the whole slide, or every field of a folder"
    VIEW = "View", "Only what is on screen now"
    REGION = "Region", "Only an area that you draw on the slide"


class RunControl(QWidget):
    requested = Signal(object)  # a Region, or None for the whole slide

    def __init__(self, dock: Dock, text: str = "Run", scope: Scope = Scope.VIEW) -> None:
        super().__init__()
        self._session = dock.session
        self.job = Job(dock)
        self.button = button(text, "Start on the area chosen above", self.run, primary=True)
        self._choices = {choice: QRadioButton(choice.value[0]) for choice in Scope}
        for choice, radio in self._choices.items():
            radio.setToolTip(choice.value[1])
            radio.clicked.connect(lambda _checked=False, choice=choice: self._choose(choice))
        self._pens = row(
            button("Draw a box", "Drag a box on the slide", lambda: self._draw("rectangle")),
            button("Draw freehand", "Trace around an area of the slide", lambda: self._draw("lasso")),
        )
        self._scopes = row(*self._choices.values(), None)
        column_in(self, self._scopes, self._pens, self.button, self.job)
        self.scope = scope
        self.job.running_changed.connect(self._show_running)
        dock.follow(self._session.regions.changed, self._region_changed)
        dock.follow(self._session.slide_changed, self._name_whole)
        self._name_whole()

    @property
    def scope(self) -> Scope:
        return next(choice for choice, radio in self._choices.items() if radio.isChecked())

    @scope.setter
    def scope(self, scope: Scope) -> None:
        self._choices[scope].setChecked(True)
        self._pens.setVisible(scope is Scope.REGION)

    def run(self) -> None:
        session, scope = self._session, self.scope
        if session.slide is None:
            self.job.message.warn("Open a slide first.")
        elif scope is Scope.SLIDE:
            self.requested.emit(None)
        elif (region := session.view.region if scope is Scope.VIEW else session.regions.current) is None:
            self._draw("rectangle")
        elif not region.bounds.clipped(session.slide.pictures[region.image].box).area:
            self.job.message.warn(f"The {scope.value[0].lower()} holds none of the slide. Choose an area on it.")
        else:
            self.requested.emit(region)

    def _choose(self, scope: Scope) -> None:
        self.scope = scope
        if scope is not Scope.REGION:
            self._session.regions.clear()
        elif self._session.regions.current is None:
            self._draw("rectangle")

    def _draw(self, shape: str) -> None:
        self._session.regions.draw(shape)
        self.job.message.say(f"Drag on the slide to draw the region, then press {self.button.text()}.")

    def _region_changed(self) -> None:
        if self.job.message.text().startswith("Drag on the slide"):
            self.job.message.clear()

    def _name_whole(self) -> None:
        slide = self._session.slide
        several = slide is not None and len(slide.pictures) > 1
        self._choices[Scope.SLIDE].setText("All fields" if several else Scope.SLIDE.value[0])

    def _show_running(self, running: bool) -> None:
        self.button.setEnabled(not running)
