"""A Laplace fit of one subset with the utilities summed out, and importance draws around it.

The parameters are the coefficients of each class's mean less the last class's, on the orthonormal
basis. A fit starts from the classes alone, so its result is a function of the subset and no more.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import inner_kernel
from bayesieve.kernels.vectors.algebra import (
    add_multiple,
    cholesky,
    clear,
    dot,
    set_multiple,
    set_product,
    solve,
    solve_transposed,
)
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.kernels.vectors.doubles import EIGHT
from bayesieve.samplers.acceptance import accept
from bayesieve.samplers.probit.odds import Odds, differentiate, guiding_log_likelihood, new_odds
from bayesieve.samplers.probit.utilities import Utilities, log_likelihood

_CONVERGED = 0.5  # the nats that one more Newton step may still gain
_FIRST_STEP = 1.77  # Newton's step from zero, for each unit of a regression of the classes
_WIDENING = 1.1  # of the importance draws' spread
_SKEW = 0.6  # how far beyond the mode they centre, as a share of it, when the classes separate
_LOG_DETERMINANT, PRIOR_LOG_DETERMINANT = range(2)


class Laplace(NamedTuple):
    """The last fit. Parameters run through the terms of one regression, then those of the next."""

    odds: Odds
    precision: NDArray[np.float64]  # [regression, regression], of one term's coefficients a priori
    vectors: NDArray[np.float64]  # over the parameters: the mode, and a step from it
    factor: NDArray[np.float64]  # Cholesky's, of minus the Hessian
    totals: NDArray[np.float64]  # half the log determinants of minus the Hessian and of `precision`


def new_laplace(utilities: Utilities, parameters: int) -> Laplace:
    """Working arrays for fits of up to this many parameters."""
    classes, width = utilities.means.shape
    laplace = Laplace(
        new_odds(utilities.codes, classes, width),
        np.empty((classes - 1, classes - 1)),
        aligned_zeros(2, parameters),
        aligned_zeros(parameters, parameters),
        np.zeros(2),
    )
    set_prior(laplace, utilities)
    return laplace


def set_prior(laplace: Laplace, utilities: Utilities) -> None:
    """Take note of c."""
    count, c = len(laplace.precision), utilities.c[0]
    laplace.precision[:] = (np.eye(count) - utilities.symmetric / (count + 1)) / c
    laplace.totals[PRIOR_LOG_DETERMINANT] = -0.5 * (
        count * math.log(c) + utilities.symmetric * math.log(count + 1)
    )


@inner_kernel
def _set_means(means: NDArray, precision: NDArray, q: NDArray, coefficients: NDArray) -> float:
    """Set the means, and return the log prior density but for its constant."""
    terms, squares = len(q), 0.0
    for one in range(len(precision)):
        clear(means[one])
        for term in range(terms):
            coefficient = coefficients[one * terms + term]
            add_multiple(means[one], coefficient, q[term])
            for two in range(len(precision)):
                squares += coefficient * precision[one, two] * coefficients[two * terms + term]
    return -0.5 * squares


@inner_kernel
def _normal_equations(
    odds: Odds, precision: NDArray, q: NDArray, mode: NDArray, slopes: NDArray, hessian: NDArray
) -> None:
    terms, work = len(q), odds.sums[0]
    for one in range(len(precision)):
        for term in range(terms):
            slope = dot(q[term], odds.gradient[one])
            for two in range(len(precision)):
                slope -= precision[one, two] * mode[two * terms + term]
            slopes[one * terms + term] = slope
            for two in range(one + 1):
                set_product(work, odds.curvature[one, two], q[term])
                for other in range(term + 1):
                    entry = dot(work, q[other]) + precision[one, two] * (other == term)
                    hessian[two * terms + other, one * terms + term] = entry
                    hessian[two * terms + term, one * terms + other] = entry


@inner_kernel
def _start(wins: NDArray, q: NDArray, mode: NDArray, work: NDArray) -> None:
    """Regress the classes on the basis, and lengthen the result as discriminant analysis would."""
    squares = 0.0
    for regression in range(len(wins) - 1):
        set_multiple(work, 1.0, wins[regression])
        add_multiple(work, -1.0, wins[-1])
        squares += dot(work, work)
        for term in range(len(q)):
            mode[regression * len(q) + term] = dot(work, q[term])
    set_multiple(mode, _FIRST_STEP / (1 - 0.7 * dot(mode, mode) / (squares + 1)), mode)


@inner_kernel
def _log_occam_factor(totals: NDArray, terms: int) -> float:
    return terms * totals[PRIOR_LOG_DETERMINANT] - totals[_LOG_DETERMINANT]


@inner_kernel
def fit(laplace: Laplace, q: NDArray) -> float:
    """Find the mode by Newton's method, and return the approximate log marginal likelihood."""
    odds, precision, count = laplace.odds, laplace.precision, len(q) * len(laplace.precision)
    length = count + -count % EIGHT
    mode, step = laplace.vectors[0, :length], laplace.vectors[1, :length]
    clear(mode)
    clear(step)
    _start(odds.wins, q, mode, odds.sums[0])
    best, gain = -np.inf, 0.0
    for _ in range(20):
        value = _set_means(odds.means, precision, q, mode) + guiding_log_likelihood(odds)
        differentiate(odds)
        if value < best - _CONVERGED:  # overshot: go half of the way back
            set_multiple(step, 0.5, step)
            add_multiple(mode, -1.0, step)
            continue
        _normal_equations(odds, precision, q, mode, step, laplace.factor)
        laplace.totals[_LOG_DETERMINANT] = cholesky(laplace.factor, count)
        solve_transposed(laplace.factor, step, count)
        best, gain = value, 0.5 * dot(step, step)
        solve(laplace.factor, step, count)
        add_multiple(mode, 1.0, step)
        if gain < _CONVERGED:
            break
    return best + min(gain, _CONVERGED) + _log_occam_factor(laplace.totals, len(q))


