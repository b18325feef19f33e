"""A new likelihood: Poisson counts, with a Gamma(shape, rate) mean in each cell of the truth table."""

import math
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from scipy.stats import gamma as gamma_distribution
from scipy.stats import nbinom

from bayesieve.data.errors import InputError
from bayesieve.data.inputs import check_rows
from bayesieve.kernels.counts.cells import assign_cells, new_cells
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.kernels.runtime.scorer import Scorer
from bayesieve.models.core.likelihood import add_likelihood, in_indicator_order
from bayesieve.models.outcomes.counts import Counts
from bayesieve.models.outcomes.scores import Forecast
from bayesieve.models.tables.table import TableFamily


def PoissonCells(name, X, gamma, observed, shape=1.0, rate=0.2):
    """Add the likelihood to the model in context."""
    columns, counts, no_covariates = check_rows(X, observed)
    if np.isnan(columns.values).any():
        raise InputError("PoissonCells needs complete inputs.")
    columns, outcome = in_indicator_order(columns, gamma, named=True), Counts.of(counts)
    family = PoissonFamily(columns, outcome, no_covariates, shape=float(shape), rate=float(rate))
    return add_likelihood(name, family, gamma, observed=observed)


@kernel
def poisson_score(pointer, members):
    packed, cells, counts, sums, shape, rate, score = pointer[0]
    used = assign_cells(packed, members, cells)
    sums[:used] = 0
    for row, cell in enumerate(cells.of_row):
        sums[cell, 0] += counts[row]
        sums[cell, 1] += 1
    for cell in range(used):
        score += math.lgamma(shape + sums[cell, 0]) - (shape + sums[cell, 0]) * math.log(rate + sums[cell, 1])
    return score + used * (shape * math.log(rate) - math.lgamma(shape))


@dataclass(eq=False)
class PoissonFamily(TableFamily):
    kind, title = "poisson_cells", "PoissonCells"

    shape: float = 1.0
    rate: float = 0.2

    def scorer(self):
        cells, constant = new_cells(self.packed), -sum(math.lgamma(count + 1) for count in self.observed)
        sums = np.empty((cells.room, 2))
        return Scorer(
            poisson_score, (self.packed, cells, self.observed, sums, self.shape, self.rate, constant)
        )

    def logp(self, value, indicators):
        cells, _ = self.symbolic_cells(indicators)
        zeros = pt.zeros(cells.shape)
        shape, rate = self.shape + zeros[cells].inc(value), self.rate + zeros[cells].inc(1.0)
        by_cell = pt.gammaln(shape) - math.lgamma(self.shape) + self.shape * math.log(self.rate)
        total = (by_cell - shape * pt.log(rate)).sum() - pt.gammaln(value + 1.0).sum()
        return total + self.symbolic_support(indicators)

    def posterior(self, cells):
        """The Gamma parameters of each cell's mean. The training rows come first in ``cells``."""
        trained, size = cells[: len(self.observed)], cells.max() + 2  # the last is for unseen levels
        return self.shape + np.bincount(trained, self.observed, size), self.rate + np.bincount(
            trained, None, size
        )

    def cell_means(self, totals, rows):
        return gamma_distribution(self.shape + totals, scale=1 / (self.rate + rows))

    def predict(self, indicators, rows):
        cells = self.cells(indicators, rows)
        return np.divide(*self.posterior(cells))[cells[len(self.observed) :], None]

    def forecast(self, indicators, rows, outcome):
        cells = self.cells(indicators, rows)
        shape, rate = (parameter[cells[len(self.observed) :]] for parameter in self.posterior(cells))
        return Forecast((shape / rate)[:, None], nbinom.logpmf(outcome.values, shape, rate / (rate + 1)))

    def pointwise(self, indicators):
        cells = self.cells(indicators)
        shape, rate = (parameter[cells] for parameter in self.posterior(cells))
        return nbinom.logpmf(self.observed, shape - self.observed, (rate - 1) / rate)

    def simulate(self, indicators, X, rng, fitted):
        cells = self.cells(indicators, self.encode(self.X.values if X is None else X))
        shape, rate = self.posterior(cells) if fitted else (np.full(cells.max() + 2, self.shape), self.rate)
        return rng.poisson(rng.gamma(shape, 1 / rate)[cells[len(self.observed) :]])
