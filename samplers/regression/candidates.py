"""Which variables an exchange compares: one of many fixed lists, on which good variables stand often."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import by_address, inner_kernel
from bayesieve.kernels.vectors.aligned import aligned_zeros, padded
from bayesieve.kernels.vectors.doubles import EIGHT, exp, largest, load, maximum, spread, store, total
from bayesieve.samplers.weighted import uniform_below

NOTHING = -1  # the choice to add no variable
MERIT_POWER = 0.75  # below 1, because merit is estimated and a variable may matter only now and then


@by_address
class Candidates(NamedTuple):
    """Slots run down one column of ``lists``, then down the next. A variable's slots are consecutive."""

    lists: NDArray[np.int64]  # [list, place], padded with NOTHING
    first_slots: NDArray[np.int64]  # [variable + 1]
    shares: NDArray[np.float64]  # of the lists that hold each variable
    looseness: NDArray[np.float64]  # each variable's weight when a member is drawn to be taken out
    gains: NDArray[np.float64]  # [place]
    weights: NDArray[np.float64]  # [place]
    factors: NDArray[np.float64]  # [place]
    merit: NDArray[np.float64]  # for each variable, the sum of its chances of being chosen; then a spare
    offered: NDArray[np.int64]  # [place]: those of a list that an exchange compares


def new_candidates(
    possible: NDArray[np.bool_], merit: NDArray, looseness: NDArray, length: int, slots_each: float
) -> Candidates:
    """Put each possible variable on one list, and on more by its merit: on ``slots_each`` on average."""
    length, count = padded(length), int(possible.sum())
    lists = 1 if count <= length else math.ceil(slots_each * count / length)
    claims, slots = merit**MERIT_POWER * possible, possible.astype(np.int64)
    for _ in range(4):  # the slots that the best variables can't use go to the next best
        if (claims := claims * (slots < lists)).any():
            extra = (lists * length - slots.sum()) * claims / claims.sum()
            slots = np.minimum(slots + extra.astype(np.int64), lists)
    first_slots = np.append(0, np.cumsum(slots))
    table = np.full(lists * length, NOTHING)
    table[: first_slots[-1]] = np.repeat(np.arange(len(slots)), slots)
    shares = np.maximum(slots, 1) / lists
    by_list = np.ascontiguousarray(table.reshape(length, lists).T)
    gains, weights, factors = aligned_zeros(3, length)
    return Candidates(
        by_list,
        first_slots,
        shares,
        looseness,
        gains,
        weights,
        factors,
        np.zeros(len(slots) + 1),
        np.zeros(length, np.int64),
    )


@inner_kernel
def draw_list(candidates: Candidates, present: int, rng: np.random.Generator) -> tuple[int, int]:
    """Draw a list that holds this variable, or any for NOTHING. Returns it and the variable's place."""
    count = len(candidates.lists)
    if present == NOTHING:
        return uniform_below(count, rng.random()), NOTHING
    first, end = candidates.first_slots[present], candidates.first_slots[present + 1]
    slot = first + uniform_below(end - first, rng.random())
    return slot % count, slot // count


@inner_kernel
def choose(candidates: Candidates, offered: NDArray, rng: np.random.Generator) -> int:
    """Choose a place by its odds against NOTHING, ``exp(weights) * factors``, and credit each its chance."""
    weights, peaks, sums = candidates.weights, spread(0.0), spread(0.0)
    for first in range(0, len(weights), EIGHT):
        peaks = maximum(load(weights, first), peaks)
    peak = largest(peaks)
    for first in range(0, len(weights), EIGHT):
        store(weights, first, exp(load(weights, first) - peak) * load(candidates.factors, first))
        sums = sums + load(weights, first)
    whole = total(sums) + np.exp(-peak)
    left, share, chosen = whole * rng.random(), 1 / whole, NOTHING
    for place in range(len(weights)):
        candidates.merit[offered[place]] += weights[place] * share
        if 0 <= left < weights[place]:
            chosen = place
        left -= weights[place]
    return chosen
