"""All that the graph samplers know of a network's likelihood: each node's score, given its parents."""

import functools
import itertools
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayesieve.kernels.parents.sets import MOST_INPUTS, parent_sets
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.kernels.runtime.scorer import Scorer
from bayesieve.models.core.family import Family
from bayesieve.models.priors.subset_prior import SubsetPrior

NANOSECONDS_AT_ONCE = 5e7  # of scoring, between two looks at the clock


class Parents(NamedTuple):
    """One node's posterior. The last axis is for the points of the grid."""

    log_total: NDArray[np.float64]  # of prior weight times likelihood
    inclusion: NDArray[np.float64]  # [source, point]
    sets: NDArray[np.int32]  # [set, position], padded with -1
    probability: NDArray[np.float64]  # [set, point]
    complete: bool  # whether there was time for every set

    def draw(self, points: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
        """Draw a row of ``sets`` at each of these points."""
        bounds = (self.probability.cumsum(axis=0) + np.arange(len(self.log_total))).T.ravel()
        rows = np.searchsorted(bounds, points + rng.random(len(points))) - points * len(self.sets)
        return rows.clip(0, len(self.sets) - 1)


class NodeScores(ABC):
    """Each node's log marginal likelihood given its parents. A new kind of node needs only `scorer`.

    The nodes may share one parameter, such as a flip rate, which is summed over a *grid* of its values.
    They then also set ``log_weight`` and define `at`. The other methods are there to be replaced by faster
    ones.
    """

    units: int  # how many rows or transitions there are
    log_weight: NDArray[np.float64] = np.zeros(1)  # [point]: the grid's prior
    typical_point = 0  # good enough for a first search
    uses_floors = False  # whether `posterior` gains from a ``floor``

    @abstractmethod
    def scorer(self, curve: NDArray[np.float64]) -> Scorer:
        """A new compiled score, for one thread, of the request ``[node, point, *parents]``.

        Only on a grid of several points may the point be `EVERY_POINT`. All scores then go into ``curve``.
        """

    def at(self, points: NDArray[np.int64]) -> Self:
        """The same scores on some points of the grid."""
        return self

    def cost(self, inputs: NDArray) -> NDArray[np.float64]:
        """About how many nanoseconds `posterior` spends on a set of so many parents."""
        return 500.0 + self.units * (1 + inputs)

    def of_sets(self, owners: NDArray[np.int64], sets: NDArray) -> NDArray[np.float64]:
        """``[set, point]``: the scores of parent sets padded with -1, each for its node in ``owners``."""
        scores, sizes = np.empty((len(sets), len(self.log_weight))), (sets >= 0).sum(axis=1)
        scorer = self.scorer(np.empty(len(self.log_weight)))
        for size, point in itertools.product(np.unique(sizes), range(scores.shape[1])):
            requests = np.column_stack([owners, np.full(len(sets), point), sets[:, :size]])
            scores[sizes == size, point] = scorer.each(requests[sizes == size])
        return scores

    def posterior(
        self,
        node: int,
        prior: SubsetPrior,
        rng: np.random.Generator,
        *,
        loop_odds: float = -np.inf,
        resolution: int = 1000,
        floor: NDArray[np.float64] | None = None,
    ) -> Parents:
        """Score every parent set of one node, or as many as there is time for. Threads may share this.

        Parameters
        ----------
        prior
            Over the sources. With a free self-loop, it must rule the node itself out.
        rng
            It picks among the light sets only. ``log_total`` and ``inclusion`` don't depend on it.
        loop_odds
            The log odds of a free self-loop: 0 for even odds.
        resolution
            About how many sets to return at most. All with more than ``1 / resolution`` of the probability
            are there, and an unbiased sample of the others stands for the rest. A set may come twice.
        floor
            A lower bound on ``log_total``.
        """
        free, batch = np.flatnonzero(prior.log_weight > -np.inf), self.batch_size
        listed = (
            (size, loop, free[chosen[first : first + batch]])
            for size in np.flatnonzero(prior.log_size[: len(free) + 1] > -np.inf).tolist()
            for loop in [(), (node,)][: 1 + (loop_odds > -np.inf)]
            for chosen in [_combinations(len(free), size)]
            for first in range(0, len(chosen), batch)
        )
        batches, scores, complete = list[NDArray](), list[NDArray](), True
        for size, loop, chosen in listed:
            if not (complete := not (batches and out_of_time())):
                break
            given, rows = [*prior.forced, *loop], np.full((len(chosen), MOST_INPUTS), -1, np.int32)
            rows[:, : len(given)], rows[:, len(given) : len(given) + size] = given, chosen
            log_prior = (
                prior.log_weight[chosen].sum(axis=1) + prior.log_size[size] + (loop_odds if loop else 0)
            )
            scores.append(
                self.of_sets(np.full(len(rows), node), rows[:, : len(given) + size]) + log_prior[:, None]
            )
            batches.append(rows)
        sets, log_joint = np.vstack(batches), np.vstack(scores)
        log_total = logsumexp(log_joint, axis=0)
        probability = np.exp(log_joint - log_total)
        members = sets[:, : int((sets[-1] >= 0).sum()) + 1].T + 1  # the first count takes the padding
        inclusion = np.column_stack(
            [
                sum(np.bincount(each, own, len(prior.log_weight) + 1) for each in members)
                for own in probability.T
            ]
        )
        chance = np.minimum(resolution * probability.mean(axis=1), 1)  # systematic sampling
        kept = np.diff(np.floor(rng.random() + chance.cumsum()), prepend=0) > 0
        weights = probability[kept] / chance[kept, None]
        return Parents(log_total, inclusion[1:].clip(max=1), sets[kept], weights / weights.sum(0), complete)

    @property
    def batch_size(self) -> int:
        """How many sets to give `of_sets` between two looks at the clock."""
        return 1 + int(NANOSECONDS_AT_ONCE / (300 + 2 * self.units))


@functools.lru_cache(maxsize=MOST_INPUTS + 1)
def _combinations(count: int, size: int) -> NDArray[np.int32]:
    """``[set, position]``, in lexical order."""
    sets = np.empty((1, 0), np.int32)
    for _ in range(size):
        rows, added = np.nonzero(np.arange(count) > sets.max(axis=1, initial=-1, keepdims=True))
        sets = np.column_stack([sets[rows], added.astype(np.int32)])
    return sets


class NoData(NodeScores):
    """The scores under which a sampler draws from the prior."""

    units = 0

    def scorer(self, curve: NDArray[np.float64]) -> Scorer:
        return Scorer(_zero, (curve,))


@kernel
def _zero(pointer: Any, request: NDArray[np.int64]) -> float:
    return 0.0


class GraphFamily(Family):
    """A family whose indicators are edges, and whose log likelihood is a sum over the nodes."""

    moves: ClassVar[str] = "graph"
    hubs = False  # whether the sampler learns each node's propensity to regulate

    @abstractmethod
    def node_scores(self) -> NodeScores:
        """Those of the training data."""

    def pooled(self) -> list[Self]:
        """The families whose posteriors are averaged, such as one for each cut. Most stand alone."""
        return [self]

    def log_joint(self, indicators: NDArray) -> NDArray[np.float64]:
        """The log of prior weight times likelihood at each point of the grid, from the compiled scores."""
        scores = self.node_scores()
        return scores.log_weight + scores.of_sets(np.arange(len(indicators)), parent_sets(indicators)).sum(0)
