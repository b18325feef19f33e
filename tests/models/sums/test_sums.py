"""The answers of a sum of rules."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.sums.simplest import simplest as simplified
from bayesieve.models.sums.terms import AND, BLANK, STRIDE, XOR, Alphabet, holds, settle

QUICK = {"precision": 0.05, "random_seed": 1}


def alphabet_of(is_labelled, cuts=3):
    return Alphabet(np.full(len(is_labelled), cuts), ~is_labelled, is_labelled)


@cache
def mixed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(400, 8)), columns=["a", "b", "c", "d", "HLA-A", "f", "g", "h"])
    X = X.assign(
        dose=rng.integers(10, size=400), age=rng.normal(size=400), site=rng.choice(["x", "y", "z"], 400)
    )
    truth = {"a ^ b": 2.0, "c | `HLA-A`": 3.0, "~d & (dose > 6)": -4.0, "f & (site == 'y')": 3.0}
    y = rng.normal(sum(effect * bs.simulate.holds(term, X) for term, effect in truth.items()) + X.age)
    return bs.sample(bs.rule_sum_model(X, y), **QUICK), X, truth | {"age": 1.0}


def test_terms_of_every_kind_are_found_in_the_users_names_with_their_effects_and_support():
    trace, X, truth = mixed()
    found = bs.rules(trace, None, by="term").query("probability > 0.5").set_index("term")
    assert set(found.index) == set(truth) and bs.check(trace).exhaustive_order >= 3
    for term, row in found.iterrows():
        assert abs(row["effect"] - truth[term]) < row["high"] - row["low"]
        assert row["rows"] == (len(X) if term == "age" else bs.simulate.holds(term, X).sum())
    assert all(term in bs.rules(trace)["rule"][0] for term in truth)
    assert set(bs.effects(trace)["posterior"]["effect"]["rule"].values) >= set(truth)


def test_the_pairs_that_interact_are_those_within_a_term():
    found = bs.interactions(mixed()[0]).query("probability > 0.5")
    assert set(zip(found["first"], found["second"], strict=True)) == {
        ("a", "b"),
        ("c", "HLA-A"),
        ("d", "dose"),
        ("f", "site"),
    }


def test_new_rows_are_predicted_by_the_terms():
    trace, X, truth = mixed()
    new = X.apply(np.random.default_rng(1).permutation)[:100]
    expected = new.age + sum(truth[term] * bs.simulate.holds(term, new) for term in list(truth)[:-1])
    assert (bs.predict(trace, new)["mean"] - expected).std() < 0.3


def test_an_xor_without_marginal_effects_is_found_among_many():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(300, 300))).add_prefix("x")
    trace = bs.sample(bs.rule_sum_model(X, rng.normal(1.5 * (X.x17 ^ X.x250)), forced=["x3"]), **QUICK)
    assert bs.rules(trace, by="term").set_index("term")["probability"]["x17 ^ x250"] > 0.9
    assert bs.inclusion(trace)["probability"]["x3"] == 1


@pytest.mark.parametrize("seed", [7, 8])
def test_a_sharp_step_is_one_term_and_invents_no_variable(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(190, 8)), columns=list("xabcdefg"))
    trace = bs.sample(bs.rule_sum_model(X, rng.normal(5 * (X.x > 0.5))), **QUICK)
    (term,) = bs.rules(trace, by="term").query("probability > 0.5")["term"]
    assert (bs.simulate.holds(term, X) == (X.x > 0.5)).all()
    assert bs.inclusion(trace)["probability"].drop("x").max() < 0.5


def test_ordered_labels_are_cut_in_their_order_also_after_saving_and_in_folds(tmp_path):
    rng, order = np.random.default_rng(0), ["none", "mild", "unseen", "moderate", "severe"]
    pain = pd.Categorical(rng.choice([*order[:2], *order[3:]], 200), order, ordered=True)
    X = pd.DataFrame({"site": rng.choice(list("xyz"), 200), "a": rng.integers(2, size=200), "pain": pain})
    truth = X.a * (X.pain > "mild")
    bs.save(
        bs.sample(bs.rule_sum_model(X, rng.normal(4 * truth), covariates="site"), **QUICK),
        tmp_path / "fit.nc",
    )
    trace = bs.load(tmp_path / "fit.nc")
    (term,) = bs.rules(trace, by="term").query("probability > 0.5")["term"]
    assert term == "a & (pain in ['moderate', 'severe'])"
    assert (bs.predict(trace, X.astype({"pain": str}))["mean"] - 4 * truth).abs().max() < 1
    literals = Fit(trace).family.take(np.arange(100)).literals
    assert literals.cuts[1] == 3 and not (literals.is_labelled[1] or literals.is_numeric[1])
    assert (
        literals.levels(np.array([[0, np.nan]]), [1])
        == np.sort(pain.remove_unused_categories().codes[:100])[50]
    )


def test_an_additive_truth_has_no_interaction():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(300, 10))
    trace = bs.sample(bs.rule_sum_model(X, rng.normal(X[:, :4] @ [1, 2, 3, 4])), **QUICK)
    assert bs.interactions(trace, min_probability=0.5).empty


@pytest.mark.parametrize("build", [bs.boolean_model, bs.rule_sum_model])
def test_a_marker_that_only_follows_a_continuous_covariate_is_not_selected(build):
    rng = np.random.default_rng(0)
    age = rng.normal(size=2000)
    X = (
        pd.DataFrame(rng.integers(2, size=(2000, 20)))
        .add_prefix("m")
        .assign(marker=1 * (rng.normal(1.2 * age) > 0), age=age)
    )
    trace = bs.sample(build(X, rng.normal(1.2 * age) > 0, covariates="age"), **QUICK)
    assert bs.inclusion(trace)["probability"]["marker"] < 0.1


def term(operator, *literals):
    return operator, *literals, *[BLANK] * (3 - len(literals))


A, B, NOT = 0, STRIDE, 1


@pytest.mark.parametrize(
    ("terms", "simplest"),
    [
        ([term(AND, A, B), term(AND, A, B + NOT)], {term(AND, A), term(AND, A, B)}),
        ([term(AND, A), term(AND, A + NOT, B + NOT)], {term(AND, A), term(AND, A + NOT, B)}),
        ([term(AND, A), term(AND, B), term(XOR, A, B)], {term(AND, A), term(AND, B), term(AND, A, B)}),
    ],
)
def test_sums_that_make_the_same_functions_are_written_alike(terms, simplest):
    assert set(simplified(alphabet_of(np.zeros(2, bool)), terms, np.ones((len(terms), 1)))) == simplest


@given(
    st.lists(
        st.tuples(
            st.sampled_from([AND, XOR]), st.lists(st.sampled_from([0, 1, None]), min_size=3, max_size=3)
        ),
        max_size=4,
    )
)
def test_the_simplest_form_is_the_same_function_but_for_a_constant(drafts):
    plain, terms = np.zeros(3, bool), set()
    for operator, sides in drafts:
        draft = np.array(
            [operator, *(BLANK if side is None else at * STRIDE + side for at, side in enumerate(sides))],
            np.int32,
        )
        terms |= (
            {tuple(draft.tolist())} if settle(Alphabet(np.ones(3, np.int64), plain, plain), draft) else set()
        )
    states, terms = np.indices((2, 2, 2)).reshape(3, -1), sorted(terms)
    coefficients = 1.0 + np.arange(len(terms))[:, None]
    found = simplified(alphabet_of(plain), terms, coefficients)
    sums = [
        sum((own * holds(each, states.__getitem__, plain) for each, own in pairs), np.zeros(8))
        for pairs in (zip(terms, coefficients, strict=True), found.items())
    ]
    assert np.ptp(sums[0] - sums[1]) < 1e-6


@pytest.mark.slow
def test_nuts_samples_an_offset_beside_it_and_the_prior_can_be_simulated():
    rng, ward = np.random.default_rng(0), np.arange(120) % 2
    X = rng.integers(2, size=(120, 4))
    with pm.Model():
        gamma, shift = bs.Subset("gamma", shape=4), pm.Normal("shift", 0, 3)
        bs.RuleSum("y", X, gamma, offset=shift * ward, observed=rng.normal(3 * X[:, 0] * X[:, 2] + 2 * ward))
        trace, prior = bs.sample(**QUICK), pm.sample_prior_predictive(20, random_seed=0)
    assert float(trace["posterior"]["shift"].mean()) == pytest.approx(2, abs=0.6)
    assert (
        bs.rules(trace, by="term")["variables"][0] == (0, 2)
        and np.isfinite(prior["prior_predictive"]["y"]).all()
    )


def test_bad_settings_are_refused():
    _, X, _ = mixed()
    with pytest.raises(bs.InputError, match="max_literals"):
        bs.rule_sum_model(X, X.age * 2, max_literals=0)
    with pytest.raises(bs.InputError, match="truth table can't adjust"):
        bs.boolean_model(X, X.a * 1, groups="site", alpha=1.0)


@pytest.mark.parametrize(("labels", "simplest"), [(3, (0, 1)), (4, (1, 2))])
def test_any_two_of_three_labels_are_one_sum_but_not_of_four(labels, simplest):
    terms = [(AND, 2 * label, BLANK) for label in (1, 2)]
    found = simplified(alphabet_of(np.ones(1, bool), labels), terms, np.array([[1.0], [5.0]]))
    assert set(found) == {(AND, 2 * label, BLANK) for label in simplest}
    assert np.ravel([found[term] for term in sorted(found)]) == pytest.approx(
        [-5, -4] if labels == 3 else [1, 5]
    )


def test_chains_that_agree_on_the_variables_but_not_on_a_term_have_not_converged():
    trace = mixed()[0].copy(deep=True)
    assert bs.check(trace)
    operators = trace["posterior"]["y_summands"].values[0, ..., 0]
    operators[operators == XOR] = AND
    assert not (verdict := bs.check(trace)) and verdict.chain_gap > 0.9
    assert "The chains disagree on 'a ^ b'" in str(verdict)


@given(st.lists(st.integers(0, 7), min_size=2, max_size=8))
def test_a_long_term_of_rare_labels_keeps_its_effect(labels):
    literals = [place * STRIDE + 2 * label for place, label in enumerate(labels)]
    terms = [(AND, literals[0], *[BLANK] * (len(labels) - 1)), (AND, *literals)]
    alphabet = alphabet_of(np.ones(len(labels), bool), 8)
    found = simplified(alphabet, terms, np.array([[1.0], [3.0]]))
    assert sorted(abs(each[0]) for each in found.values()) == pytest.approx([1, 3])
