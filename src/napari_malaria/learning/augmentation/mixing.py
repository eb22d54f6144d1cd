"""New cells: by classic changes to one cell, or from pairs of cells in each domain."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from napari_malaria.learning.autoencoder import Autoencoder, load_autoencoder
from napari_malaria.learning.autoencoder.convolutional import ConvolutionalAutoencoder
from napari_malaria.learning.interpolation import K_VALUES, as_levels, cross_fade, interpolate
from napari_malaria.learning.lining_up import lined_up

MOST_SHIFT = 0.06  # of the picture's side
MOST_ZOOM = 0.1
MOST_TINT = 0.12
CHANGES = ("rotation", "translation", "flip", "zoom", "colour")
Domain = Literal["spatial", "spatial-lined-up", "feature", "feature-path", "cross-fade"]
Augmentation = Literal["none", "classic", Domain]
_GOLDEN_ANGLE = 137.508
_CHUNK = 512  # pictures made at once


class Change(NamedTuple):
    degrees: float = 0
    shift: tuple[float, float] = (0, 0)  # right and down, in sides
    flip: bool = False
    zoom: float = 1
    gains: tuple[float, float, float] = (1, 1, 1)  # of red, green and blue

    @classmethod
    def random(cls, rng: np.random.Generator) -> Change:
        """All five at once."""
        turn, right, down, flip, zoom, red, green, blue = rng.uniform(-1, 1, 8).tolist()
        gains = 1 + MOST_TINT * red, 1 + MOST_TINT * green, 1 + MOST_TINT * blue
        return cls(180 * turn, (MOST_SHIFT * right, MOST_SHIFT * down), flip > 0, 1 + MOST_ZOOM * zoom, gains)

    @classmethod
    def single(cls, name: str, amount: float) -> Change:
        """One of `CHANGES`, from none at `amount` 0 to the most that training uses at 1."""
        return {
            "rotation": cls(degrees=180 * amount),
            "translation": cls(shift=(MOST_SHIFT * amount, MOST_SHIFT * amount)),
            "flip": cls(flip=amount >= 0.5),
            "zoom": cls(zoom=1 + MOST_ZOOM * amount),
            "colour": cls(gains=(1 + MOST_TINT * amount, 1, 1 - MOST_TINT * amount)),
        }[name]

    def applied(self, picture: np.ndarray, on_black: bool = True) -> np.ndarray:
        """To uint8 (side, side, 3), or the red channel alone as (side, side, 1). Other surroundings are mirrored."""
        side, _, channels = picture.shape
        move = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, self.degrees, self.zoom)
        if self.flip:
            move[0] = (0, 0, side - 1) - move[0]
        move[:, 2] += np.multiply(self.shift, side)
        border = cv2.BORDER_CONSTANT if on_black else cv2.BORDER_REFLECT
        moved = cv2.warpAffine(picture, move, (side, side), borderMode=border)
        return cv2.transform(moved, np.diag(np.array(self.gains[:channels], float))).reshape(picture.shape)


class Mixer:
    """Mixes rows of `cells`, which are uint8 (cell, side, side, channels), with the red channel first.

    "feature" is the paper's equation 2, and "feature-path" the straight path from the first cell to the second.
    """

    def __init__(self, cells: np.ndarray, domain: Domain, autoencoder: Autoencoder | None = None) -> None:
        self.cells, self.domain = lined_up(cells) if domain == "spatial-lined-up" else cells, domain
        self.mix = cross_fade if domain in ("cross-fade", "feature-path") else interpolate
        self._autoencoder = (autoencoder or load_autoencoder()) if domain.startswith("feature") else None

    @cached_property
    def features(self) -> np.ndarray:
        assert self._autoencoder
        parts = range(0, len(self.cells), _CHUNK)
        return np.concatenate([self._autoencoder.encode(self.cells[at : at + _CHUNK]) for at in parts])

    def __call__(self, first: ArrayLike, second: ArrayLike, k: ArrayLike) -> np.ndarray:
        """One picture for each pair of rows and its k. The paper's autoencoder gives the red channel alone."""
        first, second, k = np.broadcast_arrays(np.atleast_1d(first), second, k)
        parts = [slice(at, at + _CHUNK) for at in range(0, len(k), _CHUNK)]
        return np.concatenate([self._mixed(first[part], second[part], k[part]) for part in parts])

    def turned_any_way(self, pictures: np.ndarray, degrees: Iterable[float]) -> np.ndarray:
        """For training. From cells that are left lined up, a network learns to look only on the right."""
        if self.domain != "spatial-lined-up" and not isinstance(self._autoencoder, ConvolutionalAutoencoder):
            return pictures
        return np.array([Change(angle).applied(picture) for picture, angle in zip(pictures, degrees, strict=True)])

    def _mixed(self, first: np.ndarray, second: np.ndarray, k: np.ndarray) -> np.ndarray:
        if self._autoencoder:
            features = self.mix(self.features[first], self.features[second], k[:, None])
            return self._autoencoder.decode(features)[..., : self.cells.shape[-1]]
        return as_levels(self.mix(self.cells[first], self.cells[second], k[:, None, None, None]))


