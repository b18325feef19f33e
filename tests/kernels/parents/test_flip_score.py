import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from network_reference import essential_rules
from reference import errors_off
from scipy.special import betaln, logsumexp, softmax

from bayesieve.kernels.parents.flip_score import LOG_RULES, Rates, beta_rates, draw_essential, rule_posterior

RATES = Rates.at([1e-4, 0.02, 0.1, 0.3, 0.499])


def listed(balance):
    """[rate, rule]: each essential rule's log weight, relative to the best rule's."""
    rules = essential_rules(len(balance).bit_length() - 1)
    return rules, -np.outer(RATES.cost[:5], (rules != (balance > 0)) @ np.abs(balance))


balances = st.tuples(st.integers(1, 4), st.sampled_from([2, 30, 3000])).flatmap(
    lambda shape: st.lists(st.integers(-shape[1], shape[1]), min_size=2 ** shape[0], max_size=2 ** shape[0])
)


@given(balances, st.booleans())
def test_the_sum_over_essential_rules_equals_listing_them(balance, ignores_an_input):
    balance = np.array(balance)
    if ignores_an_input:
        balance[1::2] = np.abs(balance[1::2]) * np.sign(balance[::2])
    rules, weights = listed(balance)
    sums, truth = rule_posterior(balance, RATES)
    np.testing.assert_allclose(sums, logsumexp(weights, axis=1), atol=1e-5)
    np.testing.assert_allclose(truth, softmax(weights, axis=1) @ rules, atol=1e-4)


def test_without_data_the_sum_counts_the_rules():
    assert np.exp(LOG_RULES[1:5]).round().tolist() == [2, 10, 218, 64594]
    for inputs in (5, 6):
        np.testing.assert_allclose(rule_posterior(np.zeros(2**inputs, int), RATES)[0], LOG_RULES[inputs])


@pytest.mark.parametrize("balance", [[1, -1, 0, 2], [500, 501, -500, -502], [1, 1, 2, 1, -1, -1, 0, -3]])
def test_rules_are_drawn_from_their_posterior(balance):
    rules, weights = listed(np.array(balance))
    drawn = draw_essential(np.tile(balance, (5000, 1)), RATES.cost[3], np.random.default_rng(0))
    assert errors_off(drawn, softmax(weights[3]) @ rules) < 4.5
    assert {tuple(rule) for rule in drawn.astype(int)} <= {tuple(rule) for rule in rules}


PRIORS = [(1, 9), (0.5, 3.5), (30, 200), (2, 2), (2.5, 1.2), (100, 900), (1000, 9000), (1e4, 1e4)]


@given(st.sampled_from(PRIORS), st.integers(1, 50_000), st.floats(0, 0.5))
def test_the_quadrature_integrates_any_count_of_flips(prior, terms, share):
    flips, rates = int(share * terms), beta_rates(*prior, 50_000)
    counts = np.array([[flips, terms - flips], [terms - flips, flips]])  # a rule and its complement
    found = logsumexp(rates.log_weight + counts @ np.log([rates.values, 1 - rates.values]))
    assert found == pytest.approx(logsumexp(betaln(*(counts + prior).T)) - betaln(*prior), abs=1e-3)
