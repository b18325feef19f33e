"""Priors as plain arrays: the form in which samplers read them."""

from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, gammaln, softmax

from bayesieve.data.errors import InputError
from bayesieve.kernels.runtime.compiled import by_address


class Prior(Protocol):
    """A prior over indicators at fixed parameters. It is a NamedTuple of arrays, so kernels take it as is."""

    def among(self, candidates: NDArray[np.bool_], names: list) -> Self:
        """Rule out the indicators that are no candidates."""

    def tilted(self, log_odds: NDArray[np.float64]) -> Self:
        """Add to each indicator's log odds, given flat."""

    def start(self) -> NDArray[np.int8]:
        """The smallest state that the prior allows: "nothing matters"."""

    def log_probability(self, indicators: NDArray) -> float:
        """The log probability, up to a constant that the parameters fix. Minus infinity if ruled out."""

    def emptied(self) -> Self:
        """The prior on the states in which nothing matters: the start, and any others that don't count."""

    def log_total(self) -> float | None:
        """The log total weight of all states over that of the start, or None if it has no closed form."""

    def inclusion(self) -> NDArray[np.float64]:
        """Each indicator's probability, or NaN where there is no closed form."""

    def sample(self, rng: np.random.Generator) -> NDArray[np.int8]:
        """Draw once."""

    def at_limit(self, draws: NDArray[np.int8]) -> NDArray[np.float64]:
        """For each draw, the share of its subsets that only the cap on their size keeps from growing."""


@by_address
class SubsetPrior(NamedTuple):
    """``log P(S) = log_size[k] + sum(log_weight[S])`` over the k members of S that are not forced."""

    log_weight: NDArray[np.float64]  # minus infinity for a forced variable and for one that is ruled out
    log_size: NDArray[np.float64]  # its length fixes the largest size
    forced: NDArray[np.int64]

    @classmethod
    def independent(cls, log_odds: NDArray[np.float64]) -> "SubsetPrior":
        """Independent indicators. Infinite odds force one in."""
        forced = np.isposinf(log_odds.ravel())
        log_weight = np.where(forced, -np.inf, log_odds.ravel())
        return cls(log_weight, np.zeros(len(log_weight) + 1), np.flatnonzero(forced))

    @classmethod
    def geometric(
        cls, log_weight: NDArray[np.float64], mean: float, largest: int, forced: NDArray[np.int64]
    ) -> "SubsetPrior":
        """The prior of `Subset`, whose size is geometric with this mean before the cap."""
        free = log_weight[log_weight > -np.inf]
        log_sums = log_symmetric_sums(free, min(largest, len(free)))[:, -1]
        return cls(log_weight, -np.arange(len(log_sums)) * np.log1p(1 / mean) - log_sums, forced)

    def among(self, candidates: NDArray[np.bool_], names: list) -> "SubsetPrior":
        if ruled_out := [names[variable] for variable in self.forced if not candidates[variable]]:
            raise InputError(f"{ruled_out[0]!r} is forced in, but it is constant. Leave it out of `forced`.")
        return self._replace(log_weight=np.where(candidates, self.log_weight, -np.inf))

    def tilted(self, log_odds: NDArray[np.float64]) -> "SubsetPrior":
        return self._replace(log_weight=self.log_weight + log_odds)

    def start(self) -> NDArray[np.int8]:
        indicators = np.zeros(len(self.log_weight), np.int8)
        indicators[self.forced] = 1
        return indicators

    def log_probability(self, indicators: NDArray) -> float:
        free = np.flatnonzero(indicators.ravel() > self.start())
        if len(free) >= len(self.log_size) or not indicators.ravel()[self.forced].all():
            return -np.inf
        return float(self.log_size[len(free)] + self.log_weight[free].sum())

    def emptied(self) -> "SubsetPrior":
        return self._replace(log_weight=np.full_like(self.log_weight, -np.inf), log_size=self.log_size[:1])

    def log_total(self) -> float:
        return self.log_normaliser() - self.log_size[0]

    def log_normaliser(self) -> float:
        """The constant that `log_probability` leaves out."""
        if self._is_independent():
            return float(np.logaddexp(0, self.log_weight).sum())
        return float(self._log_completions()[0, 0])

    def inclusion(self) -> NDArray[np.float64]:
        if self._is_independent():
            return expit(self.log_weight) + self.start()
        free = self.log_weight[is_free := self.log_weight > -np.inf]
        if len(free) and np.ptp(free) == 0:  # the tables below would grow with the square of an open size
            sizes = np.arange(min(len(self.log_size), len(free) + 1))
            shares = softmax(self.log_size[sizes] + sizes * free[0] + log_binomials(len(free), sizes[-1]))
            return is_free * (shares @ sizes / len(free)) + self.start()
        before = log_symmetric_sums(self.log_weight, len(self.log_size) - 1)
        after = self._log_completions()
        joint = before[:-1, :-1] + self.log_weight + after[1:, 1:] - after[0, 0]
        return np.exp(joint).sum(axis=0) + self.start()

    def sample(self, rng: np.random.Generator) -> NDArray[np.int8]:
        if self._is_independent():
            return (rng.random(len(self.log_weight)) < self.inclusion()).astype(np.int8)
        indicators, after, first = self.start(), self._log_completions(), 0
        for size in range(len(self.log_size) - 1):
            choices = np.append(self.log_weight[first:] + after[size + 1, first + 1 :], self.log_size[size])
            chosen = first + int(np.argmax(choices + rng.gumbel(size=len(choices))))
            if chosen == len(indicators):
                break
            indicators[chosen], first = 1, chosen + 1
        return indicators

    def at_limit(self, draws: NDArray[np.int8]) -> NDArray[np.float64]:
        largest = len(self.log_size) - 1
        if largest >= np.isfinite(self.log_weight).sum():
            return np.zeros(len(draws))
        return (draws.sum(axis=1, dtype=np.int32) - len(self.forced) == largest).astype(float)

    def _is_independent(self) -> bool:
        return len(self.log_size) > len(self.log_weight) and not self.log_size.any()

    def _log_completions(self) -> NDArray[np.float64]:
        """[k, j]: the log total weight of all ways to go on from variable j, with k chosen before it."""
        table = np.repeat(self.log_size[:, None], len(self.log_weight) + 1, axis=1)
        for size in range(len(self.log_size) - 2, -1, -1):
            table[size, :-1] = self.log_weight + table[size + 1, 1:]
            table[size] = np.logaddexp.accumulate(table[size, ::-1])[::-1]
        return table


def log_binomials(count: int, largest: int) -> NDArray[np.float64]:
    """The log number of subsets of each size up to ``largest``."""
    sizes = np.arange(largest + 1)
    return gammaln(count + 1) - gammaln(sizes + 1) - gammaln(count - sizes + 1)


def log_symmetric_sums(log_weight: NDArray[np.float64], largest: int) -> NDArray[np.float64]:
    """[k, j]: the log elementary symmetric polynomial of degree k in the first j weights."""
    table = np.full((largest + 1, len(log_weight) + 1), -np.inf)
    table[0] = 0.0
    for degree in range(1, largest + 1):
        table[degree, 1:] = np.logaddexp.accumulate(log_weight + table[degree - 1, :-1])
    return table
