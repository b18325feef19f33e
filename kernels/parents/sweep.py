"""Score every parent set of one node, row by row."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.parents.flips import Flips, flip_row
from bayesieve.kernels.parents.node_score import Nodes, Scratch, node_scores, root_score
from bayesieve.kernels.parents.rows import (
    Choices,
    Room,
    cell_row,
    cell_score,
    plain_row,
    plant,
    split,
    tabled_row,
)
from bayesieve.kernels.parents.tally import Tally, add_row, add_set, make_room, scale_of, thin, to_weights
from bayesieve.kernels.runtime.compiled import as_int, inner_kernel, kernel, source_inlined_kernel
from bayesieve.kernels.vectors.doubles import EIGHT


@kernel
def sweep(
    nodes: Nodes,
    scratch: Scratch,
    flips: Flips,
    choices: Choices,
    room: Room,
    tally: Tally,
    part: int,
    parts: int,
) -> None:
    """Tally one part of the sets, the small ones first. Under flip noise the rates are a multiple of 8.

    Sets of two or more go to the parts in turn, by their first member. All others are in part 0.
    """
    layouts = 1 if nodes.flip else len(nodes.strata)
    for size in range(2 if part else 0, min(len(choices.log_size), len(choices.candidates) - part + 1)):
        for loop in range(len(choices.log_loop)):
            room.members[choices.required], room.places[0] = choices.target, len(choices.log_weight)
            members, places = room.members[: choices.required + loop + size], room.places[1 - loop : size + 1]
            log_prior = choices.log_size[size] + choices.log_loop[loop]
            if size == 0:
                node_scores(nodes, scratch, flips.rates, as_int(0), choices.target, members, room.weight)
                for rate in range(len(room.weight)):
                    make_room(tally, rate, room.weight[rate] + log_prior)
                    room.weight[rate] = math.exp(room.weight[rate] + log_prior - tally.shift[rate])
                add_set(tally, members, places, room.weight)
                continue
            for layout in range(layouts):
                for position in range(size - 1):
                    room.places[1 + position] = part + position
                offset = log_prior - math.log(layouts)
                _sweep_size(
                    nodes, scratch, flips, choices, room, tally, members, places, size, layout, offset, parts
                )
    thin(tally)


@source_inlined_kernel
def _sweep_size(
    nodes: Nodes,
    scratch: Scratch,
    flips: Flips,
    choices: Choices,
    room: Room,
    tally: Tally,
    members: NDArray,
    places: NDArray,
    size: int,
    layout: int,
    log_prior: float,
    stride: int,
) -> None:
    prefix, fixed, strata = room.places[1:size], len(members) - size, nodes.strata[layout]
    totals = nodes.totals[layout, choices.target]
    if choices.binary:
        plant(choices, room, layout, strata)
    whole, coins = 0.0, 0.0  # the score without parents, and that of fair coins
    changed = 0  # the first member that differs from the last row's
    for stratum in range(strata):
        zeros, ones = as_int(totals[2 * stratum]), as_int(totals[2 * stratum + 1])
        whole += root_score(nodes.root, zeros, ones) if nodes.flip else cell_score(nodes, zeros, ones)
        coins -= (zeros + ones) * math.log(2)
    while changed >= 0:
        offset, first = log_prior, prefix[-1] + 1 if size > 1 else 0
        for position in range(len(prefix)):
            members[fixed + position] = choices.candidates[prefix[position]]
            offset += choices.log_weight[prefix[position]]
        for depth in range(changed, len(members) - 1 if choices.binary else 0):
            place = len(room.scores) + depth if depth < fixed else prefix[depth - fixed]
            split(choices, room, strata, depth, place, 0 if depth < fixed else (place + 1) & -EIGHT)
        if nodes.flip:
            flip_row(nodes, scratch, flips, choices, room, tally, members, places, first, offset, whole)
        else:
            depth, start = len(members) - 1, first & -EIGHT
            if len(choices.table):
                scale = scale_of(
                    tally, offset + choices.largest_log_weight + (whole if choices.has_gaps else coins)
                )
                tabled_row(choices, room, depth, strata, first, scale)
            else:
                if choices.binary:
                    top = cell_row(
                        nodes, choices, room, depth, strata, first, offset + whole * choices.has_gaps
                    )
                else:
                    top = plain_row(nodes, scratch, choices, room.scores, members, layout, first, offset)
                to_weights(tally, room.scores, start, top)
            add_row(tally, members, places[:-1], choices.candidates, room.scores, start)
        moved = _advance(prefix, len(choices.candidates) - 1, stride)
        changed = fixed + moved if moved >= 0 else -1


@inner_kernel
def _advance(places: NDArray[np.int64], count: int, stride: int) -> int:
    """Step to the next combination of places below ``count``. Return the first position changed, or -1.

    The first place moves by ``stride``.
    """
    position = len(places) - 1
    while position >= 0 and places[position] + (1 if position else stride) > count - len(places) + position:
        position -= 1
    if position >= 0:
        places[position] += 1 if position else stride
        for later in range(position + 1, len(places)):
            places[later] = places[later - 1] + 1
    return position
