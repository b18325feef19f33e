"""The one reader behind the command line and `read_table`."""

import codecs
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from bayesieve.data.alleles import aligned
from bayesieve.data.errors import InputError, listing
from bayesieve.data.numbers import numeric_part, only, side_by_side
from bayesieve.data.preparation import Preparation, with_unmutated
from bayesieve.data.readers.choices import keep_where, matching, named_column
from bayesieve.data.readers.formats import add_annotation, open_sheet, read_labels
from bayesieve.data.readers.grid import reading
from bayesieve.data.readers.joins import with_symbols
from bayesieve.data.readers.outcomes import choose_outcome
from bayesieve.data.readers.roles import UNASSIGNED, find_annotations, find_ids, note_odd_columns
from bayesieve.data.readers.scales import choose_preparation
from bayesieve.data.readers.spelling import Dialect, cell_text
from bayesieve.data.readers.table import Sheet, Table
from bayesieve.data.readers.tidy import tidy_columns, tidy_groups

type Names = str | Sequence[str]

_DATE = re.compile(r"\d{4}-(03|09|12)-\d\d( 00:00:00)?|\d\d?-(Mar|Sep|Dec)")


def read_table(
    path: str | PathLike[str],
    *,
    target: str | None = None,
    labels: str | PathLike[str] | None = None,
    join: str | None = None,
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
    normalise: bool | None = None,
    log: bool = False,
    floor: float | None = None,
    like: Table | None = None,
    missing: str | Sequence[Any] = (),
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Table:
    """Read a file as a DataFrame of samples by variables, with ids and annotations set aside.

    Reads CSV and TSV (also compressed), Excel, Parquet, ``.h5ad``, 10x, a folder with a file of counts for
    each sample, VCF, MAF, GEO series matrix and SOFT, GCT, PCL and CDT, PLINK ``.raw`` and ``.bed``, R's
    ``write.table`` and DREAM time series.

    Parameters
    ----------
    path : path
        The file or folder.
    target : str, optional
        The column that becomes ``outcome``. Samples without one are left out.
    labels : path, optional
        A second file about the samples, joined by sample name; or a CLS file, in the table's order.
    join : str, optional
        The column of `labels` that names the samples, where the files leave that open. ``"mouse=animal"``
        joins the table's ``mouse`` to the labels' ``animal``.
    annotation : path, optional
        A table that gives the variables' symbols.
    genes_in_rows : bool
        Each row is a variable. It isn't needed where the format or `labels` shows that.
    sheet : str, optional
        The sheet of a workbook (default: the largest), a layer of an ``.h5ad`` file, the platform of a
        SOFT family, a kind of 10x features, or STAR's strand.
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
    normalise : bool, optional
        Divide each sample's counts by its sequencing depth, stabilise their variance unless `log` is given,
        and mark the genes that are too rare. By default, if the table holds raw counts.
    log : bool
        Take log2 of the variables, after adding 1 if any is zero.
    floor : float, optional
        Raise lower values to this before taking logs.
    like : Table, optional
        A table whose alleles, depth and scale these samples are to have.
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
    if target is None and (_listed(classes) or positive is not None or target_cut is not None):
        raise InputError("--classes, --positive and --target-cut need a --target.")
    if like is not None and (not isinstance(like, Table) or log or normalise is not None):
        raise InputError("like= takes a whole table from read_table, which then decides log= and normalise=.")
    path, dialect = Path(path).expanduser(), dialect_of(encoding, decimal, missing)
    predictors, groups, drop = _listed(predictors), _listed(groups), _listed(drop)
    aside = list(dict.fromkeys(_listed(aside) + groups))
    roles = aside if target is None else [target, *aside]
    contents = open_study(
        path, dialect, roles, {*_in_full(predictors), target}, labels, join, genes_in_rows, sheet
    )
    if contents.could_be_turned and target is None and labels is None:
        contents.notes.append("Each row was read as a sample. If the rows are genes, add --genes-in-rows.")
    if annotation is not None:
        with reading(annotation := Path(annotation).expanduser()):
            add_annotation(annotation, dialect, contents)
    with reading(path):
        filters = [keep_where(contents, condition) for condition in _listed(where)]
        outcome, cut = None, None
        if target is not None:
            outcome, cut = choose_outcome(contents, target, _listed(classes), positive, target_cut)
        if like is not None:
            code_like(contents, like.preparation, like.columns.tolist())
        chosen = _choose_variables(contents, predictors, drop, roles, filters, target)
        genes = keep_variables(contents, chosen, aside, groups)
        if target is not None:
            note_odd_columns(contents)
        if like is not None:
            return finished(contents, like.preparation, genes, outcome, cut)
        steps = choose_preparation(contents, genes, aside, normalise, log, floor)
        return finished(contents, steps, genes, outcome, cut)


def open_study(
    path: Path,
    dialect: Dialect,
    typed: list[str],
    spared: Collection[str | None],
    labels: str | PathLike[str] | None = None,
    join: str | None = None,
    genes_in_rows: bool = False,
    sheet: str | None = None,
) -> Sheet:
    """A file with its labels. The `typed` names are found in any case, and the `spared` ones are no ids."""
    if join is not None and labels is None:
        raise InputError("--join goes with --labels.")
    labels = None if labels is None else Path(labels).expanduser()

    def opened(turned: bool) -> Sheet:
        with reading(path):
            contents = open_sheet(path, dialect, sheet, turned, labels)
            contents.find_codes = "" not in dialect.missing
            _respell(contents, typed)
            if not contents.sorted_out:
                find_ids(contents, spared)
        return contents

    def labelled(contents: Sheet) -> Sheet:
        if labels is not None:
            with reading(labels):
                _add_labels(contents, read_labels(labels, dialect, contents, join))
                _respell(contents, typed)
        return contents

    contents = opened(genes_in_rows)
    may_turn = not (genes_in_rows or contents.sorted_out or contents.variable_lines)
    if may_turn and _names_rows(contents, spared):
        contents, may_turn = opened(True), False
        contents.notes.append("Each row was read as a variable, since the rows are named like variables.")
    try:
        labelled(contents)
    except InputError as error:
        turned = None
        if may_turn:
            with suppress(InputError):
                turned = labelled(opened(True))
        if turned is None or 2 * turned.samples.notna().any(axis=1).sum() < max(4, len(turned.cells)):
            raise error
        contents = turned
        contents.notes.insert(0, "Each row was read as a variable, since the labels name the columns.")
    if dates := list(filter(_DATE.fullmatch, contents.names)):
        contents.notes.append(f"Named like dates: {listing(dates, 3)}. Excel does that to MARCH1 and SEPT2.")
    return contents


def _names_rows(sheet: Sheet, wanted: Collection[str | None]) -> bool:
    """Whether the first column, and not the header, has the wanted variables or HTSeq's last rows."""
    if sheet.ids is not None and any(x.startswith("_") and UNASSIGNED.fullmatch(x) for x in sheet.ids[-2:]):
        return True
    if len(wanted) < 3 or not set(sheet.names).isdisjoint(wanted):
        return False
    first = sheet.cells.iloc[:, :1].to_numpy().ravel().tolist() if sheet.ids is None else sheet.ids
    return len(set(map(cell_text, first)).intersection(wanted)) > 1


def code_like(sheet: Sheet, fitted: Preparation, names: list[str]) -> None:
    """Count the alleles that a fit's variables did, and add those of its genes that have no mutation here."""
    sheet.cells = aligned(sheet.cells, sheet.alleles, fitted.alleles)
    if sheet.mutations:
        sheet.cells = with_unmutated(sheet.cells, fitted, names)


def keep_variables(sheet: Sheet, chosen: list[str], aside: list[str], groups: list[str]) -> pd.DataFrame:
    """Leave these variables in the cells, wherever they stood, and tidy them and the columns `aside`.

    Returns all columns that could be genes, chosen or not, from which depth is judged.
    """
    wanted, numeric = set(chosen), numeric_part(sheet.cells).columns.tolist()
    returned = only(sheet.samples, wanted)
    sheet.set_aside([name for name in sheet.names if name not in wanted])
    cells = side_by_side(returned, sheet.cells)
    if cells.empty:
        raise InputError("No variable is left once ids, annotations and dropped columns are set aside.")
    sheet.cells = tidy_columns(sheet, cells)
    for name in aside:
        column = named_column(sheet, name)
        tidy = tidy_groups(sheet, column) if name in groups else tidy_columns(sheet, column.to_frame())[name]
        sheet.samples[name] = tidy
    return side_by_side(only(sheet.cells, numeric), only(sheet.samples, set(numeric) - wanted))


def finished(
    sheet: Sheet,
    steps: Preparation,
    genes: pd.DataFrame,
    outcome: pd.Series | None = None,
    cut: float | None = None,
) -> Table:
    """The sheet as a table, after these steps."""
    index = sheet.cells.index if sheet.ids is None else sheet.ids[sheet.cells.index]
    if (factors := steps.size_factors(genes)) is not None:
        sheet.notes.append(
            f"These are raw counts, with size factors of {factors.min():.2f} to {factors.max():.2f}. "
            "A fit with --no-normalise keeps them as they are."
        )
    table = Table(steps.apply(sheet.cells, factors))
    table.index = index
    table.samples = sheet.samples.set_axis(index)
    table.variables = with_symbols(sheet.variables.reindex(table.columns))
    table.outcome = None if outcome is None else outcome.set_axis(index)
    table.size_factors = None if factors is None else pd.Series(factors, index)
    table.notes, table.preparation = sheet.notes, steps
    table.methods, table.attrs = sheet.methods + steps.methods(table.columns.tolist()), steps.attrs()
    table.other_genes = steps.counts_of(only(genes, sheet.samples.columns.tolist())).columns.tolist()
    recipe = {"log_offset": steps.log_offset, "target_cut": cut}
    table.recipe = {name: value for name, value in recipe.items() if value is not None}
    return table


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | int | float) else list(items)


def _in_full(patterns: list[str]) -> list[str]:
    return [*patterns, *(part.strip() for pattern in patterns for part in pattern.split(","))]


def dialect_of(encoding: str, decimal: str | None, missing: Any) -> Dialect:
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


def _choose_variables(
    sheet: Sheet,
    predictors: list[str],
    drop: list[str],
    roles: list[str],
    filters: list[str],
    target: str | None,
) -> list[str]:
    """Set aside what is no variable, and return the names of those that the user wants."""
    for name in set(roles + filters) - set(sheet.names):
        sheet.samples = sheet.samples.assign(**{name: named_column(sheet, name)})
    unwanted = {*matching(drop, sheet.names), *roles}
    wanted = [name for name in matching(predictors, sheet.names) if name not in unwanted]
    spared = set(wanted).intersection(_in_full(predictors))
    sheet.set_aside(roles + [name for name in filters if sheet.column(name).nunique() < 2])
    unwanted.update(set(sheet.cells.columns).difference(wanted) if predictors else ())
    find_annotations(sheet, spared | unwanted, target)
    return [*spared, *(name for name in sheet.cells.columns.tolist() if name not in unwanted)]
