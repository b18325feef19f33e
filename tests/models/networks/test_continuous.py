"""Continuous nodes against dense multivariate t densities, and their posteriors against enumeration."""

import dataclasses
from itertools import combinations

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from network_reference import acyclic_edges, cyclic_edges, edge_matrix, node_tables
from reference import trace_errors_off
from scipy import stats
from scipy.special import logsumexp

import bayesieve as bs
from bayesieve.data.networks.series import check_rows
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.networks.network import continuous_family


def linked(rows, lag, seed=0, nodes=4):
    """Node 0 drives all others. Values are bounded, so none counts as wild."""
    values = np.random.default_rng(seed).uniform(-1, 1, (rows, nodes))
    values[:, 1:] += np.roll(values[:, :1], lag, axis=0)
    return values


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def t_density(response, columns, noise):
    return stats.multivariate_t(shape=0.02 * (noise + columns @ columns.T), df=1).logpdf(response)


def steady_score(parents, child):
    columns = np.column_stack([np.full(len(child), 10), 1.5 * parents, 0.99 * np.abs(parents)])
    return np.array([t_density(child, columns, np.eye(len(child)))])


def course_score(values, times, node, parents):
    """One series, from the model as the manual states it."""
    steps, at = np.diff(times) / np.median(np.diff(times)), times[1:] / np.median(np.diff(times))
    kept, own, inputs = 0.5**steps, values[:, node], values[:-1, list(parents)]
    gain = 2 * (1 - kept)[:, None]
    columns = gain * np.column_stack([np.full(len(at), 10), own[:-1] / 2, inputs, 0.66 * np.abs(inputs)])
    errors = np.eye(len(at), len(times), 1) - kept[:, None] * np.eye(len(at), len(times))
    waves = gain * np.cos(np.outer(np.pi * (at - at[0]) / np.ptp(at), orders := np.arange(1, 17)))
    scores = []
    for process, drift, fading in [
        *[(*noise, None) for noise in ((0.3, 0), (3, 0), (1, 0.3), (1, 3))],
        *[(1, 0, 2.0), (1, 0, 0.5), (1, 3, 1.0)],
    ]:
        noise = errors @ errors.T + np.diag(process * np.maximum(gain, gain**2)[:, 0])
        noise += drift * gain * gain.T * (1 + 0.9 ** np.abs(at - at[:, None]))
        every = columns if fading is None else np.hstack([columns, waves / orders**fading])
        scores.append(t_density(own[1:] - kept * own[:-1], every, noise / (1.25 + process)))
    return logsumexp(scores, b=1 / 7)


def course_tables(values, times):
    scaled, count = standardised(values), values.shape[1]
    labels = np.arange(count)[None]
    return node_tables(
        labels, labels, lambda parents, node: np.array([course_score(scaled, times, node[0], parents[0])]), 2
    )


def hierarchical(tables, solve, draws=3000):
    """Edges with exponential propensities summed out, by importance sampling from their prior."""
    count = len(tables)
    weights = np.random.default_rng(0).exponential(size=(count, draws))

    def tilt(node, parents):
        every = list(combinations(set(range(count)) - {node}, len(parents)))
        return np.log(weights[list(parents)].prod(0) / np.mean([weights[list(s)].prod(0) for s in every], 0))

    return solve(
        [{own: score + tilt(node, own) for own, score in table.items()} for node, table in enumerate(tables)]
    )


TIMES = np.cumsum(np.random.default_rng(0).choice([1.0, 1, 2, 5], 25))


def test_a_series_with_uneven_steps_is_enumerated_and_sampled():
    values = linked(25, 1)
    expected = cyclic_edges(course_tables(values, TIMES))
    model = bs.network_model(values, time=TIMES, nodes="continuous", max_parents=2)
    np.testing.assert_allclose(edge_matrix(bs.exact(model)), expected, atol=1e-8)
    assert trace_errors_off(bs.sample(model, exact=False, random_seed=0), expected, "edges") < 4.5


