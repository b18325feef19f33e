import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from network_reference import edge_matrix, essential_rules, small_data
from reference import trace_errors_off
from scipy import stats
from scipy.special import softmax

import bayesieve as bs
from bayesieve.diagnostics.fit import Fit

TRUTH = bs.Network.from_rules({"A": "!C", "B": "A", "C": "A & !B", "D": "B ^ D"})


@pytest.fixture(scope="module")
def trace():
    return bs.infer_network(TRUTH.simulate(10, 30, 0.1, random_seed=0), "series", time="time", random_seed=0)


def continuous(table, spread, seed=0):
    return table + np.random.default_rng(seed).normal(0, spread, np.shape(table))


def test_a_network_with_feedback_is_recovered_with_its_signs_and_noise(trace):
    assert trace["posterior"].attrs["noise"] == "flip"
    assert bs.best_network(trace).rules == TRUTH.rules
    found = bs.edges(trace).query("probability > 0.5")[["source", "target", "sign"]]
    assert set(found.itertuples(index=False)) == set(TRUTH.edges.itertuples(index=False))
    assert bs.rules(trace, 1)["rule"].tolist() == TRUTH.formulas.tolist()
    assert bs.score_network(trace, TRUTH)[["aupr", "correct_rate"]].tolist() == pytest.approx([1, 1])
    rate = bs.noise_rates(trace).loc["flip_rate", ""]
    assert abs(rate["mean"] - 0.1) < rate["high"] - rate["low"] < 0.05
    assert set(bs.to_networkx(trace).edges) == set(TRUTH.to_networkx().edges)


def test_attractors_and_knock_outs_are_those_of_the_true_network(trace):
    expected, found = bs.attractors(TRUTH), bs.attractors(trace).query("probability > 0.5")
    assert set(found["states"]) == set(expected["states"])
    assert expected["basin"].sum() == pytest.approx(1)
    effects = [bs.knock_outs(fit).set_index(["held", "target"])["effect"] for fit in (trace, TRUTH)]
    assert (effects[0] - effects[1]).abs().max() < 0.05


def test_a_switch_has_its_known_attractors():
    found = bs.attractors(bs.Network.from_rules({"A": "!B", "B": "!A"}))
    assert dict(zip(found["states"], found["basin"], strict=True)) == {
        ((), ("A", "B")): 0.5,
        (("A",),): 0.25,
        (("B",),): 0.25,
    }


def test_the_drawing_has_an_arrow_for_each_probable_edge(trace):
    figure = bs.plot_network(trace, 0.5, labels={"A": "$x_"})
    figure.canvas.draw()
    assert len(figure.axes[0].patches) == len(TRUTH.edges.query("source != target"))
    plt.close(figure)


def test_rule_probabilities_are_those_of_listing_the_rules():
    data = small_data(3, 12, 1).astype(int)
    settings = {"flip_rate": 0.2, "required": [(0, 2), (1, 2)], "max_parents": 0, "self_loops": False}
    table = bs.rules(bs.infer_network(data, np.zeros(12), noise="flip", **settings), None).query(
        "target == 2"
    )
    rules, states = essential_rules(2), pd.DataFrame([[0, 0], [0, 1], [1, 0], [1, 1]])
    expected = softmax(np.log(0.25) * (rules[:, data[:-1, :2] @ [2, 1]] != data[1:, 2]).sum(axis=1))
    for rule, probability in zip(table["rule"], table["probability"], strict=True):
        (exact,) = expected[(rules == bs.simulate.holds(rule, states)).all(axis=1)]
        assert abs(probability - exact) < 4.5 * np.sqrt(exact * (1 - exact) / 4000)
    assert table["probability"].sum() > 0.95


def test_nodes_of_unequal_noise_get_cell_noise():
    rng = np.random.default_rng(0)
    data = rng.integers(2, size=(300, 3))
    data[1:, 1:] = data[:-1, :1] ^ (rng.random((299, 2)) < [0.01, 0.3])
    assert (
        "Cell noise (the data favour it"
        in bs.infer_network(data, np.zeros(300))["posterior"].attrs["summary"]
    )


def test_a_direction_that_the_data_cant_tell_is_split_until_an_intervention_tells():
    rng = np.random.default_rng(0)
    cause = np.arange(200) % 2
    data = pd.DataFrame({"u": cause, "v": cause ^ (rng.random(200) < 0.1)})
    edges = bs.edges(bs.infer_network(data, random_seed=0))
    assert edges["probability"].between(0.3, 0.7).all()
    assert (edges["link"] > 0.99).all()
    knocked_out = pd.DataFrame({"u": cause[:60], "v": 0, "held": "v"})
    trace = bs.infer_network(
        pd.concat([data, knocked_out], ignore_index=True), intervened="held", random_seed=0
    )
    assert edge_matrix(trace)[0, 1] > 0.99
    assert bs.best_network(trace).formulas.tolist() == ["(no rule)", "u"]


