"""The default moves over graphs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import as_int, inner_kernel, kernel
from bayesieve.samplers.acceptance import Beliefs
from bayesieve.samplers.graphs.lists import ParentLists
from bayesieve.samplers.graphs.state import (
    GraphState,
    Scoring,
    block_descendants,
    closes_cycle,
    differ,
    first_above,
    holds,
    list_members,
    overlap,
    redraw_point,
    set_parents,
    settle,
    toggle,
    touch,
)
from bayesieve.samplers.weighted import uniform_below

FAINT = 0.02  # a list is read until all that is left weighs this little beside the allowed sets so far
GROWTH = 0.65  # the chance that a block takes one more node
LARGEST_BLOCK = 12


class GraphProposals(NamedTuple):
    """What a chain proposes from, and how many moves of each kind make a round."""

    lists: ParentLists
    neighbours: NDArray[np.float64]  # [node, other]: cumulative chances that a block grows this way
    allowed: NDArray[np.int64]  # room for the places in a list that a node may take
    cumulative: NDArray[np.float64]  # and for their weights
    edits: int
    redraws: int
    blocks: int
    groups: int


@inner_kernel
def edit_parent(graph: GraphState, scoring: Scoring, node: int, rng: np.random.Generator) -> float:
    """Propose to add, remove or swap one parent. This reaches the sets that no list holds.

    Like each move, it writes its proposal into ``graph`` and returns the log Hastings ratio.
    """
    count, size = len(graph.parents), list_members(graph.parents[node], scoring.members)
    kind, log_hastings = uniform_below(as_int(3), rng.random()), 0.0
    adds, removes, entering = kind != 0, kind != 1, uniform_below(count, rng.random())
    leaving = scoring.members[uniform_below(max(size, 1), rng.random())]
    if (adds and holds(graph.parents[node], entering)) or (
        removes and (size == 0 or scoring.prior.required[leaving, node])
    ):
        return -np.inf
    touch(graph, node)
    if removes:
        toggle(graph, leaving, node)
        log_hastings += math.log(size / count)
    if adds:
        toggle(graph, entering, node)
        log_hastings -= math.log((size + 1 - removes) / count)
    return -np.inf if adds and scoring.prior.acyclic and closes_cycle(graph) else log_hastings


@inner_kernel
def toggle_rewarded(graph: GraphState, scoring: Scoring, beliefs: Beliefs, rng: np.random.Generator) -> float:
    """Propose to toggle a group of edges that the beliefs reward together."""
    for edge in beliefs.groups[uniform_below(len(beliefs.groups), rng.random())]:
        if edge >= 0:
            source, target = divmod(edge, len(graph.parents))
            if scoring.prior.required[source, target]:
                return -np.inf
            touch(graph, target)
            toggle(graph, source, target)
    return -np.inf if scoring.prior.acyclic and closes_cycle(graph) else 0.0


@inner_kernel
def choose_block(graph: GraphState, neighbours: NDArray[np.float64], rng: np.random.Generator) -> None:
    """Touch a few nodes that tend to be linked, mostly along a path, whatever the present graph is."""
    node = uniform_below(len(graph.parents), rng.random())
    touch(graph, node)
    for _ in range(2 * LARGEST_BLOCK):
        if rng.random() < 0.25:
            node = graph.touched[uniform_below(graph.touched[-1], rng.random())]
        other = first_above(neighbours[node], rng.random())
        if touch(graph, other):
            node = other
            if graph.touched[-1] == LARGEST_BLOCK or rng.random() > GROWTH:
                break
    if rng.random() < 0.5:  # so that an order and its reverse are equally likely
        block = graph.touched[: graph.touched[-1]]
        for position in range(len(block) // 2):
            block[position], block[-1 - position] = block[-1 - position], block[position]


@inner_kernel
def regrow(
    graph: GraphState, proposals: GraphProposals, acyclic: bool, forced: bool, rng: np.random.Generator
) -> float:
    """Orphan the touched nodes, then let each in turn draw its parents from its list, closing no cycle.

    The way back regrows them in the opposite order. For one node this is a Gibbs draw; for two it is an edge
    reversal with both parent sets redrawn; along a path it turns the whole path round. A ``forced`` move
    ignores the way back, and is for searches only.
    """
    block, lists, log_hastings = graph.touched[: graph.touched[-1]], proposals.lists, 0.0
    for node in block:
        set_parents(graph, node, lists.required[node])
    for position in range(0 if forced else len(block)):
        node = block[-1 - position]
        place = _find(lists, node, graph.saved[node])
        if place < 0:
            return -np.inf
        log_hastings += lists.log_weight[place] - _read_list(graph, proposals, node, acyclic)[1]
        set_parents(graph, node, graph.saved[node])
    for node in block:
        set_parents(graph, node, lists.required[node])
    for node in block:
        count, log_total, total = _read_list(graph, proposals, node, acyclic)
        place = _draw_set(proposals, node, count, total * rng.random()) if count else -1
        if place < 0 or overlap(lists.bits[place], graph.blocked):
            return -np.inf
        log_hastings -= lists.log_weight[place] - log_total
        set_parents(graph, node, lists.bits[place])
    return 0.0 if forced else log_hastings


@inner_kernel
def _read_list(
    graph: GraphState, proposals: GraphProposals, node: int, acyclic: bool
) -> tuple[int, float, float]:
    """Note the sets at the head of a node's list that it may take, and count them.

    Return also the weight of those plus that of the whole unread tail, allowed or not: as a log, and
    relative to the first. A draw from the tail that closes a cycle is a rejection.
    """
    graph.blocked[:] = 0
    if acyclic:
        block_descendants(graph, node)
    lists, count, weight, total = proposals.lists, np.uint64(0), 1.0, 0.0
    for place in range(np.uint64(lists.first[node]), np.uint64(lists.first[node + 1])):
        if not overlap(lists.bits[place], graph.blocked):
            total += weight
            proposals.allowed[count], proposals.cumulative[count] = place, total
            count += np.uint64(1)
            if weight * lists.tail[place] < FAINT * total:
                total += weight * lists.tail[place]
                break
        weight *= lists.step[place] if count else 1.0
    return as_int(count), lists.log_weight[proposals.allowed[0]] + math.log(total) if count else 0.0, total


@inner_kernel
def _draw_set(proposals: GraphProposals, node: int, count: int, mark: float) -> int:
    """The place in the list at which the weights, as last read, add up to the mark."""
    lists, place = proposals.lists, proposals.allowed[first_above(proposals.cumulative[:count], mark)]
    mark -= proposals.cumulative[count - 1]
    while mark >= 0:
        place += 1
        if place == lists.first[node + 1]:
            return -1
        mark -= math.exp(lists.log_weight[place] - lists.log_weight[proposals.allowed[0]])
    return place


@inner_kernel
def _find(lists: ParentLists, node: int, wanted: NDArray[np.uint64]) -> int:
    for place in range(lists.first[node], lists.first[node + 1]):
        if not differ(lists.bits[place], wanted):
            return place
    return -1


@kernel
def run(
    graph: GraphState,
    scoring: Scoring,
    beliefs: Beliefs,
    proposals: GraphProposals,
    rounds: int,
    allowance: float,
    indicators: NDArray[np.int8],
    log_posterior: NDArray[np.float64],
    rng: np.random.Generator,
) -> None:
    """Fill in one draw after another, each after some rounds of moves.

    An ``allowance`` above 0 makes this a search, in which a regrown block may lose about so many nats.
    """
    count = len(graph.parents)
    for draw in range(len(indicators)):
        for done in range(rounds):
            if done:  # or thinning would do nothing for the point's autocorrelation
                redraw_point(graph, scoring, rng)
            turn = uniform_below(count, rng.random())
            for move in range(proposals.edits + proposals.redraws + proposals.blocks + proposals.groups):
                if move < proposals.edits:
                    log_hastings = edit_parent(graph, scoring, (turn + move) % count, rng)
                elif move < proposals.edits + proposals.groups:
                    log_hastings = toggle_rewarded(graph, scoring, beliefs, rng)
                else:
                    if move < proposals.edits + proposals.groups + proposals.blocks:
                        choose_block(graph, proposals.neighbours, rng)
                    else:
                        touch(graph, (turn + move) % count)
                    log_hastings = regrow(graph, proposals, scoring.prior.acyclic, allowance > 0, rng)
                    if allowance > 0:
                        log_hastings -= allowance * math.log1p(-rng.random())
                settle(graph, scoring, beliefs, log_hastings, rng)
        log_posterior[draw] = redraw_point(graph, scoring, rng) + beliefs.value[0]
        for edge in range(len(graph.edges)):
            indicators[draw, edge] = graph.edges[edge]
