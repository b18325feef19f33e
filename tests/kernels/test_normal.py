import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import log_ndtr

from bayesieve.kernels.normal import log_win_probabilities, normal_above


def win_probabilities(means, spreads):
    classes = np.arange(len(means))
    rows = np.tile(means, (len(means), 1)), np.tile(spreads, (len(means), 1))
    return np.exp(log_win_probabilities(*rows, classes))


@numba.njit
def tail_draws(bound, count, rng):
    return [normal_above(bound, rng) for _ in range(count)]


def test_two_classes_follow_the_normal_cdf_far_into_the_tail():
    gaps = np.concatenate([np.linspace(-45, 12, 5001), [-1e3, -1e7]])
    means = np.column_stack([gaps * np.sqrt(2), 0 * gaps])
    found = log_win_probabilities(means, np.ones_like(means), np.zeros(len(gaps)))
    np.testing.assert_allclose(found, log_ndtr(gaps), rtol=1e-12, atol=2e-10)


@pytest.mark.parametrize(
    ("means", "spreads"),
    [
        ([0, 0, 0], [1, 1, 1]),
        ([-9, 1, 2, 0.5], [1, 1, 1, 1]),
        ([1, -2, 0], [30, 30, 1]),
        ([0] * 20, [2] * 20),
    ],
)
def test_win_probability_matches_adaptive_quadrature(means, spreads):
    def density(value):
        return (
            stats.norm.pdf(value, means[0], spreads[0]) * stats.norm.cdf(value, means[1:], spreads[1:]).prod()
        )

    reach = 15 * max(spreads)
    expected = integrate.quad(density, -reach, reach, points=[-3, 0, 3], epsabs=0, epsrel=1e-9)[0]
    assert win_probabilities(means, spreads)[0] == pytest.approx(expected, rel=1e-6)


@given(st.lists(st.floats(-1e7, 1e7), min_size=2, max_size=6), st.floats(1, 1e4))
def test_some_class_wins(means, spread):
    assert win_probabilities(means, [spread] * len(means)).sum() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("bound", [-50.0, -1.0, 0.3, 0.7, 5.0, 200.0])
def test_truncated_draws_have_the_right_distribution(bound):
    draws = tail_draws(bound, 4000, np.random.default_rng(0))
    assert min(draws) >= bound
    assert stats.kstest(draws, stats.truncnorm(bound, np.inf).cdf).pvalue > 1e-4


@pytest.mark.parametrize("bound", [1e7, 1e200, np.inf, np.nan])
def test_no_bound_hangs_the_draw(bound):
    np.testing.assert_allclose(tail_draws(bound, 3, np.random.default_rng(0)), bound)
