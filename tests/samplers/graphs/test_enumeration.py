from functools import partial

import numpy as np
import pytest
from network_reference import (
    beta_quadrature,
    cell_score,
    cyclic_edges,
    edge_matrix,
    flip_score,
    node_tables,
    small_data,
    target_of,
)
from reference import errors_off, trace_errors_off
from scipy.special import logsumexp, softmax

import bayesieve as bs
from bayesieve.kernels.parents.flips import SKIPPED_MASS
from bayesieve.models.networks import boolean_scores
from bayesieve.models.networks.node_scores import NodeScores
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.samplers.graphs.target import GraphTarget
from bayesieve.samplers.graphs.window import Survey


@pytest.mark.parametrize(
    ("settings", "nodes", "rows", "gaps"),
    [
        ({"noise": "flip", "max_parents": 3}, 5, 12, 0.1),
        ({"noise": "flip", "max_parents": 2}, 11, 20, 0.0),
        ({"noise": "flip", "max_parents": 2}, 4, 700, 0.01),
        ({"noise": "flip", "max_parents": 2, "offsets": True}, 5, 12, 0.1),
        ({"noise": "cell", "max_parents": 2}, 11, 12, 0.0),
        ({"noise": "cell", "max_parents": 3, "offsets": True}, 5, 25, 0.1),
        ({"noise": "cell", "max_parents": 1}, 4, 700, 0.01),
    ],
)
def test_the_sweep_equals_plain_enumeration(settings, nodes, rows, gaps):
    data, series = small_data(nodes, rows, 3, gaps), np.repeat([0, 1, 2], rows)
    steps, (rates, log_weight) = np.flatnonzero(np.diff(series) == 0), beta_quadrature()
    strata = series[steps] if "offsets" in settings else None
    score = partial(flip_score, rates=rates, series=strata)
    if settings["noise"] == "cell":
        score, log_weight = partial(cell_score, series=strata), 0.0
    tables = node_tables(data[steps], data[steps + 1], score, settings["max_parents"], loops=True)
    expected, trace = (
        cyclic_edges(tables, log_weight),
        bs.exact(bs.network_model(data, series, **{"offsets": False} | settings), random_seed=0),
    )
    np.testing.assert_allclose(edge_matrix(trace), expected, atol=2 * SKIPPED_MASS)
    assert trace_errors_off(trace, expected, "edges") < 4.5
    evidence = logsumexp(log_weight + sum(logsumexp(list(table.values()), axis=0) for table in tables))
    empty = logsumexp(log_weight + sum(table[()] for table in tables))
    assert trace["posterior"].attrs["edges_log_evidence"] == pytest.approx(evidence - empty, abs=2e-3)


@pytest.mark.parametrize("noise", ["flip", "cell"])
@pytest.mark.parametrize("at_once", [1, 300, 1e9])
def test_the_sweep_in_any_number_of_parts_equals_scoring_one_set_at_a_time(noise, at_once, monkeypatch):
    monkeypatch.setattr(boolean_scores, "NANOSECONDS_AT_ONCE", at_once)
    model = bs.network_model(small_data(9, 30, 1, 0.05), np.zeros(30), noise=noise)
    scores, rng = target_of(model).families[0].node_scores(), np.random.default_rng(0)
    prior = SubsetPrior(np.r_[-np.inf, -np.inf, rng.normal(size=7)], -np.arange(5.0), np.array([1]))
    fast = scores.posterior(0, prior, rng, loop_odds=0.5)
    monkeypatch.setattr(type(scores), "of_sets", NodeScores.of_sets)
    plain = NodeScores.posterior(scores, 0, prior, rng, loop_odds=0.5)
    np.testing.assert_allclose(fast.log_total, plain.log_total, atol=2 * SKIPPED_MASS)
    np.testing.assert_allclose(fast.inclusion, plain.inclusion, atol=2 * SKIPPED_MASS)


