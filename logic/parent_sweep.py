"""Score every parent set of one node. All but the last parent split the rows; the last goes eight at a time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.logic.compiled import inlined_kernel, kernel
from bayesieve.logic.flip_score import LOG_RULES, Rates, least_departure, rule_sum
from bayesieve.logic.node_score import Nodes, Scratch, layout_score, node_scores, root_score
from bayesieve.logic.octets import (
    EIGHT,
    as_floats,
    count_bits,
    exp,
    gather,
    largest,
    load,
    maximum,
    spread,
    store,
)
from bayesieve.logic.packed import popcount
from bayesieve.logic.parent_tally import HEADROOM, Tally, add_row, add_set, make_room, thin

_SKIPPED = np.repeat(
    [-np.inf, 0.0], EIGHT
)  # loaded from position 8 - k, it rules out the first k of an octet


class Choices(NamedTuple):
    """One node's possible parents. A candidate's position here is its *place*; places run to a multiple of 8."""

    target: int
    candidates: NDArray[np.int64]
    log_weight: NDArray[np.float64]  # [place]
    log_size: NDArray[np.float64]
    required: int  # how many; they begin `Room.members`
    log_loop: NDArray[np.float64]  # without and, if it is free, with a self-loop
    bits: NDArray[np.uint64]  # [level, word, place]
    has_gaps: bool
    binary: bool
    cell_scores: NDArray[np.float64]  # [zeros, ones], or empty if that would be too large
    slack: float  # a set whose likelihood is this many nats under the node's total is skipped


class Room(NamedTuple):
    """Where a sweep keeps its place."""

    members: NDArray[np.int64]
    places: NDArray[np.int64]  # the free self-loop's, then those of the chosen candidates
    masks: NDArray[np.uint64]  # [members, 2 * cell + class, word]
    totals: NDArray[np.int64]  # [2 * cell + class]
    scores: NDArray[np.float64]  # [place]
    balances: NDArray[np.int64]  # [cell, 8]
    facts: NDArray[np.float64]  # [4, 8]: the margin over the bar, the rows, the errors, and all other terms
    ties: NDArray[np.float64]  # [|balance|]: the most that a cell's other value adds to the log likelihood
    weight: NDArray[np.float64]  # [rate]
    bar: NDArray[np.float64]  # [rate]: a lower bound on the log total


@kernel
def sweep(nodes: Nodes, scratch: Scratch, rates: Rates, choices: Choices, room: Room, tally: Tally) -> None:
    """Tally all sets, the small ones first. Under flip noise the number of rates is a multiple of 8."""
    for size in range(len(choices.log_size)):
        for loop in range(len(choices.log_loop)):
            room.members[choices.required], room.places[0] = choices.target, len(choices.log_weight)
            members, places = room.members[: choices.required + loop + size], room.places[1 - loop : size + 1]
            log_prior = choices.log_size[size] + choices.log_loop[loop]
            if size == 0:
                node_scores(nodes, scratch, rates, np.int64(0), choices.target, members, room.weight)
                for rate in range(len(room.weight)):
                    make_room(tally, rate, room.weight[rate] + log_prior)
                    room.weight[rate] = math.exp(room.weight[rate] + log_prior - tally.shift[rate])
                add_set(tally, members, places, room.weight)
                continue
            for layout in range(len(nodes.strata)):
                offset = log_prior - math.log(len(nodes.strata))
                _sweep_size(
                    nodes, scratch, rates, choices, room, tally, members, places, size, layout, offset
                )
    thin(tally)


@kernel
def _sweep_size(
    nodes: Nodes,
    scratch: Scratch,
    rates: Rates,
    choices: Choices,
    room: Room,
    tally: Tally,
    members: NDArray,
    places: NDArray,
    size: int,
    layout: int,
    log_prior: float,
) -> None:
    prefix, fixed, strata = room.places[1:size], len(members) - size, nodes.strata[layout]
    planes, totals = nodes.planes[layout, choices.target], nodes.totals[layout, choices.target]
    for position in range(len(prefix)):
        prefix[position] = position
    for group in range(2 * strata):
        room.totals[group] = totals[group]
        for word in range(planes.shape[1]):
            room.masks[0, group, word] = planes[group, word]
    whole, changed = (
        0.0,
        0,
    )  # the score without parents, and the first member that differs from the last row's
    for stratum in range(strata):
        zeros, ones = np.int64(totals[2 * stratum]), np.int64(totals[2 * stratum + 1])
        whole += root_score(nodes.root, zeros, ones) if nodes.flip else _cell_score(nodes, zeros, ones)
    while changed >= 0:
        offset, first = log_prior, prefix[-1] + 1 if size > 1 else 0
        for position in range(len(prefix)):
            members[fixed + position] = choices.candidates[prefix[position]]
            offset += choices.log_weight[prefix[position]]
        for depth in range(changed, len(members) - 1 if choices.binary else 0):
            _split(
                nodes.packed.planes, nodes.packed.first_plane[members[depth]], room, depth, strata << depth
            )
        if nodes.flip:
            _flip_row(nodes, scratch, rates, choices, room, tally, members, places, first, offset, whole)
        else:
            if choices.binary:
                top = _cell_row(nodes, choices, room, len(members) - 1, strata, first, offset, whole)
            else:
                top = _plain_row(nodes, scratch, choices, room.scores, members, layout, first, offset)
            add_row(tally, members, places[:-1], choices.candidates, room.scores, first - first % EIGHT, top)
        moved = _advance(prefix, len(choices.candidates) - 1)
        changed = fixed + moved if moved >= 0 else -1


@kernel
def _advance(places: NDArray[np.int64], count: int) -> int:
    """Step to the next combination of places below ``count``. Return the first position changed, or -1."""
    position = len(places) - 1
    while position >= 0 and places[position] == count - len(places) + position:
        position -= 1
    if position >= 0:
        places[position] += 1
        for later in range(position + 1, len(places)):
            places[later] = places[later - 1] + 1
    return position


@inlined_kernel
def _split(planes: NDArray[np.uint64], first_plane: int, room: Room, depth: int, cells: int) -> None:
    index = np.uint64  # unsigned indices spare the test for negative ones
    for mask in range(2 * cells):
        low, zeros, ones = 2 * mask - (mask & 1), 0, 0
        for word in range(planes.shape[1]):
            rows = room.masks[index(depth), mask, word]
            off, on = rows & planes[index(first_plane), word], rows & planes[index(first_plane + 1), word]
            (
                room.masks[index(depth + 1), index(low), word],
                room.masks[index(depth + 1), index(low + 2), word],
            ) = off, on
            zeros, ones = zeros + popcount(off), ones + popcount(on)
        room.totals[index(low)], room.totals[index(low + 2)] = zeros, ones


@inlined_kernel
def _count(choices: Choices, masks: NDArray[np.uint64], cell: int, level: int, start: int) -> Any:
    """The node's zeros and ones in a cell of the prefix, where each of eight candidates is at a level."""
    _, words, places = choices.bits.shape
    zeros, ones = spread(0), spread(0)
    for word in range(words):
        bits = load(choices.bits, (level * words + word) * places + start)
        zeros = zeros + count_bits(bits & masks[np.uint64(2 * cell), word])
        ones = ones + count_bits(bits & masks[np.uint64(2 * cell + 1), word])
    return zeros, ones


