"""How probable each variable or edge is, and how well the draws pin that down."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.target_fits import TargetFits
from bayesieve.diagnostics.fit import Fit

ALWAYS = 1 - 1e-9  # the prior probability of what is forced in
BATCHES_PER_CHAIN = 8
MOST_WATCHED = 24
LEAST_WATCHED_VARIANCE = 0.02  # rarer indicators make R-hat raise false alarms, and have small errors anyway


class Frequencies(NamedTuple):
    """How often each indicator was on. All are flat."""

    mean: NDArray[np.float64]
    mcse: NDArray[np.float64]
    by_chain: NDArray[np.float64]  # [chain, indicator]
    watched: NDArray[np.int64]  # the indicators that vary most


def frequencies(indicators: NDArray[np.int8]) -> Frequencies:
    """Average ``[chain, draw, ...]``.

    The error is from batch means, which are quick for thousands of indicators. For those that vary
    most it is ArviZ's, if that is larger: it also sees correlation that outlasts a batch.
    """
    flat = indicators.reshape(*indicators.shape[:2], -1)
    batches = np.array_split(flat, min(BATCHES_PER_CHAIN, flat.shape[1]), axis=1)
    lengths = np.array([batch.shape[1] for batch in batches])[:, None, None]
    sums = np.stack(
        [batch.sum(axis=1, dtype=np.int16 if lengths[0] < 2**15 else np.int64) for batch in batches]
    )
    by_chain = sums.sum(axis=0) / flat.shape[1]
    mean, mcse = by_chain.mean(axis=0), np.zeros(flat.shape[2])
    moved = np.flatnonzero((mean > 0) & (mean < 1))
    mcse[moved] = (sums[:, :, moved] / lengths).std(axis=(0, 1), ddof=1) / np.sqrt(len(batches) * len(flat))
    variance = (mean * (1 - mean))[moved]
    ranked = np.argsort(-np.maximum(mcse[moved], variance / 25), kind="stable")
    watched = moved[ranked[variance[ranked] > LEAST_WATCHED_VARIANCE][:MOST_WATCHED]]
    if len(watched) and flat.shape[1] >= 4:
        errors = array_stats.mcse(np.moveaxis(flat[:, :, watched], 2, 0).astype(float))
        mcse[watched] = np.fmax(mcse[watched], errors)
    return Frequencies(mean, mcse, by_chain, watched)


def probabilities(fit: Fit) -> pd.DataFrame:
    """Every indicator's probability, its Monte Carlo error and its prior, in flat order."""
    if (exact := fit.constant("exact")) is not None:
        probability, mcse = exact.ravel(), np.zeros(exact.size)
    else:
        probability, mcse, *_ = frequencies(fit.indicators)
    prior, is_whole = fit.constant("prior"), fit.statistic("prior_is_whole")
    known = prior is not None and is_whole is not None and is_whole.all()
    table = {"probability": probability, "mcse": mcse, "prior": np.ravel(prior) if known else np.nan}  # type: ignore[arg-type]
    return pd.DataFrame(table, index=fit.index)


def forced_in(fit: Fit) -> NDArray[np.bool_]:
    """Which indicators the prior puts in every model."""
    if fit._records and (prior := fit.record.prior) is not None:
        return prior.start() > 0
    return probabilities(fit)["prior"].to_numpy() > ALWAYS


def forced_in_words(fit: Fit) -> str:
    """What a sentence calls those, or nothing if there are none."""
    words = "the required edges" if fit.is_network else "the forced variables"
    return words if forced_in(fit).any() else ""


def inclusion(trace: xr.DataTree, var_name: str | None = None) -> pd.DataFrame:
    """Each variable's posterior probability of being in the model, the most probable first.

    Parameters
    ----------
    trace
        From `bs.sample`, `pm.sample` or `bs.load`.
    var_name
        The likelihood or the indicators, where the model has several.

    Returns
    -------
    DataFrame
        Indexed by variable. ``mcse`` is the Monte Carlo standard error of ``probability``, and 0 after
        enumeration. ``prior`` is the probability under the whole prior, Potentials included. It is NaN
        where that has no closed form, unless the trace is from `bs.sample`.
    """
    fit = Fit(trace, var_name)
    if fit.is_network:
        raise InputError("This is the fit of a network. Use bs.edges(trace).")
    return probabilities(fit).sort_values("probability", ascending=False, kind="stable")


def edges(trace: xr.DataTree | TargetFits, var_name: str | None = None) -> pd.DataFrame:
    """Each edge's posterior probability, the most probable first.

    Returns
    -------
    DataFrame
        With the columns ``source`` and ``target``, and those of `inclusion`. Self-loops are listed only
        where the prior allows them. ``sign`` is 1 if the source raises the target, -1 if it lowers it, and
        0 if that depends on the other parents or the edge was too rarely drawn. For independent rows,
        ``link`` is the probability of an edge in either direction.
    """
    if isinstance(trace, TargetFits):
        return trace.edges.copy()
    fit = Fit(trace, var_name)
    if not fit.is_network:
        raise InputError("This is not the fit of a network. Use bs.inclusion(trace).")
    table = probabilities(fit)
    if fit._records:
        probability = table["probability"].to_numpy().reshape(fit.indicators.shape[2:])
        columns = fit.family.indicator_columns(fit.indicators, probability)
        table = table.assign(**{name: values.ravel() for name, values in columns.items()})
    loops = np.eye(len(fit.names), dtype=bool).ravel()
    if not (table[["probability", "prior"]][loops] > 0).any(axis=None):
        table = table[~loops]
    return table.sort_values("probability", ascending=False, kind="stable").reset_index()
