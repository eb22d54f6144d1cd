"""The training loop that the default method's networks share."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor, nn

from napari_malaria.progress import Progress, unwatched

log = logging.getLogger(__name__)


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def fit(
    network: nn.Module, next_loss: Callable[[], Tensor], steps: int, rate: float = 1, progress: Progress = unwatched
) -> None:
    """Trains in place. Filters take Muon's orthogonalised steps, which need far fewer examples than Adam's."""
    device = best_device()
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    filters = [weight for weight in network.parameters() if weight.ndim > 1 and len(weight) >= 32]
    others = [weight for weight in network.parameters() if not any(weight is each for each in filters)]
    adam = torch.optim.AdamW(others, weight_decay=0, betas=(0.9, 0.98))
    momenta = [torch.zeros_like(weight) for weight in filters]
    bfloat16 = device.type == "cuda" or (device.type == "cpu" and torch.cpu._is_avx512_bf16_supported())
    average = 0.0
    for step in range(steps):
        progress(step, steps)
        pace = rate * min((step + 1) / 30, 1, 1.4 * (1 - step / steps))
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            loss = next_loss()
        network.zero_grad()
        loss.backward()
        adam.param_groups[0]["lr"] = 0.005 * pace
        adam.step()
        with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            for weight, momentum in zip(filters, momenta, strict=True):
                assert weight.grad is not None
                direction = weight.grad.lerp(momentum.lerp_(weight.grad, 0.1), 0.9)
                weight.mul_(1 - 0.0008 * pace).sub_(_orthogonal(direction), alpha=0.02 * pace)
        average += (loss.item() - average) / min(step + 1, 100)
        if step % 250 == 249:
            log.info("Step %d of %d: loss %.4f", step + 1, steps, average)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]


def _orthogonal(direction: Tensor) -> Tensor:
    """Newton-Schulz iteration towards the nearest matrix with orthonormal rows."""
    rows = direction.flatten(1)
    rows = rows / (rows.norm() + 1e-12)
    for _ in range(4):
        gram = rows @ rows.T
        rows = 3.4445 * rows + (-4.775 * gram + 2.0315 * gram @ gram) @ rows
    return rows.view(direction.shape)
