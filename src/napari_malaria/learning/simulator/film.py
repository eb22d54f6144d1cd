"""The glass on which stained things pile up, and the microscope and camera that look at it."""

import cv2
import numpy as np

from napari_malaria.learning.simulator import red_cells
from napari_malaria.learning.simulator.patch import Stain, StainPatch, mottle, overlap
from napari_malaria.learning.simulator.red_cells import RedCellForm


class Glass:
    def __init__(
        self,
        width: int,
        height: int,
        diameter: float,
        largest_radius: float,
        stain: Stain,
        with_mask: bool,
        rng: np.random.Generator,
    ) -> None:
        self.diameter, self.stain, self.rng = diameter, stain, rng
        self.haemoglobin = np.zeros((height, width), np.float32)
        self.amounts = np.zeros((height, width, 3), np.float32)
        self.mask = np.zeros((height, width), np.int32) if with_mask else None
        self._grid = red_cells.PolarGrid(largest_radius)

    def add_red_cell(
        self, row: int, x: float, y: float, shape: np.ndarray, form: int, pallor: float, depth: float
    ) -> np.ndarray:
        """Lays a cell on whatever is there, and returns its cover."""
        rng = self.rng
        if form == RedCellForm.CRENATED:
            shape, pallor = red_cells.crenate(shape, rng), pallor / 2
        thickness = red_cells.profile(form, min(pallor * rng.uniform(0.55, 1.35), 0.9), rng.uniform(0.36, 0.54))
        thickness *= depth * rng.lognormal(0, 0.06)
        cover, own = self._grid.cell(shape, thickness, rng.normal(0, 0.022 * self.diameter, 2))
        there, here = overlap(len(cover), x, y, self.haemoglobin.shape)
        beneath = self.haemoglobin[there]
        # Cells that lie on one another are squeezed thinner, so two absorb less than twice as much as one.
        above = own[here]
        beneath += above - 0.4 * np.minimum(beneath, above)
        if form == RedCellForm.POLYCHROMATIC:
            self.amounts[there][..., 0] += own[here] * rng.uniform(0.05, 0.12)
        if self.mask is not None:
            self.mask[there][cover[here] >= 0.5] = row + 1
        return cover

    def add(self, patch: StainPatch, x: float, y: float, within: np.ndarray | None = None) -> None:
        """Adds a patch, cut to the cover of the cell that it lies `within`."""
        side = len(patch.clearing)
        weight = np.ones((side, side), np.float32)
        if within is not None:
            in_patch, in_cell = overlap(len(within), side / 2, side / 2, weight.shape)
            weight[:] = 0
            weight[in_patch] = within[in_cell]
        there, here = overlap(side, x, y, self.haemoglobin.shape)
        self.haemoglobin[there] *= 1 - (patch.clearing * weight)[here]
        self.amounts[there] += (patch.amounts * weight[..., None])[here]

    def is_bare(self, x: float, y: float, radius: float) -> bool:
        there, _ = overlap(round(2 * radius), x, y, self.haemoglobin.shape)
        return not (self.haemoglobin[there].any() or self.amounts[there].any())

    def photograph(self, blur: float, noise: float) -> np.ndarray:
        """The RGB picture, with `blur` in cell diameters and `noise` in grey levels."""
        rng, shape, diameter = self.rng, self.haemoglobin.shape, self.diameter
        uneven = 0.035 * mottle(shape, 0.09 * diameter, rng) + 0.04 * mottle(shape, 0.4 * diameter, rng)
        haemoglobin = self.haemoglobin * (1 + uneven + 0.04 * mottle(shape, 14 * diameter, rng))
        # A cell's rim bends light: a dark line inside the edge and a bright one outside it.
        rim = haemoglobin - cv2.GaussianBlur(haemoglobin, (0, 0), 0.035 * diameter)
        plasma = 0.02 + 0.004 * mottle(shape, 0.25 * diameter, rng) + 0.008 * mottle(shape, 20 * diameter, rng)
        grey = 0.5 * float(np.mean(self.stain.haemoglobin)) * rim + plasma
        density = cv2.transform(self.amounts, self.stain.dyes.T)
        density += cv2.merge([haemoglobin * depth + grey for depth in self.stain.haemoglobin])
        light = cv2.transform(np.exp(-density, out=density), np.diag(self.stain.light).astype(np.float32))
        if blur:
            light = cv2.GaussianBlur(light, (0, 0), blur * diameter)
        if noise:
            # A camera's noise is mostly in brightness; demosaicing smears what there is in colour.
            grain = noise * rng.standard_normal(shape, np.float32)
            light += cv2.merge([grain + 0.5 * noise * mottle(shape, 3, rng) for _ in range(3)])
        return cv2.convertScaleAbs(np.maximum(light, 0, out=light))
