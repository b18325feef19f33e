"""Deal units into folds, refit without each fold, and predict it."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayesieve.data.errors import InputError, listing
from bayesieve.data.numbers import plain_labels
from bayesieve.diagnostics.answers.predict import MOST_STATES, some_states
from bayesieve.diagnostics.answers.scores import of_outcomes
from bayesieve.diagnostics.convergence.check import check
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.units import Units, units_of
from bayesieve.workflows.executor import Executor
from bayesieve.workflows.fitting.sample import sample
from bayesieve.workflows.validation.refit import Refit

REFIT_PRECISION = 0.04  # a prediction averages over many indicators, so it is more precise than each


class Forecast(NamedTuple):
    """What a fit without some units says of them."""

    predictions: NDArray[np.float64]  # [unit, column], as from `Family.predict`
    log_density: NDArray[np.float64]  # [unit]: of all its outcomes together
    converged: bool


def forecast_folds(
    refit: Refit,
    folds: list[NDArray[np.int64]],
    rng: np.random.Generator,
    executor: Executor,
    most_states: int = MOST_STATES,
    **options: Any,
) -> list[Forecast]:
    """Leave out each list of units in turn. Every fold has its own seed, so the executor changes nothing."""
    seeds = rng.integers(2**31, size=len(folds)).tolist()
    work = partial(_forecast, refit, most_states, options | {"cores": executor.cores_per_task})
    return executor.map(work, list(zip(folds, seeds, strict=True)))


def _forecast(
    refit: Refit, most_states: int, options: Mapping[str, Any], task: tuple[NDArray[np.int64], int]
) -> Forecast:
    fold, seed = task
    units = units_of(refit.family)
    try:
        model = refit.on(np.delete(np.arange(len(units.places)), fold))
        trace = sample(model, random_seed=seed, **options)
    except InputError as error:
        labels = listing([units.rows[place] for place in units.places[fold]], 3)
        raise InputError(f"The refit without {labels} failed: {error}") from error
    if trace["posterior"].attrs.get("interrupted"):
        raise KeyboardInterrupt
    return Forecast(
        *forecast(Fit(trace, refit.name), units, fold, most_states), bool(check(trace, refit.name))
    )


def forecast(
    fit: Fit, units: Units, fold: NDArray[np.int64], most_states: int = MOST_STATES
) -> tuple[NDArray, NDArray]:
    """A fit's predictions for some units, and the log density of each one's outcomes."""
    rows, mean, log_terms = fit.family.new_rows(*units.asked(fold)), np.zeros(1), []
    for state in some_states(fit, most_states):
        predictions = state.family.predict(state.indicators, rows)
        mean = mean + state.share * predictions
        terms = state.family.log_density(state.indicators, rows, units.outcomes[fold])
        if terms is None:
            terms = np.log(of_outcomes(units.by_target(predictions), units.outcomes[fold])).sum(axis=1)
        log_terms.append(np.log(state.share) + terms)
    return mean, logsumexp(log_terms, axis=0)


def deal(
    groups: NDArray[np.int64], classes: NDArray, count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Give each group's units one of ``count`` folds, spreading the classes and the large groups evenly."""
    order = rng.permutation(groups.max() + 1)
    sizes = np.bincount(groups)
    usual_class = np.bincount(groups, classes) / sizes
    order = order[np.lexsort((-sizes[order], usual_class[order].round()))]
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
    if units.covariates is None or name not in units.covariates.names:
        raise InputError(f"The fit has no covariate or series {name!r}. Give `groups` a label for each row.")
    return units.covariates.to_frame()[name].to_numpy()


def _by_row(groups: Any, rows: list) -> NDArray:
    if np.ndim(groups) != 1:
        raise InputError(f"`groups` must hold one label a row, but its shape is {np.shape(groups)}.")
    if isinstance(groups, pd.Series) and (index := plain_labels(groups.index)) != rows:
        absent = [] if (known := set(index)) >= set(rows) else [row for row in rows if row not in known]
        if not absent and groups.index.is_unique:
            return pd.Series(groups.to_numpy(), index=pd.Index(index, dtype=object)).loc[rows].to_numpy()
        cause = f"has no row {listing(absent, 3)}" if absent else "has repeated labels, in another order"
        raise InputError(f"The index of `groups` {cause}. Use the table's index, or pass an array.")
    if len(groups) != len(rows):
        raise InputError(
            f"The fit has {len(rows):,} rows, but `groups` has {len(groups):,}. If rows without an outcome "
            "were left out, pass a Series with the table's index."
        )
    return pd.Series(groups).to_numpy()
