"""Stepping through a folder of photographed fields."""

from qtpy.QtWidgets import QComboBox, QHBoxLayout, QWidget

from napari_malaria.viewer.dock import Dock
from napari_malaria.viewer.kit import button


class FieldStepper(QWidget):
    """Hidden unless the specimen has several pictures."""

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session = session = dock.session
        self.back = button("◀", "The field before (Ctrl+Page Up)", lambda: session.step(-1))
        self.on = button("▶", "The next field (Ctrl+Page Down)", lambda: session.step(1))
        self.names = QComboBox()
        self.names.setToolTip("Go to any field of this folder")
        self.names.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.names.setMinimumContentsLength(22)
        self.names.activated.connect(self._go_to)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget, stretch in (self.back, 0), (self.names, 1), (self.on, 0):
            layout.addWidget(widget, stretch)
        dock.follow(session.slide_changed, self._list_fields)
        dock.follow(session.image_changed, self._show_place)
        self._list_fields()

    def _go_to(self, image: int) -> None:
        self._session.image = image
        self._show_place()  # it stays where it was, if that field has gone

    def _list_fields(self) -> None:
        names = self._session.slide.names if self._session.slide else []
        self.names.clear()
        self.names.addItems([f"Field {number} of {len(names)}: {name}" for number, name in enumerate(names, 1)])
        for widget in self.back, self.names, self.on:
            widget.setVisible(len(names) > 1)
        self._show_place()

    def _show_place(self) -> None:
        image = self._session.image
        self.names.setCurrentIndex(image)
        self.back.setEnabled(image > 0)
        self.on.setEnabled(image < self.names.count() - 1)
