"""The page as it will be filed, with Save and Sign off."""

from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QDialog, QFileDialog, QLineEdit, QScrollArea, QWidget

from napari_malaria.review import wording
from napari_malaria.review.report.making import LONGEST_REASON, Report, obstacle_to_signing
from napari_malaria.viewer.kit import Message, button, column_in, label, row

PAGE_PX = 860


class Preview(QDialog):
    """It holds the window while it is open, so what the reader signs is what they see."""

    sign_requested = Signal(str)  # the reason for an amendment

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.report: Report | None = None
        self.page, self.message = label(), Message()
        self.reason = QLineEdit(placeholderText="Why is the report amended?", maxLength=LONGEST_REASON)
        self.reason.setToolTip("Printed on the amended report, beside what has changed")
        self.sign = button("Sign off", "Keep this report for good, in your name", self._sign, primary=True)
        save = button("Save PDF and HTML…", "Write both files to a folder of your choice", self._ask_to_save)
        close = button("Close", "Back to the slide", self.close)
        scrolling = QScrollArea(widgetResizable=True)
        scrolling.setWidget(self.page)
        column_in(self, scrolling, self.message, self.reason, row(close, None, save, self.sign), margin=8)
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
            self.page.setText(wording.as_text(record.findings))
        self.page.setAlignment(Qt.AlignmentFlag.AlignHCenter if png else Qt.AlignmentFlag.AlignTop)
        self.setWindowTitle(record.status)
        obstacle = None if record.signed else obstacle_to_signing(record.findings)
        if obstacle:
            self.message.warn(obstacle)
        else:
            self.message.say("Signed, and kept with the slide. A later change makes an amendment." * record.signed)
        self.sign.setVisible(not record.signed)
        self.sign.setEnabled(not obstacle)
        self.reason.clear()
        self.reason.setVisible(bool(record.replaces) and not record.signed)
        self.open()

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
        self.sign_requested.emit(self.reason.text())
