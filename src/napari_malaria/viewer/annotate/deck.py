"""What a gallery needs to know of the cells that it shows."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from napari_malaria.cells import Label


class Card(NamedTuple):
    label: Label | None  # None shows no call at all
    decided: bool  # by the reader, not the machine
    score: float | None = None
    note: str = ""
    details: str = ""  # for the tooltip
    caption: str = ""  # in place of the label's
    picture_key: Hashable = None  # equal for equal pictures; None where the row says as much


class Deck(Protocol):
    """Cells by row number. A change that can't be saved raises `InputError`."""

    def card(self, row: int) -> Card: ...

    def picture(self, row: int, size: int) -> np.ndarray:
        """An RGB square, best of that size. Called on a worker thread."""
        ...

    def decide(self, rows: Sequence[int], label: Label) -> None: ...

    def undo(self) -> Sequence[int]:
        """Returns the rows that it touched."""
        ...

    def redo(self) -> Sequence[int]: ...
