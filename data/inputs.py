"""The checks that every interface runs on predictors, outcomes and covariates."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, issparse

from bayesieve.data.counts import differ_in_depth, seldom_seen, weak_and_level
from bayesieve.data.covariates import numbered_labels
from bayesieve.data.errors import DataWarning, InputError, listing, unknown_name, warn_of_unseen
from bayesieve.data.matrices import (
    Matrix,
    column_range,
    dense,
    frame_of,
    is_sparse,
    matrix_of,
    sparse_if_large,
    stored,
)
from bayesieve.data.numbers import (
    as_numbers,
    check_memory,
    check_size,
    compact,
    equal_but_for_rounding,
    only,
    plain_labels,
    sorted_codes,
    with_values,
)
from bayesieve.data.outcome import MAX_LEVELS, like_ids, outcome_values
from bayesieve.data.preparation import Library, Preparation, inferred, preparation_of, prepared_as
from bayesieve.data.scale import check_scale

MOST_NAMED = 200  # absent columns in one message


@dataclass(frozen=True, eq=False)
class Columns:
    """A checked table of rows by variables.

    `values` is int8, float32 or float64, with NaN for a missing cell, and sparse only where that was asked
    for. A text column holds each cell's place in its list in `categories`; `orders` has the labels of an
    ordered Categorical from the lowest. `preparation` is what `read_table` did to the numbers, and `library`
    lets a fold learn that anew.
    """

    values: Matrix
    names: list[Any]
    rows: list[Any]
    categories: dict[Any, list[Any]]
    preparation: Preparation | None = None
    library: Library | None = None
    orders: dict[Any, list[Any]] = field(default_factory=dict)

    @property
    def constant(self) -> np.ndarray:
        """Whether each column has at most one value, missing cells and rounding noise aside."""
        return equal_but_for_rounding(*column_range(self.values))

    @property
    def rare(self) -> np.ndarray:
        """Whether each column is a gene with too few reads or mutations to inform."""
        steps = self.preparation or Preparation()
        if steps.mutations:
            return seldom_seen(self.values) & ~pd.Index(self.names).isin(
                [*steps.not_counts, *self.categories]
            )
        rare = set(steps.rare)
        return np.array([name in rare for name in self.names], dtype=bool)

    def mimic_depth(self, groups: np.ndarray) -> np.ndarray:
        """Whether a cut or a log of each column would tell these groups of rows apart by depth alone."""
        if not (self.library and self.preparation and differ_in_depth(self.library.size_factors, groups)):
            return np.zeros(len(self.names), bool)
        genes = self.preparation.counts_of(self.to_frame())
        level = weak_and_level(matrix_of(self.preparation.undo(genes)), self.library.size_factors, groups)
        return pd.Index(self.names).isin(genes.columns[level]) & ~self.rare

    @property
    def categorical(self) -> np.ndarray:
        """Whether each column holds the codes of labels."""
        return np.array([name in self.categories for name in self.names], dtype=bool)

    @property
    def has_slope(self) -> np.ndarray:
        """Whether each column can act as a number does, which three labels or more can't."""
        return np.array([len(self.categories.get(name, ())) <= 2 for name in self.names], dtype=bool)

    def positions(self, names: Iterable[Any]) -> np.ndarray:
        """Where the named columns stand."""
        return _positions([names] if isinstance(names, str) else plain_labels(names), self.names)

    def take(self, rows: Any) -> "Columns":
        """The rows at these positions or under this mask, coded as before."""
        rows = np.arange(len(self.rows))[rows]
        library = self.library and self.library.take(rows)
        return replace(self, values=self.values[rows], rows=[self.rows[row] for row in rows], library=library)

    def relearned(self, steps: Preparation | None = None) -> "Columns":
        """Counts prepared as if the file had only these rows, or else by the `steps` learned from others."""
        if self.library is None or self.preparation is None or steps == self.preparation:
            return self
        frame = frame_of(self.values, range(len(self.rows)), self.names)
        numbers = only(frame, set(self.names).difference(self.categories))
        raw = self.library.raw(numbers, self.preparation)
        if steps is None:
            counts = self.preparation.counts_of(raw)
            steps = self.preparation.learned_from(matrix_of(counts), counts.columns.tolist())
        factors = steps.size_factors(raw)
        values = matrix_of(steps.apply(only(raw, self.names), factors))
        values = matrix_of(with_values(frame, numbers.columns, values))
        values = (values if issparse(self.values) else dense(values)).astype(
            np.result_type(self.values.dtype, np.float32), copy=False
        )
        library = replace(self.library, size_factors=np.asarray(factors))
        return replace(self, values=values, preparation=steps, library=library)

    def select(self, columns: Any) -> "Columns":
        """The columns at these positions or under this mask."""
        columns = np.arange(len(self.names))[columns]
        names = [self.names[column] for column in columns]
        categories, orders = (
            {name: each[name] for name in names if name in each} for each in (self.categories, self.orders)
        )
        library = self.library if len(names) == len(self.names) else None
        return replace(
            self,
            values=self.values[:, columns],
            names=names,
            categories=categories,
            library=library,
            orders=orders,
        )

    def dense(self) -> "Columns":
        if not issparse(self.values):
            return self
        check_memory(len(self.rows), len(self.names), self.values.dtype.itemsize)
        return replace(self, values=self.values.toarray())

    def to_frame(self) -> pd.DataFrame:
        """The table with its labels put back."""
        frame = frame_of(self.values, self.rows, self.names)
        for name, labels in self.categories.items():
            frame[name] = pd.Categorical.from_codes(
                np.nan_to_num(frame[name].to_numpy(float), nan=-1).astype(int), labels
            )
        return frame

    def match(self, X: Any) -> Matrix:
        """New rows in this table's column order, coding and preparation.

        A table is matched by name and an array by position. A label not seen before is missing, with
        a warning, and numbers on another scale are an error.
        """
        if isinstance(X, Columns) and self.library is not None:
            X = X.relearned(self.preparation)
        frame = self._named_frame(X)
        if not self.names:
            return np.empty((len(frame), 0), np.int8)
        held_out = isinstance(X, Columns)  # These were prepared with the training rows.
        if not held_out:
            frame = with_annotations(X, self.names, self._prepared(frame))
        if (given := plain_labels(frame.columns)) != self.names:
            frame = frame.iloc[:, _present(self.names, given)]
        values, _ = _to_numbers(frame.set_axis(self.names, axis=1), self.categories)
        if not held_out:
            check_scale(self.values, values, self.names, ~self.categorical)
            for place in np.flatnonzero(self.categorical):
                cells = frame.iloc[:, place]
                lost = np.isnan(dense(values[:, [place]])[:, 0]) & cells.notna().to_numpy()
                warn_of_unseen(self.names[place], plain_labels(pd.unique(cells.to_numpy(object)[lost])))
        return values if issparse(self.values) else dense(values)

    def _named_frame(self, X: Any) -> pd.DataFrame:
        if isinstance(X, Mapping):
            X = pd.DataFrame({name: np.atleast_1d(cells) for name, cells in X.items()})
        elif isinstance(X, pd.Series) and self.names != [X.name or 0]:
            X = X.to_frame().T.infer_objects()
        elif not hasattr(X, "names") and np.ndim(X) == 1 and len(self.names) > 1:
            X = [X]
        frame = X if preparation_of(X) and not isinstance(X, Columns) else _as_frame(X)
        named, fits = hasattr(X, "columns") or isinstance(X, Columns), frame.shape[1] == len(self.names)
        if not (named or fits) and self.names:
            raise InputError(
                f"The new data have {frame.shape[1]} columns, but the fit had {len(self.names)}."
            )
        unnamed = self.names == list(range(len(self.names))) and 0 not in frame.columns
        return frame.set_axis(self.names, axis=1) if fits and (unnamed or not named) else frame

    def _prepared(self, frame: pd.DataFrame) -> pd.DataFrame:
        fitted, own = self.preparation, preparation_of(frame)
        partial = fitted is None or (fitted.dispersion and not fitted.reference)
        if partial and own is not None and own.reference:
            dispersion = fitted.dispersion if fitted else None
            if not (self.rows or dispersion):
                return frame
            fitted = (
                inferred(own, self.to_frame(), dispersion)
                if self.rows
                else replace(own, dispersion=dispersion)
            )
        return frame if fitted is None else prepared_as(fitted, frame, self.names)


