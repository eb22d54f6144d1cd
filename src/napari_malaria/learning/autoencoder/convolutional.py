"""Our autoencoder, in colour: one small network for the cell, and one for its parasite seen close up.

The parasite's place, size and direction are features of their own. So between two cells it moves, grows and turns,
where a single picture's code would fade one parasite out and another in.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_malaria.learning.interpolation import as_levels, as_rgb
from napari_malaria.learning.lining_up import Pose, StainedCell, levels_of, moved
from napari_malaria.methods.papers.crops import SIDE

MARGIN = 3  # around the crop, so that the side can be halved three times
CLOSE_UP_SIDE = 32
EDGE_PX = 4.0  # the outline is a channel of the distance to it, in these units: two such maps mix into a third shape
_BATCH = 16


class Conv(NamedTuple):
    """Rectifies its input unless it comes first, and is added to its input if it keeps the shape."""

    inputs: int
    outputs: int
    kernel: int = 3
    down: int = 1
    up: int = 1  # by pixel shuffle

    @property
    def padding(self) -> int:
        return (self.kernel - self.down + 1) // 2

    @property
    def residual(self) -> bool:
        return self.inputs == self.outputs and self.down == self.up


NETWORKS = {
    "cell_encoder": (Conv(4, 48, 4, down=4), Conv(48, 48), Conv(48, 96, 2, down=2), Conv(96, 8)),
    "cell_decoder": (Conv(8, 96), Conv(96, 96), Conv(96, 48, 1, up=2), Conv(48, 48), Conv(48, 4, up=4)),
    "parasite_encoder": (Conv(3, 32, 4, down=2), Conv(32, 64, 4, down=2), Conv(64, 64), Conv(64, 6)),
    "parasite_decoder": (
        *(Conv(6, 64), Conv(64, 64), Conv(64, 64)),
        *(Conv(64, 32, 1, up=2), Conv(32, 32), Conv(32, 3, up=2)),
    ),
}
CELL_CODE, PARASITE_CODE = (7, 7, 8), (8, 8, 6)
_ENDS = np.cumsum([3, 4, np.prod(PARASITE_CODE)])  # of the colour, the pose and the parasite; the cell follows


class Parts(NamedTuple):
    """One row a cell."""

    colour: np.ndarray
    pose: np.ndarray
    parasite: np.ndarray  # its stain, close up and turned one way
    cell: np.ndarray  # the rest of the stain, and the distance to the outline


def parts_of(crops: np.ndarray) -> Parts:
    """What the networks are given, and are asked to give back."""
    return Parts(*(np.array(part, np.float32) for part in zip(*map(_parts, np.ascontiguousarray(crops)), strict=True)))


def _parts(crop: np.ndarray) -> tuple[np.ndarray, ...]:
    cell = StainedCell(crop)
    move, pose = cell.lining_up()
    close_up = moved(cell.parasite, _close_up(pose) @ np.vstack([move, (0, 0, 1)]), CLOSE_UP_SIDE)
    move[:, 2] += MARGIN
    cover = moved(cell.mask.astype(np.float32), move, SIDE + 2 * MARGIN, cv2.INTER_LINEAR)
    mask = (cover > 0.5).view(np.uint8)
    inside, outside = (cv2.distanceTransform(side, cv2.DIST_L2, 5) for side in (mask, 1 - mask))
    edge = cv2.GaussianBlur(inside - outside, (3, 3), 0.6).clip(-2 * EDGE_PX, 2 * EDGE_PX) / EDGE_PX
    rest = cv2.merge([moved(cell.stain - cell.parasite, move, SIDE + 2 * MARGIN), edge])
    place = pose.centre / (SIDE / 2) - (1 + 1j)
    return cell.colour, np.array([place.real, place.imag, np.log(pose.radius), pose.angle]), close_up, rest


def _close_up(pose: Pose) -> np.ndarray:
    """The move from a lined-up cell to its parasite's close-up."""
    turn = CLOSE_UP_SIDE / (2 * pose.radius + 2) * np.exp(-1j * pose.angle)
    shift = (CLOSE_UP_SIDE - 1) / 2 * (1 + 1j) - turn * pose.centre
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def crops_of(parts: Parts) -> np.ndarray:
    """The way back from `parts_of`: each parasite is put in its place, and nothing is retouched."""
    cells = parts.cell[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
    stain = cells[..., :3].copy()
    for picture, parasite, (x, y, size, angle) in zip(stain, parts.parasite, parts.pose.tolist(), strict=True):
        pose = Pose(complex(x + 1, y + 1) * SIDE / 2, np.exp(size), angle)
        picture += moved(parasite, _close_up(pose), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    cover = (EDGE_PX * cells[..., 3:] + np.float32(0.5)).clip(0, 1)
    return as_levels(cover * levels_of(parts.colour[:, None, None], stain))


@dataclass(frozen=True, eq=False)
class ConvolutionalAutoencoder:
    """Runs with NumPy alone. A reconstruction comes back lined up."""

    version: ClassVar[str] = "2"  # of its file
    channels: ClassVar[int] = 3

    weights: Mapping[str, np.ndarray]  # by torch's names, in torch's shapes
    card: Mapping[str, str] = field(default_factory=dict)

    def encode(self, crops: np.ndarray) -> np.ndarray:
        """From uint8 (cell, 50, 50, channels) to (cell, feature). A red channel alone is taken for grey."""
        return np.concatenate([self._encoded(parts_of(as_rgb(batch))) for batch in _batches(crops)])

    def decode(self, features: np.ndarray) -> np.ndarray:
        return np.concatenate([crops_of(self._decoded(batch)) for batch in _batches(features.astype(np.float32))])

    def tensors(self) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(values, np.float16) for name, values in self.weights.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], card: Mapping[str, str]) -> ConvolutionalAutoencoder:
        weights = {}
        for name, layers in NETWORKS.items():
            for number, layer in enumerate(layers):
                shape = layer.outputs * layer.up**2, layer.inputs, layer.kernel, layer.kernel
                for part, size in ("weight", shape), ("bias", shape[:1]):
                    key = f"{name}.{number}.{part}"
                    # In this order of memory, `_convolved` needs no copy of them.
                    weights[key] = np.asfortranarray(tensors[key].reshape(size), np.float32)
        return cls(weights, card)

    def _encoded(self, parts: Parts) -> np.ndarray:
        codes = self._through("parasite_encoder", parts.parasite), self._through("cell_encoder", parts.cell)
        return np.hstack([parts.colour, parts.pose, *(np.tanh(code).reshape(len(code), -1) for code in codes)])

    def _decoded(self, features: np.ndarray) -> Parts:
        colour, pose, parasite, cell = np.split(features, _ENDS, axis=1)
        parasite = self._through("parasite_decoder", parasite.reshape(-1, *PARASITE_CODE))
        return Parts(colour, pose, parasite, self._through("cell_decoder", cell.reshape(-1, *CELL_CODE)))

    def _through(self, name: str, values: np.ndarray) -> np.ndarray:
        for number, layer in enumerate(NETWORKS[name]):
            weight, bias = (self.weights[f"{name}.{number}.{part}"] for part in ("weight", "bias"))
            result = _convolved(np.maximum(values, 0) if number else values, layer, weight, bias)
            values = values + result if layer.residual else result
        return values


def _convolved(values: np.ndarray, layer: Conv, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """On (picture, row, column, channel)."""
    padded = np.pad(values, ((0, 0), (layer.padding,) * 2, (layer.padding,) * 2, (0, 0)))
    windows = sliding_window_view(padded, (layer.kernel,) * 2, axis=(1, 2))[:, :: layer.down, :: layer.down]
    count, side = windows.shape[:2]
    result = windows.transpose(0, 1, 2, 5, 4, 3).reshape(count * side**2, -1) @ weight.T.reshape(-1, len(bias)) + bias
    shuffled = result.reshape(count, side, side, layer.outputs, layer.up, layer.up).transpose(0, 1, 4, 2, 5, 3)
    return shuffled.reshape(count, side * layer.up, side * layer.up, layer.outputs)


def _batches(rows: np.ndarray) -> Sequence[np.ndarray]:
    """Few enough for the layers' results to stay in the processor's cache."""
    return [rows[at : at + _BATCH] for at in range(0, len(rows), _BATCH)]
