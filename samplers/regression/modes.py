"""The modes that a chain has seen, and the table of jumps between them."""

from collections.abc import Callable
from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from bayesieve.samplers.regression.candidates import NOTHING
from bayesieve.samplers.regression.jumps import EITHER, Jumps

MOST_WATCHED, LEAST_VARIANCE = 24, 0.02  # of the variables that tell modes apart
MOST_MODES, LONGEST = 12, 8
LOCUS_REPEATS = 4  # so that the blind flips of many loose variables don't crowd those jumps out
FEWEST_GROUPED, MOST_GROUPED, MOST_GROUP_MODES, LINKED = 16, 100, 8, 0.5  # the last is a correlation


class Visits:
    """The sets that a chain has drawn."""

    def __init__(self, variables: int) -> None:
        self.variables, self.draws, self._cells = variables, 0, [np.zeros(0, np.int64)]

    def add(self, indicators: NDArray[np.int8]) -> None:
        self._cells.append(np.flatnonzero(indicators.view(bool)) + self.draws * self.variables)
        self.draws += len(indicators)

    def shares(self) -> NDArray[np.float64]:
        """Of the draws, that each variable was in."""
        self._cells = [np.concatenate(self._cells)]
        return np.bincount(self._cells[0] % self.variables, minlength=self.variables) / (self.draws + 1)

    def modes(self, units: Callable[[NDArray], NDArray] | None = None) -> list[list[set[int]]]:
        """The most frequent sets of the variables that vary most; and those of each correlated group of them.

        Among many loose variables no whole set comes twice, but the sets within one locus do.
        """
        variance = (shares := self.shares()) * (1 - shares)
        varying = np.flatnonzero(variance > LEAST_VARIANCE)
        varying = varying[np.argsort(-variance[varying], stable=True)[:MOST_GROUPED]]
        found = [self._frequent(varying[:MOST_WATCHED], MOST_MODES)]
        if units is not None and len(varying) > FEWEST_GROUPED:
            count, labels = connected_components(np.abs((own := units(varying)) @ own.T) > LINKED)
            groups = [varying[labels == label][:MOST_WATCHED] for label in range(count)]
            found += [
                self._frequent(group, MOST_GROUP_MODES) for group in groups if 2 < len(group) < len(varying)
            ]
        return found

    def _frequent(self, watched: NDArray[np.int64], most: int) -> list[set[int]]:
        bits, (draws, members) = np.zeros(self.variables), np.divmod(self._cells[0], self.variables)
        bits[watched] = 2.0 ** np.arange(len(watched))
        patterns, counts = np.unique(np.bincount(draws, bits[members]).astype(int), return_counts=True)
        frequent = patterns[np.argsort(-counts, stable=True)[:most], None]
        return [set(watched[row > 0].tolist()) for row in frequent >> np.arange(len(watched)) & 1]


def new_jumps(groups: list[NDArray[np.int64]], modes: list[list[set[int]]]) -> Jumps:
    """Flip each group whatever its state, and go from each mode to each other one of its list."""
    found = [tuple((variable, EITHER) for variable in group[group != NOTHING]) for group in groups]
    changes = {
        tuple((variable, variable in one) for variable in sorted(one ^ two))
        for own in modes
        for one, two in permutations(own, 2)
    }
    long = sorted(change for change in changes if 2 < len(change) <= LONGEST)  # exchanges make the others
    found += long * (LOCUS_REPEATS if len(modes) > 1 else 1)
    table = np.full((len(found), max(map(len, found), default=0), 2), (NOTHING, EITHER))
    for row, jump in zip(table, found, strict=True):
        row[: len(jump)] = jump
    return Jumps(table[..., 0].copy(), table[..., 1].astype(np.int8))
