"""One draw of a probit chain, as published and by default."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import inner_kernel, kernel, source_inlined_kernel
from bayesieve.kernels.vectors.algebra import set_multiple
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.samplers.acceptance import Beliefs, accept, confirmed, promising
from bayesieve.samplers.probit.basis import Basis, delete, insert, refactor
from bayesieve.samplers.probit.candidates import Candidates
from bayesieve.samplers.probit.laplace import fit, log_evidence
from bayesieve.samplers.probit.moves import ProbitState, evaluate, exchange, gibbs_scan, most_terms
from bayesieve.samplers.probit.utilities import (
    complete_means,
    draw_class_means,
    draw_means,
    draw_utilities,
    log_density,
    rescale_responses,
    scan_utilities,
    score_given_utilities,
)
from bayesieve.samplers.weighted import uniform_below

GROUP_SHARE = 0.25  # of the moves, where the beliefs tie variables together
# numba would compile a function once more for each of Python's own True and False.
_YES: Any = np.True_
_NO: Any = np.False_


class Plan(NamedTuple):
    """How many of each move one cycle makes."""

    given: int  # exchanges given the utilities
    summed: int  # exchanges on the Laplace score
    tries: int  # draws of the means at each end of those
    chance: float  # that the cycle has this excursion at all


class Saved(NamedTuple):
    """What a move of many steps needs in order to be undone."""

    walk: NDArray[np.int64]  # the basis's members before a walk on the Laplace score
    flip: NDArray[np.int64]  # and before the flip of a group
    means: NDArray[np.float64]  # those chosen at the walk's end


@inner_kernel
def _save(basis: Basis, members: NDArray) -> int:
    for place in range(basis.size[0]):
        members[place] = basis.members[place]
    return basis.size[0]


@inner_kernel
def _restore(state: ProbitState, members: NDArray, size: int) -> None:
    basis = state.basis
    for place in range(basis.fixed, basis.size[0]):
        state.selected[basis.members[place]] = 0
    for place in range(basis.fixed, size):
        state.selected[members[place]] = 1
    refactor(basis, state.columns, members, size)


@inner_kernel
def _copy(target: NDArray, source: NDArray) -> None:
    for row in range(len(target)):
        set_multiple(target[row], 1.0, source[row])


@inner_kernel
def log_prior(basis: Basis, prior: SubsetPrior) -> float:
    """Of the basis's members."""
    free = basis.members[basis.fixed + len(prior.forced) : basis.size[0]]
    total = prior.log_size[len(free)]
    for variable in free:
        total += prior.log_weight[variable]
    return total


@inner_kernel
def _flip(state: ProbitState, prior: SubsetPrior, group: NDArray, most: int) -> bool:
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


@source_inlined_kernel
def flip_group(
    state: ProbitState,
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


@inner_kernel
def walk(
    state: ProbitState,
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
        if len(beliefs.groups) and rng.random() < GROUP_SHARE:
            score = flip_group(state, prior, beliefs, members, summed, score, rng)
        else:
            score = exchange(state, prior, beliefs, candidates, summed, score, rng)


@source_inlined_kernel
def excursion(
    state: ProbitState,
    prior: SubsetPrior,
    beliefs: Beliefs,
    candidates: Candidates,
    saved: Saved,
    plan: Plan,
    rng: np.random.Generator,
) -> None:
    """Move the subset and the means together, with the utilities summed out.

    A reversible walk on the Laplace score is a proposal whose ratio is that of the scores (a surrogate
    transition). Importance weights of the means at its two ends then make the move exact.
    """
    basis, laplace, utilities = state.basis, state.laplace, state.utilities
    size, belief, score = _save(basis, saved.walk), beliefs.value[0], fit(laplace, basis.q[: basis.size[0]])
    before = log_evidence(laplace, basis.q[:size], utilities, utilities.means, _YES, plan.tries, rng) - score
    walk(state, prior, beliefs, candidates, saved.flip, plan.summed, _YES, score, rng)
    q = basis.q[: basis.size[0]]
    score = fit(laplace, q)
    after = log_evidence(laplace, q, utilities, saved.means, _NO, plan.tries, rng) - score
    if accept(after - before, rng):
        _copy(utilities.means, saved.means)
    else:
        _restore(state, saved.walk, size)
        beliefs.value[0] = belief


@inner_kernel
def _record(
    state: ProbitState, prior: SubsetPrior, beliefs: Beliefs, indicators: NDArray, utility: NDArray
) -> float:
    basis = state.basis
    refactor(basis, state.columns, basis.members, basis.size[0])
    for place in range(basis.fixed, basis.size[0]):
        indicators[basis.members[place]] = 1
    for row in range(len(utility)):
        for code in range(utility.shape[1]):
            utility[row, code] = state.utilities.values[code, row]
    return log_density(state.utilities, basis) + log_prior(basis, prior) + beliefs.value[0]


@kernel
def run_default(
    state: ProbitState,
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
            score = score_given_utilities(utilities, basis)
            walk(state, prior, beliefs, candidates, saved.flip, plan.given, _NO, score, rng)
            rescale_responses(utilities, basis, rng)
            draw_means(utilities, basis, rng)
            if rng.random() < plan.chance and basis.size[0] <= most_terms(state, prior, True):
                excursion(state, prior, beliefs, candidates, saved, plan, rng)
            complete_means(utilities, basis, rng)
            draw_utilities(utilities, rng)
        out[1][draw] = _record(state, prior, beliefs, out[0][draw], out[2][draw])


@kernel
def run_published(
    state: ProbitState,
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
                score = score_given_utilities(state.utilities, state.basis)
                flip_group(state, prior, beliefs, saved.flip, _NO, score, rng)
            draw_class_means(state.utilities, state.basis, rng)
            scan_utilities(state.utilities, rng)
        out[1][draw] = _record(state, prior, beliefs, out[0][draw], out[2][draw])
