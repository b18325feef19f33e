"""A row of parent sets under flip noise: bound eight at a time, then sum the rules of those that matter."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import popcount
from bayesieve.kernels.parents.flip_score import (
    LOG_RULES,
    LOW_CELLS,
    MERGED_CELLS,
    PLAN,
    RESOLVED,
    SIGNS,
    Rates,
    rule_sum,
)
from bayesieve.kernels.parents.node_score import Nodes, Scratch
from bayesieve.kernels.parents.rows import SKIPPED, Choices, Room, halves
from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.kernels.parents.tally import HEADROOM, Tally, add_set, make_room
from bayesieve.kernels.runtime.compiled import inlined_kernel, source_inlined_kernel
from bayesieve.kernels.vectors.doubles import (
    EIGHT,
    as_floats,
    exp,
    gather,
    largest,
    load,
    maximum,
    spread,
    store,
)

LARGEST_EXPONENT = 600.0
_MARGIN, _ROWS, _ERRORS, _DEPARTURE, _OTHER_TERMS = range(5)

# [inputs, merged cell]: its place when the cells are sorted by the inputs that they ignore
_PLACES = np.array(
    [np.resize(np.argsort(np.argsort(PLAN[:count, 0], kind="stable")), len(PLAN)) for count in MERGED_CELLS],
    np.int16,
)


class Flips(NamedTuple):
    """The rates, of which there are a multiple of 8, and what it takes to sum over rules at them."""

    rates: Rates
    bar: NDArray[np.float64]  # [rate]: a lower bound on the node's log total
    slack: float  # a set whose likelihood is this many nats under the bar at every rate is skipped
    ties: NDArray[np.float64]  # [|balance|]: the most that a cell's other value adds to the log likelihood
    coshes: NDArray[np.float64]  # [|balance|, rate]: what both values of a cell weigh together
    balances: NDArray[np.int64]  # [cell, 8]
    merged: NDArray[np.int64]  # [merged cell, 8]: their balances
    lookups: NDArray[np.int64]  # [place, 8]: where their rows of `coshes` begin
    facts: NDArray[np.float64]  # [5, 8]


def new_flips(rates: Rates, bar: NDArray[np.float64], slack: float, rows: int) -> Flips:
    """Prepare for one node, with a ``bar`` of its own."""
    ties = np.log1p(np.exp(-rates.cost[-1] * np.arange(rows + 1)))
    tabled = np.arange(int(min(rows, 2 * LARGEST_EXPONENT / rates.cost[0])) + 1)
    coshes = 2 * np.cosh(np.outer(tabled, rates.cost[: len(bar)] / 2))
    balances = np.empty((2**MOST_INPUTS, EIGHT), np.int64)
    merged, lookups = np.empty((2, len(PLAN), EIGHT), np.int64)
    return Flips(rates, bar, slack, ties, coshes, balances, merged, lookups, np.empty((5, EIGHT)))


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
    rates, depth, found = flips.rates, len(members) - 1, False
    for start in range(first - first % EIGHT, len(room.scores), EIGHT):
        zeros, ones, agreement = spread(0), spread(0), spread(0)
        for cell in range(1 << depth):
            off, on = halves(choices, room.masks[depth], room.totals, cell, start)
            store(flips.balances, 2 * EIGHT * cell, off[1] - off[0])
            store(flips.balances, 2 * EIGHT * cell + EIGHT, on[1] - on[0])
            zeros, ones = zeros + (off[0] + on[0]), ones + (off[1] + on[1])
            agreement = agreement + (maximum(off[0], off[1]) + maximum(on[0], on[1]))
        rows, errors, lost = as_floats(zeros + ones), as_floats(zeros + ones - agreement), spread(0.0)
        if choices.has_gaps:
            complete = (
                gather(nodes.root[0], zeros)
                + gather(nodes.root[1], ones)
                - gather(nodes.root[2], zeros + ones)
            )
            lost = spread(whole) - complete
        margin = spread(-np.inf)  # of the best rule's likelihood over the least that matters
        for rate in range(len(flips.bar)):
            margin = maximum(
                margin, rows * rates.log_keep[rate] - errors * rates.cost[rate] - flips.bar[rate]
            )
        margin = margin + lost + flips.slack + load(SKIPPED, EIGHT - max(first - start, 0))
        if largest(margin) > 0 and _still_matter(flips, depth + 1, margin):
            store(flips.facts, EIGHT * _ROWS, rows)
            store(flips.facts, EIGHT * _ERRORS, errors)
            store(flips.facts, EIGHT * _OTHER_TERMS, lost + load(choices.log_weight, start) + offset)
            _merge(flips, depth + 1)
            for lane in range(min(EIGHT, len(choices.candidates) - start)):
                if flips.facts[_MARGIN, lane] > 0:
                    members[-1], places[-1] = choices.candidates[start + lane], start + lane
                    _weigh(scratch, flips, tally, depth + 1, lane, room.weight)
                    add_set(tally, members, places, room.weight)
                    found |= room.weight[0] > 0.05 * tally.total[0]
    for rate in range(len(flips.bar) if found else 0):
        flips.bar[rate] = max(flips.bar[rate], tally.shift[rate] + math.log(tally.total[rate]))


@inlined_kernel
def _still_matter(flips: Flips, inputs: int, margin: Any) -> bool:
    """Tighten the bound to the mean over rules, and by `least_departure`."""
    zero = spread(0)
    truth, closest, essential = zero, spread(-len(flips.ties)), spread(1)
    for cell in range(1 << inputs):
        balance = load(flips.balances, EIGHT * cell)
        size = maximum(balance, zero - balance)
        margin, closest = margin + gather(flips.ties, size), maximum(closest, zero - size)
        truth = truth + ((zero - balance) >> 63 << cell)
    for bit in range(inputs):
        essential = essential & (zero - (((truth >> (1 << bit)) ^ truth) & LOW_CELLS[bit])) >> 63
    departure = as_floats((essential - 1) & (zero - closest))
    # All but the best rule weigh at most the number of cells times exp(-cost * departure) of the sum.
    saving = maximum(departure * flips.rates.cost[-1] - inputs * math.log(2), 0.0)
    margin = margin - saving - LOG_RULES[inputs]
    store(flips.facts, EIGHT * _MARGIN, margin)
    store(flips.facts, EIGHT * _DEPARTURE, departure)
    return largest(margin) > 0


@inlined_kernel
def _merge(flips: Flips, inputs: int) -> None:
    for merged in range(MERGED_CELLS[inputs]):
        if PLAN[merged, 0] == 0:
            balance = load(flips.balances, EIGHT * PLAN[merged, 1])
        else:
            balance = load(flips.merged, EIGHT * PLAN[merged, 1]) + load(
                flips.merged, EIGHT * PLAN[merged, 2]
            )
        store(flips.merged, EIGHT * merged, balance)
        store(
            flips.lookups,
            EIGHT * _PLACES[inputs, merged],
            maximum(balance, spread(0) - balance) * len(flips.bar),
        )


@inlined_kernel
def _tabled_sum(flips: Flips, inputs: int, lane: int, rate: int) -> Any:
    """`rule_sum` by look-ups, relative to a rule that is right half of the time."""
    essential, place = spread(0.0), np.uint64(0)
    for ignored in range(1 << inputs):
        term = spread(SIGNS[ignored])
        for _ in range(1 << inputs - popcount(np.uint64(ignored))):
            term = term * load(flips.coshes, flips.lookups[place, np.uint64(lane)] + rate)
            place += np.uint64(1)
        essential = essential + term
    return essential


@inlined_kernel
def _weigh(
    scratch: Scratch, flips: Flips, tally: Tally, inputs: int, lane: int, weight: NDArray[np.float64]
) -> None:
    """Fill in one set's weight at each rate."""
    rows, errors, departure = (
        flips.facts[_ROWS, lane],
        flips.facts[_ERRORS, lane],
        flips.facts[_DEPARTURE, lane],
    )
    tabled = rows - 2 * errors < len(flips.coshes) and departure * flips.rates.cost[0] <= RESOLVED
    for cell in range(0 if tabled else 1 << inputs):
        scratch.balance[cell] = flips.balances[cell, lane]
    for rate in range(0, len(weight), EIGHT):
        cost = load(flips.rates.cost, rate)
        if tabled:
            essential, discount = (
                _tabled_sum(flips, inputs, lane, rate) * exp(cost * (errors - rows / 2)),
                spread(0.0),
            )
        else:
            essential, discount = rule_sum(scratch.balance, inputs, int(departure), cost, scratch.work)
        log_best = load(flips.rates.log_keep, rate) * rows - cost * errors - discount
        log_best = log_best + (flips.facts[_OTHER_TERMS, lane] - LOG_RULES[inputs])
        if largest(log_best - load(tally.shift, rate)) > HEADROOM:
            store(weight, rate, log_best)
            for each in range(rate, rate + EIGHT):
                make_room(tally, each, weight[each])
        store(weight, rate, essential * exp(log_best - load(tally.shift, rate)))
