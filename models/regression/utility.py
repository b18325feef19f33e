"""The multinomial probit of Zhou et al. (2004) with its utilities, and the coefficients summed out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable

from bayesieve.kernels.columns import SINGULAR
from bayesieve.kernels.normal import log_win_probabilities
from bayesieve.models.core.distribution import Distribution
from bayesieve.models.core.family import Family
from bayesieve.models.outcomes.classes import Classes, class_probabilities
from bayesieve.models.outcomes.scores import Forecast
from bayesieve.models.regression.family import RegressionFamily
from bayesieve.models.regression.parameters import Parameters, symbolic_gram, symbolic_units


@dataclass(eq=False)
class UtilityFamily(RegressionFamily):
    """Given the utilities it is a Gaussian linear model. Every term has the same c, which isn't learned."""

    kind: ClassVar[str] = "probit"
    title: ClassVar[str] = "MultinomialProbit"
    latent: ClassVar[tuple[str, ...]] = ("utility",)

    outcome: Classes
    utility: Any = None  # [row, class]

    def __post_init__(self) -> None:
        self.wild = []  # the paper takes every cell as it is

    @property
    def shrinkage(self) -> float:
        """c / (1 + c)."""
        return self.scale / (1 + self.scale)

    @property
    def modelled(self) -> NDArray[np.bool_]:
        """Which classes have coefficients."""
        return np.arange(len(self.predicted)) < len(self.predicted) - (not self.outcome.symmetric)

    def latent_distribution(self, field: str) -> Distribution:
        return UtilityDistribution(self)

    def logp(self, value: TensorVariable, indicators: TensorVariable, **random: TensorVariable) -> Any:
        """Zero if the largest utilities give these classes. Ties count, so zeros can start any outcome."""
        utility = random["utility"]
        allowed = pt.all(utility[pt.arange(value.shape[0]), value] >= utility.max(axis=1))
        return pt.switch(allowed & self.symbolic_filter(indicators), np.float64(0), -np.inf)

    def drawn(self, indicators: NDArray, rng: np.random.Generator | None = None) -> Parameters:
        """Equation 11. Without a generator, its mean."""
        basis, inverse = self.factors(indicators)
        means = self.shrinkage * basis.T @ self.utility
        by_class = (
            inverse @ (means if rng is None else rng.normal(means, self.shrinkage**0.5)) * self.modelled
        )
        return Parameters(math.log(self.scale), np.zeros(0), by_class[:, :-1] - by_class[:, -1:])

    def all_parameters(
        self, indicators: NDArray, values: Mapping[str, NDArray], rng: np.random.Generator
    ) -> NDArray[np.float64]:
        found = np.zeros((*indicators.shape[:2], Parameters.length(self)))
        for at in np.ndindex(indicators.shape[:2]):
            drawn = self.given({field: each[at] for field, each in values.items()}).drawn(indicators[at], rng)
            found[at][1 : 1 + drawn.coefficients.size] = drawn.coefficients.ravel()
        return found

    def hyperparameters(self, values: Mapping[str, NDArray]) -> None:
        return None

    def predict(self, indicators: NDArray, rows: Any) -> NDArray[np.float64]:
        """Exact class probabilities given the utilities."""
        basis, inverse = self.factors(indicators)
        coordinates = self.terms(indicators, rows) @ inverse
        means = self.shrinkage * coordinates @ (basis.T @ self.utility)
        return class_probabilities(*self._normals(means, 1 + self.shrinkage * (coordinates**2).sum(axis=1)))

    def forecast(self, indicators: NDArray, rows: Any, outcome: Any) -> Forecast:
        return Family.forecast(self, indicators, rows, outcome)

    def pointwise(self, indicators: NDArray) -> NDArray[np.float64]:
        """Each row's class given the other rows' utilities: its own is summed out too."""
        basis, _ = self.factors(indicators)
        leverage = self.shrinkage * (basis**2).sum(axis=1, keepdims=True)
        means = (self.shrinkage * basis @ (basis.T @ self.utility) - leverage * self.utility) / (1 - leverage)
        return log_win_probabilities(*self._normals(means, 1 / (1 - leverage[:, 0])), self.outcome.codes)

    def simulate(
        self, indicators: NDArray, X: NDArray | None, rng: np.random.Generator, fitted: bool
    ) -> NDArray:
        if not fitted and (X is None or np.array_equal(X, self.X.values, equal_nan=True)):
            return self.utility.argmax(axis=1)
        return super().simulate(indicators, X, rng, fitted)

    def factors(self, indicators: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """An orthonormal basis of the design D, and the matrix that D is multiplied by to give it."""
        terms = self.terms(indicators, self.training_rows)
        recipe = np.eye(terms.shape[1])  # centres and scales the columns, which keeps their digits
        recipe[: int(self.intercept), int(self.intercept) :] = -terms.mean(axis=0)[int(self.intercept) :]
        recipe /= np.maximum(np.abs(terms @ recipe).max(axis=0), 1e-300)
        basis, lengths, rotation = np.linalg.svd(terms @ recipe, full_matrices=False)
        kept = lengths > 1e-12 * lengths.max(initial=0)  # a draw from the prior may be singular
        return basis[:, kept], recipe @ rotation[kept].T / lengths[kept]

    def _normals(self, means: NDArray, variances: NDArray) -> tuple[NDArray, NDArray]:
        return means * self.modelled, np.where(self.modelled, np.sqrt(variances)[:, None], 1.0)


class UtilityDistribution(Distribution):
    """The utilities ``[row, class]`` given the indicators: N(0, I + c P), where P projects on D."""

    dtype = "float64"
    title = "Utility"

    def __init__(self, family: UtilityFamily) -> None:
        self.family = family

    def shape(self, **_: TensorVariable) -> Sequence[int]:
        return len(self.family.X.rows), len(self.family.predicted)

    def axes(self) -> dict[str, Sequence]:
        return {"row": range(len(self.family.X.rows)), "class": self.family.predicted}

    def sample(self, rng: np.random.Generator, **values: NDArray) -> NDArray:
        indicators, family = values.pop("indicators"), self.family.given(values)
        basis, _ = family.factors(indicators)
        coefficients = rng.normal(0, family.scale**0.5, (basis.shape[1], len(family.predicted)))
        return rng.normal(basis @ coefficients * family.modelled)

    def logp(self, value: TensorVariable, **tensors: TensorVariable) -> TensorVariable:
        """Equations 7 and 8, normalised."""
        design, modelled = self.family.design, value[:, : int(self.family.modelled.sum())]
        c = pt.as_tensor(tensors.get("c", np.float64(self.family.scale)))
        units = symbolic_units(design, pt.flatnonzero(tensors["indicators"]))
        squares, rotation = pt.linalg.eigh(symbolic_gram(units))
        along = rotation[:-1].T @ units @ modelled
        explained = (along**2 / pt.maximum(squares, SINGULAR)[:, None]).sum()
        if design.fixed:
            explained += ((design.predictors.basis[:, : design.rows] @ modelled) ** 2).sum()
        logp = -0.5 * (
            np.prod(self.shape()) * np.log(2 * np.pi)
            + self.family.modelled.sum() * (design.fixed + units.shape[0]) * pt.log1p(c)
            + (value**2).sum()
            - c / (1 + c) * explained
        )
        return check_parameters(pt.switch(squares.min() < SINGULAR, -np.inf, logp), c > 0, msg="c > 0")
