"""From options to the models' inputs: the table, names typed by the user, and small side files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.cli.terminal import tell
from bayesieve.data.cuts import CUTS
from bayesieve.data.errors import InputError, listing, unknown_name
from bayesieve.data.inputs import Columns
from bayesieve.data.readers.choices import matching
from bayesieve.data.readers.formats import small_table
from bayesieve.data.readers.grid import reading
from bayesieve.data.readers.reader import read_table
from bayesieve.data.readers.spelling import Dialect, read_number
from bayesieve.data.readers.table import Table


def read_aloud(path: Path, **keywords: Any) -> Table:
    """Read the table and say what was read."""
    table = read_table(path, **keywords)
    tell(f"Read {path.name}: {table.summary()}")
    return table


def note_aloud(table: Table, note: str) -> None:
    """Say something now, and keep it for the report."""
    table.notes.append(note)
    tell(note)


def note_constants(table: Table, columns: Columns) -> None:
    if constant := [columns.names[place] for place in np.flatnonzero(columns.constant & ~columns.rare)]:
        note_aloud(table, f"Constant, and so never selected: {listing(constant)}.")


def split_lists(entries: list[str] | None) -> list[str]:
    return list(dict.fromkeys(part.strip() for entry in entries or [] for part in entry.split(",")))


def parse_cut(text: str) -> str | float:
    if text in CUTS:
        return text
    if not np.isfinite(number := read_number(text)):
        raise unknown_name(text, CUTS, "cut")
    return number


def symbols(table: Table) -> dict[str, str]:
    """The readable name of each variable that has one besides its own."""
    known = table.variables["symbol"].dropna() if "symbol" in table.variables else {}
    return {name: symbol for name, symbol in known.items() if symbol != name}


def with_symbols(edges: pd.DataFrame, known: dict[str, str]) -> pd.DataFrame:
    ends = ("source", "target") if known else ()
    return edges.assign(**{f"{end}_symbol": edges[end].map(known).fillna("") for end in ends})


def by_typed_name(table: Table) -> dict[str, list[str]]:
    """The variables that each name or symbol stands for. A gene may have several probes."""
    meanings: dict[str, list[str]] = {}
    for name, symbol in symbols(table).items():
        meanings.setdefault(symbol, []).append(name)
    return meanings | {name: [name] for name in table.columns}


def chosen_variables(table: Table, patterns: list[str]) -> list[str]:
    """The variables that these patterns match, by name or symbol."""
    meanings = by_typed_name(table)
    return list(dict.fromkeys(name for hit in matching(patterns, list(meanings)) for name in meanings[hit]))


def listed_rows(path: Path, table: Table, n_names: int, weighted: bool = False) -> pd.DataFrame:
    """A side file whose rows are variables (one name) or edges (two), then perhaps a weight.

    It may have a header. Rows about genes that aren't in the table are counted and left out.
    """
    meanings, found, absent = by_typed_name(table), [], []
    with reading(path):
        for place, (line, cells) in enumerate(small_table(path, Dialect())):
            if len(cells) < n_names + weighted:
                raise InputError(f"Row {line} has {len(cells)} cells, and needs {n_names + weighted}.")
            names = cells[:n_names]
            weight = read_number(cells[n_names].replace(",", ".")) if weighted else 1.0
            if not all(name in meanings for name in names):
                absent += [" -> ".join(names)] if place else []
            elif not 0 <= weight < np.inf:
                raise InputError(f"Row {line} has the weight {cells[n_names]!r}; give a number, 0 or more.")
            else:
                found.append([*(meanings[name] for name in names), weight])
        if absent and not found:
            raise InputError(f"Nothing that it lists ({listing(absent, 3)}) is in the table.")
    if absent:
        tell(f"{len(absent):,} rows of {path.name} aren't about the table's variables: {listing(absent, 3)}.")
    rows = pd.DataFrame(found, columns=[*range(n_names), "weight"])
    for column in range(n_names):
        rows = rows.explode(column)
    return rows
