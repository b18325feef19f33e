import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesieve.formulas.formula import quote
from bayesieve.formulas.parser import parse, tokens

STATES = np.array(list(itertools.product([False, True], repeat=3)))
COLUMNS = dict(zip("abc", STATES.T, strict=True))
TEXTS = st.recursive(
    st.sampled_from("abc"),
    lambda inner: (
        st.builds("~{}".format, inner)
        | st.builds("({})".format, inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from("&|^"), inner)
    ),
)


@given(TEXTS)
def test_gates_bind_as_they_do_in_numpy(text):
    assert np.array_equal(parse(text).holds(COLUMNS, 8), eval(text, dict(COLUMNS)))


@given(st.text(min_size=1))
def test_any_quoted_name_is_one_token(name):
    assert list(tokens(quote(name))) == [("name", name)]
    assert parse(f"~{quote(name)}").names == [name]


def test_comparisons_take_ranges_labels_and_lists():
    columns = {"x": np.array([-2, 0, 1e-4, 3]), "y": np.array(["a`", "b", "a`", "c"])}
    assert parse("-1 < x <= 1e-03").holds(columns, 4).tolist() == [False, True, True, False]
    assert parse("(y not in ['a`', 'c']) or x > 2").holds(columns, 4).tolist() == [False, True, False, True]


@pytest.mark.parametrize("text", ["a == 1 & b == 2", "a b", "a + b", "f(a)", "a[1]", "2", "a is b", "", "`a"])
def test_what_is_no_formula_is_refused(text):
    with pytest.raises(ValueError, match=r"no formula|malformed"):
        parse(text)
