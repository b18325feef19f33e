"""The exact posterior of a time series' network. At each point of the grid, its nodes are independent."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from bayesieve.kernels.parents.sets import parent_sets
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.models.networks.node_scores import Parents
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.samplers.chain import Draws, Exact, Target
from bayesieve.samplers.graphs.target import GraphTarget
from bayesieve.samplers.graphs.window import Survey

SPARE_POINTS = 3  # at each end of a window, once the first one has proved too narrow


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


def log_normaliser(target: Target) -> float:
    """The log of all graphs' prior weight times likelihood, without the cost of draws."""
    window, posteriors = _solve_nodes(GraphTarget.of(target), 0, np.random.default_rng(0))
    return float(logsumexp(window.scores.log_weight + sum(each.log_total for each in posteriors)))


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
    edges = np.zeros((draws, count, count), np.int8)
    fill_edges(members, np.column_stack(rows), edges)
    return Draws(edges, logsumexp(log_joint, axis=1), {})


@kernel
def fill_edges(sets: NDArray[np.int32], chosen: NDArray[np.int64], edges: NDArray[np.int8]) -> None:
    """``chosen[draw, node]`` is a row of ``sets``."""
    for draw in range(len(chosen)):
        for node, row in enumerate(chosen[draw]):
            for source in sets[row]:
                if source < 0:
                    break
                edges[draw, source, node] = 1


def _solve_nodes(
    whole: GraphTarget, draws: int, rng: np.random.Generator
) -> tuple[GraphTarget, list[Parents]]:
    """Sweep at the points that a pilot favours, and again at more if the sweep finds that others matter."""
    if not whole.scores.uses_floors:
        return whole, whole.posteriors(np.arange(len(whole.prior.required)), draws, rng)
    survey = Survey(whole)
    posteriors = survey.sweep(points := survey.window(), draws, rng)
    while True:
        low, high = survey.likely()
        if low < points[0] or points[-1] < high:
            posteriors = survey.sweep(points := survey.window(SPARE_POINTS), draws, rng)
        elif (others := survey.doubtful()) is not None:
            survey.sweep(others, 0, rng)
        else:
            return whole.at(points), posteriors
