"""How many parasites lie among the cells that the reader was never shown.

A sample alone can't say: fifty clean cells out of a million leave room for thousands. So the share of parasites is
taken to fall down the ranking along one of many curves, each with a floor for parasites that the ranking does not see.
The decisions weigh the curves, and each band's own sample corrects them. The machine's scores and calls play no part.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

# A curve is `ceiling / (1 + (rank / middle) ** slope) + floor`. Each value stands with its weight before any decision.
SLOPES = {0.7: 2, 1.1: 4, 1.6: 7, 2.3: 12, 3.3: 15, 5: 20, 8: 20, 14: 20}
CEILINGS = {0.99: 55, 0.75: 18, 0.45: 12, 0.2: 8, 0.06: 5, 0.015: 2}
# The parasites on the floor, for each one that the ranking does see.
FLOORS = {0.004: 40, 0.015: 24, 0.04: 16, 0.08: 7, 0.13: 4, 0.2: 2.6, 0.28: 1.7, 0.38: 1.2, 0.5: 0.9, 0.65: 0.7}
FLOORS |= {0.85: 0.6, 1.1: 0.5, 1.45: 0.35, 1.9: 0.25, 2.5: 0.15, 3.5: 0.1, 5: 0.1}
USELESS_RANKING = 0.04  # the weight of the level curves, together
STRAY_BAND = 1e-4  # the chance that a band follows no curve
CLOSENESS = 6  # a band's odds differ from its curve's by about 1 / sqrt(CLOSENESS)
OVERALL_CELLS = 3  # the film's share of gametocytes weighs as much as so many of a band's own parasites
HEAVY_REACH = 700  # ranks down to which parasites are common
DRAWS = 1000
_LOGITS = np.linspace(-16, 5, 169)
_SHARES = 1 / (1 + np.exp(-_LOGITS))


class Bands(NamedTuple):
    """The ranking in bands, from the most suspicious cells down. Each column has one number a band."""

    size: np.ndarray
    sampled: np.ndarray  # decided in the band's random order
    hits: np.ndarray  # parasites among the sampled
    counted_hits: np.ndarray  # those of them that enter the figure
    decided: np.ndarray  # sampled, or picked by the reader
    counted: np.ndarray  # parasites among the decided that enter the figure


class Unseen(NamedTuple):
    """Parasites that would enter the figure, with 95% limits."""

    fewest: int = 0
    estimate: int = 0
    most: int = 0


def estimate_unseen(bands: Bands) -> tuple[Unseen, np.ndarray]:
    """Also the share of parasites to expect in each band."""
    from scipy.special import betaln

    curves, prior = _curves(tuple(bands.size.tolist()))
    hits, misses = bands.hits, bands.sampled - bands.hits
    a, b = CLOSENESS / (1 - _SHARES), CLOSENESS / _SHARES
    follows = betaln(a + hits[:, None], b + misses[:, None]) - betaln(a, b)
    strays = np.log(STRAY_BAND) + betaln(1 + hits, 1 + misses)
    likelihood = np.logaddexp(follows, strays[:, None])
    weights = prior + sum(likelihood[band][curves[band]] for band in _telling(bands))
    weights = np.cumsum(np.exp(weights - weights.max()))

    # NumPy promises this generator's numbers for every release, so a signed figure can be made again.
    rng = np.random.RandomState(0)
    levels = curves[:, np.searchsorted(weights, (np.arange(DRAWS) + 0.5) / DRAWS * weights[-1])]
    at = np.flatnonzero(bands.decided < bands.size)[:, None]
    levels = levels[at[:, 0]]
    stray = rng.random_sample(levels.shape) < np.exp(strays[at] - likelihood[at, levels])
    shares = rng.beta(np.where(stray, 1, a[levels]) + hits[at], np.where(stray, 1, b[levels]) + misses[at])
    parasites = rng.binomial((bands.size - bands.sampled)[at], shares * _counted_share(bands, at, rng))
    # The reader's own picks are no random sample: they only take their parasites out of what the sample implies.
    unseen = parasites.sum(axis=0) - (bands.counted - bands.counted_hits)[at].sum()
    limits = np.quantile(unseen, [0.015, 0.5, 0.985]).clip(0, (bands.size - bands.decided).sum())
    expected = np.zeros(len(hits))
    expected[at[:, 0]] = shares.mean(axis=1)
    return Unseen(*limits.round().astype(int).tolist()), expected


def _telling(bands: Bands) -> np.ndarray:
    """The bands that weigh the curves. On a heavy infection the very top says little about the rest."""
    ends = np.cumsum(bands.size)
    reach = ends[(bands.hits >= 2) & (4 * bands.hits >= bands.sampled)].max(initial=0)
    return np.flatnonzero((bands.sampled > 0) & (ends > (reach / 8 if reach > HEAVY_REACH else 0)))


def _counted_share(bands: Bands, at: np.ndarray, rng: np.random.RandomState) -> np.ndarray | float:
    """Of the parasites in those bands. Gametocytes tend to rank first, so a band's own sample has its say."""
    counted, others = bands.counted_hits, bands.hits - bands.counted_hits
    if not others.any():
        return 1
    telling = _telling(bands)
    overall = OVERALL_CELLS * rng.beta(counted[telling].sum() + 1, others[telling].sum() + 1, DRAWS)
    return rng.beta(overall + counted[at], OVERALL_CELLS - overall + others[at])


@lru_cache(maxsize=4)
def _curves(sizes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each curve's place in `_SHARES` at each band, as (band, curve), and the log of its weight."""
    size, cells = np.array(sizes), sum(sizes)
    rank = (np.cumsum(size) - size * np.array([[0.95], [0.8], [0.5], [0.15]])).T
    middles = np.geomspace(0.5, cells, max(round(5 * np.log(cells)), 2))
    falling = (1 / (1 + (rank[..., None, None] / middles[:, None]) ** np.array([*SLOPES]))).mean(axis=1)
    ranked = falling[..., None, None] * np.array([*CEILINGS])[:, None]
    shares = ranked + (1 - ranked) * np.tensordot(size, ranked, 1) / cells * np.array([*FLOORS])
    weights = np.einsum("m,s,c,f->mscf", middles**0, *([*each.values()] for each in (SLOPES, CEILINGS, FLOORS)))
    level = np.geomspace(1e-4, 0.8, 60)
    shares = np.hstack([shares.reshape(len(size), -1), np.broadcast_to(level, (len(size), len(level)))])
    weights = np.r_[weights.ravel() / weights.sum(), np.full(len(level), USELESS_RANKING / len(level))]
    places = np.searchsorted((_SHARES[1:] + _SHARES[:-1]) / 2, shares)
    return places.astype(np.uint8), np.log(weights)
