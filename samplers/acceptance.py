"""Metropolis-Hastings acceptance in two stages, so that any belief is honoured exactly and cheaply.

A move first computes its log ratio from the priors and likelihoods that we know, then::

    if not promising(beliefs, log_ratio, rng): reject
    write the proposal into `selected`
    if not confirmed(beliefs, selected, log_ratio, rng): undo it, and reject

A Gibbs draw from the known terms is a proposal with a log ratio of 0. The first stage is clipped
(Banterle et al. 2019), so a state that only the beliefs favour is still tried.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import by_address, inner_kernel, kernel
from bayesieve.kernels.runtime.scorer import total_score

FIRST_STAGE_BOUND = 3.0  # at least exp(-3) of all proposals reach the beliefs


@by_address
class Beliefs(NamedTuple):
    """All other terms of the model that depend on the indicators. Each chain has its own."""

    scorers: NDArray[np.int64]  # empty when there are no such terms
    argument: NDArray[np.int64]  # carries the address of the indicators to the scorer
    value: NDArray[np.float64]  # one number: the log belief in the chain's present state
    groups: NDArray[np.int64]  # rows of flat indices, padded with -1, that are worth flipping together


def no_beliefs() -> Beliefs:
    """The beliefs of a model with nothing but a known prior and likelihoods."""
    return Beliefs(np.empty((0, 2), np.int64), np.zeros(1, np.int64), np.zeros(1), np.empty((0, 2), np.int64))


@kernel
def log_belief(beliefs: Beliefs, selected: NDArray[np.int8]) -> float:
    """Evaluate the beliefs at flat, contiguous indicators."""
    beliefs.argument[0] = selected.ctypes.data
    return total_score(beliefs.scorers, beliefs.argument)


@kernel
def refresh(beliefs: Beliefs, selected: NDArray[np.int8]) -> None:
    """Take note of a state that was set rather than accepted."""
    beliefs.value[0] = log_belief(beliefs, selected)


@kernel
def accept(log_ratio: float, rng: np.random.Generator) -> bool:
    """Accept with probability min(1, ratio). NaN rejects."""
    return log_ratio >= 0 or (log_ratio > -40 and rng.random() < math.exp(log_ratio))


@inner_kernel
def _first_stage(log_ratio: float) -> float:
    return min(max(log_ratio, -FIRST_STAGE_BOUND), FIRST_STAGE_BOUND)


@inner_kernel
def promising(beliefs: Beliefs, log_ratio: float, rng: np.random.Generator) -> bool:
    """The first stage, which is the whole decision when there are no beliefs."""
    if len(beliefs.scorers) == 0 or not log_ratio > -np.inf:
        return accept(log_ratio, rng)
    return accept(_first_stage(log_ratio), rng)


@inner_kernel
def confirmed(
    beliefs: Beliefs, selected: NDArray[np.int8], log_ratio: float, rng: np.random.Generator
) -> bool:
    """The second stage, with the proposal already written into ``selected``."""
    if len(beliefs.scorers) == 0:
        return True
    proposed = log_belief(beliefs, selected)
    if not accept(log_ratio - _first_stage(log_ratio) + proposed - beliefs.value[0], rng):
        return False
    beliefs.value[0] = proposed
    return True
