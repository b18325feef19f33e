"""Open a file in whichever format its suffix or first line shows."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd
from python_calamine import CalamineWorkbook

from bayesieve.data.errors import InputError, listing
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
from bayesieve.data.readers.maf import is_maf, read_maf
from bayesieve.data.readers.quantifiers import count_files, has_feature_counts, program_of, read_count_files
from bayesieve.data.readers.spelling import Dialect
from bayesieve.data.readers.table import Sheet
from bayesieve.data.readers.tenx import read_hdf5, read_matrix_market
from bayesieve.data.readers.vcf import read_vcf

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_TO_BED = "Convert it with plink --make-bed, and read the .bed file."
# The suffixes and the first line of each format that would be misread as a table, and what to say.
UNREAD = (
    (".ped .tped .pgen .bgen", None, f"PLINK's .ped, .tped and .pgen files and BGEN aren't read. {_TO_BED}"),
    (".traw", r"CHR\tSNP\t\(C\)M\t", "A .traw file isn't read. Export with plink --recode A or --make-bed."),
    (".bim .fam", None, "This is part of a PLINK file set. Read the .bed file beside it."),
    (".loom", None, "A loom file isn't read. Save it as .h5ad, with scanpy for one, and read that."),
    ("", "%%MatrixMarket", "A 10x matrix is read under its own name, which ends in .mtx or .mtx.gz."),
    (".rds .rda .rdata", None, "R's own files aren't read. Save the table with write.csv."),
    (".cls", None, "A CLS file holds only labels. Read the GCT file, and give this one as --labels."),
)


def open_sheet(
    path: Path, dialect: Dialect, sheet: str | None, genes_in_rows: bool, labels: Path | None = None
) -> Sheet:
    if path.is_dir():
        return _open_folder(path, dialect, sheet, labels)
    suffix = _suffix(path)
    for message in (message for suffixes, _, message in UNREAD if suffix in suffixes.split()):
        raise InputError(message)
    if suffix == ".h5ad":
        return read_anndata(path, sheet).without(dialect.missing)
    if suffix in (".mtx", ".h5"):
        return (
            read_hdf5(path, sheet) if suffix == ".h5" else read_matrix_market(path, dialect.encoding, sheet)
        )
    if suffix in WORKBOOKS:
        notes: list[str] = []
        return _open_grid(path, find_table(workbook_rows(path, sheet, notes), notes), dialect, genes_in_rows)
    binary = suffix in (".parquet", ".pq", ".bed", ".bcf")
    first, lines = ("", iter(())) if binary else _first_line(path, dialect)
    for message in (message for _, start, message in UNREAD if start and re.match(start, first)):
        raise InputError(message)
    if is_geo(first):
        return read_geo(lines, dialect, sheet).without(dialect.missing)
    if suffix in (".vcf", ".bcf") or re.match(r"\W*(##fileformat=VCF|#CHROM\W+POS\W)", first):
        contents = read_vcf(path)
    elif binary:
        contents = read_bed(path) if suffix == ".bed" else read_parquet(path, dialect, genes_in_rows)
        contents = contents.without(dialect.missing)
    elif first.startswith(("#1.2", "#1.3")):
        contents = read_gct(lines, dialect)
    elif program_of(grid := find_table(text_rows(lines), [])) and not (
        genes_in_rows and len(grid.header) == 2
    ):
        return read_count_files([path], lambda _: grid, dialect, sheet)
    else:
        contents = _open_grid(path, grid, dialect, genes_in_rows)
    if sheet is not None:
        raise InputError("--sheet is for workbooks and for .h5ad, SOFT, 10x and STAR files.")
    return contents


def _open_grid(path: Path, grid: Grid, dialect: Dialect, genes_in_rows: bool) -> Sheet:
    if is_maf(grid.header) or _suffix(path) == ".maf":
        return read_maf(grid)
    if grid.header[0].startswith("#CHROM"):
        raise InputError("This was a VCF file. Spreadsheets change genotypes into dates: give the original.")
    # Estimate the table from its first rows, at one byte a cell if they are as short as genotypes.
    if lengths := [len(cell) + 1 for _, row in grid.head for cell in row]:
        rows = path.stat().st_size * len(grid.head) // sum(lengths)
        check_memory(rows, len(grid.header), 1 if sum(lengths) < 3 * len(lengths) else 8)
    turned = genes_in_rows or has_feature_counts(grid)
    return read_grid(grid, dialect, turned, clustered=_suffix(path) in (".pcl", ".cdt"))


def _open_folder(folder: Path, dialect: Dialect, sheet: str | None, labels: Path | None) -> Sheet:
    matrices = [x for x in sorted(folder.iterdir()) if _suffix(x) == ".mtx" and not x.name.startswith(".")]
    if len({path.name.removesuffix(".gz") for path in matrices}) > 1:
        raise InputError(
            f"It holds several matrices ({listing([x.name for x in matrices])}). Name one of them."
        )
    if matrices:
        return read_matrix_market(matrices[0], dialect.encoding, sheet)
    return read_count_files(count_files(folder, labels), partial(_text_grid, dialect=dialect), dialect, sheet)


def _text_grid(path: Path, dialect: Dialect) -> Grid:
    return find_table(text_rows(_first_line(path, dialect)[1]), [])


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
    return list(small_rows(path, dialect))


def small_rows(path: Path, dialect: Dialect) -> Iterator[Row]:
    """Those of `small_table`, one at a time."""
    rows = workbook_rows(path, None, []) if _suffix(path) in WORKBOOKS else next(_tables(path, dialect))
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    return ((line, cells) for line, cells in stripped if any(cells) and not cells[0].startswith("#"))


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
