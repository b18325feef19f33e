"""The posterior of a truth table's cell rates or means, given its inputs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from bayesieve.data.discretize import Levels
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns
from bayesieve.formulas.formula import Input
from bayesieve.kernels.counts.packed import MISSING

_BISECTIONS = 30
_BINS = 50


@dataclass(frozen=True)
class CellPosterior:
    """One class's rate in each cell: a mixture of Beta distributions, with one alpha for all cells."""

    quantity: ClassVar[str] = "rate"
    middle: ClassVar[float] = 0.5  # where a rule turns true, by default

    hits: NDArray[np.int64]  # [cell]: the rows of that class
    rows: NDArray[np.int64]
    classes: int
    alphas: NDArray[np.float64]
    weights: NDArray[np.float64]  # of the alphas

    @cached_property
    def shapes(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The two Beta parameters, each ``[alpha, cell]``: equation 13 in Mukherjee et al. (2009)."""
        alphas = self.alphas[:, None]
        return alphas + self.hits, (self.classes - 1) * alphas + self.rows - self.hits

    def mean(self) -> NDArray[np.float64]:
        """Each cell's predictive probability: equation 14."""
        return self.weights @ (self.shapes[0] / sum(self.shapes))

    def sides(self, threshold: float) -> NDArray[np.float64]:
        """``[below or above, alpha, cell]``: the probability that the rate is on each side of a threshold."""
        hits, misses = self.shapes
        return np.array([betainc(hits, misses, threshold), betainc(misses, hits, 1 - threshold)])

    def quantile(self, share: float) -> NDArray[np.float64]:
        """The rate below which each cell has this share of its posterior."""
        _, first, alike = np.unique([self.hits, self.rows], axis=1, return_index=True, return_inverse=True)
        (hits, misses), rate = (shape[:, first] for shape in self.shapes), np.full(len(first), 0.5)
        for step in 0.5 ** np.arange(2, _BISECTIONS):
            rate += np.where(self.weights @ betainc(hits, misses, rate) < share, step, -step)
        return rate[alike]

    def draw(self, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
        """``[draw, cell]``: independent draws of the rates."""
        chosen = rng.choice(len(self.alphas), count, p=self.weights)
        return rng.beta(self.shapes[0][chosen], self.shapes[1][chosen])

    def histogram(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Edges, and masses ``[cell, bin]``: the density is infinite at an end if a cell has one class."""
        edges = np.linspace(0, 1, _BINS + 1)
        return edges, np.diff(self.weights @ betainc(*self.shapes, edges[:, None, None]), axis=0).T


@dataclass(frozen=True)
class MeanPosterior:
    """Each cell's mean: an even mixture of SciPy distributions. Its methods are those of `CellPosterior`."""

    quantity: ClassVar[str] = "mean"

    hits: NDArray[np.int64]  # [cell]: the rows on the side of the average that is asked about
    rows: NDArray[np.int64]
    parts: list[Any]
    middle: float  # the outcome's average
    upper: bool  # whether that side is the one above it

    @property
    def weights(self) -> NDArray[np.float64]:
        return np.full(len(self.parts), 1 / len(self.parts))

    def mean(self) -> NDArray[np.float64]:
        return np.mean([part.mean() for part in self.parts], axis=0)

    def sides(self, threshold: float) -> NDArray[np.float64]:
        if threshold != CellPosterior.middle:
            raise InputError("`threshold` is for rates. The rules of a mean compare it with the average.")
        below, above = np.swapaxes(
            [(part.cdf(self.middle), part.sf(self.middle)) for part in self.parts], 0, 1
        )
        return np.array([below, above] if self.upper else [above, below])

    def quantile(self, share: float) -> NDArray[np.float64]:
        low, high = np.quantile([part.ppf(share) for part in self.parts], [0, 1], axis=0)
        for _ in range(_BISECTIONS):
            is_low = self._below(middle := (low + high) / 2) < share
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        return low

    def draw(self, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
        drawn = np.array([part.rvs((count, len(self.rows)), rng) for part in self.parts])
        return drawn[rng.integers(len(drawn), size=count), np.arange(count)]

    def histogram(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        ends = [self.middle, *self.quantile(0.001)[self.rows > 0], *self.quantile(0.999)[self.rows > 0]]
        edges = np.linspace(min(ends), max(ends), _BINS + 1)
        return edges, np.diff(self._below(edges[:, None]), axis=0).T

    def _below(self, values: NDArray) -> NDArray[np.float64]:
        return np.mean([part.cdf(values) for part in self.parts], axis=0)


def describe(columns: Columns, levels: Levels, column: int, has_gaps: bool = False) -> Input:
    """A column's name and levels in the user's terms. With ``has_gaps``, the last level is "missing"."""
    name, count = columns.names[column], int(levels.counts[column])
    labels = [levels.label(column, level) for level in range(count)]
    if name in columns.categories:
        labels = [columns.categories[name][label] for label in labels]
    if has_gaps:
        return Input(name, [*labels, "missing" if "missing" not in labels else "(missing)"])
    return Input(
        name, labels, levels.points[column, : count - 1].tolist() if levels.continuous[column] else ()
    )


def gaps_as_last_level(states: NDArray[np.uint8], inputs: list[Input]) -> NDArray[np.uint8]:
    """Renumber the missing cells of covariates, which `describe` gave a level."""
    return np.where(states == MISSING, np.array([len(each.labels) - 1 for each in inputs], np.uint8), states)
