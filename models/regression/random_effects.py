"""The background, the groups and the kinship: parts of a predictor that are normal, with a learned spread.

Each is ``spread * (scores * lengths) @ directions``. The scores are standard normal a priori, and the
directions orthonormal over the training rows. A row's value has the variance ``spread**2`` on average.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pytensor
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.sparse import csr_array

from bayesieve.data.design import Design
from bayesieve.data.relations import UNSEEN, Relations
from bayesieve.models.regression.axes import Axes, Table

# A spread is log-normal around the size of the noise. This makes its share of the two about uniform.
LOG_SPREAD_SPREAD = 1.0


class Reach(NamedTuple):
    """How an effect reaches some rows."""

    loadings: Any  # [row, score]
    unexplained: NDArray[np.float64]  # [row]: the variance, at a spread of 1, that no training row shares


class RandomEffect(ABC):
    """One of them, on the training rows."""

    name: str
    lengths: NDArray[np.float64]
    may_vanish = False

    @property
    @abstractmethod
    def directions(self) -> Any:
        """``[score, row]``."""

    @abstractmethod
    def reach(self, values: Any, fixed: NDArray, relations: Relations | None) -> Reach:
        """For rows with these variables, fixed terms and relations."""

    @abstractmethod
    def symbolic(self, scores: TensorVariable) -> TensorVariable:
        """``[equation, score]`` to ``[equation, row]``."""

    @cached_property
    def training_reach(self) -> Reach:
        return Reach(self.directions.T * self.lengths, np.zeros(self.directions.shape[1]))

    def left_out(self, scores: NDArray) -> tuple[NDArray, NDArray] | None:
        """How far each row's value is from its mean given all the others, and its sd given them."""
        return None

    def variance(self, scores: NDArray) -> NDArray[np.float64]:
        """Over the training rows, at a spread of 1, for scores ``[..., equation, score]``."""
        rows, scaled = self.directions.shape[1], scores * self.lengths
        return ((scaled**2).sum(axis=-1) / rows - (scaled @ self.directions.sum(axis=1) / rows) ** 2).sum(
            axis=-1
        )


class Groups(RandomEffect):
    """An intercept for each label."""

    def __init__(self, relations: Relations, place: int) -> None:
        (self.name, self.labels), self.place = list(relations.labels.items())[place], place
        self.codes = relations.codes[:, place]
        self.lengths = np.sqrt(np.bincount(self.codes, minlength=len(self.labels)))

    @cached_property
    def directions(self) -> csr_array:
        cells = self.codes, np.arange(len(self.codes))
        return csr_array((1 / self.lengths[self.codes], cells), (len(self.lengths), len(self.codes)))

    def reach(self, values: Any, fixed: NDArray, relations: Relations | None) -> Reach:
        codes = np.full(len(fixed), UNSEEN) if relations is None else relations.codes[:, self.place]
        is_seen = (codes != UNSEEN) & (self.lengths[codes] > 0)
        cells = np.flatnonzero(is_seen), codes[is_seen]
        return Reach(
            csr_array((np.ones(is_seen.sum()), cells), (len(codes), len(self.lengths))), 1.0 - is_seen
        )

    def symbolic(self, scores: TensorVariable) -> TensorVariable:
        return scores[:, pytensor.shared(self.codes)]


