"""A row of parent sets under flip noise: bound eight at a time, then sum the rules of those that matter."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import popcount
from bayesieve.kernels.parents.flip_score import (
    LOG_RULES,
    MERGED_CELLS,
    PLAN,
    RESOLVED,
    SIGNS,
    Rates,
    is_essential,
    rule_sum,
)
from bayesieve.kernels.parents.node_score import Nodes, Scratch, root_score
from bayesieve.kernels.parents.rows import Choices, Room, counts_of, halves
from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.kernels.parents.tally import HEADROOM, Tally, add_set, make_room
from bayesieve.kernels.runtime.compiled import inlined_kernel, source_inlined_kernel
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.kernels.vectors.doubles import (
    EIGHT,
    any_negative,
    as_floats,
    exp,
    gather,
    largest,
    load,
    maximum,
    spread,
    store,
)

SKIPPED_MASS = 1e-4  # the skipped sets hold at most this share of a node's posterior
LARGEST_SPENT = 1e-3  # of what is left of the allowance, on one set; so that it goes on the many light ones
LARGEST_EXPONENT = 600.0
_index = np.uint64  # unsigned indices spare the test for negative ones

# [inputs, position]: the merged cells of all but the last two inputs, sorted by the inputs that they ignore
_ORDER = np.array(
    [
        np.resize(np.argsort(PLAN[:count, 0], kind="stable"), MERGED_CELLS[-3])
        for count in [1, 1, *MERGED_CELLS[:-2]]
    ],
    np.uint64,
)


class Flips(NamedTuple):
    """The rates, of which there are a multiple of 8, and what it takes to sum over rules at them.

    Half of `SKIPPED_MASS` covers the sets under the ``slack``, however many they are. The other half is an
    ``allowance``, from which further sets are skipped while the bounds on their shares fit in it.
    """

    rates: Rates
    bar: NDArray[np.float64]  # [rate]: a lower bound on the node's log total
    slack: float  # a set whose likelihood is this many nats under the bar at every rate is skipped
    allowance: NDArray[np.float64]  # one number
    ties: NDArray[np.float64]  # [|balance|]: the most that a cell's other value adds to the log likelihood
    coshes: NDArray[np.float64]  # [balance from the least, rate]: what both values of a cell weigh together
    merged: NDArray[np.int64]  # [merged cell, 4]: its balances by the last two inputs, times the rates
    hopes: NDArray[np.float64]  # [8]: positive for the candidates that may matter


def flip_tables(rates: Rates, rows: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """`Flips.ties` and `Flips.coshes`, which all nodes share."""
    reach = int(min(rows, 2 * LARGEST_EXPONENT / rates.cost[0]))
    coshes = aligned_zeros(2 * reach + 1, len(rates.values))
    coshes[:] = 2 * np.cosh(np.outer(np.arange(-reach, reach + 1), rates.cost[: len(rates.values)] / 2))
    return np.log1p(np.exp(-rates.cost[-1] * np.arange(rows + 2))), coshes


def new_flips(rates: Rates, tables: tuple, bar: NDArray[np.float64], log_prior_total: float) -> Flips:
    """Prepare for one node, with a ``bar`` of its own and an upper bound on its prior's log total weight."""
    slack, allowance = log_prior_total - math.log(SKIPPED_MASS / 2), np.array([SKIPPED_MASS / 2])
    (ties, coshes), merged = tables, np.empty((MERGED_CELLS[MOST_INPUTS - 2], 4), np.int64)
    return Flips(rates, bar, slack, allowance, ties, coshes, merged, np.empty(EIGHT))


class _Fit(NamedTuple):
    """What a set's best rule does with the units in which no member is missing."""

    rows: int
    errors: int
    departure: int  # see `least_departure`
    ties: float  # the sum of `Flips.ties` over its cells
    lost: float  # the score of the other units


