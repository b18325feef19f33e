"""The design matrix of a linear model: gaps filled, labels as dummies, columns on one scale."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from bayesieve.data.errors import InputError, listing
from bayesieve.data.inputs import Columns
from bayesieve.data.memory import require_memory
from bayesieve.kernels.columns import SINGULAR, Predictors, residualise
from bayesieve.kernels.vectors.aligned import aligned_zeros


class UnitTable(NamedTuple):
    """Any rows of the unit columns, as ``(values - terms @ along.T) * scales``, so that they stay sparse."""

    values: Any  # [row, variable]
    terms: NDArray[np.float64]  # [row, fixed term], on the basis
    along: NDArray[np.float64]
    scales: NDArray[np.float64]

    def combine(self, weights: NDArray) -> NDArray[np.float64]:
        """``[k, variable]`` to ``[k, row]``."""
        weights = weights * self.scales
        return weights @ self.values.T - weights @ self.along @ self.terms.T

    def project(self, vectors: NDArray) -> NDArray[np.float64]:
        """``[k, row]`` to ``[k, variable]``."""
        return (vectors @ self.values - vectors @ self.terms @ self.along.T) * self.scales

    def squares(self, weights: NDArray) -> NDArray[np.float64]:
        """Each row's sum of squares, of a dense table."""
        return ((self.values - self.terms @ self.along.T) * self.scales) ** 2 @ weights**2


