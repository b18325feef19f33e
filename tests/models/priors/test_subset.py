from itertools import product

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.models.priors.prior_distribution import fixed_prior, known_prior
from bayesieve.models.priors.subset_prior import SubsetPrior

NAMES = list("abcde")
STATES = np.array(list(product((0, 1), repeat=5)), dtype=np.int8)
PRIORS = {
    "plain": lambda: bs.Subset("gamma", 1.5, 3, dims="predictor"),
    "weighted": lambda: bs.Subset("gamma", 2, 3, {"a": 4, "b": 0}, forced="e", dims="predictor"),
    "threshold": lambda: bs.ThresholdSubset("gamma", 1, 3, 2.0, forced=["c"], dims="predictor"),
    "bernoulli": lambda: pm.Bernoulli("gamma", [0.1, 0.5, 1.0, 0.0, 0.9], dims="predictor"),
}


def build(prior):
    with pm.Model(coords={"predictor": NAMES}):
        return prior()


def probabilities(gamma, **given):
    value = gamma.type()
    logp = pytensor.function([value], pm.logp(gamma, value).sum(), mode="FAST_COMPILE")
    with np.errstate(divide="ignore"):
        return np.exp([logp(state) for state in STATES])


@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_logp_arrays_inclusion_and_draws_describe_one_normalised_prior(prior):
    gamma = build(prior)
    declared, arrays, rng = probabilities(gamma), fixed_prior(gamma), np.random.default_rng(0)
    assert declared.sum() == pytest.approx(1)
    compiled = np.exp([arrays.log_probability(state) - arrays.log_normaliser() for state in STATES])
    np.testing.assert_allclose(compiled, declared, atol=1e-12)
    np.testing.assert_allclose(arrays.inclusion(), declared @ STATES, atol=1e-12)
    drawn = np.array([arrays.sample(rng) for _ in range(3000)])
    assert reference.errors_off((drawn[:, None] == STATES).all(axis=2), declared) < 4.5


def test_weights_leave_the_geometric_size_alone_and_forced_variables_do_not_count():
    by_size = np.bincount(STATES.sum(axis=1), probabilities(build(PRIORS["weighted"])))
    expected = (2 / 3) ** np.arange(4)
    np.testing.assert_allclose(by_size, [0, *expected / expected.sum(), 0])


def test_the_prior_stays_normalised_when_its_parameters_are_tensors():
    weights = np.array([0.1, 1, 3, 2, 50])
    gamma = build(
        lambda: bs.Subset("gamma", pt.as_tensor(0.7), 4, pt.as_tensor(weights), "b", dims="predictor")
    )
    fixed = build(lambda: bs.Subset("gamma", 0.7, 4, weights, "b", dims="predictor"))
    np.testing.assert_allclose(probabilities(gamma), probabilities(fixed), rtol=1e-6)
    assert set(known_prior(gamma).tensors) == {"expected_size", "weights"}


@given(
    st.lists(st.floats(-300, 300), min_size=5, max_size=5),
    st.lists(st.floats(-20, 20), min_size=1, max_size=6),
)
def test_inclusion_matches_enumeration_for_any_weights(log_weight, log_size):
    prior = SubsetPrior(np.array(log_weight), np.array(log_size), np.empty(0, np.int64))
    expected = reference.inclusion(
        5, len(log_size) - 1, lambda members: log_size[len(members)] + sum(log_weight[j] for j in members)
    )
    np.testing.assert_allclose(prior.inclusion(), expected, atol=1e-9)


def test_forward_sampling_goes_through_pymc():
    drawn = pm.draw(build(PRIORS["weighted"]), 200, random_seed=0, mode="FAST_COMPILE")
    assert drawn.dtype == np.int8
    assert drawn[:, 4].all()
    assert not drawn[:, 1].any()
    assert 0 < drawn[:, 0].mean() < 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"forced": ["A"]}, "Did you mean 'a'"),
        ({"weights": {"z": 2}}, "no variable 'z'"),
        ({"weights": [1, 2]}, "each of 5"),
        ({"weights": {"b": -1}}, "weight of 'b'"),
        ({"expected_size": 0}, "expected_size must be"),
        ({"max_size": 2.5}, "max_size must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(bs.InputError, match=message):
        build(lambda: bs.Subset("gamma", dims="predictor", **settings))


def test_pick_goes_by_name():
    with pm.Model(coords={"predictor": NAMES}):
        gamma = bs.Subset("gamma", dims="predictor")
        given = {gamma: np.array([0, 1, 0, 0, 1], np.int8)}
        assert bs.pick(gamma, ["e", "a"]).eval(given, mode="FAST_COMPILE").tolist() == [1, 0]
        assert bs.pick(gamma, "b").eval(given, mode="FAST_COMPILE") == 1
        with pytest.raises(bs.InputError, match="no variable 'f'"):
            bs.pick(gamma, ["a", "f"])
