import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesieve as bs


def plain_error(X, y, squared):
    """Refit without each row in turn."""
    classes, total = np.unique(y), 0.0

    def loss(predicted, actual):
        return np.sum((predicted - actual) ** 2 if squared else predicted != actual)

    for row in range(len(y)):
        others = np.arange(len(y)) != row
        alike = others & (X[row] == X).all(axis=1)
        total += loss(min(classes, key=lambda label: (loss(label, y[alike]), loss(label, y[others]))), y[row])
    return total / len(y)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 3), st.sampled_from([0, 0.15]), st.booleans())
def test_the_search_ranks_every_set_as_refitting_does(seed, size, gaps, squared):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(rng.integers(2, 5, 5), size=(35, 5)).astype(float), rng.choice([-1, 0, 2], 35)
    X[rng.random(X.shape) < gaps] = np.nan
    errors = {
        members: plain_error(X[:, members], y, squared) for members in itertools.combinations(range(5), size)
    }
    best = bs.cod(X, y, size=size, most=3, ordered=squared)
    assert best["error"].tolist() == pytest.approx(sorted(errors.values())[:3])
    assert best["error"].tolist() == pytest.approx([errors[members] for members in best["variables"]])
    for members, error in errors.items():
        row = bs.cod(X, y, members, size=size, most=1, ordered=squared).iloc[0]
        assert (row["given"], row["rank"]) == (
            True,
            1 + sum(other < error - 1e-9 for other in errors.values()),
        )


def test_the_coefficient_is_relative_to_the_best_constant():
    row = bs.cod(pd.DataFrame({"g": [0, 0, 0, 1, 1, 1]}), [-1, -1, -1, 1, 1, 0], "g").iloc[0]
    # The constant 0 errs by 5/6. Left out, the 0 is called 1, and each 1 is a tie that goes to 0.
    assert (row["error"], row["accuracy"], row["cod"]) == pytest.approx((3 / 6, 3 / 6, 1 - 3 / 5))


def test_text_is_unordered_unless_it_is_an_ordered_categorical():
    rng = np.random.default_rng(1)
    X, codes = rng.integers(3, size=(40, 2)), rng.integers(3, size=40)
    labels = pd.Series(pd.Categorical.from_codes(codes, ["low", "mid", "high"], ordered=True))
    assert bs.cod(X, labels, [0])["error"][0] == pytest.approx(plain_error(X[:, :1], codes, True))
    unordered = bs.cod(X, labels.astype(str), [0]).iloc[0]
    assert unordered["error"] == pytest.approx(1 - unordered["accuracy"])
    with pytest.raises(bs.InputError, match="needs the classes' order"):
        bs.cod(X, labels.astype(str), [0], ordered=True)


def test_parity_ranks_first_across_several_tiles():
    X, y, inputs = bs.simulate.parity(3, variables=150, random_seed=1)
    assert set(bs.cod(X, y, size=3)["variables"][0]) == set(inputs)


def test_a_search_too_large_is_refused_with_its_count():
    X, y, _ = bs.simulate.parity(3, variables=1000, random_seed=1)
    with pytest.raises(bs.InputError, match="8,250,291,250,200 sets"):
        bs.cod(X, y, size=5)
