"""Search for the subsets that a truth table's posterior favours, also where no single input shows anything.

All subsets up to the size that the budget allows are ranked by a cheap stand-in, the best of each size are
extended to the next, and whatever is kept gets its exact score. The result only feeds proposals.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import MISSING, Packed, Response
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.kernels.screens.association import Association, extend, scan, score_tiles
from bayesieve.kernels.screens.sweep import (
    OPERATIONS_IN_PART,
    Best,
    Part,
    cost_of_sweep,
    cost_of_tile,
    first_prefix,
    in_threads,
    merge_best,
    most_cells,
    new_best,
    parts_of_sweep,
)
from bayesieve.kernels.screens.tiles import Tiles, lay_out, new_prefix
from bayesieve.kernels.vectors.lanes import new_lanes

# Operations, of about a nanosecond each, for all pairs, for all triples, and for each higher order.
USUAL_BUDGETS = (2e11, 4e9, 5e6)
BUDGETS_WHILE_NOTHING_SHOWS = (2e11, 1e10, 2e8)
DECISIVE = 10.0  # log posterior odds over the empty set, from which on something shows
MOST_OPERATIONS = 1e14  # for an order that the user asks for: about a day of one core
BUDGET_OF_EXTENSION = 5e5  # for each size; the first step past the exhaustive search gets more

KEPT = 2048  # subsets of each size
FEWEST_PARENTS = 32
CHILDREN = 3  # of each parent
COST_OF_CHILD = 1000  # to find, keep and score exactly
PARTNERS = 64  # of each size, to join to the best subset
MOST_MASK_WORDS = 2**24


class Search(NamedTuple):
    """The candidates of one screen, laid out."""

    tiles: Tiles
    additions: Association  # its bonus is the prior's log weight
    interactions: Association  # the same, less what each candidate shows alone


class Ranked(NamedTuple):
    """Subsets of one size, as rising variables, the most probable first."""

    sets: NDArray[np.int64]
    scores: NDArray[np.float64]


def screen(
    search: Search, log_posteriors: Callable[[NDArray[np.int64]], NDArray], largest: int, wanted: int | None
) -> tuple[NDArray[np.int64], int]:
    """Search all subsets up to the size ``wanted``, or by budget; go on towards ``largest`` while it pays.

    Returns
    -------
    sets
        ``[set, position]``: rising variables, padded with -1; the most probable set first.
    order
        The size up to which the search was exhaustive.
    """
    tiles, nothing = search.tiles, log_posteriors(np.empty((1, 0), np.int64))[0]
    found: list[Ranked] = []
    sets, order = np.arange(len(tiles.variables))[:, None], 1
    interacting, groups = sets[:0], []
    while len(sets):
        size, members = sets.shape[1], tiles.variables[sets]
        scores = log_posteriors(members)
        ranked = np.argsort(-scores, kind="stable")[:KEPT]
        found.append(Ranked(np.sort(members[ranked], axis=1), scores[ranked]))
        peaks = [scores[0] for _, scores in found]
        if size == largest or size > max(order, 2 + int(np.argmax(peaks))) or out_of_time():
            break
        budgets = USUAL_BUDGETS if max(peaks) > nothing + DECISIVE else BUDGETS_WHILE_NOTHING_SHOWS
        affordable = wanted or highest_order(tiles, size + 1, budgets)
        exhaustive, budget = size == order < affordable, BUDGET_OF_EXTENSION
        if size == order and not exhaustive:
            budget = 4 * budget + cost_of_sweep(tiles, size) / 10
        children = _children(search, sets[ranked], interacting, budget)
        interacting, whole = best_of_size(search, size + 1) if exhaustive else (children[:0], False)
        sets, order = _distinct(np.vstack([interacting, children])), order + whole
        groups.append(tiles.variables[interacting])
    joined = None
    while (best := max(found, key=lambda ranked: ranked.scores[0])) is not joined:
        found += _unions(best.sets[0], groups, log_posteriors, largest)
        joined = best
    return _most_probable(found), order


def prepare(
    packed: Packed, response: Response, log_weight: NDArray[np.float64], forced: NDArray[np.int64]
) -> Search | None:
    """Lay out the variables that have a weight. None if there are none, or nothing is left to explain."""
    candidates = np.flatnonzero(np.isfinite(log_weight) & (packed.levels > 1))
    groups, totals = _groups(packed, response, forced)
    if not len(candidates) or not len(totals):
        return None
    tiles = lay_out(packed, candidates, groups, totals.size)
    inverse_share = (totals.sum(axis=1, keepdims=True) / np.maximum(totals, 1)).astype(np.float32).ravel()
    none, additions, interactions = (new_lanes(len(tiles.tile_levels), np.float32) for _ in range(3))
    plain, alone = Association(inverse_share, response.classes, none), new_prefix(tiles, 1)
    score_tiles(tiles, plain, np.empty(0, np.int64), 0, len(none), alone)
    additions[:] = -np.inf
    additions.flat[: len(candidates)] = log_weight[tiles.variables] - log_weight[candidates].max()
    # Otherwise one strong input fills the list, in the company of any others.
    interactions[:] = additions - np.maximum(alone.scores, 0)
    return Search(tiles, plain._replace(bonus=additions), plain._replace(bonus=interactions))


def highest_order(tiles: Tiles, largest: int, budgets: Sequence[float] = (MOST_OPERATIONS,)) -> int:
    """The size, at most ``largest``, up to which all subsets can be searched. The last budget repeats."""
    for size in range(2, largest + 1):
        budget, masks = budgets[: size - 1][-1], most_cells(tiles, size) * len(tiles.everything)
        if cost_of_sweep(tiles, size) > budget or masks > MOST_MASK_WORDS:
            return size - 1
    return largest


def best_of_size(search: Search, size: int) -> tuple[NDArray[np.int64], bool]:
    """The places of the subsets of one size that interact most, and whether there was time to look at all."""
    tiles, parts = search.tiles, parts_of_sweep(search.tiles, size)

    def scan_part(part: Part) -> Best:
        best, prefix = new_best(KEPT, size), new_prefix(tiles, most_cells(tiles, size))
        scan(tiles, search.interactions, part, first_prefix(part, size), prefix, best)
        return best

    kept = new_best(0, size)
    for done, best in enumerate(in_threads(scan_part, parts), start=1):
        kept = merge_best(kept, best, KEPT)
        if done < len(parts) and out_of_time():
            return kept.sets, False
    return kept.sets, True


def _groups(packed: Packed, response: Response, forced: NDArray[np.int64]) -> tuple[NDArray, NDArray]:
    """Split the strata by the forced variables. Give each row's group, and totals ``[stratum, class]``."""
    rows = np.flatnonzero((response.groups >= 0) & (packed.codes[forced] != MISSING).all(axis=0))
    strata, labels = np.divmod(response.groups[rows].astype(np.int64), response.classes)
    for variable in forced:
        _, strata = np.unique(strata * MISSING + packed.codes[variable, rows], return_inverse=True)
    totals = np.zeros((strata.max(initial=0) + 1, response.classes), np.int64)
    np.add.at(totals, (strata, labels), 1)
    mixed = np.count_nonzero(totals, axis=1) > 1
    groups = np.full(len(response.groups), -1)
    groups[rows] = np.where(mixed[strata], (np.cumsum(mixed) - 1)[strata] * response.classes + labels, -1)
    return groups, totals[mixed]


