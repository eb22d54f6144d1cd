"""The four blood stages of P. falciparum and P. vivax. Lengths are in diameters of an uninfected cell, 7.5 µm."""

from typing import Literal

import numpy as np

from napari_malaria.cells import Label
from napari_malaria.learning.simulator.patch import Sketch, StainPatch, heading

Species = Literal["falciparum", "vivax"]
_VIVAX_SWELLING = {Label.RING: 1.08, Label.TROPHOZOITE: 1.25, Label.SCHIZONT: 1.38, Label.GAMETOCYTE: 1.33}


def swelling(stage: Label, species: Species) -> float:
    """How much wider than its neighbours the host cell is."""
    return _VIVAX_SWELLING[stage] if species == "vivax" else 1.0


def parasite(
    stage: Label,
    diameter: float,
    rng: np.random.Generator,
    species: Species = "falciparum",
    host: float | None = None,
    angle: float | None = None,
) -> StainPatch:
    """What a parasite adds to the cell in the patch's middle.

    `host` is that cell's width over `diameter`, by default what is usual for the stage and species.
    `angle` is the direction of a crescent gametocyte's long axis.
    """
    radius = (host or swelling(stage, species)) / 2
    sketch = Sketch(max(radius + 0.12, 0.85 if is_crescent(stage, species) else 0), rng)
    if is_crescent(stage, species):
        _crescent(sketch, rng.uniform(0, 2 * np.pi) if angle is None else angle)
    else:
        painters = {Label.RING: _rings, Label.TROPHOZOITE: _trophozoite, Label.SCHIZONT: _schizont}
        painters.get(stage, _round_gametocyte)(sketch, radius, species)
    if species == "vivax" and (stage != Label.RING or rng.random() < 0.4):
        _schuffners_dots(sketch, radius, rng.uniform(0.05, 0.13) if stage == Label.RING else rng.uniform(0.12, 0.3))
    return sketch.patch(diameter)


def is_crescent(stage: Label, species: Species) -> bool:
    return stage == Label.GAMETOCYTE and species == "falciparum"


def _rings(sketch: Sketch, host: float, species: Species) -> None:
    rng, small = sketch.rng, species == "falciparum"
    for _ in range(rng.choice([1, 2, 3], p=[0.84, 0.13, 0.03]) if small else 1):
        radius = rng.uniform(0.085, 0.15) if small else rng.uniform(0.14, 0.21)
        at_edge = small and rng.random() < 0.2  # the appliqué form
        room = max(host - radius, 0)
        centre = sketch.point(room * 0.92, room) if at_edge else sketch.point(0, room * 0.82)
        towards = rng.uniform(0, 2 * np.pi)
        body = sketch.blob(centre, radius, 0.1)
        # The vacuole lies towards the nucleus, so the cytoplasm is thickest opposite it: a signet ring.
        shift = rng.uniform(0.08, 0.25)
        vacuole = sketch.blob(centre + heading(towards) * radius * shift, radius * (0.84 - shift), 0.08, 0.012)
        sketch.cytoplasm += body * (1 - vacuole) * sketch.texture(0.07, 0.25) * rng.uniform(0.22, 0.62)
        sketch.clearing += body * (0.12 + vacuole * rng.uniform(0, 0.5))
        double = small and rng.random() < 0.3
        turns = np.array([-1, 1]) * rng.uniform(0.45, 0.9) if double else np.zeros(1)
        size = rng.uniform(0.036, 0.056) * (0.85 if double else 1 if small else 1.25)
        for place in centre + heading(towards + turns) * radius * 0.8:
            sketch.chromatin += sketch.blob(place, size, 0.15, 0.011) * rng.uniform(0.65, 1.15)


def _trophozoite(sketch: Sketch, host: float, species: Species) -> None:
    rng, amoeboid = sketch.rng, species == "vivax"
    radius = host * (rng.uniform(0.5, 0.66) if amoeboid else rng.uniform(0.36, 0.48))
    centre = sketch.point(0, (host - radius) * (0.3 if amoeboid else 0.7))
    body = sketch.blob(centre, radius, 0.33 if amoeboid else 0.13, 0.014)
    sketch.clearing += 0.42 * body
    for place in sketch.scatter(rng.integers(1, 4) if amoeboid else 1, radius * 0.6, centre):
        body *= 1 - 0.9 * sketch.blob(place, radius * rng.uniform(0.2, 0.42), 0.25, 0.016)
    sketch.cytoplasm += body * sketch.texture(0.08, 0.3) * rng.uniform(0.3, 0.7)
    nucleus = centre + sketch.point(radius * 0.3, radius * 0.7)
    sketch.chromatin += sketch.blob(nucleus, rng.uniform(0.055, 0.085), 0.2, 0.013) * rng.uniform(0.65, 1.05)
    grains = sketch.scatter(rng.integers(6, 22), radius * (1 if amoeboid else 0.45), centre)
    sketch.pigment += sketch.dots(grains, 0.014) * body * rng.uniform(0.4, 0.9)


