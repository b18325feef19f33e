"""The one protocol behind every likelihood. The layers above go through it alone."""

import copy
import dataclasses
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bayesieve.data.depth import LEAST_READS
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns
from bayesieve.kernels.runtime.scorer import Scorer
from bayesieve.models.core.description import Description, alone
from bayesieve.models.core.distribution import Distribution
from bayesieve.models.core.units import Units
from bayesieve.models.outcomes.outcome import Outcome
from bayesieve.models.outcomes.scores import Forecast, Scorable
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior


class Screened(NamedTuple):
    """The best subsets that a search found."""

    sets: NDArray[np.int64]  # [set, position], padded with -1, without the forced variables
    order: int  # every subset up to this size was scored
    subsample_order: int = 0  # a larger size, up to which that was done on a part of the rows
    subsample_rows: int = 0  # the fewest of those rows


class Effect(NamedTuple):
    """Draws ``[chain, draw, ...]``, and the name and labels of each further axis."""

    values: NDArray[np.float64]
    axes: dict[str, list]


class Summand(NamedTuple):
    """One term of a family's marginal likelihood, and so a lower bound on that."""

    family: "Family"  # a summable one. With all its variables in it is this term, and with none the null
    indicators: NDArray[np.int8]  # the whole family's
    log_prior: float  # given those


