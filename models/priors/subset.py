"""Priors over which variables are in: `Subset` and `ThresholdSubset`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable
from scipy.special import logsumexp

from bayesieve.data.errors import InputError
from bayesieve.models.core.indicators import axis_labels, by_name, positions
from bayesieve.models.core.symbolic import accepts, only_tensors, shape_of
from bayesieve.models.priors.prior_distribution import (
    NOT_NEGATIVE,
    POSITIVE,
    PriorDistribution,
    SizeTerms,
    add_prior,
)
from bayesieve.models.priors.subset_prior import SubsetPrior, log_binomials, log_symmetric_sums

DEFAULT_EXPECTED_SIZE = 2.0  # this and the next hold where no likelihood brings its own
DEFAULT_MAX_SIZE = 50
LARGEST_MAX_SIZE = 1000


class Subset:
    r"""Indicators of a few variables, with a geometric prior on how many.

    .. math:: P(S) \propto \left(\frac{s}{1+s}\right)^{k} \frac{\prod_{j \in S} w_j}{e_k(w)},
              \qquad k = |S| \le \text{max\_size}

    where :math:`e_k` is the elementary symmetric polynomial, so weights leave the size alone. The
    prior is normalised in ``expected_size`` and ``weights``, and both may be random variables.

    Parameters
    ----------
    name
        The variable's name.
    expected_size
        :math:`s`, the mean size before the cap. By default the likelihood sets it: 2 for
        `NoisyBoolean`, 4 for `MultinomialProbit`.
    max_size
        By default the likelihood sets it: floor(log2 n), at most 12, for `NoisyBoolean`; min(n/2, 50)
        for `MultinomialProbit`.
    weights
        One for each variable, in order or by name; those not named get 1. A weight of 0 rules one out.
    forced
        Names of variables that are always in. They don't count towards the size.
    dims, shape
        The model's dimension that names the variables, or their number.
    initval
        Where every chain starts, in place of dispersed starts.

    Examples
    --------
    >>> with pm.Model(coords={"predictor": ["SHC", "FAK", "IRS1"]}):
    ...     gamma = bs.Subset("gamma", expected_size=1, weights={"FAK": 3}, dims="predictor")
    """

    @accepts(parameters=("weights",), scalars=("expected_size",))
    def __new__(
        cls,
        name: str,
        expected_size: Any = None,
        max_size: int | None = None,
        weights: Any = None,
        forced: Any = None,
        *,
        dims: Any = None,
        shape: Any = None,
        initval: Any = None,
    ) -> TensorVariable:
        distribution = _Geometric(axis_labels(dims, shape), max_size, weights, forced)
        distribution.expected_size = check_positive("expected_size", expected_size)
        tensors = only_tensors(expected_size=expected_size, weights=weights)
        return add_prior(name, distribution, dims, initval, **tensors)


class ThresholdSubset:
    r"""The prior of Mukherjee et al. (2009), equation 8: flat over subsets up to a size, then penalised.

    .. math:: P(S) \propto \exp(\lambda \min(0, k_0 - |S|)), \qquad |S| \le \text{max\_size}

    It doesn't correct for the number of subsets, so among many variables it selects noise. `Subset` does.

    Parameters
    ----------
    name
        The variable's name.
    k0
        The size up to which the prior is flat. By default `NoisyBoolean` sets floor(log2(n / 15)).
    strength
        :math:`\lambda`, which may be a random variable.
    max_size, forced, dims, shape, initval
        As in `Subset`.
    """

    @accepts(scalars=("strength",))
    def __new__(
        cls,
        name: str,
        k0: int | None = None,
        max_size: int | None = None,
        strength: Any = 3.0,
        forced: Any = None,
        *,
        dims: Any = None,
        shape: Any = None,
        initval: Any = None,
    ) -> TensorVariable:
        distribution = _Threshold(axis_labels(dims, shape), max_size, None, forced)
        distribution.k0, distribution.strength = check_count("k0", k0), strength
        return add_prior(name, distribution, dims, initval, **only_tensors(strength=strength))


def check_positive(name: str, value: Any) -> Any:
    """Pass on None, a tensor, or a positive number."""
    if value is not None and not isinstance(value, TensorVariable) and not 0 < value < np.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return value


def check_count(name: str, value: Any, most: int = LARGEST_MAX_SIZE) -> int | None:
    """Pass on None, or a whole number that isn't negative."""
    if value is not None and (
        isinstance(value, TensorVariable) or value != int(value) or not 0 <= value <= most
    ):
        raise InputError(f"{name} must be a whole number from 0 to {most}, not {value!r}.")
    return None if value is None else int(value)


def check_weights_shape(weights: Any, shape: tuple[int, ...]) -> None:
    """A tensor of weights has one for each indicator."""
    if isinstance(weights, TensorVariable) and (found := shape_of(weights)) != shape:
        raise InputError(f"`weights` must have the shape {shape}, not {found}.")


def symbolic_log_symmetric_sums(weights: TensorVariable, largest: int) -> TensorVariable:
    """The log elementary symmetric polynomials of the last axis, along a new first axis."""
    partial_sums, log_sums = pt.ones_like(weights), [pt.zeros_like(weights[..., 0])]
    for _ in range(largest):
        terms = weights * partial_sums
        total = terms.sum(axis=-1, keepdims=True)
        log_sums.append(log_sums[-1] + pt.log(total[..., 0]))
        shifted = pt.concatenate([pt.zeros_like(total), terms[..., :-1]], axis=-1)
        partial_sums = pt.cumsum(shifted, axis=-1) / total
    return pt.stack(log_sums)


