"""Draw an index with fixed probabilities in constant expected time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import inner_kernel


class Weighted(NamedTuple):
    """A discrete distribution with a guide table into its cumulative sums (Chen and Asau 1974)."""

    log_probability: NDArray[np.float64]
    cumulative: NDArray[np.float64]
    guide: NDArray[np.int64]


def weighted(weights: NDArray[np.float64]) -> Weighted:
    """Normalise weights, of which one at least is positive."""
    cumulative = np.cumsum(weights, dtype=np.float64)
    with np.errstate(divide="ignore"):
        log_probability = np.log(weights / cumulative[-1])
    cumulative /= cumulative[-1]
    guide = np.searchsorted(cumulative, np.arange(len(weights)) / len(weights), side="right")
    return Weighted(log_probability, cumulative, guide)


@inner_kernel
def draw_index(distribution: Weighted, rng: np.random.Generator) -> int:
    """Draw one index."""
    uniform = rng.random()
    index = distribution.guide[uniform_below(len(distribution.guide), uniform)]
    while distribution.cumulative[index] <= uniform:
        index += 1
    return index


@inner_kernel
def uniform_below(count: int, uniform: float) -> int:
    """Turn a uniform number in [0, 1) into an integer below ``count``; ``rng.integers`` allocates."""
    return min(int(uniform * count), count - 1)
