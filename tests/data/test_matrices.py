"""Sparse tables give the numbers of dense ones, and a regression keeps them sparse."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.sparse import csc_array, csr_array, issparse

import bayesieve as bs
from bayesieve.data import matrices
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import check_rows, check_table
from bayesieve.data.matrices import column_means, column_range, dense, frame_of, mapped, matrix_of
from bayesieve.diagnostics.fit import Fit

COUNTS = np.random.default_rng(0).poisson(0.4, (60, 12)).astype(float)


@pytest.fixture(autouse=True)
def all_are_large(monkeypatch):
    monkeypatch.setattr(matrices, "LEAST_SPARSE_CELLS", 0)


@pytest.mark.filterwarnings("ignore:All-NaN")
@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 0, -1, 2.5, np.nan])))
def test_a_sparse_matrix_has_the_means_ranges_and_functions_of_its_cells(values):
    sparse = matrix_of(frame_of(csc_array(values), None, range(values.shape[1])))
    np.testing.assert_allclose(column_means(sparse), pd.DataFrame(values).mean().fillna(0))
    np.testing.assert_array_equal(column_range(sparse), column_range(values))
    for function in (np.sin, np.cos):
        np.testing.assert_allclose(dense(mapped(function, sparse)), function(values))


def test_labels_covariates_and_rows_without_an_outcome_leave_the_rest_sparse():
    frame = frame_of(csc_array(COUNTS), None, list("abcdefghijkl")).assign(sex=["f", "m"] * 30, age=range(60))
    y = [np.nan, *range(59)]
    with pytest.warns(bs.DataWarning):
        columns, _, fixed = check_rows(frame, y, ["age", "a"], sparse=True)
    assert issparse(columns.values) and not issparse(fixed.values)
    np.testing.assert_array_equal(dense(columns.values), np.c_[COUNTS[:, 1:], np.arange(60) % 2][1:])
    np.testing.assert_array_equal(dense(columns.match(frame[1:])), dense(columns.values))
    np.testing.assert_array_equal(check_table(csr_array(COUNTS)).values, COUNTS)
    with pytest.raises(InputError, match="Column 1 is infinite"):
        check_table(csr_array([[0, 1], [0, np.inf]]))


def _some_columns_only(matrix):
    assert matrix.shape[1] < COUNTS.shape[1]
    return matrix.tocoo().toarray()


def test_a_regression_is_fitted_saved_validated_and_asked_without_a_dense_table(tmp_path, monkeypatch):
    X, y = csr_array(COUNTS), 2 * COUNTS[:, 3] + np.random.default_rng(1).normal(size=60)
    with monkeypatch.context() as patch:
        patch.setattr(csc_array, "toarray", _some_columns_only)
        patch.setattr("bayesieve.data.scale.SEEN_COLUMNS", 5)
        patch.setattr("bayesieve.diagnostics.answers.projection.MOST_CELLS", 180)
        patch.setattr("bayesieve.diagnostics.answers.projection.BLOCK_CELLS", 120)
        bs.save(bs.sample(bs.regression_model(X, y, max_size=3), random_seed=0), tmp_path / "fit.nc")
        trace = bs.load(tmp_path / "fit.nc")
        assert issparse(Fit(trace).family.X.values)
        assert bs.cross_validate(trace, folds=2, random_seed=0).scores.loc["gain", "rmse"] > 0
        predicted = bs.predict(trace, X)
    pd.testing.assert_frame_equal(predicted, bs.predict(trace, COUNTS))
    assert bs.credible_sets(trace)["variables"].tolist() == [(3,)]
