"""Turn numbers into a few levels per column, alike for training rows and new ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesieve.data.cuts import CUTS
from bayesieve.data.errors import InputError, unknown_name, warn_of_unseen
from bayesieve.data.numbers import blocks, compact, equal_but_for_rounding
from bayesieve.data.outcome import MAX_DISCRETE, MAX_LEVELS

MISSING = 255
MOST_WARNED = 10  # columns


@dataclass(frozen=True, eq=False)
class Levels:
    """How each column maps to the levels 0, 1, ...

    A row of `points`, padded with NaN, holds a discrete column's sorted values or a continuous column's
    thresholds. A value equal to a threshold belongs to the level below it.
    """

    counts: np.ndarray
    continuous: np.ndarray
    points: np.ndarray

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Each cell's level as uint8; `MISSING` for NaN and for a discrete value not seen in training."""
        values = np.asarray(values)
        levels = np.empty_like(values, dtype=np.uint8)
        for columns, continuous, count in self._alike(len(values)):
            cells = values[:, columns]
            points = compact(self.points[columns, : count - continuous])
            level = np.zeros_like(cells, dtype=np.uint8)
            seen = ~np.isnan(cells) if continuous else np.zeros_like(cells, dtype=bool)
            for point in points.T:
                level += cells > point
                if not continuous:
                    seen |= cells == point
            levels[:, columns] = level if seen.all() else np.where(seen, level, MISSING)
        return levels

    def label(self, column: int, level: int) -> Any:
        """The value of a discrete column's level, or the interval of a continuous one's as text."""
        points, last = self.points[column], self.counts[column] - 1
        if not self.continuous[column]:
            value = float(points[level])
            return int(value) if value.is_integer() else value
        if level == 0:
            return f"<= {points[0]:.4g}" if last else "any"
        if level == last:
            return f"> {points[level - 1]:.4g}"
        return f"({points[level - 1]:.4g}, {points[level]:.4g}]"

    def _alike(self, n_rows: int) -> Iterator[tuple[np.ndarray, bool, int]]:
        """Blocks of columns of one kind and one number of levels."""
        kinds = 2 * self.counts + self.continuous
        for kind in np.unique(kinds).tolist():
            columns = np.flatnonzero(kinds == kind)
            for block in blocks(len(columns), n_rows):
                yield columns[block], bool(kind % 2), kind // 2


def warn_of_unseen_levels(names: list, values: np.ndarray, levels: np.ndarray) -> None:
    """Name the values of new rows that `Levels.encode` had no level for, in the first few such columns."""
    lost = (levels == MISSING) & ~np.isnan(values)
    for column in np.flatnonzero(lost.any(axis=0))[:MOST_WARNED]:
        warn_of_unseen(names[column], np.unique(values[lost[:, column], column]).tolist())


def fit_levels(values: np.ndarray, cut: Any = "default", categorical: np.ndarray | None = None) -> Levels:
    """Find each column's levels.

    Parameters
    ----------
    values : ndarray
        Rows by variables, with NaN for a missing cell.
    cut : str, float or array
        A rule from `CUTS`, or one number, for every continuous column. Or a number (or a row of numbers)
        for each column, which cuts a discrete column too; NaN there leaves a column to the default.
    categorical : ndarray of bool, optional
        Columns that hold codes, and are never cut.
    """
    values = np.asarray(values)
    n_rows, n_columns = values.shape
    categorical = np.zeros(n_columns, bool) if categorical is None else np.asarray(categorical, bool)
    if isinstance(cut, str) and cut not in CUTS:
        raise unknown_name(cut, CUTS, "cut")
    given = None if isinstance(cut, str) else _given_cuts(cut, n_columns)
    rule = cut if isinstance(cut, str) else "default"
    continuous = np.zeros(n_columns, bool)
    found: list[tuple[Any, np.ndarray]] = []
    for block in blocks(n_columns, n_rows):
        continuous[block], points = _fit_block(values[:, block], rule, categorical[block], block.start)
        found.append((block, points))
    if given is not None:
        chosen = continuous if np.ndim(cut) == 0 else ~categorical & ~np.isnan(given[:, 0])
        continuous = continuous | chosen
        found.append((chosen, given[chosen]))
    points = np.full((n_columns, max((part.shape[1] for _, part in found), default=1)), np.nan)
    for columns, part in found:
        points[columns] = np.nan
        points[columns, : part.shape[1]] = part
    counts = np.maximum(1, (~np.isnan(points)).sum(axis=1) + continuous)
    return Levels(counts.astype(np.int64), continuous, points)


def _given_cuts(cut: Any, n_columns: int) -> np.ndarray:
    given = np.asarray(cut, dtype=float)
    if given.ndim == 0 and np.isfinite(given):
        return np.full((n_columns, 1), given)
    if given.ndim not in (1, 2) or len(given) != n_columns or not 0 < given.size < n_columns * MAX_LEVELS:
        raise InputError(f"Give one cut for all columns or one for each of the {n_columns}, not {cut!r}.")
    return _without_repeats(np.sort(given.reshape(n_columns, -1), axis=1))


def _fit_block(
    values: np.ndarray, rule: str, categorical: np.ndarray, first: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which of these columns are continuous, and the points of each."""
    # NumPy's vectorised sort takes nothing narrower than 32 bits.
    ordered = values.T.astype(np.result_type(values, np.float32), order="C")
    ordered.sort(axis=1)
    fresh = ~np.isnan(ordered)
    sizes = fresh.sum(axis=1) if np.isnan(ordered[:, -1]).any() else np.full(len(ordered), len(values))
    fresh[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    distinct = np.count_nonzero(fresh, axis=1)
    if (crowded := categorical & (distinct > MAX_LEVELS)).any():
        raise InputError(
            f"Column {first + crowded.argmax()} has {distinct[crowded][0]:,} labels, like an id. "
            f"Drop it, or group its labels (at most {MAX_LEVELS})."
        )
    highest = ordered[np.arange(len(ordered)), sizes - 1]
    noise = equal_but_for_rounding(ordered[:, 0], highest) & (distinct > 1)
    to_cut = ~categorical & (distinct > MAX_DISCRETE) & ~noise
    discrete = ~to_cut & ~noise
    points = np.full((len(ordered), distinct.max(where=discrete, initial=2)), np.nan)
    fresh[~discrete] = False
    points[np.arange(points.shape[1]) < (distinct * discrete)[:, None]] = ordered[fresh]
    if to_cut.any():
        thresholds = _thresholds(ordered[to_cut], sizes[to_cut], highest[to_cut, None], rule)
        points[to_cut, : thresholds.shape[1]] = thresholds
    return ~discrete, points


def _thresholds(ordered: np.ndarray, sizes: np.ndarray, highest: np.ndarray, rule: str) -> np.ndarray:
    thresholds = CUTS[rule](ordered, sizes)
    if (thresholds >= highest).any():  # Ties at the top would leave the last level empty.
        runner_up = np.max(ordered, axis=1, keepdims=True, where=ordered < highest, initial=-np.inf)
        thresholds = np.where(thresholds < highest, thresholds, (runner_up.astype(float) + highest) / 2)
    return _without_repeats(thresholds)


def _without_repeats(thresholds: np.ndarray) -> np.ndarray:
    thresholds[:, 1:][thresholds[:, 1:] == thresholds[:, :-1]] = np.nan
    return np.sort(thresholds, axis=1)
