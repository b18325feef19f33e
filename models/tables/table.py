"""What all families over a truth table share: discrete inputs, and each row's cell."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bayesieve.data.discretize import Levels, fit_levels, warn_of_unseen_levels
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns
from bayesieve.formulas.formula import Input
from bayesieve.kernels.counts.packed import MISSING, Packed, pack
from bayesieve.models.core.description import CutColumns, Description
from bayesieve.models.core.family import Supervised, best_first
from bayesieve.models.tables.cell_posterior import describe, gaps_as_last_level
from bayesieve.models.tables.rules import by_rule, by_term, probable_rules
from bayesieve.models.tables.tabulated import MIXED_DRAWS, MeanTable, Tabulated

LARGEST_DEFAULT_SIZE = 12
HOW_CUT = {
    "default": "by an outlier-resistant two-means rule",
    "mean": "at their means",
    "median": "at their medians",
    "two-means": "by two-means clustering",
    "mixture": "by a mixture of two normal distributions",
    "ternary": "into three levels",
}


@dataclass(eq=False)
class TableFamily(Supervised):
    """Each state of the covariates and selected inputs is a cell, with parameters of its own.

    ``cut`` is how continuous columns become levels; see `fit_levels`.
    """

    cut: Any = "default"
    levels: Levels | None = None  # stored, so that a saved fit cuts new rows where it cut the training rows
    covariate_levels: Levels | None = None

    def __post_init__(self) -> None:
        self.cut = self.cut.tolist() if isinstance(self.cut, np.ndarray) else self.cut
        self.levels = self.levels or _fit(self.X, self.cut)
        self.covariate_levels = self.covariate_levels or _fit(self.covariates, "default")

    def take(self, rows: NDArray[np.int64]) -> Self:
        return dataclasses.replace(super().take(rows), levels=None, covariate_levels=None)

    def _narrowed(self) -> Self:
        return dataclasses.replace(self, X=self.X.select([0]), cut="default", levels=None)

    def prior_defaults(self) -> dict[str, Any]:
        rows = len(self.X.rows)
        return {
            "expected_size": 2.0,
            "max_size": min(int(np.log2(rows)), LARGEST_DEFAULT_SIZE),
            "k0": max(0, int(np.floor(np.log2(rows / 15)))),
        }

    def describe(self, outcome: str) -> Description:
        assert self.levels is not None
        assert self.covariate_levels is not None
        cuts = (
            CutColumns("covariates", self.covariates, self.covariate_levels, HOW_CUT["default"]),
            CutColumns("variables", self.X, self.levels, HOW_CUT.get(str(self.cut), "at given thresholds")),
        )
        return dataclasses.replace(super().describe(outcome), cuts=cuts, ruled="averages")

    @cached_property
    def packed(self) -> Packed:
        assert self.levels is not None
        return pack(self.levels.encode(self.X.values), self.levels.counts)

    @property
    def inputs(self) -> NDArray[np.float32]:
        return np.where(self.packed.codes == MISSING, np.float32(np.nan), self.packed.codes).T

    @cached_property
    def candidates(self) -> NDArray[np.bool_]:
        highest = np.max(self.packed.codes, axis=1, where=self.packed.codes != MISSING, initial=0)
        return self.packed.codes.min(axis=1) < highest

    @cached_property
    def covariate_codes(self) -> NDArray[np.uint8]:
        """[row, covariate]. Missing is a level of its own here: covariates aren't selected."""
        assert self.covariate_levels is not None
        return self.covariate_levels.encode(self.covariates.values)

    @cached_property
    def strata(self) -> NDArray[np.int64]:
        """Each row's state of the covariates."""
        return number_states(self.covariate_codes)

    def encode(self, values: NDArray, covariates: NDArray | None = None) -> tuple[NDArray, NDArray]:
        """Turn values into levels. The covariates default to the training ones."""
        assert self.levels is not None
        assert self.covariate_levels is not None
        if covariates is not None:
            return self.levels.encode(values), self.covariate_levels.encode(covariates)
        if not self.covariates.names:
            return self.levels.encode(values), np.empty((len(values), 0), np.uint8)
        if not np.array_equal(values, self.X.values, equal_nan=True):
            raise InputError("New rows need their covariates too. Use bs.predict(trace, X).")
        return self.levels.encode(values), self.covariate_codes

    def new_rows(self, X: Any, covariates: Any = None) -> tuple[NDArray, NDArray]:
        values = super().new_rows(X, covariates)
        levels = self.encode(*values)
        if not isinstance(X, Columns):  # a fold's rows aren't the user's doing
            for columns, own, coded in zip((self.X, self.covariates), values, levels, strict=True):
                warn_of_unseen_levels(columns.names, own, coded)
        return levels

    def cells(self, indicators: NDArray, rows: tuple[NDArray, NDArray] | None = None) -> NDArray[np.int64]:
        """The cell of each training row and then of each new row; -1 where a selected input is missing."""
        members = np.flatnonzero(indicators)
        inputs, covariates = self.packed.codes[members].T, self.covariate_codes
        if rows is not None:
            inputs, covariates = np.vstack([inputs, rows[0][:, members]]), np.vstack([covariates, rows[1]])
        return np.where((inputs == MISSING).any(axis=1), -1, number_states(np.hstack([covariates, inputs])))

    def seen_cells(self, indicators: NDArray) -> tuple[list[Input], NDArray[np.uint8], NDArray[np.int64]]:
        """The inputs in the user's terms, the states that hold rows, and each row's place there or -1."""
        assert self.levels is not None
        assert self.covariate_levels is not None
        members, gaps = np.flatnonzero(indicators), (self.covariate_codes == MISSING).any(axis=0)
        inputs = [describe(self.covariates, self.covariate_levels, *each) for each in enumerate(gaps)]
        inputs += [describe(self.X, self.levels, variable) for variable in members.tolist()]
        seen, first, places = np.unique(self.cells(indicators), return_index=True, return_inverse=True)
        states = np.hstack([self.covariate_codes, self.packed.codes[members].T])[first[seen >= 0]]
        return inputs, gaps_as_last_level(states, inputs), places - (seen[0] < 0)

    def cell_means(self, totals: NDArray, rows: NDArray) -> Any:
        """The posterior of the means of cells with these sums of the outcome, as a SciPy distribution."""
        raise InputError(f"{self.title} has no `cell_means`, which rules and truth tables need.")

    def tabulated(self, states: Sequence[Any]) -> Tabulated:
        inputs, seen, cells = self.seen_cells(states[0].indicators)
        average, values = float(self.observed.mean()), self.observed[cells >= 0]
        counts, totals = np.zeros((len(seen), 2), np.int64), np.bincount(cells[cells >= 0], values)
        np.add.at(counts, (cells[cells >= 0], (values > average).astype(int)), 1)
        means = [state.family.cell_means for state in states[:: -(-len(states) // MIXED_DRAWS)]]
        sides = [f"{side} {average:.3g}" for side in ("under", "over")]
        return MeanTable(inputs, seen, counts, sides, totals, average, means)

    def rule_table(self, states: Sequence[Any], threshold: float, by: str, outcome: Any) -> pd.DataFrame:
        rows = probable_rules(states, threshold, outcome)
        return (
            best_first(by_term(rows), "probability") if by == "term" else best_first(by_rule(rows), "share")
        )

    def symbolic_cells(self, indicators: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """For `logp`: a number below n for each row's cell, and whether the row is complete."""
        members = pt.nonzero(indicators)[0]
        inputs = pytensor.shared(self.packed.codes, borrow=True)[members]
        # A 64-bit hash of the state stands for it, so no table has to be laid out.
        factors = np.random.default_rng(0).integers(2**63, size=len(self.names))
        terms = inputs.astype("int64") * pytensor.shared(factors)[members][:, None]
        keys = terms.sum(axis=0) + pytensor.shared(self.strata)
        return pt.searchsorted(pt.sort(keys), keys), pt.all(pt.neq(inputs, MISSING), axis=0)

    def symbolic_support(self, indicators: TensorVariable) -> TensorVariable:
        """For `logp`: minus infinity if a constant column is selected, else 0."""
        return pt.switch(pt.any(pt.neq(indicators, 0) & pytensor.shared(~self.candidates)), -np.inf, 0.0)


def number_states(codes: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Number the distinct rows of a table, in sorted order."""
    if codes.shape[1] == 0:
        return np.zeros(len(codes), np.int64)
    rows = np.ascontiguousarray(codes).view(np.dtype((np.void, codes.shape[1])))
    return np.unique(rows.ravel(), return_inverse=True)[1]


def _fit(columns: Columns, cut: Any) -> Levels:
    return fit_levels(columns.values, cut, columns.categorical)
