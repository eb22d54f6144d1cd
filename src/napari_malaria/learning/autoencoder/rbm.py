"""A restricted Boltzmann machine, trained by one-step contrastive divergence as in Hinton and Salakhutdinov (2006)."""

import torch
from torch import Tensor

ACTIVE_SHARE = 0.08  # sparse hidden units each learn one spot or one piece of outline


class Rbm:
    """Logistic visible units. The hidden ones are binary, or `linear` with unit Gaussian noise for the top layer."""

    def __init__(self, mean_visible: Tensor, hidden: int, linear: bool = False) -> None:
        self.linear = linear
        self.weights = 0.03 * torch.randn(hidden, len(mean_visible))
        self.visible_bias = mean_visible.logit(1e-3) - (0 if linear else ACTIVE_SHARE * self.weights.sum(0))
        self.hidden_bias = (0 if linear else torch.tensor(ACTIVE_SHARE).logit()) - self.weights @ mean_visible
        self._velocities = [torch.zeros_like(part) for part in self._parts]

    @property
    def _parts(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.weights, self.visible_bias, self.hidden_bias

    def up(self, visible: Tensor) -> Tensor:
        """The hidden units' expected states."""
        drive = torch.nn.functional.linear(visible, self.weights, self.hidden_bias).float()
        return drive if self.linear else drive.sigmoid()

    def down(self, hidden: Tensor) -> Tensor:
        return torch.addmm(self.visible_bias, hidden, self.weights).float().sigmoid()

    def learn(self, visible: Tensor, momentum: float) -> float:
        """One step on a batch. Returns the mean squared error of its reconstruction."""
        hidden = self.up(visible)
        sampled = hidden + torch.randn_like(hidden) if self.linear else (torch.rand_like(hidden) < hidden).float()
        dreamt = self.down(sampled)
        dreamt_hidden = self.up(dreamt)
        # Centred on the batch's means (Montavon and Müller, 2012), it stays stable at a rate that learns in seconds.
        usual_visible, usual_hidden = visible.mean(0), hidden.mean(0)
        hiddens = torch.cat([hidden - usual_hidden, usual_hidden - dreamt_hidden])
        visibles = torch.cat([visible, dreamt]) - usual_visible
        gradients = (
            hiddens.T @ visibles,
            (visible - dreamt).sum(0) - (hiddens @ usual_hidden) @ visibles,
            (hidden - dreamt_hidden).sum(0) - hiddens.T @ (visibles @ usual_visible),
        )
        rate = 0.02 if self.linear else 0.2
        if not self.linear:
            self.hidden_bias += rate * (ACTIVE_SHARE - usual_hidden)
        self.weights.mul_(1 - rate * 2e-4)
        for part, velocity, gradient in zip(self._parts, self._velocities, gradients, strict=True):
            part.add_(velocity.mul_(momentum).add_(gradient, alpha=rate / len(visible)))
        return float((visible - dreamt).square().mean())
