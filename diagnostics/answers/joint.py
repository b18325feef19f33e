"""Probabilities of several indicators at once: whole models, pairs, named sets and sizes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.inclusion import frequencies
from bayesieve.diagnostics.fit import Fit, equal_draws
from bayesieve.models.core.indicators import positions

MOST_PAIRED = 5000


def top_models(trace: xr.DataTree, count: int = 10, *, var_name: str | None = None) -> pd.DataFrame:
    """The most probable sets of variables, or whole networks.

    Returns
    -------
    DataFrame
        ``variables`` is a tuple of names, or of ``(source, target)`` edges, and empty for the model in
        which nothing matters. ``probability`` is its share of the draws, with the Monte Carlo error ``mcse``.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(60, 8))
    >>> trace = bs.sample(bs.boolean_model(X, X[:, 0] ^ X[:, 1]), random_seed=1)
    >>> bs.top_models(trace)["variables"][0]
    (0, 1)
    """
    check_count(count)
    fit = Fit(trace, var_name)
    flat = flat_draws(fit)
    groups = equal_draws(flat, np.arange(len(flat)))[:count]
    events = np.zeros((len(flat), len(groups)), bool)
    for column, draws in enumerate(groups):
        events[draws, column] = True
    members = [tuple(fit.index[np.flatnonzero(flat[draws[0]])].tolist()) for draws in groups]
    return pd.DataFrame({"variables": members, "size": map(len, members), **estimates(fit, events)})


def pair_inclusion(trace: xr.DataTree, names: Any = 10, *, var_name: str | None = None) -> pd.DataFrame:
    """The probability that two variables, or two edges, are both in.

    Well above the product of their own probabilities, they act together; near 0, one stands in for the other.

    Parameters
    ----------
    trace, var_name
        As in `inclusion`.
    names
        A list of variables or of ``(source, target)`` edges, or how many of the most probable to take.

    Returns
    -------
    DataFrame
        Square, with each one's own probability on the diagonal.
    """
    fit = Fit(trace, var_name)
    flat = flat_draws(fit)
    if isinstance(names, int | np.integer):
        check_count(names)
        chosen = np.argsort(-flat.sum(axis=0, dtype=np.int32), kind="stable")[:names]
    else:
        chosen = flat_positions(fit, names)
    if len(chosen) > MOST_PAIRED:
        raise InputError(f"Pairs are tabulated for at most {MOST_PAIRED:,} variables, not {len(chosen):,}.")
    columns, index = flat[:, chosen].astype(np.float64), fit.index[chosen]
    return pd.DataFrame(columns.T @ columns / len(flat), index=index, columns=index)


def set_inclusion(trace: xr.DataTree, sets: Any, *, var_name: str | None = None) -> pd.DataFrame:
    """The probability that at least one of a set of variables, or of edges, is in.

    Parameters
    ----------
    trace, var_name
        As in `inclusion`.
    sets
        One list of names, or a mapping from labels to lists, such as `gene_sets` gives. An unknown name is
        an error. A larger set is more probable a priori, too.

    Returns
    -------
    DataFrame
        A row for each set in the given order, with its ``size``, ``probability`` and ``mcse``.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(60, 8))
    >>> trace = bs.sample(bs.boolean_model(X, X[:, 0] ^ X[:, 1]), random_seed=1)
    >>> bs.set_inclusion(trace, {"first": [0, 2], "last": [6, 7]})["probability"].round(1).tolist()
    [1.0, 0.0]
    """
    fit = Fit(trace, var_name)
    named = sets if isinstance(sets, Mapping) else {"any": sets}
    members = [np.unique(flat_positions(fit, names)) for names in named.values()]
    flat = flat_draws(fit)
    events = np.zeros((len(flat), len(members)), bool)
    for column, own in enumerate(members):
        events[:, column] = flat[:, own].any(axis=1)
    table = {"size": [len(own) for own in members], **estimates(fit, events)}
    return pd.DataFrame(table, index=pd.Index(list(named), name="set"))


def size_distribution(trace: xr.DataTree, *, var_name: str | None = None) -> pd.DataFrame:
    """The probability of each number of variables or edges, forced ones included, with its ``mcse``."""
    fit = Fit(trace, var_name)
    sizes = flat_draws(fit).sum(axis=1, dtype=np.int32)
    index = pd.RangeIndex(sizes.max() + 1, name="size")
    return pd.DataFrame(estimates(fit, sizes[:, None] == index.to_numpy()), index=index)


def flat_draws(fit: Fit) -> NDArray[np.int8]:
    """``[draw, indicator]``, through the chains in turn."""
    return fit.indicators.reshape(-1, len(fit.index))


def estimates(fit: Fit, events: NDArray[np.bool_]) -> dict[str, NDArray[np.float64]]:
    """The probability and Monte Carlo error of each event, given as ``[draw, event]``."""
    if not events.size:
        return {"probability": np.zeros(0), "mcse": np.zeros(0)}
    found = frequencies(events.reshape(*fit.indicators.shape[:2], -1).astype(np.int8))
    return {"probability": found.mean, "mcse": found.mcse}


def flat_positions(fit: Fit, names: Any) -> NDArray[np.int64]:
    """Where named variables, or ``(source, target)`` edges, stand among the flat indicators."""
    if not fit.is_network:
        return positions(names, fit.names)
    edges = list(names)
    if any(isinstance(edge, str) or np.shape(edge) != (2,) for edge in edges):
        raise InputError("This is the fit of a network, so give a list of (source, target) pairs.")
    sources, targets = (positions([edge[end] for edge in edges], fit.names) for end in (0, 1))
    return sources * len(fit.names) + targets


def check_count(count: Any) -> None:
    """Refuse a number of rows to show that is not positive and whole."""
    if not (isinstance(count, int | np.integer) and count >= 1):
        raise InputError(f"Ask for a whole number of at least 1, not {count!r}.")
