import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesieve.data.simulate.rules import holds
from bayesieve.formulas.formula import Input, Literal, evaluate, literals, negate, render, without_xor, write
from bayesieve.formulas.minimise import all_states, shortest, simplest

LETTERS = list("abcdefghijkl")


def table_of(formula, levels):
    states = all_states(levels)
    return states, holds(formula, pd.DataFrame(states, columns=LETTERS[: len(levels)]))


def text_of(formula, levels):
    return write(formula, [Input(name, range(count)) for name, count in zip(LETTERS, levels, strict=False)])


@st.composite
def partial_tables(draw):
    levels = draw(st.lists(st.integers(1, 5), min_size=1, max_size=4))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    states = all_states(levels)
    states = states[rng.random(len(states)) < draw(st.sampled_from([0.3, 0.7, 1.0]))]
    return states, rng.random(len(states)) < draw(st.sampled_from([0.1, 0.5, 0.9])), levels


@pytest.mark.parametrize(
    ("formula", "levels"),
    [
        ("a & ~(b ^ c)", [2] * 3),
        ("c ^ (a & ~b)", [2] * 3),
        ("(a & b) ^ (c & d)", [2] * 4),
        ("a | ~(b ^ c)", [2] * 3),
        ("(a & b) | (c & d)", [2] * 5),
        ("(a | b) & (c | d)", [2] * 4),
        ("(a & b) | (a & c) | (b & c)", [2] * 3),
        (" ^ ".join(LETTERS[:10]), [2] * 10),
        ("(a == 2) | ((b == 0) & (c != 1))", [3] * 3),
        ("(a == 1) ^ (b == 2)", [3] * 2),
        ("a in [0, 3]", [5]),
        ("True", [2]),
    ],
)
def test_a_short_formula_is_recovered_from_its_table(formula, levels):
    found = shortest(*table_of(formula, levels), levels)
    assert text_of(found, levels) == formula


@given(partial_tables())
def test_the_formula_agrees_with_every_cell_as_a_tree_and_as_text(table):
    states, truth, levels = table
    formula = shortest(states, truth, levels)
    assert np.array_equal(evaluate(formula, states), truth)
    assert np.array_equal(evaluate(negate(formula), states), ~truth)
    frame = pd.DataFrame(states, columns=LETTERS[: len(levels)])
    assert np.array_equal(holds(text_of(formula, levels), frame), truth)
    plain = without_xor(formula)
    assert np.array_equal(evaluate(plain, states), truth)
    assert "^" not in render(plain, str)


def test_every_function_of_three_inputs_is_right_and_short():
    states = all_states([2] * 3)
    for number in range(256):
        truth = (number >> np.arange(8)) & 1 == 1
        formula = shortest(states, truth, [2] * 3)
        assert np.array_equal(evaluate(formula, states), truth)
        assert len(list(literals(formula))) <= 6


def test_unlisted_states_are_dont_cares():
    assert text_of(shortest([[0, 0], [0, 1], [1, 1]], [False, False, True], [2, 2]), [2, 2]) == "a"


def test_an_exception_is_written_only_if_the_evidence_pays_for_it():
    levels = [2] * 5
    states, truth = table_of("a ^ b", levels)
    log_odds = np.where(truth, 5.0, -5.0)
    log_odds[0] = 1.5
    assert text_of(simplest(states, log_odds, levels), levels) == "a ^ b"
    log_odds[0] = 50.0
    assert np.array_equal(evaluate(simplest(states, log_odds, levels), states), log_odds > 0)


@given(partial_tables())
def test_sure_cells_are_never_given_up(table):
    states, truth, levels = table
    formula = simplest(states, np.where(truth, 1e4, -1e4), levels)
    assert np.array_equal(evaluate(formula, states), truth)


def test_awkward_names_print_without_ambiguity():
    names = ["HLA-A", "HLA_A", "HLA.A", "14-3-3", "NOT", 1, "TGF-β", "a/b", "x`y", "it's"]
    states = all_states([2] * len(names))
    truth = states[:, ::2].all(axis=1) | (states[:, 1::2] == 0).all(axis=1)
    text = write(shortest(states, truth, [2] * len(names)), [Input(name) for name in names])
    assert (
        text
        == "(`HLA-A` & `HLA.A` & `NOT` & `TGF-β` & `x``y`) | (~HLA_A & ~`14-3-3` & ~`1` & ~`a/b` & ~`it's`)"
    )
    assert np.array_equal(holds(text, pd.DataFrame(states, columns=names)), truth)


@pytest.mark.parametrize(
    ("levels", "text"),
    [((0,), "g <= -1"), ((1,), "-1 < g <= 2.5"), ((1, 2), "g > -1"), ((0, 2), "(g <= -1) | (g > 2.5)")],
)
def test_a_cut_column_prints_its_thresholds(levels, text):
    assert write(Literal(0, levels, 3), [Input("g", thresholds=[-1, 2.5])]) == text
