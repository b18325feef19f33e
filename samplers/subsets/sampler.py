"""The sampler behind `AddRemoveStep`: find good subsets once, then let each chain propose from them."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bayesieve.kernels.runtime.clock import Pace, out_of_time, scores_in_time
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.kernels.runtime.scorer import addresses
from bayesieve.models.core.family import Screened
from bayesieve.samplers.chain import Chain, Draws, Sampler, Target
from bayesieve.samplers.subsets.enumeration import (
    enumerate_subsets,
    enumeration_cost,
    plain_screen,
    set_scorer,
    stack_sets,
    subset_count,
    subset_prior,
)
from bayesieve.samplers.subsets.moves import Proposals, run
from bayesieve.samplers.subsets.state import EMPTY_KEY, new_walk, take_stock, variable_key
from bayesieve.samplers.weighted import weighted

MOVES_PER_DRAW = 12
ANNEALING = np.concatenate([np.geomspace(0.02, 1, 40), np.ones(20)])  # the likelihood's exponent, by draw
SEARCH_THIN = 4
MOST_SEARCHES = 48
AGREEING_SEARCHES = 4
MOST_SETS = 4000


class SubsetSampler(Sampler):
    """Add, remove, swap, and jump between the subsets that a screen and annealed searches found."""

    tuning_draws = 100
    thin_in_pymc = 32
    enumeration_cost = staticmethod(enumeration_cost)
    state_count = staticmethod(subset_count)
    enumerate = staticmethod(enumerate_subsets)

    def __init__(self, target: Target, moves: str = "default") -> None:
        super().__init__(target, moves)
        prior = subset_prior(target)
        sets = np.empty((1, 0), np.int64)
        if self.published:
            self.proposals = _proposals(target, sets)._replace(published=True)
            return
        screened = _screen(target)
        self.facts["exhaustive_order"] = screened.order
        if screened.subsample_order > screened.order:
            self.facts |= {
                "subsample_order": screened.subsample_order,
                "subsample_rows": screened.subsample_rows,
            }
        sets = stack_sets([sets, screened.sets, target.beliefs.groups])
        self.proposals = _proposals(target, sets)
        if target.families and screened.order < len(prior.log_size) - 1 and not out_of_time():
            wider = _proposals(target, stack_sets([self.proposals.sets, *self._search(target)]))
            self.proposals = self.proposals if out_of_time() else wider
        if out_of_time():
            self.facts["cut_short"] = 1

    def chain(
        self, target: Target, rng: np.random.Generator, start: NDArray[np.int8], index: int | None
    ) -> Chain:
        chain = SubsetChain(target, self.proposals, rng, start)
        if index is not None and not self.published:
            chain.anneal_in_time(np.append(np.zeros(4), ANNEALING[::2]))  # from the prior, more or less
        return chain

    def _search(self, target: Target) -> list[NDArray[np.int64]]:
        """Anneal again and again, until several runs end in the best mode. Return the subsets visited."""
        prior, scores = subset_prior(target), scores_in_time(set_scorer(target), self.proposals.sets)
        if scores.max() == -np.inf:
            return []
        start, best = prior.start(), self.proposals.sets[scores.argmax()]
        start[best[best >= 0]] = 1
        chain, visited, peaks = SubsetChain(target, self.proposals, np.random.default_rng(0), start), [], []
        for _ in range(MOST_SEARCHES):
            if (draws := chain.anneal_in_time(ANNEALING, SEARCH_THIN)) is None:
                break
            visited.append(_as_sets(draws.indicators[ANNEALING > 0.5] > prior.start()))
            peaks.append(draws.log_posterior.max())
            if np.sum(np.array(peaks) > max(peaks) - 1) >= AGREEING_SEARCHES:
                break
        return visited


class SubsetChain(Chain):
    """It has nothing to adapt, so tuning is burn-in."""

    def __init__(
        self, target: Target, proposals: Proposals, rng: np.random.Generator, start: NDArray[np.int8]
    ) -> None:
        self.proposals, self.rng, self.families = proposals, rng, target.families
        self.scorers = [family.scorer() for family in target.families]
        self.walk = new_walk(addresses(self.scorers), subset_prior(target), target.beliefs, start)

    def tune(self, count: int, progress: float) -> Draws:
        return self.draw(count)

    def draw(self, count: int, thin: int = 1) -> Draws:
        return self.anneal(np.ones(count), thin)

    def anneal(self, heats: NDArray[np.float64], thin: int = 1) -> Draws:
        """Make one draw at each power of the likelihood."""
        indicators, scores = np.zeros((len(heats), len(self.walk.selected)), np.int8), np.empty(len(heats))
        run(self.walk, self.proposals, MOVES_PER_DRAW * thin, heats.copy(), indicators, scores, self.rng)
        return Draws(indicators, scores, {})

    def anneal_in_time(self, heats: NDArray[np.float64], thin: int = 1) -> Draws | None:
        """The same, but None if the time runs out first."""
        pace, done, parts = Pace(), 0, []
        while done < len(heats):
            if out_of_time():
                return None
            with pace.slice(len(heats) - done) as count:
                parts.append(self.anneal(heats[done : done + count], thin)[:2])
            done += count
        indicators, scores = map(np.concatenate, zip(*parts, strict=True))
        return Draws(indicators, scores, {})

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        if target.families != self.families:
            self.families, self.scorers = target.families, [family.scorer() for family in target.families]
            self.walk.memory["key"] = 0
        self.walk = self.walk._replace(
            scorers=addresses(self.scorers), prior=subset_prior(target), beliefs=target.beliefs
        )
        self.walk.selected[:] = indicators
        take_stock(self.walk)


def _screen(target: Target) -> Screened:
    screens = [family.screen(subset_prior(target)) for family in target.families]
    found = [screen for screen in screens if screen is not None]
    if not target.families:
        return Screened(np.empty((0, 0), np.int64), 0)
    if len(found) < len(screens):
        found.append(plain_screen(target))
    furthest = min(max(screen.order, screen.subsample_order) for screen in found)
    rows = min((screen.subsample_rows for screen in found if screen.subsample_rows), default=0)
    order = min(screen.order for screen in found)
    return Screened(stack_sets([screen.sets for screen in found]), order, furthest, rows)


def _proposals(target: Target, sets: NDArray[np.int64]) -> Proposals:
    """Weigh the best of these subsets, and the variables in them."""
    keys = np.empty(len(sets), np.uint64)
    _fill_keys(sets, keys)
    keys, first = np.unique(keys, return_index=True)
    scores, as_given = np.empty(len(keys)), np.argsort(first)  # a screen gives its best first
    scores[as_given] = np.maximum(scores_in_time(set_scorer(target), sets[first[as_given]]), -1e300)
    scores[keys == EMPTY_KEY] = np.maximum(scores[keys == EMPTY_KEY], scores.max() - 10)  # a way out of it
    kept = np.sort(np.argsort(-scores, kind="stable")[:MOST_SETS])
    keys, sets, scores = keys[kept], sets[first[kept]], scores[kept]
    # Flatter than the posterior, so that a chain in a poor subset can leave it for a good one.
    set_weights = 0.6 * softmax(scores) + 0.35 * softmax(scores / 3) + 0.05 / len(scores)
    log_weight = subset_prior(target).log_weight
    in_sets = np.bincount(sets[sets >= 0], np.repeat(set_weights, (sets >= 0).sum(axis=1)), len(log_weight))
    # A variable that is nearly always in is seldom there to be added.
    informed = np.sqrt(in_sets) * (1.05 - in_sets)
    variables = 0.1 / len(log_weight) + 0.3 * softmax(np.maximum(log_weight, -1e300))
    variables += 0.6 * informed / max(informed.sum(), 1e-300)
    return Proposals(weighted(variables), sets, keys, weighted(set_weights), False)


def _as_sets(indicators: NDArray[np.bool_]) -> NDArray[np.int64]:
    sizes = indicators.sum(axis=1)
    sets = np.full((len(indicators), sizes.max()), -1)
    sets[np.arange(sets.shape[1]) < sizes[:, None]] = np.nonzero(indicators)[1]
    return sets


@kernel
def _fill_keys(sets: NDArray[np.int64], keys: NDArray[np.uint64]) -> None:
    for row in range(len(sets)):
        keys[row] = EMPTY_KEY
        for variable in sets[row]:
            if variable >= 0:
                keys[row] ^= variable_key(variable)
