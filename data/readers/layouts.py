"""Tables laid out in a grid: plain ones, GCT, PCL and CDT, DREAM time series and PLINK's .raw."""

import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, listing
from bayesieve.data.readers.cells import LEADING, Dialect, ParsedCells, parse_cells
from bayesieve.data.readers.grid import Grid, Line, find_table, text_rows
from bayesieve.data.readers.roles import names_an_id
from bayesieve.data.readers.spelling import looks_numeric
from bayesieve.data.readers.table import Sheet, distinct_names

PEDIGREE = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
CLUSTER_COLUMNS = {"GID", "NAME", "GWEIGHT", "GORDER"}
CLUSTER_ROWS = {"AID", "EWEIGHT", "EORDER"}
GENE_ID = re.compile(r"(gene|probe|probeset|transcript|feature)s?[ _.]?(id|name|symbol)?|id_ref|symbol", re.I)
GENE_FACT = re.compile(r"(gene[ _.]?)?(length|start|end|chr|chrom|chromosome|strand|id)|entrez.*", re.I)


def read_grid(grid: Grid, dialect: Dialect, genes_in_rows: bool) -> Sheet:
    """Read a table in whichever layout its header shows."""
    header = grid.header
    if header[:6] == PEDIGREE:
        return _read_plink(grid, dialect)
    if "GWEIGHT" in header[:LEADING] or any(cells[0] == "EWEIGHT" for _, cells in grid.head[:3]):
        return _read_clustered(grid, dialect)
    if all(map(looks_numeric, header)) and (len(set(header)) < len(header) or "." in "".join(header)):
        raise InputError(f"Row {grid.header_line} holds numbers ({listing(header, 3)}). Add a row of names.")
    cells = parse_cells(grid, dialect)
    if genes_in_rows:
        return turn_over(grid, cells, _gene_columns(header, cells))
    sheet = _samples_in_rows(grid, cells)
    corner = header[0] == "" or GENE_ID.fullmatch(header[0]) is not None
    sheet.could_be_turned = corner and not cells.word_counts()[1:].any()
    _split_series(sheet, grid)
    return sheet


def read_gct(lines: Iterator[Line], dialect: Dialect) -> Sheet:
    """Versions 1.2 and 1.3 of the Broad Institute's format."""
    _, (_, stated) = next(lines), next(lines, (2, ""))
    if not re.fullmatch(r"\s*\d+\s+\d+(\s+\d+\s+\d+)?\s*", stated):
        raise InputError(f"Row 2 of a GCT file gives its size, but here it is {stated.strip()[:40]!r}.")
    n_genes, n_samples, n_gene_facts, n_sample_facts = [*map(int, stated.split()), 1, 0][:4]
    grid = find_table(text_rows(lines, "\t"), [])
    sheet = turn_over(grid, parse_cells(grid, dialect), list(range(1 + n_gene_facts)))
    sheet.set_aside(list(sheet.cells.columns[:n_sample_facts]))
    if sheet.cells.shape != (n_samples, n_genes):
        raise InputError(
            f"Row 2 promises {n_genes:,} genes and {n_samples:,} samples, but there are "
            f"{sheet.cells.shape[1]:,} and {len(sheet.cells):,}. Is the file cut short?"
        )
    sheet.sorted_out = True
    return sheet


def turn_over(grid: Grid, cells: ParsedCells, about_genes: list[int]) -> Sheet:
    """A table with a gene in each row. The first of the columns `about_genes` names them."""
    header, notes = grid.header, grid.notes
    used = _used_columns(header, cells)
    used[about_genes] = False
    if not used.any():
        raise InputError(f"No column holds a sample: there are only {listing(header)}.")
    samples = np.flatnonzero(used)
    written = cells.text(about_genes[0])
    names = [name or f"row {line}" for name, line in zip(written, cells.lines, strict=True)]
    names = distinct_names(names, notes)
    variables = pd.DataFrame({header[j]: cells.text(j) for j in about_genes[1:]}, index=names)
    if len(variables.columns):
        notes.append(f"Annotations of the genes: {listing(list(variables.columns))}.")
    ids = pd.Index(distinct_names([header[j] or f"column {j + 1}" for j in samples], notes, "sample"))
    frame = cells.transposed(samples).frame(names)
    lines = dict(zip(names, cells.lines.tolist(), strict=True))
    return Sheet(frame, frame[[]], ids, variables, notes, sorted_out=False, variable_lines=lines)


