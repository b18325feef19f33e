"""Each phase obeys `max_seconds`, by a clock that only the work of scoring and drawing moves."""

import numpy as np
import pymc as pm
import pytest
import reference

import bayesieve as bs
from bayesieve.kernels.runtime import clock
from bayesieve.kernels.runtime.scorer import Scorer
from bayesieve.samplers.subsets import enumeration
from bayesieve.samplers.subsets.sampler import SubsetChain

LIMIT = 20


@pytest.fixture
def charge(monkeypatch):
    """Make a function cost so many seconds, and give the list that holds the time."""
    now = [0.0]
    monkeypatch.setattr(type(clock.working_clock), "__call__", lambda _: now[0])

    def charge(owner, name, seconds):
        work = getattr(owner, name)

        def slow(*given):
            now[0] += seconds(*given)
            return work(*given)

        monkeypatch.setattr(owner, name, slow)
        return now

    return charge


@pytest.fixture(scope="module")
def wide():
    return bs.boolean_model(*reference.small_problem(count=60))


@pytest.mark.parametrize("seconds_a_draw", [0.004, 0.03, 0.3])
def test_searches_starts_tuning_and_draws_end_in_time(wide, charge, seconds_a_draw):
    now = charge(SubsetChain, "anneal", lambda chain, heats, thin=1: len(heats) * thin * seconds_a_draw)
    with pytest.warns(bs.ConvergenceWarning, match="seconds ran out"):
        bs.sample(wide, max_seconds=LIMIT, precision=0.005, cores=1, exact=False, random_seed=0)
    assert LIMIT <= now[0] < 1.25 * LIMIT


def test_a_slow_clock_that_ends_nothing_changes_nothing(wide, charge):
    quick = bs.sample(wide, cores=1, exact=False, random_seed=0)
    charge(SubsetChain, "anneal", lambda chain, heats, thin=1: len(heats) * thin * 0.004)
    slow = bs.sample(wide, cores=1, exact=False, random_seed=0)
    assert quick["posterior"].dataset.equals(slow["posterior"].dataset)


def test_a_screen_that_is_cut_short_is_not_converged(wide, charge):
    now = charge(Scorer, "each", lambda scorer, sets: 0.01 * len(sets))
    with pytest.warns(bs.ConvergenceWarning, match="before the search was done"):
        trace = bs.sample(wide, max_seconds=LIMIT, cores=1, exact=False, random_seed=0)
    assert not bs.check(trace) and now[0] < LIMIT


def test_an_enumeration_that_proves_too_slow_is_refused_or_left_for_chains(charge):
    model = bs.boolean_model(*reference.small_problem(count=25))
    now = charge(enumeration, "_score_sets", lambda *given: 5e-4 * len(given[3]))
    with pytest.raises(bs.InputError, match="takes more than 20 seconds"):
        bs.sample(model, max_seconds=LIMIT, exact=True)
    assert now[0] < 1.25 * LIMIT
    now[0] = 0.0
    verdict = bs.check(bs.sample(model, max_seconds=LIMIT, random_seed=0))
    assert verdict and not verdict.exact and LIMIT / 2 < now[0] < LIMIT


def test_an_enumeration_that_cannot_end_in_time_is_refused_at_once(charge):
    now = charge(enumeration, "_score_sets", lambda *given: 1)
    with pytest.raises(bs.InputError, match="max_seconds"):
        bs.sample(
            bs.boolean_model(*reference.small_problem(count=100), max_size=5), max_seconds=1, exact=True
        )
    assert now[0] == 0


def test_nuts_and_its_tuning_end_in_time_and_every_chain_has_draws(charge):
    X, y = reference.small_problem()
    with pm.Model():
        bs.NoisyBoolean("y", X, pm.Bernoulli("gamma", pm.Beta("rate", 1, 3), shape=6), observed=y)
        now = charge(pm.NUTS, "astep", lambda *given: 0.1)
        with pytest.warns(bs.ConvergenceWarning, match="seconds ran out"):
            trace = bs.sample(max_seconds=LIMIT, target_accept=0.8, cores=1, random_seed=0)
    assert LIMIT <= now[0] < 1.25 * LIMIT
    assert np.greater_equal(trace["posterior"]["rate"].shape, (4, 20)).all()
