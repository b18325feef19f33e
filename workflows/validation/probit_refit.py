"""The probit regression on a fixed set of genes (Zhou et al. 2004, section 2.3), by leave-one-out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.inputs import Columns
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.models.regression.family import RegressionFamily
from bayesieve.models.regression.parameters import Parameters
from bayesieve.samplers.chain import Target
from bayesieve.samplers.regression.sampler import RegressionSampler

BURN_IN, DRAWS = 50, 500


def left_out_classes(
    columns: Columns, outcome: Classes, rng: np.random.Generator, symmetric: bool = True, **settings: Any
) -> NDArray[np.int64]:
    """Each row's most probable class (equation 16), from a fit of all these columns to the other rows."""
    outcome, rows = Classes(outcome.codes, outcome.classes, symmetric), np.arange(len(columns.rows))
    family = RegressionFamily(columns, outcome, columns.select([]), **settings)
    found = [_refit_and_predict(family.take(np.delete(rows, row)), columns.take([row]), rng) for row in rows]
    return np.argmax(found, axis=1)


def _refit_and_predict(
    family: RegressionFamily, row: Columns, rng: np.random.Generator
) -> NDArray[np.float64]:
    indicators = np.zeros(len(family.names), np.int8)
    for variable in range(len(indicators)):  # a column that the earlier ones span adds nothing
        indicators[variable] = 1
        indicators[variable] = not family.is_singular(indicators)
    target = Target.of(
        family, SubsetPrior(np.full(len(indicators), -np.inf), np.zeros(1), np.flatnonzero(indicators))
    )
    chain = RegressionSampler(target).chain(target, rng, indicators, None)
    chain.tune(BURN_IN, 1.0)
    drawn = Parameters.of(chain.draw(DRAWS).latent["parameters"], family)
    (terms,) = family.terms(indicators, family.new_rows(row))
    return family.outcome.predict((terms @ drawn.coefficients[:, : len(terms)]).T, drawn.own).mean(axis=0)
