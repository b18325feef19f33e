"""Run a Boolean network with all nodes updating at once, until it repeats itself."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import inner_kernel, kernel

MOST_STEPS = 4096  # a start that has reached no cycle by then counts towards none


class Circuit(NamedTuple):
    """Truth tables, one after another. A node's first parent is the most significant bit of its cell."""

    first_parent: NDArray[np.int64]  # [node], and the end
    parents: NDArray[np.int64]
    first_cell: NDArray[np.int64]  # [node]
    truth: NDArray[np.uint8]
    held: NDArray[np.int8]  # [node]: the level that it is held at, or -1


class Fates(NamedTuple):
    """Where each start ends."""

    states: NDArray[np.uint8]  # [start, node]: the least state of its cycle
    lengths: NDArray[np.int64]  # [start]: 0 if it found none
    activity: NDArray[np.float64]  # [node]: the mean over starts of its long-run share of steps on


def follow(circuit: Circuit, starts: NDArray[np.uint8]) -> Fates:
    """Find the cycle that each of ``[start, node]`` reaches."""
    fates = Fates(np.array(starts, np.uint8), np.zeros(len(starts), np.int64), np.zeros(starts.shape[1]))
    _follow(circuit, fates, *np.empty((3, starts.shape[1]), np.uint8))
    return fates


@kernel
def step(circuit: Circuit, state: NDArray[np.uint8], after: NDArray[np.uint8]) -> None:
    """Fill in the state one step later."""
    for node in range(len(state)):
        cell = 0
        for place in range(circuit.first_parent[node], circuit.first_parent[node + 1]):
            cell = 2 * cell + state[np.uint64(circuit.parents[np.uint64(place)])]
        held = circuit.held[node]
        after[node] = circuit.truth[np.uint64(circuit.first_cell[node] + cell)] if held < 0 else held


@inner_kernel
def _copy(source: NDArray[np.uint8], target: NDArray[np.uint8]) -> None:
    for node in range(len(source)):
        target[node] = source[node]


@inner_kernel
def _compare(left: NDArray[np.uint8], right: NDArray[np.uint8]) -> int:
    for node in range(len(left)):
        if left[node] != right[node]:
            return -1 if left[node] < right[node] else 1
    return 0


@kernel
def _follow(circuit: Circuit, fates: Fates, state: NDArray, after: NDArray, mark: NDArray) -> None:
    """Brent's method: compare each state with a mark that is moved at every power of two."""
    for start, least in enumerate(fates.states):
        _copy(least, state)
        since = 0
        for count in range(MOST_STEPS):
            if count & (count - 1) == 0:
                _copy(state, mark)
                since = 0
            step(circuit, state, after)
            state, after, since = after, state, since + 1
            if _compare(state, mark) == 0:
                fates.lengths[start] = since
                break
        _copy(state, least)
        for _ in range(since):
            step(circuit, state, after)
            state, after = after, state
            if _compare(state, least) < 0:
                _copy(state, least)
            for node in range(len(state)):
                fates.activity[node] += state[node] / (since * len(fates.states))
