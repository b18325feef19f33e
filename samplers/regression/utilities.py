"""A probit's utilities given their means, and their means given the utilities (Zhou et al. 2004)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.normal import likeliest_noise, log_beats, normal_above
from bayesieve.kernels.runtime.compiled import by_address, inner_kernel, kernel
from bayesieve.kernels.vectors.algebra import add_multiple, clear, dot, set_multiple
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.samplers.regression.part import Part, log_variances


@by_address
class Utilities(NamedTuple):
    """Each class is a regression of its utilities, but for the last if it isn't ``symmetric``."""

    codes: NDArray[np.int64]  # each row's class
    symmetric: bool
    values: NDArray[np.float64]  # [class, padded row]
    means: NDArray[np.float64]  # [class, padded row]
    rivals: NDArray[np.float64]  # [2, class - 1]: one row's gaps, and ones


def new_utilities(codes: NDArray, classes: int, symmetric: bool) -> Utilities:
    """Working arrays, at zero."""
    values, means = aligned_zeros(2, classes, len(codes))
    return Utilities(np.array(codes, np.int64), bool(symmetric), values, means, np.ones((2, classes - 1)))


@inner_kernel
def _scale(part: Part, term: int) -> float:
    return math.exp(log_variances(part)[int(term >= part.basis.fixed)])


@kernel
def draw_means(utilities: Utilities, part: Part, rng: np.random.Generator) -> None:
    """Equation 11, on the orthonormal basis. The part gets each class's means less the last class's."""
    basis, means = part.basis, utilities.means
    for code in range(len(means) - 1 + utilities.symmetric):
        clear(means[code])
        for term in range(basis.size[0]):
            shrinkage = _scale(part, term) / (1 + _scale(part, term))
            centre = shrinkage * dot(utilities.values[code], basis.q[term])
            add_multiple(means[code], centre + math.sqrt(shrinkage) * rng.standard_normal(), basis.q[term])
    for code in range(len(means) - 1):
        set_multiple(part.fitted[code], 1.0, means[code])
        add_multiple(part.fitted[code], -1.0, means[-1])


@inner_kernel
def _complete_means(utilities: Utilities, part: Part, rng: np.random.Generator) -> None:
    """Keep the part's differences between the classes' means, and draw their average from its prior."""
    basis, means, classes = part.basis, utilities.means, len(utilities.means)
    clear(means[-1])
    for term in range(basis.size[0] * utilities.symmetric):
        shift = math.sqrt(_scale(part, term) / classes) * rng.standard_normal()
        for code in range(classes - 1):
            shift -= dot(part.fitted[code], basis.q[term]) / classes
        add_multiple(means[-1], shift, basis.q[term])
    for code in range(classes - 1):
        set_multiple(means[code], 1.0, part.fitted[code])
        add_multiple(means[code], 1.0, means[-1])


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


@inner_kernel
def _add_effects(utilities: Utilities, part: Part, sign: float) -> None:
    """The regressions are of the utilities less the random effects, and the classes follow the whole."""
    for effect, spread in enumerate(part.spreads):
        for code, values in enumerate(part.effects[effect]):
            add_multiple(utilities.values[code], sign * spread, values)
            add_multiple(utilities.means[code], sign * spread, values)


@kernel
def draw_utilities(utilities: Utilities, part: Part, rng: np.random.Generator) -> None:
    """Draw all the utilities afresh given the part, which is needed after they were summed out."""
    _complete_means(utilities, part, rng)
    _add_effects(utilities, part, 1.0)
    values, means, gaps, ones = utilities.values, utilities.means, utilities.rivals[0], utilities.rivals[1]
    for row, winner in enumerate(utilities.codes):
        for place in range(len(gaps)):
            gaps[place] = means[winner, row] - means[place + (place >= winner), row]
        values[winner, row] = means[winner, row] + _winning_noise(gaps, ones, rng)
        _draw_losers(values, means, row, winner, rng)
    _add_effects(utilities, part, -1.0)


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
