"""Count the pairs that a risk puts in the right order, in n log n."""

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import inner_kernel, kernel


def concordant_pairs(
    entry: NDArray, time: NDArray, event: NDArray[np.bool_], risk: NDArray
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each row, its concordant pairs (a tie in risk is a half) and all of its comparable ones.

    A pair is a row with an event, and one that had entered before then and outlasted it.
    """
    rank, count = np.unique(risk, return_inverse=True)[1], len(time)
    exits = np.unique(time, return_inverse=True)
    # Positions on one axis, on which an event comes before a censoring or an entry at the same time.
    end = 2 * exits[1] + ~event
    start = np.where(entry > 0, 2 * np.searchsorted(exits[0], entry, side="right") - 1, -1)
    events, found = np.flatnonzero(event), np.zeros((2, count))
    for sign, edge in ((1, end), (-1, np.minimum(start, end))):
        found[:, events] += sign * _beyond(end[events], rank[events], edge, rank)
        found += sign * _beyond(-edge, count - 1 - rank, -end[events], count - 1 - rank[events])
    return found[0], found[1]


def _beyond(places: NDArray, ranks: NDArray, other_places: NDArray, other_ranks: NDArray) -> NDArray:
    """For each point: how many of the others past its place have a lower rank, and how many are past it."""
    found, tree = np.empty((2, len(places))), np.zeros(max(len(places), len(other_places)) + 2)
    order = np.argsort(-other_places)
    _sweep(np.argsort(-places), places, ranks, other_places[order], other_ranks[order], tree, found)
    return found


@inner_kernel
def _below(tree: NDArray, rank: int) -> float:
    """A prefix sum of a Fenwick tree."""
    total = 0.0
    while rank > 0:
        total, rank = total + tree[rank], rank & (rank - 1)
    return total


@kernel
def _sweep(
    order: NDArray,
    places: NDArray,
    ranks: NDArray,
    other_places: NDArray,
    other_ranks: NDArray,
    tree: NDArray,
    found: NDArray,
) -> None:
    passed = 0
    for point in order:
        while passed < len(other_places) and other_places[passed] > places[point]:
            node, passed = other_ranks[passed] + 1, passed + 1
            while node < len(tree):
                tree[node] += 1
                node += node & -node
        found[0, point] = (_below(tree, ranks[point]) + _below(tree, ranks[point] + 1)) / 2
        found[1, point] = passed
