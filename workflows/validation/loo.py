"""Leave-one-out cross-validation, by importance sampling where that is reliable and else by refits."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import arviz_stats
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDDataLOO
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.predict import forecast, some_states
from bayesieve.diagnostics.answers.recalibration import GROUP as RECALIBRATION
from bayesieve.diagnostics.convergence.check import ConvergenceWarning
from bayesieve.diagnostics.fit import Fit
from bayesieve.workflows.executor import Executor
from bayesieve.workflows.fitting.sample import DEFAULT_MAX_SECONDS
from bayesieve.workflows.validation.held_out import (
    REFIT_PRECISION,
    deal,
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
    family: tuple[str, str] | None = None  # its name, and what its scores are of

    def difference(self, other: "Scored") -> str | None:
        """What differs, if anything. The rows of an array match any labels."""
        rows, others = sorted((self.rows, other.rows), key=lambda rows: isinstance(rows[0], str))
        unlabelled = isinstance(others[0], str) and rows == tuple(range(len(others)))
        if self.unit != other.unit or not (rows == others or unlabelled):
            return "rows"
        if self.outcomes != other.outcomes:
            return "outcomes, or the ways in which they are measured,"
        return "groups" if self.groups != other.groups else None


@dataclass(kw_only=True, repr=False)
class LeaveOneOut(ELPDDataLOO):
    """ArviZ's result, which also knows its ``unit`` and which of them were ``refitted``."""

    unit: str
    refitted: xr.DataArray
    scored: Scored

    def _header(self) -> str:
        refits = int(self.refitted.sum())
        return f"Leaving out each of {self.n_data_points:,} {self.unit}s; {refits:,} by refits."


def compare(fits: Mapping[str, xr.DataTree | LeaveOneOut], **options: Any) -> pd.DataFrame:
    """Rank fits of the same rows and outcomes by leave-one-out: ``arviz.compare``, after checking that.

    Parameters
    ----------
    fits
        Traces, or results of `loo`, by name.
    **options
        For `loo`, which is run on each trace.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(60, 8))
    >>> models = {f"up to {size}": bs.boolean_model(X, X[:, 0] ^ X[:, 1], max_size=size) for size in (1, 2)}
    >>> bs.compare({name: bs.exact(model) for name, model in models.items()}).index[0]
    'up to 2'
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError('Give two or more fits by name, as in {"additive": one, "rule": another}.')
    results = {
        name: fit if isinstance(fit, LeaveOneOut) else loo(fit, **options) for name, fit in fits.items()
    }
    require_same({name: result.scored for name, result in results.items()})
    return arviz_stats.compare(results, round_to="none")


def scored(fit: Fit, groups: Any = None) -> Scored:
    """What `loo` would score in this fit."""
    units = fit.family.units
    numbers = number_groups(groups, units)[0].astype(np.int64)
    family = None if fit.is_network else (fit.family.only_outcome.kind, fit.family.only_outcome.scored_as)
    return Scored(units.name, tuple(units.labels), units.outcome.fingerprint, numbers.tobytes(), family)


def require_same(fits: Mapping[str, Scored]) -> None:
    """Refuse fits whose scores can't be compared."""
    (first, own), *others = fits.items()
    for name, other in others:
        if own.family and other.family and own.family[1] != other.family[1]:
            gives = ", and ".join(f"{kind!r} gives {what}" for kind, what in (own.family, other.family))
            raise InputError(
                f"{first!r} and {name!r} can't be compared, because of their outcomes' families: {gives}. "
                "Fit both with one family, or compare their cross-validations by a score other than log loss."
            )
        if difference := own.difference(other):
            raise InputError(f"{first!r} and {name!r} can't be compared: their {difference} differ.")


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
    """The log probability of each row under the fit of all others, for `compare`.

    It is found by importance sampling. The model is refitted for rows whose weights are unreliable, for
    all rows if the likelihood preselects by the outcome, and for ``groups``. So is a network with pooled
    cuts, learned propensities or continuous nodes, which is scored on its levels. A network's unit is one
    transition of a time series, or one independent row, with all its nodes.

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
    >>> bs.loo(bs.exact(bs.boolean_model(X, X[:, 0] ^ X[:, 1]))).n_data_points
    60
    """
    if not (isinstance(max_refits, int | np.integer) and max_refits >= 2):
        raise InputError(f"max_refits must be a whole number of at least 2, not {max_refits!r}.")
    trace = trace.drop_nodes(RECALIBRATION, errors="ignore") if isinstance(trace, xr.DataTree) else trace
    fit, rng = Fit(trace, var_name), np.random.default_rng(random_seed)
    if model is not None:
        check_model(fit, model)
    units = fit.family.units
    numbers, labels = number_groups(groups, units)
    # Pooled draws are of no one posterior, and those of continuous nodes aren't given the scored levels.
    can_weigh = fit.family.unpooled() is fit.family and fit.family.scores_units
    must_refit = len(labels) < len(numbers) or fit.family.screens_by_outcome or not can_weigh
    terms, shapes = (np.zeros(len(numbers)), np.full(len(numbers), np.inf)) if must_refit else _weighted(fit)
    redone, converged = np.flatnonzero(shapes > GOOD_K), True
    if len(redone) and not must_refit and model is None and whole_prior(fit) is None:
        message = f"Importance sampling is unreliable for {len(redone):,} {units.name}s, which need refits."
        warnings.warn(f"{message} {NEEDS_MODEL}", ConvergenceWarning, stacklevel=2)
        redone = redone[:0]
    if len(redone):
        own = np.unique(numbers[redone], return_inverse=True)[1]
        fold_of = deal(own, units.outcome.strata[redone], max_refits, rng)
        folds = [redone[fold_of == fold] for fold in range(fold_of.max() + 1)]
        refit, executor = Refit(trace, model, var_name), Executor(n_jobs, scheduler)
        found, converged, _ = forecast_folds(refit, folds, rng, executor, precision, max_seconds)
        terms[np.concatenate(folds)], shapes[redone] = found.log_density, 0.0
    unit = units.name if len(labels) == len(numbers) else "group"

    def by_unit(values: NDArray) -> xr.DataArray:
        return xr.DataArray(values, {unit: pd.Index(labels, tupleize_cols=False)}, unit)

    each = np.bincount(numbers, terms)
    in_sample = forecast(fit, fit.family.own_rows(), units.outcome)
    return LeaveOneOut(
        elpd=float(each.sum()),
        se=float(np.sqrt(len(each) * each.var())),
        p=float(in_sample.log_density.sum() - each.sum()),
        n_samples=int(np.prod(fit.indicators.shape[:2])),
        n_data_points=len(each),
        scale="log",
        warning=bool(shapes.max() > GOOD_K or not converged),
        good_k=GOOD_K,
        elpd_i=by_unit(each),
        pareto_k=by_unit(np.bincount(numbers, shapes)),
        unit=unit,
        refitted=by_unit(np.isin(np.arange(len(each)), numbers[redone])),
        scored=scored(fit, groups),
    )


def _weighted(fit: Fit) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each unit's term by importance sampling, and the Pareto shape of its weights.

    A weight is one over the unit's probability given the draw and the other units. With rates and
    coefficients summed out these vary far less than the usual ones, so they aren't smoothed.
    """
    is_acyclic = getattr(fit.record.prior, "acyclic", False)
    if fit.constant("exact") is not None and fit.family.has_factors and not is_acyclic:
        return _weighted_by_factor(fit)
    states = list(some_states(fit, MOST_DRAWS))
    counts = np.array([len(state.draws) for state in states])
    log_weights = np.empty((len(states), len(fit.family.units.places)))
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
