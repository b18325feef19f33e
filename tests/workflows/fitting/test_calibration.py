"""Simulation-based calibration: over data drawn from the prior, what is given probability q is true a share q
of the time. The data are simulated here in plain NumPy, from the models' definitions."""

from functools import partial
from itertools import product

import networkx as nx
import numpy as np
import pytest
from scipy.stats import chisquare

import bayesieve as bs
from bayesieve.models.outcomes.continuous import Normal, Student
from bayesieve.models.outcomes.counts import Counts
from bayesieve.models.outcomes.ordered import Ordered
from bayesieve.models.outcomes.survival import Survival

pytestmark = pytest.mark.filterwarnings("ignore:Not converged")

ALPHAS = (0.03, 0.1, 0.3, 0.9)
BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.01)


def draw_subset(candidates, mean, largest, rng):
    by_size = (mean / (1 + mean)) ** np.arange(largest + 1)
    return rng.permutation(candidates)[: rng.choice(largest + 1, p=by_size / by_size.sum())]


def cell_of(states):
    return states @ 2 ** np.arange(states.shape[-1])


def boolean(rng, mean):
    X, members = rng.integers(2, size=(40, 12)), draw_subset(12, mean, 4, rng)
    alpha = rng.choice(ALPHAS)
    y = rng.random(40) < rng.beta(alpha, alpha, 2 ** len(members))[cell_of(X[:, members])]
    return np.isin(range(12), members), y[:, None], lambda: bs.boolean_model(X, y, max_size=4)


def probit(rng, mean, classes=2):
    X, members = rng.normal(size=(25, 8)) + rng.normal(size=(25, 1)), draw_subset(8, mean, 4, rng)
    design = np.column_stack([np.ones(25), X[:, members]])
    slopes = rng.multivariate_normal(np.zeros(len(design.T)), 25 * np.linalg.inv(design.T @ design), classes)
    y = rng.normal(design @ slopes.T).argmax(axis=1)
    seen = y[:, None] == np.arange(classes)
    return np.isin(range(8), members), seen, lambda: bs.probit_model(X, y, expected_size=2, max_size=4, c=25)


def three_classes(rng, mean):
    return probit(rng, mean, 3)


def regression(rng, mean, family):
    """With a learned c. What an outcome would learn from its values is fixed here, so that it is a prior."""
    X, members = rng.normal(size=(25, 8)) + rng.normal(size=(25, 1)), draw_subset(8, mean, 4, rng)
    basis = np.linalg.qr(np.column_stack([np.ones(25), X[:, members]]))[0][:, 1:]
    eta = basis @ rng.normal(0, 5 * np.exp(0.75 * rng.normal()), len(members))
    level = 0 if family in ("normal", "student") else rng.normal(0, 10)
    if family == "normal":
        outcome = Normal(y := rng.normal(eta))
    elif family == "student":
        y = np.exp(rng.normal(0, 3)) * (eta + rng.standard_t(1 + 6 * np.exp(rng.normal()), 25))
        outcome = Student(y, 0.0, 1.0)
    elif family == "ordinal":
        y = np.digitize(rng.normal(level + eta), np.exp(rng.normal()) * np.array([-0.5, 0.5]))
        outcome, y = Ordered(y, [0, 1, 2]), y[:, None] == np.arange(3)
    elif family == "count":
        dispersion, rate = np.exp(rng.normal(0, 2.5)), np.exp(np.minimum(level + eta, 20))
        shape, steps = 3 / max(dispersion - 1, 1e-6), np.clip(1 / dispersion, 1, 16)
        y = np.floor(rng.poisson(steps * rng.gamma(shape, rate / shape)) / steps + rng.random(25))
        outcome, y = Counts(y.astype(int), 3.0, 1.0), y * (y.max() < 1e4)
    else:
        early, late = np.exp(level + eta + rng.normal(0, np.hypot(0.75, 4)) * np.array([[-0.25], [0.25]]))
        needed = rng.exponential(size=25)
        y = np.minimum(np.where(needed < early, needed / early, 1 + (needed - early) / late), 3)
        outcome = Survival(y, (y < 3) * 1.0, np.zeros(25), [0.0, 2.0], [1.0], 1.0)
    return (
        np.isin(range(8), members),
        y.reshape(25, -1),
        lambda: bs.regression_model(X, outcome, expected_size=2, max_size=4),
    )


