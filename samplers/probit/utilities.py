"""The utilities and their means: each given the other, and the score of a subset given the utilities."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert

from bayesieve.kernels.normal import (
    ROOT_HALF,
    likeliest_noise,
    log_beats,
    log_win_probability,
    normal_above,
)
from bayesieve.kernels.runtime.compiled import inner_kernel, kernel
from bayesieve.kernels.vectors.algebra import add_multiple, clear, dot, set_multiple
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.models.regression.probit_family import ProbitFamily
from bayesieve.samplers.probit.basis import Basis


class Utilities(NamedTuple):
    """With K classes there are K - 1 regressions, each of one contrast of the utilities."""

    codes: NDArray[np.int64]  # each row's class
    contrasts: NDArray[np.float64]  # [regression, class], orthonormal
    c: NDArray[np.float64]  # one number
    symmetric: bool  # then the classes' average has coefficients too, though the data say nothing of them
    values: NDArray[np.float64]  # [class, padded row]
    responses: NDArray[np.float64]  # [regression, padded row]
    means: NDArray[np.float64]  # [class, padded row]
    rivals: NDArray[np.float64]  # [2, K - 1]: one row's gaps, and ones


def new_utilities(family: ProbitFamily) -> Utilities:
    """Working arrays, at zero."""
    classes, width = len(family.predicted), family.design.columns.shape[1]
    contrasts = helmert(classes) if family.symmetric else np.eye(classes - 1, classes)
    return Utilities(
        np.array(family.outcome.codes, np.int64),
        np.ascontiguousarray(contrasts),
        np.array([family.scale]),
        bool(family.symmetric),
        aligned_zeros(classes, width),
        aligned_zeros(classes - 1, width),
        aligned_zeros(classes, width),
        np.ones((4, classes - 1)),
    )


@inner_kernel
def _explained(vectors: NDArray, basis: Basis) -> float:
    total = 0.0
    for vector in range(len(vectors)):
        for term in range(basis.size[0]):
            total += dot(vectors[vector], basis.q[term]) ** 2
    return total


@inner_kernel
def _log_marginal(vectors: NDArray, c: float, basis: Basis) -> float:
    return 0.5 * (c / (1 + c) * _explained(vectors, basis) - len(vectors) * basis.size[0] * math.log1p(c))


@inner_kernel
def score_given_utilities(utilities: Utilities, basis: Basis) -> float:
    """Equation 8 for the contrasts, without the terms that all subsets share."""
    return _log_marginal(utilities.responses, utilities.c[0], basis)


@inner_kernel
def log_density(utilities: Utilities, basis: Basis) -> float:
    """The log density of all the utilities given the subset, but for the powers of 2 pi."""
    values = utilities.values
    total = _log_marginal(values[: len(values) - 1 + utilities.symmetric], utilities.c[0], basis)
    for code in range(len(values)):
        total -= 0.5 * dot(values[code], values[code])
    return total


@inner_kernel
def set_responses(utilities: Utilities) -> None:
    for regression in range(len(utilities.responses)):
        response = utilities.responses[regression]
        clear(response)
        for code in range(len(utilities.values)):
            add_multiple(response, utilities.contrasts[regression, code], utilities.values[code])


@inner_kernel
def rescale_responses(utilities: Utilities, basis: Basis, rng: np.random.Generator) -> None:
    """Draw the common scale, which the classes don't depend on (Liu and Wu 1999). Draw the means next."""
    responses, c = utilities.responses, utilities.c[0]
    count, squares = len(responses), -c / (1 + c) * _explained(responses, basis)
    for regression in range(count):
        squares += dot(responses[regression], responses[regression])
    if not utilities.symmetric:
        count, squares = count + 1, squares + dot(utilities.values[-1], utilities.values[-1])
    factor = math.sqrt(2 * rng.standard_gamma(0.5 * count * len(utilities.codes)) / squares)
    for regression in range(len(responses)):
        set_multiple(responses[regression], factor, responses[regression])


@inner_kernel
def _draw_coefficient(response: NDArray, vector: NDArray, c: float, rng: np.random.Generator) -> float:
    """Equation 11, on an orthonormal basis."""
    return c / (1 + c) * dot(response, vector) + math.sqrt(c / (1 + c)) * rng.standard_normal()


@inner_kernel
def draw_class_means(utilities: Utilities, basis: Basis, rng: np.random.Generator) -> None:
    """Draw each class's means given its utilities."""
    for code in range(len(utilities.means) - 1 + utilities.symmetric):
        clear(utilities.means[code])
        for term in range(basis.size[0]):
            coefficient = _draw_coefficient(utilities.values[code], basis.q[term], utilities.c[0], rng)
            add_multiple(utilities.means[code], coefficient, basis.q[term])


