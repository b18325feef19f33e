import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from network_reference import all_graphs
from reference import errors_off
from scipy.special import softmax

import bayesieve as bs
from bayesieve.models.priors.acyclic import acyclic_sum
from bayesieve.models.priors.prior_distribution import fixed_prior, known_prior

NAMES = ["a", "b", "c"]
GRAPHS = all_graphs(3)
WEIGHTS = np.arange(1.0, 10).reshape(3, 3)


def graph(**settings):
    with pm.Model(coords={"source": NAMES, "target": NAMES}):
        return bs.Graph("edges", dims=("source", "target"), **settings)


def logp_function(edges, *inputs):
    value = pt.bmatrix()
    return pytensor.function([value, *inputs], pm.logp(edges, value), mode="FAST_COMPILE")


@pytest.mark.parametrize(
    "settings",
    [
        {"self_loops": "free", "max_parents": 1, "expected_parents": 0.7},
        {
            "self_loops": True,
            "max_parents": 2,
            "weights": WEIGHTS,
            "required": [("a", "b")],
            "forbidden": [("c", "a")],
        },
        {"self_loops": "free", "regulators": ["a"], "required": [("b", "b")]},
        {"acyclic": True},
        {"acyclic": True, "expected_parents": "uniform", "max_parents": 1},
    ],
)
def test_logp_arrays_inclusion_and_draws_are_one_normalised_distribution(settings):
    edges = graph(**settings)
    prior, logp, rng = fixed_prior(edges), logp_function(edges), np.random.default_rng(0)
    exact = softmax([prior.log_probability(each) for each in GRAPHS])
    checked = np.union1d(np.flatnonzero(exact), np.arange(0, len(GRAPHS), 7))
    np.testing.assert_allclose(np.exp([logp(each) for each in GRAPHS[checked]]), exact[checked], atol=1e-8)
    inclusion = np.tensordot(exact, GRAPHS, 1)
    np.testing.assert_allclose(prior.inclusion(), inclusion, atol=1e-7)
    assert errors_off([prior.sample(rng) for _ in range(600)], inclusion) < 4.5


@pytest.mark.parametrize("acyclic", [False, True])
def test_it_stays_normalised_when_its_parameters_are_random(acyclic):
    mean, scale = pt.dscalar(), pt.dscalar()
    edges = graph(
        expected_parents=mean * scale,
        acyclic=acyclic,
        weights=None if acyclic else pt.as_tensor(WEIGHTS) ** scale,
    )
    logp = logp_function(edges, mean, scale)
    prior = known_prior(edges).arrays(expected_parents=0.6, **({} if acyclic else {"weights": WEIGHTS**2}))
    exact = softmax([prior.log_probability(each) for each in GRAPHS])
    np.testing.assert_allclose(
        np.exp([logp(each, 0.3, 2.0) for each in GRAPHS[exact > 0]]), exact[exact > 0], atol=1e-8
    )
    slope = pytensor.grad(pm.logp(edges, GRAPHS[64]), mean).eval({mean: 0.3, scale: 2.0}, mode="FAST_COMPILE")
    assert slope == pytest.approx(
        (logp(GRAPHS[64], 0.301, 2.0) - logp(GRAPHS[64], 0.299, 2.0)) / 0.002, rel=1e-3
    )


def test_the_sum_over_acyclic_graphs_gives_their_known_numbers():
    counts = [np.exp(acyclic_sum(nodes, np.zeros(7))[0]) for nodes in range(1, 7)]
    np.testing.assert_allclose(counts, [1, 3, 25, 543, 29281, 3781503], rtol=1e-7)
    # With one parent at most they are rooted forests, of which there are (n + 1) ** (n - 1).
    assert acyclic_sum(200, np.zeros(2))[0] == pytest.approx(199 * np.log(201))


def test_weights_may_come_in_any_form():
    table = pd.DataFrame({"source": ["c"], "target": ["a"], "weight": [5.0]})
    forms = [{("c", "a"): 5}, table, nx.DiGraph([("c", "a", {"weight": 5})]), pd.DataFrame({"a": {"c": 5}})]
    for weights in forms:
        assert np.exp(fixed_prior(graph(weights=weights)).log_weight[2]) == pytest.approx([5, 1, 0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "required and forbidden"),
        ({"required": [("a", "b"), ("b", "a")], "acyclic": True}, "form a cycle"),
        ({"required": [("a", "z")]}, "no variable 'z'"),
        ({"required": ("a", "b")}, "pairs"),
        ({"acyclic": True, "self_loops": True}, "no self-loops"),
        (
            {"acyclic": True, "expected_parents": pt.dscalar(), "forbidden": [("a", "b")]},
            "no known normaliser",
        ),
        ({"weights": {("a", "b"): -1}}, "'a' -> 'b'"),
        ({"max_parents": 6}, "from 0 to 5"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(bs.InputError, match=message):
        graph(**settings)
