"""The sampler behind `MixtureProposalStep`."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from bayesieve.kernels.parents.flip_score import MOST_INPUTS, draw_rule, truth_bits
from bayesieve.kernels.parents.node_score import new_scratch
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.samplers.acceptance import log_belief, refresh
from bayesieve.samplers.chain import Chain, Draws, Sampler, Target
from bayesieve.samplers.graphs.enumeration import (
    Problem,
    pilot_scores,
)
from bayesieve.samplers.graphs.lists import MOST_LISTED, Found, Lists, find_sets, nothing_found
from bayesieve.samplers.graphs.moves import GraphPlan, run
from bayesieve.samplers.graphs.published import Preferred, Ruled, run_published, screen
from bayesieve.samplers.graphs.state import Scoring, new_net

LEAST_MOVES = 16  # of each kind in a draw, however small the network
BLOCKS_PER_NODE = 2
ADAPTATIONS = 5
SEARCH_SHARE = 0.6  # of tuning
ALLOWANCE_PER_ROW = 0.1  # nats, as the search begins; local modes get deeper with the data
FINAL_SHARE = 0.5  # of the published proposals that are preferential, after tuning
SWEEPS_PER_DRAW = 20


class GraphSampler(Sampler):
    """Regrow blocks of nodes from lists of good parent sets, and edit single parents."""

    def __init__(self, target: Target, moves: str = "default") -> None:
        super().__init__(target, moves)
        problem = Problem.of(target)
        if self.published:
            self.preferred = screen(problem.nodes)
            return
        rate = problem.rates.values[0]
        if len(problem.rates.values) > 1:
            rate = problem.rates.values[
                (problem.rates.log_weight + pilot_scores(problem).sum(axis=0)).argmax()
            ]
        self.found = find_sets(problem, rate) if target.families else nothing_found()
        self.lists = self.found.weighed(problem, rate)

    def chain(
        self, target: Target, rng: np.random.Generator, start: NDArray[np.int8], index: int | None
    ) -> Chain:
        """Chains take turns to start from the empty, a random and a preferential network."""
        kind = 0 if index is None else index % 3
        if kind == 1:
            alone = target._replace(families=())
            lists = nothing_found().weighed(Problem.of(alone), 0.5)
            start = GraphChain(alone, nothing_found(), lists, rng, start).draw(1, 10).indicators[0]
        if self.published:
            start = _preferential(target, self.preferred, start, rng) if kind == 2 else start
            return PublishedChain(target, self.preferred, rng, start)
        chain = GraphChain(target, self.found, self.lists, rng, start)
        if kind == 2:
            chain.advance(chain.plan._replace(edits=0, flips=0, blocks=0), 1, 1, allowance=1e300)
        return chain


class _Chain(Chain):
    """What the two kinds of chain share."""

    rng: np.random.Generator

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        self.target, self.problem, self.net = target, Problem.of(target), new_net(indicators)
        (nodes, rates, prior), count = self.problem, len(self.net.parents)
        held = np.zeros(1, np.int64), np.empty((count, len(rates.values))), np.ones(count, bool)
        room = np.empty(count), np.zeros(MOST_INPUTS + 1, np.int64)
        self.scoring = Scoring(nodes, new_scratch(nodes), rates, prior, *held, *room)
        refresh(target.beliefs, self.net.edges)

    def _room(self, count: int) -> tuple[NDArray[np.int8], NDArray[np.float64]]:
        return np.empty((count, len(self.net.edges)), np.int8), np.empty(count)

    def _as_draws(self, indicators: NDArray[np.int8], log_posterior: NDArray[np.float64]) -> Draws:
        return Draws(indicators.reshape(-1, *self.problem.prior.required.shape), log_posterior, {})


class GraphChain(_Chain):
    """Tuning anneals its way out of the local modes that a poor start leads to. It also learns which nodes
    tend to be linked, and weighs the lists at the chain's own flip rate.
    """

    def __init__(
        self, target: Target, found: Found, lists: Lists, rng: np.random.Generator, start: NDArray[np.int8]
    ) -> None:
        self.found, self.rng, self.adapted = found, rng, 0
        count, prior = len(lists.required), Problem.of(target).prior
        moves, listed = max(count, LEAST_MOVES), len(lists.bits) > 0
        self.promise, self.seen = _promise(lists), np.zeros((count, count))
        self.plan = GraphPlan(
            lists,
            _neighbours(self.promise, self.seen),
            np.empty(MOST_LISTED, np.int64),
            np.empty(MOST_LISTED),
            np.empty(len(Problem.of(target).rates.values)),
            edits=moves * (2 if listed else 6),
            redraws=moves * listed,
            blocks=BLOCKS_PER_NODE * moves * (listed and prior.acyclic),
            flips=min(2 * len(target.beliefs.groups), moves),
        )
        self.retarget(target, start)

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        super().retarget(target, indicators)
        self.advance(self.plan, 1, 0)  # this scores the nodes, and draws a flip rate

    def tune(self, count: int, progress: float) -> Draws:
        searches = self.plan.redraws and progress <= SEARCH_SHARE
        start = max(1.0, ALLOWANCE_PER_ROW * self.problem.nodes.packed.codes.shape[1])
        draws = self.advance(self.plan, count, 1, start ** (1 - progress / SEARCH_SHARE) if searches else 0.0)
        self.seen += draws.indicators.sum(axis=0, dtype=np.int32)
        if int(progress * ADAPTATIONS) > self.adapted:
            self.adapted = int(progress * ADAPTATIONS)
            lists = self.found.weighed(self.problem, self.problem.rates.values[self.scoring.rate[0]])
            self.plan = self.plan._replace(lists=lists, neighbours=_neighbours(self.promise, self.seen))
            self.seen /= 2
        return draws

    def draw(self, count: int, thin: int = 1) -> Draws:
        return self.advance(self.plan, count, thin)

    def advance(self, plan: GraphPlan, count: int, rounds: int, allowance: float = 0.0) -> Draws:
        """Make draws by any plan."""
        room = self._room(count)
        run(self.net, self.scoring, self.target.beliefs, plan, rounds, allowance, *room, self.rng)
        return self._as_draws(*room)


class PublishedChain(_Chain):
    """Tuning lowers the share of preferential proposals from 1."""

    def __init__(
        self, target: Target, preferred: Preferred, rng: np.random.Generator, start: NDArray[np.int8]
    ) -> None:
        self.preferred, self.rng, self.share, self.progress = preferred, rng, FINAL_SHARE, 0.0
        self.retarget(target, start)

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        """The rest of the model sums the rules out, so they are drawn afresh given the graph."""
        super().retarget(target, indicators)
        prior, count = self.problem.prior, len(self.net.parents)
        edges, flip_prior, rate = self.net.edges.reshape(count, count), np.full(1, 0.5), 0.5
        balances = [np.zeros(2 ** int(size), np.int64) for size in edges.sum(axis=0)]
        if self.problem.nodes.flip:
            (family,) = target.families
            assert isinstance(family, NetworkFamily)
            rate = self.rng.choice(family.rates.values, p=family.rate_weights(edges))
            flip_prior = np.array(family.flip_rate if np.ndim(family.flip_rate) else [rate], float)
            # The quadrature is folded, but the chain's own rate may lie above 1/2, with the opposite rules.
            if self.rng.random() < expit((flip_prior[0] - flip_prior[-1]) * np.log(1 / rate - 1)) * (
                len(flip_prior) - 1
            ):
                rate = 1 - rate
            counts = [family.node(node, np.flatnonzero(edges[:, node])).counts[:-1] for node in range(count)]
            balances = [(each[:, 1] - each[:, 0]) * (1 if rate < 0.5 else -1) for each in counts]
        truth = np.zeros((2, count), np.uint64)
        for node in np.flatnonzero(edges.any(axis=0)):
            truth[0, node] = truth_bits(draw_rule(balances[node], abs(np.log(1 / rate - 1)), self.rng))
        sizes = np.isfinite(prior.log_size).sum(axis=1) - 1 + prior.required.sum(axis=0) + prior.free_loops
        self.ruled = Ruled(
            truth, np.zeros((2, count, 3)), flip_prior, int(min(sizes.max(), MOST_INPUTS, count))
        )

    def tune(self, count: int, progress: float) -> Draws:
        self.share = 1 - (1 - FINAL_SHARE) * self.progress
        draws = self.draw(count)
        self.share, self.progress = FINAL_SHARE, progress
        return draws

    def draw(self, count: int, thin: int = 1) -> Draws:
        state, room = (self.net, self.scoring, self.target.beliefs, self.ruled), self._room(count)
        joint = np.empty(len(self.problem.rates.values))
        run_published(*state, self.preferred, self.share, SWEEPS_PER_DRAW * thin, joint, *room, self.rng)
        return self._as_draws(*room)


def _preferential(
    target: Target, preferred: Preferred, start: NDArray[np.int8], rng: np.random.Generator
) -> NDArray[np.int8]:
    """Give each node in turn the parents of one of its preferential candidates, where the model allows."""
    prior = Problem.of(target).prior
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


def _promise(lists: Lists) -> NDArray[np.float64]:
    """[source, target]: how much of the head of each list, flattened, holds each source."""
    count = len(lists.required)
    promise = np.zeros((count, count))
    for node in range(count):
        bits = lists.bits[lists.first[node] : lists.first[node + 1]][:30]
        members = np.unpackbits(bits.view(np.uint8), axis=1, count=count, bitorder="little")
        promise[:, node] = 1 / np.arange(1, len(bits) + 1) @ members
    return promise


def _neighbours(promise: NDArray[np.float64], seen: NDArray[np.float64]) -> NDArray[np.float64]:
    """Cumulative chances, from the links seen, those that the lists promise, and a few at random."""
    chances = np.full(seen.shape, 0.05 / len(seen))
    for share, links in ((0.25, promise), (0.7, np.sqrt(seen))):
        links = (links + links.T) * ~np.eye(len(links), dtype=bool)
        chances += share * links / np.maximum(links.sum(axis=1, keepdims=True), 1e-300)
    return chances.cumsum(axis=1) / chances.sum(axis=1, keepdims=True)
