"""A chain's graph as sets of bits, and the one way to change it: remember, edit, then keep or undo."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import popcount
from bayesieve.kernels.parents.sets import EVERY_POINT, MOST_INPUTS
from bayesieve.kernels.runtime.compiled import as_int, by_address, inner_kernel
from bayesieve.kernels.runtime.scorer import total_score
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.samplers.acceptance import Beliefs, confirmed, promising

ONE = np.uint64(1)
REQUEST_HEAD = 2  # a request to a scorer begins with the node and the point


@by_address
class GraphState(NamedTuple):
    """A graph, with what it takes to undo a proposal."""

    edges: NDArray[np.int8]  # flat [source, target], as beliefs read it
    parents: NDArray[np.uint64]  # [node, word]
    children: NDArray[np.uint64]
    saved: NDArray[np.uint64]  # [node, word]: the parents as they last were accepted
    touched: NDArray[np.int64]  # the nodes that the proposal may have changed; the last entry counts them
    blocked: NDArray[np.uint64]  # [word]: the last node's descendants, and the node
    stack: NDArray[np.int64]


@by_address
class Scoring(NamedTuple):
    """The target, and each node's log prior plus log likelihood. See `NodeScores` for the grid."""

    scorers: NDArray[np.int64]  # the address of the nodes' scorer
    request: NDArray[np.int64]
    members: NDArray[np.int64]  # the request's parents, and room to list any set
    curve: NDArray[np.float64]  # [point]: where the scorer writes
    log_weight: NDArray[np.float64]  # [point]
    prior: GraphPrior
    point: NDArray[np.int64]  # one number: the point of the grid that the chain holds
    curves: NDArray[np.float64]  # [node, point]
    stale: NDArray[np.bool_]  # [node]: its curve holds at the present point only
    proposed: NDArray[np.float64]  # [node]


