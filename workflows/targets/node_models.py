"""The fit of one node given all others: what a worker of `fit_targets` does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import comb

from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns
from bayesieve.diagnostics.answers.inclusion import frequencies
from bayesieve.kernels.counts.packed import MISSING
from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.kernels.runtime.clock import allowing
from bayesieve.models.core.family import Supervised
from bayesieve.models.networks.draws import Distinct, effects, signs_of
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.models.networks.node_scores import NodeScores
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.models.priors.target_prior import TargetPriors
from bayesieve.models.regression.family import RegressionFamily
from bayesieve.samplers.chain import Target
from bayesieve.samplers.registry import SAMPLERS
from bayesieve.workflows.fitting.chains import Budget, run_chains, verdict_of
from bayesieve.workflows.fitting.solve import MOST_EXACT_OPERATIONS

CHAINS = 4
SIGN_PARENTS = 3


class NodeFit(NamedTuple):
    """One target's edges that are probable enough to keep, in plain lists."""

    target: int
    sources: list[int]
    probability: list[float]
    mcse: list[float]
    prior: list[float]
    sign: list[int]
    parents: float  # the posterior mean of their number, over all other nodes
    rows: int
    ran_out: float | None  # the seconds that were too few for it to converge


class Found(NamedTuple):
    """One target's posterior. The arrays have a place for each source."""

    probability: NDArray[np.float64]
    mcse: NDArray[np.float64]
    prior: NDArray[np.float64]
    converged: bool
    sign: NDArray | None = None  # unless the model works them out for all targets at once


@dataclass(frozen=True)
class Settings:
    """What all targets share, apart from the data and the prior."""

    min_probability: float
    precision: float
    max_seconds: float
    seed: int


class NodeModel(ABC):
    """Calling it with a target's position fits that target. It keeps only the data that this takes."""

    usual_max_parents: ClassVar[int]
    learns_hubs: ClassVar[bool] = False
    decided_by: ClassVar[tuple[str, ...]] = ("min_probability",)  # the settings that a checkpoint must share

    def __init__(self, family: NetworkFamily, priors: TargetPriors, settings: Settings) -> None:
        self.priors, self.settings, self.candidates = priors, settings, family.candidates
        self.rows = (family.coding.after != MISSING).sum(axis=0)

    def __call__(self, target: int) -> NodeFit:
        # The seed is the target's own, so neither the workers nor the order change the result.
        rng = np.random.default_rng([self.settings.seed, target])
        with allowing(1, self.settings.max_seconds):
            found = self._fit(target, rng) if self.candidates[target] else None
        nothing = np.zeros(len(self.rows))
        probability, mcse, prior, converged, sign = found or (nothing, nothing, nothing, True, None)
        kept = np.flatnonzero(probability >= self.settings.min_probability)
        return NodeFit(
            target,
            kept.tolist(),
            probability[kept].tolist(),
            mcse[kept].tolist(),
            prior[kept].tolist(),
            [] if sign is None else sign[kept].astype(int).tolist(),
            float(probability.sum() - probability[target]),
            int(self.rows[target]),
            None if converged else self.settings.max_seconds,
        )

    @abstractmethod
    def _fit(self, target: int, rng: np.random.Generator) -> Found | None:
        """None for a flat node."""

    def signs(self, fits: list[NodeFit]) -> NDArray[np.int64]:
        """Those of all the fits' edges, in order."""
        return np.array([sign for fit in fits for sign in fit.sign], np.int64)


class LevelNodes(NodeModel):
    """A target is its level."""

    def __init__(self, family: NetworkFamily, priors: TargetPriors, settings: Settings) -> None:
        super().__init__(family, priors, settings)
        self.nodes, self.ordered = family.coding.nodes, family.ordered

    def signs(self, fits: list[NodeFit]) -> NDArray[np.int64]:
        """Each source's, in the table of it and its target's likeliest other parents."""
        parts = [np.empty((0, 1 + MOST_INPUTS), np.int64)]
        for fit in fits:
            ranked = sorted(zip(fit.probability, fit.sources, strict=True), reverse=True)[:SIGN_PARENTS]
            given = [source for probability, source in ranked if probability > 0.5]
            rows = np.full((len(fit.sources), 1 + MOST_INPUTS), -1)
            rows[:, 0], rows[:, 1], rows[:, 2 : 2 + len(given)] = fit.target, fit.sources, given
            parts.append(rows)
        if not len(edges := np.vstack(parts)):
            return np.empty(0, np.int64)
        targets, sources, others = edges[:, 0], edges[:, 1:2], edges[:, 2:]
        sets = np.hstack([sources, -np.sort(-np.where(others == sources, -1, others))])
        found = effects(self.nodes, Distinct(targets, sets, np.arange(len(sets))[None]))[:, 0]
        return signs_of(found) * self.ordered[targets] * self.ordered[sources[:, 0]]


