"""A small plot that suits the dark and the light theme alike."""

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QScrollArea

from napari_malaria.learning.figures import INK


class Plot(FigureCanvasQTAgg):
    """Hidden until it has something to show. Use `begin`, draw on `axes`, then `finish`."""

    def __init__(self, tip: str, height: int = 170) -> None:
        super().__init__(Figure(facecolor="none", layout="constrained"))
        self.axes = self.figure.add_subplot()
        self.setStyleSheet("background: transparent")
        self.setToolTip(tip)
        self.setFixedHeight(height)
        self.hide()
        self._laid_out = QTimer(self, singleShot=True, interval=100, timeout=self._scroll_here)

    def begin(self, across: str, up: str) -> None:
        self.axes.clear()
        self.axes.set_facecolor("none")
        self.axes.spines[["top", "right"]].set_visible(False)
        self.axes.spines[:].set_color(INK)
        self.axes.tick_params(which="both", colors=INK, labelsize=8)
        self.axes.set_xlabel(across, color=INK, size=8)
        self.axes.set_ylabel(up, color=INK, size=8)

    def finish(self) -> None:
        self.show()
        self.draw_idle()

    def reveal(self) -> None:
        """Scroll the dock to this plot, once it has its place."""
        self._laid_out.start()

    def _scroll_here(self) -> None:
        for area in self.window().findChildren(QScrollArea):
            area.ensureWidgetVisible(self, 0, 0)  # does nothing in an area that does not hold it

    def wheelEvent(self, event: object) -> None:
        event.ignore()  # type: ignore[attr-defined]  # the dock scrolls instead
