"""Credible sets: for each signal, the variables that stand in for each other as its source."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csc_array, issparse

from bayesieve.data.errors import InputError
from bayesieve.data.matrices import dense
from bayesieve.diagnostics.answers.joint import estimates, flat_draws
from bayesieve.diagnostics.fit import Fit

COPY = 1 - 1e-6  # a correlation past this is an exact copy, which the data can't tell from the original
ROUNDING = 5e-5  # how far apart the projections of copies may be, if they were stored in single precision
MOST_TOGETHER = 0.25  # the probability that a set holds two selected variables; the prior alone gives some
LEAST_EXCLUSION = 2.0  # a member is this many times as frequent without the others as with them


class _Limits(NamedTuple):
    """See `credible_sets`."""

    coverage: float
    min_correlation: float
    max_size: int


def credible_sets(
    trace: xr.DataTree,
    coverage: float = 0.95,
    *,
    min_correlation: float = 0.5,
    max_size: int = 25,
    var_name: str | None = None,
) -> pd.DataFrame:
    """For each signal, a small group of correlated variables of which one is in with high probability.

    Where several variables would each do, none has a high probability of its own, but their set has. The
    members stand in for each other: each is at least twice as probable when the others are out, and two are
    in together with a probability of at most 1/4. So separate signals get separate sets, even if they are
    correlated. Sets don't overlap, and a column's exact copies always join it and count as one.

    Parameters
    ----------
    trace, var_name
        As in `inclusion`.
    coverage
        The probability that a set must reach.
    min_correlation
        The least absolute correlation between any two members, after any cuts.
    max_size
        Larger sets aren't reported.

    Returns
    -------
    DataFrame
        A row for each set, the smallest first: its ``variables`` (a tuple, the most probable first),
        ``size``, ``probability``, ``mcse``, ``least_correlation``, and the probability that two members are
        in ``together``. A network's sets are of one node's parents, and the first column is that ``target``.

    Examples
    --------
    >>> X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(60, 3)), columns=["a", "b", "c"])
    >>> trace = bs.sample(bs.boolean_model(X.assign(copy=X.a), X.a & X.b), random_seed=1)
    >>> [sorted(members) for members in bs.credible_sets(trace)["variables"]]
    [['b'], ['a', 'copy']]
    """
    if not (0 < coverage <= 1 and 0 <= min_correlation <= 1 and max_size >= 1):
        raise InputError("coverage and min_correlation must be between 0 and 1, and max_size at least 1.")
    fit, limits = Fit(trace, var_name), _Limits(coverage, min_correlation, max_size)
    inputs, flat, labels = fit.family.inputs, flat_draws(fit).view(np.bool_), fit.names
    if issparse(inputs):  # Only the columns of some draw are made dense.
        used = np.flatnonzero(flat.any(axis=0) | (np.arange(len(labels)) == 0))
        inputs, flat, labels = dense(inputs[:, used]), flat[:, used], [labels[each] for each in used]
    columns, count = _standardised(inputs), len(labels)
    originals = _originals(columns)
    on = np.array(np.unravel_index(np.flatnonzero(flat), (len(flat), count, flat.shape[1] // count)))
    rows, events = [], []
    for target, places in pd.Series(on[2]).groupby(on[2]).indices.items():
        draw, variable, _ = on[:, places]
        merged = csc_array((np.ones(len(draw), bool), (draw, originals[variable])), (len(flat), count))
        counts = np.bincount(variable, minlength=count)
        for distinct in _sets(merged, columns, limits):
            members = np.flatnonzero(np.isin(originals, distinct))
            names = tuple(labels[each] for each in members[np.argsort(-counts[members], kind="stable")])
            least = np.abs(columns[distinct] @ columns[distinct].T).min() if len(distinct) > 1 else 1.0
            held = merged[:, distinct].sum(axis=1)
            rows.append((fit.names[target], names, len(names), min(float(least), 1.0), (held > 1).mean()))
            events.append(held > 0)
    table = pd.DataFrame(rows, columns=["target", "variables", "size", "least_correlation", "together"])
    table = table.assign(**estimates(fit, np.array(events, bool).T))
    shown = ["target"] * fit.is_network + ["variables", "size", "probability", "mcse"]
    table = table.sort_values(["size", "probability"], ascending=[True, False], ignore_index=True)
    return table[[*shown, "least_correlation", "together"]]


def _standardised(values: NDArray) -> NDArray[np.float64]:
    """``[variable, row]``, so that products are correlations. A missing cell is at its column's mean."""
    columns = np.array(values.T, np.float64, order="C")
    gaps = np.isnan(columns)
    columns[gaps] = 0
    columns -= (columns.sum(axis=1) / np.maximum((~gaps).sum(axis=1), 1))[:, None]
    columns[gaps] = 0
    lengths = np.sqrt(np.einsum("ij,ij->i", columns, columns))
    columns /= np.where(lengths > 0, lengths, 1)[:, None]
    return columns


