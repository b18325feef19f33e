"""Move the subset and the coefficients together, exactly, however rough the walk's scores are."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.columns import column
from bayesieve.kernels.runtime.compiled import inner_kernel
from bayesieve.kernels.vectors.algebra import dot
from bayesieve.samplers.acceptance import accept
from bayesieve.samplers.regression.basis import holds
from bayesieve.samplers.regression.candidates import Candidates
from bayesieve.samplers.regression.collapsed import NONE, is_summed_out, sum_out
from bayesieve.samplers.regression.laplace import fit_anew, log_weight
from bayesieve.samplers.regression.part import Part, copy_rows
from bayesieve.samplers.regression.transport import carried_ratio, commit
from bayesieve.samplers.regression.walk import Likelihood, Selection, members_of, stand_in, walk
from bayesieve.samplers.weighted import uniform_below

MOST_SET_APART, LEAST_OVERLAP = 2, 0.05

# One kind of excursion, and how it has fared.
EXCURSION = np.dtype(
    [
        ("quadratic", "?"),  # its walk is on the quadratic score, and not Laplace's
        ("collapsed", "?"),  # a random effect is summed out of that score, or else of a Gaussian one
        ("sparse", "?"),  # it is made only while no random effect is present
        ("keeps", "?"),  # the coefficients of the terms that stay move along, and aren't drawn anew
        ("checked", "?"),  # false only while a chain finds its start
        ("steps", "i8"),
        ("tries", "i8"),  # draws of the coefficients at each end
        ("chance", "f8"),  # how many a cycle has on average
        ("proposed", "f8"),  # how many ended in another subset
        ("accepted", "f8"),
    ]
)


class Ends(NamedTuple):
    """The members at both ends of a walk: those that they share, ascending, and then the others."""

    before: NDArray[np.int64]
    after: NDArray[np.int64]
    forced: int
    shared: int


@inner_kernel
def shared_first(members: NDArray, others: NDArray, forced: int) -> int:
    count = forced
    for place in range(forced, len(members)):
        variable = members[place]
        if holds(others, variable):
            members[place], at = members[count], count
            while at > forced and members[at - 1] > variable:
                members[at], at = members[at - 1], at - 1
            members[at], count = variable, count + 1
    return count


@inner_kernel
def _set_apart(part: Part, ends: Ends) -> int:
    """Put last of the shared members those that overlap most with the others. Returns how many come before.

    A variable may owe its place to cancelling one of these in a few rows, so theirs are drawn anew too.
    """
    kept = ends.shared
    while kept > ends.shared - MOST_SET_APART:
        closest, largest = -1, LEAST_OVERLAP
        for place in range(ends.forced, kept):
            own = column(part.predictors, ends.before[place], part.room)
            for members in (ends.before, ends.after):
                for other in members[ends.shared :]:
                    overlap = abs(dot(own, column(part.predictors, other, part.proposed[0])))
                    closest, largest = (place, overlap) if overlap > largest else (closest, largest)
        if closest < 0:
            break
        kept -= 1
        for members in (ends.before, ends.after):
            members[closest], members[kept] = members[kept], members[closest]
    return kept


@inner_kernel
def _log_weight_ratio(part: Part, ends: Ends, kind: Any, rng: np.random.Generator) -> float:
    staying = _set_apart(part, ends) if kind.keeps and not kind.quadratic else ends.shared
    total, kept = 0.0, (part.basis.fixed + staying) * len(part.precision) * kind.keeps
    for end, members in enumerate((ends.before, ends.after)):
        if fit_anew(part, members) == -np.inf:
            return -np.inf
        total = log_weight(part, end == 0, kept, kind.tries, rng) - total
    return total


@inner_kernel
def how_many(kind: Any, rng: np.random.Generator) -> int:
    """The excursions of this kind in one cycle."""
    return math.ceil(kind.chance - rng.random())


@inner_kernel
def set_out(likelihoods: tuple[Likelihood, ...], kind: Any, rng: np.random.Generator) -> bool:
    """Choose the random effects to sum out, if any. Returns whether this kind of excursion is to be made."""
    any_present, any_chosen = False, False
    for each in likelihoods:
        spreads, each.collapsed.now[0].effect = each.part.spreads, NONE
        for spread in spreads:
            any_present |= spread > 0
        if kind.collapsed and len(spreads):
            effect = (
                each.collapsed.now[0].referenced
                if kind.quadratic
                else uniform_below(len(spreads), rng.random())
            )
            if effect != NONE and spreads[effect]:
                sum_out(each.collapsed, each.part, effect)
                any_chosen = True
    return any_chosen if kind.collapsed else not (kind.sparse and any_present)


@inner_kernel
def arrive(
    likelihoods: tuple[Likelihood, ...], ends: Ends, kind: Any, log_ratio: float, rng: np.random.Generator
) -> bool:
    """Propose coefficients for the walk's end, and accept both or none. ``log_ratio`` undoes its scores."""
    for each in likelihoods:
        if is_summed_out(each.collapsed):
            log_ratio += carried_ratio(each.collapsed, each.part, ends.before, ends.after, ends.shared, rng)
        else:
            log_ratio += _log_weight_ratio(each.part, ends, kind, rng)
    kind.proposed += 1
    if not (accept(log_ratio, rng) or (not kind.checked and log_ratio > -np.inf)):
        return False
    kind.accepted += 1
    for each in likelihoods:
        if is_summed_out(each.collapsed):
            commit(each.collapsed, each.part)
        else:
            copy_rows(each.part.fitted, each.part.proposed)
    return True


@inner_kernel
def excursion(
    likelihoods: tuple[Likelihood, ...],
    selection: Selection,
    candidates: Candidates,
    kind: Any,
    room: NDArray[np.int64],
    rng: np.random.Generator,
) -> bool:
    """A reversible walk on a stand-in is a proposal whose ratio is that of its scores (Liu 2001, 9.4.3).

    Importance weights of the coefficients at its two ends then make the move exact.
    """
    before, belief, forced = (
        room[: selection.size[0]],
        selection.beliefs.value[0],
        len(selection.prior.forced),
    )
    for place in range(len(before)):
        before[place] = selection.members[place]
    start = stand_in(likelihoods, before, kind.quadratic)
    if not start > -np.inf:
        return False
    log_ratio = start - walk(likelihoods, selection, candidates, kind.quadratic, kind.steps, start, rng)
    after = members_of(selection)
    ends = Ends(before, after, forced, shared_first(before, after, forced))
    if shared_first(after, before, forced) == len(before) == len(after):
        return False
    if arrive(likelihoods, ends, kind, log_ratio, rng):
        return True
    for variable in after:
        selection.selected[variable] = 0
    for place, variable in enumerate(before):
        selection.members[place], selection.selected[variable] = variable, 1
    selection.size[0], selection.beliefs.value[0] = len(before), belief
    return False
