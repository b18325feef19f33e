"""What an outcome's kernel reads and writes: each row's predictor, and its log likelihood there."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.vectors.aligned import aligned_zeros

# What a kernel is asked for. Doing all of it exactly is always right, so most kernels don't look.
EXACT = 0  # the terms and the gradient
GUIDE = 1  # those and the curvature, and all may be rough, since they only shape proposals


class Rows(NamedTuple):
    """The last axis is the row, padded with zeros to whole vectors."""

    predictor: NDArray[np.float64]  # [equation, row]
    parameters: NDArray[np.float64]  # the outcome's own, on an unbounded scale
    terms: NDArray[np.float64]  # [row]: the log likelihood
    gradient: NDArray[np.float64]  # [equation, row]: its derivative in the predictor
    curvature: NDArray[np.float64]  # [equation, that or an earlier one, row]: minus the second, not negative


def new_rows(count: int, equations: int, parameters: NDArray) -> Rows:
    """Working arrays for one thread."""
    predictor, gradient = aligned_zeros(2, equations, count)
    curvature = aligned_zeros(equations, equations, count)
    return Rows(predictor, np.array(parameters, np.float64), aligned_zeros(count), gradient, curvature)
