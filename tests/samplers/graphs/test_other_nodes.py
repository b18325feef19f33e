"""The graph samplers, on nodes that they have never heard of."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from network_reference import acyclic_edges, cyclic_edges, node_tables, target_of
from reference import errors_off
from scipy import stats

import bayesieve as bs
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.kernels.runtime.scorer import Scorer
from bayesieve.models.networks.node_scores import NodeScores
from bayesieve.samplers.graphs.pooling import NetworkSampler

VALUES = np.random.default_rng(0).normal(size=(12, 5))
VALUES[:, 2] += VALUES[:, 0] + VALUES[:, 1]
VALUES[:, 3] += VALUES[:, 2]


@kernel
def gaussian_score(pointer, request):
    """A node is normal around the sum of its parents, times one slope that is normal too."""
    before, after = pointer[0]
    node, xx, xy, yy = request[0], 1.0, 0.0, 0.0
    for row in range(len(after)):
        x = 0.0
        for parent in request[2:]:
            x += before[row, parent]
        xx, xy, yy = xx + x * x, xy + x * after[row, node], yy + after[row, node] ** 2
    return -0.5 * (np.log(xx) + yy - xy**2 / xx)


class GaussianScores(NodeScores):
    def __init__(self, before, after):
        self.data, self.units = (before, after), len(after)

    def scorer(self, curve):
        return Scorer(gaussian_score, self.data)


def plain_score(parents, child):
    x = parents.sum(axis=1)
    return np.array([stats.multivariate_normal(cov=np.eye(len(x)) + np.outer(x, x)).logpdf(child)])


def gaussian_target(before, after, acyclic):
    with pm.Model() as model:
        bs.Graph("edges", shape=5, max_parents=2, acyclic=acyclic, self_loops=False if acyclic else "free")
    family = SimpleNamespace(
        node_scores=lambda: GaussianScores(before, after), pooled=lambda: [family], hubs=False
    )
    return target_of(model)._replace(families=(family,))


@pytest.mark.parametrize("acyclic", [True, False])
def test_the_default_moves_sample_gaussian_nodes(acyclic):
    before, after = (VALUES, VALUES) if acyclic else (VALUES[:-1], VALUES[1:])
    target, tables = (
        gaussian_target(before, after, acyclic),
        node_tables(before, after, plain_score, 2, not acyclic),
    )
    chain = NetworkSampler(target).chain(target, np.random.default_rng(0), target.prior.start(), 2)
    chain.tune(50, 1.0)
    expected = acyclic_edges(tables) if acyclic else cyclic_edges(tables)
    assert errors_off(chain.draw(8000).indicators, expected) < 4.5


def test_gaussian_nodes_are_enumerated():
    before, after = VALUES[:-1], VALUES[1:]
    exact = NetworkSampler.enumerate(gaussian_target(before, after, False), 4000, np.random.default_rng(0))
    expected = cyclic_edges(node_tables(before, after, plain_score, 2, loops=True))
    np.testing.assert_allclose(exact.inclusion, expected, atol=1e-9)
    assert errors_off(exact.draws.indicators, expected) < 4.5


def test_the_published_moves_refuse_other_nodes():
    with pytest.raises(bs.InputError, match="need Boolean nodes"):
        NetworkSampler(gaussian_target(VALUES, VALUES, True), "published")
