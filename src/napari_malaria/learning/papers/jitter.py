"""What another laboratory, camera or segmentation would make of the same crop."""

import cv2
import numpy as np

from napari_malaria.methods.papers.crops import SIDE


def jittered(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The crop turned, flipped, softened and restained, still with a sharp edge against pure black."""
    cell = cv2.threshold(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), 0, 255, cv2.THRESH_BINARY)[1]
    mean = np.array(cv2.mean(crop, cell)[:3])
    centre = (SIDE - 1) / 2
    # Any other angle wears a pixel off the edge, and with it a parasite that lies there.
    square_on = random.random() < 0.5
    angle, zoom = (90 * random.integers(4), 1) if square_on else (random.uniform(0, 360), random.uniform(0.9, 1.08))
    turn = cv2.getRotationMatrix2D((centre, centre), float(angle), zoom)
    if random.random() < 0.5:
        turn[0] = [0, 0, SIDE - 1] - turn[0]
    both = cv2.warpAffine(cv2.merge([crop, cell]), turn, (SIDE, SIDE))
    if not square_on and random.random() < 0.4:
        both = cv2.GaussianBlur(both, (3, 3), random.uniform(0.4, 1))

    mixing = random.lognormal(0, 0.25) * (np.eye(3) + random.normal(0, 0.1, (3, 3)))
    mixing *= (mean[:, None] + 1) / (mean + 1)
    recolour = np.column_stack([mixing, np.zeros(3), mean - mixing @ mean])
    return cv2.copyTo(np.maximum(cv2.transform(both, recolour), 1), (both[..., 3] == 255).view(np.uint8))
