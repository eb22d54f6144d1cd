"""What the analysis asks of a method."""

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

import napari_malaria
from napari_malaria.cells import Cells
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut, Region
from napari_malaria.slides import Picture
from napari_malaria.slides.fingerprints import digest

SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights"
WEIGHTS = Path(os.environ.get("NAPARI_MALARIA_WEIGHTS", SHIPPED_WEIGHTS))

# In a run, a block's core and its margin start on these multiples of its pixels, counted over the whole picture.
BLOCK_GRID = 256
MARGIN_GRID = 16
MARGIN_CELLS = 3
SEAM_CELLS = 0.25  # two blocks may place one cell as far apart as this

BUILT_IN = "built in"

# By name, so that a run imports only the method that it uses.
METHODS = {
    "default": ("thin.method", "DefaultMethod"),
    "otsu-lenet": ("papers.otsu_lenet", "OtsuLenet"),
    "unet-hue": ("papers.unet_hue", "UnetHue"),
}


@dataclass(frozen=True)
class Block:
    """A piece of a picture, scaled for a method. Every position is in this block's own pixels."""

    pixels: np.ndarray  # RGB uint8, with a margin of a few cells around the core where the picture has one
    diameter: float  # of a red cell: within a few percent of the method's `cell_px`
    core: Box  # cells centred outside it belong to another block
    detail: Callable[[np.ndarray, np.ndarray, float, int], np.ndarray]
    """`detail(x, y, span, size)`: squares `span` wide around each (x, y), read from the slide at `size` pixels."""

    def holds(self, cells: Cells) -> np.ndarray:
        """Which of them a method must report: those in the core, and those so near that the seam is in doubt."""
        return self.core.grown(round(SEAM_CELLS * self.diameter)).contains(cells.x, cells.y)


class BlockCells(NamedTuple):
    cells: Cells
    left_out: tuple[LeftOut, ...] = ()


class Scale(NamedTuple):
    """How large a picture's cells are, and whether a method can judge them."""

    diameter: float | None  # in full-resolution pixels; None only with a refusal
    refusal: str | None = None  # a sentence that says why no cell is judged
    thick: bool = False  # the diameter is that of a thick film's white cells


class Method(BaseModel):
    """A method is its settings: its fields make the dock's controls, and tell one run's blocks from another's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: ClassVar[str]
    cell_px: ClassVar[float]  # the cell diameter at which it wants its blocks
    block_cells: ClassVar[int] = 32  # the side of a block, in cell diameters
    margin_cells: ClassVar[float] = MARGIN_CELLS  # what it must see around a block's core
    thick: ClassVar[bool] = False  # it reads thick films

    @abstractmethod
    def measure(self, pictures: Sequence[Picture], region: Region | None = None) -> Scale:
        """The usual scale of a specimen's pictures. The `region` is looked at if they show no cells at large."""

    def measure_field(self, picture: Picture, usual: Scale) -> Scale:
        """The scale of one picture among several, which most often is their `usual` one."""
        return usual

    def accept(self, picture: Picture, diameter: float) -> Scale:
        """The scale of a picture for which the user gave the diameter."""
        return Scale(diameter)

    def warnings(self, cells: Cells) -> list[str]:
        """What a reader should know, judging by all the cells of an analysis."""
        return []

    @abstractmethod
    def find(self, block: Block) -> BlockCells:
        """Runs on several threads at once, and should itself use one."""

    def weights(self) -> tuple[Path, ...]:
        """The files of the trained models that this method runs."""
        return ()

    def model_name(self) -> str:
        """What stands beside its results."""
        own: Path | None = getattr(self, "model", None)
        return own.name if own else BUILT_IN

    def version(self) -> str:
        """Changes with any change of the trained models."""
        return digest(path.read_bytes() for path in self.weights())[:12]

    def identity(self) -> str:
        """Changes with whatever could change the cells: settings, models or the program's release."""
        return f"{napari_malaria.__version__} {self.name} {self.model_dump_json()} {self.version()}"


def method_named(name: str, model: Path | None = None, published: bool = False) -> Method:
    """That method with its default settings or as `published`, and with a user's own `model` if given."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose one of {', '.join(METHODS)}.")
    module, kind = METHODS[name]
    method: type[Method] = getattr(import_module(f"napari_malaria.methods.{module}"), kind)
    if model and "model" not in method.model_fields:
        raise InputError(f"{model}: the method {name} takes no model file")
    settings = getattr(method, "as_published", None) if published else {}
    if settings is None:
        raise InputError(f"The method {name} is our own, and has no published form.")
    return method.model_validate(settings | ({"model": model.absolute()} if model else {}))
