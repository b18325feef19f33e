"""The user's choice of rows and columns."""

import operator
import re
from collections.abc import Sequence
from fnmatch import translate
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, unknown_name
from bayesieve.data.readers.spelling import cell_text, label_counts, merged_spellings, read_number
from bayesieve.data.readers.table import Sheet
from bayesieve.data.readers.tidy import as_numbers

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
        keep = among(column, [value]) != (relation == "!=")
    elif np.isnan(bound := read_number(value)):
        raise InputError(f"{condition!r} must compare with a number.")
    else:
        keep = COMPARISONS[relation](as_numbers(sheet, column), bound)
    if not keep.any():
        raise InputError(f"No sample meets {condition!r}.")
    sheet.notes.append(f"{keep.sum():,} of {len(keep):,} samples meet {condition!r}.")
    sheet.keep_rows(keep)
    return name


def among(column: pd.Series, wanted: Sequence[Any]) -> pd.Series:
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
