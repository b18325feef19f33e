"""Share out all subsets of one size among threads, in parts that don't depend on how many there are."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import comb

from bayesieve.kernels.counts.packed import popcount
from bayesieve.kernels.runtime.clock import allowed_threads
from bayesieve.kernels.runtime.compiled import inlined_kernel, inner_kernel
from bayesieve.kernels.screens.tiles import Tiles
from bayesieve.kernels.vectors.lanes import LANES, above, load

OPERATIONS_IN_PART = 3e7  # an operation takes about a nanosecond
_BYTES_IN_SPAN = 2**19  # the tiles of one part stay in a core's own cache


class Part(NamedTuple):
    """The subsets whose lowest place is in a span of tiles, and whose highest is in a range."""

    first_tile: int
    end_tile: int
    first_top: int
    end_top: int


class Best(NamedTuple):
    """The highest scores so far, as a heap with the lowest on top, and their subsets."""

    scores: NDArray[np.float32]
    rows: NDArray[np.int64]  # of ``sets``, for each score
    sets: NDArray[np.int64]  # [row, position]: places


def cost_of_tile(tiles: Tiles, cells: float) -> float:
    """The operations that it takes to count and score one tile beside a prefix with this many cells."""
    slots, groups = tiles.first_slot[-1] / len(tiles.tile_levels), len(tiles.first_word) - 1
    return cells * (1.3 * slots * len(tiles.everything) + 3 * (slots + 1) * groups)


def cost_of_sweep(tiles: Tiles, size: int) -> float:
    """The operations that it takes to go through all subsets of this size."""
    count = len(tiles.variables)
    visits = comb(count, size) / LANES + comb(count, size - 1)
    return float(visits * cost_of_tile(tiles, tiles.levels.mean() ** (size - 1)))


def most_cells(tiles: Tiles, size: int) -> int:
    """The number of cells of the largest prefix for subsets of this size."""
    return math.prod(tiles.levels[len(tiles.levels) - size + 1 :].tolist())


def parts_of_sweep(tiles: Tiles, size: int) -> list[Part]:
    """Cut the subsets of two or more candidates into parts of about equal cost."""
    count, tile_count = len(tiles.variables), len(tiles.tile_levels)
    span = max(1, _BYTES_IN_SPAN * tile_count // max(1, tiles.slots.nbytes))
    cost_of_subset, parts = cost_of_sweep(tiles, size) / comb(count, size), []
    for first in range(0, tile_count, span):
        end, tops = min(first + span, tile_count), np.arange(first * LANES + size - 1, count)
        if len(tops):
            work = np.cumsum(comb(tops - first * LANES, size - 1) - comb(tops - end * LANES, size - 1))
            pieces = 2 ** max(0, math.ceil(math.log2(work[-1] * cost_of_subset / OPERATIONS_IN_PART)))
            shares = np.linspace(0, work[-1], min(pieces, len(tops)), endpoint=False)
            cuts = [*np.unique(tops[np.searchsorted(work, shares)]).tolist(), count]
            parts += [Part(first, end, *tops) for tops in itertools.pairwise(cuts)]
    return parts


def first_prefix(part: Part, size: int) -> NDArray[np.int64]:
    """The places at which `next_prefix` starts in a part."""
    return np.append(part.first_tile * LANES + np.arange(1, size - 1), part.first_top)


def in_threads[T, R](work: Callable[[T], R], parts: Sequence[T]) -> Iterator[R]:
    """Do the work on each part, and give the results in order. Closing the iterator drops the rest."""
    threads = min(allowed_threads(), len(parts))
    if threads <= 1:
        yield from map(work, parts)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(work, parts)


def new_best(count: int, size: int) -> Best:
    """Make room for this many subsets."""
    return Best(np.full(count, -np.inf, np.float32), np.arange(count), np.zeros((count, size), np.int64))


def merge_best(earlier: Best, later: Best, count: int) -> Best:
    """The best subsets of two parts, no longer as a heap: the highest first, and of equals the earlier."""
    scores = np.append(earlier.scores, later.scores)
    sets = np.vstack([earlier.sets[earlier.rows], later.sets[later.rows]])
    kept = np.argsort(-scores, kind="stable")[: min(count, np.count_nonzero(scores > -np.inf))]
    return Best(scores[kept], np.arange(len(kept)), sets[kept])


@inner_kernel
def lanes_below(end: int, tile: int) -> np.uint64:
    """A bit for each lane of a tile whose place is below ``end``."""
    count = end - tile * LANES
    return ~np.uint64(0) if count >= LANES else (np.uint64(1) << np.uint64(count)) - np.uint64(1)


@inner_kernel
def offer(best: Best, scores: NDArray[np.float32], lanes: np.uint64, tile: int, places: NDArray) -> None:
    """Take in the subsets in these lanes of a tile, if they beat the worst one kept."""
    while lanes:
        rest = lanes & (lanes - np.uint64(1))
        lane = popcount((lanes ^ rest) - np.uint64(1))
        lanes = rest
        if scores[lane] > best.scores[0]:
            members = best.sets[best.rows[0]]
            members[0] = tile * LANES + lane
            for position in range(len(places)):
                members[position + 1] = places[position]
            _sink(best, scores[lane], best.rows[0])


@inlined_kernel
def offer_tiles(best: Best, scores: NDArray[np.float32], first: int, end: int, places: NDArray) -> None:
    """`offer` a prefix with each candidate of some tiles that lies below it."""
    for tile in range(first, end):
        lanes = above(load(scores, tile), best.scores[0]) & lanes_below(places[0], tile)
        if lanes:
            offer(best, scores[tile], lanes, tile, places)


@inner_kernel
def _sink(best: Best, score: float, row: int) -> None:
    parent, child = 0, 1
    while child < len(best.scores):
        child += best.scores[min(child + 1, len(best.scores) - 1)] < best.scores[child]
        if best.scores[child] >= score:
            break
        best.scores[parent], best.rows[parent] = best.scores[child], best.rows[child]
        parent, child = child, 2 * child + 1
    best.scores[parent], best.rows[parent] = score, row
