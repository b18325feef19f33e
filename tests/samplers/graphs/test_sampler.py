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
