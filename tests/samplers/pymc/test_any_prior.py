"""Every kind of prior against enumeration, the `prior` column included."""

from math import inf, log

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
import reference
from scipy import stats
from scipy.special import betaln, expit, logsumexp

import bayesieve as bs

X, Y = reference.small_problem()
SCORE, SUBSET = reference.boolean_score(X, Y), reference.subset_prior(6)
EACH = np.array([0.1, 0.6, 0.3, 0.5, 0.9, 0.2])
FEATURE = np.array([1.0, 1, 0, 0, -1, -1])
QUANTILES = (np.arange(400) + 0.5) / 400
COORDS = {"predictor": range(6)}


def independent(members, probability):
    return np.log(np.where(np.isin(range(6), members), probability, 1 - probability)).sum(axis=-1)


def with_potential(term):
    gamma = bs.Subset("gamma", max_size=6, dims="predictor")
    pm.Potential("belief", term(gamma))
    return gamma


def custom():
    def logp(value, bonus):
        return -((value.sum() - 2.0) ** 2) + (bonus * value).sum()

    return pm.CustomDist("gamma", np.eye(6)[3], logp=logp, signature="(p)->(p)", dtype="int64")


def random_size(members):
    means = stats.gamma(2).ppf(QUANTILES)
    ratios = np.log(means / (1 + means))[:, None] * np.arange(7)
    by_size = logsumexp(ratios - logsumexp(ratios, axis=1, keepdims=True), axis=0)
    return by_size[len(members)] + SUBSET(members) - len(members) * log(2 / 3)


def random_weights(members):
    weights = np.exp(stats.norm.ppf(QUANTILES)[:, None] * FEATURE + FEATURE)
    rivals = [other for other in reference.subsets(6, 3) if len(other) == len(members)]
    if not rivals:
        return -inf
    share = weights[:, members].prod(axis=1) / sum(weights[:, other].prod(axis=1) for other in rivals)
    return len(members) * log(2 / 3) + log(share.mean())


FIXED = {
    "one probability": (lambda: pm.Bernoulli("gamma", 0.7, dims="predictor"), lambda s: independent(s, 0.7)),
    "one each": (lambda: pm.Bernoulli("gamma", EACH, dims="predictor"), lambda s: independent(s, EACH)),
    "pymc.dims": (lambda: pmd.Bernoulli("gamma", 0.2, dims="predictor"), lambda s: independent(s, 0.2)),
    "field and constraints": (
        lambda: with_potential(
            lambda g: 1.2 * pt.eq(g[1:], g[:-1]).sum() + pt.switch(pt.eq(g[2], g[3]) & (g.sum() > 0), 0, -inf)
        ),
        lambda s: (
            SUBSET(s)
            + 1.2 * sum((j in s) == (j + 1 in s) for j in range(5))
            + (0 if s and (2 in s) == (3 in s) else -inf)
        ),
    ),
    "custom distribution": (custom, lambda s: -((len(s) - 2) ** 2) + (3 in s)),
}
RANDOM = {
    "beta": (
        lambda: pm.Bernoulli("gamma", pm.Beta("rate", 2, 5), dims="predictor"),
        lambda s: betaln(2 + len(s), 11 - len(s)),
    ),
    "logistic regression": (
        lambda: pm.Bernoulli("gamma", logit_p=pm.Normal("slope", 1) * FEATURE - 1, dims="predictor"),
        lambda s: logsumexp(independent(s, expit(stats.norm(1).ppf(QUANTILES)[:, None] * FEATURE - 1))),
    ),
    "expected size": (lambda: bs.Subset("gamma", pm.Gamma("size", 2, 1), 6, dims="predictor"), random_size),
    "weights": (
        lambda: bs.Subset("gamma", 2, 3, pt.exp(pm.Normal("slope", 1) * FEATURE), dims="predictor"),
        random_weights,
    ),
    "random Potential": (
        lambda: with_potential(lambda g: pm.Normal("reward", 1) * g[2] * g[3]),
        lambda s: SUBSET(s) + 1.5 * (2 in s and 3 in s),
    ),
}


def model_with(prior, alpha=lambda gamma: 0.9):
    with pm.Model(coords=COORDS) as model:
        gamma = prior()
        bs.NoisyBoolean("y", X, gamma, alpha=alpha(gamma), observed=Y)
    return model


def assert_matches(trace, log_prior, score=SCORE, precision=0.02):
    expected = reference.inclusion(6, 6, lambda members: log_prior(members) + score(members))
    assert reference.trace_errors_off(trace, expected) < 4.5
    found = bs.inclusion(trace, "gamma").sort_index()["prior"]
    np.testing.assert_allclose(found, reference.inclusion(6, 6, log_prior), atol=4 * precision)


