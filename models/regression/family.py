"""Any outcome of a linear predictor: the family behind `Regression` and `MultinomialProbit`."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.special import ndtri

from bayesieve.data.design import Design
from bayesieve.data.errors import InputError, listing
from bayesieve.data.preselect import preselected
from bayesieve.data.relations import Relations
from bayesieve.data.wild import wild_cells
from bayesieve.kernels.columns import SINGULAR
from bayesieve.models.core.description import Description
from bayesieve.models.core.distribution import Distribution
from bayesieve.models.core.family import Effect, Supervised
from bayesieve.models.core.units import Units
from bayesieve.models.outcomes.scores import Forecast
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior
from bayesieve.models.regression.axes import Axes
from bayesieve.models.regression.description import described
from bayesieve.models.regression.nodes import Nodes
from bayesieve.models.regression.parameters import (
    ParameterPrior,
    Parameters,
    Selected,
    symbolic_design,
    symbolic_units,
)
from bayesieve.models.regression.random_effects import (
    Background,
    BackgroundEffect,
    Groups,
    Kinship,
    RandomEffect,
    Reach,
)
from bayesieve.models.regression.shares import random_parts

DEFAULT_EXPECTED_SIZE = 4.0
DEFAULT_MAX_SIZE = 50
WATCHED_PROBABILITY = 0.1
SCRAMBLE = 12  # times the shares of an interval's draws, it gives others that are spread evenly against them


class Rows(NamedTuple):
    """Any rows, as a regression takes them."""

    values: Any
    fixed: NDArray[np.float64]
    reaches: tuple[Reach, ...] = ()  # of the random effects


@dataclass(eq=False)
class RegressionFamily(Supervised):
    """The predictor is the intercept, covariates, offset, selected columns and any random effects.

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
    relations: Relations | None = None
    has_background: bool = False
    background_log_odds: float = 0.0  # that its spread isn't zero, a priori
    # These are learned from the training rows where they are None.
    wild: Any = None
    background: Background | None = None
    kinship_axes: Axes | None = None

    def __post_init__(self) -> None:
        if self.wild is None:
            self.wild = wild_cells(self.X.values, self.outcome.values)
        if self.has_background and self.background is None:
            self.background = Background.of(self.design, self.X.has_slope & ~self.filtered)
        if self.relations and self.relations.factor is not None and self.kinship_axes is None:
            self.kinship_axes = Kinship.axes_of(self.relations)

    @cached_property
    def design(self) -> Design:
        return Design(self.X, self.covariates, self.intercept, self.wild)

    @cached_property
    def random_effects(self) -> list[RandomEffect]:
        found: list[RandomEffect] = (
            [BackgroundEffect(self.background, self.design)] if self.background else []
        )
        if self.relations:
            found += [Kinship(self.kinship_axes, self.relations)] if self.kinship_axes else []
            found += [Groups(self.relations, place) for place in range(len(self.relations.labels))]
        return found

    @cached_property
    def equation_factor(self) -> NDArray[np.float64]:
        """It takes independent standard normals to the equations' covariance a priori."""
        return np.linalg.cholesky(np.linalg.inv(self.outcome.precision))

    @property
    def units(self) -> Units:
        return super().units._replace(relations=self.relations)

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
    def most_variables(self) -> int:
        return self.capacity

    @property
    def capacity(self) -> int:
        """The most columns that can be selected."""
        most = min(len(self.names), self.design.rows - self.design.fixed)
        return most if self.slots is None else min(most, self.slots)

    @property
    def shift(self) -> Any:
        """The offset, on the predictor's scale."""
        return 0.0 if self.offset is None else self.outcome.offset_factor * self.offset

    def take(self, rows: NDArray[np.int64]) -> Self:
        """The family on some rows. Means, scales, filters and the prior of c are all learned anew."""
        offset, relations = None if self.offset is None else self.offset[rows], self.relations
        learned: dict[str, Any] = {"wild": None, "background": None, "kinship_axes": None}
        return dataclasses.replace(
            super().take(rows), offset=offset, relations=relations and relations.take(rows), **learned
        )

    def _narrowed(self) -> Self:
        cleared: dict[str, Any] = {"preselect": None, "min_t": None, "unfiltered": (), "wild": []}
        return dataclasses.replace(
            self, X=self.X.select([0]), has_background=False, background=None, **cleared
        )

    @property
    def adjusted(self) -> list[str]:
        if (relations := self.relations) is None:
            return super().adjusted
        has_kinship = relations.factor is not None
        return super().adjusted + ["the groups"] * bool(relations.labels) + ["the kinship"] * has_kinship

    @property
    def contrasts(self) -> dict[Any, str]:
        return super().contrasts | self.design.contrasts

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
        drawn = Parameters.of(random["parameters"], self)
        terms = symbolic_design(self.design, self.symbolic_selected(indicators=indicators, **random))
        predictor = drawn.coefficients[: terms.shape[0]].T @ terms + self.given(random).shift
        for place, effect in enumerate(self.random_effects):
            predictor += drawn.spreads[place] * effect.symbolic(self.equation_factor @ drawn.scores[place])
        logp = self.outcome.logp(value, predictor, drawn.own).sum()
        return pt.switch(self.symbolic_filter(indicators), logp, -np.inf)

    def selected(self, indicators: NDArray) -> Selected:
        members, predictors = np.flatnonzero(indicators)[: self.capacity], self.design.predictors
        return Selected(
            self.design.unit_columns(members), predictors.lengths[members], predictors.along[members]
        )

    def symbolic_selected(self, **tensors: TensorVariable) -> Selected:
        members, predictors = pt.flatnonzero(tensors["indicators"])[: self.capacity], self.design.predictors
        lengths, along = (pytensor.shared(each)[members] for each in (predictors.lengths, predictors.along))
        return Selected(symbolic_units(self.design, members), lengths, along)

    def symbolic_filter(self, indicators: TensorVariable) -> Any:
        """For `logp`: whether all that are selected passed the filters."""
        return (
            pt.all(pt.eq(indicators, 0) | self._passed_filters) if self.screens_by_outcome else np.array(True)
        )

    def drawn(self, indicators: NDArray, rng: np.random.Generator | None = None) -> Parameters:
        """This draw's parameters."""
        return Parameters.of(self.parameters, self)

    def predictor(self, indicators: NDArray, rows: Rows, drawn: Parameters) -> NDArray[np.float64]:
        """``[equation, row]`` for rows as `new_rows` gives them, whose ``offset`` must be set."""
        return self._sum(indicators, rows, drawn, len(self.random_effects)) + self.shift

    def signal(self, indicators: NDArray, rows: Rows, drawn: Parameters) -> NDArray[np.float64]:
        """The part of `predictor` that the columns give: all but the offset, the kinship and the groups."""
        return self._sum(indicators, rows, drawn, int(self.background is not None))

    def _sum(self, indicators: NDArray, rows: Rows, drawn: Parameters, effects: int) -> NDArray[np.float64]:
        terms = self.terms(indicators, rows)
        found = (terms @ drawn.coefficients[: terms.shape[1]]).T
        for place in np.flatnonzero(drawn.spreads[:effects]):
            found += (rows.reaches[place].loadings @ self._scaled_scores(drawn, place).T).T
        return found

    def _scaled_scores(self, drawn: Parameters, place: Any) -> NDArray[np.float64]:
        return drawn.spreads[place] * self.equation_factor @ drawn.scores[place]

    def terms(self, indicators: NDArray, rows: Rows) -> NDArray[np.float64]:
        """``[row, term]``: the design matrix."""
        return np.hstack([rows.fixed, self.design.selected_matrix(rows.values, np.flatnonzero(indicators))])

    def related(self, X: Any, groups: Any, kinship: Any) -> tuple:
        if self.relations is None:
            return super().related(X, groups, kinship)
        return (self.relations.of_new_rows(X, self.X.rows, groups, kinship),)

    def new_rows(self, X: Any, covariates: Any = None, relations: Relations | None = None) -> Rows:
        values, fixed = super().new_rows(X, covariates)
        return self._rows(values, fixed, relations)

    def _rows(self, values: Any, covariates: NDArray, relations: Relations | None = None) -> Rows:
        fixed = self.design.fixed_matrix(covariates)
        return Rows(
            values, fixed, tuple(each.reach(values, fixed, relations) for each in self.random_effects)
        )

    @property
    def training_rows(self) -> Rows:
        return Rows(
            self.X.values, self._training_terms, tuple(each.training_reach for each in self.random_effects)
        )

    @cached_property
    def _training_terms(self) -> NDArray[np.float64]:
        return self.design.fixed_matrix(self.covariates.values)

    def _unexplained(self, rows: Rows, drawn: Parameters) -> NDArray[np.float64]:
        """Each row's standard deviation of the random effects that no training row tells of."""
        parts = (
            spread**2 * each.unexplained for spread, each in zip(drawn.spreads, rows.reaches, strict=True)
        )
        return np.sqrt(sum(parts, np.zeros(len(rows.fixed))))

    def _nodes(self, indicators: NDArray, rows: Rows) -> Nodes:
        drawn = self.drawn(indicators)
        return Nodes.of(
            self.outcome, self.predictor(indicators, rows, drawn), self._unexplained(rows, drawn), drawn.own
        )

    def left_out(self, indicators: NDArray) -> Nodes:
        """The training rows' predictors, each without the part of a random effect that is its alone."""
        drawn = self.drawn(indicators)
        predictor, spread = self.predictor(indicators, self.training_rows, drawn), np.zeros(self.design.rows)
        for place in np.flatnonzero(drawn.spreads):
            if own := self.random_effects[place].left_out(self._scaled_scores(drawn, place)):
                predictor, spread = predictor - own[0], drawn.spreads[place] * own[1]
                break
        return Nodes.of(self.outcome, predictor, spread, drawn.own)

    def predict(self, indicators: NDArray, rows: Any) -> NDArray[np.float64]:
        return self._nodes(indicators, rows).mean(self.outcome.predict)

    def interval_draw(self, indicators: NDArray, rows: Any, share: float) -> NDArray | None:
        if not self.outcome.has_interval:
            return None
        drawn, noise = self.drawn(indicators), ndtri((SCRAMBLE * share + 0.5) % 1)
        predictor = self.predictor(indicators, rows, drawn) + noise * self._unexplained(rows, drawn)
        return self.outcome.interval_draw(share, predictor, drawn.own)

    def survival(self, indicators: NDArray, rows: Any, times: NDArray) -> NDArray[np.float64]:
        return self._nodes(indicators, rows).mean(partial(self.outcome.survival, times))

    def forecast(self, indicators: NDArray, rows: Any, outcome: Any) -> Forecast:
        return self._nodes(indicators, rows).forecast(outcome.coded_like(self.outcome))

    def pointwise(self, indicators: NDArray) -> NDArray[np.float64]:
        return self.left_out(indicators).log_likelihoods(self.outcome)

    def predict_left_out(self, indicators: NDArray) -> NDArray[np.float64]:
        return self.left_out(indicators).mean(self.outcome.predict)

    def baseline(self, trained: NDArray[np.bool_], outcome: Any, fields: Mapping[str, Any]) -> Forecast:
        """A fixed offset is known beforehand, so it is no merit of the model's."""
        if self.offset is None:
            return super().baseline(trained, outcome, fields)
        return outcome.null_forecast(
            self.outcome.take(trained), self.shift[trained], self.given(fields).shift
        )

    def simulate(
        self, indicators: NDArray, X: NDArray | None, rng: np.random.Generator, fitted: bool
    ) -> NDArray:
        outcome, rows, drawn = self.outcome, self.training_rows, self.drawn(indicators, rng)
        if X is not None and not np.array_equal(X, self.X.values, equal_nan=True):
            if self.covariates.names or self.offset is not None or self.relations:
                raise InputError(
                    "New rows need their covariates, groups and offset too. Use bs.predict(trace, X)."
                )
            outcome, rows = outcome.for_new_rows(), self._rows(X, np.empty((len(X), 0)))
        predictor = self.predictor(indicators, rows, drawn)
        if (spread := self._unexplained(rows, drawn)).any():
            predictor += spread * (self.equation_factor @ rng.normal(size=predictor.shape))
        return outcome.simulate(predictor, drawn.own, rng)

    def hyperparameters(self, values: Mapping[str, NDArray]) -> NDArray[np.float64] | None:
        found = values["parameters"][..., 1 - self.learns_c : 1 + len(self.outcome.parameter_prior[0])]
        return found if found.shape[-1] else None

    def summable(self) -> Self | None:
        if self.relations:
            return None
        return dataclasses.replace(self, has_background=False, background=None) if self.background else self

    def has_many_effects(self, values: Mapping[str, NDArray]) -> tuple[NDArray[np.bool_], float] | None:
        if not self.background:
            return None
        return Parameters.of(values["parameters"], self).spreads[..., 0] > 0, self.background_log_odds

    def doubting_many(self, log_odds: float) -> Self:
        return self.given({"background_log_odds": self.background_log_odds - log_odds})

    def all_parameters(
        self, indicators: NDArray, values: Mapping[str, NDArray], rng: np.random.Generator
    ) -> NDArray[np.float64]:
        """``[chain, draw, place]``: the vector of `Parameters` in every draw."""
        return values["parameters"]

    def effects(
        self,
        indicators: NDArray,
        values: Mapping[str, NDArray],
        variables: NDArray[np.int64] | None,
        rng: np.random.Generator,
        shares: bool = True,
    ) -> dict[str, Effect]:
        drawn, fixed = Parameters.of(self.all_parameters(indicators, values, rng), self), self.design.fixed
        found, reported = (
            self.coefficient_effects(indicators, values, drawn, variables),
            self.outcome.reported()[1],
        )
        if fixed > self.intercept:
            terms = drawn.coefficients[:, :, int(self.intercept) : fixed]
            found["covariate"] = self.by_class(terms @ reported, term=self.design.term_names)
        intercept = drawn.coefficients[:, :, 0] if self.intercept else np.zeros(1)
        if self.intercept and self.is_linear and not self.outcome.absorbs_intercept:
            found["intercept"] = self.by_class(intercept @ reported)
        for name, (draws, axis) in self.outcome.named(drawn.own, intercept).items():
            found[name] = Effect(draws, axis)
        if self.random_effects:
            found |= random_parts(
                self, drawn, self.selected_variance(indicators, values, drawn) if shares else None
            )
        return found | ({"c": Effect(np.exp(drawn.log_c), {})} if self.learns_c else {})

    def coefficient_effects(
        self, indicators: NDArray, values: Mapping[str, NDArray], drawn: Parameters, variables: NDArray | None
    ) -> dict[str, Effect]:
        if variables is None:
            return {}
        draws = drawn.of_variables(indicators, variables, self.design.fixed) @ self.outcome.reported()[1]
        return {"coefficient": self.by_class(draws, predictor=[self.names[each] for each in variables])}

    def by_class(self, draws: NDArray, **axes: list) -> Effect:
        """Of reported coefficients ``[..., label]``. That axis is dropped unless there are several."""
        labels = self.outcome.reported()[0]
        return (
            Effect(draws, axes | {"class": labels})
            if labels and len(labels) > 1
            else Effect(draws[..., 0], axes)
        )

    def selected_variance(
        self, indicators: NDArray, values: Mapping[str, NDArray], drawn: Parameters
    ) -> NDArray:
        """``[chain, draw]``: of the selected columns' part of the predictor, with independent equations."""
        found, whitening = np.zeros(indicators.shape[:2]), np.linalg.inv(self.equation_factor)
        seen = np.flatnonzero(indicators.any(axis=(0, 1)))
        units, lengths = self.design.unit_columns(seen), self.design.predictors.lengths[seen]
        if len(seen) < self.design.rows:
            units = np.linalg.qr(units.T, "r").T  # shorter vectors with the same products
        for at, own in zip(
            np.ndindex(found.shape), indicators[:, :, seen].reshape(found.size, -1) != 0, strict=True
        ):
            slopes = drawn.coefficients[at][self.design.fixed :][: own.sum()]
            found[at] = ((whitening @ slopes.T * lengths[own] @ units[own]) ** 2).sum()
        return found / self.design.rows

    def watched(self, indicators: NDArray, values: Mapping[str, NDArray]) -> dict[str, NDArray]:
        counts = indicators.sum(axis=(0, 1), dtype=np.int32)
        variables = np.flatnonzero(counts > WATCHED_PROBABILITY * math.prod(indicators.shape[:2]))
        effects = self.effects(
            indicators, values, variables if self.is_linear else None, np.random.default_rng(0), shares=False
        )
        series, coefficients = {}, effects.pop("coefficient", None)
        for variable, own in zip(
            variables, np.moveaxis(coefficients.values, 2, 0) if coefficients else (), strict=False
        ):
            series[f"the effect of {self.names[variable]!r}"] = np.where(
                indicators[:, :, variable].T, own.T, np.nan
            ).T
        if spreads := effects.pop("spread", None):
            for name, own in zip(spreads.axes["random"], np.moveaxis(spreads.values, 2, 0), strict=True):
                series[f"the spread of {name!r}"] = np.log(np.where(own > 0, own, np.nan))
                series[f"the presence of {name!r}"] = own > 0
        return series | {
            name: np.log(each.values) if name == "c" else each.values for name, each in effects.items()
        }


def size_defaults(rows: int) -> dict[str, Any]:
    """What a prior on a regression's indicators takes where the user said nothing."""
    return {"expected_size": DEFAULT_EXPECTED_SIZE, "max_size": min(rows // 2, DEFAULT_MAX_SIZE)}
