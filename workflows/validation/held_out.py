"""Deal units into folds, refit without each fold, and predict it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.data.inputs import by_index
from bayesieve.data.numbers import plain_labels
from bayesieve.diagnostics.answers.predict import MOST_STATES, RowFields, forecast
from bayesieve.diagnostics.answers.projection import Path, Projection
from bayesieve.diagnostics.convergence.check import check
from bayesieve.diagnostics.fit import Fit
from bayesieve.kernels.runtime.clock import allowed_threads, allowing, out_of_time, seconds_left
from bayesieve.models.core.family import Family
from bayesieve.models.core.units import Units
from bayesieve.models.outcomes.outcome import Outcome
from bayesieve.models.outcomes.scores import Forecast
from bayesieve.workflows.executor import Executor
from bayesieve.workflows.fitting.sample import sample
from bayesieve.workflows.validation.recalibration import recalibrate
from bayesieve.workflows.validation.refit import Refit, empty_model, fixed_fields

REFIT_PRECISION = 0.04  # a prediction averages over many indicators, so it is more precise than each
SAMPLING_SHARE = 0.85  # of a fold's seconds; the rest is for its predictions


class Search(NamedTuple):
    """A refit's search for a panel, with the rows that it didn't see."""

    path: Path
    terms: NDArray[np.float64]
    shift: Any
    outcome: Outcome

    def forecast(self, length: int) -> Forecast:
        """That of so many variables."""
        submodel = self.path.submodel(length)
        return self.outcome.forecast(submodel.predictor(self.terms, self.shift), submodel.parameters)


class HeldOut(NamedTuple):
    """What the refits say of their folds, one after the other."""

    forecast: Forecast
    converged: bool  # all of them
    searches: list[Search]  # if they were asked for


def forecast_folds(
    refit: Refit,
    folds: list[NDArray[np.int64]],
    rng: np.random.Generator,
    executor: Executor,
    precision: float,
    max_seconds: float,
    most_states: int = MOST_STATES,
    search: bool = False,
) -> HeldOut:
    """Leave out each list of units in turn. With ``search``, each refit searches for a panel too.

    Every fold has its own seed, so the executor changes nothing. The folds share the seconds evenly.
    """
    work = partial(_forecast, refit, most_states, search)
    return _in_turn(work, folds, rng, executor, precision, max_seconds)


def _in_turn(
    work: Callable[..., HeldOut],
    folds: list[NDArray[np.int64]],
    rng: np.random.Generator,
    executor: Executor,
    precision: float,
    max_seconds: float,
) -> HeldOut:
    if not max_seconds > 0:
        raise InputError(f"max_seconds must be positive, not {max_seconds!r}.")
    seeds, rounds = rng.integers(2**31, size=len(folds)).tolist(), -(-len(folds) // executor.workers)
    options = {"precision": precision, "cores": executor.cores_per_task}
    work = partial(work, max_seconds / rounds, options)
    forecasts, converged, searches = zip(
        *executor.map(work, list(zip(folds, seeds, strict=True))), strict=True
    )
    return HeldOut(joined(forecasts), all(converged), [each for own in searches for each in own])


def baseline_folds(family: Family, folds: list[NDArray[np.int64]]) -> Forecast:
    """What the other units' outcomes, and any fixed offset, say of each fold in turn."""
    outcome = family.units.outcome
    return joined(
        family.baseline(
            ~np.isin(np.arange(len(outcome)), fold), outcome.take(fold), fixed_fields(family, fold)
        )
        for fold in folds
    )


def null_family(fit: Fit) -> Family | None:
    """A fit's `Family.without_variables`. A random setting, such as alpha, is held at its mean."""
    if (family := fit.family.without_variables()) is None:
        return None
    settings = fit.record.random.keys() - {*family.latent, *family.row_fields}
    means = {field: fit.all_fields()[field].mean(axis=(0, 1)).tolist() for field in settings}
    return replace(cast(Any, family), **means) if means else family


def null_trace(family: Family, **options: Any) -> xr.DataTree:
    """Fit a family with no variable selected. The options are those of `bs.sample`."""
    return sample(empty_model(family), **options)


def null_folds(
    family: Family,
    folds: list[NDArray[np.int64]],
    rng: np.random.Generator,
    executor: Executor,
    precision: float,
    max_seconds: float,
    most_states: int,
) -> HeldOut:
    """`forecast_folds` for a `null_family`."""
    work = partial(_null_forecast, family, most_states)
    return _in_turn(work, folds, rng, executor, precision, max_seconds)


