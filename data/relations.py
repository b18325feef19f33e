"""What makes rows alike apart from their columns: groups, and a matrix of kinship."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.data.inputs import paired_column, row_index
from bayesieve.data.matrices import dense, is_sparse
from bayesieve.data.numbers import plain_labels

MOST_RELATIVES = 5000  # rows of a kinship matrix, whose factors take half a minute
ROUNDING = 0.01  # a matrix may be this far from symmetric, and its eigenvalues below zero, for its size
UNSEEN = -1


@dataclass(frozen=True, eq=False)
class Relations:
    """Each row's groups, and a factor of its kinship.

    The products of the rows of ``factor`` are the kinship over its mean diagonal, which is ``unit``. The
    last column is for what a new row doesn't share with any of the fit's.
    """

    labels: dict[Any, list]  # of the groups, by the name of their column
    codes: NDArray[np.int64]  # [row, column of groups]
    factor: Any = None
    unit: float = 1.0
    known: Any = None  # which rows of the user's kinship had an outcome

    def take(self, rows: NDArray) -> "Relations":
        return replace(
            self, codes=self.codes[rows], factor=None if self.factor is None else self.factor[rows]
        )

    def of_new_rows(self, X: Any, rows: list, groups: Any, kinship: Any) -> "Relations":
        """Code other rows like these, whose labels are ``rows``. What isn't given is unrelated to them."""
        for role, given, known in (
            ("groups", groups, self.labels),
            ("kinship", kinship, self.factor is not None),
        ):
            if given is not None and not known:
                raise InputError(f"This fit has no {role}.")
        if isinstance(X, Mapping | pd.Series):  # one row, or a dict of columns
            X = pd.DataFrame(
                {name: np.atleast_1d(cells) for name, cells in X.items()},
                [X.name] if isinstance(X, pd.Series) else None,
            )
        X = X if np.ndim(X) == 2 else np.atleast_2d(X)
        codes = np.full((count := np.shape(X)[0], len(self.labels)), UNSEEN)
        if groups is None:
            found = _named(X, self.labels)
        elif len(found := _columns(groups, X, None)) == 1 == len(self.labels):
            found = dict(zip(self.labels, found.values(), strict=True))
        elif lacking := [name for name in self.labels if name not in found]:
            raise InputError(f"`groups` lacks {listing(lacking)}.")
        for place, (name, labels) in enumerate(self.labels.items()):
            if name in found:
                codes[:, place] = pd.Index(labels, dtype=object).get_indexer(_as_text(found[name]))
        if self.factor is None:
            return replace(self, codes=codes)
        factor = np.zeros((count, self.factor.shape[1]))
        if kinship is not None:
            index = X.index if isinstance(X, pd.DataFrame) else None
            if not isinstance(kinship, pd.DataFrame) and np.shape(kinship)[1:] == self.known.shape:
                kinship = np.asarray(dense(kinship))[:, self.known]
            shared, own = _matrix(kinship, index, pd.Index(rows), (count, len(rows))), self.factor[:, :-1]
            factor[:, :-1] = shared / self.unit @ own / (own**2).sum(axis=0)
        factor[:, -1] = np.sqrt(np.maximum(1 - (factor**2).sum(axis=1), 0))
        return replace(self, codes=codes, factor=factor)


def group_columns(X: Any, y: Any, groups: Any) -> tuple[Any, list]:
    """Columns of labels by name, and the table's columns that they repeat. Each is named after its own."""
    if groups is None or isinstance(groups, Relations):
        return groups, []
    found, repeated = {}, list[Any]()
    for place, (name, column) in enumerate(_columns(groups, X, y).items()):
        if twins := _twins(X, name, column):
            name, repeated = twins[0], repeated + twins
        elif name in getattr(X, "columns", ()):  # made from that column, which stays a variable
            name = f"groups {place}"
        found[name] = column
    return found, repeated


def _twins(X: Any, name: Any, column: pd.Series) -> list:
    if not isinstance(X, pd.DataFrame) or not X.columns.is_unique:
        return []
    cells = column.to_numpy(object, na_value=None)
    if is_sparse(X):
        alike = X.columns[X.columns == name]
    else:  # the first row, and then a few, rule out nearly all columns of a wide table
        first = X.iloc[0].to_numpy(object, na_value=None) == cells[:1]
        few = X.iloc[:20, first].to_numpy(object, na_value=None) == cells[:20, None]
        alike = X.columns[first][few.all(axis=0)]
    return [each for each in plain_labels(alike) if (X[each].to_numpy(object, na_value=None) == cells).all()]


