"""Moves between subsets of a probit. Each works given the utilities, or on the Laplace score."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.logic.compiled import kernel
from bayesieve.models.subset_prior import SubsetPrior
from bayesieve.samplers.acceptance import Beliefs, confirmed, promising
from bayesieve.samplers.probit_basis import Basis, delete, insert, reinsert
from bayesieve.samplers.probit_laplace import Laplace, fit
from bayesieve.samplers.probit_screen import Screen, gain, screen_at_mode, screen_given_utilities
from bayesieve.samplers.probit_utilities import Utilities, score_given_utilities
from bayesieve.samplers.weighted import Weighted, uniform_below

NOTHING = -1  # the choice to add no variable


class State(NamedTuple):
    """One chain. The basis holds the fixed terms, then the forced variables, then the free ones."""

    columns: NDArray[np.float64]
    selected: NDArray[np.int8]
    basis: Basis
    utilities: Utilities
    laplace: Laplace
    screen: Screen


class Candidates(NamedTuple):
    """The variables that one exchange compares."""

    source: Weighted
    variables: NDArray[np.int64]  # the last is NOTHING
    gains: NDArray[np.float64]
    weights: NDArray[np.float64]
    merit: NDArray[np.float64]  # for every variable, the sum of its chances of being chosen


@kernel
def evaluate(state: State, summed: bool) -> float:
    """The subset's log score: given the utilities, or approximately with them summed out."""
    return fit(state.laplace, state.basis) if summed else score_given_utilities(state.utilities, state.basis)


@kernel
def most_terms(state: State, prior: SubsetPrior, summed: bool) -> int:
    """The size of the largest basis that a move may reach."""
    most = min(len(state.basis.q), state.basis.fixed + len(prior.forced) + len(prior.log_size) - 1)
    return min(most, len(state.laplace.mode) // len(state.laplace.precision)) if summed else most


@kernel
def _spread(source: Weighted, variables: NDArray, present: int, rng: np.random.Generator) -> None:
    """Draw candidates by systematic sampling. The first is the present variable, if there is one."""
    start = rng.random()
    if present != NOTHING:
        start = source.cumulative[present] - (1 - start) * math.exp(source.log_probability[present])
    for place in range(len(variables)):
        point = start + place / len(variables)
        point = max(point - (point >= 1), 0.0)
        variable = source.guide[uniform_below(len(source.guide), point)]
        while source.cumulative[variable] <= point:
            variable += 1
        variables[place] = variable
    if present != NOTHING:
        variables[0] = present


@kernel
def _choose(candidates: Candidates, rng: np.random.Generator) -> int:
    """Choose a place in proportion to the exponentials of the weights, and credit each variable its chance."""
    weights, largest, total = candidates.weights, -np.inf, 0.0
    for weight in weights:
        largest = max(largest, weight)
    for place, weight in enumerate(weights):
        weights[place] = math.exp(weight - largest) if weight > largest - 30 else 0.0
        total += weights[place]
    for place in range(len(weights) - 1):
        candidates.merit[candidates.variables[place]] += weights[place] / total
    left, place = total * rng.random(), 0
    while place < len(weights) - 1 and left >= weights[place]:
        left, place = left - weights[place], place + 1
    return place


@kernel
def _weigh(state: State, prior: SubsetPrior, candidates: Candidates, size: int, summed: bool) -> None:
    """Give each candidate its posterior odds against adding nothing, over its chance of being offered."""
    count, screen, columns = len(candidates.variables) - 1, state.screen, state.columns
    if summed:
        screen_at_mode(screen, state.laplace, state.basis)
    else:
        screen_given_utilities(screen, state.utilities, state.basis)
    for place in range(count):
        variable = candidates.variables[place]
        log_odds = prior.log_weight[variable] - candidates.source.log_probability[variable]
        possible = log_odds > -np.inf and not state.selected[variable]
        candidates.gains[place] = gain(screen, columns[variable], summed) if possible else -np.inf
        candidates.weights[place] = candidates.gains[place] + log_odds
    # From a subset of k free variables, the move starts here with probability 1 / (k + 1).
    candidates.weights[count] = prior.log_size[size] - prior.log_size[size + 1]
    candidates.weights[count] += math.log(count * (size + 2) / (size + 1))


@kernel
def exchange(
    state: State,
    prior: SubsetPrior,
    beliefs: Beliefs,
    candidates: Candidates,
    summed: bool,
    score: float,
    rng: np.random.Generator,
) -> float:
    """Take out one variable or none, and put in one of many candidates or none. Returns the new score.

    The choice is a Gibbs draw under the screen's gains, so acceptance only corrects the screen's error.
    """
    basis, selected = state.basis, state.selected
    first_free = basis.fixed + len(prior.forced)
    place = first_free + uniform_below(basis.size[0] - first_free + 1, rng.random())
    if place >= most_terms(state, prior, summed):
        return score
    leaving = basis.members[place] if place < basis.size[0] else NOTHING
    if leaving != NOTHING:
        delete(basis, leaving)
        selected[leaving] = 0
    base = evaluate(state, summed)
    _spread(candidates.source, candidates.variables[:-1], leaving, rng)
    _weigh(state, prior, candidates, basis.size[0] - first_free, summed)
    place = _choose(candidates, rng)
    entering = candidates.variables[place]
    if entering != leaving and (entering == NOTHING or insert(basis, state.columns, entering)):
        proposed = base if entering == NOTHING else evaluate(state, summed)
        expected = candidates.gains[place] - (0.0 if leaving == NOTHING else candidates.gains[0])
        log_ratio = proposed - score - expected
        if entering != NOTHING:
            selected[entering] = 1
        if promising(beliefs, log_ratio, rng) and confirmed(beliefs, selected, log_ratio, rng):
            return proposed
        if entering != NOTHING:
            delete(basis, entering)
            selected[entering] = 0
    if leaving != NOTHING:
        reinsert(basis, state.columns, leaving)
        selected[leaving] = 1
    return score


@kernel
def gibbs_scan(state: State, prior: SubsetPrior, beliefs: Beliefs, rng: np.random.Generator) -> None:
    """Equations 21 and 22: draw every indicator in turn, given the utilities and the others."""
    basis, selected, columns, screen = state.basis, state.selected, state.columns, state.screen
    first_free, most = basis.fixed + len(prior.forced), most_terms(state, prior, False)
    screen_given_utilities(screen, state.utilities, basis)
    for variable in range(len(selected)):
        was_in = selected[variable] == 1
        if prior.log_weight[variable] == -np.inf or basis.size[0] - was_in >= most:
            continue
        if was_in:
            delete(basis, variable)
            screen_given_utilities(screen, state.utilities, basis)
        size = basis.size[0] - first_free
        log_odds = prior.log_weight[variable] + prior.log_size[size + 1] - prior.log_size[size]
        wanted = rng.random() * (1 + math.exp(-log_odds - gain(screen, columns[variable], False))) < 1
        if not (was_in or (wanted and insert(basis, columns, variable))):
            continue
        selected[variable] = wanted
        if wanted != was_in and not confirmed(beliefs, selected, 0.0, rng):
            selected[variable] = was_in
        if was_in and selected[variable]:
            reinsert(basis, columns, variable)
        elif not (was_in or selected[variable]):
            delete(basis, variable)
        screen_given_utilities(screen, state.utilities, basis)
