"""Second files: labels joined by sample name, and gene symbols joined by variable name."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, listing, unknown_name
from bayesieve.data.readers.cells import LEADING
from bayesieve.data.readers.choices import named_column
from bayesieve.data.readers.grid import Grid
from bayesieve.data.readers.roles import ID_NAME, QUANTITY, ROW_NUMBER, SAMPLE_ID, counts_rows
from bayesieve.data.readers.spelling import cell_text, is_gap
from bayesieve.data.readers.table import Sheet, distinct_names, text_columns

type Keys = dict[str, list[str]]  # The text of each column that could name the samples.

MAX_SYMBOL_LENGTH = 40  # Anything longer is a description.
# Columns that hold a variable's readable name, the likeliest first.
SYMBOL_COLUMNS = (
    r".*symbols?",
    r"(gene|feature)[ _.]?names?|gene|identifier",
    r"label|metabolite|compound",
    r"name|description",
)


class Join(NamedTuple):
    """One way to join, of which the greatest `merit` is taken."""

    merit: tuple[bool, ...]
    key: str
    own: str
    rows: np.ndarray  # For each sample its row of labels, or -1.

    @property
    def found(self) -> int:
        return int((self.rows >= 0).sum())


def join_labels(sheet: Sheet, labels: pd.DataFrame, keys: Keys, chosen: str | None) -> pd.DataFrame:
    """The rows of `labels` in the order of the samples."""
    mine, _, chosen = (
        chosen.partition("=") if chosen and chosen not in keys and "=" in chosen else ("", "", chosen)
    )
    if chosen is not None and chosen not in keys:
        raise unknown_name(chosen, keys)
    own = {name: sheet.samples[name].fillna("").tolist() for name in text_columns(sheet.samples)}
    own = {name: ids for name, ids in own.items() if _names_samples(ids) and not counts_rows(ids)}
    own = own if sheet.ids is None else {sheet.ids.name or "sample": list(sheet.ids)} | own
    if mine:
        column = named_column(sheet, mine).astype(object)
        own = {mine: column.map(cell_text, na_action="ignore").fillna("").tolist()}
        sheet.set_aside([mine], "ids")
    if not own:
        raise InputError("The table has no column of sample names to join these labels on.")
    keys = keys if chosen is None else {chosen: keys[chosen]}
    joins = _joins(own, keys, equal_names) or _joins(own, keys, _contained_names)
    if not joins:
        turned = any((equal_names(sheet.cells.columns, names) >= 0).any() for names in keys.values())
        hint = "They match its columns: add --genes-in-rows." if turned else "Give both files the same names."
        shown = keys[next(filter(ID_NAME.fullmatch, keys), next(iter(keys)))]
        raise InputError(
            f"No sample name here ({listing(shown, 3)}) is one of the table's "
            f"({listing(next(iter(own.values())), 3)}). {hint}"
        )
    _, key, name, rows = _best(joins if chosen else _credible(joins, keys))
    names = pd.Series(keys[key])
    differing = names[~labels.assign(**{" key": names}).duplicated()]
    for clash in differing[differing.duplicated() & differing.isin(names[rows[rows >= 0]])]:
        raise InputError(f"Sample {clash!r} is listed more than once, with different labels.")
    pairs = [(ours, keys[key][row]) for ours, row in zip(own[name], rows, strict=True) if row >= 0]
    like = next((f", as {theirs!r} to {ours!r}" for ours, theirs in pairs if ours != theirs), "")
    sheet.notes.append(f"Joined the labels' column {key!r} to the table's {name!r}{like}.")
    if shared := len(pairs) - len(set(rows[rows >= 0])):
        sheet.notes.append(f"{shared:,} samples share their row of labels with an earlier one.")
    if absent := [ours for ours, row in zip(own[name], rows, strict=True) if row < 0]:
        sheet.notes.append(f"{len(absent):,} samples are not in the file of labels: {listing(absent, 3)}.")
    unlisted = names[~names.isin(["", *names[rows[rows >= 0]]])].drop_duplicates()
    if sheet.mutations and len(unlisted):
        _add_unmutated(sheet, unlisted.tolist())
        rows = np.append(rows, unlisted.index)
    elif unused := len(unlisted):
        sheet.notes.append(f"{unused:,} samples in the file of labels are not in the table.")
    return labels.drop(columns=key, errors="ignore").reindex(rows).reset_index(drop=True)


def _add_unmutated(sheet: Sheet, names: list[str]) -> None:
    """A list of mutations has no row for a sample without any."""
    assert sheet.ids is not None
    sheet.ids = sheet.ids.append(pd.Index(names))
    sheet.cells, sheet.samples = (
        part.reindex(range(len(sheet.ids)), fill_value=0) for part in (sheet.cells, sheet.samples)
    )
    sheet.notes.append(
        f"{len(names):,} samples in the file of labels have no mutation listed: {listing(names, 3)}. "
        "If they weren't sequenced, leave them out with --where 'listed_mutations>0'."
    )
    sheet.methods.append("A sample that had labels but no call was taken to have no mutation.")


def _joins(own: Keys, keys: Keys, match: Any) -> list[Join]:
    joins = []
    for place, (name, ids) in enumerate(own.items()):
        for key, offered in keys.items():
            rows = match(ids, offered)
            # Numbers as small as a row's fit by chance, and words and larger numbers don't.
            hits, small = (offered[row] for row in rows[rows >= 0]), max(999, 2 * len(offered))
            telling = any(not hit.isdecimal() or int(hit) > small for hit in hits)
            same = key.casefold() == name.casefold()
            named = same or bool(ID_NAME.fullmatch(key) if telling else re.match("sample|IID", key, re.I))
            sure = telling or (named and not ROW_NUMBER.fullmatch(key))
            merit = (sure, len(set(offered)) == len(offered), telling, named, same, place == 0)
            joins.append(Join(merit, key, name, rows))
    return [join for join in joins if join.found]


def _credible(joins: list[Join], keys: Keys) -> list[Join]:
    """Small numbers under another name count if no other column could be the samples'."""
    if sure := [join for join in joins if join.merit[0]]:
        return sure
    numbered = [x for x in keys if ROW_NUMBER.fullmatch(x) and (counts_rows(keys[x]) or x != "row name")]
    rest = [x for x in keys if x not in numbered and not QUANTITY.fullmatch(x) and _names_samples(keys[x])]
    fitting = [join for join in joins if join.key in rest]
    if len({join.key for join in fitting}) == 1:
        key = fitting[0].key
        if SAMPLE_ID.fullmatch(key) or rest == [key] == list(keys)[:1]:
            return fitting
    raise InputError(
        f"The numbers in {listing([*dict.fromkeys(join.key for join in joins)])} fit the samples' names, but "
        "that may be chance. Say which column names the samples with --join."
    )