class Family(ABC):
    """A likelihood with its training data, as a function of the indicators.

    A subclass is a dataclass (``eq=False``). Its fields are what a trace stores, and may be arrays,
    JSON values, or dataclasses of those; anything derived from the data alone is a ``cached_property``.
    A parameter that is random in the model, or a latent variable, is a field too: the trace holds its
    draws, and `given` fills one in.

    ``indicators`` is always one draw, of zeros and ones.
    """

    kind: ClassVar[str]  # names the family in stored traces
    title: ClassVar[str]  # the name of its distribution
    moves: ClassVar[str] = "subset"  # the sampler that updates its indicators
    latent: ClassVar[tuple[str, ...]] = ()  # free variables that this sampler updates with them
    row_fields: ClassVar[tuple[str, ...]] = ()  # those with a value a row, which may be tensors
    ranges: ClassVar[dict[str, tuple[float, float]]] = {}  # open bounds on the fields that may be tensors
    is_network: ClassVar[bool] = False  # its indicators are edges, [source, target]
    is_linear: ClassVar[bool] = False  # one linear predictor takes the selected columns as they are
    scores_units: ClassVar[bool] = True  # the likelihood is that of the outcomes in `units`
    kinds: ClassVar[dict[str, type["Family"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Family.kinds[cls.kind] = cls

    def given(self, values: Mapping[str, Any]) -> Self:
        """Set random parameters and latent variables. All copies share the cached properties."""
        for name in _cached_properties(type(self)):
            getattr(self, name)
        twin = copy.copy(self)
        vars(twin).update(values)
        return twin

    @property
    @abstractmethod
    def names(self) -> list:
        """The labels along each axis of the indicators."""

    @property
    @abstractmethod
    def observed(self) -> NDArray:
        """The value of the PyMC variable."""

    @property
    def dtype(self) -> str:
        return self.observed.dtype.name

    @abstractmethod
    def with_observed(self, observed: NDArray) -> Self:
        """The same family for another value of the PyMC variable, as ``pm.observe`` sets."""

    @abstractmethod
    def take(self, rows: NDArray[np.int64]) -> Self:
        """The same family on some of the units that `pointwise` scores, for a refit."""

    @property
    @abstractmethod
    def units(self) -> Units:
        """The data, as those who hold some of it out see it."""

    @property
    def only_outcome(self) -> Outcome:
        """The outcome, for the answers that need a family to have just one."""
        if not isinstance(outcome := self.units.outcome, Outcome):
            raise InputError(f"This answer needs one outcome, and a {self.title} has one for each node.")
        return outcome

    @property
    def inputs(self) -> NDArray:
        """``[unit, variable]``: the candidates as the likelihood sees them, with NaN for a missing cell."""
        return self.units.inputs.values

    @property
    def contrasts(self) -> dict[Any, str]:
        """For each variable or term of two labels, which counts as the higher: "b against a"."""
        categories = self.units.inputs.categories.items()
        return {name: f"{labels[1]} against {labels[0]}" for name, labels in categories if len(labels) == 2}

    def unpooled(self) -> Self:
        """The family itself, or, if it pools the posteriors of several, the central one alone."""
        return self

    @property
    def screens_by_outcome(self) -> bool:
        """Whether the outcome helped to choose the candidates, so that only a refit can leave a row out."""
        return False

    @abstractmethod
    def admit(self, prior: Prior) -> Prior:
        """Restrict a prior to the indicators that this likelihood allows."""

    def latent_distribution(self, field: str) -> Distribution:
        """That of one of `latent`. Its tensors are the indicators, random fields and earlier latent ones."""
        raise NotImplementedError(f"{self.title} doesn't declare its latent variable {field!r}.")

    def prior_defaults(self) -> dict[str, Any]:
        """Values for the settings that a prior on this family's indicators left open."""
        return {}

    @abstractmethod
    def logp(self, value: TensorVariable, indicators: TensorVariable, **random: TensorVariable) -> Any:
        """Declare the log likelihood in PyTensor, as a scalar, apart from the compiled score."""

    @abstractmethod
    def simulate(
        self, indicators: NDArray, X: NDArray | None, rng: np.random.Generator, fitted: bool
    ) -> NDArray:
        """Draw the PyMC variable for the rows ``X``: given the training rows if ``fitted``, else a priori."""

    def scorer(self) -> Scorer:
        """A new compiled log marginal likelihood of a subset. Families with ``moves = "subset"`` need it."""
        raise NotImplementedError(f"{self.title} has no closed-form score of a subset.")

    def log_marginal(self, indicators: NDArray) -> float:
        """The log probability of the data, where that has a closed form."""
        return self.scorer()(np.flatnonzero(indicators))

    def hyperparameters(self, values: Mapping[str, NDArray]) -> NDArray[np.float64] | None:
        """``[..., coordinate]``: what a Bayes factor must sum over, of draws of the latent variables."""
        return None

    def summable(self) -> Self | None:
        """What a Bayes factor can sum all latents out of: itself, that less a background, or none."""
        return self

    def likeliest_part(self, indicators: NDArray, values: Mapping[str, NDArray]) -> "Summand | None":
        """If it isn't `summable`: a probable value of the latents at which it is, from all draws."""
        return None

    def has_many_effects(self, values: Mapping[str, NDArray]) -> tuple[NDArray[np.bool_], float] | None:
        """Whether all variables have small effects in each draw, and the log prior odds; if they can."""
        return None

    def doubting_many(self, log_odds: float) -> Self:
        """With those odds lower by so much."""
        return self

    def screen(self, prior: SubsetPrior) -> Screened | None:
        """Find good subsets to propose whole, if there is a faster way than to call `scorer` on each."""
        return None

    @abstractmethod
    def describe(self, outcome: str) -> Description:
        """The likelihood and its data in words, for the report. ``outcome`` is what to call the outcome."""

    def indicator_columns(self, indicators: NDArray, probability: NDArray) -> dict[str, NDArray]:
        """More columns for the table of probabilities, given all draws. Each has the shape of one draw."""
        return {}

    def watched(self, indicators: NDArray, values: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """Named series ``[chain, draw]`` that must have mixed too, such as the coefficients that we report.

        It takes all draws ``[chain, draw, ...]`` of the indicators, and of the random and latent fields by
        field name. A series is NaN in the draws that leave its variable out. One of int8 is an indicator,
        such as that of a term, whose probability must reach the precision too.
        """
        return {}

    def effects(
        self,
        indicators: NDArray,
        values: Mapping[str, NDArray],
        variables: NDArray[np.int64],
        rng: np.random.Generator,
        shares: bool = True,
    ) -> dict[str, Effect]:
        """The draws of `bs.effects`, with these variables' coefficients and any ``shares``. See `watched`."""
        raise InputError(f"{self.title} has no coefficients. See bs.rules and bs.truth_table.")

    def rules(self, states: Sequence[Any], threshold: float) -> list[dict[str, Any]]:
        """Whole rules, for `rule_table`. Each has what it explains, then ``rule`` and ``probability``."""
        raise InputError(f"{self.title} has no rules.")

    def rule_table(self, states: Sequence[Any], threshold: float, by: str, outcome: Any) -> pd.DataFrame:
        """All rows of `bs.rules`, the best first, from the `State` of each distinct draw.

        The first column says what a row explains. It is None where that is the likelihood's whole outcome.
        """
        rows = self.rules(states, threshold)
        if by == "term" or outcome is not None:
            raise InputError(f"The rules of a {self.title} can't be listed by term, or for one `outcome`.")
        return best_first(pd.DataFrame(rows), "probability")

    def interactions(self, states: Sequence[Any]) -> Counter[tuple]:
        """The probability of each pair of variables that it acts together."""
        raise InputError(
            f"{self.title} has no terms that tell which variables interact. See bs.rule_sum_model."
        )

    def tabulated(self, states: Sequence[Any]) -> Any:
        """The `Tabulated` cells of some `State`s that have equal indicators."""
        raise InputError(f"{self.title} has no truth table of one outcome.")

    @abstractmethod
    def predict(self, indicators: NDArray, rows: Any) -> NDArray[np.float64]:
        """Predict new rows, as `new_rows` gives them, with one column for each of `predicted`."""

    def interval_draw(self, indicators: NDArray, rows: Any, share: float) -> NDArray | None:
        """Each new row's quantile at this share, of what a prediction's interval is about; or None."""
        return None

    def survival(self, indicators: NDArray, rows: Any, times: NDArray) -> NDArray[np.float64]:
        """``[row, time]``: the probability of no event by then."""
        raise InputError(f"`times` is for a survival outcome, and this is a {self.title} without one.")

    def forecast(self, indicators: NDArray, rows: Any, outcome: Any) -> Forecast:
        """`predict`, and the log density of what happened in those rows. This suits outcomes of classes."""
        predictions = self.predict(indicators, rows)
        return Forecast(predictions, outcome.log_density(predictions))

    @abstractmethod
    def new_rows(self, X: Any, covariates: Any = None) -> Any:
        """Match a table's columns by name and code them like the training rows."""

    def own_rows(self) -> Any:
        """`new_rows` for all training units."""
        return self.new_rows(*(units := self.units).asked(np.arange(len(units.places))))

    def related(self, X: Any, groups: Any, kinship: Any) -> tuple:
        """The further arguments of `new_rows`, from the user's groups and kinship of those rows."""
        if groups is not None or kinship is not None:
            raise InputError("This fit has no groups or kinship.")
        return ()

    @property
    @abstractmethod
    def predicted(self) -> list:
        """The labels of the columns of `predict`."""

    @abstractmethod
    def pointwise(self, indicators: NDArray) -> NDArray[np.float64]:
        """Each unit's log probability given this draw and the other units, for leave-one-out."""

    def predict_left_out(self, indicators: NDArray) -> NDArray[np.float64]:
        """`predict` for the training units, each as `pointwise` sees it. Recalibration needs it."""
        raise NotImplementedError

    def baseline(self, trained: NDArray[np.bool_], outcome: Scorable, fields: Mapping[str, Any]) -> Forecast:
        """Predict other units, which have these `row_fields`, from the ``trained`` ones with no variable."""
        return outcome.baseline(self.units.outcome.take(trained))

    def without_variables(self) -> Self | None:
        """What a baseline must fit, if `baseline` lacks a part of the model. No column is to be selected."""
        return None

    @property
    def has_factors(self) -> bool:
        """Whether an enumerated posterior is a product, whose factors `pointwise_factors` scores."""
        return False

    def pointwise_factors(self, indicators: NDArray) -> NDArray[np.float64]:
        """``[factor, unit]``: terms that add up to `pointwise`."""
        raise NotImplementedError


@dataclass(eq=False)
class Supervised(Family):
    """A family in which some columns of ``X``, and all covariates, explain one outcome. A unit is a row."""

    X: Columns
    outcome: Outcome
    covariates: Columns

    @property
    def names(self) -> list:
        return self.X.names

    @property
    def predicted(self) -> list:
        return self.outcome.predicted

    @property
    def observed(self) -> NDArray:
        return self.outcome.values

    def with_observed(self, observed: NDArray) -> Self:
        return dataclasses.replace(self, outcome=self.outcome.with_values(observed).relearned())

    def take(self, rows: NDArray[np.int64]) -> Self:
        return dataclasses.replace(
            self,
            X=self.X.take(rows).relearned(),
            outcome=self.outcome.take(rows).relearned(),
            covariates=self.covariates.take(rows).relearned(),
        )

    def without_variables(self) -> Self | None:
        return self._narrowed() if self.adjusted else None

    def _narrowed(self) -> Self:
        """One column is left, so that the indicators have a shape."""
        return dataclasses.replace(self, X=self.X.select([0]))

    @property
    def adjusted(self) -> list[str]:
        """What is fitted beside the variables, in words."""
        return ["the covariates"] * bool(self.covariates.names)

    @property
    def units(self) -> Units:
        return Units("row", self.X.rows, np.arange(len(self.X.rows)), self.outcome, self.X, self.covariates)

    @property
    def candidates(self) -> NDArray[np.bool_]:
        """Which columns may be selected."""
        return ~self.X.constant

    @cached_property
    def mimic_depth(self) -> NDArray[np.bool_]:
        """The weak genes that could stand in for a sequencing depth that follows the outcome."""
        logged = self.X.preparation is not None and self.X.preparation.log_offset is not None
        if self.X.library is None or (self.is_linear and not logged):
            return np.zeros(len(self.names), bool)
        return self.X.mimic_depth(self.outcome.strata)

    @cached_property
    def filtered(self) -> NDArray[np.bool_]:
        """The genes that are selected only if they are forced."""
        return self.X.rare | self.mimic_depth

    @property
    def screens_by_outcome(self) -> bool:
        return bool(self.mimic_depth.any())

    @property
    def depth_caution(self) -> str:
        count = self.mimic_depth.sum()
        return bool(count) * (
            f"Sequencing depth differed with the outcome, so {count:,} genes with under {LEAST_READS} reads "
            "a sample and no clear difference in their means were no candidates."
        )

    def admit(self, prior: Prior) -> Prior:
        forced = prior.start().astype(bool)
        return prior.among(self.candidates & (forced | ~self.filtered), self.names)

    def describe(self, outcome: str) -> Description:
        count, variables = len(self.X.rows), len(self.names)
        return Description(
            self.title,
            count,
            data=(
                f"We modelled {outcome} in {count:,} samples ({self.outcome.describe()}), with "
                f"{variables:,} variable{'s' * (variables != 1)}. {self.depth_caution}"
            ).strip(),
            methods=(f"The likelihood was {self.title}.",),
            covariates=tuple(self.covariates.names),
            baseline=alone(self.adjusted),
        )

    def new_rows(self, X: Any, covariates: Any = None) -> Any:
        """Return the values of the variables and of the covariates, which by default are columns of ``X``."""
        values = self.X.match(X)
        if not self.covariates.names:
            return values, np.empty((values.shape[0], 0))
        return values, self.covariates.match(X if covariates is None else covariates)


def best_first(table: pd.DataFrame, rank: str) -> pd.DataFrame:
    """Sort rules by a column, within what each explains. Sums of shares may have rounded to above 1."""
    chances = table.columns.intersection(["probability", rank])
    table[chances] = table[chances].clip(upper=1.0)
    return table.iloc[np.lexsort((-table[rank], pd.factorize(table.iloc[:, 0])[0]))]


@cache
def _cached_properties(cls: type) -> list[str]:
    return [name for name in dir(cls) if isinstance(getattr(cls, name), cached_property)]
