"""The Report dock: the reader's figure, and the page as it will be filed."""

from collections.abc import Callable
from pathlib import Path

import napari
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QCheckBox, QComboBox, QDialog, QFileDialog, QLineEdit, QScrollArea, QWidget

from napari_malaria.cases import wording
from napari_malaria.cases.findings import Findings
from napari_malaria.cases.report.archive import signed_records
from napari_malaria.cases.report.pdf import png_page
from napari_malaria.cases.report.questions import obstacle_to_signing
from napari_malaria.cases.report.signing import (
    LONGEST_REASON,
    Report,
    ReportDraft,
    record_of,
    signed_report,
)
from napari_malaria.errors import InputError
from napari_malaria.progress import Progress
from napari_malaria.viewer.docks.report.counter import Counter
from napari_malaria.viewer.docks.report.form import DetailsForm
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
    row,
)
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import Job

PAGE_PX = 860


class ReportPreview(QDialog):
    """It holds the window while it is open, so what the reader signs is what they see."""

    sign_requested = Signal(str, bool)  # the reason for an amendment, and whether it may be preliminary

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.report: Report | None = None
        self.page, self.message = label(), Message()
        self.reason = QLineEdit(placeholderText="Why is the report amended?", maxLength=LONGEST_REASON)
        self.reason.setToolTip("Printed on the amended report, beside what has changed")
        self.preliminary = QCheckBox("Issue it now, headed Preliminary", toolTip="For a result that can't wait")
        self.preliminary.toggled.connect(lambda _: self._show_signing())
        self.sign = button("Sign off", "Keep this report for good, in your name", self._sign, primary=True)
        save = button("Save PDF and HTML…", "Write both files to a folder of your choice", self._ask_to_save)
        close = button("Close", "Back to the slide", self.close)
        scrolling = QScrollArea(widgetResizable=True)
        scrolling.setWidget(self.page)
        column_in(
            self, scrolling, self.message, self.reason, row(close, None, self.preliminary, save, self.sign), margin=8
        )
        for each in self.sign, save, close:
            each.setAutoDefault(False)  # Enter must not sign
        self.resize(PAGE_PX + 50, self.screen().availableGeometry().height() * 9 // 10)

    def show_report(self, report: Report, png: bytes) -> None:
        self.report, record = report, report.record
        picture = QPixmap()
        if picture.loadFromData(png):
            picture.setDevicePixelRatio(picture.width() / PAGE_PX)
            self.page.setPixmap(picture)
        else:  # this system has no PDF engine, and the reader must still see what they sign
            self.page.setText(wording.table_of(*(wording.Line(*line) for line in (record.headline, *record.lines))))
        self.page.setAlignment(Qt.AlignmentFlag.AlignHCenter if png else Qt.AlignmentFlag.AlignTop)
        self.setWindowTitle(record.status)
        self.preliminary.setChecked(False)
        self.preliminary.setVisible(record.preliminary and not record.signed)
        self._show_signing()
        self.reason.clear()
        self.reason.setVisible(bool(record.amendment) and not record.signed)
        self.open()

    def _show_signing(self) -> None:
        if self.report is None:
            return
        record = self.report.record
        obstacle = None if record.signed else obstacle_to_signing(record, self.preliminary.isChecked())
        if obstacle:
            self.message.warn(obstacle)
        else:
            self.message.say("Signed, and kept with the slide. A later change makes a new report." * record.signed)
        self.sign.setVisible(not record.signed)
        self.sign.setEnabled(not obstacle)

    def save_in(self, folder: Path) -> None:
        with self.message.catching():
            if self.report is not None:
                self.message.say(f"Saved {' and '.join(path.name for path in self.report.save(folder))} in {folder}")

    def _ask_to_save(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Save the report in"):
            self.save_in(Path(folder))

    def _sign(self) -> None:
        self.sign.setEnabled(False)
        self.message.say("Signing…")
        self.sign_requested.emit(self.reason.text(), self.preliminary.isChecked())


class ReportDock(Dock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.live_count = self.session.shared(LiveCount)
        self._draft: ReportDraft | None = None
        self.figure, self.basis, self.status = label(role="figure"), label(), hint()
        self.guide, self.form, self.job = Guide(self), DetailsForm(self.live_count), Job(self)
        self.make = button("Report…", "See the page, save it as PDF and HTML, and sign it off", self.show_report, True)
        self.signed = QComboBox(toolTip="Every signed report stays as it was", placeholderText="Open a signed report…")
        self.signed.activated.connect(self._show_signed)
        self.preview = ReportPreview(self)
        self.preview.sign_requested.connect(self._sign)
        self.job.running_changed.connect(self._on_job)
        self.alerts, self.lines = Message(), _Lines()
        result, self.counter = QWidget(), Counter()
        column_in(result, heading("Parasitaemia, as you have confirmed it"), self.figure, self.basis, self.alerts)
        self.without_slide.addWidget(self.counter)
        figures = Section("All figures", open=True)
        figures.column.addWidget(self.lines)
        self._of_this_slide = [result, self.form, self.make, self.status, figures]
        for widget in result, self.guide, self.form, self.make, self.job, self.status, self.signed, figures:
            self.column.addWidget(widget)
        self.column.addStretch()
        self.guide.updated.connect(self._show)
        self.follow(self.session.slide_leaving, self._leave_slide)
        self.follow(self.session.slide_changed, self.guide.refresh)
        self.follow(self.session.window_closing, self.form.commit)
        self.closed.connect(self._leave_slide)
        self.guide.refresh()

    def show_report(self) -> None:
        self.form.commit()
        with self.job.message.catching():
            if self.form.faults:
                raise InputError("Mend the entry above first, or the report would go without it.")
            self.live_count.ask_for_reader(self)
            self._draft = ReportDraft.of(self.live_count.merged, self.live_count.details)
            self._render(self._draft.report)

    def _sign(self, reason: str, preliminary: bool) -> None:
        if (draft := self._draft) is not None:
            self._render(lambda progress: draft.sign(reason, progress, preliminary=preliminary))

    def _show_signed(self, index: int) -> None:
        slide, number = self.live_count.details.home, self.signed.itemData(index)
        self.signed.setCurrentIndex(-1)
        self._render(lambda _progress: signed_report(slide, number))

    def _render(self, make: Callable[[Progress], Report]) -> None:
        width = round(PAGE_PX * self.devicePixelRatioF())

        def work(progress: Progress) -> tuple[Report, bytes]:
            report = make(progress)
            return report, png_page(report.html, width)

        self.job.start(work, lambda made: self.preview.show_report(*made), title="Making the report")

    def _on_job(self, running: bool) -> None:
        self.make.setEnabled(not running)
        if not running:
            self.guide.refresh()
            if failure := self.job.message.failure:
                self.preview.message.fail(failure)

    def _leave_slide(self) -> None:
        self.form.commit()
        self.preview.close()
        self._draft = None
        for widget in *self._of_this_slide, self.signed:  # until the next slide's own work has been read
            widget.hide()

    def _show(self, findings: Findings) -> None:
        result = wording.headline(findings)
        self.figure.setText(result.title)
        self.figure.setStyleSheet("" if findings.count.figure and findings.count.figure.value else "font-size: 14pt")
        self.basis.setText(result.text)
        notes = [wording.Line("Note", note) for note in wording.quality_notes(findings)]
        lines = wording.figure_lines(findings)
        self.lines.show_lines([*lines, *notes])
        missing = wording.missing_note(findings.count)
        severe = [line for line in lines if line.alert and line.title == wording.SEVERITY]
        self.alerts.warn("\n".join([*(f"{line.title}: {line.text}" for line in severe), missing]).strip())
        for widget in self._of_this_slide:
            widget.show()
        self.form.show_details(self.live_count.details)
        film = findings.thick_film
        self.form.tally.result.setText(wording.thick_film(film, findings.specimen).text if film.started else "")
        with self.job.message.catching():
            self._show_status()

    def _show_status(self) -> None:
        records = signed_records(self.live_count.details.home)
        self.signed.clear()
        for record in records:
            self.signed.addItem(f"{record.status}, {record.time:%Y-%m-%d %H:%M}", record.number)
        self.signed.setVisible(bool(records))
        if not records:
            self.status.setText("A report is a draft until you sign it off.")
        elif (now := record_of(self.live_count.merged, self.live_count.details)).signed:
            self.status.setText(f"Signed off by {now.reader}. Nothing has changed since.")
        else:
            self.status.setText(f"Changed since it was signed: {', '.join(now.changes)}. Sign it again.")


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