def pedigree_sheet(genotypes: pd.DataFrame, pedigree: pd.DataFrame, notes: list[str]) -> Sheet:
    """Genotypes with PLINK's six columns, in which -9 is missing, and so is 0 beside 1 and 2."""
    phenotype = pd.to_numeric(pedigree["PHENOTYPE"], errors="coerce").replace(-9, np.nan)
    if phenotype.dropna().isin([0, 1, 2]).all() and (phenotype == 2).any():
        phenotype = phenotype.replace(0, np.nan)
    sex = pd.to_numeric(pedigree["SEX"], errors="coerce").replace(0, np.nan)
    ids = pedigree["IID"] if pedigree["IID"].is_unique else pedigree["FID"] + "_" + pedigree["IID"]
    return Sheet(genotypes, pedigree.assign(PHENOTYPE=phenotype, SEX=sex), pd.Index(ids), notes=notes)


def _read_plink(grid: Grid, dialect: Dialect) -> Sheet:
    cells = parse_cells(grid, dialect)
    pedigree = pd.DataFrame({name: cells.text(j) for j, name in enumerate(PEDIGREE)})
    genotypes = cells.frame(distinct_names(grid.header, grid.notes)).iloc[:, 6:]
    sheet = pedigree_sheet(genotypes, pedigree, grid.notes)
    sheet.sample_lines = cells.lines
    return sheet


def _read_clustered(grid: Grid, dialect: Dialect) -> Sheet:
    first = [row for row in islice(grid.rows, len(CLUSTER_ROWS)) if row[1][0] not in CLUSTER_ROWS]
    grid.rows = chain(first, grid.rows)
    start = int(grid.header[0] == "GID")
    facts = [j for j, name in enumerate(grid.header[:LEADING]) if name in CLUSTER_COLUMNS and j != start]
    sheet = turn_over(grid, parse_cells(grid, dialect), [start, *facts])
    sheet.sorted_out = True
    return sheet


def _gene_columns(header: list[str], cells: ParsedCells) -> list[int]:
    """The column of gene ids, then the others that describe genes rather than hold a sample."""
    used = _used_columns(header, cells)
    wordy = cells.word_counts() > 3 * (~np.isnan(cells.numbers)).sum(axis=0)
    first = int(used.argmax())
    if wordy[used].mean() > 0.9:  # Genotypes as letters.
        return [first]
    named = [j < LEADING and bool(GENE_FACT.fullmatch(name)) for j, name in enumerate(header)]
    return [first, *(j for j in np.flatnonzero(used & (wordy | named)).tolist() if j != first)]


def _used_columns(header: list[str], cells: ParsedCells) -> np.ndarray:
    """Columns with a name or a cell, unlike a spreadsheet's margins."""
    used = np.array([bool(name) for name in header]) | (cells.word_counts() > 0)
    used[~used] = ~np.isnan(cells.numbers[:, ~used]).all(axis=0)
    return used


def _samples_in_rows(grid: Grid, cells: ParsedCells) -> Sheet:
    used = _used_columns(grid.header, cells)
    names = [name or f"column {j + 1}" for j, name in enumerate(grid.header)]
    if not grid.header[first := int(used.argmax())] and len(set(cells.text(first))) == len(cells.lines):
        names[first] = "row name"
    names = distinct_names(names, grid.notes)
    frame = cells.frame(names)
    for j, name in enumerate(names[:LEADING]):
        if names_an_id(name) and len(set(written := cells.text(j))) > min(5, len(frame) - 1):
            frame[name] = pd.Series(written, dtype=object).replace("", None)
    frame = frame if used.all() else frame.loc[:, used]
    return Sheet(frame, frame[[]], notes=grid.notes, sorted_out=False, sample_lines=cells.lines)


def _split_series(sheet: Sheet, grid: Grid) -> None:
    """DREAM's layout: time comes first, and starts again after an empty line for each series."""
    name = sheet.cells.columns[0]
    if name.casefold() != "time" or sheet.cells[name].dtype == object or sheet.sample_lines is None:
        return
    time = sheet.cells[name].to_numpy(dtype=float)
    starts = np.diff(time, prepend=np.inf) < 0
    after_gap = np.diff(sheet.sample_lines, prepend=grid.header_line) > 1
    named = any(other.casefold() == "series" for other in sheet.cells.columns)
    if not named and after_gap[starts][1:].all() and after_gap[starts].any():
        sheet.set_aside([name])
        sheet.samples = sheet.samples.assign(series=starts.cumsum())
        sheet.notes.append(f"Empty lines divide the rows into {starts.sum():,} time series.")
