"""Rows of strings as numbers and words, block by block and without holding the text."""

import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError
from bayesieve.data.numbers import BLOCK_CELLS, check_memory, compact, plain_number, with_values
from bayesieve.data.readers.grid import Grid
from bayesieve.data.readers.spelling import (
    Dialect,
    cell_text,
    decimal_mark,
    is_ambiguous,
    is_gap,
    read_number,
)

LEADING = 8  # Ids stand in the first few columns, whose text is kept: "007" is not 7.
COMPACT_FROM = 10_000_000  # Smaller tables stay float64, the dtype that surprises nobody.


@dataclass
class ParsedCells:
    """A grid's numbers, with NaN for the rest, and each word's row, column and text."""

    numbers: np.ndarray
    words: pd.DataFrame
    leading: np.ndarray
    lines: np.ndarray

    def word_counts(self) -> np.ndarray:
        """For each column, the words that are more than a spelling of "missing"."""
        return np.bincount(self.words["column"][~self.words["gap"]], minlength=self.numbers.shape[1])

    def text(self, column: int) -> list[str]:
        """A column as it was written."""
        written = self.leading[:, column] if column < LEADING else self._written(np.array([column]))[:, 0]
        return [(cell or "").strip() for cell in written]

    def transposed(self, columns: np.ndarray) -> "ParsedCells":
        """These columns, as rows."""
        words = self.words[self.words["column"].isin(columns)]
        words = words.assign(row=np.searchsorted(columns, words["column"]), column=words["row"])
        return ParsedCells(self.numbers[:, columns].T, words, np.empty((len(columns), 0)), columns)

    def frame(self, names: list[str]) -> pd.DataFrame:
        """Numeric columns, and a column of strings wherever there is a word."""
        frame, wordy = pd.DataFrame(self.numbers, columns=names, copy=False), self.word_counts().nonzero()[0]
        return with_values(frame, frame.columns[wordy], self._written(wordy))

    def _written(self, columns: np.ndarray) -> np.ndarray:
        numbers, words = self.numbers[:, columns], self.words[self.words["column"].isin(columns)]
        cells = np.full(numbers.shape, None, dtype=object)
        cells[~np.isnan(numbers)] = [cell_text(number) for number in numbers[~np.isnan(numbers)].tolist()]
        cells[words["row"], np.searchsorted(columns, words["column"])] = words["text"]
        return cells


def parse_cells(grid: Grid, dialect: Dialect) -> ParsedCells:
    """Read a grid to its end.

    `pandas.read_csv` would pad a row that was cut short, and take thrice the memory for wide genotypes.
    """
    decimal, grouped = decimal_mark(chain.from_iterable(cells for _, cells in grid.head))
    decimal, grouped = dialect.decimal or decimal, grouped or dialect.decimal is not None
    if decimal == ",":
        grid.notes.append("Commas were read as decimal marks.")
    parts, words, done = [], [], 0
    for batch in batched(grid.rows, max(1, BLOCK_CELLS // len(grid.header))):
        lines, text = np.array([line for line, _ in batch]), np.array([row for _, row in batch], dtype=object)
        numbers = np.full(text.shape, np.nan)
        for part in (
            np.s_[:2, 2:LEADING, LEADING:] if decimal == "." else ()
        ):  # Ids slow down only their part.
            numbers[:, part] = _plain_numbers(text[:, part])
        rows, columns = np.nonzero(np.isnan(numbers))
        codes, distinct = pd.factorize(text[rows, columns])
        if not grouped and (doubt := next((cell for cell in distinct if is_ambiguous(cell, decimal)), None)):
            row, column = np.argwhere(text == doubt)[0]
            raise InputError(
                f"The mark in {doubt!r} (row {lines[row]}, column {grid.header[column]!r}) could stand for "
                "decimals or thousands. Say which mark is the decimal one: --decimal . or --decimal ,"
            )
        found = (
            _cell_kinds(distinct, decimal, dialect.missing)
            .iloc[codes]
            .assign(row=rows + done, column=columns)
        )
        numbers[rows, columns] = found["number"]
        numbers[np.isin(numbers, [read_number(cell) for cell in dialect.missing])] = np.nan
        words.append(found.loc[found["is_word"], ["row", "column", "text", "gap"]])
        parts.append((compact(numbers), text[:, :LEADING].copy(), lines))
        done += len(batch)
        if len(parts) % 16 == 1:
            check_memory(done, len(grid.header), parts[-1][0].itemsize, held=True)
    if not parts:
        raise InputError("There is a header but no data under it.")
    numbers, leading, lines = (np.concatenate(part) for part in zip(*parts, strict=True))
    numbers = numbers.astype(float) if numbers.size < COMPACT_FROM else numbers
    return ParsedCells(numbers, pd.concat(words, ignore_index=True), leading, lines)


def _cell_kinds(cells: np.ndarray, decimal: str, missing: tuple[str, ...]) -> pd.DataFrame:
    text = pd.Series([unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells], dtype=object)
    number = np.array([read_number(cell, decimal) for cell in cells], float)
    is_word = np.isnan(number) & ~text.isin(["", *missing])
    return pd.DataFrame(
        {"text": text, "number": number, "is_word": is_word, "gap": text.map(is_gap).astype(bool)}
    )


def _plain_numbers(text: np.ndarray) -> np.ndarray:
    """The cells that are numbers as they stand, which is nearly all of them, and NaN for the rest."""
    if "_" not in "".join(text.ravel().tolist()):  # Python reads "1_2" as twelve.
        with suppress(ValueError):
            return text.astype(float)
        with suppress(ValueError):
            return np.where((text == "") | (text == "NA"), "nan", text).astype(float)
    return np.fromiter(map(plain_number, text.flat), float, text.size).reshape(text.shape)
