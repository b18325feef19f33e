"""Make each column numbers or clean labels, with its gaps as NaN."""

import re

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, listing
from bayesieve.data.matrices import dense, matrix_of, stored
from bayesieve.data.numbers import numeric_part, with_values
from bayesieve.data.readers.spelling import (
    POSSIBLE_LEVELS,
    is_gap,
    label_counts,
    merged_spellings,
    numbers_and_words,
    read_number,
    stray_words,
    truth_values,
)
from bayesieve.data.readers.table import Sheet, text_columns

MISSING_CODES = (-9999, -999, -666, -99, -9)
_DURATION = re.compile(r"(.*[ _.])?(time|days|weeks|months|years|survival|follow.?up)([ _.].*)?", re.I)


def tidy_columns(sheet: Sheet, frame: pd.DataFrame) -> pd.DataFrame:
    """A word among numbers is an error, and so is infinity."""
    if tidied := {name: _tidy(sheet, frame[name]) for name in text_columns(frame)}:
        frame = pd.concat([frame.drop(columns=list(tidied)), pd.DataFrame(tidied)], axis=1)[frame.columns]
    numeric = numeric_part(frame)
    cells = stored(values := matrix_of(numeric))
    lowest, highest = (edge.reduce(cells, axis=None) if cells.size else 0 for edge in (np.fmin, np.fmax))
    if np.isinf([lowest, highest]).any():
        return tidy_columns(sheet, _without_infinity(sheet, frame, numeric, dense(values)))
    if not (sheet.find_codes and lowest in MISSING_CODES):
        return frame
    values = dense(values)
    low = np.unique(values[values < 0])
    lowest_real = low[~np.isin(low, MISSING_CODES)].min(initial=0)
    if codes := [int(code) for code in low if code in MISSING_CODES and code < 2 * lowest_real]:
        coded = np.isin(values, codes)
        names = numeric.columns[coded.any(axis=0)]
        sheet.notes.append(
            f"Read {listing(codes)} as missing in {listing(list(names), 3)}, since no other value is near. "
            "If it is a measurement, give --missing ''."
        )
        frame = with_values(frame, names, np.where(coded, np.float32("nan"), values)[:, coded.any(axis=0)])
    return frame


def _without_infinity(
    sheet: Sheet, frame: pd.DataFrame, numeric: pd.DataFrame, values: np.ndarray
) -> pd.DataFrame:
    """R writes -Inf for the latest of no dates. Any other infinity may be a measurement gone wrong."""
    row, column = np.argwhere(np.isinf(values))[0]
    name, value = numeric.columns[column], values[row, column]
    if value > 0 or not _DURATION.fullmatch(name):
        place = sheet.place(numeric.index[row], name)
        raise InputError(
            f"The value in {place} is infinite. Correct it, or read it as missing: --missing={value}."
        )
    sheet.notes.append(f"Read -Inf as missing in {name!r}, since no time is that.")
    return frame.assign(**{name: frame[name].replace(value, np.nan)})


def tidy_groups(sheet: Sheet, column: pd.Series) -> pd.Series:
    """Labels such as patients or batches, which may mix numbers and words."""
    if column.dtype == object and stray_words(label_counts(column)):
        return column.mask(column.map(is_gap)).astype("category")
    return tidy_columns(sheet, column.to_frame()).iloc[:, 0]


def as_numbers(sheet: Sheet, column: pd.Series) -> pd.Series:
    if column.dtype != object:
        return column
    numbers, words = numbers_and_words(column)
    if len(words):
        word, others = words.iloc[0], f" ({len(words):,} such cells)" if len(words) > 1 else ""
        marked = re.fullmatch(r"[-+]?\d*[.,]\d+", word)
        remedy = "Write decimals in one way, or give --decimal" if marked else "Correct it"
        raise InputError(
            f"{word!r} in {sheet.place(words.index[0], str(column.name))} is not a number{others}. "
            f"{remedy}, read it as missing with --missing, or leave the column out with --drop."
        )
    return numbers


def merge_cases(column: pd.Series, notes: list[str]) -> pd.Series:
    if column.dtype != object or not (merged := merged_spellings(label_counts(column))):
        return column
    if not any(note.startswith("Labels that differ") for note in notes):
        both = " and ".join(map(repr, next(iter(merged.items()))))
        notes.append(f"Labels that differ only in case were merged, as {both} in {column.name!r}.")
    return column.replace(merged)


def _tidy(sheet: Sheet, column: pd.Series) -> pd.Series:
    counts = label_counts(column)
    if truth := truth_values(counts):
        return column.map(truth).astype(float)
    if stray_words(counts) or all(is_gap(label) or not np.isnan(read_number(label)) for label in counts):
        return as_numbers(sheet, column)
    gaps = [label for label in counts if is_gap(label) and label.casefold() not in POSSIBLE_LEVELS]
    return merge_cases(column.mask(column.isin(gaps)), sheet.notes).astype("category")
