"""Classes without an order, each with a normal utility: the multinomial probit."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.special import roots_hermitenorm, softmax

from bayesieve.data.errors import InputError, listing
from bayesieve.data.outcome import check_classes, outcome_values
from bayesieve.kernels.normal import ROOT_HALF, log_cdf, log_win_probabilities, log_win_probability
from bayesieve.kernels.probit_odds import differentiate, guiding_log_likelihood, new_odds
from bayesieve.kernels.rows import GUIDE
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.kernels.vectors.algebra import add_up
from bayesieve.models.core.description import ZHOU
from bayesieve.models.outcomes import misfit, views
from bayesieve.models.outcomes.outcome import Outcome, Words
from bayesieve.models.outcomes.scores import ClassTargets, Forecast, Score

OUT_OF_REACH = 8.5  # a rival this far behind wins with a probability of 1e-9
NODES = 64  # of the quadrature in PyTensor


@kernel
def _two_class_rows(pointer: Any, request: NDArray) -> float:
    rows, (signs,) = pointer[0]
    for row, sign in enumerate(signs):
        value, slope, curvature, _ = log_cdf(sign * rows.predictor[0, row])
        rows.terms[row], rows.gradient[0, row] = value, sign * slope
        rows.curvature[0, 0, row] = 0.5 * curvature
    return add_up(rows.terms)


@kernel
def _many_class_rows(pointer: Any, request: NDArray) -> float:
    rows, (codes, odds, rivals, work) = pointer[0]
    if request[0] == GUIDE:
        value = guiding_log_likelihood(odds, rows.predictor)
        differentiate(odds, rows.gradient, rows.curvature)
        return value
    gaps, slopes, ones, last = work[0], work[1], work[2], len(rows.predictor)
    for row, winner in enumerate(codes):
        count, top = 0, rows.predictor[winner, row] if winner < last else 0.0
        for rival in range(last + 1):
            rivals[count], gaps[count] = rival, top - (rows.predictor[rival, row] if rival < last else 0.0)
            count += rival != winner and not gaps[count] > OUT_OF_REACH
        rows.terms[row] = log_win_probability(gaps[:count], ones[:count], slopes, work[3]) if count else 0.0
        rows.gradient[:, row] = 0.0
        for place in range(count):
            if rivals[place] < last:
                rows.gradient[rivals[place], row] = -slopes[place]
            if winner < last:
                rows.gradient[winner, row] += slopes[place]
    return add_up(rows.terms)


def symbolic_log_cdf(x: TensorVariable) -> TensorVariable:
    """log Phi(x), safe in both tails."""
    low, high = pt.minimum(x, 0) * -ROOT_HALF, pt.maximum(x, 0) * ROOT_HALF
    return pt.switch(x < 0, pt.log(pt.erfcx(low) / 2) - low**2, pt.log1p(-pt.erfc(high) / 2))


@dataclass(eq=False)
class Labelled(Outcome):
    """Each row's class, as a place in ``classes``. Predictions are the classes' probabilities."""

    dtype: ClassVar[str] = "int64"
    has_interval: ClassVar[bool] = False
    separable: ClassVar[bool] = True

    codes: NDArray[np.int64]
    classes: list[Any]

    @classmethod
    def of(cls, y: Any) -> Self:
        return cls(*check_classes(y))

    @classmethod
    def blank(cls, rows: int, classes: Sequence | int) -> Self:
        return cls(
            np.zeros(rows, np.int64), list(range(classes)) if isinstance(classes, int) else sorted(classes)
        )

    def with_values(self, values: NDArray) -> Self:
        """`pm.observe` may give the classes' positions, or else labels as a builder takes them."""
        values, count = np.asarray(values), len(self.classes)
        if ((values >= 0) & (values < count) & (values % 1 == 0)).all():
            return dataclasses.replace(self, codes=values.astype(np.int64))
        if set(values.tolist()) <= set(self.classes):
            return self.like(values)
        codes, classes = check_classes(values)
        if len(classes) != count:
            raise InputError(
                f"The outcome has the classes {listing(classes)}, but the model was built for {count}. "
                "Give it these as `classes`."
            )
        return dataclasses.replace(self, codes=codes, classes=classes)

    def like(self, y: Any, **more: Any) -> Self:
        labels = pd.Series(outcome_values(y), dtype=object)
        codes = pd.Index(self.classes).get_indexer(labels)
        if unknown := labels[codes < 0].unique().tolist():
            raise InputError(f"The fit knows the classes {listing(self.classes)}, not {listing(unknown)}.")
        return self.with_values(codes)

    def describe(self) -> str:
        counts = np.bincount(self.codes, minlength=len(self.classes))
        return ", ".join(f"{counts[code]:,} of class {label}" for code, label in enumerate(self.classes))

    @property
    def predicted(self) -> list:
        return self.classes

    @property
    def labels(self) -> list:
        return self.classes

    def for_file(self, predictions: pd.DataFrame) -> pd.DataFrame:
        table = predictions.set_axis([f"P({label})" for label in self.classes], axis=1)
        table.insert(0, "predicted", np.array(self.classes, str)[predictions.to_numpy().argmax(axis=1)])
        return table

    def point(self, predictions: NDArray) -> NDArray[np.float64]:
        """The mean of the labels, or of their positions if they aren't numbers."""
        return predictions @ (self.classes if self._are_numbers else np.arange(len(self.classes)))

    def skill(self, points: NDArray, y: Any, **more: Any) -> float:
        return super().skill(points, y if self._are_numbers else self.like(y).codes)

    @property
    def _are_numbers(self) -> bool:
        return all(isinstance(label, Real) for label in self.classes)

    def misfit(self, predictions: NDArray) -> dict[str, float]:
        return misfit.of_classes(self.codes, predictions)

    def trends(self, name: str) -> list[views.Trend]:
        named = [label if isinstance(label, str) else f"{name} = {label}" for label in self.classes]
        if len(named) == 2:
            return [views.Trend(self.codes, f"higher in {named[1]}", f"higher in {named[0]}")]
        return [
            views.Trend(self.codes == k, f"higher in {each}", f"lower in {each}")
            for k, each in enumerate(named)
        ]

    def against(self, variable: views.Measured, name: str) -> views.View:
        classes = views.Measured(name, self.codes, [str(label) for label in self.classes])
        return views.shares(variable, classes) if variable.levels else views.strips(classes, variable)

    def calibration(self, predictions: NDArray, name: str, curves: views.Curves | None = None) -> views.View:
        if len(self.classes) == 2:
            return views.reliability(predictions[:, 1], self.codes == 1, str(self.classes[1]))
        return views.reliability(predictions, self.codes[:, None] == np.arange(len(self.classes)), "a class")

    def forecast(self, predictor: NDArray, parameters: NDArray) -> Forecast:
        predictions = self.predict(predictor, parameters)
        return Forecast(predictions, self.log_density(predictions))

    def quantile(self, share: Any, predictor: NDArray, parameters: NDArray) -> NDArray:
        below = self.predict(predictor, parameters).cumsum(axis=1)[:, :-1]
        return (below < np.reshape(share, (-1, 1))).sum(axis=1)

    @property
    def strata(self) -> NDArray[np.int64]:
        return self.codes

    @property
    def fingerprint(self) -> bytes:
        return self._targets.fingerprint

    def baseline(self, trained: Self) -> Forecast:
        return self._targets.baseline(trained._targets)

    def scores(self, forecast: Forecast) -> dict[str, Score]:
        return self._targets.scores(forecast)

    def log_density(self, predictions: NDArray[np.float64]) -> NDArray[np.float64]:
        return self._targets.log_density(predictions)

    @property
    def _targets(self) -> ClassTargets:
        return ClassTargets(self.codes[:, None], np.array([len(self.classes)]), np.full((len(self), 1), -1))