def check_table(X: Any, sparse: bool = False) -> Columns:
    """Check a DataFrame, Series, array or matrix whose rows are samples. A large one may stay `sparse`."""
    if not sparse:
        return check_table(X, sparse=True).dense()
    if isinstance(X, Columns):
        return X
    frame = _as_frame(X)
    if frame.empty:
        raise InputError(f"The table is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
    names = plain_labels(frame.columns)
    _refuse_repeats(names)
    values, categories = _to_numbers(frame, None)
    if not issparse(values):
        check_memory(len(frame), len(names), values.itemsize, held=True)
    for name, labels in categories.items():
        if like_ids(len(labels), len(frame)):
            raise InputError(
                f"Column {name!r} has {len(labels):,} different labels in {len(frame):,} rows, like an id. "
                f"Drop it, or group its labels (at most {MAX_LEVELS})."
            )
    dtypes = dict(zip(names, frame.dtypes, strict=True)) if categories else {}
    orders = {
        name: [label for label in plain_labels(dtypes[name].categories) if label in labels]
        for name, labels in categories.items()
        if getattr(dtypes[name], "ordered", False)
    }
    rows = plain_labels(frame.index)
    return Columns(values, names, rows, categories, preparation_of(X), Library.of(X, names), orders)


def check_rows(
    X: Any, y: Any, covariates: Any = None, sparse: bool = False, without: Iterable = ()
) -> tuple[Columns, np.ndarray, Columns]:
    """Pair the rows of predictors, outcome and covariates, and leave out those without an outcome.

    pandas objects are paired by index. `covariates` is a table, or names of columns to move out of `X`.
    The columns `without` are left out.
    """
    source, preparation, variables = X, preparation_of(X), getattr(X, "columns", ())
    if _are_names(covariates):
        X = with_annotations(X, [covariates] if isinstance(covariates, str) else covariates)
    table = X if isinstance(X, Columns) else _as_frame(X.drop(columns=without) if without else X)
    n_rows = len(table.rows) if isinstance(table, Columns) else len(table)
    index = row_index(X, y)
    outcome = outcome_values(_paired(y, index, n_rows, "outcome"))
    if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series) and y.equals(X.get(y.name)):
        message = (
            f"The outcome {y.name!r} is among the predictors too, and will explain itself. Drop it there."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    known = ~pd.isna(outcome)
    if not known.all():
        if not known.any():
            raise InputError("The outcome is missing in every row.")
        message = f"{(~known).sum():,} of {n_rows:,} rows have no outcome and are left out."
        warnings.warn(message, DataWarning, stacklevel=2)
        outcome = outcome_values(outcome[known])
    columns = replace(_known_rows(table, known), preparation=preparation)
    if covariates is None or _are_names(covariates):
        fixed = columns.select(np.unique(columns.positions([] if covariates is None else covariates)))
        moved = fixed.names
        if not (moved and set(moved) <= set(variables)):  # The reader prepares only the variables.
            fixed = replace(fixed, preparation=None)
    else:
        fixed = _known_rows(_paired(covariates, index, n_rows, "covariates"), known)
        moved = [name for name in fixed.names if isinstance(name, str) and name in columns.names]
    if len(moved) == len(columns.names):
        raise InputError("Every column is a covariate, so none is left to choose from.")
    if moved:
        columns = columns.select(np.delete(np.arange(len(columns.names)), columns.positions(moved)))
    columns, fixed = (_with_library(part, source, known) for part in (columns, fixed))
    return check_table(columns, sparse), outcome, _with_numbered_labels(fixed.dense())


def _with_library(columns: Columns, source: Any, known: np.ndarray) -> Columns:
    library = columns.preparation and columns.preparation.reference and Library.of(source, columns.names)
    return replace(columns, library=library.take(np.flatnonzero(known))) if library else columns


def _with_numbered_labels(covariates: Columns) -> Columns:
    values, categories = covariates.values.copy(), dict(covariates.categories)
    for name, column in zip(covariates.names, values.T, strict=True):
        if name not in categories and (labels := numbered_labels(name, column)):
            categories[name], known = labels, ~np.isnan(column)
            column[known] = np.searchsorted(labels, column[known])
    return replace(covariates, values=values, categories=categories)


def with_annotations(X: Any, names: Iterable[Any], variables: pd.DataFrame | None = None) -> Any:
    """A table from `read_table`, or these `variables` of it, with the named columns that it had set aside."""
    samples, frame = getattr(X, "samples", None), X if variables is None else variables
    if not isinstance(samples, pd.DataFrame):
        return frame
    aside = [name for name in names if name in samples.columns and name not in frame.columns]
    return pd.concat([frame, samples[aside]], axis=1) if aside else frame


def _as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, Columns):
        return X.to_frame()
    if len(getattr(X, "shape", ())) == 2:
        check_size(*X.shape)
    if isinstance(X, pd.DataFrame | pd.Series | Mapping):
        return pd.DataFrame(X)
    if issparse(X) and X.ndim == 2:
        X = csc_array(X, copy=True)
        X.sum_duplicates()
        return frame_of(sparse_if_large(X), None, pd.RangeIndex(X.shape[1]))
    X = dense(X)
    if np.ma.isMaskedArray(X):
        return pd.DataFrame(X)
    array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if array.ndim not in (1, 2):
        raise InputError(f"A table has rows and columns, but this one has {array.ndim} dimensions.")
    frame = pd.DataFrame(array, columns=getattr(X, "columns", None), copy=False)
    return frame.infer_objects() if array.dtype == object else frame


