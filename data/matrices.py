"""The numbers of a table as one matrix, which is sparse if the table's columns are."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csc_array, issparse

type Matrix = Any  # an array, or a `csc_array`

LEAST_SPARSE_CELLS = 10_000_000  # Smaller tables get the plain columns that surprise nobody.
_RUN = 1 << 15  # Temporaries of this many cells stay in the cache.


def is_sparse(frame: pd.DataFrame) -> bool:
    return any(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes)


def matrix_of(frame: pd.DataFrame) -> Matrix:
    if not is_sparse(frame):
        return frame.to_numpy()
    columns = [_without_zeros(column.array) for _, column in frame.items()]
    starts = np.cumsum([0, *(column.sp_index.npoints for column in columns)], dtype=np.int32)
    values = np.concatenate([column.sp_values for column in columns])
    return csc_array((values, np.concatenate([x.sp_index.indices for x in columns]), starts), frame.shape)


def _without_zeros(column: Any) -> Any:
    ready = isinstance(column, pd.arrays.SparseArray) and column.fill_value == 0
    return column if ready else pd.arrays.SparseArray(np.asarray(column), fill_value=0)


def frame_of(values: Matrix, index: Any, names: Any) -> pd.DataFrame:
    if not issparse(values):
        return pd.DataFrame(values, index, names, values.dtype, copy=False)
    frame = pd.DataFrame.sparse.from_spmatrix(values, index, names)
    zeros = pd.SparseDtype(values.dtype, 0)  # Some versions of pandas take an absent float for NaN.
    return frame.astype(zeros) if len(names) and frame.iloc[:, 0].dtype != zeros else frame


def dense(values: Matrix) -> NDArray:
    return values.toarray() if issparse(values) else values


def sparse_if_large(values: Matrix) -> Matrix:
    is_large = issparse(values) and values.shape[0] * values.shape[1] >= LEAST_SPARSE_CELLS
    return csc_array(values) if is_large else dense(values)


def stored(values: Matrix) -> NDArray:
    """All cells but the zeros that a sparse matrix leaves out."""
    return values.data if issparse(values) else values


def mapped(function: Callable[[NDArray], NDArray], values: Matrix) -> Matrix:
    """A function of each cell. A sparse matrix stays so if zero stays zero."""
    if issparse(values) and not (zero := function(np.zeros(1, values.dtype))).any():
        return _rewritten(values, zero.dtype, lambda part: function(values.data[part]))
    return function(dense(values))


def scaled_rows(values: Matrix, by: NDArray) -> Matrix:
    by = by.astype(np.result_type(values.dtype, np.float32))
    if issparse(values):
        return _rewritten(values, by.dtype, lambda part: values.data[part] * by.take(values.indices[part]))
    return values * by[:, None]


def _rewritten(values: csc_array, dtype: np.dtype, cells: Callable[[slice], NDArray]) -> csc_array:
    data = np.empty(values.nnz, dtype)
    for start in range(0, values.nnz, _RUN):
        data[start : start + _RUN] = cells(slice(start, start + _RUN))
    return csc_array((data, values.indices, values.indptr), values.shape)


def column_sums(values: Matrix) -> NDArray[np.float64]:
    if not issparse(values):
        return values.sum(axis=0, dtype=float)
    parts = np.split(values.data, values.indptr[1:-1])  # scipy's own sum would round to the cells' type
    return np.array([part.sum(dtype=float) for part in parts])


def column_means(values: Matrix) -> NDArray[np.float64]:
    """Of the cells that aren't missing, and 0 where all are."""
    sums = column_sums(values)
    if not np.isnan(sums).any():
        return sums / values.shape[0]
    known = values.shape[0] - column_sums(mapped(np.isnan, values))
    return column_sums(mapped(np.nan_to_num, values)) / np.maximum(known, 1)


def column_range(values: Matrix) -> tuple[NDArray, NDArray]:
    """Each column's lowest and highest number."""
    if issparse(values):
        return values.nanmin(axis=0).toarray().ravel(), values.nanmax(axis=0).toarray().ravel()
    return np.fmin.reduce(values), np.fmax.reduce(values)
