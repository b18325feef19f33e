import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesieve as bs
from bayesieve.data.simulate.rules import PUBLISHED
from bayesieve.diagnostics.fit import Fit, State
from bayesieve.models.tables import rules as boolean_rules


def fitted(X, y, **settings):
    return bs.sample(bs.boolean_model(X, y, **settings), random_seed=1)


def repeated(counts, names):
    """A table with these counts of each class in each state."""
    rows = [
        (*state, y) for state, pair in counts.items() for y, count in enumerate(pair) for _ in range(count)
    ]
    table = pd.DataFrame(rows, columns=[*names, "y"])
    return table[names], table["y"]


@pytest.fixture(scope="module")
def doubtful():
    X, y = repeated({(0, 0): (9, 1), (0, 1): (4, 3), (1, 0): (2, 4), (1, 1): (0, 8)}, ["a", "b"])
    return X, y, fitted(X, y, forced=["a", "b"], alpha=0.9)


@pytest.mark.parametrize("name", ["M1", "M2", "M3"])
def test_the_published_rules_are_recovered(name):
    X, y, inputs = bs.simulate.boolean(name, variables=8, random_seed=1)
    best = bs.rules(fitted(X, y)).iloc[0]
    truth = bs.simulate.holds(PUBLISHED[name], X)
    assert np.array_equal(bs.simulate.holds(best["rule"], X), truth)
    assert [best["rule"].count(name) for name in inputs] == [1] * len(inputs)
    assert best["accuracy"] == pytest.approx((truth == y).mean())


def test_a_rule_has_the_probability_of_its_truth_table(doubtful):
    X, y, trace = doubtful
    counts = pd.crosstab([X.a, X.b], y)
    above = stats.beta.sf(0.5, 0.9 + counts[1], 0.9 + counts[0])
    states, found = counts.index.to_frame(), bs.rules(trace, None)
    for rule, probability in zip(found["rule"], found["probability"], strict=True):
        assert probability == pytest.approx(
            np.where(bs.simulate.holds(rule, states), above, 1 - above).prod()
        )
    assert found["probability"].is_monotonic_decreasing
    assert 0.99 < found["probability"].sum() <= 1


def test_a_term_has_its_support_and_the_probability_of_the_rules_that_hold_it(doubtful):
    whole, by_term = bs.rules(doubtful[2], None), bs.rules(doubtful[2], None, by="term").set_index("term")
    assert whole.set_index("rule").loc["a | b", "support"] == "b: 11/15; a: 12/14"
    assert by_term.loc["a", ["hits", "rows"]].tolist() == [12, 14]
    holding = ["a" in rule.split(" | ") for rule in whole["rule"]]
    assert by_term.loc["a", "probability"] == pytest.approx(whole["probability"][holding].sum())


def test_thin_and_unseen_cells_are_dont_cares():
    X, y = repeated({(0, 0): (18, 2), (0, 1): (0, 1), (1, 1): (2, 18)}, ["a", "b"])
    assert bs.rules(fitted(X, y, forced=["a", "b"], alpha=0.9))["rule"][0] in ("a", "b")


def test_a_large_noisy_table_gives_its_short_rule():
    X, y, _ = bs.simulate.boolean("A | (B & ~C)", rows=1500, variables=10, noise=0.05, random_seed=1)
    assert bs.rules(fitted(X, y, forced=list(X)))["rule"].tolist() == ["A | (B & ~C)"]


@pytest.mark.parametrize(("inputs", "rows"), [(3, 14), (5, 150)], ids=["thin cells", "32 cells"])
def test_a_rules_probability_is_that_of_its_being_right_in_every_state_seen(inputs, rows):
    X, y, _ = bs.simulate.boolean("A ^ (B & C)", rows=rows, variables=inputs, noise=0.1, random_seed=1)
    trace, counts = fitted(X, y, forced=list(X), alpha=0.3), pd.crosstab([X[name] for name in X], y)
    above, states = stats.beta.sf(0.5, 0.3 + counts[1], 0.3 + counts[0]), counts.index.to_frame()
    best, terms = bs.rules(trace).iloc[0], bs.rules(trace, by="term")
    holds = bs.simulate.holds(best["rule"], states)
    assert best["probability"] == pytest.approx(np.where(holds, above, 1 - above).prod())
    assert best["probability"] < best["share"]
    for term, probability in zip(terms["term"], terms["probability"], strict=True):
        assert 0 < probability <= np.where(bs.simulate.holds(term, states), above, 1).prod() + 1e-9


def test_rules_are_in_the_users_labels_cuts_and_covariates():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"HLA-A": rng.choice(["AA", "AG", "GG"], 400), "dose": rng.normal(size=400)})
    X["site"] = rng.choice(np.array(["north", "south", None]), 400)
    y = np.where((X["HLA-A"] == "GG") & (X["dose"] > 0.25) & X["site"].notna(), "ill", "fit")
    best = bs.rules(fitted(X, y, cut=0.25, covariates="site")).iloc[0]
    assert (best["outcome"], best["rule"]) == (
        "ill",
        "(site != 'missing') & (`HLA-A` == 'GG') & (dose > 0.25)",
    )


