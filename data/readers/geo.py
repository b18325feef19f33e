"""Files from the Gene Expression Omnibus: series matrices, and SOFT for data sets and families."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, listing
from bayesieve.data.readers.cells import Dialect, parse_cells
from bayesieve.data.readers.grid import Grid, Line, Row, find_table, text_rows
from bayesieve.data.readers.layouts import turn_over
from bayesieve.data.readers.spelling import MISSING_WORDS, read_number
from bayesieve.data.readers.table import Sheet

type Facts = defaultdict[str, dict[str, str]]  # For each sample, its annotations by name.

KEPT_FIELDS = ("title", "source_name", "platform_id")
NO_TABLE = (
    "This GEO file describes {count} samples, but its table is empty, as is usual for RNA-seq. Download "
    "the counts from the series' supplementary files and read those with --genes-in-rows; this file can "
    "then be their --labels."
)


def is_geo(first_line: str) -> bool:
    return first_line.lstrip('"').startswith(("!Series_", "!Sample_", "^DATA", "^SERIES", "^SAMPLE", "^PLAT"))


def read_geo(lines: Iterator[Line], dialect: Dialect, labels_only: bool = False) -> Sheet:
    """The expression table with the annotations of its samples, or those annotations alone."""
    first = next(lines)
    read = _read_soft if first[1].startswith("^") else _read_series_matrix
    facts: Facts = defaultdict(dict)
    sheet = read(chain([first], lines), dialect, facts)
    if labels_only:
        empty = pd.DataFrame(index=range(len(facts)))
        sheet = Sheet(empty, empty, pd.Index(list(facts)))
    if sheet is None:
        raise InputError(NO_TABLE.format(count=len(facts)))
    assert sheet.ids is not None
    samples = pd.DataFrame([facts[sample] for sample in sheet.ids], dtype=object)
    for name in samples:
        samples[name] = _typed(samples[name], dialect)
    sheet.samples, sheet.sorted_out = samples, True
    if len(samples.columns):
        sheet.notes.append(f"Annotations of the samples: {listing(list(samples.columns), 12)}.")
    return sheet


def platform_table(lines: Iterator[Line]) -> Grid:
    """The probe annotations in a platform's SOFT or .annot file."""
    for _, text in lines:
        if text.startswith("!platform_table_begin"):
            return find_table(_table_rows(lines), [])
    raise InputError("This GEO file has no platform table.")


def _read_series_matrix(lines: Iterator[Line], dialect: Dialect, facts: Facts) -> Sheet | None:
    fields = []
    for line in lines:
        if line[1].startswith("!series_matrix_table_begin"):
            break
        if line[1].startswith("!Sample_"):
            fields.append(next(text_rows([line], "\t"))[1])
    samples = next((cells for name, *cells in fields if name == "!Sample_geo_accession"), [])
    for name, *cells in fields:
        for sample, value in zip(samples, cells, strict=False):
            _add_fact(facts[sample], name, value)
    return _expression(lines, dialect)


def _read_soft(lines: Iterator[Line], dialect: Dialect, facts: Facts) -> Sheet | None:
    """A data set has one table and subsets of samples; a family has a table for each sample."""
    sheet, entity, platform = None, "", pd.DataFrame()
    subsets: defaultdict[str, dict[str, str]] = defaultdict(dict)
    values = {}
    for _, text in lines:
        name, _, value = (part.strip() for part in text.partition("="))
        if name.startswith("^"):
            entity = value
        elif name.startswith("!subset_"):
            subsets[entity][name.removeprefix("!subset_")] = value
        elif name.startswith("!Sample_"):
            _add_fact(facts[entity], name, value)
        elif name == "!dataset_table_begin":
            sheet = _expression(lines, dialect)
        elif name == "!platform_table_begin":
            platform = _small_table(lines)
        elif name == "!sample_table_begin" and "VALUE" in (table := _small_table(lines)):
            values[entity] = _numbers(table["VALUE"], entity)
    for subset in subsets.values():
        for sample in subset.get("sample_id", "").split(","):
            facts[sample.strip()][subset.get("type", "subset")] = subset.get("description", "")
    if values:
        cells = pd.DataFrame(values).T.reset_index(drop=True)
        sheet = Sheet(cells, cells[[]], pd.Index(list(values)), platform.reindex(cells.columns))
    return sheet


def _expression(lines: Iterator[Line], dialect: Dialect) -> Sheet | None:
    rows = _table_rows(lines)
    header, first = next(rows, None), next(rows, None)
    if header is None or first is None:
        return None
    grid = find_table(chain([header, first], rows), [])
    about_genes = [j for j, name in enumerate(grid.header) if not name.startswith("GSM")]
    return turn_over(grid, parse_cells(grid, dialect), about_genes or [0])


def _table_rows(lines: Iterator[Line]) -> Iterator[Row]:
    def until_end() -> Iterator[Line]:
        for line in lines:
            if line[1].startswith("!") and line[1].rstrip().endswith("_table_end"):
                return
            yield line
        raise InputError("The GEO table has no end line. Was the download cut short?")

    return text_rows(until_end(), "\t")


def _small_table(lines: Iterator[Line]) -> pd.DataFrame:
    header, *rows = [cells for _, cells in _table_rows(lines) if cells] or [["ID"]]
    width = len(header)
    table = pd.DataFrame([(cells + [""] * width)[:width] for cells in rows], columns=header, dtype=object)
    return table.drop_duplicates(header[0]).set_index(header[0]).rename_axis(None)


def _numbers(values: pd.Series, sample: str) -> pd.Series:
    numbers = pd.to_numeric(values, errors="coerce")
    for probe, word in values[numbers.isna()].items():
        if word and word.casefold() not in MISSING_WORDS:
            raise InputError(f"Sample {sample!r} has {word!r} for probe {probe!r}, among numbers.")
    return numbers


def _add_fact(facts: dict[str, str], field: str, value: str) -> None:
    """Keep a characteristic under its own name: "tissue: brain" is the column "tissue"."""
    field = field.removeprefix("!Sample_").removesuffix("_ch1")
    if field.startswith("characteristics") and ":" in value:
        name, _, value = value.partition(":")
        field = name.strip() + field.removeprefix("characteristics")
    elif not (field.startswith("characteristics") or field in KEPT_FIELDS):
        return
    if value := value.strip():
        facts[field] = f"{facts[field]}; {value}" if field in facts else value


def _typed(column: pd.Series, dialect: Dialect) -> pd.Series:
    column = column.mask(column.isin(dialect.missing))
    numbers = column.map(lambda text: read_number(text), na_action="ignore").astype(float)
    words = column[np.isnan(numbers)].dropna()
    return numbers if numbers.notna().any() and words.str.casefold().isin(MISSING_WORDS).all() else column
