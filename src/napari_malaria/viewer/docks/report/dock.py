"""The Report dock: the reader's figure, and the page as it will be filed."""

import napari
import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QScrollArea, QWidget

from napari_malaria.cases import wording
from napari_malaria.cases.archive import filed_in
from napari_malaria.cases.comparison import TwoReadings, first_reader
from napari_malaria.cases.entries import key_of
from napari_malaria.cases.findings import Findings
from napari_malaria.cases.flags import flags_in_words, flags_on
from napari_malaria.cases.record import Record
from napari_malaria.cases.report.signing import ReportDraft, countersign, record_of, signed_report
from napari_malaria.errors import InputError
from napari_malaria.number_text import local_time
from napari_malaria.slides.work_folder import work_folder
from napari_malaria.viewer.docks.report.case_menu import CaseMenu
from napari_malaria.viewer.docks.report.counter import Counter
from napari_malaria.viewer.docks.report.form import DetailsForm
from napari_malaria.viewer.docks.report.preview import ReportPreview
from napari_malaria.viewer.docks.report.second_reading import ComparisonView, pictures_of
from napari_malaria.viewer.live_count import Guide, LiveCount
from napari_malaria.viewer.widgets.controls import (
    Message,
    Section,
    button,
    column_in,
    empty_out,
    heading,
    hint,
    label,
    literal,
    row,
)
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import Job


