"""Tables laid out in a grid: plain ones, GCT and CLS, PCL and CDT, DREAM time series and PLINK's text."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesieve.data.alleles import alleles_in_names
from bayesieve.data.errors import InputError, listing
from bayesieve.data.readers.cells import LEADING, ParsedCells, parse_cells
from bayesieve.data.readers.grid import Grid, Line, find_table, text_rows
from bayesieve.data.readers.joins import Keys, equal_names
from bayesieve.data.readers.roles import ID_NAME, QUANTITY
from bayesieve.data.readers.spelling import Dialect, looks_numeric, read_number
from bayesieve.data.readers.table import Sheet, distinct_names

PEDIGREE = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
CLUSTER_COLUMNS = {"GID", "NAME", "GWEIGHT", "GORDER"}
CLUSTER_ROWS = {"AID", "EWEIGHT", "EORDER"}
CLUSTER_STARTS = (["YORF", "NAME"], ["CLID", "NAME"])
CORNERS = {"", "name", "names", "orf", "ensembl", "array", "tracking_id"}
GENE_ID = re.compile(r"(gene|probe|probeset|transcript|feature)s?[ _.]?(id|name|symbol)?|id_ref|symbol", re.I)
# Columns of numbers that describe a gene: its place, and what DESeq2, edgeR and limma say of it.
GENE_FACT = re.compile(
    r"((gene|transcript|effective|exonic)[ _.]?)?(length|width|start|end|chr|chrom|chromosome|strand|id)"
    r"|entrez.*|gc[ _.]?content|mean|average|total|sum"
    r"|(.*[ _.])?(basemean[ab]?|(log2?[ _.]?)?fold[ _.]?change|log2?fc|lfcse|logcpm|aveexpr|padj|fdr"
    r"|(adj[ _.])?[pq][ _.-]?val(ue)?)([ _.(].*)?",
    re.I,
)
TEST_STATISTICS = {"t", "B", "F", "LR", "stat"}  # Samples too may be called so, but not after a fold change.


def read_grid(grid: Grid, dialect: Dialect, genes_in_rows: bool, clustered: bool = False) -> Sheet:
    """Read a table in whichever layout its header shows."""
    header, starts = grid.header, {cells[0] for _, cells in grid.head[:3]}
    if header[:6] == PEDIGREE:
        return _read_plink(grid, dialect)
    if clustered or "GWEIGHT" in header[:LEADING] or "EWEIGHT" in starts or header[:2] in CLUSTER_STARTS:
        return _read_clustered(grid, dialect)
    if _holds_data(header, genes_in_rows):
        if not genes_in_rows or looks_numeric(header[0]):
            raise InputError(
                f"Row {grid.header_line} holds numbers ({listing(header, 3)}). Add a row of names."
            )
        grid = grid.headerless()
    cells = parse_cells(grid, dialect)
    if genes_in_rows:
        return turn_over(grid, cells, _gene_columns(grid.header, cells))
    sheet = _samples_in_rows(grid, cells)
    corner = header[0] == "" or GENE_ID.fullmatch(header[0]) is not None
    sheet.could_be_turned = corner and not cells.word_counts()[1:].any()
    _split_series(sheet, grid)
    return sheet


def read_gct(lines: Iterator[Line], dialect: Dialect) -> Sheet:
    """Versions 1.2 and 1.3 of the Broad Institute's format, in which -666 is missing."""
    _, (_, stated) = next(lines), next(lines, (2, ""))
    if not re.fullmatch(r"\s*\d+\s+\d+(\s+\d+\s+\d+)?\s*", stated):
        raise InputError(f"Row 2 of a GCT file gives its size, but here it is {stated.strip()[:40]!r}.")
    n_genes, n_samples, n_gene_facts, n_sample_facts = [*map(int, stated.split()), 1, 0][:4]
    grid = find_table(text_rows(lines, "\t"), [])
    cells = parse_cells(grid, dialect)
    sheet = turn_over(grid, cells, list(range(1 + n_gene_facts)))
    sheet.set_aside(list(sheet.cells.columns[:n_sample_facts]))
    if sheet.cells.shape != (n_samples, n_genes):
        raise InputError(
            f"Row 2 promises {n_genes:,} genes and {n_samples:,} samples, but there are "
            f"{sheet.cells.shape[1]:,} and {len(sheet.cells):,}. Is the file cut short?"
        )
    samples, variables = (part.mask(part.isin([-666, "-666"])) for part in (sheet.samples, sheet.variables))
    return replace(sheet, samples=samples, variables=variables, sorted_out=True)


