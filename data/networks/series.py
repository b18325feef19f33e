"""How the rows of a network's table hang together: series, times and interventions."""

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesieve.data.errors import DataWarning, InputError, listing, unknown_name
from bayesieve.data.inputs import Columns, _as_frame, _paired, check_table, with_annotations
from bayesieve.data.networks.pseudotime import binned
from bayesieve.data.networks.times import read_times
from bayesieve.data.numbers import plain_labels, sorted_codes
from bayesieve.data.outcome import MAX_DISCRETE

GAP = 1.5  # in an evenly spaced series, a step this many times the usual one has skipped a time
ROLES = {"series": "series", "Series": "series", "time": "time", "Time": "time"}  # by a column's name


@dataclass(frozen=True, eq=False)
class Transitions:
    """The units of a network's likelihood. In each, the nodes of one row follow from those of another.

    The two rows are consecutive in a time series, and the same for independent rows and steady states.
    """

    before: np.ndarray  # [unit]: the row that parents are read from
    after: np.ndarray
    series: np.ndarray | None  # [unit]: a number for its series; None for independent rows
    held: np.ndarray | None  # [row, node]: set by intervention
    times: np.ndarray | None = None  # [row]: for continuous nodes, which take each step at its length
    binned: bool = False  # the rows are means of cells along a pseudotime

    def take(self, units: NDArray) -> "Transitions":
        """Some of the units."""
        series = None if self.series is None else self.series[units]
        return replace(self, before=self.before[units], after=self.after[units], series=series)

    def split(self, codes: NDArray, missing: int) -> tuple[NDArray, NDArray]:
        """Turn ``[row, node]`` levels into those before and after, where a held node counts as missing."""
        followers = codes if self.held is None else np.where(self.held, missing, codes).astype(codes.dtype)
        return codes[self.before], followers[self.after]


class Rows(NamedTuple):
    """A checked table with its annotations, before it is known which steps count as transitions."""

    columns: Columns
    labels: pd.Series | None  # each row's series; None for independent rows
    times: NDArray[np.float64] | None
    held: NDArray[np.bool_] | None
    steady: NDArray[np.bool_]  # the rows of a table of series that have no series and no time
    binned: bool = False

    def transitions(self, continuous: bool = False) -> Transitions:
        """Boolean nodes move in equal steps, so for them a skipped time is a gap."""
        if self.labels is None:
            rows = np.arange(len(self.steady))
            return Transitions(rows, rows, None, self.held)
        steady, moving = np.flatnonzero(self.steady), np.flatnonzero(~self.steady)
        if len(steady) and not continuous:
            raise InputError(
                f"The series or time is missing in row {self.columns.rows[steady[0]]!r}. Such a row is a "
                "steady state, which only continuous nodes take."
            )
        labels, times = self.labels[moving], None if self.times is None else self.times[moving]
        before, after, numbers = _transitions(labels, times, continuous)
        times = self.times
        if continuous and times is None:
            times = self.labels.groupby(self.labels, dropna=False, observed=True).cumcount().to_numpy(float)
        return Transitions(
            np.append(moving[before], steady),
            np.append(moving[after], steady),
            np.append(numbers, np.full(len(steady), numbers.max() + 1)),
            self.held,
            times if continuous else None,
            self.binned,
        )


def check_network(
    data: Any, series: Any = None, time: Any = None, intervened: Any = None
) -> tuple[Columns, Transitions]:
    """`check_rows`, for Boolean nodes."""
    rows = check_rows(data, series, time, intervened)
    return rows.columns, rows.transitions()