def _best(joins: list[Join]) -> Join:
    most = max(join.found for join in joins)
    best, *others = sorted((x for x in joins if 2 * x.found >= most), key=lambda x: (x.merit, x.found))[::-1]
    for other in others:
        both = (best.rows >= 0) & (other.rows >= 0)
        if other.merit == best.merit and (best.rows != other.rows)[both].any():
            raise InputError(
                f"Both {other.key!r} and {best.key!r} hold the samples' names, in different orders. "
                "Say which to join on with --join."
            )
    return best


def _names_samples(cells: list[str]) -> bool:
    return 2 * len(set(cells)) > len(cells)


def equal_names(wanted: Iterable[Any], offered: Iterable[Any]) -> np.ndarray:
    """Where each wanted name is first offered, or -1. Another spelling counts if it is unique."""
    exact = {str(name): place for place, name in reversed(list(enumerate(offered))) if name != ""}
    wanted = [str(name) for name in wanted]
    if all(name in exact for name in wanted):
        return np.array([exact[name] for name in wanted])
    loose, wants = _by_words(exact), Counter(map(_words, set(wanted)))
    return np.array([exact.get(x, loose.get(_words(x), -1) if wants[_words(x)] == 1 else -1) for x in wanted])


def _contained_names(wanted: list[str], offered: list[str]) -> np.ndarray:
    """Match names of which one is part of the other: a patient in a barcode, or a sample in a file's path."""
    rows = np.full(len(wanted), -1)
    if _names_samples(offered):
        rows = _longest_parts(wanted, offered)
        inside = pd.Series(_longest_parts(offered, wanted)).drop_duplicates(keep=False)
        if (rows < 0).all():
            rows[inside[inside >= 0]] = inside.index[inside >= 0]
    return rows