def test_independent_rows_are_enumerated_and_sampled():
    values = linked(20, 0)
    expected = acyclic_edges(node_tables(standardised(values), standardised(values), steady_score, 3))
    model = bs.network_model(values, nodes="continuous")
    np.testing.assert_allclose(edge_matrix(bs.exact(model)), expected, atol=1e-8)
    assert trace_errors_off(bs.sample(model, exact=False, random_seed=0), expected, "edges") < 4.5


def test_learned_propensities_are_close_to_the_hierarchical_posterior_of_a_series():
    tables = course_tables(values := linked(25, 1, nodes=5), TIMES)
    expected = hierarchical(tables, cyclic_edges)
    found = edge_matrix(bs.infer_network(values, time=TIMES, power=1, max_parents=2))
    assert np.abs(found - expected).max() < min(0.05, np.abs(cyclic_edges(tables) - expected).max() / 2)


def test_learned_propensities_are_close_to_the_hierarchical_posterior_of_independent_rows():
    scaled = standardised(values := linked(20, 0, nodes=5))
    tables = node_tables(scaled, scaled, steady_score, 2)
    expected = hierarchical(tables, acyclic_edges)
    trace = bs.infer_network(values, power=1, max_parents=2, precision=0.01, random_seed=0)
    assert np.abs(edge_matrix(trace) - expected).max() < np.abs(acyclic_edges(tables) - expected).max()


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([1.0, 0.5]), st.booleans())
def test_the_compiled_score_is_the_declared_one_with_gaps_knock_outs_and_steady_states(seed, power, screen):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(50, 5)) + rng.integers(2) * 3 * rng.normal(size=(50, 1))
    values[1:, 4] += rng.integers(2) * 9 * np.sign(values[:-1, 0] * values[:-1, 2])
    values[rng.random(values.shape) < 0.05] = np.nan
    series, held = np.repeat([0, 1, 2, 3, np.nan], 10), np.zeros((50, 5), bool)
    held[:30, 1], held[40:] = True, np.tile(np.eye(5), (2, 1)) * screen
    rows = check_rows(values, series, np.cumsum(rng.uniform(1, 3, 50)) + 0 * series, held)
    family, edges = dataclasses.replace(continuous_family(rows), power=power), rng.random((5, 5)) < 0.4
    assert family.log_marginal(edges) == pytest.approx(family.plain_log_marginal(edges), rel=1e-8)


def test_pymc_samples_the_likelihood_beside_other_variables_and_simulates_from_it():
    table = pd.DataFrame(linked(40, 1), columns=list("abcd"))
    table.iloc[3, 2] = np.nan
    with pm.Model(coords={"source": list("dcba"), "target": list("dcba")}) as model:
        edges = bs.Graph("edges", dims=("source", "target"))
        bs.ContinuousNetwork("data", edges, np.zeros(40), observed=table)
        trace = pm.sample(400, tune=50, chains=2, cores=1, random_seed=0, progressbar=False)
        drawn = pm.sample_posterior_predictive(trace.sel(draw=slice(4)), random_seed=0, progressbar=False)
        prior = pm.sample_prior_predictive(2, random_seed=0)
    assert trace_errors_off(trace, edge_matrix(bs.exact(model)), "edges") < 4.5
    copies = drawn["posterior_predictive"]["data"].values.reshape(-1, 40, 4)
    assert np.isneginf(copies[:, 3, 1]).all()
    assert np.mean([np.corrcoef(copy[:-1, 3], copy[1:, 0])[0, 1] for copy in copies]) > 0.4
    assert np.isfinite(prior["prior_predictive"]["data"].values[..., 0]).all()
    state, family = trace["posterior"]["edges"].values[0, 0], Fit(trace).family
    logp = model.compile_logp(model["data"])({"edges": state})
    assert logp == pytest.approx(family.log_marginal(state))
