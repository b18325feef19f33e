"""The shortest list of variables that predicts about as well as the whole fit."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csc_array

from bayesieve.data.errors import InputError, listing
from bayesieve.data.matrices import dense
from bayesieve.diagnostics.answers.predict import _in_row_order, checked_times, offset_fields
from bayesieve.diagnostics.answers.projection import ENOUGH, LONGEST, Projection, Submodel, can_project
from bayesieve.diagnostics.answers.scores import score_table
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.outcomes.scores import Forecast
from bayesieve.workflows.evidence.bayes_factor import bayes_factor
from bayesieve.workflows.fitting.sample import DEFAULT_MAX_SECONDS
from bayesieve.workflows.validation.cross_validation import CrossValidation, cross_validate
from bayesieve.workflows.validation.held_out import REFIT_PRECISION, joined

STRONG = 20.0  # with a smaller Bayes factor, the best list may well be noise
PLAIN_ERRORS = 3.0  # a held-out gain of so many standard errors needs no Bayes factor
STEPS = (*range(11), 12, 15, 20, 25, 30, 40, LONGEST)  # at which the curve is scored


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """The result of `panel`.

    Attributes
    ----------
    variables
        In the order in which they were added, forced ones first. The covariates are used too.
    curve
        A row for each ``length``. ``kept`` is the share of the fit's linear predictor that so many variables
        hold in the training rows. With folds, it has the held-out scores of `cross_validate`, and ``excess``,
        the log loss less the whole fit's, with its paired standard error ``excess_error``.
    whole
        The held-out scores of the whole fit, or None without folds.
    reason
        Why the list has this length, in words.
    """

    variables: list
    curve: pd.DataFrame
    whole: pd.Series | None
    reason: str
    _fit: Fit = field(repr=False)
    _members: NDArray[np.int64] = field(repr=False)
    _submodel: Submodel = field(repr=False)

    def __repr__(self) -> str:
        count = len(self.variables)
        title = f"A panel of {count} variable{'s' * (count > 1)}: {listing(self.variables, LONGEST)}."
        table = self.curve.rename(index={count: f"> {count}"})
        if self.whole is not None:
            table = pd.concat([table, self.whole.to_frame("whole fit").T])
        text = table.rename_axis(index=None, columns="length").to_string(
            float_format="{:.3f}".format, na_rep=""
        )
        return f"{title if count else 'An empty panel.'}\n{self.reason}\n{text}"

    def predict(
        self, X: Any, covariates: Any = None, *, offset: Any = None, times: Any = None
    ) -> pd.DataFrame:
        """Predict new rows from the panel's columns and the covariates alone, as in `bs.predict`.

        There are no intervals, and groups and kinship count as noise. An array has either all of the
        fit's columns, or those of ``variables`` in that order.
        """
        family: Any = self._fit.family
        if np.ndim(offset) == 3:
            raise InputError("A panel has no draws. Give the offset as one number, or one for each row.")
        given = offset_fields(self._fit, X, offset)(0)
        shift = family.outcome.offset_factor * given["offset"] if given else 0.0
        predictor = self._submodel.predictor(self._terms(X, covariates), shift)
        index, parameters = X.index if isinstance(X, pd.DataFrame) else None, self._submodel.parameters
        if times is None:
            return pd.DataFrame(
                family.outcome.predict(predictor, parameters), index, pd.Index(family.predicted)
            )
        times = checked_times(times)
        found = family.outcome.survival(times, predictor, parameters)
        return pd.DataFrame(found, index, pd.Index(times, name="time"))

    def _terms(self, X: Any, covariates: Any) -> NDArray[np.float64]:
        family: Any = self._fit.family
        members, width = self._members, len(family.names)
        is_whole = not isinstance(X, pd.DataFrame | pd.Series) and np.shape(X)[-1:] == (width,)
        if is_whole and len(members) == width and (np.diff(members) < 0).any():
            raise InputError("This panel has all columns, so an array's order is unclear. Give a DataFrame.")
        values = dense(family.X.match(X)[:, members] if is_whole else family.X.select(members).match(X))
        count, fixed = len(values), np.empty((len(values), 0))
        if family.covariates.names:
            fixed = family.covariates.match(X if covariates is None else _in_row_order(X, covariates))
        # The design knows its columns by their places in the whole table.
        places = np.arange(count).repeat(len(members)), np.tile(members, count)
        table = csc_array((values.ravel(), places), (count, width))
        return np.hstack([family.design.fixed_matrix(fixed), family.design.selected_matrix(table, members)])


def panel(
    trace: xr.DataTree,
    model: pm.Model | None = None,
    *,
    size: int | None = None,
    folds: int | CrossValidation = 5,
    groups: Any = None,
    precision: float = REFIT_PRECISION,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    random_seed: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    var_name: str | None = None,
) -> Panel:
    """Find the shortest list of variables that predicts about as well as the whole of a regression.

    This is projection predictive selection: a forward search adds whichever variable brings the list
    closest to the whole fit's linear predictor. The fit and the search are both redone in each fold, and
    the length is the shortest that keeps 95% of the whole fit's held-out gain. Without strong evidence
    of any signal, the list has only the forced variables.

    Parameters
    ----------
    trace, model
        As in `cross_validate`.
    size
        The length, in place of that rule. It counts the forced variables.
    folds
        How many; or the result of `cross_validate` on this fit, which saves the refits. With 0 there are no
        held-out scores, and the length is judged in the training rows.
    groups, precision, max_seconds, random_seed, n_jobs, var_name
        See `cross_validate`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(60, 8))
    >>> trace = bs.sample(bs.regression_model(X, rng.normal(3 * X[:, 5] - 2 * X[:, 2])), random_seed=1)
    >>> bs.panel(trace, folds=0).variables
    [5, 2]
    """
    projection = Projection(Fit(trace, var_name))
    least = len(projection.forced)
    if size is not None and (
        isinstance(size, bool) or not isinstance(size, int | np.integer) or size < least
    ):
        forced = ", the number of forced variables" * bool(least)
        raise InputError(f"size must be a whole number of at least {least}{forced}, not {size!r}.")
    validation = folds if isinstance(folds, CrossValidation) else None
    if validation is None and folds != 0:
        validation = cross_validate(
            trace,
            model,
            folds=folds,  # type: ignore[arg-type]
            groups=groups,
            precision=precision,
            max_seconds=max_seconds,
            random_seed=random_seed,
            n_jobs=n_jobs,
            var_name=var_name,
        )
    loss = None if validation is None else validation.scores["log_loss"]
    predicts = loss is not None and loss["gain"] > PLAIN_ERRORS * loss["gain_error"]
    has_signal = size is not None or predicts or _has_signal(projection, model, var_name)
    return panel_of(projection, validation, size, has_signal)


def panel_of(
    projection: Projection,
    validation: CrossValidation | None,
    size: int | None = None,
    has_signal: bool = True,
) -> Panel:
    """The panel, for those who have the folds and the Bayes factor already."""
    fit, path = projection.fit, projection.search(most=max(LONGEST, size or 0))
    curve = pd.DataFrame({"kept": path.kept}, pd.RangeIndex(path.first, len(path.order) + 1, name="length"))
    length, whole = path.length(), None
    reason = "In the training rows, more would add little or no more than chance does. Nothing was held out."
    if validation is not None:
        lengths = {min(path.first + step, len(path.order)) for step in STEPS}
        lengths |= {size} if size is not None and size < max(lengths) else set()
        tables, whole = _held_out(fit, validation, sorted(lengths)), validation.scores.loc["model"]
        scores, gain, error = (
            pd.DataFrame(tables.xs(row, level="row")) for row in ("model", "gain", "gain_error")
        )
        scores = scores.assign(excess=-gain["log_loss"], excess_error=error["log_loss"])
        curve, (length, reason) = curve.join(scores, how="inner"), _shortest(-gain, error)
        reason = f"In {validation.headline}, {reason}"
        reason += " Some refits ran out of time before they converged." * (not validation.converged)
    if size is not None:
        length, reason = min(size, len(path.order)), "The length was given."
        reason += " The search found no more that add anything." * (length < size)
    elif not has_signal:
        length, reason = path.first, "There is no strong evidence that any variable matters."
    members = path.order[:length]
    names = [fit.names[member] for member in members]
    return Panel(names, curve, whole, reason, fit, members, path.submodel(length))


def completed(fit: Fit, names: Collection) -> list:
    """The variables of a panel that begins with these, if a regression's signal is spread beyond them."""
    if not can_project(fit.family):
        return []
    projection = Projection(fit)
    start = [place for place, name in enumerate(fit.names) if name in names]
    try:
        if not (projection.goes_beyond(start) and _has_signal(projection)):
            return []
    except InputError:  # there is no Bayes factor, and so no evidence
        return []
    path = projection.search(start)
    return [fit.names[member] for member in path.order[: path.length()]]


