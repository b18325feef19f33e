"""Groups of interchangeable variables, of which at least one is in."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.joint import estimates, flat_draws
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.units import inputs_of

COPY = 1 - 1e-6  # a correlation past this is an exact copy, which the data can't tell from the original


def credible_sets(
    trace: xr.DataTree,
    coverage: float = 0.95,
    *,
    min_correlation: float = 0.5,
    max_size: int = 25,
    var_name: str | None = None,
) -> pd.DataFrame:
    """Small groups of correlated variables, of which at least one is in with high probability.

    Where several variables would each do, none has a high probability of its own, but their set has. A
    set grows from its most probable member, by the variable that is in most of the draws that it doesn't
    cover yet. Sets don't overlap, and a column's exact copies always join it.

    Parameters
    ----------
    trace, var_name
        As in `inclusion`.
    coverage
        The probability that a set must reach.
    min_correlation
        The least absolute correlation between any two members, after any cuts.
    max_size
        Larger sets aren't reported. Exact copies count as one.

    Returns
    -------
    DataFrame
        A row for each set, the smallest first: its ``variables`` (a tuple, the most probable first),
        ``size``, ``probability``, ``mcse`` and ``least_correlation``. A network's sets are of one node's
        parents, and the first column is that ``target``.

    Examples
    --------
    >>> X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(60, 3)), columns=["a", "b", "c"])
    >>> trace = bs.sample(bs.boolean_model(X.assign(copy=X.a), X.a & X.b), random_seed=1)
    >>> [sorted(members) for members in bs.credible_sets(trace)["variables"]]
    [['b'], ['a', 'copy']]
    """
    if not (0 < coverage <= 1 and 0 <= min_correlation <= 1 and max_size >= 1):
        raise InputError("coverage and min_correlation must be between 0 and 1, and max_size at least 1.")
    fit = Fit(trace, var_name)
    columns = _standardised(inputs_of(fit.family))
    by_target = flat_draws(fit).reshape(-1, len(fit.names), len(fit.index) // len(fit.names)).view(np.bool_)
    rows, events = [], []
    for target in range(by_target.shape[2]):
        draws = by_target[:, :, target]
        for members in _sets(draws, columns, coverage, min_correlation, max_size):
            least = np.abs(columns[members] @ columns[members].T).min() if len(members) > 1 else 1.0
            names = tuple(fit.names[member] for member in members)
            rows.append((fit.names[target], names, len(members), min(float(least), 1.0)))
            events.append(draws[:, members].any(axis=1))
    table = pd.DataFrame(rows, columns=["target", "variables", "size", "least_correlation"])
    table = table.assign(**estimates(fit, np.array(events, bool).T))
    shown = ["target"] * (fit.indicators.ndim == 4) + ["variables", "size", "probability", "mcse"]
    table = table.sort_values(["size", "probability"], ascending=[True, False], ignore_index=True)
    return table[[*shown, "least_correlation"]]


def _standardised(values: NDArray) -> NDArray[np.float64]:
    """``[variable, row]``, so that products are correlations. A missing cell is at its column's mean."""
    columns, seen = np.array(values.T, np.float64, order="C"), ~np.isnan(values.T)
    columns -= (columns.sum(axis=1, where=seen) / np.maximum(seen.sum(axis=1), 1))[:, None]
    columns[~seen] = 0
    lengths = np.sqrt(np.einsum("ij,ij->i", columns, columns))
    columns /= np.where(lengths > 0, lengths, 1)[:, None]
    return columns


def _sets(
    draws: NDArray[np.bool_], columns: NDArray, coverage: float, min_correlation: float, max_size: int
) -> Iterator[NDArray[np.int64]]:
    counts = draws.sum(axis=0)
    seen = np.flatnonzero(counts)
    seen = seen[np.argsort(-counts[seen], kind="stable")]
    draws, among, free = draws[:, seen], columns[seen], np.ones(len(columns), bool)
    for seed in range(len(seen)):
        if not free[seen[seed]]:
            continue
        if counts[seen[seed]] < len(draws) * coverage / max_size / 10:
            return
        eligible = free[seen] & (np.arange(len(seen)) >= seed)
        grown = _grow(seed, draws, among, eligible, coverage, min_correlation, max_size)
        if grown is not None:
            members = np.abs(columns @ among[grown].T).max(axis=1) > COPY
            members[seen[grown]] = True
            found = np.flatnonzero(members & free)
            free[found] = False
            yield found[np.argsort(-counts[found], kind="stable")]


def _grow(
    seed: int,
    draws: NDArray[np.bool_],
    columns: NDArray,
    eligible: NDArray[np.bool_],
    coverage: float,
    min_correlation: float,
    max_size: int,
) -> list[int] | None:
    """Add members to a seed until they cover enough draws, or return None if they can't."""
    members, candidates, uncovered = [seed], np.flatnonzero(eligible), np.arange(len(draws))
    allowed = (1 - coverage) * len(draws) + 1e-9
    while True:
        correlations = np.abs(columns[candidates] @ columns[members[-1]])
        joined = [members[-1], *candidates[correlations > COPY]]
        uncovered = uncovered[~draws[np.ix_(uncovered, joined)].any(axis=1)]
        if len(uncovered) <= allowed:
            return members
        candidates = candidates[(correlations >= min_correlation) & (correlations <= COPY)]
        covers = draws[np.ix_(uncovered, candidates)]
        if len(members) >= max_size or (~covers.any(axis=1)).sum() > allowed:
            return None
        members.append(int(candidates[covers.sum(axis=0).argmax()]))
