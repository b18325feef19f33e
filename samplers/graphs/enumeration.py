"""The exact posterior of a time series' network. At each point of the grid, its nodes are independent."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from bayesieve.kernels.parents.sets import parent_sets
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.kernels.vectors.aligned import padded
from bayesieve.models.networks.node_scores import Parents
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.samplers.chain import Draws, Exact, Target
from bayesieve.samplers.graphs.target import GraphTarget

NEGLIGIBLE = 8.0  # nats under the likeliest point, from which on points are left out
PILOT_BIAS = 0.3  # points; a pilot that misses a parent takes its effect for flips
MOST_KEPT_WEIGHTS = 2e7


def state_count(target: Target) -> float:
    """The number of parent sets; infinite if the nodes aren't independent."""
    return float(GraphPrior.of(target.prior).set_counts().sum()) if _is_separable(target) else np.inf


def enumeration_cost(target: Target) -> float:
    """About how many nanoseconds `enumerate_graphs` takes."""
    return GraphTarget.of(target).cost if _is_separable(target) else np.inf


def _is_separable(target: Target) -> bool:
    return (
        bool(target.families) and not len(target.beliefs.scorers) and not GraphPrior.of(target.prior).acyclic
    )


def enumerate_graphs(target: Target, draws: int, rng: np.random.Generator) -> Exact:
    """Sum over each node's parent sets and over the points that matter, or raise a `TimeoutError`."""
    whole = GraphTarget.of(target)
    window, posteriors = _solve_nodes(whole, draws, rng)
    log_joint = window.scores.log_weight + sum(each.log_total for each in posteriors)
    weights, count = softmax(log_joint), len(posteriors)
    inclusion = np.column_stack([each.inclusion @ weights for each in posteriors]).clip(0, 1)
    start = whole.log_weights(np.arange(count), parent_sets(whole.prior.required))
    log_evidence = logsumexp(log_joint) - logsumexp(whole.scores.log_weight + start.sum(axis=0))
    points = rng.choice(len(weights), draws, p=weights)
    return Exact(inclusion, _draw(window, posteriors, points, rng), float(log_evidence))


def _draw(target: GraphTarget, posteriors: list[Parents], points: NDArray, rng: np.random.Generator) -> Draws:
    count, draws, sets, rows = len(posteriors), len(points), list[NDArray](), list[NDArray]()
    for posterior in posteriors:  # each distinct set is scored once
        drawn = posterior.draw(points, rng)
        used = np.bincount(drawn) > 0
        rows.append(sum(map(len, sets)) + (used.cumsum() - 1)[drawn])
        sets.append(posterior.sets[: len(used)][used])
    owners, members = np.repeat(np.arange(count), list(map(len, sets))), np.vstack(sets)
    log_weights = target.log_weights(owners, members)
    log_joint = target.scores.log_weight + sum(log_weights[own] for own in rows)
    edges, chosen = np.zeros((draws, count, count), np.int8), np.array(rows)
    for sources in members.T[(members >= 0).any(axis=0)]:
        nodes, places = np.nonzero(sources[chosen] >= 0)
        edges[places, sources[chosen[nodes, places]], nodes] = 1
    return Draws(edges, logsumexp(log_joint, axis=1), {})


def _solve_nodes(
    whole: GraphTarget, draws: int, rng: np.random.Generator
) -> tuple[GraphTarget, list[Parents]]:
    """Sweep at the points that a pilot favours, and again at more if the sweep finds that others matter."""
    if not whole.scores.uses_floors:
        return whole, _sweep_nodes(whole, None, draws, rng)
    floors, log_weight = whole.pilot_scores(), whole.scores.log_weight
    log_joint, last = log_weight + floors.sum(axis=0), len(log_weight) - 1
    low, high = _likely(log_joint)
    while True:
        count = min(padded(high - low + 2), last + 1)  # a vector's cost is the same
        centre = softmax(log_joint) @ np.arange(last + 1) - PILOT_BIAS
        first = int(np.clip(round(centre - (count - 1) / 2), high + 1 - count, low).clip(0, last + 1 - count))
        points = first + np.arange(count)
        posteriors = _sweep_nodes(window := whole.at(points), floors[:, points], draws, rng)
        best = np.array([each.sets[each.probability.sum(axis=1).argmax()] for each in posteriors])
        floors = np.maximum(floors, whole.log_weights(np.arange(len(best)), best))
        floors[:, points] = [each.log_total for each in posteriors]
        low, high = _likely(log_joint := _extended(log_weight + floors.sum(axis=0), first, points[-1]))
        if first <= low and high <= points[-1]:
            return window, posteriors
        low, high = max(0, min(first, low - 3)), min(last, max(points[-1], high + 3))


def _extended(log_joint: NDArray[np.float64], first: int, last: int) -> NDArray[np.float64]:
    """Continue a window's values by a point at each end, in a straight line. A concave curve stays below."""
    for edge, outward in ((first, -1), (last, 1)):
        if 0 <= edge + outward < len(log_joint):
            line = 2 * log_joint[edge] - log_joint[edge - outward]
            log_joint[edge + outward] = max(log_joint[edge + outward], line)
    return log_joint


def _likely(log_joint: NDArray[np.float64]) -> tuple[int, int]:
    likely = np.flatnonzero(log_joint > log_joint.max() - NEGLIGIBLE)
    return int(likely[0]), int(likely[-1])


def _sweep_nodes(
    target: GraphTarget, floors: NDArray | None, draws: int, rng: np.random.Generator
) -> list[Parents]:
    (scores, prior), posteriors = target, list[Parents]()
    count = len(prior.required)
    resolution = max(500, min(4 * draws, int(MOST_KEPT_WEIGHTS / (count * len(scores.log_weight)))))
    for node, own, loop_odds in prior.by_target():
        floor = None if floors is None else floors[node]
        posterior = scores.posterior(node, own, rng, loop_odds=loop_odds, resolution=resolution, floor=floor)
        if out_of_time():
            raise TimeoutError
        posteriors.append(posterior)
    return posteriors