class Spanned(RandomEffect):
    """Equally small, independent effects of all the columns of a table."""

    def __init__(self, axes: Axes, table: Table, beside: NDArray) -> None:
        """The table is orthogonal to the orthonormal vectors ``beside``, whose prior is all but flat."""
        self.axes, self.table, self.lengths, self.beside = axes, table, axes.lengths, beside

    @cached_property
    def directions(self) -> NDArray[np.float64]:
        return self.axes.over_rows(self.table)

    @cached_property
    def over_columns(self) -> NDArray[np.float64]:
        return self.axes.over_columns(self.table)

    def symbolic(self, scores: TensorVariable) -> TensorVariable:
        return scores * self.lengths @ pytensor.shared(self.directions, borrow=True)

    def left_out(self, scores: NDArray) -> tuple[NDArray, NDArray] | None:
        variance = self._own_variance
        return (
            (scores / self.lengths @ self.directions * variance, np.sqrt(variance))
            if variance.any()
            else None
        )

    @cached_property
    def _own_variance(self) -> NDArray[np.float64]:
        """Zero for a row that can't change without some other one."""
        squares = self.directions**2
        is_free = (squares.sum(axis=0) + (self.beside**2).sum(axis=0) > 1 - 1e-6) & (
            squares.sum(axis=0) > 1e-6
        )
        return is_free / np.where(is_free, self.lengths**-2 @ squares, 1)

    def _reach(self, loadings: NDArray, squares: Callable[[], NDArray]) -> Reach:
        """``squares`` gives each row's variance in all, which the axes of a tall table hold whole."""
        if not self.axes.is_whole or len(self.lengths) == self.table.shape[0]:
            return Reach(loadings, np.zeros(len(loadings)))
        left = squares() - (loadings**2).sum(axis=1)
        return Reach(loadings, np.where(left > 1e-9, left, 0.0))


@dataclass(frozen=True, eq=False)
class Background:
    """What a trace holds of the background: the columns that it is made of, and their axes."""

    used: NDArray[np.bool_]
    axes: Axes

    @classmethod
    def of(cls, design: Design, allowed: NDArray[np.bool_]) -> "Background | None":
        """Of the allowed columns that the fixed terms don't span, if there are any."""
        used = allowed & (design.predictors.lengths > 0)
        return cls(used, Axes.of(_Standardised(design, used))) if used.any() else None


class BackgroundEffect(Spanned):
    name, may_vanish = "background", True

    def __init__(self, background: Background, design: Design) -> None:
        self.design, self.standardised = design, _Standardised(design, background.used)
        super().__init__(background.axes, self.standardised, design.basis)

    def reach(self, values: Any, fixed: NDArray, relations: Relations | None) -> Reach:
        rows, scales = self.design.unit_table(values, fixed), self.standardised.scales
        return self._reach(rows.combine(self.over_columns * scales).T, lambda: rows.squares(scales))


class Kinship(Spanned):
    name = "kinship"

    def __init__(self, axes: Axes, relations: Relations) -> None:
        super().__init__(axes, _Factor(relations.factor), np.zeros((0, len(relations.codes))))

    @staticmethod
    def axes_of(relations: Relations) -> Axes:
        return Axes.whole(relations.factor.T)

    def reach(self, values: Any, fixed: NDArray, relations: Relations | None) -> Reach:
        if relations is None:
            return Reach(np.zeros((len(fixed), len(self.lengths))), np.ones(len(fixed)))
        return self._reach(relations.factor @ self.over_columns.T, lambda: (relations.factor**2).sum(axis=1))


class _Standardised:
    """The design's unit columns, scaled so that a row's squares add up to 1 on average."""

    def __init__(self, design: Design, used: NDArray[np.bool_]) -> None:
        self.design, self.shape = design, (len(used), design.rows)
        self.scales = used * (design.rows / max(int(used.sum()), 1)) ** 0.5

    def array(self) -> NDArray[np.float64] | None:
        units = self.design.predictors.dense
        return units[:, : self.design.rows] * self.scales[:, None] if len(units) else None

    def combine(self, weights: NDArray) -> NDArray[np.float64]:
        return self.design.training_table.combine(weights * self.scales)

    def project(self, vectors: NDArray) -> NDArray[np.float64]:
        return self.design.training_table.project(vectors) * self.scales


class _Factor:
    def __init__(self, factor: NDArray[np.float64]) -> None:
        self.factor, self.shape = factor, (factor.shape[1], len(factor))

    def array(self) -> NDArray[np.float64]:
        return self.factor.T

    def combine(self, weights: NDArray) -> NDArray[np.float64]:
        return weights @ self.factor.T

    def project(self, vectors: NDArray) -> NDArray[np.float64]:
        return vectors @ self.factor
