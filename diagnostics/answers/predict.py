"""Predictions for new rows, averaged over the posterior."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesieve.data.inputs import _paired
from bayesieve.diagnostics.fit import Fit, State
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.models.outcomes.scores import Forecast, Scorable

MOST_STATES = 1000  # more would change a probability by less than the sampler's own error


def predict(
    trace: xr.DataTree, X: Any, covariates: Any = None, *, var_name: str | None = None
) -> pd.DataFrame:
    """Class probabilities of new rows, averaged over all models by their posterior probability.

    Parameters
    ----------
    trace
        From `bs.sample`, `pm.sample` or `bs.load`.
    X
        A DataFrame, whose columns are matched by name and may include others; an array, matched by
        position; or one row as a Series or dict. Values are cut and scaled as the training rows were. A
        label that they didn't have counts as missing.
    covariates
        A table of the fit's covariates, unless they are columns of ``X``.
    var_name
        The likelihood, where the model has several.

    Returns
    -------
    DataFrame
        With the index of ``X`` and a column for each class. For a network, a column holds the probability
        that a node is on: one step after each row of a time series, or else given its parents in that row.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(60, 3))
    >>> trace = bs.sample(bs.boolean_model(X, X[:, 0] ^ X[:, 1]), random_seed=1)
    >>> bs.predict(trace, [[1, 0, 0], [1, 1, 0]]).idxmax(axis=1).tolist()
    [1, 0]
    """
    fit = Fit(trace, var_name)
    rows = new_rows(fit, X, covariates)
    total: Any = 0.0
    shares = 0.0  # dividing by the shares keeps a certainty at 1, whatever the rounding
    for state in some_states(fit):
        total += state.share * state.family.predict(state.indicators, rows)
        shares += state.share
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(total / shares, index=index, columns=pd.Index(fit.family.predicted))


def new_rows(fit: Fit, X: Any, covariates: Any = None) -> Any:
    """The user's new rows, as the fit's family takes them."""
    return fit.family.new_rows(X, _in_row_order(X, covariates))


def forecast(fit: Fit, rows: Any, outcome: Scorable, most_states: int = MOST_STATES) -> Forecast:
    """A fit's predictions for some rows, and the log density of what happened in them.

    If the time allowed runs out, it rests on the states that there was time for.
    """
    mean, log_density, shares = np.zeros(1), np.full(len(outcome), -np.inf), 0.0
    for state in some_states(fit, most_states):
        found = state.family.forecast(state.indicators, rows, outcome)
        mean = mean + state.share * found.predictions
        log_density = np.logaddexp(log_density, np.log(state.share) + found.log_density)
        shares += state.share
        if out_of_time():
            break
    return Forecast(mean / shares, log_density - np.log(shares))


def some_states(fit: Fit, most: int = MOST_STATES) -> Iterator[State]:
    """All states of the posterior if there are at most this many, and else those of as many draws."""
    if not fit.record.random and len(states := list(islice(fit.states(), most + 1))) <= most:
        return iter(states)
    return fit.states(most)


def _in_row_order(X: Any, covariates: Any) -> Any:
    """Put a table of covariates in the order of the rows of ``X``."""
    if covariates is None or not isinstance(X, pd.DataFrame | np.ndarray) or X.ndim != 2:
        return covariates
    paired = _paired(covariates, X.index if isinstance(X, pd.DataFrame) else None, len(X), "covariates")
    return paired.to_frame() if isinstance(paired, pd.Series) else paired
