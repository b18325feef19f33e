from functools import partial

import numpy as np
import pymc as pm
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
from reference import errors_off, trace_errors_off
from scipy.special import logsumexp, softmax

import bayesieve as bs
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.samplers.graphs.moves import choose_block, edit_parent, regrow
from bayesieve.samplers.graphs.sampler import GraphSampler
from bayesieve.samplers.graphs.state import settle, touch

RATES, LOG_WEIGHT = beta_quadrature(points=120)
DATA = small_data(4, 14, seed=2)
EDIT, REDRAW, BLOCK = range(3)


@kernel
def repeat_one_move(move, power, graph, scoring, beliefs, proposals, draws, rng):
    """``power`` multiplies the log Hastings ratio, so any but 1 breaks the move."""
    for draw in draws:
        for step in range(24):
            if move == EDIT:
                ratio = edit_parent(graph, scoring, step % 4, rng)
            else:
                if move == REDRAW:
                    touch(graph, step % 4)
                else:
                    choose_block(graph, proposals, rng)
                ratio = regrow(graph, proposals, scoring.prior.acyclic, power < 0, rng)
            settle(graph, scoring, beliefs, ratio * power if ratio > -np.inf else ratio, rng)
        for edge in range(len(draw)):
            draw[edge] = graph.edges[edge]


@pytest.mark.parametrize("move", [EDIT, REDRAW, BLOCK])
def test_each_move_alone_is_right_and_needs_its_ratio(move):
    expected = acyclic_edges(node_tables(DATA, DATA, cell_score, 2)).ravel()
    target, off = target_of(bs.network_model(DATA, max_parents=2)), []
    for power in (1.0, 0.0):
        chain, draws = (
            GraphSampler(target).chain(target, np.random.default_rng(0), target.prior.start(), None),
            np.empty((8000, 16), np.int8),
        )
        repeat_one_move(
            move, power, chain.graph, chain.scoring, target.beliefs, chain.proposals, draws, chain.rng
        )
        off.append(errors_off(draws, expected))
    assert off[0] < 4.5 < off[1]


@pytest.mark.parametrize(
    ("noise", "nodes", "rows"),
    [("flip", 6, 100), ("cell", 7, 40), pytest.param("flip", 8, 60, marks=pytest.mark.slow)],
)
def test_default_moves_match_the_sum_over_all_acyclic_graphs(noise, nodes, rows):
    data = small_data(nodes, rows, gaps=0.02)
    score, log_weight = (
        (partial(flip_score, rates=RATES), LOG_WEIGHT) if noise == "flip" else (cell_score, 0.0)
    )
    trace = bs.sample(bs.network_model(data, noise=noise), precision=0.01, exact=False, random_seed=0)
    assert (
        trace_errors_off(trace, acyclic_edges(node_tables(data, data, score, 3), log_weight), "edges") < 4.5
    )


def exact_graphs(target):
    graphs = all_graphs(3)
    graphs = graphs[[target.prior.log_probability(graph) > -np.inf for graph in graphs]]
    scores = [
        target.prior.log_probability(graph) + logsumexp(target.families[0].log_joint(graph))
        for graph in graphs
    ]
    return graphs, np.array(scores)


@pytest.mark.parametrize(
    "settings", [{}, {"noise": "cell"}, {"flip_rate": 0.2}, {"flip_rate": (2, 3), "required": [(0, 1)]}]
)
def test_published_moves_leave_exact_draws_exact(settings):
    target, rng = (
        target_of(bs.papers.han2014(small_data(3, 16, gaps=0.05), **settings)),
        np.random.default_rng(0),
    )
    (graphs, scores), sampler = exact_graphs(target), GraphSampler(target, "published")
    starts = graphs[rng.choice(len(graphs), 1000, p=softmax(scores))]
    ends = np.array([sampler.chain(target, rng, start, None).draw(1).indicators[0] for start in starts])
    assert errors_off(ends, np.tensordot(softmax(scores), graphs, 1)) < 4.5
    assert (ends != starts).any(axis=(1, 2)).mean() > 0.1


def test_published_moves_need_the_preferential_share_in_their_ratio():
    target, off = target_of(bs.papers.han2014(small_data(3, 8))), []
    (graphs, scores), sampler = exact_graphs(target), GraphSampler(target, "published")
    # Keys in falling order are still drawn, but no longer found when their probability is looked up.
    for keys in (
        sampler.preferred.keys,
        np.concatenate(
            [run[::-1] for run in np.split(sampler.preferred.keys, sampler.preferred.first[1:-1])]
        ),
    ):
        sampler.preferred = sampler.preferred._replace(keys=keys)
        draws = (
            sampler.chain(target, np.random.default_rng(0), target.prior.start(), 0).draw(20_000).indicators
        )
        off.append(errors_off(draws, np.tensordot(softmax(scores), graphs, 1)))
    assert off[0] < 4.5 < off[1]


@pytest.mark.parametrize("moves", ["default", "published"])
def test_edge_lists_hold_in_every_draw_from_every_start(moves):
    data = np.random.default_rng(0).integers(2, size=(60, 4))
    data[:, 1] = data[:, 0]
    target = target_of(bs.network_model(data, noise="flip", forbidden=[(0, 1), (1, 0)], required=[(2, 3)]))
    sampler = GraphSampler(target, moves)
    for index in range(3):
        chain = sampler.chain(target, np.random.default_rng(index), target.prior.start(), index)
        draws = np.concatenate(
            [
                chain.graph.edges.reshape(1, 4, 4).copy(),
                chain.tune(20, 0.1).indicators,
                chain.draw(20).indicators,
            ]
        )
        assert all(target.prior.log_probability(draw) > -np.inf for draw in draws)


