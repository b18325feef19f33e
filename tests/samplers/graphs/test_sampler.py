from dataclasses import replace

import numpy as np
import pytest
from network_reference import small_data, target_of

import bayesieve as bs
from bayesieve.kernels.runtime.clock import allowing
from bayesieve.samplers.graphs.pooling import NetworkSampler


@pytest.mark.parametrize("moves", ["default", "published"])
def test_a_preparation_without_time_says_so_and_still_gives_valid_draws(moves):
    target = target_of(bs.network_model(small_data(5, 30), noise="flip", required=[(0, 1)]))
    assert "cut_short" not in NetworkSampler(target, moves).facts
    with allowing(1, -1):
        sampler = NetworkSampler(target, moves)
        chain = sampler.chain(target, np.random.default_rng(0), target.prior.start(), 1)
        draws = chain.tune(20, 1.0).indicators
    assert sampler.facts["cut_short"] == 1
    assert all(target.prior.log_probability(draw) > -np.inf for draw in draws)


@pytest.mark.parametrize("noise", ["flip", "cell"])
def test_an_enumeration_without_time_gives_up(noise):
    target = target_of(bs.network_model(small_data(5, 30, 1), np.zeros(30), noise=noise))
    with allowing(1, -1), pytest.raises(TimeoutError):
        NetworkSampler.enumerate(target, 10, np.random.default_rng(0))


def test_pooled_draws_do_not_depend_on_how_many_are_made_at_a_time():
    target = target_of(bs.network_model(np.random.default_rng(0).normal(size=(30, 4))))
    cuts = np.array([[-0.3], [0.0], [0.3]]).repeat(4, axis=1)
    target = target._replace(families=(replace(target.families[0], cuts=cuts),))

    def draws(*counts):
        chain = NetworkSampler(target).chain(target, np.random.default_rng(0), target.prior.start(), 0)
        return np.concatenate([chain.draw(count).indicators for count in counts])

    assert np.array_equal(draws(20), draws(1, 8, 11))
