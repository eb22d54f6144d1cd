"""Counts a cell on the seam of two blocks once.

Each block places such a cell a little differently, so both may claim it, or each may leave it to the other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_malaria.cells import Cells


class Seam(NamedTuple):
    """What a block found near the edge of its core."""

    rows: np.ndarray  # of its own cells
    beyond: Cells  # those just outside, which it leaves to its neighbours
    reach: float  # how far outside those lie, and how far apart two finds of one cell may lie


NO_SEAM = Seam(np.zeros(0, int), Cells.empty(), 0)


def sewn(blocks: Sequence[tuple[Cells, Seam]]) -> Cells:
    """The blocks' cells, less those that an earlier block has too, and then those that fell between two."""
    cells = Cells.joined(own for own, _ in blocks)
    seams = [seam for _, seam in blocks]
    if sum(seam.reach > 0 for seam in seams) < 2:
        return cells
    starts = np.cumsum([0, *(len(own) for own, _ in blocks[:-1])])
    rows = np.concatenate([start + seam.rows for start, seam in zip(starts, seams, strict=True)])
    # In the order of their claims: of all the finds of one cell, the first stands.
    finds = Cells.joined([cells[rows], *(seam.beyond for seam in seams)])
    counts = [len(seam.rows) for seam in seams] + [len(seam.beyond) for seam in seams]
    block = np.repeat(np.arange(len(counts)) % len(seams), counts)
    first, second = _same_cells(finds, block, np.array([seam.reach for seam in seams])[block])

    twins, dropped = rows[second[second < len(rows)]], np.setdiff1d(first[first >= len(rows)], second)
    if len(twins):
        cells = cells[np.delete(np.arange(len(cells)), twins)]
    return Cells.joined([cells, finds[dropped]]) if len(dropped) else cells


def _same_cells(finds: Cells, block: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Pairs of rows, the lower first, that are each other's nearest between their two blocks."""
    places, film = finds.x + 1j * finds.y.astype(float), 2 * finds.image + finds.thick
    # Seams run across and down, so few finds share a diagonal: along one, a find's partner is among the next few.
    diagonal = places.real + places.imag
    order, found = np.lexsort([diagonal, film]), [np.zeros((2, 0), int)]
    for step in range(1, len(order)):
        one, other = order[:-step], order[step:]
        near = (film[one] == film[other]) & (diagonal[other] - diagonal[one] < 2 * reach[one])
        if not near.any():
            break
        near &= (block[one] != block[other]) & (abs(places[one] - places[other]) < reach[one])
        found.append(np.stack([one[near], other[near]]))
    pairs = np.sort(np.hstack(found), axis=0)
    pairs = pairs[:, np.argsort(abs(places[pairs[0]] - places[pairs[1]]), kind="stable")]
    # Each pair from both of its ends. A find's first mention with a block is its nearest there.
    ends = (pairs * (block.max(initial=0) + 1) + block[pairs[::-1]]).T.ravel()
    nearest = np.bincount(np.unique(ends, return_index=True)[1] // 2, minlength=pairs.shape[1])
    return pairs[:, nearest == 2]
