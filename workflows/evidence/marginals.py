"""A likelihood with its parameters summed out, as a Bayes factor needs it."""

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.fit import Fit, equal_draws
from bayesieve.kernels.runtime.clock import Pace, out_of_time
from bayesieve.models.core.family import Family
from bayesieve.samplers.registry import SAMPLERS
from bayesieve.workflows.evidence.bridge import Points

OUT_OF_TIME = "The time ran out before the Bayes factor was found. Raise `max_seconds` (--max-seconds)."


def hyperparameters(fit: Fit) -> NDArray[np.float64]:
    """``[draw, coordinate]``: see `Family.hyperparameters`."""
    count, found = (
        fit.indicators.shape[0] * fit.indicators.shape[1],
        fit.family.hyperparameters(fit.all_fields()),
    )
    return np.empty((count, 0)) if found is None else found.reshape(count, -1)


def log_likelihoods(family: Family, points: Points, rng: np.random.Generator) -> NDArray[np.float64]:
    """See `Sampler.log_likelihoods`. Equal states are scored once, where there are no hyperparameters."""
    places, sampler = np.arange(len(points.others)), SAMPLERS[family.moves].sampler
    groups = list(places[:, None]) if points.others.shape[1] else equal_draws(points.indicators, places)
    scores, pace, done = np.empty(len(places)), Pace(), 0
    while done < len(groups):
        if out_of_time():
            raise InputError(OUT_OF_TIME)
        with pace.slice(len(groups) - done) as count:
            some, done = groups[done : done + count], done + count
            found = sampler.log_likelihoods(family, *points.take(np.array([group[0] for group in some])), rng)
            scores[np.concatenate(some)] = np.repeat(found, [len(group) for group in some])
    return scores