@source_inlined_kernel
def flip_row(
    nodes: Nodes,
    scratch: Scratch,
    flips: Flips,
    choices: Choices,
    room: Room,
    tally: Tally,
    members: NDArray,
    places: NDArray,
    first: int,
    offset: float,
    whole: float,
) -> None:
    """Tally the sets from place ``first`` on that may matter at some rate."""
    depth, found, needed = len(members) - 1, False, _least_agreement(flips, room.totals[1])
    for start in range(first & -EIGHT, len(room.scores), EIGHT):
        if not (choices.has_gaps or any_negative(spread(needed) - _agreement(room, depth, start))):
            continue
        store(flips.hopes, 0, _margins(nodes, flips, room, depth, start, whole))
        for place in range(max(start, first), min(start + EIGHT, len(choices.candidates))):
            if flips.hopes[_index(place - start)] > 0:
                fit = _fit(nodes, flips, room, depth, place, whole, scratch.balance)
                log_prior = offset + choices.log_weight[_index(place)]
                if _still_matters(flips, fit, depth + 1, log_prior):
                    members[-1], places[-1] = choices.candidates[place], place
                    _weigh(scratch, flips, tally, fit, depth + 1, log_prior, room.weight)
                    add_set(tally, members, places, room.weight)
                    found |= room.weight[0] > 0.05 * tally.total[0]
    for rate in range(len(flips.bar) if found else 0):
        flips.bar[rate] = max(flips.bar[rate], tally.shift[rate] + math.log(tally.total[rate]))


@inlined_kernel
def _least_agreement(flips: Flips, key: int) -> int:
    """Without gaps, a rule that is right in no more units than this is too unlikely at every rate."""
    (zeros, ones), errors = counts_of(key), spread(-np.inf)
    for rate in range(0, len(flips.bar), EIGHT):
        to_spare = load(flips.rates.log_keep, rate) * (zeros + ones) - load(flips.bar, rate) + flips.slack
        errors = maximum(errors, to_spare / load(flips.rates.cost, rate))
    return math.floor(min(max(zeros + ones - largest(errors), -1.0), zeros + ones))


@inlined_kernel
def _agreement(room: Room, depth: int, start: int) -> Any:
    """In how many units the best rule with each of eight candidates is right."""
    agreement = spread(0)
    for cell in range(1 << depth, 2 << depth):
        off, on = halves(room, cell, start)
        agreement += maximum(*counts_of(off)) + maximum(*counts_of(on))
    return agreement


@inlined_kernel
def _margins(nodes: Nodes, flips: Flips, room: Room, depth: int, start: int, whole: float) -> Any:
    """Bound eight sets' log likelihoods over the least that matters. A balance counts as 0 or as 1."""
    complete, errors, tied = spread(0), spread(0), spread(0)
    for cell in range(1 << depth, 2 << depth):
        for keys in halves(room, cell, start):
            zeros, ones = counts_of(keys)
            complete, errors = complete + keys, errors + zeros + ones - maximum(zeros, ones)
            tied += (zeros ^ ones) - 1 >> 63
    (zeros, ones), rates, margin = counts_of(complete), flips.rates, spread(-np.inf)
    rows, wrong = as_floats(zeros + ones), as_floats(errors)
    for rate in range(len(flips.bar)):
        margin = maximum(margin, rows * rates.log_keep[rate] - wrong * rates.cost[rate] - flips.bar[rate])
    if len(room.keys) == 2:
        as_root = (
            gather(nodes.root[0], zeros) + gather(nodes.root[1], ones) - gather(nodes.root[2], zeros + ones)
        )
        margin = margin - as_root + whole
    ties = as_floats(tied) * (flips.ties[0] - flips.ties[1]) + (2 << depth) * flips.ties[1]
    return margin + flips.slack - maximum(spread(LOG_RULES[depth + 1]) - ties, 0.0)


@inlined_kernel
def _fit(
    nodes: Nodes, flips: Flips, room: Room, depth: int, place: int, whole: float, balance: NDArray
) -> _Fit:
    """Also fill in the balances."""
    complete, spare, ties, truth, closest, here = 0, 0, 0.0, _index(0), 1 << 62, _index(place)
    for cell in range(1 << depth):
        own = _index((1 << depth) + cell)
        on = room.keys[0, own, here]
        off = room.keys[1, own, here] if len(room.keys) == 2 else room.totals[own] - on
        for level, key in enumerate((off, on)):
            zeros, ones = counts_of(key)
            balance[_index(2 * cell + level)], size = ones - zeros, abs(ones - zeros)
            complete, spare, ties = complete + key, spare + size, ties + flips.ties[_index(size)]
            truth, closest = truth << _index(1) | _index(ones > zeros), min(closest, size)
    zeros, ones = counts_of(complete)
    departure = 0 if is_essential(truth, depth + 1) else closest  # backwards, a rule has the same inputs
    lost = whole - root_score(nodes.root, zeros, ones)
    return _Fit(zeros + ones, (zeros + ones - spare) >> 1, departure, ties, lost)


