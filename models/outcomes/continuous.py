"""Measurements, with normal or Student-t errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.special import ndtri, stdtrit

from bayesieve.kernels.normal import LOG_ROOT_TWO_PI
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.kernels.vectors.algebra import add_up
from bayesieve.models.outcomes.outcome import Outcome, Words, refuse_constant

_MEANING = "A coefficient is the change in {y} for one more unit of the variable."


@kernel
def _normal_rows(pointer: Any, _: NDArray) -> float:
    rows, (values,) = pointer[0]
    weight, constant = math.exp(-2 * rows.parameters[0]), -rows.parameters[0] - LOG_ROOT_TWO_PI
    predictor, terms, gradient = rows.predictor[0], rows.terms, rows.gradient[0]
    for row in range(len(values)):
        gradient[row] = weight * (values[row] - predictor[row])
    for row in range(len(values)):
        terms[row] = constant - 0.5 * gradient[row] * (values[row] - predictor[row])
    rows.curvature[0, 0, : len(values)] = weight
    return add_up(terms)


@kernel
def _student_rows(pointer: Any, _: NDArray) -> float:
    rows, (values,) = pointer[0]
    freedom = 1 + math.exp(rows.parameters[1])
    width = freedom * math.exp(2 * rows.parameters[0])
    constant = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - 0.5 * math.log(math.pi * width)
    for row in range(len(values)):
        residual = values[row] - rows.predictor[0, row]
        rows.terms[row] = constant - 0.5 * (freedom + 1) * math.log1p(residual**2 / width)
        weight = (freedom + 1) / (width + residual**2)
        rows.gradient[0, row] = weight * residual
        # An outlier's own curvature is negative. This has its mean, and leads to the mode from afar.
        rows.curvature[0, 0, row] = weight * (freedom + 1) / (freedom + 3)
    return add_up(rows.terms)


@dataclass(eq=False)
class Normal(Outcome):
    """y ~ N(predictor, sigma). The intercept, the covariates and log sigma are flat a priori."""

    kind: ClassVar[str] = "normal"
    words: ClassVar[Words] = Words(
        "Linear regression",
        "The errors were taken to be normal.",
        _MEANING,
        remedy="Try the family student, or another scale for the outcome.",
    )
    learned: ClassVar[tuple[str, ...]] = ("middle", "spread")
    scaled: ClassVar[bool] = True
    gaussian: ClassVar[bool] = True
    fixed_spread: ClassVar[float] = np.inf

    numbers: NDArray[np.float64]
    middle: Any = None
    spread: Any = None

    def __post_init__(self) -> None:
        if self.middle is None:
            self.middle = float(np.median(self.numbers))
            self.spread = float(np.abs(self.numbers - self.middle).mean()) or 1.0

    @classmethod
    def of(cls, y: Any) -> Self:
        refuse_constant(numbers := cls.checked(y))
        return cls(numbers)

    def describe(self) -> str:
        return f"values from {self.numbers.min():.4g} to {self.numbers.max():.4g}"

    @property
    def centre(self) -> float:
        return self.middle

    def rough_fit(self, shift: Any) -> Any:
        return self.numbers - shift

    @property
    def parameter_prior(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return np.log([self.spread]), np.array([np.inf])

    def kernel(self) -> tuple[Callable, tuple]:
        return _normal_rows, (np.array(self.numbers),)

    def logp(self, value: TensorVariable, predictor: TensorVariable, parameters: TensorVariable) -> Any:
        return -0.5 * ((value - predictor[0]) / pt.exp(parameters[0])) ** 2 - parameters[0] - LOG_ROOT_TWO_PI

    def quantile(self, share: Any, predictor: NDArray, parameters: NDArray) -> NDArray:
        return predictor[0] + np.exp(parameters[0]) * ndtri(share)

    def predict(self, predictor: NDArray, parameters: NDArray) -> NDArray[np.float64]:
        return predictor.T

    def named(self, parameters: NDArray, intercept: NDArray) -> dict[str, tuple[NDArray, dict]]:
        return {"sigma": (np.exp(parameters[..., 0]), {})}


@dataclass(eq=False)
class Student(Normal):
    """y ~ StudentT(nu, predictor, sigma), with log(nu - 1) ~ N(log 6, 1)."""

    kind: ClassVar[str] = "student"
    words: ClassVar[Words] = Words(
        "Robust linear regression",
        "The errors were taken to follow a Student-t distribution, whose degrees of freedom were learned.",
        _MEANING,
        remedy="Try another scale for the outcome.",
    )
    gaussian: ClassVar[bool] = False

    @property
    def parameter_prior(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The prior of sigma is wide but proper: a flat one would let it vanish onto tied values."""
        return np.log([self.spread, 6.0]), np.array([3.0, 1.0])

    def kernel(self) -> tuple[Callable, tuple]:
        return _student_rows, (np.array(self.numbers),)

    def logp(self, value: TensorVariable, predictor: TensorVariable, parameters: TensorVariable) -> Any:
        freedom, scaled = 1 + pt.exp(parameters[1]), (value - predictor[0]) / pt.exp(parameters[0])
        constant = pt.gammaln((freedom + 1) / 2) - pt.gammaln(freedom / 2) - 0.5 * pt.log(np.pi * freedom)
        return constant - parameters[0] - 0.5 * (freedom + 1) * pt.log1p(scaled**2 / freedom)

    def quantile(self, share: Any, predictor: NDArray, parameters: NDArray) -> NDArray:
        return predictor[0] + np.exp(parameters[0]) * stdtrit(1 + np.exp(parameters[1]), share)

    def named(self, parameters: NDArray, intercept: NDArray) -> dict[str, tuple[NDArray, dict]]:
        return super().named(parameters, intercept) | {"nu": (1 + np.exp(parameters[..., 1]), {})}
