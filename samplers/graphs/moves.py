"""The default moves over graphs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import as_int, by_address, inlined_kernel, inner_kernel, kernel
from bayesieve.samplers.acceptance import Beliefs
from bayesieve.samplers.graphs.heads import Heads, draw_set, read_head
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

GROWTH = 0.65  # the chance that a block takes one more node
LARGEST_BLOCK = 12


@by_address
class GraphProposals(NamedTuple):
    """What a chain proposes from, and how many moves of each kind make a round."""

    lists: ParentLists
    neighbours: NDArray[np.float64]  # [node, other]: cumulative chances that a block grows this way
    heads: Heads  # of these lists
    descendants: tuple[NDArray[np.uint64], ...]  # room, [position, word], for a block's way forth and back
    known: NDArray[np.int64]  # blocks that have changed together before, padded with -1
    record: NDArray[np.int64]  # where tuning notes such blocks, in a ring; without rows otherwise
    recorded: NDArray[np.int64]  # one number
    edits: int
    redraws: int
    blocks: int
    groups: int
    known_share: float  # of the blocks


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


@inlined_kernel
def choose_block(graph: GraphState, proposals: GraphProposals, rng: np.random.Generator) -> None:
    """Touch a known block or a new one, whatever the present graph is."""
    if rng.random() < proposals.known_share:
        for node in proposals.known[uniform_below(len(proposals.known), rng.random())]:
            if node < 0:
                break
            touch(graph, node)
    else:
        _grow_block(graph, proposals.neighbours, rng)
    if rng.random() < 0.5:  # so that an order and its reverse are equally likely
        block = graph.touched[: graph.touched[-1]]
        for position in range(len(block) // 2):
            block[position], block[-1 - position] = block[-1 - position], block[position]


@inner_kernel
def _grow_block(graph: GraphState, neighbours: NDArray[np.float64], rng: np.random.Generator) -> None:
    """Touch a few nodes that tend to be linked, mostly along a path."""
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


@inlined_kernel
def regrow(
    graph: GraphState, proposals: GraphProposals, acyclic: bool, forced: bool, rng: np.random.Generator
) -> float:
    """Orphan the touched nodes, then let each in turn draw its parents from its list, closing no cycle.

    The way back regrows them in the opposite order. For one node this is a Gibbs draw; for two it is an edge
    reversal with both parent sets redrawn; along a path it turns the whole path round. A ``forced`` move
    ignores the way back, and is for searches only.
    """
    block, lists, (forth, back) = graph.touched[: graph.touched[-1]], proposals.lists, proposals.descendants
    for node in block:
        set_parents(graph, node, lists.required[node])
    heads, last, log_hastings, changes = proposals.heads, len(block) - 1, 0.0, False
    for position, node in enumerate(block):
        graph.blocked[:] = 0
        if acyclic:
            block_descendants(graph, node)
        for word in range(len(graph.blocked)):
            forth[position, word] = back[last - position, word] = graph.blocked[word]
    for position, node in enumerate(block):
        slot = read_head(lists, heads, node, forth[position])
        place = draw_set(lists, heads, node, slot, rng.random())
        if place < 0 or overlap(lists.bits[place], forth[position]):
            return -np.inf
        log_hastings -= lists.log_weight[place] - heads.summary[slot].log_total
        set_parents(graph, node, lists.bits[place])
        _pass_up(forth[position : last + 1], lists.bits[place])
        changes |= differ(lists.bits[place], graph.saved[node])
    if forced or not changes:  # most blocks grow back as they were
        return 0.0
    for position in range(len(block)):
        node = block[last - position]
        place = _find(lists, node, graph.saved[node])
        if place < 0:
            return -np.inf
        slot = read_head(lists, heads, node, back[position])
        log_hastings += lists.log_weight[place] - heads.summary[slot].log_total
        _pass_up(back[position : last + 1], graph.saved[node])
    return log_hastings


@inlined_kernel
def _pass_up(descendants: NDArray[np.uint64], parents: NDArray[np.uint64]) -> None:
    """The first of some nodes takes parents. Any other that reaches one gains its descendants."""
    for other in range(1, len(descendants)):
        gains = np.uint64(0) - np.uint64(overlap(descendants[other], parents))
        for word in range(len(parents)):
            descendants[other, word] |= descendants[0, word] & gains


@inner_kernel
def _find(lists: ParentLists, node: int, wanted: NDArray[np.uint64]) -> int:
    for place in range(lists.first[node], lists.first[node + 1]):
        if not differ(lists.bits[place], wanted):
            return place
    return -1


@inlined_kernel
def _note(proposals: GraphProposals, block: NDArray[np.int64]) -> None:
    row = proposals.record[proposals.recorded[0] % len(proposals.record)]
    proposals.recorded[0] += 1
    for position in range(len(row)):
        row[position] = block[position] if position < len(block) else -1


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
                        choose_block(graph, proposals, rng)
                    else:
                        touch(graph, (turn + move) % count)
                    log_hastings = regrow(graph, proposals, scoring.prior.acyclic, allowance > 0, rng)
                    if allowance > 0:
                        log_hastings -= allowance * math.log1p(-rng.random())
                changed = settle(graph, scoring, beliefs, log_hastings, rng)
                if changed > 1 and len(proposals.record):
                    _note(proposals, graph.touched[:changed])
        log_posterior[draw] = redraw_point(graph, scoring, rng) + beliefs.value[0]
        for edge in range(len(graph.edges)):
            indicators[draw, edge] = graph.edges[edge]
