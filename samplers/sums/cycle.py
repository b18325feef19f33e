"""One draw of a sum of rules: excursions over its terms, then the regression's own moves."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import as_bool, as_int, by_address, inner_kernel, kernel
from bayesieve.models.sums.prior import log_term_weight
from bayesieve.models.sums.terms import BLANK, STRIDE, key_of
from bayesieve.samplers.regression.basis import holds
from bayesieve.samplers.regression.cycle import Schedule, move_given_subset, record
from bayesieve.samplers.regression.excursion import Ends, arrive, how_many, set_out, shared_first
from bayesieve.samplers.regression.transport import record_effects
from bayesieve.samplers.regression.walk import (
    Likelihood,
    Selection,
    accepted,
    flip,
    log_subset_prior,
    members_of,
    stand_in,
)
from bayesieve.samplers.sums.proposals import Change, Proposals, propose
from bayesieve.samplers.sums.slots import Slots, link, project, set_response, write

PRESENT, TRIAL, START = range(3)


@by_address
class Sum(NamedTuple):
    slots: Slots
    lists: NDArray[np.int64]  # [PRESENT and so on, place]: the slots of a sum's terms
    sizes: NDArray[np.int64]  # of those lists
    uses: NDArray[np.int64]  # [variable]: by the terms
    change: Change
    log_normalisers: NDArray[np.float64]  # of the terms' prior, by the number of variables


@inner_kernel
def _copy(state: Sum, target: int, source: int) -> None:
    state.sizes[target] = state.sizes[source]
    for place in range(state.sizes[source]):
        state.lists[target, place] = state.lists[source, place]


@inner_kernel
def _count_uses(state: Sum, one: int, other: int, step: int) -> None:
    """For the terms of one list that the other lacks."""
    for slot in state.lists[one, : state.sizes[one]]:
        if not holds(state.lists[other, : state.sizes[other]], slot):
            for literal in state.slots.terms[slot, 1:]:
                state.uses[literal // STRIDE] += step * (literal != BLANK)


@inner_kernel
def _follow_terms(state: Sum, selection: Selection, before: int, after: int) -> bool:
    """Change the indicators from those of one list to another's. False if the prior holds one of them."""
    _count_uses(state, before, after, as_int(-1))
    _count_uses(state, after, before, as_int(1))
    is_allowed = True
    for which in (before, after):
        for slot in state.lists[which, : state.sizes[which]]:
            for literal in state.slots.terms[slot, 1:]:
                variable = literal // STRIDE
                if literal != BLANK and (state.uses[variable] > 0) != selection.selected[variable]:
                    if selection.prior.log_weight[variable] > -np.inf:
                        flip(selection, variable)
                    else:
                        is_allowed = False
    return is_allowed


@inner_kernel
def _log_prior(state: Sum, selection: Selection) -> float:
    """Of the indicators, and the constant of the terms' prior given them."""
    size = selection.size[0]
    return (
        log_subset_prior(selection) - state.log_normalisers[size]
        if size < len(state.log_normalisers)
        else -np.inf
    )


@inner_kernel
def _slot_for(state: Sum, likelihood: Likelihood, draft: NDArray) -> int:
    """That which the term had when the walk began or has now, or else a free one. -1 if it can't be in."""
    key, slots = key_of(draft), state.slots
    for which in (START, PRESENT, TRIAL):
        for slot in state.lists[which, : state.sizes[which]]:
            if slots.keys[slot] == key:
                return -1 if holds(state.lists[TRIAL, : state.sizes[TRIAL]], slot) else slot
    for slot in range(len(slots.keys)):
        is_taken = False
        for which in (PRESENT, TRIAL, START):
            is_taken |= holds(state.lists[which, : state.sizes[which]], slot)
        if not is_taken:
            return slot if write(slots, likelihood, slot, draft) else -1
    return -1


@inner_kernel
def _set_trial(state: Sum, likelihood: Likelihood, kind: Any) -> bool:
    trial, part, state.sizes[TRIAL] = state.lists[TRIAL], likelihood.part, 0
    for place in range(state.sizes[PRESENT]):
        if not holds(state.change.leaving, place):
            trial[state.sizes[TRIAL]] = state.lists[PRESENT, place]
            state.sizes[TRIAL] += 1
    for draft in state.change.drafts:
        if draft[0] != BLANK:
            has_room = part.basis.fixed + state.sizes[TRIAL] < len(part.basis.q)
            slot = _slot_for(state, likelihood, draft) if has_room else -1
            if slot < 0:
                return False
            trial[state.sizes[TRIAL]] = slot
            state.sizes[TRIAL] += 1
            if kind.quadratic:
                link(state.slots, likelihood, slot, trial[: state.sizes[TRIAL]])
    if kind.collapsed:
        project(state.slots, likelihood, trial[: state.sizes[TRIAL]])
    return True


