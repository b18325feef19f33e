"""A `Target` over graphs, in the form that their samplers read."""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.parents.sets import MOST_INPUTS, parent_sets
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.models.networks.node_scores import GraphFamily, NoData, NodeScores, Parents
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.samplers.chain import Target

PILOT_PARENTS = 3
PILOT_SETS_AT_ONCE = 50_000
MOST_KEPT_WEIGHTS, LEAST_RESOLUTION = 2e7, 500
BEST_SET_RESOLUTION = 30  # without draws, only a set that stands out is of use


class GraphTarget(NamedTuple):
    """The nodes' scores, and the prior over edges."""

    scores: NodeScores
    prior: GraphPrior

    @classmethod
    def of(cls, target: Target) -> "GraphTarget":
        scores = cast(GraphFamily, target.families[0]).node_scores() if target.families else NoData()
        return cls(scores, GraphPrior.of(target.prior))

    @property
    def cost(self) -> float:
        """About how many nanoseconds it takes to score every parent set."""
        inputs = (
            np.arange(MOST_INPUTS + 1) + self.prior.required.sum(axis=0)[:, None] + self.prior.free_loops / 2
        )
        return float((self.prior.set_counts() * self.scores.cost(inputs)).sum())

    def at(self, points: NDArray | int) -> "GraphTarget":
        """The same on some points of the scores' grid."""
        return self._replace(scores=self.scores.at(np.atleast_1d(points)))

    def log_weights(self, owners: NDArray | int, sets: NDArray) -> NDArray[np.float64]:
        """[set, point]: the log of prior times likelihood, for sets that hold the required parents."""
        prior, owners = self.prior, (owners + np.zeros(len(sets), np.int64))[:, None]
        chosen = (sets >= 0) & ~prior.required[sets, owners]
        sizes = (chosen & ((sets != owners) | (not prior.free_loops))).sum(axis=1, keepdims=True)
        log_prior = np.where(chosen, prior.log_weight[sets, owners], 0).sum(axis=1, keepdims=True)
        return log_prior + prior.log_size[owners, sizes] + self.scores.of_sets(owners[:, 0], sets)

    def log_weights_in_time(self, owners: NDArray | int, sets: NDArray) -> NDArray[np.float64]:
        """`log_weights` at the first point, or a `TimeoutError` once the time is out."""
        owners, weights = np.broadcast_to(owners, len(sets)), np.empty(len(sets))
        for first in range(0, len(sets), size := self.scores.batch_size):
            if out_of_time():
                raise TimeoutError
            batch = slice(first, first + size)
            weights[batch] = self.log_weights(owners[batch], sets[batch])[:, 0]
        return weights

    def posteriors(
        self, nodes: NDArray[np.int64], draws: int, rng: np.random.Generator, floors: NDArray | None = None
    ) -> list[Parents]:
        """Sweep some nodes, keeping enough sets for so many draws, or raise a `TimeoutError`."""
        (scores, prior), posteriors = self, list[Parents]()
        affordable = int(MOST_KEPT_WEIGHTS / (len(prior.required) * len(scores.log_weight)))
        kept = max(LEAST_RESOLUTION, min(4 * draws, affordable)) if draws else BEST_SET_RESOLUTION
        for node, own, loop_odds in prior.by_target(nodes):
            floor = None if floors is None else floors[node]
            posteriors.append(
                scores.posterior(node, own, rng, loop_odds=loop_odds, resolution=kept, floor=floor)
            )
            if out_of_time():
                raise TimeoutError
        return posteriors

    def pilot_scores(self) -> NDArray[np.float64]:
        """[node, point]: a lower bound on each node's log total, by adding its best parent a few times."""
        count = len(self.prior.required)
        batches = np.array_split(np.arange(count), min(count, 1 + count**2 // PILOT_SETS_AT_ONCE))
        return np.vstack([self._pilot_scores(nodes) for nodes in batches])

    def unrelated_scores(self) -> NDArray[np.float64]:
        """[node, point]: a guess at the log total of the sets that the pilot passes over.

        It is as if each did as well as the worse of two single parents.
        """
        prior, nodes = self.prior, np.arange(len(self.prior.required))
        possible, scores = np.isfinite(prior.log_weight), []
        for sources in (possible.argmax(axis=0), nodes[-1] - possible[::-1].argmax(axis=0)):
            edges = prior.required.copy()
            edges[sources, nodes] |= possible[sources, nodes] & (edges.sum(axis=0) < MOST_INPUTS)
            scores.append(self.scores.of_sets(nodes, parent_sets(edges)))
        with np.errstate(divide="ignore"):
            totals = prior.log_node_totals()
            log_mass = prior.log_size[:, 0] + totals + np.log(-np.expm1(-totals))  # less the smallest set's
        return log_mass[:, None] + np.minimum(*scores)

    def _pilot_scores(self, nodes: NDArray[np.int64]) -> NDArray[np.float64]:
        prior, typical = self.prior, self.at(self.scores.typical_point)
        edges, possible = prior.required[:, nodes], np.isfinite(prior.log_weight[:, nodes])
        scores = self.log_weights(nodes, parent_sets(edges))
        for _ in range(min(np.isfinite(prior.log_size).sum(axis=1).max() - 1, PILOT_PARENTS)):
            sizes, gains = edges.sum(axis=0), np.full(edges.shape, -np.inf)
            sources, places = np.nonzero(possible & ~edges & (sizes < MOST_INPUTS))
            sets = parent_sets(edges)[places, : sizes.max() + 1]
            sets[np.arange(len(sets)), sizes[places]] = sources
            gains[sources, places] = typical.log_weights_in_time(nodes[places], sets)
            grown = np.flatnonzero(gains.max(axis=0) > -np.inf)
            edges[gains.argmax(axis=0)[grown], grown] = True
            added = self.log_weights(nodes[grown], parent_sets(edges)[grown])
            scores[grown] = np.logaddexp(scores[grown], added)
        return scores
