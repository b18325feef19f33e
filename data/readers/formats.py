"""Open a file in whichever format its suffix or first line shows."""

import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from bayesieve.data.errors import InputError, unknown_name
from bayesieve.data.numbers import check_memory
from bayesieve.data.readers.containers import read_anndata, read_bed, read_parquet
from bayesieve.data.readers.geo import is_geo, platform_table, read_geo, read_geo_samples
from bayesieve.data.readers.grid import (
    OPENERS,
    Grid,
    Line,
    Row,
    find_table,
    text_lines,
    text_rows,
    workbook_rows,
)
from bayesieve.data.readers.joins import join_labels, join_symbols
from bayesieve.data.readers.layouts import keyed_labels, read_cls, read_gct, read_grid
from bayesieve.data.readers.spelling import Dialect
from bayesieve.data.readers.table import Sheet

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_TO_BED = "Convert it with plink --make-bed, and read the .bed file."
_TO_H5AD = "Save it as .h5ad, with scanpy for one, and read that."
# The suffixes and the first line of each format that would be misread as a table, and what to say.
UNREAD = (
    (".vcf .bcf", r"##fileformat=VCF|#CHROM\tPOS\t", f"A VCF file isn't read. {_TO_BED}"),
    (".ped .tped .pgen .bgen", None, f"PLINK's .ped, .tped and .pgen files and BGEN aren't read. {_TO_BED}"),
    (".traw", r"CHR\tSNP\t\(C\)M\t", "A .traw file isn't read. Export with plink --recode A or --make-bed."),
    (".bim .fam", None, "This is part of a PLINK file set. Read the .bed file beside it."),
    (
        ".maf",
        r"#version (2\.\d|gdc)|Hugo_Symbol\t.*\tVariant_Classification\t",
        "A MAF file lists mutations, and isn't read. Make a table of samples by genes, with 0 and 1.",
    ),
    (".mtx .h5 .loom", "%%MatrixMarket", f"A 10x, Matrix Market or loom matrix isn't read. {_TO_H5AD}"),
    (".rds .rda .rdata", None, "R's own files aren't read. Save the table with write.csv."),
    (".cls", None, "A CLS file holds only labels. Read the GCT file, and give this one as --labels."),
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into an error that names it."""
    if path.is_dir():
        kind = (
            f"a 10x folder, which isn't read. {_TO_H5AD}"
            if any(path.glob("*.mtx*"))
            else "a folder, not a file."
        )
        raise InputError(f"{path} is {kind}")
    if not path.exists():
        raise unknown_name(str(path), sorted(map(str, path.parent.glob("*"))), "file")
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
    suffix = _suffix(path)
    for message in (message for suffixes, _, message in UNREAD if suffix in suffixes.split()):
        raise InputError(message)
    if suffix == ".h5ad":
        return read_anndata(path, sheet).without(dialect.missing)
    if suffix in WORKBOOKS:
        notes: list[str] = []
        return read_grid(find_table(workbook_rows(path, sheet, notes), notes), dialect, genes_in_rows)
    first, lines = ("", iter(())) if suffix in (".parquet", ".pq", ".bed") else _first_line(path, dialect)
    for message in (message for _, start, message in UNREAD if start and re.match(start, first)):
        raise InputError(message)
    if is_geo(first):
        return read_geo(lines, dialect, sheet).without(dialect.missing)
    if sheet is not None:
        raise InputError(
            "--sheet is for workbooks, the layers of .h5ad files and the platforms of SOFT files."
        )
    if not first:
        contents = read_bed(path) if suffix == ".bed" else read_parquet(path, dialect, genes_in_rows)
        return contents.without(dialect.missing)
    if first.startswith(("#1.2", "#1.3")):
        return read_gct(lines, dialect)
    grid = find_table(text_rows(lines), [])
    # Estimate the table from its first rows, at one byte a cell if they are as short as genotypes.
    if lengths := [len(cell) + 1 for _, row in grid.head for cell in row]:
        rows = path.stat().st_size * len(grid.head) // sum(lengths)
        check_memory(rows, len(grid.header), 1 if sum(lengths) < 3 * len(lengths) else 8)
    return read_grid(grid, dialect, genes_in_rows, clustered=suffix in (".pcl", ".cdt"))


def read_labels(path: Path, dialect: Dialect, sheet: Sheet, key: str | None) -> pd.DataFrame:
    """The columns of a second file, with a row for each of the sheet's samples."""
    if _suffix(path) not in WORKBOOKS:
        first, lines = _first_line(path, dialect)
        if _suffix(path) == ".cls":
            return read_cls(lines, len(sheet.cells))
        if is_geo(first):
            return join_labels(sheet, *read_geo_samples(lines, dialect), key)
    errors = []
    for rows in _tables(path, dialect):
        try:
            return join_labels(sheet, *keyed_labels(find_table(rows, []), dialect, sheet), key)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def add_annotation(path: Path, dialect: Dialect, sheet: Sheet) -> None:
    """Give the variables their symbols from a second file, or from any sheet of a workbook."""
    grids: Iterator[Grid] = (find_table(rows, []) for rows in _tables(path, dialect))
    if _suffix(path) not in WORKBOOKS and is_geo(_first_line(path, dialect)[0]):
        grids = iter([platform_table(text_lines(path, dialect.encoding))])
    if not any(join_symbols(sheet, grid) for grid in grids):
        raise InputError(f"No column lists the table's variables, such as {sheet.cells.columns[-1]!r}.")


def small_table(path: Path, dialect: Dialect) -> list[Row]:
    """The rows of a short list that may have no header, without blank rows and comments."""
    rows = workbook_rows(path, None, []) if _suffix(path) in WORKBOOKS else next(_tables(path, dialect))
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in stripped if any(cells) and not cells[0].startswith("#")]


def _tables(path: Path, dialect: Dialect) -> Iterator[Iterator[Row]]:
    """The rows of a text file, or of each sheet of a workbook."""
    if _suffix(path) not in WORKBOOKS:
        return iter([text_rows(text_lines(path, dialect.encoding))])
    with CalamineWorkbook.from_path(path) as workbook:
        return (workbook_rows(path, name, []) for name in workbook.sheet_names)


def _suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()


def _first_line(path: Path, dialect: Dialect) -> tuple[str, Iterator[Line]]:
    lines = text_lines(path, dialect.encoding)
    for line in lines:
        if "\0" in line[1]:
            raise UnicodeError("it holds zero bytes")
        if line[1].strip():
            return line[1], chain([line], lines)
    raise InputError("The file is empty.")
