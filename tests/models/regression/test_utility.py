import numpy as np
import pandas as pd
import pymc as pm
import pytest
from reference import errors_off
from scipy import stats

import bayesieve as bs
from bayesieve.models.core.distribution import distribution_of

RNG = np.random.default_rng(0)
X = RNG.normal(size=(14, 4)) * [1, 10, 0.1, 1] + [0, 50, 0, 3]
UTILITY = RNG.normal(size=(14, 3)) + X[:, :1] * [1, 0, -1]
Y, AGE = UTILITY.argmax(axis=1), RNG.normal(size=(14, 1))
CHOSEN, C = np.array([1, 1, 0, 0], np.int8), 7.0
VARIANTS = pytest.mark.parametrize("published", [False, True])


def build(published, X=X, c=C, y=Y):
    with pm.Model() as model:
        c = pm.LogNormal("c", default_transform=None) if c is None else c
        gamma = bs.Subset("gamma", shape=X.shape[1])
        bs.MultinomialProbit(
            "y",
            X,
            gamma,
            c,
            AGE,
            intercept=not published,
            symmetric=not published,
            utilities=True,
            observed=y,
        )
    return model


def family_of(model):
    return distribution_of(model["y"]).family.given({"utility": UTILITY})


def covariances(published, new=X[:0], c=C):
    """Of each class's utilities, over the training rows and then new ones, from the raw design."""
    rows = np.vstack([X, new])
    design = np.column_stack([np.ones(len(rows)), np.resize(AGE, len(rows)), rows[:, :2]])[
        :, int(published) :
    ]
    prior = c * design @ np.linalg.inv(design[:14].T @ design[:14]) @ design.T
    return [np.eye(len(rows)) + prior * (not published or code < 2) for code in range(3)]


def plain_logp(published, c=C):
    parts = zip(covariances(published, c=c), UTILITY.T, strict=True)
    return sum(stats.multivariate_normal(cov=covariance).logpdf(values) for covariance, values in parts)


def plain_classes(covariances, known, row, draws=40_000):
    """Draws of one row's class given the utilities of the known rows, as indicators."""
    rng, utilities = np.random.default_rng(1), []
    for covariance, values in zip(covariances, UTILITY.T, strict=True):
        weights = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, row])
        variance = covariance[row, row] - weights @ covariance[known, row]
        utilities.append(rng.normal(weights @ values[known], np.sqrt(variance), draws))
    return np.eye(3)[np.argmax(utilities, axis=0)]


def logp_of(model):
    function = model.compile_logp([model["y_utility"], model["y"]], mode="FAST_COMPILE")
    return lambda gamma, utility=UTILITY: function({"gamma": np.array(gamma, np.int8), "y_utility": utility})


@VARIANTS
def test_logp_is_the_gaussian_density_of_utilities_that_give_the_classes(published):
    logp = logp_of(build(published))
    assert logp(CHOSEN) == pytest.approx(plain_logp(published))
    assert logp(CHOSEN, -UTILITY) == -np.inf


def test_a_singular_subset_has_no_probability():
    logp = logp_of(build(False, np.column_stack([X, X[:, 0] - 2 * X[:, 1] + 1])))
    assert logp([1, 1, 0, 0, 1]) == -np.inf
    assert logp([1, 0, 0, 0, 1]) == pytest.approx(plain_logp(False))


def test_logp_has_the_right_slope_in_c():
    model = build(False, c=None)
    slope = model.compile_dlogp([model["c"]], mode="FAST_COMPILE")(
        {"c": C, "gamma": CHOSEN, "y_utility": UTILITY}
    )
    ends = [plain_logp(False, c) + stats.lognorm(1).logpdf(c) for c in (C - 1e-4, C + 1e-4)]
    assert slope[0] == pytest.approx((ends[1] - ends[0]) / 2e-4, rel=1e-5)


@VARIANTS
def test_prior_utilities_have_the_declared_covariance(published):
    family, rng = family_of(build(published)), np.random.default_rng(2)
    draws = np.array(
        [family.latent_distribution("utility").sample(rng, indicators=CHOSEN) for _ in range(1000)]
    )
    for code, covariance in enumerate(covariances(published)):
        squares = (draws[..., code] @ np.linalg.inv(covariance) * draws[..., code]).sum(axis=1)
        assert stats.kstest(squares, stats.chi2(14).cdf).pvalue > 1e-4


@VARIANTS
def test_predict_is_the_gaussian_conditional_of_a_new_row(published):
    new = np.array([[2.0, 30.0, 0.0, 0.0]])
    family = family_of(build(published))
    found = family.predict(CHOSEN, family.new_rows(new, AGE[:1]))[0]
    assert errors_off(plain_classes(covariances(published, new), np.arange(14), 14), found) < 4.5


@VARIANTS
def test_pointwise_is_each_class_given_the_other_rows_utilities(published):
    found = np.exp(family_of(build(published)).pointwise(CHOSEN))
    for row in range(4):
        drawn = plain_classes(covariances(published), np.delete(np.arange(14), row), row)
        assert errors_off(drawn[:, Y[row]], found[row]) < 4.5


@VARIANTS
def test_fitted_simulation_agrees_with_predict(published):
    family, rng = family_of(build(published)), np.random.default_rng(3)
    drawn = np.eye(3)[[family.simulate(CHOSEN, X, rng, fitted=True) for _ in range(1500)]]
    assert errors_off(drawn, family.predict(CHOSEN, family.new_rows(X, AGE))) < 4.5


def test_prior_classes_are_those_of_the_prior_utilities():
    with pm.Model():
        bs.MultinomialProbit("y", X, bs.Subset("gamma", shape=4), classes=3, utilities=True)
        prior = pm.sample_prior_predictive(5, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"})["prior"]
    np.testing.assert_array_equal(prior["y"], prior["y_utility"].values.argmax(axis=-1))


def test_take_learns_nothing_from_the_rows_left_out():
    rng = np.random.default_rng(4)
    wide, y, rows = rng.normal(size=(30, 40)), np.arange(30) % 2, np.arange(20)
    wide[rng.random(wide.shape) < 0.1] = np.nan
    part = distribution_of(bs.probit_model(wide, y, preselect=5)["y"]).family.take(rows)
    fresh = distribution_of(bs.probit_model(wide[rows], y[rows], preselect=5)["y"]).family
    assert part.scale == 20 and part.candidates.sum() == 5
    np.testing.assert_array_equal(part.candidates, fresh.candidates)
    np.testing.assert_allclose(part.design.predictors.dense, fresh.design.predictors.dense, atol=1e-12)


def test_unusable_columns_are_named():
    table = pd.DataFrame({"gene": X[:, 0], "flat": 0.1, "months": 12 * AGE[:, 0], "age": AGE[:, 0]})
    with pytest.warns(bs.DataWarning) as caught:
        bs.probit_model(table, Y, covariates=["age"])
    assert ["'flat'" in str(caught[0].message), "'months'" in str(caught[1].message)] == [True, True]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"c": 0}, "c must be a positive"),
        ({"c": 1e12}, "c must be at most"),
        ({"preselect": 0.5}, "how many variables"),
        ({"min_t": -1}, "min_t must be"),
        ({"forced": [0, 4]}, "linearly dependent"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(bs.InputError, match=message):
        bs.probit_model(np.column_stack([X, 2 * X[:, 0]]), Y, **settings)
