"""Score a *row* of parent sets: those that share all but their last member, which goes eight at a time.

The shared members split the units into cells, which form a tree: stratum s is cell ``strata + s``, and cell
c splits into 2c and 2c + 1. A *key* is ``zeros * stride + ones``, of the node's values in some units. Keys
add and subtract as counts do, and are positions in the table of cells' likelihoods.

A cell's units are a list of *pieces*: a word's position in `Choices.bits`, the units of one class in that
word, and the step that each adds to a key. A step of 0 ends the list.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import popcount
from bayesieve.kernels.parents.node_score import ALPHA, Nodes, Scratch, layout_score, log_rising
from bayesieve.kernels.runtime.compiled import inlined_kernel, inner_kernel, kernel
from bayesieve.kernels.vectors.doubles import (
    EIGHT,
    count_bits,
    gather,
    largest,
    load,
    look_up,
    maximum,
    spread,
    store,
)

SKIPPED = np.repeat([-np.inf, 0.0], EIGHT)  # loaded from position 8 - k, it rules out the first k of a vector
KEPT = np.exp(SKIPPED)
KEY_BITS = 31  # without a table, the stride is 2 to this power
_LOW_BITS = 2**KEY_BITS - 1
_index = np.uint64  # unsigned indices spare the test for negative ones
_WORD, _UNITS, _STEP, PIECE = map(_index, range(4))


class Choices(NamedTuple):
    """One node's possible parents. A candidate's position is its *place*; they run to a multiple of 8."""

    target: int
    candidates: NDArray[np.int64]
    log_weight: NDArray[np.float64]  # [place]
    weight: NDArray[np.float64]  # [place]: relative to the largest
    largest_log_weight: float
    log_size: NDArray[np.float64]
    required: int  # how many; they begin `Room.members`
    log_loop: NDArray[np.float64]  # without and, if it is free, with a self-loop
    bits: NDArray[np.uint64]  # [level, word and place]; 8 more places hold the required, then the target
    groups: NDArray[np.uint64]  # [layout, word, 2 * stratum + class], with the units in the same order
    has_gaps: bool
    binary: bool
    table: NDArray[np.float64]  # from `cell_table`, or empty
    stride: int


class Room(NamedTuple):
    """Where a sweep keeps its place."""

    members: NDArray[np.int64]
    places: NDArray[np.int64]  # the free self-loop's, then those of the chosen candidates
    pieces: NDArray[np.int64]  # [cell, piece and its parts]
    totals: NDArray[np.int64]  # [cell]: its key
    keys: NDArray[np.int64]  # [level, cell, place]: of the units where a candidate is 1 and, with gaps, 0
    scores: NDArray[np.float64]  # [place]
    weight: NDArray[np.float64]  # [rate]


@functools.lru_cache(maxsize=4)
def cell_table(units: int) -> NDArray[np.float64]:
    """A cell's likelihood by its key, over that of as many fair coins; and then the same backwards."""
    (of_count, of_total), counts = log_rising(np.array([ALPHA, 2 * ALPHA]), 2 * units), np.arange(units + 1)
    both = counts[:, None] + counts
    table = np.exp(of_count[counts, None] + of_count[counts] - of_total[both] + both * math.log(2)).ravel()
    return np.concatenate([table, table[::-1]])


@kernel
def sort_units(classes: NDArray[np.int32], bits: NDArray[np.uint64], moved: NDArray[np.uint64]) -> None:
    """Copy ``[plane, word, column]`` bits into one more word, so that none holds units of both classes."""
    end = 0
    for outcome in range(2):
        for unit in range(len(classes)):
            if classes[unit] == outcome:
                down, up = _index(unit & 63), _index(end & 63)
                for plane in range(len(bits)):
                    source, target = bits[plane, unit >> 6], moved[plane, end >> 6]
                    for column in range(len(source)):
                        target[column] |= (source[column] >> down & _index(1)) << up
                end += 1
        end += -end % 64


@inner_kernel
def plant(choices: Choices, room: Room, layout: int, strata: int) -> None:
    """Begin the tree of cells."""
    levels, cells, places = room.keys.shape
    for cell in range(strata, 2 * strata):
        pieces, end, total = room.pieces[cell], _index(0), 0
        for outcome in range(2):
            step = 1 if outcome else choices.stride
            for word, units in enumerate(choices.groups[layout, :, 2 * (cell - strata) + outcome]):
                pieces[end + _WORD], pieces[end + _UNITS] = word * (places + EIGHT), units
                pieces[end + _STEP], total = step, total + step * popcount(units)
                end += PIECE * _index(units != 0)
        pieces[end + _STEP], room.totals[cell] = 0, total
        for level in range(levels):
            for start in range(0, places, EIGHT):
                keys = _count(choices.bits[1 - level], pieces, start)
                store(room.keys, (level * cells + cell) * places + start, keys)


