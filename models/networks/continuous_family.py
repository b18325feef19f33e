"""The family of `ContinuousNetwork`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable
from scipy.special import logsumexp

from bayesieve.data.discretize import fit_levels
from bayesieve.data.errors import InputError
from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.models.core.description import Description
from bayesieve.models.core.pytensor_internals import PythonOp
from bayesieve.models.networks.blocks import blocks_of
from bayesieve.models.networks.continuous_node import regressions, simulate_block
from bayesieve.models.networks.continuous_scores import ContinuousScores, Whitened
from bayesieve.models.networks.description import describe_continuous, summarise_continuous
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.models.priors.graph_prior import on_cycles


@dataclass(eq=False)
class ContinuousFamily(NetworkFamily):
    """The measurements choose the edges. Rules and predictions are read from the levels, given the edges."""

    kind: ClassVar[str] = "continuous network"
    title: ClassVar[str] = "ContinuousNetwork"
    node_kind: ClassVar[str] = "continuous"
    scores_units: ClassVar[bool] = False

    power: float = 1.0  # to which the likelihood is raised
    rooted: bool = False  # whether the columns without a negative value are taken as square roots
    both_scales: bool = False  # pool the posterior of the square roots with that of the values

    @cached_property
    def candidates(self) -> NDArray[np.bool_]:
        return ~self.data.constant

    @property
    def may_flip(self) -> bool:
        return False

    @property
    def may_pool_cuts(self) -> bool:
        return False

    @property
    def node_settings(self) -> dict[str, Any]:
        return {"hubs": self.hubs, "power": self.power}

    @cached_property
    def _roots(self) -> NDArray[np.bool_]:
        return self.rooted & ~(self.data.values < 0).any(axis=0)

    @cached_property
    def whitened(self) -> Whitened:
        values = self.data.values.astype(np.float64)
        values[:, self._roots] **= 0.5
        return Whitened(blocks_of(values, self.design), self.power)

    @cached_property
    def _scores(self) -> ContinuousScores:
        every = np.arange(len(self.names))
        return self.whitened.scores(every, every)

    @cached_property
    def _other_scale(self) -> list[Self]:
        is_other = self.both_scales and self._roots.any()
        return [dataclasses.replace(self, rooted=False, both_scales=False)] if is_other else []

    def pooled(self) -> list[Self]:
        return [self, *self._other_scale]

    def unpooled(self) -> Self:
        return (
            dataclasses.replace(self, both_scales=False, hubs=False)
            if self.both_scales or self.hubs
            else self
        )

    def node_scores(self) -> ContinuousScores:  # type: ignore[override]
        return self._scores

    @property
    def observed(self) -> NDArray:
        """``[row, node]`` values. PyMC would impute a NaN, so a missing cell holds minus infinity."""
        return np.where(np.isnan(self.data.values), -np.inf, self.data.values).astype(np.float64)

    def with_observed(self, observed: NDArray) -> Self:
        values = np.where(np.isfinite(observed), observed, np.nan)
        levels = fit_levels(values, "default", self.data.categorical)
        return dataclasses.replace(self, data=dataclasses.replace(self.data, values=values), levels=levels)

    def describe(self, outcome: str) -> Description:
        return describe_continuous(self)

    def summary(self, max_parents: int, log_odds_of_flip: float) -> str:
        return summarise_continuous(self, max_parents)

    def prior_defaults(self) -> dict[str, Any]:
        return {"acyclic": not self.lagged, "self_loops": False}

    def logp(self, value: TensorVariable, indicators: TensorVariable, **random: TensorVariable) -> Any:
        return _LogLikelihood(self)(value, indicators)

    def plain_log_marginal(self, edges: NDArray) -> float:
        """`log_marginal` without the compiled scores."""
        impossible = edges[~np.outer(self.candidates, self.candidates)].any()
        if impossible or edges.sum(axis=0).max() > MOST_INPUTS or (not self.lagged and len(on_cycles(edges))):
            return -np.inf
        fits = (
            regressions(block, node, np.flatnonzero(column), block.counted[:, node], self.power)
            for block in self.whitened.blocks
            for node, column in enumerate(edges.T)
        )
        return float(sum(logsumexp([each.log_marginal for each in own]) for own in fits))

    def simulate(
        self, indicators: NDArray, X: NDArray | None, rng: np.random.Generator, fitted: bool
    ) -> NDArray:
        values = self.observed
        for block in self.whitened.blocks:
            drawn, rows = simulate_block(block, indicators, self.power, rng, fitted), block.design.after
            drawn[:, self._roots] = drawn[:, self._roots].clip(0) ** 2
            values[rows] = np.where(block.counted & self.candidates, drawn, values[rows])
        return values

    def signs(self, indicators: NDArray, probability: NDArray) -> NDArray[np.int64]:
        return np.column_stack([self._scores.signs(node, own) for node, own in enumerate(probability.T)])

    @cached_property
    def _stepping(self) -> NetworkFamily:
        moving = self.design.take(self.design.before != self.design.after) if self.lagged else self.design
        return NetworkFamily(self.data, moving, self.levels, even_roots=True)

    def predict(self, indicators: NDArray, rows: NDArray) -> NDArray[np.float64]:
        """In a time series, a node's own last level is an input too."""
        loops = np.diag(self.lagged & (indicators.sum(axis=0) < MOST_INPUTS))
        return self._stepping.predict(indicators | loops, rows)

    def pointwise(self, indicators: NDArray) -> NDArray[np.float64]:
        raise InputError(f"{self.title} has no pointwise terms. Use bs.loo, which refits.")


class _LogLikelihood(PythonOp):
    def __init__(self, family: ContinuousFamily) -> None:
        self.family = family

    def make_node(self, value: TensorVariable, edges: TensorVariable) -> Apply:
        return Apply(self, [pt.as_tensor(value), pt.as_tensor(edges)], [pt.dscalar()])

    def perform(self, node: Apply, inputs: Sequence[NDArray], outputs: list[list]) -> None:
        (value, edges), family = inputs, self.family
        family = family if np.array_equal(value, family.observed) else family.with_observed(value)
        outputs[0][0] = np.array(family.plain_log_marginal(edges))

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False], [False]]
