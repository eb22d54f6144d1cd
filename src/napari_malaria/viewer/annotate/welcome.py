"""What the dock shows without a slide: what to do, and the slides that were open last."""

import html
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from napari_malaria.viewer.annotate.files import recent_slides
from napari_malaria.viewer.kit import NO_SLIDE, Message, button, column_in, heading, hint
from napari_malaria.viewer.session import Session


class Welcome(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self.message, self._list = session, Message(), QWidget()
        self._buttons = column_in(self._list)
        advice = hint(NO_SLIDE)
        advice.setAlignment(Qt.AlignmentFlag.AlignCenter)
        column = column_in(self, margin=18)
        column.addStretch()
        for widget in advice, self._list, self.message:
            column.addWidget(widget)
        column.addStretch()

    def fill(self) -> None:
        self.message.clear()
        while (item := self._buttons.takeAt(0)) is not None:
            item.widget().deleteLater()
        if paths := recent_slides():
            self._buttons.addWidget(heading("Recent slides"))
        for path in paths:
            name = self.fontMetrics().elidedText(path.name, Qt.TextElideMode.ElideMiddle, 260).replace("&", "&&")
            self._buttons.addWidget(button(name, f"<p>Open {html.escape(str(path))}</p>", partial(self._open, path)))

    def _open(self, path: Path) -> None:
        with self.message.catching():
            self._session.open(path)
