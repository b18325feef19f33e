"""Find out whether chains that never left a set were right to stay.

A move that is judged given latent variables can fail because those have adapted to the present set. So we
hold the other variables in until the latent ones have adapted to them, and let go. The odds of two sets are
the ratio of the rates between them: a variable that never came in, and leaves at once, is improbable.
"""

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.samplers.acceptance import log_belief
from bayesieve.samplers.chain import Chain, Sampler, Target
from bayesieve.samplers.subsets.enumeration import subset_prior

LARGEST_GROUP = 8
HOLD = 1e4  # log odds, which no likelihood of a few more terms outweighs
DRAWS_HELD = 40
DRAWS_TO_RETURN = 40  # a few percent of a usual run, which bounds the probability that we could miss


def withstands(sampler: Sampler, target: Target, found: NDArray[np.int8], rng: np.random.Generator) -> bool:
    """Whether a chain returns to the set ``found`` whichever other variables it is given, and in time."""
    prior = subset_prior(target)
    members, room = np.flatnonzero(found > prior.start()), len(prior.log_size) - 1
    others = rng.permutation(np.flatnonzero(np.isfinite(prior.log_weight) & (found == 0)))
    size = int(np.clip(room - len(members), 1, LARGEST_GROUP))
    groups = [others[first : first + size] for first in range(0, len(others) if room else 0, size)]
    while groups:
        if out_of_time():
            return False
        group = groups.pop()
        chain = _holding(sampler, target, np.append(group, members[: room - len(group)]), rng)
        if len(group) == 1:
            chain = chain or _holding(sampler, target, group, rng)
            if chain and not _returns(chain, target, found):
                return False
        elif not (chain and _returns(chain, target, found)):
            groups += np.array_split(group, 2)  # a large set may be singular, or merely slow to leave
    return True


def _holding(
    sampler: Sampler, target: Target, held: NDArray[np.int64], rng: np.random.Generator
) -> Chain | None:
    """A chain that starts from these variables and can't drop them. None if it can't start there."""
    start = target.prior.start()
    start[held] = 1
    tilted = target._replace(prior=subset_prior(target).tilted(np.where(start, HOLD, 0.0)))
    if not target.prior.log_probability(start) + log_belief(target.beliefs, start) > -np.inf:
        return None
    try:
        return sampler.chain(tilted, rng, start, None)
    except InputError:  # their design is singular
        return None


def _returns(chain: Chain, target: Target, found: NDArray[np.int8]) -> bool:
    for made in range(1, DRAWS_HELD + DRAWS_TO_RETURN):
        if out_of_time():
            break
        (indicators,) = chain.draw(1).indicators
        if made == DRAWS_HELD:
            chain.retarget(target, indicators)
        elif made > DRAWS_HELD and np.array_equal(indicators, found):
            return True
    return False
