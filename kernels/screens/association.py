"""A cheap stand-in for the score of a subset, computed for 64 subsets at a time.

It is half of Pearson's chi-squared between cells and classes within each stratum, with thin cells shrunk
and a price on each occupied cell, so that it ranks subsets much as their log marginal likelihood does.
Rows in which a member is missing are left out.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import inlined_kernel, kernel
from bayesieve.kernels.screens.sweep import Best, Part, offer, offer_tiles
from bayesieve.kernels.screens.tiles import Prefix, Tiles, count_slot, next_prefix, split_rows
from bayesieve.kernels.vectors.lanes import LANES, above, load, spread, store

SHRINKAGE = 2.0  # rows added to each cell's denominator
PRICE_OF_CELL = 3.0  # for each class but one, in units of chi-squared


class Association(NamedTuple):
    """What the stand-in needs beside the tiles."""

    inverse_share: NDArray[np.float32]  # [group]: of the class in its stratum
    classes: int
    bonus: NDArray[np.float32]  # [tile, lane]: added for each member; minus infinity past the last candidate


@inlined_kernel
def _chi_squared(
    tiles: Tiles,
    tile: int,
    prefix: Prefix,
    cells: int,
    shares: NDArray,
    classes: int,
    levels: int,
    slots: int,
) -> Any:
    total, first_slot = spread(0.0), tiles.first_slot[tile]
    for stratum in range(0, len(shares), classes):
        for cell in range(cells):
            occupied = False
            for label in range(classes):
                in_cell = prefix.totals[cell, np.uint64(stratum + label)]
                store(prefix.counts, label, spread(in_cell))
                occupied |= in_cell > 0
            if not occupied:
                continue
            for slot in range(slots + 1):  # the last turn takes what is left, which is level 0
                rows, squares = spread(0.0), spread(0.0)
                for label in range(classes):
                    count = left = load(prefix.counts, label)
                    if slot < slots:
                        count = count_slot(tiles, first_slot + slot, prefix.masks[cell], stratum + label)
                        store(prefix.counts, label, left - count)
                    rows += count
                    squares += count * count * shares[np.uint64(stratum + label)]
                if slot < levels - 1 or slot == slots:
                    total += (squares - rows * (rows + PRICE_OF_CELL * (classes - 1))) / (rows + SHRINKAGE)
    return total


@kernel
def score_tiles(
    tiles: Tiles, association: Association, places: NDArray[np.int64], first: int, end: int, prefix: Prefix
) -> None:
    """Fill ``prefix.scores`` for the tiles from ``first`` to ``end``, with each member's bonus."""
    shares, classes = association.inverse_share, association.classes
    cells, bonus = split_rows(tiles, places, prefix), 0.0
    for place in places:
        bonus += association.bonus[place // LANES, place % LANES]
    for tile in range(first, end):
        levels, slots = tiles.tile_levels[tile], tiles.first_slot[tile + 1] - tiles.first_slot[tile]
        if classes == 2 and slots == 1:  # the usual case, in which constants unroll the loops
            total = _chi_squared(tiles, tile, prefix, cells, shares, 2, 2, 1)
        else:
            total = _chi_squared(tiles, tile, prefix, cells, shares, classes, levels, slots)
        store(prefix.scores, tile, total * 0.5 + load(association.bonus, tile) + bonus)


@kernel
def scan(
    tiles: Tiles, association: Association, part: Part, places: NDArray[np.int64], prefix: Prefix, best: Best
) -> None:
    """Offer every subset of a part, from the prefix at ``places`` on."""
    while places[-1] < part.end_top:
        end = min(part.end_tile, -(-places[0] // LANES))
        score_tiles(tiles, association, places, part.first_tile, end, prefix)
        offer_tiles(best, prefix.scores, part.first_tile, end, places)
        next_prefix(places, part.first_tile * LANES + 1)


@kernel
def extend(
    tiles: Tiles, association: Association, parents: NDArray[np.int64], prefix: Prefix, found: Best
) -> None:
    """Find the best candidates to add to each parent. Each has an equal share of ``found``."""
    each = len(found.scores) // len(parents)
    first_tile: Any = np.int64(0)  # a literal 0 would compile `score_tiles` a second time
    for parent in range(len(parents)):
        places, first = parents[parent], parent * each
        best = Best(found.scores[first : first + each], found.rows[first : first + each], found.sets)
        score_tiles(tiles, association, places, first_tile, len(prefix.scores), prefix)
        for place in places:
            prefix.scores[place // LANES, place % LANES] = -np.inf
        for tile in range(len(prefix.scores)):
            offer(best, prefix.scores[tile], above(load(prefix.scores, tile), best.scores[0]), tile, places)
