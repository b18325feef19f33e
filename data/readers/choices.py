"""The user's choice of rows, columns, classes and scale."""

import operator
import re
from collections.abc import Sequence
from fnmatch import translate
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.data.cuts import CUTS
from bayesieve.data.errors import InputError, listing, unknown_name
from bayesieve.data.outcome import MAX_DISCRETE
from bayesieve.data.readers.grid import cell_text
from bayesieve.data.readers.roles import text_columns
from bayesieve.data.readers.spelling import (
    MISSING_WORDS,
    POSSIBLE_LEVELS,
    SURELY_MISSING,
    label_counts,
    merged_spellings,
    read_number,
    stray_words,
    truth_values,
)
from bayesieve.data.readers.table import Sheet

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def matching(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names that these match: exactly, as a list with commas, or with the wildcards * and ?."""
    known, found = set(names), {}
    for pattern in patterns:
        for part in [pattern] if pattern in known else map(str.strip, pattern.split(",")):
            hits = [part] if part in known else list(filter(re.compile(translate(part)).match, names))
            if not hits:
                raise unknown_name(part, names)
            found.update(dict.fromkeys(hits))
    return list(found)


def named_column(sheet: Sheet, name: str) -> pd.Series:
    if name in sheet.samples.columns or name in sheet.cells.columns:
        return sheet.column(name)
    if sheet.ids is not None and name == "sample":
        return pd.Series(sheet.ids[sheet.cells.index], sheet.cells.index, dtype=object, name=name)
    if (sheet.ids is not None and name in sheet.ids) or sheet.cells.iloc[:, :1].isin([name]).any(axis=None):
        raise InputError(f"{name!r} is a row, not a column. If the rows are genes, add --genes-in-rows.")
    raise unknown_name(name, sheet.names)


def keep_where(sheet: Sheet, condition: str) -> str:
    """Keep the rows that meet a condition such as "set=train", "stage!=I,II" or "age>=50"."""
    parts = re.fullmatch(r"(.+?)\s*(!=|<=|>=|==?|<|>)\s*(.*)", condition.strip())
    if parts is None:
        raise InputError(f"--where takes COLUMN=VALUE, or one of != < <= > >=, not {condition!r}.")
    name, relation, value = parts.groups()
    column = named_column(sheet, name)
    if relation not in COMPARISONS:
        keep = _among(column, [value]) != (relation == "!=")
    elif np.isnan(bound := read_number(value)):
        raise InputError(f"{condition!r} must compare with a number.")
    else:
        keep = COMPARISONS[relation](_numbers(sheet, column), bound)
    if not keep.any():
        raise InputError(f"No sample meets {condition!r}.")
    sheet.notes.append(f"{keep.sum():,} of {len(keep):,} samples meet {condition!r}.")
    sheet.keep_rows(keep)
    return name


def choose_outcome(
    sheet: Sheet, target: str, classes: Sequence[Any], positive: Any, cut: float | str | None
) -> tuple[pd.Series, float | None]:
    """The outcome and its cut. Samples without an outcome, or of other classes, leave the sheet."""
    column = named_column(sheet, target)
    if column.isna().all():
        raise InputError(f"{target!r} is missing for every sample. Give the outcome in a file with --labels.")
    if cut is not None:
        if classes or positive is not None:
            raise InputError("--target-cut makes the classes, so it can't go with --classes or --positive.")
        outcome, cut = _cut(_numbers(sheet, column), cut)
    elif classes:
        outcome = _merge_cases(column[_among(column, classes)], sheet.notes).reindex(column.index)
    else:
        outcome = _merge_cases(_without_gaps(sheet, column), sheet.notes)
    known = outcome.notna()
    if not known.all():
        reason = "are of other classes" if classes else f"have no {target!r}"
        sheet.notes.append(f"{(~known).sum():,} of {len(known):,} samples {reason} and are left out.")
        sheet.keep_rows(known)
    outcome = outcome[known]
    if outcome.dtype != object and (outcome % 1 == 0).all():
        outcome = outcome.astype(np.int64)
    if positive is not None:
        outcome = _against_the_rest(outcome, positive)
    counts = outcome.value_counts()
    if 0 < len(lone := counts.index[counts == 1].tolist()) <= len(counts) / 2 < MAX_DISCRETE:
        sheet.notes.append(f"Only one sample is of class {listing(lone)}. Is it mistyped?")
    return outcome.rename(target), cut


def tidy_columns(sheet: Sheet, frame: pd.DataFrame) -> pd.DataFrame:
    """Make each column numbers or clean labels. A word among numbers is an error, and so is infinity."""
    tidied = {name: _tidy(sheet, frame[name]) for name in text_columns(frame)}
    if tidied:
        rest = frame.drop(columns=list(tidied))
        frame = pd.concat([rest, pd.DataFrame(tidied)], axis=1)[frame.columns]
    numeric = frame.select_dtypes("floating")
    if (infinite := np.isinf(numeric.to_numpy())).any():
        row, column = np.argwhere(infinite)[0]
        place = sheet.place(numeric.index[row], numeric.columns[column])
        raise InputError(
            f"The value in {place} is infinite. Correct it, or read it as missing: --missing inf."
        )
    return frame


def take_logs(frame: pd.DataFrame, floor: float | None, offset: float | None) -> tuple[pd.DataFrame, float]:
    """log2(x + offset) of the numeric columns. Unless given, the offset is 1 if there are zeros, else 0."""
    numeric = frame.select_dtypes("number")
    values = np.maximum(numeric.to_numpy(dtype=float), -np.inf if floor is None else floor)
    offset = float((values == 0).any()) if offset is None else offset
    if (faulty := (values < 0) | (values + offset == 0)).any():
        row, column = np.argwhere(faulty)[0]
        raise InputError(
            f"Column {numeric.columns[column]!r} holds {values[row, column]:g}, which has no logarithm. "
            "Are the values logged already? If they are raw intensities, raise the low ones: --floor 1."
        )
    logs = pd.DataFrame(np.log2(values + offset), numeric.index, numeric.columns, copy=False)
    return pd.concat([logs, frame.drop(columns=logs.columns)], axis=1)[frame.columns], offset


def _tidy(sheet: Sheet, column: pd.Series) -> pd.Series:
    counts = label_counts(column)
    gaps = [label for label in counts if label.casefold() in MISSING_WORDS]
    labels = [label for label in counts if label not in gaps]
    if truth := truth_values(labels):
        return column.map(truth).astype(float)
    if stray_words(counts) or not np.isnan([read_number(label) for label in labels]).any():
        return _numbers(sheet, column)
    gaps = [label for label in gaps if label.casefold() not in POSSIBLE_LEVELS]
    return _merge_cases(column.mask(column.isin(gaps)), sheet.notes).astype("category")


def _numbers(sheet: Sheet, column: pd.Series) -> pd.Series:
    if column.dtype != object:
        return column
    numbers = column.map(lambda cell: read_number(str(cell)), na_action="ignore").astype(float)
    words = column[numbers.isna()].dropna().astype(str)
    words = words[~words.str.casefold().isin(MISSING_WORDS)]
    if len(words):
        word, others = words.iloc[0], f" ({len(words):,} such cells)" if len(words) > 1 else ""
        marked = re.fullmatch(r"[-+]?\d*[.,]\d+", word)
        remedy = "Write decimals in one way, or give --decimal" if marked else "Correct it"
        raise InputError(
            f"{word!r} in {sheet.place(words.index[0], str(column.name))} is not a number{others}. "
            f"{remedy}, read it as missing with --missing, or leave the column out with --drop."
        )
    return numbers


def _without_gaps(sheet: Sheet, column: pd.Series) -> pd.Series:
    """Labels in which "NA" is missing. A word such as "none", which may be a class, is an error."""
    if column.dtype != object:
        return column
    counts = label_counts(column)
    if strays := stray_words(counts):
        place = sheet.place(column.index[column == strays[0]][0], str(column.name))
        raise InputError(
            f"{strays[0]!r} in {place} stands among numbers. Correct it, read it as missing with --missing, "
            "or list the classes with --classes."
        )
    gaps = [label for label in counts if label.casefold() in MISSING_WORDS]
    truth = truth_values(counts.keys() - gaps)
    for word in gaps:
        found = f"{counts[word]:,} samples have {word!r} for {column.name!r}"
        if word.casefold() in SURELY_MISSING and len(counts) - len(gaps) > 1:
            sheet.notes.append(f"{found}, which was read as missing. If it is a class, list it in --classes.")
        elif {"+", "-"} != counts.keys():
            raise InputError(
                f"{found}, which could be a class or a gap. Keep it with --classes "
                f"{','.join(counts)!r}, or leave them out with --missing {word!r}."
            )
    if truth and len({label.casefold() for label in truth}) > 2:  # Several words for yes, or for no.
        return column.map(truth).astype(float)
    return column.mask(column.isin([word for word in gaps if word != "-"]))


def _merge_cases(column: pd.Series, notes: list[str]) -> pd.Series:
    if column.dtype != object or not (merged := merged_spellings(label_counts(column))):
        return column
    if not any(note.startswith("Labels that differ") for note in notes):
        variant, kept = next(iter(merged.items()))
        notes.append(
            f"Labels that differ only in case were merged, as {variant!r} and {kept!r} in {column.name!r}."
        )
    return column.replace(merged)


def _among(column: pd.Series, wanted: Sequence[Any]) -> pd.Series:
    """Which cells hold one of these labels. Each may be a list with commas, and in any case."""
    text = column.astype(object).map(cell_text, na_action="ignore")
    labels = list(label_counts(text))
    merged = merged_spellings(labels)
    chosen: set[str] = set()
    for entry in map(cell_text, wanted):
        for part in [entry] if entry in labels else map(str.strip, entry.split(",")):
            number = cell_text(read_number(part))
            hits = (
                [part] if part in labels else [x for x in labels if x.casefold() in (part.casefold(), number)]
            )
            if not hits:
                raise unknown_name(part, labels, f"{column.name!r} called")
            chosen.update(merged.get(hit, hit) for hit in hits)
    return text.isin([label for label in labels if merged.get(label, label) in chosen])


def _against_the_rest(outcome: pd.Series, positive: Any) -> pd.Series:
    """Two classes, of which the positive one sorts last, since that is the one that rules predict."""
    chosen = _among(outcome, [positive])
    if outcome.nunique() == 2 and chosen.equals(outcome == max(outcome)):
        return outcome
    label = " or ".join(map(str, outcome[chosen].unique()))
    return pd.Series(np.where(chosen, label, f"(not {label})"), outcome.index, dtype=object)


def _cut(values: pd.Series, cut: float | str) -> tuple[pd.Series, float]:
    rules = [name for name in CUTS if name != "ternary"]
    ordered = np.sort(values.dropna().to_numpy(dtype=float))
    if isinstance(cut, str) and cut in rules:
        threshold = float(CUTS[cut](ordered[None], np.array([len(ordered)]))[0, 0])
    elif np.isnan(threshold := read_number(str(cut))):
        raise InputError(f"--target-cut takes a number or one of {listing(rules)}, not {cut!r}.")
    labels = np.where(values > threshold, f"> {threshold:.6g}", f"<= {threshold:.6g}")
    return pd.Series(labels, values.index, dtype=object).mask(values.isna()), threshold
