from itertools import product
from math import comb

import fits
import networkx as nx
import numpy as np
import pymc as pm
import pytest
import reference
from scipy.special import betaln, logsumexp
from scipy.stats import multivariate_normal

import bayesieve as bs
from bayesieve.workflows.evidence.bayes_factor import BayesFactor
from bayesieve.workflows.evidence.bridge import Points, log_total


def by_enumeration(states, log_prior, log_likelihood):
    """The log Bayes factor of all states but the first against the first."""
    priors, scores = (np.array([each(state) for state in states[1:]]) for each in (log_prior, log_likelihood))
    return logsumexp(priors + scores) - logsumexp(priors) - log_likelihood(states[0])


def assert_agrees(found, exact, most_error=0.1):
    assert found.mcse < most_error
    assert abs(found.log - exact) < 4.5 * found.mcse + 1e-6


def parity(rows=120, count=7):
    X = np.random.default_rng(0).integers(2, size=(rows, count))
    return X, X[:, :3].sum(axis=1) % 2


def noise():
    return reference.small_problem()[0], np.random.default_rng(1).integers(2, size=40)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("data", [noise, reference.small_problem, parity])
def test_it_matches_enumeration_from_no_evidence_to_a_log_factor_above_50(data, exact):
    X, y = data()
    trace = bs.sample(bs.boolean_model(X, y, alpha=0.9, max_size=4), exact=exact, random_seed=0)
    count = X.shape[1]
    expected = by_enumeration(
        reference.subsets(count, 4), reference.subset_prior(count), reference.boolean_score(X, y)
    )
    assert_agrees(bs.bayes_factor(trace), expected, 1e-9 if exact else 0.1)
    assert data is not parity or (expected > 50 and trace["sample_stats"]["gamma_size"].min() > 0)


def test_forced_variables_stay_in_the_empty_model():
    X, y = reference.small_problem()
    trace = bs.sample(bs.boolean_model(X, y, alpha=0.9, max_size=3, forced=[5]), exact=False, random_seed=0)
    score = reference.boolean_score(X, y)
    expected = by_enumeration(reference.subsets(5, 3), reference.subset_prior(5), lambda s: score((*s, 5)))
    assert_agrees(bs.bayes_factor(trace), expected)


def test_a_potential_counts_even_one_that_rules_out_the_empty_model():
    X, y = parity()
    with pm.Model() as model:
        gamma = bs.Subset("gamma", max_size=4, shape=7)
        pm.Potential("belief", pm.math.switch(gamma.sum() > 0, 8.0 * gamma[5] * gamma[6], -np.inf))
        bs.NoisyBoolean("y", X, gamma, alpha=0.9, observed=y)
    trace, prior = bs.sample(model, exact=False, random_seed=0), reference.subset_prior(7)
    with pytest.raises(bs.InputError, match="model="):
        bs.bayes_factor(trace)
    expected = by_enumeration(
        reference.subsets(7, 4), lambda s: prior(s) + 8 * ({5, 6} <= set(s)), reference.boolean_score(X, y)
    )
    assert_agrees(bs.bayes_factor(trace, model), expected)


@pytest.mark.slow
def test_a_hyperprior_and_a_random_alpha_are_summed_out():
    X, y = parity(count=5)
    with pm.Model() as model:
        gamma = pm.Bernoulli("gamma", pm.Beta("share", 1, 4), shape=5)
        bs.NoisyBoolean("y", X, gamma, alpha=pm.Uniform("alpha", 0.2, 2), observed=y)
    score = reference.boolean_score(X, y, alphas=0.2 + 1.8 * (np.arange(200) + 0.5) / 200)
    expected = by_enumeration(reference.subsets(5, 5), lambda s: betaln(1 + len(s), 9 - len(s)), score)
    assert expected > 50
    assert_agrees(bs.bayes_factor(bs.sample(model, cores=1, random_seed=0), model), expected)


