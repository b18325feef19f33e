"""Predictions for new rows, averaged over the posterior."""

import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import DataWarning, InputError
from bayesieve.data.inputs import _paired
from bayesieve.diagnostics.answers.recalibration import is_recalibrated, recalibrated
from bayesieve.diagnostics.fit import Fit, State
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.models.outcomes.outcome import finite_numbers
from bayesieve.models.outcomes.scores import Forecast, Scorable

type RowFields = Callable[[int], dict[str, NDArray]]  # such as the new rows' offsets, in a draw

MOST_STATES = 1000  # more would change a probability by less than the sampler's own error
FEWEST_STATES = 30
FEWEST_INTERVAL_STATES, MOST_INTERVAL_CELLS = 200, 2e6
FAR_OUT = 2.0  # ranges of the training outcomes, beyond either end
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and don't follow the order of the draws


def predict(
    trace: xr.DataTree,
    X: Any,
    covariates: Any = None,
    *,
    offset: Any = None,
    groups: Any = None,
    kinship: Any = None,
    times: Any = None,
    interval: float = 0.9,
    var_name: str | None = None,
) -> pd.DataFrame:
    """Predict new rows, averaging over all models by their posterior probability.

    Parameters
    ----------
    trace
        From `bs.sample`, `pm.sample` or `bs.load`.
    X
        A DataFrame, whose columns are matched by name and may include others; an array, matched by
        position; or one row as a Series or dict. Values are cut and scaled as the training rows were. A
        label that they didn't have counts as missing, with a `DataWarning`.
    covariates
        A table of the fit's covariates, unless they are columns of ``X``.
    offset
        For a fit with an offset: that of the new rows. It is one number, one a row, or an array
        ``[chain, draw, row]`` that follows the draws of a random one.
    groups, kinship
        For a fit with them: the new rows' labels, unless they are columns of ``X``; and their kinship to the
        fit's rows, ``[new row, fitted row]``. Without them the rows are of new groups, and unrelated.
    times
        For survival: give the probability of no event by each of these, in place of the risk.
    interval
        The probability between ``low`` and ``high``, with equal tails.
    var_name
        The likelihood, where the model has several.

    Returns
    -------
    DataFrame
        With the index of ``X``. Classes have a column each, of probabilities. Numbers have the ``mean``, and
        the interval from ``low`` to ``high`` of a new value. Survival has the ``risk``, which is the hazard
        over the baseline's, and its interval. For a network, a column holds the probability that a node is
        on: one step after each row of a time series, or else given its parents in that row.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(60, 3))
    >>> trace = bs.sample(bs.boolean_model(X, X[:, 0] ^ X[:, 1]), random_seed=1)
    >>> bs.predict(trace, [[1, 0, 0], [1, 1, 0]]).idxmax(axis=1).tolist()
    [1, 0]
    """
    check_interval(interval)
    fit, index = Fit(trace, var_name), X.index if isinstance(X, pd.DataFrame) else None
    rows, fields = new_rows(fit, X, covariates, groups, kinship), offset_fields(fit, X, offset)
    times = None if times is None else checked_times(times)
    total: Any = 0.0
    shares = 0.0  # dividing by the shares keeps a certainty at 1, whatever the rounding
    for share, family, indicators, _ in _for_rows(fit, fields, MOST_STATES):
        total += share * (
            family.predict(indicators, rows) if times is None else family.survival(indicators, rows, times)
        )
        shares += share
    if times is not None:
        return pd.DataFrame(total / shares, index, pd.Index(times, name="time"))
    mean = recalibrated(fit, total / shares, rows, fields(0)) if is_recalibrated(fit) else total / shares
    table = pd.DataFrame(mean, index, pd.Index(fit.family.predicted))
    most = int(np.clip(MOST_INTERVAL_CELLS / max(len(table), 1), FEWEST_INTERVAL_STATES, MOST_STATES))
    if (bounds := _interval(_for_rows(fit, fields, most), rows, interval)) is not None:
        table["low"], table["high"] = bounds
    if fit.family.predicted == ["mean"] and not fit.is_network and offset is None:
        _warn_if_far_out(table["mean"], fit.family.observed)
    return table


