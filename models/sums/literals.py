"""The ways to turn each column into true and false: a side of a threshold, or a label."""

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.inputs import Columns
from bayesieve.formulas.formula import Input, Literal

MOST_CUTS = 4000  # of a column. A step between two cuts would leave rows that only chance terms can explain.
FEW_CUTS = 8  # a column with more counts as continuous
LEAST_TAIL = 0.02  # the share of the rows on each side of its cuts


class Literals:
    """Cut ``k`` of a column is true above its k-th threshold, or at its k-th label if it has three or more.

    Labels with an order count as their ranks, and so have thresholds. A missing cell takes the column's
    median, or its most frequent label.
    """

    def __init__(self, X: Columns) -> None:
        self.X, self.thresholds, count = X, list[NDArray](), len(X.names)
        has_slope = X.has_slope
        self._ranks = {
            column: np.array([X.orders[name].index(label) for label in X.categories[name]])
            for column, name in enumerate(X.names)
            if name in X.orders and not has_slope[column]
        }
        self.is_labelled = ~has_slope & ~np.isin(np.arange(count), list(self._ranks))
        self.is_numeric, self.fills = np.zeros(count, bool), np.zeros(count)
        for column, cells in enumerate(np.sort(X.values.T, axis=1).astype(float, copy=False)):
            cells = np.sort(self._cells(X.values, column)) if column in self._ranks else cells
            cells = cells[~np.isnan(cells)] if np.isnan(cells[-1]) else cells
            gaps = np.flatnonzero(cells[1:] != cells[:-1])
            if self.is_labelled[column]:
                self.fills[column] = np.bincount(cells.astype(int)).argmax()
                self.thresholds.append(np.arange(len(X.categories[X.names[column]])))
                continue
            self.is_numeric[column], self.fills[column] = (
                len(gaps) > 1 and has_slope[column],
                cells[len(cells) // 2] if len(cells) else 0,
            )
            inner = gaps[np.minimum(gaps + 1, len(cells) - gaps - 1) >= LEAST_TAIL * len(cells)]
            gaps = (inner if len(inner) > FEW_CUTS else gaps)[:: len(gaps) // MOST_CUTS + 1]
            low, high = cells[gaps], cells[gaps + 1]
            self.thresholds.append(
                np.where(low % 1 == 0, low, low / 2 + high / 2) if len(gaps) else np.array([np.inf])
            )
        self.cuts = np.array([len(each) for each in self.thresholds])

    def levels(self, values: NDArray, variables: NDArray[np.int64]) -> NDArray[np.uint16]:
        """``[variable, row]``: how many thresholds each cell is above, or the place of its label."""
        found = np.empty((len(variables), len(values)), np.uint16)
        for row, variable in zip(found, variables, strict=True):
            cells = self._cells(values, variable)
            row[:] = np.searchsorted(
                self.thresholds[variable], np.where(np.isnan(cells), self.fills[variable], cells)
            )
        return found

    def _cells(self, values: NDArray, variable: int) -> NDArray[np.float64]:
        cells = values[:, variable].astype(float)
        if variable in self._ranks:
            known = ~np.isnan(cells)
            cells[known] = self._ranks[variable][cells[known].astype(int)]
        return cells

    def written(self, variable: int, cut: int, place: int) -> tuple[Literal, Input]:
        """A cut as the input at this place in a formula."""
        name, threshold = self.X.names[variable], self.thresholds[variable][cut]
        if variable in self._ranks:
            order = self.X.orders[name]
            return Literal(place, tuple(range(int(threshold) + 1, len(order))), len(order)), Input(
                name, order
            )
        if labels := self.X.categories.get(name):
            return Literal(place, (cut if len(labels) > 2 else 1,), len(labels)), Input(name, labels)
        cells = self.X.values[:, variable]
        if np.isin(cells[~np.isnan(cells)], (0, 1)).all():
            return Literal(place, (1,)), Input(name)
        low, high = cells[cells <= threshold].max(), cells[cells > threshold].min()
        rounded = (float(f"{threshold:.{digits}g}") for digits in range(2, 7))
        return Literal(place, (1,)), Input(
            name, (0, 1), [next((each for each in rounded if low <= each < high), threshold)]
        )
