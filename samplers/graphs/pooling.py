"""Pool the posteriors under several cuts or scales with equal weights, as in multiple imputation."""

from collections.abc import Sequence
from contextlib import suppress
from typing import cast

import numpy as np
from numpy.typing import NDArray

from bayesieve.models.networks.node_scores import GraphFamily
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.samplers.chain import Chain, Draws, Exact, Sampler, Target
from bayesieve.samplers.graphs.enumeration import enumerate_graphs, enumeration_cost, state_count
from bayesieve.samplers.graphs.layers import MOST_NODES, enumerate_acyclic, layers_cost
from bayesieve.samplers.graphs.propensity import with_propensities
from bayesieve.samplers.graphs.sampler import GraphSampler
from bayesieve.samplers.graphs.target import GraphTarget

QUICK_LAYERS = (
    1e9  # operations, as for ten nodes. Chains take about as long there, and longer with many rows.
)


class NetworkSampler(Sampler):
    """A `GraphSampler` for each cut that the family holds. Most hold one."""

    least_cost = 2e10

    def __init__(self, target: Target, moves: str = "default") -> None:
        super().__init__(target, moves)
        parts, self.facts = by_cut(target), {"cut_short": 1}
        with suppress(TimeoutError):
            parts, self.facts = [_learned(part) for part in parts], {}
        self.parts, self.priors = (
            [GraphSampler(part, moves) for part in parts],
            [part.prior for part in parts],
        )
        self.facts |= {fact: value for part in self.parts for fact, value in part.facts.items()}

    def chain(
        self, target: Target, rng: np.random.Generator, start: NDArray[np.int8], index: int | None
    ) -> Chain:
        parts = [
            part._replace(prior=prior) if _has_hubs(part) else part
            for part, prior in zip(by_cut(target), self.priors, strict=True)
        ]
        if len(parts) == 1:
            return self.parts[0].chain(parts[0], rng, start, index)
        # With a generator for each cut, the draws don't depend on how many are asked for at a time.
        each = zip(self.parts, parts, rng.spawn(len(self.parts)), strict=True)
        return PooledChain(
            [sampler.chain(part, own, start, index) for sampler, part, own in each], rng, start.size
        )

    @staticmethod
    def enumeration_cost(target: Target) -> float:
        cost = layers_cost(GraphTarget.of(target)) if _is_layered(target) else enumeration_cost(target)
        return len(by_cut(target)) * cost

    @staticmethod
    def prefers_enumeration(target: Target) -> bool:
        return not _is_layered(target) or NetworkSampler.enumeration_cost(target) <= QUICK_LAYERS

    @staticmethod
    def state_count(target: Target) -> float:
        count = len(GraphPrior.of(target.prior).required)
        is_small = _is_layered(target) and count <= MOST_NODES
        return len(by_cut(target)) * (4.0**count if is_small else state_count(target))

    @staticmethod
    def enumerate(target: Target, draws: int, rng: np.random.Generator) -> Exact:
        parts = [_learned(part) for part in by_cut(target)]
        if len(parts) == 1:
            return _enumerate(parts[0], draws, rng)
        pooled, cuts = _room(draws, target.prior.start().shape), rng.permutation(draws) % len(parts)
        inclusion, log_evidence = np.zeros(pooled.indicators.shape[1:]), 0.0
        for cut, part in enumerate(parts):
            solved = _enumerate(part, int((cuts == cut).sum()), rng)
            pooled.indicators[cuts == cut], pooled.log_posterior[cuts == cut] = solved.draws[:2]
            inclusion, log_evidence = inclusion + solved.inclusion, log_evidence + solved.log_evidence
        return Exact(inclusion / len(parts), pooled, log_evidence / len(parts))


class PooledChain(Chain):
    """It holds a chain for every cut, and each draw comes from one of them at random."""

    def __init__(self, chains: Sequence[Chain], rng: np.random.Generator, edges: int) -> None:
        self.chains, self.rng, self.shape = chains, rng, (round(edges**0.5),) * 2

    def tune(self, count: int, progress: float) -> Draws:
        return [chain.tune(-(-count // 2), progress) for chain in self.chains][-1]

    def draw(self, count: int, thin: int = 1) -> Draws:
        pooled, cuts = _room(count, self.shape), self.rng.integers(len(self.chains), size=count)
        for cut in np.unique(cuts):
            drawn = self.chains[cut].draw(int((cuts == cut).sum()), thin)
            pooled.indicators[cuts == cut], pooled.log_posterior[cuts == cut] = drawn[:2]
        return pooled

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        raise NotImplementedError("Pooled cuts are no one posterior, so no other step can join them.")


def by_cut(target: Target) -> list[Target]:
    """The target under each of its family's cuts."""
    parts = [part for family in target.families for part in cast(GraphFamily, family).pooled()]
    return [target._replace(families=(part,)) for part in parts] or [target]


def _is_layered(target: Target) -> bool:
    """Whether nothing but acyclicity ties the nodes together."""
    return bool(target.families) and not len(target.beliefs.scorers) and GraphPrior.of(target.prior).acyclic


def _enumerate(target: Target, draws: int, rng: np.random.Generator) -> Exact:
    if _is_layered(target):
        return enumerate_acyclic(GraphTarget.of(target), draws, rng)
    return enumerate_graphs(target, draws, rng)


def _has_hubs(target: Target) -> bool:
    return any(cast(GraphFamily, family).hubs for family in target.families)


def _learned(target: Target) -> Target:
    return target._replace(prior=with_propensities(GraphTarget.of(target))) if _has_hubs(target) else target


def _room(count: int, shape: tuple[int, ...]) -> Draws:
    return Draws(np.empty((count, *shape), np.int8), np.empty(count), {})
