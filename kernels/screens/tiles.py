"""Count the cells of many subsets at once: one prefix, with each of a tile of 64 candidates added.

Rows are sorted by group and each group starts a new 32-bit word, so a count reads its own group's words
only. Level 0 is never counted: it is what the other levels and the missing cells leave.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import MISSING, Packed, popcount
from bayesieve.kernels.runtime.compiled import inlined_kernel, inner_kernel
from bayesieve.kernels.vectors.lanes import (
    COUNTS_WORDS,
    LANES,
    as_floats,
    byte_popcounts,
    load,
    new_lanes,
    popcounts,
    spread,
)

_BITS = 32
_WORDS_AT_ONCE = 255 // _BITS  # whose count fits a byte
_CELLS_AT_ONCE = 2**22  # of the table, while it is laid out


class Tiles(NamedTuple):
    """Candidates, the fewest levels first. A candidate's place in this order is ``tile * LANES + lane``."""

    variables: NDArray[np.int64]  # [place]
    levels: NDArray[np.int64]  # [place]
    first_plane: NDArray[np.int64]  # [place]
    planes: NDArray[np.uint32]  # [first_plane[place] + level, word]
    first_word: NDArray[np.int64]  # [group], and the number of words last
    everything: NDArray[np.uint32]  # [word]: the rows that count
    tile_levels: NDArray[np.int64]  # [tile]: the most that any of its candidates has
    first_slot: NDArray[np.int64]  # [tile], and the end. A tile has a slot for levels 1, 2, ..., then gaps
    slots: NDArray[np.uint32]  # [slot * words + word, lane]


class Prefix(NamedTuple):
    """The cells of a prefix, and room for one cell's counts and for scores. Each thread has its own."""

    masks: NDArray[np.uint32]  # [cell, word]
    totals: NDArray[np.float32]  # [cell, group]
    counts: NDArray[np.float32]  # [row, lane]: a row for each group
    scores: NDArray[np.float32]  # [tile, lane]


def lay_out(packed: Packed, variables: NDArray[np.int64], groups: NDArray[np.integer], count: int) -> Tiles:
    """Arrange some variables, given each row's group below ``count``; a negative one leaves the row out."""
    variables = variables[np.lexsort((packed.has_gaps[variables], packed.levels[variables]))]
    levels, starts = packed.levels[variables], np.arange(0, len(variables), LANES)
    first_word, rows = _arrange_rows(groups, count)
    everything, words = _as_words(rows >= 0), first_word[-1]
    tile_levels = np.maximum.reduceat(levels, starts)
    gaps = np.logical_or.reduceat(packed.has_gaps[variables], starts)
    first_slot, first_plane = _starts(tile_levels - 1 + gaps), _starts(levels)
    planes, slots = (
        np.empty((first_plane[-1], words), np.uint32),
        new_lanes(first_slot[-1] * words, np.uint32),
    )
    by_slot = slots.reshape(first_slot[-1], words, LANES)
    step = max(1, _CELLS_AT_ONCE // max(1, len(rows)))
    for start in range(0, len(variables), step):
        places = np.arange(start, min(start + step, len(variables)))
        codes, (tile, lane) = packed.codes[variables[places]].take(rows, axis=1), np.divmod(places, LANES)
        for level in range(levels[places].max()):
            has = levels[places] > level
            bits = planes[first_plane[places[has]] + level] = _as_words(codes == level)[has] & everything
            if level:
                by_slot[first_slot[tile[has]] + level - 1, :, lane[has]] = bits
        if (has := gaps[tile]).any():
            by_slot[first_slot[tile[has] + 1] - 1, :, lane[has]] = (
                _as_words(codes[has] == MISSING) & everything
            )
    return Tiles(
        variables, levels, first_plane, planes, first_word, everything, tile_levels, first_slot, slots
    )


def new_prefix(tiles: Tiles, cells: int) -> Prefix:
    """Make room for prefixes with up to this many cells."""
    groups = len(tiles.first_word) - 1
    return Prefix(
        np.empty((cells, len(tiles.everything)), np.uint32),
        np.empty((cells, groups), np.float32),
        new_lanes(groups, np.float32),
        new_lanes(len(tiles.tile_levels), np.float32),
    )


def _starts(sizes: NDArray[np.integer]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def _arrange_rows(groups: NDArray[np.integer], count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each group's first word, and the row at each bit; -1 is padding."""
    counted = np.flatnonzero(groups >= 0)
    counted = counted[np.argsort(groups[counted], kind="stable")]
    sizes = np.bincount(groups[counted], minlength=count)
    first_word = _starts(-(-sizes // _BITS))
    rows = np.full(first_word[-1] * _BITS, -1)
    rows[np.arange(len(counted)) + (first_word * _BITS - _starts(sizes))[groups[counted]]] = counted
    return first_word, rows


def _as_words(bits: NDArray[np.bool_]) -> NDArray[np.uint32]:
    return np.packbits(bits, axis=-1, bitorder="little").view(np.uint32)


@inner_kernel
def split_rows(tiles: Tiles, places: NDArray[np.int64], prefix: Prefix) -> int:
    """Make the candidates at these places the prefix. Return its number of cells."""
    masks, words, cells = prefix.masks, len(tiles.everything), 1
    for word in range(words):
        masks[0, word] = tiles.everything[word]
    for place in places:
        # Level 0 goes last, because it overwrites the masks that the others read.
        for level in range(tiles.levels[place] - 1, -1, -1):
            plane = tiles.planes[tiles.first_plane[place] + level]
            for cell in range(cells):
                split, whole = masks[level * cells + cell], masks[cell]
                for word in range(words):
                    split[word] = whole[word] & plane[word]
        cells *= tiles.levels[place]
    for cell in range(cells):
        mask = masks[cell]
        for group in range(len(tiles.first_word) - 1):
            rows = 0
            for word in range(tiles.first_word[group], tiles.first_word[group + 1]):
                rows += popcount(np.uint64(mask[np.uint64(word)]))
            prefix.totals[cell, group] = rows
    return cells


@inlined_kernel
def count_slot(tiles: Tiles, slot: int, mask: NDArray[np.uint32], group: int) -> Any:
    """For each candidate of a tile, count one group's rows that are in a mask and in one of its slots."""
    rows, first = spread(0), slot * len(tiles.everything)
    start, end = tiles.first_word[np.uint64(group)], tiles.first_word[np.uint64(group + 1)]
    if COUNTS_WORDS:
        for word in range(start, end):
            rows += popcounts(load(tiles.slots, first + word) & mask[np.uint64(word)])
        return as_floats(rows)
    while start < end:  # other processors count bytes, and adding up a word's four is half of the cost
        in_bytes, stop = spread(0), min(start + _WORDS_AT_ONCE, end)
        for word in range(start, stop):
            in_bytes += byte_popcounts(load(tiles.slots, first + word) & mask[np.uint64(word)])
        rows += (in_bytes * 0x01010101) >> 24
        start = stop
    return as_floats(rows)


@inner_kernel
def next_prefix(places: NDArray[np.int64], lowest: int) -> None:
    """Step rising places, none below ``lowest``, to the next combination. The last place moves slowest."""
    position = 0
    while position < len(places) - 1 and places[position] + 1 == places[position + 1]:
        places[position] = lowest + position
        position += 1
    places[position] += 1
