"""Metropolis-Hastings moves over subsets. Each leaves the posterior as it is, on its own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import by_address, inner_kernel, kernel
from bayesieve.samplers.subsets.state import Walk, log_posterior, member_count, pick_member, try_flips
from bayesieve.samplers.weighted import Weighted, draw_index, uniform_below


@by_address
class Proposals(NamedTuple):
    """What the moves propose. It is fixed before sampling."""

    variables: Weighted
    sets: NDArray[np.int64]  # good subsets, padded with -1, in the order of their keys
    keys: NDArray[np.uint64]
    set_weights: Weighted
    published: bool


@kernel
def flip_one(walk: Walk, rng: np.random.Generator) -> bool:
    """Add or remove one variable, chosen uniformly: equations 9 and 10 in Mukherjee et al. (2009)."""
    walk.flips[0] = uniform_below(len(walk.selected), rng.random())
    return try_flips(walk, 1, 0.0, rng)


@kernel
def add_or_remove(walk: Walk, variables: Weighted, rng: np.random.Generator) -> bool:
    """Add a variable drawn by weight, or remove a member."""
    size = walk.now[0].size
    if rng.random() < 0.5:
        walk.flips[0] = entering = draw_index(variables, rng)
        log_hastings = -np.log(size + 1.0) - variables.log_probability[entering]
        return not walk.selected[entering] and try_flips(walk, 1, log_hastings, rng)
    if size == 0:
        return False
    walk.flips[0] = leaving = pick_member(walk, rng)
    return try_flips(walk, 1, np.log(float(size)) + variables.log_probability[leaving], rng)


@kernel
def swap(walk: Walk, variables: Weighted, rng: np.random.Generator) -> bool:
    """Replace a member by a variable drawn by weight."""
    entering = draw_index(variables, rng)
    if walk.now[0].size == 0 or walk.selected[entering]:
        return False
    leaving = pick_member(walk, rng)
    walk.flips[0], walk.flips[1] = leaving, entering
    return try_flips(walk, 2, variables.log_probability[leaving] - variables.log_probability[entering], rng)


@kernel
def jump(walk: Walk, proposals: Proposals, rng: np.random.Generator) -> bool:
    """Go from one listed subset to another. One-variable moves can't reach parity, or cross between modes."""
    here = _find(proposals.keys, walk.now[0].key)
    if here < 0:
        return False
    there, count = draw_index(proposals.set_weights, rng), 0
    for variable in proposals.sets[there]:
        if variable >= 0 and not walk.selected[variable]:
            walk.flips[count] = variable
            count += 1
    for variable in walk.members[len(walk.prior.forced) : member_count(walk)]:
        if not _holds(proposals.sets[there], variable):
            walk.flips[count] = variable
            count += 1
    log_probability = proposals.set_weights.log_probability
    return count > 0 and try_flips(walk, count, log_probability[here] - log_probability[there], rng)


@kernel
def flip_group(walk: Walk, group: NDArray[np.int64], rng: np.random.Generator) -> bool:
    """Flip several variables at once. The group must be chosen without regard to the state."""
    count = 0
    for variable in group:
        if variable >= 0:
            walk.flips[count] = variable
            count += 1
    return try_flips(walk, count, 0.0, rng)


@kernel
def move(walk: Walk, proposals: Proposals, rng: np.random.Generator) -> bool:
    """Make one move of a random kind."""
    if proposals.published:
        return flip_one(walk, rng)
    kind, groups = rng.random(), walk.beliefs.groups
    if kind < 0.5:
        return add_or_remove(walk, proposals.variables, rng)
    if kind < 0.8:
        return swap(walk, proposals.variables, rng)
    if kind < 0.84 and len(groups):
        return flip_group(walk, groups[uniform_below(len(groups), rng.random())], rng)
    if kind < 0.97:
        return jump(walk, proposals, rng)
    # Seldom, because the union of two good sets is large, and so costs most to score.
    return flip_group(walk, proposals.sets[draw_index(proposals.set_weights, rng)], rng)


@kernel
def run(
    walk: Walk,
    proposals: Proposals,
    moves: int,
    heats: NDArray[np.float64],
    indicators: NDArray[np.int8],
    log_posteriors: NDArray[np.float64],
    rng: np.random.Generator,
) -> None:
    """Record one draw at each heat into ``indicators``, which start as zeros."""
    for draw, heat in enumerate(heats):
        walk.now[0].heat = heat
        # An odd or even number of moves at random, or a flat target would make the chain periodic.
        for _ in range(moves + (rng.random() < 0.5)):
            move(walk, proposals, rng)
        for variable in walk.members[: member_count(walk)]:
            indicators[draw, variable] = 1
        log_posteriors[draw] = log_posterior(walk)


@inner_kernel
def _find(keys: NDArray[np.uint64], key: np.uint64) -> int:
    low, length = 0, len(keys)
    while length > 1:
        half = length // 2
        low += half if keys[low + half] <= key else 0
        length -= half
    return low if keys[low] == key else -1


@inner_kernel
def _holds(members: NDArray[np.int64], variable: int) -> bool:
    found = False
    for member in members:
        found |= member == variable
    return found
