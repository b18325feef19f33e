"""Potentials, hyperpriors and shared indicators for the probit and the network.

Each is checked against the plain model's own posterior, reweighted; other tests hold that to exact answers.
"""

from math import inf

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import reference
from scipy.special import betaln

import bayesieve as bs

X, Y = reference.small_problem(rows=30, count=4)
GENES = X + np.random.default_rng(1).normal(size=X.shape)


def probit(indicators):
    bs.MultinomialProbit("y", GENES, indicators, observed=Y)


def series(indicators):
    bs.BooleanNetwork("y", indicators, series=np.zeros(30), noise="cell", observed=X[:, :3])


def rows(indicators):
    bs.BooleanNetwork("y", indicators, noise="flip", observed=np.c_[X[:, :2], Y])


MODELS = {"probit": (probit, (4,)), "series": (series, (3, 3)), "rows": (rows, (3, 3))}


def flat_draws(model, precision=0.01):
    trace = bs.sample(model, precision=precision, exact=False, random_seed=0, cores=1)
    draws = trace["posterior"]["gamma"].values
    return draws.reshape(-1, draws[0, 0].size)


def assert_reweighted(found, plain, log_weight):
    """Both sides have Monte Carlo error, so compare their batch means."""
    weights = np.exp(log_weight - log_weight.max())
    expected = weights @ plain / weights.sum()
    parts = np.array_split((plain - expected) * weights[:, None] / weights.mean(), 50)
    variance = sum(
        np.var([part.mean(axis=0) for part in each], axis=0) for each in (parts, np.array_split(found, 50))
    )
    error = np.sqrt(variance / 49 + 1e-7)
    assert np.max(np.abs(found.mean(axis=0) - expected) / error) < 4.5
    assert np.max(np.abs(plain.mean(axis=0) - expected) / error) > 9  # or the test could not fail


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    likelihood, shape = MODELS[request.param]
    with pm.Model() as model:
        likelihood(pm.Bernoulli("gamma", 0.6, shape=shape))
    return likelihood, shape, flat_draws(model)


def test_a_potential_with_a_hard_constraint_is_honoured(case):
    likelihood, shape, plain = case
    with pm.Model() as model:
        gamma = pm.Bernoulli("gamma", 0.6, shape=shape)
        flat = gamma.ravel()
        pm.Potential("belief", 2.0 * flat[1] * flat[2] + pt.switch(flat[1] | flat[3], 0, -inf))
        likelihood(gamma)
    log_weight = 2.0 * plain[:, 1] * plain[:, 2] + np.where(plain[:, 1] | plain[:, 3], 0, -inf)
    assert_reweighted(flat_draws(model), plain, log_weight)


@pytest.mark.slow
def test_a_hyperprior_is_honoured(case):
    likelihood, shape, plain = case
    with pm.Model() as model:
        likelihood(pm.Bernoulli("gamma", pm.Beta("rate", 2, 5), shape=shape))
    on, off = plain.sum(axis=1), (1 - plain).sum(axis=1)
    assert_reweighted(
        flat_draws(model, 0.02), plain, betaln(2 + on, 5 + off) - on * np.log(0.6) - off * np.log(0.4)
    )


@pytest.mark.slow
def test_a_probit_and_a_boolean_likelihood_share_their_indicators():
    other_X, other_y = reference.small_problem(rows=30, count=4, seed=2)
    with pm.Model() as model:
        probit(gamma := pm.Bernoulli("gamma", 0.6, shape=4))
        plain = flat_draws(model)
        bs.NoisyBoolean("rule", other_X, gamma, alpha=0.9, observed=other_y)
    states, which = np.unique(plain, axis=0, return_inverse=True)
    scores = np.array([reference.boolean_score(other_X, other_y)(np.flatnonzero(state)) for state in states])
    assert_reweighted(flat_draws(model), plain, scores[which])


@pytest.mark.slow
def test_two_probits_share_their_indicators():
    with pm.Model() as model:
        probit(gamma := pm.Bernoulli("gamma", 0.5, shape=4))
        plain = flat_draws(model)
        bs.MultinomialProbit("again", GENES, gamma, observed=Y)
    _, which, counts = np.unique(plain, axis=0, return_inverse=True, return_counts=True)
    squared = counts[which] @ plain / counts[which].sum()  # the same likelihood twice, under a flat prior
    assert reference.errors_off(flat_draws(model), squared) < 4.5 * 3  # squaring doubles the error of `plain`
