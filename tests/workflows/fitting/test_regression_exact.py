"""Whole fits of every outcome against enumeration with quadrature."""

import numpy as np
import pymc as pm
import pytest
import regression_reference as plain
from reference import subset_prior, trace_errors_off
from scipy import optimize, special, stats

import bayesieve as bs

PRIOR = subset_prior(plain.VARIABLES)


def model_of(*kinds, random_offset=False, **settings):
    with pm.Model() as model:
        gamma = bs.Subset("gamma", 2, plain.LARGEST, shape=plain.VARIABLES)
        for name, case in zip("yz", map(plain.problem, kinds), strict=False):
            offset = pm.Normal("u") * case.groups if random_offset else None
            family = plain.family_name(case.kind)
            bs.Regression(
                name, case.X, gamma, family, offset=offset, observed=case.y, **case.more, **settings
            )
    return model


def assert_mean(draws, expected):
    """Within 4.5 errors, with a fiftieth of a standard deviation for that of the quadrature."""
    error = stats.sem(np.reshape(draws, (40, -1)).mean(axis=1))
    assert abs(np.mean(draws) - expected) < 4.5 * np.hypot(error, 0.005 * np.std(draws))


def exact_log_bayes_factor(table):
    weights = np.array([PRIOR(members) for members in table.index[1:]])
    marginals = table["log_marginal"].to_numpy()
    return special.logsumexp(marginals[1:] + weights) - special.logsumexp(weights) - marginals[0]


@pytest.mark.parametrize("kind", plain.KINDS)
def test_each_outcome_with_a_learned_scale(kind):
    trace, table = bs.sample(model_of(kind), draws=2500, random_seed=0), plain.enumerated(kind)
    inclusion, means = plain.posterior(table, PRIOR)
    stored, effects = trace["posterior"]["y_parameters"].values, bs.effects(trace, range(4))["posterior"]
    assert trace_errors_off(trace, inclusion) < 4.5
    assert_mean(np.log(effects["c"].values), means["log_c"])
    if "classes" not in kind:
        assert_mean(stored[..., 1], means["own"])
    slopes = effects["coefficient"].values
    slopes = {
        "two classes": lambda: -np.sqrt(2) * slopes,
        "three classes": lambda: slopes[..., 0] - slopes[..., 2],
    }.get(kind, lambda: slopes)()
    for variable in range(plain.VARIABLES):
        assert_mean(slopes[:, :, variable], means[variable])
    found = bs.bayes_factor(trace)
    assert found.log == pytest.approx(exact_log_bayes_factor(table), abs=4.5 * np.hypot(found.mcse, 0.01))


@pytest.mark.slow
@pytest.mark.parametrize("kind", plain.KINDS[:-1])
def test_each_outcome_with_a_random_offset(kind):
    model, table = model_of(kind, random_offset=True), plain.enumerated(kind, None, True)
    trace, (inclusion, means) = bs.sample(model, draws=1000, random_seed=0), plain.posterior(table, PRIOR)
    assert trace_errors_off(trace, inclusion) < 4.5
    assert_mean(trace["posterior"]["u"].values, means["offset"])
    assert bs.inclusion(trace)["prior"].notna().all()
    found = bs.bayes_factor(trace, model)
    assert found.log == pytest.approx(exact_log_bayes_factor(table), abs=4.5 * np.hypot(found.mcse, 0.01))


@pytest.mark.slow
def test_outcomes_of_different_kinds_share_their_indicators():
    model = model_of("survival", "three classes")
    table = plain.enumerated("survival") + plain.enumerated("three classes")
    trace = bs.sample(model, draws=2500, random_seed=0)
    assert trace_errors_off(trace, plain.posterior(table, PRIOR)[0]) < 4.5
    assert list(bs.predict(trace, plain.problem("survival").X, var_name="y")) == ["risk", "low", "high"]
    found = bs.bayes_factor(trace, model)
    assert found.log == pytest.approx(exact_log_bayes_factor(table), abs=4.5 * np.hypot(found.mcse, 0.01))


@pytest.mark.parametrize("kind", plain.KINDS)
def test_the_declared_logp_is_the_plain_density(kind):
    case, model = plain.problem(kind), model_of(kind)
    logp = model.compile_logp([model["y_parameters"], model["y"]], mode="FAST_COMPILE")
    posterior = bs.sample(model, draws=30, tune=50, chains=1, random_seed=0)["posterior"]
    equations, first = 1 + (kind == "three classes"), 1 + len(plain.own_prior(case))
    for gamma, stored in zip(
        posterior["gamma"].values[0, ::3], posterior["y_parameters"].values[0, ::3], strict=True
    ):
        members = np.flatnonzero(gamma).tolist()
        point = stored[: first + equations * (1 + len(members))].copy()
        slopes = point[first + equations :].reshape(-1, equations)
        point[first : first + equations] += case.X[:, members].mean(axis=0) @ slopes
        with np.errstate(all="ignore"):
            (expected,) = plain.log_joint(case, members, point[None])
        assert logp({"gamma": gamma, "y_parameters": stored}) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("step", [1e-9, 0.1])
def test_with_many_rows_log_hazard_ratios_match_efrons_partial_likelihood(step):
    rng = np.random.default_rng(0)
    X, end = rng.normal([0, 5], [1, 3], (1500, 2)), rng.exponential(3, 1500)
    time = step * np.round(rng.weibull(1.5, 1500) * np.exp(-X @ [0.6, -0.1] / 1.5) / step)
    time, event = np.minimum(time, end), time <= end
    tied = (time[event, None] == time) & event
    gone = np.tril(tied[:, event], -1).sum(axis=1) / tied.sum(axis=1)
    at_risk = (time[event, None] <= time) - gone[:, None] * tied

    def loss(slopes):
        return np.log(at_risk @ np.exp(X @ slopes)).sum() - (X[event] @ slopes).sum()

    best = optimize.minimize(loss, np.zeros(2))
    trace = bs.sample(bs.regression_model(X, time, event=event, forced=[0, 1]), random_seed=0)
    found, errors = bs.coefficients(trace).loc[[0, 1]], np.sqrt(best.hess_inv.diagonal())
    assert (np.abs(found["mean"] - best.x) < errors / 2).all()
    np.testing.assert_allclose(found["sd"], errors, rtol=0.2)


def test_the_one_carrier_of_a_mutation_who_died_at_time_zero_proves_nothing():
    rng = np.random.default_rng(0)
    time = np.append(0, np.ceil(rng.exponential(10, 99)))
    trace = bs.sample(bs.regression_model(np.eye(100, 60), time, event=np.ones(100)), random_seed=0)
    assert bs.check(trace)
    assert bs.inclusion(trace)["probability"].max() < 0.5
    assert bs.bayes_factor(trace).log < 1
