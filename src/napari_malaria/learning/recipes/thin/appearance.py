"""Shows a piece of film as some other laboratory might have stained and photographed it."""

import cv2
import numpy as np

FLARE = 20  # grey levels added before any logarithm, so that noise in a black cell is not magnified
_LOG = np.log(np.arange(256, dtype=np.float32) + FLARE)
_GREY = np.full((3, 3), 1 / 3)
_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
_NOISE = np.random.default_rng(0).standard_normal((384, 384, 3), np.float32)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def densities(pixels: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Optical density against the glass: of each pixel, and of a typical cell."""
    glass, cell = np.log(references.clip(0) + FLARE)
    density = cv2.transform(cv2.LUT(pixels, _LOG), np.column_stack([-np.eye(3), glass]))
    return density, np.maximum(glass - cell, 0.02)


def recast(density: np.ndarray, haemoglobin: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Red cells in another colour, from pale grey to magenta or slate. What is no haemoglobin keeps its own."""
    cast = np.array([rng.uniform(0.15, 1.15), 1, rng.uniform(0.4, 1.1)])
    cast *= np.clip(haemoglobin.mean() * log_uniform(rng, 0.4, 2.5), 0.1, 1.2) / cast.mean()
    rest = (cast.mean() / haemoglobin.mean()) ** rng.uniform(0.4, 0.9) * log_uniform(rng, 0.65, 1.1)
    amount = np.minimum(cv2.transform(density, (haemoglobin / (haemoglobin @ haemoglobin))[None]), 1.15)
    mixing = np.column_stack([rest * np.eye(3), cast - rest * haemoglobin])
    return cv2.transform(cv2.merge([density, amount]), mixing), cast


def photographed(
    density: np.ndarray, haemoglobin: np.ndarray, rng: np.random.Generator, cell_px: float, blur: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Pixels under another lamp, lens and camera, with their (glass, typical cell) colours. `blur` is in cells."""
    colour = _GREY + log_uniform(rng, 0.6, 1.5) * (np.eye(3) - _GREY + rng.normal(0, 0.15) * _TURN)
    colour = log_uniform(rng, 0.7, 1.4) * (colour + rng.normal(0, 0.04, (3, 3)))
    if rng.random() < 0.25:  # real colours stay the commonest
        colour = 0.75 * np.eye(3) + 0.25 * colour
    glass = np.minimum(rng.uniform(150, 260) * np.exp(rng.normal(0, 0.08, 3)), 255)
    exposure = np.log(glass + FLARE)
    light = cv2.exp(cv2.transform(density, np.column_stack([-colour, exposure])))
    references = np.stack([glass, np.exp(exposure - colour @ haemoglobin) - FLARE]).astype(np.float32)

    if blur is None:
        blur = rng.uniform(0.005, 0.028) * (rng.random() < 0.4)
    if blur * cell_px > 0.3:
        light = cv2.GaussianBlur(light, (0, 0), blur * cell_px)
    elif rng.random() < 0.4:  # phones and scanners sharpen
        amount = rng.uniform(0.2, 1.2)
        light = cv2.addWeighted(light, 1 + amount, cv2.GaussianBlur(light, (0, 0), max(cell_px / 36, 0.6)), -amount, 0)
    top, left = rng.integers(len(_NOISE) - len(light), size=2)
    noise = _NOISE[top : top + len(light), left : left + len(light)]
    grain = log_uniform(rng, 0.3, 4) * min(cell_px / 36, 1)
    return cv2.addWeighted(light, 1, noise, grain, -FLARE, dtype=cv2.CV_8U), references


def compressed(pixels: np.ndarray, rng: np.random.Generator, least_quality: int = 60) -> np.ndarray:
    """Through JPEG, with its halved colour resolution."""
    _, data = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(least_quality, 96))])
    return cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)


def restained(
    pixels: np.ndarray, references: np.ndarray, rng: np.random.Generator, cell_px: float, blur: float | None = None
) -> np.ndarray:
    stains = densities(pixels, references)
    return photographed(*(recast(*stains, rng) if rng.random() < 0.5 else stains), rng, cell_px, blur)[0]
