"""Files from the Gene Expression Omnibus: series matrices, and SOFT for data sets and families."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import pandas as pd

from bayesieve.data.errors import InputError, listing
from bayesieve.data.readers.cells import parse_cells
from bayesieve.data.readers.grid import Grid, Line, Row, find_table, text_rows
from bayesieve.data.readers.joins import Keys
from bayesieve.data.readers.layouts import turn_over
from bayesieve.data.readers.spelling import Dialect, is_gap, numbers_and_words
from bayesieve.data.readers.table import Sheet

KEPT_FIELDS = ("title", "source_name", "platform_id")


@dataclass
class _Contents:
    """A series matrix or data set has one table, and a family has one for each sample and each platform."""

    facts: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))  # by sample
    sheet: Sheet | None = None
    values: dict[str, pd.Series] = field(default_factory=dict)
    platforms: dict[str, pd.DataFrame] = field(default_factory=dict)


def is_geo(first_line: str) -> bool:
    starts = ("!Series_", "!Sample_", "^DATA", "^SERIES", "^SAMPLE", "^PLAT", "^Annotation")
    return first_line.lstrip('"').startswith(starts)


def read_geo(lines: Iterator[Line], dialect: Dialect, platform: str | None) -> Sheet:
    """The expression table with the annotations of its samples."""
    contents = _read(lines, dialect)
    sheet = _one_platform(contents, platform) if contents.values else contents.sheet
    if sheet is None or sheet.ids is None:
        raise InputError(
            f"This GEO file describes {len(contents.facts)} samples, but its table is empty, as is usual for "
            "RNA-seq. Download the counts from the series' supplementary files and read those with "
            "--genes-in-rows; this file can then be their --labels."
        )
    samples = _typed([contents.facts[sample] for sample in sheet.ids], dialect)
    if len(samples.columns):
        sheet.notes.append(f"Annotations of the samples: {listing(list(samples.columns), 12)}.")
    return replace(sheet, samples=samples, sorted_out=True)


def read_geo_samples(lines: Iterator[Line], dialect: Dialect) -> tuple[pd.DataFrame, Keys]:
    """The annotations alone, and the names that each sample goes by."""
    facts = _read(lines, dialect).facts
    keys = {"accession": list(facts), "title": [fact.get("title", "") for fact in facts.values()]}
    return _typed(list(facts.values()), dialect), keys


def platform_table(lines: Iterator[Line]) -> Grid:
    """The probe annotations in a platform's SOFT or .annot file."""
    if not any(text.startswith("!platform_table_begin") for _, text in lines):
        raise InputError("This GEO file has no platform table.")
    return find_table(_table_rows(lines), [])


def _read(lines: Iterator[Line], dialect: Dialect) -> _Contents:
    contents, entity, matrix_fields = _Contents(), "", []
    subsets: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for line in lines:
        name, _, value = (part.strip() for part in line[1].partition("="))
        if name.startswith("^"):
            entity = value
        elif name.startswith("!subset_"):
            subsets[entity][name.removeprefix("!subset_")] = value
        elif name.startswith("!Sample_") and entity:
            _add_fact(contents.facts[entity], name, value)
        elif name.startswith("!Sample_"):
            matrix_fields.append(next(text_rows([line], "\t"))[1])
        elif name in ("!dataset_table_begin", "!series_matrix_table_begin"):
            contents.sheet = _expression(_table_rows(lines), dialect)
        elif name == "!platform_table_begin":
            contents.platforms[entity] = _small_table(lines)
        elif name == "!sample_table_begin" and "VALUE" in (table := _small_table(lines)):
            contents.values[entity] = numbers = pd.to_numeric(table["VALUE"], errors="coerce")
            for probe, word in table["VALUE"][numbers.isna()].items():
                if word and not is_gap(word) and word not in dialect.missing:
                    raise InputError(f"Sample {entity!r} has {word!r} for probe {probe!r}, among numbers.")
    samples = next((cells for name, *cells in matrix_fields if name == "!Sample_geo_accession"), [])
    for name, *cells in matrix_fields:
        for sample, value in zip(samples, cells, strict=False):
            _add_fact(contents.facts[sample], name, value)
    for subset in subsets.values():
        for sample in subset.get("sample_id", "").split(","):
            contents.facts[sample.strip()][subset.get("type", "subset")] = subset.get("description", "")
    return contents


def _one_platform(contents: _Contents, chosen: str | None) -> Sheet:
    """The samples of one platform, since the same probe id means another gene on the next."""
    by_platform = defaultdict(list)
    for sample in contents.values:
        by_platform[contents.facts[sample].get("platform_id", next(iter(contents.platforms), ""))].append(
            sample
        )
    if chosen not in by_platform and (chosen or len(by_platform) > 1):
        choices = ", ".join(f"{name} ({len(samples):,} samples)" for name, samples in by_platform.items())
        raise InputError(f"Choose one of this family's platforms with --sheet: {choices}.")
    chosen = chosen or next(iter(by_platform))
    cells = pd.DataFrame({sample: contents.values[sample] for sample in by_platform[chosen]}).T
    probes = contents.platforms.get(chosen, pd.DataFrame()).reindex(cells.columns)
    return Sheet(cells.reset_index(drop=True), pd.DataFrame(), cells.index, probes)


def _expression(rows: Iterator[Row], dialect: Dialect) -> Sheet | None:
    if len(first := list(islice(rows, 2))) < 2:
        return None
    grid = find_table(chain(first, rows), [])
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
    table = pd.DataFrame(rows, dtype=object).reindex(columns=range(len(header))).set_axis(header, axis=1)
    return table.fillna("").drop_duplicates(header[0]).set_index(header[0]).rename_axis(None)


def _add_fact(facts: dict[str, str], name: str, value: str) -> None:
    """Keep a characteristic under its own name: "tissue: brain" is the column "tissue"."""
    name = name.removeprefix("!Sample_").removesuffix("_ch1")
    if name.startswith("characteristics") and ":" in value:
        own, _, value = value.partition(":")
        name = own.strip() + name.removeprefix("characteristics")
    elif not (name.startswith("characteristics") or name in KEPT_FIELDS):
        return
    if value := value.strip():
        facts[name] = f"{facts[name]}; {value}" if name in facts else value


def _typed(facts: list[dict[str, str]], dialect: Dialect) -> pd.DataFrame:
    samples = pd.DataFrame(facts, dtype=object)
    for name, column in samples.mask(samples.isin(dialect.missing)).items():
        numbers, words = numbers_and_words(column)
        samples[name] = numbers if words.empty and numbers.notna().any() else column
    return samples
