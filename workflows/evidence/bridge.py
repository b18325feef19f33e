"""The total weight behind some draws, by bridge sampling (Meng and Wong 1996).

Half of the draws are used to fit a distribution whose total is known, and the rest are compared with
draws of that. No chain needs to have visited any particular state.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal, multivariate_t

LEAST_DRAWS = 100  # with fewer, the fitted distribution alone is used: importance sampling
MOST_CELLS = 2e8  # of the indicators that are drawn and scored
LEAST_OVERLAP = 5  # draws
TAIL_FREEDOM = 6  # tails heavier than the target's keep the weights bounded


class Points(NamedTuple):
    """States of a model."""

    indicators: NDArray[np.int8]  # [point, variable], or [point, source, target]
    others: NDArray[np.float64]  # [point, coordinate]: the other free variables, unconstrained

    @classmethod
    def of(cls, indicators: NDArray) -> "Points":
        """The draws ``[chain, draw, ...]`` of a model that has no other variables."""
        flat = indicators.reshape(-1, *indicators.shape[2:]).astype(np.int8, copy=False)
        return cls(flat, np.empty((len(flat), 0)))

    def take(self, which: NDArray | slice) -> "Points":
        return Points(self.indicators[which], self.others[which])


class Estimate(NamedTuple):
    """A logarithm and its Monte Carlo standard error."""

    log: float
    mcse: float = 0.0


def log_total(
    draws: Points,
    log_weight: Callable[[Points], NDArray],
    count: int,
    rng: np.random.Generator,
    nearby: NDArray[np.float64] | None = None,
) -> Estimate:
    """Sum ``exp(log_weight)`` over all states, given draws in proportion to it, in the chains' order.

    Where the draws are few, the other variables are proposed from more values that are ``nearby``.
    """
    count = int(np.clip(MOST_CELLS / np.prod(draws.indicators.shape[1:]), LEAST_DRAWS, count))
    # Alternate long runs, so that each half sees every chain but few draws have a neighbour in the other.
    is_fitted = np.arange(len(draws.others)) * 16 // max(len(draws.others), 1) % 2 == 0
    enough = len(draws.others) >= LEAST_DRAWS
    fitted = _Fitted(
        draws.take(is_fitted) if enough else draws if nearby is None else draws._replace(others=nearby)
    )
    proposed = fitted.sample(count, rng)
    theirs = np.nan_to_num(log_weight(proposed), nan=-np.inf, neginf=-np.inf) - fitted.log_density(proposed)
    if not enough:
        return log_mean(theirs)
    rest = np.flatnonzero(~is_fitted)
    compared = draws.take(rest[:: max(len(rest) // count, 1)])
    return _bridge(log_weight(compared) - fitted.log_density(compared), theirs)


def log_integral(
    indicators: NDArray[np.int8],
    nearby: NDArray[np.float64],
    log_weight: Callable[[Points], NDArray],
    count: int,
    rng: np.random.Generator,
) -> Estimate:
    """Sum over the other variables alone, by importance sampling from a t distribution around ``nearby``."""
    states = np.repeat(indicators[None], count, axis=0)
    if not nearby.shape[1]:
        return log_mean(log_weight(Points(states, np.empty((count, 0)))))
    spread = np.atleast_2d(np.cov(nearby.T)) + 1e-12 * np.eye(nearby.shape[1])
    proposal = multivariate_t(nearby.mean(axis=0), spread, df=TAIL_FREEDOM, allow_singular=True)
    others = proposal.rvs(count, rng).reshape(count, -1)
    found = np.nan_to_num(log_weight(Points(states, others)), nan=-np.inf, neginf=-np.inf)
    return log_mean(found - proposal.logpdf(others))


def log_mean(log_values: NDArray[np.float64]) -> Estimate:
    """The mean of independent values, from their logs."""
    log = float(logsumexp(log_values) - np.log(len(log_values)))
    if log == -np.inf:
        return Estimate(log, np.inf)
    return Estimate(log, float(np.exp(log_values - log).std() / np.sqrt(len(log_values))))


def _bridge(ours: NDArray[np.float64], theirs: NDArray[np.float64]) -> Estimate:
    """Take log ratios of weight to fitted density, at our draws and at those of the fitted distribution."""
    shift, finite = np.log(len(ours) / len(theirs)), np.append(ours, theirs[np.isfinite(theirs)])

    def crossings(log: float) -> tuple[NDArray, NDArray]:
        return expit(log - ours - shift), expit(theirs + shift - log)

    def imbalance(log: float) -> float:
        return float(np.subtract(*(side.sum() for side in crossings(log))))

    if not np.isfinite(theirs).any():
        return Estimate(-log_mean(-ours).log, np.inf)
    log = brentq(imbalance, finite.min() - 30, finite.max() + 30)
    back, forth = crossings(log)
    if back.sum() < LEAST_OVERLAP:  # all that is known is that the one-sided estimates err in opposite ways
        low, high = log_mean(theirs).log, -log_mean(-ours).log
        return Estimate((low + high) / 2, max(abs(high - low) / 2, 1.0))
    correlated = array_stats.mcse(back[None]) if np.ptp(back) > 1e-12 else 0.0
    error = np.fmax(correlated, back.std() / np.sqrt(len(back))) / back.mean()
    return Estimate(log, float(np.hypot(error, forth.std() / np.sqrt(len(forth)) / forth.mean())))


class _Column:
    """One subset: either one that was drawn, or independent indicators."""

    def __init__(self, draws: NDArray[np.int8]) -> None:
        self.draws, self.counts = draws, Counter(map(bytes, np.packbits(draws.view(np.uint8), axis=1)))
        seen_once = sum(count == 1 for count in self.counts.values())
        self.novel = (
            float(np.clip(seen_once / len(draws), 0.05, 0.95)) if len(draws) >= LEAST_DRAWS / 2 else 1.0
        )
        trust = min(len(draws) / (len(draws) + 10), 0.95)
        mean = draws.sum(axis=0, dtype=np.int32) / max(len(draws), 1)
        self.rates = trust * mean + (1 - trust) * min(1 / len(mean), 0.5)

    def sample(self, count: int, rng: np.random.Generator) -> NDArray[np.int8]:
        drawn = np.empty((count, len(self.rates)), np.int8)
        for row, is_novel in zip(drawn, rng.random(count) < self.novel, strict=True):
            row[:] = (
                rng.random(len(row)) < self.rates if is_novel else self.draws[rng.integers(len(self.draws))]
            )
        return drawn

    def log_density(self, states: NDArray[np.int8]) -> NDArray[np.float64]:
        points, members = np.nonzero(states)
        log_off = np.log1p(-self.rates)
        independent = (
            np.bincount(points, (np.log(self.rates) - log_off)[members], len(states)) + log_off.sum()
        )
        counts = np.array([self.counts[bytes(key)] for key in np.packbits(states.view(np.uint8), axis=1)])
        with np.errstate(divide="ignore"):
            seen = np.log((1 - self.novel) * counts / max(len(self.draws), 1))
        return np.logaddexp(np.log(self.novel) + independent, seen)


class _Fitted:
    """Independent parts: the subset, or each node's parents, and a Gaussian for the other variables."""

    def __init__(self, draws: Points) -> None:
        self.shape, self.gaussian = draws.indicators.shape[1:], None
        self.columns = [_Column(column) for column in self._split(draws.indicators)]
        if dimensions := draws.others.shape[1]:
            covariance = np.atleast_2d(np.cov(draws.others.T))
            trust = len(draws.others) / (len(draws.others) + 10 * dimensions)
            covariance = trust * covariance + (1 - trust) * np.diag(covariance.diagonal() + 1e-12)
            self.gaussian = multivariate_normal(draws.others.mean(axis=0), covariance, allow_singular=True)

    def sample(self, count: int, rng: np.random.Generator) -> Points:
        indicators = np.stack([column.sample(count, rng) for column in self.columns], axis=2)
        others = np.empty((count, 0)) if self.gaussian is None else self.gaussian.rvs(count, rng)
        return Points(indicators.reshape(count, *self.shape), others.reshape(count, others.size // count))

    def log_density(self, points: Points) -> NDArray[np.float64]:
        parts = zip(self.columns, self._split(points.indicators), strict=True)
        total = np.sum([column.log_density(states) for column, states in parts], axis=0)
        return total if self.gaussian is None else total + self.gaussian.logpdf(points.others)

    def _split(self, indicators: NDArray[np.int8]) -> NDArray[np.int8]:
        return indicators[None] if len(self.shape) == 1 else np.moveaxis(indicators, 2, 0)
