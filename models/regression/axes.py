"""The principal axes of a table, along which small effects of all its columns are independent."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

# Past any of these only the leading axes are kept: the order of a Gram matrix, the operations that form it,
# and the cells of the axes over the rows or the columns.
LARGEST_ORDER, MOST_OPERATIONS, MOST_CELLS = 2500, 1.5e11, 6e7
LEADING, FEWEST_LEADING, LEADING_CELLS = 200, 10, 2e7
POWER_STEPS = 2
NEGLIGIBLE = 1e-9  # of the largest eigenvalue


class Table(Protocol):
    """``[column, row]``, which may be sparse but for its centring."""

    shape: tuple[int, int]

    def array(self) -> NDArray[np.float64] | None:
        """All of it, unless it is sparse."""

    def combine(self, weights: NDArray) -> NDArray[np.float64]:
        """``[k, column]`` to ``[k, row]``."""

    def project(self, vectors: NDArray) -> NDArray[np.float64]:
        """``[k, row]`` to ``[k, column]``."""


@dataclass(frozen=True, eq=False)
class Axes:
    """Singular vectors and values. A trace holds them, since another machine would find other signs."""

    vectors: NDArray[np.float64]  # [axis, row] if `by_rows`, else [axis, column]
    lengths: NDArray[np.float64]
    by_rows: bool
    is_whole: bool  # no axis was left out

    @classmethod
    def of(cls, table: Table) -> "Axes":
        """All of them, or the leading ones of a large or sparse table."""
        columns, (order, longer) = table.shape[0], sorted(table.shape)
        is_small = order <= LARGEST_ORDER and order**2 * longer <= MOST_OPERATIONS
        if is_small and order * longer <= MOST_CELLS and (array := table.array()) is not None:
            return cls.whole(array)
        # Subspace iteration (Halko, Martinsson and Tropp 2011), from a fixed start.
        count = min(int(np.clip(LEADING_CELLS / longer, FEWEST_LEADING, LEADING)), order)
        vectors = np.random.default_rng(0).normal(size=(count, columns))
        for _ in range(POWER_STEPS):
            vectors = np.linalg.qr(table.project(table.combine(vectors)).T)[0].T
        lengths, rotation = _principal(table.combine(vectors))
        return cls(rotation @ vectors, lengths, False, count == order)

    @classmethod
    def whole(cls, array: NDArray[np.float64]) -> "Axes":
        """All of them, for ``[column, row]``."""
        by_rows = array.shape[1] < len(array)
        lengths, vectors = _principal(array.T if by_rows else array)
        return cls(vectors, lengths, by_rows, True)

    def over_rows(self, table: Table) -> NDArray[np.float64]:
        """``[axis, row]``, orthonormal."""
        return self.vectors if self.by_rows else table.combine(self.vectors) / self.lengths[:, None]

    def over_columns(self, table: Table) -> NDArray[np.float64]:
        """``[axis, column]``, orthonormal."""
        return table.project(self.vectors) / self.lengths[:, None] if self.by_rows else self.vectors


def _principal(matrix: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The singular values, largest first, and the left vectors as rows."""
    squares, vectors = np.linalg.eigh(matrix @ matrix.T)
    kept = np.flatnonzero(squares > NEGLIGIBLE * squares.max(initial=0))[::-1]
    return np.sqrt(squares[kept]), np.ascontiguousarray(vectors[:, kept].T)