def _to_numbers(
    frame: pd.DataFrame, known: dict[Any, list[Any]] | None
) -> tuple[np.ndarray, dict[Any, list[Any]]]:
    """The cells as one array, and the labels of text columns: the `known` ones, or else those found."""
    if is_sparse(frame):
        return _to_sparse_numbers(frame, known)
    plain = np.array([isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes], bool)
    if known:
        plain &= ~frame.columns.isin(list(known))
    numeric = frame if plain.all() else frame.iloc[:, plain]
    mixed = len(set(numeric.dtypes)) > 1 and np.dtype(bool) in set(numeric.dtypes)
    values = compact(numeric.to_numpy(dtype=np.result_type(*set(numeric.dtypes)) if mixed else None))
    categories = {}
    if not plain.all():
        others = []
        for name, column in frame.iloc[:, ~plain].items():
            numbers, labels = _code_column(column, known)
            others.append(compact(numbers[:, None]))
            if labels is not None:
                categories[plain_labels([name])[0]] = labels
        rest = np.hstack(others)
        whole = np.empty(frame.shape, np.result_type(values, rest))
        whole[:, plain], whole[:, ~plain] = values, rest
        values = whole
    _refuse_infinite(values, frame)
    return values, categories


def _to_sparse_numbers(
    frame: pd.DataFrame, known: dict[Any, list[Any]] | None
) -> tuple[Matrix, dict[Any, list[Any]]]:
    others = [
        name
        for name, dtype in frame.dtypes.items()
        if not (isinstance(dtype, pd.SparseDtype) and dtype.kind in "biuf") or name in (known or ())
    ]
    categories: dict[Any, list[Any]] = {}
    if others:
        plain = frame[others].apply(
            lambda x: x.sparse.to_dense() if isinstance(x.dtype, pd.SparseDtype) else x
        )
        numbers, categories = _to_numbers(plain, known)
        frame = with_values(frame, others, numbers)
    values = csc_array(matrix_of(frame))
    values.data = compact(values.data[:, None])[:, 0]
    if np.isinf(stored(values)).any():
        column = np.searchsorted(values.indptr, np.isinf(values.data).argmax(), "right") - 1
        _refuse_infinite(dense(values[:, [column]]), frame.iloc[:, [column]])
    return sparse_if_large(values), categories


