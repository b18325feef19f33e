"""Moves that leave the subset alone: of the coefficients, of c, and of the outcome's own parameters.

The basis must be that of the subset. Each move but `hamiltonian` needs ``log_likelihood`` to be up to date.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.rows import EXACT
from bayesieve.kernels.runtime.compiled import as_int, inner_kernel
from bayesieve.kernels.vectors.algebra import (
    add_multiple,
    dot,
    multiply,
    rotate,
    set_multiple,
    solve,
    solve_transposed,
)
from bayesieve.samplers.acceptance import accept
from bayesieve.samplers.regression.laplace import log_posterior, padded_count
from bayesieve.samplers.regression.part import (
    MODE,
    MOMENTUM,
    NOISE,
    POINT,
    STEP,
    Part,
    coefficient_count,
    copy_rows,
    log_hyperprior,
    log_likelihood,
    log_prior,
    project,
    set_slopes,
    squares,
)

SCALE_STEPS = 3
LEAP_SHARE, LONGEST_LEAP = 0.1, 100.0  # of the parameters' steps, so that a chain far from them gets there


@inner_kernel
def present_squares(part: Part) -> tuple[float, float]:
    coefficients = part.vectors[POINT]
    project(part.basis, part.fitted, coefficients)
    return squares(part, coefficients)


@inner_kernel
def _pull(part: Part, position: NDArray, force: NDArray) -> float:
    """The log posterior at standardised coefficients, and the part of its gradient that isn't Gaussian."""
    point, count = part.vectors[POINT, : len(position)], coefficient_count(part)
    set_multiple(point, 1.0, position)
    solve(part.factor, point, count)
    add_multiple(point, 1.0, part.vectors[MODE])
    value = log_posterior(part, point, as_int(EXACT))
    set_slopes(part, point, force)
    solve_transposed(part.factor, force, count)
    add_multiple(force, 1.0, position)
    return value


@inner_kernel
def hamiltonian(part: Part, step: float, leaps: int, rng: np.random.Generator) -> bool:
    """Hamiltonian Monte Carlo that follows the last Laplace fit exactly (Shahbaba et al. 2014)."""
    end = padded_count(part)
    position, momentum = part.vectors[NOISE, :end], part.vectors[MOMENTUM, :end]
    force, count = part.vectors[STEP, :end], coefficient_count(part)
    project(part.basis, part.fitted, position)
    add_multiple(position, -1.0, part.vectors[MODE, :end])
    multiply(part.factor, position, count)
    for place in range(count):
        momentum[place] = rng.standard_normal()
    value = _pull(part, position, force)
    before = value - 0.5 * dot(momentum, momentum)
    for _ in range(leaps):
        add_multiple(momentum, 0.5 * step, force)
        rotate(position, momentum, math.cos(step), math.sin(step))
        moved = _pull(part, position, force)
        add_multiple(momentum, 0.5 * step, force)
    is_accepted = accept(moved - 0.5 * dot(momentum, momentum) - before, rng)
    if is_accepted:
        copy_rows(part.fitted, part.proposed)
        value = moved
    part.now[0].log_likelihood = value - log_prior(part, present_squares(part))
    return is_accepted


@inner_kernel
def _log_priors(part: Part, sums: tuple[float, float]) -> float:
    return log_prior(part, sums) + log_hyperprior(part)


@inner_kernel
def move_c(part: Part, sums: tuple[float, float], rng: np.random.Generator) -> None:
    """A random walk on log c, given the coefficients' `squares`."""
    now, count = part.now[0], (part.basis.size[0] - part.basis.fixed) * len(part.precision)
    value, step = _log_priors(part, sums), 2.4 / math.sqrt(0.5 * count + now.log_c_spread**-2)
    for _ in range(SCALE_STEPS):
        was = now.log_c
        now.log_c += step * rng.standard_normal()
        proposed = _log_priors(part, sums)
        value, now.log_c = (proposed, now.log_c) if accept(proposed - value, rng) else (value, was)


@inner_kernel
def move_parameters(
    part: Part, sums: tuple[float, float], spread: NDArray, step: float, rng: np.random.Generator
) -> bool:
    """A step of a random walk on the outcome's parameters. Its covariance is ``spread.T @ spread``."""
    now, parameters, was = part.now[0], part.rows.parameters, spread[-1]
    before = now.log_likelihood + _log_priors(part, sums)
    step *= LONGEST_LEAP ** rng.random() if rng.random() < LEAP_SHARE else 1.0
    for place, value in enumerate(parameters):
        was[place] = value
    for direction in spread[:-1]:
        distance = step * rng.standard_normal()
        for place in range(len(parameters)):
            parameters[place] += distance * direction[place]
    value = log_likelihood(part, part.fitted, as_int(EXACT))
    if accept(value + _log_priors(part, sums) - before, rng):
        now.log_likelihood = value
        return True
    for place, value in enumerate(was):
        parameters[place] = value
    return False


@inner_kernel
def stretch(part: Part, sums: tuple[float, float], step: float, rng: np.random.Generator) -> bool:
    """Scale the whole predictor, with cutpoints, spreads and a learned c. Separate classes hardly notice."""
    now, log_factor = part.now[0], step * rng.standard_normal()
    before, growth = now.log_likelihood + _log_priors(part, sums), math.exp(2 * log_factor)
    for equation in range(len(part.fitted)):
        set_multiple(part.proposed[equation], math.exp(log_factor), part.fitted[equation])
    _shift(part, log_factor)
    value = log_likelihood(part, part.proposed, as_int(EXACT))
    after = value + _log_priors(part, (sums[0] * growth, sums[1] * growth))
    if accept(after - before + coefficient_count(part) * log_factor, rng):
        now.log_likelihood = value
        copy_rows(part.fitted, part.proposed)
        return True
    _shift(part, -log_factor)
    return False


@inner_kernel
def _shift(part: Part, log_factor: float) -> None:
    part.now[0].log_c += 2 * log_factor * (part.now[0].log_c_spread > 0)
    for place in range(len(part.rows.parameters)):
        part.rows.parameters[place] += log_factor
    for effect in range(len(part.spreads)):
        part.spreads[effect] *= math.exp(log_factor)
