import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayesieve.data.design import Design
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import check_rows
from bayesieve.data.preselect import between_within, largest_t, preselected

X = np.random.default_rng(0).normal(size=(12, 4))
BATCH = list("aabbcc") * 2


def design_of(X, covariates=None, intercept=True):
    columns, _, fixed = check_rows(X, np.zeros(len(X)), covariates)
    return Design(columns, fixed, intercept), columns, fixed


@given(st.floats(-200, 200), st.floats(-1e4, 1e4))
def test_columns_forget_their_scale_and_offset(power, offset):
    moved = design_of((X + offset) * 10.0**power)[0]
    np.testing.assert_allclose(moved.predictors.dense, design_of(X)[0].predictors.dense, atol=1e-9)


def test_a_gap_takes_the_training_mean_in_training_and_new_rows():
    gappy, filled = X.copy(), X.copy()
    gappy[0, 1], filled[0, 1] = np.nan, X[1:, 1].mean()
    design = design_of(gappy)[0]
    np.testing.assert_allclose(design.predictors.dense, design_of(filled)[0].predictors.dense, atol=1e-12)
    np.testing.assert_allclose(
        design.selected_matrix(np.full((1, 4), np.nan), np.arange(4))[0], filled.mean(axis=0)
    )


def test_labels_become_dummies_and_redundant_covariates_go():
    covariates = pd.DataFrame({"batch": BATCH, "age": X[:, 0], "twice": 2 * X[:, 0], "same": 0.1})
    design = design_of(X, covariates)[0]
    assert design.term_names == ["batch[b]", "batch[c]", "age"]
    assert (design.predictors.lengths > 0).tolist() == [False, True, True, True]
    np.testing.assert_allclose(design.predictors.basis @ design.predictors.dense.T, 0, atol=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_basis_and_the_unit_columns_give_back_the_raw_terms(intercept):
    raw = 50 + X * [1, 10, 100, 1e7]
    design, _, fixed = design_of(raw, pd.DataFrame({"age": 1e3 + np.arange(12.0), "batch": BATCH}), intercept)
    found = design.predictors
    np.testing.assert_allclose(
        design.fixed_matrix(fixed.values) @ found.to_terms, found.basis[:, :12].T, atol=1e-9
    )
    np.testing.assert_allclose(
        (found.lengths[:, None] * found.dense + found.along @ found.basis)[:, :12], raw.T
    )


def test_a_column_of_many_labels_is_refused_by_name():
    with pytest.raises(InputError, match=r"'batch'.*covariate"):
        design_of(pd.DataFrame({"gene": X[:, 0], "batch": BATCH}))


def test_covariates_that_fit_every_row_are_refused():
    with pytest.raises(InputError, match="fit all 12 rows"):
        design_of(X, np.random.default_rng(1).normal(size=(12, 11)))


def test_the_filters_match_anova_and_the_t_test():
    three, two = np.arange(12) % 3, np.arange(12) % 2
    anova = stats.f_oneway(*(X[three == code] for code in range(3))).statistic
    np.testing.assert_allclose(between_within(X.T, three) * 9 / 2, anova)
    student = np.abs(stats.ttest_ind(X[two == 0], X[two == 1]).statistic)
    np.testing.assert_allclose(largest_t(X.T, two), student * np.sqrt(12 / 10))


def test_preselection_keeps_the_best_with_their_copies():
    codes = np.arange(12) % 2
    columns = np.vstack([X.T, codes + 0.1 * X[:, 0], -3 * (codes + 0.1 * X[:, 0])])
    assert np.flatnonzero(preselected(columns, codes, 1, None)).tolist() == [4, 5]
    assert np.flatnonzero(preselected(columns, codes, 5, 6.0)).tolist() == [4, 5]
