"""An analysis in figures: parasitaemia, counts, and the legend."""

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Label, Tally
from napari_malaria.review.count.numbers import percent
from napari_malaria.viewer.kit import Dock, Message, column_in, heading, hint, label
from napari_malaria.viewer.legend import Legend

BEFORE = "Press Analyse to outline the cells and count the infected ones. There is nothing to set."
REVIEWED = "The figure that the reader has confirmed is in Report. The list below follows their decisions."
KEY = "From afar only the infected cells are marked: zoom in for outlines, and point at a cell for its score."


def title_of(analysis: Analysis) -> str:
    where = "" if analysis.region is None else ", one region only"
    return "Parasitaemia, by the machine" + (where if analysis.finished else ", partial count")


def figure_of(tally: Tally) -> str:
    """Never a bare zero, which would read as a negative result."""
    if tally.interval_percent is None or tally.percent is None:
        return "Not available"
    return percent(tally.percent) if tally.infected_cells else f"Under {percent(tally.interval_percent[1])}"


def details_of(tally: Tally) -> str:
    if tally.interval_percent is None:
        return "No red cells were counted."
    low, high = map(percent, tally.interval_percent)
    lines = [f"95% interval {low} to {high}", f"{tally.infected_cells:,} infected of {tally.red_cells:,} red cells"]
    if tally.gametocytes:
        lines.append(f"Gametocytes, counted apart: {tally.gametocytes:,}")
    return "\n".join(lines)


class Figures(QWidget):
    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session = dock.session
        self.title, self.figure, self.details = heading(""), label(role="figure"), label()
        self.reviewed, self.warnings, self.legend, self.key = hint(REVIEWED), Message(), Legend(), hint()
        self.details.setToolTip("The interval allows for chance in which cells were seen, not for the machine's errors")
        column = column_in(self)
        for widget in self.title, self.figure, self.details, self.reviewed, self.warnings, self.legend, self.key:
            column.addWidget(widget)
        self._soon = QTimer(self, singleShot=True, timeout=self._update)
        dock.follow(self._session.cells_changed, self._update_if_seen)
        self._update()

    def showEvent(self, event: object) -> None:
        self._update()

    def _update_if_seen(self) -> None:
        # Behind another tab, a reader's every key would pay for a count that nobody sees.
        if not self.window().isVisible() or not self.visibleRegion().isEmpty():
            self._update()
        else:
            self._soon.start(500)

    def _update(self) -> None:
        session, analysis = self._session, self._session.analysis
        cells = session.cells
        shown = Tally.of(cells.label[cells.counted])
        for widget in self.title, self.figure, self.details:
            widget.setVisible(analysis is not None)
        tally = shown if analysis is None or analysis.cells is cells else analysis.tally
        if analysis is not None:
            self.title.setText(title_of(analysis))
            self.figure.setText(figure_of(tally))
            self.details.setText(details_of(tally))
        self.reviewed.setVisible(analysis is not None and (shown != tally or bool(session.decided.any())))
        self.warnings.warn(
            "\n".join(analysis.warnings if analysis else session.slide.warnings if session.slide else ())
        )
        self.legend.show_labels([kind for kind in Label if shown.by_label[kind]], shown.by_label)
        self.key.setText(self._key(analysis))

    def _key(self, analysis: Analysis | None) -> str:
        session = self._session
        if not len(session.cells):
            return BEFORE if analysis is None else ""
        notes = [KEY]
        if session.decided.any():
            notes.append("A thick outline with a dot is the reader's decision.")
        if session.excluded or (analysis and analysis.left_out):
            notes.append("Grey hatching is left out of the count.")
        return " ".join(notes)
