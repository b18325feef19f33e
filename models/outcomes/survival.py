"""Times to an event, under proportional hazards with a flexible baseline."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError
from bayesieve.kernels.concordance import concordant_pairs
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.kernels.vectors.algebra import add_multiple, add_up, clear, set_exponential
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.models.outcomes import misfit, views
from bayesieve.models.outcomes.outcome import Outcome, Words, finite_numbers, refuse_rows
from bayesieve.models.outcomes.scores import Forecast, Score

MOST_SEGMENTS = 10
EVENTS_IN_SEGMENT = 10  # at least, where there are that many
# The prior spread of the log hazard's change over a segment: its own, and its share of that over all the time
STEP_SPREAD, WHOLE_SPREAD = 0.75, 4.0
SHARES = np.arange(1, 20) / 20  # where knots stand: in the events, the entries and exits, and the time


@kernel
def _survival_rows(pointer: Any, _: NDArray) -> float:
    rows, (event, interval, exposure, layout, log_hazard, cumulative) = pointer[0]
    has_changed = False
    for place in range(len(layout)):
        level = layout[place, -1]
        for step, size in enumerate(rows.parameters):
            level += layout[place, step] * size
        has_changed, log_hazard[place] = has_changed or level != log_hazard[place], level
    if has_changed:
        clear(cumulative)
        for place, level in enumerate(log_hazard):
            add_multiple(cumulative, math.exp(level), exposure[place])
    expected = rows.curvature[0, 0]
    set_exponential(expected, rows.predictor[0])
    expected[len(event) :] = 0.0
    for row in range(len(event)):
        expected[row] *= cumulative[row]
        rows.terms[row] = event[row] * (rows.predictor[0, row] + log_hazard[interval[row]]) - expected[row]
        rows.gradient[0, row] = event[row] - expected[row]
    return add_up(rows.terms)


@dataclass(eq=False)
class Survival(Outcome):
    """The hazard is ``rate * exp(predictor + level)``. The level is a random walk between bends.

    It is taken as constant within short intervals. Long ones would let a variable that goes with the time at
    risk, such as age at entry, stand in for the slope within them.

    The PyMC variable holds the times. A row is at risk from its entry to its time, when it has the event or
    is censored. Tied events show that times were rounded, so each is placed half a step earlier, much as in
    Efron's method. If one falls on its row's entry, every row enters a step earlier.
    """

    kind: ClassVar[str] = "survival"
    words: ClassVar[Words] = Words(
        "Survival regression",
        "Hazards were proportional, over a baseline whose log was linear between quantiles of the event "
        "times. Tied events were placed at the middle of their step of time.",
        "A coefficient is the log hazard ratio for one more unit of the variable.",
        remedy="Read a hazard ratio as an average over time, and compare it with the curves.",
    )
    learned: ClassVar[tuple[str, ...]] = ("bends", "knots", "rate", "step", "lead")
    columns: ClassVar[tuple[str, ...]] = ("event", "entry")
    absorbs_intercept: ClassVar[bool] = True

    time: NDArray[np.float64]
    event: NDArray[np.float64]
    entry: NDArray[np.float64]
    bends: Any = None  # the ends of the segments within which the level is linear
    knots: Any = None  # where one interval ends, and the next begins
    rate: Any = None  # events for each unit of time at risk
    step: Any = 0.0  # the usual gap between the times of events, if some are tied
    lead: Any = 0.0  # the shortest time at risk, if some event has none

    def __post_init__(self) -> None:
        if self.knots is None:
            ends = self.time[self.event > 0]
            if not len(ends):
                raise InputError("There are no events: every row is censored, so nothing can be learned.")
            count = int(np.clip(len(ends) // EVENTS_IN_SEGMENT, 1, MOST_SEGMENTS))
            first, last = self.entry.min(), self.time.max()
            self.bends = np.unique([first, *np.quantile(ends, np.arange(1, count) / count), last]).tolist()
            marks = ends, np.append(self.time, self.entry[self.entry > first]), [first, last]
            knots = np.unique([np.quantile(each, SHARES) for each in marks])
            self.knots = knots[(knots > first) & (knots < last)].tolist()
            self.rate = len(ends) / float((self.time - self.entry).sum())
            spans, gaps = self.time - self.entry, np.diff(np.unique(ends))
            self.step = float(np.median(gaps)) if 0 < len(gaps) < len(ends) - 1 else 0.0
            self.lead = float(spans[spans > 0].min()) if (spans[self.event > 0] == 0).any() else 0.0

    @classmethod
    def of(cls, y: Any, event: Any = None, entry: Any = None) -> Self:
        """Without ``event``, no row is censored."""
        time, event, entry = _checked(y, event, entry)
        if not (time > entry).any():
            raise InputError("No row was at risk for any time: each ends when it enters.")
        if np.ptp(time) == 0 and event.all():
            raise InputError(f"The outcome is constant: every row has its event at {time[0]:g}.")
        return cls(time, event, entry)

    @classmethod
    def blank(cls, rows: int, classes: Sequence | int) -> Self:
        return cls(np.ones(rows), np.ones(rows), np.zeros(rows))

    def with_values(self, values: NDArray) -> Self:
        raise InputError(
            "The times set a survival model's baseline, so give them as `observed`, with `event`."
        )

    def like(self, y: Any, event: Any = None, entry: Any = None, **_: Any) -> Self:
        if event is None and not self.event.all():
            raise InputError("To score survival times, give each row's event too.")
        return replace(self, **dict(zip(("time", "event", "entry"), _checked(y, event, entry), strict=True)))

    def for_new_rows(self) -> Self:
        return replace(self, entry=np.zeros(1))

    def describe(self) -> str:
        return f"{int(self.event.sum()):,} with the event and {int((1 - self.event).sum()):,} censored"

    @property
    def parameter_prior(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        shares = np.diff(self.bends) / np.ptp(self.bends)
        return np.zeros(len(shares)), np.hypot(STEP_SPREAD, WHOLE_SPREAD * shares)

    @property
    def _layout(self) -> NDArray[np.float64]:
        """``[interval, step]``: what takes the steps to the levels."""
        bounds, count = np.array([self.bends[0], *self.knots, self.bends[-1]]), len(self.bends) - 1
        passed = ((bounds[:-1] + bounds[1:])[:, None] / 2 - self.bends[:-1]) / np.diff(self.bends)
        return passed.clip(0, 1) - (count - 0.5 - np.arange(count)) / count

    def _exposure(self, entry: Any, time: Any, library: Any = np) -> Any:
        """``[interval, row]``: the time at risk."""
        bounds, start = np.array([-np.inf, *self.knots, np.inf])[:, None], entry - self.lead
        return library.maximum(library.minimum(time, bounds[1:]) - library.maximum(start, bounds[:-1]), 0)

    def _end(self, time: Any, library: Any = np) -> Any:
        return time - self.event * library.minimum(self.step, time - self.entry + self.lead) / 2

    def _hazards(self, parameters: NDArray) -> NDArray[np.float64]:
        return self.rate * np.exp(parameters @ self._layout.T)

    def kernel(self) -> tuple[Callable, tuple]:
        exposure = aligned_zeros(len(self.knots) + 1, len(self))
        exposure[:, : len(self)] = self._exposure(self.entry, self._end(self.time))
        layout = np.pad(self._layout, ((0, 0), (0, 1)), constant_values=math.log(self.rate))
        interval, work = (
            np.searchsorted(self.knots, self._end(self.time)),
            (np.full(len(layout), np.nan), aligned_zeros(len(self))),
        )
        return _survival_rows, (np.array(self.event), interval, exposure, layout, *work)

    def logp(self, value: TensorVariable, predictor: TensorVariable, parameters: TensorVariable) -> Any:
        log_hazard = math.log(self.rate) + (self._layout * parameters).sum(axis=1)
        end = self._end(value, pt)
        at_end = log_hazard[(end > np.reshape(self.knots, (-1, 1))).sum(axis=0)]
        cumulative = pt.exp(log_hazard) @ self._exposure(self.entry, end, pt)
        return self.event * (predictor[0] + at_end) - pt.exp(predictor[0]) * cumulative

    def quantile(self, share: Any, predictor: NDArray, parameters: NDArray) -> NDArray:
        """The time of the event, uncensored, of a row that lasts until its entry."""
        hazards, bounds = self._hazards(parameters), np.array([-self.lead, *self.knots])
        needed = hazards @ self._exposure(0, self.entry - self.lead) - np.log1p(-share) * np.exp(
            -predictor[0]
        )
        reached = hazards @ self._exposure(0, bounds)
        last = np.searchsorted(reached, needed, side="right") - 1
        return np.maximum(bounds[last] + (needed - reached[last]) / hazards[last], self.entry)

    @property
    def predicted(self) -> list:
        return ["risk"]

    def predict(self, predictor: NDArray, parameters: NDArray) -> NDArray[np.float64]:
        """The hazard over the baseline's."""
        return np.exp(predictor.T)

    def interval_draw(self, share: float, predictor: NDArray, parameters: NDArray) -> NDArray:
        return np.exp(predictor[0])

    def survival(self, times: NDArray, predictor: NDArray, parameters: NDArray) -> NDArray[np.float64]:
        return np.exp(-np.exp(predictor.T) * (self._hazards(parameters) @ self._exposure(0, times)))

    def named(self, parameters: NDArray, intercept: NDArray) -> dict[str, tuple[NDArray, dict]]:
        """Of a row whose variables and covariates are all zero, by the start of each interval."""
        return {
            "log_baseline_hazard": (
                np.log(self._hazards(parameters)) + intercept,
                {"interval": [0.0, *self.knots]},
            )
        }

    def rising(self, name: str) -> str:
        return "an earlier event"

    def ratio_name(self) -> str:
        return "hazard_ratio"

    def skill(self, points: NDArray, y: Any, **more: Any) -> float:
        """The concordance."""
        return self.like(y, **more).scores(Forecast(points[:, None], points))["concordance"].value

    def replicate(self, values: NDArray, rng: np.random.Generator) -> Self:
        ends = misfit.censoring_times(self.entry, self.time, self.event, rng)
        return replace(self, time=np.minimum(values, ends), event=(values <= ends).astype(float))

    def misfit(self, predictions: NDArray) -> dict[str, float]:
        return misfit.of_times(self.entry, self.time, self.event, predictions[:, 0])

    def trends(self, name: str) -> list[views.Trend]:
        """Each row's event less those expected of it, which is its martingale residual."""
        times, hazards = views.hazard_steps(self.entry, self.time, self.event)
        total = np.r_[0, hazards.cumsum()]
        began = np.searchsorted(times, views.just_before(self.entry, self.time), side="right")
        expected = total[np.searchsorted(times, self.time, side="right")] - total[began]
        return [views.Trend(self.event - expected, "higher with earlier events", "higher with later events")]

    def against(self, variable: views.Measured, name: str) -> views.View:
        groups, cut = variable, f"{np.median(variable.values):.3g}"
        if not variable.levels:
            groups = views.quantile_groups(variable.values, [f"\N{LESS-THAN OR EQUAL TO} {cut}", f"> {cut}"])
        view = views.survival_curves(self.entry, self.time, self.event, groups, name)
        caption = view.caption + " A continuous variable is split at its median." * (not variable.levels)
        return view._replace(title=variable.name, caption=caption)

    def calibration(self, predictions: NDArray, name: str, curves: views.Curves | None = None) -> views.View:
        groups = views.quantile_groups(predictions[:, 0], ["low risk", "middle risk", "high risk"])
        view = views.survival_curves(self.entry, self.time, self.event, groups, name, curves)
        layers = [
            layer._replace(series=(0, 2, 1)[layer.series]) for layer in view.layers
        ]  # high risk is orange
        return view._replace(
            layers=layers, caption=f"Samples are split into thirds by their predicted risk. {view.caption}"
        )

    @property
    def strata(self) -> NDArray[np.int64]:
        return self.event.astype(np.int64)

    @property
    def fingerprint(self) -> bytes:
        return b"survival" + np.array([self.time, self.event, self.entry]).tobytes()

    def null_forecast(self, trained: Self, trained_shift: Any, shift: Any) -> Forecast:
        """Its risks are the offset's alone, so that the folds' differences don't pass for a ranking."""
        risks = np.exp(shift + np.zeros(len(self)))[:, None]
        return super().null_forecast(trained, trained_shift, shift)._replace(predictions=risks)

    def scores(self, forecast: Forecast) -> dict[str, Score]:
        """Harrell's concordance. Each pair counts for both of its rows, so each row moves it twice as far."""
        pairs = concordant_pairs(self.entry, self.time, self.event > 0, forecast.predictions[:, 0])
        concordance = Score.ratio(*pairs, True)
        return {
            "concordance": concordance._replace(influence=2 * concordance.influence),
            "log_loss": Score.ratio(-forecast.log_density, 1.0, False),
        }


def _checked(y: Any, event: Any, entry: Any) -> tuple[NDArray, NDArray, NDArray]:
    time = finite_numbers(y, "time")
    refuse_rows(time < 0, y, "A time can't be negative")
    happened = np.ones(len(time))
    if event is not None:
        flags = pd.Series(event if isinstance(event, pd.Series) else np.ravel(event))
        refuse_rows(
            ~flags.isin([0, 1]).to_numpy(), flags, "The event must be 1 or True, or 0 or False if censored"
        )
        happened = flags.to_numpy(np.float64, copy=True)
    began = np.zeros(len(time))
    if entry is not None:
        began = finite_numbers(entry, "entry")
        refuse_rows(began < 0, entry, "An entry can't be negative")
        refuse_rows(began > time, entry, "A row's entry can't be after its exit")
    return time, happened, began
