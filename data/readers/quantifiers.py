"""What programs that count reads write: one file for each sample, alone or in a folder."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, listing, unknown_name
from bayesieve.data.readers.cells import parse_cells
from bayesieve.data.readers.grid import Grid, reading
from bayesieve.data.readers.roles import UNASSIGNED
from bayesieve.data.readers.spelling import Dialect, read_number
from bayesieve.data.readers.table import Sheet, distinct_names

FEATURE_COUNTS = ["geneid", "chr", "start", "end", "strand", "length"]
STRANDS = ["unstranded", "forward", "reverse"]
STRANDED_SHARE = 0.8  # An unstranded library has half of its reads on each strand.
# The columns that tell each program's files, and those of them that hold its counts.
PROGRAMS = {
    "salmon": (["EffectiveLength"], ["NumReads"]),
    "kallisto": (["eff_length"], ["est_counts"]),
    "RSEM": (["effective_length"], ["expected_count"]),
    "STAR": ([], ["unstranded", "stranded_first", "stranded_second"]),  # as the GDC writes them
}
# Where files have one of these names, the rest are that program's other output.
OWN_NAMES = ("quant.sf*", "*ReadsPerGene*", "*star_gene_counts*", "abundance.tsv*", "*.genes.results*")
_GENE_COLUMNS = ("name", "targetid", "geneid")
_NO_COUNTS = re.compile(r"\..*|(readme|manifest).*|.*\.(summary|log|md|json|html|pdf|bam|bai|sh)", re.I)
_ENDINGS = re.compile(
    r"([._-]?ReadsPerGene|[._-](counts?|htseq|featurecounts|quant|abundance|genes|results)"
    r"|\.(out|tab|txt|tsv|csv|sf|gz|bz2|xz))+$",
    re.I,
)


class Counted(NamedTuple):
    """One sample's file."""

    program: str
    counts: pd.DataFrame  # [gene, 1 or the strands]
    symbols: list[str] | None


def program_of(grid: Grid) -> tuple[str, list[int]] | None:
    """The program that wrote these counts of one sample, and the columns that hold them."""
    header = list(map(_letters, grid.header[:12]))
    for program, (others, counts) in PROGRAMS.items():
        if all(_letters(name) in header for name in others + counts):
            return program, [header.index(_letters(name)) for name in counts]
    if has_feature_counts(grid) and len(header) == len(FEATURE_COUNTS) + 1:
        return "featureCounts", [len(FEATURE_COUNTS)]
    if header[0] == "nunmapped" and len(header) == 1 + len(STRANDS):
        return "STAR", [1, 2, 3]
    rows = [grid.header, *(cells for _, cells in grid.head)]
    if len(header) == 2 and header[0] and all(read_number(cells[1]) % 1 == 0 for cells in rows):
        return "HTSeq", [1]
    return None


def has_feature_counts(grid: Grid) -> bool:
    return list(map(_letters, grid.header[: len(FEATURE_COUNTS)])) == FEATURE_COUNTS


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.casefold())


def count_files(folder: Path, labels: Path | None) -> list[Path]:
    for pattern in OWN_NAMES:
        if paths := sorted(path for path in folder.rglob(pattern) if not path.name.startswith(".")):
            return paths
    paths = [
        path for path in sorted(folder.iterdir()) if path.is_file() and not _NO_COUNTS.fullmatch(path.name)
    ]
    if not (paths := [path for path in paths if labels is None or path.resolve() != labels.resolve()]):
        raise InputError("This folder holds neither a 10x matrix nor files of counts.")
    return paths


