"""A table's cells as one compact numeric array, and the limits on its size."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError
from bayesieve.data.matrices import Matrix, frame_of
from bayesieve.data.memory import require_memory

MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000_000
MAX_CELLS = 2_000_000_000
WORKING_COPIES = 3
BLOCK_CELLS = 1 << 18  # Temporaries of this size stay in the cache.


def check_size(rows: int, columns: int) -> None:
    """Refuse a table past the stated limits, before any memory is spent on it."""
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The table has {rows:,} rows and {columns:,} columns, about {rows * columns * 4 / 1e9:,.1f} GB. "
            f"The limits are {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells: "
            "filter the variables or take a sample of the rows."
        )


def check_memory(rows: int, columns: int, cell_bytes: int, held: bool = False) -> None:
    """Refuse a table whose working copies wouldn't fit in memory, beside the one already `held`."""
    check_size(rows, columns)
    require_memory(
        (WORKING_COPIES - held) * rows * columns * cell_bytes,
        f"{rows:,} rows of {columns:,} columns",
        "Save a part of the table (the most variable genes, a sample of the cells) or use a larger machine.",
    )


def blocks(length: int, cells_each: int) -> Iterator[slice]:
    """Slices of an axis, each small enough to work on at once."""
    step = max(1, BLOCK_CELLS // max(1, cells_each))
    return (slice(start, start + step) for start in range(0, length, step))


def compact(values: np.ndarray) -> np.ndarray:
    """The same numbers as int8, float32 or float64, whichever is the first to lose nothing."""
    lengthwise = values.T if values.flags.f_contiguous else values
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.int8, np.float32):
            parts = (lengthwise[part] for part in blocks(*lengthwise.shape))
            if values.dtype == dtype or all(_survives(part, dtype) for part in parts):
                return values.astype(dtype, copy=False)
    return values.astype(np.float64, copy=False)


def _survives(values: np.ndarray, dtype: type) -> bool:
    same = values.astype(dtype) == values
    return bool(same.all() or (dtype is np.float32 and (same | np.isnan(values)).all()))


def equal_but_for_rounding(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether each range is empty (NaN) or no wider than a few units in the last place."""
    low, high = low.astype(float), high.astype(float)
    return ~(high - low > 8 * np.finfo(float).eps * np.maximum(abs(low), abs(high)))


def numeric_part(frame: pd.DataFrame) -> pd.DataFrame:
    return frame if all(dtype.kind in "iuf" for dtype in frame.dtypes) else frame.select_dtypes("number")


def only(frame: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """Those of these columns that the frame has, in its order. `Index.isin` is slow on many strings."""
    wanted = set(names)
    kept = np.array([name in wanted for name in frame.columns.tolist()], bool)
    return frame if kept.all() else frame.loc[:, kept]


def side_by_side(*frames: pd.DataFrame) -> pd.DataFrame:
    """`pd.concat` of the columns, without a copy where one frame has them all."""
    filled = [frame for frame in frames if len(frame.columns)] or [frames[0]]
    return filled[0] if len(filled) == 1 else pd.concat(filled, axis=1)


def with_values(frame: pd.DataFrame, names: Any, values: Matrix) -> pd.DataFrame:
    """The frame with these columns replaced all at once, which assignment would do one by one."""
    if not len(names):
        return frame
    new = frame_of(values, frame.index, names)
    if new.columns.equals(frame.columns):
        return new
    return pd.concat([new, frame.drop(columns=names)], axis=1)[frame.columns]


def plain_labels(labels: Any) -> list[Any]:
    """Labels as Python numbers and strings, which JSON can hold."""
    items = labels.tolist() if hasattr(labels, "tolist") else labels
    items = (item.item() if isinstance(item, np.generic) else item for item in items)
    return [item if isinstance(item, str | int | float) else str(item) for item in items]


def sorted_codes(cells: Any) -> tuple[np.ndarray, list[Any]]:
    """Each cell's place (-1 if missing) among the sorted labels that occur, and those labels."""
    codes, found = pd.factorize(cells)
    labels = plain_labels(found)
    order = sorted(range(len(labels)), key=lambda i: (isinstance(labels[i], str), labels[i]))
    return np.append(np.argsort(order), -1).astype(np.int64)[codes], [labels[i] for i in order]


def as_numbers(column: pd.Series, required: bool = False) -> np.ndarray | None:
    """A column's cells as floats, or None if it holds labels. A word among numbers is an error."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if column.dtype.kind in "cmM":
        raise InputError(
            f"Column {column.name!r} holds {column.dtype} values: drop it, or make it real numbers."
        )
    if isinstance(column.dtype, pd.CategoricalDtype) and not required:
        return None
    codes, found = pd.factorize(column)
    numbers = np.array(
        [*(float(x) if isinstance(x, Real | np.bool_) else plain_number(str(x)) for x in found), np.nan]
    )[codes]
    words = np.isnan(numbers) & (codes >= 0)
    if not words.any():
        return numbers
    if not required and 2 * words.sum() >= (codes >= 0).sum():
        return None
    row = int(words.argmax())
    raise InputError(
        f"Column {column.name!r} holds numbers, but row {plain_labels(column.index)[row]!r} has "
        f"{column.iloc[row]!r}. Correct it, make it missing, or make the column categorical."
    )


def plain_number(text: str) -> float:
    try:
        return np.nan if "_" in text else float(text)  # Python reads "1_2" as twelve.
    except ValueError:
        return np.nan
