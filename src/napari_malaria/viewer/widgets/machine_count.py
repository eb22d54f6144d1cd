"""The machine's estimate and the legend. The estimate gives way to the reader's figure once review begins."""

from collections.abc import Iterable, Mapping

from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QColor, QIcon, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import FilmKind, Label, Tally
from napari_malaria.cells.labels import COLOURS, Colour
from napari_malaria.viewer.widgets.controls import Message, column_in, heading, hint, label
from napari_malaria.viewer.widgets.dock import Dock

BEFORE = "Press Analyse to outline the cells and count the infected ones. There is nothing to set."
REVIEWED = "The list follows your decisions. The parasitaemia that they give is in Report."
KEY = "From afar only the suspects are marked: zoom in for outlines, and point at a cell for its score."
CANDIDATES = (Label.PARASITE, Label.ARTEFACT)


def swatch(label: Label, colours: Mapping[Label, Colour] = COLOURS) -> QIcon:
    pixmap = QPixmap(48, 48)
    pixmap.fill(Qt.GlobalColor.transparent)
    painter = QPainter(pixmap)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(QColor(150, 150, 150), 3))
    painter.setBrush(QColor(*colours[label]))
    painter.drawEllipse(3, 3, 42, 42)
    painter.end()
    return QIcon(pixmap)


class Legend(QWidget):
    def __init__(self, colours: Mapping[Label, Colour] = COLOURS) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        grid.setColumnStretch(1, 1)
        self._rows = {kind: (QLabel(), QLabel(kind.caption), QLabel()) for kind in Label}
        for line, (kind, widgets) in enumerate(self._rows.items()):
            widgets[0].setPixmap(swatch(kind, colours).pixmap(14, 14))
            widgets[2].setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            for place, widget in enumerate(widgets):
                grid.addWidget(widget, line, place)
        self.show_labels(())

    def show_labels(self, labels: Iterable[Label], counts: Mapping[Label, int] | None = None) -> None:
        shown = set(labels)
        for kind, widgets in self._rows.items():
            widgets[2].setText(f"{counts[kind]:,}" if counts and kind in counts else "")
            for widget in widgets:
                widget.setVisible(kind in shown)


def title_of(analysis: Analysis, reviewed: bool) -> str:
    title = "Thick film" if analysis.film is FilmKind.THICK else "Under review" if reviewed else "Unreviewed estimate"
    return ", ".join(filter(None, [title, analysis.extent]))


def estimate_of(analysis: Analysis) -> str:
    if analysis.film is FilmKind.THICK:
        return f"{analysis.thick_finds}."
    figure, *details = analysis.figure.lines()
    thick = [f"Thick film: {analysis.thick_finds}."] if analysis.thick_finds else []
    return "\n".join([f"Parasitaemia {figure}, by the machine", *details, *thick])


def model_of(analysis: Analysis | None) -> str:
    return f"Model: {analysis.model_name}" if analysis and analysis.model_name else ""


class MachineCount(QWidget):
    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session = dock.session
        self.title, self.estimate, self.model = heading(""), label(), hint()
        self.model.setMinimumWidth(1)
        self.reviewed, self.warnings, self.legend, self.key = hint(REVIEWED), Message(), Legend(), hint()
        self.estimate.setToolTip("The interval allows for chance in the cells seen, not for the machine's errors")
        column_in(self, self.title, self.estimate, self.reviewed, self.model, self.warnings, self.legend, self.key)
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
        reviewed = analysis is not None and (
            bool(session.decided.any()) or shown != Tally.of(analysis.cells.label[analysis.cells.counted])
        )
        self.title.setVisible(analysis is not None)
        self.estimate.setVisible(analysis is not None and not reviewed and not session.calls_hidden)
        self.reviewed.setVisible(reviewed)
        self.model.setText(model_of(analysis))
        self.model.setVisible(bool(self.model.text()))
        if analysis is not None:
            self.title.setText(title_of(analysis, reviewed))
            self.estimate.setText(estimate_of(analysis))
        self.warnings.warn(
            "\n".join(analysis.warnings if analysis else session.slide.warnings if session.slide else ())
        )
        # A number beside a thick film's unreviewed suspects would be taken for a count of parasites.
        counts = {
            kind: count for kind, count in shown.by_label.items() if not (kind in CANDIDATES and cells.thick.any())
        }
        self.legend.show_labels([kind for kind in Label if shown.by_label[kind]], counts)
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
