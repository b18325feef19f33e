"""The one reader behind the command line and `read_table`."""

import codecs
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from bayesieve.data.errors import InputError, listing
from bayesieve.data.readers.cells import Dialect
from bayesieve.data.readers.choices import (
    choose_outcome,
    keep_where,
    matching,
    named_column,
    take_logs,
    tidy_columns,
)
from bayesieve.data.readers.formats import add_annotation, open_sheet, read_labels, reading
from bayesieve.data.readers.joins import with_symbols
from bayesieve.data.readers.roles import find_annotations, find_ids
from bayesieve.data.readers.spelling import MISSING_WORDS, label_counts, stray_words
from bayesieve.data.readers.table import Sheet, Table

type Names = str | Sequence[str]


def read_table(
    path: str | PathLike[str],
    *,
    target: str | None = None,
    labels: str | PathLike[str] | None = None,
    annotation: str | PathLike[str] | None = None,
    genes_in_rows: bool = False,
    sheet: str | None = None,
    where: Names = (),
    classes: str | Sequence[Any] = (),
    positive: Any = None,
    target_cut: float | str | None = None,
    predictors: Names = (),
    drop: Names = (),
    aside: Names = (),
    groups: Names = (),
    log: bool = False,
    floor: float | None = None,
    missing: str | Sequence[Any] = (),
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Table:
    """Read a file as a DataFrame of samples by variables, with ids and annotations set aside.

    Reads CSV and TSV (also compressed), Excel, Parquet, ``.h5ad``, GEO series matrix and SOFT, GCT, PCL
    and CDT, PLINK ``.raw`` and ``.bed``, R's ``write.table`` and DREAM time series.

    Parameters
    ----------
    path : path
        The file.
    target : str, optional
        The column that becomes ``outcome``. Samples without one are left out.
    labels : path, optional
        A second file about the samples, joined by sample name; or a CLS file, in the table's order.
    annotation : path, optional
        A table that gives the variables' symbols.
    genes_in_rows : bool
        Each row is a variable. Formats that define this don't need it.
    sheet : str, optional
        The sheet of a workbook (default: the largest), or a layer of an ``.h5ad`` file.
    where : str or list of str
        Conditions that samples must meet, such as ``"set=train"``, ``"stage!=I,II"`` or ``"age>=50"``.
    classes : list, optional
        The classes of the target to keep.
    positive : optional
        The class to tell from all the others.
    target_cut : float or str, optional
        Split a continuous target at this number, or at its ``"median"``, ``"mean"`` or ``"two-means"``.
    predictors, drop : str or list of str
        Columns to keep or to leave out, by name or with the wildcards ``*`` and ``?``. A column that
        would be set aside is kept if `predictors` names it in full.
    aside : str or list of str
        Columns to move to ``samples``, checked as variables are: covariates and time.
    groups : str or list of str
        The same for labels, such as patients or series, which may mix numbers and words.
    log : bool
        Take log2 of the variables, after adding 1 if any is zero.
    floor : float, optional
        Raise lower values to this before taking logs.
    missing : list, optional
        More spellings of a missing cell, such as -999.
    decimal : {".", ","}, optional
        The decimal mark, for a file that doesn't show it.
    encoding : str
        The encoding of text files.

    Returns
    -------
    Table
        A DataFrame with the attributes ``outcome``, ``samples``, ``variables`` and ``notes``, and the
        method ``summary()``.
    """
    if floor is not None and not log:
        raise InputError("--floor goes with --log.")
    path, dialect = Path(path).expanduser(), _dialect(encoding, decimal, missing)
    predictors, groups = _listed(predictors), _listed(groups)
    aside = list(dict.fromkeys(_listed(aside) + groups))
    roles = aside if target is None else [target, *aside]
    with reading(path):
        contents = open_sheet(path, dialect, sheet, genes_in_rows)
        _respell(contents, roles)
        if not contents.sorted_out:
            find_ids(contents, spared={*_in_full(predictors), target or ""})
    if contents.could_be_turned and target is None and labels is None:
        contents.notes.append("Each row was read as a sample. If the rows are genes, add --genes-in-rows.")
    if labels is not None:
        with reading(labels := Path(labels).expanduser()):
            _add_labels(contents, read_labels(labels, dialect, contents))
            _respell(contents, roles)
    if annotation is not None:
        with reading(annotation := Path(annotation).expanduser()):
            add_annotation(annotation, dialect, contents)
    with reading(path):
        used = [keep_where(contents, condition) for condition in _listed(where)]
        outcome, recipe = _outcome(contents, target, _listed(classes), positive, target_cut)
        _choose_variables(contents, predictors, _listed(drop), roles, used, target is not None)
        contents.cells = tidy_columns(contents, contents.cells)
        if log:
            contents.cells, recipe["log_offset"] = take_logs(contents.cells, floor, None)
            contents.notes.append(f"Took log2(x{' + 1' if recipe['log_offset'] else ''}) of the variables.")
        for name in aside:
            contents.samples[name] = _tidy_aside(contents, name, name in groups)
    return _finished(contents, outcome, recipe)


def _tidy_aside(sheet: Sheet, name: str, is_group: bool) -> pd.Series:
    column = sheet.samples[name]
    if is_group and column.dtype == object and stray_words(label_counts(column)):
        return column.mask(column.astype(str).str.casefold().isin(MISSING_WORDS)).astype("category")
    return tidy_columns(sheet, column.to_frame())[name]


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | int | float) else list(items)


