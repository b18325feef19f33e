"""The marginal likelihood of a regression's subsets, with the coefficients summed out."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.normal import LOG_ROOT_TWO_PI
from bayesieve.kernels.runtime.compiled import as_bool, as_int, kernel
from bayesieve.models.regression.family import RegressionFamily
from bayesieve.models.regression.parameters import LOG_C_SPREAD
from bayesieve.samplers.regression.laplace import fit_anew, log_weight
from bayesieve.samplers.regression.part import Part, log_hyperprior
from bayesieve.samplers.regression.state import new_part

TRIES = 16  # importance draws for each evaluation of the exact likelihood
TALL, TRIES_IF_TALL = 1000, 4  # from so many rows on, Laplace's fit is close and a draw is costly
FEWEST_POOLS, MOST_POOLS = 3, 64
AIM = 0.05  # the relative error of one subset's estimate at which it stops


def log_marginals(
    family: RegressionFamily, indicators: NDArray, hyperparameters: NDArray, rng: np.random.Generator
) -> NDArray[np.float64]:
    """log p(y, hyperparameters | subset) for each row, by importance sampling. Minus infinity if singular.

    A flat prior has the density 1 on some scale that is the same for every subset.
    """
    compiled, found = family.outcome.compiled(), np.empty(len(indicators))
    part = new_part(family, compiled, int(np.count_nonzero(indicators, axis=1).max(initial=0)))
    tries = TRIES if family.design.rows < TALL else TRIES_IF_TALL
    for state, (row, values) in enumerate(zip(indicators, hyperparameters, strict=True)):
        if family.learns_c:
            part.now["log_c"] = values[0]
        part.rows.parameters[:] = values[int(family.learns_c) :]
        found[state] = _estimate(part, np.flatnonzero(row), tries, rng)
    spreads = np.append(family.outcome.parameter_prior[1], [LOG_C_SPREAD] * family.learns_c)
    return found - (np.log(spreads[spreads < np.inf]) + LOG_ROOT_TWO_PI).sum()


@kernel
def _estimate(part: Part, members: NDArray, tries: int, rng: np.random.Generator) -> float:
    score = fit_anew(part, members)
    if score == -np.inf:
        return -np.inf
    if part.now[0].gaussian:
        return score + log_hyperprior(part)
    total, squares = -np.inf, -np.inf
    for pools in range(1, MOST_POOLS + 1):
        weight = log_weight(part, as_bool(False), as_int(0), tries, rng)
        total, squares = np.logaddexp(total, weight), np.logaddexp(squares, 2 * weight)
        if pools >= FEWEST_POOLS and math.exp(squares - 2 * total) - 1 / pools < AIM**2:
            break
    return total - math.log(pools) + log_hyperprior(part)