@inner_kernel
def _squared_length(factor: NDArray, vector: NDArray, count: int) -> float:
    """In the metric of the fit's curvature."""
    squares = 0.0
    for row in range(count):
        along = vector[row] / factor[row, row]
        for column in range(row + 1, count):
            along += factor[row, column] * vector[column]
        squares += along * along
    return squares


@inner_kernel
def log_evidence(
    laplace: Laplace,
    q: NDArray,
    utilities: Utilities,
    means: NDArray,
    own: bool,
    tries: int,
    rng: np.random.Generator,
) -> float:
    """Estimate the marginal likelihood without bias, by importance draws around the last fit.

    One draw is chosen by its guiding weight, written to ``means``, and weighed by the true likelihood.
    With ``own``, the means that are there stand in for the first draw and are the chosen one.
    """
    odds, precision, factor = laplace.odds, laplace.precision, laplace.factor
    mode, draw, count = laplace.vectors[0], laplace.vectors[1], len(q) * len(precision)
    # Where the classes are nearly separable, the posterior reaches outwards from its mode.
    outwards = 1 + _SKEW * count / (count + _squared_length(factor, mode, count))
    total, chosen = -np.inf, 0.0
    for attempt in range(tries):
        if own and attempt == 0:
            for place in range(count):
                term = q[place % len(q)]
                draw[place] = (
                    dot(means[place // len(q)], term) - dot(means[-1], term) - outwards * mode[place]
                )
        else:
            for place in range(count):
                draw[place] = _WIDENING * rng.standard_normal()
            solve(factor, draw, count)
        weight = 0.5 * _squared_length(factor, draw, count) / _WIDENING**2
        for place in range(count):
            draw[place] += outwards * mode[place]
        weight += _set_means(odds.means, precision, q, draw)
        guide = guiding_log_likelihood(odds)
        total = np.logaddexp(total, weight + guide)
        if attempt == 0 or (not own and accept(weight + guide - total, rng)):
            chosen = guide
            for code in range(0 if own else len(means)):
                set_multiple(means[code], 1.0, odds.means[code])
    volume = count * math.log(_WIDENING) + _log_occam_factor(laplace.totals, len(q))
    return total - math.log(tries) + volume + log_likelihood(utilities, means) - chosen