def as_bits(sets: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Pack the last axis."""
    padded = np.zeros((*sets.shape[:-1], -(-sets.shape[-1] // 64) * 64), bool)
    padded[..., : sets.shape[-1]] = sets
    return np.packbits(padded, axis=-1, bitorder="little").view(np.uint64)


def new_graph(indicators: NDArray) -> GraphState:
    """Hold a copy of a graph."""
    count = math.isqrt(indicators.size)
    edges = np.array(indicators, np.int8).reshape(count, count)
    parents, children = as_bits(edges.T > 0), as_bits(edges > 0)
    room = np.zeros(count + 1, np.int64), np.zeros_like(parents[0]), np.empty(count, np.int64)
    return GraphState(edges.ravel(), parents, children, parents.copy(), *room)


@inner_kernel
def lowest(bits: np.uint64) -> int:
    """The position of the lowest set bit."""
    return popcount(~bits & (bits - ONE))


@inner_kernel
def holds(bits: NDArray[np.uint64], node: int) -> bool:
    """Whether a set holds a node."""
    return bits[node >> 6] >> np.uint64(node & 63) & ONE != 0


@inner_kernel
def toggle(graph: GraphState, source: int, target: int) -> None:
    """Add an edge, or remove it."""
    graph.edges[source * len(graph.parents) + target] ^= 1
    graph.parents[target, source >> 6] ^= ONE << np.uint64(source & 63)
    graph.children[source, target >> 6] ^= ONE << np.uint64(target & 63)


@inner_kernel
def set_parents(graph: GraphState, node: int, parents: NDArray[np.uint64]) -> None:
    """Give a node these parents."""
    for word in range(len(parents)):
        different = graph.parents[node, word] ^ parents[word]
        while different:
            toggle(graph, 64 * word + lowest(different), node)
            different &= different - ONE


@inner_kernel
def list_members(bits: NDArray[np.uint64], members: NDArray[np.int64]) -> int:
    """List a set in ascending order, as far as there is room. Return its size."""
    size = 0
    for word in range(len(bits)):
        left = bits[word]
        while left:
            members[min(size, len(members) - 1)] = 64 * word + lowest(left)
            size, left = size + 1, left & (left - ONE)
    return size


@inner_kernel
def block_descendants(graph: GraphState, node: int) -> None:
    """Put in ``graph.blocked`` the nodes that would close a cycle as this node's parents."""
    graph.blocked[:] = 0
    graph.blocked[node >> 6], graph.stack[0], waiting = ONE << np.uint64(node & 63), node, 1
    while waiting:
        waiting -= 1
        reached = graph.stack[waiting]
        for word in range(len(graph.blocked)):
            fresh = graph.children[reached, word] & ~graph.blocked[word]
            graph.blocked[word] |= fresh
            while fresh:
                graph.stack[waiting] = 64 * word + lowest(fresh)
                waiting, fresh = waiting + 1, fresh & (fresh - ONE)


@inner_kernel
def overlap(left: NDArray[np.uint64], right: NDArray[np.uint64]) -> bool:
    """Whether two sets share a node."""
    for word in range(len(left)):  # noqa: SIM110, as numba has no generators
        if left[word] & right[word]:
            return True
    return False


@inner_kernel
def differ(left: NDArray[np.uint64], right: NDArray[np.uint64]) -> bool:
    """Whether two sets differ."""
    for word in range(len(left)):  # noqa: SIM110
        if left[word] != right[word]:
            return True
    return False


@inner_kernel
def touch(graph: GraphState, node: int) -> bool:
    """Let a node's parents take part in the proposal. Return False if they already do."""
    for position in range(graph.touched[-1]):
        if graph.touched[position] == node:
            return False
    graph.touched[graph.touched[-1]] = node
    graph.touched[-1] += 1
    return True


@inner_kernel
def closes_cycle(graph: GraphState) -> bool:
    """Whether the proposal does."""
    for node in graph.touched[: graph.touched[-1]]:
        block_descendants(graph, node)
        if overlap(graph.blocked, graph.parents[node]):
            return True
    return False


@inner_kernel
def decide(graph: GraphState, beliefs: Beliefs, log_ratio: float, rng: np.random.Generator) -> bool:
    """Keep the proposal or undo it, given its log ratio under all but the beliefs."""
    accepted = promising(beliefs, log_ratio, rng) and confirmed(beliefs, graph.edges, log_ratio, rng)
    for node in graph.touched[: graph.touched[-1]]:
        if not accepted:
            set_parents(graph, node, graph.saved[node])
        for word in range(len(graph.blocked)):
            graph.saved[node, word] = graph.parents[node, word]
    graph.touched[-1] = 0
    return accepted


@inner_kernel
def log_prior(prior: GraphPrior, node: int, members: NDArray[np.int64], size: int) -> float:
    """A node's term of the prior, but for the required parents that it may lack."""
    if size > MOST_INPUTS:
        return -np.inf
    total, counted = 0.0, 0
    for source in members[:size]:
        if not prior.required[source, node]:
            total += prior.log_weight[source, node]
            counted += not (prior.free_loops and source == node)
    return total + prior.log_size[node, counted]


@inner_kernel
def _ask(scoring: Scoring, node: int, point: int, size: int) -> float:
    """The likelihood's score of the parents that are listed in ``scoring.members``."""
    scoring.request[0], scoring.request[1] = node, point
    return total_score(scoring.scorers, scoring.request[: REQUEST_HEAD + size])


@inner_kernel
def score_node(graph: GraphState, scoring: Scoring, node: int) -> float:
    """A node's log prior plus log likelihood, at the present point."""
    size = list_members(graph.parents[node], scoring.members)
    prior = log_prior(scoring.prior, node, scoring.members, size)
    return prior + _ask(scoring, node, scoring.point[0], size) if prior > -np.inf else prior


@inner_kernel
def _fill_curve(graph: GraphState, scoring: Scoring, node: int) -> None:
    """`score_node` at every point."""
    if len(scoring.curve) == 1:
        scoring.curves[node, 0] = score_node(graph, scoring, node)
        return
    size = list_members(graph.parents[node], scoring.members)
    prior = log_prior(scoring.prior, node, scoring.members, size)
    if prior > -np.inf:
        _ask(scoring, node, as_int(EVERY_POINT), size)
    for point in range(len(scoring.curve)):
        scoring.curves[node, point] = prior + scoring.curve[point] if prior > -np.inf else prior


@inner_kernel
def settle(
    graph: GraphState, scoring: Scoring, beliefs: Beliefs, log_hastings: float, rng: np.random.Generator
) -> int:
    """Score the nodes that would change, and `decide`. Return how many did; they begin ``graph.touched``."""
    point, changed, log_ratio = scoring.point[0], 0, log_hastings
    for node in graph.touched[: graph.touched[-1]]:
        if differ(graph.parents[node], graph.saved[node]):
            graph.touched[changed] = node
            changed += 1
            if log_ratio > -np.inf:
                scoring.proposed[node] = score_node(graph, scoring, node)
                log_ratio += scoring.proposed[node] - scoring.curves[node, point]
    graph.touched[-1] = changed
    if changed == 0 or not decide(graph, beliefs, log_ratio, rng):
        return 0
    for node in graph.touched[:changed]:
        scoring.curves[node, point], scoring.stale[node] = scoring.proposed[node], len(scoring.curve) > 1
    return changed


@inner_kernel
def redraw_point(graph: GraphState, scoring: Scoring, rng: np.random.Generator) -> float:
    """Draw the point of the grid given the graph. Return the graph's log posterior, summed over the grid."""
    for node in range(len(graph.parents)):
        if scoring.stale[node]:
            _fill_curve(graph, scoring, node)
            scoring.stale[node] = False
    joint = scoring.curve
    for point in range(len(joint)):
        joint[point] = scoring.log_weight[point]
    for node in range(len(graph.parents)):
        for point in range(len(joint)):
            joint[point] += scoring.curves[node, point]
    top, total = -np.inf, 0.0
    for value in joint:
        top = max(top, value)
    for point in range(len(joint)):
        total += math.exp(joint[point] - top) if joint[point] > top - 50 else 0.0
        joint[point] = total
    scoring.point[0] = first_above(joint, rng.random() * total)
    return top + math.log(total)


@inner_kernel
def first_above(cumulative: NDArray, value: float) -> int:
    """Bisect."""
    low, high = 0, len(cumulative) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if cumulative[middle] > value else (middle + 1, high)
    return low
