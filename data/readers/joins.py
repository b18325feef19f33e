"""Second files: labels joined by sample name, and gene symbols joined by variable name."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, listing
from bayesieve.data.readers.cells import LEADING, Dialect, parse_cells
from bayesieve.data.readers.grid import Grid, Line
from bayesieve.data.readers.spelling import MISSING_WORDS
from bayesieve.data.readers.table import Sheet, distinct_names

MAX_SYMBOL_LENGTH = 40  # Anything longer is a description.
# Columns that hold a variable's readable name, the likeliest first.
SYMBOL_COLUMNS = (
    r".*symbols?",
    r"(gene|feature)[ _.]?names?|gene|identifier",
    r"label|metabolite|compound",
    r"name|description",
)


def read_cls(lines: Iterator[Line], n_samples: int) -> pd.DataFrame:
    """The labels of a CLS file, which has no sample names and follows the table's order."""
    rows = [text.split() for _, text in lines if text.strip()]
    if rows and rows[0] == ["#numeric"]:
        profiles = {
            " ".join(name).lstrip("# "): cells for name, cells in zip(rows[1::2], rows[2::2], strict=False)
        }
        labels = pd.DataFrame(profiles).apply(pd.to_numeric)
    elif len(rows) < 3 or not rows[1][0].startswith("#"):
        raise InputError("A CLS file has three rows: the counts, # and the class names, then the labels.")
    else:
        names, written = " ".join(rows[1]).lstrip("#").split(), [cell for row in rows[2:] for cell in row]
        labels = pd.DataFrame({"class": _class_names(written, names)}, dtype=object)
    if len(labels) != n_samples:
        raise InputError(f"There are {len(labels):,} labels, but the table has {n_samples:,} samples.")
    return labels


def _class_names(written: list[str], names: list[str]) -> list[str]:
    used = list(dict.fromkeys(written))
    if set(used) <= set(names):
        return written
    if len(used) != len(names):
        raise InputError(f"Row 2 names {len(names)} classes, but the labels are {listing(used)}.")
    if all(label.isdigit() for label in used) and used != sorted(used, key=int):
        raise InputError(
            f"The first label is {used[0]}, which GSEA reads as {names[0]!r} and GenePattern as another "
            "class. Write the class names in place of the numbers."
        )
    return [names[used.index(label)] for label in written]


def keyed_labels(grid: Grid, dialect: Dialect) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """A table of labels, and the text of each column that could name its samples."""
    cells = parse_cells(grid, dialect)
    names = distinct_names([name or "row name" for name in grid.header], grid.notes, "column")
    labels = cells.frame(names)
    wordy = cells.word_counts() > 0
    keys = {name: cells.text(j) for j, name in enumerate(names) if j < LEADING or wordy[j]}
    if names[:2] in (["FID", "IID"], ["#FID", "IID"]):
        keys = {
            "IID": keys["IID"],
            "": [f"{a}_{b}" for a, b in zip(keys[names[0]], keys["IID"], strict=True)],
        }
        labels = labels.iloc[:, 2:].replace(-9, np.nan)
    return labels, keys


def join_labels(sheet: Sheet, labels: pd.DataFrame, keys: dict[str, list[str]]) -> pd.DataFrame:
    """The rows of `labels` in the order of the samples, matched on the pair of columns that agree best."""
    own = {name: column for name, column in sheet.samples.items() if column.dtype == object}
    own = {name: column for name, column in own.items() if _names_samples(column)}
    own = own if sheet.ids is None else {"": sheet.ids, **own}
    if not own:
        raise InputError("The table has no column of sample names to join these labels on.")
    pairs = [(_matches(ids, keys[key]), key, ids) for ids in own.values() for key in keys]
    rows, key, ids = max(pairs, key=lambda pair: (pair[0] >= 0).sum())
    if (rows < 0).all():
        turned = any((_matches(sheet.cells.columns, names) >= 0).any() for names in keys.values())
        hint = "They match its columns: add --genes-in-rows." if turned else "Give both files the same names."
        raise InputError(
            f"No sample name here ({listing(next(iter(keys.values())), 3)}) is one of the table's "
            f"({listing(list(ids), 3)}). {hint}"
        )
    _refuse_conflicts(labels, keys[key], rows)
    if absent := [name for name, row in zip(ids, rows, strict=True) if row < 0]:
        sheet.notes.append(f"{len(absent):,} samples are not in the file of labels: {listing(absent, 3)}.")
    if unused := len(set(keys[key])) - len(set(rows[rows >= 0])):
        sheet.notes.append(f"{unused:,} samples in the file of labels are not in the table.")
    return labels.drop(columns=key, errors="ignore").reindex(rows).reset_index(drop=True)


