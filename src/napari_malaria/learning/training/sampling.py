"""Which cells go into a batch."""

import numpy as np


def balanced_rows(infected: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Half infected and half not, or a few parasites among many healthy cells would teach nothing."""
    return np.concatenate([rng.choice(np.flatnonzero(kind), size // 2) for kind in (infected, ~infected)])
