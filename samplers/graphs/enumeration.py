"""The exact posterior of a time series' network. Given the flip rate, its nodes are independent."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import comb, logsumexp, softmax

from bayesieve.kernels.parents.flip_score import MOST_INPUTS, Rates
from bayesieve.kernels.parents.node_score import Nodes, pack_nodes, parent_sets, scores_of
from bayesieve.kernels.vectors.doubles import EIGHT
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.samplers.chain import Draws, Exact, Target
from bayesieve.samplers.graphs.parent_posterior import Parents, parent_posterior

NEGLIGIBLE = 8.0  # nats under the likeliest flip rate at which the quadrature may end
PILOT_RATE = 0.15
MOST_KEPT_WEIGHTS = 2e7


class Problem(NamedTuple):
    """A target as arrays. Without a likelihood, the nodes have no data."""

    nodes: Nodes
    rates: Rates
    prior: GraphPrior

    @classmethod
    def of(cls, target: Target) -> "Problem":
        prior = GraphPrior.of(target.prior)
        for family in target.families:
            assert isinstance(family, NetworkFamily)
            return cls(family.coding.nodes, family.rates, prior)
        nothing = np.empty((0, len(prior.required)), np.uint8)
        return cls(pack_nodes(nothing, nothing, np.full(len(prior.required), 2)), Rates.at(0.5), prior)

    def log_weights(self, owners: NDArray | int, sets: NDArray, rates: Rates) -> NDArray[np.float64]:
        """[set, rate]: the log of prior times likelihood, for sets that hold the required parents."""
        prior, owners = self.prior, (owners + np.zeros(len(sets), np.int64))[:, None]
        chosen = (sets >= 0) & ~prior.required[sets, owners]
        sizes = (chosen & ((sets != owners) | (not prior.free_loops))).sum(axis=1, keepdims=True)
        log_prior = np.where(chosen, prior.log_weight[sets, owners], 0).sum(axis=1, keepdims=True)
        return log_prior + prior.log_size[owners, sizes] + scores_of(self.nodes, rates, owners[:, 0], sets)


def state_count(target: Target) -> float:
    """The number of parent sets; infinite if the nodes aren't independent."""
    return float(_set_counts(GraphPrior.of(target.prior)).sum()) if _is_separable(target) else np.inf


def enumeration_cost(target: Target) -> float:
    """About how many nanoseconds `enumerate_graphs` takes."""
    if not _is_separable(target):
        return np.inf
    nodes, _, prior = Problem.of(target)
    inputs = np.arange(MOST_INPUTS + 1) + prior.required.sum(axis=0)[:, None] + prior.free_loops / 2
    return float((_set_counts(prior) * set_cost(nodes, inputs)).sum())


def set_cost(nodes: Nodes, inputs: NDArray) -> NDArray[np.float64]:
    """About how many nanoseconds it takes to score a set of so many inputs."""
    levels, words = nodes.packed.levels.max(), nodes.packed.planes.shape[1]
    each_cell = (0.4 + words / 12) if levels == 2 else (8 + 2 * words)
    return 2 + nodes.strata.sum() * float(levels) ** inputs * each_cell


def _is_separable(target: Target) -> bool:
    return (
        bool(target.families) and not len(target.beliefs.scorers) and not GraphPrior.of(target.prior).acyclic
    )


def _set_counts(prior: GraphPrior) -> NDArray[np.float64]:
    """[target, size]."""
    candidates = np.isfinite(prior.counted_weights()).sum(axis=0)[:, None]
    return comb(candidates, np.arange(MOST_INPUTS + 1)) * np.isfinite(prior.log_size) * (1 + prior.free_loops)


def enumerate_graphs(target: Target, draws: int, rng: np.random.Generator) -> Exact:
    """Sum over each node's parent sets and over the flip rates that matter."""
    problem = Problem.of(target)
    rates, posteriors = _solve_nodes(problem, draws, rng)
    log_joint = rates.log_weight + sum(each.log_total for each in posteriors)
    weights, count = softmax(log_joint), len(posteriors)
    inclusion = np.column_stack([each.inclusion @ weights for each in posteriors]).clip(0, 1)
    start = problem.log_weights(np.arange(count), parent_sets(problem.prior.required), problem.rates)
    log_evidence = logsumexp(log_joint) - logsumexp(problem.rates.log_weight + start.sum(axis=0))
    drawn_rates = rng.choice(len(weights), draws, p=weights)
    return Exact(inclusion, _draw(problem, rates, posteriors, drawn_rates, rng), float(log_evidence))