@inlined_kernel
def _halves(choices: Choices, masks: NDArray, totals: NDArray[np.int64], cell: int, start: int) -> Any:
    """`_count` at both levels."""
    on = _count(choices, masks, cell, 1, start)
    if choices.has_gaps:
        return _count(choices, masks, cell, 0, start), on
    return (spread(totals[np.uint64(2 * cell)]) - on[0], spread(totals[np.uint64(2 * cell + 1)]) - on[1]), on


@inlined_kernel
def _cell_score(nodes: Nodes, zeros: int, ones: int) -> float:
    return nodes.of_count[0, zeros] + nodes.of_count[0, ones] - nodes.of_total[2, zeros + ones]


@inlined_kernel
def _cell_scores(nodes: Nodes, table: NDArray[np.float64], zeros: Any, ones: Any) -> Any:
    if len(table):
        return gather(table, zeros * len(table) + ones)
    return (
        gather(nodes.of_count, zeros) + gather(nodes.of_count, ones) - gather(nodes.of_total[2], zeros + ones)
    )


@inlined_kernel
def _cell_row(
    nodes: Nodes,
    choices: Choices,
    room: Room,
    depth: int,
    strata: int,
    first: int,
    offset: float,
    whole: float,
) -> float:
    """Fill in the scores from place ``first`` on, and return a bound on them."""
    masks, table, top = room.masks[depth], choices.cell_scores, spread(-np.inf)
    for start in range(first - first % EIGHT, len(room.scores), EIGHT):
        score = load(choices.log_weight, start) + (offset + whole * choices.has_gaps)
        for stratum in range(strata):
            zeros, ones = spread(0), spread(0)
            for cell in range(stratum << depth, (stratum + 1) << depth):
                off, on = _halves(choices, masks, room.totals, cell, start)
                score = score + (
                    _cell_scores(nodes, table, off[0], off[1]) + _cell_scores(nodes, table, on[0], on[1])
                )
                zeros, ones = zeros + (off[0] + on[0]), ones + (off[1] + on[1])
            if choices.has_gaps:
                score = score - _cell_scores(nodes, table, zeros, ones)
        score = score + load(_SKIPPED, EIGHT - max(first - start, 0))
        store(room.scores, start, score)
        top = maximum(top, score)
    return largest(top)


