"""The posterior of a truth table's cell rates, given its inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from bayesieve.data.discretize import Levels
from bayesieve.data.inputs import Columns
from bayesieve.formulas.formula import Input
from bayesieve.kernels.counts.packed import MISSING

_BISECTIONS = 30


@dataclass(frozen=True)
class CellPosterior:
    """One class's rate in each cell: a mixture of Beta distributions, with one alpha for all cells."""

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