@pytest.mark.parametrize("series", [np.zeros(40), None])
def test_pooling_is_the_mean_over_the_cuts_and_survives_saving(series, tmp_path):
    data = continuous(small_data(3, 40, None if series is None else 1), 0.5)
    trace = bs.infer_network(data, series, cuts=3, random_seed=0)
    models = [bs.network_model(data, series, cut=cut) for cut in Fit(trace).family.cuts]
    each = [
        edge_matrix(bs.sample(model, precision=0.008 if series is None else 0.02, exact=False, random_seed=0))
        for model in models
    ]
    assert np.ptp(each, axis=0).max() > 0.1
    assert trace_errors_off(trace, np.mean(each, axis=0), "edges") < 4.5
    bs.save(trace, tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bs.rules(bs.load(tmp_path / "fit.nc")), bs.rules(trace))


def test_two_clear_clusters_give_the_fit_of_the_levels(trace):
    table = TRUTH.simulate(10, 30, 0.1, random_seed=0)
    noisy = bs.infer_network(continuous(table[TRUTH.names], 0.05), table["series"], random_seed=0)
    np.testing.assert_allclose(edge_matrix(noisy), edge_matrix(trace), atol=1e-4)


def test_a_constant_gene_is_named_and_changes_nothing(trace):
    with pytest.warns(bs.DataWarning, match="'on'"):
        wider = bs.infer_network(
            TRUTH.simulate(10, 30, 0.1, random_seed=0).assign(on=1), "series", time="time"
        )
    np.testing.assert_allclose(edge_matrix(wider), np.pad(edge_matrix(trace), (0, 1)), atol=1e-4)
    assert "on, 1" in bs.best_network(wider).to_text()
    assert bs.predict(wider, dict.fromkeys([*TRUTH.names, "on"], 1))["on"][0] > 0.99


def test_a_rule_over_three_levels_has_the_probability_of_all_that_it_says():
    cause = np.array([0, 0, 0, 1, 1, 1, 1, 2, 2, 2])
    effect = np.array([1, 1, 0, 0, 0, 0, 1, 0, 0, 0])
    data = pd.DataFrame({"u": np.append(cause, 0), "y": np.append(0, effect)})
    trace = bs.infer_network(data, np.zeros(11), required=[("u", "y")], max_parents=0, self_loops=False)
    (rule,) = bs.rules(trace, None).query("target == 'y'").itertuples()
    low = stats.beta.cdf(0.5, 0.9 + np.array([2, 1, 0]), 0.9 + np.array([1, 3, 3]))
    assert rule.rule == "0 if u != 0; 1 if u == 0"
    assert rule.probability == pytest.approx((1 - low[0]) * low[1] * low[2], abs=4.5 * 0.5 / np.sqrt(4000))


def test_a_choice_of_noise_that_ran_out_of_time_is_not_converged(monkeypatch):
    monkeypatch.setattr("bayesieve.workflows.fitting.infer_network.PILOT_SHARE", -1)
    for series in (np.zeros(30), None):
        with pytest.warns(bs.ConvergenceWarning, match="no time to compare"):
            trace = bs.infer_network(small_data(4, 30), series, random_seed=0)
        assert trace["posterior"].attrs["noise"] == "cell"
        assert not bs.check(trace)


@pytest.mark.parametrize("levels", [3, 6])
def test_noise_of_several_equally_common_levels_has_no_probable_edge(levels):
    for seed in range(3):
        data = np.random.default_rng(seed).permuted(np.tile(np.arange(78) % levels, (5, 1)), axis=1).T
        assert bs.edges(bs.infer_network(data, np.zeros(78)))["probability"].max() < 0.9


def test_three_levels_have_rules_but_no_boolean_network():
    dose = np.random.default_rng(0).choice(["low", "mid", "top"], 90)
    trace = bs.infer_network(pd.DataFrame({"dose": dose, "y": np.roll(dose == "mid", 1)}), np.zeros(90))
    assert "1 if dose == 'mid'" in bs.rules(trace, 1)["rule"][1]
    with pytest.raises(bs.InputError, match="'dose' have more"):
        bs.best_network(trace)


def test_both_parents_of_an_xor_lack_a_sign_though_one_state_is_commonest():
    circuit = bs.Network.from_rules({"A": "~D", "B": "A", "C": "A & ~B", "D": "B | E", "E": "C ^ D"})
    table = circuit.simulate(10, series=12, noise=0.05, random_seed=1)
    trace = bs.infer_network(table, "series", time="time", random_seed=0)
    found = bs.edges(trace).query("probability > 0.5")[["source", "target", "sign"]]
    assert set(found.itertuples(index=False)) == set(circuit.edges.itertuples(index=False))
    with pytest.warns(bs.DataWarning, match="'A' holds 0.5"):
        bs.predict(trace, table[:2].assign(A=[0.5, 1]))
