"""A Laplace fit of one subset with the utilities summed out. It only guides: acceptance is exact.

The parameters are the coefficients of each class's mean less the last class's, on the orthonormal
basis. A fit starts from the classes alone, so its result is a function of the subset and no more.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.logic.compiled import kernel
from bayesieve.logic.normal import ROOT_HALF, log_cdf
from bayesieve.samplers.probit_basis import (
    Basis,
    add_multiple,
    cholesky,
    dot,
    rescale,
    set_multiple,
    solve_lower,
    solve_upper,
)
from bayesieve.samplers.probit_utilities import Utilities, log_likelihood

MOST_PARAMETERS = 96  # larger subsets are left to the moves given the utilities
_CONVERGED = 0.25  # the nats that one more Newton step may still gain
_FIRST_STEP = 1.77  # Newton's step from zero, for each unit of a regression of the classes
_WIDENING = 1.1


class Laplace(NamedTuple):
    """The last fit. Parameters run through the terms of one regression, then those of the next."""

    codes: NDArray[np.int64]
    indicators: NDArray[np.float64]  # [regression, padded row]: being in that class less being in the last
    precision: NDArray[np.float64]  # [regression, regression], of one term's coefficients a priori
    mode: NDArray[np.float64]
    step: NDArray[np.float64]
    factor: NDArray[np.float64]  # Cholesky's, of minus the Hessian
    means: NDArray[np.float64]  # [class, padded row]; the last class stays at zero
    gradient: NDArray[np.float64]  # [class, padded row], of the log likelihood in the means
    curvature: NDArray[np.float64]  # [regression, regression, padded row], lower triangle
    work: NDArray[np.float64]  # [padded row]
    rivals: NDArray[np.float64]  # [class, 3]
    totals: NDArray[np.float64]  # log det of `factor`, and of the Cholesky factor of `precision`


def new_laplace(utilities: Utilities, basis: Basis) -> Laplace:
    """Working arrays."""
    codes, (classes, width) = utilities.codes, utilities.means.shape
    indicators = np.zeros((classes - 1, width))
    indicators[:, : len(codes)] = (codes == np.arange(classes - 1)[:, None]) - 1.0 * (codes == classes - 1)
    parameters = min((classes - 1) * len(basis.q), MOST_PARAMETERS)
    laplace = Laplace(
        codes,
        indicators,
        np.empty((classes - 1, classes - 1)),
        np.zeros(parameters),
        np.zeros(parameters),
        np.zeros((parameters, parameters)),
        np.zeros((classes, width)),
        np.zeros((classes, width)),
        np.zeros((classes - 1, classes - 1, width)),
        np.zeros(width),
        np.zeros((classes, 3)),
        np.zeros(2),
    )
    set_prior(laplace, utilities)
    return laplace


def set_prior(laplace: Laplace, utilities: Utilities) -> None:
    """Take note of c."""
    count, c = len(laplace.precision), utilities.c[0]
    laplace.precision[:] = (np.eye(count) - utilities.symmetric / (count + 1)) / c
    laplace.totals[1] = -0.5 * (count * math.log(c) + utilities.symmetric * math.log(count + 1))


@kernel
def _set_means(laplace: Laplace, q: NDArray, coefficients: NDArray) -> float:
    """Set the means, and return the log prior density but for its constant."""
    terms, log_prior = len(q), 0.0
    for regression in range(len(laplace.precision)):
        means = laplace.means[regression]
        means[:] = 0.0
        for term in range(terms):
            coefficient = coefficients[regression * terms + term]
            add_multiple(means, coefficient, q[term])
            for other in range(len(laplace.precision)):
                log_prior -= (
                    0.5
                    * coefficient
                    * laplace.precision[regression, other]
                    * coefficients[other * terms + term]
                )
    return log_prior


@kernel
def _expand_two_classes(laplace: Laplace) -> float:
    total, signs = 0.0, laplace.indicators[0]
    means, gradient, curvatures = laplace.means[0], laplace.gradient[0], laplace.curvature[0, 0]
    for row in range(len(laplace.codes)):
        sign = ROOT_HALF * signs[row]
        value, slope, curvature, _ = log_cdf(sign * means[row])
        total += value
        gradient[row], curvatures[row] = sign * slope, 0.5 * curvature
    return total


@kernel
def _expand_rivals(
    means: NDArray, row: int, winner: int, noise: float, rivals: NDArray
) -> tuple[float, float, float, float]:
    """Expand in the winner's noise: its prior, and its beating each rival."""
    total, total_slope, total_curvature, total_third = -0.5 * noise * noise, -noise, 1.0, 0.0
    for code in range(len(rivals)):
        if code != winner:
            value, slope, curvature, third = log_cdf(means[winner, row] - means[code, row] + noise)
            rivals[code, 0], rivals[code, 1], rivals[code, 2] = slope, curvature, third
            total, total_slope = total + value, total_slope + slope
            total_curvature, total_third = total_curvature + curvature, total_third + third
    return total, total_slope, total_curvature, total_third


