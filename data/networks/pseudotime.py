"""Single cells as time series: the means of bins along each branch of a pseudotime."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns

MOST_BINS, FEWEST_BINS = 18, 4  # along a branch; with more, a step is too short to show through the noise
LEAST_CELLS = 10  # in a bin, on average
BATCH_ROUNDS = 200


def binned(cells: Columns, pseudotime: Any, batches: NDArray | None) -> tuple[Columns, pd.Series]:
    """Return a row for each bin, in order, and its branch.

    Bins hold equally many cells, so only the order of the pseudotime counts. A mean is as good as blind to
    dropouts, which scale it. Cells whose pseudotime is missing or infinite are off that branch.
    """
    if cells.categories:
        raise InputError(
            f"Column {next(iter(cells.categories))!r} holds labels, which have no mean. Drop it."
        )
    members, bins, branches, labels = [], [], list[Any](), list[str]()
    for branch, given in pd.DataFrame(pseudotime).items():
        times = pd.to_numeric(given, errors="coerce").to_numpy(float)
        if (text := np.isnan(times) & given.notna().to_numpy()).any():
            raise InputError(f"The pseudotime {branch!r} holds {given[text].iloc[0]!r}, which is no number.")
        on = np.flatnonzero(np.isfinite(times))
        ranks, count = np.searchsorted(np.sort(times[on]), times[on]), min(MOST_BINS, len(on) // LEAST_CELLS)
        used, own = np.unique(ranks * count // max(len(on), 1), return_inverse=True)  # ties share a bin
        if len(used) < FEWEST_BINS:
            raise InputError(
                f"The pseudotime {branch!r} has {len(on):,} cells at {len(set(ranks)):,} times. A branch "
                f"needs {FEWEST_BINS * LEAST_CELLS} cells, spread over at least {FEWEST_BINS} times."
            )
        members.append(on)
        bins.append(len(labels) + own)
        branches += [branch] * len(used)
        labels += [f"{branch}, bin {number + 1}" for number in range(len(used))]
    batches = np.zeros(len(cells.rows), int) if batches is None else batches
    means = _means(cells.values, np.concatenate(members), np.concatenate(bins), batches)
    means[:, cells.constant] = np.fmax.reduce(cells.values)[cells.constant]
    return replace(cells, values=means, rows=labels), pd.Series(branches)


def _means(values: NDArray, members: NDArray, bins: NDArray, batches: NDArray) -> NDArray[np.float64]:
    """``[bin, column]``: by least squares, a cell is its bin's mean plus its batch's shift."""
    shape, known = (bins.max() + 1, batches.max() + 1), ~np.isnan(values)
    groups = csr_array(
        (np.ones(len(bins)), (bins * shape[1] + batches[members], members)),
        (shape[0] * shape[1], len(values)),
    )
    sums, counts = ((groups @ each).reshape(*shape, -1) for each in (np.where(known, values, 0), known))
    of_bin, of_batch, shifts = counts.sum(axis=1), counts.sum(axis=0), np.zeros(sums.shape[1:])
    by_bin, by_batch = sums.sum(axis=1), sums.sum(axis=0)
    for _ in range(BATCH_ROUNDS if shape[1] > 1 else 1):
        means = (by_bin - np.einsum("ibc,bc->ic", counts, shifts)) / np.maximum(of_bin, 1)
        # One imagined cell without a shift settles a batch that has its bins to itself.
        shifts = (by_batch - np.einsum("ibc,ic->bc", counts, means)) / (of_batch + 1)
    return np.where(of_bin > 0, means, np.nan)
