"""Running sums over one node's parent sets, with a sample of them in bounded memory."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.kernels.runtime.compiled import as_int, inlined_kernel, inner_kernel
from bayesieve.kernels.vectors.doubles import EIGHT, exp, load, maximum, spread, store, total

HEADROOM = 200.0  # nats by which a weight may exceed the shift before all sums are rescaled


class Tally(NamedTuple):
    """All weights are divided by ``exp(shift)``, and have a last axis for the flip rates.

    A set that holds less than ``1 / resolution`` of the total is kept with a probability in proportion to
    its weight, which is then raised to match. That is systematic sampling, and leaves the sample unbiased.
    """

    shift: NDArray[np.float64]
    total: NDArray[np.float64]
    inclusion: NDArray[np.float64]  # [place, rate], and the free self-loop last
    sets: NDArray[np.int32]  # [set, position], padded with -1
    weights: NDArray[np.float64]  # [set, rate]
    used: NDArray[np.int64]  # one number: of the sets
    carry: NDArray[np.float64]  # one number below 1; a set is kept when its chance takes it past 1
    resolution: int


def new_tally(places: int, rates: int, resolution: int, uniform: float) -> Tally:
    """Begin a tally. ``uniform`` is a random number that decides which light sets are kept."""
    sets, weights = (
        np.empty((2 * resolution + 4, MOST_INPUTS), np.int32),
        np.empty((2 * resolution + 4, rates)),
    )
    sums = np.full(rates, -1e300), np.zeros(rates), np.zeros((places + 1, rates))
    return Tally(*sums, sets, weights, np.zeros(1, np.int64), np.array([uniform]), resolution)


@inner_kernel
def make_room(tally: Tally, rate: int, log_weight: float) -> None:
    """Raise the shift, if this weight needs it."""
    if log_weight > tally.shift[rate] + HEADROOM:
        factor = math.exp(tally.shift[rate] - log_weight)
        tally.shift[rate] = log_weight
        tally.total[rate] *= factor
        for place in range(len(tally.inclusion)):
            tally.inclusion[place, rate] *= factor
        for row in range(tally.used[0]):
            tally.weights[row, rate] *= factor


@inlined_kernel
def add_set(tally: Tally, members: NDArray[np.int64], places: NDArray[np.int64], weight: NDArray) -> None:
    """Add one set, whose members that may be left out stand at these places."""
    _add(tally.total, weight)
    for place in places:
        _add(tally.inclusion[np.uint64(place)], weight)
    if not _passed_over(tally.carry, _chance(tally, weight)):
        _offer(tally, members, weight)


@inlined_kernel
def _add(sums: NDArray[np.float64], weight: NDArray[np.float64]) -> None:
    if len(weight) == 1:
        sums[0] += weight[0]
    for rate in range(0, len(weight) - 1, EIGHT):
        store(sums, rate, load(sums, rate) + load(weight, rate))


@inlined_kernel
def _chance(tally: Tally, weight: NDArray[np.float64]) -> float:
    """That of keeping a set, before it is capped at 1."""
    share = weight[0] / max(tally.total[0], 1e-300) if len(weight) == 1 else 0.0
    for rate in range(0, len(weight) - 1, EIGHT):
        share += total(load(weight, rate) / maximum(load(tally.total, rate), 1e-300))
    return share * tally.resolution / len(weight)


@inlined_kernel
def scale_of(tally: Tally, log_weight: float) -> float:
    """At one rate, make room for a weight, and return it as it is tallied."""
    if log_weight > tally.shift[0] + HEADROOM:
        make_room(tally, as_int(0), log_weight)
    return math.exp(log_weight - tally.shift[0])


@inlined_kernel
def to_weights(tally: Tally, scores: NDArray[np.float64], first: int, top: float) -> None:
    """`scale_of` in place, for scores from place ``first`` on. ``top`` bounds them."""
    make_room(tally, as_int(0), top)
    for start in range(first, len(scores), EIGHT):
        store(scores, start, exp(load(scores, start) - tally.shift[0]))


@inlined_kernel
def add_row(
    tally: Tally, members: NDArray, places: NDArray, candidates: NDArray, weights: NDArray, first: int
) -> None:
    """At one rate, add the sets that each candidate from ``first`` on completes.

    The last of ``members`` is a slot for that candidate, and ``places`` are those of the others.
    """
    sums = spread(0.0)
    for start in range(first, len(weights), EIGHT):
        store(tally.inclusion, start, load(tally.inclusion, start) + load(weights, start))
        sums = sums + load(weights, start)
    row = total(sums)
    tally.total[0] += row
    for place in places:
        tally.inclusion[np.uint64(place), 0] += row
    scale = tally.resolution / tally.total[0]
    if not row > 0 or _passed_over(tally.carry, row * scale):
        return
    for start in range(first, len(weights), EIGHT):
        if not _passed_over(tally.carry, total(load(weights, start)) * scale):
            for place in range(start, min(start + EIGHT, len(candidates))):
                if not _passed_over(tally.carry, weights[place] * scale):
                    members[-1] = candidates[place]
                    _offer(tally, members, weights[place : place + 1])


@inner_kernel
def _passed_over(carry: NDArray[np.float64], chance: float) -> bool:
    if carry[0] + chance >= 1:
        return False
    carry[0] += chance
    return True


@inner_kernel
def _boost(tally: Tally, weight: NDArray[np.float64]) -> float:
    """The factor by which a set's weight is raised; 0 if it isn't kept."""
    chance = min(1.0, _chance(tally, weight))
    if _passed_over(tally.carry, chance):
        return 0.0
    tally.carry[0] += chance - 1
    return 1 / chance


@inner_kernel
def _offer(tally: Tally, members: NDArray[np.int64], weight: NDArray[np.float64]) -> None:
    boost, row = _boost(tally, weight), tally.used[0]
    if boost > 0:
        for position in range(MOST_INPUTS):
            tally.sets[row, position] = members[position] if position < len(members) else -1
        for rate in range(len(weight)):
            tally.weights[row, rate] = boost * weight[rate]
        tally.used[0] += 1
        while tally.used[0] == len(tally.sets):
            thin(tally)


@inner_kernel
def thin(tally: Tally) -> None:
    """Sample the kept sets again, against the total as it now stands."""
    kept = 0
    for row in range(tally.used[0]):
        boost = _boost(tally, tally.weights[row])
        if boost > 0:
            for position in range(MOST_INPUTS):
                tally.sets[kept, position] = tally.sets[row, position]
            for rate in range(len(tally.total)):
                tally.weights[kept, rate] = boost * tally.weights[row, rate]
            kept += 1
    tally.used[0] = kept