def _null_forecast(
    family: Family, most_states: int, seconds: float, options: dict, task: tuple[NDArray[np.int64], int]
) -> HeldOut:
    (fold, seed), units = task, family.units
    with allowing(allowed_threads(), seconds):
        trained = family.take(np.delete(np.arange(len(units.places)), fold))
        fit = _fitted(empty_model(trained), None, seed, options)
        rows, fields = fit.family.new_rows(*units.asked(fold)), fixed_fields(family, fold)
        found = forecast(fit, rows, units.outcome.take(fold), lambda draw: fields, most_states)
        return HeldOut(found, bool(check(fit.trace)) and not out_of_time(), [])


def _fitted(model: Any, name: str | None, seed: int, options: dict) -> Fit:
    """Sample a fold's model within its share of the seconds. Ctrl-C ends all folds."""
    share = SAMPLING_SHARE * max(seconds_left(), 1e-3)
    fit = Fit(sample(model, random_seed=seed, max_seconds=share, **options), name)
    if fit.posterior.attrs.get("interrupted"):
        raise KeyboardInterrupt
    return fit


def joined(forecasts: Iterable[Forecast]) -> Forecast:
    """One forecast after the other."""
    return Forecast(*map(np.concatenate, zip(*forecasts, strict=True)))


def _forecast(
    refit: Refit,
    most_states: int,
    search: bool,
    seconds: float,
    options: dict,
    task: tuple[NDArray[np.int64], int],
) -> HeldOut:
    (fold, seed), units = task, refit.family.units
    with allowing(allowed_threads(), seconds):
        try:
            model = refit.on(np.delete(np.arange(len(units.places)), fold))
            fit = _fitted(model, refit.name, seed, options)
        except InputError as error:
            labels = listing([units.rows[place] for place in units.places[fold]], 3)
            raise InputError(f"The refit without {labels} failed: {error}") from error
        if refit.is_recalibrated:
            fit = Fit(recalibrate(fit.trace, random_seed=seed, cores=options["cores"]), refit.name)
        rows = fit.family.new_rows(*units.asked(fold))
        outcome, fields = units.outcome.take(fold), partial(refit.row_fields, fit, units=fold)
        found = forecast(fit, rows, outcome, fields, most_states)
        converged = bool(check(fit.trace, refit.name)) and not out_of_time()
        return HeldOut(found, converged, [_search(fit, rows, outcome, fields)] if search else [])


def _search(fit: Fit, rows: Any, outcome: Any, fields: RowFields) -> Search:
    projection = Projection(fit)
    path, coded = projection.search(), outcome.coded_like(fit.family.only_outcome)
    return Search(path, projection.terms(path.order, rows), projection.shift(fields), coded)


def deal(
    groups: NDArray[np.int64], strata: NDArray, count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Give each group's units one of ``count`` folds, spreading the strata and the large groups evenly."""
    order = rng.permutation(groups.max() + 1)
    sizes = np.bincount(groups)
    usual = np.bincount(groups, strata) / sizes
    order = order[np.lexsort((-sizes[order], usual[order].round()))]
    return (np.argsort(order) % count)[groups]


def number_groups(groups: Any, units: Units) -> tuple[NDArray[np.int64], list]:
    """Each unit's group as a number, and the groups' labels. Without ``groups`` each unit is one."""
    if groups is None:
        return np.arange(len(units.places)), units.labels
    labels = _named(groups, units) if isinstance(groups, str) else _by_row(groups, units.rows)[units.places]
    numbers, names = pd.factorize(labels)
    if (numbers < 0).any():
        raise InputError(f"The group of row {units.labels[int(numbers.argmin())]!r} is missing.")
    if len(names) < 2:
        raise InputError("All rows are in one group, so nothing is left when it is held out.")
    return numbers, plain_labels(names)


def _named(name: str, units: Units) -> NDArray:
    if name == "series" and units.series is not None:
        return units.series
    if units.relations and name in (labels := units.relations.labels):
        return np.array(labels[name])[units.relations.codes[:, list(labels).index(name)]]
    if units.covariates is None or name not in units.covariates.names:
        raise InputError(
            f"The fit has no covariate, groups or series {name!r}. Give `groups` a label for each row."
        )
    return units.covariates.to_frame()[name].to_numpy()


def _by_row(groups: Any, rows: list) -> NDArray:
    if np.ndim(groups) != 1:
        raise InputError(f"`groups` must hold one label a row, but its shape is {np.shape(groups)}.")
    if isinstance(groups, pd.Series):  # it may have the rows that had no outcome too
        groups = by_index(groups.set_axis(plain_labels(groups.index)), pd.Index(rows), "groups")
    if len(groups) != len(rows):
        raise InputError(
            f"The fit has {len(rows):,} rows, but `groups` has {len(groups):,}. If rows without an outcome "
            "were left out, pass a Series with the table's index."
        )
    return pd.Series(groups).to_numpy()
