"""Where to cut continuous variables.

Each rule takes one variable a row, sorted with NaN last, and the number of values in each, and returns
one row of thresholds for each variable.
"""

from collections.abc import Callable

import numpy as np

TAIL_SHARE = 0.025
MIN_SKEW = 0.7
MAX_QUANTILES = 256
MIXTURE_ITERATIONS = 50


def mean_cut(ordered: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.nanmean(ordered, axis=1, keepdims=True, dtype=float)


def median_cut(ordered: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return _quantile(ordered, sizes, 1 / 2)


def ternary_cut(ordered: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.hstack([_quantile(ordered, sizes, 1 / 3), _quantile(ordered, sizes, 2 / 3)])


def two_means_cut(ordered: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return _two_means(ordered.astype(float), sizes)[0]


def robust_cut(ordered: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Two-means with the tails pulled in, on the log scale if they are skewed and that fits better.

    The log is taken of the distance from a point just under the lowest values, so the cut follows any
    change of units or offset. The scales are compared by likelihood, as in a Box-Cox transform.
    """
    ordered, sizes = _thinned(ordered, sizes)
    tail = np.maximum(1, (TAIL_SHARE * sizes).astype(int))
    low, high = _at(ordered, tail), _at(ordered, sizes - 1 - tail)
    heights = np.clip(ordered, low, high) - low
    first_step = np.min(heights, axis=1, keepdims=True, where=heights > 0, initial=np.inf)
    offset = np.maximum(_quantile(heights, sizes, 1 / 4), np.where(high > low, first_step, 1))
    logs = np.log1p(heights / offset)
    plain, plain_fit = _two_means(heights / offset, sizes)
    logged, logged_fit = _two_means(logs, sizes)
    jacobian = -np.nansum(logs, axis=1, keepdims=True) / sizes[:, None]
    better = _skewed(heights, sizes) & (logged_fit + jacobian > plain_fit)
    return low + offset * np.where(better, np.expm1(logged), plain)


def mixture_cut(ordered: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Where two Gaussians of one variance, fitted by EM, are equally probable."""
    centre = mean_cut(ordered, sizes)
    scale = np.nanstd(ordered, axis=1, keepdims=True, dtype=float)
    seen, n = ~np.isnan(ordered), sizes[:, None]
    values = np.where(seen, (ordered - centre) / scale, 0)
    upper = (ordered > two_means_cut(ordered, sizes)).astype(float)
    for _ in range(MIXTURE_ITERATIONS):
        share = np.clip(upper.sum(axis=1, keepdims=True) / n, 0.5 / n, 1 - 0.5 / n)
        moment = (upper * values).sum(axis=1, keepdims=True) / n
        low, high = -moment / (1 - share), moment / share
        variance = np.maximum(1 + low * high, 1e-12)
        slope = np.maximum(high - low, 1e-12) / variance
        boundary = (low + high) / 2 - np.log(share / (1 - share)) / slope
        upper = seen * (1 + np.tanh(slope * (values - boundary) / 2)) / 2
    return centre + scale * np.clip(boundary, low, high)


CUTS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "default": robust_cut,
    "mean": mean_cut,
    "median": median_cut,
    "two-means": two_means_cut,
    "mixture": mixture_cut,
    "ternary": ternary_cut,
}


def _two_means(ordered: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The midpoint of the best split's two means, and that split's log likelihood per value."""
    n = sizes[:, None]
    centre = np.nansum(ordered, axis=1, keepdims=True) / n
    centred = np.nan_to_num(ordered - centre, copy=False)
    sums, below = centred.cumsum(axis=1), np.arange(1, ordered.shape[1] + 1)
    between = sums**2 / np.where(below < n, below * (n - below), np.inf)
    best = between.argmax(axis=1)
    total, share = _at(sums, best), (best[:, None] + 1) / n
    within = np.einsum("ij,ij->i", centred, centred)[:, None] / n - _at(between, best)
    entropy = -share * np.log(share) - (1 - share) * np.log1p(-share)
    midpoint = centre + total / n * (1 / share - 1 / (1 - share)) / 2
    return midpoint, -np.log(np.maximum(within, 1e-12)) / 2 - entropy


def _skewed(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whether the right tail is the longer, by a margin and by more than chance."""
    centred = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True), copy=False)
    squares = centred * centred
    margin = np.maximum(MIN_SKEW, 2 * np.sqrt(6 / sizes))
    return ((squares * centred).sum(axis=1) / sizes > margin * (squares.sum(axis=1) / sizes) ** 1.5)[:, None]


def _thinned(ordered: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced quantiles in place of a long variable's values."""
    if ordered.shape[1] > MAX_QUANTILES:
        strides = np.maximum(1, sizes / MAX_QUANTILES)[:, None]
        ordered = np.take_along_axis(ordered, ((np.arange(MAX_QUANTILES) + 0.5) * strides).astype(int), 1)
    return ordered.astype(float), np.minimum(sizes, MAX_QUANTILES)


def _quantile(ordered: np.ndarray, sizes: np.ndarray, share: float) -> np.ndarray:
    place = share * (sizes - 1)
    below, above = _at(ordered, np.floor(place).astype(int)), _at(ordered, np.ceil(place).astype(int))
    return below + (above - below) * (place % 1)[:, None]


def _at(ordered: np.ndarray, places: np.ndarray) -> np.ndarray:
    return ordered[np.arange(len(ordered)), places].astype(float)[:, None]
