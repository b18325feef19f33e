"""The rows of a continuous network as regressions: one block of transitions, and one of steady states."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import block_diag, coo_array, csr_array, eye_array
from scipy.special import ndtri

from bayesieve.data.networks.filling import filled
from bayesieve.data.networks.series import Transitions

# All values are standardised. `dream` and `simulated` in benchmarks/networks.py measure these choices.
PERSISTENCE = 0.5  # the share of its value that a node is expected to keep over the usual step
BEND = 0.66  # the size of a parent's bend beside its slope
OWN_RIDGE, LEVEL_RIDGE = 4.0, 0.01  # prior precisions, over the noise's
NOISES = ((0.3, 0.0), (3.0, 0.0), (1.0, 0.3), (1.0, 3.0))  # variances of the process and the drift
TRENDS = (((1.0, 0.0), 2.0), ((1.0, 0.0), 0.5), ((1.0, 3.0), 1.0))  # noise, and how fast their waves fade
DRIFT_MEMORY = 0.9  # the drift's correlation over the usual step
MOST_WAVES = 16
LONGEST_STRETCH = 200  # transitions whose noise is correlated; a longer series is taken in parts
LEAST_FACTOR_GAP, LEAST_FACTOR_NODES = 3.0, 2.5
FACTOR_ROUNDS, LEAST_UNIQUENESS = 20, 0.01
WILD, LEAST_ROWS_FOR_WILD = 4.0, 12  # in standard deviations; see `_wild`
PAIR_OPERATIONS, LEAST_PAIR_ROWS = 1e10, 100  # the search for pairs takes as many rows as that allows
PAIR_SIGNIFICANCE = 0.05  # for all pairs of one node together
MOST_SCREEN_REPLICATES = 5
SCREEN_NOISE = 2.5  # robust standard deviations, under which a change in a screen counts as none


class Variant(NamedTuple):
    """One account of all that the parents leave unexplained."""

    noise: tuple[float, float]
    shared: NDArray[np.float64]  # [unit, covariate], scaled so that each coefficient's ridge is 1
    own: int  # how many of the node's own covariates it takes


class Block:
    """Steady states, in which a node follows its parents in the same row with independent noise.

    Parameters
    ----------
    values
        ``[row, node]``, with no gaps.
    counted
        ``[unit, node]``: whether the node's term counts.
    """

    slope_spread = 1.5  # of its prior, in standard deviations of the noise

    def __init__(self, values: NDArray[np.float64], design: Transitions, counted: NDArray[np.bool_]) -> None:
        self.design, self.counted, self.gain = design, counted, np.ones(len(counted))
        self.rows = np.union1d(design.before, design.after)
        self.centre, self.spread = values[self.rows].mean(axis=0), _spread(values[self.rows])
        self.values = (values - self.centre) / self.spread

    @cached_property
    def variants(self) -> list[Variant]:
        return [Variant((0.0, 0.0), self.gain[:, None] / np.sqrt(LEVEL_RIDGE), 0)]

    def features(self, values: NDArray, units: NDArray | slice, sources: NDArray) -> NDArray[np.float64]:
        """``[unit, 2 * source]``: each source's value and its bend, read from standardised values."""
        own = values[np.ix_(self.design.before[units], sources)]
        return _paired(own, BEND * np.abs(own)) * self.gain[units, None] * self.slope_spread

    def own(self, values: NDArray, units: NDArray | slice, nodes: NDArray) -> NDArray[np.float64]:
        """``[unit, node, column]``: the response, and then the node's own covariates."""
        return values[np.ix_(self.design.after[units], nodes)][..., None]

    @cached_property
    def pairs(self) -> NDArray[np.int64]:
        """``[node, 2]``: two sources that act together, as in an XOR, or -1. Their product is a feature too.

        It must go with the node beyond chance, and better than any one source does.
        """
        every = np.arange(count := self.counted.shape[1])
        pairs, most = np.full((count, 2), -1), int(PAIR_OPERATIONS / count**3)
        units = np.arange(len(self.counted))[:: 1 + len(self.counted) // max(most, 1)]
        if count < 3 or most < LEAST_PAIR_ROWS:
            return pairs
        sources, features = (
            _switch(self.values[self.design.before[units]]),
            self.features(self.values, units, every),
        )
        features = (features - features.mean(axis=0)) / _spread(features)
        for node in every:
            own, kept = self.own(self.values, units, every[[node]])[:, 0], self.counted[units, node]
            given = np.column_stack([np.ones(len(own)), own[:, 1:2]]) * kept[:, None]
            left = own[:, 0] * kept - given @ np.linalg.lstsq(given, own[:, 0])[0]
            weighed, others = sources * left[:, None], every != node
            # The standard errors allow for uneven noise, so a few large values make no pair.
            scores = np.abs(weighed.T @ sources) / np.sqrt((weighed**2).T @ sources**2 + 1e-12)
            scores = np.triu(scores * np.outer(others, others), 1)
            alone = np.abs(left @ features) / np.sqrt(left**2 @ features**2 + 1e-12)
            if scores.max() > max(-ndtri(PAIR_SIGNIFICANCE / count**2), alone[others.repeat(2)].max()):
                pairs[node] = np.unravel_index(scores.argmax(), scores.shape)
        return pairs

    def products(self, values: NDArray, units: NDArray | slice, nodes: NDArray) -> NDArray[np.float64]:
        """``[unit, node]``: that of each node's pair."""
        first, second = (
            _switch(values[np.ix_(self.design.before[units], own)]) for own in self.pairs[nodes].T
        )
        return first * second * self.gain[units, None]

    def whitening(self, noise: tuple[float, float], kept: NDArray[np.bool_]) -> csr_array:
        """The lower triangular matrix that makes the noise of the kept units independent."""
        return eye_array(int(kept.sum()), format="csr")

    def stages(self) -> Iterator[NDArray[np.int64]]:
        """The units in the order in which to simulate them. Each round settles one generation of nodes."""
        return iter([np.arange(len(self.counted))] * self.counted.shape[1])


class Screen(Block):
    """Steady states of which each has its own knock-out, so that most nodes are at their usual level.

    A source's features are its change beyond the noise, and whether it was the one knocked out. A node that
    only passes an effect along changes in fewer rows than its children do, which tells it from its cause.
    """

    def __init__(self, values: NDArray[np.float64], design: Transitions, counted: NDArray[np.bool_]) -> None:
        super().__init__(values, design, counted)
        assert design.held is not None
        self.held, own = design.held[design.after], self.values[design.after]
        self.usual = np.median(own, axis=0)
        self.noise = np.maximum(1.48 * np.median(np.abs(own - self.usual), axis=0), 1e-9)
        self.sizes = _spread(self._changes(own, slice(None))), 2 * _spread(self.held)

    def features(self, values: NDArray, units: NDArray | slice, sources: NDArray) -> NDArray[np.float64]:
        changes = self._changes(values[np.ix_(self.design.before[units], sources)], sources)
        held = self.held[units][:, sources]
        return _paired(changes / self.sizes[0][sources], held / self.sizes[1][sources])

    @cached_property
    def pairs(self) -> NDArray[np.int64]:
        return np.full((self.counted.shape[1], 2), -1)

    def _changes(self, values: NDArray, sources: NDArray | slice) -> NDArray[np.float64]:
        changes = values - self.usual[sources]
        return -changes * np.expm1(-((changes / self.noise[sources] / SCREEN_NOISE) ** 4))


class Course(Block):
    """Transitions, in which a node relaxes towards a level that its parents set.

    Its noise has three parts: the errors of the two measurements, the process's own, and a slow drift that
    stands for unmeasured inputs and for the series' baseline. Without them, any node that drifts as it does
    would pass for a parent. For the same reason it may follow a trend in time, or a factor that many share.
    """

    slope_spread = 1.0  # one step takes a node half way

    def __init__(self, values: NDArray[np.float64], design: Transitions, counted: NDArray[np.bool_]) -> None:
        super().__init__(values, design, counted)
        assert design.times is not None
        steps = design.times[design.after] - design.times[design.before]
        self.times = design.times[design.after] / np.median(steps)
        self.kept_share = PERSISTENCE ** (steps / np.median(steps))
        self.gain = (1 - self.kept_share) / (1 - PERSISTENCE)

    @cached_property
    def weights(self) -> NDArray[np.float64] | None:
        """Each node's in the score of a common factor, if one stands out and is more than a pair of nodes."""
        values = self.values[self.rows]
        scores, sizes, axes = np.linalg.svd(values, full_matrices=False)
        if (axes[0] ** 4).sum() * LEAST_FACTOR_NODES > 1 or sizes[0] ** 2 < LEAST_FACTOR_GAP * sizes[1] ** 2:
            return None
        loadings, weights = axes[0] * sizes[0] / np.sqrt(len(values)), axes[0]
        for _ in range(FACTOR_ROUNDS):  # expectation and maximisation
            weights = loadings / np.maximum(1 - loadings**2, LEAST_UNIQUENESS)
            variance = 1 / (1 + loadings @ weights)
            scores = values @ weights * variance
            loadings = scores @ values / (scores @ scores + len(values) * variance)
        return weights

    @cached_property
    def _factor(self) -> NDArray[np.float64]:
        return self.values @ np.asarray(self.weights)

    @cached_property
    def variants(self) -> list[Variant]:
        level, orders = self.gain[:, None] / np.sqrt(LEVEL_RIDGE), 1 + np.arange(MOST_WAVES)
        phases = np.pi * (self.times - self.times.min()) / (np.ptp(self.times) or 1)
        waves = self.gain[:, None] * np.cos(np.outer(phases, orders))
        variants = [Variant(noise, level, 1) for noise in NOISES]
        for noise, decay in () if self.design.binned else TRENDS:
            variants.append(Variant(noise, np.hstack([level, waves / orders**decay]), 1))
        return variants + [Variant(noise, level, 3) for noise in NOISES if self.weights is not None]

    def own(self, values: NDArray, units: NDArray | slice, nodes: NDArray) -> NDArray[np.float64]:
        rows, kept = (self.design.before[units], self.design.after[units]), self.kept_share[units, None]
        before, after = (values[np.ix_(each, nodes)] for each in rows)
        columns = [after - kept * before, before * self.gain[units, None] / np.sqrt(OWN_RIDGE)]
        if self.weights is not None:  # the factor as the other nodes show it
            others = self._factor[:, None] - self.values[:, nodes] * self.weights[nodes]
            before, after = (others[each] / _spread(others[self.rows]) for each in rows)
            columns += [after - kept * before, before * self.gain[units, None]]
        return np.stack(columns, axis=2)

    def whitening(self, noise: tuple[float, float], kept: NDArray[np.bool_]) -> csr_array:
        series, blocks = np.asarray(self.design.series), dict[bytes, coo_array]()
        stretches = series * len(series) + pd.Series(series).groupby(series).cumcount() // LONGEST_STRETCH
        units, parts = np.flatnonzero(kept), []
        for own in np.split(units, np.flatnonzero(np.diff(stretches[kept])) + 1):
            follows = self.design.before[own[1:]] == self.design.after[own[:-1]]
            key = self.gain[own].tobytes() + np.diff(self.times[own]).tobytes() + follows.tobytes()
            if key not in blocks:
                root = np.linalg.cholesky(self._covariance(noise, own, follows))
                blocks[key] = coo_array(np.tril(np.linalg.inv(root)))
            parts.append(blocks[key])
        return block_diag(parts, "csr")

    def _covariance(self, noise: tuple[float, float], units: NDArray, follows: NDArray) -> NDArray:
        (process, drift), kept, gain = noise, self.kept_share[units], self.gain[units]
        apart, errors = np.abs(self.times[units, None] - self.times[units]), np.diag(-kept[1:] * follows, 1)
        # Over a long step the parents move too, unseen, so the process's variance grows faster.
        covariance = np.diag(1 + kept**2 + process * gain * np.maximum(gain, 1))
        covariance += (errors + errors.T)[: len(units), : len(units)]
        covariance += drift * np.outer(gain, gain) * (1 + DRIFT_MEMORY**apart)
        return covariance / (1 + PERSISTENCE**2 + process)

    def stages(self) -> Iterator[NDArray[np.int64]]:
        return iter(np.arange(len(self.counted))[:, None])


def blocks_of(values: NDArray[np.float64], design: Transitions) -> list[Block]:
    """Split the units. A wild value counts as missing, except in a screen, whose signal such values are."""
    moving, parts = design.before != design.after, dict[type[Block], Transitions]()
    if moving.any():
        parts[Course] = design.take(moving)
    if not moving.all():
        steady = design.take(~moving)
        parts[Screen if _is_screen(steady) else Block] = steady
    wild = np.zeros(values.shape, bool)
    for part in (part for kind, part in parts.items() if kind is not Screen):
        rows = np.union1d(part.before, part.after)
        wild[rows] = _wild(values[rows])
    values = np.where(wild if design.held is None else wild & ~design.held, np.nan, values)
    complete, known = filled(values, design), ~np.isnan(values)
    return [kind(complete, part, part.split(known, False)[1]) for kind, part in parts.items()]


def _wild(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The cells far beyond the range of their column without its most extreme hundredth at each end."""
    if len(values) < LEAST_ROWS_FOR_WILD:
        return np.zeros(values.shape, bool)
    ends, means = 1 + len(values) // 100, np.ma.masked_invalid(values).mean(axis=0).filled(0)
    inner = np.sort(np.where(np.isnan(values), means, values), axis=0)[ends:-ends]
    reach = np.where(inner[0] < inner[-1], WILD * inner.std(axis=0), np.inf)
    return (values < inner[0] - reach) | (values > inner[-1] + reach)


def _is_screen(steady: Transitions) -> bool:
    if steady.held is None or (held := steady.held[steady.after]).any(axis=1).mean() < 0.5:
        return False
    return bool(np.median(held.sum(axis=0)[held.any(axis=0)]) <= MOST_SCREEN_REPLICATES)


def _switch(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.tanh(2 * values)


def _spread(values: NDArray) -> NDArray[np.float64]:
    spread = values.std(axis=0)
    return np.where(spread > 1e-12 * np.abs(values).max(axis=0), spread, 1.0)


def _paired(first: NDArray, second: NDArray) -> NDArray[np.float64]:
    return np.stack([first, second], axis=2).reshape(len(first), 2 * first.shape[1])
