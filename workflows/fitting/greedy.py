"""The greedy search for the most probable subset: equation 12 in Mukherjee et al. (2009)."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.samplers.chain import Target
from bayesieve.samplers.pymc.blocks import find_blocks
from bayesieve.samplers.pymc.conditional import Conditional
from bayesieve.samplers.subsets.enumeration import log_posteriors, subset_prior

_LEAST_RISE = 1e-9  # below this, two subsets differ by rounding alone


def greedy_search(
    model: pm.Model | None = None, restarts: int = 20, *, random_seed: Any = None
) -> pd.DataFrame:
    """Add or remove one variable at a time for as long as the posterior rises.

    The first climb starts from the empty set, as in the paper's Table 1, and each restart from a draw from
    the prior. It gives no probabilities, and can't see parity; `sample` does both.

    Parameters
    ----------
    model
        One whose only free variable is a subset, as from `boolean_model`; by default, the one in context.
    restarts
        The number of further climbs.
    random_seed
        A seed or a Generator.

    Returns
    -------
    DataFrame
        The peaks, the highest first: ``variables``, ``log_posterior`` up to a constant, and the number of
        ``climbs`` that ended there.

    Examples
    --------
    >>> X, y, _ = bs.simulate.boolean("A & B", random_seed=1)
    >>> sorted(bs.greedy_search(bs.boolean_model(X, y), random_seed=1).variables[0])
    ['A', 'B']
    """
    model, rng = pm.modelcontext(model), np.random.default_rng(random_seed)
    blocks = find_blocks(model)
    if (
        len(blocks) != 1
        or len(model.free_RVs) != 1
        or blocks[0].moves != "subset"
        or not blocks[0].likelihoods
    ):
        raise InputError(
            "The greedy search needs a model like boolean_model's, whose one free variable is a subset."
        )
    if restarts < 0:
        raise InputError(f"restarts can't be negative, but it is {restarts}.")
    conditional = Conditional(model, blocks[0], {})
    bound = conditional.bind({})
    target = conditional.target({}, bound)
    prior, names = subset_prior(target), target.families[0].names
    starts = [conditional.start, *(prior.sample(rng) for _ in range(restarts))]
    peaks = [_climb(target, np.flatnonzero(start > prior.start())) for start in starts]
    heights = {members: height for members, height in peaks if height > -np.inf}
    climbs = Counter(members for members, _ in peaks)
    rows = [
        (tuple(names[variable] for variable in sorted([*prior.forced, *members])), height, climbs[members])
        for members, height in sorted(heights.items(), key=lambda peak: -peak[1])
    ]
    return pd.DataFrame(rows, columns=["variables", "log_posterior", "climbs"])


def _climb(target: Target, members: NDArray[np.int64]) -> tuple[tuple[int, ...], float]:
    candidates = np.flatnonzero(np.isfinite(subset_prior(target).log_weight))
    while True:
        # Row 0 stays; each other row flips one candidate.
        flips = np.append(-1, candidates)[:, None]
        sets = np.hstack(
            [np.where(members == flips, -1, members), np.where(np.isin(flips, members), -1, flips)]
        )
        scores = log_posteriors(target, sets)
        best = scores.argmax()
        if not scores[best] > scores[0] + _LEAST_RISE:
            return tuple(sorted(members.tolist())), float(scores[0])
        members = sets[best][sets[best] >= 0]
