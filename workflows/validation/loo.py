"""Leave-one-out cross-validation, by importance sampling where that is reliable and else by refits."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDDataLOO
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayesieve.data.errors import InputError, listing
from bayesieve.diagnostics.answers.predict import some_states
from bayesieve.diagnostics.convergence.check import ConvergenceWarning
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.units import Units, units_of, unpooled
from bayesieve.workflows.executor import Executor
from bayesieve.workflows.fitting.sample import DEFAULT_MAX_SECONDS
from bayesieve.workflows.validation.held_out import (
    REFIT_PRECISION,
    deal,
    forecast,
    forecast_folds,
    number_groups,
)
from bayesieve.workflows.validation.refit import NEEDS_MODEL, Refit, check_model, whole_prior

GOOD_K = 0.7
MOST_DRAWS = 4000
EVEN_WEIGHTS = 10  # while none is this many times the mean, a tail fit only sees ties and raises false alarms
SMALL_SHARE = 0.01  # nor does the tail matter while no draw holds this much of all the weight
LARGEST_SHARE = 0.1  # of all the weight, that one draw may hold


class Scored(NamedTuple):
    """Which outcomes of which rows a result is for."""

    unit: str
    rows: tuple
    outcomes: bytes
    groups: bytes

    def same_as(self, other: "Scored") -> bool:
        rows, others = sorted((self.rows, other.rows), key=lambda rows: isinstance(rows[0], str))
        unlabelled = isinstance(others[0], str) and rows == tuple(range(len(rows)))
        return (rows == others or unlabelled) and self._replace(rows=()) == other._replace(rows=())


class _Kind(str):
    """``arviz.compare`` refuses results of unequal kinds, and ours are equal only for the same data."""

    scored: Scored
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return self.scored.same_as(other.scored) if isinstance(other, _Kind) else str(self) == other

    def __repr__(self) -> str:
        rows = self.scored.rows
        return f"<loo of other rows, outcomes or groups: {len(rows):,} from {listing(rows[:3])}>"


@dataclass(kw_only=True, repr=False)
class LeaveOneOut(ELPDDataLOO):
    """ArviZ's result, which also knows its ``unit`` and which of them were ``refitted``."""

    unit: str
    refitted: xr.DataArray
    scored: Scored

    @property
    def kind(self) -> str:
        kind = _Kind("loo")
        kind.scored = self.scored
        return kind

    def _header(self) -> str:
        refits = int(self.refitted.sum())
        return f"Leaving out each of {self.n_data_points:,} {self.unit}s; {refits:,} by refits."


def loo(
    trace: xr.DataTree,
    model: pm.Model | None = None,
    *,
    groups: Any = None,
    max_refits: int = 30,
    precision: float = REFIT_PRECISION,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    random_seed: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    scheduler: Any = None,
    var_name: str | None = None,
) -> LeaveOneOut:
    """The log probability of each row under the fit of all others, for ``arviz.compare``.

    It is found by importance sampling. The model is refitted for rows whose weights are unreliable, for
    all rows if the likelihood preselects by the outcome, and for ``groups``. A network's unit is one
    transition of a time series, or one independent row, with all its nodes. ``arviz.compare`` refuses
    results for different rows, outcomes or groups.

    Parameters
    ----------
    trace
        From `bs.sample`, `pm.sample` or `bs.load`.
    model
        Its model. Only refits under Potentials, hyperpriors or several likelihoods need it.
    groups
        Leave out whole groups, given as in `cross_validate`. A group scores the sum over its rows.
    max_refits
        If more units need a refit, several are left out together, which is slightly pessimistic.
    precision, max_seconds, random_seed, n_jobs, scheduler, var_name
        As in `cross_validate`.

    Returns
    -------
    arviz_stats.utils.ELPDDataLOO
        Pointwise. ``pareto_k`` is 0 for a unit that was refitted, or whose weights are nearly even.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(60, 8))
    >>> fits = {size: bs.exact(bs.boolean_model(X, X[:, 0] ^ X[:, 1], max_size=size)) for size in (1, 2)}
    >>> import arviz as az
    >>> az.compare({f"up to {size}": bs.loo(fit) for size, fit in fits.items()}).index[0]
    'up to 2'
    """
    if not (isinstance(max_refits, int | np.integer) and max_refits >= 2):
        raise InputError(f"max_refits must be a whole number of at least 2, not {max_refits!r}.")
    fit, rng = Fit(trace, var_name), np.random.default_rng(random_seed)
    if model is not None:
        check_model(fit, model)
    _refuse_pooled_cuts(fit)
    units = units_of(fit.family)
    numbers, labels = number_groups(groups, units)
    must_refit = len(labels) < len(numbers) or fit.family.screens_by_outcome
    terms, shapes = (np.zeros(len(numbers)), np.full(len(numbers), np.inf)) if must_refit else _weighted(fit)
    redone, converged = np.flatnonzero(shapes > GOOD_K), True
    if len(redone) and not must_refit and model is None and whole_prior(fit) is None:
        message = f"Importance sampling is unreliable for {len(redone):,} {units.name}s, which need refits."
        warnings.warn(f"{message} {NEEDS_MODEL}", ConvergenceWarning, stacklevel=2)
        redone = redone[:0]
    if len(redone):
        own = np.unique(numbers[redone], return_inverse=True)[1]
        fold_of = deal(own, units.outcomes[redone, 0], max_refits, rng)
        folds = [redone[fold_of == fold] for fold in range(fold_of.max() + 1)]
        refit, executor = Refit(trace, model, var_name), Executor(n_jobs, scheduler)
        forecasts = forecast_folds(refit, folds, rng, executor, precision=precision, max_seconds=max_seconds)
        terms[np.concatenate(folds)] = np.concatenate([each.log_density for each in forecasts])
        shapes[redone], converged = 0.0, all(each.converged for each in forecasts)
    unit = units.name if len(labels) == len(numbers) else "group"

    def by_unit(values: NDArray) -> xr.DataArray:
        return xr.DataArray(values, {unit: pd.Index(labels, tupleize_cols=False)}, unit)

    each = np.bincount(numbers, terms)
    return LeaveOneOut(
        elpd=float(each.sum()),
        se=float(np.sqrt(len(each) * each.var())),
        p=float(forecast(fit, units, np.arange(len(numbers)))[1].sum() - each.sum()),
        n_samples=int(np.prod(fit.indicators.shape[:2])),
        n_data_points=len(each),
        scale="log",
        warning=bool(shapes.max() > GOOD_K or not converged),
        good_k=GOOD_K,
        elpd_i=by_unit(each),
        pareto_k=by_unit(np.bincount(numbers, shapes)),
        unit=unit,
        refitted=by_unit(np.isin(np.arange(len(each)), numbers[redone])),
        scored=_scored(units, numbers),
    )


