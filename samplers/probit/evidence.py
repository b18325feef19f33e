"""The marginal likelihood of a probit's subsets, with the utilities and the coefficients summed out."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.models.regression.probit_family import ProbitFamily
from bayesieve.samplers.probit.basis import insert, new_basis
from bayesieve.samplers.probit.laplace import Laplace, fit, log_evidence, new_laplace
from bayesieve.samplers.probit.utilities import Utilities, new_utilities

TRIES = 32  # importance draws for each evaluation of the true likelihood


def log_marginals(
    family: ProbitFamily, indicators: NDArray, rng: np.random.Generator, pools: int = 32
) -> NDArray[np.float64]:
    """log p(y | subset) for each row of ``indicators``, by importance sampling. Minus infinity if singular.

    The estimate of the likelihood itself is unbiased, and its variance falls with ``pools``.
    """
    basis = new_basis(family.design, int(np.count_nonzero(indicators, axis=1).max(initial=0)))
    utilities, found = new_utilities(family), np.full(len(indicators), -np.inf)
    laplace = new_laplace(utilities, len(basis.q) * len(utilities.responses))
    for state, row in enumerate(indicators):
        basis.size[0] = basis.fixed
        if all(insert(basis, family.design.columns, variable) for variable in np.flatnonzero(row).tolist()):
            found[state] = _estimate(laplace, basis.q[: basis.size[0]], utilities, pools, rng)
    return found


@kernel
def _estimate(
    laplace: Laplace, q: NDArray, utilities: Utilities, pools: int, rng: np.random.Generator
) -> float:
    fit(laplace, q)
    total = -np.inf
    for _ in range(pools):
        total = np.logaddexp(total, log_evidence(laplace, q, utilities, utilities.means, False, TRIES, rng))
    return total - math.log(pools)
