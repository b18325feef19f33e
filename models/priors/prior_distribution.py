"""Recognise a prior on indicators in a PyMC graph, and read it as arrays."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.special import logit

from bayesieve.models.core.claims import claim
from bayesieve.models.core.distribution import (
    Distribution,
    distribution_of,
    random_variable,
    register,
    tensors_of,
)
from bayesieve.models.core.pymc_internals import bernoulli_probability
from bayesieve.models.core.symbolic import can_change, check_ranges, shape_of, tensor_value
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior

POSITIVE = (0.0, np.inf)
NOT_NEGATIVE = (-np.finfo(float).tiny, np.inf)
PROBABILITY = (NOT_NEGATIVE[0], np.nextafter(1.0, 2.0))

# From ``[value, 1]`` of a parameter and some sizes to the log probability of a set of each size,
# ``[value, size]``, leaving out any terms that the parameter doesn't enter.
type SizeTerms = Callable[[NDArray[np.float64], NDArray[np.int64]], NDArray[np.float64]]


class PriorDistribution(Distribution):
    """The distribution of indicators, which samplers can read as arrays."""

    moves: ClassVar[str] = "subset"  # of its step, unless a likelihood asks for others
    ranges: ClassVar[dict[str, tuple[float, float]]] = {}  # open bounds on the parameters that are tensors

    @abstractmethod
    def arrays(self, **values: NDArray) -> Prior:
        """The prior at these values of its tensor parameters. It must be normalised in them."""

    @property
    def largest(self) -> int | None:
        """The most indicators that are ever on, if the distribution sets a limit."""
        return None

    @property
    def size_terms(self) -> Mapping[str, SizeTerms]:
        """For each parameter that bears on the size alone, and so can be integrated out."""
        return {}

    def adopt(self, defaults: dict[str, Any]) -> None:
        """Take a likelihood's defaults for the settings that are still None."""
        for setting, value in defaults.items():
            if getattr(self, setting, value) is None:
                setattr(self, setting, value)

    def sample(self, rng: np.random.Generator, **values: NDArray) -> NDArray:
        return self.arrays(**values).sample(rng)


def add_prior(
    name: str,
    distribution: PriorDistribution,
    dims: Any = None,
    initval: Any = None,
    **tensors: TensorVariable,
) -> TensorVariable:
    """Add indicators to the model in context."""
    indicators = register(name, random_variable(distribution, **tensors), dims, initval=initval)
    claim([indicators], distribution.moves)
    return indicators


class KnownPrior(NamedTuple):
    """A prior's tensor parameters by name, and the function from their values to its arrays."""

    tensors: dict[str, TensorVariable]
    arrays: Callable[..., Prior]
    ranges: Mapping[str, tuple[float, float]]
    size_terms: Mapping[str, SizeTerms]


def known_prior(indicators: TensorVariable) -> KnownPrior | None:
    """Recognise one of our priors, or Bernoulli indicators."""
    if isinstance(distribution := distribution_of(indicators), PriorDistribution):
        return KnownPrior(
            tensors_of(indicators), distribution.arrays, distribution.ranges, distribution.size_terms
        )
    if (probability := bernoulli_probability(indicators)) is None:
        return None
    shape = shape_of(indicators)
    arrays, terms = partial(_bernoulli, shape), {"probability": partial(_bernoulli_terms, math.prod(shape))}
    return KnownPrior({"probability": probability}, arrays, {"probability": PROBABILITY}, terms)


def fixed_prior(indicators: TensorVariable) -> Prior | None:
    """The arrays of a known prior whose parameters nothing can change."""
    known = known_prior(indicators)
    if known is None or can_change(known.tensors.values()):
        return None
    values = {name: tensor_value(tensor) for name, tensor in known.tensors.items()}
    check_ranges(values, known.ranges)
    return known.arrays(**values)


def _bernoulli_terms(count: int, probability: NDArray, sizes: NDArray[np.int64]) -> NDArray[np.float64]:
    return np.log(probability) * sizes + np.log1p(-probability) * (count - sizes)


def _bernoulli(shape: tuple[int, ...], probability: NDArray) -> SubsetPrior:
    return SubsetPrior.independent(logit(np.broadcast_to(probability, shape).astype(np.float64)))