def _has_signal(projection: Projection, model: pm.Model | None = None, var_name: str | None = None) -> bool:
    """A Bayes factor can take as long as the fit, so plain cases go without."""
    if projection.is_flat or projection.is_beyond_doubt:
        return not projection.is_flat
    return not bayes_factor(projection.fit.trace, model, var_name=var_name).log < np.log(STRONG)


def _held_out(fit: Fit, validation: CrossValidation, lengths: list[int]) -> pd.DataFrame:
    """By length and row of `score_table`, with the whole fit as the baseline."""
    outcome, searches = fit.family.units.outcome, validation._searches
    if searches is None or searches.names != fit.names or searches.fingerprint != outcome.fingerprint:
        raise InputError("This cross-validation is of another fit. Pass that of this trace.")
    back, tables = np.argsort(np.argsort(validation.folds.to_numpy(), kind="stable")), {}
    for length in lengths:
        found = Forecast(*(part[back] for part in joined(fold.forecast(length) for fold in searches.folds)))
        tables[length] = score_table(outcome, found, searches.whole, searches.groups)
    return pd.concat(tables, names=["length", "row"])


def _shortest(excess: pd.DataFrame, error: pd.DataFrame) -> tuple[int, str]:
    """Both are ``[length, score]``. Scores such as accuracy are coarse, so they may miss by their error."""
    short, keeps = "No list matches the whole fit.", f"this is the shortest that keeps {ENOUGH:.0%} of"
    for floor, reason in (
        (0.0, f"{keeps} the whole fit's gain."),
        (excess.min().clip(lower=0), f"{keeps} the best list's gain. {short}"),
    ):
        allowed = floor + (1 - ENOUGH) * (excess.iloc[0] - floor).clip(lower=0)
        misses = (excess > allowed) & (excess > floor + error.assign(log_loss=0.0))
        if (enough := ~misses.any(axis=1)).any():
            return int(enough.idxmax()), reason
    return int(excess["log_loss"].idxmin()), f"this length has the best log loss. {short}"
