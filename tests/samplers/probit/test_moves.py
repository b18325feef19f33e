"""Each probit move alone, against enumeration."""

from functools import cache

import numpy as np
import pytest
from reference import as_indicators, errors_off, subsets
from scipy import stats
from scipy.special import logsumexp, ndtr, softmax

import bayesieve as bs
from bayesieve.models.core.distribution import distribution_of
from bayesieve.models.priors.prior_distribution import fixed_prior
from bayesieve.samplers.chain import Target
from bayesieve.samplers.probit.candidates import new_candidates
from bayesieve.samplers.probit.cycle import Plan
from bayesieve.samplers.probit.evidence import log_marginals
from bayesieve.samplers.probit.sampler import ProbitSampler

ROWS, VARIABLES = 14, 11
MOVES = {
    "given the utilities": Plan(given=6, summed=0, tries=1, chance=0.0),
    "summed out": Plan(given=0, summed=4, tries=2, chance=1.0),
    "published": None,
}
MODELS = ["two classes", "three classes", "as published"]


@cache
def problem(kind):
    """With a covariate, a forced variable, weights, and a copy that makes some subsets singular."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, VARIABLES))
    X[:, 3] = 2 * X[:, 0]
    y = rng.normal(1.5 * X[:, : 2 if kind == "two classes" else 3]).argmax(axis=1)
    if kind == "as published":
        model = bs.papers.zhou2004(X[:, :5], y, expected_size=2)
    else:
        weights, age = np.linspace(1, 3, VARIABLES), rng.normal(size=(ROWS, 1))
        model = bs.probit_model(X, y, max_size=2, weights=weights, forced=[5], covariates=age, c=5)
    return model, Target.of(distribution_of(model["y"]).family, fixed_prior(model["gamma"]))


@cache
def exact(kind):
    (family,), prior, _ = problem(kind)[1]
    count = len(prior.log_weight)
    states = as_indicators(subsets(count, len(prior.log_size) - 1 + len(prior.forced)), count)
    states = states[[prior.log_probability(state) > -np.inf for state in states]]
    scores = log_marginals(family, states, np.random.default_rng(1), pools=400)
    return softmax(scores + [prior.log_probability(state) for state in states]) @ states


def chain_of(kind, move):
    """A chain that makes one kind of move, from short and very uneven lists."""
    target = problem(kind)[1]
    sampler = ProbitSampler(target, "default" if MOVES[move] else "published")
    chain = sampler.chain(target, np.random.default_rng(2), target.prior.start(), 1)
    chain.candidates = new_candidates(chain.listed, 2.0 ** np.arange(len(chain.listed)), 8, 2.5)
    chain.plan = MOVES[move]
    return chain


def plain_marginal(family, members, draws=60_000):
    """log p(y | subset) and its error, as the mean likelihood of draws from the prior."""
    rng, y, classes = np.random.default_rng(3), family.observed[:, None], len(family.predicted)
    ones = np.ones((ROWS, int(family.intercept)))
    design = np.hstack([ones, family.covariates.values, family.X.values[:, members]])
    prior = stats.multivariate_normal(cov=family.c * np.linalg.inv(design.T @ design))
    means = prior.rvs((draws, classes), random_state=rng).reshape(draws, classes, -1) @ design.T
    means[:, -1] *= family.symmetric
    gaps = np.take_along_axis(means, y.T[None], axis=1) - means
    nodes, weights = np.polynomial.hermite_e.hermegauss(8)
    wins = sum(
        weight * ndtr(gaps + node).prod(axis=1) / ndtr(node)
        for node, weight in zip(nodes, weights, strict=True)
    )
    likelihoods = (wins / weights.sum()).prod(axis=1)
    return np.log(likelihoods.mean()), stats.sem(likelihoods) / likelihoods.mean()


@pytest.mark.parametrize("kind", MODELS)
def test_marginal_likelihood_matches_plain_monte_carlo(kind):
    (family,) = problem(kind)[1].families
    states = as_indicators([(0,), (0, 3)], len(family.names))
    found, (expected, error) = (
        log_marginals(family, states, np.random.default_rng(0), 2000),
        plain_marginal(family, [0]),
    )
    assert abs(found[0] - expected) < 4.5 * error < 0.5
    assert found[1] == -np.inf


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("kind", MODELS)
def test_each_move_alone_samples_the_posterior(kind, move):
    assert errors_off(chain_of(kind, move).draw(15_000).indicators, exact(kind)) < 4.5


@pytest.mark.parametrize("move", ["given the utilities", "summed out"])
def test_the_test_fails_without_the_chance_of_being_offered(move):
    chain = chain_of("two classes", move)
    chain.candidates.log_shares[:] = 0
    assert errors_off(chain.draw(15_000).indicators, exact("two classes")) > 8


def test_a_wrong_guide_costs_speed_but_not_exactness():
    chain = chain_of("two classes", "summed out")
    chain.state.laplace.odds.loses[:] *= 0.4
    assert errors_off(chain.draw(30_000).indicators, exact("two classes")) < 4.5


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("kind", MODELS[1:])
def test_utilities_go_with_their_indicators(kind, move):
    """Given the indicators and the classes, a utility vector's length is free of both: chi-squared."""
    (family,), draws = problem(kind)[1].families, chain_of(kind, move).draw(300, thin=30)
    squares = []
    for indicators, utility in zip(draws.indicators, draws.latent["utility"], strict=True):
        assert (utility.argmax(axis=1) == family.observed).all()
        basis = np.linalg.qr(
            family.design.matrix(family.X.values, family.covariates.values, np.flatnonzero(indicators))
        )[0]
        squares.append(
            (utility**2).sum() - family.shrinkage * ((basis.T @ utility * family.modelled) ** 2).sum()
        )
    assert stats.kstest(squares, stats.chi2(3 * ROWS).cdf).pvalue > 1e-4


