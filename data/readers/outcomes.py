"""The target column as an outcome: its gaps, its classes and its cut. Numbers stay numbers unless cut."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.data.cuts import CUTS
from bayesieve.data.errors import InputError, listing
from bayesieve.data.outcome import MAX_DISCRETE
from bayesieve.data.readers.choices import among, named_column
from bayesieve.data.readers.layouts import without_plink_zeros
from bayesieve.data.readers.spelling import (
    is_gap,
    is_surely_gap,
    label_counts,
    numbers_and_words,
    read_number,
    stray_words,
    truth_values,
)
from bayesieve.data.readers.table import Sheet
from bayesieve.data.readers.tidy import as_numbers, merge_cases, tidy_columns

DOUBTFUL_CODES = (9, 99, 999, 9999)


def choose_outcome(
    sheet: Sheet, target: str, classes: Sequence[Any], positive: Any, cut: float | str | None
) -> tuple[pd.Series, float | None]:
    """The outcome and its cut. Samples without an outcome, or of other classes, leave the sheet."""
    column = named_column(sheet, target)
    if cut is not None and (classes or positive is not None):
        raise InputError("--target-cut makes the classes, so it can't go with --classes or --positive.")
    if classes and column.notna().any():
        column = column.where(among(column, classes))
    else:
        column = _without_gaps(sheet, column if cut is None else as_numbers(sheet, column))
    if not (known := column.notna()).any():
        raise InputError(f"{target!r} is missing for every sample. Give the outcome in a file with --labels.")
    if not known.all():
        reason = "are of other classes" if classes else f"have no {target!r}"
        sheet.notes.append(f"{(~known).sum():,} of {len(known):,} samples {reason} and are left out.")
        sheet.keep_rows(known)
    outcome = merge_cases(column[known], sheet.notes)
    if cut is not None:
        outcome, cut = _cut(outcome, cut)
    elif outcome.dtype != object:
        outcome = outcome.astype(np.int64 if (outcome % 1 == 0).all() else float)
    if positive is not None:
        outcome = _against_the_rest(outcome, positive)
    counts = outcome.value_counts()
    if 0 < len(lone := counts.index[counts == 1].tolist()) <= len(counts) / 2 < MAX_DISCRETE:
        sheet.notes.append(f"Only one sample is of class {listing(lone)}. Is it mistyped?")
    return outcome.rename(target), cut


def _without_gaps(sheet: Sheet, column: pd.Series) -> pd.Series:
    """Make "NA" and -999 missing. What may be a gap or a class, such as "none" or 99, is an error."""
    counts = label_counts(column)
    if column.dtype == object and (strays := stray_words(counts)):
        place = sheet.place(column.index[column == strays[0]][0], str(column.name))
        raise InputError(
            f"{strays[0]!r} in {place} stands among numbers. Correct it, read it as missing with --missing, "
            "or list the classes with --classes."
        )
    numbers, words = numbers_and_words(column) if column.dtype == object else (column, column[:0])
    if words.empty and numbers.notna().any():
        return _without_codes(sheet, tidy_columns(sheet, numbers.to_frame()).iloc[:, 0])
    gaps = [] if counts.keys() == {"+", "-"} else list(filter(is_gap, counts))
    for word in gaps:
        if not is_surely_gap(word) or len(counts) - len(gaps) == 1:
            raise _doubtful(column, word)
        found = f"{counts[word]:,} samples have {word!r} for {column.name!r}"
        sheet.notes.append(f"{found}, which was read as missing. If it is a class, list it in --classes.")
    truth = truth_values(counts)
    if truth and len({label.casefold() for label in truth}) > 2:  # Several words for yes, or for no.
        return column.map(truth).astype(float)
    return column.mask(column.isin(gaps))


def _without_codes(sheet: Sheet, numbers: pd.Series) -> pd.Series:
    values = np.unique(numbers.dropna())
    if str(numbers.name).casefold() in sheet.plink_coded:
        if (coded := without_plink_zeros(numbers)).count() < numbers.count():
            sheet.notes.append("0 beside 1 and 2 is missing in PLINK's files. To keep it: --classes 0,1,2")
        return coded
    if 2 < len(values) <= MAX_DISCRETE + 1 and values[-1] in DOUBTFUL_CODES and values[-1] > 4 * values[-2]:
        raise _doubtful(numbers.dropna().astype(int), str(int(values[-1])))
    return numbers


def _doubtful(column: pd.Series, label: str) -> InputError:
    counts = label_counts(column)
    return InputError(
        f"{counts[label]:,} samples have {label!r} for {column.name!r}, which could be a class or a gap. "
        f"Keep it with --classes {','.join(counts)!r}, or leave them out with --missing {label!r}."
    )


def _against_the_rest(outcome: pd.Series, positive: Any) -> pd.Series:
    """Two classes, of which the positive one sorts last, since that is the one that rules predict."""
    chosen = among(outcome, [positive])
    if outcome.nunique() == 2 and chosen.equals(outcome == max(outcome)):
        return outcome
    label = " or ".join(map(str, outcome[chosen].unique()))
    return pd.Series(np.where(chosen, label, f"(not {label})"), outcome.index, dtype=object)


def _cut(values: pd.Series, cut: float | str) -> tuple[pd.Series, float]:
    rules = [name for name in CUTS if name != "ternary"]
    if isinstance(cut, str) and cut in rules:
        threshold = float(CUTS[cut](np.sort(values.to_numpy(float))[None], np.array([len(values)]))[0, 0])
    elif np.isnan(threshold := read_number(str(cut))):
        raise InputError(f"--target-cut takes a number or one of {listing(rules)}, not {cut!r}.")
    labels = np.where(values > threshold, f"> {threshold:.6g}", f"<= {threshold:.6g}")
    return pd.Series(labels, values.index, dtype=object), threshold
