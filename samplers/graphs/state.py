"""A chain's graph as sets of bits, and the one way to change it: remember, edit, then keep or undo."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import popcount
from bayesieve.kernels.parents.flip_score import MOST_INPUTS, Rates
from bayesieve.kernels.parents.node_score import Nodes, Scratch, node_scores
from bayesieve.kernels.runtime.compiled import as_int, inner_kernel
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.samplers.acceptance import Beliefs, confirmed, promising

ONE = np.uint64(1)


class Net(NamedTuple):
    """A graph, with what it takes to undo a proposal."""

    edges: NDArray[np.int8]  # flat [source, target], as beliefs read it
    parents: NDArray[np.uint64]  # [node, word]
    children: NDArray[np.uint64]
    saved: NDArray[np.uint64]  # [node, word]: the parents as they last were accepted
    touched: NDArray[np.int64]  # the nodes that the proposal may have changed; the last entry counts them
    blocked: NDArray[np.uint64]  # [word]: the last node's descendants, and the node
    stack: NDArray[np.int64]


class Scoring(NamedTuple):
    """The target, and each node's log prior plus log likelihood."""

    nodes: Nodes
    scratch: Scratch
    rates: Rates
    prior: GraphPrior
    rate: NDArray[np.int64]  # one number: the flip rate that the chain holds
    curves: NDArray[np.float64]  # [node, rate]
    stale: NDArray[np.bool_]  # [node]: its curve holds at the present rate only
    proposed: NDArray[np.float64]  # [node]
    members: NDArray[np.int64]


