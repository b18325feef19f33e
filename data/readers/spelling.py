"""The ways that people write numbers, gaps, truth values and labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import isnan
from typing import Any

import pandas as pd

from bayesieve.data.numbers import plain_number

# These are missing in any column; so is what TCGA puts in brackets. The rest may also name a class.
_SURELY_MISSING = re.compile(
    r"nan?|#n/?a|<na>|null|\\n|'--|not[ _](available|reported)|\[(not [a-z ]+|unknown|discrepancy|pending)\]",
    re.I,
)
_MISSING = re.compile(
    rf"{_SURELY_MISSING.pattern}|n/a|n\.a\.?|none|missing|unknown|not[ _](applicable|evaluated|done|tested)"
    r"|[?.\u2013\u2014]|--?",
    re.I,
)
POSSIBLE_LEVELS = frozenset({"none", "-"})
TRUTH = {"yes": 1, "true": 1, "on": 1, "no": 0, "false": 0, "off": 0}
_TRUTH_LETTERS = {"y": 1, "t": 1, "n": 0, "f": 0}

_NUMERIC = re.compile(r"[-+\u2212$€£(']*\s*[.,]?\d[\d.,\s'\u2019]*([eE][-+]?\d+)?\s*[-%)€]?")
_GROUPED = {
    mark: re.compile(rf"-?[1-9]\d{{0,2}}([{other}\s'\u2019]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Dialect:
    """How a file is written, as far as the user says so."""

    encoding: str = "utf-8-sig"
    decimal: str | None = None
    missing: tuple[str, ...] = ()


def is_surely_gap(label: Any) -> bool:
    return _SURELY_MISSING.fullmatch(str(label)) is not None


def is_gap(label: Any) -> bool:
    return _MISSING.fullmatch(str(label)) is not None


def cell_text(cell: Any) -> str:
    """A typed cell as it would be written."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def looks_numeric(text: str) -> bool:
    """Whether this was meant as a number, be it readable or not."""
    return _NUMERIC.fullmatch(text.strip()) is not None


def decimal_mark(cells: Iterable[str]) -> tuple[str, bool]:
    """The decimal mark that these cells show, and whether they show the other one between thousands."""
    marked = {cell for cell in cells if "," in cell or "." in cell}
    telling = [x.strip().replace("\u2212", "-") for x in marked if not _THOUSANDS.fullmatch(x.strip())]
    grouped = [m for m, other in (".,", ",.") for x in telling if other in x and _GROUPED[m].fullmatch(x)]
    shown = Counter(grouped + [found[1] for found in map(_FRACTION.fullmatch, telling) if found])
    mark = "," if shown[","] > shown["."] else "."
    return mark, mark in grouped


def is_ambiguous(text: str, decimal: str) -> bool:
    """Whether this is like 1,234 with the mark that the rest of the file doesn't use for decimals."""
    return decimal not in text and _THOUSANDS.fullmatch(text.strip()) is not None


def read_number(text: str, decimal: str = ".") -> float:
    """The number that a cell spells, or NaN."""
    text = text.strip().replace("\u2212", "-")
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-\d{decimal}]", "", text)
    return plain_number(text.replace(decimal, "."))


def numbers_and_words(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """A column as numbers, and those of its cells that are neither a number nor a gap."""
    read = {cell: read_number(str(cell)) for cell in column.dropna().unique()}
    words = [cell for cell, number in read.items() if isnan(number) and not is_gap(cell)]
    return column.map(read).astype(float), column[column.isin(words)]


def label_counts(column: pd.Series) -> dict[str, int]:
    """How often each label occurs, the commonest first."""
    return {str(label): count for label, count in column.value_counts().items() if count}


def merged_spellings(labels: Iterable[str]) -> dict[str, str]:
    """For labels that differ only in case, the first of their spellings."""
    groups = defaultdict(list)
    for label in labels:
        groups[label.casefold()].append(label)
    # Case is the meaning in the genotypes AA, Aa and aa, and wherever nothing else tells labels apart.
    genotypes = all(is_gap(key) or (len(key) == 2 and key[0] == key[1]) for key in groups)
    if len(groups) == 1 or (genotypes and any(x[0] != x[-1] for group in groups.values() for x in group)):
        return {}
    return {label: group[0] for group in groups.values() for label in group[1:]}


def truth_values(labels: Iterable[str]) -> dict[str, int] | None:
    """The 0 or 1 that each label stands for, if they are all like yes and no."""
    folded, known = {label: label.casefold() for label in labels if not is_gap(label)}, TRUTH | _TRUTH_LETTERS
    if TRUTH.keys() & folded.values() and known.keys() >= set(folded.values()):
        return {label: known[word] for label, word in folded.items()}
    return None


def stray_words(counts: dict[str, int]) -> list[str]:
    """The words in a column that is otherwise numbers; none if it is a column of labels."""
    words = [label for label in counts if not is_gap(label) and isnan(read_number(label))]
    numeric = [count for label, count in counts.items() if looks_numeric(label)]
    n_words = sum(counts[word] for word in words if not looks_numeric(word))
    return words if numeric and sum(numeric) * (4 if len(numeric) > 5 else 1) >= n_words else []