def _schizont(sketch: Sketch, host: float, species: Species) -> None:
    rng = sketch.rng
    radius = host * rng.uniform(0.72, 0.86)
    body = sketch.blob(0, radius, 0.07, 0.02)
    sketch.clearing += 0.75 * body
    count = rng.integers(10, 23)
    # A sunflower's spiral packs the merozoites without piling them up.
    order = np.arange(count)
    places = heading(order * 2.4 + rng.uniform(0, 7)) * (0.86 * radius * np.sqrt((order + 0.6) / count))[:, None]
    places += rng.normal(0, 0.06 * radius, places.shape)
    clump = sketch.point(0, radius * 0.55)
    places = places[np.hypot(*(places - clump).T) > 0.1]
    size = 0.054 if species == "vivax" else 0.042
    sketch.cytoplasm += (0.28 * body + 0.25 * sketch.dots(places, size * 1.6, 0.015)) * sketch.texture(0.08, 0.25)
    sketch.chromatin += (
        sketch.dots(places + rng.normal(0, 0.008, places.shape), size, 0.014) * rng.uniform(0.7, 1.1) + 0.08 * body
    )
    sketch.pigment += sketch.dots(sketch.scatter(24, 0.085, clump), 0.022, 0.012) * rng.uniform(0.6, 1.2)


def _round_gametocyte(sketch: Sketch, host: float, species: Species) -> None:
    rng = sketch.rng
    radius, male = host * rng.uniform(0.74, 0.88), rng.random() < 0.35
    body = sketch.blob(sketch.point(0, 0.03), radius, 0.06, 0.018)
    place = sketch.point(0, radius * 0.3) if male else sketch.point(radius * 0.45, radius * 0.65)
    nucleus = sketch.blob(place, radius * (0.42 if male else 0.25), 0.2, 0.03 if male else 0.016) * body
    sketch.clearing += 0.75 * body
    sketch.cytoplasm += body * (1 - 0.7 * nucleus) * sketch.texture(0.07, 0.18) * (0.35 if male else 0.65)
    sketch.chromatin += (nucleus * (0.4 if male else 0.7) + 0.1 * body) * sketch.texture(0.05, 0.2)
    sketch.pigment += sketch.dots(sketch.scatter(rng.integers(35, 80), radius), 0.015) * (body - nucleus) * 0.75


def _crescent(sketch: Sketch, angle: float) -> None:
    rng = sketch.rng
    half_length, half_width, bend = rng.uniform(0.6, 0.7), rng.uniform(0.16, 0.2), rng.uniform(0.12, 0.28)
    around = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    along = np.cos(around)
    across = half_width * np.sign(np.sin(around)) * np.abs(np.sin(around)) ** 0.75 + bend * (along**2 - 0.45)
    forward, sideways = heading(angle), heading(angle + np.pi / 2)
    body = sketch.polygon(np.outer(along * half_length, forward) + np.outer(across, sideways), 0.012)
    middle = -0.45 * bend * sideways
    sketch.clearing += 0.8 * body
    sketch.cytoplasm += body * sketch.texture(0.08, 0.15) * rng.uniform(0.5, 0.85)
    sketch.chromatin += body * (0.16 + 0.5 * sketch.blob(middle, 0.13, 0.2, 0.035))
    sketch.pigment += body * sketch.dots(sketch.scatter(rng.integers(16, 32), 0.19, middle), 0.018)


def _schuffners_dots(sketch: Sketch, host: float, depth: float) -> None:
    dots = sketch.dots(sketch.scatter(int(520 * host**2), host * 0.93), 0.014)
    sketch.chromatin += depth * (dots + 0.2 * sketch.blob(0, host * 0.9, 0, 0.03)) * (1 - sketch.clearing).clip(0, 1)
