"""The default method's networks. Each takes uint8 pixels as the analysis holds them."""

import torch
from torch import Tensor, nn

from napari_malaria.cells import RAYS, STAGES
from napari_malaria.methods.thin.crops import COARSE_SIDE, DETAIL_SIDE, Kind
from napari_malaria.methods.thin.inspector import View


def layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Patches(nn.Module):
    """A first layer whose squares don't overlap. As one column of wide pixels, they take a third of the time."""

    def __init__(self, inputs: int, outputs: int, side: int) -> None:
        super().__init__()
        self.side, self.width = side, side * inputs
        convolution = nn.Conv2d(self.width, outputs, (side, 1), (side, 1), bias=False)
        self.layer = nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

    def forward(self, pixels: Tensor) -> Tensor:
        """`pixels` have their channels last."""
        return self.layer(pixels.reshape(pixels.shape[0], pixels.shape[1], -1, self.width).permute(0, 3, 1, 2))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.change = nn.Sequential(layer(channels, channels), layer(channels, channels)[:2])

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(features + self.change(features))


def channels_first(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float()


class Finder(nn.Module):
    """An evened picture to a map, half its size, of how likely each place is a cell's centre."""

    def __init__(self) -> None:
        super().__init__()
        self.near = nn.Sequential(layer(4, 16, 4, 2), layer(16, 32, 3, 2), Residual(32))
        self.far = nn.Sequential(layer(32, 64, 3, 2), Residual(64), layer(64, 32, 1), nn.Upsample(scale_factor=2))
        self.both = layer(32, 32)
        self.head = nn.Sequential(nn.Conv2d(32, 4, 1), nn.PixelShuffle(2))

    def forward(self, evened: Tensor) -> Tensor:
        near = self.near(channels_first(evened))
        return self.head(self.both(near + self.far(near)))


class Inspector(nn.Module):
    """An evened square to its `View`, and its cells' size."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            layer(3, 32, 4, 4), layer(32, 32, 3, 2), layer(32, 32), layer(32, 64, 3, 2), layer(64, 64)
        )
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, len(View) + 1))

    def forward(self, evened: Tensor) -> Tensor:
        return self.head(self.body(channels_first(evened)))


class Stains(nn.Module):
    """Applies each crop's `stain_maps`."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side
        # Four pixels at a time, by a block-diagonal matrix: ONNX Runtime is slow to multiply into only four columns.
        self.spread: Tensor
        spread = torch.einsum("pq,ij,kl->kipjql", torch.eye(4), torch.eye(4, 3), torch.eye(4))
        self.register_buffer("spread", spread.reshape(16, -1), persistent=False)

    def forward(self, crops: Tensor, maps: Tensor) -> Tensor:
        with torch.autocast(crops.device.type, enabled=False):
            blocks = (maps.flatten(1) @ self.spread).reshape(-1, 12, 16)
            mixed = crops.reshape(-1, self.side**2 // 4, 12).float().sqrt() @ blocks
            # A row at a time: ONNX Runtime is slow to broadcast four numbers.
            stains = mixed.reshape(-1, self.side, 4 * self.side) + maps[:, None, :, 3].repeat(1, 1, self.side)
        return stains.reshape(-1, self.side, self.side, 4)


class Preselector(nn.Module):
    """A small crop to a logit that the cell needs a closer look, and its outline in cell diameters."""

    def __init__(self) -> None:
        super().__init__()
        self.exact = Stains(COARSE_SIDE)
        self.body = nn.Sequential(Patches(4, 32, 3), layer(32, 48, 3, 2), layer(48, 48), layer(48, 64, 3, 2))
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(64 * 9, 64), nn.ReLU(), nn.Linear(64, 1 + RAYS))

    def forward(self, crops: Tensor, maps: Tensor) -> Tensor:
        return self.head(self.body(self.exact(crops, maps)))


class Classifier(nn.Module):
    """A detailed crop to logits of its `Kind`, and then of its stage."""

    def __init__(self) -> None:
        super().__init__()
        self.exact = Stains(DETAIL_SIDE)
        self.body = nn.Sequential(
            layer(4, 32, 4, 2),
            layer(32, 48, 3, 2),
            Residual(48),
            layer(48, 80, 3, 2),
            Residual(80),
            layer(80, 128, 3, 2),
            layer(128, 128),
        )
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, len(Kind) + len(STAGES)))

    def forward(self, crops: Tensor, maps: Tensor) -> Tensor:
        return self.head(self.body(self.exact(crops, maps).permute(0, 3, 1, 2)))