@kernel
def _plain_row(
    nodes: Nodes,
    scratch: Scratch,
    choices: Choices,
    scores: NDArray,
    members: NDArray,
    layout: int,
    first: int,
    offset: float,
) -> float:
    """`_cell_row` for any number of levels."""
    scores[:], top = -np.inf, -np.inf
    for place in range(first, len(choices.candidates)):
        members[-1] = choices.candidates[place]
        scores[place] = (
            offset + choices.log_weight[place] + layout_score(nodes, scratch, layout, choices.target, members)
        )
        top = max(top, scores[place])
    return top


@inlined_kernel
def _flip_row(
    nodes: Nodes,
    scratch: Scratch,
    rates: Rates,
    choices: Choices,
    room: Room,
    tally: Tally,
    members: NDArray,
    places: NDArray,
    first: int,
    offset: float,
    whole: float,
) -> None:
    """Tally the sets whose best rule is good enough to matter at some rate."""
    depth, found = len(members) - 1, False
    for start in range(first - first % EIGHT, len(room.scores), EIGHT):
        zeros, ones, agreement = spread(0), spread(0), spread(0)
        for cell in range(1 << depth):
            off, on = _halves(choices, room.masks[depth], room.totals, cell, start)
            store(room.balances, 2 * EIGHT * cell, off[1] - off[0])
            store(room.balances, 2 * EIGHT * cell + EIGHT, on[1] - on[0])
            zeros, ones = zeros + (off[0] + on[0]), ones + (off[1] + on[1])
            agreement = agreement + (maximum(off[0], off[1]) + maximum(on[0], on[1]))
        rows, errors, lost = as_floats(zeros + ones), as_floats(zeros + ones - agreement), spread(0.0)
        if choices.has_gaps:
            lost = (
                gather(nodes.root[2], zeros + ones)
                - gather(nodes.root[0], zeros)
                - gather(nodes.root[1], ones)
                + whole
            )
        margin = spread(-np.inf)
        for rate in range(len(room.bar)):
            margin = maximum(margin, rows * rates.log_keep[rate] - errors * rates.cost[rate] - room.bar[rate])
        margin = margin + lost + choices.slack + load(_SKIPPED, EIGHT - max(first - start, 0))
        if largest(margin) > 0:
            for position, octet in enumerate(
                (margin, rows, errors, lost + load(choices.log_weight, start) + offset)
            ):
                store(room.facts, EIGHT * position, octet)
            for lane in range(min(EIGHT, len(choices.candidates) - start)):
                if room.facts[0, lane] > 0:
                    members[-1], places[-1] = choices.candidates[start + lane], start + lane
                    found |= _add_flipped(scratch, rates, room, tally, members, places, lane)
    for rate in range(len(room.bar) if found else 0):
        room.bar[rate] = max(room.bar[rate], tally.shift[rate] + math.log(tally.total[rate]))


@inlined_kernel
def _add_flipped(
    scratch: Scratch, rates: Rates, room: Room, tally: Tally, members: NDArray, places: NDArray, lane: int
) -> bool:
    """Tally one set exactly, unless it fails a tighter bound. Return whether it raised the total much."""
    inputs, (margin, rows, errors, offset) = (
        len(members),
        (room.facts[0, lane], room.facts[1, lane], room.facts[2, lane], room.facts[3, lane]),
    )
    margin -= LOG_RULES[inputs]
    for cell in range(1 << inputs):
        scratch.balance[cell] = room.balances[cell, lane]
        margin += room.ties[np.uint64(min(abs(scratch.balance[cell]), len(room.ties) - 1))]
    if margin < 0:
        return False
    departure = least_departure(scratch.balance, inputs)
    if departure and margin - departure * rates.cost[len(room.bar) - 1] + inputs * math.log(2) < 0:
        return False
    for rate in range(0, len(room.bar), EIGHT):
        cost = load(rates.cost, rate)
        essential, discount = rule_sum(scratch.balance, inputs, departure, cost, scratch.work)
        log_best = load(rates.log_keep, rate) * rows - cost * errors - discount + (offset - LOG_RULES[inputs])
        if largest(log_best - load(tally.shift, rate)) > HEADROOM:
            store(room.weight, rate, log_best)
            for each in range(rate, rate + EIGHT):
                make_room(tally, each, room.weight[each])
        store(room.weight, rate, essential * exp(log_best - load(tally.shift, rate)))
    add_set(tally, members, places, room.weight)
    return room.weight[0] > 0.05 * tally.total[0]
