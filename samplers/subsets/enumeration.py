"""Score every subset, a block at a time: the exact posterior, and a screen that suits any likelihood."""

from collections.abc import Callable, Iterator
from itertools import accumulate, islice, takewhile
from math import ceil, comb

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.clock import out_of_time, scores_in_time
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.kernels.runtime.scorer import addresses, total_score
from bayesieve.models.core.family import Screened
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.samplers.acceptance import Beliefs, log_belief
from bayesieve.samplers.chain import Draws, Exact, Target

BLOCK = 2**16
SCREEN_BUDGET = 3e8  # operations
SETS_KEPT_BY_SIZE = 1000
FEWEST_ROWS = 100  # of a subsample; with fewer, a score costs hardly less


def score_cost(target: Target, size: int, share_of_rows: float = 1.0) -> float:
    """Roughly the operations, of a nanosecond each, that scoring one subset of this size takes."""
    rows = share_of_rows * sum(len(family.observed) for family in target.families)
    return 60 + 700 * len(target.beliefs.scorers) + min(2.0 ** min(size, 20) * (8 + rows / 64), 6 * rows)


def subset_counts(prior: SubsetPrior) -> Iterator[int]:
    """The number of allowed subsets of each size."""
    candidates = int(np.isfinite(prior.log_weight).sum())
    return (comb(candidates, size) for size in range(min(len(prior.log_size), candidates + 1)))


def subset_count(target: Target) -> float:
    """The number of allowed subsets, or infinity if it is beyond counting."""
    totals = accumulate(subset_counts(subset_prior(target)))
    counted = list(takewhile(lambda total: total < 1e100, totals))
    return float(counted[-1]) if next(totals, None) is None else np.inf


def enumeration_cost(target: Target) -> float:
    """The operations that `enumerate_subsets` takes."""
    if subset_count(target) == np.inf:
        return np.inf
    return sum(
        count * score_cost(target, size) for size, count in enumerate(subset_counts(subset_prior(target)))
    )


def subset_prior(target: Target) -> SubsetPrior:
    """The prior of a target over subsets."""
    assert isinstance(target.prior, SubsetPrior)
    return target.prior


def set_scorer(target: Target) -> Callable[[NDArray[np.int64]], NDArray[np.float64]]:
    """A function that scores subsets, given without their forced variables as rows padded with -1."""
    prior, scorers = subset_prior(target), [family.scorer() for family in target.families]

    def score(sets: NDArray[np.int64]) -> NDArray[np.float64]:
        scores, members = (
            np.empty(len(sets)),
            np.concatenate([prior.forced, np.empty(sets.shape[1], np.int64)]),
        )
        _score_sets(addresses(scorers), prior, target.beliefs, sets, prior.start(), members, scores)
        return scores

    return score


def log_posteriors(target: Target, sets: NDArray[np.int64]) -> NDArray[np.float64]:
    """One call of `set_scorer`."""
    return set_scorer(target)(sets)


def subsets_of_size(prior: SubsetPrior, size: int) -> Iterator[NDArray[np.int64]]:
    """All subsets of the candidates with this many members, in blocks."""
    candidates, positions = np.flatnonzero(np.isfinite(prior.log_weight)), np.arange(size)
    total = comb(len(candidates), size)
    for first in range(0, total, BLOCK):
        sets = np.empty((min(BLOCK, total - first), size), np.int64)
        _next_combinations(candidates, positions, sets)
        yield sets


def enumerate_subsets(target: Target, draws: int, rng: np.random.Generator) -> Exact:
    """Sum over every subset, and draw from them in the same pass. TimeoutError if the time runs out."""
    prior, score = subset_prior(target), set_scorer(target)
    inclusion, log_total = np.zeros(len(prior.log_weight)), -np.inf
    indicators, drawn_scores = np.zeros((draws, len(inclusion)), np.int8), np.empty(draws)
    for size, _ in enumerate(subset_counts(prior)):
        for sets in subsets_of_size(prior, size):
            scores = scores_in_time(score, sets)
            if out_of_time():
                raise TimeoutError
            if (best := scores.max()) == -np.inf:
                continue
            weights = np.exp(scores - best)
            log_block = best + np.log(weights.sum())
            log_total, weights = np.logaddexp(log_total, log_block), weights / weights.sum()
            share = np.exp(log_block - log_total)
            in_block = np.bincount(sets.ravel(), np.repeat(weights, size), len(inclusion))
            inclusion = (1 - share) * inclusion + share * in_block
            replaced = np.flatnonzero(rng.random(draws) < share)
            chosen = rng.choice(len(sets), len(replaced), p=weights)
            indicators[replaced] = 0
            indicators[replaced[:, None], sets[chosen]], drawn_scores[replaced] = 1, scores[chosen]
    inclusion[prior.forced] = indicators[:, prior.forced] = 1
    nothing = score(np.empty((1, 0), np.int64))[0]
    return Exact(np.minimum(inclusion, 1.0), Draws(indicators, drawn_scores, {}), float(log_total - nothing))


