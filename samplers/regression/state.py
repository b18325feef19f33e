"""Lay a family out as a chain's part, and put a part at the mode of a subset."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.columns import Predictors
from bayesieve.kernels.rows import EXACT
from bayesieve.kernels.runtime.compiled import as_int, kernel
from bayesieve.kernels.runtime.scorer import addresses
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.models.outcomes.outcome import Compiled
from bayesieve.models.regression.family import RegressionFamily
from bayesieve.models.regression.parameters import LOG_C_REACH, LOG_C_SPREAD
from bayesieve.samplers.regression.basis import new_basis
from bayesieve.samplers.regression.laplace import fit_anew
from bayesieve.samplers.regression.part import MODE, SETTINGS, VECTORS, Part, expand, log_likelihood
from bayesieve.samplers.regression.screen import Screen, add_gains


def new_part(
    family: RegressionFamily, compiled: Compiled, variables: int, predictors: Predictors | None = None
) -> Part:
    """With room for so many columns, by default the design's. It is valid while ``compiled`` is alive."""
    outcome, design, now = family.outcome, family.design, np.zeros(1, SETTINGS)
    terms, equations = design.fixed + min(variables, family.capacity), outcome.equations
    now["log_c"] = now["log_c_mean"] = math.log(family.scale)
    now["log_c_spread"], now["log_c_reach"] = LOG_C_SPREAD * family.learns_c, LOG_C_REACH
    now["log_unit"], now["half_log_precision"] = (
        math.log(outcome.unit),
        np.linalg.slogdet(outcome.precision)[1] / 2,
    )
    now["scaled"], now["separable"], now["gaussian"] = outcome.scaled, outcome.separable, outcome.gaussian
    (mean, spread), (offset, fitted, proposed, typical) = (
        outcome.parameter_prior,
        aligned_zeros(4, equations, design.rows),
    )
    part = Part(
        predictors or design.predictors,
        addresses([compiled.scorer]),
        np.zeros(1, np.int64),
        compiled.rows,
        now,
        outcome.precision,
        np.array([mean, 1 / spread]),
        offset,
        fitted,
        proposed,
        typical,
        new_basis(design.predictors, terms),
        aligned_zeros(VECTORS, terms * equations),
        aligned_zeros(terms * equations, terms * equations),
        aligned_zeros(design.rows),
        np.zeros(len(family.random_effects)),
        aligned_zeros(len(family.random_effects), equations, design.rows),
    )
    set_given(part, family)
    typical[:, : design.rows] = outcome.rough_fit(family.shift)
    return part


def set_given(part: Part, family: RegressionFamily) -> None:
    """Take note of what other steps may change: c, unless it is learned, and the offset."""
    now = part.now[0]
    now["log_fixed_c"] = math.log(family.fixed_scale or family.scale)
    if not family.learns_c:
        now["log_c"] = math.log(family.scale)
    if family.offset is not None:
        part.offset[0, : len(family.offset)] = family.shift


def settle(
    part: Part, screen: Screen, members: NDArray, offered: NDArray | None = None
) -> tuple[float, NDArray]:
    """Go to these variables' mode. Returns their Laplace score, and what each offered one would add to it."""
    offered = np.zeros(0, np.int64) if offered is None else offered
    gains = np.zeros(len(offered))
    return _settle(part, screen, np.array(members, np.int64), offered, gains), gains


@kernel
def _settle(part: Part, screen: Screen, members: NDArray, offered: NDArray, gains: NDArray) -> float:
    score = fit_anew(part, members)
    if score == -np.inf:
        return -np.inf
    if len(offered):
        add_gains(screen, part, offered, gains)
    expand(part.basis, part.vectors[MODE], part.fitted)
    part.now[0].log_likelihood = log_likelihood(part, part.fitted, as_int(EXACT))
    return score