@inner_kernel
def draw_means(utilities: Utilities, basis: Basis, rng: np.random.Generator) -> None:
    """Draw the differences between the classes' means given the responses. `complete_means` does the rest."""
    for code in range(len(utilities.means)):
        clear(utilities.means[code])
    for regression in range(len(utilities.responses)):
        for term in range(basis.size[0]):
            coefficient = _draw_coefficient(
                utilities.responses[regression], basis.q[term], utilities.c[0], rng
            )
            for code in range(len(utilities.means)):
                weight = utilities.contrasts[regression, code]
                if weight != 0:
                    add_multiple(utilities.means[code], weight * coefficient, basis.q[term])


@inner_kernel
def complete_means(utilities: Utilities, basis: Basis, rng: np.random.Generator) -> None:
    """Keep the differences between the classes' means, and draw their average from its prior."""
    if not utilities.symmetric:
        return
    means, classes = utilities.means, len(utilities.means)
    for term in range(basis.size[0]):
        shift = math.sqrt(utilities.c[0] / classes) * rng.standard_normal()
        for code in range(classes):
            shift -= dot(means[code], basis.q[term]) / classes
        for code in range(classes):
            add_multiple(means[code], shift, basis.q[term])


@inner_kernel
def set_gaps(gaps: NDArray, means: NDArray, row: int, winner: int) -> None:
    """How far the winner's mean is above each rival's."""
    for place in range(len(gaps)):
        gaps[place] = means[winner, row] - means[place + (place >= winner), row]


@inner_kernel
def log_likelihood(utilities: Utilities, means: NDArray) -> float:
    """The log probability of the classes given means, with the utilities summed out."""
    gaps, ones, total = utilities.rivals[0], utilities.rivals[1], 0.0
    for row, winner in enumerate(utilities.codes):
        set_gaps(gaps, means, row, winner)
        total += log_win_probability(gaps, ones, utilities.rivals[2], utilities.rivals[3])
    return total


@inner_kernel
def _winning_noise(gaps: NDArray, ones: NDArray, rng: np.random.Generator) -> float:
    """Draw the winner's noise by rejection: the tangent of its concave log odds of winning is an envelope."""
    mode = likeliest_noise(gaps, ones)
    height, slope, _ = log_beats(gaps, ones, mode)
    while True:
        noise = slope + rng.standard_normal()
        if not rng.standard_exponential() < height + slope * (noise - mode) - log_beats(gaps, ones, noise)[0]:
            return noise


@inner_kernel
def _draw_losers(values: NDArray, means: NDArray, row: int, winner: int, rng: np.random.Generator) -> None:
    """Equation 13."""
    best = values[winner, row]
    for code in range(len(values)):
        if code != winner:
            values[code, row] = min(means[code, row] - normal_above(means[code, row] - best, rng), best)


@kernel
def draw_utilities(utilities: Utilities, rng: np.random.Generator) -> None:
    """Draw all the utilities afresh given their means, which is needed after they were summed out."""
    values, means = utilities.values, utilities.means
    gaps, ones = utilities.rivals[0], utilities.rivals[1]
    for row, winner in enumerate(utilities.codes):
        set_gaps(gaps, means, row, winner)
        if len(gaps) == 1:  # the difference of the two is a truncated normal, and their sum is free
            lead = max(0.5 * gaps[0] + ROOT_HALF * normal_above(-ROOT_HALF * gaps[0], rng), 0.0)
            middle = 0.5 * (means[0, row] + means[1, row]) + ROOT_HALF * rng.standard_normal()
            values[winner, row], values[1 - winner, row] = middle + lead, middle - lead
        else:
            values[winner, row] = means[winner, row] + _winning_noise(gaps, ones, rng)
            _draw_losers(values, means, row, winner, rng)
    set_responses(utilities)


@inner_kernel
def scan_utilities(utilities: Utilities, rng: np.random.Generator) -> None:
    """Equations 12 and 13: each row's winner given its rivals, then the rivals."""
    values, means = utilities.values, utilities.means
    for row, winner in enumerate(utilities.codes):
        values[winner, row] = runner_up = -np.inf
        for code in range(len(values)):
            runner_up = max(runner_up, values[code, row])
        values[winner, row] = means[winner, row] + normal_above(runner_up - means[winner, row], rng)
        _draw_losers(values, means, row, winner, rng)
    set_responses(utilities)