def _weighted(fit: Fit) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each unit's term by importance sampling, and the Pareto shape of its weights.

    A weight is one over the unit's probability given the draw and the other units. With rates and
    coefficients summed out these vary far less than the usual ones, so they aren't smoothed.
    """
    if fit.constant("exact") is not None and fit.family.has_factors:
        return _weighted_by_factor(fit)
    states = list(some_states(fit, MOST_DRAWS))
    counts = np.array([len(state.draws) for state in states])
    log_weights = np.empty((len(states), len(units_of(fit.family).places)))
    for row, state in zip(log_weights, states, strict=True):
        row[:] = -state.family.pointwise(state.indicators)
    log_means = logsumexp(log_weights, axis=0, b=counts[:, None] / counts.sum())
    largest, shapes = np.exp(log_weights.max(axis=0) - log_means), np.zeros(len(log_means))
    for unit in np.flatnonzero(~(largest <= max(EVEN_WEIGHTS, SMALL_SHARE * counts.sum()))):
        shapes[unit] = _pareto_shape(np.repeat(log_weights[:, unit], counts))
        if not largest[unit] <= LARGEST_SHARE * counts.sum():
            shapes[unit] = max(shapes[unit], 1.0)
    return -log_means, shapes


def _weighted_by_factor(fit: Fit) -> tuple[NDArray, NDArray]:
    """`_weighted` for each factor of a posterior alone. The product of hundreds of weights would be wild."""
    total, largest, draws = np.zeros(1), np.zeros(1), 0
    for state in some_states(fit, MOST_DRAWS):
        weights = np.exp(-state.family.pointwise_factors(state.indicators))
        total, largest = total + len(state.draws) * weights, np.maximum(largest, weights)
        draws += len(state.draws)
    return -np.log(total / draws).sum(axis=0), 1.0 * (largest > LARGEST_SHARE * total).any(axis=0)


def _pareto_shape(log_weights: NDArray[np.float64]) -> float:
    # Equal draws tie, and ArviZ can't fit a tail with ties: spread them by a few percent.
    spread = log_weights + np.random.default_rng(0).uniform(-0.05, 0.05, len(log_weights))
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(array_stats.psislw(-spread)[1], nan=np.inf))


def _refuse_pooled_cuts(fit: Fit) -> None:
    if unpooled(fit.family) is not fit.family:
        raise InputError(
            "This fit pools several cuts, so its draws explain different outcomes. To compare models, fit "
            "each with `cuts=1`."
        )


def _scored(units: Units, groups: NDArray[np.int64]) -> Scored:
    """Classes are numbered as they first occur, and nodes sorted, so that no coding or order matters."""
    columns = [pd.factorize(column)[0] * (column >= 0) - (column < 0) for column in units.outcomes.T]
    outcomes = b"".join(sorted(column.astype(np.int16).tobytes() for column in columns))
    return Scored(units.name, tuple(units.labels), outcomes, groups.astype(np.int64).tobytes())
