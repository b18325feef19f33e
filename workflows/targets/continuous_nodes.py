"""Continuous targets, each solved on the cross products of its own candidates alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.models.networks.continuous_family import ContinuousFamily
from bayesieve.models.networks.continuous_scores import ContinuousScores, Whitened
from bayesieve.models.networks.node_scores import Parents
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.models.priors.target_prior import TargetPriors
from bayesieve.samplers.graphs.propensity import RESOLUTION, Pilot, propensities
from bayesieve.workflows.targets.node_models import (
    Found,
    NodeModel,
    Settings,
    prior_inclusion,
    require_few_sets,
)

MOST_SOURCES = 120  # of one target; among more, those that go best with it alone are kept
MOST_PILOTS = 200  # targets from which the propensities are learned


class Solved(NamedTuple):
    """One target's posterior, in which sources are numbered by their place in ``sources``."""

    sources: NDArray[np.int64]
    scores: ContinuousScores
    parents: Parents


class Scale:
    """The targets on one scale of the values."""

    def __init__(self, whitened: Whitened, screens: bool) -> None:
        self.whitened, self.alone = whitened, whitened.single_parents() if screens else None
        self.propensity, self.given = np.ones(1), dict[int, NDArray]()

    def learn(self, priors: dict[int, SubsetPrior], rng: np.random.Generator) -> None:
        """Learn the propensities from some targets."""
        pilots = []
        for target, prior in priors.items():
            sources, _, found = self.solve(target, prior, rng, RESOLUTION)
            pilots.append(
                Pilot(prior.log_weight, np.append(sources, -1)[found.sets], found.probability[:, 0])
            )
        self.propensity, given = propensities(pilots)
        self.given = dict(zip(priors, given.T, strict=True))

    def log_factors(self, target: int) -> NDArray[np.float64]:
        return np.log(self.propensity - self.given.get(target, 0))

    def solve(self, target: int, prior: SubsetPrior, rng: np.random.Generator, resolution: int) -> Solved:
        free = np.flatnonzero(prior.log_weight > -np.inf)
        if self.alone is not None:
            promise = self.alone(target) + prior.log_weight
            promise[
                [source for block in self.whitened.blocks for source in block.pairs[target] if source >= 0]
            ] = np.inf
            free = free[np.argsort(-promise[free])[:MOST_SOURCES]]
        sources = np.union1d(free, np.append(prior.forced, target))
        scores = self.whitened.scores(sources, np.array([target]))
        own = SubsetPrior(prior.log_weight[sources], prior.log_size, np.searchsorted(sources, prior.forced))
        return Solved(sources, scores, scores.posterior(0, own, rng, resolution=resolution))


class ContinuousNodes(NodeModel):
    """The nodes of `infer_network`. Every set of a target's candidates is scored."""

    usual_max_parents = 2
    learns_hubs = True

    def __init__(self, family: ContinuousFamily, priors: TargetPriors, settings: Settings) -> None:
        super().__init__(family, priors, settings)
        count = int(priors.regulators.sum())
        self.scales = [Scale(part.whitened, count > MOST_SOURCES + 1) for part in family.pooled()]
        some = self.scales[0].whitened.scores(np.arange(1), np.arange(1))
        require_few_sets(some, min(count, MOST_SOURCES), priors)
        targets = np.flatnonzero(family.candidates)
        pilots = targets[
            np.unique(np.linspace(0, len(targets) - 1, MOST_PILOTS * bool(len(targets))).round().astype(int))
        ]
        for scale in self.scales if family.hubs and len(pilots) else ():
            own = {target: self._prior(target, largest=2) for target in pilots.tolist()}
            scale.learn(own, np.random.default_rng(0))

    def _prior(
        self, target: int, log_factors: NDArray | float = 0.0, largest: int = MOST_INPUTS
    ) -> SubsetPrior:
        prior = self.priors.parents(target, MOST_INPUTS)[0]
        largest = min(largest, len(prior.log_size) - 1)
        return SubsetPrior.geometric(
            prior.log_weight + log_factors, self.priors.expected_parents, largest, prior.forced
        )

    def _fit(self, target: int, rng: np.random.Generator) -> Found:
        (probability, signs), complete = np.zeros((2, len(self.rows))), True
        for scale in self.scales:
            sources, scores, found = scale.solve(
                target, self._prior(target, scale.log_factors(target)), rng, 1
            )
            own = found.inclusion[:, 0]
            probability[sources] += own / len(self.scales)
            signs[sources] += own * scores.signs(0, own)
            complete &= found.complete
        mcse = np.full(len(signs), 0.0 if complete else np.nan)
        return Found(probability, mcse, prior_inclusion(self._prior(target)), complete, np.sign(signs))
