"""The marginal likelihood of a continuous node: a ridge regression on two features of each parent."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import inner_kernel, kernel

MOST_OWN = 5  # columns of a node's own: its response, its covariates, and last the product of its pair
NOISE_SHAPE, NOISE_SCALE = 0.5, 0.01  # of the inverse gamma prior on the variance of standardised values


class Grams(NamedTuple):
    """Cross products under each variant of the noise. Columns are the sources' features, then a node's own.

    They are scaled so that every coefficient's prior variance is the noise's.
    Variants of one block of rows are neighbours. They are averaged, and the blocks multiplied.
    """

    shared: NDArray[np.float64]  # [variant, feature, feature]
    own: NDArray[np.float64]  # [variant, node, own column, column]
    dropped: NDArray[np.float64]  # [row, column]: their outer products take a node's unscored units out
    first_dropped: NDArray[np.int64]  # [variant * nodes + node], and the end
    log_constant: NDArray[np.float64]  # [variant, node]
    shape: NDArray[np.float64]  # [variant, node]: of the variance's posterior
    covariates: NDArray[np.int64]  # [variant]: how many of a node's own it takes
    pairs: NDArray[np.int64]  # [variant, node, 2]: the sources that bring their product in, or -1
    first_variant: NDArray[np.int64]  # [block], and the end


class Work(NamedTuple):
    """What one thread scores with."""

    grams: Grams
    columns: NDArray[np.int64]
    lower: NDArray[np.float64]  # L D L' of the chosen columns, with L D under the diagonal and 1 / D on it


@kernel
def gaussian_score(pointer: Any, request: NDArray[np.int64]) -> float:
    """The score of ``[node, point, *parents]``."""
    return _regress(pointer[0], request)[0]


@kernel
def last_slope(pointer: Any, request: NDArray[np.int64]) -> float:
    """The last parent's slope given the others, in standard errors, summed over the blocks."""
    return _regress(pointer[0], request)[1]


@inner_kernel
def _regress(work: Work, request: NDArray[np.int64]) -> tuple[float, float]:
    grams, lower, node, score, slope = work.grams, work.lower, request[0], 0.0, 0.0
    for block in range(len(grams.first_variant) - 1):
        top, total, slopes = -np.inf, 0.0, 0.0
        for variant in range(grams.first_variant[block], grams.first_variant[block + 1]):
            last, ratio = _factor(work, variant, request)
            squares, shape = 2 * NOISE_SCALE + 1 / lower[last, last], grams.shape[variant, node]
            own = grams.log_constant[variant, node] + 0.5 * np.log(ratio) - shape * np.log(squares / 2)
            linear = max(last - 2, 0)
            z = lower[last, linear] * np.sqrt(lower[linear, linear] * 2 * shape / squares)
            if own > top:
                kept = np.exp(top - own)
                top, total, slopes = own, total * kept + 1, slopes * kept + z
            else:
                weight = np.exp(own - top)
                total, slopes = total + weight, slopes + weight * z
        score, slope = score + top + np.log(total), slope + slopes / total
    return score, slope


@inner_kernel
def _factor(work: Work, variant: int, request: NDArray[np.int64]) -> tuple[int, float]:
    """Return the response's place, and the determinant of the prior's precision over the posterior's."""
    grams, columns, lower, node = work.grams, work.columns, work.lower, request[0]
    features, last, ratio = grams.shared.shape[1], grams.covariates[variant], 1.0
    for place in range(last):
        columns[place] = features + 1 + place
    paired = 0
    for parent in request[2:]:
        paired += parent == grams.pairs[variant, node, 0] or parent == grams.pairs[variant, node, 1]
    if paired == 2:
        columns[last], last = features + MOST_OWN - 1, last + 1
    for parent in request[2:]:
        columns[last], columns[last + 1], last = 2 * parent, 2 * parent + 1, last + 2
    columns[last], run = features, variant * grams.own.shape[1] + node
    for row in range(last + 1):
        for place in range(row + 1):
            high, low = max(columns[row], columns[place]), min(columns[row], columns[place])
            if high < features:
                value = grams.shared[variant, low, high]
            else:
                value = grams.own[variant, node, high - features, low]
            for unit in range(grams.first_dropped[run], grams.first_dropped[run + 1]):
                value -= grams.dropped[unit, high] * grams.dropped[unit, low]
            for earlier in range(place):
                value -= lower[row, earlier] * lower[place, earlier] * lower[earlier, earlier]
            lower[row, place] = value
        lower[row, row] = 1 / (max(lower[row, row], 1e-300) + (row < last))
        if row < last:
            ratio *= lower[row, row]
    return last, ratio
