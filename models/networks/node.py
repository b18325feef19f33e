"""One node of a network given its parents: the posterior of its rule or of its cells' rates."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, gammaln, logsumexp, softmax

from bayesieve.data.networks.series import Transitions
from bayesieve.kernels.counts.packed import MISSING
from bayesieve.kernels.parents.flip_score import Rates, draw_rule, rule_posterior


class Mechanism(NamedTuple):
    """One draw of how a node behaves."""

    rates: NDArray[np.float64]  # [series or 1, cell, class]
    unexplained: NDArray[np.float64]  # [series or 1, class]: the rates where a parent is missing


class Node:
    """A table with Dirichlet rates in each cell: any node under cell noise, and a root under flip noise.

    Parameters
    ----------
    states
        ``[unit, parent]`` levels. Cells are numbered with the first parent most significant.
    levels
        How many each parent has.
    outcome
        The node's level in each unit, or `MISSING`.
    shapes
        The Dirichlet prior.
    series
        Each unit's series, if the node has at even odds a table for each.
    """

    def __init__(
        self, states: NDArray, levels: NDArray, outcome: NDArray, shapes: NDArray, series: NDArray | None
    ) -> None:
        self.levels, self.shapes, self.counted = levels, shapes, outcome != MISSING
        self.cells, self.outcome = self.cells_of(states)[self.counted], outcome[self.counted].astype(np.int64)
        self.layouts = [np.zeros_like(self.cells), *([] if series is None else [series[self.counted]])]
        self.series_count = 1 if series is None else int(series.max()) + 1
        # [series, cell, class], with one last cell for the units in which a parent is missing
        self.by_series = np.zeros((self.series_count, int(np.prod(levels)) + 1, len(shapes)), np.int64)
        np.add.at(self.by_series, (self.layouts[-1], self.cells, self.outcome), 1)
        self.counts = self.by_series.sum(axis=0)
        self._surprises: NDArray[np.float64] | None = None
        self.tables = [self.counts[None], self.by_series][: len(self.layouts)]
        self.layout_weights = (
            softmax([self._score(table) for table in self.tables]) if series is not None else np.ones(1)
        )

    def cells_of(self, states: NDArray) -> NDArray[np.int64]:
        """The cell of each row of parents' levels; -1 where one is missing."""
        strides = self.levels[::-1].cumprod()[::-1] // self.levels
        return np.where((states == MISSING).any(axis=1), -1, states @ strides)

    def surprise(self, rates: NDArray[np.int64]) -> NDArray[np.float64]:
        """[rate or 1, unit]: minus the log probability of each unit's level, given the other units."""
        if self._surprises is None:
            self._surprises = self._surprise_at(rates)
        return self._surprises

    def _surprise_at(self, rates: NDArray[np.int64]) -> NDArray[np.float64]:
        own, missing = np.eye(len(self.shapes))[self.outcome], (self.cells < 0)[:, None]
        inverse = np.zeros((1, 1))
        for weight, strata, table in zip(self.layout_weights, self.layouts, self.tables, strict=True):
            # The three factors of the score, as they change with the unit's level.
            joint = _shares(self.shapes + table.sum(axis=1)[strata] - own)
            complete = _shares(self.shapes + table[:, :-1].sum(axis=1)[strata] - own * ~missing)
            joint = joint * np.where(missing, 1.0, self._given_others(table, strata, own, rates) / complete)
            inverse = inverse + weight * joint.sum(axis=-1) / (joint * own).sum(axis=-1)
        surprise = np.zeros((len(inverse), len(self.counted)))
        surprise[:, self.counted] = np.log(inverse)
        return surprise

    def draw(self, flip_rate: float, rng: np.random.Generator, fitted: bool = True) -> Mechanism:
        """Draw from the posterior, or from the prior."""
        table = fitted * self.tables[rng.choice(len(self.tables), p=self.layout_weights if fitted else None)]
        rates = _shares(rng.gamma(self.shapes + table[:, :-1]) + 1e-300)
        return Mechanism(rates, _shares(rng.gamma(self.shapes + table.sum(axis=1)) + 1e-300))

    def _given_others(
        self, table: NDArray, strata: NDArray, own: NDArray, rates: NDArray
    ) -> NDArray[np.float64]:
        return _shares(self.shapes + table[strata, self.cells] - own)

    def _score(self, table: NDArray) -> float:
        def cells(counts: NDArray) -> float:
            of_classes = (gammaln(self.shapes + counts) - gammaln(self.shapes)).sum()
            return (
                of_classes - (gammaln((self.shapes + counts).sum(axis=-1)) - gammaln(self.shapes.sum())).sum()
            )

        return cells(table[:, :-1]) + cells(table.sum(axis=1)) - cells(table[:, :-1].sum(axis=1))


