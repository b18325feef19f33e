"""Refuse new rows whose numbers are on another scale than the training rows', and let outliers pass."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.data.matrices import Matrix, dense
from bayesieve.data.numbers import equal_but_for_rounding

# Far-out cells say something of the whole table once they fill this many rows or columns.
MANY_ROWS, MANY_COLUMNS = 5, 10
LEAST_TRAINING_ROWS = 10
SEEN_ROWS, SEEN_COLUMNS = 2000, 500  # A larger table is judged by an even sample.
NARROW = 50  # Among more columns, a few leave their range in any new study: genes that were off.


def check_scale(training: Matrix, new: Matrix, names: list[Any], numeric: NDArray[np.bool_]) -> None:
    """Compare the `numeric` columns of two arrays of rows."""
    columns = _spread(np.flatnonzero(numeric), SEEN_COLUMNS)
    if training.shape[0] < LEAST_TRAINING_ROWS or not new.shape[0] or not len(columns):
        return
    old, given = (pd.DataFrame(dense(part[:, columns])) for part in (training, _spread(new, SEEN_ROWS)))
    low, high = old.min().astype(float), old.max().astype(float)
    judged = ~equal_but_for_rounding(low.to_numpy(), high.to_numpy()) & given.notna().any()
    low, high, given = low[judged], high[judged], given.loc[:, judged].astype(float)
    beyond = np.maximum(low - given, given - high) / (high - low)  # in training ranges
    many_rows = given.count() >= MANY_ROWS
    if len(low) >= MANY_COLUMNS:
        off = beyond.median() > np.where(many_rows, 0.1, 0.4)
        other_scale = off.mean() > 0.5 or _other_magnitude(_spread(old, SEEN_ROWS).loc[:, judged], given)
    else:
        off = many_rows & (beyond.min() > 0.5)
        other_scale = off.mean() > 0.5
    if not other_scale and len(columns) < NARROW:
        off = many_rows & (beyond.min() > 3)
        other_scale = off.any()
    if other_scale:
        ratios = np.log1p(given.abs().median()) - np.log1p(old.loc[:, judged].astype(float).abs().median())
        shown = off.index[off] if off.any() else [ratios.abs().idxmax()]
        first, others = shown[0], [names[columns[place]] for place in shown[1:]]
        raise InputError(
            f"The new data are on another scale than the fit's: {names[columns[first]]!r} is around "
            f"{given[first].median():.3g}, but was around {old[first].median():.3g} ({low[first]:.3g} to "
            f"{high[first]:.3g}){f'; likewise {listing(others, 3)}' if others else ''}. Is one of them "
            "logged, standardised or in other units? Prepare the new data as the training data were."
        )


def _other_magnitude(old: pd.DataFrame, new: pd.DataFrame) -> bool:
    """Compare signs, and each row's large values: the logs of counts lie within the range of the counts."""
    old, large = old.astype(float), max(0.9, 1 - 5 / old.shape[1])
    enough = len(new) >= MANY_ROWS or old.shape[1] >= NARROW
    if enough and ((old < 0).mean(axis=1) > 0.1).all() and new.min(axis=None) > 0:
        return True
    before, now = (part.abs().quantile(large, axis=1, interpolation="lower") for part in (old, new))
    least = before.quantile(0.25 if len(new) >= MANY_ROWS else 0)
    if old.min(axis=None) < 0:  # Among centred columns, a row of small values is an average one.
        least = min(least, old.median().abs().quantile(large))
    most = max(before.max(), old.abs().max().quantile(large))
    return 0 < now.median() < least / 5 or now.median() > 3 * most


def _spread(items: Any, most: int) -> Any:
    return items[:: items.shape[0] // most + 1]
