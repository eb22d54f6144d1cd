"""What the learning charts share."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_malaria.errors import InputError
from napari_malaria.files import replacing

# Readable on white and on napari's dark theme, and told apart by colour-blind readers.
INK, BLUE, ORANGE, GREEN = "#8a9099", "#3d9ad1", "#e06a1b", "#1fa67f"
FORMATS = (".png", ".pdf", ".svg")


def add_legend(axes: Axes, place: str, columns: int = 1) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc=place, ncols=columns, frameon=False, fontsize=8, labelcolor=INK, columnspacing=1)  # type: ignore[call-overload]


def show_cell(axes: Axes, picture: np.ndarray, caption: str) -> None:
    """RGB, or one channel in grey."""
    axes.imshow(picture.squeeze(), cmap="gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[])
    axes.set_xlabel(caption, size=8, parse_math=False)


def save_figure(figure: Figure, path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a figure's name must end in one of {', '.join(FORMATS)}")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)
