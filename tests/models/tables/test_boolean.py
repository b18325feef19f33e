from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import reference

import bayesieve as bs
from bayesieve.models.core.distribution import distribution_of


def messy_model():
    rng = np.random.default_rng(3)
    X = np.where(rng.random((30, 4)) < 0.1, np.nan, rng.integers([2, 3, 2, 4], size=(30, 4)))
    y, batch = rng.integers(3, size=30), rng.integers(2, size=(30, 1))
    return bs.boolean_model(X, y, covariates=batch), X, y, batch


def probabilities(X, y, **settings):
    return bs.inclusion(bs.exact(bs.boolean_model(X, y, **settings)))["probability"]


@pytest.fixture
def table():
    rows = np.array(list(product((0, 1), repeat=3)) * 8)
    X = pd.DataFrame(rows, columns=list("abc"))
    return X, X["a"] & X["b"]


def test_the_compiled_score_the_logp_and_the_plain_score_agree():
    model, X, y, batch = messy_model()
    logp = model.compile_logp([model["y"]], mode="FAST_COMPILE")
    scorer, plain = (
        distribution_of(model["y"]).family.scorer(),
        reference.boolean_score(X, y, (0.03, 0.1, 0.3, 0.9), batch),
    )
    for members in reference.subsets(4, 4):
        assert scorer(members) == pytest.approx(plain(members))
        assert logp({"gamma": reference.as_indicators([members], 4)[0]}) == pytest.approx(plain(members))


def test_pointwise_terms_are_the_conditionals_of_the_joint():
    model, X, y, batch = messy_model()
    pointwise = distribution_of(model["y"]).family.pointwise(np.array([1, 1, 0, 0]))
    for row in range(30):
        outcomes = [np.where(np.arange(30) == row, label, y) for label in range(3)]
        joint = np.exp(
            [reference.boolean_score(X, each, (0.03, 0.1, 0.3, 0.9), batch)((0, 1)) for each in outcomes]
        )
        assert pointwise[row] == pytest.approx(np.log(joint[y[row]] / joint.sum()))


def test_forward_draws_follow_the_likelihood_with_missing_inputs():
    X = np.array([[0], [0], [1], [np.nan]])
    family, rng = (
        distribution_of(bs.boolean_model(X, [0, 1, 0, 1], alpha=[0.1, 2])["y"]).family,
        np.random.default_rng(0),
    )
    outcomes = np.array(list(product((0, 1), repeat=4)))
    expected = np.exp([reference.boolean_score(X, y, (0.1, 2), classes=2)((0,)) for y in outcomes])
    drawn = np.array([family.simulate(np.ones(1), None, rng, False) for _ in range(3000)])
    assert expected.sum() == pytest.approx(1)
    assert reference.errors_off((drawn[:, None] == outcomes).all(axis=2), expected) < 4.5


@pytest.mark.parametrize("labels", [(0, 2), (-1, 1), ("tumour", "normal")])
def test_the_coding_of_the_labels_changes_nothing(table, labels):
    X, y = table
    pd.testing.assert_series_equal(probabilities(X, y.map(dict(enumerate(labels)))), probabilities(X, y))


def test_a_constant_column_is_named_and_changes_no_other_probability(table):
    X, y = table
    with pytest.warns(bs.DataWarning, match="'zero'"):
        found = probabilities(X.assign(zero=0), y)
    assert found["zero"] == 0
    pd.testing.assert_series_equal(found.drop("zero"), probabilities(X, y))


def test_copies_and_negations_share_their_probability(table):
    X, y = table
    found = probabilities(X.assign(a2=X["a"], na=1 - X["a"]), y)
    assert found["a"] == pytest.approx(found["a2"]) == pytest.approx(found["na"])


def test_gaps_that_depend_on_the_outcome_select_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(1600, 5)).astype(float), np.arange(1600) % 2
    X[rng.random(1600) < np.where(y, 0.15, 0.01), 0] = np.nan
    assert probabilities(X, y)[0] < 0.1


def test_columns_follow_the_order_of_the_indicators(table):
    X, y = table
    with pm.Model(coords={"predictor": list("cba")}) as model:
        bs.NoisyBoolean("y", X, bs.Subset("gamma", dims="predictor"), observed=y)
    found = bs.inclusion(bs.exact(model))["probability"]
    pd.testing.assert_series_equal(found.sort_index(), probabilities(X, y).sort_index())


def test_observe_and_do_work_on_the_distribution(table):
    X, y = table
    with pm.Model(coords={"predictor": list("abc")}) as model:
        bs.NoisyBoolean("y", X, bs.Subset("gamma", dims="predictor"), alpha=1e-9)
    found = bs.inclusion(bs.exact(pm.observe(model, {"y": y.to_numpy()})))["probability"]
    pd.testing.assert_series_equal(found, probabilities(X, y, alpha=1e-9))
    drawn = pm.draw(pm.do(model, {"gamma": np.array([0, 0, 1], np.int8)})["y"], 20, mode="FAST_COMPILE")
    assert all(pd.Series(draw).groupby(X["c"]).nunique().max() == 1 for draw in drawn)


def test_fitting_after_the_data_changed_is_refused(table):
    model = bs.boolean_model(*table)
    pm.set_data({"y_X": 1.0 - table[0].to_numpy()}, model=model)
    with pytest.raises(bs.InputError, match="changed after"):
        bs.sample(model)


@pytest.mark.parametrize("first_label", [0, 1])
def test_fitting_after_the_outcome_changed_is_refused(table, first_label):
    X, y = table[0], table[1].to_numpy() + first_label
    with pm.Model():
        bs.NoisyBoolean("y", X, bs.Subset("gamma", shape=3), observed=pm.Data("labels", y))
        assert bs.check(bs.sample())
        pm.set_data({"labels": y[::-1]})
        with pytest.raises(bs.InputError, match="changed after"):
            bs.sample()


def test_indicators_of_the_wrong_length_are_refused(table):
    with pm.Model(), pytest.raises(bs.InputError, match="for 2 variables, but the table has 3"):
        bs.NoisyBoolean("y", table[0], bs.Subset("gamma", shape=2), observed=table[1])


def test_noise_in_many_even_classes_is_no_evidence_for_large_sets():
    def log_bayes_factor(seed, alpha):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(2, size=(200, 14)), rng.integers(6, size=200)
        return bs.bayes_factor(bs.exact(bs.boolean_model(X, y, alpha=alpha))).log

    by_default, small_alphas_alone = (
        np.median([log_bayes_factor(seed, alpha) for seed in range(7)])
        for alpha in (None, (0.03, 0.1, 0.3, 0.9))
    )
    assert by_default < np.log(3) < small_alphas_alone
