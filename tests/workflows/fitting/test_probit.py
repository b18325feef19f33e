"""Whole probit fits, as a user makes them."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import optimize
from scipy.special import log_ndtr

import bayesieve as bs

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(40, 6)), columns=list("abcdef"))
THREE = np.array(["low", "mid", "top"])[RNG.normal(X[["a", "b", "c"]] * [1.2, 0.8, 0]).argmax(axis=1)]


def fit(X, y, seed=1, **settings):
    return bs.sample(bs.probit_model(X, y, **settings), random_seed=seed)


def assert_close(one, two):
    """Rows of two inclusion tables, within their Monte Carlo errors."""
    assert np.all(np.abs(one["probability"] - two["probability"]) <= 4.5 * np.hypot(one["mcse"], two["mcse"]))


def test_class_order_and_column_units_leave_the_answer_alone():
    renamed = pd.Series(THREE).map({"low": 2, "mid": 0, "top": 1})
    moved = (X + 100) * [1e7, -1, 1e-7, 1, 3, 1]
    one, two = fit(X, THREE), fit(moved, renamed, seed=2)
    assert_close(bs.inclusion(one).sort_index(), bs.inclusion(two).sort_index())
    np.testing.assert_allclose(bs.predict(one, X), bs.predict(two, moved)[[2, 0, 1]], atol=0.05)


def test_copies_and_sums_give_finite_answers_and_copies_tie():
    table = pd.DataFrame({"g1": [1, 2, 3, 4], "g3": [1, 0, 0, 1], "g5": [0.3, 1, -1, 2], "g6": [5, 1, 2, 2]})
    table = table.assign(g2=2 * table["g1"], g4=table["g1"] + table["g3"])
    trace = fit(table, [0, 0, 1, 1], max_size=3)
    found, drawn = bs.inclusion(trace), trace["posterior"]["gamma"]
    assert_close(found.loc["g1"], found.loc["g2"])
    assert drawn.sel(predictor=["g1", "g2"]).sum("predictor").max() == 1
    assert drawn.sel(predictor=["g1", "g3", "g4"]).sum("predictor").max() == 2
    np.testing.assert_allclose(bs.predict(trace, table).sum(axis=1), 1)


@pytest.mark.parametrize("build", [bs.probit_model, bs.papers.zhou2004])
def test_one_separating_column_of_huge_values(build):
    gene, y = np.array([[-3.0], [-2], [-1], [1], [2], [3]]), [0, 0, 0, 1, 1, 1]
    plain, huge = (bs.sample(build(gene * factor, y), random_seed=1) for factor in (1, 1e4))
    assert_close(bs.inclusion(plain), bs.inclusion(huge))
    far = bs.predict(huge, np.array([[1e7], [-1e7]]))
    np.testing.assert_allclose(far.sum(axis=1), 1)
    assert far[1].iloc[0] > 0.8 > 0.2 > far[1].iloc[1]


@pytest.mark.parametrize("c", [1e-6, 1e4])
def test_extreme_prior_scales_converge_under_separation(c):
    trace = fit(X, X["a"] > 0, c=c)
    found = bs.inclusion(trace).loc["a"]
    assert bs.check(trace)
    assert found["probability"] == pytest.approx(
        1 if c > 1 else found["prior"], abs=4.5 * found["mcse"] + 1e-3
    )


def test_a_class_of_one_sample_is_kept():
    y = np.where(X["a"] > 0, "high", "low")
    y[0] = "odd"
    trace = fit(X, y)
    assert bs.inclusion(trace).index[0] == "a"
    assert 0 < bs.predict(trace, X)["odd"].mean() < 0.1


def test_a_batch_covariate_explains_away_its_marker():
    rng = np.random.default_rng(1)
    batch = np.arange(150) % 3
    table = pd.DataFrame({"marker": rng.normal(batch, 0.5), "gene": rng.normal(size=150)})
    y = rng.normal(1.5 * (batch - 1) + table["gene"]) > 0
    assert bs.inclusion(fit(table, y))["probability"]["marker"] > 0.95
    adjusted = fit(table.assign(batch=np.array(list("xyz"))[batch]), y, covariates=["batch"])
    assert bs.inclusion(adjusted)["probability"]["marker"] < 0.5
    assert bs.coefficients(adjusted).loc["batch[z]", "low"] > 1


def test_preselection_rules_out_the_rest_but_not_forced_variables():
    found = bs.inclusion(fit(X, X["a"] > 0, preselect=1, forced=["f"]))["probability"]
    assert found[found > 0].index.sort_values().tolist() == ["a", "f"]


def test_the_refit_has_the_coefficients_of_an_ordinary_probit():
    rng = np.random.default_rng(2)
    table = pd.DataFrame(
        {"a": rng.normal(100, 20, 400), "b": rng.normal(0, 0.01, 400), "c": rng.normal(size=400)}
    )
    y = np.where(rng.normal(0.04 * (table["a"] - 100) - 50 * table["b"]) > 0, "tumour", "normal")
    found = bs.coefficients(fit(table, y, forced=["a", "b"], max_size=0))
    design, signs = (
        table[["a", "b"]].assign(one=1).to_numpy() / [100, 0.01, 1],
        np.where(y == "tumour", 1, -1),
    )
    best = optimize.minimize(lambda slopes: -log_ndtr(signs * (design @ slopes)).sum(), np.zeros(3)).x
    assert found.index.tolist() == ["a", "b", "(intercept)"] and set(found["class"]) == {"tumour"}
    assert np.all(np.abs(found["mean"] - best / [100, 0.01, 1]) < 0.3 * found["sd"])
    np.testing.assert_allclose(found["high"] - found["low"], 2 * 1.96 * found["sd"], rtol=0.1)


def test_coefficients_of_many_classes_sum_to_zero():
    found = bs.coefficients(fit(X, THREE))
    assert found.loc["a", "class"].tolist() == ["low", "mid", "top"]
    np.testing.assert_allclose(found.groupby("variable")["mean"].sum(), 0, atol=1e-12)
    np.testing.assert_allclose(found["averaged"], found["mean"] * found["probability"])


@pytest.mark.parametrize("predictor", ["probit", "zhou2004"])
def test_probit_cod_is_by_leave_one_out(predictor):
    y = np.arange(12) % 2
    table = pd.DataFrame(np.random.default_rng(3).normal(size=(12, 9))).assign(sign=2 * y - 1, copy=2 * y - 1)
    assert bs.cod(table, y, ["sign", "copy"], predictor=predictor, random_seed=0)["cod"][0] == 1
    noise = bs.cod(table, y, list(range(9)), predictor=predictor, random_seed=0)
    assert noise["accuracy"][0] < 0.9  # nine columns fit the twelve rows themselves without an error


def test_a_gene_that_matters_only_beside_another_is_found_among_thousands():
    rng = np.random.default_rng(4)
    wide, signal = rng.normal(size=(120, 5000)), rng.normal(size=120)
    wide[:, 0] = signal + wide[:, 1]
    trace = bs.sample(bs.probit_model(wide, rng.normal(2 * signal) > 0), precision=0.05, random_seed=1)
    assert (bs.inclusion(trace)["probability"][[0, 1]] > 0.95).all()


def test_posterior_predictive_on_new_rows_agrees_with_predict():
    model, new = bs.probit_model(X, THREE), 2 * X[:5]
    trace = bs.sample(model, random_seed=1)
    with model:
        pm.set_data({"y_X": new.to_numpy()})
        options = {"predictions": True, "progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
        drawn = pm.sample_posterior_predictive(trace, random_seed=1, **options)["predictions"]["y"].values
    np.testing.assert_allclose(np.eye(3)[drawn].mean(axis=(0, 1)), bs.predict(trace, new), atol=0.05)


@pytest.mark.slow
def test_default_runs_on_colon_agree(shared_data):
    table = pd.read_csv(shared_data / "alon_colon/colon.csv.gz", index_col="sample")
    runs = [bs.inclusion(fit(table.drop(columns="class"), table["class"], seed)) for seed in (1, 2)]
    assert (runs[0]["probability"] - runs[1]["probability"]).abs().max() < 0.03
