"""Open a file in whichever format its suffix or first line shows."""

import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError

from bayesieve.data.errors import InputError, unknown_name
from bayesieve.data.numbers import check_memory
from bayesieve.data.readers.cells import Dialect
from bayesieve.data.readers.containers import read_anndata, read_bed, read_parquet
from bayesieve.data.readers.geo import is_geo, platform_table, read_geo
from bayesieve.data.readers.grid import (
    WORKBOOKS,
    Grid,
    Line,
    Row,
    find_table,
    sheet_names,
    text_lines,
    text_rows,
    workbook_rows,
)
from bayesieve.data.readers.joins import join_labels, join_symbols, keyed_labels, read_cls
from bayesieve.data.readers.layouts import read_gct, read_grid
from bayesieve.data.readers.table import Sheet


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into an error that names it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file.")
    if not path.exists():
        beside = sorted(str(path.parent / other.name) for other in path.parent.glob("*"))
        raise unknown_name(str(path), beside, "file")
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not text in the expected encoding ({error}). Save it as UTF-8, or give "
            "--encoding: cp1252 for CSV from Excel on Windows, utf-16 for its Unicode text."
        ) from None
    except (OSError, EOFError, ValueError, CalamineError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path.name} can't be read: {error}") from error


def open_sheet(path: Path, dialect: Dialect, sheet: str | None, genes_in_rows: bool) -> Sheet:
    suffix = path.suffix.lower()
    if suffix == ".h5ad":
        return read_anndata(path, sheet)
    if suffix in WORKBOOKS:
        return read_grid(_workbook_grid(path, sheet), dialect, genes_in_rows)
    if sheet is not None:
        raise InputError("--sheet is for workbooks and for the layers of .h5ad files.")
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, dialect, genes_in_rows)
    if suffix == ".bed":
        return read_bed(path)
    if ".cls" in path.suffixes:
        raise InputError("A CLS file holds only labels. Read the GCT file, and give this one as --labels.")
    first, lines = _first_line(path, dialect)
    if is_geo(first):
        return read_geo(lines, dialect)
    if first.startswith(("#1.2", "#1.3")):
        return read_gct(lines, dialect)
    grid = find_table(text_rows(lines), [])
    _refuse_too_large(path, grid)
    return read_grid(grid, dialect, genes_in_rows)


def read_labels(path: Path, dialect: Dialect, sheet: Sheet) -> pd.DataFrame:
    """The columns of a second file, with a row for each of the sheet's samples."""
    if path.suffix.lower() in WORKBOOKS:
        errors = []
        for name in sheet_names(path):
            try:
                return join_labels(sheet, *keyed_labels(_workbook_grid(path, name), dialect))
            except InputError as error:
                errors.append(error)
        raise errors[0]
    first, lines = _first_line(path, dialect)
    if ".cls" in path.suffixes:
        return read_cls(lines, len(sheet.cells))
    if is_geo(first):
        geo = read_geo(lines, dialect, labels_only=True)
        titles = {"title": geo.samples["title"].tolist()} if "title" in geo.samples else {}
        return join_labels(sheet, geo.samples, {"": list(pd.Index(geo.ids)), **titles})
    return join_labels(sheet, *keyed_labels(find_table(text_rows(lines), []), dialect))


def add_annotation(path: Path, dialect: Dialect, sheet: Sheet) -> None:
    """Give the variables their symbols from a second file, or from any sheet of a workbook."""
    if path.suffix.lower() in WORKBOOKS:
        grids: Iterator[Grid] = (_workbook_grid(path, name) for name in sheet_names(path))
    else:
        first, lines = _first_line(path, dialect)
        grids = iter([platform_table(lines) if first.startswith("^") else find_table(text_rows(lines), [])])
    if not any(join_symbols(sheet, grid) for grid in grids):
        raise InputError(f"No column lists the table's variables, such as {sheet.cells.columns[-1]!r}.")


def small_table(path: Path, dialect: Dialect) -> list[Row]:
    """The rows of a short list that may have no header, without blank rows and comments."""
    is_workbook = path.suffix.lower() in WORKBOOKS
    rows = workbook_rows(path, None, []) if is_workbook else text_rows(text_lines(path, dialect.encoding))
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in stripped if any(cells) and not cells[0].startswith("#")]


def _refuse_too_large(path: Path, grid: Grid) -> None:
    """Estimate the table from its first rows, at one byte a cell if they are as short as genotypes."""
    cells = [cell for _, row in grid.head for cell in row]
    if cells:
        length = 1 + sum(map(len, cells)) / len(cells)
        rows = int(path.stat().st_size / (length * len(grid.header)))
        check_memory(rows, len(grid.header), 1 if length < 3 else 8)


def _workbook_grid(path: Path, sheet: str | None) -> Grid:
    notes: list[str] = []
    return find_table(workbook_rows(path, sheet, notes), notes)


def _first_line(path: Path, dialect: Dialect) -> tuple[str, Iterator[Line]]:
    lines = text_lines(path, dialect.encoding)
    for line in lines:
        if "\0" in line[1]:
            raise UnicodeError("it holds zero bytes")
        if line[1].strip():
            return line[1], chain([line], lines)
    raise InputError("The file is empty.")
