"""Learn what a model's beliefs allow and favour by evaluating them. It shapes proposals, never the target."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.models.priors.subset_prior import Prior
from bayesieve.samplers.acceptance import Beliefs, log_belief
from bayesieve.samplers.pymc.beliefs import BoundTerms
from bayesieve.samplers.subsets.enumeration import stack_sets

RANDOM_TRIES = 2000
LARGEST_TILT = 30.0
LEAST_SYNERGY = 1.5  # nats; single flips find a weaker one by themselves
MOST_INTERACTING = 200


def allowed_start(
    bound: BoundTerms, prior: Prior, names: list[str], hints: list[NDArray]
) -> NDArray[np.int8]:
    """Find flat indicators that both the prior and the beliefs allow. The hints are tried last."""
    shape, given = prior.start().shape, (np.array(hint, np.int8).ravel() for hint in hints)
    for state in itertools.chain(_starts_to_try(bound, prior), given):
        if _allowed(bound.beliefs, state) and prior.log_probability(state.reshape(shape)) > -np.inf:
            return state
    raise InputError(
        f"Found no choice of variables that both the prior and {listing(names)} allow. Check that the "
        "constraints can be met within `max_size`; if so, give such a choice as the `initval`."
    )


def single_effects(beliefs: Beliefs, start: NDArray[np.int8]) -> NDArray[np.float64]:
    """The log odds that the beliefs give each indicator at the start; 0 where they forbid the flip."""
    return np.nan_to_num(_gains(beliefs, start), nan=0, posinf=0, neginf=0).clip(-LARGEST_TILT, LARGEST_TILT)


def rewarded_groups(bound: BoundTerms, start: NDArray[np.int8]) -> NDArray[np.int64]:
    """Find small groups that the beliefs favour together, though not one by one."""
    if _allowed(bound.beliefs, np.ones_like(start)):
        groups = set(_groups(bound.beliefs, start))
    else:  # a cap on the size hides what the other terms favour
        groups = {group for _ in _each_term(bound) for group in _groups(bound.beliefs, start)}
    return stack_sets([np.empty((0, 2), np.int64), *(np.array([group]) for group in sorted(groups))])


def _starts_to_try(bound: BoundTerms, prior: Prior) -> Iterator[NDArray[np.int8]]:
    smallest, rng = prior.start().ravel(), np.random.default_rng(0)
    yield smallest
    needed = smallest.copy()
    for _ in _each_term(bound):
        if not _allowed(bound.beliefs, needed) and _allowed(bound.beliefs, np.ones_like(needed)):
            optional = rng.permutation(np.flatnonzero(needed == 0))
            needed = _shrink(np.ones_like(needed), optional, lambda state: _allowed(bound.beliefs, state))
    yield needed
    for attempt in range(RANDOM_TRIES):
        state = (needed if attempt % 2 else smallest).copy()
        state[rng.integers(len(state), size=rng.geometric(0.25))] = 1
        yield state


def _groups(beliefs: Beliefs, start: NDArray[np.int8]) -> Iterator[tuple[int, ...]]:
    alone, among_all = (np.nan_to_num(_gains(beliefs, state)).clip(-1e6, 1e6) for state in (start, start | 1))
    synergy = among_all - alone
    if len(synergy) > MOST_INTERACTING:
        synergy -= np.median(synergy)  # what all have in common is about the size
    ranked = np.argsort(-np.abs(synergy), kind="stable")[:MOST_INTERACTING]
    interacting = ranked[(np.abs(synergy[ranked]) > 1e-6) & (start[ranked] == 0)]
    for variable in interacting[synergy[interacting] > LEAST_SYNERGY]:
        state = start.copy()
        state[interacting] = 1

        def still_gains(state: NDArray[np.int8], variable: int = variable) -> bool:
            return _gain(beliefs, state, variable) > alone[variable] + LEAST_SYNERGY

        if still_gains(state):
            group = np.flatnonzero(_shrink(state, interacting[interacting != variable], still_gains) > start)
            yield tuple(group.tolist())


def _each_term(bound: BoundTerms) -> Iterator[None]:
    """Switch on one term at a time."""
    for term in range(len(bound.counted)):
        bound.counted[:] = np.arange(len(bound.counted)) == term
        yield
    bound.counted[:] = True


def _shrink(state: NDArray[np.int8], optional: NDArray, holds: Callable[[NDArray], bool]) -> NDArray[np.int8]:
    """Turn off as many optional indicators as leave a condition true, by halves."""
    state[optional] = 0
    if len(optional) and not holds(state):
        state[optional] = 1
        for half in np.array_split(optional, 2) if len(optional) > 1 else ():
            _shrink(state, half, holds)
    return state


def _allowed(beliefs: Beliefs, state: NDArray[np.int8]) -> bool:
    return log_belief(beliefs, state) > -np.inf


def _gains(beliefs: Beliefs, state: NDArray[np.int8]) -> NDArray[np.float64]:
    gains = np.empty(len(state))
    _fill_gains(beliefs, state.copy(), gains)
    return gains


@kernel
def _gain(beliefs: Beliefs, state: NDArray[np.int8], variable: int) -> float:
    """The log belief with a variable in, less that with it out."""
    was = state[variable]
    state[variable] = 1
    gain = log_belief(beliefs, state)
    state[variable] = 0
    gain -= log_belief(beliefs, state)
    state[variable] = was
    return gain


@kernel
def _fill_gains(beliefs: Beliefs, state: NDArray[np.int8], gains: NDArray[np.float64]) -> None:
    for variable in range(len(state)):
        gains[variable] = _gain(beliefs, state, variable)
