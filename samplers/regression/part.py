"""One likelihood's part of a chain: its data, its state, and the two densities that every move needs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.columns import Predictors
from bayesieve.kernels.rows import Rows
from bayesieve.kernels.runtime.compiled import by_address, inner_kernel
from bayesieve.kernels.runtime.scorer import total_score
from bayesieve.kernels.vectors.algebra import add_multiple, clear, dot, set_multiple
from bayesieve.models.regression.random_effects import LOG_SPREAD_SPREAD
from bayesieve.samplers.regression.basis import Basis

SETTINGS = np.dtype(
    [
        ("log_c", "f8"),
        ("log_fixed_c", "f8"),  # of the intercept and covariates; infinite if they are flat
        ("log_unit", "f8"),  # of the variables' coefficients
        ("log_c_mean", "f8"),  # this and the next are its prior, if it is learned
        ("log_c_spread", "f8"),  # zero if it is given
        ("log_c_reach", "f8"),  # how far from its mean it may go
        ("half_log_precision", "f8"),  # of the determinant
        ("log_likelihood", "f8"),  # of the present state
        ("half_log_curvature", "f8"),  # of the determinant, in the last Laplace fit
        ("scaled", "?"),  # this and the next two are as in `Outcome`
        ("separable", "?"),
        ("gaussian", "?"),
    ]
)


@by_address
class Part(NamedTuple):
    """Coefficients are on the orthonormal basis: those of one term's equations, then the next term's.

    The state is ``fitted``, ``rows.parameters``, ``log_c`` and the random effects. The basis may lag behind.
    """

    predictors: Predictors
    likelihood: NDArray[np.int64]  # the address of the outcome's kernel
    request: NDArray[np.int64]
    rows: Rows
    now: NDArray  # one record of `SETTINGS`
    precision: NDArray[np.float64]  # [equation, equation], of one term's coefficients at c = 1
    parameter_prior: NDArray[np.float64]  # [mean or one over the spread, parameter]
    offset: NDArray[np.float64]  # [equation, padded row], as are the next three
    fitted: NDArray[np.float64]  # the predictor less the offset and the random effects
    proposed: NDArray[np.float64]
    typical: NDArray[np.float64]  # where Laplace fits start; it changes only while tuning
    basis: Basis
    vectors: NDArray[np.float64]  # [one of the names below, padded coefficient]
    factor: NDArray[np.float64]  # Cholesky's, of minus the Hessian in the last Laplace fit
    room: NDArray[np.float64]  # [padded row]
    spreads: NDArray[np.float64]  # of the random effects; zero for one that is absent
    effects: NDArray[np.float64]  # [random effect, equation, padded row], at a spread of 1


MODE, POINT, STEP, NOISE, MOMENTUM = range(VECTORS := 5)


@inner_kernel
def coefficient_count(part: Part) -> int:
    return part.basis.size[0] * len(part.precision)


@inner_kernel
def copy_rows(target: NDArray, source: NDArray) -> None:
    for equation in range(len(target)):
        set_multiple(target[equation], 1.0, source[equation])


@inner_kernel
def project(basis: Basis, fitted: NDArray, coefficients: NDArray) -> None:
    """The coordinates of ``[equation, row]`` on the basis."""
    for term in range(basis.size[0]):
        for equation in range(len(fitted)):
            coefficients[term * len(fitted) + equation] = dot(basis.q[term], fitted[equation])


@inner_kernel
def expand(basis: Basis, coefficients: NDArray, fitted: NDArray) -> None:
    """The inverse of `project`."""
    for equation in range(len(fitted)):
        clear(fitted[equation])
        for term in range(basis.size[0]):
            add_multiple(fitted[equation], coefficients[term * len(fitted) + equation], basis.q[term])


@inner_kernel
def log_likelihood(part: Part, fitted: NDArray, request: int) -> float:
    """Run the outcome's kernel, which also leaves its derivatives in ``part.rows``."""
    copy_rows(part.rows.predictor, fitted)
    for equation in range(len(fitted)):
        add_multiple(part.rows.predictor[equation], 1.0, part.offset[equation])
        for effect, spread in enumerate(part.spreads):
            if spread:
                add_multiple(part.rows.predictor[equation], spread, part.effects[effect, equation])
    part.request[0] = request
    value = total_score(part.likelihood, part.request)
    return value if value < np.inf else -np.inf


@inner_kernel
def log_scale(part: Part) -> float:
    return part.rows.parameters[0] if part.now[0].scaled else 0.0


@inner_kernel
def log_variances(part: Part) -> tuple[float, float]:
    """A priori, of a fixed term's coefficient and of a variable's, apart from ``part.precision``."""
    now = part.now[0]
    return now.log_fixed_c + 2 * log_scale(part), now.log_c + 2 * (now.log_unit + log_scale(part))


@inner_kernel
def squares(part: Part, coefficients: NDArray) -> tuple[float, float]:
    """The quadratic forms of the prior, for the fixed terms and for the variables."""
    fixed, selected, equations = 0.0, 0.0, len(part.precision)
    for term in range(part.basis.size[0]):
        own, first = 0.0, term * equations
        for one in range(equations):
            for two in range(equations):
                own += coefficients[first + one] * part.precision[one, two] * coefficients[first + two]
        fixed, selected = (fixed + own, selected) if term < part.basis.fixed else (fixed, selected + own)
    return fixed, selected


@inner_kernel
def log_prior(part: Part, sums: tuple[float, float]) -> float:
    """The log density of coefficients with these `squares`, but for the powers of 2 pi."""
    total, counts = 0.0, (part.basis.fixed, part.basis.size[0] - part.basis.fixed)
    for kind, log_variance in enumerate(log_variances(part)):
        if log_variance < np.inf:
            total += counts[kind] * (
                part.now[0].half_log_precision - 0.5 * len(part.precision) * log_variance
            )
            total -= 0.5 * sums[kind] * math.exp(-log_variance)
    return total


@inner_kernel
def log_hyperprior(part: Part) -> float:
    """That of log c, the outcome's parameters and the log spreads, up to a constant."""
    now, total = part.now[0], 0.0
    if now.log_c_spread:
        distance = now.log_c - now.log_c_mean
        total -= 0.5 * (distance / now.log_c_spread) ** 2 if abs(distance) <= now.log_c_reach else np.inf
    for place, value in enumerate(part.rows.parameters):
        total -= 0.5 * ((value - part.parameter_prior[0, place]) * part.parameter_prior[1, place]) ** 2
    for spread in part.spreads:
        if spread:
            total -= 0.5 * ((math.log(spread) - now.log_unit - log_scale(part)) / LOG_SPREAD_SPREAD) ** 2
    return total


@inner_kernel
def set_slopes(part: Part, coefficients: NDArray, slopes: NDArray) -> None:
    """The gradient of the log posterior, after `log_likelihood` at these coefficients."""
    equations, (log_fixed, log_selected) = len(part.precision), log_variances(part)
    fixed, selected = math.exp(-log_fixed), math.exp(-log_selected)
    project(part.basis, part.rows.gradient, slopes)
    for term in range(part.basis.size[0]):
        ridge, first = fixed if term < part.basis.fixed else selected, term * equations
        for one in range(equations):
            for two in range(equations):
                slopes[first + one] -= ridge * part.precision[one, two] * coefficients[first + two]