@inlined_kernel
def split(choices: Choices, room: Room, strata: int, depth: int, member: int, first: int) -> None:
    """Split the cells at a depth by the member at this place, for the candidates from ``first`` on.

    Without gaps one half is counted, and the other is what that leaves.
    """
    (_, cells, places), keys, bits = room.keys.shape, room.keys, choices.bits
    zeros, ones = bits[0][member:], bits[1][member:]
    for cell in range(strata << depth, 2 * strata << depth):
        off, on = _index(2 * cell), _index(2 * cell + 1)
        whole, low, high = room.pieces[_index(cell)], room.pieces[off], room.pieces[on]
        piece, total_off, total_on = _index(0), 0, 0
        while whole[piece + _STEP] != 0:
            word, units, step = whole[piece + _WORD], _index(whole[piece + _UNITS]), whole[piece + _STEP]
            total_off += _keep(low, piece, word, units & zeros[_index(word)], step)
            total_on += _keep(high, piece, word, units & ones[_index(word)], step)
            piece += PIECE
        low[piece + _STEP] = high[piece + _STEP] = 0
        room.totals[off], room.totals[on] = total_off, total_on
        if choices.has_gaps:
            for row in range(4):
                level, half = row >> 1, 2 * cell + (row & 1)
                for start in range(first, places, EIGHT):
                    counted = _count(bits[_index(1 - level)], room.pieces[_index(half)], start)
                    store(keys, (level * cells + half) * places + start, counted)
        else:
            for start in range(first, places, EIGHT):
                counted = _count(bits[1], high, start)
                store(keys, (2 * cell + 1) * places + start, counted)
                store(keys, 2 * cell * places + start, load(keys, cell * places + start) - counted)


@inlined_kernel
def _keep(pieces: NDArray[np.int64], piece: Any, word: int, units: Any, step: int) -> int:
    """Write a piece, and return its key."""
    pieces[piece + _WORD], pieces[piece + _UNITS], pieces[piece + _STEP] = word, units, step
    return step * popcount(units)


@inlined_kernel
def _count(bits: NDArray[np.uint64], pieces: NDArray[np.int64], start: int) -> Any:
    """The keys of a cell's units in which each of eight candidates has its bit set."""
    keys, piece = spread(0), _index(0)
    while pieces[piece + _STEP] != 0:
        shared = load(bits, pieces[piece + _WORD] + start) & pieces[piece + _UNITS]
        keys = keys + count_bits(shared) * (spread(pieces[piece + _STEP]) & 0xFFFFFFFF)  # 32 bits are quicker
        piece += PIECE
    return keys


@inlined_kernel
def halves(room: Room, cell: int, start: int) -> Any:
    """A cell's keys where each of eight candidates is 0, and where it is 1."""
    levels, cells, places = room.keys.shape
    on = load(room.keys, cell * places + start)
    if levels == 2:
        return load(room.keys, (cells + cell) * places + start), on
    return spread(room.totals[_index(cell)]) - on, on


@inlined_kernel
def counts_of(keys: Any) -> Any:
    """The zeros and the ones, if there is no table."""
    return keys >> KEY_BITS & _LOW_BITS, keys & _LOW_BITS


@inlined_kernel
def cell_score(nodes: Nodes, zeros: int, ones: int) -> float:
    return nodes.of_count[0, zeros] + nodes.of_count[0, ones] - nodes.of_total[2, zeros + ones]


@inlined_kernel
def tabled_row(choices: Choices, room: Room, depth: int, strata: int, first: int, scale: float) -> None:
    """Fill in the weights from place ``first`` on, relative to fair coins, or with gaps to a root."""
    table, keys, (_, cells, places) = choices.table, room.keys, room.keys.shape
    for start in range(first & -EIGHT, places, EIGHT):
        weight = load(choices.weight, start) * load(KEPT, EIGHT - max(first - start, 0))
        if choices.has_gaps:
            for stratum in range(strata, 2 * strata):
                complete = spread(0)
                for cell in range(stratum << depth, (stratum + 1) << depth):
                    (off, on), here = halves(room, cell, start), cell * places + start
                    both = look_up(table, 0, keys, cells * places + here) * look_up(table, 0, keys, here)
                    weight = weight * both
                    complete += off + on
                weight = weight / gather(table, complete)
        else:
            for cell in range(strata << depth, 2 * strata << depth):
                here, backwards = cell * places + start, len(table) - 1 - room.totals[_index(cell)]
                weight = weight * (look_up(table, backwards, keys, here) * look_up(table, 0, keys, here))
        store(room.scores, start, weight * scale)


@inlined_kernel
def _cell_scores(nodes: Nodes, keys: Any) -> Any:
    zeros, ones = counts_of(keys)
    return (
        gather(nodes.of_count, zeros) + gather(nodes.of_count, ones) - gather(nodes.of_total[2], zeros + ones)
    )


@inlined_kernel
def cell_row(
    nodes: Nodes, choices: Choices, room: Room, depth: int, strata: int, first: int, offset: float
) -> float:
    """Fill in the scores from place ``first`` on, with gaps relative to a root. Return a bound on them."""
    top = spread(-np.inf)
    for start in range(first & -EIGHT, len(room.scores), EIGHT):
        score = load(choices.log_weight, start) + load(SKIPPED, EIGHT - max(first - start, 0)) + offset
        for stratum in range(strata, 2 * strata):
            complete = spread(0)
            for cell in range(stratum << depth, (stratum + 1) << depth):
                off, on = halves(room, cell, start)
                score += _cell_scores(nodes, off) + _cell_scores(nodes, on)
                complete += off + on
            if choices.has_gaps:
                score -= _cell_scores(nodes, complete)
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
