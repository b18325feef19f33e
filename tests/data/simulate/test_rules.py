import numpy as np
import pytest

from bayesieve.data import simulate
from bayesieve.data.errors import InputError


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("M1", lambda X: X.A & (X.B == X.C)),
        ("M2", lambda X: (X.A > X.B) != X.C),
        ("M3", lambda X: X.A * X.B != X.C * X.D),
    ],
)
def test_the_published_models_are_flipped_at_the_given_rate(name, rule):
    X, y, _ = simulate.boolean(name, rows=4000, variables=10, noise=0.1, random_seed=1)
    assert abs((y != rule(X)).mean() - 0.1) < 4 * np.sqrt(0.1 * 0.9 / 4000)


def test_parity_is_the_xor_of_its_inputs_and_a_seed_fixes_it():
    X, y, inputs = simulate.parity(4, noise=0, random_seed=1)
    assert X.shape == (200, 100)
    assert (X[inputs].sum(axis=1) % 2 == y).all()
    assert X.equals(simulate.parity(4, noise=0, random_seed=1).X)


def test_any_formula_may_use_levels_and_awkward_names():
    X, y, inputs = simulate.boolean("(x2 == 3) | (`HLA-A` != 1)", 50, 4, 0, levels=[1, 2, 3], random_seed=1)
    assert inputs == ["x2", "HLA-A"]
    assert X.columns.is_unique
    assert (((X["x2"] == 3) | (X["HLA-A"] != 1)) == y).all()


@pytest.mark.parametrize("formula", ["A &", "HLA-A", "a == 1 & b == 2", "print(A)"])
def test_a_formula_that_is_no_formula_is_refused(formula):
    with pytest.raises(InputError, match="Can't read the formula"):
        simulate.boolean(formula)
