"""Read each row's time: a number, a date, a clock's reading, or a label such as "15 min" or "Day3"."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesieve.data.errors import InputError

_LABEL = r"^(?P<before>\D*?)(?P<minus>[-\u2212]?)(?P<number>\d*\.?\d+)(?P<after>\D*)$"
_CLOCK = r"\d+:[0-5]\d(?::[0-5]\d)?"
_SECONDS = {
    word: seconds
    for words, seconds in {
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86_400,
        "w wk wks week weeks": 604_800,
    }.items()
    for word in words.split()
}


def read_times(values: pd.Series, rows: Sequence) -> NDArray[np.float64]:
    """Turn times, of which none is missing, into numbers. ``rows`` names the rows in an error."""
    if values.dtype.kind in "mM":
        return _days(values)
    times = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(float)
    if np.isnan(times).all():
        dates = pd.to_datetime(values.astype(str), format="ISO8601", errors="coerce", utc=True)
        if dates.notna().all():
            return _days(dates)
    if np.isnan(times).any():
        times = _labelled(values.astype(str).str.strip().str.lower())
    if not np.isfinite(times).all():
        row = int(np.isfinite(times).argmin())
        raise InputError(
            f"The time in row {rows[row]!r} is {values[row]!r}, which doesn't go with the others. "
            "Times are all numbers, all numbers with units (0, 30 min, 2 h), or all dates like 2024-03-31."
        )
    return times


def _days(dates: pd.Series) -> NDArray[np.float64]:
    return ((dates - dates.min()) / pd.Timedelta(days=1)).to_numpy()


def _labelled(texts: pd.Series) -> NDArray[np.float64]:
    """In the smallest of their units, with NaN for those that can't be compared with most."""
    if texts.str.fullmatch(_CLOCK).all() and texts.str.count(":").nunique() == 1:
        fields = texts.str.split(":", expand=True).to_numpy(float)
        return fields @ 60.0 ** np.arange(fields.shape[1])[::-1]
    parts = texts.str.extract(_LABEL)
    numbers, negative = parts["number"].to_numpy(float), parts["minus"].fillna("").ne("").to_numpy()
    prefixed = parts["before"].fillna("").ne("").to_numpy()
    if not (prefixed.any() and negative[prefixed].all()):  # in "t-1, t-2" the dash is no minus
        numbers = np.where(negative, -numbers, numbers)
    labels = parts[["before", "after"]].apply(lambda side: side.str.strip(" _.-"))
    counted = np.isfinite(numbers) & ((numbers != 0) | (labels != "").any(axis=1))  # a bare 0 has any unit
    if not counted.any():
        return numbers
    units = labels["before"].where(labels["after"] == "", labels["after"])
    seconds = units.map(_SECONDS).to_numpy(float)
    # Known units are converted. All other words must be those of most rows.
    words = labels["before"].where(labels["after"] != "", "").where(seconds > 0, labels.sum(axis=1) + "?")
    usual = (words == words[counted].mode()[0]).to_numpy()
    sizes = np.nan_to_num(seconds, nan=1.0)
    return np.where(counted, np.where(usual, numbers * sizes / sizes[counted & usual].min(), np.nan), numbers)