class _SubsetDistribution(PriorDistribution):
    """What the two priors share: which variables are forced, ruled out or free."""

    def __init__(self, labels: list, max_size: int | None, weights: Any, forced: Any) -> None:
        self.max_size = check_count("max_size", max_size)
        self.forced = np.unique(positions([] if forced is None else forced, labels))
        check_weights_shape(weights, (len(labels),))
        fixed = weights is not None and not isinstance(weights, TensorVariable)
        self.weights = by_name(weights, labels, 1.0) if fixed else np.ones(len(labels))
        if (bad := ~(self.weights >= 0) | np.isinf(self.weights)).any():
            place = int(bad.argmax())
            raise InputError(
                f"The weight of {labels[place]!r} is {self.weights[place]}; it must be 0 or more."
            )
        self.free = self.weights > 0
        self.free[self.forced] = False

    @property
    def sizes(self) -> NDArray[np.int64]:
        largest = DEFAULT_MAX_SIZE if self.max_size is None else self.max_size
        return np.arange(min(largest, int(self.free.sum())) + 1)

    @property
    def largest(self) -> int:
        return len(self.forced) + int(self.sizes[-1])

    def shape(self, **_: TensorVariable) -> Sequence[int]:
        return (len(self.free),)

    def start(self, **_: TensorVariable) -> NDArray:
        return np.isin(np.arange(len(self.free)), self.forced)

    def _log_weight(self, weights: NDArray) -> NDArray[np.float64]:
        with np.errstate(divide="ignore"):
            return np.log(weights * self.free)

    def _by_size(self, value: TensorVariable, log_size: TensorVariable) -> TensorVariable:
        """Look up the term of the value's size; minus infinity outside the support."""
        size = (value * self.free).sum()
        allowed = pt.all(pt.eq(value, self.start()) | (pt.eq(value, 1) & self.free)) & (
            size <= self.sizes[-1]
        )
        return pt.switch(allowed, log_size[pt.clip(size, 0, self.sizes[-1])], -np.inf)


class _Geometric(_SubsetDistribution):
    title = "Subset"
    ranges: ClassVar = {"expected_size": POSITIVE, "weights": NOT_NEGATIVE}
    expected_size: Any

    def arrays(self, expected_size: Any = None, weights: Any = None, **_: NDArray) -> SubsetPrior:
        log_weight = self._log_weight(self.weights if weights is None else weights)
        return SubsetPrior.geometric(log_weight, self._mean(expected_size), self.sizes[-1], self.forced)

    def logp(self, value: TensorVariable, expected_size: Any = None, weights: Any = None, **_: Any) -> Any:
        mean = pt.as_tensor(self._mean(expected_size), dtype="float64")
        free = np.flatnonzero(self.free)
        if weights is None:
            weights = pt.as_tensor(self.weights)
            log_sums = log_symmetric_sums(np.log(self.weights[free]), self.sizes[-1])[:, -1]
        else:
            log_sums = symbolic_log_symmetric_sums(weights[free], self.sizes[-1])
        log_size = -self.sizes * pt.log1p(1 / mean)
        logp = self._by_size(value, log_size - pt.logsumexp(log_size) - log_sums)
        logp += (value[free] * pt.log(weights[free])).sum()
        return check_parameters(
            logp, mean > 0, weights[free] > 0, msg="expected_size > 0, random weights > 0"
        )

    @property
    def size_terms(self) -> Mapping[str, SizeTerms]:
        def terms(mean: NDArray, sizes: NDArray) -> NDArray:
            cost = np.log1p(1 / mean)
            return -sizes * cost - logsumexp(-self.sizes * cost, axis=1, keepdims=True)

        return {"expected_size": terms}

    def _mean(self, expected_size: Any) -> Any:
        if expected_size is not None:
            return expected_size
        return DEFAULT_EXPECTED_SIZE if self.expected_size is None else self.expected_size


class _Threshold(_SubsetDistribution):
    title = "ThresholdSubset"
    k0: int | None
    strength: Any

    def arrays(self, strength: Any = None, **_: NDArray) -> SubsetPrior:
        return SubsetPrior(self._log_weight(self.weights), self._penalty(strength), self.forced)

    def logp(self, value: TensorVariable, strength: Any = None, **_: TensorVariable) -> TensorVariable:
        penalty = pt.as_tensor(self._penalty(strength))
        normaliser = pt.logsumexp(penalty + log_binomials(int(self.free.sum()), self.sizes[-1]))
        return self._by_size(value, penalty - normaliser)

    @property
    def size_terms(self) -> Mapping[str, SizeTerms]:
        def terms(strength: NDArray, sizes: NDArray) -> NDArray:
            penalty, counts = self._penalty(strength), log_binomials(int(self.free.sum()), self.sizes[-1])
            return penalty[:, sizes] - logsumexp(penalty + counts, axis=1, keepdims=True)

        return {"strength": terms}

    def _penalty(self, strength: Any) -> Any:
        if self.k0 is None:
            raise InputError("ThresholdSubset needs `k0`, unless a NoisyBoolean likelihood sets it.")
        return (self.strength if strength is None else strength) * np.minimum(0.0, self.k0 - self.sizes)