def plain_screen(target: Target) -> Screened:
    """Keep the best subsets of each size, for as many sizes as the budget allows, and at least size 1.

    A size that is too costly on all rows is searched on as many as the budget allows.
    """
    prior, kept, cost = subset_prior(target), [np.empty((1, 0), np.int64)], 0.0
    found, rows = Screened(kept[0], 0), max(len(family.observed) for family in target.families)
    searched, score = rows, set_scorer(target)
    for size, count in islice(enumerate(subset_counts(prior)), 1, None):
        while size > 1 and cost + count * score_cost(target, size, searched / rows) > SCREEN_BUDGET:
            if (searched := searched * 3 // 4) < FEWEST_ROWS:
                return found._replace(sets=stack_sets(kept))
        cost += count * score_cost(target, size, searched / rows)
        best = _best_of_size(
            prior, size, score if searched == rows else set_scorer(_on_rows(target, searched / rows))
        )
        kept.append(best)
        if out_of_time():
            break
        if searched == rows:
            found = found._replace(order=size)
        else:
            found = found._replace(subsample_order=size, subsample_rows=searched)
    return found._replace(sets=stack_sets(kept))


def _best_of_size(prior: SubsetPrior, size: int, score: Callable) -> NDArray[np.int64]:
    best, best_scores = np.empty((0, size), np.int64), np.empty(0)
    for sets in subsets_of_size(prior, size):
        best, best_scores = np.vstack([best, sets]), np.append(best_scores, scores_in_time(score, sets))
        order = np.argsort(-best_scores, kind="stable")[:SETS_KEPT_BY_SIZE]
        best, best_scores = best[order], best_scores[order]
        if out_of_time():
            break
    return best


def _on_rows(target: Target, share: float) -> Target:
    """The target on a share of each family's rows, the same whatever the seed."""
    rng, families = np.random.default_rng(0), []
    for family in target.families:
        rows = len(family.observed)
        families.append(family.take(np.sort(rng.choice(rows, ceil(share * rows), replace=False))))
    return target._replace(families=tuple(families))


def stack_sets(blocks: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    """Join lists of subsets, padding them with -1 to one width."""
    sets = np.full((sum(map(len, blocks)), max(block.shape[1] for block in blocks)), -1)
    first = 0
    for block in blocks:
        sets[first : first + len(block), : block.shape[1]] = block
        first += len(block)
    return sets


@kernel
def _next_combinations(
    items: NDArray[np.int64], positions: NDArray[np.int64], sets: NDArray[np.int64]
) -> None:
    """Fill the rows in lexicographic order from ``positions``, and leave those at the next combination."""
    size = len(positions)
    for row in sets:
        for place in range(size):
            row[place] = items[positions[place]]
        moving = size - 1
        while moving >= 0 and positions[moving] == len(items) - size + moving:
            moving -= 1
        if moving >= 0:
            positions[moving] += 1
            for place in range(moving + 1, size):
                positions[place] = positions[place - 1] + 1


@kernel
def _score_sets(
    scorers: NDArray[np.int64],
    prior: SubsetPrior,
    beliefs: Beliefs,
    sets: NDArray[np.int64],
    selected: NDArray[np.int8],
    members: NDArray[np.int64],
    scores: NDArray[np.float64],
) -> None:
    forced = len(prior.forced)
    for row in range(len(sets)):
        size, score = 0, 0.0
        for variable in sets[row]:
            if variable >= 0:
                members[forced + size] = variable
                size, score = size + 1, score + prior.log_weight[variable]
        if size >= len(prior.log_size) or score == -np.inf:
            scores[row] = -np.inf
            continue
        for variable in members[forced : forced + size]:
            selected[variable] = 1
        score += prior.log_size[size] + log_belief(beliefs, selected)
        scores[row] = score + total_score(scorers, members[: forced + size]) if score > -np.inf else -np.inf
        for variable in members[forced : forced + size]:
            selected[variable] = 0
