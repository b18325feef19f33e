"""Tell measurements from the ids, annotations and other outcomes that share a table with them."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from bayesieve.data.errors import listing
from bayesieve.data.numbers import blocks
from bayesieve.data.outcome import MAX_DISCRETE, like_ids
from bayesieve.data.readers.grid import cell_text
from bayesieve.data.readers.spelling import MISSING_WORDS, TRUTH, TRUTH_LETTERS, label_counts, stray_words
from bayesieve.data.readers.table import Sheet

_UNIT = "sample|patient|subject|participant|individual|donor|cell|specimen|animal|mouse|case|record|row"
_ID = re.compile(
    rf"({_UNIT})[ _.]?(id|name|no|nr|number|code)|sample|patient|subject|[fi]?id|idx|index|barcode"
    r"|.+[ _.]id|unnamed: 0|#",
    re.I,
)
# Gene symbols are upper case, and some are words (SET), so these match only in lower or title case.
_BOOKKEEPING_WORDS = (
    "batch|plate|set|split|fold|replicate|series|group|class|label|target|outcome|status|event|response"
)
_CLINICAL_WORDS = "age|sex|gender|site|time|day|stage|grade|survival|bmi|weight|dose|treatment"
_BOOKKEEPING = re.compile(rf"({_BOOKKEEPING_WORDS})([ _.].*|\d*)")
_ANNOTATION = re.compile(rf"({_BOOKKEEPING_WORDS}|{_CLINICAL_WORDS})([ _.].*|\d*)")
WIDE = 50
# The fewest measurements, in all and for each odd column, at which the odd ones are set aside.
TEXT_ODDS, NUMBER_ODDS = (8, 4), (20, 10)


def names_an_id(name: str) -> bool:
    return _ID.fullmatch(name) is not None


def text_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in zip(frame.columns, frame.dtypes, strict=True) if dtype.kind == "O"]


def find_ids(sheet: Sheet, spared: set[str]) -> None:
    """Set aside the columns that tell rows apart, and name the samples after the best of them."""
    cells = sheet.cells
    worded = [name for name in text_columns(cells) if _labels_rows(cells[name])]
    likely = [name for place, name in enumerate(cells.columns) if place == 0 or names_an_id(name)]
    numbered = [name for name in likely if _numbers_rows(cells, name)]
    found = [name for name in worded + numbered if name not in spared]
    unique = [name for name in found if cells[name].nunique() == cells[name].count() > len(cells) / 2]
    if sheet.ids is None and unique:
        best = min(
            unique, key=lambda name: (not names_an_id(name), cells[name].astype(str).str.isdigit().all())
        )
        sheet.ids = pd.Index(cells[best].map(cell_text, na_action="ignore").fillna(""), name=best)
    for name in found:
        repeated = cells[name][cells[name].duplicated()].dropna().unique().tolist()
        if repeated and names_an_id(name):
            sheet.notes.append(f"{name!r} repeats {listing(repeated, 3)}; each row counts as a sample.")
    if found:
        sheet.set_aside(found)
        sheet.notes.append(f"Set aside as ids: {listing(found)}.")


def find_annotations(sheet: Sheet, decided: set[str], has_target: bool) -> None:
    """Set aside the few columns that are unlike all the others, but for those the user has `decided` on."""
    names = list(sheet.cells.columns)
    kinds = _kinds(sheet.cells)
    counts = Counter(kinds)
    measured = counts["continuous"] + counts["discrete"]
    texts = np.flatnonzero(kinds == "text").tolist()
    remarks = {j for j in texts if sheet.cells.iloc[:, j].isna().mean() > 0.5}
    odd = set(texts) if _outnumber(measured, len(texts), TEXT_ODDS) else remarks
    if has_target and len(names) < WIDE:  # In a clinical table, labels are predictors like the rest.
        odd = remarks | {j for j in odd if _is_named(names[j], _BOOKKEEPING)}
    for usual, other in (("continuous", "discrete"), ("discrete", "continuous")):
        if _outnumber(counts[usual], counts[other], NUMBER_ODDS):
            body, others = np.flatnonzero(kinds == usual), np.flatnonzero(kinds == other)
            if not ((others > body[0]) & (others < body[-1])).any():  # Else genes that barely vary.
                odd.update(others.tolist())
    if len(names) >= WIDE:
        named = [j for j, name in enumerate(names) if _is_named(name, _ANNOTATION)]
        odd.update(named if _outnumber(len(names), len(named), NUMBER_ODDS) else [])
    if aside := [names[j] for j in sorted(odd) if names[j] not in decided]:
        sheet.set_aside(aside)
        sheet.notes.append(
            f"Set aside as annotations or other outcomes: {listing(aside, 12)}. "
            "To use one as a variable: --predictors '*' --predictors NAME."
        )


def _is_named(name: str, pattern: re.Pattern) -> bool:
    return pattern.fullmatch(name[:1].lower() + name[1:]) is not None


def _outnumber(many: int, few: int, odds: tuple[int, int]) -> bool:
    return many >= max(odds[0], odds[1] * few)


def _labels_rows(column: pd.Series) -> bool:
    counts = label_counts(column)
    if names_an_id(str(column.name)):
        return len(counts) > min(MAX_DISCRETE, len(column) - 1)
    distinct = like_ids(len(counts), len(column)) or len(counts) == len(column) > 3
    return distinct and not stray_words(counts)


def _numbers_rows(cells: pd.DataFrame, name: str) -> bool:
    """Whether these are serial numbers: named like an id, or counting up in the first column."""
    column = cells[name].dropna()
    if column.dtype == object or not (column % 1 == 0).all():
        return False
    if names_an_id(name):
        return column.nunique() > min(MAX_DISCRETE, len(cells) - 1)
    return len(column) > 10 and (np.diff(column) == 1).all() and name.casefold() != "time"


def _kinds(cells: pd.DataFrame) -> np.ndarray:
    """Each column's kind: "continuous", "discrete", "text", or "" for a constant or faulty one."""
    kinds = np.full(cells.shape[1], "", dtype=object)
    wordy = cells.columns.isin(text_columns(cells))
    values, places = cells.loc[:, ~wordy].to_numpy(), np.flatnonzero(~wordy)
    for block in blocks(len(places), len(cells)):
        ordered = np.sort(values[:, block].T.astype(np.result_type(values, np.float32), order="C"), axis=1)
        steps = (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1)
        kinds[places[block]] = np.select([steps >= MAX_DISCRETE, steps > 0], ["continuous", "discrete"], "")
    for place in np.flatnonzero(wordy):
        counts = label_counts(cells.iloc[:, place])
        words = {label.casefold() for label in counts} - MISSING_WORDS
        if not stray_words(counts):
            is_truth = words <= TRUTH.keys() | TRUTH_LETTERS.keys()
            kinds[place] = "discrete" if is_truth else "text"
    return kinds
