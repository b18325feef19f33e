"""Indicators that are a product of Bernoulli factors, such as one for each gene and one for each pathway.

The factors form a forest: an indicator is on when its own factor and all those above it are. Let Q be the
probability that all indicators below a node are off though the node is on, r the node's rate, and
Z = r Q + 1 - r. Summing the factors out leaves

    P(indicators) / P(none) = the product of r Q / Z over the nodes with some indicator on below them.

The own factors' terms are independent odds, and the rest is a belief. So a chain runs on the indicators as
under any other prior, and the factors are drawn given its state.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile import ViewOp
from pytensor.graph import Variable, ancestors, graph_replace, rewrite_graph
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import Repeat
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from pytensor.xtensor.basic import TensorFromXTensor, XTensorFromTensor

from bayesieve.data.errors import InputError, listing
from bayesieve.models.core.pymc_internals import bernoulli_probability
from bayesieve.models.core.symbolic import as_observed, plain, refuse_unregistered, shape_of
from bayesieve.models.priors.subset_prior import SubsetPrior

_MULTIPLYING = (ps.Mul, ps.AND, ps.Cast, ps.Identity, Dot)
_ARRANGING = (DimShuffle, Subtensor, AdvancedSubtensor, Reshape, Repeat, Alloc, Join)
_VIEWING = (ViewOp, SpecifyShape, TensorFromXTensor, XTensorFromTensor)


class Factor(NamedTuple):
    """A free Bernoulli variable, and the flat entry of it that each open indicator is multiplied by."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    entries: NDArray[np.int64]

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))


