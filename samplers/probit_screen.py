"""What each variable would add to a subset's score, from a few dot products and no refit.

It is the gain of one Newton step in a weighted regression. Given the utilities that is exact.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.design import SINGULAR
from bayesieve.logic.compiled import kernel
from bayesieve.samplers.probit_basis import Basis, add_multiple, cholesky, dot, rescale, set_multiple
from bayesieve.samplers.probit_laplace import Laplace
from bayesieve.samplers.probit_utilities import Utilities

_OCCAM, _STRETCH, _RESIDUAL = range(3)


class Screen(NamedTuple):
    """The vectors that a candidate is multiplied with: the subset's terms, then its residuals."""

    probes: NDArray[np.float64]  # [probe, padded row], with spare ones because they are used in fours
    weights: NDArray[np.float64]  # [2, padded row]: of the rows, and their square roots
    products: NDArray[np.float64]  # [probe]
    covariance: NDArray[np.float64]  # [regression, regression]
    terms: NDArray[np.int64]  # one number
    constants: NDArray[np.float64]  # the price of a variable, and how much one Newton step falls short


def new_screen(utilities: Utilities, basis: Basis) -> Screen:
    """Working arrays."""
    regressions, width = utilities.responses.shape
    count = len(basis.q) + regressions + 3
    return Screen(
        np.zeros((count, width)),
        np.ones((2, width)),
        np.zeros(count),
        np.zeros((regressions, regressions)),
        np.zeros(1, np.int64),
        np.zeros(3),
    )


@kernel
def _project_out(probes: NDArray, probe: int, terms: int) -> None:
    for term in range(terms):
        add_multiple(probes[probe], -dot(probes[probe], probes[term]), probes[term])


@kernel
def screen_given_utilities(screen: Screen, utilities: Utilities, basis: Basis) -> None:
    """Prepare for equation 22. The columns are orthogonal to the fixed terms, which so need no probe."""
    c, terms = utilities.c[0], basis.size[0] - basis.fixed
    for term in range(terms):
        set_multiple(screen.probes[term], 1.0, basis.q[basis.fixed + term])
    for regression in range(len(utilities.responses)):
        set_multiple(
            screen.probes[terms + regression], math.sqrt(c / (1 + c)), utilities.responses[regression]
        )
        _project_out(screen.probes, terms + regression, terms)
    screen.terms[0] = terms
    screen.constants[_OCCAM] = -0.5 * len(utilities.responses) * math.log1p(c)
    screen.constants[_STRETCH] = 0.0


@kernel
def _separate_curvature(screen: Screen, laplace: Laplace) -> float:
    """Write the curvature as row weights times one matrix over the regressions. Returns its log det L.

    The g-prior is a ridge on the means, so it adds its precision to every row's curvature.
    """
    weights, total = screen.weights[0], 0.0
    weights[:] = 0.0
    for one in range(len(laplace.precision)):
        for row in range(len(weights)):
            weights[row] += laplace.curvature[one, one, row] + laplace.precision[one, one]
    for row in range(len(weights)):
        screen.weights[1, row] = math.sqrt(weights[row])
        total += weights[row]
    for one in range(len(laplace.precision)):
        for two in range(one + 1):
            summed = laplace.curvature[one, two].sum() + len(weights) * laplace.precision[one, two]
            screen.covariance[one, two] = summed / total
    return cholesky(screen.covariance, len(laplace.precision))


@kernel
def screen_at_mode(screen: Screen, laplace: Laplace, basis: Basis) -> None:
    """Prepare with the utilities summed out, from the last Laplace fit."""
    terms, regressions = basis.size[0], len(laplace.precision)
    probes, roots = screen.probes, screen.weights[1]
    screen.constants[_OCCAM] = laplace.totals[1] - _separate_curvature(screen, laplace)
    for term in range(terms):
        for row in range(len(roots)):
            probes[term, row] = roots[row] * basis.q[term, row]
        _project_out(probes, term, term)
        rescale(probes[term], 1 / math.sqrt(dot(probes[term], probes[term])))
    residual = 0.0
    for one in range(regressions):
        probe = probes[terms + one]
        set_multiple(probe, 1.0, laplace.gradient[one])
        for two in range(regressions):
            add_multiple(probe, -laplace.precision[one, two], laplace.means[two])
        for row in range(len(roots)):
            probe[row] /= roots[row]
        for two in range(one):
            add_multiple(probe, -screen.covariance[one, two], probes[terms + two])
        rescale(probe, 1 / screen.covariance[one, one])
        _project_out(probes, terms + one, terms)
        residual += dot(probe, probe)
    for probe_number in range(terms + regressions):
        for row in range(len(roots)):
            probes[probe_number, row] *= roots[row]
    screen.terms[0] = terms
    screen.constants[_STRETCH] = 0.5 / (residual + 1e-9)


@kernel
def gain(screen: Screen, column: NDArray, weighted: bool) -> float:
    """The change in the log score if this unit column joined the subset."""
    terms, regressions = screen.terms[0], len(screen.covariance)
    probes, products, length = screen.probes, screen.products, 1.0
    for first in range(0, terms + regressions, 4):
        one = two = three = four = 0.0
        for row in range(len(column)):
            one += probes[first, row] * column[row]
            two += probes[first + 1, row] * column[row]
            three += probes[first + 2, row] * column[row]
            four += probes[first + 3, row] * column[row]
        products[first], products[first + 1], products[first + 2], products[first + 3] = one, two, three, four
    if weighted:
        length = 0.0
        for row in range(len(column)):
            length += screen.weights[0, row] * column[row] * column[row]
    left, statistic = length, 0.0
    for term in range(terms):
        left -= products[term] ** 2
    for regression in range(regressions):
        statistic += products[terms + regression] ** 2
    if not left > 0.1 * SINGULAR * length:
        return -np.inf
    statistic /= left
    price = screen.constants[_OCCAM] - (0.5 * regressions * math.log(length) if weighted else 0.0)
    return price + 0.5 * statistic * (1 + screen.constants[_STRETCH] * statistic)
