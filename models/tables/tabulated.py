"""The cells of one set of inputs, with the posterior of what each holds: class rates, or a mean."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesieve.formulas.formula import Input
from bayesieve.models.tables.cell_posterior import CellPosterior, MeanPosterior

MIXED_DRAWS = 16  # that stand for the posterior of a random parameter


@dataclass(frozen=True)
class Tabulated(ABC):
    """As a family gives it, it has the cells that hold rows."""

    inputs: list[Input]  # the covariates first
    states: NDArray[np.uint8]  # [cell, input]
    counts: NDArray[np.int64]  # [cell, class]
    classes: list

    @property
    def levels(self) -> list[int]:
        return [len(each.labels) for each in self.inputs]

    def take(self, cells: NDArray[np.int64]) -> Self:
        """Some of the cells. A place of -1 gives one with no rows, whose state the caller sets."""
        return replace(self, states=self.states[cells], counts=self.counts[cells] * (cells >= 0)[:, None])

    @abstractmethod
    def posterior(self, label: int) -> CellPosterior | MeanPosterior:
        """That of what the rules of one class are about."""


@dataclass(frozen=True)
class RateTable(Tabulated):
    """Class rates with a Dirichlet prior, whose parameter has these possible values and weights."""

    alphas: NDArray[np.float64]
    weights: NDArray[np.float64]

    def posterior(self, label: int) -> CellPosterior:
        rows, classes = self.counts.sum(axis=1), self.counts.shape[1]
        return CellPosterior(self.counts[:, label], rows, classes, self.alphas, self.weights)


@dataclass(frozen=True)
class MeanTable(Tabulated):
    """An outcome of numbers. Its two classes are the sides of its average."""

    totals: NDArray[np.float64]  # [cell]: of the outcome
    average: float
    means: Sequence[Callable[[NDArray, NDArray], Any]]  # `TableFamily.cell_means`, in some draws

    def take(self, cells: NDArray[np.int64]) -> Self:
        return replace(super().take(cells), totals=self.totals[cells] * (cells >= 0))

    def posterior(self, label: int) -> MeanPosterior:
        rows = self.counts.sum(axis=1)
        parts = [means(self.totals, rows) for means in self.means]
        return MeanPosterior(self.counts[:, label], rows, parts, self.average, bool(label))
