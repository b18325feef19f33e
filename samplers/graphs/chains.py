"""What all chains over graphs share, and the chain of the default moves."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.kernels.runtime.scorer import addresses
from bayesieve.samplers.acceptance import refresh
from bayesieve.samplers.chain import Chain, Draws, Target
from bayesieve.samplers.graphs.heads import new_heads
from bayesieve.samplers.graphs.lists import GoodSets, ParentLists
from bayesieve.samplers.graphs.moves import LARGEST_BLOCK, GraphProposals, run
from bayesieve.samplers.graphs.state import REQUEST_HEAD, Scoring, new_graph
from bayesieve.samplers.graphs.target import GraphTarget

LEAST_MOVES = 16  # of each kind in a draw, however small the network
BLOCKS_PER_NODE = 2
KNOWN_BLOCKS_PER_NODE = 1.5  # at most, in a round, once tuning has found some
NEW_BLOCKS_PER_NODE = 0.5  # at least
LEARNING_ROUNDS = 3  # in a draw of tuning, after the search
RECORDED_PER_NODE = 100
ADAPTATIONS = 5
SEARCH_SHARE = 0.6  # of tuning
ALLOWANCE_PER_ROW = 0.1  # nats, as the search begins; local modes get deeper with the data

type Home = NDArray[np.bool_] | bool


class GraphChain(Chain):
    """A graph with its nodes' scores."""

    families: tuple | None = None

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        self.target, self.beliefs, self.graph = GraphTarget.of(target), target.beliefs, new_graph(indicators)
        (scores, prior), count = self.target, len(self.graph.parents)
        if target.families is not self.families:
            self.families, self.curve = target.families, np.empty(len(scores.log_weight))
            self.scorer = scores.scorer(self.curve)  # kernels hold only its address
        curve, request = self.curve, np.zeros(REQUEST_HEAD + MOST_INPUTS + 1, np.int64)
        self.scoring = Scoring(
            addresses([self.scorer]),
            request,
            request[REQUEST_HEAD:],
            curve,
            scores.log_weight,
            prior,
            point=np.zeros(1, np.int64),
            curves=np.empty((count, len(curve))),
            stale=np.ones(count, bool),
            proposed=np.empty(count),
        )
        refresh(self.beliefs, self.graph.edges)

    def _room(self, count: int) -> tuple[NDArray[np.int8], NDArray[np.float64]]:
        return np.empty((count, len(self.graph.edges)), np.int8), np.empty(count)

    def _as_draws(self, indicators: NDArray[np.int8], log_posterior: NDArray[np.float64]) -> Draws:
        return Draws(indicators.reshape(-1, *self.target.prior.required.shape), log_posterior, {})


class RegrowingChain(GraphChain):
    """Tuning anneals its way out of the local modes that a poor start leads to. It also learns which nodes
    tend to be linked, and weighs the lists at the chain's own point of the grid.

    The slowest edges are those that turn only with several others. So tuning notes each block whose nodes
    changed together, and from then on most blocks are drawn from those, the rare as often as the common.
    """

    home: Home = True  # the points of the grid that tuning keeps to

    def __init__(
        self, target: Target, good: GoodSets, lists: ParentLists, rng: np.random.Generator, start: NDArray
    ) -> None:
        self.good, self.rng, self.adapted = good, rng, 0
        count, acyclic = len(lists.required), GraphTarget.of(target).prior.acyclic
        moves, listed = max(count, LEAST_MOVES), len(lists.bits) > 0
        self.promise, self.seen = _promise(lists), np.zeros((count, count))
        self.proposals = GraphProposals(
            lists,
            _neighbours(self.promise, self.seen),
            new_heads(),
            tuple(np.empty((2, LARGEST_BLOCK, lists.required.shape[1]), np.uint64)),
            known=np.empty((0, LARGEST_BLOCK), np.int64),
            record=np.empty((0, LARGEST_BLOCK), np.int64),
            recorded=np.zeros(1, np.int64),
            known_share=0.0,
            edits=moves * ((1 if acyclic else 2) if listed else 6),
            redraws=moves * listed,
            blocks=BLOCKS_PER_NODE * moves * (listed and acyclic),
            groups=min(2 * len(target.beliefs.groups), moves),
        )
        self.moves, self.record = moves, np.full((RECORDED_PER_NODE * moves * acyclic, LARGEST_BLOCK), -1)
        self.retarget(target, start)
        self.listed_at: int | None = good.point

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        super().retarget(target, indicators)
        self.listed_at = None
        self.advance(self.proposals, 1, 0)  # this scores the nodes, and draws a point

    def tune(self, count: int, progress: float) -> Draws:
        searches = self.proposals.redraws and progress <= SEARCH_SHARE
        start = max(1.0, ALLOWANCE_PER_ROW * self.target.scores.units)
        allowance = start ** (1 - progress / SEARCH_SHARE) if searches else 0.0
        weights = self.scoring.log_weight
        self.scoring = self.scoring._replace(log_weight=np.where(self.home, weights, -np.inf))
        if learns := self.proposals.blocks and not searches:
            draws = self.advance(self.proposals._replace(record=self.record), count, LEARNING_ROUNDS)
        else:
            draws = self.advance(self.proposals, count, 1, allowance)
        self.scoring = self.scoring._replace(log_weight=weights)
        self.seen += draws.indicators.sum(axis=0, dtype=np.int32)
        if int(progress * ADAPTATIONS) > self.adapted and not out_of_time():
            self.adapted = int(progress * ADAPTATIONS)
            self.proposals = self.proposals._replace(neighbours=_neighbours(self.promise, self.seen))
            self.seen /= 2
            if learns and self.adapted == ADAPTATIONS:
                self._adopt_blocks()
            if (point := int(self.scoring.point[0])) != self.listed_at:
                with suppress(TimeoutError):  # the old weights are as valid
                    lists = self.good.weighed(self.target, point).lists(self.target.prior)
                    self.proposals, self.listed_at = (
                        self.proposals._replace(lists=lists, heads=new_heads()),
                        point,
                    )
        return draws

    def _adopt_blocks(self) -> None:
        blocks = self.record[: self.proposals.recorded[0]]
        known = blocks[np.unique(np.sort(blocks, axis=1), axis=0, return_index=True)[1]]
        if len(known):
            repeats = min(2 * len(known), int(KNOWN_BLOCKS_PER_NODE * self.moves))
            total = max(repeats + int(NEW_BLOCKS_PER_NODE * self.moves), self.moves)
            self.proposals = self.proposals._replace(known=known, blocks=total, known_share=repeats / total)

    def draw(self, count: int, thin: int = 1) -> Draws:
        return self.advance(self.proposals, count, thin)

    def advance(self, proposals: GraphProposals, count: int, rounds: int, allowance: float = 0.0) -> Draws:
        """Make draws by any mix of moves."""
        room = self._room(count)
        run(self.graph, self.scoring, self.beliefs, proposals, rounds, allowance, *room, self.rng)
        return self._as_draws(*room)


def _promise(lists: ParentLists) -> NDArray[np.float64]:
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