@pytest.mark.parametrize("moves", ["default", "published"])
def test_bernoulli_edges_and_a_reward_for_a_pair_are_honoured(moves):
    data = small_data(3, 10)
    with pm.Model() as model:
        edges = pm.Bernoulli("edges", 0.02, shape=(3, 3))
        bs.BooleanNetwork("data", edges, observed=data)
        graphs, scores = exact_graphs(target_of(model))
        pm.Potential("pair", 8.0 * edges[2, 0] * edges[2, 1])
    expected = np.tensordot(softmax(scores + 8 * graphs[:, 2, 0] * graphs[:, 2, 1]), graphs, 1)
    assert (
        trace_errors_off(bs.sample(model, moves=moves, exact=False, random_seed=0), expected, "edges") < 4.5
    )


def test_the_prior_alone_is_sampled_past_one_word_of_nodes():
    with pm.Model() as model:
        bs.Graph("edges", shape=70, acyclic=True)
    target = target_of(model)
    draws = (
        GraphSampler(target)
        .chain(target, np.random.default_rng(0), target.prior.start(), 1)
        .draw(1100)
        .indicators[100:]
    )
    by_source = np.stack([draws[:, :64].mean(axis=(1, 2)), draws[:, 64:].mean(axis=(1, 2))], axis=1)
    errors = by_source.reshape(20, -1, 2).mean(axis=1).std(axis=0, ddof=1) / np.sqrt(20)
    assert (abs(by_source.mean(axis=0) - target.prior.inclusion().mean()) < 4.5 * errors).all()
    assert target.prior.log_probability(draws[-1]) > -np.inf


def test_nodes_in_all_bits_of_two_words_have_the_exact_posterior():
    """Four nodes may be linked, among 70. Tuning learns blocks of them, which then make most of the moves."""
    places, data = np.array([0, 31, 63, 66]), np.random.default_rng(0).integers(2, size=(len(DATA), 70))
    data[:, places], weights = DATA, np.zeros((70, 70))
    weights[np.ix_(places, places)] = 0.3
    with pm.Model() as model:
        bs.BooleanNetwork("data", pm.Bernoulli("edges", weights), observed=data, noise="cell")
    with pm.Model() as small:
        bs.BooleanNetwork("data", pm.Bernoulli("edges", 0.3, shape=(4, 4)), observed=DATA, noise="cell")
    target = target_of(model)
    chain = GraphSampler(target).chain(target, np.random.default_rng(0), target.prior.start(), 0)
    for tenth in range(1, 11):
        chain.tune(10, tenth / 10)
    draws = chain.draw(2000).indicators[:, places][:, :, places]
    assert len(chain.proposals.known) and not np.linalg.matrix_power(draws, 4).any()
    assert errors_off(draws, bs.exact(small)["constant_data"]["edges_exact"].values) < 4.5


def test_chains_find_the_same_mode_in_plenty_of_data():
    data = bs.simulate.network(20, (1, 2), roots=2, random_seed=0).simulate(500, random_seed=0)
    assert bs.check(
        bs.sample(bs.network_model(data, noise="flip"), precision=0.04, exact=False, random_seed=0)
    )


def test_five_parents_are_found_by_the_sampler():
    truth = bs.Network.from_rules({"y": "(a | b) & (c | d) ^ e", **dict.fromkeys("abcdefg", "0")})
    data = truth.simulate(2, 600, 0.5, random_seed=0)
    data.loc[1::2, "y"] = bs.simulate.holds("((a | b) & (c | d)) ^ e", data[::2]).astype(np.int8)
    model = bs.network_model(data, "series", time="time", max_parents=5)
    assert edge_matrix(bs.sample(model, exact=False, precision=0.05, random_seed=0))[
        :, 0
    ].round().tolist() == [0, 1, 1, 1, 1, 1, 0, 0]


def test_thinning_also_decorrelates_the_flip_rate():
    data = bs.simulate.network(12, random_seed=4).simulate(8, 1, random_seed=4)
    model = bs.papers.han2014(data.loc[:, data.nunique() > 1], time="time")

    def autocorrelation(thin):
        step, point = bs.MixtureProposalStep(model=model, thin=thin, rng=0), model.initial_point()
        scores = []
        for _ in range(300):
            point, (statistics,) = step.step(point)
            scores.append(statistics["edges_lp"])
        return np.corrcoef(scores[20:-1], scores[21:])[0, 1]

    assert autocorrelation(1) > 4 / np.sqrt(280) > abs(autocorrelation(100))


def test_no_chain_of_a_time_series_stays_at_an_unlisted_start():
    truth = bs.Network.from_rules({"A": "!C", "B": "A", "C": "A & !B", "D": "B ^ D"})
    data = truth.simulate(10, series=30, random_seed=0)
    model = bs.network_model(data, "series", time="time", noise="flip", max_parents=2)
    trace = bs.sample(model, exact=False, chains=60, precision=0.1, max_seconds=20, random_seed=0)
    of_b = trace["posterior"]["edges"].sel(target="B").mean("draw")
    assert (of_b.round() == [1, 0, 0, 0]).all()
