"""Search for the subsets that a truth table's posterior favours, also where no single input shows anything.

All subsets up to the size that the budget allows are ranked by a cheap stand-in, the best of each size are
extended to the next, and whatever is kept gets its exact score. The result only feeds proposals.

A size that is too costly on all rows is ranked on as many as the budget allows, so that more rows never lose
what fewer would find.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import MISSING, Packed, Response
from bayesieve.kernels.runtime.clock import out_of_time, scores_in_time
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
from bayesieve.kernels.screens.triples import new_counts, scan_triples, tabulate_pairs
from bayesieve.kernels.vectors.lanes import new_lanes

# Operations, of about a nanosecond each, for all pairs, for all triples, and for each higher order.
USUAL_BUDGETS = (2e11, 4e9, 5e6)
BUDGETS_WHILE_NOTHING_SHOWS = (2e11, 1e10, 2e8)
DECISIVE = 10.0  # log posterior odds over the empty set, from which on something shows
DECISIVE_PER_ROW = 0.1  # so that a weak effect, which only many rows reveal, doesn't shorten the search
SECOND_LOOK = 5  # times the budget, for a search on all rows after a part of them showed nothing
MOST_OPERATIONS = 1e14  # for an order that the user asks for: about a day of one core
BUDGET_OF_EXTENSION = 5e5  # for each size; the first step past the exhaustive search gets more

KEPT = 2048  # subsets of each size
FEWEST_PARENTS = 32
CHILDREN = 3  # of each parent
COST_OF_CHILD = 1000  # to find, keep and score exactly
PARTNERS = 64  # of each size, to join to the best subset
MOST_MASK_WORDS = 2**24
ROWS_IN_WORD = 32


class Search(NamedTuple):
    """The candidates of one screen, laid out."""

    tiles: Tiles
    additions: Association  # its bonus is the prior's log weight
    interactions: Association  # the same, less what each candidate shows alone
    packed: Packed
    log_weight: NDArray[np.float64]
    groups: NDArray[np.int64]  # [row]: ``stratum * classes + class``, or -1 if the row doesn't count


class Reach(NamedTuple):
    """The sizes up to which every subset was ranked: on all rows, and on at least so many of them."""

    order: int = 1
    subsample_order: int = 0
    subsample_rows: int = 0


class Ranked(NamedTuple):
    """Subsets of one size, as rising variables, the most probable first."""

    sets: NDArray[np.int64]
    scores: NDArray[np.float64]


def screen(
    search: Search, log_posteriors: Callable[[NDArray[np.int64]], NDArray], largest: int, wanted: int | None
) -> tuple[NDArray[np.int64], Reach]:
    """Search all subsets up to the size ``wanted``, or by budget; go on towards ``largest`` while it pays.

    Returns
    -------
    sets
        ``[set, position]``: rising variables, padded with -1; the most probable set first.
    reach
        How far the search was exhaustive.
    """
    log_posteriors = partial(scores_in_time, log_posteriors)
    tiles, nothing = search.tiles, log_posteriors(np.empty((1, 0), np.int64))[0]
    decisive = nothing + max(DECISIVE, DECISIVE_PER_ROW * np.count_nonzero(search.groups >= 0))
    found: list[Ranked] = []
    sets, reach = np.arange(len(tiles.variables))[:, None], Reach()
    interacting, groups = sets[:0], []
    while len(sets):
        size, members = sets.shape[1], tiles.variables[sets]
        scores = log_posteriors(members)
        ranked = np.argsort(-scores, kind="stable")[:KEPT]
        found.append(Ranked(np.sort(members[ranked], axis=1), scores[ranked]))
        peaks, order = [scores[0] for _, scores in found], max(reach.order, reach.subsample_order)
        if size == largest or size > max(order, 2 + int(np.argmax(peaks))) or out_of_time():
            break
        budgets = USUAL_BUDGETS if max(peaks) > decisive else BUDGETS_WHILE_NOTHING_SHOWS
        allowed = budgets[:size][-1] if not wanted else MOST_OPERATIONS * (size < wanted)
        part = on_affordable_rows(search, size + 1, allowed) if size == order else None
        budget = BUDGET_OF_EXTENSION
        if size == order and not part:
            budget = 4 * budget + min(cost_of_sweep(tiles, size), budgets[: max(size - 1, 1)][-1]) / 10
        children = _children(search, sets[ranked], interacting, budget)
        interacting, whole = best_of_size(part, size + 1) if part else (children[:0], False)
        if whole and part is not search and _is_affordable(tiles, size + 1, SECOND_LOOK * allowed):
            peak = log_posteriors(tiles.variables[interacting]).max(initial=max(peaks))
            if peak <= nothing + DECISIVE and reach.order == size:
                on_all, whole_on_all = best_of_size(search, size + 1)
                interacting, part = (on_all, search) if whole_on_all else (interacting, part)
        if whole and part:
            reach = _further(reach, size + 1, part, part is search)
        sets = _distinct(np.vstack([interacting, children]))
        groups.append(tiles.variables[interacting])
    joined = None
    while (best := max(found, key=lambda ranked: ranked.scores[0])) is not joined:
        found += _unions(best.sets[0], groups, log_posteriors, largest)
        joined = best
    return _most_probable(found), reach


def prepare(
    packed: Packed, response: Response, log_weight: NDArray[np.float64], forced: NDArray[np.int64]
) -> Search | None:
    """Lay out the variables that have a weight. None if there are none, or nothing is left to explain."""
    candidates = np.flatnonzero(np.isfinite(log_weight) & (packed.levels > 1))
    groups = _groups(packed, response, forced)
    if not len(candidates) or groups.max(initial=-1) < 0:
        return None
    return _laid_out(packed, candidates, log_weight, groups, response.classes)


def on_affordable_rows(search: Search, size: int, budget: float) -> Search | None:
    """The search on as many rows as the budget allows for subsets of this size. None if that is too few.

    It keeps the same number of each class in each stratum, or all that there are, since rare rows say most.
    """
    tiles = search.tiles
    if _is_affordable(tiles, size, budget):
        return search
    words = np.diff(tiles.first_word)

    def is_too_many(most: int) -> bool:
        fewer = tiles._replace(everything=tiles.everything[: np.minimum(words, most).sum()])
        return not _is_affordable(fewer, size, budget)

    if not (most_words := bisect.bisect(range(1, words.max()), False, key=is_too_many)):
        return None
    shuffled = np.random.default_rng(0).permutation(len(search.groups))
    rows = shuffled[np.argsort(search.groups[shuffled], kind="stable")]
    place_in_group = np.arange(len(rows)) - np.searchsorted(search.groups[rows], search.groups[rows])
    groups = search.groups.copy()
    groups[rows[place_in_group >= most_words * ROWS_IN_WORD]] = -1
    return _laid_out(search.packed, tiles.variables, search.log_weight, groups, search.additions.classes)


def _laid_out(
    packed: Packed,
    candidates: NDArray[np.int64],
    log_weight: NDArray,
    groups: NDArray[np.int64],
    classes: int,
) -> Search:
    totals = np.bincount(groups[groups >= 0], minlength=(groups.max() // classes + 1) * classes).reshape(
        -1, classes
    )
    tiles = lay_out(packed, candidates, groups, totals.size)
    inverse_share = (totals.sum(axis=1, keepdims=True) / np.maximum(totals, 1)).astype(np.float32).ravel()
    none, additions, interactions = (new_lanes(len(tiles.tile_levels), np.float32) for _ in range(3))
    plain, alone = Association(inverse_share, classes, none), new_prefix(tiles, 1)
    score_tiles(tiles, plain, np.empty(0, np.int64), 0, len(none), alone)
    additions[:] = -np.inf
    additions.flat[: len(candidates)] = log_weight[tiles.variables] - log_weight[candidates].max()
    # Otherwise one strong input fills the list, in the company of any others.
    interactions[:] = additions - np.maximum(alone.scores, 0)
    return Search(
        tiles, plain._replace(bonus=additions), plain._replace(bonus=interactions), packed, log_weight, groups
    )


def highest_order(tiles: Tiles, largest: int, budgets: Sequence[float] = (MOST_OPERATIONS,)) -> int:
    """The size, at most ``largest``, up to which all subsets can be searched. The last budget repeats."""
    for size in range(2, largest + 1):
        if not _is_affordable(tiles, size, budgets[: size - 1][-1]):
            return size - 1
    return largest


def _is_affordable(tiles: Tiles, size: int, budget: float) -> bool:
    masks = most_cells(tiles, size) * len(tiles.everything)
    return cost_of_sweep(tiles, size) <= budget and masks <= MOST_MASK_WORDS


def _further(reach: Reach, size: int, searched: Search, on_all_rows: bool) -> Reach:
    if on_all_rows and reach.order == size - 1:
        return reach._replace(order=size)
    rows = int(np.count_nonzero(searched.groups >= 0))
    return reach._replace(subsample_order=size, subsample_rows=min(rows, reach.subsample_rows or rows))


def best_of_size(search: Search, size: int) -> tuple[NDArray[np.int64], bool]:
    """The places of the subsets of one size that interact most, and whether there was time to look at all."""
    tiles, parts = search.tiles, parts_of_sweep(search.tiles, size)
    pairs = tabulate_pairs(tiles, search.interactions) if size == 3 else None

    def scan_part(part: Part) -> Best:
        best, prefix = new_best(KEPT, size), new_prefix(tiles, most_cells(tiles, size))
        places = first_prefix(part, size)
        if pairs is not None:
            scan_triples(tiles, search.interactions, pairs, part, places, prefix, new_counts(pairs), best)
        scan(tiles, search.interactions, part, places, prefix, best)
        return best

    kept = new_best(0, size)
    for done, best in enumerate(in_threads(scan_part, parts), start=1):
        kept = merge_best(kept, best, KEPT)
        if done < len(parts) and out_of_time():
            return kept.sets, False
    return kept.sets, True


def _groups(packed: Packed, response: Response, forced: NDArray[np.int64]) -> NDArray[np.int64]:
    """Split the strata by the forced variables, and give each row's group. A pure stratum says nothing."""
    rows = np.flatnonzero((response.groups >= 0) & (packed.codes[forced] != MISSING).all(axis=0))
    strata, labels = np.divmod(response.groups[rows].astype(np.int64), response.classes)
    for variable in forced:
        _, strata = np.unique(strata * MISSING + packed.codes[variable, rows], return_inverse=True)
    totals = np.zeros((strata.max(initial=0) + 1, response.classes), np.int64)
    np.add.at(totals, (strata, labels), 1)
    mixed = np.count_nonzero(totals, axis=1) > 1
    groups = np.full(len(response.groups), -1)
    groups[rows] = np.where(mixed[strata], (np.cumsum(mixed) - 1)[strata] * response.classes + labels, -1)
    return groups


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
