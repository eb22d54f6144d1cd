"""What the Augmentation and Train docks of one viewer agree on."""

from pathlib import Path

from psygnal import Signal
from qtpy.QtWidgets import QComboBox

from napari_malaria.learning.autoencoder import SHIPPED
from napari_malaria.learning.interpolation import K_VALUES
from napari_malaria.viewer.session import Session

AUGMENTATION_CAPTIONS = {
    "classic": "Classic (recommended)",
    "none": "None",
    "spatial": "Pixels, equation 1",
    "spatial-lined-up": "Pixels, equation 1, lined up",
    "feature": "Features, equation 2",
    "feature-path": "Features, A to B",
    "cross-fade": "Cross-fade",
}


class Choices:
    ks_changed = Signal()
    autoencoder_changed = Signal()

    def __init__(self, session: Session) -> None:
        self.ks = K_VALUES  # those that the pathologist has not ruled out
        self.autoencoder = SHIPPED

    def allow(self, k: float, allowed: bool) -> None:
        self.ks = tuple(value for value in K_VALUES if (allowed if value == k else value in self.ks))
        self.ks_changed.emit()

    def use_autoencoder(self, path: Path) -> None:
        self.autoencoder = path
        self.autoencoder_changed.emit()


def menu(tip: str, captions: dict[str, str]) -> QComboBox:
    """Its `currentData()` is the key of the chosen caption."""
    box = QComboBox(toolTip=tip)
    for key, caption in captions.items():
        box.addItem(caption, key)
    return box
