"""One draw of a probit chain, as published and by default."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.logic.compiled import kernel
from bayesieve.models.subset_prior import SubsetPrior
from bayesieve.samplers.acceptance import Beliefs, accept, confirmed, promising
from bayesieve.samplers.probit_basis import Basis, delete, insert, refactor, set_multiple
from bayesieve.samplers.probit_laplace import propose_means, weigh_means
from bayesieve.samplers.probit_moves import Candidates, State, evaluate, exchange, gibbs_scan, most_terms
from bayesieve.samplers.probit_utilities import (
    complete_means,
    draw_class_means,
    draw_means,
    draw_utilities,
    log_density,
    rescale_responses,
    scan_utilities,
)
from bayesieve.samplers.weighted import uniform_below


class Plan(NamedTuple):
    """How many of each move one cycle makes."""

    given: int  # exchanges given the utilities
    summed: int  # exchanges on the Laplace score
    tries: int  # draws of the means at each end of those


class Saved(NamedTuple):
    """What a move of many steps needs in order to be undone."""

    walk: NDArray[np.int64]  # the basis's members before a walk on the Laplace score
    flip: NDArray[np.int64]  # and before the flip of a group
    means: NDArray[np.float64]  # those chosen at the walk's end
    counts: NDArray[np.float64]


@kernel
def _save(basis: Basis, members: NDArray) -> int:
    for place in range(basis.size[0]):
        members[place] = basis.members[place]
    return basis.size[0]


@kernel
def _restore(state: State, members: NDArray, size: int) -> None:
    basis = state.basis
    for place in range(basis.fixed, basis.size[0]):
        state.selected[basis.members[place]] = 0
    for place in range(basis.fixed, size):
        state.selected[members[place]] = 1
    refactor(basis, state.columns, members, size)


@kernel
def _copy(target: NDArray, source: NDArray) -> None:
    for row in range(len(target)):
        set_multiple(target[row], 1.0, source[row])


@kernel
def log_prior(basis: Basis, prior: SubsetPrior) -> float:
    """Of the basis's members."""
    free = basis.members[basis.fixed + len(prior.forced) : basis.size[0]]
    total = prior.log_size[len(free)]
    for variable in free:
        total += prior.log_weight[variable]
    return total


@kernel
def _flip(state: State, prior: SubsetPrior, group: NDArray, most: int) -> bool:
    """Flip the group's indicators, or stop part of the way if the prior or the design forbids it."""
    basis, selected = state.basis, state.selected
    for variable in group:
        if variable >= 0 and prior.log_weight[variable] == -np.inf:
            return False
    for variable in group:
        if variable >= 0 and selected[variable]:
            delete(basis, variable)
    for variable in group:
        entering = variable >= 0 and not selected[variable]
        if entering and not (basis.size[0] < most and insert(basis, state.columns, variable)):
            return False
    for variable in group:
        if variable >= 0:
            selected[variable] = 1 - selected[variable]
    return True


@kernel
def flip_group(
    state: State,
    prior: SubsetPrior,
    beliefs: Beliefs,
    members: NDArray,
    summed: bool,
    score: float,
    rng: np.random.Generator,
) -> float:
    """Flip a group of variables that the beliefs tie together. Returns the new score."""
    before, size = score + log_prior(state.basis, prior), _save(state.basis, members)
    group = beliefs.groups[uniform_below(len(beliefs.groups), rng.random())]
    if _flip(state, prior, group, most_terms(state, prior, summed)):
        proposed = evaluate(state, summed)
        log_ratio = proposed + log_prior(state.basis, prior) - before
        if promising(beliefs, log_ratio, rng) and confirmed(beliefs, state.selected, log_ratio, rng):
            return proposed
    _restore(state, members, size)
    return score


@kernel
def walk(
    state: State,
    prior: SubsetPrior,
    beliefs: Beliefs,
    candidates: Candidates,
    members: NDArray,
    steps: int,
    summed: bool,
    score: float,
    rng: np.random.Generator,
) -> None:
    """Make moves of kinds drawn at random, so that the whole walk is reversible."""
    for _ in range(steps):
        if len(beliefs.groups) and rng.random() < 0.25:
            score = flip_group(state, prior, beliefs, members, summed, score, rng)
        else:
            score = exchange(state, prior, beliefs, candidates, summed, score, rng)


