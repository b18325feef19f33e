"""Any outcome of a linear predictor: the family behind `Regression` and `MultinomialProbit`."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bayesieve.data.design import Design
from bayesieve.data.errors import InputError, listing
from bayesieve.data.preselect import preselected
from bayesieve.kernels.columns import SINGULAR
from bayesieve.models.core.description import Description
from bayesieve.models.core.distribution import Distribution
from bayesieve.models.core.family import Effect, Supervised
from bayesieve.models.outcomes.scores import Forecast
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior
from bayesieve.models.regression.description import described
from bayesieve.models.regression.parameters import ParameterPrior, Parameters, symbolic_design

DEFAULT_EXPECTED_SIZE = 4.0
DEFAULT_MAX_SIZE = 50
WATCHED_PROBABILITY = 0.1


@dataclass(eq=False)
class RegressionFamily(Supervised):
    """The predictor is the intercept, the covariates, the offset and the selected columns.

    Its one latent variable holds log c, the outcome's parameters and the coefficients: see `Parameters`.
    """

    kind: ClassVar[str] = "regression"
    title: ClassVar[str] = "Regression"
    moves: ClassVar[str] = "regression"
    is_linear: ClassVar[bool] = True
    latent: ClassVar[tuple[str, ...]] = ("parameters",)
    row_fields: ClassVar[tuple[str, ...]] = ("offset",)
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"c": (0.0, np.inf)}

    c: Any = None  # None is the number of rows, which is also the median of a learned c
    learns_c: bool = False
    intercept: bool = True
    preselect: int | None = None
    min_t: float | None = None
    unfiltered: Any = ()  # the positions of forced variables, which pass both filters
    slots: int | None = None  # the most variables that a draw has room for
    offset: Any = None  # of the rows that are fitted, or being predicted
    parameters: Any = None

    @cached_property
    def design(self) -> Design:
        return Design(self.X, self.covariates, self.intercept)

    @cached_property
    def _passed_filters(self) -> NDArray[np.bool_]:
        if not self.screens_by_outcome:
            return np.ones(len(self.names), bool)
        columns = self.design.unit_columns(np.arange(len(self.names)))
        passed = preselected(columns, self.outcome.values, self.preselect, self.min_t)
        passed[list(self.unfiltered)] = True
        return passed

    @property
    def candidates(self) -> NDArray[np.bool_]:
        return (self.design.predictors.lengths > 0) & self._passed_filters

    @property
    def screens_by_outcome(self) -> bool:
        return self.preselect is not None or self.min_t is not None

    @property
    def scale(self) -> float:
        """The value of c, or its median a priori if it is learned."""
        return float(self.design.rows if self.c is None else self.c)

    @property
    def fixed_scale(self) -> float | None:
        """What takes the place of c for the intercept and the covariates; None if c itself does."""
        if self.outcome.shares_c and not self.learns_c:
            return None
        return self.design.rows * self.outcome.fixed_spread**2

    @property
    def capacity(self) -> int:
        """The most variables that can be in."""
        most = min(len(self.names), self.design.rows - self.design.fixed)
        return most if self.slots is None else min(most, self.slots)

    @property
    def shift(self) -> Any:
        """The offset, on the predictor's scale."""
        return 0.0 if self.offset is None else self.outcome.offset_factor * self.offset

    def take(self, rows: NDArray[np.int64]) -> Self:
        """The family on some rows. Means, scales, filters and the prior of c are all learned anew."""
        offset = None if self.offset is None else self.offset[rows]
        return dataclasses.replace(super().take(rows), offset=offset)

    def latent_distribution(self, field: str) -> Distribution:
        return ParameterPrior(self)

    def prior_defaults(self) -> dict[str, Any]:
        return size_defaults(len(self.X.rows))

    def admit(self, prior: Prior) -> Prior:
        assert isinstance(prior, SubsetPrior)
        candidates = self.candidates & ~self.filtered
        if len(prior.forced):
            candidates[prior.forced] = ~self.X.select(prior.forced).constant
        admitted, room = prior.among(candidates, self.names), self.capacity - len(prior.forced)
        if len(prior.forced) and self.is_singular(prior.start()):
            raise InputError(
                f"The forced variables {listing([self.names[each] for each in prior.forced])} are linearly "
                "dependent, among themselves or with the covariates. Force fewer of them."
            )
        if room < 0:
            raise InputError(f"This model was built for {self.capacity} variables at most. Raise `max_size`.")
        is_singular_anyway = self.capacity == min(len(self.names), self.design.rows - self.design.fixed)
        return admitted if is_singular_anyway else admitted._replace(log_size=admitted.log_size[: room + 1])

    def is_singular(self, indicators: NDArray) -> bool:
        """Whether the design of these indicators lacks full rank."""
        columns = self.design.unit_columns(np.flatnonzero(indicators))
        return bool((np.linalg.eigvalsh(columns @ columns.T) < SINGULAR).any())

    def describe(self, outcome: str) -> Description:
        return described(self, super().describe(outcome), outcome)

    def logp(self, value: TensorVariable, indicators: TensorVariable, **random: TensorVariable) -> Any:
        drawn, terms = Parameters.of(random["parameters"], self), symbolic_design(self.design, indicators)
        predictor = drawn.coefficients[: terms.shape[0]].T @ terms + self.given(random).shift
        logp = self.outcome.logp(value, predictor, drawn.own).sum()
        return pt.switch(self.symbolic_filter(indicators), logp, -np.inf)

    def symbolic_filter(self, indicators: TensorVariable) -> Any:
        """For `logp`: whether all that are selected passed the filters."""
        return (
            pt.all(pt.eq(indicators, 0) | self._passed_filters) if self.screens_by_outcome else np.array(True)
        )

    def drawn(self, indicators: NDArray, rng: np.random.Generator | None = None) -> Parameters:
        """This draw's parameters."""
        return Parameters.of(self.parameters, self)

    def predictor(self, indicators: NDArray, rows: Any, drawn: Parameters) -> NDArray[np.float64]:
        """``[equation, row]`` for rows as `new_rows` gives them, whose ``offset`` must be set."""
        terms = self.terms(indicators, rows)
        return (terms @ drawn.coefficients[: terms.shape[1]]).T + self.shift

    def terms(self, indicators: NDArray, rows: Any) -> NDArray[np.float64]:
        """``[row, term]``: the design matrix."""
        values, fixed = rows
        return np.hstack([fixed, self.design.selected_matrix(values, np.flatnonzero(indicators))])

    def new_rows(self, X: Any, covariates: Any = None) -> tuple[NDArray, NDArray]:
        values, fixed = super().new_rows(X, covariates)
        return values, self.design.fixed_matrix(fixed)

    @cached_property
    def training_rows(self) -> tuple[NDArray, NDArray]:
        return self.X.values, self.design.fixed_matrix(self.covariates.values)

    def _at(self, indicators: NDArray, rows: Any) -> tuple[NDArray, NDArray]:
        drawn = self.drawn(indicators)
        return self.predictor(indicators, rows, drawn), drawn.own

    def predict(self, indicators: NDArray, rows: Any) -> NDArray[np.float64]:
        return self.outcome.predict(*self._at(indicators, rows))

    def interval_draw(self, indicators: NDArray, rows: Any, share: float) -> NDArray | None:
        if not self.outcome.has_interval:
            return None
        return self.outcome.interval_draw(share, *self._at(indicators, rows))

    def survival(self, indicators: NDArray, rows: Any, times: NDArray) -> NDArray[np.float64]:
        return self.outcome.survival(times, *self._at(indicators, rows))

    def forecast(self, indicators: NDArray, rows: Any, outcome: Any) -> Forecast:
        return outcome.coded_like(self.outcome).forecast(*self._at(indicators, rows))

    def pointwise(self, indicators: NDArray) -> NDArray[np.float64]:
        return self.outcome.log_likelihoods(*self._at(indicators, self.training_rows))

    def simulate(
        self, indicators: NDArray, X: NDArray | None, rng: np.random.Generator, fitted: bool
    ) -> NDArray:
        outcome, rows = self.outcome, self.training_rows
        if X is not None and not np.array_equal(X, self.X.values, equal_nan=True):
            if self.covariates.names or self.offset is not None:
                raise InputError("New rows need their covariates and offset too. Use bs.predict(trace, X).")
            outcome, rows = outcome.for_new_rows(), (X, self.design.fixed_matrix(np.empty((len(X), 0))))
        drawn = self.drawn(indicators, rng)
        return outcome.simulate(self.predictor(indicators, rows, drawn), drawn.own, rng)

    def hyperparameters(self, values: Mapping[str, NDArray]) -> NDArray[np.float64] | None:
        found = values["parameters"][..., 1 - self.learns_c : 1 + len(self.outcome.parameter_prior[0])]
        return found if found.shape[-1] else None

    def all_parameters(
        self, indicators: NDArray, values: Mapping[str, NDArray], rng: np.random.Generator
    ) -> NDArray[np.float64]:
        """``[chain, draw, place]``: the vector of `Parameters` in every draw."""
        return values["parameters"]

    def effects(
        self,
        indicators: NDArray,
        values: Mapping[str, NDArray],
        variables: NDArray[np.int64],
        rng: np.random.Generator,
    ) -> dict[str, Effect]:
        drawn, (labels, reported) = (
            Parameters.of(self.all_parameters(indicators, values, rng), self),
            self.outcome.reported(),
        )
        fixed, by_class = self.design.fixed, {} if labels is None or len(labels) == 1 else {"class": labels}

        def effect(coefficients: NDArray, **axes: list) -> Effect:
            found = coefficients @ reported
            return Effect(found if by_class else found[..., 0], axes | by_class)

        names = [self.names[variable] for variable in variables]
        found = {"coefficient": effect(drawn.of_variables(indicators, variables, fixed), predictor=names)}
        if fixed > self.intercept:
            terms = drawn.coefficients[:, :, int(self.intercept) : fixed]
            found["covariate"] = effect(terms, term=self.design.term_names)
        intercept = drawn.coefficients[:, :, 0] if self.intercept else np.zeros(1)
        if self.intercept and not self.outcome.absorbs_intercept:
            found["intercept"] = effect(intercept)
        for name, (draws, axis) in self.outcome.named(drawn.own, intercept).items():
            found[name] = Effect(draws, axis)
        return found | ({"c": Effect(np.exp(drawn.log_c), {})} if self.learns_c else {})

    def watched(self, indicators: NDArray, values: Mapping[str, NDArray]) -> dict[str, NDArray]:
        counts = indicators.sum(axis=(0, 1), dtype=np.int32)
        variables = np.flatnonzero(counts > WATCHED_PROBABILITY * math.prod(indicators.shape[:2]))
        effects = self.effects(indicators, values, variables, np.random.default_rng(0))
        coefficients, series = np.moveaxis(effects.pop("coefficient").values, 2, 0), {}
        for variable, own in zip(variables, coefficients, strict=True):
            series[f"the effect of {self.names[variable]!r}"] = np.where(
                indicators[:, :, variable].T, own.T, np.nan
            ).T
        return series | {
            name: np.log(each.values) if name == "c" else each.values for name, each in effects.items()
        }


def size_defaults(rows: int) -> dict[str, Any]:
    """What a prior on a regression's indicators takes where the user said nothing."""
    return {"expected_size": DEFAULT_EXPECTED_SIZE, "max_size": min(rows // 2, DEFAULT_MAX_SIZE)}