def test_the_fit_says_where_it_cut():
    X = pd.DataFrame({"flag": [0, 1] * 5, "dose": [1, 2, 3, 4, 5, 6, 7, 8, 9, np.nan]})
    assert bs.cuts(fitted(X, X["flag"], cut=3)).to_dict("index") == {
        "dose": {"cut": 3, "below": 3, "above": 6}
    }


def test_either_of_two_classes_can_be_explained():
    X, y, _ = bs.simulate.boolean("A & B", variables=4, noise=0, random_seed=1)
    trace = fitted(X, y.map({1: "case", 0: "control"}))
    assert [bs.rules(trace, outcome=label)["rule"][0] for label in (None, "case")] == ["~A | ~B", "A & B"]
    assert bs.truth_table(trace, outcome="case")["true"].round().tolist() == [0, 0, 0, 1]
    with pytest.raises(bs.InputError, match="Did you mean 'case'"):
        bs.rules(trace, outcome="Case")


def test_each_of_several_classes_has_its_rule():
    X = pd.DataFrame(list(itertools.product([0, 1], repeat=2)) * 20, columns=["a", "b"])
    found = bs.rules(fitted(X, X.a + X.b), 1)
    assert found.set_index("outcome")["rule"].to_dict() == {0: "~a & ~b", 1: "a ^ b", 2: "a & b"}


def test_a_lower_threshold_finds_the_rule_of_a_rare_outcome():
    trace = fitted(*repeated({(0,): (495, 5), (1,): (70, 30)}, ["a"]))
    assert [bs.rules(trace, threshold=threshold)["rule"][0] for threshold in (0.5, 0.1)] == ["False", "a"]


def test_too_many_sets_are_sampled_in_proportion(monkeypatch):
    X, y, _ = bs.simulate.boolean("A", rows=12, variables=8, noise=0.2, random_seed=1)
    trace = fitted(X, y)
    whole = bs.rules(trace, 3).set_index("rule")["probability"]
    monkeypatch.setattr(boolean_rules, "BUDGET_IN_CELLS", 0)
    sampled = bs.rules(trace, None).set_index("rule")["probability"][whole.index]
    assert (abs(sampled - whole) < 3 * np.sqrt(whole * (1 - whole) / 64)).all()


def test_a_random_alpha_is_averaged_over(doubtful):
    family, both = Fit(doubtful[2]).family, np.ones(2, np.int8)
    states = [State(0.5, family.given({"alpha": np.array(alpha)}), both, None) for alpha in (0.9, 0.9)]
    found = family.rule_table(states, 0.5, "rule", None).set_index("rule")["probability"].to_dict()
    assert found == pytest.approx(bs.rules(doubtful[2], None).set_index("rule")["probability"].to_dict())


def test_the_truth_table_is_equations_13_and_14_with_unseen_states_marked():
    X, y = repeated({(0, 0): (9, 1), (0, 1): (4, 3), (1, 1): (0, 8)}, ["a", "b"])
    table = bs.truth_table(fitted(X, y, alpha=0.9), ["b", "a"], interval=0.8)
    assert table.index.names == ["b", "a"]
    assert table[["rows", "hits", "seen"]].values.tolist() == [[10, 1, 1], [0, 0, 0], [7, 3, 1], [8, 8, 1]]
    posterior = stats.beta(0.9 + table["hits"], 0.9 + table["rows"] - table["hits"])
    expected = np.column_stack([posterior.mean(), *posterior.interval(0.8), posterior.sf(0.5)])
    np.testing.assert_allclose(table[["rate", "low", "high", "true"]], expected, atol=1e-7)


def test_draws_of_the_rates_agree_with_the_table_under_several_alphas(doubtful):
    trace = fitted(*doubtful[:2], forced=["a", "b"])
    table, draws = bs.truth_table(trace), bs.cell_rates(trace, draws=4000, random_seed=1)
    assert (abs(draws.mean() - table["rate"]) < 4 * draws.sem()).all()
    assert (abs((draws < table["low"]).mean() - 0.05) < 4 * np.sqrt(0.05 * 0.95 / 4000)).all()


def test_the_empty_set_has_one_cell(doubtful):
    assert bs.truth_table(doubtful[2], [])[["rows", "hits"]].values.tolist() == [[31, 16]]


def test_the_plot_has_a_panel_for_each_cell_and_keeps_names_as_text(doubtful):
    figure = bs.plot_cell_rates(
        fitted(doubtful[0].rename(columns={"a": "$\\a$"}), doubtful[1]), ["$\\a$", "b"]
    )
    figure.canvas.draw()
    assert [axis.get_title() for axis in figure.axes][::3] == ["0, 0\n1 of 10", "1, 1\n8 of 8"]


def test_an_unknown_input_is_named(doubtful):
    with pytest.raises(bs.InputError, match="no column 'c'"):
        bs.truth_table(doubtful[2], ["c"])