def _originals(columns: NDArray[np.float64]) -> NDArray[np.int64]:
    """For each column, the one that stands for all its exact copies.

    Copies are neighbours when sorted by their projection on any direction, so no other pair is compared.
    """
    projections = np.abs(columns @ np.random.default_rng(0).normal(size=columns.shape[1]))
    order = np.argsort(projections, kind="stable")
    close, is_new = np.flatnonzero(np.diff(projections[order]) < ROUNDING), np.ones(len(order), bool)
    is_new[close + 1] = np.abs(np.vecdot(columns[order[close]], columns[order[close + 1]])) <= COPY
    return order[is_new][is_new.cumsum() - 1][np.argsort(order)]


def _sets(draws: csc_array, columns: NDArray[np.float64], limits: _Limits) -> Iterator[NDArray[np.int64]]:
    """Try each variable as the most probable member of a set. ``draws`` is ``[draw, variable]``."""
    shares = np.diff(draws.indptr) / draws.shape[0]
    seen = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    draws, columns, shares, free = draws[:, seen], columns[seen], shares[seen], np.ones(len(seen), bool)
    seeds = np.flatnonzero(shares >= limits.coverage / limits.max_size)
    for seed, correlations in zip(seeds, np.abs(columns[seeds] @ columns.T), strict=True):
        if not free[seed]:
            continue
        later = free & (np.arange(len(seen)) > seed) & (correlations >= limits.min_correlation)
        near = np.append(seed, np.flatnonzero(later))
        if shares[near[: limits.max_size]].sum() < limits.coverage - 1e-9:
            continue
        if (members := _grow(draws[:, near].astype(float), columns[near], limits)) is not None:
            free[near[members]] = False
            yield seen[near[members]]


def _grow(draws: csc_array, columns: NDArray[np.float64], limits: _Limits) -> list[int] | None:
    """Add stand-ins to the first variable until they cover enough draws, or return None if they can't.

    The next member is the one whose indicator has the most negative covariance with the set's. That of a
    separate signal is near zero, however many of the uncovered draws it is in.
    """
    members, held = [0], np.zeros(draws.shape[0])  # how many members each draw holds
    counts, eligible = np.diff(draws.indptr), np.ones(len(columns), bool)
    while True:
        last = members[-1]
        held[draws.indices[draws.indptr[last] : draws.indptr[last + 1]]] += 1
        if (covered := (held > 0).mean()) >= limits.coverage - 1e-9:
            return members
        eligible &= np.abs(columns @ columns[last]) >= limits.min_correlation
        eligible[last] = False
        gained, doubled = (np.array([held == 0, held == 1]) @ draws) / len(held)
        with_set, without = (counts / len(held) - gained) / covered, gained / (1 - covered)
        fitting = eligible & (without > LEAST_EXCLUSION * with_set)
        fitting &= (held > 1).mean() + doubled <= MOST_TOGETHER
        if len(members) >= limits.max_size or not fitting.any():
            return None
        members.append(int(np.where(fitting, without - with_set, -np.inf).argmax()))
