"""The protocol of an outcome: one value a row, and its likelihood given a linear predictor."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.optimize import minimize

from bayesieve.data.errors import InputError
from bayesieve.kernels.rows import EXACT, Rows, new_rows
from bayesieve.kernels.runtime.scorer import Scorer
from bayesieve.models.outcomes import misfit, views
from bayesieve.models.outcomes.scores import Forecast, Scorable, Score

STRATA = 5  # quantiles of a number, over which folds are balanced
PILE = 0.1  # of the measurements: so many at the lowest value are a floor
BLUR_STEP, LEAST_BLUR_STEP, BLUR_REACH = 1.2, 0.05, 5.5  # in standard deviations


class Words(NamedTuple):
    """How a report speaks of a kind of outcome. ``{y}`` stands for its name."""

    model: str
    likelihood: str  # a sentence for the methods
    coefficients: str  # a sentence that says what one means
    references: tuple[str, ...] = ()
    remedy: str = ""  # a sentence on what to try if the predictive check fails


class Compiled(NamedTuple):
    """An outcome's kernel with the arrays that it works on. Each thread needs its own."""

    scorer: Scorer
    rows: Rows

    def at(self, predictor: NDArray, parameters: NDArray) -> Rows:
        """Evaluate every row at a predictor ``[equation, row]``."""
        self.rows.predictor[:, : predictor.shape[1]], self.rows.parameters[:] = predictor, parameters
        self.scorer([EXACT])
        return self.rows


