"""What each variable would add to a subset's score, from a few dot products and no refit.

It is the gain of one Newton step in a weighted regression. Given the utilities that is exact.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.design import SINGULAR
from bayesieve.kernels.runtime.compiled import inner_kernel
from bayesieve.kernels.vectors.algebra import add_multiple, cholesky, dot, set_multiple, set_product
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.kernels.vectors.doubles import EIGHT, load, spread, total
from bayesieve.samplers.probit.laplace import PRIOR_LOG_DETERMINANT, Laplace
from bayesieve.samplers.probit.utilities import Utilities

# With the utilities summed out, one Newton step falls short of the refit: the more so the larger the
# share of the residuals that it explains. These stretch it. They bear on speed alone.
_OFFSET, _STRETCH, _STRETCH_BY_SHARE, _RELIEF_BY_SHARE = -0.3, 1.5, 0.5, 0.3
# Large gains are wrong by several nats, so past this one they count for less, and rivals get their turn.
_KNEE, _SLOPE_PAST_KNEE = 9.0, 0.4
_TERMS, _PRICE, _LINEAR, _QUADRATIC, _VOLUME = range(5)  # places in `Screen.constants`


class Screen(NamedTuple):
    """The vectors that a candidate is multiplied with: the subset's terms, then its residuals."""

    probes: NDArray[np.float64]  # [probe, padded row], with spare ones because they are used in fours
    weights: NDArray[np.float64]  # [3, padded row]: of the rows, then their square roots, then one over those
    covariance: NDArray[np.float64]  # [regression, padded regression]
    constants: NDArray[np.float64]


def new_screen(utilities: Utilities, terms: int) -> Screen:
    """Working arrays for subsets of up to this many terms."""
    regressions, width = utilities.responses.shape
    probes = aligned_zeros(terms + regressions + 3, width)
    return Screen(probes, aligned_zeros(3, width), aligned_zeros(regressions, regressions), np.zeros(5))


@inner_kernel
def _project_out(probes: NDArray, probe: int, terms: int) -> None:
    for term in range(terms):
        add_multiple(probes[probe], -dot(probes[probe], probes[term]), probes[term])


@inner_kernel
def screen_given_utilities(screen: Screen, responses: NDArray, c: float, q: NDArray) -> None:
    """Prepare for equation 22. ``q`` needn't hold the fixed terms, to which all columns are orthogonal."""
    probes, constants = screen.probes, screen.constants
    for term in range(len(q)):
        set_multiple(probes[term], 1.0, q[term])
    for regression in range(len(responses)):
        set_multiple(probes[len(q) + regression], 1.0, responses[regression])
        _project_out(probes, len(q) + regression, len(q))
    constants[_TERMS], constants[_PRICE] = len(q), -0.5 * len(responses) * math.log1p(c)
    constants[_LINEAR], constants[_QUADRATIC], constants[_VOLUME] = 0.5 * c / (1 + c), 0.0, 0.0


@inner_kernel
def _separate_curvature(screen: Screen, curvature: NDArray, precision: NDArray) -> float:
    """Write the curvature as row weights times one matrix over the regressions, and factor that.

    The g-prior is a ridge on the means, so it adds its precision to every row's curvature.
    """
    weights, roots, ones, ridge = screen.weights[0], screen.weights[1], screen.weights[2], 0.0
    for one in range(len(precision)):
        ridge += precision[one, one]
    ones[:] = 1.0
    set_multiple(weights, ridge, ones)
    for one in range(len(precision)):
        add_multiple(weights, 1.0, curvature[one, one])
    scale = 1 / dot(weights, ones)
    for one in range(len(precision)):
        for two in range(one + 1):
            screen.covariance[two, one] = scale * (
                dot(curvature[one, two], ones) + len(ones) * precision[one, two]
            )
    for row in range(len(weights)):
        roots[row] = math.sqrt(weights[row])
        ones[row] = 1 / roots[row]
    return cholesky(screen.covariance, len(precision))


@inner_kernel
def screen_at_mode(screen: Screen, laplace: Laplace, q: NDArray) -> None:
    """Prepare with the utilities summed out, from the last Laplace fit."""
    terms, odds, precision = len(q), laplace.odds, laplace.precision
    probes, roots, constants = screen.probes, screen.weights[1], screen.constants
    price = laplace.totals[PRIOR_LOG_DETERMINANT] - _separate_curvature(screen, odds.curvature, precision)
    for term in range(terms):
        set_product(probes[term], roots, q[term])
        _project_out(probes, term, term)
        set_multiple(probes[term], 1 / math.sqrt(dot(probes[term], probes[term])), probes[term])
    residual = 1e-9
    for one in range(len(precision)):
        probe = probes[terms + one]
        set_multiple(probe, 1.0, odds.gradient[one])
        for two in range(len(precision)):
            add_multiple(probe, -precision[one, two], odds.means[two])
        set_product(probe, probe, screen.weights[2])
        for two in range(one):
            add_multiple(probe, -screen.covariance[two, one], probes[terms + two])
        set_multiple(probe, screen.covariance[one, one], probe)
        _project_out(probes, terms + one, terms)
        residual += dot(probe, probe)
    for place in range(terms + len(precision)):
        set_product(probes[place], probes[place], roots)
    constants[_TERMS], constants[_PRICE], constants[_VOLUME] = terms, price + _OFFSET, -0.5 * len(precision)
    constants[_LINEAR] = 0.5 * _STRETCH + _RELIEF_BY_SHARE * (terms + 1) * len(precision) / residual
    constants[_QUADRATIC] = 0.5 * _STRETCH_BY_SHARE / residual


@inner_kernel
def gain(screen: Screen, column: NDArray) -> float:
    """The change in the log score if this unit column joined the subset."""
    probes, constants, width = screen.probes, screen.constants, len(column)
    terms = int(constants[_TERMS])
    count, spanned, statistic = terms + len(screen.covariance), 0.0, 0.0
    for probe in range(0, count, 4):
        one = two = three = four = spread(0.0)
        for first in range(0, width, EIGHT):
            values, at = load(column, first), probe * width + first
            one, two = one + values * load(probes, at), two + values * load(probes, at + width)
            three = three + values * load(probes, at + 2 * width)
            four = four + values * load(probes, at + 3 * width)
        for place, product in enumerate((total(one), total(two), total(three), total(four)), probe):
            spanned += product * product if place < terms else 0.0
            statistic += product * product if terms <= place < count else 0.0
    length, price = 1.0, constants[_PRICE]
    weighted = constants[_VOLUME] != 0
    if weighted:
        squares = spread(0.0)
        for first in range(0, width, EIGHT):
            squares = squares + load(column, first) * load(column, first) * load(screen.weights, first)
        length = total(squares)
        price += constants[_VOLUME] * math.log(length)
    if not length - spanned > 0.1 * SINGULAR * length:
        return -np.inf
    statistic /= length - spanned
    found = price + statistic * (constants[_LINEAR] + constants[_QUADRATIC] * statistic)
    if weighted and found > _KNEE:
        return _KNEE + _SLOPE_PAST_KNEE * (found - _KNEE)
    return found
