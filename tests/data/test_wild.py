import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csc_array

import bayesieve as bs
from bayesieve.data.wild import wild_cells


def table(seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(200, 6))).add_prefix("g")
    return X, 1.5 * X.g0 + rng.normal(size=200)


@pytest.mark.parametrize("value", [100, 999, -1e9])
@pytest.mark.parametrize("build", [lambda X, y: bs.probit_model(X, y > 0), bs.regression_model])
def test_one_wild_cell_leaves_a_gene_and_its_coefficient(build, value):
    X, y = table()
    clean = bs.coefficients(bs.sample(build(X, y), precision=0.05, random_seed=1)).loc["g0"]
    X.loc[row := X.g0.idxmax() if value > 0 else X.g0.idxmin(), "g0"] = value
    with pytest.warns(bs.DataWarning, match=f"row {row} of 'g0'"):
        trace = bs.sample(build(X, y), precision=0.05, random_seed=1)
    found = bs.coefficients(trace).loc["g0"]
    assert found["probability"] > 0.99 and abs(found["mean"] - clean["mean"]) < clean["sd"]
    assert bs.predict(trace, X).abs().max(axis=None) < 10


def test_one_wild_cell_invents_no_variable_for_an_odd_row():
    X, y = table()
    y[7], X.loc[7, "g3"] = y[7] + 8, 999
    with pytest.warns(bs.DataWarning):
        found = bs.inclusion(bs.sample(bs.regression_model(X, y), precision=0.05, random_seed=1))
    odds = found.loc["g3", ["probability", "prior"]].map(lambda share: share / (1 - share))
    assert odds["probability"] / odds["prior"] < 3  # the least that counts as evidence


def test_a_far_cell_stays_if_the_outcome_follows_it():
    X, y = table()
    X.loc[7, "g0"], y[7] = 100, 150
    assert wild_cells(X.to_numpy(), y.to_numpy()) == []


def test_rare_mutations_and_genotypes_are_not_wild():
    values = np.zeros((500, 2))
    values[0], values[1, 1] = (1, 2), 1
    assert wild_cells(values, np.arange(500.0)) == []


@given(st.integers(0, 199), st.floats(1e-6, 1e6), st.sampled_from([np.asarray, csc_array]))
def test_the_cell_is_found_in_any_units_and_storage(row, unit, form):
    values = table()[0].to_numpy(copy=True)
    values[row, 2], values[(row + 1) % 200, 4] = 500, np.nan
    ((found_row, column, value),) = wild_cells(form(values * unit), table()[1].to_numpy() > 0)
    assert (found_row, column) == (row, 2) and value == pytest.approx(
        np.delete(values[:, 2], row).max() * unit
    )
