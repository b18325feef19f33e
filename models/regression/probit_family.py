"""The multinomial probit given its utilities, where it is a Gaussian linear model."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.special import softmax

from bayesieve.data.design import SINGULAR, Design
from bayesieve.data.errors import InputError, listing
from bayesieve.data.preselect import preselected
from bayesieve.kernels.normal import log_win_probabilities
from bayesieve.models.core.description import ZHOU, Description
from bayesieve.models.core.family import Supervised
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.priors.subset_prior import Prior
from bayesieve.models.regression.utility import UtilityDistribution

DEFAULT_EXPECTED_SIZE = 4.0
DEFAULT_MAX_SIZE = 50
MOST_REMEMBERED_BYTES = 1e7


@dataclass(eq=False)
class ProbitFamily(Supervised):
    """The family of `MultinomialProbit`."""

    kind: ClassVar[str] = "probit"
    title: ClassVar[str] = "MultinomialProbit"
    moves: ClassVar[str] = "probit"
    latent: ClassVar[tuple[str, ...]] = ("utility",)
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"c": (0.0, np.inf)}

    outcome: Classes
    c: Any = None  # None is the number of rows
    intercept: bool = True
    symmetric: bool = True  # otherwise the last class has no coefficients
    preselect: int | None = None
    min_t: float | None = None
    unfiltered: Any = ()  # the positions of forced variables, which pass both filters
    utility: Any = None  # [row, class]

    @cached_property
    def design(self) -> Design:
        return Design(self.X, self.covariates, self.intercept)

    @cached_property
    def _passed_filters(self) -> NDArray[np.bool_]:
        columns = self.design.columns[:, : self.design.rows]
        passed = preselected(columns, self.outcome.codes, self.preselect, self.min_t)
        passed[list(self.unfiltered)] = True
        return passed

    @property
    def candidates(self) -> NDArray[np.bool_]:
        return self.design.usable & self._passed_filters

    @property
    def screens_by_outcome(self) -> bool:
        return self.preselect is not None or self.min_t is not None

    @property
    def scale(self) -> float:
        """The value of c."""
        return float(len(self.X.rows) if self.c is None else self.c)

    @property
    def shrinkage(self) -> float:
        """c / (1 + c)."""
        return self.scale / (1 + self.scale)

    @property
    def modelled(self) -> NDArray[np.bool_]:
        """Which classes have coefficients."""
        return np.arange(len(self.predicted)) < len(self.predicted) - (not self.symmetric)

    def take(self, rows: NDArray[np.int64]) -> Self:
        """The family on some rows. Means, scales, filters and the default c are all learned anew."""
        return dataclasses.replace(super().take(rows), utility=None)

    def latent_distribution(self, field: str) -> UtilityDistribution:
        return UtilityDistribution(self)

    def prior_defaults(self) -> dict[str, Any]:
        return {
            "expected_size": DEFAULT_EXPECTED_SIZE,
            "max_size": min(len(self.X.rows) // 2, DEFAULT_MAX_SIZE),
        }

    def admit(self, prior: Prior) -> Prior:
        forced = prior.start().astype(bool)
        admitted = prior.among(self.candidates | (forced & ~self.X.constant), self.names)
        if self.is_singular(forced):
            names = [self.names[variable] for variable in np.flatnonzero(forced)]
            raise InputError(
                f"The forced variables {listing(names)} are linearly "
                "dependent, among themselves or with the covariates. Force fewer of them."
            )
        return admitted

    def describe(self, outcome: str) -> Description:
        methods = [
            "The model was a multinomial probit regression with variable selection (Zhou et al. 2004).",
            f"Coefficients had a g-prior with c = {self.scale:g}, {'with' if self.intercept else 'without'} "
            f"an intercept{'' if self.symmetric else ', and with the last class as the reference'}.",
        ]
        if np.isnan(self.X.values).any():
            methods.append("A missing value was set to its variable's mean.")
        if self.preselect is not None and self.preselect < len(self.names):
            methods.append(
                f"The {self.preselect:,} variables with the highest ratio of between-class to within-class "
                "sums of squares were preselected."
            )
        if self.min_t is not None:
            methods.append(f"Only variables with a t statistic of at least {self.min_t:g} were candidates.")
        return dataclasses.replace(
            super().describe(outcome),
            model="Probit regression",
            methods=tuple(methods),
            references=(ZHOU,),
            blind_spot="This model adds up linear effects, so it can miss variables that act only together.",
            coefficients="How far one unit more moves a sample towards a class, on the probit scale.",
            rising=f"{outcome} being {self.predicted[1]}" if len(self.predicted) == 2 else "",
        )

    def is_singular(self, indicators: NDArray) -> bool:
        """Whether the design of these indicators lacks full rank."""
        columns = self.design.columns[np.flatnonzero(indicators)]
        return bool((np.linalg.eigvalsh(columns @ columns.T) < SINGULAR).any())

    def logp(self, value: TensorVariable, indicators: TensorVariable, **random: TensorVariable) -> Any:
        """Zero if the largest utilities give these classes. Ties count, so zeros can start any outcome."""
        utility = random["utility"]
        allowed = pt.all(utility[pt.arange(value.shape[0]), value] >= utility.max(axis=1))
        if not self._passed_filters.all():
            allowed &= pt.all(pt.eq(indicators, 0) | self._passed_filters)
        return pt.switch(allowed, np.float64(0), -np.inf)

    def draw_utility(self, indicators: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
        """Draw the utilities from their prior."""
        basis, _ = self._factors(indicators)
        coefficients = rng.normal(0, self.scale**0.5, (basis.shape[1], len(self.predicted))) * self.modelled
        return rng.normal(basis @ coefficients)

    def draw_parameters(self, indicators: NDArray, rng: np.random.Generator) -> dict[str, NDArray]:
        """Equation 11, in the columns' own units, with the classes last.

        Only differences between classes are identified, so symmetric coefficients sum to zero over them.
        """
        coefficients = self._draw_coefficients(indicators, rng)
        if self.symmetric:
            coefficients -= coefficients.mean(axis=1, keepdims=True)
        parts = self.design.unscale(coefficients, np.flatnonzero(indicators))
        return dict(zip(("intercept", "covariates", "coefficients"), parts, strict=True))

    def watched(self, indicators: NDArray, values: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """The slope of the utilities on each probable variable, from which its coefficients are drawn."""
        series, rows = {}, len(self.X.rows)
        for variable in np.flatnonzero(indicators.mean(axis=(0, 1)) > 0.1):
            slopes = self.design.columns[variable, :rows] @ values["utility"]
            slopes = np.where(
                indicators[:, :, variable, None], slopes - slopes.mean(axis=2, keepdims=True), np.nan
            )
            for place, label in list(enumerate(self.predicted))[len(self.predicted) == 2 :]:
                series[f"the effect of {self.names[variable]!r} on class {label!r}"] = slopes[:, :, place]
        return series

    def predict(self, indicators: NDArray, rows: Any) -> NDArray[np.float64]:
        """Exact class probabilities given the utilities, with the coefficients summed out."""
        return self.predict_over(self.utility[None], indicators, rows)

    def predict_over(self, utilities: NDArray, indicators: NDArray, rows: Any) -> NDArray[np.float64]:
        """The mean of `predict` over several draws of the utilities, for one subset."""
        basis, inverse = self._factors(indicators)
        coordinates = self.design.matrix(rows[0], rows[1], np.flatnonzero(indicators)) @ inverse
        means = (self.shrinkage * coordinates @ (basis.T @ utilities)).reshape(-1, len(self.predicted))
        spread = np.tile(np.sqrt(1 + self.shrinkage * (coordinates**2).sum(axis=1)), len(utilities))
        classes = means.shape[1]
        winners = np.arange(len(means) * classes) % classes
        logs = self._log_wins(means.repeat(classes, axis=0), spread.repeat(classes), winners)
        return softmax(logs.reshape(len(utilities), len(coordinates), classes), axis=2).mean(axis=0)

    def pointwise(self, indicators: NDArray) -> NDArray[np.float64]:
        """Each row's class given the other rows' utilities: its own and the coefficients are summed out."""
        basis, _ = self._factors(indicators)
        leverage = self.shrinkage * (basis**2).sum(axis=1, keepdims=True)
        fitted = self.shrinkage * basis @ (basis.T @ self.utility)
        means = (fitted - leverage * self.utility) / (1 - leverage)
        return self._log_wins(means, (1 - leverage[:, 0]) ** -0.5, self.outcome.codes)

    def simulate(
        self, indicators: NDArray, X: NDArray | None, rng: np.random.Generator, fitted: bool
    ) -> NDArray:
        same_rows = X is None or np.array_equal(X, self.X.values, equal_nan=True)
        if same_rows and not fitted:
            return self.utility.argmax(axis=1)
        if not same_rows and self.covariates.names:
            raise InputError("New rows need their covariates too. Use bs.predict(trace, X).")
        values = self.X.values if X is None else X
        covariates = self.covariates.values if same_rows else np.empty((len(values), 0))
        matrix = self.design.matrix(values, covariates, np.flatnonzero(indicators))
        return rng.normal(matrix @ self._draw_coefficients(indicators, rng)).argmax(axis=1)

    def _factors(self, indicators: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """An orthonormal basis of the design D, and the matrix that D is multiplied by to give it."""
        selected, known = np.flatnonzero(indicators), self._known_factors
        if (factors := known.get(key := selected.tobytes())) is None:
            matrix = self.design.matrix(self.X.values, self.covariates.values, selected)
            basis, lengths, rotation = np.linalg.svd(matrix, full_matrices=False)
            kept = lengths > 1e-12 * lengths.max(initial=0)  # a draw from the prior may be singular
            if len(known) * matrix.nbytes > MOST_REMEMBERED_BYTES:
                known.clear()
            factors = known[key] = basis[:, kept], rotation[kept].T / lengths[kept]
        return factors

    @cached_property
    def _known_factors(self) -> dict[bytes, tuple[NDArray[np.float64], NDArray[np.float64]]]:
        """Draws repeat their subsets."""
        return {}

    def _draw_coefficients(self, indicators: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
        basis, inverse = self._factors(indicators)
        return (
            inverse @ rng.normal(self.shrinkage * basis.T @ self.utility, self.shrinkage**0.5) * self.modelled
        )

    def _log_wins(self, means: NDArray, spread: NDArray, winners: NDArray) -> NDArray[np.float64]:
        spreads = np.where(self.modelled, spread[:, None], 1.0)
        return log_win_probabilities(means * self.modelled, spreads, winners)