def test_a_probit_matches_orthant_probabilities():
    X, y = fits.measurements(rows=9, count=2)
    signs = np.where(y == "tumour", 1, -1)

    def score(members):
        design = np.column_stack([np.ones(9), X.to_numpy()[:, list(members)]])
        covariance = (np.eye(9) + 9 * design @ np.linalg.pinv(design)) * np.outer(signs, signs)
        return np.log(
            multivariate_normal(cov=covariance, seed=0, abseps=1e-8, maxpts=100_000).cdf(np.zeros(9))
        )

    expected = by_enumeration(reference.subsets(2, 2), reference.subset_prior(2, 4.0), score)
    assert_agrees(bs.bayes_factor(bs.sample(bs.probit_model(X, y, c=9), random_seed=0)), expected)


@pytest.mark.parametrize(
    ("kind", "exact"), [("series", True), ("series", False), ("dag", False), ("weighted", False)]
)
def test_a_network_matches_enumeration(kind, exact):
    data, series = fits.time_series() if kind == "series" else (fits.independent_rows(), None)
    follows = np.flatnonzero(np.diff(series) == 0) if kind == "series" else np.arange(30)
    before, after = data.to_numpy()[follows], data.to_numpy()[follows + (kind == "series")]
    weights = np.ones((3, 3)) + 4 * (kind == "weighted") * np.eye(3, k=1)
    graphs = [np.reshape(bits, (3, 3)) == 1 for bits in product([0, 1], repeat=9)]
    graphs = [
        edges for edges in graphs if kind == "series" or nx.is_directed_acyclic_graph(nx.DiGraph(edges))
    ]

    def log_prior(edges):
        counted, offered = edges & ~np.eye(3, dtype=bool), weights * (1 - np.eye(3))
        sums = [
            [1, own.sum(), own[own > 0].prod()][size]
            for own, size in zip(offered.T, counted.sum(axis=0), strict=True)
        ]
        return np.log(2 / 3 * weights[counted]).sum() - np.log(sums).sum()

    def score(edges):
        return sum(
            reference.table_score(before[:, edges[:, node]], after[:, node], 0.9, 2) for node in range(3)
        )

    trace = bs.sample(
        bs.network_model(data, series, weights=weights, offsets=False), exact=exact, random_seed=0
    )
    linked = np.array([(edges & ~np.eye(3, dtype=bool)).any() for edges in graphs])
    priors, scores = (np.array([each(edges) for edges in graphs]) for each in (log_prior, score))
    links, none = (logsumexp((priors + scores)[own]) - logsumexp(priors[own]) for own in (linked, ~linked))
    assert_agrees(bs.bayes_factor(trace), links - none)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("noise", ["flip", "cell"])
def test_autocorrelation_is_no_evidence_of_links(noise, exact):
    data = (np.random.default_rng(0).random((200, 5)) < 0.1).cumsum(axis=0) % 2
    trace = bs.sample(bs.network_model(data, np.zeros(200), noise=noise), exact=exact, random_seed=0)
    assert bs.bayes_factor(trace).log < 0


def test_a_network_of_pooled_cuts_is_judged_at_the_central_cut():
    data, series = fits.time_series()
    data = data + np.random.default_rng(0).normal(0, 0.3, data.shape)
    pooled, central = (
        bs.infer_network(data, series, noise="cell", cuts=cuts, random_seed=0) for cuts in (4, 1)
    )
    assert bs.bayes_factor(pooled).log == pytest.approx(bs.bayes_factor(central).log)
    assert bs.loo(pooled, max_refits=2, random_seed=0).refitted.all()


def test_the_stated_error_is_honest_where_no_state_is_drawn_twice():
    """Five of 300 indicators, each set with weight 1."""

    def log_weight(points):
        return np.where(points.indicators.sum(axis=1) == 5, 0.0, -np.inf)

    errors = []
    for rng in np.random.default_rng(0).spawn(20):
        draws = rng.permuted(np.tile(np.arange(300) < 5, (1, 1000, 1)), axis=2)
        found = log_total(Points.of(draws), log_weight, 500, rng)
        errors.append((found.log - np.log(comb(300, 5))) / found.mcse)
    assert 0.5 < np.sqrt(np.mean(np.square(errors))) < 1.6