def _draw(
    problem: Problem, rates: Rates, posteriors: list[Parents], drawn_rates: NDArray, rng: np.random.Generator
) -> Draws:
    count, draws = len(posteriors), len(drawn_rates)
    edges, log_joint = np.zeros((draws, count, count), np.int8), np.tile(rates.log_weight, (draws, 1))
    for node, posterior in enumerate(posteriors):
        rows = posterior.draw(drawn_rates, rng)
        used = np.bincount(rows) > 0
        sets, rows = posterior.sets[: len(used)][used], (used.cumsum() - 1)[rows]
        log_joint += problem.log_weights(node, sets, rates)[rows]
        for members in sets.T[(sets >= 0).any(axis=0)]:
            present = np.flatnonzero(members[rows] >= 0)
            edges[present, members[rows[present]], node] = 1
    return Draws(edges, logsumexp(log_joint, axis=1), {})


def _solve_nodes(problem: Problem, draws: int, rng: np.random.Generator) -> tuple[Rates, list[Parents]]:
    """Sweep at the rates that a pilot points to, and again at more if the sweep finds that others matter."""
    nodes, everywhere, _ = problem
    if not nodes.flip:
        return everywhere, _sweep_nodes(problem, everywhere, None, draws, rng)
    floors, last = pilot_scores(problem), len(everywhere.values) - 1
    wanted = _likely(everywhere.log_weight + floors.sum(axis=0))
    while True:
        count = -(-(wanted[1] - wanted[0] + 1) // EIGHT) * EIGHT
        first = max(0, min((wanted[0] + wanted[1] + 1 - count) // 2, last + 1 - count))
        places = first + np.arange(count)
        window = places.clip(max=last)
        rates = Rates.at(
            everywhere.values[window], np.where(places > last, -np.inf, everywhere.log_weight[window])
        )
        posteriors = _sweep_nodes(problem, rates, floors[:, window], draws, rng)
        best = np.array([each.sets[each.probability.sum(axis=1).argmax()] for each in posteriors])
        floors = np.maximum(floors, problem.log_weights(np.arange(len(best)), best, everywhere))
        floors[:, window] = [each.log_total for each in posteriors]
        low, high = _likely(everywhere.log_weight + floors.sum(axis=0))
        if (low > first or first == 0) and (high < window[-1] or window[-1] == last):
            return rates, posteriors
        wanted = max(0, min(first, low - 3)), min(last, max(window[-1], high + 3))


def _likely(log_joint: NDArray[np.float64]) -> tuple[int, int]:
    likely = np.flatnonzero(log_joint > log_joint.max() - NEGLIGIBLE)
    return int(likely[0]), int(likely[-1])


def _sweep_nodes(
    problem: Problem, rates: Rates, floors: NDArray | None, draws: int, rng: np.random.Generator
) -> list[Parents]:
    nodes, _, prior = problem
    counted, count = prior.counted_weights(), len(prior.required)
    resolution = max(500, min(4 * draws, int(MOST_KEPT_WEIGHTS / (count * len(rates.values)))))
    return [
        parent_posterior(
            nodes,
            node,
            SubsetPrior(counted[:, node], prior.log_size[node], np.flatnonzero(prior.required[:, node])),
            rng,
            loop_odds=prior.log_weight[node, node] if prior.free_loops else -np.inf,
            resolution=resolution,
            rates=rates,
            floor=None if floors is None else floors[node],
        )
        for node in range(count)
    ]


def pilot_scores(problem: Problem) -> NDArray[np.float64]:
    """[node, rate]: a lower bound on each node's log total, from adding the best parent again and again."""
    prior, every = problem.prior, np.arange(len(problem.prior.required))
    edges, pilot_rate = prior.required.copy(), Rates.at(PILOT_RATE)
    scores = problem.log_weights(every, parent_sets(edges), problem.rates)
    for _ in range(min(np.isfinite(prior.log_size).sum(axis=1).max() - 1, 3)):
        sizes, gains = edges.sum(axis=0), np.full(edges.shape, -np.inf)
        sources, owners = np.nonzero(np.isfinite(prior.log_weight) & ~edges & (sizes < MOST_INPUTS))
        sets = parent_sets(edges)[owners, : sizes.max() + 1]
        sets[np.arange(len(sets)), sizes[owners]] = sources
        gains[sources, owners] = problem.log_weights(owners, sets, pilot_rate)[:, 0]
        grown = np.flatnonzero(gains.max(axis=0) > -np.inf)
        edges[gains.argmax(axis=0)[grown], grown] = True
        scores[grown] = np.logaddexp(
            scores[grown], problem.log_weights(grown, parent_sets(edges)[grown], problem.rates)
        )
    return scores
