"""The ways to turn each column into true and false: a side of a threshold, or a label."""

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.inputs import Columns
from bayesieve.formulas.formula import Input

MOST_CUTS = 31  # of a continuous column, at even quantiles
ROWS_A_CUT = 8


class Literals:
    """Cut ``k`` of a column is true above its k-th threshold, or at its k-th label if it has three or more.

    A missing cell takes the column's median, or its most frequent label.
    """

    def __init__(self, X: Columns) -> None:
        self.X, self.thresholds, count = X, list[NDArray](), len(X.names)
        self.is_labelled = np.array([len(X.categories.get(name, ())) > 2 for name in X.names])
        self.is_numeric, self.fills = np.zeros(count, bool), np.zeros(count)
        most = int(np.clip(len(X.rows) // ROWS_A_CUT, 3, MOST_CUTS))
        for column, cells in enumerate(np.sort(X.values.T, axis=1).astype(float, copy=False)):
            cells = cells[~np.isnan(cells)] if np.isnan(cells[-1]) else cells
            gaps = np.flatnonzero(cells[1:] != cells[:-1])
            if self.is_labelled[column]:
                self.fills[column] = np.bincount(cells.astype(int)).argmax()
                self.thresholds.append(np.arange(len(X.categories[X.names[column]])))
                continue
            self.is_numeric[column], self.fills[column] = (
                len(gaps) > 1,
                cells[len(cells) // 2] if len(cells) else 0,
            )
            if len(gaps) > most:
                wanted = np.arange(1, most + 1) * len(cells) / (most + 1) - 1
                gaps = np.unique(gaps[np.searchsorted(gaps, wanted).clip(max=len(gaps) - 1)])
            self.thresholds.append(np.array([_between(*cells[gap : gap + 2]) for gap in gaps] or [np.inf]))
        self.cuts = np.array([len(each) for each in self.thresholds])

    def levels(self, values: NDArray, variables: NDArray[np.int64]) -> NDArray[np.uint8]:
        """``[variable, row]``: how many thresholds each cell is above, or the place of its label."""
        found = np.empty((len(variables), len(values)), np.uint8)
        for row, variable in zip(found, variables, strict=True):
            cells = values[:, variable].astype(float)
            row[:] = np.searchsorted(
                self.thresholds[variable], np.where(np.isnan(cells), self.fills[variable], cells)
            )
        return found

    def input(self, variable: int) -> Input:
        """How to print one."""
        name, thresholds = self.X.names[variable], self.thresholds[variable]
        if name in self.X.categories:
            return Input(name, self.X.categories[name])
        cells = self.X.values[:, variable]
        is_binary = np.isin(cells[~np.isnan(cells)], (0, 1)).all()
        return Input(name) if is_binary else Input(name, range(len(thresholds) + 1), thresholds.tolist())


def _between(low: float, high: float) -> float:
    """The threshold with the fewest digits, so that it is printed as it is used."""
    if low % 1 == 0:
        return low
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(2, 7))
    return next((each for each in rounded if low <= each < high), low)
