"""95% limits for a count that the reader has checked only in part."""

import math
from bisect import bisect_left
from functools import lru_cache

import numpy as np

from napari_malaria.cells import exact_interval

TAIL = 0.025


@lru_cache(maxsize=256)
def pool_limits(hits: int, drawn: int, pool: int) -> tuple[int, int]:
    """Exact limits for the hits in a whole `pool`, when a sample `drawn` from it without replacement held `hits`."""
    from scipy.special import gammaln

    def log_choose(n: int, k: np.ndarray | int) -> np.ndarray:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    def chance(in_pool: int, outcomes: np.ndarray) -> float:  # scipy.stats has this, but takes a second to import
        ways = log_choose(in_pool, outcomes) + log_choose(pool - in_pool, drawn - outcomes)
        return float(np.exp(ways - log_choose(pool, drawn)).sum())

    possible = range(hits, pool - (drawn - hits) + 1)
    first = bisect_left(possible, True, key=lambda in_pool: chance(in_pool, np.arange(hits, drawn + 1)) > TAIL)
    past = bisect_left(possible, True, key=lambda in_pool: chance(in_pool, np.arange(hits + 1)) <= TAIL)
    return possible[first], possible[past - 1]


def sampled_interval(fewest: float, estimate: float, most: float, cells: int) -> tuple[float, float]:
    """The interval of a proportion whose numerator is itself an `estimate`, with 95% limits `fewest` and `most`.

    The two errors are independent, so their distances add in squares. With no doubt left, this is the exact interval.
    """
    share = estimate / cells
    low = exact_interval(math.floor(estimate), cells)[0]
    high = exact_interval(math.ceil(estimate), cells)[1]
    return (
        max(share - math.hypot(share - low, share - fewest / cells), 0),
        min(share + math.hypot(high - share, most / cells - share), 1),
    )