class ScoredNodes(LevelNodes):
    """The network's own nodes. Every parent set is scored, so the result is exact if the time suffices."""

    usual_max_parents = 2

    def __init__(self, family: NetworkFamily, priors: TargetPriors, settings: Settings) -> None:
        super().__init__(family, priors, settings)
        self.scores = family.node_scores()
        require_few_sets(self.scores, int(priors.regulators.sum()), priors)

    def _fit(self, target: int, rng: np.random.Generator) -> Found:
        prior, loop = self.priors.parents(target, MOST_INPUTS)
        found = self.scores.posterior(target, prior, rng, loop_odds=0.0 if loop else -np.inf, resolution=1)
        before = prior_inclusion(prior)
        before[target] += loop / 2
        mcse = np.full(len(before), 0.0 if found.complete else np.nan)
        return Found(found.inclusion[:, 0], mcse, before, found.complete)


class SampledNodes(LevelNodes):
    """A regression of the target's level on the uncut values. In a series, its last value is always in.

    With offsets, all other columns are centred within each series, so that none can stand for a baseline. A
    covariate for each series would make false edges where the series are short.
    """

    decided_by = (*NodeModel.decided_by, "precision")
    usual_max_parents = 10

    def __init__(self, family: NetworkFamily, priors: TargetPriors, settings: Settings) -> None:
        super().__init__(family, priors, settings)
        self.inputs, self.levels = family.data.take(family.design.before), family.coding.after
        self.centred = _centred(self.inputs, family.design.series) if family.offsets else None
        # What no target could take, such as text labels, fails now and not for each target.
        if first := next(filter(None, map(self._family, range(len(self.rows)))), None):
            first.admit(SubsetPrior.independent(np.zeros(len(self.rows))))

    def _fit(self, target: int, rng: np.random.Generator) -> Found | None:
        budget = Budget(self.settings.precision, self.settings.max_seconds, CHAINS, cores=1, frugal=True)
        if (family := self._family(target)) is None:
            return None
        posterior = Target.of(family, self._prior(target, family))
        sampler, start = SAMPLERS[family.moves].sampler(posterior), posterior.prior.start()
        begin = [
            partial(sampler.chain, posterior, own, start, index)
            for index, own in enumerate(rng.spawn(CHAINS))
        ]
        draws = run_chains(begin, sampler.tuning_draws, budget)
        if budget.interrupted:
            raise KeyboardInterrupt
        cut_short = budget.hurried or "cut_short" in sampler.facts
        converged = not cut_short and (budget.converged or bool(verdict_of(draws, budget.precision)))
        probability, mcse, *_ = frequencies(draws.indicators)
        return Found(probability, mcse, posterior.prior.inclusion(), converged)

    def _family(self, target: int) -> Supervised | None:
        known = self.levels[:, target] != MISSING
        classes, codes = np.unique(self.levels[known, target], return_inverse=True)
        if len(classes) < 2:
            return None
        inputs = self.inputs
        if self.centred is not None:
            values = self.centred.copy()
            values[:, target] = inputs.values[:, target]
            inputs = replace(inputs, values=values)
        inputs = inputs if known.all() else inputs.take(known)
        outcome, slots = Classes(codes, classes.tolist()), self.priors.max_parents + MOST_INPUTS + 1
        return RegressionFamily(inputs, outcome, inputs.select([]), learns_c=True, slots=slots)

    def _prior(self, target: int, family: Supervised) -> SubsetPrior:
        """Columns that are flat in this target's rows are left out, so that they change nothing."""
        prior, loop = self.priors.parents(target)
        forced = np.append(prior.forced, target) if loop and family.candidates[target] else prior.forced
        largest = min(len(prior.log_size) - 1, family.prior_defaults()["max_size"])
        log_weight = np.where(family.candidates, prior.log_weight, -np.inf)
        return SubsetPrior.geometric(log_weight, self.priors.expected_parents, largest, np.sort(forced))


def _centred(inputs: Columns, series: NDArray | None) -> NDArray[np.float64]:
    """The values less their series' means. Labels stay as they are."""
    values = pd.DataFrame(inputs.values, dtype=float)
    values -= values.groupby(series).transform("min")  # so that a flat series becomes exactly 0
    return np.where(inputs.categorical, inputs.values, values - values.groupby(series).transform("mean"))


def require_few_sets(scores: NodeScores, sources: int, priors: TargetPriors) -> None:
    """Refuse targets whose parent sets are too many to score."""
    sets = comb(sources, np.arange(min(priors.max_parents, MOST_INPUTS) + 1))
    inputs = np.arange(len(sets)) + priors.loops / 2
    if (sets * scores.cost(inputs)).sum() * (1 + priors.loops) > MOST_EXACT_OPERATIONS:
        raise InputError(
            f"Each target has {sets.sum():,.3g} sets of up to {priors.max_parents} parents, which would "
            "take over a few minutes to score. Allow fewer parents, name the regulators, or use probit."
        )


def prior_inclusion(prior: SubsetPrior) -> NDArray[np.float64]:
    """`SubsetPrior.inclusion`, in time that follows the number of regulators and not of nodes."""
    inclusion, free = prior.start().astype(float), prior.log_weight > -np.inf
    inclusion[free] = SubsetPrior(prior.log_weight[free], prior.log_size, prior.forced[:0]).inclusion()
    return inclusion
