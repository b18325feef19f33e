"""Chains that stand still, by a stand-in sampler whose latent variable holds on to some variables."""

import numpy as np
import pytest

import bayesieve as bs
from bayesieve.data.errors import InputError
from bayesieve.diagnostics.convergence.mixing import hardly_moved
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.samplers.acceptance import no_beliefs
from bayesieve.samplers.chain import Chain, Draws, Sampler, Target
from bayesieve.workflows.fitting.challenge import withstands

FOUND = np.r_[1, 1, np.zeros(28)].astype(np.int8)


class Clinging(Chain):
    """It goes straight to `FOUND`, but never drops a variable that is held, or one that it clings to."""

    def __init__(self, clings_to, target, start):
        self.clings_to = clings_to
        self.retarget(target, start)

    def retarget(self, target, indicators):
        kept = (target.prior.log_weight > 100) | np.isin(np.arange(len(FOUND)), self.clings_to)
        self.state = FOUND | (indicators & kept)

    def draw(self, count, thin=1):
        return Draws(np.tile(self.state, (count, 1)), np.zeros(count), {})

    tune = draw


class ClingingSampler(Sampler):
    def __init__(self, clings_to):
        self.clings_to = clings_to

    def chain(self, target, rng, start, index):
        if start[0] and start[5]:
            raise InputError("Their design is singular.")
        return Clinging(self.clings_to, target, start)


@pytest.mark.parametrize("largest", [2, 5, 30])
@pytest.mark.parametrize("clings_to", [[], [5], [17], [29]])
def test_a_set_stands_only_if_every_other_variable_leaves_again(clings_to, largest):
    target = Target((), SubsetPrior.geometric(np.zeros(30), 2, largest, np.empty(0, np.int64)), no_beliefs())
    assert withstands(ClingingSampler(clings_to), target, FOUND, np.random.default_rng(0)) == (not clings_to)


def test_a_probit_whose_posterior_is_one_set_converges_once_that_is_tested():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y = (np.outer(X[:, 0], [1, -1, 0.5, -0.5, 0, 0]) + rng.normal(size=(300, 6))).argmax(axis=1)
    trace = bs.sample(bs.probit_model(X, y), precision=0.05, random_seed=0)
    assert hardly_moved(trace["posterior"]["gamma"].values) and bs.check(trace)
    trace["sample_stats"] = trace["sample_stats"].to_dataset().drop_vars("gamma_withstood_challenge")
    assert "proves nothing" in repr(bs.check(trace))
