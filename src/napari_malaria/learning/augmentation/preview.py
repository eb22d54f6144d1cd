"""Two cells and all that interpolation makes of them: the paper's Figures 6 and 7."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from napari_malaria.cells import Label
from napari_malaria.learning.augmentation.mixing import CHANGES, Change, Domain, Mixer
from napari_malaria.learning.autoencoder import Autoencoder, load_autoencoder
from napari_malaria.learning.interpolation import K_VALUES, as_rgb
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.papers import lenet
from napari_malaria.methods.papers.crops import crops_of_cells

SCORED_KS = np.linspace(0, 1, 21)
STRIPS = {"spatial": "Pixels, equation 1", "feature": "Features, equation 2", "feature-path": "Features, A to B"}


class PairPreview:
    """Every picture is RGB uint8; one of the red channel is grey. `first` and `second` are LeNet-5's crops."""

    def __init__(
        self,
        first: np.ndarray,
        second: np.ndarray,
        colour: bool = True,
        autoencoder: Autoencoder | None = None,
        line_up: bool = False,
    ) -> None:
        self.autoencoder = autoencoder = autoencoder or load_autoencoder()
        parents = np.stack([first, second])
        domains: tuple[Domain, ...] = "spatial-lined-up" if line_up else "spatial", "feature", "feature-path"
        self._mixers = {name: Mixer(parents, domain, autoencoder) for name, domain in zip(STRIPS, domains, strict=True)}
        self._channels = 3 if colour else 1
        self.parents = as_rgb(self._mixers["spatial"].cells[..., : self._channels])
        self.features = self._mixers["feature"].features
        self.reconstructions = self.pictures("feature-path", (0, 1))
        self.strips = {name: self.pictures(name, K_VALUES) for name in STRIPS}
        self.scores = {}
        for name in STRIPS:
            in_colour = colour and (name == "spatial" or autoencoder.channels == 3)
            self.scores[name] = lenet.score_crops(
                self.pictures(name, SCORED_KS), lenet.SHIPPED["rgb" if in_colour else "red"]
            )

    def pictures(self, strip: str, ks: Collection[float]) -> np.ndarray:
        return as_rgb(self._mixers[strip](0, 1, np.array(list(ks)))[..., : self._channels])

    def features_at(self, strip: str, k: float) -> np.ndarray:
        return self._mixers[strip].mix(self.features[0], self.features[1], k)

    def classic(self, amount: float) -> list[np.ndarray]:
        """The first parent under each of the classic changes."""
        return [Change.single(name, amount).applied(self.parents[0]) for name in CHANGES]

    def save_figure(self, path: Path, allowed: Collection[float] = K_VALUES) -> None:
        from matplotlib.figure import Figure

        from napari_malaria.learning.figures import save_figure, show_cell

        figure = Figure((15, 6.4), layout="constrained")
        grid = figure.add_gridspec(1 + len(STRIPS), len(K_VALUES))
        captions = "A", "B", "A, reconstructed", "B, reconstructed"
        for column, picture, caption in zip(
            (3, 4, 6, 7), [*self.parents, *self.reconstructions], captions, strict=True
        ):
            show_cell(figure.add_subplot(grid[0, column]), picture, caption)
        for row, (name, strip) in enumerate(self.strips.items(), 1):
            for column, (k, picture) in enumerate(zip(K_VALUES, strip, strict=True)):
                axes = figure.add_subplot(grid[row, column], ylabel="" if column else STRIPS[name])
                show_cell(axes, picture, f"k = {k:.1f}" if k in allowed else f"{k:.1f}, ruled out")
        save_figure(figure, path)


def simulated_pair() -> np.ndarray:
    """Two ring-infected cells, for when the user has chosen none."""
    smear = simulate(320, 320, diameter=48, seed=4, parasitaemia=1, stages={Label.RING: 1}, overlaps=0, lookalikes=0)
    cells = smear.cells
    return crops_of_cells(smear.image, cells[np.argsort(np.hypot(cells.x - 160, cells.y - 160))[:2]])
