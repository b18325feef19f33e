"""Each move alone must leave exact draws exact, and must stop doing so when its ratio is broken."""

import types

import numba
import numpy as np
import pytest
import reference

import bayesieve as bs
from bayesieve.kernels.runtime.scorer import addresses
from bayesieve.models.core.distribution import distribution_of
from bayesieve.models.priors.prior_distribution import fixed_prior
from bayesieve.samplers.chain import Target
from bayesieve.samplers.subsets import moves as subset_moves
from bayesieve.samplers.subsets.sampler import SubsetSampler
from bayesieve.samplers.subsets.state import new_walk, take_stock, try_flips

MOVES = ["flip_one", "add_or_remove", "swap", "jump", "flip_group"]
WEIGHTS = np.array([1, 2, 0.5, 3, 1, 1])
STARTS = 20_000


@numba.njit
def broken_try_flips(walk, count, log_hastings, rng):
    """Drop the Hastings term; give the symmetric moves, which have none, a wrong one."""
    return try_flips(walk, count, 1.0 if log_hastings == 0 else 0.0, rng)


def driver(accept):
    def rebuilt(name):
        code = getattr(subset_moves, name).py_func.__code__
        return numba.njit(types.FunctionType(code, {**vars(subset_moves), "try_flips": accept}))

    flip_one, add_or_remove, swap, jump, flip_group = map(rebuilt, MOVES)

    @numba.njit
    def drive(walk, proposals, kind, states, rng):
        for state in states:
            for variable in range(len(state)):
                walk.selected[variable] = state[variable]
            take_stock(walk)
            for _ in range(10):
                if kind == 0:
                    flip_one(walk, rng)
                elif kind == 1:
                    add_or_remove(walk, proposals.variables, rng)
                elif kind == 2:
                    swap(walk, proposals.variables, rng)
                elif kind == 3:
                    jump(walk, proposals, rng)
                elif kind == 4:
                    flip_group(walk, proposals.sets[int(rng.random() * len(proposals.sets))], rng)
                else:
                    raise NotImplementedError
            for variable in range(len(state)):
                state[variable] = walk.selected[variable]

    return drive


@pytest.fixture(scope="module")
def after_moves():
    """Start from exact draws, make one kind of move, and return how far the result is from exact."""
    X, y = reference.small_problem()
    model = bs.boolean_model(X, y, alpha=0.9, max_size=3, weights=WEIGHTS)
    prior, score = fixed_prior(model["gamma"]), reference.boolean_score(X, y)
    states, exact = reference.posterior(
        6, 3, lambda members: score(members) + prior.log_probability(reference.as_indicators([members], 6)[0])
    )
    target = Target.of(distribution_of(model["y"]).family, prior)
    proposals, scorer = SubsetSampler(target).proposals, target.families[0].scorer()
    drivers = {False: driver(try_flips), True: driver(broken_try_flips)}

    def run(move, broken):
        rng = np.random.default_rng(0)
        start = states[rng.choice(len(states), STARTS, p=exact)]
        end, walk = start.copy(), new_walk(addresses([scorer]), target.prior, target.beliefs, start[0])
        drivers[broken](walk, proposals, MOVES.index(move), end, rng)
        return reference.errors_off((end[:, None] == states).all(axis=2), exact), (end != start).any(
            axis=1
        ).mean()

    return run


@pytest.mark.parametrize("move", MOVES)
def test_a_move_alone_leaves_exact_draws_exact(after_moves, move):
    errors, moved = after_moves(move, broken=False)
    assert errors < 4.5
    assert moved > 0.05


@pytest.mark.parametrize("move", MOVES)
def test_a_broken_acceptance_ratio_is_caught(after_moves, move):
    assert after_moves(move, broken=True)[0] > 4.5
