"""Sets of parents, whatever kind of node they belong to."""

import numpy as np
from numpy.typing import NDArray

MOST_INPUTS = 6  # a truth table then fits one word
EVERY_POINT = -1  # in a request to a node's scorer, in place of one point of the grid


def parent_sets(edges: NDArray) -> NDArray[np.int64]:
    """``[target, MOST_INPUTS]``: each target's parents in ascending order, padded with -1."""
    targets, sources = np.divmod(np.flatnonzero(np.ascontiguousarray(edges.T, bool)), len(edges))
    sets = np.full((edges.shape[1], MOST_INPUTS), -1)
    sets[targets, np.arange(len(targets)) - np.searchsorted(targets, targets)] = sources
    return sets
