from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from network_reference import beta_quadrature, cell_score, flip_score, small_data, target_of
from reference import errors_off
from scipy.special import logsumexp

import bayesieve as bs

SERIES = np.repeat([0, 1, 2], 12)
DATA = small_data(5, 12, 3, gaps=0.08)
STEPS = np.flatnonzero(np.diff(SERIES) == 0)
HELD = np.random.default_rng(1).random(DATA.shape) < 0.05
AFTER = np.where(HELD, np.nan, DATA)[STEPS + 1]
EDGES = np.array(
    [[0, 1, 0, 1, 1], [0, 0, 1, 1, 1], [0, 0, 1, 0, 1], [0, 0, 0, 1, 1], [0, 0, 0, 0, 0]], np.int8
)
KINDS = [
    {"noise": "flip"},
    {"noise": "flip", "flip_rate": 0.2},
    {"noise": "flip", "offsets": True},
    {"noise": "cell"},
    {"noise": "cell", "offsets": True},
]


def family_of(data=DATA, series=SERIES, **settings):
    return target_of(bs.network_model(data, series, **{"offsets": False} | settings)).families[0]


def likelihood(family, edges=EDGES):
    return logsumexp(family.log_joint(edges))


@pytest.mark.parametrize("kind", KINDS)
def test_the_compiled_score_and_the_logp_equal_the_plain_formula(kind):
    family, (rates, log_weight) = family_of(intervened=HELD, **kind), beta_quadrature()
    if "flip_rate" in kind or kind["noise"] == "cell":
        rates, log_weight = np.array([0.2]), 0.0
    series = SERIES[STEPS] if "offsets" in kind else None
    score = partial(flip_score, rates=rates) if kind["noise"] == "flip" else cell_score
    scores = [score(DATA[STEPS][:, EDGES[:, node] > 0], AFTER[:, node], series=series) for node in range(5)]
    expected = logsumexp(log_weight + sum(scores))
    assert likelihood(family) == pytest.approx(expected, abs=1e-6)
    logp = family.logp(pt.as_tensor(family.observed), pt.as_tensor(EDGES))
    assert logp.eval(mode="FAST_COMPILE") == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_the_logp_survives_six_parents_of_which_five_are_surely_idle():
    data = np.random.default_rng(0).integers(2, size=(4000, 7))
    data[:, 6], edges, rate = data[:, 0], np.zeros((7, 7), np.int8), pt.dscalar()
    edges[:6, 6] = 1
    family = family_of(data, None, noise="flip", flip_rate=0.01)
    logp = family.logp(pt.as_tensor(family.observed), pt.as_tensor(edges), flip_rate=rate)
    value, slope = pytensor.function([rate], [logp, pytensor.grad(logp, rate)], mode="FAST_COMPILE")(0.01)
    assert value == pytest.approx(likelihood(family, edges), abs=1e-5)
    around = [likelihood(family.given({"flip_rate": 0.01 + step}), edges) for step in (1e-6, -1e-6)]
    assert slope == pytest.approx((around[0] - around[1]) / 2e-6, abs=0.5)


@pytest.mark.parametrize("offsets", [False, True])
def test_a_root_of_three_levels_scores_and_leaves_out_as_the_mixture_that_it_is(offsets):
    data, edges = (
        np.random.default_rng(0).choice([0, 1, 2, 2, np.nan], (len(SERIES), 1)),
        np.zeros((1, 1), np.int8),
    )
    family, series = family_of(data, offsets=offsets), SERIES[STEPS] if offsets else None

    def plain(child):
        return cell_score(np.empty((len(child), 0)), child, series, classes=3)[0]

    after, places = data[STEPS + 1, 0], np.arange(len(STEPS))
    assert likelihood(family, edges) == pytest.approx(plain(after))
    logp = family.logp(pt.as_tensor(family.observed), pt.as_tensor(edges))
    assert logp.eval(mode="FAST_COMPILE") == pytest.approx(plain(after))
    without = [plain(np.where(places == place, np.nan, after)) for place in places]
    np.testing.assert_allclose(family.pointwise(edges), plain(after) - np.array(without), atol=1e-9)


def test_independent_rows_give_a_cycle_no_probability():
    family, edges = family_of(np.random.default_rng(0).integers(3, size=(30, 3)), None), pt.bmatrix()
    logp = pytensor.function([edges], family.logp(pt.as_tensor(family.observed), edges), mode="FAST_COMPILE")
    chain = np.eye(3, k=1, dtype=np.int8)
    assert logp(chain) == pytest.approx(likelihood(family, chain))
    assert logp(chain + np.eye(3, k=-2, dtype=np.int8)) == -np.inf


@pytest.mark.parametrize("kind", KINDS)
def test_pointwise_is_a_rows_probability_given_the_others(kind):
    data, edges = small_data(3, 10, 2, gaps=0.1, seed=3), np.array([[1, 1, 0], [0, 0, 0], [0, 1, 0]], np.int8)
    family = family_of(data, np.repeat([0, 1], 10), **kind)
    for unit, row in ((8, 9), (17, 19)):  # last rows, which are no other unit's parents
        scores, free = [], family.observed[row] >= 0
        for levels in np.ndindex(*[2] * free.sum()):
            observed = family.observed
            observed[row, free] = levels
            scores.append(likelihood(family.with_observed(observed), edges))
        assert family.pointwise(edges)[unit] == pytest.approx(
            likelihood(family, edges) - logsumexp(scores), abs=1e-5
        )


