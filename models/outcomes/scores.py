"""Scores of predictions, each with what it takes to work out its standard error."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

LEAST_PROBABILITY = 1e-15


class Forecast(NamedTuple):
    """What a fit says of some units."""

    predictions: NDArray[np.float64]  # [unit, column], as from `Family.predict`
    log_density: NDArray[np.float64]  # [unit]: of what happened


class Score(NamedTuple):
    """A score, and how far each unit moved it. Its variance is the sum of the squares of those."""

    value: float
    influence: NDArray[np.float64]
    higher_is_better: bool

    @classmethod
    def ratio(cls, amounts: NDArray, counts: NDArray | float, higher_is_better: bool) -> "Score":
        """The sum of each unit's amount over the sum of its count."""
        total = np.broadcast_to(counts, amounts.shape).sum()
        value = float(amounts.sum() / total) if total else np.nan
        return cls(value, (amounts - value * counts) / (total or 1), higher_is_better)


class Scorable(ABC):
    """What happened to some units, as those who hold them out and score predictions see it."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, units: NDArray) -> Self:
        """Those of some units, coded as before."""

    @property
    @abstractmethod
    def strata(self) -> NDArray[np.int64]:
        """A label for each unit. Folds get their share of each label."""

    @property
    @abstractmethod
    def fingerprint(self) -> bytes:
        """It is equal for two outcomes only if their log densities can be compared."""

    @abstractmethod
    def baseline(self, trained: Self) -> Forecast:
        """Predict these units from the outcomes of the training units, with no variable."""

    @abstractmethod
    def scores(self, forecast: Forecast) -> dict[str, Score]:
        """By name, with "log_loss" last."""

    def log_density(self, predictions: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each unit's, where the predictions are whole distributions."""
        raise NotImplementedError("The family must give the log density of an outcome that isn't a class.")


@dataclass(frozen=True, eq=False)
class ClassTargets(Scorable):
    """A class of each of several targets, such as the nodes of a network.

    Predictions have a column for each class of each target. With ``brief``, a target of up to two classes
    has only that of its last.
    """

    codes: NDArray[np.int64]  # [unit, target]; -1 where there is nothing to score
    counts: NDArray[np.int64]  # [target]: of classes
    previous: NDArray[np.int64]  # [unit, target]: the class one step earlier, or -1
    brief: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, units: NDArray) -> Self:
        return type(self)(self.codes[units], self.counts, self.previous[units], self.brief)

    @property
    def strata(self) -> NDArray[np.int64]:
        return self.codes[:, 0]

    @property
    def fingerprint(self) -> bytes:
        """Classes are numbered as they first occur, and targets sorted, so no coding or order matters."""
        columns = [pd.factorize(column)[0] * (column >= 0) - (column < 0) for column in self.codes.T]
        return b"".join(sorted(column.astype(np.int16).tobytes() for column in columns))

    def baseline(self, trained: Self) -> Forecast:
        """The training frequencies given the target's previous class, with half a count added."""
        most, targets = self.counts.max(), np.arange(len(self.counts))
        counts = np.full((len(targets), most + 1, most + 1), 0.5)  # the last places take the -1s
        np.add.at(counts, (targets, trained.previous, trained.codes), 1)
        rates = counts[targets, self.previous, :-1] * (np.arange(most) < self.counts[:, None])
        owners, classes = self._columns
        predictions = (rates / rates.sum(axis=2, keepdims=True))[:, owners, classes]
        return Forecast(predictions, self.log_density(predictions))

    def log_density(self, predictions: NDArray[np.float64]) -> NDArray[np.float64]:
        picked = self._own(self._by_target(predictions))
        return np.log(np.where(self.codes < 0, 1.0, np.maximum(picked, LEAST_PROBABILITY))).sum(axis=1)

    def scores(self, forecast: Forecast) -> dict[str, Score]:
        """Classes that tie for the highest probability share the credit."""
        table, scored = self._by_target(forecast.predictions), self.codes >= 0
        is_best = table >= table.max(axis=2, keepdims=True) - 1e-12
        right = self._own(is_best) / is_best.sum(axis=2) * scored
        return {
            "accuracy": Score.ratio(right.sum(axis=1), scored.sum(axis=1), True),
            "balanced_accuracy": self._mean_recall(right),
            "log_loss": Score.ratio(-self.log_density(forecast.predictions), scored.sum(axis=1), False),
        }

    def _mean_recall(self, right: NDArray[np.float64]) -> Score:
        members = self.codes[..., None] == np.arange(self.counts.max())
        sizes = members.sum(axis=0)
        recalls = np.einsum("ut,utc->tc", right, members) / np.maximum(sizes, 1)
        shares = (sizes > 0) / np.maximum((sizes > 0).sum(axis=1, keepdims=True), 1) / sizes.any(axis=1).sum()
        influence = members * (right[..., None] - recalls) * (shares / np.maximum(sizes, 1))
        return Score(float((shares * recalls).sum()), influence.sum(axis=(1, 2)), True)

    @property
    def _columns(self) -> tuple[NDArray[np.int64], ...]:
        """The target and the class of each column of the predictions."""
        classes, counts = np.arange(self.counts.max()), self.counts[:, None]
        return np.nonzero(np.where(self.brief & (counts <= 2), classes == counts - 1, classes < counts))

    def _by_target(self, predictions: NDArray[np.float64]) -> NDArray[np.float64]:
        """``[unit, target, class]``, padded with zeros."""
        table = np.zeros((len(predictions), len(self.counts), self.counts.max()))
        targets, classes = self._columns
        table[:, targets, classes] = predictions
        shortened = self.brief & (self.counts <= 2)
        table[:, shortened, 0] = 1 - table[:, shortened, 1:].sum(axis=2)
        return table

    def _own(self, table: NDArray) -> NDArray:
        return np.take_along_axis(table, self.codes[..., None], axis=2)[..., 0]
