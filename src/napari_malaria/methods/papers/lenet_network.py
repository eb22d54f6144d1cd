"""LeNet-5 in torch, for training and for weights that come as safetensors."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from napari_malaria.errors import InputError

Channels = Literal["rgb", "red"]


class LeNet5(nn.Module):
    """From crops, as (cell, 50, 50, 3) levels of 0 to 255, to each cell's log-odds of being infected.

    On "red" it is the published network, and takes one channel as well as three. On "rgb" it first divides each
    cell by its own mean colour, which takes out the lamp and most of the stain, and it normalises its batches.
    """

    def __init__(self, channels: Channels = "rgb") -> None:
        super().__init__()
        self.channels = channels
        norm = nn.BatchNorm2d if channels == "rgb" else nn.Identity
        self.layers = nn.Sequential(
            *(nn.Conv2d(3 if channels == "rgb" else 1, 6, 5), nn.MaxPool2d(2), norm(6), nn.ReLU()),
            *(nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), norm(16), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(16 * 9 * 9, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 2)),
        )

    def forward(self, crops: Tensor) -> Tensor:
        levels = crops.permute(0, 3, 1, 2)
        seen = relative(levels.float()) if self.channels == "rgb" else levels[:, :1].float() / 255 - 0.5
        uninfected, infected = self.layers(seen).float().unbind(1)
        return infected - uninfected

    @torch.inference_mode()
    def scores(self, crops: np.ndarray) -> np.ndarray:
        """How likely each crop is infected, 0 to 1."""
        self.eval()
        return torch.cat([self(batch).sigmoid() for batch in torch.tensor(crops).split(256)]).numpy()


def relative(levels: Tensor) -> Tensor:
    """Each pixel's departure from the cell's mean colour, as a share of it; 0 on the black around the cell."""
    cell = (levels[:, :1] + levels[:, 2:]).clamp(max=1)
    mean = levels.mean((2, 3), keepdim=True) / (cell.mean((2, 3), keepdim=True) + 1e-6)
    return levels * (1 / (mean + 1e-3)) - cell


def load_lenet(path: Path) -> LeNet5:
    """The network whose `state_dict` is in a safetensors file."""
    try:
        state = load_file(path)
        network = LeNet5("rgb" if state["layers.0.weight"].shape[1] == 3 else "red")
        network.load_state_dict(state)
    except Exception as error:  # safetensors' and torch's errors share no base class
        raise InputError(f"{path}: not the weights of a LeNet-5 ({error})") from error
    return network.eval()
