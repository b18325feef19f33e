"""How good predictions are, beside those of a baseline that knows no variable."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.special import stdtrit

from bayesieve.data.errors import InputError
from bayesieve.data.inputs import _paired
from bayesieve.diagnostics.answers.inclusion import forced_in_words
from bayesieve.diagnostics.answers.predict import forecast, new_rows, offset_fields
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.core.description import Description
from bayesieve.models.outcomes.scores import Forecast, Scorable

ROWS = ["model", "baseline", "error", "gain", "gain_error"]
FAR_WORSE = 1.5  # times the baseline's RMSE, which is over twice its squared error


def score_table(
    outcome: Scorable, model: Forecast, baseline: Forecast, groups: NDArray[np.int64] | None = None
) -> pd.DataFrame:
    """A column for each score. The rows are those of `CrossValidation.scores`.

    The errors take the ``groups`` of units, or else the units, to be independent.
    """
    numbers = np.arange(len(outcome)) if groups is None else groups

    def error(influence: NDArray) -> float:
        sums = np.bincount(numbers, influence)
        return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1))) if len(sums) > 1 else np.inf

    columns, trivial = {}, outcome.scores(baseline)
    for name, score in outcome.scores(model).items():
        gain = (score.value - trivial[name].value) * (1 if score.higher_is_better else -1)
        difference = score.influence - trivial[name].influence
        columns[name] = [score.value, trivial[name].value, error(score.influence), gain, error(difference)]
    return pd.DataFrame(columns, index=ROWS)


def errors_in_interval(independent: int) -> float:
    """How many standard errors a 95% interval reaches on each side."""
    return float(stdtrit(independent - 1, 0.975))


def score_name(column: str) -> str:
    """As a sentence has it."""
    return "RMSE" if column == "rmse" else column.replace("_", " ")


def worse_scores(scores: pd.DataFrame, independent: int) -> list[str]:
    """The columns of a `score_table` in which the model is clearly behind the baseline.

    A few wild predictions widen the error of an RMSE as much as they raise it, so its size counts too.
    """
    is_worse = scores.loc["gain"] < -errors_in_interval(independent) * scores.loc["gain_error"]
    is_worse |= (scores.columns == "rmse") & (scores.loc["model"] > FAR_WORSE * scores.loc["baseline"])
    return scores.columns[is_worse].tolist()


def beyond_baseline(fit: Fit) -> list[str]:
    """What a fit is given and its baseline lacks, in words."""
    forced = forced_in_words(fit)
    return [forced] * bool(forced) + ["the random offset"] * ("offset" in fit.record.random)


def remarks(fit: Fit, scores: pd.DataFrame, independent: int) -> tuple[str, ...]:
    """What must be said wherever a `score_table` is printed."""
    said = []
    if not fit.is_network and (baseline := fit.family.describe("").baseline) != Description.baseline:
        said.append(f"The baseline predicts from {baseline}.")
    if helps := beyond_baseline(fit):
        said.append(f"The gain includes that from {' and '.join(helps)}.")
    if worse := worse_scores(scores, independent):
        said.append(f"The model is worse than the baseline in {' and '.join(map(score_name, worse))}.")
    return tuple(said)


def score_predictions(
    trace: xr.DataTree,
    X: Any,
    y: Any,
    var_name: str | None = None,
    offset: Any = None,
    kinship: Any = None,
    null: xr.DataTree | None = None,
    **more: Any,
) -> pd.DataFrame:
    """Score a fit's predictions for new rows. Those without an outcome are left out.

    ``more`` holds any other columns of the outcome, such as ``event``. ``kinship`` is paired by position.
    The baseline is the fit ``null``, or else knows only the training rows' outcomes and a fixed offset.
    """
    fit = Fit(trace, var_name)
    trained = fit.family.only_outcome
    index = X.index if isinstance(X, pd.DataFrame) else None
    parts = {"y": y, **more}
    table = pd.DataFrame({key: np.ravel(_paired(part, index, len(X), key)) for key, part in parts.items()})
    if not (known := table.notna().all(axis=1).to_numpy()).any():
        raise InputError("The outcome is missing in every row.")
    outcome = trained.like(**table[known].infer_objects().to_dict("series"))
    offset = offset if np.ndim(offset) == 0 else np.asarray(_paired(offset, index, len(X), "offset"))[known]
    kinship = None if kinship is None else np.asarray(kinship)[known]
    rows = new_rows(fit, X[known], kinship=kinship)
    fields, everyone = offset_fields(fit, X[known], offset), np.ones(len(trained), bool)
    if null is None:
        baseline = fit.family.baseline(everyone, outcome, fields(0))
    else:
        baseline = forecast(other := Fit(null), new_rows(other, X[known], kinship=kinship), outcome, fields)
    return score_table(outcome, forecast(fit, rows, outcome, fields), baseline)