def _code_column(
    column: pd.Series, known: dict[Any, list[Any]] | None
) -> tuple[np.ndarray, list[Any] | None]:
    if known is None or column.name not in known:
        numbers = as_numbers(column, required=known is not None)
        if numbers is not None:
            return numbers, None
    codes, labels = sorted_codes(column)
    trained = labels if known is None else known[column.name]
    places = {label: place for place, label in enumerate(trained)}
    recoded = [places.get(label, places.get(str(label), np.nan)) for label in labels]
    return np.array([*recoded, np.nan])[codes], trained


def _refuse_infinite(values: np.ndarray, frame: pd.DataFrame) -> None:
    if values.dtype.kind == "f" and np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"Column {plain_labels(frame.columns)[column]!r} is infinite ({values[row, column]}) in row "
            f"{plain_labels(frame.index)[row]!r}. Correct the value or make it missing."
        )


def _refuse_repeats(names: list[Any]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"Column names are repeated: {listing(repeated)}. Rename or drop the copies.")


def _positions(wanted: list[Any], names: list[Any]) -> np.ndarray:
    places = {name: place for place, name in enumerate(names)} if wanted else {}
    for name in wanted:
        if name not in places:
            raise unknown_name(name, names)
    return np.array([places[name] for name in wanted], dtype=np.int64)


