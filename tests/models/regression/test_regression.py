"""What analysts bring to a regression, and the answer that each must get."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayesieve as bs
from bayesieve.models.regression.arguments import regression_rows

QUICK = {"precision": 0.05, "random_seed": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def table(rng, rows=100):
    return pd.DataFrame(rng.normal(size=(rows, 5))).add_prefix("g")


def test_a_marker_of_age_at_entry_is_no_risk_factor_where_age_is_the_time(rng):
    found = []
    for _ in range(3):
        age = rng.uniform(40, 85, 500)
        X = table(rng, 500).assign(marker=rng.normal(age / 10, 0.2))
        death = np.log(np.exp(0.1 * age) + rng.exponential(5000, 500)) / 0.1
        model = bs.regression_model(X, np.minimum(death, age + 5), event=death <= age + 5, entry=age)
        found.append(bs.inclusion(bs.sample(model, **QUICK))["probability"]["marker"])
    assert np.median(found) < 0.7


def test_a_very_tight_fit_has_the_same_evidence_under_student_errors(rng):
    X = table(rng)
    y = rng.normal(300 * X["g1"])
    normal, student = (
        bs.bayes_factor(bs.sample(bs.regression_model(X, y, family=family), **QUICK)).log
        for family in ("normal", "student")
    )
    assert student == pytest.approx(normal, rel=0.05)


def test_rounded_measurements_far_from_zero_keep_their_signal(rng):
    X = table(rng)
    trace = bs.sample(bs.regression_model(X, rng.normal(2000 + 1.5 * X["g1"], 1.5).round()), **QUICK)
    assert bs.inclusion(trace)["probability"]["g1"] > 0.99


@pytest.mark.parametrize(
    ("distribution", "offset", "family"),
    [
        (stats.poisson(3), None, "count"),
        (stats.nbinom(1, 1 / 500), None, "count"),  # far from zero, with a long tail
        (stats.rv_discrete(values=(range(0, 1500, 15), [0.307] + [0.007] * 99)), None, "normal"),  # debts
        (stats.nbinom(0.2, 0.01), None, "count"),  # as many zeros, which the rest press against
        (stats.poisson(200), 0.0, "count"),
        (stats.poisson(200), None, "normal"),
        (stats.randint(18, 90), None, "normal"),  # ages
        (stats.betabinom(100, 3, 2), None, "normal"),  # marks
        (stats.betabinom(300, 2, 3, loc=25), None, "normal"),  # scores that vary by half of their mean
        (stats.rv_discrete(values=([*range(990, 1010), 1200], [0.0495] * 20 + [0.01])), None, "normal"),
    ],
)
def test_whole_numbers_are_counts_if_they_press_against_zero_or_have_a_long_tail(
    rng, distribution, offset, family
):
    y = distribution.ppf((np.arange(100) + 0.5) / 100)
    assert regression_rows(table(rng), y, None, None, offset)[1].kind == family


@pytest.mark.parametrize("family", ["count", "student"])
def test_an_outcome_given_by_observe_makes_the_same_model(rng, family):
    X, models = table(rng).to_numpy(), []
    y = rng.poisson(1000 * np.exp(0.1 * X[:, 1]))
    for observed in (y, None):
        with pm.Model() as model:
            bs.Regression("y", X, bs.Subset("gamma", shape=5), family, observed=observed)
        models.append(model if observed is y else pm.observe(model, {"y": y}))
    built, observed = (bs.sample(model, **QUICK) for model in models)
    np.testing.assert_allclose(*(each["posterior"]["y_parameters"] for each in (built, observed)))
    point = {name: draws.values[0, -1] for name, draws in built["posterior"].items()}
    logps = [model.compile_logp(mode="FAST_COMPILE")(point) for model in models]
    assert logps[0] == pytest.approx(logps[1])


def test_survival_times_can_not_be_given_by_observe(rng):
    with pm.Model() as model:
        bs.Regression("y", table(rng).to_numpy(), bs.Subset("gamma", shape=5), "survival")
    with pytest.raises(bs.InputError, match="as `observed`"):
        bs.sample(pm.observe(model, {"y": rng.exponential(size=100)}))


def test_coefficients_are_never_given_to_other_variables_after_do(rng):
    X = table(rng)
    model = bs.regression_model(X, rng.normal(2 * X["g3"]))
    changed, options = pm.do(model, {"gamma": np.int8([1, 0, 0, 1, 0])}), {"progressbar": False}
    with pytest.raises(bs.InputError, match="Sample the changed model"):
        pm.sample_posterior_predictive(bs.sample(model, **QUICK), changed, **options)
    drawn = pm.sample_posterior_predictive(bs.sample(changed, **QUICK), changed, **options)
    slopes = np.linalg.lstsq(X, drawn["posterior_predictive"]["y"].mean(("chain", "draw")))[0]
    np.testing.assert_allclose(slopes, [0, 0, 0, 2, 0], atol=0.4)


def test_a_name_for_an_offset_and_an_event_among_the_predictors_are_refused(rng):
    X, time = table(rng).assign(died=rng.integers(2, size=100)), rng.exponential(size=100)
    with pytest.raises(bs.InputError, match="not the name"):
        bs.regression_model(X, time, offset="g0")
    with pytest.raises(bs.InputError, match="'died' is among the predictors"):
        bs.regression_model(X, time, event=X["died"])


def test_the_coefficient_of_a_mutation_whose_carriers_are_all_cases_matches_quadrature(rng):
    """Under the g-prior each group's mean is independent."""
    carrier, grid = np.arange(1000) < 20, np.linspace(-60, 60, 120_001)
    y = carrier | (rng.random(1000) < 0.3)

    def mean(cases):
        terms = cases.sum() * special.log_ndtr(grid) + (~cases).sum() * special.log_ndtr(-grid)
        return special.softmax(terms + stats.norm.logpdf(grid, 0, np.sqrt(1000 / len(cases)))) @ grid

    trace = bs.sample(bs.probit_model(table(rng, 1000).assign(mutation=carrier), y, c=1000), random_seed=0)
    found = bs.coefficients(trace)["mean"]["mutation"]
    assert found == pytest.approx(mean(y[carrier]) - mean(y[~carrier]), rel=0.1)