@kernel
def _expand_more_classes(laplace: Laplace) -> float:
    """Each row's integral over its winner's noise is replaced by its own Laplace approximation."""
    means, rivals, total, product = laplace.means, laplace.rivals, 0.0, 1.0
    for row, winner in enumerate(laplace.codes):
        _, slope, curvature, _ = _expand_rivals(means, row, winner, 0.0, rivals)
        value, slope, curvature, third = _expand_rivals(means, row, winner, 1.15 * slope / curvature, rivals)
        inverse = 1 / curvature
        shift = (slope - 0.5 * third * inverse) * inverse
        total, product = total + value + 0.5 * slope * slope * inverse, product * curvature
        if product > 1e100:
            total, product = total - 0.5 * math.log(product), 1.0
        rivals[winner, 0], rivals[winner, 1], rivals[winner, 2] = 0.0, 1.0, 0.0
        pull = 0.0
        for code in range(len(rivals)):
            push = rivals[code, 0] - rivals[code, 1] * shift - 0.5 * rivals[code, 2] * inverse
            push = 0.0 if code == winner else push
            laplace.gradient[code, row], pull = -push, pull + push
        laplace.gradient[winner, row] = pull
        for code in range(len(rivals) - 1):
            share = rivals[code, 1] * inverse
            for other in range(code):
                laplace.curvature[code, other, row] = -share * rivals[other, 1]
            laplace.curvature[code, code, row] = rivals[code, 1] * (1 - share)
    return total - 0.5 * math.log(product)


@kernel
def _newton_step(laplace: Laplace, q: NDArray) -> float:
    """Set the step and the factor, and return the gain that they promise."""
    terms, regressions, hessian = len(q), len(laplace.precision), laplace.factor
    step, work = laplace.step[: terms * regressions], laplace.work
    for one in range(regressions):
        for term in range(terms):
            slope = dot(q[term], laplace.gradient[one])
            for two in range(regressions):
                slope -= laplace.precision[one, two] * laplace.mode[two * terms + term]
            step[one * terms + term] = slope
            for two in range(one + 1):
                for i in range(len(work)):
                    work[i] = laplace.curvature[one, two, i] * q[term, i]
                for other in range(term + 1):
                    entry = dot(work, q[other]) + laplace.precision[one, two] * (other == term)
                    hessian[one * terms + term, two * terms + other] = entry
                    hessian[one * terms + other, two * terms + term] = entry
    laplace.totals[0] = cholesky(hessian, len(step))
    solve_lower(hessian, step)
    gain = 0.5 * dot(step, step)
    solve_upper(hessian, step)
    return gain


@kernel
def _start(laplace: Laplace, q: NDArray) -> None:
    """Regress the classes on the basis, and lengthen the result as discriminant analysis would."""
    terms, explained, total = len(q), 0.0, 0.0
    for regression in range(len(laplace.precision)):
        total += dot(laplace.indicators[regression], laplace.indicators[regression])
        for term in range(terms):
            laplace.mode[regression * terms + term] = along = dot(laplace.indicators[regression], q[term])
            explained += along * along
    rescale(laplace.mode[: terms * len(laplace.precision)], _FIRST_STEP / (1 - 0.7 * explained / total))


@kernel
def fit(laplace: Laplace, basis: Basis) -> float:
    """Find the mode by Newton's method, and return the approximate log marginal likelihood."""
    q, count = basis.q[: basis.size[0]], basis.size[0] * len(laplace.precision)
    mode, step = laplace.mode[:count], laplace.step[:count]
    _start(laplace, q)
    best, gain = -np.inf, 0.0
    for _ in range(20):
        value = _set_means(laplace, q, mode)
        value += (
            _expand_two_classes(laplace) if len(laplace.precision) == 1 else _expand_more_classes(laplace)
        )
        if value < best - _CONVERGED:  # overshot: go half of the way back
            rescale(step, 0.5)
            add_multiple(mode, -1.0, step)
            continue
        best, gain = value, _newton_step(laplace, q)
        add_multiple(mode, 1.0, step)
        if gain < _CONVERGED:
            break
    return best + min(gain, _CONVERGED) - laplace.totals[0] + len(q) * laplace.totals[1]


@kernel
def _log_importance(laplace: Laplace, q: NDArray, utilities: Utilities, squares: float) -> float:
    """Set the means from the coefficients in ``step``; return their exact density over the proposal's."""
    count = len(q) * len(laplace.precision)
    log_prior = _set_means(laplace, q, laplace.step) + len(q) * laplace.totals[1]
    log_proposal = laplace.totals[0] - count * math.log(_WIDENING) - 0.5 * squares
    return log_likelihood(utilities, laplace.means) + log_prior - log_proposal


@kernel
def propose_means(laplace: Laplace, basis: Basis, utilities: Utilities, rng: np.random.Generator) -> float:
    """Draw ``laplace.means`` around the last fit, and return their log importance weight."""
    step = laplace.step[: basis.size[0] * len(laplace.precision)]
    for parameter in range(len(step)):
        step[parameter] = rng.standard_normal()
    squares = dot(step, step)
    solve_upper(laplace.factor, step)
    rescale(step, _WIDENING)
    add_multiple(step, 1.0, laplace.mode)
    return _log_importance(laplace, basis.q[: basis.size[0]], utilities, squares)


@kernel
def weigh_means(laplace: Laplace, basis: Basis, utilities: Utilities) -> float:
    """The log importance weight of the chain's own means, had `propose_means` drawn them."""
    q, count, squares = basis.q[: basis.size[0]], basis.size[0] * len(laplace.precision), 0.0
    for regression in range(len(laplace.precision)):
        set_multiple(laplace.work, 1.0, utilities.means[regression])
        add_multiple(laplace.work, -1.0, utilities.means[-1])
        for term in range(len(q)):
            laplace.step[regression * len(q) + term] = dot(laplace.work, q[term])
    for column in range(count):
        normal = 0.0
        for row in range(column, count):
            normal += laplace.factor[row, column] * (laplace.step[row] - laplace.mode[row])
        squares += (normal / _WIDENING) ** 2
    return _log_importance(laplace, q, utilities, squares)
