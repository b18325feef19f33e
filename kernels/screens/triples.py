"""The stand-in of `association` for two classes and triples of two-level candidates, with less counting.

With two classes, a cell's chi-squared needs only its rows and its *excess*: its members of class 1 beyond the
stratum's share, in standard deviations of one row. Both add up over rows. So we tabulate them for all pairs,
count the one cell of a triple in which all three are 1, and find the other seven by subtraction.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import as_int, inlined_kernel, inner_kernel, kernel
from bayesieve.kernels.screens.association import PRICE_OF_CELL, SHRINKAGE, Association
from bayesieve.kernels.screens.sweep import Best, Part, offer_tiles
from bayesieve.kernels.screens.tiles import Prefix, Tiles, count_slot, next_prefix
from bayesieve.kernels.vectors.lanes import (
    LANES,
    QUARTERS,
    load,
    load_quarter,
    multiply_add,
    new_lanes,
    spread_quarter,
    store,
    store_quarter,
)

FEWEST_CANDIDATES = 150  # fewer take milliseconds either way, which isn't worth compiling for
MOST_BYTES = 2**26


class Pairs(NamedTuple):
    """The rows and the excess where two candidates are both 1, and where each one is."""

    covered: int  # the places below this are tabulated
    both: NDArray[np.float32]  # [place, stratum, rows or excess, tile, lane], up to the place's own tile
    alone: NDArray[np.float32]  # [stratum, rows or excess, tile, lane]
    rows: NDArray[np.float32]  # [stratum]
    excess: NDArray[np.float32]  # [stratum, class]: of one row


def tabulate_pairs(tiles: Tiles, association: Association) -> Pairs | None:
    """Cover the leading tiles whose candidates have two levels and no gaps. None if they are too few."""
    if association.classes != 2:
        return None
    inverse_share, is_plain = association.inverse_share.reshape(-1, 2), np.diff(tiles.first_slot) == 1
    strata = len(inverse_share)
    width = min(int(is_plain.cumprod().sum()), math.isqrt(MOST_BYTES // (8 * strata)) // LANES)
    if (covered := min(width * LANES, len(tiles.variables))) < FEWEST_CANDIDATES:
        return None
    rows = np.add.reduceat(np.bitwise_count(tiles.everything), tiles.first_word[:-1:2], dtype=np.float32)
    excess = np.sqrt(inverse_share / inverse_share[:, ::-1]) * np.array([-1, 1], np.float32)
    sums = new_lanes((covered + 1) * strata * 2 * width, np.float32).reshape(-1, strata, 2, width, LANES)
    _fill(tiles, excess, sums)
    return Pairs(covered, sums[:-1], sums[-1], rows, excess)


def new_counts(pairs: Pairs) -> NDArray[np.float32]:
    """``[class, tile, lane]``: room for `scan_triples`. Each thread needs its own."""
    return new_lanes(2 * pairs.alone.shape[2], np.float32).reshape(2, -1, LANES)


@kernel
def _fill(tiles: Tiles, excess: NDArray[np.float32], sums: NDArray[np.float32]) -> None:
    for place in range(len(sums)):
        mask = tiles.planes[2 * place + 1] if place < len(sums) - 1 else tiles.everything
        end = min(place // LANES + 1, sums.shape[3])
        for stratum in range(len(excess)):
            own = sums[place, stratum]
            _count(tiles, mask, stratum, as_int(0), end, own)
            for at in range(QUARTERS * end):
                of_rows, of_excess = _rows_and_excess(own, at, excess[stratum, 0], excess[stratum, 1])
                store_quarter(own[0], at, of_rows)
                store_quarter(own[1], at, of_excess)


@inner_kernel
def _count(tiles: Tiles, mask: NDArray, stratum: int, first: int, end: int, counts: NDArray) -> None:
    """Count each class where a mask and each candidate of some tiles are 1. A covered tile has one slot."""
    for label in range(2):
        for tile in range(first, end):
            store(counts[label], tile, count_slot(tiles, tile, mask, 2 * stratum + label))


@inlined_kernel
def _rows_and_excess(counts: NDArray, at: int, of_zero: float, of_one: float) -> tuple[Any, Any]:
    zeros, ones = load_quarter(counts[0], at), load_quarter(counts[1], at)
    return zeros + ones, multiply_add(zeros, of_zero, ones * of_one)


@inlined_kernel
def _cells(both: Any, first: Any, second: Any, whole: Any) -> tuple[Any, Any, Any, Any]:
    """A sum over each cell of two variables, from the sums where both, the first and the second are 1."""
    second_only = second - both
    return both, first - both, second_only, whole - first - second_only


@inlined_kernel
def _cells_at(both: Any, first: NDArray, second: NDArray, alone: NDArray, at: int) -> Any:
    return _cells(both, load_quarter(first, at), load_quarter(second, at), load_quarter(alone, at))


@inlined_kernel
def _halves(rows: Any, excess: Any, all_rows: float, all_excess: float) -> Any:
    """The terms of the two cells that a candidate splits one into, each plus `PRICE_OF_CELL`."""
    shrunk, other_shrunk = rows + SHRINKAGE, spread_quarter(all_rows + np.float32(SHRINKAGE)) - rows
    other_excess, constant = excess - all_excess, PRICE_OF_CELL * SHRINKAGE
    own, other = multiply_add(excess, excess, constant), multiply_add(other_excess, other_excess, constant)
    return multiply_add(own, other_shrunk, other * shrunk) / (
        shrunk * other_shrunk
    )  # one division for the two


@inlined_kernel
def _add_stratum(
    pairs: Pairs, places: NDArray, stratum: int, counts: NDArray, first: int, end: int, scores: NDArray
) -> None:
    """Add one stratum's terms to the scores of some tiles."""
    lower, upper, alone = pairs.both[places[0], stratum], pairs.both[places[1], stratum], pairs.alone[stratum]
    (low, lane), (high, top) = divmod(places[0], LANES), divmod(places[1], LANES)
    all_rows = _cells(upper[0, low, lane], alone[0, low, lane], alone[0, high, top], pairs.rows[stratum])
    all_excess = _cells(upper[1, low, lane], alone[1, low, lane], alone[1, high, top], np.float32(0))
    of_zero, of_one = pairs.excess[stratum, 0], pairs.excess[stratum, 1]
    for at in range(QUARTERS * first, min(QUARTERS * end, -(-places[0] * QUARTERS // LANES))):
        rows, excess = _rows_and_excess(counts, at, of_zero, of_one)
        in_cells = _cells_at(rows, lower[0], upper[0], alone[0], at)
        beyond = _cells_at(excess, lower[1], upper[1], alone[1], at)
        total = _halves(in_cells[0], beyond[0], all_rows[0], all_excess[0])
        total += _halves(in_cells[1], beyond[1], all_rows[1], all_excess[1])
        total += _halves(in_cells[2], beyond[2], all_rows[2], all_excess[2])
        total += _halves(in_cells[3], beyond[3], all_rows[3], all_excess[3])
        store_quarter(scores, at, multiply_add(total, 0.5, load_quarter(scores, at)))


@kernel
def scan_triples(
    tiles: Tiles,
    association: Association,
    pairs: Pairs,
    part: Part,
    places: NDArray[np.int64],
    prefix: Prefix,
    counts: NDArray[np.float32],
    best: Best,
) -> None:
    """As `scan`, but it stops at the first prefix that the pairs don't cover, which stays in ``places``."""
    mask, price = prefix.masks[0], 4 * PRICE_OF_CELL * len(pairs.rows)  # half of that of eight cells
    while places[1] < min(part.end_top, pairs.covered):
        end, bonus = min(part.end_tile, -(-places[0] // LANES)), -price
        lower, upper = tiles.planes[2 * places[0] + 1], tiles.planes[2 * places[1] + 1]
        for word in range(len(mask)):
            mask[word] = lower[word] & upper[word]
        for place in places:
            bonus += association.bonus[place // LANES, place % LANES]
        for tile in range(part.first_tile, end):
            store(prefix.scores, tile, load(association.bonus, tile) + bonus)
        for stratum in range(len(pairs.rows)):
            _count(tiles, mask, stratum, part.first_tile, end, counts)
            _add_stratum(pairs, places, stratum, counts, part.first_tile, end, prefix.scores)
        offer_tiles(best, prefix.scores, part.first_tile, end, places)
        next_prefix(places, part.first_tile * LANES + 1)
