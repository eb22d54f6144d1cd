"""Two cells and all that interpolation makes of them: the paper's Figures 6 and 7."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from napari_malaria.cells import Label
from napari_malaria.learning.augmentation.mixing import CHANGES, Change, Mixer
from napari_malaria.learning.autoencoder import Autoencoder, load_autoencoder
from napari_malaria.learning.interpolation import K_VALUES, interpolate
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.papers import lenet
from napari_malaria.methods.papers.crops import crops_of_cells

SCORED_KS = np.linspace(0, 1, 41)


class PairPreview:
    """Every picture is RGB uint8; one of the red channel is grey. `first` and `second` are LeNet-5's crops."""

    def __init__(
        self, first: np.ndarray, second: np.ndarray, colour: bool = True, autoencoder: Autoencoder | None = None
    ) -> None:
        autoencoder, parents = autoencoder or load_autoencoder(), np.stack([first, second])
        self.parents = parents if colour else _as_rgb(parents[..., :1])
        self._mixers = {"spatial": Mixer(self.parents, "spatial"), "feature": Mixer(parents, "feature", autoencoder)}
        self.features = self._mixers["feature"].features
        self.reconstructions = _as_rgb(autoencoder.decode(self.features)[..., None])
        self.strips = {domain: self.pictures(domain, K_VALUES) for domain in self._mixers}
        models = {"spatial": lenet.SHIPPED["rgb" if colour else "red"], "feature": lenet.SHIPPED["red"]}
        self.scores = {domain: lenet.score_crops(self.pictures(domain, SCORED_KS), models[domain]) for domain in models}

    def pictures(self, domain: str, ks: Collection[float]) -> np.ndarray:
        return _as_rgb(self._mixers[domain](0, 1, np.array(list(ks))))

    def features_at(self, k: float) -> np.ndarray:
        return interpolate(self.features[0], self.features[1], k)

    def classic(self, amount: float) -> list[np.ndarray]:
        """The first parent under each of the classic changes."""
        return [Change.single(name, amount).applied(self.parents[0]) for name in CHANGES]

    def save_figure(self, path: Path, allowed: Collection[float] = K_VALUES) -> None:
        from matplotlib.figure import Figure

        from napari_malaria.learning.figures import save_figure, show_cell

        figure = Figure((11, 3.9), layout="constrained")
        grid = figure.add_gridspec(3, len(K_VALUES))
        captions = "A", "B", "A, reconstructed", "B, reconstructed"
        for column, picture, caption in zip(
            (3, 4, 6, 7), [*self.parents, *self.reconstructions], captions, strict=True
        ):
            show_cell(figure.add_subplot(grid[0, column]), picture, caption)
        for row, (domain, strip) in enumerate(self.strips.items(), 1):
            for column, (k, picture) in enumerate(zip(K_VALUES, strip, strict=True)):
                axes = figure.add_subplot(grid[row, column], ylabel="" if column else domain.capitalize())
                show_cell(axes, picture, f"k = {k:.1f}" if k in allowed else f"{k:.1f}, ruled out")
        save_figure(figure, path)


def simulated_pair() -> np.ndarray:
    """Two ring-infected cells, for when the user has chosen none."""
    smear = simulate(320, 320, diameter=48, seed=4, parasitaemia=1, stages={Label.RING: 1}, overlaps=0, lookalikes=0)
    cells = smear.cells
    return crops_of_cells(smear.image, cells[np.argsort(np.hypot(cells.x - 160, cells.y - 160))[:2]])


def _as_rgb(pictures: np.ndarray) -> np.ndarray:
    return pictures if pictures.shape[-1] == 3 else pictures.repeat(3, axis=-1)
