"""How good predictions are, beside those of a baseline that knows no variable."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.data.inputs import _paired
from bayesieve.diagnostics.answers.predict import forecast, new_rows, offset_fields
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.outcomes.scores import Forecast, Scorable

ROWS = ["model", "baseline", "error", "gain", "gain_error"]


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


def score_predictions(
    trace: xr.DataTree,
    X: Any,
    y: Any,
    var_name: str | None = None,
    offset: Any = None,
    kinship: Any = None,
    **more: Any,
) -> pd.DataFrame:
    """Score a fit's predictions for new rows. Those without an outcome are left out.

    ``more`` holds any other columns of the outcome, such as ``event``. ``kinship`` is paired by position.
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
    rows = new_rows(fit, X[known], kinship=None if kinship is None else np.asarray(kinship)[known])
    fields, everyone = offset_fields(fit, X[known], offset), np.ones(len(trained), bool)
    baseline = fit.family.baseline(everyone, outcome, fields(0))
    return score_table(outcome, forecast(fit, rows, outcome, fields), baseline)
