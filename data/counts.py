"""What counts teach beside their depth: which genes are too rare, and a scale of even noise."""

from math import asinh, log, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.special import fdtrc

from bayesieve.data.depth import LEAST_READS
from bayesieve.data.matrices import Matrix, column_means, column_sums, mapped, scaled_rows, stored

LEAST_SAMPLES = 3
SIGNIFICANT = 0.01
# A scale that bends within a weak gene's counting noise lowers its mean in shallow samples, which a model
# takes for an effect. The shift cuts that to about 1 / (8 sqrt(SHIFT)) standard deviations at half the depth.
SHIFT = 20
# Without bounds, Poisson counts would all become 0. The usual value serves where there are no replicates.
LOWEST_DISPERSION, USUAL_DISPERSION, HIGHEST_DISPERSION = 1e-3, 0.05, 10.0


def too_rare(counts: Matrix) -> NDArray[np.bool_]:
    """Which genes have few reads in all, or reads in few samples. Neither depends on an outcome."""
    return seldom_seen(counts) | (column_means(counts) * counts.shape[0] < LEAST_READS - 1e-3)


def seldom_seen(counts: Matrix) -> NDArray[np.bool_]:
    return column_sums(mapped(lambda cells: cells > 0, counts)) < min(LEAST_SAMPLES, counts.shape[0] // 2)


def differ_in_depth(size_factors: NDArray, groups: NDArray) -> bool:
    return bool(
        _p_of_equal_means(np.log(size_factors)[:, None], groups, np.ones(len(groups)))[0] < SIGNIFICANT
    )


def weak_and_level(normalised: Matrix, size_factors: NDArray, groups: NDArray) -> NDArray[np.bool_]:
    """Which genes have few reads in the shallowest group, and no clear difference of means between groups.

    Such a gene is zero more often where the depth is low. Its mean is the one summary that is blind to that.
    """
    shallowest = min(size_factors[groups == group].mean() for group in np.unique(groups))
    weak = column_means(normalised) * shallowest < LEAST_READS
    chances = _p_of_equal_means(mapped(np.nan_to_num, normalised), groups, size_factors)
    return weak & ~(chances * weak.sum() < SIGNIFICANT)


def _p_of_equal_means(values: Matrix, groups: NDArray, weights: NDArray) -> NDArray[np.float64]:
    """For each column, by a weighted analysis of variance."""
    members = (np.unique(groups)[:, None] == groups) * weights
    sums, between, within = members @ values, len(members) - 1, len(groups) - len(members)
    of_groups = (sums**2 / members.sum(axis=1)[:, None]).sum(axis=0)
    explained = of_groups - sums.sum(axis=0) ** 2 / weights.sum()
    left = np.maximum(weights @ mapped(np.square, values) - of_groups, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return fdtrc(between, within, explained * within / (left * between))


def common_dispersion(counts: Matrix, size_factors: NDArray) -> float:
    """The d for which a gene's variance is typically proportional to mean + d mean^2.

    This is the trend of Anders and Huber (2010). It is fitted to the median gene of each doubling of the
    mean, so genes that differ between groups don't move it.
    """
    normalised = scaled_rows(counts, 1 / size_factors)
    means, cells = column_means(normalised), stored(normalised)
    cells *= cells
    squares = column_means(normalised)
    telling = (means * counts.shape[0] >= LEAST_READS) & (squares > means**2 * (1 + 1e-5))
    means, ratios = means[telling], squares[telling] / means[telling] - means[telling]
    _, doubling, genes = np.unique(np.log2(means).round(), return_inverse=True, return_counts=True)
    if len(genes) < 2:
        return USUAL_DISPERSION
    mean, ratio = (
        np.array([np.median(x[doubling == k]) for k in range(len(genes))]) for x in (means, ratios)
    )
    weights = np.sqrt(genes)  # on relative errors
    (shot, spread), _ = nnls(np.c_[weights / ratio, weights * mean / ratio], weights)
    poisson = np.mean(1 / size_factors) * (1 - 1 / counts.shape[0])  # the least that counting gives
    return float(np.clip(spread / max(shot, poisson), LOWEST_DISPERSION, HIGHEST_DISPERSION))


def stabilised(counts: NDArray, dispersion: float) -> NDArray:
    """V(x + `SHIFT`) - V(`SHIFT`), where V(x) = 2 asinh(sqrt(d x)) / ln 2 is DESeq2's parametric scale.

    A doubling of many reads adds 1. The difference is taken inside the asinh, so that 0 stays 0 exactly.
    """
    start, rise = SHIFT * dispersion, counts * dispersion
    end = start + rise
    return 2 / log(2) * np.arcsinh(rise / (np.sqrt(end * (1 + start)) + np.sqrt(start * (1 + end))))


def unstabilised(values: NDArray, dispersion: float) -> NDArray:
    angle = values * (log(2) / 2)
    return np.sinh(angle) * np.sinh(angle + 2 * asinh(sqrt(SHIFT * dispersion))) / dispersion
