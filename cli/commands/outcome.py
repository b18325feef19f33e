"""The target's order, and the columns that go with it: the event, the entry and the offset."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, listing
from bayesieve.data.numbers import as_numbers
from bayesieve.data.readers.choices import among
from bayesieve.data.readers.spelling import TRUTH, cell_text


def in_order(outcome: pd.Series, order: Sequence[str]) -> pd.Series:
    """The outcome as an ordered Categorical. Every class must be listed, once."""
    known = set(map(cell_text, outcome))
    typed = [part for entry in order for part in ([entry] if entry in known else entry.split(","))]
    labels = [label for part in typed for label in outcome[among(outcome, [part])].unique().tolist()]
    if len(set(labels)) < len(labels):
        raise InputError("--order lists a class twice.")
    if others := outcome[~outcome.isin(labels)].unique().tolist():
        raise InputError(f"--order lacks {listing(others)}. Add them, or leave them out with --classes.")
    return outcome.astype(pd.CategoricalDtype(labels, ordered=True))


def event_codes(column: pd.Series, meaning_event: Sequence[str] | None) -> dict[str, int]:
    """1 for each label of the column that means the event, and 0 for those that mean censoring."""
    labels = column.dropna().drop_duplicates()
    texts = [cell_text(label) for label in labels]
    if meaning_event:
        typed = [word if word in texts else str(TRUTH.get(word.casefold(), word)) for word in meaning_event]
        return dict(zip(texts, among(labels, typed).astype(int).tolist(), strict=True))
    if not set(texts) <= {"0", "1"}:
        raise InputError(
            f"{column.name!r} holds {listing(sorted(texts))}, not 0 and 1. Say which means the event, with "
            "--event-is."
        )
    return {"0": 0, "1": 1}


def row_values(samples: pd.DataFrame, columns: Mapping[str, str], events: Mapping[str, int]) -> pd.DataFrame:
    """Those of the columns that are there, as numbers, by the builder's keyword. A gap is NaN."""
    values = {}
    for role, name in columns.items():
        if name in samples and role == "event":
            values[role] = np.array([*events.values(), np.nan])[label_codes(samples[name], list(events))]
        elif name in samples:
            values[role] = as_numbers(samples[name], required=True)
    return pd.DataFrame(values, samples.index)


def label_codes(column: pd.Series, labels: list[str]) -> np.ndarray:
    """Each cell's place among the labels, whatever its case and however yes and no are spelled; else -1."""
    exact = {str(label): place for place, label in enumerate(labels)}
    loose = {_folded(label): place for label, place in exact.items()}
    loose = loose if len(loose) == len(exact) else {}
    return np.array([exact.get(text, loose.get(_folded(text), -1)) for text in map(cell_text, column)], int)


def _folded(label: str) -> str:
    return str(TRUTH.get(label.casefold(), label.casefold()))