@kernel
def _resample_means(
    state: State, chosen: NDArray, total: float, tries: int, rng: np.random.Generator
) -> float:
    """Add draws to a pool with this log total weight, and keep one of the pool in proportion to its weight."""
    for _ in range(tries):
        weight = propose_means(state.laplace, state.basis, state.utilities, rng)
        total = np.logaddexp(total, weight)
        if accept(weight - total, rng):
            _copy(chosen, state.laplace.means)
    return total


@kernel
def excursion(
    state: State,
    prior: SubsetPrior,
    beliefs: Beliefs,
    candidates: Candidates,
    saved: Saved,
    plan: Plan,
    rng: np.random.Generator,
) -> None:
    """Move the subset and the means together, with the utilities summed out.

    A reversible walk on the Laplace score is a proposal whose ratio is that of the scores (Liu 2001,
    section 9.4.3). Importance weights of the means at its two ends then make the move exact.
    """
    basis, utilities = state.basis, state.utilities
    size, belief, score = _save(basis, saved.walk), beliefs.value[0], evaluate(state, True)
    own = weigh_means(state.laplace, basis, utilities)
    before = _resample_means(state, utilities.means, own, plan.tries - 1, rng) - score
    walk(state, prior, beliefs, candidates, saved.flip, plan.summed, True, score, rng)
    score = evaluate(state, True)
    after = _resample_means(state, saved.means, -np.inf, plan.tries, rng) - score
    saved.counts[0] += 1
    if accept(after - before, rng):
        _copy(utilities.means, saved.means)
        saved.counts[1] += 1
    else:
        _restore(state, saved.walk, size)
        beliefs.value[0] = belief


@kernel
def _record(
    state: State, prior: SubsetPrior, beliefs: Beliefs, indicators: NDArray, utility: NDArray
) -> float:
    basis = state.basis
    refactor(basis, state.columns, basis.members, basis.size[0])
    for place in range(basis.fixed, basis.size[0]):
        indicators[basis.members[place]] = 1
    _copy(utility.T, state.utilities.values)
    return log_density(state.utilities, basis) + log_prior(basis, prior) + beliefs.value[0]


@kernel
def run_default(
    state: State,
    prior: SubsetPrior,
    beliefs: Beliefs,
    candidates: Candidates,
    saved: Saved,
    plan: Plan,
    cycles: int,
    out: tuple[NDArray, NDArray, NDArray],
    rng: np.random.Generator,
) -> None:
    """Fill ``out`` (zeroed indicators, log posteriors, utilities) with a draw after every ``cycles``."""
    basis, utilities = state.basis, state.utilities
    for draw in range(len(out[1])):
        for _ in range(cycles):
            walk(
                state, prior, beliefs, candidates, saved.flip, plan.given, False, evaluate(state, False), rng
            )
            rescale_responses(utilities, basis, rng)
            draw_means(utilities, basis, rng)
            if plan.summed and basis.size[0] <= most_terms(state, prior, True):
                excursion(state, prior, beliefs, candidates, saved, plan, rng)
            complete_means(utilities, basis, rng)
            draw_utilities(utilities, rng)
        out[1][draw] = _record(state, prior, beliefs, out[0][draw], out[2][draw])


@kernel
def run_published(
    state: State,
    prior: SubsetPrior,
    beliefs: Beliefs,
    saved: Saved,
    cycles: int,
    out: tuple[NDArray, NDArray, NDArray],
    rng: np.random.Generator,
) -> None:
    """Algorithm 2, with a draw after every ``cycles`` iterations."""
    for draw in range(len(out[1])):
        for _ in range(cycles):
            gibbs_scan(state, prior, beliefs, rng)
            if len(beliefs.groups):
                flip_group(state, prior, beliefs, saved.flip, False, evaluate(state, False), rng)
            draw_class_means(state.utilities, state.basis, rng)
            scan_utilities(state.utilities, rng)
        out[1][draw] = _record(state, prior, beliefs, out[0][draw], out[2][draw])
