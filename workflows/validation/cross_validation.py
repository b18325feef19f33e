"""Cross-validation in which each fold learns everything anew."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.predict import MOST_STATES
from bayesieve.diagnostics.answers.projection import can_project
from bayesieve.diagnostics.answers.scores import remarks, score_table
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.outcomes.scores import Forecast
from bayesieve.workflows.executor import Executor
from bayesieve.workflows.fitting.sample import DEFAULT_MAX_SECONDS
from bayesieve.workflows.validation.held_out import (
    REFIT_PRECISION,
    Search,
    baseline_folds,
    deal,
    forecast_folds,
    null_family,
    null_folds,
    number_groups,
)
from bayesieve.workflows.validation.refit import Refit

ROUGH_STATES = 300  # a refit at the default precision has about this many effective draws
BASELINE_SHARE = 0.2  # of the seconds, where the baseline needs fits of its own


class Searches(NamedTuple):
    """What `bs.panel` needs of the folds, so that it doesn't have to refit them."""

    folds: list[Search]
    whole: Forecast
    groups: NDArray[np.int64]
    names: list  # these and the outcome's fingerprint tell whose they are
    fingerprint: bytes


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """The result of `cross_validate`.

    Attributes
    ----------
    scores
        A column for each score, over all held-out rows together: ``log_loss`` (nats an outcome), with
        ``accuracy`` and ``balanced_accuracy`` for classes, ``rmse`` for numbers, or ``concordance`` for
        survival. The rows are the ``model``, the ``baseline``, the standard ``error`` of the model's score,
        its ``gain`` on the baseline (positive is better), and the standard error of that, ``gain_error``.
    predictions
        For each row, the prediction of the fit that didn't see it, as from `bs.predict` but with no interval.
    folds
        Each row's fold, from 0.
    converged
        Whether every refit passed `bs.check`.
    headline
        What was held out, in words.
    independent
        The number of groups, or else of rows, that the errors rest on.
    remarks
        Sentences on what the baseline knows beside the outcomes, and on any score that is worse than its.
    """

    scores: pd.DataFrame
    predictions: pd.DataFrame
    folds: pd.Series
    converged: bool
    headline: str
    independent: int
    _searches: Searches | None = None
    remarks: tuple[str, ...] = ()

    def __repr__(self) -> str:
        caution = "" if self.converged else "\nSome refits ran out of time before they converged."
        table = self.scores.to_string(float_format="{:.3f}".format)
        return "\n".join([self.headline, table, *self.remarks]) + caution


def cross_validate(
    trace: xr.DataTree,
    model: pm.Model | None = None,
    *,
    folds: int = 5,
    groups: Any = None,
    precision: float = REFIT_PRECISION,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    random_seed: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    scheduler: Any = None,
    var_name: str | None = None,
) -> CrossValidation:
    """Refit without each fold in turn, and score the predictions for it beside a baseline.

    Cuts, scaling, filled gaps, preselection and the selection itself are learned from each fold's
    training rows alone. (A network keeps its cuts, since they define what is predicted.) The baseline is
    the same model without variables: it keeps covariates, groups, kinship and a fixed offset, and in a time
    series the node's own last value. So the gain is that of the variables, forced ones among them.

    Parameters
    ----------
    trace
        The fit of all rows.
    model
        Its model. Only a fit with Potentials, hyperpriors or several likelihoods needs it.
    folds
        How many, or fewer if there are fewer groups. They are stratified by the outcome.
    groups
        Rows with one label, such as a patient's, stay in one fold. Give a label for each row (a Series is
        paired by index), the name of a covariate, or "series" for a network.
    precision
        For each refit; see `bs.sample`.
    max_seconds
        For all refits together.
    random_seed
        Fixes the folds and the refits.
    n_jobs
        Processes for the folds, through joblib. By default they run in turn, each on all cores.
    scheduler
        A Dask client or a scheduler's address, to run the folds there instead.
    var_name
        The likelihood, where the model has several.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(60, 8))
    >>> trace = bs.sample(bs.boolean_model(X, X[:, 0] ^ X[:, 1]), random_seed=1)
    >>> float(bs.cross_validate(trace, random_seed=1).scores.loc["model", "accuracy"])
    1.0
    """
    if not (isinstance(folds, int | np.integer) and folds >= 2):
        raise InputError(f"folds must be a whole number of at least 2, not {folds!r}.")
    refit, rng = Refit(trace, model, var_name), np.random.default_rng(random_seed)
    units = refit.family.units
    numbers, labels = number_groups(groups, units)
    if (count := min(folds, len(labels))) < 2:
        raise InputError(f"Cross-validation needs at least two {units.name}s.")
    fold_of = deal(numbers, units.outcome.strata, count, rng)
    held = [np.flatnonzero(fold_of == fold) for fold in range(count)]
    states = MOST_STATES if precision < REFIT_PRECISION else ROUGH_STATES
    fit, executor = Fit(trace, var_name), Executor(n_jobs, scheduler)
    null = null_family(fit)
    found, converged, searches = forecast_folds(
        refit,
        held,
        rng,
        executor,
        precision,
        max_seconds if null is None else (1 - BASELINE_SHARE) * max_seconds,
        states,
        can_project(refit.family),
    )
    outcome, order = units.outcome, np.argsort(np.concatenate(held))
    if null is None:
        trivial = baseline_folds(refit.family, held)
    else:
        seconds = BASELINE_SHARE * max_seconds
        trivial, is_sound, _ = null_folds(null, held, rng, executor, precision, seconds, states)
        converged &= is_sound
    found, trivial = (Forecast(*(part[order] for part in each)) for each in (found, trivial))
    by_group = "" if groups is None else f" in {len(labels):,} groups"
    scores = score_table(outcome, found, trivial, numbers)
    return CrossValidation(
        scores,
        pd.DataFrame(found.predictions, index=units.labels, columns=pd.Index(refit.family.predicted)),
        pd.Series(fold_of, index=units.labels, name="fold"),
        converged,
        f"{count}-fold cross-validation of {len(fold_of):,} {units.name}s{by_group}",
        len(labels),
        Searches(searches, found, numbers, refit.family.names, outcome.fingerprint) if searches else None,
        remarks(fit, scores, len(labels)),
    )
