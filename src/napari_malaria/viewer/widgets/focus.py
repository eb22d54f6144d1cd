"""Stepping through the planes of a focus stack."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QShortcut, QSlider, QWidget

from napari_malaria.viewer.widgets.controls import column_in, label, row
from napari_malaria.viewer.widgets.dock import Dock

KEYS = {"Ctrl+Up": 1, "Ctrl+Down": -1}


class FocusSlider(QWidget):
    """On show only for a stack."""

    def __init__(self, dock: Dock) -> None:
        super().__init__(dock)
        session = self._session = dock.session
        self.slider = QSlider(Qt.Orientation.Horizontal, pageStep=1, minimumWidth=90, maximumWidth=160)
        self.slider.setToolTip("Focus up or down (Ctrl+Up, Ctrl+Down). Cells are found in the sharpest plane")
        self.slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the keys stay with the gallery
        self.slider.valueChanged.connect(lambda plane: setattr(session, "plane", plane))
        self.caption = label()
        self.caption.setWordWrap(False)
        column_in(self, row(self.slider, self.caption))
        for keys, step in KEYS.items():
            shortcut = QShortcut(QKeySequence(keys), self)
            shortcut.activated.connect(lambda step=step: self.slider.setValue(session.plane + step))
        for signal in session.slide_changed, session.image_changed, session.plane_changed:
            dock.follow(signal, self._show_plane)
        self._show_plane()

    def _show_plane(self) -> None:
        picture, plane = self._session.picture, self._session.plane
        if picture and picture.planes > 1:
            self.slider.blockSignals(True)
            self.slider.setMaximum(picture.planes - 1)
            self.slider.setValue(plane)
            self.slider.blockSignals(False)
            self.caption.setText(f"Focus {plane + 1} of {picture.planes}" + ", the sharpest" * (plane == picture.plane))
        self.setHidden(not (picture and picture.planes > 1))