def join_symbols(sheet: Sheet, grid: Grid) -> bool:
    """Add the annotations of the variables that this table lists; False if it lists none."""
    rows = [[cell.strip() for cell in cells] for _, cells in grid.rows]
    table = pd.DataFrame(rows, columns=distinct_names(grid.header, []), dtype=object)
    matches = {name: _matches(sheet.cells.columns, table[name]) for name in table.columns[:LEADING]}
    key = max(matches, key=lambda name: (matches[name] >= 0).sum())
    if (matches[key] < 0).all() or len(table.columns) < 2:
        return False
    found = table.drop(columns=key).reindex(matches[key]).set_axis(sheet.cells.columns)
    found["symbol"] = found[symbol_column(found) or found.columns[0]]
    own = sheet.variables.drop(columns=found.columns, errors="ignore").reindex(found.index)
    sheet.variables = pd.concat([found[["symbol"]], found.drop(columns="symbol"), own], axis=1)
    sheet.notes.append(f"{(matches[key] >= 0).sum():,} variables have an annotation.")
    return True


def symbol_column(variables: pd.DataFrame) -> str | None:
    patterns = (re.compile(pattern, re.I) for pattern in SYMBOL_COLUMNS)
    return next((name for pattern in patterns for name in variables if pattern.fullmatch(str(name))), None)


def with_symbols(variables: pd.DataFrame) -> pd.DataFrame:
    """Put each variable's readable name, where it has one, in the column "symbol"."""
    if (name := symbol_column(variables)) is None:
        return variables
    # Clustering files pad the symbol with spaces and go on with a description.
    text = variables[name].astype(object).fillna("").astype(str).str.replace(r"\s{2,}.*", "", regex=True)
    absent = text.str.casefold().isin({"", "---", *MISSING_WORDS}) | (text.str.len() > MAX_SYMBOL_LENGTH)
    return variables.assign(symbol=text.mask(absent))


def _names_samples(column: pd.Series) -> bool:
    return 2 * column.nunique() > len(column)


def _matches(wanted: Iterable[Any], offered: Iterable[Any]) -> np.ndarray:
    """Where each wanted name is first offered, or -1. R's spelling ("X1.a" for "1-A") counts if unique."""
    exact: dict[str, int] = {}
    for place, name in enumerate(offered):
        exact.setdefault(str(name), place)
    exact.pop("", None)
    wanted = [str(name) for name in wanted]
    if all(name in exact for name in wanted):
        return np.array([exact[name] for name in wanted])
    offers, wants = Counter(map(_loosely, exact)), Counter(map(_loosely, set(wanted)))
    loose = {key: exact[name] for name in exact if offers[key := _loosely(name)] == wants[key] == 1}
    return np.array([exact.get(name, loose.get(_loosely(name), -1)) for name in wanted])


def _loosely(name: str) -> str:
    return re.sub(r"[\W_]", ".", re.sub(r"^X(?=\d)", "", name)).casefold()


def _refuse_conflicts(labels: pd.DataFrame, names: list[str], used: np.ndarray) -> None:
    keys = pd.Series(names)
    differing = keys[~labels.assign(**{" key": keys}).duplicated()]
    clashes = differing[differing.duplicated() & differing.isin(keys[used[used >= 0]])]
    if len(clashes):
        raise InputError(f"Sample {clashes.iloc[0]!r} is listed more than once, with different labels.")