@inlined_kernel
def _log_best(flips: Flips, fit: _Fit, rate: int) -> Any:
    """The best rule's log likelihood at eight rates."""
    return load(flips.rates.log_keep, rate) * fit.rows - load(flips.rates.cost, rate) * fit.errors + fit.lost


@inlined_kernel
def _still_matters(flips: Flips, fit: _Fit, inputs: int, log_prior: float) -> bool:
    """Tighten the bound to the mean over rules, and by `least_departure`. Then try the allowance."""
    over_bar = spread(-np.inf)
    for rate in range(0, len(flips.bar), EIGHT):
        over_bar = maximum(over_bar, _log_best(flips, fit, rate) - load(flips.bar, rate))
    # All but the best rule weigh at most the number of cells times exp(-cost * departure) of the sum.
    saving = max(fit.departure * flips.rates.cost[-1] - inputs * math.log(2), 0.0)
    bound = largest(over_bar) + fit.ties - saving - LOG_RULES[inputs]
    if bound + flips.slack <= 0:
        return False
    share = math.exp(min(bound + log_prior, 0.0))
    if share >= LARGEST_SPENT * flips.allowance[0]:
        return True
    flips.allowance[0] -= share
    return False


@inlined_kernel
def _tabled_sum(flips: Flips, balance: NDArray[np.int64], inputs: int, rate: int) -> Any:
    """`rule_sum` by look-ups, relative to a rule that is right half of the time.

    The four terms for the last two inputs (both used, either ignored, both ignored) go together.
    """
    coshes, merged, (balances, rates) = flips.coshes, flips.merged, flips.coshes.shape
    essential, position, origin = spread(0.0), _index(0), (balances >> 1) * rates + rate
    for ignored in range(1 << inputs - 2):
        both = first = second = neither = spread(1.0)
        for _ in range(1 << inputs - 2 - popcount(_index(ignored))):
            own, position = _ORDER[_index(inputs), position], position + _index(1)
            low, high = _index(PLAN[own, 1]), _index(PLAN[own, 2])
            if ignored:
                a, b = merged[low, 0] + merged[high, 0], merged[low, 1] + merged[high, 1]
                c, d = merged[low, 2] + merged[high, 2], merged[low, 3] + merged[high, 3]
            else:
                cells = balance[_index(4) * low :]
                a, b, c, d = cells[0] * rates, cells[1] * rates, cells[2] * rates, cells[3] * rates
            merged[own, 0], merged[own, 1], merged[own, 2], merged[own, 3] = a, b, c, d
            both = both * (_pair(coshes, origin, a, b) * _pair(coshes, origin, c, d))
            first, second = (
                first * _pair(coshes, origin, a + b, c + d),
                second * _pair(coshes, origin, a + c, b + d),
            )
            neither = neither * load(coshes, origin + a + b + c + d)
        essential += (both - first - second + neither) * SIGNS[ignored]
    return essential


@inlined_kernel
def _pair(coshes: NDArray[np.float64], origin: int, one: int, other: int) -> Any:
    return load(coshes, origin + one) * load(coshes, origin + other)


@inlined_kernel
def _weigh(
    scratch: Scratch, flips: Flips, tally: Tally, fit: _Fit, inputs: int, log_prior: float, weight: NDArray
) -> None:
    """Fill in one set's weight at each rate."""
    spare = fit.rows - 2 * fit.errors
    tabled = inputs > 1 and 2 * spare < len(flips.coshes) and fit.departure * flips.rates.cost[0] <= RESOLVED
    for rate in range(0, len(weight), EIGHT):
        cost, log_best = (
            load(flips.rates.cost, rate),
            _log_best(flips, fit, rate) + (log_prior - LOG_RULES[inputs]),
        )
        if tabled:
            essential, log_unit = (
                _tabled_sum(flips, scratch.balance, inputs, rate),
                log_best - cost * (spare / 2),
            )
        else:
            essential, discount = rule_sum(scratch.balance, inputs, fit.departure, cost, scratch.work)
            log_best = log_unit = log_best - discount
        if largest(log_best - load(tally.shift, rate)) > HEADROOM:
            store(weight, rate, log_best)
            for each in range(rate, rate + EIGHT):
                make_room(tally, each, weight[each])
        store(weight, rate, essential * exp(log_unit - load(tally.shift, rate)))
