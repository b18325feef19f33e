"""Sets of variables that a walk flips at once: between the modes that a chain has seen, and for beliefs."""

from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from bayesieve.kernels.runtime.compiled import inner_kernel
from bayesieve.samplers.regression.candidates import NOTHING

EITHER = 2
MOST_WATCHED, LEAST_VARIANCE = 24, 0.02  # of the variables that tell modes apart
MOST_MODES, LONGEST = 12, 8
FEWEST_GROUPED, MOST_GROUPED, MOST_GROUP_MODES, LINKED = 8, 100, 8, 0.5  # the last is a correlation


class Jumps(NamedTuple):
    """With each jump, the table holds the one that undoes it."""

    variables: NDArray[np.int64]  # [jump, place], padded with NOTHING
    states: NDArray[np.int8]  # what each must be for the jump to be open: 0, 1 or EITHER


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
    found += sorted(change for change in changes if 2 < len(change) <= LONGEST)  # exchanges make the others
    table = np.full((len(found), max(map(len, found), default=0), 2), (NOTHING, EITHER))
    for row, jump in zip(table, found, strict=True):
        row[: len(jump)] = jump
    return Jumps(table[..., 0].copy(), table[..., 1].astype(np.int8))


@inner_kernel
def open_jumps(jumps: Jumps, selected: NDArray, wanted: int) -> tuple[int, int]:
    """How many jumps are open, and which of all is the ``wanted`` one of those."""
    count, found = 0, NOTHING
    for jump in range(len(jumps.states)):
        is_open = True
        for place in range(jumps.states.shape[1]):
            if jumps.states[jump, place] + selected[jumps.variables[jump, place]] == 1:
                is_open = False
                break
        found = jump if is_open and count == wanted else found
        count += is_open
    return count, found
