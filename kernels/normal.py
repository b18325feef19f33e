"""The normal distribution inside kernels: its log CDF, its tails, and the largest of several draws."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from bayesieve.kernels.runtime.compiled import inner_kernel, kernel

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
ROOT_HALF = math.sqrt(0.5)
_LOWEST, _HIGHEST, _STEPS = -40.0, 9.0, 64  # the table's range, and its rows for each unit
_NEGLIGIBLE = 21.0  # nats below the integrand's peak
_REACH = 6.5  # the integrand has fallen that far by here, since its curvature is at least 1
_FINEST_STEP = 1e-3


def _taylor_table() -> NDArray[np.float64]:
    x = np.arange(_LOWEST * _STEPS, _HIGHEST * _STEPS + 1) / _STEPS
    slope = np.exp(-0.5 * x * x - LOG_ROOT_TWO_PI - log_ndtr(x))
    curvature = slope * (slope + x)
    return np.column_stack([log_ndtr(x), slope, curvature, slope - curvature * (2 * slope + x)])


_TABLE = _taylor_table()


@inner_kernel
def log_cdf(x: float) -> tuple[float, float, float, float]:
    """log Phi(x) to 1e-10, its slope, its curvature (minus the second derivative), and that one's slope."""
    if not x > _LOWEST:
        small = 1 / (x * x)
        series = small * (-1 + small * (2.5 - small * 37 / 3))
        return -0.5 * x * x - math.log(-x) - LOG_ROOT_TWO_PI + series, -x - 1 / x, 1 - small, 0.0
    x = min(x, _HIGHEST)
    row = np.uint64((x - _LOWEST) * _STEPS + 0.5)
    offset = x - (_LOWEST + row / _STEPS)
    value, slope, curvature, third = _TABLE[row, 0], _TABLE[row, 1], _TABLE[row, 2], _TABLE[row, 3]
    return (
        value + offset * (slope - offset * (0.5 * curvature + offset * third * (1 / 6))),
        slope - offset * (curvature + 0.5 * offset * third),
        curvature + offset * third,
        third,
    )


@inner_kernel
def normal_above(bound: float, rng: np.random.Generator) -> float:
    """Draw a standard normal above a bound, however far into the tail (Robert 1995)."""
    if bound < 0.6:
        while True:
            draw = rng.standard_normal()
            draw = abs(draw) if bound > 0 else draw
            if draw > bound:
                return draw
    if not bound < 1e100:
        return bound
    rate = 0.5 * (bound + math.sqrt(bound * bound + 4))
    while True:
        excess = rng.standard_exponential() / rate
        if 2 * rng.standard_exponential() > (excess - 1 / rate) ** 2:
            return bound + excess


@inner_kernel
def log_beats(gaps: NDArray, slopes: NDArray, noise: float) -> tuple[float, float, float]:
    """The sum of log Phi(gap + slope * noise) over the rivals, with its slope and curvature in the noise."""
    total, total_slope, total_curvature = 0.0, 0.0, 0.0
    for rival in range(len(gaps)):
        value, slope, curvature, _ = log_cdf(gaps[rival] + slopes[rival] * noise)
        total += value
        total_slope += slope * slopes[rival]
        total_curvature += curvature * slopes[rival] ** 2
    return total, total_slope, total_curvature


@inner_kernel
def likeliest_noise(gaps: NDArray, slopes: NDArray) -> float:
    """The mode of the winner's own noise given that it won, roughly. Newton's method rises to it."""
    noise = 0.0
    for _ in range(50):
        _, slope, curvature = log_beats(gaps, slopes, noise)
        step = (slope - noise) / (1 + curvature)
        if abs(slope - noise) < 0.1:
            break
        noise += step
    return noise


@inner_kernel
def _height(gaps: NDArray, slopes: NDArray, noise: float, pulls: NDArray) -> float:
    """The log of the integrand. Each rival's slope is left in ``pulls``."""
    total = -0.5 * noise * noise
    for rival in range(len(gaps)):
        value, pulls[rival], _, _ = log_cdf(gaps[rival] + slopes[rival] * noise)
        total += value
    return total


@inner_kernel
def log_win_probability(gaps: NDArray, slopes: NDArray, gradient: NDArray, work: NDArray) -> float:
    """log E[product of Phi(gap + slope * noise)]: that one normal utility beats its independent rivals.

    The trapezoid rule converges geometrically on this integrand. It is centred on the mode, so the
    relative error stays near 1e-8 in the tails too. ``gradient`` gets the derivative in each gap.
    """
    steepest = 1.0
    for slope in slopes:
        steepest += slope * slope
    if len(gaps) == 1:
        value, slope, _, _ = log_cdf(gaps[0] / math.sqrt(steepest))
        gradient[0] = slope / math.sqrt(steepest)
        return value
    mode, step = likeliest_noise(gaps, slopes), max(1 / math.sqrt(steepest), _FINEST_STEP)
    peak, total = _height(gaps, slopes, mode, gradient), 1.0
    for stride in (-step, step):
        for node in range(1, int(_REACH / step) + 2):
            height = _height(gaps, slopes, mode + node * stride, work) - peak
            if height < -_NEGLIGIBLE:
                break
            weight = math.exp(min(height, _NEGLIGIBLE))  # rounding can exceed the peak when gaps are vast
            total += weight
            for rival in range(len(gaps)):
                gradient[rival] += weight * work[rival]
    for rival in range(len(gaps)):
        gradient[rival] /= total
    return peak + math.log(total * step) - LOG_ROOT_TWO_PI


@kernel
def _fill_log_wins(means: NDArray, spreads: NDArray, winners: NDArray, work: NDArray, out: NDArray) -> None:
    gaps, slopes = work[0], work[1]
    for row, winner in enumerate(winners):
        for place in range(len(gaps)):
            rival = place + (place >= winner)
            gaps[place] = (means[row, winner] - means[row, rival]) / spreads[row, rival]
            slopes[place] = spreads[row, winner] / spreads[row, rival]
        out[row] = log_win_probability(gaps, slopes, work[2], work[3])


def log_win_probabilities(means: NDArray, spreads: NDArray, winners: NDArray) -> NDArray[np.float64]:
    """For each row of independent normals ``[row, class]``, the log probability that its winner wins."""
    means, spreads = (np.array(part, np.float64, order="C") for part in (means, spreads))
    out = np.empty(len(means))
    _fill_log_wins(means, spreads, np.array(winners, np.int64), np.empty((4, means.shape[1] - 1)), out)
    return out
