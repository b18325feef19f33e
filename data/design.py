"""The design matrix of a linear model: gaps filled, labels as dummies, columns on one scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.data.inputs import Columns
from bayesieve.kernels.vectors.aligned import aligned_zeros, padded

SINGULAR = 1e-10  # a column depends on others if they leave less than this share of its sum of squares
_BLOCK_CELLS = 1 << 20  # columns are prepared in blocks, so that no temporary is as large as the table


@dataclass(frozen=True, eq=False)
class Scaling:
    """``(x - centre) / scale`` for each column, with a missing cell at the column's training mean."""

    mean: NDArray[np.float64]
    centre: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def of(cls, values: NDArray, centred: bool) -> Self:
        seen = ~np.isnan(values)
        mean = values.sum(axis=0, dtype=np.float64, where=seen) / np.maximum(seen.sum(axis=0), 1)
        centre = mean if centred else np.zeros_like(mean)
        reach = np.fmax(np.fmax.reduce(values) - centre, centre - np.fmin.reduce(values))
        return cls(mean, centre, np.where(reach > 0, reach, 1.0))

    def apply(self, values: NDArray, which: NDArray | slice) -> NDArray[np.float64]:
        """Scale the columns ``which`` of a table that has them all."""
        picked = values[:, which]
        return (np.where(np.isnan(picked), self.mean[which], picked) - self.centre[which]) / self.scale[which]


class Design:
    """D = [1, covariates, selected columns], with all that it learns from the training rows.

    Attributes
    ----------
    basis
        ``[term, padded row]``: orthonormal vectors that span the intercept and the covariates.
    columns
        ``[variable, padded row]``: what `basis` leaves of each column, at unit length. It is zero where
        nothing is left, and for a constant column.
    usable
        Whether each row of `columns` isn't zero.
    """

    def __init__(self, X: Columns, covariates: Columns, intercept: bool) -> None:
        if labelled := [name for name, labels in X.categories.items() if len(labels) > 2]:
            raise InputError(
                f"A probit needs numbers, but {listing(labelled)} holds more than two labels. "
                "Drop it (--drop), make it a covariate (--covariates), or give each label a column."
            )
        self.intercept, self.covariates, self.rows = intercept, covariates, len(X.rows)
        self.scaling = Scaling.of(X.values, intercept)
        self._choose_terms()
        self.columns = self._residual_columns(X)
        self.usable = self.columns.any(axis=1)

    @property
    def term_names(self) -> list:
        """The covariates' terms. A label's term is its difference from the first label."""
        names = []
        for name in self.covariates.names:
            labels = self.covariates.categories.get(name)
            names += [name] if labels is None else [f"{name}[{label}]" for label in self._levels(labels)[1]]
        return [names[term] for term in self.terms]

    def matrix(self, values: NDArray, covariates: NDArray, selected: NDArray) -> NDArray[np.float64]:
        """``[row, term]`` for any rows, coded like the training rows."""
        first, fixed = int(self.intercept), int(self.intercept) + len(self.terms)
        matrix = np.ones((len(values), fixed + len(selected)))
        if len(self.terms):
            matrix[:, first:fixed] = self.term_scaling.apply(self._expand(covariates), self.terms)
        matrix[:, fixed:] = self.scaling.apply(values, selected)
        return matrix

    def unscale(self, coefficients: NDArray, selected: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Split ``[term, class]`` coefficients into intercept, covariates and variables, in their units."""
        scale = np.append(self.term_scaling.scale[self.terms], self.scaling.scale[selected])
        centre = np.append(self.term_scaling.centre[self.terms], self.scaling.centre[selected])
        slopes = coefficients[int(self.intercept) :] / scale[:, None]
        intercept = coefficients[: int(self.intercept)].sum(axis=0) - centre @ slopes
        return intercept, slopes[: len(self.terms)], slopes[len(self.terms) :]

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
        """Keep each covariate term that the earlier ones don't span."""
        values = np.where(self.covariates.constant & self.intercept, 0, self.covariates.values)
        expanded = self._expand(values)
        self.term_scaling = Scaling.of(expanded, self.intercept)
        basis, terms = np.full((int(self.intercept), self.rows), self.rows**-0.5), []
        for term, column in enumerate(self.term_scaling.apply(expanded, slice(None)).T):
            if (left := _unit_residuals(column[None], basis)).any():
                basis = np.vstack([basis, left])
                terms.append(term)
        if terms and len(basis) >= self.rows:
            raise InputError(f"The covariates fit all {self.rows} rows exactly. Use fewer of them.")
        self.terms = np.array(terms, np.int64)
        self.basis = np.pad(basis, ((0, 0), (0, padded(self.rows) - self.rows)))

    def _residual_columns(self, X: Columns) -> NDArray[np.float64]:
        columns, width = aligned_zeros(len(X.names), self.rows), max(_BLOCK_CELLS // self.rows, 1)
        for first in range(0, len(columns), width):
            block = slice(first, first + width)
            scaled = self.scaling.apply(X.values, block).T
            columns[block, : self.rows] = _unit_residuals(scaled, self.basis[:, : self.rows])
        columns[X.constant] = 0
        return columns


def _unit_residuals(vectors: NDArray, basis: NDArray) -> NDArray[np.float64]:
    left = vectors
    for _ in range(2):  # the second pass removes the rounding of the first
        left = left - (left @ basis.T) @ basis
    before, after = (np.einsum("ij,ij->i", part, part) for part in (vectors, left))
    return left / np.sqrt(np.where(after > SINGULAR * before, after, np.inf))[:, None]