def draw_edges(mean, rng, nodes=4):
    edges = np.zeros((nodes, nodes), bool)
    for target in range(nodes):
        edges[draw_subset(np.delete(range(nodes), target), mean, 2, rng), target] = True
    return edges


def series(rng, mean):
    """Cell noise, with self-loops at even odds."""
    edges = draw_edges(mean, rng) | np.diag(rng.random(4) < 0.5)
    rates, data = [rng.beta(0.9, 0.9, 2 ** own.sum()) for own in edges.T], rng.integers(2, size=(3, 10, 4))
    for time, node in product(range(1, 10), range(4)):
        data[:, time, node] = rng.random(3) < rates[node][cell_of(data[:, time - 1, edges[:, node]])]
    data = data.reshape(30, 4)
    return edges, data, lambda: bs.network_model(data, np.arange(30) // 10, max_parents=2, offsets=False)


def dag(rng, mean):
    """Flip noise, with rules that depend on all their parents."""
    while not nx.is_directed_acyclic_graph(graph := nx.DiGraph(edges := draw_edges(mean, rng))):
        pass
    data, flip_rate = np.zeros((30, 4), int), rng.beta(1, 9)
    for node in nx.topological_sort(graph):
        if not (count := edges[:, node].sum()):
            data[:, node] = rng.random(30) < rng.random()
            continue
        rule = np.zeros([2] * count)
        while not all(np.diff(rule, axis=axis).any() for axis in range(count)):
            rule = rng.integers(2, size=[2] * count)
        data[:, node] = rule.ravel()[cell_of(data[:, edges[:, node]])] ^ (rng.random(30) < flip_rate)
    return edges, data, lambda: bs.network_model(data, noise="flip", max_parents=2)


def simulate_and_fit(problem, count, mean=2.0):
    """The truths and probabilities ``[data set, indicator]``, and where each true size ranks in its fit."""
    rng, truths, probabilities, ranks = np.random.default_rng(0), [], [], []
    while len(truths) < count:
        truth, outcomes, build = problem(rng, mean)
        if (outcomes.min(axis=0) == outcomes.max(axis=0)).any():
            continue  # a choice by the data alone leaves calibration as it is
        trace = bs.sample(build(), exact=False, chains=2, draws=200, precision=0.1, random_seed=rng)
        draws = trace["posterior"]["gamma" if truth.ndim == 1 else "edges"].values.reshape(-1, truth.size)
        truths.append(truth.ravel())
        probabilities.append(draws.mean(axis=0))
        sizes = draws.sum(axis=1)
        ranks.append(np.mean(sizes < truth.sum()) + rng.random() * np.mean(sizes == truth.sum()))
    return np.array(truths), np.array(probabilities), np.array(ranks)


def errors_off(truths, probabilities):
    """The worst bin's surplus of truths, in standard errors. Data sets are independent; indicators aren't."""
    inside = np.digitize(probabilities, BINS)[..., None] == np.arange(1, len(BINS))
    surplus = ((truths - probabilities)[..., None] * inside).sum(axis=1)
    if_independent = ((probabilities * (1 - probabilities))[..., None] * inside).sum(axis=(0, 1))
    return np.max(
        np.abs(surplus.sum(axis=0)) / np.sqrt(np.maximum((surplus**2).sum(axis=0), if_independent) + 1)
    )


PROBLEMS = {each.__name__: each for each in (boolean, probit, three_classes, series, dag)}
PROBLEMS |= {
    family: partial(regression, family=family)
    for family in ("normal", "student", "ordinal", "count", "survival")
}


@pytest.mark.slow
@pytest.mark.parametrize("problem", PROBLEMS)
def test_probabilities_are_calibrated_over_data_from_the_prior(problem):
    truths, probabilities, ranks = simulate_and_fit(PROBLEMS[problem], 120)
    uniform = chisquare(np.histogram(ranks, 5, (0, 1))[0]).pvalue
    assert errors_off(truths, probabilities) < 4
    assert uniform > 1e-3
    prior_error = ((truths - truths.mean(axis=0)) ** 2).mean()
    assert ((truths - probabilities) ** 2).mean() < prior_error  # the prior alone is calibrated too


@pytest.mark.slow
@pytest.mark.parametrize("problem", [boolean, probit, series])
def test_data_from_another_prior_fail_calibration(problem):
    assert errors_off(*simulate_and_fit(problem, 400, mean=0.5)[:2]) > 4