class ReportDock(Dock):
    """All that changes in height lies below the form, so that nothing moves under the pointer."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.live_count = self.session.shared(LiveCount)
        self._draft: ReportDraft | None = None
        self._is_blind = False
        self.figure, self.basis, self.status = label(role="figure"), label(), hint()
        self.guide, self.form, self.job = Guide(self), DetailsForm(self.live_count), Job(self)
        self.make = button("Report…", "See the page, sign it off, and print or save it", self.show_report, True)
        self.more = CaseMenu(self, self.job)
        self.compare = button("", "Both readings side by side, once yours is finished", self.show_comparison)
        self.signed = QComboBox(toolTip="Every signed report stays as it was", placeholderText="Open a signed report…")
        self.signed.activated.connect(self._show_signed)
        self.preview, self.comparison = ReportPreview(self), ComparisonView(self)
        self.preview.sign_requested.connect(self._sign)
        self.comparison.look_requested.connect(self._look_again)
        self.comparison.amend_requested.connect(self.show_report)
        self.comparison.countersign_requested.connect(self._countersign)
        self.job.running_changed.connect(self._on_job)
        self.alerts, self.lines, self.counter = Message(), _Lines(), Counter()
        self._lay_out()
        self.guide.updated.connect(self._show)
        self.follow(self.session.slide_leaving, self._leave_slide)
        self.follow(self.session.slide_changed, self.guide.refresh)
        self.follow(self.session.window_closing, self.form.commit)
        self.closed.connect(self._leave_slide)
        self.front_changed.connect(lambda in_front: self.guide.refresh() if in_front else None)
        self.guide.refresh()

    def _lay_out(self) -> None:
        self.without_slide.addWidget(self.counter)
        result, below, figures = QWidget(), QWidget(), Section("All figures", open=True)
        line = self.fontMetrics().lineSpacing()
        self.figure.setFixedHeight(round(2.6 * line))
        self.basis.setFixedHeight(2 * line + 4)
        self.basis.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.guide.setMinimumHeight(2 * line + 14)
        column_in(result, heading("Parasitaemia, as you have confirmed it"), self.figure, self.basis).setSpacing(0)
        figures.column.addWidget(self.lines)
        actions = row(self.make, self.more, stretching=self.make)
        column_in(below, self.compare, self.form.message, self.alerts, self.status, self.signed, figures)
        self._of_this_slide = [result, self.form, self.make, below]
        for widget in result, self.guide, self.form, actions, self.job, below:
            self.column.addWidget(widget)
        self.column.addStretch()

    def show_report(self) -> None:
        with self.job.message.catching():
            self._commit()
            if self._is_blind:
                raise InputError("Finish your own reading first: the page would show you the other reader's result.")
            self._draft = draft = ReportDraft.of(self.live_count.merged, self.live_count.details)
            self.preview.show_soon(self.job, draft.report, draft.questions)

    def show_comparison(self) -> None:
        with self.job.message.catching():
            self._commit()
            readings = TwoReadings.of(self.live_count.merged, self.live_count.details)
            self.job.start(
                lambda progress: pictures_of(readings, progress),
                lambda pictures: self.comparison.show_readings(readings, pictures),
                title="Comparing",
            )

    def _commit(self) -> None:
        self.form.commit()
        if self.form.faults:
            raise InputError("Mend the entry above first, or the report would go without it.")
        self.live_count.ask_for_reader(self)
        self.live_count.read_again()
        self.guide.refresh()

    def _sign(self, reason: str, preliminary: bool) -> None:
        if (draft := self._draft) is not None:  # the preview has put its questions
            self.preview.show_soon(
                self.job, lambda step: draft.sign(reason, step, preliminary=preliminary, anyway=True)
            )

    def _countersign(self) -> None:
        if (readings := self.comparison.readings) is not None:
            self.preview.show_soon(self.job, lambda progress: countersign(readings, progress))

    def _look_again(self) -> None:
        review, readings = self.live_count.state.review, self.comparison.readings
        if review is not None and readings is not None:
            here = [cell for cell in readings.differences if cell.film is review.slide]
            rows = [row for cell in here if (row := review.row_at(cell.x, cell.y, cell.image)) is not None]
            self.live_count.state.show_list(np.array(list(dict.fromkeys(rows)), int), "Cells that differ")

    def _show_signed(self, index: int) -> None:
        home, number = self.live_count.details.home, self.signed.itemData(index)
        self.signed.setCurrentIndex(-1)
        self.preview.show_soon(self.job, lambda _progress: signed_report(home, number))

    def _on_job(self, running: bool) -> None:
        self.make.setEnabled(not running)
        if not running:
            self.guide.refresh()
            self.live_count.case_changed.emit()
            if failure := self.job.message.failure:
                self.preview.message.fail(failure)

    def _leave_slide(self) -> None:
        self.form.commit()
        self.preview.close()
        self.comparison.close()
        self._draft = None
        for area in self.findChildren(QScrollArea):  # the next case begins at its figure
            area.verticalScrollBar().setValue(0)
        for widget in self._of_this_slide:  # until the next slide's own work has been read
            widget.hide()

    def _show(self, findings: Findings) -> None:
        result = wording.headline(findings)
        self.figure.setText(result.title)
        self.figure.setStyleSheet("font-size: 14pt" * (len(result.title) > len("At least 0.033%")))
        self.basis.setText(result.text)
        self.basis.setToolTip(result.text)
        notes = [wording.Line("Note", note) for note in wording.quality_notes(findings)]
        lines = wording.figure_lines(findings)
        hidden = self.session.calls_hidden
        self.lines.show_lines([line for line in (*lines, *notes) if not (hidden and line.title == "Machine")])
        urgent = [f"{line.title}: {line.text}" for line in lines if line.needs_action]
        self.alerts.warn("\n".join([*urgent, "" if hidden else wording.missing_note(findings.count)]).strip())
        for widget in self._of_this_slide:
            widget.show()
        self.form.show_details(self.live_count.details)
        film = findings.thick_film
        self.form.tally.result.setText(wording.thick_film(film, findings.specimen).text if film.started else "")
        if self.in_front:  # it reads the disk, which a reader's keys in Annotate must not wait for
            with self.job.message.catching():
                self._show_status(findings)

    def _show_status(self, findings: Findings) -> None:
        details = self.live_count.details
        filed, first = filed_in(work_folder(details.home)), first_reader(details)
        self.signed.clear()
        for number, each in enumerate(filed, 1):
            self.signed.addItem(
                f"{each.record.status if each.is_whole and each.record else 'Damaged'}, {local_time(each.time)}", number
            )
        self.signed.setVisible(bool(filed))
        self.compare.setVisible(bool(first and details.reader))
        self.compare.setEnabled(findings.can_stop)
        self.compare.setText(literal(f"Compare with {first}'s reading…"))
        last = filed[-1].record if filed else None
        is_anothers = last is not None and key_of(last.reader) != key_of(details.reader)
        self._is_blind = is_anothers and not findings.can_stop
        if last and is_anothers:
            status = _signatures(last) + " Their result stays hidden until your reading is finished." * self._is_blind
        elif not filed:
            status = "A report is a draft until you sign it off."
        elif (now := record_of(self.live_count.merged, details)).signed:
            status = f"{_signatures(now)} Nothing has changed since."
        else:
            status = f"Changed since it was signed: {', '.join(now.changes)}. Sign it again."
        films = f"Films: {', '.join(film.name for film in details.films)}." * (len(details.films) > 1)
        self.status.setText("\n".join(filter(None, [flags_in_words(flags_on(details)), status, films])))


def _signatures(record: Record) -> str:
    second = f", and countersigned by {record.countersigned.reader}" if record.countersigned else ""
    return f"Signed off by {record.reader}{second}."


class _Lines(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._column = column_in(self)
        self.shown: list[wording.Line] = []

    def show_lines(self, lines: list[wording.Line]) -> None:
        if lines == self.shown:
            return
        self.shown = lines
        empty_out(self._column)
        for line in lines:
            text = label(f"{line.title}: {line.text}")
            text.setStyleSheet("font-weight: bold" * line.alert)
            self._column.addWidget(text)