@inner_kernel
def _step(
    likelihoods: tuple[Likelihood],
    selection: Selection,
    state: Sum,
    proposals: Proposals,
    kind: Any,
    score: float,
    rng: np.random.Generator,
) -> float:
    """One Metropolis-Hastings step on a stand-in. Returns the new score."""
    log_ratio = propose(
        proposals, state.slots.terms, state.lists[PRESENT, : state.sizes[PRESENT]], state.change, rng
    )
    if not (log_ratio > -np.inf and _set_trial(state, likelihoods[0], kind)):
        return score
    log_ratio -= _log_prior(state, selection)
    if _follow_terms(state, selection, as_int(PRESENT), as_int(TRIAL)):
        proposed = stand_in(likelihoods, state.lists[TRIAL, : state.sizes[TRIAL]], kind.quadratic)
        if accepted(selection, log_ratio + _log_prior(state, selection) + proposed - score, rng):
            _copy(state, as_int(PRESENT), as_int(TRIAL))
            return proposed
    _follow_terms(state, selection, as_int(TRIAL), as_int(PRESENT))
    return score


@inner_kernel
def _sort(members: NDArray, keys: NDArray) -> None:
    for place in range(1, len(members)):
        slot, at = members[place], place
        while at and keys[members[at - 1]] > keys[slot]:
            members[at], at = members[at - 1], at - 1
        members[at] = slot


@inner_kernel
def _excursion(
    likelihoods: tuple[Likelihood],
    selection: Selection,
    state: Sum,
    proposals: Proposals,
    kind: Any,
    rng: np.random.Generator,
) -> bool:
    """As the regression's, but over terms."""
    _copy(state, as_int(START), as_int(PRESENT))
    before, belief = state.lists[START, : state.sizes[START]], selection.beliefs.value[0]
    if kind.quadratic:
        set_response(state.slots, likelihoods[0])
        for place, slot in enumerate(before):
            link(state.slots, likelihoods[0], slot, before[: place + 1])
    if kind.collapsed:
        project(state.slots, likelihoods[0], before)
    score = start = stand_in(likelihoods, before, kind.quadratic)
    for _ in range(kind.steps if start > -np.inf else 0):
        score = _step(likelihoods, selection, state, proposals, kind, score, rng)
    after = state.lists[PRESENT, : state.sizes[PRESENT]]
    ends = Ends(before, after, as_int(0), shared_first(before, after, as_int(0)))
    if shared_first(after, before, as_int(0)) == len(before) == len(after):
        return False
    for members in (before, after):  # so that the way back has the same order
        _sort(members[ends.shared :], state.slots.keys)
    if arrive(likelihoods, ends, kind, start - score, rng):
        return True
    _follow_terms(state, selection, as_int(PRESENT), as_int(START))
    _copy(state, as_int(PRESENT), as_int(START))
    selection.beliefs.value[0] = belief
    return False


@inner_kernel
def _record_terms(state: Sum, proposals: Proposals, stored: NDArray) -> float:
    """Write them in the order of their slots, as `record` does their coefficients. Returns their weight."""
    members, total = state.lists[PRESENT, : state.sizes[PRESENT]], 0.0
    for slot in members:
        term, row = state.slots.terms[slot], 0
        for other in members:
            row += other < slot
        for place, number in enumerate(term):
            stored[row, place] = number
        total += log_term_weight(proposals.alphabet, term)
    return total


@kernel
def run(
    likelihoods: tuple[Likelihood],
    selection: Selection,
    state: Sum,
    proposals: Proposals,
    schedule: Schedule,
    cycles: int,
    out: tuple[NDArray, NDArray, NDArray, NDArray],
    rng: np.random.Generator,
) -> None:
    """Fill ``out`` (indicators, log posteriors, terms, parameters; all empty) after every ``cycles``."""
    (indicators, log_posterior, terms, parameters), each = out, likelihoods[0]
    for draw in range(len(log_posterior)):
        for _ in range(cycles):
            has_moved = as_bool(False)
            for kind in schedule.excursions:
                for _ in range(how_many(kind, rng)):
                    if set_out(likelihoods, kind, rng):
                        has_moved |= _excursion(likelihoods, selection, state, proposals, kind, rng)
            members = state.lists[PRESENT, : state.sizes[PRESENT]]
            project(state.slots, each, members)
            move_given_subset(likelihoods, members, schedule, has_moved, rng)
        log_posterior[draw] = _log_prior(state, selection) + selection.beliefs.value[0]
        log_posterior[draw] += _record_terms(state, proposals, terms[draw]) + record(
            each.part, parameters[draw]
        )
        record_effects(each.collapsed, each.part, parameters[draw])
        for variable in members_of(selection):
            indicators[draw, variable] = 1