def check_rows(
    data: Any, series: Any = None, time: Any = None, intervened: Any = None, pseudotime: Any = None
) -> Rows:
    """Check a table of nodes with its annotations, each of which is one value a row or a column's name.

    Columns called "series" and "time" are never nodes, and stand for those annotations unless others are
    given. With ``time`` and no ``series``, all rows are one series. ``intervened`` may also be a table of
    booleans, or a mapping from series labels to nodes. ``pseudotime`` may have a column for each branch,
    and ``series`` then holds the cells' batches.
    """
    if pseudotime is not None and not (time is None and intervened is None):
        raise InputError("`pseudotime` takes the place of `time`, and can't be combined with `intervened`.")
    branches = [pseudotime] if isinstance(pseudotime, str) else pseudotime
    if not (isinstance(branches, list | tuple | pd.Index) and all(isinstance(x, str) for x in branches)):
        branches = []
    annotations = {"series": series, "time": time, "intervened": intervened}
    named = [name for name in annotations.values() if isinstance(name, str)] + list(branches)
    data = with_annotations(data, dict.fromkeys([*named, *ROLES]))
    for name in [name for name in getattr(data, "columns", ()) if name in ROLES and name not in named]:
        named.append(name)
        if annotations[ROLES[name]] is None:
            annotations[ROLES[name]] = name
    if named:
        frame = _as_frame(data)
        for name in named:
            if name not in frame.columns:
                raise unknown_name(name, frame.columns)
        annotations = {
            role: frame[given] if isinstance(given, str) else given for role, given in annotations.items()
        }
        pseudotime = frame[list(branches)] if len(branches) else pseudotime
        data = frame.drop(columns=named)
    columns, index = check_table(data), data.index if isinstance(data, pd.DataFrame) else None
    series, time, intervened = (
        given
        if given is None or isinstance(given, Mapping)
        else _paired(_rowwise(given), index, len(columns.rows), role)
        for role, given in annotations.items()
    )
    count = len(columns.rows)
    if pseudotime is not None:
        batches = None if series is None else pd.factorize(_complete(series, columns, "batch"))[0]
        columns, labels = binned(columns, _paired(pseudotime, index, count, "pseudotime"), batches)
        return Rows(columns, labels, None, None, np.zeros(len(labels), bool), binned=True)
    if series is None and time is None:
        return Rows(columns, None, None, _held(intervened, columns, None), np.zeros(count, bool))
    steady = np.all(
        [pd.isna(_one_a_row(each, "series and time")) for each in (series, time) if each is not None], 0
    )
    if steady.all():
        raise InputError("The series or time is missing in every row. For independent rows, give neither.")
    labels = _complete(np.zeros(count, int) if series is None else series, columns, "series", steady)
    times = None
    if time is not None:
        times, moving = np.full(count, np.nan), np.flatnonzero(~steady)
        given = _complete(time, columns, "time", steady)[moving].reset_index(drop=True).infer_objects()
        times[moving] = read_times(given, [columns.rows[row] for row in moving])
    return _without_replicates(Rows(columns, labels, times, _held(intervened, columns, labels), steady))


def _without_replicates(rows: Rows) -> Rows:
    """Average the measurements that one series has at one time. Levels have no mean, so theirs stay."""
    if rows.times is None or rows.labels is None:
        return rows
    keys = pd.DataFrame({"series": rows.labels, "time": rows.times})
    if not (keys.duplicated() & ~rows.steady).any():
        return rows
    columns, table = rows.columns, pd.DataFrame(rows.columns.values, dtype=float)
    if columns.categories or table.nunique().max() <= MAX_DISCRETE:
        return rows
    keys["alone"] = np.cumsum(rows.steady) * rows.steady
    groups = keys.groupby(list(keys), dropna=False, sort=False, observed=True).ngroup().to_numpy()
    first = np.unique(groups, return_index=True)[1]
    if rows.held is not None and (rows.held != rows.held[first][groups]).any():
        raise InputError(
            "Rows of one series and time differ in their interventions. Give each its own series."
        )
    message = (
        f"Rows of one series and time are replicates, and were averaged: {len(groups):,} rows into "
        f"{len(first):,}. If they are from separate time courses, give each a series label."
    )
    warnings.warn(message, DataWarning, stacklevel=4)
    return Rows(
        replace(columns.take(first), values=table.groupby(groups).mean().to_numpy()),
        rows.labels[first].reset_index(drop=True),
        rows.times[first],
        None if rows.held is None else rows.held[first],
        rows.steady[first],
    )


def _rowwise(given: Any) -> Any:
    ragged = isinstance(given, list | tuple) and any(isinstance(item, str) or item is None for item in given)
    ragged |= isinstance(given, list | tuple) and any(
        isinstance(name, str) for item in given for name in _names(item)
    )
    return pd.Series(given, dtype=object).to_numpy() if ragged else given


def _one_a_row(given: Any, role: str) -> pd.Series:
    if np.ndim(given) != 1:
        raise InputError(f"The {role} must hold one value a row, but the shape is {np.shape(given)}.")
    return pd.Series(given).reset_index(drop=True)


def _complete(given: Any, columns: Columns, role: str, steady: Any = False) -> pd.Series:
    values = _one_a_row(given, role)
    if (missing := values.isna() & np.logical_not(steady)).any():
        raise InputError(f"The {role} is missing in row {columns.rows[int(missing.argmax())]!r}.")
    return values