@pytest.mark.parametrize("noise", ["flip", "cell"])
def test_a_prediction_is_a_ratio_of_likelihoods(noise):
    data, state = small_data(5, 30, 1), np.array([1.0, 0, 1, 1, 0])
    family = family_of(data, np.zeros(30), noise=noise)
    for node, predicted in enumerate(family.predict(EDGES, family.new_rows([state]))[0]):
        longer = np.vstack([data, state, np.where(np.arange(5) == node, 1, np.nan)])
        gain = likelihood(family_of(longer, np.arange(32) // 30, noise=noise)) - likelihood(family)
        assert predicted == pytest.approx(np.exp(gain), abs=1e-5)


@pytest.mark.parametrize(("noise", "levels"), [("flip", 2), ("cell", 2), ("cell", 3)])
def test_predictions_from_a_row_with_a_gap_are_ratios_of_likelihoods(noise, levels):
    data = np.random.default_rng(0).integers(levels, size=(40, 5)).astype(float)
    family, state = family_of(data, np.zeros(40), noise=noise), np.array([np.nan, 0, 1, 1, 0])
    found = family.predict(EDGES, family.new_rows([state])).reshape(5, -1)[:, -1]
    for node, predicted in enumerate(found):
        longer = np.vstack([data, state, np.where(np.arange(5) == node, levels - 1, np.nan)])
        gain = likelihood(family_of(longer, np.arange(42) // 40, noise=noise)) - likelihood(family)
        assert predicted == pytest.approx(np.exp(gain), abs=1e-5)


def test_a_cell_predicts_from_the_complete_units_in_it():
    family, state = family_of(intervened=HELD), np.array([1.0, 0, 1, 1, 0])
    for node, predicted in enumerate(family.predict(EDGES, family.new_rows([state]))[0]):
        alike = AFTER[(DATA[STEPS] == state)[:, EDGES[:, node] > 0].all(axis=1), node]
        assert predicted == pytest.approx(((alike == 1).sum() + 0.9) / (np.isfinite(alike).sum() + 1.8))


@pytest.mark.parametrize(("noise", "series"), [("flip", None), ("cell", [0, 0, 0])])
def test_simulated_tables_are_as_frequent_as_the_likelihood_says(noise, series):
    family = family_of(np.array([[0, 1], [1, 0], [1, 1]]), series, noise=noise)
    edges, rng = np.array([[0, 1], [series is not None, 0]], np.int8), np.random.default_rng(0)
    tables, drawn = np.unique(
        [family.simulate(edges, None, rng, False) for _ in range(3000)], axis=0, return_inverse=True
    )
    expected = np.exp([likelihood(family.with_observed(table), edges) for table in tables])
    assert expected.sum() > 0.98
    assert errors_off(drawn[:, None] == np.arange(len(tables)), expected) < 4.5


def test_the_drawn_flip_rate_follows_its_posterior():
    family, rng = family_of(noise="flip"), np.random.default_rng(0)
    drawn = [family.draw_flip_rate(EDGES, rng) for _ in range(400)]
    assert abs(np.mean(drawn) - family.rate_weights(EDGES) @ family.rates.values) < 4.5 * np.std(drawn) / 20


def test_a_network_without_data_simulates_from_the_prior():
    with pm.Model():
        data = bs.BooleanNetwork("data", bs.Graph("edges", shape=4), rows=9)
    assert np.unique(pm.draw(data, 5, random_seed=0, mode="FAST_COMPILE")).tolist() == [0, 1]


def test_columns_and_interventions_follow_the_edges_by_name():
    frame = pd.DataFrame(small_data(3), columns=["c", "a", "b"])
    with pm.Model(coords={"source": ["a", "b", "c"], "target": ["a", "b", "c"]}) as model:
        edges = bs.Graph("edges", dims=("source", "target"))
        bs.BooleanNetwork("data", edges, intervened=["c"] + [None] * 29, observed=frame)
    family = target_of(model).families[0]
    np.testing.assert_array_equal(family.observed, frame[["a", "b", "c"]])
    assert np.argwhere(family.design.held).tolist() == [[0, 2]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": "flip"}, "3 levels"),
        ({"noise": "gaussian"}, "'flip' or 'cell'"),
        ({"acyclic": False}, "need an acyclic graph"),
        ({"self_loops": "free"}, "no self-loops"),
        ({"offsets": True}, "Offsets need"),
        ({"flip_rate": 1.5}, "between 0 and 1"),
    ],
)
def test_settings_that_the_data_cant_take_are_refused(settings, message):
    with pytest.raises(bs.InputError, match=message):
        bs.network_model(np.arange(12).reshape(6, 2) % 3, **settings)