def absent_columns(names: list[Any], remedy: str) -> InputError:
    return InputError(
        f"The new data lack columns that the fit used: {listing(names, MOST_NAMED)}. "
        f"To predict as if their cells were missing, {remedy}."
    )


def _present(wanted: list[Any], given: list[Any]) -> np.ndarray:
    needed, offered = set(wanted), set(given)
    if absent := [name for name in wanted if name not in offered]:
        raise absent_columns(absent, "add them as columns of NaN")
    _refuse_repeats([name for name in given if name in needed])
    return _positions(wanted, given)


def _are_names(covariates: Any) -> bool:
    if isinstance(covariates, list | tuple | pd.Index):
        return all(np.ndim(item) == 0 for item in covariates)
    return isinstance(covariates, str)


def row_index(X: Any, y: Any) -> pd.Index | None:
    """The labels that rows are paired by: the table's, or else the outcome's."""
    return next((each.index for each in (X, y) if isinstance(each, pd.DataFrame | pd.Series)), None)


def paired_column(part: Any, X: Any, y: Any, role: str) -> pd.Series:
    """One more value a row, such as an event, in the order and with the labels of the table's rows."""
    index = row_index(X, y)
    rows = len(X.rows) if isinstance(X, Columns) else X.shape[0] if hasattr(X, "shape") else len(_as_frame(X))
    paired = _paired(part, index, rows, role)
    paired = paired.iloc[:, 0] if isinstance(paired, pd.DataFrame) and paired.shape[1] == 1 else paired
    is_labelled = isinstance(getattr(paired, "dtype", None), pd.CategoricalDtype)
    return pd.Series(
        pd.Categorical(paired) if is_labelled else outcome_values(paired),
        index,
        name=getattr(part, "name", None),
    )


def _paired(part: Any, index: pd.Index | None, n_rows: int, role: str) -> Any:
    """The outcome or covariates, in the order of the table's rows."""
    shape = np.shape(part.values if isinstance(part, Columns) else part)
    if not shape:
        raise InputError(f"The {role} must hold one value a row, not {part!r}.")
    if shape[0] != n_rows:
        raise InputError(
            f"The table has {n_rows:,} rows, but there are {shape[0]:,} in the {role}. Rows must be samples."
        )
    is_labelled = index is not None and isinstance(part, pd.Series | pd.DataFrame)
    return by_index(part, index, role) if is_labelled else part


def by_index(part: Any, index: Any, role: str) -> Any:
    """The rows of a pandas object that have these labels, in their order."""
    if part.index.equals(index):
        return part
    absent = plain_labels(index.difference(part.index, sort=False))
    if absent or not (index.is_unique and part.index.is_unique):
        cause = f"has no row {listing(absent, 3)}" if absent else "has repeated labels, in another order"
        raise InputError(
            f"The index of the {role} doesn't match the table's: it {cause}. "
            "Give both the same index, or pass an array to pair the rows by position."
        )
    return part.loc[index]


def _known_rows(table: Any, known: np.ndarray) -> Columns:
    if known.all():
        return check_table(table, sparse=True)
    if isinstance(table, Columns) or is_sparse(table := _as_frame(table)):
        return check_table(table, sparse=True).take(known)
    return check_table(table.iloc[known])
