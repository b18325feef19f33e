"""Score a *row* of parent sets: those that share all but their last member, which goes eight at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import popcount
from bayesieve.kernels.parents.node_score import Nodes, Scratch, layout_score
from bayesieve.kernels.runtime.compiled import inlined_kernel, inner_kernel
from bayesieve.kernels.vectors.doubles import EIGHT, count_bits, gather, largest, load, maximum, spread, store

SKIPPED = np.repeat([-np.inf, 0.0], EIGHT)  # loaded from position 8 - k, it rules out the first k of a vector


class Choices(NamedTuple):
    """One node's possible parents. A candidate's position is its *place*; they run to a multiple of 8."""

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


class Room(NamedTuple):
    """Where a sweep keeps its place."""

    members: NDArray[np.int64]
    places: NDArray[np.int64]  # the free self-loop's, then those of the chosen candidates
    masks: NDArray[np.uint64]  # [members, 2 * cell + class, word]
    totals: NDArray[np.int64]  # [2 * cell + class]
    scores: NDArray[np.float64]  # [place]
    weight: NDArray[np.float64]  # [rate]


@inlined_kernel
def split(planes: NDArray[np.uint64], first_plane: int, room: Room, depth: int, cells: int) -> None:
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
def halves(choices: Choices, masks: NDArray, totals: NDArray[np.int64], cell: int, start: int) -> Any:
    """`_count` at both levels."""
    on = _count(choices, masks, cell, 1, start)
    if choices.has_gaps:
        return _count(choices, masks, cell, 0, start), on
    return (spread(totals[np.uint64(2 * cell)]) - on[0], spread(totals[np.uint64(2 * cell + 1)]) - on[1]), on


@inlined_kernel
def cell_score(nodes: Nodes, zeros: int, ones: int) -> float:
    return nodes.of_count[0, zeros] + nodes.of_count[0, ones] - nodes.of_total[2, zeros + ones]


@inlined_kernel
def _cell_scores(nodes: Nodes, table: NDArray[np.float64], zeros: Any, ones: Any) -> Any:
    if len(table):
        return gather(table, zeros * len(table) + ones)
    return (
        gather(nodes.of_count, zeros) + gather(nodes.of_count, ones) - gather(nodes.of_total[2], zeros + ones)
    )


@inlined_kernel
def cell_row(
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
                off, on = halves(choices, masks, room.totals, cell, start)
                score = score + (
                    _cell_scores(nodes, table, off[0], off[1]) + _cell_scores(nodes, table, on[0], on[1])
                )
                zeros, ones = zeros + (off[0] + on[0]), ones + (off[1] + on[1])
            if choices.has_gaps:
                score = score - _cell_scores(nodes, table, zeros, ones)
        score = score + load(SKIPPED, EIGHT - max(first - start, 0))
        store(room.scores, start, score)
        top = maximum(top, score)
    return largest(top)


@inner_kernel
def plain_row(
    nodes: Nodes,
    scratch: Scratch,
    choices: Choices,
    scores: NDArray,
    members: NDArray,
    layout: int,
    first: int,
    offset: float,
) -> float:
    """`cell_row` for any number of levels."""
    scores[:], top = -np.inf, -np.inf
    for place in range(first, len(choices.candidates)):
        members[-1] = choices.candidates[place]
        scores[place] = (
            offset + choices.log_weight[place] + layout_score(nodes, scratch, layout, choices.target, members)
        )
        top = max(top, scores[place])
    return top