def test_the_verdict_allows_for_the_error():
    assert BayesFactor(6.0, 0.1).verdict == "very strong evidence that something matters"
    assert BayesFactor(-1.5, 0.1).verdict == "positive evidence that nothing matters"
    assert BayesFactor(6.0, 3.0).verdict == "no clear evidence either way"
    assert "10^434.3" in str(BayesFactor(1000.0, 0.0))


def test_with_forced_variables_it_is_nothing_beyond_those_that_matters():
    X = np.tile(np.indices((2,) * 4).reshape(4, -1).T, (10, 1))
    found = bs.bayes_factor(bs.exact(bs.boolean_model(X, X[:, 0] ^ X[:, 1], forced=[0, 1], alpha=1.0)))
    assert found.verdict.endswith("evidence that nothing beyond the forced variables matters")


def test_a_prior_that_allows_nothing_else_is_explained():
    with pytest.raises(bs.InputError, match="empty model alone"):
        bs.bayes_factor(bs.exact(bs.boolean_model(*fits.table(), max_size=0)))


def test_a_bound_is_worded_as_one():
    assert BayesFactor(np.log(19.3), 0.0, 1).verdict == "at least positive evidence that something matters"
    assert BayesFactor(-3.5, 0.0, -1).verdict == "at least strong evidence that nothing matters"
    assert BayesFactor(9.0, 0.0, 1).verdict == "very strong evidence that something matters"
    assert all("bound" in BayesFactor(log, 0.0, 1).verdict for log in (0.5, -5.0))


@pytest.mark.parametrize("family", ["normal", "count"])
def test_the_bound_of_a_sum_with_one_possible_term_is_the_factor_of_its_regression(family):
    X = (np.arange(100) % 2)[:, None]
    y = np.random.default_rng(0).poisson(3 + 12 * X[:, 0])
    whole, bounded = (
        bs.bayes_factor(bs.sample(build(X, y, family=family), precision=0.1, random_seed=0))
        for build in (bs.regression_model, bs.rule_sum_model)
    )
    assert bounded.bound == 1 and whole.log > 40
    # Sums that repeat the term are singular, and hold 1.5% of the prior. Three errors were taken off.
    assert whole.log - 0.5 < bounded.log < whole.log


@pytest.mark.slow
def test_a_sums_bound_follows_a_potential_by_the_prior_of_its_variables():
    X, found = np.random.default_rng(0).integers(2, size=(120, 3)), []
    y = np.random.default_rng(1).normal(4 * (X[:, 0] & X[:, 1]))
    for bonus in (0.0, -4.0):
        with bs.rule_sum_model(X, y) as model:
            pm.Potential("doubt", bonus * model["gamma"][0] * model["gamma"][1])
        found.append(bs.bayes_factor(bs.sample(model, precision=0.1, random_seed=0), model).log)
    states, prior = reference.subsets(3, 3)[1:], reference.subset_prior(3, 4.0)
    totals = [logsumexp([prior(s) + bonus * ({0, 1} <= set(s)) for s in states]) for bonus in (0.0, -4.0)]
    assert found[0] > 50
    assert found[1] - found[0] == pytest.approx(-4 - totals[1] + totals[0], abs=0.3)


@pytest.mark.slow
def test_a_potential_does_not_loosen_the_bound_beside_groups():
    X = np.random.default_rng(0).normal(size=(60, 3))
    with bs.regression_model(
        X, np.random.default_rng(1).normal(3 * X[:, 0]), groups=np.arange(60) % 5
    ) as model:
        pm.Potential("belief", 1.0 * model["gamma"][0] * model["gamma"][1])
    found = bs.bayes_factor(bs.sample(model, precision=0.1, random_seed=0), model)
    assert found.bound == 1 and found.log > np.log(1e4)
