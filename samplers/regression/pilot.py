"""A stepwise search before the chains start: a good fit, and which variables are worth proposing often."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bayesieve.data.errors import InputError
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.models.outcomes.outcome import Compiled
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.models.regression.family import RegressionFamily
from bayesieve.samplers.regression.collapsed import NONE, Effects
from bayesieve.samplers.regression.effects import new_effects
from bayesieve.samplers.regression.part import Part
from bayesieve.samplers.regression.quadratic import Quadratic, new_quadratic, no_quadratic
from bayesieve.samplers.regression.screen import Screen, new_screen
from bayesieve.samplers.regression.state import new_part, settle

SHORTLIST = 500  # the variables that are looked at again between passes over all
MOST_NEWTON_STEPS = 30
C_GRID = np.linspace(-3, 3, 9)  # in standard deviations of the prior
STEP_LENGTHS = 3.0 ** np.arange(-4, 3)
DIFFERENCE = 1e-5  # in a parameter, for its derivative


class Start(NamedTuple):
    """What the search found for one likelihood."""

    typical: NDArray[np.float64]  # the fitted predictor
    log_c: float
    parameters: NDArray[np.float64]
    spread: NDArray[np.float64]  # of those given the predictor, as `move_parameters` takes it
    quadratic: Quadratic
    effects: Effects
    reference: Quadratic
    referenced: int = NONE  # the effect that it sums out


class Pilot(NamedTuple):
    members: list[int]  # without the forced ones
    merit: NDArray[np.float64]  # it sums to 1
    starts: list[Start]
    seen: NDArray[np.int8] | None = None  # [draw, variable]: sets that the chains should know to jump between


def run_pilot(families: Sequence[RegressionFamily], prior: SubsetPrior, slots: int | None = None) -> Pilot:
    """Add the best variable for as long as that raises the Laplace posterior. It only shapes proposals.

    ``slots`` is for `new_effects`.
    """
    compiled, largest = [family.outcome.compiled() for family in families], len(prior.log_size) - 1
    parts = [new_part(*each, len(prior.forced) + largest) for each in zip(families, compiled, strict=True)]
    for part, family in zip(parts, families, strict=True):
        part.rows.parameters[:] = family.outcome.rough_parameters
    screens, members = [new_screen(part) for part in parts], prior.forced.tolist()
    merit, free = np.zeros(len(prior.log_weight)), np.flatnonzero(prior.log_weight > -np.inf)
    shortlist, next_pass = free, 0
    while True:
        spreads = [_fit_all(*each, members) for each in zip(parts, screens, compiled, strict=True)]
        size = len(members) - len(prior.forced)
        if size >= min(largest, families[0].design.rows // 4 + 1) or out_of_time():
            break
        offered = np.setdiff1d(free if size >= next_pass else shortlist, members)
        gains = sum(settle(*each, members, offered)[1] for each in zip(parts, screens, strict=True))
        gains += prior.log_weight[offered] + prior.log_size[size + 1] - prior.log_size[size]
        order = np.argsort(-gains.round(6), stable=True)
        merit[offered[order]] = np.maximum(merit[offered[order]], 1 / (5 + np.arange(len(order))))
        if size >= next_pass:
            shortlist, next_pass = offered[order[:SHORTLIST]], 2 * size + 1
        if not len(order) or not gains[order[0]] > 0:
            break
        members.append(int(offered[order[0]]))
        if not all(settle(*each, members)[0] > -np.inf for each in zip(parts, screens, strict=True)):
            free, shortlist = np.setdiff1d(free, members[-1:]), np.setdiff1d(shortlist, [members.pop()])
    merit[free] += 1e-9
    merit[members] = merit.max()
    starts = []
    for part, screen, spread, family in zip(parts, screens, spreads, families, strict=True):
        _fit_c(part, screen, np.array(members))
        quadratic = new_quadratic(part, merit) if len(part.precision) == 1 and len(free) else no_quadratic()
        log_c = float(part.now[0]["log_c"])
        starts.append(
            Start(
                part.fitted.copy(),
                log_c,
                part.rows.parameters.copy(),
                spread,
                quadratic,
                new_effects(family, slots),
                no_quadratic(),
            )
        )
    return Pilot(members[len(prior.forced) :], merit / (merit.sum() or 1), starts)


def _fit_c(part: Part, screen: Screen, members: NDArray) -> None:
    """Settle at a learned c's rough posterior mean."""
    now = part.now[0]
    if now["log_c_spread"] and len(members):
        grid, scores = now["log_c_mean"] + now["log_c_spread"] * C_GRID, []
        for now["log_c"] in grid:
            scores.append(settle(part, screen, members)[0])
        now["log_c"] = softmax(scores - C_GRID**2 / 2) @ grid
    settle(part, screen, members)


def _fit_all(part: Part, screen: Screen, compiled: Compiled, members: list[int]) -> NDArray[np.float64]:
    """Fit the coefficients and the outcome's parameters in turn. Returns the spread of the second."""
    for _ in range(MOST_NEWTON_STEPS):
        if not settle(part, screen, np.array(members))[0] > -np.inf:
            raise InputError("The outcome can't be fitted: it, the offset or the covariates are too extreme.")
        part.typical[:] = part.fitted
        spread, has_moved = _step_parameters(part, compiled)
        if not has_moved:
            break
    return np.vstack([spread, np.zeros(len(spread))])


def _step_parameters(part: Part, compiled: Compiled) -> tuple[NDArray[np.float64], bool]:
    """One Newton step, with the products of the rows' slopes as the curvature (Berndt et al. 1974)."""
    start, (mean, tightness), predictor = (
        part.rows.parameters.copy(),
        part.parameter_prior,
        part.fitted + part.offset,
    )
    if not len(start):
        return np.zeros((0, 0)), False

    def log_posterior(at: NDArray) -> float:
        return compiled.at(predictor, at).terms.sum() - 0.5 * (((at - mean) * tightness) ** 2).sum()

    before, terms = log_posterior(start), part.rows.terms.copy()
    slopes = np.array(
        [compiled.at(predictor, at).terms - terms for at in start + DIFFERENCE * np.eye(len(start))]
    )
    slopes /= DIFFERENCE
    spread = np.linalg.inv(np.linalg.cholesky(slopes @ slopes.T + np.diag(tightness**2 + 0.1)))
    pull = spread @ (slopes.sum(axis=1) - (start - mean) * tightness**2)
    # Outliers inflate that curvature, so longer steps are tried too.
    trials = start + np.outer(STEP_LENGTHS if pull @ pull > 0.1 else [], pull @ spread)
    gains = np.array([0.0, *(log_posterior(trial) - before for trial in trials)])
    part.rows.parameters[:] = [start, *trials][np.nanargmax(gains)]
    return spread, bool(np.nanmax(gains) > 0.5)
