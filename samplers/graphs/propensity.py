"""Learn each node's propensity to regulate, so that a source with some sure targets more easily gains others.

Propensities have independent exponential priors, and multiply the weights of a source's edges. Given the
other targets' parents, a source's mean propensity is in proportion to one plus its number of targets. Each
target takes that as its weights, so its own data never count twice, and the targets take turns until they
agree: belief propagation, with a mean for a message.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.models.networks.node_scores import Parents
from bayesieve.models.priors.graph_prior import GraphPrior, log_column_sums
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.samplers.graphs.target import GraphTarget

SHAPE = 1.0  # of a propensity's gamma prior
ROUNDS = 12
RESOLUTION = 2000  # parent sets that stand for one target's posterior
PILOT_COST = 4e9  # nanoseconds, past which the first pass allows fewer parents


class Pilot(NamedTuple):
    """One target's posterior under equal propensities."""

    log_weight: NDArray[np.float64]  # [source]; minus infinity unless its edge counts towards the size
    sets: NDArray[np.integer]  # [set, position], padded with -1
    probability: NDArray[np.float64]  # [set]

    @classmethod
    def of(cls, prior: SubsetPrior, found: Parents) -> "Pilot":
        return cls(prior.log_weight, found.sets, found.probability[:, 0])


def propensities(pilots: Iterable[Pilot]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each source's propensity, and ``[source, pilot]`` the part of it that each pilot's target gave."""
    weights, sets, probabilities = zip(*pilots, strict=True)
    log_weight, members, probability = (
        np.column_stack(weights),
        np.vstack(sets),
        np.concatenate(probabilities),
    )
    owners = np.repeat(np.arange(len(sets)), list(map(len, sets)))
    rows, places = np.nonzero((members >= 0) & np.isfinite(log_weight[members, owners[:, None]]))
    cells = members[rows, places].astype(np.int64) * len(sets) + owners[rows]
    holds = csr_array((np.ones(len(rows)), (rows, cells)), (len(members), log_weight.size))
    sizes, given = np.bincount(rows, minlength=len(members)), np.zeros(log_weight.shape)
    before = log_column_sums(log_weight, int(sizes.max()))[owners, sizes]
    for _ in range(ROUNDS):
        tilt = np.log(SHAPE + given.sum(axis=1, keepdims=True) - given)
        after = log_column_sums(log_weight + tilt, int(sizes.max()))[owners, sizes]
        shares = probability * np.exp(holds @ tilt.ravel() + before - after)
        given = (holds.T @ (shares / np.bincount(owners, shares)[owners])).reshape(given.shape)
    return SHAPE + given.sum(axis=1), given


def with_propensities(target: GraphTarget) -> GraphPrior:
    """The prior under the learned propensities, or a `TimeoutError`. The first pass ignores cycles."""
    prior, rng, pilots = target.prior, np.random.default_rng(0), []
    scores, largest = target.at(target.scores.typical_point).scores, prior.log_size.shape[1] - 1
    while largest > 1 and target._replace(prior=prior.capped(largest)).cost > PILOT_COST:
        largest -= 1
    for node, own, loop_odds in prior.capped(largest).by_target():
        pilots.append(
            Pilot.of(own, scores.posterior(node, own, rng, loop_odds=loop_odds, resolution=RESOLUTION))
        )
        if out_of_time():
            raise TimeoutError
    total, given = propensities(pilots)
    return prior.reweighted(np.log(total[:, None] - given))