def as_bits(sets: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Pack the last axis."""
    padded = np.zeros((*sets.shape[:-1], -(-sets.shape[-1] // 64) * 64), bool)
    padded[..., : sets.shape[-1]] = sets
    return np.packbits(padded, axis=-1, bitorder="little").view(np.uint64)


def new_net(indicators: NDArray) -> Net:
    """Hold a copy of a graph."""
    count = math.isqrt(indicators.size)
    edges = np.array(indicators, np.int8).reshape(count, count)
    parents, children = as_bits(edges.T > 0), as_bits(edges > 0)
    room = np.zeros(count + 1, np.int64), np.zeros_like(parents[0]), np.empty(count, np.int64)
    return Net(edges.ravel(), parents, children, parents.copy(), *room)


@inner_kernel
def lowest(bits: np.uint64) -> int:
    """The position of the lowest set bit."""
    return popcount(~bits & (bits - ONE))


@inner_kernel
def holds(bits: NDArray[np.uint64], node: int) -> bool:
    """Whether a set holds a node."""
    return bits[node >> 6] >> np.uint64(node & 63) & ONE != 0


@inner_kernel
def toggle(net: Net, source: int, target: int) -> None:
    """Add an edge, or remove it."""
    net.edges[source * len(net.parents) + target] ^= 1
    net.parents[target, source >> 6] ^= ONE << np.uint64(source & 63)
    net.children[source, target >> 6] ^= ONE << np.uint64(target & 63)


@inner_kernel
def set_parents(net: Net, node: int, parents: NDArray[np.uint64]) -> None:
    """Give a node these parents."""
    for word in range(len(parents)):
        different = net.parents[node, word] ^ parents[word]
        while different:
            toggle(net, 64 * word + lowest(different), node)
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
def block_descendants(net: Net, node: int) -> None:
    """Put in ``net.blocked`` the nodes that would close a cycle as this node's parents."""
    net.blocked[:] = 0
    net.blocked[node >> 6], net.stack[0], waiting = ONE << np.uint64(node & 63), node, 1
    while waiting:
        waiting -= 1
        reached = net.stack[waiting]
        for word in range(len(net.blocked)):
            fresh = net.children[reached, word] & ~net.blocked[word]
            net.blocked[word] |= fresh
            while fresh:
                net.stack[waiting] = 64 * word + lowest(fresh)
                waiting, fresh = waiting + 1, fresh & (fresh - ONE)


@inner_kernel
def overlap(left: NDArray[np.uint64], right: NDArray[np.uint64]) -> bool:
    """Whether two sets share a node."""
    shared = np.uint64(0)
    for word in range(len(left)):
        shared |= left[word] & right[word]
    return shared != 0


@inner_kernel
def differ(left: NDArray[np.uint64], right: NDArray[np.uint64]) -> bool:
    """Whether two sets differ."""
    different = np.uint64(0)
    for word in range(len(left)):
        different |= left[word] ^ right[word]
    return different != 0


@inner_kernel
def touch(net: Net, node: int) -> bool:
    """Let a node's parents take part in the proposal. Return False if they already do."""
    for position in range(net.touched[-1]):
        if net.touched[position] == node:
            return False
    net.touched[net.touched[-1]] = node
    net.touched[-1] += 1
    return True


@inner_kernel
def closes_cycle(net: Net) -> bool:
    """Whether the proposal does."""
    for node in net.touched[: net.touched[-1]]:
        block_descendants(net, node)
        if overlap(net.blocked, net.parents[node]):
            return True
    return False


@inner_kernel
def decide(net: Net, beliefs: Beliefs, log_ratio: float, rng: np.random.Generator) -> bool:
    """Keep the proposal or undo it, given its log ratio under all but the beliefs."""
    accepted = promising(beliefs, log_ratio, rng) and confirmed(beliefs, net.edges, log_ratio, rng)
    for node in net.touched[: net.touched[-1]]:
        if not accepted:
            set_parents(net, node, net.saved[node])
        for word in range(len(net.blocked)):
            net.saved[node, word] = net.parents[node, word]
    net.touched[-1] = 0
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
def score_node(net: Net, scoring: Scoring, node: int, first: int, scores: NDArray[np.float64]) -> None:
    """Fill in a node's log prior plus log likelihood, at the rates from number ``first`` on."""
    size = list_members(net.parents[node], scoring.members)
    prior = log_prior(scoring.prior, node, scoring.members, size)
    scores[:] = 0.0
    if prior > -np.inf:
        node_scores(
            scoring.nodes, scoring.scratch, scoring.rates, first, node, scoring.members[:size], scores
        )
    for rate in range(len(scores)):
        scores[rate] += prior


@inner_kernel
def settle(
    net: Net, scoring: Scoring, beliefs: Beliefs, log_hastings: float, rng: np.random.Generator
) -> bool:
    """Score the nodes that changed, and `decide`."""
    rate, changed, log_ratio = scoring.rate[0], 0, log_hastings
    for node in net.touched[: net.touched[-1]]:
        if differ(net.parents[node], net.saved[node]):
            net.touched[changed] = node
            changed += 1
            if log_ratio > -np.inf:
                score_node(net, scoring, node, rate, scoring.proposed[node : node + 1])
                log_ratio += scoring.proposed[node] - scoring.curves[node, rate]
    net.touched[-1] = changed
    if changed == 0 or not decide(net, beliefs, log_ratio, rng):
        return False
    for node in net.touched[:changed]:
        scoring.curves[node, rate], scoring.stale[node] = scoring.proposed[node], True
    return True


@inner_kernel
def redraw_rate(net: Net, scoring: Scoring, joint: NDArray[np.float64], rng: np.random.Generator) -> float:
    """Draw the flip rate given the graph. Return the graph's log posterior, with the rate summed out."""
    for rate in range(len(joint)):
        joint[rate] = scoring.rates.log_weight[rate]
    for node in range(len(net.parents)):
        if scoring.stale[node]:
            score_node(net, scoring, node, as_int(0), scoring.curves[node])
            scoring.stale[node] = False
        for rate in range(len(joint)):
            joint[rate] += scoring.curves[node, rate]
    top, total = -np.inf, 0.0
    for value in joint:
        top = max(top, value)
    for rate in range(len(joint)):
        total += math.exp(joint[rate] - top) if joint[rate] > top - 50 else 0.0
        joint[rate] = total
    scoring.rate[0] = first_above(joint, rng.random() * total)
    return top + math.log(total)


@inner_kernel
def first_above(cumulative: NDArray, value: float) -> int:
    """Bisect."""
    low, high = 0, len(cumulative) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if cumulative[middle] > value else (middle + 1, high)
    return low
