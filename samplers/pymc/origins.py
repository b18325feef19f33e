"""How a block's indicators come from the model's free variables: as one of them, a product, or not at all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.custom import CustomDistRV
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from bayesieve.data.errors import InputError
from bayesieve.models.core.pymc_internals import bernoulli_probability
from bayesieve.models.core.symbolic import Parameters, Point, check_ranges, plain, shape_of
from bayesieve.models.priors.prior_distribution import PROBABILITY, KnownPrior, known_prior
from bayesieve.models.priors.product import read_product
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior
from bayesieve.samplers.pymc.blocks import Block

_GAINS = "the gains of groups"


class Origin(ABC):
    """It translates between a chain's state and a point of the model, and gives the prior as arrays."""

    is_own = False  # the indicators are a free variable
    is_averaged = False  # over a hyperparameter, which `hyperparameters` draws
    has_belief = False  # a part of their prior isn't in the arrays
    parameters: Parameters  # of the prior
    ranges: Mapping[str, tuple[float, float]]

    def __init__(self, model: pm.Model, block: Block) -> None:
        self.name, self.shape = block.indicators.name, shape_of(block.indicators)

    @abstractmethod
    def prior(self, point: Point) -> Prior:
        """The prior's arrays."""

    @abstractmethod
    def indicators(self, point: Point) -> NDArray:
        """The indicators at a point."""

    @abstractmethod
    def draw(self, indicators: NDArray, point: Point, rng: np.random.Generator) -> dict[str, NDArray]:
        """The free variables given flat indicators."""

    @abstractmethod
    def carrying(self, selected: Any) -> dict[str, Any]:
        """Values of the free variables that give these flat indicators, as arrays or as tensors."""

    def inclusion(self, admitted: Prior) -> NDArray[np.float64]:
        """The prior probabilities at fixed parameters, or NaN, within the limits that likelihoods set."""
        return admitted.inclusion()

    def belief(self, selected: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """The rest of the log prior, and the input that it takes from `extended`."""
        raise NotImplementedError

    def summed_out(self, indicators: NDArray, point: Point) -> float:
        """The normalised log prior of the indicators, if it stands for the logp of variables summed out."""
        return 0.0

    def hyperparameters(self, indicators: NDArray, rng: np.random.Generator) -> dict[str, NDArray]:
        """The variables that the prior is averaged over and their value variables, given draws."""
        return {}

    def extended(self, point: Point) -> Point:
        """A point with what `belief` reads."""
        return point

    def check(self, point: Point) -> None:
        """Refuse parameters that are out of range."""
        check_ranges(self.parameters(point), self.ranges)


class Free(Origin):
    """A free variable. If we don't know its distribution, the arrays are flat and its logp is a belief."""

    is_own = True

    def __init__(self, model: pm.Model, block: Block, known: KnownPrior | None = None) -> None:
        super().__init__(model, block)
        known, self.dtype = known or known_prior(block.indicators), block.indicators.dtype
        if "float" in self.dtype:
            raise InputError(f"The indicators {self.name!r} must be zeros and ones, not continuous.")
        self.arrays: Callable[..., Prior] | None = known.arrays if known else None
        self.parameters = Parameters(model, known.tensors if known else {})
        self.ranges = known.ranges if known else {}
        # A custom logp needn't bound its support, as the chains only try zeros and ones.
        op = block.indicators.owner.op
        is_stock = isinstance(op, RandomVariable) and not isinstance(op, CustomDistRV) and not known
        others = {str(value): np.full(self.shape, value) for value in (-1, 2) if is_stock}
        self.outside = Parameters(model, {key: pm.logp(block.indicators, at) for key, at in others.items()})

    def check(self, point: Point) -> None:
        super().check(point)
        for value, logp in self.outside(point).items():
            if np.isfinite(logp).any():
                raise InputError(
                    f"The indicators {self.name!r} must be zeros and ones, but they can be {value}."
                )

    def prior(self, point: Point) -> Prior:
        if self.arrays is None:
            return SubsetPrior.independent(np.zeros(self.shape))
        return self.arrays(**self.parameters(point))

    def indicators(self, point: Point) -> NDArray:
        return point[self.name]

    def draw(self, indicators: NDArray, point: Point, rng: np.random.Generator) -> dict[str, NDArray]:
        return self.carrying(indicators)

    def carrying(self, selected: Any) -> dict[str, Any]:
        return {self.name: selected.reshape(self.shape).astype(self.dtype)}


class Multiplied(Origin):
    """A `Product`."""

    def __init__(self, model: pm.Model, block: Block) -> None:
        super().__init__(model, block)
        self.product, self.has_belief = read_product(model, block.indicators), len(block.factors) > 1
        self.parameters = Parameters(
            model, {each.name: bernoulli_probability(each) for each in block.factors}
        )
        self.ranges = dict.fromkeys((each.name for each in block.factors), PROBABILITY)

    def prior(self, point: Point) -> Prior:
        return self.product.prior(**self.parameters(point))

    def indicators(self, point: Point) -> NDArray:
        return self.product.value(point).reshape(self.shape)

    def draw(self, indicators: NDArray, point: Point, rng: np.random.Generator) -> dict[str, NDArray]:
        return self.product.draw(indicators, self.parameters(point), rng)

    def carrying(self, selected: Any) -> dict[str, Any]:
        return self.product.carrying(selected)

    def inclusion(self, admitted: Prior) -> NDArray[np.float64]:
        if not self.has_belief:
            return admitted.inclusion()
        if not isinstance(admitted, SubsetPrior) or len(admitted.log_size) <= len(admitted.log_weight):
            return np.full(self.shape, np.nan)  # a cap on the size ties the groups together
        return self.product.inclusion(self.parameters({}), admitted.log_weight > -np.inf)

    def belief(self, selected: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        gains = pt.dvector(_GAINS)
        return self.product.belief(selected, gains), gains

    def summed_out(self, indicators: NDArray, point: Point) -> float:
        return self.product.log_probability(indicators, self.parameters(point))

    def extended(self, point: Point) -> Point:
        return {**point, _GAINS: self.product.group_gains(self.parameters(point))}

    def check(self, point: Point) -> None:
        super().check(point)
        own = self.product.factors[0].name
        if self.has_belief and (self.parameters(point)[own] == 1).any():
            raise InputError(
                f"The factor {own!r} has a rate of 1, so some of {self.name!r} could only move with their "
                "whole group. Give a rate below 1."
            )


class Fixed(Origin):
    """Data, as after `pm.do` or `pm.observe`."""

    def __init__(self, model: pm.Model, block: Block) -> None:
        super().__init__(model, block)
        self.parameters, self.ranges = Parameters(model, {self.name: plain(block.indicators)}), {}
        if not np.isin(self.indicators({}), (0, 1)).all():
            raise InputError(f"The indicators {self.name!r} must be zeros and ones.")

    def prior(self, point: Point) -> Prior:
        return SubsetPrior.independent(np.where(self.indicators(point), np.inf, -np.inf))

    def indicators(self, point: Point) -> NDArray:
        return self.parameters.fixed[self.name]

    def draw(self, indicators: NDArray, point: Point, rng: np.random.Generator) -> dict[str, NDArray]:
        return {}

    def carrying(self, selected: Any) -> dict[str, Any]:
        return {}


def origin_of(model: pm.Model, block: Block) -> Origin:
    """Read a block's indicators, or refuse them."""
    return (Multiplied if block.is_product else Free if block.factors else Fixed)(model, block)
