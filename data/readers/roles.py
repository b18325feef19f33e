"""Tell variables from the ids and bookkeeping that share a table with them.

A column is set aside for what it holds, and never for being unlike its neighbours: it could be the answer.
"""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from bayesieve.data.errors import listing
from bayesieve.data.outcome import MAX_DISCRETE, like_ids
from bayesieve.data.readers.spelling import cell_text, label_counts, stray_words, truth_values
from bayesieve.data.readers.table import Sheet, text_columns

WIDE = 50
_UNIT = "sample|patient|subject|participant|individual|donor|cell|specimen|animal|mouse|case|record|row"
SAMPLE_ID = re.compile(rf"({_UNIT})[ _.]?(id|name|no|nr|number|code)|sample|patient|subject|#?i?id", re.I)
ID_NAME = re.compile(rf"{SAMPLE_ID.pattern}|#?fid|idx|index|.*barcode|.+[ _.]id|unnamed: 0|#", re.I)
ROW_NUMBER = re.compile(
    r"row[ _.]?(name|no|number)?|column 1|unnamed: 0|[#xn]|n[or]\.?|i(nde|d)x|.*order|rank", re.I
)
QUANTITY = re.compile(
    r"(age|bmi|weight|height|dose|time|hour|day|week|month|year|survival|stage|grade|batch|plate)"
    r"s?([ _.].*)?",
    re.I,
)
# The rows in which HTSeq, DEXSeq, STAR and featureCounts total the reads that belong to no gene.
UNASSIGNED = re.compile(
    r"(X?__?|N_)?(no_?feature|ambiguous\w*|too_low_aqual|not_?aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping)|X?_(empty|lowaqual)|Unassigned_\w+",
    re.I,
)
_SPLIT = re.compile(r"train(ing)?|test(ing)?|val(id|idation)?|dev|hold.?out|discovery|replication", re.I)
_OUTCOME_NAMES = ("class", "label", "outcome", "target")
_REMARKS = re.compile(r"(note|comment|remark)s?", re.I)


def find_ids(sheet: Sheet, spared: Collection[str | None]) -> None:
    """Set aside the columns that tell rows apart, and name the samples after the best of them."""
    cells = sheet.cells
    worded = [name for name in text_columns(cells) if _labels_rows(cells[name])]
    likely = [
        name for place, name in enumerate(cells.columns.tolist()) if place == 0 or ID_NAME.fullmatch(name)
    ]
    found = [name for name in worded + [x for x in likely if _numbers_rows(cells[x])] if name not in spared]
    unique = [name for name in found if cells[name].nunique() == cells[name].count() > len(cells) / 2]
    if sheet.ids is None and unique:
        best = min(unique, key=lambda name: _unlike_names(cells[name]))
        sheet.ids = pd.Index(cells[best].map(cell_text, na_action="ignore").fillna(""), name=best)
    for name in filter(ID_NAME.fullmatch, found):
        if repeated := cells[name][cells[name].duplicated()].dropna().unique().tolist():
            sheet.notes.append(f"{name!r} repeats {listing(repeated, 3)}; each row counts as a sample.")
    sheet.set_aside(found, "ids")


def find_annotations(sheet: Sheet, decided: Collection[str], target: str | None) -> None:
    """Set aside what is no measurement, but for the columns that the user has `decided` on."""
    cells = sheet.cells
    unassigned = [
        name for name in filter(UNASSIGNED.fullmatch, cells.columns.tolist()) if name not in decided
    ]
    sheet.set_aside(unassigned, "totals of unassigned reads")
    if sheet.sorted_out:
        return
    texts = {name: label_counts(cells[name]) for name in text_columns(cells) if name not in decided}
    labels = [name for name, counts in texts.items() if not stray_words(counts) and not truth_values(counts)]
    if target is None and cells.shape[1] - len(labels) >= max(8, 4 * len(labels)):
        aside = labels  # One of them is the outcome that the user will pick.
    else:
        aside = [x for x in labels if _REMARKS.fullmatch(x) or all(map(_SPLIT.fullmatch, texts[x]))]
        aside += [x for x in labels if target and _restates(cells[x], sheet.column(target))]
    if target is None and cells.shape[1] >= WIDE:
        aside += [name for name in _OUTCOME_NAMES if name not in decided]
    sheet.set_aside(aside, "annotations (--predictors '*' --predictors NAME keeps one)")


def note_odd_columns(sheet: Sheet) -> None:
    """Name the few columns of another kind at either end, where a second outcome tends to stand."""
    cells, edge = sheet.cells, min(10, sheet.cells.shape[1] // 10)
    if edge >= 2 and not sheet.sorted_out:
        middle = cells.iloc[:, edge : -edge : max(1, cells.shape[1] // 20)].nunique() > MAX_DISCRETE
        ends = cells.iloc[:, np.r_[:edge, -edge:0]].nunique()
        odd = ends.index[((ends > MAX_DISCRETE) != middle.iloc[0]) & (ends > 1)].tolist()
        if odd and middle.nunique() == 1:
            sheet.notes.append(
                f"Unlike the other variables: {listing(odd, 12)}. --drop any that is an outcome."
            )


def counts_rows(cells: Collection[object]) -> bool:
    """Whether these are 1, 2, 3 and so on, from any start."""
    return bool((np.diff(pd.to_numeric(pd.Series(cells), errors="coerce")) == 1).all())


def _restates(column: pd.Series, outcome: pd.Series) -> bool:
    """Whether this is named like an outcome, and merely splits or merges its classes."""
    name = str(column.name).casefold()
    if not name.startswith((*_OUTCOME_NAMES, str(outcome.name).casefold())):
        return False
    pairs = pd.DataFrame({"other": column, "outcome": outcome}).dropna().drop_duplicates()
    return 3 * len(pairs) <= len(column) and len(pairs) == pairs.nunique().max()


def _unlike_names(column: pd.Series) -> tuple[bool, bool, bool]:
    name, digits = str(column.name), column.dtype != object or column.str.isdigit().all()
    return bool(digits and ROW_NUMBER.fullmatch(name)), not ID_NAME.fullmatch(name), digits


def _labels_rows(column: pd.Series) -> bool:
    counts = label_counts(column)
    if ID_NAME.fullmatch(str(column.name)):
        return len(counts) > min(MAX_DISCRETE, len(column) - 1)
    return (like_ids(len(counts), len(column)) or len(counts) == len(column) > 3) and not stray_words(counts)


def _numbers_rows(column: pd.Series) -> bool:
    """Whether these are serial numbers: named like an id, or counting up in the first column."""
    name, known = str(column.name), column.dropna()
    if known.dtype == object or not (known % 1 == 0).all():
        return False
    if ID_NAME.fullmatch(name):
        return known.nunique() > min(MAX_DISCRETE, len(column) - 1)
    return len(known) > 10 and counts_rows(known) and not QUANTITY.fullmatch(name)
