"""Tells the reader whether review can stop."""

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QWidget

from napari_malaria.review.count.sample import BATCH
from napari_malaria.review.count.stopping import advice
from napari_malaria.viewer.dock import Dock
from napari_malaria.viewer.kit import Message, button, column_in
from napari_malaria.viewer.report.counting import Counting

PAUSE_MS = 300


class Guide(QWidget):
    updated = Signal(object)  # the findings that it now speaks of

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._counting = dock.session.shared(Counting)
        self.message = Message()
        self.message.setToolTip("What the suspects that you have not reviewed could still change")
        tip = "Decide on every cell of it: the figure is then estimated for all suspects, with a wider interval"
        self.sample = button("", tip, self.review_sample)
        self.sample.hide()
        column_in(self, self.message, self.sample)
        self._soon = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self.refresh)
        dock.follow(self._counting.changed, self._refresh_soon)
        dock.closed.connect(self._soon.stop)
        self._refresh_soon()

    def refresh(self) -> None:
        if self._counting.session.slide is None:
            return
        with self.message.catching():
            findings = self._counting.findings
            guide, left = advice(findings.count, findings.guideline), findings.count.sample_left
            self.message.say(guide.text, "say" if guide.can_stop or not findings.count.figure else "warn")
            self.sample.setVisible(guide.offer_sample or bool(left))
            more = "more at random" if findings.count.sampled else "suspects at random"
            self.sample.setText("Show the rest of the sample" if left else f"Check {BATCH} {more}")
            self.updated.emit(findings)

    def review_sample(self) -> None:
        with self.message.catching():
            self._counting.ask_for_reader(self)
            self._counting.workspace.show_list(self._counting.sample_rows(), "Random sample")

    def _refresh_soon(self) -> None:
        if not self._soon.isActive():
            self._soon.start()
