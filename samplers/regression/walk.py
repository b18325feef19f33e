"""A walk over subsets on a stand-in for their marginal likelihood: Laplace, quadratic or collapsed."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import as_int, by_address, inner_kernel, source_inlined_kernel
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.samplers.acceptance import Beliefs, confirmed, promising
from bayesieve.samplers.regression.basis import follow
from bayesieve.samplers.regression.candidates import NOTHING, Candidates, choose, draw_list
from bayesieve.samplers.regression.collapsed import (
    Collapsed,
    add_collapsed_gains,
    collapsed_score,
    is_summed_out,
)
from bayesieve.samplers.regression.jumps import Jumps, open_jumps
from bayesieve.samplers.regression.laplace import ROUGH, fit
from bayesieve.samplers.regression.part import Part
from bayesieve.samplers.regression.quadratic import Quadratic, Solved, add_quadratic_gains, quadratic_score
from bayesieve.samplers.regression.screen import Screen, add_gains
from bayesieve.samplers.weighted import uniform_below

# The weight of taking out no member: a constant, and a share of the members' weights, so that large subsets
# change their size as readily as small ones.
NONE_WEIGHT, NONE_SHARE = 0.6, 0.3
JUMP_SHARE, NARROW_SHARE = 0.2, 0.93  # of the moves


@by_address
class Likelihood(NamedTuple):
    """A part, with what its scores work on."""

    part: Part
    screen: Screen
    quadratic: Quadratic
    solved: Solved
    collapsed: Collapsed
    reference: Quadratic  # takes the place of the other while a random effect is summed out


@by_address
class Selection(NamedTuple):
    """The variables that are in, with all that weighs them apart from the likelihoods."""

    selected: NDArray[np.int8]
    members: NDArray[np.int64]  # the forced ones first
    size: NDArray[np.int64]  # one number, which counts the forced ones too
    prior: SubsetPrior
    beliefs: Beliefs
    jumps: Jumps


@source_inlined_kernel
def members_of(selection: Selection) -> NDArray[np.int64]:
    return selection.members[: selection.size[0]]


@inner_kernel
def flip(selection: Selection, variable: int) -> None:
    """Put a variable in or take it out. NOTHING changes nothing."""
    if variable == NOTHING:
        return
    members, size = selection.members, selection.size[0]
    selection.selected[variable] = 1 - selection.selected[variable]
    if selection.selected[variable]:
        members[size], selection.size[0] = variable, size + 1
        return
    for place in range(size):
        if members[place] == variable:
            members[place], selection.size[0] = members[size - 1], size - 1
            return


@inner_kernel
def log_subset_prior(selection: Selection) -> float:
    free, prior = members_of(selection)[len(selection.prior.forced) :], selection.prior
    total = prior.log_size[len(free)] if len(free) < len(prior.log_size) else -np.inf
    for variable in free:
        total += prior.log_weight[variable]
    return total


@inner_kernel
def stand_in(likelihoods: tuple[Likelihood, ...], members: NDArray, quadratic: bool) -> float:
    """A subset's approximate log marginal likelihood."""
    total = 0.0
    for each in likelihoods:
        if quadratic:
            fixed = each.reference if is_summed_out(each.collapsed) else each.quadratic
            total += quadratic_score(fixed, each.solved, each.part, members)
        elif is_summed_out(each.collapsed):
            total += collapsed_score(each.collapsed, each.part, members)
        else:
            is_regular = follow(each.part.basis, each.part.predictors, members)
            total += fit(each.part, ROUGH) if is_regular else -np.inf
    return total


@inner_kernel
def _take_out(selection: Selection, looseness: NDArray, rng: np.random.Generator) -> tuple[int, float]:
    """Draw a free member or NOTHING, and take it out. Returns it, and the weight of those that stay."""
    free, total = members_of(selection)[len(selection.prior.forced) :], 0.0
    for member in free:
        total += looseness[member]
    left = rng.random() * (NONE_WEIGHT + (1 + NONE_SHARE) * total)
    for member in free:
        left -= looseness[member]
        if left < 0:
            flip(selection, member)
            return member, total - looseness[member]
    return NOTHING, total


@inner_kernel
def _weigh(selection: Selection, candidates: Candidates, offered: NDArray, staying: float) -> None:
    """Give each candidate its posterior odds against adding nothing, times the odds of the way back."""
    prior, whole = selection.prior, NONE_WEIGHT + (1 + NONE_SHARE) * staying
    size = selection.size[0] - len(prior.forced)
    log_odds, none = (
        prior.log_size[size + 1] - prior.log_size[size],
        (NONE_WEIGHT + NONE_SHARE * staying) / whole,
    )
    for place, variable in enumerate(offered):
        looseness = candidates.looseness[variable]
        candidates.weights[place] = candidates.gains[place] + log_odds + prior.log_weight[variable]
        candidates.factors[place] = looseness / (
            (whole + (1 + NONE_SHARE) * looseness) * none * candidates.shares[variable]
        )