@pytest.mark.parametrize(("prior", "log_prior"), FIXED.values(), ids=FIXED)
def test_a_fixed_prior_is_honoured_by_the_chains_and_by_enumeration(prior, log_prior):
    model = model_with(prior)
    assert_matches(bs.sample(model, exact=False, precision=0.01, random_seed=0), log_prior, precision=0.01)
    found = bs.inclusion(bs.exact(model)).sort_index()
    np.testing.assert_allclose(
        found["probability"], reference.inclusion(6, 6, lambda s: log_prior(s) + SCORE(s))
    )
    np.testing.assert_allclose(found["prior"], reference.inclusion(6, 6, log_prior))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "beta")) for name in RANDOM]
)
def test_a_hyperprior_is_sampled_in_the_same_run(name):
    prior, log_prior = RANDOM[name]
    by_nuts = {"target_accept": 0.8} if name == "beta" else {}  # or it would be integrated out
    assert_matches(bs.sample(model_with(prior), random_seed=0, cores=1, **by_nuts), log_prior)


@pytest.mark.slow
def test_alpha_may_be_random():
    model = model_with(
        lambda: bs.Subset("gamma", max_size=6, dims="predictor"), lambda _: pm.Gamma("alpha", 2, 4)
    )
    score = reference.boolean_score(X, Y, stats.gamma(2, scale=1 / 4).ppf(QUANTILES[2::5]))
    assert_matches(bs.sample(model, random_seed=0, cores=1), SUBSET, score)


@pytest.mark.slow
def test_alpha_may_depend_on_the_indicators():
    model = model_with(
        lambda: bs.Subset("gamma", max_size=6, dims="predictor"), lambda gamma: 0.1 + gamma.sum()
    )
    expected = reference.inclusion(
        6, 6, lambda s: SUBSET(s) + reference.boolean_score(X, Y, [0.1 + len(s)])(s)
    )
    found = bs.inclusion(bs.exact(model)).sort_index()
    np.testing.assert_allclose(found["probability"], expected, rtol=1e-5)
    np.testing.assert_allclose(found["prior"], reference.inclusion(6, 6, SUBSET), atol=0.04)


def test_two_likelihoods_share_one_indicator_vector():
    other_X, other_y = reference.small_problem(rows=25, seed=1)
    with model_with(lambda: bs.Subset("gamma", max_size=6, dims="predictor")) as model:
        bs.NoisyBoolean("other", other_X, model["gamma"], alpha=0.9, observed=other_y)
    other = reference.boolean_score(other_X, other_y)
    assert_matches(bs.sample(model, exact=False, random_seed=0), SUBSET, lambda s: SCORE(s) + other(s))


@pytest.mark.parametrize(("count", "reward"), [(40, 8.0), (1000, 16.0)])
def test_a_reward_for_a_pair_that_the_data_would_never_propose_is_found(count, reward):
    rng = np.random.default_rng(0)
    noise, y = rng.integers(2, size=(60, count)), rng.integers(2, size=60)
    with bs.boolean_model(noise, y, max_size=2) as model:
        pm.Potential("pair", reward * bs.pick(model["gamma"], [7, 31]).prod())
    plain = bs.exact(bs.boolean_model(noise, y, max_size=2))
    score, prior = reference.boolean_score(noise, y, (0.03, 0.1, 0.3, 0.9)), reference.subset_prior(count)
    share = np.exp(
        score((7, 31)) + prior((7, 31)) - score(()) - plain["posterior"].attrs["gamma_log_evidence"]
    )
    extra = share * np.expm1(reward)
    expected = (bs.inclusion(plain).sort_index()["probability"].to_numpy()[[7, 31]] + extra) / (1 + extra)
    drawn = bs.sample(model, exact=False, random_seed=0)["posterior"]["gamma"].values[:, :, [7, 31]]
    assert share < 1e-3
    assert expected.min() > 0.05
    assert reference.errors_off(drawn.reshape(-1, 2), expected) < 4.5


def test_a_start_is_found_when_the_empty_set_is_forbidden_and_refused_when_all_are():
    rng = np.random.default_rng(0)
    with bs.boolean_model(rng.integers(2, size=(60, 500)), rng.integers(2, size=60), max_size=5) as model:
        needed = pm.Data("needed", 3)
        pm.Potential("all", pt.switch(bs.pick(model["gamma"], [5, 77, 400]).sum() >= needed, 0, -inf))
        pm.Potential("few", pt.switch(model["gamma"].sum() <= 4, 0, -inf))
        drawn = bs.sample(random_seed=0)["posterior"]["gamma"].values
        assert drawn[:, :, [5, 77, 400]].all()
        assert drawn.sum(axis=2).max() == 4
        needed.set_value(4)
        with pytest.raises(bs.InputError, match="Found no choice"):
            bs.sample()


def test_plain_sampling_never_reports_a_prior_that_leaves_out_a_potential():
    model = model_with(FIXED["field and constraints"][0])
    trace = pm.sample(50, model=model, chains=1, quiet=True, compute_convergence_checks=False)
    assert bs.inclusion(trace)["prior"].isna().all()


@pytest.mark.parametrize("moves", ["default", "published"])
def test_a_flat_target_gives_no_periodic_chain(moves):
    with pm.Model():
        bs.ThresholdSubset("gamma", k0=2, shape=2)
        drawn = bs.sample(exact=False, moves=moves, chains=1, random_seed=0)["posterior"]["gamma"].values[
            0, ::2
        ]
    assert reference.errors_off(np.eye(4)[drawn @ [2, 1]], np.full(4, 0.25)) < 4.5
