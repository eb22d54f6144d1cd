"""The reader's name, which is asked for once."""

from qtpy.QtWidgets import QInputDialog, QWidget

from napari_malaria.review.preferences import Preferences
from napari_malaria.review.readers import reader_name

QUESTION = "Your name, to be kept with each of your decisions:"


def known_reader() -> str | None:
    return Preferences.load().reader.strip() or None


def remember_reader(name: str) -> None:
    Preferences.change(reader=reader_name(name))


def ask_reader(parent: QWidget | None, again: bool = False) -> str | None:
    """The remembered name, or else the one typed now; None if they give none. `again` lets another reader sit down."""
    if (known := known_reader()) and not again:
        return known
    typed, accepted = QInputDialog.getText(parent, "Who is reading?", QUESTION, text=known or "")
    if not accepted or not typed.strip():
        return None
    remember_reader(typed)
    return reader_name(typed)