def read_cls(lines: Iterator[Line], n_samples: int) -> pd.DataFrame:
    """The labels of a CLS file, which has no sample names and follows the table's order."""
    rows = [text.split() for _, text in lines if text.strip()]
    if rows and rows[0] == ["#numeric"]:
        names = [" ".join(name).lstrip("# ") for name in rows[1::2]]
        labels = pd.DataFrame(dict(zip(names, rows[2::2], strict=False))).map(read_number)
    elif len(rows) < 3 or not rows[1][0].startswith("#"):
        raise InputError("A CLS file has three rows: the counts, # and the class names, then the labels.")
    else:
        names, written = " ".join(rows[1]).lstrip("#").split(), [cell for row in rows[2:] for cell in row]
        labels = pd.DataFrame({"class": _class_names(written, names)}, dtype=object)
    if len(labels) != n_samples:
        raise InputError(f"There are {len(labels):,} labels, but the table has {n_samples:,} samples.")
    return labels


def keyed_labels(grid: Grid, dialect: Dialect, sheet: Sheet) -> tuple[pd.DataFrame, Keys]:
    """A table of labels, and the text of each column that could name the sheet's samples."""
    named = (equal_names(grid.header, [] if sheet.ids is None else sheet.ids) >= 0).nonzero()[0].tolist()
    if named and (len(named) <= 2 or all(map(looks_numeric, grid.header))):
        from_plink = 1 in named and len(grid.header) > 2
        plink = PEDIGREE if len(grid.header) == len(PEDIGREE) else [*PEDIGREE[:2], PEDIGREE[-1]]
        grid = grid.headerless(plink if from_plink else [])
    cells = parse_cells(grid, dialect)
    names = [name or f"column {j + 1}" for j, name in enumerate(grid.header)]
    names = distinct_names([grid.header[0] or "row name", *names[1:]], grid.notes, "column")
    labels, wordy = cells.frame(names), cells.word_counts() > 0
    whole = (np.nan_to_num(cells.numbers) % 1 == 0).all(axis=0)
    keys = {name: cells.text(j) for j, name in enumerate(names) if j == 0 or wordy[j] or whole[j]}
    if "IID" in (ids := [name.lstrip("#") for name in names[:2]]):
        labels = labels.iloc[:, ids.index("IID") + 1 :].replace([-9, "-9"], np.nan)
        sheet.plink_coded.update(name.casefold() for name in labels.columns)
        parts = [cells.text(j) for j in range(ids.index("IID") + 1)]
        keys = {"IID": parts[-1], "FID_IID": ["_".join(each) for each in zip(*parts, strict=True)]}
    return labels, keys


def turn_over(grid: Grid, cells: ParsedCells, about_genes: list[int]) -> Sheet:
    """A table with a gene in each row. The first of the columns `about_genes` names them."""
    header, notes = grid.header, grid.notes
    samples = np.setdiff1d(np.flatnonzero(_used_columns(header, cells)), about_genes)
    if not len(samples):
        raise InputError(f"No column holds a sample: there are only {listing(header)}.")
    names = [
        name or f"row {line}" for name, line in zip(cells.text(about_genes[0]), cells.lines, strict=True)
    ]
    names = distinct_names(names, notes)
    variables = pd.DataFrame({header[j]: cells.text(j) for j in about_genes[1:]}, index=names)
    if len(variables.columns):
        notes.append(f"Annotations of the genes: {listing(list(variables.columns), 12)}.")
    ids = pd.Index(distinct_names([header[j] or f"column {j + 1}" for j in samples], notes, "sample"))
    frame = cells.transposed(samples).frame(names)
    lines = dict(zip(names, cells.lines.tolist(), strict=True))
    return Sheet(frame, frame[[]], ids, variables, notes, sorted_out=False, variable_lines=lines)


def pedigree_sheet(genotypes: pd.DataFrame, pedigree: pd.DataFrame, notes: list[str]) -> Sheet:
    """Genotypes with PLINK's six columns, in which -9 is missing, and so is 0 beside 1 and 2."""
    phenotype = without_plink_zeros(pd.to_numeric(pedigree["PHENOTYPE"], errors="coerce").replace(-9, np.nan))
    sex = pd.to_numeric(pedigree["SEX"], errors="coerce").replace(0, np.nan)
    ids = pedigree["IID"] if pedigree["IID"].is_unique else pedigree["FID"] + "_" + pedigree["IID"]
    return Sheet(genotypes, pedigree.assign(PHENOTYPE=phenotype, SEX=sex), pd.Index(ids), notes=notes)


def without_plink_zeros(phenotype: pd.Series) -> pd.Series:
    binary = phenotype.dropna().isin([0, 1, 2]).all() and (phenotype == 2).any()
    return phenotype.replace(0, np.nan) if binary else phenotype


