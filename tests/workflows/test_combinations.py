"""Answers on models that combine several features."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import reference

import bayesieve as bs

PYTHON = {"progressbar": False, "random_seed": 0}


def test_new_rows_with_gaps_are_predicted_alike_by_pymc():
    X, y = reference.small_problem()
    new = np.where(np.eye(*np.shape(X))[:6], np.nan, np.asarray(X)[:6])
    with bs.boolean_model(X, y):
        trace = bs.exact(random_seed=0).sel(draw=slice(0, 249))
        pm.set_data({"y_X": new})
        drawn = pm.sample_posterior_predictive(trace, predictions=True, **PYTHON)["predictions"]["y"]
    four_errors = 4 * 0.5 / np.sqrt(1000)
    np.testing.assert_allclose(drawn.mean(("chain", "draw")), bs.predict(trace, new)[1], atol=four_errors)


def test_new_rows_never_borrow_the_training_rows_covariates():
    X, y = reference.small_problem()
    with bs.boolean_model(X, y, covariates=np.arange(len(y))[:, None] % 2):
        trace = bs.exact(random_seed=0).sel(draw=slice(0, 1))
        pm.set_data({"y_X": np.asarray(X, float)[::-1]})
        with pytest.raises(bs.InputError, match="covariates too"):
            pm.sample_posterior_predictive(trace, **PYTHON)


def test_columns_that_the_reader_set_aside_can_be_named(tmp_path):
    truth = bs.Network.from_rules({"A": "!B", "B": "A"})
    truth.simulate(10, series=4, random_seed=0).to_csv(tmp_path / "course.csv", index=False)
    table = bs.read_table(tmp_path / "course.csv", aside=["series", "time"])
    fits = bs.fit_targets(table, "series", time="time")
    assert (
        bs.score_network(fits, truth)["aupr"] == pytest.approx(1) and ("A", "B") in bs.to_networkx(fits).edges
    )
    trace = bs.exact(
        bs.boolean_model(table, table["A"].shift(-1, fill_value=0).to_numpy(), covariates="series")
    )
    assert isinstance(bs.predict(trace, table), pd.DataFrame) and len(bs.inclusion(trace)) == 2


@pytest.mark.slow
def test_loo_takes_a_random_flip_rate():
    data = bs.Network.from_rules({"A": "!B", "B": "A"}).simulate(15, series=2, random_seed=0)
    with pm.Model(coords={"source": ["A", "B"], "target": ["A", "B"]}) as model:
        edges, rate = bs.Graph("edges", dims=("source", "target")), pm.Beta("rate", 1, 9)
        bs.BooleanNetwork("data", edges, "series", noise="flip", flip_rate=rate, time="time", observed=data)
    summed = bs.network_model(data, "series", time="time", noise="flip")
    found, expected = (bs.loo(bs.sample(each, random_seed=0), each).elpd for each in (model, summed))
    assert found == pytest.approx(expected, rel=0.05)


@pytest.mark.slow
def test_the_bayes_factor_of_a_probit_that_shares_its_indicators_adds_up():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(40, 1))
    y, z = (X[:, 0] ^ (rng.random(40) < 0.25) for _ in range(2))
    with pm.Model() as model:
        gamma = bs.Subset("gamma", expected_size=2, max_size=1, shape=1)
        bs.MultinomialProbit("y", X, gamma, observed=y)
        bs.NoisyBoolean("z", X, gamma, observed=z)
    both = bs.bayes_factor(bs.sample(model, random_seed=0), model, var_name="y")
    apart = [
        bs.bayes_factor(bs.sample(each, random_seed=0))
        for each in (bs.probit_model(X, y), bs.boolean_model(X, z))
    ]
    assert min(each.log for each in apart) > 1  # so a likelihood counted twice, or not at all, would show
    assert both.log == pytest.approx(sum(each.log for each in apart), abs=0.1)
