"""Ordered classes, such as grades: a normal variable around the predictor, cut into intervals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.special import ndtr

from bayesieve.data.errors import InputError, listing
from bayesieve.data.numbers import plain_labels
from bayesieve.data.outcome import check_classes
from bayesieve.kernels.normal import log_cdf
from bayesieve.kernels.runtime.compiled import inner_kernel, kernel
from bayesieve.kernels.vectors.algebra import add_up
from bayesieve.models.outcomes.classes import Labelled, symbolic_log_cdf
from bayesieve.models.outcomes.outcome import Words
from bayesieve.models.outcomes.views import Trend

FAR = 1e3  # stands for the infinite ends of the first and last intervals in PyTensor


@inner_kernel
def _between(low: float, high: float) -> tuple[float, float, float]:
    """The log probability of a standard normal's interval, with its slope and curvature in the mean."""
    sign = -1.0 if low + high > 0 else 1.0  # the lower tail keeps its digits
    low, high = min(sign * low, sign * high), max(sign * low, sign * high)
    log_high, high_slope, curvature, _ = log_cdf(high)
    if low == -np.inf:
        return log_high, -sign * high_slope, curvature
    log_low, low_slope, _, _ = log_cdf(low)
    kept = max(-math.expm1(log_low - log_high), 1e-300)
    at_high, at_low = high_slope / kept, low_slope * (1 - kept) / kept
    curvature = (at_low - at_high) ** 2 + high * at_high - low * at_low
    return log_high + math.log(kept), sign * (at_low - at_high), min(max(curvature, 0.0), 1.0)


@kernel
def _ordered_rows(pointer: Any, _: NDArray) -> float:
    rows, (codes, layout, cuts) = pointer[0]
    for cut in range(len(layout)):
        cuts[cut + 1] = 0.0
        for gap, log_width in enumerate(rows.parameters):
            cuts[cut + 1] += layout[cut, gap] * math.exp(log_width)
    for row, code in enumerate(codes):
        mean = rows.predictor[0, row]
        found = _between(cuts[code] - mean, cuts[code + 1] - mean)
        rows.terms[row], rows.gradient[0, row], rows.curvature[0, 0, row] = found
    return add_up(rows.terms)


@dataclass(eq=False)
class Ordered(Labelled):
    """The cumulative probit. The cutpoints average zero, and each gap's log is N(log(3 / classes), 1)."""

    kind: ClassVar[str] = "ordinal"
    words: ClassVar[Words] = Words(
        "Ordinal regression",
        "The ordered classes were intervals of a normal variable, which is a cumulative probit.",
        "A coefficient is the shift towards the higher classes, on the probit scale, for one more unit of "
        "the variable.",
        remedy="The probit for classes without an order may suit them better.",
    )
    absorbs_intercept: ClassVar[bool] = True

    @classmethod
    def of(cls, y: Any) -> Self:
        codes, classes = check_classes(y)
        if is_ordered(y):
            order = np.argsort(pd.Index(plain_labels(y.dtype.categories)).get_indexer(classes))
            return cls(np.argsort(order)[codes], [classes[place] for place in order])
        if len(classes) > 2 and any(isinstance(label, str) for label in classes):
            raise InputError(
                f"The order of {listing(classes)} isn't known. Give an ordered Categorical (--order on the "
                "command line), or use the probit for classes that have no order."
            )
        return cls(codes, classes)

    @classmethod
    def blank(cls, rows: int, classes: Sequence | int) -> Self:
        return cls(np.zeros(rows, np.int64), list(range(classes) if isinstance(classes, int) else classes))

    @property
    def parameter_prior(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        gaps = len(self.classes) - 2
        return np.full(gaps, math.log(3 / len(self.classes))), np.ones(gaps)

    @property
    def _layout(self) -> NDArray[np.float64]:
        """``[cutpoint, gap]``: what takes the gaps to the cutpoints."""
        sums = np.tri(len(self.classes) - 1, len(self.classes) - 2, -1)
        return sums - sums.mean(axis=0)

    def kernel(self) -> tuple[Callable, tuple]:
        cuts = np.array([-np.inf, *np.zeros(len(self.classes) - 1), np.inf])
        return _ordered_rows, (np.array(self.codes), self._layout, cuts)

    def logp(self, value: TensorVariable, predictor: TensorVariable, parameters: TensorVariable) -> Any:
        cuts = pt.concatenate([[-FAR], (self._layout * pt.exp(parameters)).sum(axis=1), [FAR]])
        low, high = cuts[value] - predictor[0], cuts[value + 1] - predictor[0]
        near, far = (symbolic_log_cdf(pt.minimum(*ends)) for ends in ((high, -low), (low, -high)))
        return near + pt.log1mexp(far - near)

    def predict(self, predictor: NDArray, parameters: NDArray) -> NDArray[np.float64]:
        return np.diff(ndtr(self._layout @ np.exp(parameters) - predictor.T), prepend=0, append=1)

    def rising(self, name: str) -> str:
        return f"{name} being nearer to {self.classes[-1]} than to {self.classes[0]}"

    def trends(self, name: str) -> list[Trend]:
        if len(self.classes) == 2:
            return super().trends(name)
        return [Trend(self.codes, f"rises towards {self.classes[-1]}", f"falls towards {self.classes[-1]}")]

    def named(self, parameters: NDArray, intercept: NDArray) -> dict[str, tuple[NDArray, dict]]:
        """As other packages give them: with the intercept taken in."""
        labels = [f"{below}|{above}" for below, above in zip(self.classes, self.classes[1:], strict=False)]
        return {"cutpoints": (np.exp(parameters) @ self._layout.T - intercept, {"cutpoint": labels})}


def is_ordered(y: Any) -> bool:
    """Whether the values are an ordered Categorical."""
    return isinstance(getattr(y, "dtype", None), pd.CategoricalDtype) and bool(y.dtype.ordered)
