import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from bayesieve.data.errors import DataWarning, InputError
from bayesieve.data.inputs import check_rows, check_table
from bayesieve.data.outcome import check_classes

nan = np.nan


@pytest.fixture
def mixed():
    columns = {
        "a": pd.array([0, 1, None, 1], "Int64"),
        "tissue": pd.Categorical(["lung", "bone", None, "lung"], ["unused", "lung", "bone"]),
        "on": [True, False, True, True],
        "dose": [0.1, 0.2, 0.3, 0.4],
    }
    return pd.DataFrame(columns, index=list("wxyz"))


def test_labels_are_coded_in_sorted_order_and_gaps_stay_gaps(mixed):
    columns = check_table(mixed)
    expected = [[0, 1, 1, 0.1], [1, 0, 0, 0.2], [nan, nan, 1, 0.3], [1, 1, 1, 0.4]]
    np.testing.assert_array_equal(columns.values, expected)
    assert columns.categories == {"tissue": ["bone", "lung"]}
    assert json.loads(json.dumps([columns.names, columns.rows])) == [list(mixed), list("wxyz")]
    assert check_table(columns) is columns


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ([0, 2], "int8"),
        ([0.0, 1.0], "int8"),
        ([0, 300], "float32"),
        ([nan, 1], "float32"),
        ([0.1, 1], "float64"),
    ],
)
def test_the_smallest_dtype_is_chosen(cells, dtype):
    assert check_table(np.array(cells)).values.dtype == dtype


@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(allow_infinity=False)))
def test_no_number_changes(values):
    np.testing.assert_array_equal(check_table(values).values, values)


def test_sparse_masked_and_nested_tables_are_read():
    np.testing.assert_array_equal(check_table(scipy.sparse.eye_array(2)).values, np.eye(2))
    np.testing.assert_array_equal(check_table(np.ma.masked_equal([[1, 9]], 9)).values, [[1, nan]])
    assert check_table([[1, "u"], [2, "v"]]).categories == {1: ["u", "v"]}


def test_rounding_noise_and_gaps_do_not_make_a_column_vary():
    X = np.array([[0.3, 0.1, 1e-30, nan, 5], [0.1 + 0.2, nan, 2e-30, nan, 6]])
    assert check_table(X).constant.tolist() == [True, True, False, True, False]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame([[0, 1, 0]], columns=["TP53", "MDM2", "TP53"]), "repeated: 'TP53'"),
        (pd.DataFrame({"g": [1, np.inf]}, index=["s1", "s2"]), "'g' is infinite .* row 's2'"),
        (pd.DataFrame({"g": [1, 2, "high"]}), "'g' holds numbers, but row 2 has 'high'"),
        (pd.DataFrame({"id": list("abcdefgh")}), "'id' .* like an id"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=2)}), "'day' holds datetime"),
        (np.empty((0, 3)), "empty"),
        (np.zeros((2, 2, 2)), "3 dimensions"),
        (scipy.sparse.coo_array((100_000, 100_000)), "limits"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(X, message):
    with pytest.raises(InputError, match=message):
        check_table(X)


def test_new_rows_are_matched_by_name(mixed):
    columns = check_table(mixed)
    np.testing.assert_array_equal(columns.match(mixed.iloc[:, ::-1].assign(extra="x")), columns.values)
    np.testing.assert_array_equal(columns.match(columns), columns.values)
    for row in (mixed.iloc[1], mixed.iloc[1].to_dict(), mixed.iloc[1].tolist()):
        np.testing.assert_array_equal(columns.match(row), columns.values[[1]])
    assert np.isnan(columns.match(mixed.assign(tissue="skin"))[:, 1]).all()
    with pytest.raises(InputError, match=r"lack .* 'dose'"):
        columns.match(mixed.drop(columns="dose"))
    with pytest.raises(InputError, match="3 columns"):
        columns.match(np.zeros((2, 3)))
    with pytest.raises(InputError, match="Did you mean 'tissue'"):
        columns.positions(["tisue"])


@given(st.permutations(range(4)))
def test_pandas_rows_are_paired_by_index(order):
    X = pd.DataFrame({"a": [0, 1, 2, 3]}, index=list("wxyz"))
    _, y, covariates = check_rows(X, X["a"].iloc[order], X["a"].rename("z").iloc[order])
    assert y.tolist() == covariates.values[:, 0].tolist() == [0, 1, 2, 3]


def test_rows_that_cannot_be_paired_are_refused(mixed):
    with pytest.raises(InputError, match="index of the outcome"):
        check_rows(mixed, pd.Series([0, 1, 0, 1]))
    with pytest.raises(InputError, match="4 rows, but there are 3"):
        check_rows(mixed, [0, 1, 0])


def test_rows_without_an_outcome_are_counted_and_leave_no_phantom_level(mixed):
    with pytest.warns(DataWarning, match="1 of 4 rows"):
        columns, y, covariates = check_rows(mixed, ["u", None, "v", "u"], ["dose"])
    assert (columns.rows, y.tolist()) == (list("wyz"), list("uvu"))
    assert columns.categories == {"tissue": ["lung"]}
    assert (columns.names, covariates.names) == (["a", "tissue", "on"], ["dose"])


@pytest.mark.parametrize("classes", [[0, 2], [-1, 1], ["normal", "tumour"], [False, True]])
def test_every_coding_of_two_classes_gives_the_same_codes(classes):
    y = [classes[i] for i in (1, 0, 1)]
    for given_y in (y, np.array(y), pd.Categorical(y)):
        outcome = check_classes(given_y)
        assert (outcome.codes.tolist(), outcome.classes) == ([1, 0, 1], classes)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (pd.Categorical(["a", "a"], ["a", "b"]), "only one class"),
        (np.linspace(0, 1, 50), "continuous.*cut"),
        (np.arange(100) % 40, "continuous"),
        (list("abcdefgh"), "like an id"),
    ],
)
def test_an_outcome_without_classes_is_refused(y, message):
    with pytest.raises(InputError, match=message):
        check_classes(y)


def test_many_numbered_classes_are_classes():
    assert check_classes(np.arange(100) % 10).classes == list(range(10))


def test_an_outcome_left_among_the_predictors_is_named():
    table = pd.DataFrame({"a": [0, 1, 1, 0], "ill": [1, 1, 0, 0]})
    with pytest.warns(DataWarning, match="'ill' is among the predictors"):
        check_rows(table, table["ill"])


def test_covariates_that_number_groups_become_labels_and_measurements_stay():
    cycle = np.arange(60) % 6
    covariates = pd.DataFrame({"ward": cycle + 1, "plate": 100 * cycle, "age": 40 + cycle, "dose": cycle / 2})
    fixed = check_rows(np.eye(60), np.arange(60) % 2, covariates)[2]
    assert list(fixed.categories) == ["ward", "plate"]
    assert fixed.to_frame().astype(float).equals(covariates.astype(float))
