"""Counts whose mean is the exponential of the predictor, and which may vary more or less than a Poisson."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.special import gammaln, pdtr
from scipy.stats import nbinom, poisson

from bayesieve.kernels.runtime.compiled import inner_kernel, kernel
from bayesieve.kernels.vectors.algebra import add_up, set_exponential
from bayesieve.models.outcomes.outcome import Outcome, Words, refuse_constant, refuse_rows

FINEST = 16  # the most steps that a count is divided into, so the least dispersion is one over this
LARGEST_SHAPE = 1e8  # past this a negative binomial is a Poisson, but for its rounding errors
LARGEST_MEAN = 1e15  # of a simulated count, which must fit an integer


@inner_kernel
def _negative_binomial(rows: Any, values: NDArray, known: NDArray, shape: float) -> None:
    """``known`` holds the terms that depend on the shape alone, and last the shape that they are for."""
    if known[-1] != shape:
        known[-1], at_zero = shape, math.lgamma(shape)
        for row, count in enumerate(values):
            choices = math.lgamma(count + shape) - at_zero - math.lgamma(count + 1) if count else 0.0
            known[row] = choices - count * math.log(shape)
    for row, count in enumerate(values):
        mean = rows.gradient[0, row]
        share = shape / (shape + mean)
        rows.terms[row] = (
            known[row] + count * rows.predictor[0, row] - (count + shape) * math.log1p(mean / shape)
        )
        rows.gradient[0, row] = (count - mean) * share
        rows.curvature[0, 0, row] = mean * share * (shape + count) / (shape + mean)


@inner_kernel
def _rounded_poisson(rows: Any, values: NDArray, known: NDArray, steps: float) -> None:
    """Sum over the finer counts that may round to each one, each term from the one before."""
    if known[-1] != -steps:
        known[-1] = -steps
        for row, count in enumerate(values):
            known[row] = -math.lgamma(max(math.floor((count - 1) * steps) + 1, 0) + 1)
    for row, count in enumerate(values):
        rate, first = (
            min(steps * rows.gradient[0, row], 1e9 * (count + 1)),
            math.floor((count - 1) * steps) + 1,
        )
        first, term, total, moment, square = max(first, 0), 1.0, 0.0, 0.0, 0.0
        for more in range(math.ceil((count + 1) * steps) - first):
            weight = term * (1 - abs((first + more) / steps - count))
            total, moment, square = total + weight, moment + weight * more, square + weight * more * more
            term *= rate / (first + more + 1)
        mean, rate = moment / total, steps * rows.gradient[0, row]
        rows.terms[row] = (
            known[row] + first * (rows.predictor[0, row] + math.log(steps)) + math.log(total) - rate
        )
        rows.gradient[0, row] = first + mean - rate
        rows.curvature[0, 0, row] = max(rate - square / total + mean * mean, 0.0)


@kernel
def _count_rows(pointer: Any, _: NDArray) -> float:
    rows, (values, known, typical) = pointer[0]
    set_exponential(rows.gradient[0], rows.predictor[0])
    excess = math.expm1(rows.parameters[0]) / typical
    if excess > 1 / LARGEST_SHAPE:
        _negative_binomial(rows, values, known, 1 / excess)
    else:
        _rounded_poisson(rows, values, known, min(max(math.exp(-rows.parameters[0]), 1.0), FINEST))
    rows.gradient[0, len(values) :] = 0.0
    return add_up(rows.terms)


@dataclass(eq=False)
class Counts(Outcome):
    """The dispersion d is about the variance over the mean, at the typical count; log d ~ N(0, 2.5).

    Above 1 a count is negative binomial. Below 1 it is a Poisson count of steps of size d, rounded at random
    to a whole number. Both have the mean exp(predictor), and they meet in the Poisson.
    """

    kind: ClassVar[str] = "count"
    words: ClassVar[Words] = Words(
        "Count regression",
        "The counts had a log link and a learned dispersion: negative binomial where they vary more than a "
        "Poisson, and a rounded Poisson on a finer scale where they vary less.",
        "A coefficient is the change in the log of the expected {y} for one more unit of the variable.",
        remedy="If the values are measurements and not counts, try the family normal or student.",
    )
    dtype: ClassVar[str] = "int64"
    learned: ClassVar[tuple[str, ...]] = ("typical", "noise")

    counts: NDArray[np.int64]
    typical: Any = None  # the mean
    noise: Any = None  # roughly that of a log count, and at most 1

    def __post_init__(self) -> None:
        if self.typical is None:
            self.typical = float(self.counts.mean()) or 1.0
            self.noise = min(float(self.counts.std()) / self.typical, 1.0) or 1.0

    @classmethod
    def of(cls, y: Any) -> Self:
        refuse_constant(counts := cls.checked(y))
        return cls(counts)

    @classmethod
    def checked(cls, y: Any) -> NDArray:
        numbers = super().checked(y)
        wrong = (numbers < 0) | (numbers % 1 != 0) | (numbers > 2**40)
        refuse_rows(wrong, y, "A count must be a whole number from 0 to 1e12")
        return numbers.astype(np.int64)

    def describe(self) -> str:
        return f"counts from {self.counts.min():,} to {self.counts.max():,}, on average {self.typical:.3g}"

    @property
    def unit(self) -> float:
        return self.noise

    @property
    def centre(self) -> float:
        return math.log(self.typical)

    @property
    def parameter_prior(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return np.zeros(1), np.array([2.5])

    @property
    def rough_parameters(self) -> NDArray[np.float64]:
        """By the moments. The likelihood is flat just above a dispersion of 1, which would hold a search."""
        return np.log([max(self.counts.var() / self.typical, 2 / FINEST)])

    def kernel(self) -> tuple[Callable, tuple]:
        return _count_rows, (self.counts.astype(np.float64), np.zeros(len(self) + 1), float(self.typical))

    def logp(self, value: TensorVariable, predictor: TensorVariable, parameters: TensorVariable) -> Any:
        excess, count, log_mean = (
            pt.expm1(parameters[0]) / self.typical,
            value.astype("float64"),
            predictor[0],
        )
        shape = 1 / pt.maximum(excess, 1 / LARGEST_SHAPE)
        over = pt.gammaln(count + shape) - pt.gammaln(shape) - pt.gammaln(count + 1)
        over += count * (log_mean - pt.log(shape)) - (count + shape) * pt.softplus(log_mean - pt.log(shape))
        steps = pt.clip(pt.exp(-parameters[0]), 1, FINEST)
        finer = pt.maximum(pt.floor((count - 1) * steps) + 1, 0) + np.arange(2 * FINEST)[:, None]
        chance = 1 - pt.abs(finer / steps - count)
        terms = (
            finer * (log_mean + pt.log(steps)) - pt.gammaln(finer + 1) + pt.log(pt.maximum(chance, 1e-300))
        )
        under = pt.logsumexp(terms, axis=0) - steps * pt.exp(log_mean)
        return pt.switch(excess > 1 / LARGEST_SHAPE, over, under)

    def quantile(self, share: Any, predictor: NDArray, parameters: NDArray) -> NDArray:
        mean, excess = (
            np.exp(np.minimum(predictor[0], np.log(LARGEST_MEAN))),
            np.expm1(parameters[0]) / self.typical,
        )
        if excess > 1 / LARGEST_SHAPE:
            return nbinom.ppf(share, 1 / excess, 1 / (1 + excess * mean))
        steps = np.clip(np.exp(-parameters[0]), 1, FINEST)
        count = np.maximum(np.floor(poisson.ppf(share, steps * mean) / steps), 0)
        # It is this or the next: the finer counts between the two round down with falling chances.
        finer = np.floor(count * steps) + np.arange(1, FINEST + 1)[:, None]
        chances = np.exp(finer * np.log(steps * mean + 1e-300) - steps * mean - gammaln(finer + 1))
        below = pdtr(finer[0] - 1, steps * mean) + (chances * np.maximum(count + 1 - finer / steps, 0)).sum(
            axis=0
        )
        return count + (below < share)

    def predict(self, predictor: NDArray, parameters: NDArray) -> NDArray[np.float64]:
        return np.exp(predictor.T)

    def named(self, parameters: NDArray, intercept: NDArray) -> dict[str, tuple[NDArray, dict]]:
        return {"dispersion": (np.maximum(np.exp(parameters[..., 0]), 1 / FINEST), {})}

    def misfit(self, predictions: NDArray) -> dict[str, float]:
        return super().misfit(predictions) | {"too many zeros": float(np.mean(self.counts == 0))}

    def ratio_name(self) -> str:
        return "rate_ratio"