@pytest.mark.parametrize("kind", MODELS[1:])
def test_compiled_log_posterior_is_the_models_logp(kind):
    logp, draws = (
        problem(kind)[0].compile_logp(mode="FAST_COMPILE"),
        chain_of(kind, "summed out").draw(20, thin=5),
    )
    points = zip(draws.indicators, draws.latent["utility"], strict=True)
    declared = [logp({"gamma": gamma, "y_utility": utility}) for gamma, utility in points]
    assert len(np.unique(draws.indicators, axis=0)) > 3
    assert np.ptp(declared - draws.log_posterior) < 1e-8


@pytest.mark.parametrize("move", ["given the utilities", "published"])
def test_the_factors_do_not_drift_between_draws(move):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 1)) + 1e-4 * rng.normal(size=(ROWS, 8))
    model = bs.probit_model(X, np.arange(ROWS) % 2, c=0.5, expected_size=20)
    target = Target.of(distribution_of(model["y"]).family, fixed_prior(model["gamma"]))
    sampler = ProbitSampler(target, "default" if MOVES[move] else "published")
    chain = sampler.chain(target, rng, target.prior.start(), 0)
    sizes = chain.draw(4, thin=5000).indicators.sum(axis=1)
    basis, size = chain.state.basis, chain.state.basis.size[0]
    assert sizes.max() > 1
    np.testing.assert_allclose(basis.q[:size] @ basis.q[:size].T, np.eye(size), atol=1e-10)
    product = np.tril(basis.r[:size, :size]) @ basis.q[:size]
    np.testing.assert_allclose(product[1:], chain.state.columns[basis.members[1:size]], atol=1e-12)


def test_probabilities_of_all_outcomes_sum_to_one():
    (family,) = problem("as published")[1].families
    family, rng = family.take(np.arange(3)), np.random.default_rng(0)
    outcomes = np.indices((3, 3, 3)).reshape(3, -1).T
    found = [log_marginals(family.with_observed(y), as_indicators([(1,)], 5), rng, 200) for y in outcomes]
    assert logsumexp(found) == pytest.approx(0, abs=0.02)