class Product(NamedTuple):
    """The factors of some indicators, from their own to the coarsest. ``rates`` go by the factors' names."""

    factors: tuple[Factor, ...]
    open: NDArray[np.bool_]  # flat; a fixed factor of 0 closes an indicator

    def prior(self, **rates: NDArray) -> SubsetPrior:
        """The odds of the own factors."""
        log_odds = np.full(len(self.open), -np.inf)
        log_odds[self.open] = self._gains(rates)[0][self.factors[0].entries]
        return SubsetPrior.independent(log_odds)

    def group_gains(self, rates: Mapping[str, NDArray]) -> NDArray[np.float64]:
        """log(r Q / Z) of all nodes above the own factors, for `belief`."""
        return np.concatenate([np.empty(0), *self._gains(rates)[1:]])

    def belief(self, selected: TensorVariable, gains: TensorVariable) -> TensorVariable:
        """The rest of the log prior of flat indicators."""
        starts = np.cumsum([0, *(factor.size for factor in self.factors[1:])])
        nodes = np.zeros((len(self.open), len(self.factors) - 1), np.int64)
        for level, factor in enumerate(self.factors[1:]):
            nodes[self.open, level] = starts[level] + factor.entries
        reached = pytensor.shared(nodes)[pt.flatnonzero(selected)].ravel()
        return (pt.zeros_like(gains)[reached].set(gains[reached])).sum()

    def log_probability(self, indicators: NDArray, rates: Mapping[str, NDArray]) -> float:
        """The normalised log prior."""
        on, total = indicators.ravel()[self.open] > 0, 0.0
        for factor, (log_on, log_silent) in zip(self.factors, self._silences(rates), strict=True):
            total += (log_on - log_silent)[np.unique(factor.entries[on])].sum()
        return total + log_silent[np.unique(factor.entries)].sum()

    def inclusion(self, rates: Mapping[str, NDArray], allowed: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Each indicator's prior probability, given that those which aren't allowed are off."""
        gains, own = self._gains(rates), self.factors[0]
        odds = np.full(own.size, -np.inf)
        odds[own.entries] = np.where(allowed[self.open], gains[0][own.entries], -np.inf)
        weight = np.logaddexp(0, odds)  # the log total weight of the states below each node
        log_chance = -np.logaddexp(0, -odds[own.entries])
        for (lower, upper), gain in zip(pairwise(self.factors), gains[1:], strict=True):
            on = gain + _sum_children(lower, upper, weight)
            with np.errstate(divide="ignore"):
                weight = np.logaddexp(on, np.log(-np.expm1(gain)))
            log_chance += (on - weight)[upper.entries]
        inclusion = np.zeros(len(self.open))
        inclusion[self.open] = np.exp(log_chance)
        return inclusion

    def value(self, point: Mapping[str, NDArray]) -> NDArray[np.int8]:
        """The flat indicators at these values of the factors."""
        indicators = self.open.astype(np.int8)
        for factor in self.factors:
            indicators[self.open] &= np.ravel(point[factor.name])[factor.entries] > 0
        return indicators

    def carrying[T: (NDArray, TensorVariable)](self, selected: T) -> dict[str, T | NDArray]:
        """Values of the factors whose product is these flat indicators."""
        own, *groups = self.factors
        source = np.zeros(own.size, np.int64)
        source[own.entries] = np.flatnonzero(self.open)
        values = {own.name: selected[source].reshape(own.shape).astype(own.dtype)}
        return values | {group.name: np.ones(group.shape, group.dtype) for group in groups}

    def draw(self, indicators: NDArray, rates: Mapping[str, NDArray], rng: np.random.Generator) -> dict:
        """Draw the factors given flat indicators, from the coarsest down."""
        on, reached, drawn = indicators[self.open] > 0, np.ones(self.open.sum(), bool), {}
        for factor, (log_on, log_silent) in reversed(
            list(zip(self.factors, self._silences(rates), strict=True))
        ):
            chance, silent = self._rates(factor, rates).copy(), factor.entries[reached & ~on]
            with np.errstate(invalid="ignore"):
                chance[silent] = np.exp(log_on - log_silent)[silent] * (factor is not self.factors[0])
            chance[factor.entries[on]] = 1.0
            values = rng.random(factor.size) < chance
            drawn[factor.name] = values.reshape(factor.shape).astype(factor.dtype)
            reached &= values[factor.entries]
        return drawn

    def _silences(self, rates: Mapping[str, NDArray]) -> list[tuple[NDArray, NDArray]]:
        """log(r Q) and log(Z) for each factor. An own factor has log(r) and log(1 - r)."""
        with np.errstate(divide="ignore"):
            own = self._rates(self.factors[0], rates)
            if len(self.factors) > 1:  # a gene that is sure to follow its group has odds that are only huge
                own = np.minimum(own, 1 - np.finfo(float).epsneg)
            levels = [(np.log(own), np.log1p(-own))]
            for lower, upper in pairwise(self.factors):
                rate = self._rates(upper, rates)
                log_on = np.log(rate) + _sum_children(lower, upper, levels[-1][1])
                levels.append((log_on, np.logaddexp(log_on, np.log1p(-rate))))
        return levels

    def _gains(self, rates: Mapping[str, NDArray]) -> list[NDArray[np.float64]]:
        return [log_on - log_silent for log_on, log_silent in self._silences(rates)]

    @staticmethod
    def _rates(factor: Factor, rates: Mapping[str, NDArray]) -> NDArray[np.float64]:
        return np.broadcast_to(rates[factor.name], factor.shape).astype(np.float64).ravel()


def _sum_children(lower: Factor, upper: Factor, values: NDArray) -> NDArray[np.float64]:
    """For each entry of a factor, the sum of some values over the entries of the next finer one below it."""
    parents = np.full(lower.size, upper.size)
    parents[lower.entries] = upper.entries
    return np.bincount(parents, values, upper.size + 1)[:-1]


def free_sources(model: pm.Model, tensor: Variable) -> list[Variable]:
    """The free variables that enter a tensor other than through another random variable."""
    found = set(ancestors([tensor], model.basic_RVs))
    return [variable for variable in model.free_RVs if variable in found]


def read_product(model: pm.Model, indicators: Variable) -> Product:
    """Read an expression as a product, or refuse it."""
    sources = free_sources(model, indicators)
    if others := [source.name for source in sources if bernoulli_probability(source) is None]:
        raise _refusal(indicators, f"{listing(others)} is no pm.Bernoulli")
    stand_ins = {source: source.type() for source in sources}
    (expression,) = graph_replace(as_observed(model, [plain(indicators)]), stand_ins)
    refuse_unregistered(indicators.name, expression)
    expression = rewrite_graph(expression, include=("lower_xtensor",))
    if (op := _other_operation(expression, set(stand_ins.values()))) is not None:
        raise _refusal(indicators, f"it uses the operation {op}")
    function = pytensor.function(list(stand_ins.values()), expression.ravel(), mode="FAST_COMPILE")
    ones = {source: np.ones(shape_of(source), source.dtype) for source in sources}

    def evaluate(source: Variable, pattern: NDArray) -> NDArray[np.int64]:
        values = function(
            *(ones | {source: pattern.reshape(ones[source].shape).astype(source.dtype)}).values()
        )
        if not np.isin(values, (0, 1)).all():
            raise _refusal(indicators, "it can take other values than 0 and 1")
        return values.astype(np.int64)

    is_open, factors = evaluate(sources[0], ones[sources[0]]) > 0, []
    for source in sources:  # each bit of the entries' numbers, and its opposite, tells who follows which
        numbers, entries = np.arange(ones[source].size), np.zeros(is_open.sum(), np.int64)
        for bit in range(len(numbers).bit_length()):
            high, low = (evaluate(source, (numbers >> bit) & 1 == side)[is_open] for side in (1, 0))
            if (high == low).any():
                raise _refusal(indicators, f"some of its entries follow several of {source.name!r}, or none")
            entries |= high << bit
        factors.append(Factor(source.name, ones[source].shape, source.dtype, entries))
    factors.sort(key=lambda factor: -len(np.unique(factor.entries)))
    if len(np.unique(factors[0].entries)) < is_open.sum():
        raise _refusal(indicators, "no factor has an entry for each indicator alone")
    for lower, upper in pairwise(factors):
        if len(np.unique(lower.entries * upper.size + upper.entries)) > len(np.unique(lower.entries)):
            raise _refusal(indicators, f"the groups of {lower.name!r} and {upper.name!r} cross")
    return Product(tuple(factors), is_open)


def _other_operation(expression: Variable, factors: set[Variable]) -> object:
    """An operation on the factors' values that neither multiplies nor arranges them."""
    shapes = [
        each for each in ancestors([expression]) if each.owner and isinstance(each.owner.op, Shape | Shape_i)
    ]
    for each in ancestors([expression], shapes):
        if each.owner and each not in shapes and not factors.isdisjoint(ancestors([each], shapes)):
            op = each.owner.op
            if not isinstance(
                getattr(op, "scalar_op", getattr(op, "core_op", op)), _MULTIPLYING + _ARRANGING + _VIEWING
            ):
                return op
    return None


def _refusal(indicators: Variable, cause: str) -> InputError:
    return InputError(
        f"The indicators {indicators.name!r} can't be sampled: {cause}. They must be a free variable, or a "
        "product of pm.Bernoulli variables: one with an entry for each indicator, and others for nested "
        "groups. State any other structure as a pm.Potential on free indicators."
    )