@inner_kernel
def exchange(
    likelihoods: tuple[Likelihood, ...],
    selection: Selection,
    candidates: Candidates,
    quadratic: bool,
    score: float,
    rng: np.random.Generator,
) -> float:
    """Take out one variable or none, and put in one of many candidates or none. Returns the new score.

    The choice is a Gibbs draw under the screen's gains, so acceptance only corrects the screen's error.
    """
    (leaving, staying), gains = _take_out(selection, candidates.looseness, rng), candidates.gains
    members, prior = members_of(selection), selection.prior
    is_full = len(members) - len(prior.forced) + 1 >= len(prior.log_size)
    places = likelihoods[0].reference.places  # most of its walk keeps to the variables that it has cached
    is_narrow = quadratic and is_summed_out(likelihoods[0].collapsed) and rng.random() < NARROW_SHARE
    is_barred = is_narrow and leaving != NOTHING and places[leaving] < 0
    base = -np.inf if is_full or is_barred else stand_in(likelihoods, members, quadratic)
    if not base > -np.inf:
        flip(selection, leaving)
        return score
    drawn, own_place = draw_list(candidates, leaving, rng)
    offered = candidates.offered
    for place, variable in enumerate(candidates.lists[drawn]):
        offered[place] = NOTHING if is_narrow and places[variable] < 0 else variable
        gains[place] = -np.inf if offered[place] == NOTHING or selection.selected[variable] else 0.0
    for each in likelihoods:
        if quadratic:
            fixed = each.reference if is_summed_out(each.collapsed) else each.quadratic
            add_quadratic_gains(fixed, each.solved, each.part, members, offered, gains)
        elif is_summed_out(each.collapsed):
            add_collapsed_gains(each.collapsed, each.part, offered, gains)
        else:
            add_gains(each.screen, each.part, offered, gains)
    _weigh(selection, candidates, offered, staying)
    place = choose(candidates, offered, rng)
    entering, gain = (NOTHING, 0.0) if place == NOTHING else (offered[place], gains[place])
    flip(selection, entering)
    if entering == leaving:
        return score
    is_known = quadratic or entering == NOTHING
    proposed = base + gain if is_known else stand_in(likelihoods, members_of(selection), quadratic)
    log_ratio = proposed - score - gain + (0.0 if leaving == NOTHING else gains[own_place])
    if accepted(selection, log_ratio, rng):
        return proposed
    flip(selection, entering)
    flip(selection, leaving)
    return score


@inner_kernel
def jump(
    likelihoods: tuple[Likelihood, ...],
    selection: Selection,
    quadratic: bool,
    score: float,
    rng: np.random.Generator,
) -> float:
    """Make one of the jumps that are open, if any is. Returns the new score."""
    jumps, selected, before = selection.jumps, selection.selected, score + log_subset_prior(selection)
    count, _ = open_jumps(jumps, selected, as_int(0))
    if not count:
        return score
    group = jumps.variables[open_jumps(jumps, selected, uniform_below(count, rng.random()))[1]]
    for variable in group:
        if variable != NOTHING and selection.prior.log_weight[variable] == -np.inf:
            return score
    for variable in group:
        flip(selection, variable)
    log_prior = log_subset_prior(selection)
    if log_prior > -np.inf:
        proposed = stand_in(likelihoods, members_of(selection), quadratic)
        log_back = math.log(count / open_jumps(jumps, selected, as_int(0))[0])
        if accepted(selection, proposed + log_prior - before + log_back, rng):
            return proposed
    for variable in group:
        flip(selection, variable)
    return score


@inner_kernel
def accepted(selection: Selection, log_ratio: float, rng: np.random.Generator) -> bool:
    beliefs = selection.beliefs
    return promising(beliefs, log_ratio, rng) and confirmed(beliefs, selection.selected, log_ratio, rng)


@inner_kernel
def walk(
    likelihoods: tuple[Likelihood, ...],
    selection: Selection,
    candidates: Candidates,
    quadratic: bool,
    steps: int,
    score: float,
    rng: np.random.Generator,
) -> float:
    """Make moves of kinds drawn at random, so that the whole walk is reversible. Returns the last score."""
    for _ in range(steps):
        if len(selection.jumps.states) and rng.random() < JUMP_SHARE:
            score = jump(likelihoods, selection, quadratic, score, rng)
        else:
            score = exchange(likelihoods, selection, candidates, quadratic, score, rng)
    return score
