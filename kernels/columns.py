"""A design's candidate columns: what the fixed terms leave of each, at unit length."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import by_address, inner_kernel, kernel, source_inlined_kernel
from bayesieve.kernels.vectors.algebra import add_multiple, clear, dot, set_multiple

SINGULAR = 1e-10  # a column depends on others if they leave less than this share of its sum of squares


@by_address
class Predictors(NamedTuple):
    """A column with its gaps filled is ``lengths[j] * unit column + along[j] @ basis``."""

    basis: NDArray[np.float64]  # [fixed term, padded row], orthonormal
    to_terms: NDArray[np.float64]  # takes coordinates on the basis to the fixed terms' own coefficients
    along: NDArray[np.float64]  # [variable, fixed term]
    lengths: NDArray[np.float64]  # zero where nothing is left
    dense: NDArray[np.float64]  # [variable, padded row]: the unit columns; or none, for a sparse table
    starts: NDArray[np.int64]  # this and the next two hold a sparse table by columns
    rows: NDArray[np.int32]
    entries: NDArray[np.float64]


@inner_kernel
def _expand(predictors: Predictors, variable: int, room: NDArray) -> None:
    clear(room)
    for place in range(predictors.starts[variable], predictors.starts[variable + 1]):
        room[predictors.rows[place]] = predictors.entries[place]


@inner_kernel
def _work_out(predictors: Predictors, variable: int, room: NDArray) -> None:
    _expand(predictors, variable, room)
    for term in range(len(predictors.basis)):
        add_multiple(room, -predictors.along[variable, term], predictors.basis[term])
    set_multiple(room, 1 / predictors.lengths[variable] if predictors.lengths[variable] else 0.0, room)


@source_inlined_kernel
def column(predictors: Predictors, variable: int, room: NDArray) -> NDArray[np.float64]:
    """A unit column. That of a sparse table is worked out in ``room``."""
    if len(predictors.dense):
        return predictors.dense[variable]
    _work_out(predictors, variable, room)
    return room


@kernel
def residualise(predictors: Predictors, means: NDArray, rows: int, centred: bool, room: NDArray) -> None:
    """Fill ``along`` and ``lengths``, and turn the values in ``dense`` into unit columns."""
    for variable, mean in enumerate(means):
        vector, along = (
            predictors.dense[variable] if len(predictors.dense) else room,
            predictors.along[variable],
        )
        if not len(predictors.dense):
            _expand(predictors, variable, room)
        centre, reach = mean if centred else 0.0, 1e-300
        for row in range(rows):
            vector[row] = (mean if math.isnan(vector[row]) else vector[row]) - centre
        for row in range(rows):
            reach = max(reach, abs(vector[row]))
        set_multiple(vector, 1 / reach, vector)  # so that no square overflows
        before = dot(vector, vector)
        for _ in range(2):  # the second pass removes the rounding of the first
            for term in range(len(along)):
                coordinate = dot(vector, predictors.basis[term])
                add_multiple(vector, -coordinate, predictors.basis[term])
                along[term] += coordinate * reach
        if centred:
            along[0] += centre * math.sqrt(rows)
        left = dot(vector, vector)
        is_usable = left > SINGULAR * before and reach > 8 * np.finfo(np.float64).eps * abs(mean)
        predictors.lengths[variable] = math.sqrt(left) * reach if is_usable else 0.0
        set_multiple(vector, 1 / math.sqrt(left) if is_usable else 0.0, vector)