def check_relations(X: Any, y: Any, groups: Any, kinship: Any, known: NDArray[np.bool_]) -> Relations | None:
    """Pair `group_columns` and the kinship with the table's rows, and keep the ``known`` ones."""
    if isinstance(groups, Relations) or (groups is None and kinship is None):
        return groups
    labels, codes = {}, [np.empty((known.sum(), 0), np.int64)]
    for name, column in (groups or {}).items():
        if (gaps := column[known].isna()).any():
            raise InputError(
                f"Row {plain_labels(gaps.index[gaps])[0]!r} has no label in the groups {name!r}."
            )
        numbers, found = pd.factorize(_as_text(column[known]), sort=True)
        if not 1 < len(found) < len(numbers):
            how = "one label for all rows" if len(found) == 1 else "another label for each row"
            raise InputError(f"The groups {name!r} have {how}, so they can't be adjusted for.")
        labels[name] = found.tolist()
        codes.append(numbers[:, None])
    if kinship is None:
        return Relations(labels, np.hstack(codes))
    if known.sum() > MOST_RELATIVES:
        raise InputError(
            f"`kinship` is for up to {MOST_RELATIVES:,} rows. Give families as `groups` instead."
        )
    index = row_index(X, y)
    matrix = _matrix(kinship, index, index, (len(known),) * 2)[np.ix_(known, known)]
    return Relations(labels, np.hstack(codes), *_factored(matrix), known)


def _columns(groups: Any, X: Any, y: Any) -> dict[Any, pd.Series]:
    """Columns of labels by name, in the order of the table's rows."""
    names = [groups] if isinstance(groups, str) else groups
    if isinstance(names, list | tuple) and all(np.ndim(each) == 0 for each in names):
        found, rows = _named(X, names), len(X.rows) if hasattr(X, "rows") else np.shape(X)[0]
        if names and len(found) == len(names) and (len(names) != rows or isinstance(names[0], str)):
            return found
        if len(names) != rows or isinstance(groups, str):
            lacking = listing([name for name in names if name not in found], 3)
            raise InputError(f"`groups` must be a label for each row, or columns' names: not {lacking}.")
    elif isinstance(groups, list | tuple):
        groups = {getattr(each, "name", None) or f"groups {place}": each for place, each in enumerate(groups)}
    if isinstance(groups, dict | pd.DataFrame) or np.ndim(groups) == 2:
        table = (
            groups if isinstance(groups, dict | pd.DataFrame) else pd.DataFrame(groups).add_prefix("groups ")
        )
        return {name: paired_column(column, X, y, "groups") for name, column in table.items()}
    return {getattr(groups, "name", None) or "groups": paired_column(groups, X, y, "groups")}


def _named(X: Any, names: Iterable) -> dict[Any, pd.Series]:
    """Those that are columns of a table, or that `read_table` set aside."""
    tables = X, getattr(X, "samples", None)
    return {
        name: each[name]
        for name in names
        for each in tables
        if isinstance(each, pd.DataFrame) and name in each.columns
    }


def _as_text(column: pd.Series) -> pd.Index:
    """So that 3, 3.0 and "3" are one label, also after a fit was saved."""
    return pd.Index([str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in column.tolist()])


def _matrix(kinship: Any, rows: pd.Index | None, columns: pd.Index | None, shape: tuple[int, int]) -> NDArray:
    """A DataFrame is matched by its labels, and anything else by position."""
    for axis, wanted in enumerate((rows, columns) if isinstance(kinship, pd.DataFrame) else ()):
        if wanted is None:
            continue
        if not (own := kinship.axes[axis]).is_unique:
            raise InputError("The labels of `kinship` repeat. Pass an array to match by position.")
        if ((places := own.astype(str).get_indexer(wanted.astype(str))) < 0).any():
            raise InputError(
                f"`kinship` lacks {listing(plain_labels(wanted[places < 0]), 3)}. Label its rows and columns "
                "like the table's rows, or pass an array to match by position."
            )
        kinship = kinship.take(places, axis=axis)
    try:
        matrix = np.asarray(dense(kinship), float)
    except (TypeError, ValueError):
        raise InputError("`kinship` must hold numbers alone.") from None
    if matrix.shape != shape or not np.isfinite(matrix).all():
        raise InputError(
            f"`kinship` must be {shape[0]:,} x {shape[1]:,} finite numbers; its shape is {matrix.shape}."
        )
    return matrix


def _factored(matrix: NDArray) -> tuple[NDArray[np.float64], float]:
    unit = float(matrix.diagonal().mean())
    if not unit > 0 or np.abs(matrix - matrix.T).max() > ROUNDING * unit:
        raise InputError("`kinship` must be symmetric, with a positive diagonal. Fill in both triangles.")
    squares, axes = np.linalg.eigh((matrix + matrix.T) / (2 * unit))
    if squares[0] < -ROUNDING * max(squares[-1], 1):
        raise InputError(
            f"`kinship` is no matrix of covariances: it has the eigenvalue {unit * squares[0]:.3g}. "
            "It must hold similarities, not distances."
        )
    kept = squares > 1e-8 * squares[-1]
    return np.pad(axes[:, kept] * np.sqrt(squares[kept]), ((0, 0), (0, 1))), unit