@dataclass(eq=False)
class Classes(Labelled):
    """A row takes the class whose utility is largest. Equation k is class k's mean less the last class's."""

    kind: ClassVar[str] = "classes"
    words: ClassVar[Words] = Words(
        "Probit regression",
        "Each sample took the class with the largest of several linear utilities with normal noise, which is "
        "a multinomial probit (Zhou et al. 2004).",
        "A coefficient is the change on the probit scale for one more unit of the variable.",
        (ZHOU,),
    )
    shares_c: ClassVar[bool] = True
    fixed_spread: ClassVar[float] = 5.0

    symmetric: bool = True  # every class has coefficients; otherwise the last has none, as published

    @property
    def equations(self) -> int:
        return len(self.classes) - 1

    @property
    def precision(self) -> NDArray[np.float64]:
        return np.eye(self.equations) - self.symmetric / len(self.classes)

    @property
    def is_sign(self) -> bool:
        return self.symmetric and len(self.classes) == 2

    def kernel(self) -> tuple[Callable, tuple]:
        count = len(self.classes)
        if count == 2:
            return _two_class_rows, (ROOT_HALF * (1 - 2 * self.codes),)
        odds, rivals = new_odds(self.codes, count), np.zeros(count, np.int64)
        return _many_class_rows, (np.array(self.codes), odds, rivals, np.ones((4, count)))

    def logp(self, value: TensorVariable, predictor: TensorVariable, parameters: TensorVariable) -> Any:
        if len(self.classes) == 2:
            return symbolic_log_cdf(ROOT_HALF * (1 - 2 * value) * predictor[0])
        means = pt.concatenate([predictor, pt.zeros_like(predictor[:1])])
        gaps = means[value, pt.arange(value.shape[0])] - means
        # The quadrature follows the winner's noise out to where it would have to be to win.
        (nodes, weights), shift = roots_hermitenorm(NODES), -0.5 * gaps.min(axis=0)
        noise, is_rival = nodes[:, None] + shift, pt.neq(np.arange(len(self.classes))[:, None], value)
        beats = (symbolic_log_cdf(gaps + noise[:, None]) * is_rival).sum(axis=1)
        return pt.logsumexp(np.log(weights / weights.sum())[:, None] + beats - shift * (noise - shift / 2), 0)

    def predict(self, predictor: NDArray, parameters: NDArray) -> NDArray[np.float64]:
        means = np.pad(predictor.T, ((0, 0), (0, 1)))
        return class_probabilities(means, np.ones_like(means))

    def simulate(self, predictor: NDArray, parameters: NDArray, rng: np.random.Generator) -> NDArray:
        return rng.normal(np.pad(predictor, ((0, 1), (0, 0)))).argmax(axis=0)

    def blurred(self, predictor: NDArray, spread: NDArray, parameters: NDArray) -> tuple[NDArray, NDArray]:
        """It is more of the utilities' own noise, if the classes are symmetric."""
        return np.ones(1), predictor / np.hypot(1, spread)

    def rising(self, name: str) -> str:
        return f"{name} being {self.classes[1]}" if len(self.classes) == 2 else ""

    def reported(self) -> tuple[list | None, NDArray[np.float64]]:
        """Those of an ordinary probit for two classes. With more, symmetric ones sum to zero."""
        count = len(self.classes)
        if count == 2:
            return self.classes[1:], np.array([[-ROOT_HALF]])
        if self.symmetric:
            return self.classes, np.eye(count - 1, count) - 1 / count
        return self.classes[:-1], np.eye(count - 1)

    @property
    def offset_factor(self) -> float:
        """An offset is on the scale of an ordinary probit for the second class."""
        if len(self.classes) > 2:
            raise InputError(
                f"An offset needs two classes, or ordered ones: it can't say which of {len(self.classes)} "
                "it favours. Give its groups as covariates instead."
            )
        return -1 / ROOT_HALF


def class_probabilities(means: NDArray, spreads: NDArray) -> NDArray[np.float64]:
    """``[row, class]``: the probability that each of a row's independent normal utilities is the largest."""
    classes = means.shape[1]
    winners = np.arange(means.size) % classes
    logs = log_win_probabilities(means.repeat(classes, axis=0), spreads.repeat(classes, axis=0), winners)
    return softmax(logs.reshape(means.shape), axis=1)
