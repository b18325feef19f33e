"""Sharper class probabilities for wide tables, learned by leave-one-out within the training rows."""

import warnings
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.special import softmax

from bayesieve.diagnostics.answers.recalibration import GROUP, LEAST_PROBABILITY, pooled
from bayesieve.diagnostics.convergence.check import ConvergenceWarning
from bayesieve.diagnostics.fit import Fit
from bayesieve.workflows.fitting.sample import sample
from bayesieve.workflows.validation.refit import fixed_model, whole_prior

MOST_ROWS = 1000  # with more, the posterior has rows enough to be sure by itself
STATES = 500
COMPANION_RUN: dict[str, Any] = {"chains": 2, "draws": 150, "tune": 80}
# Both powers are log-normal a priori around 0.8, so that two fits that agree are surer than either.
MEDIAN_POWER, POWER_SPREAD = 0.8, 0.6
NODES = np.linspace(-4, 2.5, 14)
MOST_EMPTY = 0.01  # of the draws. Without a clear signal, importance sampling would flatter the fit.
SURE = 30.0  # log odds


def recalibrate(trace: xr.DataTree, *, random_seed: Any = 0, cores: int | None = None) -> xr.DataTree:
    """A copy of a fit of classes whose predictions are recalibrated, as the estimators' and commands' are.

    Where many genes each tell the classes apart, the posterior averages over small sets of them, and is less
    sure of a new row than their agreement warrants. So the background is fitted alone too, and the two
    fits' probabilities are each raised to a power and multiplied. The powers are learned from both fits'
    leave-one-out predictions of the training rows.

    This changes `predict` and `cross_validate`, and no other answer. Only a fit of classes with a background,
    a fixed prior, a clear signal, at most 1,000 rows and at least as many columns is recalibrated; any other,
    and a sum of rules, is returned as is.

    Parameters
    ----------
    trace
        From `bs.sample`, `pm.sample` or `bs.load`.
    random_seed, cores
        For the fit of the background.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 80))
    >>> trace = bs.sample(bs.probit_model(X, X[:, 2] > 0), precision=0.1, random_seed=1)
    >>> bs.predict(bs.recalibrate(trace), X).shape
    (40, 2)
    """
    fit = Fit(trace)
    if fit.posterior.attrs.get("interrupted") or len(fit._records) != 1:
        return trace
    if (prior := whole_prior(fit)) is None or not _is_wide_table_of_classes(fit):
        return trace
    many = fit.family.has_many_effects(fit.all_fields())
    if many is None or ((fit.indicators == prior.start()).all(axis=2) & ~many[0]).mean() > MOST_EMPTY:
        return trace
    model = fixed_model(fit.indicators_name, prior.emptied(), fit.name, fit.family.doubting_many(-SURE))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        companion = Fit(sample(model, random_seed=random_seed, cores=cores, **COMPANION_RUN))
    nodes, codes = np.array(list(product(NODES, NODES))), fit.family.observed
    powers = MEDIAN_POWER * np.exp(POWER_SPREAD * nodes)
    left_out = pooled(_left_out(fit), _left_out(companion), powers)[:, np.arange(len(codes)), codes]
    weights = softmax(
        np.log(np.maximum(left_out, LEAST_PROBABILITY)).sum(axis=1) - (nodes**2).sum(axis=1) / 2
    )
    extended = trace.copy()
    extended[GROUP] = xr.DataTree(
        xr.Dataset(
            {
                "parameters": (("companion", "place"), np.concatenate(companion.all_fields()["parameters"])),
                "powers": (("pair", "fit"), powers),
                "weight": ("pair", weights),
            }
        )
    )
    return extended


def _is_wide_table_of_classes(fit: Fit) -> bool:
    family = fit.family
    return bool(
        family.is_linear
        and family.only_outcome.labels
        and len(family.observed) <= min(MOST_ROWS, len(family.names))
        and not family.screens_by_outcome
    )


def _left_out(fit: Fit) -> NDArray[np.float64]:
    """Each row's class probabilities under the fit of the others, by importance sampling."""
    codes, total = fit.family.observed, np.zeros(1)
    for state in fit.states(STATES):
        found = state.family.predict_left_out(state.indicators)
        total = total + found / np.maximum(found[np.arange(len(codes)), codes, None], LEAST_PROBABILITY)
    return total / total.sum(axis=1, keepdims=True)
