"""A cheap stand-in for the probit likelihood, with its derivatives. It only guides proposals.

A row's probability is 1 / (1 + the sum of each rival's odds of beating its class in a two-class
probit). That is right for two classes, for equal means, and whenever one rival at most is close.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.normal import ROOT_HALF
from bayesieve.kernels.runtime.compiled import inner_kernel
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.kernels.vectors.doubles import EIGHT, load, spread, store

_SLOPE_SQUARED = 8 / math.pi  # logit Phi(x) is within 1.5% of x sqrt(8 / pi + x^2 / 4) for |x| up to 4
_WIDEST_GAP = 22.0


class Odds(NamedTuple):
    """The last axis of every array is the padded row."""

    wins: NDArray[np.float64]  # [class]: 1 for the row's class
    loses: NDArray[np.float64]  # [class]: 1 for its rivals
    slopes: NDArray[np.float64]  # [class]: first derivatives of the odds
    bends: NDArray[np.float64]  # [class]: second derivatives of the odds
    sums: NDArray[np.float64]  # the winner's mean, one plus the odds, and zeros


def new_odds(codes: NDArray[np.int64], classes: int) -> Odds:
    """Working arrays."""
    wins, loses, slopes, bends = aligned_zeros(4, classes, len(codes))
    wins[codes, np.arange(len(codes))] = 1
    loses[:, : len(codes)] = 1 - wins[:, : len(codes)]
    return Odds(wins, loses, slopes, bends, aligned_zeros(3, len(codes)))


@inner_kernel
def _add_rival(
    top: NDArray, means: NDArray, loses: NDArray, sums: NDArray, slopes: NDArray, bends: NDArray
) -> None:
    """Add one class's odds. The loop is plain arithmetic, the exponential too, so that it vectorises."""
    for row in range(len(top)):
        gap = min(max(ROOT_HALF * (top[row] - means[row]), -_WIDEST_GAP), _WIDEST_GAP)
        quarter = 0.25 * gap * gap
        inverse = 1 / math.sqrt(_SLOPE_SQUARED + quarter)
        small = -gap * (_SLOPE_SQUARED + quarter) * inverse * (1 / 256)
        odds = loses[row] * (1 + small * (1 + small * (1 / 2 + small * (1 / 6 + small * (1 / 24))))) ** 256
        slope = (_SLOPE_SQUARED + 2 * quarter) * inverse
        bend = 0.25 * gap * inverse * (3 - quarter * inverse * inverse)
        sums[row] += odds
        slopes[row], bends[row] = ROOT_HALF * odds * slope, 0.5 * odds * (slope * slope - bend)


@inner_kernel
def guiding_log_likelihood(odds: Odds, means: NDArray) -> float:
    """At the means of all classes but the last, whose mean is zero."""
    top, sums, width = odds.sums[0], odds.sums[1], odds.sums.shape[1]
    for first in range(0, width, EIGHT):
        mean = spread(0.0)
        for code in range(len(odds.wins) - 1):
            mean = mean + load(odds.wins, code * width + first) * load(means, code * width + first)
        store(top, first, mean)
        store(sums, first, spread(1.0))
    for code in range(len(odds.wins)):
        own = means[code] if code < len(means) else odds.sums[2]
        _add_rival(top, own, odds.loses[code], sums, odds.slopes[code], odds.bends[code])
    log_product, product = 0.0, 1.0
    for first in range(0, width, 2):
        product *= sums[first] * sums[first + 1]
        if product > 1e30:
            log_product, product = log_product + math.log(product), 1.0
    return -log_product - math.log(product)


@inner_kernel
def differentiate(odds: Odds, gradient: NDArray, curvature: NDArray) -> None:
    """Set the gradient and curvature of the last `guiding_log_likelihood`."""
    sums, (classes, width) = odds.sums[1], odds.wins.shape
    for row in range(width):
        sums[row] = 1 / sums[row]
    for first in range(0, width, EIGHT):
        inverse, all_slopes, all_bends = load(sums, first), spread(0.0), spread(0.0)
        for code in range(classes):
            all_slopes = all_slopes + load(odds.slopes, code * width + first)
            all_bends = all_bends + load(odds.bends, code * width + first)
        for code in range(classes - 1):
            at = code * width + first
            wins, bend = load(odds.wins, at), load(odds.bends, at)
            slope = (wins * all_slopes - load(odds.slopes, at)) * inverse
            store(gradient, at, slope)
            for other in range(code + 1):
                beside = other * width + first
                if other == code:
                    second = bend + wins * all_bends
                else:
                    second = (wins * load(odds.bends, beside) + load(odds.wins, beside) * bend) * -1.0
                entry = second * inverse - slope * load(gradient, beside)
                store(curvature, code * (classes - 1) * width + beside, entry)
