"""One draw of a regression chain, and the form in which a trace holds its coefficients."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.rows import EXACT
from bayesieve.kernels.runtime.compiled import as_bool, as_int, by_address, inner_kernel, kernel
from bayesieve.samplers.regression.basis import follow
from bayesieve.samplers.regression.candidates import Candidates
from bayesieve.samplers.regression.excursion import excursion, how_many, set_out
from bayesieve.samplers.regression.laplace import fine, fit
from bayesieve.samplers.regression.part import POINT, Part, log_likelihood, log_variances
from bayesieve.samplers.regression.transport import move_effects, record_effects
from bayesieve.samplers.regression.walk import Likelihood, Selection, log_subset_prior, members_of
from bayesieve.samplers.regression.within import (
    hamiltonian,
    move_c,
    move_parameters,
    present_squares,
    stretch,
)

# One part's moves of one kind within a subset, and how they have fared.
WITHIN = np.dtype([("step", "f8"), ("count", "i8"), ("proposed", "f8"), ("accepted", "f8")])
HAMILTONIAN, PARAMETERS, STRETCH = range(3)
QUARTER_TURN = math.pi / 2  # which takes a Gaussian to an independent draw
MORE_TURNS = 2.0  # at most, where classes separate: the fit is then narrower than the posterior
SMALL_STEP_SHARE = 0.1  # of the trajectories, whose steps are shorter, for walls that the fit doesn't see


@by_address
class Schedule(NamedTuple):
    """The moves of one cycle. It changes only while tuning."""

    excursions: NDArray  # records of `EXCURSION`
    within: NDArray  # [part, kind]: records of `WITHIN`; the Hamiltonian's count is its most leaps
    within_chance: NDArray[np.float64]  # [part]: that a cycle makes those moves
    spreads: tuple[NDArray[np.float64], ...]  # for `move_parameters`, each with a spare last row
    room: NDArray[np.int64]


@inner_kernel
def _tally(kind: Any, is_accepted: bool) -> None:
    kind.proposed += 1
    kind.accepted += is_accepted


@inner_kernel
def _move_within(part: Part, kinds: NDArray, spread: NDArray, rng: np.random.Generator) -> None:
    if kinds[HAMILTONIAN].count and fit(part, fine(part)) > -np.inf:
        step = kinds[HAMILTONIAN].step * (
            0.3 if rng.random() < SMALL_STEP_SHARE else 0.8 + 0.4 * rng.random()
        )
        turn = QUARTER_TURN * (1 + MORE_TURNS * rng.random() * part.now[0].separable)
        leaps = min(max(round(turn / step), 1), kinds[HAMILTONIAN].count)
        _tally(kinds[HAMILTONIAN], hamiltonian(part, step, leaps, rng))
    else:
        part.now[0].log_likelihood = log_likelihood(part, part.fitted, as_int(EXACT))
    sums = present_squares(part)
    for _ in range(kinds[PARAMETERS].count):
        _tally(kinds[PARAMETERS], move_parameters(part, sums, spread, kinds[PARAMETERS].step, rng))
    for _ in range(kinds[STRETCH].count):
        _tally(kinds[STRETCH], stretch(part, present_squares(part), kinds[STRETCH].step, rng))
    if part.now[0].log_c_spread:
        move_c(part, present_squares(part), rng)


@inner_kernel
def move_given_subset(
    likelihoods: tuple[Likelihood, ...],
    members: NDArray,
    schedule: Schedule,
    has_moved: bool,
    rng: np.random.Generator,
) -> None:
    """The rest of a cycle, after its excursions."""
    for place, each in enumerate(likelihoods):
        is_stale = move_effects(each.collapsed, each.part, members, rng) or has_moved
        follow(each.part.basis, each.part.predictors, members)
        if rng.random() < schedule.within_chance[place]:
            _move_within(each.part, schedule.within[place], schedule.spreads[place], rng)
        elif is_stale:
            each.part.now[0].log_likelihood = log_likelihood(each.part, each.part.fitted, as_int(EXACT))


@inner_kernel
def record(part: Part, stored: NDArray) -> float:
    """Write log c, the parameters, and the coefficients in the columns' units, the variables' ascending.

    Returns the log likelihood less half the squared length of the standardised coefficients. Unlike a
    density, that doesn't depend on the outcome's units in a way that varies with the subset's size.
    """
    basis, predictors, equations, sums = (
        part.basis,
        part.predictors,
        len(part.precision),
        present_squares(part),
    )
    stored[0], first, found = part.now[0].log_c, 1 + len(part.rows.parameters), part.vectors[POINT]
    for place, value in enumerate(part.rows.parameters):
        stored[1 + place] = value
    for term in range(basis.size[0] - 1, basis.fixed - 1, -1):
        variable, slot = basis.members[term], basis.fixed
        for other in basis.members[basis.fixed : basis.size[0]]:
            slot += other < variable
        for equation in range(equations):
            own = found[term * equations + equation] / basis.r[term, term]
            stored[first + slot * equations + equation] = slope = own / predictors.lengths[variable]
            for above in range(term):
                along = slope * predictors.along[variable, above] if above < basis.fixed else 0.0
                found[above * equations + equation] -= own * basis.r[term, above] + along
    for term in range(basis.fixed):
        for other in range(basis.fixed):
            for equation in range(equations):
                share = predictors.to_terms[term, other] * found[other * equations + equation]
                stored[first + term * equations + equation] += share
    log_fixed, log_selected = log_variances(part)
    return part.now[0].log_likelihood - 0.5 * (
        sums[0] * math.exp(-log_fixed) + sums[1] * math.exp(-log_selected)
    )


@kernel
def run(
    likelihoods: tuple[Likelihood, ...],
    selection: Selection,
    candidates: Candidates,
    schedule: Schedule,
    cycles: int,
    out: tuple[NDArray, NDArray, tuple[NDArray, ...]],
    rng: np.random.Generator,
) -> None:
    """Fill ``out`` (indicators, log posteriors, each part's parameters; all zero) after every ``cycles``."""
    for draw in range(len(out[1])):
        for _ in range(cycles):
            has_moved = as_bool(False)
            for kind in schedule.excursions:
                for _ in range(how_many(kind, rng)):
                    if set_out(likelihoods, kind, rng):
                        has_moved |= excursion(likelihoods, selection, candidates, kind, schedule.room, rng)
            move_given_subset(likelihoods, members_of(selection), schedule, has_moved, rng)
        out[1][draw] = log_subset_prior(selection) + selection.beliefs.value[0]
        for place, each in enumerate(likelihoods):
            out[1][draw] += record(each.part, out[2][place][draw])
            record_effects(each.collapsed, each.part, out[2][place][draw])
        for variable in members_of(selection):
            out[0][draw, variable] = 1