class Parents(NamedTuple):
    first: int
    second: int
    k: float


class Interpolations:
    """Every pair of N cells at every k: 11 N (N - 1) / 2 pictures in a seeded order, each made when it is asked for."""

    def __init__(self, mixer: Mixer, ks: Sequence[float] = K_VALUES, seed: int = 0) -> None:
        self._mixer, self._ks, self._seed = mixer, ks, seed

    def __len__(self) -> int:
        return len(self._ks) * math.comb(len(self._mixer.cells), 2)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.pictures([index])[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def parents(self, index: int) -> Parents:
        pair, step = divmod(self._shuffled(range(len(self))[operator.index(index)]), len(self._ks))
        second = (1 + math.isqrt(1 + 8 * pair)) // 2
        return Parents(pair - math.comb(second, 2), second, self._ks[step])

    def pictures(self, indices: Sequence[int]) -> np.ndarray:
        """Several at once, which is faster."""
        pictures = self._mixer(*zip(*map(self.parents, indices), strict=True))
        return self._mixer.turned_any_way(pictures, (index % len(self) * _GOLDEN_ANGLE % 360 for index in indices))

    def _shuffled(self, index: int) -> int:
        """A Feistel network is a permutation that needs no table. What lands past the end goes through again."""
        total = len(self)
        side = math.isqrt(total - 1) + 1
        while True:
            left, right = divmod(index, side)
            for turn in range(4):
                digest = blake2b(f"{self._seed} {turn} {right}".encode(), digest_size=8).digest()
                left, right = right, (left + int.from_bytes(digest)) % side
            if (index := left * side + right) < total:
                return index


class Augmenter:
    """Makes training batches. Interpolation replaces every other cell by its mix with another of the same label."""

    def __init__(
        self,
        cells: np.ndarray,
        labels: np.ndarray,
        augmentation: Augmentation,
        ks: Sequence[float] = K_VALUES,
        autoencoder: Autoencoder | None = None,
        on_black: bool = True,
    ) -> None:
        self._cells, self._labels, self._ks, self._on_black = cells, labels, ks, on_black
        self._classic, self._mixer = augmentation == "classic", None
        if augmentation != "none" and augmentation != "classic":
            self._mixer = Mixer(cells, augmentation, autoencoder)
        self._alike = {label: np.flatnonzero(labels == label) for label in np.unique(labels)}

    def __call__(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        batch = self._cells[rows]
        if self._classic:
            for picture in batch:
                change = Change.random(rng)
                # A cell in its surroundings is judged against its glass, and a tint of both would cancel.
                picture[:] = (change if self._on_black else change._replace(gains=(1, 1, 1))).applied(
                    picture, self._on_black
                )
        if self._mixer:
            alike = [self._alike[label] for label in self._labels[rows[::2]]]
            partners = [others[rng.integers(len(others))] for others in alike]
            mixed = self._mixer(rows[::2], partners, rng.choice(self._ks, len(partners)))
            batch[::2] = self._mixer.turned_any_way(mixed, (rng.uniform(0, 360) for _ in partners))
        return batch
