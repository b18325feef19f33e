"""The default moves over graphs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import as_int, inner_kernel, kernel
from bayesieve.samplers.acceptance import Beliefs
from bayesieve.samplers.graphs.lists import Lists
from bayesieve.samplers.graphs.state import (
    Net,
    Scoring,
    block_descendants,
    closes_cycle,
    differ,
    first_above,
    holds,
    list_members,
    overlap,
    redraw_rate,
    set_parents,
    settle,
    toggle,
    touch,
)
from bayesieve.samplers.weighted import uniform_below

FAINT = 0.02  # a list is read until all that is left weighs this little beside the allowed sets so far
GROWTH = 0.65  # the chance that a block takes one more node
LARGEST_BLOCK = 12


class GraphPlan(NamedTuple):
    """What a chain proposes from, and how many moves of each kind make a round."""

    lists: Lists
    neighbours: NDArray[np.float64]  # [node, other]: cumulative chances that a block grows this way
    allowed: NDArray[np.int64]  # room for the places in a list that a node may take
    cumulative: NDArray[np.float64]  # and for their weights
    joint: NDArray[np.float64]  # [rate]
    edits: int
    redraws: int
    blocks: int
    flips: int


@inner_kernel
def edit_parent(net: Net, scoring: Scoring, node: int, rng: np.random.Generator) -> float:
    """Propose to add, remove or swap one parent. This reaches the sets that no list holds.

    Like each move, it writes its proposal into ``net`` and returns the log Hastings ratio.
    """
    count, size = len(net.parents), list_members(net.parents[node], scoring.members)
    kind, log_hastings = uniform_below(as_int(3), rng.random()), 0.0
    adds, removes, entering = kind != 0, kind != 1, uniform_below(count, rng.random())
    leaving = scoring.members[uniform_below(max(size, 1), rng.random())]
    if (adds and holds(net.parents[node], entering)) or (
        removes and (size == 0 or scoring.prior.required[leaving, node])
    ):
        return -np.inf
    touch(net, node)
    if removes:
        toggle(net, leaving, node)
        log_hastings += math.log(size / count)
    if adds:
        toggle(net, entering, node)
        log_hastings -= math.log((size + 1 - removes) / count)
    return -np.inf if adds and scoring.prior.acyclic and closes_cycle(net) else log_hastings


@inner_kernel
def flip_group(net: Net, scoring: Scoring, group: NDArray[np.int64]) -> float:
    """Propose to flip edges that the beliefs reward together."""
    for edge in group:
        if edge >= 0:
            source, target = divmod(edge, len(net.parents))
            if scoring.prior.required[source, target]:
                return -np.inf
            touch(net, target)
            toggle(net, source, target)
    return -np.inf if scoring.prior.acyclic and closes_cycle(net) else 0.0


@inner_kernel
def choose_block(net: Net, neighbours: NDArray[np.float64], rng: np.random.Generator) -> None:
    """Touch a few nodes that tend to be linked, mostly along a path, whatever the present graph is."""
    node = uniform_below(len(net.parents), rng.random())
    touch(net, node)
    for _ in range(2 * LARGEST_BLOCK):
        if rng.random() < 0.25:
            node = net.touched[uniform_below(net.touched[-1], rng.random())]
        other = first_above(neighbours[node], rng.random())
        if touch(net, other):
            node = other
            if net.touched[-1] == LARGEST_BLOCK or rng.random() > GROWTH:
                break
    if rng.random() < 0.5:  # so that an order and its reverse are equally likely
        block = net.touched[: net.touched[-1]]
        for position in range(len(block) // 2):
            block[position], block[-1 - position] = block[-1 - position], block[position]


@inner_kernel
def regrow(net: Net, plan: GraphPlan, acyclic: bool, forced: bool, rng: np.random.Generator) -> float:
    """Orphan the touched nodes, then let each in turn draw its parents from its list, closing no cycle.

    The way back regrows them in the opposite order. For one node this is a Gibbs draw; for two it is an edge
    reversal with both parent sets redrawn; along a path it turns the whole path round. A ``forced`` move
    ignores the way back, and is for searches only.
    """
    block, lists, log_hastings = net.touched[: net.touched[-1]], plan.lists, 0.0
    for node in block:
        set_parents(net, node, lists.required[node])
    for position in range(0 if forced else len(block)):
        node = block[-1 - position]
        place = _find(lists, node, net.saved[node])
        if place < 0:
            return -np.inf
        log_hastings += lists.log_weight[place] - _read_list(net, plan, node, acyclic)[1]
        set_parents(net, node, net.saved[node])
    for node in block:
        set_parents(net, node, lists.required[node])
    for node in block:
        count, log_total, total = _read_list(net, plan, node, acyclic)
        place = _draw_set(plan, node, count, total * rng.random()) if count else -1
        if place < 0 or overlap(lists.bits[place], net.blocked):
            return -np.inf
        log_hastings -= lists.log_weight[place] - log_total
        set_parents(net, node, lists.bits[place])
    return 0.0 if forced else log_hastings


@inner_kernel
def _read_list(net: Net, plan: GraphPlan, node: int, acyclic: bool) -> tuple[int, float, float]:
    """Note the sets at the head of a node's list that it may take, and count them.

    Return also the weight of those plus that of the whole unread tail, allowed or not: as a log, and
    relative to the first. A draw from the tail that closes a cycle is a rejection.
    """
    net.blocked[:] = 0
    if acyclic:
        block_descendants(net, node)
    lists, count, weight, total = plan.lists, np.uint64(0), 1.0, 0.0
    for place in range(np.uint64(lists.first[node]), np.uint64(lists.first[node + 1])):
        if not overlap(lists.bits[place], net.blocked):
            total += weight
            plan.allowed[count], plan.cumulative[count] = place, total
            count += np.uint64(1)
            if weight * lists.tail[place] < FAINT * total:
                total += weight * lists.tail[place]
                break
        weight *= lists.step[place] if count else 1.0
    return as_int(count), lists.log_weight[plan.allowed[0]] + math.log(total) if count else 0.0, total


@inner_kernel
def _draw_set(plan: GraphPlan, node: int, count: int, mark: float) -> int:
    """The place in the list at which the weights, as last read, add up to the mark."""
    lists, place = plan.lists, plan.allowed[first_above(plan.cumulative[:count], mark)]
    mark -= plan.cumulative[count - 1]
    while mark >= 0:
        place += 1
        if place == lists.first[node + 1]:
            return -1
        mark -= math.exp(lists.log_weight[place] - lists.log_weight[plan.allowed[0]])
    return place


@inner_kernel
def _find(lists: Lists, node: int, wanted: NDArray[np.uint64]) -> int:
    for place in range(lists.first[node], lists.first[node + 1]):
        if not differ(lists.bits[place], wanted):
            return place
    return -1


@kernel
def run(
    net: Net,
    scoring: Scoring,
    beliefs: Beliefs,
    plan: GraphPlan,
    rounds: int,
    allowance: float,
    indicators: NDArray[np.int8],
    log_posterior: NDArray[np.float64],
    rng: np.random.Generator,
) -> None:
    """Fill in one draw after another, each after some rounds of moves.

    An ``allowance`` above 0 makes this a search, in which a regrown block may lose about so many nats.
    """
    count = len(net.parents)
    for draw in range(len(indicators)):
        for done in range(rounds):
            if done:  # or thinning would do nothing for the flip rate's autocorrelation
                redraw_rate(net, scoring, plan.joint, rng)
            turn = uniform_below(count, rng.random())
            for move in range(plan.edits + plan.redraws + plan.blocks + plan.flips):
                if move < plan.edits:
                    log_hastings = edit_parent(net, scoring, (turn + move) % count, rng)
                elif move < plan.edits + plan.flips:
                    log_hastings = flip_group(
                        net, scoring, beliefs.groups[uniform_below(len(beliefs.groups), rng.random())]
                    )
                else:
                    if move < plan.edits + plan.flips + plan.blocks:
                        choose_block(net, plan.neighbours, rng)
                    else:
                        touch(net, (turn + move) % count)
                    log_hastings = regrow(net, plan, scoring.prior.acyclic, allowance > 0, rng)
                    if allowance > 0:
                        log_hastings -= allowance * math.log1p(-rng.random())
                settle(net, scoring, beliefs, log_hastings, rng)
        log_posterior[draw] = redraw_rate(net, scoring, plan.joint, rng) + beliefs.value[0]
        for edge in range(len(net.edges)):
            indicators[draw, edge] = net.edges[edge]