class EvenRoot(Node):
    """A node of more than two levels and no parents, whose levels are at even odds equally likely.

    A table with about a cell for each row predicts just that. Without this alternative it would beat a root,
    which must learn its rates, wherever the levels are about equally common, as they are after a cut.
    """

    @cached_property
    def even(self) -> float:
        """The posterior probability that the levels are equally likely."""
        learned = logsumexp([self._score(table) for table in self.tables], b=1 / len(self.tables))
        return float(expit(-len(self.outcome) * np.log(len(self.shapes)) - learned))

    def draw(self, flip_rate: float, rng: np.random.Generator, fitted: bool = True) -> Mechanism:
        if rng.random() < (self.even if fitted else 0.5):
            return Mechanism(
                _shares(np.ones((1, 1, len(self.shapes)))), _shares(np.ones((1, len(self.shapes))))
            )
        return super().draw(flip_rate, rng, fitted)

    def _surprise_at(self, rates: NDArray[np.int64]) -> NDArray[np.float64]:
        inverse = self.even * len(self.shapes) + (1 - self.even) * np.exp(super()._surprise_at(rates))
        return np.log(inverse) * self.counted


class FlippedNode(Node):
    """A rule that depends on all its parents, flipped now and then. ``shapes`` is a root's prior."""

    def __init__(self, states: NDArray, outcome: NDArray, shapes: NDArray, rates: Rates) -> None:
        super().__init__(states, np.full(states.shape[1], 2), outcome, shapes, None)
        self.rates, self.balance = rates, self.counts[:-1, 1] - self.counts[:-1, 0]
        self._span = range(0)

    def surprise(self, rates: NDArray[np.int64]) -> NDArray[np.float64]:
        """Draws differ little in their likely rates, so those of the first, and a few more, are kept."""
        if self._surprises is None or rates[0] < self._span.start or rates[-1] >= self._span.stop:
            self._span = range(len(self.rates.values))[max(rates[0] - 3, 0) : rates[-1] + 4]
            self._surprises = self._surprise_at(np.array(self._span))
        return self._surprises[rates - self._span.start]

    def draw(self, flip_rate: float, rng: np.random.Generator, fitted: bool = True) -> Mechanism:
        rule = draw_rule(fitted * self.balance, np.log1p(-flip_rate) - np.log(flip_rate), rng)
        rates = np.where(rule[:, None] == [False, True], 1 - flip_rate, flip_rate)
        return Mechanism(rates[None], super().draw(flip_rate, rng, fitted).unexplained)

    @cached_property
    def _truth(self) -> tuple[NDArray, NDArray]:
        """[rate, cell]: the probability that the rule is true; and the rates."""
        return rule_posterior(self.balance, Rates.at(self.rates.values))[1], self.rates.values[:, None]

    def _given_others(
        self, table: NDArray, strata: NDArray, own: NDArray, rates: NDArray
    ) -> NDArray[np.float64]:
        truth, rate = (part[rates] for part in self._truth)
        agrees = np.where(self.outcome == 1, truth[:, self.cells], 1 - truth[:, self.cells])
        probability = (1 / (agrees / (1 - rate) + (1 - agrees) / rate))[..., None]
        return own * probability + (1 - own) * (1 - probability)


def simulate_levels(
    observed: NDArray,
    design: Transitions,
    edges: NDArray,
    levels: NDArray,
    mechanisms: list[Mechanism],
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """Redraw the cells of ``[row, node]`` levels that the likelihood has a term for. Missing ones are -1."""
    tables = [
        np.concatenate([each.rates, each.unexplained[:, None]], axis=1).cumsum(axis=2) for each in mechanisms
    ]
    padding = [((0, 0), (0, levels.max() - count)) for count in levels]
    flat = [table.reshape(-1, table.shape[2]) for table in tables]
    bounds = np.vstack(
        [np.pad(table, pad, constant_values=1) for table, pad in zip(flat, padding, strict=True)]
    )
    series = np.zeros(len(design.after), int) if design.series is None else design.series
    firsts, (strata, cells) = (
        np.cumsum([0, *map(len, flat)])[:-1],
        np.array([table.shape[:2] for table in tables]).T,
    )
    firsts = firsts + np.minimum(series[:, None], strata - 1) * cells
    factors = np.where(edges, levels[:, None], 1)
    strides = edges * np.cumprod(factors[::-1], axis=0)[::-1] // factors
    codes, uniform, fixed = observed.copy(), rng.random(firsts.shape), design.split(observed, -1)[1] < 0

    def update(units: Any) -> bool:
        before, rows = codes[design.before[units]], design.after[units]
        places = firsts[units] + np.where((before < 0) @ (edges > 0), cells - 1, before @ strides)
        drawn = np.where(
            fixed[units], codes[rows], (uniform[units][..., None] > bounds[places, :-1]).sum(axis=-1)
        )
        changed, codes[rows] = not np.array_equal(drawn, codes[rows]), drawn
        return changed

    if design.series is None:
        for _ in range(len(levels)):  # each round settles one more generation of an acyclic graph
            if not update(slice(None)):
                break
    else:
        for unit in range(len(series)):
            update(unit)
    return codes


def _shares(shapes: NDArray) -> NDArray[np.float64]:
    return shapes / shapes.sum(axis=-1, keepdims=True)