def _children(search: Search, probable: NDArray, interacting: NDArray, budget: float) -> NDArray[np.int64]:
    """Extend as many of the best subsets of either kind as the budget allows."""
    tiles = search.tiles
    turns = np.argsort(np.append(np.arange(len(probable)), np.arange(len(interacting))), kind="stable")
    parents = _distinct(np.vstack([probable, interacting])[turns])
    cells = tiles.levels[parents].prod(axis=1, dtype=float)
    small = cells * len(tiles.everything) <= MOST_MASK_WORDS
    parents, cells = parents[small], cells[small]
    spent = np.cumsum(cost_of_tile(tiles, cells) * (len(tiles.tile_levels) + 1) + COST_OF_CHILD * CHILDREN)
    count = min(len(parents), max(FEWEST_PARENTS, int(np.searchsorted(spent, budget))))
    size = probable.shape[1] + 1
    if not count:
        return np.empty((0, size), np.int64)

    def extend_some(some: NDArray[np.int64]) -> NDArray[np.int64]:
        found = new_best(CHILDREN * len(some), size)
        extend(tiles, search.additions, some, new_prefix(tiles, int(cells[:count].max())), found)
        return found.sets[found.rows[found.scores > -np.inf]]

    pieces = np.array_split(parents[:count], min(count, math.ceil(spent[count - 1] / OPERATIONS_IN_PART)))
    return np.vstack(list(in_threads(extend_some, pieces)))


def _unions(
    best: NDArray[np.int64], groups: list[NDArray[np.int64]], log_posteriors: Callable, largest: int
) -> list[Ranked]:
    """Join the best subset to the strongest interactions outside it.

    An outcome may have two mechanisms, of which neither can be reached one variable at a time.
    """
    found = []
    for sets in groups:
        outside = sets[~np.isin(sets, best).any(axis=1)][:PARTNERS]
        if len(outside) and len(best) + sets.shape[1] <= largest:
            unions = np.sort(np.hstack([np.tile(best, (len(outside), 1)), outside]), axis=1)
            scores = log_posteriors(unions)
            ranked = np.argsort(-scores, kind="stable")
            found.append(Ranked(unions[ranked], scores[ranked]))
    return found


def _distinct(sets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Drop each subset that repeats an earlier one, going by a 64-bit hash."""
    sets = np.sort(sets, axis=1)
    keys = sets @ np.random.default_rng(0).integers(2**63, size=sets.shape[1])
    return sets[np.sort(np.unique(keys, return_index=True)[1])]


def _most_probable(found: list[Ranked]) -> NDArray[np.int64]:
    """The best subsets of all sizes, with a few of each size in case other terms of the model prefer it."""
    width = max(sets.shape[1] for sets, _ in found)
    sets = np.vstack([np.pad(s, ((0, 0), (0, width - s.shape[1])), constant_values=-1) for s, _ in found])
    ranked = np.argsort(-np.concatenate([scores for _, scores in found]), kind="stable")
    leading = np.concatenate([np.arange(len(scores)) < FEWEST_PARENTS for _, scores in found])
    return sets[ranked[(np.arange(len(ranked)) < KEPT) | leading[ranked]]]
