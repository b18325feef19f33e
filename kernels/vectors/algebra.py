"""Linear algebra on short vectors, where a call to BLAS would cost more than the work.

Vectors over the rows are padded with zeros to whole vectors.
"""

import math

from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import inner_kernel
from bayesieve.kernels.vectors.doubles import EIGHT, exp, load, maximum, spread, store, total


@inner_kernel
def dot(a: NDArray, b: NDArray) -> float:
    products = spread(0.0)
    for first in range(0, len(a), EIGHT):
        products = products + load(a, first) * load(b, first)
    return total(products)


@inner_kernel
def add_up(vector: NDArray) -> float:
    sums = spread(0.0)
    for first in range(0, len(vector), EIGHT):
        sums = sums + load(vector, first)
    return total(sums)


@inner_kernel
def set_exponential(target: NDArray, source: NDArray) -> None:
    """It stops growing at exp(200), so that sums and products of the results stay finite."""
    for first in range(0, len(target), EIGHT):
        store(target, first, exp(maximum(load(source, first) * -1.0, -200.0) * -1.0))


@inner_kernel
def add_multiple(target: NDArray, factor: float, source: NDArray) -> None:
    for first in range(0, len(target), EIGHT):
        store(target, first, load(target, first) + load(source, first) * factor)


@inner_kernel
def set_multiple(target: NDArray, factor: float, source: NDArray) -> None:
    for first in range(0, len(target), EIGHT):
        store(target, first, load(source, first) * factor)


@inner_kernel
def set_product(target: NDArray, a: NDArray, b: NDArray) -> None:
    for first in range(0, len(target), EIGHT):
        store(target, first, load(a, first) * load(b, first))


@inner_kernel
def rotate(a: NDArray, b: NDArray, cosine: float, sine: float) -> None:
    for first in range(0, len(a), EIGHT):
        one, two = load(a, first), load(b, first)
        store(a, first, one * cosine + two * sine)
        store(b, first, two * cosine - one * sine)


@inner_kernel
def clear(target: NDArray) -> None:
    for first in range(0, len(target), EIGHT):
        store(target, first, spread(0.0))


@inner_kernel
def cholesky(matrix: NDArray, size: int) -> float:
    """Replace a leading block's upper triangle by U, where the block is U'U. Returns log det U.

    The rows are padded to whole vectors. The diagonal of U is stored as its reciprocal.
    """
    log_determinant, product, width = 0.0, 1.0, matrix.shape[1]
    for row in range(size):
        for first in range(row - row % EIGHT, size, EIGHT):
            left = load(matrix, row * width + first)
            for above in range(row):
                left = left - load(matrix, above * width + first) * matrix[above, row]
            if first <= row:
                store(matrix, row * width + first, left)
                reciprocal = 1 / math.sqrt(matrix[row, row])
            store(matrix, row * width + first, left * reciprocal)
        matrix[row, row] = reciprocal
        product *= reciprocal
        if not 1e-100 < product < 1e100:
            log_determinant, product = log_determinant - math.log(product), 1.0
    return log_determinant - math.log(product)


@inner_kernel
def multiply(factor: NDArray, vector: NDArray, size: int) -> None:
    """Multiply a vector by U, in place."""
    for row in range(size):
        product = vector[row] / factor[row, row]
        for column in range(row + 1, size):
            product += factor[row, column] * vector[column]
        vector[row] = product


@inner_kernel
def solve_transposed(factor: NDArray, vector: NDArray, size: int) -> None:
    """Multiply a vector by the inverse of U', in place."""
    for row in range(size):
        left = vector[row]
        for above in range(row):
            left -= factor[above, row] * vector[above]
        vector[row] = left * factor[row, row]


@inner_kernel
def solve(factor: NDArray, vector: NDArray, size: int) -> None:
    """Multiply a vector by the inverse of U, in place."""
    for row in range(size - 1, -1, -1):
        vector[row] = solved = vector[row] * factor[row, row]
        for above in range(row):
            vector[above] -= factor[above, row] * solved
