"""The ways that people write numbers, gaps, truth values and labels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from math import nan

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError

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

_NUMERIC = re.compile(r"[-+\u2212$€£(']*\s*[.,]?\d[\d.,\s'\u2019]*([eE][-+]?\d+)?\s*[%)€]?")
_GROUPED = {
    ".": re.compile(r"-?[1-9]\d{0,2}([,\s'\u2019]\d{3})+(\.\d*)?"),
    ",": re.compile(r"-?[1-9]\d{0,2}([.\s'\u2019]\d{3})+(,\d*)?"),
}
_FRACTION = {mark: re.compile(rf"[-+]?(\d[\d.,\s]*)?[{mark}]\d+([eE][-+]?\d+)?") for mark in ".,"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def looks_numeric(text: str) -> bool:
    """Whether this was meant as a number, be it readable or not."""
    return _NUMERIC.fullmatch(text.strip()) is not None


def decimal_mark(cells: Iterable[str]) -> str:
    """The decimal mark that these cells show: a point, unless a comma can be nothing else."""
    shown, doubtful = {".": 0, ",": 0}, {}
    for text in {cell.strip().replace("\u2212", "-") for cell in cells if "," in cell or "." in cell}:
        for mark, other in (".,", ",."):
            if _FRACTION[mark].fullmatch(text) and text.count(mark) == 1:
                if _THOUSANDS.fullmatch(text):
                    doubtful[mark] = min(text, doubtful.get(mark, text))
                elif other not in text or _GROUPED[mark].fullmatch(text):
                    shown[mark] += 1
    if not any(shown.values()) and "," in doubtful:
        raise InputError(
            f"The comma in {doubtful[',']!r} could mark decimals or thousands. "
            "Say which with --decimal , or --decimal ."
        )
    return "," if shown[","] > shown["."] else "."


def read_number(text: str, decimal: str, grouped: bool) -> float:
    """The number that a cell spells, or NaN. `grouped` lets the other mark separate thousands."""
    text = text.strip().replace("\u2212", "-")
    other = "," if decimal == "." else "."
    if _GROUPED[decimal].fullmatch(text) and (grouped or other not in text or decimal in text):
        text = re.sub(rf"[{other}\s'\u2019]", "", text)
    if other in text or "_" in text:
        return nan
    try:
        return float(text.replace(",", "."))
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
    mostly = sum(numeric.values()) >= sum(counts[word] for word in wordy) or len(numeric) > 5 * len(wordy)
    return words if numeric and mostly else []


def _readable(text: str) -> bool:
    return not np.isnan(read_number(text, ".", grouped=False))
