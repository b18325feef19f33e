"""The sum over acyclic graphs, against inclusion and exclusion and against listing them."""

from functools import partial

import numpy as np
import pytest
from network_reference import (
    acyclic_edges,
    all_graphs,
    beta_quadrature,
    cell_score,
    edge_matrix,
    flip_score,
    node_tables,
    small_data,
    target_of,
)
from reference import errors_off
from scipy.special import logsumexp, softmax

import bayesieve as bs


@pytest.mark.parametrize("noise", ["cell", "flip"])
def test_probabilities_and_draws_are_exact(noise):
    data, (rates, log_weight) = small_data(5, 30), beta_quadrature()
    score = cell_score if noise == "cell" else partial(flip_score, rates=rates)
    expected = acyclic_edges(node_tables(data, data, score, 2), log_weight if noise == "flip" else 0.0)
    trace = bs.exact(bs.network_model(data, noise=noise, max_parents=2), random_seed=0)
    np.testing.assert_allclose(edge_matrix(trace), expected, atol=1e-3 if noise == "flip" else 1e-9)
    assert errors_off(trace["posterior"]["edges"].values.reshape(-1, 5, 5), expected) < 4.5


def test_knowledge_and_the_evidence_are_those_of_listing_the_graphs():
    knowledge = {"required": [(2, 0)], "forbidden": [(1, 2)], "weights": {(0, 1): 3}}
    model = bs.network_model(small_data(3, 400), **knowledge)
    (family,), prior, _ = target_of(model)
    graphs = np.array([graph for graph in all_graphs(3) if prior.log_probability(graph) > -np.inf])
    scores = np.array([prior.log_probability(graph) + family.log_marginal(graph) for graph in graphs])
    trace = bs.exact(model, random_seed=0)
    np.testing.assert_allclose(edge_matrix(trace), np.tensordot(softmax(scores), graphs, 1), atol=1e-9)
    assert trace["posterior"].attrs["edges_log_evidence"] == pytest.approx(logsumexp(scores) - scores[0])


def test_too_many_nodes_are_refused():
    with pytest.raises(bs.InputError, match="more than 14"):
        bs.exact(bs.network_model(small_data(15, 30)))
