"""What counts teach beside their depth: which genes are too rare, and a scale of even noise."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from bayesieve.data.depth import LEAST_READS
from bayesieve.data.matrices import Matrix, column_means, column_sums, mapped, scaled_rows

LEAST_SAMPLES = 3
# Without bounds, Poisson counts would all become 0. The usual value serves where there are no replicates.
LOWEST_DISPERSION, USUAL_DISPERSION, HIGHEST_DISPERSION = 1e-3, 0.05, 10.0


def too_rare(counts: Matrix) -> NDArray[np.bool_]:
    """Which genes have few reads in all, or reads in few samples. Neither depends on an outcome."""
    samples, seen = counts.shape[0], column_sums(mapped(lambda cells: cells > 0, counts))
    return (seen < min(LEAST_SAMPLES, samples // 2)) | (column_means(counts) * samples < LEAST_READS - 1e-3)


def common_dispersion(counts: Matrix, size_factors: NDArray) -> float:
    """The d for which a gene's variance is typically proportional to mean + d mean^2.

    This is the trend of Anders and Huber (2010). It is fitted to the median gene of each doubling of the
    mean, so genes that differ between groups don't move it.
    """
    normalised = scaled_rows(counts, 1 / size_factors)
    means, squares = column_means(normalised), column_means(mapped(np.square, normalised))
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
    """DESeq2's variance-stabilising transformation, less its value at 0. A doubling of many reads adds 1."""
    values = counts * dispersion
    return np.multiply(np.arcsinh(np.sqrt(values, out=values), out=values), 2 / float(np.log(2)), out=values)


def unstabilised(values: NDArray, dispersion: float) -> NDArray:
    return np.sinh(values * (float(np.log(2)) / 2)) ** 2 / dispersion