class Design:
    """D = [1, covariates, selected columns], with all that it learns from the training rows.

    The intercept and the covariates are the fixed terms. A missing cell takes its column's training mean.
    ``wild`` is as from `wild_cells`: in those columns, any row is held back at the value given there.
    """

    def __init__(self, X: Columns, covariates: Columns, intercept: bool, wild: Sequence = ()) -> None:
        if labelled := [name for name, labels in X.categories.items() if len(labels) > 2]:
            raise InputError(
                f"A regression needs numbers, but {listing(labelled)} holds more than two labels. "
                "To keep it as a candidate, use a sum of rules (bayesieve rules, bs.rule_sum_model), which "
                "takes labels as they are, or give each label a column: "
                f"pd.get_dummies(X, columns={labelled[:6]!r}). To adjust for it, make it a covariate "
                "(--covariates). To leave it out, drop it (--drop)."
            )
        self.X, self.covariates, self.intercept, self.rows = X, covariates, intercept, len(X.rows)
        self.values, self._limits = X.values, np.full((2, len(X.names)), [[-np.inf], [np.inf]])
        if wild:
            self.values = X.values.copy()
            for row, column, value in wild:
                self._limits[int(value < X.values[row, column]), column] = self.values[row, column] = value
        self.means = _means(self.values)
        self._choose_terms()

    @property
    def fixed(self) -> int:
        """The number of fixed terms."""
        return len(self.basis)

    @property
    def term_names(self) -> list:
        """The covariates' terms. A label's term is its difference from the first label."""
        names = []
        for name in self.covariates.names:
            labels = self.covariates.categories.get(name)
            names += [name] if labels is None else [f"{name}[{label}]" for label in self._levels(labels)[1]]
        return [names[term] for term in self._terms]

    @property
    def contrasts(self) -> dict[Any, str]:
        """What each of the `term_names` of a label compares, if there is an intercept."""
        return {
            f"{name}[{label}]": f"{label} against {labels[0]}"
            for name, labels in self.covariates.categories.items()
            for label in labels[1:] * self.intercept
        }

    def fixed_matrix(self, covariates: NDArray) -> NDArray[np.float64]:
        """``[row, fixed term]`` for any rows."""
        terms = _filled(self._expand(covariates), self._term_means, self._terms)
        return np.hstack([np.ones((len(terms), int(self.intercept))), terms])

    def selected_matrix(self, values: NDArray, selected: NDArray) -> NDArray[np.float64]:
        """``[row, selected variable]`` for any rows."""
        return _filled(values, self.means, selected).clip(*self._limits[:, selected])

    def unit_table(self, values: Any, fixed: NDArray) -> UnitTable:
        """For any rows, with their `fixed_matrix`."""
        lengths = self.predictors.lengths
        if issparse(values):
            values, columns = (
                values.astype(np.float64),
                np.repeat(np.arange(len(lengths)), np.diff(values.indptr)),
            )
            filled = np.where(np.isnan(values.data), self.means[columns], values.data)
            values.data = filled.clip(*self._limits[:, columns])
        else:
            values = self.selected_matrix(values, np.arange(len(lengths)))
        scales = 1 / np.where(lengths > 0, lengths, np.inf)
        return UnitTable(values, fixed @ self._to_terms, self.predictors.along, scales)

    @cached_property
    def training_table(self) -> UnitTable:
        if not len(units := self.predictors.dense):
            return self.unit_table(self.values, self.fixed_matrix(self.covariates.values))
        return UnitTable(
            units[:, : self.rows].T, np.zeros((self.rows, 0)), np.zeros((len(units), 0)), np.ones(1)
        )

    @cached_property
    def predictors(self) -> Predictors:
        """The columns as kernels take them. It is as large as the table, so answers do without it."""
        values: Any = self.values
        count = len(self.X.names)
        require_memory(8.0 * values.size, "The table's columns", "Use fewer of them, or a sparse matrix.")
        basis, dense = (
            aligned_zeros(self.fixed, self.rows),
            aligned_zeros(count * (not issparse(values)), self.rows),
        )
        basis[:, : self.rows] = self.basis
        if issparse(values):
            sparse = (
                values.indptr.astype(np.int64),
                values.indices.astype(np.int32),
                values.data.astype(np.float64),
            )
        else:
            dense[:, : self.rows], sparse = (
                values.T,
                (np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0)),
            )
        found = Predictors(
            basis, self._to_terms, np.zeros((count, self.fixed)), np.zeros(count), dense, *sparse
        )
        residualise(found, self.means, self.rows, self.intercept, aligned_zeros(self.rows))
        return found

    def unit_columns(self, selected: NDArray) -> NDArray[np.float64]:
        """``[selected variable, row]``: some of the unit columns of `predictors`."""
        found = self.predictors
        if len(found.dense):
            return found.dense[selected, : self.rows]
        left = self.selected_matrix(self.X.values, selected).T - found.along[selected] @ self.basis
        return left / np.where(found.lengths[selected] > 0, found.lengths[selected], np.inf)[:, None]

    def _levels(self, labels: list) -> tuple[NDArray[np.int64], list]:
        first = int(self.intercept)
        return np.arange(first, len(labels)), labels[first:]

    def _expand(self, covariates: NDArray) -> NDArray[np.float64]:
        parts = [np.empty((len(covariates), 0))]
        for name, column in zip(self.covariates.names, covariates.T[:, :, None], strict=True):
            labels = self.covariates.categories.get(name)
            dummies = column if labels is None else column == self._levels(labels)[0]
            parts.append(np.where(np.isnan(column), np.nan, dummies))
        return np.hstack(parts)

    def _choose_terms(self) -> None:
        """Keep each covariate term that the earlier ones don't span, by Gram-Schmidt."""
        expanded = self._expand(
            np.where(self.covariates.constant & self.intercept, 0, self.covariates.values)
        )
        self._term_means, first = _means(expanded), int(self.intercept)
        basis, terms = np.full((first, self.rows), self.rows**-0.5), []
        recipes = np.eye(first, first + expanded.shape[1]) * self.rows**-0.5  # of the basis, from the terms
        for term, values in enumerate(_filled(expanded, self._term_means, slice(None)).T):
            recipe = np.eye(1, recipes.shape[1], first + term)[0]
            recipe[:first] = -self._term_means[term]
            left = values - first * self._term_means[term]
            left, recipe = (part / (np.abs(left).max() or 1.0) for part in (left, recipe))
            before = left @ left
            for _ in range(2):  # the second pass removes the rounding of the first
                along = basis @ left
                left, recipe = left - along @ basis, recipe - along @ recipes
            if (length := np.linalg.norm(left)) ** 2 > SINGULAR * before:
                basis, recipes = np.vstack([basis, left / length]), np.vstack([recipes, recipe / length])
                terms.append(term)
        if terms and len(basis) >= self.rows:
            raise InputError(f"The covariates fit all {self.rows} rows exactly. Use fewer of them.")
        self._terms, self.basis = np.array(terms, np.int64), basis
        self._to_terms = np.ascontiguousarray(recipes[:, [*range(first), *(first + self._terms)]].T)


def _means(values: NDArray) -> NDArray[np.float64]:
    sums, counts = np.ravel(values.sum(axis=0, dtype=np.float64)), np.full(values.shape[1], values.shape[0])
    if len(gapped := np.flatnonzero(np.isnan(sums))):
        seen = ~np.isnan(some := _dense(values, gapped))
        sums[gapped], counts[gapped] = some.sum(axis=0, dtype=np.float64, where=seen), seen.sum(axis=0)
    return sums / np.maximum(counts, 1)


def _filled(values: NDArray, means: NDArray, which: NDArray | slice) -> NDArray[np.float64]:
    picked = _dense(values, which)
    return np.where(np.isnan(picked), means[which], picked)


def _dense(values: Any, which: NDArray | slice) -> NDArray:
    return values[:, which].toarray() if issparse(values) else values[:, which]
