"""Plain correlations, with no model: how each variable goes with the outcome, and what else does."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import orth
from scipy.sparse.linalg import svds
from scipy.special import fdtrc, stdtrit

from bayesieve.data.design import Design
from bayesieve.data.matrices import dense
from bayesieve.models.core.family import Family

UNCLEAR = "no clear trend"  # where a t test has a p over 0.05, allowing for the choice among classes
BLOCK_CELLS = 4_000_000
COMPONENTS, LEAST_FOR_COMPONENTS = 3, 20  # with fewer variables, any that matters is much of a component
MOST_FOR_COMPONENTS, MOST_COMPONENT_CELLS = 2000, 10_000_000


class Link(NamedTuple):
    """How closely the outcome follows a factor."""

    share: float  # of the outcome's variation, less what chance would give
    p: float


class Associations:
    """A family's variables and outcome, less what its covariates explain. A gap takes its column's mean."""

    def __init__(self, family: Family) -> None:
        units = family.units
        self.inputs, self.outcome, self._fixed = (
            units.inputs,
            family.only_outcome,
            np.ones((len(units.places), 1)),
        )
        if (covariates := units.covariates) and covariates.names:
            self._fixed = Design(covariates.select([]), covariates, True).fixed_matrix(covariates.values)
        self._fixed = orth(self._fixed / np.linalg.norm(self._fixed, axis=0))

    def directions(self, name: str) -> pd.DataFrame:
        """Each variable's ``correlation`` with the outcome, which is called ``name``, and that in words.

        Of several classes it is with the one in which the variable is highest.
        """
        trends = self.outcome.trends(name)
        found = self._correlations(self._unit(np.column_stack([each.values for each in trends])))
        best = found.argmax(axis=1)
        correlation = found[np.arange(len(found)), best]
        words = np.array([(each.falling, each.rising) for each in trends], object)[
            best, 1 * (correlation > 0)
        ]
        free = max(len(self._fixed) - self._fixed.shape[1] - 1, 1)
        words[free * correlation**2 <= stdtrit(free, 1 - 0.025 / len(trends)) ** 2 * (1 - correlation**2)] = (
            UNCLEAR
        )
        table = pd.DataFrame({"correlation": correlation, "direction": words}, pd.Index(self.inputs.names))
        return table.where(pd.Series(self.inputs.has_slope & (correlation != 0), table.index), axis=0)

    def resembling(self, places: NDArray[np.int64], least: float) -> NDArray[np.bool_]:
        """``[variable, place]``: which are correlated with the variables at these places by this much."""
        return np.abs(self._correlations(self._unit(dense(self.inputs.values[:, places])))) >= least

    def components(self) -> NDArray[np.float64]:
        """``[row, component]``: the first principal components of evenly spaced, standardised variables."""
        usable, rows = np.flatnonzero(~(self.inputs.constant | self.inputs.rare)), len(self._fixed)
        if len(usable) < LEAST_FOR_COMPONENTS or rows - self._fixed.shape[1] <= 2 * COMPONENTS:
            return np.empty((rows, 0))
        most = int(np.clip(MOST_COMPONENT_CELLS // rows, LEAST_FOR_COMPONENTS, MOST_FOR_COMPONENTS))
        chosen = usable[np.unique(np.linspace(0, len(usable) - 1, most).astype(int))]
        if not (columns := self._unit(dense(self.inputs.values[:, chosen]))).any():
            return np.empty((rows, 0))
        scores, sizes, _ = svds(columns, COMPONENTS, v0=np.random.default_rng(0).random(min(columns.shape)))
        return (scores * sizes)[:, np.argsort(-sizes)]

    def link(self, factor: NDArray) -> Link:
        """Pillai's test of ``[row, column]`` against the outcome, which for one of each is the t test."""
        own, other = self._outcome_basis, self._basis(factor)
        (a, b), free = (own.shape[1], other.shape[1]), len(own) - self._fixed.shape[1]
        if not (least := min(a, b)) or free <= max(a, b):
            return Link(0.0, 1.0)
        trace, within = float(np.square(own.T @ other).sum()), least * (free - a - b + least)
        ratio = trace / max(least - trace, 1e-15) * within / (a * b)
        return Link(max(0.0, 1 - (1 - trace / a) * free / (free - b)), float(fdtrc(a * b, within, ratio)))

    @cached_property
    def _outcome_basis(self) -> NDArray[np.float64]:
        return self._basis(np.column_stack([each.values for each in self.outcome.trends("")]))

    def _basis(self, columns: NDArray) -> NDArray[np.float64]:
        return orth(self._unit(columns), 1e-6)

    def _correlations(self, columns: NDArray) -> NDArray[np.float64]:
        return np.vstack([self._unit(block).T @ columns for block in self._blocks()])

    def _blocks(self) -> Iterator[NDArray]:
        values, width = self.inputs.values, max(1, BLOCK_CELLS // len(self._fixed))
        return (dense(values[:, start : start + width]) for start in range(0, values.shape[1], width))

    def _unit(self, columns: NDArray) -> NDArray[np.float64]:
        """What the covariates leave of each column, with length 1; or zeros if they leave nothing."""
        known, left = ~np.isnan(columns), columns.astype(np.float64)
        before = np.linalg.norm(np.where(known, left, 0), axis=0)
        left = np.where(known, left - left.sum(axis=0, where=known) / np.maximum(known.sum(axis=0), 1), 0)
        left -= self._fixed @ (self._fixed.T @ left)
        lengths = np.linalg.norm(left, axis=0)
        return left / np.where(lengths > 1e-7 * before, lengths, np.inf)
