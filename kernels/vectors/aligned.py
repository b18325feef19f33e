"""Arrays whose rows start on a cache line. A vector load that straddles two lines takes twice as long."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.vectors.doubles import EIGHT


def padded(length: int) -> int:
    """The next length that is whole vectors."""
    return length + -length % EIGHT


def aligned_zeros(*shape: int) -> NDArray[np.float64]:
    """Zeros, with the last axis padded to whole vectors."""
    shape = (*shape[:-1], padded(shape[-1]))
    spare = np.zeros(math.prod(shape) + EIGHT)
    first = -(spare.ctypes.data // spare.itemsize) % EIGHT
    return spare[first : first + math.prod(shape)].reshape(shape)
