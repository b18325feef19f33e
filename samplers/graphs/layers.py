"""The exact posterior over the acyclic graphs of a few nodes.

A graph is built in layers, each node with a parent in the layer before. A state is the nodes placed so far
and the last layer, both as bits. Every graph has one path through the states, and all terms are positive.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from bayesieve.kernels.parents.sets import MOST_INPUTS, parent_sets
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.samplers.chain import Draws, Exact
from bayesieve.samplers.graphs.target import GraphTarget

MOST_NODES = 14
NEGLIGIBLE = 12.0  # nats under the likeliest point of the grid, at which a point is left out
IMPOSSIBLE = -1e30  # minus infinity would give NaN in a product with 0


class Table(NamedTuple):
    """Every parent set that some node may have."""

    bits: NDArray[np.int64]  # [set]
    log_weight: NDArray[np.float64]  # [node, set]


class Step(NamedTuple):
    """All ways to go on from some placed nodes."""

    lasts: NDArray[np.int64]  # [last]: the layer before
    waiting: NDArray[np.int64]  # [node]: those not placed
    sets: NDArray[np.int64]  # [set]: the places in the table of those within the placed nodes
    allowed: NDArray[np.float64]  # [last, set]: 1 if it meets the layer before
    weights: NDArray[np.float64]  # [node, set], over each node's largest
    layers: NDArray[np.int64]  # [layer]: the next one
    members: NDArray[np.int64]  # [layer, node]
    log_weight: NDArray[np.float64]  # [last, layer]: of that layer and all later ones


def layers_cost(target: GraphTarget) -> float:
    """About how many nanoseconds `enumerate_acyclic` takes."""
    if (count := len(target.prior.required)) > MOST_NODES:
        return np.inf
    return target.cost + (1 + len(target.scores.log_weight)) * (
        4.0**count * 40 + 3.0**count * 2e3 + 2.0**count * 1e5
    )


def enumerate_acyclic(target: GraphTarget, draws: int, rng: np.random.Generator) -> Exact:
    """Sum over all acyclic graphs and the points of the grid, or raise a `TimeoutError`."""
    count, grid, (bits, log_weights) = len(target.prior.required), target.scores.log_weight, _tables(target)
    bounds, log_joint = grid + logsumexp(log_weights, axis=1).sum(axis=0), np.full(len(grid), -np.inf)
    totals = {}
    for point in np.argsort(-bounds):  # allowing cycles can only add
        if bounds[point] > log_joint.max() - NEGLIGIBLE:
            totals[point] = _completions(Table(bits, log_weights[..., point]))
            log_joint[point] = grid[point] + totals[point][0][0]
            totals = {
                key: own for key, own in totals.items() if log_joint[key] > log_joint.max() - NEGLIGIBLE
            }
    kept, probability = list(totals), np.zeros(log_weights.shape[:2])
    shares, chosen = softmax(log_joint[kept]), np.zeros((draws, count), np.int64)
    points = rng.choice(kept, draws, p=shares)
    for point, share in zip(kept, shares, strict=True):
        table, own = Table(bits, log_weights[..., point]), points == point
        found, chosen[own] = _walk(table, totals[point], int(own.sum()), rng)
        probability += share * found
    members = _members(bits, np.arange(count))
    log_posterior = logsumexp(grid + sum(log_weights[node, own] for node, own in enumerate(chosen.T)), axis=1)
    start = target.log_weights(np.arange(count), parent_sets(target.prior.required)).sum(axis=0)
    edges = np.ascontiguousarray(members.astype(np.int8)[chosen].swapaxes(1, 2))
    log_evidence = float(logsumexp(log_joint) - logsumexp(grid + start))
    return Exact((probability @ members).T.clip(0, 1), Draws(edges, log_posterior, {}), log_evidence)


def _tables(target: GraphTarget) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The sets, and their log weights ``[node, set, point]``."""
    prior, nodes = target.prior, np.arange(len(target.prior.required))
    largest = (np.isfinite(prior.log_size).sum(axis=1) - 1 + prior.required.sum(axis=0)).max()
    bits = np.flatnonzero(np.bitwise_count(np.arange(2 ** len(nodes))) <= min(largest, MOST_INPUTS))
    members = _members(bits, nodes) > 0
    log_weights = np.full((len(nodes), len(bits), len(target.scores.log_weight)), IMPOSSIBLE)
    for node, required in enumerate(prior.required.T):
        own = members[:, required].all(axis=1) & ~members[:, node]
        log_weights[node, own] = target.log_weights(node, parent_sets(members[own].T)).clip(IMPOSSIBLE)
    return bits, log_weights