def _warn_if_far_out(means: pd.Series, trained: NDArray) -> None:
    beyond = np.maximum(means - trained.max(), trained.min() - means).to_numpy()
    if count := np.count_nonzero(beyond > FAR_OUT * np.ptp(trained)):
        message = (
            f"{count:,} of {len(means):,} predictions lie far outside the fit's outcomes, which ran from "
            f"{trained.min():.6g} to {trained.max():.6g}; the farthest is {means.iloc[beyond.argmax()]:.6g}. "
            "Check those rows, and whether the family suits the outcome."
        )
        warnings.warn(message, DataWarning, stacklevel=3)


def check_interval(interval: float) -> None:
    """Refuse an interval's probability that isn't one."""
    if not 0 < interval < 1:
        raise InputError(f"interval is a probability between 0 and 1, not {interval!r}.")


def checked_times(times: Any) -> NDArray[np.float64]:
    """The times at which survival is asked for."""
    if ((times := finite_numbers(times, "time")) < 0).any():
        raise InputError("A time can't be negative.")
    return times


def new_rows(fit: Fit, X: Any, covariates: Any = None, groups: Any = None, kinship: Any = None) -> Any:
    """The user's new rows, as the fit's family takes them."""
    return fit.family.new_rows(X, _in_row_order(X, covariates), *fit.family.related(X, groups, kinship))


def offset_fields(fit: Fit, X: Any, offset: Any) -> RowFields:
    """The user's offset of new rows, as the fit's family takes it."""
    needed = "offset" in fit.row_fields
    if needed == (offset is None):
        raise InputError(
            "This fit has an offset, so new rows need theirs: give `offset`, or 0 for none."
            if needed
            else "This fit has no offset."
        )
    if offset is None:
        return lambda draw: {}
    count, shape = np.shape(X)[0] if np.ndim(X) == 2 else 1, fit.indicators.shape[:2]
    if np.ndim(offset) == 3:
        drawn = offset.transpose("chain", "draw", ...) if isinstance(offset, xr.DataArray) else offset
        if np.shape(drawn) != (*shape, count):
            raise InputError(
                f"Draws of the offset must have the shape {(*shape, count)}, not {np.shape(drawn)}."
            )
        values = finite_numbers(np.asarray(drawn), "offset").reshape(-1, count)
        return lambda draw: {"offset": values[draw]}
    index = X.index if isinstance(X, pd.DataFrame) else None
    fixed = finite_numbers(
        offset if np.ndim(offset) == 0 else _paired(offset, index, count, "offset"), "offset"
    )
    return lambda draw: {"offset": fixed}


def forecast(
    fit: Fit,
    rows: Any,
    outcome: Scorable,
    fields: RowFields = lambda draw: {},
    most_states: int = MOST_STATES,
) -> Forecast:
    """A fit's predictions for some rows, and the log density of what happened in them.

    If the time allowed runs out, it rests on the states that there was time for, or else a few: one alone
    can be all but certain of a wrong class.
    """
    mean, log_density, shares = np.zeros(1), np.full(len(outcome), -np.inf), 0.0
    for count, (share, family, indicators, _) in enumerate(_for_rows(fit, fields, most_states), 1):
        found = family.forecast(indicators, rows, outcome)
        mean, shares = mean + share * found.predictions, shares + share
        log_density = np.logaddexp(log_density, np.log(share) + found.log_density)
        if count >= FEWEST_STATES and out_of_time():
            break
    if is_recalibrated(fit):
        mean = recalibrated(fit, mean / shares, rows, fields(0))
        return Forecast(mean, outcome.log_density(mean))
    return Forecast(mean / shares, log_density - np.log(shares))


def _for_rows(fit: Fit, fields: RowFields, most: int) -> Iterator[State]:
    for state in some_states(fit, most):
        given = fields(state.draws[0])
        yield state._replace(family=state.family.given(given)) if given else state


def _interval(states: Iterator[State], rows: Any, interval: float) -> NDArray | None:
    """Each draw gives one quantile, at a share of its own. Together they are the predictive distribution."""
    values, weights = list[NDArray](), list[float]()
    for share, family, indicators, draws in states:
        for _ in draws[:MOST_STATES]:
            if (found := family.interval_draw(indicators, rows, (0.5 + GOLDEN * len(values)) % 1)) is None:
                return None
            values.append(found)
            weights.append(share / len(draws[:MOST_STATES]))
    tails = [0.5 - interval / 2, 0.5 + interval / 2]
    return np.quantile(values, tails, axis=0, weights=weights, method="inverted_cdf")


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
