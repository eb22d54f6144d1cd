"""LeNet-5 in torch, for training and for weights that come as safetensors."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from napari_malaria.errors import InputError

Channels = Literal["rgb", "red"]


class Subsampling(nn.Module):
    """LeCun's: the mean of four, through a trained weight and bias for each map, and tanh."""

    def __init__(self, maps: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.full((maps, 1, 1), 1.5)), nn.Parameter(torch.zeros(maps, 1, 1))

    def forward(self, maps: Tensor) -> Tensor:
        return (nn.functional.avg_pool2d(maps, 2) * self.weight + self.bias).tanh()


class LeNet5(nn.Module):
    """From crops, as (cell, 50, 50, 3) levels of 0 to 255, to each cell's log-odds of being infected.

    On "red" it is the published network, and takes one channel as well as three. On "rgb" it is ours: it first divides
    each cell by its own mean colour, which takes out the lamp and most of the stain, and its layers are `modern`.
    """

    def __init__(self, channels: Channels = "rgb", modern: bool = False) -> None:
        super().__init__()
        self.channels = channels
        first, second = nn.Conv2d(3 if channels == "rgb" else 1, 6, 5), nn.Conv2d(6, 16, 5)
        if channels == "rgb" or modern:
            norm = nn.BatchNorm2d if channels == "rgb" else nn.Identity
            self.layers = nn.Sequential(
                *(first, nn.MaxPool2d(2), norm(6), nn.ReLU()),
                *(second, nn.MaxPool2d(2), norm(16), nn.ReLU(), nn.Flatten()),
                *(nn.Linear(16 * 9 * 9, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 2)),
            )
        else:
            # A ring is a tenth as deep as the outline. Filters that start steep, and blind to level, find it sooner.
            first.weight.data = 40 * (first.weight.data - first.weight.data.mean((2, 3), keepdim=True))
            assert first.bias is not None
            first.bias.data *= 8
            self.layers = nn.Sequential(
                *(first, nn.Tanh(), Subsampling(6)),  # C1 and S2
                *(second, nn.Tanh(), Subsampling(16), nn.Flatten()),  # C3 and S4
                *(nn.Linear(16 * 9 * 9, 120), nn.Tanh(), nn.Linear(120, 2)),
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
        batches = torch.tensor(crops, device=next(self.parameters()).device).split(256)
        return torch.cat([self(batch).sigmoid() for batch in batches]).cpu().numpy()


def relative(levels: Tensor) -> Tensor:
    """Each pixel's departure from the cell's mean colour, as a share of it; 0 on the black around the cell."""
    cell = (levels[:, :1] + levels[:, 2:]).clamp(max=1)
    mean = levels.mean((2, 3), keepdim=True) / (cell.mean((2, 3), keepdim=True) + 1e-6)
    return levels * (1 / (mean + 1e-3)) - cell


def load_lenet(path: Path) -> LeNet5:
    """The network whose `state_dict` is in a safetensors file."""
    try:
        state = load_file(path)
        # Release 0.1 had the modern layers on the red channel too.
        network = LeNet5("rgb" if state["layers.0.weight"].shape[1] == 3 else "red", "layers.13.weight" in state)
        network.load_state_dict(state)
    except Exception as error:  # safetensors' and torch's errors share no base class
        raise InputError(f"{path}: not the weights of a LeNet-5 ({error})") from error
    return network.eval()
