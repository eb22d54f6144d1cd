"""What the analysis asks of a method."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from napari_malaria.cells import Cells
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut

WEIGHTS = Path(__file__).parents[1] / "weights"

# By name, so that a run imports only the method that it uses.
METHODS = {
    "default": ("default.method", "DefaultMethod"),
    "otsu-lenet": ("otsu_lenet", "OtsuLenet"),
    "unet-hue": ("unet_hue", "UnetHue"),
}


@dataclass(frozen=True)
class Block:
    """A piece of a picture, scaled for a method. Every position is in this block's own pixels."""

    pixels: np.ndarray  # RGB uint8, with a margin of a few cells around the core where the picture has one
    diameter: float  # of a red cell: within a few percent of the method's `cell_px`
    core: Box  # cells centred outside it belong to another block, and are dropped
    detail: Callable[[np.ndarray, np.ndarray, float, int], np.ndarray]
    """`detail(x, y, span, size)`: squares `span` wide around each (x, y), read from the slide at `size` pixels."""


class Findings(NamedTuple):
    cells: Cells
    left_out: tuple[LeftOut, ...] = ()


class Method(BaseModel):
    """A method is its settings: its fields make the dock's controls, and tell one run's blocks from another's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: ClassVar[str]
    cell_px: ClassVar[float]  # the cell diameter at which it wants its blocks
    block_cells: ClassVar[int] = 32  # the side of a block, in cell diameters

    @abstractmethod
    def find(self, block: Block) -> Findings:
        """Runs on several threads at once, and should itself use one."""

    def weights(self) -> tuple[Path, ...]:
        """The files of the trained models that this method runs."""
        return ()


def method_named(name: str) -> Method:
    """That method, with its default settings."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose one of {', '.join(METHODS)}.")
    module, kind = METHODS[name]
    return getattr(import_module(f"napari_malaria.methods.{module}"), kind)()