def read_count_files(
    paths: list[Path], grid_of: Callable[[Path], Grid], dialect: Dialect, strand: str | None
) -> Sheet:
    """A sample for each file, named after it, or after its folder if that tells the files apart."""
    names, folders = (
        [_ENDINGS.sub("", f"_{x.name}")[1:] for x in paths],
        [x.absolute().parent.name for x in paths],
    )
    apart = len(set(folders)) > 1
    if not all(names) or len(set(names)) < len(names) == len(set(folders)):
        names = folders
    files: list[Counted] = []
    for path, folder in zip(paths, folders, strict=True):
        with reading(path, f"{folder}/" * apart):
            file = _read_one(grid_of(path), dialect)
            files.append(_like(file, files[0], names[0]) if files else file)
    notes: list[str] = []
    program, genes, symbols = files[0].program, files[0].counts.index, files[0].symbols
    column, how = _strand(files, strand, notes)
    cells = pd.DataFrame(np.array([file.counts.iloc[:, column] for file in files]), columns=genes.tolist())
    variables = pd.DataFrame({} if symbols is None else {"symbol": symbols}, index=genes)
    ids = pd.Index(distinct_names(names, notes, "sample"))
    methods = [
        f"Counts were read from {len(paths):,} file{'s' * (len(paths) > 1)} in the format of {program}{how}."
    ]
    return Sheet(cells, cells[[]], ids, variables, notes, counted=True, methods=methods)


def _read_one(grid: Grid, dialect: Dialect) -> Counted:
    if (found := program_of(grid)) is None and len(grid.header) != 2:
        raise InputError(
            f"Row {grid.header_line} ({listing(grid.header, 3)}) doesn't start one sample's counts from "
            "HTSeq, STAR, featureCounts, salmon, kallisto or RSEM. Move other files out of the folder."
        )
    program, columns = found or ("HTSeq", [1])
    cells = parse_cells(
        grid if np.isnan(read_number(grid.header[columns[0]])) else grid.headerless(), dialect
    )
    counts = cells.numbers[:, columns].astype(float)
    for row, column in np.argwhere(~(np.isfinite(counts) & (counts >= 0))):
        raise InputError(f"Row {cells.lines[row]} has {cells.text(columns[column])[row]!r} for a count.")
    symbols = cells.text(grid.header.index("gene_name")) if "gene_name" in grid.header else None
    genes = distinct_names(
        cells.text(next((j for j, x in enumerate(grid.header) if _letters(x) in _GENE_COLUMNS), 0)), []
    )
    return Counted(program, pd.DataFrame(counts, genes), symbols)


def _like(file: Counted, first: Counted, name: str) -> Counted:
    """The file's genes in the order of the first file's."""
    if file.program != first.program:
        raise InputError(f"It is from {file.program}, but that of {name!r} is from {first.program}.")
    genes, own = first.counts.index, file.counts.index
    if own.equals(genes):
        return file._replace(counts=file.counts.set_axis(genes), symbols=None)
    if odd := genes.symmetric_difference(own).tolist():
        raise InputError(
            f"It has {len(own):,} rows of counts and that of {name!r} has {len(genes):,}; only one "
            f"of them lists {listing(odd, 3)}. Is one cut short, or counted against another annotation?"
        )
    return file._replace(counts=file.counts.loc[genes], symbols=None)


def _strand(files: list[Counted], chosen: str | None, notes: list[str]) -> tuple[int, str]:
    """Which of STAR's three columns suits the libraries, and that in words."""
    if files[0].counts.shape[1] == 1:
        if chosen is not None:
            raise InputError(
                "--sheet chooses among STAR's strands, and these files have one column of counts."
            )
        return 0, ""
    if chosen is None:
        genes = [UNASSIGNED.fullmatch(name) is None for name in files[0].counts.index.tolist()]
        totals = np.array([file.counts[genes].sum() for file in files])[:, 1:]
        stranded = totals > STRANDED_SHARE * totals.sum(axis=1, keepdims=True)
        chosen = STRANDS[int(stranded.all(axis=0) @ [1, 2])]
        cause = (
            "the libraries differ in strand"
            if chosen == STRANDS[0] and stranded.any()
            else "the totals suit them"
        )
        notes.append(f"Took STAR's {chosen} counts, since {cause}; --sheet chooses from {listing(STRANDS)}.")
    if chosen not in STRANDS:
        raise unknown_name(chosen, STRANDS, "strand")
    return STRANDS.index(chosen), f" ({chosen})"
