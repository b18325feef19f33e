"""What each variable would add to a subset's Laplace score, from a few dot products and no refit.

It is the gain of one Newton step in a weighted regression, which is exact for normal errors.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.columns import SINGULAR, column
from bayesieve.kernels.runtime.compiled import by_address, inner_kernel
from bayesieve.kernels.vectors.algebra import add_multiple, add_up, cholesky, dot, set_multiple, set_product
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.kernels.vectors.doubles import EIGHT, load, spread, total
from bayesieve.samplers.regression.part import POINT, Part, log_variances

# Where classes may separate, one Newton step falls short of the refit: the more so the larger the share of
# the residuals that it explains. These stretch it. They were fitted to refits, and bear on speed alone.
_OFFSET, _STRETCH, _STRETCH_BY_SHARE, _RELIEF_BY_SHARE = -0.3, 1.5, 0.5, 0.3
# Large gains are then wrong by several nats, so past this one they count for less, and rivals get their turn.
_KNEE, _SLOPE_PAST_KNEE = 9.0, 0.4


@by_address
class Screen(NamedTuple):
    """The vectors that a candidate is multiplied with: the subset's terms, then its residuals."""

    probes: NDArray[np.float64]  # [probe, padded row], with spare ones because they are used in fours
    weights: NDArray[np.float64]  # [3, padded row]: of the rows, then their square roots, then one over those
    covariance: NDArray[np.float64]  # [equation, padded equation]


def new_screen(part: Part) -> Screen:
    """Working arrays."""
    equations, width = part.fitted.shape
    probes = aligned_zeros(len(part.basis.q) + equations + 3, width)
    return Screen(probes, aligned_zeros(3, width), aligned_zeros(equations, equations))


@inner_kernel
def _project_out(probes: NDArray, probe: int, terms: int) -> None:
    for term in range(terms):
        add_multiple(probes[probe], -dot(probes[probe], probes[term]), probes[term])


@inner_kernel
def _separate_curvature(screen: Screen, curvature: NDArray, precision: NDArray, ridge: float) -> float:
    """Write the curvature as row weights times one matrix over the equations, and factor that.

    The g-prior is a ridge on the predictor, so it adds its precision to every row's curvature.
    """
    weights, roots, inverses = screen.weights[0], screen.weights[1], screen.weights[2]
    weights[:] = ridge * np.trace(precision)
    for one in range(len(precision)):
        add_multiple(weights, 1.0, curvature[one, one])
    scale = 1 / add_up(weights)
    for one in range(len(precision)):
        for two in range(one + 1):
            entry = add_up(curvature[one, two]) + len(weights) * ridge * precision[one, two]
            screen.covariance[two, one] = scale * entry
    for row in range(len(weights)):
        roots[row] = math.sqrt(weights[row])
        inverses[row] = 1 / roots[row]
    return cholesky(screen.covariance, len(precision))


@inner_kernel
def _set_probes(screen: Screen, part: Part) -> tuple[float, float]:
    """Returns what a variable costs, and the residuals' sum of squares."""
    probes, roots, precision, q = screen.probes, screen.weights[1], part.precision, part.basis.q
    terms, equations, (log_fixed, log_selected) = part.basis.size[0], len(precision), log_variances(part)
    fixed, selected = math.exp(-log_fixed), math.exp(-log_selected)
    price = part.now[0].half_log_precision - 0.5 * equations * log_selected
    price -= _separate_curvature(screen, part.rows.curvature, precision, selected)
    for term in range(terms):
        set_product(probes[term], roots, q[term])
        _project_out(probes, term, term)
        set_multiple(probes[term], 1 / math.sqrt(dot(probes[term], probes[term])), probes[term])
    residual = 1e-9
    for one in range(equations):
        probe = probes[terms + one]
        set_multiple(probe, 1.0, part.rows.gradient[one])
        for term in range(terms):
            pull = 0.0
            for two in range(equations):
                pull += precision[one, two] * part.vectors[POINT, term * equations + two]
            add_multiple(probe, -pull * (fixed if term < part.basis.fixed else selected), q[term])
        set_product(probe, probe, screen.weights[2])
        for two in range(one):
            add_multiple(probe, -screen.covariance[two, one], probes[terms + two])
        set_multiple(probe, screen.covariance[one, one], probe)
        _project_out(probes, terms + one, terms)
        residual += dot(probe, probe)
    for place in range(terms + equations):
        set_product(probes[place], probes[place], roots)
    return price, residual


@inner_kernel
def _products(screen: Screen, unit: NDArray, terms: int) -> tuple[float, float, float]:
    """A column's weighted sum of squares, and how much of it lies along the terms and the residuals."""
    probes, width, count = screen.probes, len(unit), terms + len(screen.covariance)
    spanned, explained, length = 0.0, 0.0, spread(0.0)
    for probe in range(0, count, 4):
        one = two = three = four = spread(0.0)
        for first in range(0, width, EIGHT):
            values, at = load(unit, first), probe * width + first
            one, two = one + values * load(probes, at), two + values * load(probes, at + width)
            three = three + values * load(probes, at + 2 * width)
            four = four + values * load(probes, at + 3 * width)
        for place, product in enumerate((total(one), total(two), total(three), total(four)), probe):
            spanned += product * product if place < terms else 0.0
            explained += product * product if terms <= place < count else 0.0
    for first in range(0, width, EIGHT):
        length = length + load(unit, first) * load(unit, first) * load(screen.weights, first)
    return total(length), spanned, explained


@inner_kernel
def add_gains(screen: Screen, part: Part, offered: NDArray, gains: NDArray) -> None:
    """Add what each offered variable would bring to the last fit's score, where its gain is finite."""
    (price, residual), terms, equations = _set_probes(screen, part), part.basis.size[0], len(part.precision)
    linear, quadratic, knee = 0.5, 0.0, np.inf
    if part.now[0].separable:
        linear = 0.5 * _STRETCH + _RELIEF_BY_SHARE * (terms + 1) * equations / residual
        price, quadratic, knee = price + _OFFSET, 0.5 * _STRETCH_BY_SHARE / residual, _KNEE
    for place, variable in enumerate(offered):
        if gains[place] > -np.inf:
            length, spanned, explained = _products(
                screen, column(part.predictors, variable, part.room), terms
            )
            statistic = explained / (length - spanned)
            gain = price - 0.5 * equations * math.log(length) + statistic * (linear + quadratic * statistic)
            gain = knee + _SLOPE_PAST_KNEE * (gain - knee) if gain > knee else gain
            gains[place] += gain if length - spanned > 0.1 * SINGULAR * length and gain < np.inf else -np.inf
