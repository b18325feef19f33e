"""Moves between subsets of a probit. Each works given the utilities, or on the Laplace score."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import inner_kernel, source_inlined_kernel
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.samplers.acceptance import Beliefs, confirmed, promising
from bayesieve.samplers.probit.basis import Basis, delete, insert, reinsert
from bayesieve.samplers.probit.candidates import NOTHING, Candidates, choose, draw_list
from bayesieve.samplers.probit.laplace import Laplace, fit
from bayesieve.samplers.probit.screen import Screen, gain, screen_at_mode, screen_given_utilities
from bayesieve.samplers.probit.utilities import Utilities, score_given_utilities
from bayesieve.samplers.weighted import uniform_below

KEEP_ALL = 0.3  # the share of exchanges that take nothing out; fixed, so that large subsets change size fast


class ProbitState(NamedTuple):
    """One chain. The basis holds the fixed terms, then the forced variables, then the free ones."""

    columns: NDArray[np.float64]
    selected: NDArray[np.int8]
    basis: Basis
    utilities: Utilities
    laplace: Laplace
    screen: Screen


@source_inlined_kernel
def evaluate(state: ProbitState, summed: bool) -> float:
    """The subset's log score: given the utilities, or approximately with them summed out."""
    return (
        fit(state.laplace, state.basis.q[: state.basis.size[0]])
        if summed
        else score_given_utilities(state.utilities, state.basis)
    )


@source_inlined_kernel
def most_terms(state: ProbitState, prior: SubsetPrior, summed: bool) -> int:
    """The size of the largest basis that a move may reach."""
    most = min(len(state.basis.q), state.basis.fixed + len(prior.forced) + len(prior.log_size) - 1)
    return min(most, len(state.laplace.factor) // len(state.laplace.precision)) if summed else most


@inner_kernel
def _screen_given(screen: Screen, utilities: Utilities, basis: Basis) -> None:
    screen_given_utilities(screen, utilities.responses, utilities.c[0], basis.q[basis.fixed : basis.size[0]])


@inner_kernel
def _weigh(
    screen: Screen,
    columns: NDArray,
    selected: NDArray,
    log_weight: NDArray,
    candidates: Candidates,
    offered: NDArray,
    log_odds: float,
) -> None:
    """Give each candidate its posterior odds against adding nothing, over its chance of being offered."""
    for place, variable in enumerate(offered):
        candidates.weights[place] = -np.inf
        if variable != NOTHING and not selected[variable]:
            candidates.gains[place] = found = gain(screen, columns[variable])
            candidates.weights[place] = (
                found + log_odds + log_weight[variable] - candidates.log_shares[variable]
            )


@source_inlined_kernel
def exchange(
    state: ProbitState,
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
    if basis.size[0] > first_free and rng.random() > KEEP_ALL:
        leaving = basis.members[first_free + uniform_below(basis.size[0] - first_free, rng.random())]
        delete(basis, leaving)
        selected[leaving] = 0
    elif basis.size[0] < most_terms(state, prior, summed):
        leaving = NOTHING
    else:
        return score
    base = evaluate(state, summed)
    if summed:
        screen_at_mode(state.screen, state.laplace, basis.q[: basis.size[0]])
    else:
        _screen_given(state.screen, state.utilities, basis)
    size, (drawn, own_place) = basis.size[0] - first_free, draw_list(candidates, leaving, rng)
    # How much more often a move gets here by taking out a given variable than by taking out none
    arrivals = (1 - KEEP_ALL) / (size + 1) / (KEEP_ALL if size else 1.0)
    log_odds = prior.log_size[size + 1] - prior.log_size[size] + math.log(arrivals)
    offered = candidates.lists[drawn]
    _weigh(state.screen, state.columns, selected, prior.log_weight, candidates, offered, log_odds)
    place = choose(candidates, offered, rng)
    entering = NOTHING if place == NOTHING else offered[place]
    if entering != leaving and (entering == NOTHING or insert(basis, state.columns, entering)):
        proposed = base if entering == NOTHING else evaluate(state, summed)
        log_ratio = proposed - score + (0.0 if leaving == NOTHING else candidates.gains[own_place])
        if entering != NOTHING:
            log_ratio -= candidates.gains[place]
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


@inner_kernel
def gibbs_scan(state: ProbitState, prior: SubsetPrior, beliefs: Beliefs, rng: np.random.Generator) -> None:
    """Equations 21 and 22: draw every indicator in turn, given the utilities and the others."""
    basis, selected, columns, screen = state.basis, state.selected, state.columns, state.screen
    first_free, most = basis.fixed + len(prior.forced), most_terms(state, prior, False)
    _screen_given(screen, state.utilities, basis)
    for variable in range(len(selected)):
        was_in = selected[variable] == 1
        if prior.log_weight[variable] == -np.inf or basis.size[0] - was_in >= most:
            continue
        if was_in:
            delete(basis, variable)
            _screen_given(screen, state.utilities, basis)
        size = basis.size[0] - first_free
        log_odds = prior.log_weight[variable] + prior.log_size[size + 1] - prior.log_size[size]
        wanted = rng.random() * (1 + math.exp(-log_odds - gain(screen, columns[variable]))) < 1
        if not (was_in or (wanted and insert(basis, columns, variable))):
            continue
        selected[variable] = wanted
        if wanted != was_in and not confirmed(beliefs, selected, 0.0, rng):
            selected[variable] = was_in
        if was_in and selected[variable]:
            reinsert(basis, columns, variable)
        elif not (was_in or selected[variable]):
            delete(basis, variable)
        _screen_given(screen, state.utilities, basis)
