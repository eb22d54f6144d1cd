"""The page as it will be filed, to sign, print or save."""

from collections.abc import Callable, Sequence
from pathlib import Path

from qtpy.QtCore import QPoint, QRect, Qt, Signal
from qtpy.QtGui import QImage, QPageSize, QPainter, QPixmap
from qtpy.QtPrintSupport import QPrintDialog, QPrinter
from qtpy.QtWidgets import QCheckBox, QDialog, QFileDialog, QLineEdit, QScrollArea, QWidget

from napari_malaria.cases import wording
from napari_malaria.cases.report import pdf
from napari_malaria.cases.report.questions import obstacle_to_signing
from napari_malaria.cases.report.signing import LONGEST_REASON, Report
from napari_malaria.progress import Progress
from napari_malaria.viewer.widgets.controls import Message, button, column_in, label, row
from napari_malaria.viewer.widgets.jobs import Job

PAGE_PX = 860
PRINTED_PX = 2480  # across A4 at 300 dots an inch
Making = Callable[[Progress], Report]


class ReportPreview(QDialog):
    """It holds the window while it is open, so what the reader signs is what they see."""

    sign_requested = Signal(str, bool)  # the reason for an amendment, and whether it may be preliminary

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.report: Report | None = None
        self._questions: Sequence[str] = ()
        self.page, self.message = label(), Message()
        self.reason = QLineEdit(placeholderText="Why is the report amended?", maxLength=LONGEST_REASON)
        self.reason.setToolTip("Printed on the amended report, beside what has changed")
        self.preliminary = QCheckBox("Issue it now, headed Preliminary", toolTip="For a result that can't wait")
        self.checked = QCheckBox("I have checked this", toolTip="Or close the page, and mend it")
        for box in self.preliminary, self.checked:
            box.toggled.connect(lambda _: self._show_signing())
        self.sign = button("Sign off", "Keep this report for good, in your name", self._sign, primary=True)
        save = button("Save PDF and HTML…", "Write both files to a folder of your choice", self._ask_to_save)
        self.printing = button("Print…", "On one sheet of A4", self._ask_to_print)
        self.printing.setEnabled(pdf.CAN_PRINT)
        close = button("Close", "Back to the slide", self.close)
        scrolling = QScrollArea(widgetResizable=True)
        scrolling.setWidget(self.page)
        buttons = row(close, self.printing, save, None, self.preliminary, self.checked, self.sign)
        column_in(self, scrolling, self.message, self.reason, buttons, margin=8)
        for each in self.sign, save, close, self.printing:
            each.setAutoDefault(False)  # Enter must not sign
        self.resize(PAGE_PX + 50, self.screen().availableGeometry().height() * 9 // 10)

    def show_soon(self, job: Job, make: Making, questions: Callable[[], Sequence[str]] = tuple) -> None:
        width = round(PAGE_PX * self.devicePixelRatioF())

        def work(progress: Progress) -> tuple[Report, bytes, Sequence[str]]:
            report = make(progress)
            return report, pdf.png_page(report.html, width), questions()

        job.start(work, lambda made: self._show_report(*made), title="Making the report")

    def _show_report(self, report: Report, png: bytes, questions: Sequence[str]) -> None:
        self.report, self._questions, record = report, questions, report.record
        picture = QPixmap()
        if picture.loadFromData(png):
            picture.setDevicePixelRatio(picture.width() / PAGE_PX)
            self.page.setPixmap(picture)
        else:  # this system has no PDF engine, and the reader must still see what they sign
            self.page.setText(wording.table_of(*(wording.Line(*line) for line in (record.headline, *record.lines))))
        self.page.setAlignment(Qt.AlignmentFlag.AlignHCenter if png else Qt.AlignmentFlag.AlignTop)
        self.setWindowTitle(record.status)
        for box, shown in (self.preliminary, record.preliminary and not record.signed), (self.checked, questions):
            box.setChecked(False)
            box.setVisible(bool(shown))
        self._show_signing()
        self.reason.clear()
        self.reason.setVisible(bool(record.amendment) and not record.signed)
        self.open()

    def _show_signing(self) -> None:
        if self.report is None:
            return
        record = self.report.record
        obstacle = None if record.signed else obstacle_to_signing(record, self.preliminary.isChecked())
        if obstacle or self._questions:
            self.message.warn("\n".join(filter(None, [obstacle, *self._questions])))
        else:
            self.message.say("Signed, and kept with the case. A later change makes a new report." * record.signed)
        self.sign.setVisible(not record.signed)
        self.sign.setEnabled(not obstacle and (not self._questions or self.checked.isChecked()))

    def save_in(self, folder: Path) -> None:
        with self.message.catching():
            if self.report is not None:
                self.message.say(f"Saved {' and '.join(path.name for path in self.report.save(folder))} in {folder}")

    def print_on(self, printer: QPrinter) -> None:
        if self.report is None:
            return
        page, painter = QImage.fromData(pdf.png_page(self.report.html, PRINTED_PX)), QPainter()
        printer.setFullPage(True)  # the page has margins of its own
        if not painter.begin(printer):
            self.message.fail("The printer did not take the page.")
            return
        size = page.size().scaled(painter.viewport().size(), Qt.AspectRatioMode.KeepAspectRatio)
        painter.drawImage(QRect(QPoint(), size), page)
        painter.end()

    def _ask_to_print(self) -> None:
        printer = QPrinter(QPrinter.PrinterMode.HighResolution)
        printer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
        if QPrintDialog(printer, self).exec():
            self.print_on(printer)

    def _ask_to_save(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Save the report in"):
            self.save_in(Path(folder))

    def _sign(self) -> None:
        self.sign.setEnabled(False)
        self.message.say("Signing…")
        self.sign_requested.emit(self.reason.text(), self.preliminary.isChecked())
