"""Rows of strings as numbers and words, in one pass and without holding the text."""

from dataclasses import dataclass
from functools import cached_property
from itertools import batched, chain
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError
from bayesieve.data.numbers import BLOCK_CELLS, check_memory, compact
from bayesieve.data.readers.grid import Grid, cell_text
from bayesieve.data.readers.spelling import MISSING_WORDS, decimal_mark, is_ambiguous, read_number

LEADING = 8  # Ids stand in the first few columns, whose text is kept: "007" is not 7.
COMPACT_FROM = 10_000_000  # Smaller tables stay float64, the dtype that surprises nobody.


class _Ambiguous(Exception):
    """Holds a cell that could be either of two numbers."""


@dataclass(frozen=True)
class Dialect:
    """How a file is written, as far as the user says so."""

    encoding: str = "utf-8-sig"
    decimal: str | None = None
    missing: tuple[str, ...] = ()


@dataclass
class ParsedCells:
    """A grid's numbers, with NaN for the rest, and the place and text of each word."""

    numbers: np.ndarray
    word_rows: np.ndarray
    word_columns: np.ndarray
    words: np.ndarray
    leading: np.ndarray
    lines: np.ndarray

    @cached_property
    def meaningful(self) -> np.ndarray:
        """Which words are more than a spelling of "missing"."""
        codes, distinct = pd.factorize(self.words)
        return np.array([word.casefold() not in MISSING_WORDS for word in distinct], bool)[codes]

    def word_counts(self) -> np.ndarray:
        return np.bincount(self.word_columns[self.meaningful], minlength=self.numbers.shape[1])

    def text(self, column: int) -> list[str]:
        """A column as it was written."""
        if column < self.leading.shape[1]:
            return [cell.strip() for cell in self.leading[:, column]]
        here = self.word_columns == column
        written = _written(self.numbers[:, column], self.word_rows[here], self.words[here])
        return [cell or "" for cell in written]

    def transposed(self, columns: np.ndarray) -> "ParsedCells":
        """These columns, as rows."""
        places = np.full(self.numbers.shape[1], -1)
        places[columns] = np.arange(len(columns))
        kept = places[self.word_columns] >= 0
        rows, nothing = places[self.word_columns[kept]], np.empty((len(columns), 0), object)
        numbers = self.numbers[:, columns].T
        return ParsedCells(numbers, rows, self.word_rows[kept], self.words[kept], nothing, columns)

    def frame(self, names: list[str]) -> pd.DataFrame:
        """Numeric columns, and a column of strings wherever there is a word."""
        wordy = self.word_counts() > 0
        if not wordy.any():
            return pd.DataFrame(self.numbers, columns=names, copy=False)
        order = np.argsort(self.word_columns, kind="stable")
        starts = np.searchsorted(self.word_columns[order], np.arange(len(names) + 1))
        texts = np.empty((len(self.numbers), wordy.sum()), object)
        for place, column in enumerate(np.flatnonzero(wordy)):
            here = order[starts[column] : starts[column + 1]]
            texts[:, place] = _written(self.numbers[:, column], self.word_rows[here], self.words[here])
        index = pd.Index(names)
        numeric = pd.DataFrame(self.numbers[:, ~wordy], columns=index[~wordy], copy=False)
        return pd.concat([numeric, pd.DataFrame(texts, columns=index[wordy], dtype=object)], axis=1)[names]


def parse_cells(grid: Grid, dialect: Dialect) -> ParsedCells:
    """Read a grid to its end."""
    width = len(grid.header)
    decimal, grouped = decimal_mark(chain.from_iterable(cells for _, cells in grid.head))
    decimal, grouped = dialect.decimal or decimal, grouped or dialect.decimal is not None
    if decimal == ",":
        grid.notes.append("Commas were read as decimal marks.")
    parts, done = [], 0
    for batch in batched(grid.rows, max(1, BLOCK_CELLS // width)):
        text = np.array([cells for _, cells in batch], dtype=object)
        lines = np.array([line for line, _ in batch])
        try:
            numbers, rows, columns, words = _parse_block(text, decimal, grouped, dialect.missing)
        except _Ambiguous as doubt:
            row, column = np.argwhere(text == str(doubt))[0]
            raise InputError(
                f"The mark in {str(doubt)!r} (row {lines[row]}, column {grid.header[column]!r}) could stand "
                "for decimals or thousands. Say which mark is the decimal one: --decimal . or --decimal ,"
            ) from None
        parts.append((compact(numbers), rows + done, columns, words, text[:, :LEADING].copy(), lines))
        done += len(batch)
        check_memory(done, width, parts[-1][0].itemsize)
    if not parts:
        raise InputError("There is a header but no data under it.")
    cells = ParsedCells(*(np.concatenate(part) for part in zip(*parts, strict=True)))
    if cells.numbers.size < COMPACT_FROM:
        cells.numbers = cells.numbers.astype(float)
    return cells


def _parse_block(
    text: np.ndarray, decimal: str, grouped: bool, missing: tuple[str, ...]
) -> tuple[np.ndarray, Any, Any, np.ndarray]:
    numbers = np.full(text.shape, np.nan)
    if decimal == ".":
        numbers[:, :LEADING] = _plain_numbers(text[:, :LEADING])
        numbers[:, LEADING:] = _plain_numbers(text[:, LEADING:])
    rows, columns = np.nonzero(np.isnan(numbers))
    codes, distinct = pd.factorize(text[rows, columns])
    if not grouped and (doubtful := next((cell for cell in distinct if is_ambiguous(cell, decimal)), None)):
        raise _Ambiguous(doubtful)
    numbers[rows, columns] = np.array([read_number(cell, decimal) for cell in distinct])[codes]
    words = np.array([" ".join(cell.split()) for cell in distinct], dtype=object)
    is_word = np.array([word != "" and word not in missing for word in words], bool)[codes]
    is_word &= np.isnan(numbers[rows, columns])
    numbers[np.isin(numbers, [read_number(cell) for cell in missing])] = np.nan
    return numbers, rows[is_word], columns[is_word], words[codes[is_word]]


def _plain_numbers(text: np.ndarray) -> np.ndarray:
    """The cells that are numbers as they stand, which is nearly all of them."""
    cells = np.where((text == "") | (text == "NA"), "nan", text).ravel()
    try:
        if "_" not in "".join(cells.tolist()):  # Python reads "1_2" as twelve.
            return cells.astype(float).reshape(text.shape)
    except ValueError:
        pass
    return np.fromiter(map(_plain_number, cells), float, len(cells)).reshape(text.shape)


def _plain_number(cell: str) -> float:
    try:
        return np.nan if "_" in cell else float(cell)
    except ValueError:
        return np.nan


def _written(numbers: np.ndarray, rows: np.ndarray, words: np.ndarray) -> np.ndarray:
    cells = np.full(len(numbers), None, dtype=object)
    numeric = ~np.isnan(numbers)
    cells[numeric] = [cell_text(number) for number in numbers[numeric].tolist()]
    cells[rows] = words
    return cells