def _longest_parts(wholes: list[str], parts: list[str]) -> np.ndarray:
    known = _by_words({part: place for place, part in reversed(list(enumerate(parts))) if not part.isdigit()})
    rows = []
    for words in map(_words, wholes):
        spans = [(a, b) for a, b in combinations(range(len(words) + 1), 2) if words[a:b] in known]
        outer = {words[a:b] for a, b in spans if sum(c <= a and b <= d for c, d in spans) == 1}
        rows.append(known[outer.pop()] if len(outer) == 1 else -1)
    return np.array(rows)


def _by_words(places: dict[str, int]) -> dict[tuple[str, ...], int]:
    counts = Counter(map(_words, places))
    return {words: place for name, place in places.items() if counts[words := _words(name)] == 1 and words}


def _words(name: str) -> tuple[str, ...]:
    """A name without its case, its punctuation, R's X, the zeros that Excel drops and STAR's suffix."""
    bare = re.sub(r"^X(?=\d)|(?<!\d)0+(?=\d)|Aligned(?=\.)", "", name)
    return tuple(re.findall(r"[^\W_]+", bare.casefold()))


def join_symbols(sheet: Sheet, grid: Grid) -> bool:
    """Add the annotations of the variables that this table lists; False if it lists none."""
    rows = [[cell.strip() for cell in cells] for _, cells in grid.rows]
    table = pd.DataFrame(rows, columns=distinct_names(grid.header, []), dtype=object)
    keys = [
        name
        for name in table.columns[:LEADING]
        if not (ROW_NUMBER.fullmatch(name or "#") and counts_rows(table[name]))
    ]
    matches = {name: equal_names(sheet.cells.columns, table[name]) for name in keys}
    key = max(matches, key=lambda name: (matches[name] >= 0).sum(), default=None)
    if key is None or (matches[key] < 0).all() or len(keys) < 2:
        return False
    found = table.drop(columns=key).reindex(matches[key]).set_axis(sheet.cells.columns)
    found["symbol"] = found[_symbol_column(found) or next(name for name in keys if name != key)]
    own = sheet.variables.drop(columns=found.columns, errors="ignore").reindex(found.index)
    sheet.variables = pd.concat([found[["symbol"]], found.drop(columns="symbol"), own], axis=1)
    sheet.notes.append(f"{(matches[key] >= 0).sum():,} variables have an annotation.")
    return True


def with_symbols(variables: pd.DataFrame) -> pd.DataFrame:
    """Put each variable's readable name, where it has one, in the column "symbol"."""
    if (name := _symbol_column(variables)) is None:
        return variables
    # Clustering files pad the symbol with spaces and go on with a description.
    text = variables[name].astype(object).fillna("").astype(str).str.replace(r"\s{2,}.*", "", regex=True)
    absent = text.isin(["", "---"]) | text.map(is_gap) | (text.str.len() > MAX_SYMBOL_LENGTH)
    return variables.assign(symbol=text.mask(absent))


def _symbol_column(variables: pd.DataFrame) -> str | None:
    return next((x for form in SYMBOL_COLUMNS for x in variables if re.fullmatch(form, str(x), re.I)), None)