@pytest.mark.parametrize("noise", ["flip", "cell"])
@pytest.mark.parametrize(
    ("rows", "gaps", "series", "spread"),
    [(150, 0, 1, 1), (150, 0.05, 3, 1), (90, 0, 3, 100), (600, 0, 1, 1), (750, 0, 3, 1), (750, 0.02, 1, 1)],
)
def test_the_sweep_of_sorted_units_equals_scoring_one_set_at_a_time(noise, rows, gaps, series, spread):
    rng = np.random.default_rng(0)
    data = (rng.random((rows, 19)) < rng.uniform(0.1, 0.9, 19)).astype(float)
    data[1:, 0] = (data[:-1, 3] * data[:-1, 17] > 0) ^ (rng.random(rows - 1) < 0.1)
    data[1:, 1] = data[:-1, 18]  # without noise, the product of the cells is at its largest
    data[rng.random(data.shape) < gaps] = np.nan
    model = bs.network_model(data, np.arange(rows) * series // rows, noise=noise, offsets=series > 1)
    scores = target_of(model).families[0].node_scores()
    scores = scores.at(np.arange(4, 15)) if noise == "flip" else scores
    for node in range(3):
        log_weight = np.where(np.arange(19) == node, -np.inf, spread * rng.normal(size=19))
        prior = SubsetPrior(log_weight, -3 * np.arange(4.0), np.empty(0, np.int64))
        fast = scores.posterior(node, prior, rng, loop_odds=0.0)
        plain = NodeScores.posterior(scores, node, prior, rng, loop_odds=0.0)
        tolerance = SKIPPED_MASS if noise == "flip" else 1e-9
        np.testing.assert_allclose(fast.log_total, plain.log_total, rtol=0, atol=tolerance)
        np.testing.assert_allclose(fast.inclusion, plain.inclusion, rtol=0, atol=tolerance)


def test_a_pilot_that_is_off_by_a_point_costs_no_second_sweep(monkeypatch):
    sweeps, sweep = [], Survey.sweep
    monkeypatch.setattr(Survey, "sweep", lambda *given: sweeps.append(1) or sweep(*given))
    data = bs.simulate.network(30, (1, 3), acyclic=False, random_seed=1).simulate(101, 1, 0.1, random_seed=1)
    bs.exact(bs.network_model(data, "series", time="time", noise="flip"))
    assert len(sweeps) == 1


def unequal_noise(rows, inputs, clean, rates, seed, nodes=30):
    """Each node is the XOR of some inputs. The ``clean`` ones flip at the first rate."""
    rng = np.random.default_rng(seed)
    data, parents = rng.integers(2, size=(rows, nodes)), rng.random((nodes, nodes)).argsort()[:, :inputs]
    for row in range(1, rows):
        flips = rng.random(nodes) < np.where(np.arange(nodes) < clean, *rates)
        data[row] = (data[row - 1, parents].sum(axis=1) + flips) % 2
    return bs.network_model(data, np.zeros(rows), noise="flip", max_parents=inputs)


@pytest.mark.parametrize(
    ("rows", "inputs", "clean", "rates"),
    [(100, 1, 1, (0.02, 0.5)), (100, 1, 2, (0.02, 0.4)), (300, 2, 3, (0.1, 0.35)), (300, 2, 6, (0.03, 0.3))],
)
@pytest.mark.parametrize("seed", range(3))
def test_nodes_of_unequal_noise_get_the_posterior_of_all_flip_rates(rows, inputs, clean, rates, seed):
    """The rate then has two peaks, and the pilot can't see the parents of an XOR."""
    model = unequal_noise(rows, inputs, clean, rates, seed)
    whole, rng = GraphTarget.of(target_of(model)), np.random.default_rng(0)
    nodes = whole.posteriors(np.arange(30), 0, rng)
    weights = softmax(whole.scores.log_weight + sum(each.log_total for each in nodes))
    expected = np.column_stack([each.inclusion @ weights for each in nodes])
    np.testing.assert_allclose(edge_matrix(bs.exact(model)), expected, atol=1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesieve.ConvergenceWarning")
@pytest.mark.parametrize(("rows", "rates"), [(300, (0.05, 0.3)), (1000, (0.01, 0.3))])
@pytest.mark.parametrize("seed", range(3))
def test_independent_rows_of_unequal_noise_are_right_or_not_converged(rows, rates, seed):
    rng = np.random.default_rng(seed)
    data = rng.integers(2, size=(rows, 9))
    for node in range(1, 9):
        data[:, node] = data[:, rng.integers(node)] ^ (rng.random(rows) < rates[node > 2])
    model = bs.network_model(data, noise="flip", max_parents=2)
    verdict = bs.check(trace := bs.sample(model, exact=False, draws=1000, precision=0.04, random_seed=0))
    miss = np.abs(edge_matrix(trace) - edge_matrix(bs.exact(model))).max()
    assert miss < 4 * 0.04 if verdict else verdict.chain_gap > 0.3


def test_chains_that_cant_cross_between_two_flip_rates_are_not_converged():
    model = unequal_noise(100, 1, 2, (0.02, 0.5), 0, nodes=60)
    with pytest.warns(bs.ConvergenceWarning):
        trace = bs.sample(model, exact=False, draws=200, precision=0.1, random_seed=0)
    assert bs.check(trace).chain_gap > 0.5


def test_nodes_may_have_three_levels():
    data = np.random.default_rng(0).integers(3, size=(40, 4)).astype(float)
    data[1::2, 1], data[5, 2] = data[:-1:2, 0], np.nan
    tables = node_tables(data[:-1], data[1:], partial(cell_score, classes=3), 2, loops=True)
    np.testing.assert_allclose(
        edge_matrix(bs.exact(bs.network_model(data, np.zeros(40), max_parents=2))),
        cyclic_edges(tables),
        atol=1e-9,
    )


def test_a_flip_rate_that_the_pilot_misses_is_found():
    names = "abcdefgh"
    rules = {name: f"{names[place - 1]} ^ {names[place - 3]}" for place, name in enumerate(names)}
    data, (rates, log_weight) = (
        bs.Network.from_rules(rules).simulate(60, 1, 0.03, random_seed=0).to_numpy(float)[:, 2:],
        beta_quadrature(),
    )
    tables = node_tables(data[:-1], data[1:], partial(flip_score, rates=rates), 2)
    trace = bs.exact(bs.network_model(data, np.zeros(60), noise="flip", max_parents=2, self_loops=False))
    np.testing.assert_allclose(edge_matrix(trace), cyclic_edges(tables, log_weight), atol=2 * SKIPPED_MASS)


@pytest.mark.parametrize("noise", ["flip", "cell"])
def test_knowledge_changes_the_sweep_as_it_changes_the_chains(noise):
    knowledge = {
        "required": [(0, 1), (2, 2)],
        "forbidden": [(1, 0), (3, 3)],
        "regulators": [0, 1, 3],
        "weights": {(3, 4): 9},
    }
    model = bs.network_model(small_data(5, 20, 1), np.zeros(20), noise=noise, max_parents=2, **knowledge)
    expected, trace = edge_matrix(bs.exact(model)), bs.sample(model, exact=False, random_seed=0)
    assert expected[[0, 2, 1, 3, 4], [1, 2, 0, 3, 0]] == pytest.approx([1, 1, 0, 0, 0], abs=1e-12)
    assert trace_errors_off(trace, expected, "edges") < 4.5


def test_a_small_sample_of_the_light_sets_is_unbiased():
    data, rng = np.random.default_rng(0).integers(2, size=(15, 30)), np.random.default_rng(1)
    scores = target_of(bs.network_model(data, np.zeros(15))).families[0].node_scores()
    prior = SubsetPrior(np.zeros(30), -np.arange(4.0), np.empty(0, np.int64))
    found = [scores.posterior(0, prior, rng, resolution=200) for _ in range(200)]
    assert max(len(each.sets) for each in found) <= 204
    shares = np.array(
        [each.probability[:, 0] @ (each.sets[:, :, None] == np.arange(30)).any(axis=1) for each in found]
    )
    assert errors_off(shares, found[0].inclusion[:, 0]) < 1


def test_one_gene_equals_the_hand_calculation():
    trace = bs.exact(bs.network_model(np.array([0, 1, 0, 1]), [0] * 4, noise="flip", flip_rate=0.1))
    looped, root = (0.9**3 + 0.1**3) / 2, 1 / 12
    assert bs.edges(trace)["probability"].tolist() == pytest.approx([looped / (looped + root)])
