"""The self-supervised U-Net and its hybrid loss."""

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

WIDTHS = (8, 16, 16, 32, 32)  # of the four blocks and the bottleneck; the paper gives none


def block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
    )


class UNet(nn.Module):
    """From normalised pictures (n, 1, h, w), sides divisible by 16, to the SSIM and RMS outputs (n, 2, h, w)."""

    def __init__(self) -> None:
        super().__init__()
        *widths, deepest = WIDTHS
        self.down = nn.ModuleList(map(block, (1, *widths), widths))
        self.bottleneck = nn.Sequential(block(widths[-1], deepest), nn.Dropout(0.2))
        self.enlarge = nn.ModuleList(
            nn.ConvTranspose2d(below, width, 2, 2) for below, width in zip(WIDTHS[1:], widths, strict=True)
        )
        self.up = nn.ModuleList(block(2 * width, width) for width in widths)
        self.outputs = nn.Conv2d(widths[0], 2, 1)

    def forward(self, pictures: Tensor) -> Tensor:
        features, skipped = pictures, []
        for down in self.down:
            skipped.append(down(features))
            features = max_pool2d(skipped[-1], 2)
        features = self.bottleneck(features)
        for level in reversed(range(len(skipped))):
            features = self.up[level](torch.cat([skipped[level], self.enlarge[level](features)], 1))
        return self.outputs(features).float().sigmoid()


def gradient(pictures: Tensor) -> Tensor:
    """Differences across and down, as two channels."""
    corner = pictures[..., :-1, :-1]
    return torch.cat([pictures[..., :-1, 1:] - corner, pictures[..., 1:, :-1] - corner], 1)


def ssim(a: Tensor, b: Tensor) -> Tensor:
    """Mean structural similarity (Wang et al. 2004: a Gaussian window of 11 pixels), for a range of 1."""

    def windows(length: int) -> Tensor:
        offsets = torch.arange(length) - torch.arange(5, length - 5)[:, None]
        weights = torch.exp(-(offsets**2) / (2 * 1.5**2)) * (offsets.abs() <= 5)
        return weights / weights.sum(1, keepdim=True)

    down, across = windows(a.shape[-2]), windows(a.shape[-1]).T
    mean_a, mean_b, squares, product = (down @ moment @ across for moment in (a, b, a * a + b * b, a * b))
    means_product, means_squares = mean_a * mean_b, mean_a**2 + mean_b**2
    luminance = (2 * means_product + 0.01**2) / (means_squares + 0.01**2)
    structure = (2 * (product - means_product) + 0.03**2) / (squares - means_squares + 0.03**2)
    return (luminance * structure).mean()


def ssim_loss(output: Tensor, pictures: Tensor) -> Tensor:
    """Equation 2."""
    return 1 - ssim(gradient(output), gradient(pictures))


def rms_contrast(pictures: Tensor) -> Tensor:
    """Equation 4, for each picture."""
    return (pictures.var((1, 2, 3), correction=0) + 1e-12).sqrt()


def rms_loss(output: Tensor, binarised: Tensor) -> Tensor:
    """Equation 3."""
    return ((rms_contrast(output) - rms_contrast(binarised)) ** 2).mean()


def hybrid_loss(outputs: Tensor, pictures: Tensor, binarised: Tensor) -> Tensor:
    """Equation 1."""
    return ssim_loss(outputs[:, :1], pictures) + rms_loss(outputs[:, 1:], binarised)