def _transitions(labels: pd.Series, times: NDArray | None, continuous: bool) -> tuple[NDArray, ...]:
    numbers, names = sorted_codes(labels.to_numpy())
    order = np.argsort(numbers, kind="stable") if times is None else np.lexsort((times, numbers))
    same = numbers[order[1:]] == numbers[order[:-1]]
    before, after = order[:-1][same], order[1:][same]
    if times is not None and len(before):
        for twice in after[times[before] == times[after]]:
            raise InputError(
                f"Time {times[twice]:g} occurs twice in series {names[numbers[twice]]!r}. Give each "
                "replicate a series label of its own. If the rows are independent, leave the time out."
            )
        if not continuous:
            kept = _unbroken(times[before], times[after], numbers[after], names)
            before, after = before[kept], after[kept]
    if not len(before):
        raise InputError(
            "No series has two consecutive rows, so there is no transition to learn from. "
            "For independent rows, give no series."
        )
    return before, after, np.unique(numbers[after], return_inverse=True)[1]


def _unbroken(start: NDArray, end: NDArray, numbers: NDArray, names: list) -> NDArray[np.bool_]:
    """Which steps skip no time. A series too short to show its own spacing takes that of the rest."""
    steps = end - start
    overall, (_, firsts, counts) = _usual(steps), np.unique(numbers, return_index=True, return_counts=True)
    usual = np.repeat(
        [_usual(own) if len(own) > 1 else overall for own in np.split(steps, firsts[1:])], counts
    )
    gaps = steps > GAP * usual
    if gaps.any():
        places = [
            f"{names[numbers[step]]}: {start[step]:g} to {end[step]:g}" for step in np.flatnonzero(gaps)
        ]
        message = f"Uneven steps that skip a time are gaps, not transitions: {listing(places)}."
        warnings.warn(message, DataWarning, stacklevel=6)
    if np.ptp(steps[~gaps]) > 0.01 * steps.min():
        message = (
            f"The time steps are uneven, from {steps[~gaps].min():g} to {steps[~gaps].max():g}. "
            "Each counts as one transition."
        )
        warnings.warn(message, DataWarning, stacklevel=6)
    return ~gaps


def _usual(steps: NDArray) -> float:
    """The step that at least half of these are close to; infinite if there is none."""
    middle = np.quantile(steps, 0.5, method="lower")
    return float(middle) if np.mean(np.abs(steps - middle) <= middle / 4) >= 0.5 else np.inf


def _held(intervened: Any, columns: Columns, labels: pd.Series | None) -> NDArray[np.bool_] | None:
    if intervened is None:
        return None
    held = np.zeros(columns.values.shape, bool)
    if isinstance(intervened, Mapping):
        if labels is None:
            raise InputError(
                "`intervened` maps series to nodes, but no series is given. Name the nodes row by row."
            )
        for label, nodes in intervened.items():
            if not (labels == label).any():
                raise unknown_name(label, plain_labels(labels.unique()), "series")
            held[np.ix_((labels == label).to_numpy(), _nodes(nodes, columns))] = True
    elif np.ndim(intervened) == 2:
        named = isinstance(intervened, pd.DataFrame)
        places, marks = (
            columns.positions(intervened.columns) if named else slice(None),
            np.asarray(intervened),
        )
        if marks.shape != held[:, places].shape or not pd.DataFrame(marks).isin([0, 1]).all(axis=None):
            raise InputError("A table of interventions holds True or False for each row and node.")
        held[:, places] = marks
    else:
        if np.asarray(intervened).dtype == bool:
            raise InputError("`intervened` must say which nodes were set: give their names row by row.")
        for row, nodes in enumerate(intervened):
            held[row, _nodes(nodes, columns)] = True
    return held


def _names(nodes: Any) -> list:
    if isinstance(nodes, Iterable) and not isinstance(nodes, str):
        return list(nodes)
    return [] if pd.isna(nodes) or nodes == "" else [nodes]


def _nodes(nodes: Any, columns: Columns) -> NDArray[np.int64]:
    """The positions of one node, of several in a list or in one text, or of none."""
    if isinstance(nodes, str) and nodes not in columns.names:
        nodes = [name.strip() for name in re.split("[;,]", nodes) if name.strip()]
    return columns.positions(_names(nodes))
