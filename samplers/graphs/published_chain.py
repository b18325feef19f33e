"""The chain of the published moves. They hold each node's rule, so they are for Boolean nodes alone."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from bayesieve.data.errors import InputError
from bayesieve.kernels.parents.flip_score import Rates, draw_rule, truth_bits
from bayesieve.kernels.parents.node_score import new_scratch, pack_nodes
from bayesieve.kernels.parents.sets import MOST_INPUTS, parent_sets
from bayesieve.models.networks.boolean_scores import BooleanScores
from bayesieve.models.networks.node_scores import NoData
from bayesieve.samplers.acceptance import log_belief
from bayesieve.samplers.chain import Draws, Target
from bayesieve.samplers.graphs.chains import GraphChain
from bayesieve.samplers.graphs.published import HeldRules, Preferred, run_published
from bayesieve.samplers.graphs.target import GraphTarget

FINAL_SHARE = 0.5  # of the proposals that are preferential, after tuning
SWEEPS_PER_DRAW = 20


def boolean_scores(target: GraphTarget) -> BooleanScores:
    """The target's scores, which without a likelihood are those of Boolean nodes with no rows."""
    if isinstance(target.scores, NoData):
        nothing = np.empty((0, count := len(target.prior.required)), np.uint8)
        return BooleanScores(pack_nodes(nothing, nothing, np.full(count, 2)), Rates.at(0.5))
    if not isinstance(target.scores, BooleanScores):
        raise InputError("The published moves need Boolean nodes. Use the default moves.")
    return target.scores


class PublishedChain(GraphChain):
    """Tuning lowers the share of preferential proposals from 1."""

    def __init__(
        self, target: Target, preferred: Preferred, rng: np.random.Generator, start: NDArray[np.int8]
    ) -> None:
        self.preferred, self.rng, self.share, self.progress = preferred, rng, FINAL_SHARE, 0.0
        self.retarget(target, start)

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        """The rest of the model sums the rules out, so they are drawn afresh given the graph."""
        super().retarget(target, indicators)
        scores, prior, count = boolean_scores(self.target), self.target.prior, len(self.graph.parents)
        edges, flip_prior, rate = self.graph.edges.reshape(count, count), np.full(1, 0.5), 0.5
        balances = [np.zeros(2 ** int(size), np.int64) for size in edges.sum(axis=0)]
        if scores.nodes.flip:
            log_joint = scores.log_weight + scores.of_sets(np.arange(count), parent_sets(edges)).sum(axis=0)
            rate = self.rng.choice(scores.rates.values, p=softmax(log_joint))
            flip_prior = np.array(scores.beta_prior or [rate], float)
            # The quadrature is folded, but the chain's own rate may lie above 1/2, with the opposite rules.
            mirrored = expit((flip_prior[0] - flip_prior[-1]) * np.log(1 / rate - 1)) * (len(flip_prior) - 1)
            rate, sign = (1 - rate, -1) if self.rng.random() < mirrored else (rate, 1)
            balances = [sign * scores.balance(node, np.flatnonzero(edges[:, node])) for node in range(count)]
        truth = np.zeros((2, count), np.uint64)
        for node in np.flatnonzero(edges.any(axis=0)):
            truth[0, node] = truth_bits(draw_rule(balances[node], abs(np.log(1 / rate - 1)), self.rng))
        sizes = np.isfinite(prior.log_size).sum(axis=1) - 1 + prior.required.sum(axis=0) + prior.free_loops
        largest, counter = int(min(sizes.max(), MOST_INPUTS, count)), new_scratch(scores.nodes).counter
        self.rules = HeldRules(truth, np.zeros((2, count, 3)), flip_prior, largest, scores.nodes, counter)

    def tune(self, count: int, progress: float) -> Draws:
        self.share = 1 - (1 - FINAL_SHARE) * self.progress
        draws = self.draw(count)
        self.share, self.progress = FINAL_SHARE, progress
        return draws

    def draw(self, count: int, thin: int = 1) -> Draws:
        state, room = (self.graph, self.scoring, self.beliefs, self.rules), self._room(count)
        run_published(*state, self.preferred, self.share, SWEEPS_PER_DRAW * thin, *room, self.rng)
        return self._as_draws(*room)


def preferential_start(
    target: Target, preferred: Preferred, start: NDArray[np.int8], rng: np.random.Generator
) -> NDArray[np.int8]:
    """Give each node in turn the parents of one of its preferential candidates, where the model allows."""
    prior = GraphTarget.of(target).prior
    edges, count = start.reshape(prior.required.shape), len(prior.required)
    for node in rng.permutation(count):
        first, end = preferred.first[2 * node + 1 : 2 * node + 3]
        if first < end:
            trial = edges.copy()
            trial[
                preferred.parents(first + np.searchsorted(preferred.cumulative[first:end], rng.random())),
                node,
            ] = 1
            if prior.log_probability(trial) + log_belief(target.beliefs, trial.ravel()) > -np.inf:
                edges = trial
    return edges
