"""A hyperparameter of the size is integrated out, or left to NUTS."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import reference
from scipy import integrate, stats
from scipy.special import betaln, comb, expit

import bayesieve as bs
from bayesieve.samplers.pymc.blocks import find_blocks
from bayesieve.samplers.pymc.hyperprior import integrated

X, Y = reference.small_problem()
SCORE, WEIGHTS = reference.boolean_score(X, Y), np.array([1, 3, 0.5, 1, 2, 1])


def origin_of(model):
    return integrated(model, find_blocks(model)[0])


def model_with(prior, X=X, **settings):
    with pm.Model() as model:
        bs.NoisyBoolean("y", X, prior(), alpha=0.9, observed=Y, **settings)
    return model


def geometric(members, mean):
    free = [each for each in members if each != 4]
    if 4 not in members or len(free) > 3:
        return 0.0
    rivals = [other for other in reference.subsets(6, 3) if len(other) == len(free) and 4 not in other]
    by_size = (mean / (1 + mean)) ** np.arange(4)
    share = WEIGHTS[free].prod() / sum(WEIGHTS[list(other)].prod() for other in rivals)
    return by_size[len(free)] / by_size.sum() * share


def threshold(members, strength):
    by_size = np.exp(strength * np.minimum(0, 1 - np.arange(7)))
    return by_size[len(members)] / (by_size @ comb(6, np.arange(7)))


def independent(members, rate):
    return rate ** len(members) * (1 - rate) ** (6 - len(members))


CASES = {
    "rate": (lambda: pm.Bernoulli("gamma", pm.Beta("h", 2, 5), shape=6), stats.beta(2, 5), independent),
    "log odds": (
        lambda: pm.Bernoulli("gamma", logit_p=pm.Normal("h", 1, 2) - 2, shape=6),
        stats.norm(1, 2),
        lambda members, h: independent(members, expit(h - 2)),
    ),
    "expected size": (
        lambda: bs.Subset("gamma", pm.Gamma("h", 2, 1), 3, WEIGHTS, forced=[4], shape=6),
        stats.gamma(2),
        geometric,
    ),
    "strength": (
        lambda: bs.ThresholdSubset("gamma", 1, 6, pm.Uniform("h", 0.5, 4), shape=6),
        stats.uniform(0.5, 3.5),
        threshold,
    ),
}


@pytest.mark.parametrize(("prior", "hyperprior", "given"), CASES.values(), ids=CASES)
def test_the_indicators_and_the_hyperparameter_follow_the_joint_posterior(prior, hyperprior, given):
    sets, limits = list(reference.subsets(6, 6)), hyperprior.ppf([1e-13, 1 - 1e-13])
    values, weights = np.polynomial.legendre.leggauss(150)
    values = limits.mean() + values * np.ptp(limits) / 2
    joint = (
        np.array([[given(members, h) for h in values] for members in sets]) * weights * hyperprior.pdf(values)
    )
    holds = np.array([np.isin(range(6), members) for members in sets])
    posterior = joint * np.exp([[SCORE(members) - SCORE(())] for members in sets])
    posterior /= posterior.sum()
    model = model_with(prior)
    found = bs.inclusion(bs.exact(model)).sort_index()
    np.testing.assert_allclose(found["probability"], posterior.sum(axis=1) @ holds, atol=1e-8)
    np.testing.assert_allclose(found["prior"], joint.sum(axis=1) @ holds / joint.sum(), atol=1e-8)
    trace = bs.sample(model, exact=False, random_seed=0)
    assert set(trace["posterior"].data_vars) == {"gamma", "h"} and bs.check(trace)
    assert reference.trace_errors_off(trace, posterior.sum(axis=1) @ holds) < 4.5
    h, gamma = trace["posterior"]["h"].values.ravel(), trace["posterior"]["gamma"].values.reshape(-1, 6)
    batches = (h * gamma.sum(axis=1)).reshape(40, -1).mean(axis=1)
    assert abs(batches.mean() - holds.sum(axis=1) @ posterior @ values) < 4.5 * stats.sem(batches)


@pytest.mark.parametrize(("count", "first", "second"), [(6, 1, 1), (50, 0.6, 0.8), (3000, 1, 500)])
def test_a_beta_rate_gives_the_closed_forms_at_every_size(count, first, second):
    wide = np.random.default_rng(0).integers(2, size=(len(Y), count))
    origin = origin_of(
        model_with(lambda: pm.Bernoulli("gamma", pm.Beta("h", first, second), shape=count), wide)
    )
    prior, sizes, shares = origin.prior({}), np.arange(count + 1), np.linspace(0.001, 0.999, 50)
    expected = betaln(first + sizes, second + count - sizes)
    np.testing.assert_allclose(
        prior.log_size + sizes * prior.log_weight[0], expected - expected[0], atol=1e-6
    )
    np.testing.assert_allclose(prior.inclusion(), first / (first + second), rtol=1e-6)
    for size in (0, 2, count // 2, count):
        rates = origin.grid.density_at(origin.grid.quantiles(size, shares)).value
        np.testing.assert_allclose(
            stats.beta(first + size, second + count - size).cdf(rates), shares, atol=1e-5
        )


@pytest.mark.filterwarnings("ignore::bayesieve.DataWarning")
def test_potentials_deterministics_and_constant_columns_keep_their_meaning():
    constant = np.column_stack([np.asarray(X)[:, :5], np.zeros(len(Y), int)])
    with model_with(CASES["rate"][0], constant) as model:
        pm.Potential("pair", 2.0 * model["gamma"][2] * model["gamma"][3])
        pm.Deterministic("expected", 6 * model["h"])
    trace = bs.exact(model, random_seed=0)

    def log_prior(members):
        mass = integrate.quad(lambda rate: independent(members, rate) * stats.beta(2, 5).pdf(rate), 0, 1)[0]
        return np.log(mass) + 2.0 * (2 in members and 3 in members) if 5 not in members else -np.inf

    found = bs.inclusion(trace).sort_index()
    np.testing.assert_allclose(
        found["probability"], reference.inclusion(6, 6, lambda s: log_prior(s) + SCORE(s))
    )
    np.testing.assert_allclose(found["prior"], reference.inclusion(6, 6, log_prior))
    np.testing.assert_allclose(trace["posterior"]["expected"], 6 * trace["posterior"]["h"])
    with pytest.raises(bs.InputError, match="model"):  # the trace alone doesn't hold this prior
        bs.bayes_factor(trace)


def with_term(term):
    rate = pm.Beta("h", 2, 5)
    term(rate)
    return pm.Bernoulli("gamma", rate, shape=6)


def spiked():
    return pm.NormalMixture("h", w=[0.9, 0.1], mu=[0, 3.00037], sigma=[1, 1e-6])


LEFT_TO_NUTS = {
    "a Potential on it": lambda: with_term(lambda rate: pm.Potential("more", 3 * rate)),
    "other data on it": lambda: with_term(lambda rate: pm.Binomial("seen", 10, rate, observed=4)),
    "a second variable": lambda: with_term(lambda rate: pm.Normal("other")),
    "unequal rates": lambda: pm.Bernoulli("gamma", pm.Beta("h", 2, 5) * WEIGHTS / 3, shape=6),
    "weights": lambda: bs.Subset("gamma", weights=pt.exp(pm.Normal("h") * WEIGHTS), shape=6),
    "an improper prior": lambda: pm.Bernoulli("gamma", logit_p=pm.Flat("h"), shape=6),
    "mass out of range": lambda: bs.Subset("gamma", pm.Normal("h", 2, 2), shape=6),
    "mass out of reach": lambda: pm.Bernoulli("gamma", pm.Beta("h", 0.05, 1), shape=6),
    "a spike": lambda: pm.Bernoulli("gamma", logit_p=spiked(), shape=6),
    "a jump": lambda: pm.Bernoulli("gamma", 0.1 + 0.5 * (pm.Normal("h") > 0.3), shape=6),
    "whole numbers": lambda: bs.Subset("gamma", 1 + pm.Poisson("h", 2), shape=6),
}


@pytest.mark.parametrize("prior", LEFT_TO_NUTS.values(), ids=LEFT_TO_NUTS)
def test_what_the_grid_would_get_wrong_is_left_to_pymc(prior):
    assert origin_of(model_with(prior)) is None


def test_the_rate_of_a_networks_edges_is_left_to_pymc():
    with pm.Model() as model:
        bs.BooleanNetwork("y", pm.Bernoulli("edges", pm.Beta("h", 2, 5), shape=(6, 6)), observed=X)
    assert origin_of(model) is None


def test_a_hyperparameter_that_the_likelihood_reads_too_is_left_to_pymc():
    with pm.Model() as model:
        rate = pm.Beta("h", 2, 5)
        bs.NoisyBoolean("y", X, pm.Bernoulli("gamma", rate, shape=6), alpha=rate, observed=Y)
    assert origin_of(model) is None