@dataclass(eq=False)
class Outcome(Scorable):
    """A subclass is a dataclass (``eq=False``), whose first field holds the values.

    Its other arrays hold one entry a row too, apart from those in ``learned``: settings that
    ``__post_init__`` takes from the training rows where they are None, such as a typical size.

    A row's likelihood depends on a linear predictor, and on the outcome's own ``parameters``. Those are
    unbounded, and independent normals a priori.
    """

    kind: ClassVar[str]  # the name that `family=` takes, and that stored traces hold
    words: ClassVar[Words]
    dtype: ClassVar[str] = "float64"  # of the PyMC variable
    learned: ClassVar[tuple[str, ...]] = ()
    columns: ClassVar[tuple[str, ...]] = ()  # the further arguments of `of`, with a value a row
    has_interval: ClassVar[bool] = True  # of its predictions
    absorbs_intercept: ClassVar[bool] = False  # into the parameters that `named` gives
    scaled: ClassVar[bool] = False  # the first parameter is a log scale, in which coefficients are measured
    gaussian: ClassVar[bool] = False  # the log likelihood is quadratic in the predictor
    separable: ClassVar[bool] = (
        False  # a perfect fit may grow without end, and its parameters are log lengths
    )
    shares_c: ClassVar[bool] = False  # a c that is given holds for the intercept and the covariates too
    fixed_spread: ClassVar[float] = 10.0  # the prior sd of the intercept, and of a standardised covariate
    kinds: ClassVar[dict[str, type["Outcome"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Outcome.kinds[cls.kind] = cls

    @classmethod
    @abstractmethod
    def of(cls, y: Any) -> Self:
        """Check the user's values, which have no gaps."""

    @classmethod
    def blank(cls, rows: int, classes: Sequence | int) -> Self:
        """What stands in for the values of a variable that isn't observed."""
        return cls(np.zeros(rows, cls.dtype))  # type: ignore[call-arg]

    @abstractmethod
    def describe(self) -> str:
        """The values in a phrase, such as "counts from 0 to 12"."""

    @property
    def values(self) -> NDArray:
        """The value of the PyMC variable."""
        return getattr(self, dataclasses.fields(self)[0].name)

    def with_values(self, values: NDArray) -> Self:
        """The same outcome for another value of the PyMC variable."""
        return dataclasses.replace(self, **{dataclasses.fields(self)[0].name: self.checked(values)})

    def like(self, y: Any, **more: Any) -> Self:
        """The user's values for other rows, coded like these."""
        return self.with_values(y)

    @classmethod
    def checked(cls, y: Any) -> NDArray:
        """Refuse values that this kind of outcome can't take."""
        return finite_numbers(y, "outcome")

    def __len__(self) -> int:
        return len(self.values)

    def take(self, units: NDArray) -> Self:
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        fields = {field.name for field in dataclasses.fields(self)} - set(self.learned)
        return dataclasses.replace(self, **{name: arrays[name][units] for name in fields & set(arrays)})

    def for_new_rows(self) -> Self:
        """Without what `simulate` takes from the training rows."""
        return self

    def relearned(self) -> Self:
        """With the settings of these rows alone, for a refit."""
        return dataclasses.replace(self, **dict.fromkeys(self.learned))

    def coded_like(self, trained: Self) -> Self:
        """With the settings of the training rows."""
        return dataclasses.replace(self, **{name: getattr(trained, name) for name in self.learned})

    # The likelihood

    @property
    def equations(self) -> int:
        """How many linear predictors a row has."""
        return 1

    @property
    def precision(self) -> NDArray[np.float64]:
        """``[equation, equation]``: that of a coefficient a priori, at c = 1 and a unit of 1."""
        return np.eye(self.equations)

    @property
    def unit(self) -> float:
        """The size of the noise on the predictor's scale, which the variables' prior is measured in."""
        return 1.0

    @property
    def is_sign(self) -> bool:
        """Whether a row is the sign of its predictor plus normal noise, whose variance is 1 / `precision`."""
        return False

    @property
    def offset_factor(self) -> float:
        """What an offset is multiplied by to join the predictor."""
        return 1.0

    @property
    def centre(self) -> float:
        """A predictor that roughly suits the average row."""
        return 0.0

    def rough_fit(self, shift: Any) -> Any:
        """Where the search for the predictor less this offset begins: one number, or one a row."""
        return self.centre - np.mean(shift)

    @property
    def parameter_prior(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The means and standard deviations of the parameters. An infinite one is flat."""
        return np.zeros(0), np.zeros(0)

    @property
    def rough_parameters(self) -> NDArray[np.float64]:
        """Where the search for the best ones begins."""
        return self.parameter_prior[0]

    @abstractmethod
    def kernel(self) -> tuple[Callable, tuple]:
        """A kernel as for `Scorer`, and its data. It finds ``pointer[0] = (rows, data)``; see `Rows`."""

    @abstractmethod
    def logp(self, value: TensorVariable, predictor: TensorVariable, parameters: TensorVariable) -> Any:
        """Declare each row's log likelihood in PyTensor, apart from the kernel."""

    @abstractmethod
    def quantile(self, share: Any, predictor: NDArray, parameters: NDArray) -> NDArray:
        """The value below which each row has this share of its probability."""

    def compiled(self) -> Compiled:
        """A new copy of the kernel's working arrays."""
        (kernel, data), rows = self.kernel(), new_rows(len(self), self.equations, self.parameter_prior[0])
        return Compiled(Scorer(kernel, (rows, data)), rows)

    def log_likelihoods(self, predictor: NDArray, parameters: NDArray) -> NDArray[np.float64]:
        """Each row's."""
        return self.compiled().at(predictor, parameters).terms[: len(self)]

    def forecast(self, predictor: NDArray, parameters: NDArray) -> Forecast:
        """`predict` and `log_likelihoods`."""
        return Forecast(self.predict(predictor, parameters), self.log_likelihoods(predictor, parameters))

    def simulate(self, predictor: NDArray, parameters: NDArray, rng: np.random.Generator) -> NDArray:
        """Draw the PyMC variable."""
        return self.quantile(rng.random(predictor.shape[1]), predictor, parameters)

    def noise_size(self, parameters: Any) -> Any:
        """The `unit` at these parameters, ``[..., parameter]``."""
        return self.unit * (np.exp(parameters[..., 0]) if self.scaled else 1.0)

    def blurred(self, predictor: NDArray, spread: NDArray, parameters: NDArray) -> tuple[NDArray, NDArray]:
        """Sum over normal noise in each row's predictor: the weights of some nodes, and all rows at each.

        It is the trapezoid rule, whose error at steps of the integrand's width is under 1e-4.
        """
        ratio = spread.max() / self.noise_size(parameters)
        step = max(BLUR_STEP / np.hypot(1, ratio), LEAST_BLUR_STEP)
        nodes = step * np.arange(-(BLUR_REACH // step), BLUR_REACH // step + 1)
        weights = np.exp(-(nodes**2) / 2)
        return weights / weights.sum(), (predictor[:, None] + np.outer(nodes, spread)).reshape(1, -1)

    def null_fit(self, shift: Any = 0.0) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The most probable intercepts ``[equation, 1]`` and parameters, with no variable but this offset."""
        compiled, (mean, spread), count = self.compiled(), self.parameter_prior, self.equations
        centre, unit = self.centre - np.mean(shift), np.exp(mean[0]) if self.scaled else 1.0

        def split(point: NDArray) -> tuple[NDArray, NDArray]:
            return centre + unit * point[:count, None], mean + point[count:]

        def loss(point: NDArray) -> float:
            intercepts, parameters = split(point)
            terms = compiled.at(intercepts.repeat(len(self), axis=1) + shift, parameters).terms
            return (((point / [*[self.fixed_spread] * count, *spread]) ** 2).sum() / 2 - terms.sum()) / len(
                self
            )

        start = np.concatenate([np.zeros(count), self.rough_parameters - mean])
        return split(minimize(loss, start, method="L-BFGS-B").x)

    # The answers

    @property
    def predicted(self) -> list:
        """The labels of the columns of `predict`."""
        return ["mean"]

    @abstractmethod
    def predict(self, predictor: NDArray, parameters: NDArray) -> NDArray[np.float64]:
        """``[row, column]``, which is averaged over the draws."""

    def interval_draw(self, share: float, predictor: NDArray, parameters: NDArray) -> NDArray:
        """Each row's value of what a prediction's interval is about."""
        return self.quantile(share, predictor, parameters)

    def survival(self, times: NDArray, predictor: NDArray, parameters: NDArray) -> NDArray[np.float64]:
        """``[row, time]``: the probability of no event by then."""
        raise InputError(f"`times` is for a survival outcome, and this one is {self.kind}.")

    def named(self, parameters: NDArray, intercept: NDArray) -> dict[str, tuple[NDArray, dict]]:
        """Draws ``[..., parameter]`` by the names that users know, with any last axis and its labels."""
        return {}

    def reported(self) -> tuple[list | None, NDArray[np.float64]]:
        """The labels of the coefficients that we report, and the matrix ``[equation, label]`` to get them."""
        return None, np.ones((1, 1))

    def rising(self, name: str) -> str:
        """What a positive coefficient points to, if the outcome is called this. It may be empty."""
        return f"a higher {name}"

    def ratio_name(self) -> str | None:
        """What the exponential of a coefficient is called, if it has a name."""
        return None

    @property
    def labels(self) -> list:
        """The values that a row may take, if they are classes."""
        return []

    def for_file(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """The result of `bs.predict`, with the columns that a file of predictions has."""
        return predictions

    def point(self, predictions: NDArray) -> NDArray[np.float64]:
        """One number for each row, as a regressor predicts."""
        return predictions[:, 0]

    def skill(self, points: NDArray, y: Any, **more: Any) -> float:
        """How well those suit the user's values, where 1 is best: R squared."""
        values = finite_numbers(y, "outcome")
        left, total = np.mean((values - points) ** 2), values.var()
        return float(1 - left / total if total else left == 0)

    # Checks and plots

    @property
    def remedy(self) -> str:
        """What to try if the predictive check fails. A log is offered only for numbers that have one."""
        if self.labels or self.columns:
            return self.words.remedy
        lowest = self.values.min()
        if self.values.dtype.kind == "f" and (share := np.mean(self.values == lowest)) >= PILE:
            return (
                f"{share:.0%} of the values are {lowest:g}, which no other scale would spread out. Try two "
                f"fits: a probit of whether a value is above {lowest:g}, and a regression of those that are."
            )
        log = " The values are all positive, so their log may suit better." * bool(lowest > 0)
        return self.words.remedy + log * self.scaled

    def replicate(self, values: NDArray, rng: np.random.Generator) -> Self:
        """Values from `simulate`, as they would have been observed."""
        return dataclasses.replace(self, **{dataclasses.fields(self)[0].name: values})

    def misfit(self, predictions: NDArray) -> dict[str, float]:
        """The ways in which one draw's predictions miss these values, by name. Larger is worse."""
        return misfit.of_numbers(self.values, predictions[:, 0])

    def trends(self, name: str) -> list[views.Trend]:
        """The outcome as plain numbers, for correlations."""
        return [views.Trend(self.values, f"rises with {name}", f"falls with {name}")]

    def against(self, variable: views.Measured, name: str) -> views.View:
        """These values, which are called ``name``, beside those of a variable."""
        return (views.strips if variable.levels else views.scatter)(
            variable, views.Measured(name, self.values)
        )

    def calibration(self, predictions: NDArray, name: str, curves: views.Curves | None = None) -> views.View:
        """These values beside their predictions."""
        view = views.scatter(
            views.Measured(f"Predicted {name}", predictions[:, 0]),
            views.Measured(f"Observed {name}", self.values),
        )
        caption = f"{view.caption} If the predictions are right on average, those follow the line."
        return view._replace(diagonal=True, caption=caption)

    # Scoring

    @property
    def strata(self) -> NDArray[np.int64]:
        return np.searchsorted(np.quantile(self.values, np.arange(1, STRATA) / STRATA), self.values)

    @property
    def fingerprint(self) -> bytes:
        """The type tells a density from a probability."""
        return self.dtype.encode() + np.asarray(self.values, np.float64).tobytes()

    @property
    def scored_as(self) -> str:
        """What its log loss is of. Scores of different things can't be compared."""
        if self.labels or self.dtype != "float64":
            return f"probabilities of {'classes' if self.labels else 'counts'}"
        return f"densities of {'censored times' if self.columns else 'measurements'}"

    def baseline(self, trained: Self) -> Forecast:
        return self.null_forecast(trained, 0.0, 0.0)

    def null_forecast(self, trained: Self, trained_shift: Any, shift: Any) -> Forecast:
        """By the `null_fit` of the training rows, given their offset and that of these."""
        trained = trained.relearned()
        intercepts, parameters = trained.null_fit(trained_shift)
        return self.coded_like(trained).forecast(intercepts.repeat(len(self), axis=1) + shift, parameters)

    def scores(self, forecast: Forecast) -> dict[str, Score]:
        squared = Score.ratio((forecast.predictions[:, 0] - self.values) ** 2, 1.0, False)
        root = squared.value**0.5
        return {
            "rmse": Score(root, squared.influence / (2 * root or 1), False),
            "log_loss": Score.ratio(-forecast.log_density, 1.0, False),
        }


def finite_numbers(values: Any, role: str) -> NDArray[np.float64]:
    """One finite number a row."""
    given = pd.Series(values if isinstance(values, pd.Series) else np.ravel(values))
    if given.dtype.kind in "cmM":
        raise InputError(f"The {role} holds {given.dtype} values. Make them plain numbers, such as days.")
    numbers = pd.to_numeric(given, errors="coerce").to_numpy(np.float64, na_value=np.nan, copy=True)
    refuse_rows(~np.isfinite(numbers), given, f"The {role} must be a finite number")
    return numbers


def refuse_rows(wrong: NDArray[np.bool_], given: Any, demand: str) -> None:
    """Name the first row that breaks a rule, by its label if ``given`` has an index."""
    if wrong.any():
        row = pd.Series(given).iloc[[int(wrong.argmax())]]
        others = f", as do {wrong.sum() - 1:,} more" if wrong.sum() > 1 else ""
        raise InputError(f"{demand}, but row {row.index.tolist()[0]!r} has {row.tolist()[0]!r}{others}.")


def refuse_constant(values: NDArray) -> None:
    """Refuse an outcome that leaves nothing to explain."""
    if np.ptp(values) <= 8 * np.finfo(float).eps * np.abs(values).max():
        raise InputError(f"The outcome is constant: every row has {values[0]:g}, so nothing can explain it.")
