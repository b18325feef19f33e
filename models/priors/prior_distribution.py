"""Recognise a prior on indicators in a PyMC graph, and read it as arrays."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pytensor.graph import Constant, ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import BernoulliRV
from scipy.special import logit

from bayesieve.models.core.distribution import Distribution, distribution_of, tensors_of
from bayesieve.models.core.indicators import indicator_shape
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior


class PriorDistribution(Distribution):
    """The distribution of indicators, which samplers can read as arrays."""

    @abstractmethod
    def arrays(self, **values: NDArray) -> Prior:
        """The prior at these values of its tensor parameters. It must be normalised in them."""

    def adopt(self, defaults: dict[str, Any]) -> None:
        """Take a likelihood's defaults for the settings that are still None."""
        for setting, value in defaults.items():
            if getattr(self, setting, value) is None:
                setattr(self, setting, value)

    def sample(self, rng: np.random.Generator, **values: NDArray) -> NDArray:
        return self.arrays(**values).sample(rng)


class KnownPrior(NamedTuple):
    """A prior's tensor parameters by name, and the function from their values to its arrays."""

    tensors: dict[str, TensorVariable]
    arrays: Callable[..., Prior]


def known_prior(indicators: TensorVariable) -> KnownPrior | None:
    """Recognise one of our priors, or Bernoulli indicators."""
    if isinstance(distribution := distribution_of(indicators), PriorDistribution):
        return KnownPrior(tensors_of(indicators), distribution.arrays)
    op = indicators.owner.op
    if isinstance(op, BernoulliRV):
        (probability,) = op.dist_params(indicators.owner)
    elif isinstance(getattr(op, "core_op", None), BernoulliRV) and indicators.ndim == 1:  # from pymc.dims
        probability = indicators.owner.inputs[-1].values
    else:
        return None
    return KnownPrior({"probability": probability}, partial(_bernoulli, indicator_shape(indicators)))


def fixed_prior(indicators: TensorVariable) -> Prior | None:
    """The arrays of a known prior whose parameters are all constants."""
    known = known_prior(indicators)
    if known is None:
        return None
    if any(
        root.owner is None and not isinstance(root, Constant) for root in ancestors(known.tensors.values())
    ):
        return None
    return known.arrays(**{name: tensor.eval(mode="FAST_COMPILE") for name, tensor in known.tensors.items()})


def _bernoulli(shape: tuple[int, ...], probability: NDArray) -> SubsetPrior:
    return SubsetPrior.independent(logit(np.broadcast_to(probability, shape).astype(np.float64)))
