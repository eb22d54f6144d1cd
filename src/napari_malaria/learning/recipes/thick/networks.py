"""The networks for thick films. Each takes evened uint8 pixels, as the analysis holds them."""

import torch
from torch import Tensor, nn

from napari_malaria.learning.recipes.thin.networks import Residual, channels_first, layer
from napari_malaria.methods.thick.finding import CLEAR


class Mapper(nn.Module):
    """A picture to maps a quarter of its size. It sees about three white cells' widths around each place."""

    def __init__(self, maps: int, rare: int) -> None:
        """The first `rare` maps are logits of things that few places hold."""
        super().__init__()
        self.near = nn.Sequential(layer(4, 32, 6, 4), layer(32, 32))
        self.middle = nn.Sequential(layer(32, 48, 3, 2), layer(48, 48))
        self.far = nn.Sequential(layer(48, 64, 3, 2), Residual(64), layer(64, 48, 1), nn.Upsample(scale_factor=2))
        self.back = nn.Sequential(layer(48, 32), nn.Upsample(scale_factor=2))
        self.both = layer(32, 32, 1)
        self.head = nn.Conv2d(32, maps, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias[:rare], -5)

    def forward(self, even: Tensor) -> Tensor:
        near = self.near(CLEAR - channels_first(even))
        middle = self.middle(near)
        return self.head(self.both(near + self.back(middle + self.far(middle))))


class Contrast(nn.Module):
    """Absorbed light, with faint marks raised and dense ones held back."""

    def forward(self, crops: Tensor) -> Tensor:
        absorbed = 1 - channels_first(crops) / CLEAR
        absorbed = absorbed - absorbed.clamp(-0.15, 0.15).mean((2, 3), keepdim=True)
        absorbed = torch.cat([absorbed, 3 * (absorbed[:, :1] - absorbed[:, 2:])], 1)
        return absorbed * (absorbed.abs() + 0.04).rsqrt()


class Ranker(nn.Module):
    """A crop to the logit that a parasite lies at its centre."""

    def __init__(self) -> None:
        super().__init__()
        self.exact = Contrast()
        self.body = nn.Sequential(
            layer(4, 32, 4, 2),
            layer(32, 32, 3, 2),
            Residual(32),
            layer(32, 64, 3, 2),
            Residual(64),
            layer(64, 64, 3, 2),
        )
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.Linear(64 * 9, 1))

    def forward(self, crops: Tensor) -> Tensor:
        return self.head(self.body(self.exact(crops).contiguous(memory_format=torch.channels_last)))[:, 0]