def _in_full(patterns: list[str]) -> list[str]:
    return [*patterns, *(part.strip() for pattern in patterns for part in pattern.split(","))]


def _dialect(encoding: str, decimal: str | None, missing: Any) -> Dialect:
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal is . or , and not {decimal!r}.")
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None
    return Dialect(encoding, decimal, tuple(map(str, _listed(missing))))


def _respell(sheet: Sheet, typed: list[str]) -> None:
    """Give the user's spelling to the one column that differs from a typed name by its case alone."""
    for name in set(typed) - set(sheet.names):
        alike = [other for other in sheet.names if other.casefold() == str(name).casefold()]
        if len(alike) == 1:
            sheet.cells, sheet.samples = (
                part.rename(columns={alike[0]: name}) for part in (sheet.cells, sheet.samples)
            )
            sheet.notes.append(f"{name!r} is the file's {alike[0]!r}.")


def _add_labels(sheet: Sheet, labels: pd.DataFrame) -> None:
    if replaced := [name for name in labels.columns if name in sheet.cells.columns]:
        sheet.cells = sheet.cells.drop(columns=replaced)
        sheet.notes.append(f"The file of labels replaces the table's own {listing(replaced)}.")
    sheet.samples = pd.concat([sheet.samples.drop(columns=labels.columns, errors="ignore"), labels], axis=1)


def _outcome(
    sheet: Sheet, target: str | None, classes: list[Any], positive: Any, cut: float | str | None
) -> tuple[pd.Series | None, dict[str, float]]:
    if target is None:
        if classes or positive is not None or cut is not None:
            raise InputError("--classes, --positive and --target-cut need a --target.")
        return None, {}
    outcome, threshold = choose_outcome(sheet, target, classes, positive, cut)
    return outcome, {} if threshold is None else {"target_cut": threshold}


def _choose_variables(
    sheet: Sheet,
    predictors: list[str],
    drop: list[str],
    roles: list[str],
    filters: list[str],
    has_target: bool,
) -> None:
    """Leave only the candidate variables in the sheet's cells."""
    for name in roles + filters:
        if name not in sheet.names:
            sheet.samples = sheet.samples.assign(**{name: named_column(sheet, name)})
    order = sheet.names
    dropped = set(matching(drop, order))
    wanted = [name for name in matching(predictors, order) if name not in roles and name not in dropped]
    sheet.set_aside(roles + [name for name in filters if sheet.column(name).nunique() < 2])
    spared = sorted(set(wanted).intersection(_in_full(predictors)))
    named = sheet.samples[[name for name in spared if name in sheet.samples.columns]]
    if not sheet.sorted_out and not (predictors and len(spared) == len(wanted)):
        find_annotations(sheet, {*spared, *dropped}, has_target)
    names = sheet.cells.columns
    sheet.set_aside(list(names[~names.isin(wanted) if predictors else names.isin(dropped)]))
    if len(named.columns):
        sheet.cells = pd.concat([named, sheet.cells], axis=1)
    if sheet.cells.empty:
        raise InputError("No variable is left once ids, annotations and dropped columns are set aside.")


def _finished(sheet: Sheet, outcome: pd.Series | None, recipe: dict[str, float]) -> Table:
    index = sheet.cells.index if sheet.ids is None else sheet.ids[sheet.cells.index]
    table = Table(sheet.cells.set_axis(index))
    table.samples = sheet.samples.set_axis(index)
    table.variables = with_symbols(sheet.variables.reindex(table.columns))
    table.outcome = None if outcome is None else outcome.set_axis(index)
    table.notes, table.recipe = sheet.notes, recipe
    return table