def _completions(table: Table) -> list[NDArray[np.float64]]:
    """For each set of placed nodes and each of `_subsets` as the last layer, the log weight of the rest."""
    states = 2 ** len(table.log_weight)
    totals = [np.zeros(states)] * states
    for placed in reversed(range(states - 1)):
        log_weight = _step(table, totals, placed).log_weight
        top = log_weight.max(axis=1)
        totals[placed] = top + np.log(np.exp(log_weight - top[:, None]).sum(axis=1))
    return totals


def _walk(
    table: Table, totals: list[NDArray[np.float64]], draws: int, rng: np.random.Generator
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Pass the probability and the draws along. Return ``[node, set]`` the one, and ``[draw, node]`` sets."""
    count, reached = len(table.log_weight), [np.zeros(len(own)) for own in totals]
    probability, chosen = np.zeros(table.log_weight.shape), np.zeros((draws, count), np.int64)
    reached[0][0], (at, last) = 1.0, np.zeros((2, draws), np.int64)
    for placed in range(2**count - 1):
        step = _step(table, totals, placed)
        chances = softmax(step.log_weight, axis=1)
        for layer, share in zip(step.layers.tolist(), (reached[placed] @ chances).tolist(), strict=True):
            reached[placed | layer][_subsets(placed | layer).searchsorted(layer)] = share
        placing = reached[placed][:, None] * (chances @ step.members)
        placing /= np.maximum(step.allowed @ step.weights.T, 1e-300)
        probability[np.ix_(step.waiting, step.sets)] += placing.T @ step.allowed * step.weights
        here = np.flatnonzero(at == placed)
        lasts = step.lasts.searchsorted(last[here])
        layers = _pick(chances[lasts], rng)
        walkers, nodes = np.nonzero(step.members[layers])
        picked = _pick(step.allowed[lasts[walkers]] * step.weights[nodes], rng)
        chosen[here[walkers], step.waiting[nodes]] = step.sets[picked]
        at[here], last[here] = placed | step.layers[layers], step.layers[layers]
    return probability, chosen


def _step(table: Table, totals: list[NDArray[np.float64]], placed: int) -> Step:
    if out_of_time():
        raise TimeoutError
    nodes, lasts = np.arange(len(table.log_weight)), _subsets(placed)
    waiting, sets = nodes[placed >> nodes & 1 == 0], np.flatnonzero(table.bits & ~placed == 0)
    allowed = ((lasts[:, None] & table.bits[sets] > 0) | (placed == 0)).astype(float)
    top = (log_weights := table.log_weight[np.ix_(waiting, sets)]).max(axis=1)
    weights, layers = np.exp(log_weights - top[:, None]), _subsets(len(totals) - 1 - placed)[1:]
    with np.errstate(divide="ignore"):
        of_nodes = np.maximum(top + np.log(allowed @ weights.T), IMPOSSIBLE)
    later = [
        totals[placed | layer][_subsets(placed | layer).searchsorted(layer)] for layer in layers.tolist()
    ]
    members = _members(layers, waiting)
    return Step(lasts, waiting, sets, allowed, weights, layers, members, of_nodes @ members.T + later)


@functools.lru_cache(maxsize=2**MOST_NODES)
def _subsets(bits: int) -> NDArray[np.int64]:
    """In ascending order."""
    return np.flatnonzero(np.arange(bits + 1) & ~bits == 0)


def _members(bits: NDArray[np.int64], nodes: NDArray[np.int64]) -> NDArray[np.int64]:
    return bits[:, None] >> nodes & 1


def _pick(weights: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.int64]:
    bounds = weights.cumsum(axis=1)
    return (bounds <= rng.random((len(bounds), 1)) * bounds[:, -1:]).sum(axis=1)
