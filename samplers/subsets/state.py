"""A subset of the variables, and the one way to change it: flip some, and accept or reject."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import by_address, inner_kernel, kernel
from bayesieve.kernels.runtime.scorer import total_score
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.samplers.acceptance import Beliefs, confirmed, promising, refresh
from bayesieve.samplers.weighted import uniform_below

MEMORY_SLOTS = 2**15
EMPTY_KEY = np.uint64(0x9E3779B97F4A7C15)

_NOW = np.dtype(
    [("size", "i8"), ("key", "u8"), ("log_likelihood", "f8"), ("log_prior", "f8"), ("heat", "f8")]
)
_REMEMBERED = np.dtype([("key", "u8"), ("log_likelihood", "f8")])


@by_address
class Walk(NamedTuple):
    """A chain's target and state. A subset's key is the XOR of a hash of each member that isn't forced."""

    scorers: NDArray[np.int64]
    prior: SubsetPrior
    beliefs: Beliefs
    selected: NDArray[np.int8]
    members: NDArray[np.int64]  # the forced ones first
    now: NDArray  # one record; its size leaves out the forced, and its heat is the likelihood's exponent
    flips: NDArray[np.int64]  # where a move lists the variables that it would change
    proposed: NDArray[np.int64]
    memory: NDArray  # chains keep proposing the same neighbours, so recent scores are kept by key


def new_walk(
    scorers: NDArray[np.int64], prior: SubsetPrior, beliefs: Beliefs, start: NDArray[np.int8]
) -> Walk:
    """Begin at an allowed subset."""
    members, flips, proposed = np.empty((3, len(prior.log_weight) + 1), np.int64)
    now, memory = np.zeros(1, _NOW), np.zeros(MEMORY_SLOTS, _REMEMBERED)
    now["heat"] = 1.0
    walk = Walk(scorers, prior, beliefs, np.array(start, np.int8), members, now, flips, proposed, memory)
    take_stock(walk)
    return walk


@inner_kernel
def variable_key(variable: int) -> np.uint64:
    """Hash a variable's number (splitmix64)."""
    key = np.uint64(variable + 2) * EMPTY_KEY
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@kernel
def take_stock(walk: Walk) -> None:
    """Work everything out from ``walk.selected``."""
    now, count = walk.now[0], 0
    now.key, now.log_prior = EMPTY_KEY, 0.0
    for variable in walk.prior.forced:
        walk.members[count] = variable
        count += 1
    for variable in range(len(walk.selected)):
        if walk.selected[variable] and walk.prior.log_weight[variable] > -np.inf:
            walk.members[count] = variable
            count += 1
            now.key ^= variable_key(variable)
            now.log_prior += walk.prior.log_weight[variable]
    now.size = count - len(walk.prior.forced)
    now.log_prior += walk.prior.log_size[now.size]
    now.log_likelihood = total_score(walk.scorers, walk.members[:count])
    refresh(walk.beliefs, walk.selected)


@kernel
def log_posterior(walk: Walk) -> float:
    """The unnormalised log posterior of the present subset."""
    return walk.now[0].log_prior + walk.now[0].log_likelihood + walk.beliefs.value[0]


@inner_kernel
def member_count(walk: Walk) -> int:
    """How many of ``walk.members`` are in use."""
    return len(walk.prior.forced) + walk.now[0].size


@inner_kernel
def pick_member(walk: Walk, rng: np.random.Generator) -> int:
    """Draw one of the members that aren't forced. There must be one."""
    return walk.members[len(walk.prior.forced) + uniform_below(walk.now[0].size, rng.random())]


@kernel
def try_flips(walk: Walk, count: int, log_hastings: float, rng: np.random.Generator) -> bool:
    """Propose to flip the first ``count`` of ``walk.flips``, which are distinct."""
    now, flips = walk.now[0], walk.flips[:count]
    size, key, prior_gain = now.size, now.key, 0.0
    for variable in flips:
        if walk.prior.log_weight[variable] == -np.inf:
            return False
        sign = -1 if walk.selected[variable] else 1
        size, key = size + sign, key ^ variable_key(variable)
        prior_gain += sign * walk.prior.log_weight[variable]
    if size >= len(walk.prior.log_size):
        return False
    prior_gain += walk.prior.log_size[size] - walk.prior.log_size[now.size]
    remembered = walk.memory[key & np.uint64(MEMORY_SLOTS - 1)]
    if remembered.key != key:
        remembered.log_likelihood = total_score(walk.scorers, walk.proposed[: _list_proposed(walk, flips)])
        remembered.key = key
    log_ratio = now.heat * (remembered.log_likelihood - now.log_likelihood) + prior_gain + log_hastings
    if not (promising(walk.beliefs, log_ratio, rng) and _commit(walk, flips, log_ratio, rng)):
        return False
    now.size, now.key, now.log_likelihood = size, key, remembered.log_likelihood
    now.log_prior += prior_gain
    return True


@inner_kernel
def _list_proposed(walk: Walk, flips: NDArray[np.int64]) -> int:
    count = 0
    _toggle(walk.selected, flips)
    for source in (walk.members[: member_count(walk)], flips):
        for variable in source:
            walk.proposed[count] = variable
            count += walk.selected[variable]
    _toggle(walk.selected, flips)
    return count


@inner_kernel
def _commit(walk: Walk, flips: NDArray[np.int64], log_ratio: float, rng: np.random.Generator) -> bool:
    proposed = walk.proposed[: _list_proposed(walk, flips)]
    _toggle(walk.selected, flips)
    if not confirmed(walk.beliefs, walk.selected, log_ratio, rng):
        _toggle(walk.selected, flips)
        return False
    for position, variable in enumerate(proposed):
        walk.members[position] = variable
    return True


@inner_kernel
def _toggle(selected: NDArray[np.int8], flips: NDArray[np.int64]) -> None:
    for variable in flips:
        selected[variable] ^= 1
