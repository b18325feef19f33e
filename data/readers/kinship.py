"""A file of relationships between samples: a labelled table, or a list of pairs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.data.readers.formats import small_rows
from bayesieve.data.readers.grid import Row, reading
from bayesieve.data.readers.spelling import Dialect, read_number

PAIR = 3  # cells: two names and a value


class Kinship(NamedTuple):
    """What a file says of some samples."""

    matrix: NDArray[np.float64]
    unlisted: list[str]  # of the rows' samples, those that it never names
    has_diagonal: bool  # without one, a sample's kinship with itself is 1


def read_kinship(path: Path, rows: Sequence[str], columns: Sequence[str]) -> Kinship:
    """The kinship of these samples to those. One order of a pair is enough, and a pair left out has 0."""
    names, path = pd.Index([*rows, *columns]).unique(), path.expanduser()
    for own in map(pd.Index, (rows, columns)):
        if not own.is_unique:
            raise InputError(
                f"A kinship goes by the samples' names, and {listing(own[own.duplicated()], 3)} repeats."
            )
    down, across = (np.append(pd.Index(own).get_indexer(names), -1) for own in (rows, columns))
    places = {name: place for place, name in enumerate(names)}
    matrix, is_named = np.full((len(rows), len(columns)), np.nan), np.zeros(len(names) + 1, bool)
    with reading(path):
        for first, second, values in _entries(small_rows(path, Dialect()), places):
            is_named[first] = is_named[second] = True
            for at in ((down[first], across[second]), (down[second], across[first])):
                used = (at[0] >= 0) & (at[1] >= 0) & ~np.isnan(values)
                cells = at[0][used], at[1][used]
                if (clash := np.abs(matrix[cells] - values[used]) > 1e-3 * (1 + np.abs(values[used]))).any():
                    pair = listing([rows[cells[0][clash][0]], columns[cells[1][clash][0]]])
                    raise InputError(f"It gives the pair {pair} two different values.")
                matrix[cells] = values[used]
        if not is_named[:-1][across[:-1] >= 0].any():
            raise InputError(
                f"It names none of the samples ({listing(columns, 3)}). It must be a table with their names "
                "along both sides, or have a row of two names and a value for each pair."
            )
    same = (down >= 0) & (across >= 0)
    diagonal = down[same], across[same]
    if not (has_diagonal := bool(np.isfinite(matrix[diagonal]).any())):
        matrix[diagonal] = 1.0
    elif lacking := names[same[:-1]][np.isnan(matrix[diagonal])].tolist():
        raise InputError(
            f"{path.name} gives other samples a kinship with themselves, but not {listing(lacking, 3)}."
        )
    return Kinship(np.nan_to_num(matrix), names[(down[:-1] >= 0) & ~is_named[:-1]].tolist(), has_diagonal)


def _entries(lines: Iterator[Row], places: dict[str, int]) -> Iterator[tuple]:
    """Batches of both samples' places (-1 for any other sample) and the value."""
    head = list(islice(lines, 2))
    width = max((len(cells) for _, cells in head), default=0)
    if width <= PAIR:
        has_header = bool(head and np.isnan(read_number(head[0][1][-1])))
        for name, pairs in groupby(chain(head[has_header:], lines), lambda row: row[1][0]):
            numbers, rows = zip(*pairs, strict=True)
            for line, cells in zip(numbers, rows, strict=True):
                if len(cells) != PAIR:
                    raise InputError(f"Row {line} has {len(cells)} cells, and needs two names and a value.")
            others = np.array([places.get(cells[1], -1) for cells in rows])
            yield np.full(len(rows), places.get(name, -1)), others, _numbers(name, (x[2] for x in rows))
        return
    header = np.array([places.get(name, -1) for name in head[0][1][1 - width :]])  # R writes no corner
    for line, cells in chain(head[1:], lines):
        if len(cells) > len(header) + 1:
            raise InputError(f"Row {line} has more cells than the header.")
        if (own := places.get(cells[0], -1)) >= 0:
            used = np.flatnonzero(header[: len(cells) - 1] >= 0)
            yield np.full(len(used), own), header[used], _numbers(cells[0], (cells[at + 1] for at in used))


def _numbers(name: str, cells: Iterable[str]) -> NDArray[np.float64]:
    """A blank is NaN, as in the empty half of a triangle."""
    texts = list(cells)
    try:
        values = np.array(texts, float)
    except ValueError:
        values = np.array([read_number(text.replace(",", ".")) for text in texts])
    for place in np.flatnonzero(~np.isfinite(values)):
        if texts[place]:
            raise InputError(f"A kinship of {name!r} is {texts[place]!r}. Give a number.")
    return values
