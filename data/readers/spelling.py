"""The ways that people write numbers, gaps, truth values and labels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from math import nan

import numpy as np
import pandas as pd

# These are missing in any column. The rest may also name a class, as in "treatment: none".
SURELY_MISSING = frozenset({"na", "nan", "#n/a", "#na", "<na>", "null", "\\n"})
MISSING_WORDS = SURELY_MISSING | {
    "n/a",
    "n.a.",
    "n.a",
    "none",
    "missing",
    "?",
    ".",
    "-",
    "--",
    "\u2013",
    "\u2014",
}
POSSIBLE_LEVELS = frozenset({"none", "-"})
TRUTH = {"yes": 1, "true": 1, "on": 1, "no": 0, "false": 0, "off": 0}
TRUTH_LETTERS = {"y": 1, "t": 1, "n": 0, "f": 0}

_NUMERIC = re.compile(r"[-+\u2212$€£(']*\s*[.,]?\d[\d.,\s'\u2019]*([eE][-+]?\d+)?\s*[-%)€]?")
_GROUPED = {
    ".": re.compile(r"-?[1-9]\d{0,2}([,\s'\u2019]\d{3})+(\.\d*)?"),
    ",": re.compile(r"-?[1-9]\d{0,2}([.\s'\u2019]\d{3})+(,\d*)?"),
}
_FRACTION = {mark: re.compile(rf"[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?") for mark in ".,"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def looks_numeric(text: str) -> bool:
    """Whether this was meant as a number, be it readable or not."""
    return _NUMERIC.fullmatch(text.strip()) is not None


def decimal_mark(cells: Iterable[str]) -> tuple[str, bool]:
    """The decimal mark that these cells show, and whether they show the other one between thousands."""
    shown, grouped = {".": 0, ",": 0}, {".": False, ",": False}
    for text in {cell.strip().replace("\u2212", "-") for cell in cells if "," in cell or "." in cell}:
        for mark, other in (".,", ",."):
            if other in text and _GROUPED[mark].fullmatch(text) and not _THOUSANDS.fullmatch(text):
                shown[mark], grouped[mark] = shown[mark] + 1, True
            elif _FRACTION[mark].fullmatch(text) and not _THOUSANDS.fullmatch(text):
                shown[mark] += 1
    mark = "," if shown[","] > shown["."] else "."
    return mark, grouped[mark]


def is_ambiguous(text: str, decimal: str) -> bool:
    """Whether this is like 1,234 with the mark that the rest of the file doesn't use for decimals."""
    return decimal not in text and _THOUSANDS.fullmatch(text.strip().replace("\u2212", "-")) is not None


def read_number(text: str, decimal: str = ".") -> float:
    """The number that a cell spells, or NaN."""
    text = text.strip().replace("\u2212", "-")
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-\d{decimal}]", "", text)
    try:
        return nan if "_" in text else float(text.replace(decimal, "."))
    except ValueError:
        return nan


def label_counts(column: pd.Series) -> dict[str, int]:
    """How often each label occurs, the commonest first."""
    return {str(label): count for label, count in column.value_counts().items() if count}


def merged_spellings(labels: Iterable[str]) -> dict[str, str]:
    """For labels that differ only in case, the first of their spellings."""
    groups = defaultdict(list)
    for label in labels:
        groups[label.casefold()].append(label)
    # Case is the meaning in the genotypes AA, Aa and aa, and wherever nothing else tells labels apart.
    genotypes = all(len(key) == 2 and key[0] == key[1] for key in groups.keys() - MISSING_WORDS)
    if len(groups) == 1 or (genotypes and any(x[0] != x[-1] for group in groups.values() for x in group)):
        return {}
    return {label: group[0] for group in groups.values() for label in group[1:]}


def truth_values(labels: Iterable[str]) -> dict[str, int] | None:
    """The 0 or 1 that each label stands for, if they are all like yes and no."""
    folded = {label: label.casefold() for label in labels}
    spelled_out = any(word in TRUTH for word in folded.values())
    known = TRUTH | TRUTH_LETTERS
    if spelled_out and all(word in known for word in folded.values()):
        return {label: known[word] for label, word in folded.items()}
    return None


def stray_words(counts: dict[str, int]) -> list[str]:
    """The words in a column that is otherwise numbers; none if it is a column of labels."""
    words = [label for label in counts if label.casefold() not in MISSING_WORDS and not _readable(label)]
    wordy = [word for word in words if not looks_numeric(word)]
    numeric = {label: count for label, count in counts.items() if looks_numeric(label)}
    n_numbers, n_words = sum(numeric.values()), sum(counts[word] for word in wordy)
    mostly = n_numbers >= n_words or (len(numeric) > 5 and 4 * n_numbers >= n_words)
    return words if numeric and mostly else []


def _readable(text: str) -> bool:
    return not np.isnan(read_number(text))
