"""The probit regression on a fixed set of genes (Zhou et al. 2004, section 2.3), by leave-one-out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.inputs import Columns
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.models.regression.probit_family import ProbitFamily
from bayesieve.samplers.chain import Target
from bayesieve.samplers.probit.sampler import ProbitSampler

BURN_IN, DRAWS = 100, 500


def left_out_classes(
    columns: Columns, outcome: Classes, rng: np.random.Generator, **settings: Any
) -> NDArray[np.int64]:
    """Each row's most probable class (equation 16), from a fit of all these columns to the other rows."""
    family, rows = (
        ProbitFamily(columns, outcome, columns.select([]), **settings),
        np.arange(len(columns.rows)),
    )
    classes = np.empty(len(rows), np.int64)
    for row in rows:
        held_out = columns.values[[row]], np.empty((1, 0))
        classes[row] = _refit_and_predict(family.take(np.delete(rows, row)), held_out, rng).argmax()
    return classes


def _refit_and_predict(family: ProbitFamily, rows: Any, rng: np.random.Generator) -> NDArray[np.float64]:
    indicators = np.zeros(len(family.names), np.int8)
    for variable in range(len(indicators)):  # a column that the earlier ones span adds nothing
        indicators[variable] = 1
        indicators[variable] = not family.is_singular(indicators)
    prior = SubsetPrior(np.full(len(indicators), -np.inf), np.zeros(1), np.flatnonzero(indicators))
    target = Target.of(family, prior)
    draws = ProbitSampler(target).chain(target, rng, indicators, None).draw(BURN_IN + DRAWS)
    return family.predict_over(draws.latent["utility"][BURN_IN:], indicators, rows)
