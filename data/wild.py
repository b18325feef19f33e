"""Single cells so far out that they would decide a column's coefficient, and its scale, on their own."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from bayesieve.data.matrices import Matrix, column_means, column_range, dense
from bayesieve.data.numbers import blocks

# A wild cell outweighs all others twice over in the sum of squares, lies this many of their standard
# deviations out, and lies this many times as far out as the next. Skewed measurements seldom do all three.
LEAST_WEIGHT, LEAST_DEVIATIONS, LEAST_LEAD = 2.0, 8.0, 3.0
CLEAR_SLOPE = 3.0  # standard errors


def wild_cells(values: Matrix, outcome: NDArray) -> list[list]:
    """The row and column of each, and the nearest other value in that column, which takes its place.

    A cell stays if the outcome of its row is where the other rows' line says that it should be.
    """
    found = []
    for column in _lopsided(values):
        cells = dense(values[:, [column]])[:, 0].astype(float)
        rows = np.flatnonzero(~np.isnan(cells))
        row = rows[np.abs(cells[rows] - cells[rows].mean()).argmax()]
        others = rows[rows != row]
        if len(others) < 2 or not np.ptp(cells[others]):
            continue
        left, far = cells[others] - cells[others].mean(), cells[row] - cells[others].mean()
        least = max(
            (LEAST_WEIGHT * left @ left) ** 0.5, LEAST_DEVIATIONS * left.std(), LEAST_LEAD * abs(left).max()
        )
        nearest = (left * np.sign(far)).argmax()
        if abs(far) > least and not _is_borne_out(left, outcome[others], far, left[nearest], outcome[row]):
            found.append([int(row), column, float(cells[others[nearest]])])
    return found


def _lopsided(values: Matrix) -> Iterator[int]:
    """The columns in which one cell holds half of the sum of squares or more."""
    low, high = (ends.astype(float) for ends in column_range(values))
    if values.dtype == np.int8 and not (high - low > LEAST_LEAD).any():
        return
    means = column_means(values)
    reach = np.fmax(np.fmax(high - means, means - low), 1e-300)
    if issparse(values):
        squares = np.ravel(values.astype(float).power(2).sum(axis=0)) - values.shape[0] * means**2
        yield from np.flatnonzero(~(squares > 2 * reach**2) & (high > low)).tolist()
        return
    for part in blocks(values.shape[1], values.shape[0]):
        squares = np.nansum(((values[:, part] - means[part]) / reach[part]) ** 2, axis=0)
        yield from (part.start + np.flatnonzero((squares <= 2) & (high > low)[part])).tolist()


def _is_borne_out(left: NDArray, outcomes: NDArray, far: float, near: float, own: float) -> bool:
    centred = outcomes - outcomes.mean()
    slope = left @ centred / (left @ left)
    is_clear = abs(slope) * np.linalg.norm(left) > CLEAR_SLOPE * (centred - slope * left).std()
    misses = np.abs(own - outcomes.mean() - slope * np.array([far, near]))
    return bool(is_clear and misses[0] < misses[1])