def _read_plink(grid: Grid, dialect: Dialect) -> Sheet:
    cells = parse_cells(grid, dialect)
    pedigree = pd.DataFrame({name: cells.text(j) for j, name in enumerate(PEDIGREE)})
    genotypes = cells.frame(distinct_names(grid.header, grid.notes)).iloc[:, 6:]
    sheet = pedigree_sheet(genotypes, pedigree, grid.notes)
    return replace(sheet, sample_lines=cells.lines, alleles=alleles_in_names(list(genotypes)))


def _read_clustered(grid: Grid, dialect: Dialect) -> Sheet:
    grid.rows = (row for row in grid.rows if row[1][0] not in CLUSTER_ROWS)
    cells, start = parse_cells(grid, dialect), int(grid.header[0] == "GID")
    facts = {j for j, name in enumerate(grid.header[:LEADING]) if name in CLUSTER_COLUMNS}
    facts = facts.union(_gene_columns(grid.header, cells)) - {start}
    return replace(turn_over(grid, cells, [start, *sorted(facts)]), sorted_out=True)


def _holds_data(header: list[str], genes_in_rows: bool) -> bool:
    """Whether the first row is one of data. Numbers may be names too: of samples, times or wavelengths."""
    corner, *rest = header
    titled = (
        any(form.fullmatch(corner) for form in (GENE_ID, ID_NAME, QUANTITY)) or corner.casefold() in CORNERS
    )
    if titled or not rest or not all(map(looks_numeric, rest)):
        return False
    if len(rest) > 3 and set(np.sign(np.diff([read_number(cell) for cell in rest]))) in ({1}, {-1}):
        return False
    return (
        len(set(header)) < len(header)
        or "." in "".join(rest)
        or (genes_in_rows and not looks_numeric(corner))
    )


def _class_names(written: list[str], names: list[str]) -> list[str]:
    used = list(dict.fromkeys(written))
    if set(used) <= set(names):
        return written
    if len(used) != len(names):
        raise InputError(f"Row 2 names {len(names)} classes, but the labels are {listing(used)}.")
    if all(label.isdigit() for label in used) and used != sorted(used, key=int):
        raise InputError(
            f"The first label is {used[0]}, which GSEA reads as {names[0]!r} and GenePattern as another "
            "class. Write the class names in place of the numbers."
        )
    return [names[used.index(label)] for label in written]


def _gene_columns(header: list[str], cells: ParsedCells) -> list[int]:
    """The column of gene ids, then the others that describe genes rather than hold a sample."""
    used = _used_columns(header, cells)
    wordy = cells.word_counts() > 3 * (~np.isnan(cells.numbers)).sum(axis=0)
    first = int(used.argmax())
    if wordy[used].mean() > 0.9:  # Genotypes as letters.
        return [first]
    titled = next((j for j, name in enumerate(header) if GENE_ID.fullmatch(name)), first)
    if not wordy[first] and header[first] and titled > first + 1 and not ID_NAME.fullmatch(header[first]):
        first = first if GENE_FACT.fullmatch(header[first]) else titled
    elif not wordy[first] and (cells.numbers[:, first] % 1 > 0).any() and wordy.any():
        first = int(wordy.argmax())
    tested = next((j for j, name in enumerate(header) if name in ("logFC", "log2FoldChange")), len(header))
    named = [
        bool(GENE_FACT.fullmatch(x)) or (j > tested and x in TEST_STATISTICS) for j, x in enumerate(header)
    ]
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
    frame = cells.frame(distinct_names(names, grid.notes))
    for j, name in enumerate(frame.columns[:LEADING]):
        if ID_NAME.fullmatch(name) and len(set(written := cells.text(j))) > min(5, len(frame) - 1):
            frame[name] = pd.Series(written, dtype=object).replace("", None)
    frame = frame if used.all() else frame.loc[:, used]
    sheet = Sheet(frame, frame[[]], notes=grid.notes, sorted_out=False, sample_lines=cells.lines)
    if "IID" in (name.lstrip("#") for name in names[:2]):
        sheet.plink_coded.update(map(str.casefold, names))
    return sheet


def _split_series(sheet: Sheet, grid: Grid) -> None:
    """DREAM's layout: time comes first, and starts again after an empty line for each series."""
    name = sheet.cells.columns[0]
    if name.casefold() != "time" or sheet.cells[name].dtype == object or sheet.sample_lines is None:
        return
    starts = np.diff(sheet.cells[name].to_numpy(dtype=float), prepend=np.inf) < 0
    after_gap = np.diff(sheet.sample_lines, prepend=grid.header_line) > 1
    named = any(other.casefold() == "series" for other in sheet.cells.columns)
    if not named and after_gap[starts][1:].all() and after_gap[starts].any():
        sheet.set_aside([name])
        sheet.samples = sheet.samples.assign(series=starts.cumsum())
        sheet.notes.append(f"Empty lines divide the rows into {starts.sum():,} time series.")
