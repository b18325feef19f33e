"""The two normalised parts of a Bayes factor: a likelihood with all else summed out, and a prior's total."""

from functools import singledispatch

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayesieve.diagnostics.fit import equal_draws
from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.models.core.family import Family
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.models.priors.acyclic import acyclic_sum
from bayesieve.models.priors.graph_prior import GraphPrior, log_column_sums
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior
from bayesieve.models.regression.probit_family import ProbitFamily
from bayesieve.samplers.probit.evidence import log_marginals


def log_likelihoods(family: Family, indicators: NDArray[np.int8], rng: np.random.Generator) -> NDArray:
    """The log probability of the data given each of these states. Equal ones are scored once."""
    groups, scores = equal_draws(indicators, np.arange(len(indicators))), np.empty(len(indicators))
    if groups:
        distinct = _score(family, indicators[[group[0] for group in groups]], rng)
        scores[np.concatenate(groups)] = np.repeat(distinct, [len(group) for group in groups])
    return scores


@singledispatch
def _score(family: Family, indicators: NDArray[np.int8], rng: np.random.Generator) -> NDArray:
    scorer = family.scorer()
    return np.array([scorer(np.flatnonzero(state)) for state in indicators])


@_score.register
def _score_network(family: NetworkFamily, indicators: NDArray[np.int8], rng: np.random.Generator) -> NDArray:
    return np.array([logsumexp(family.log_joint(edges)) for edges in indicators])


_score.register(ProbitFamily, log_marginals)


def log_prior_total(prior: Prior) -> float | None:
    """The log total weight of a prior's states over that of its start, or None if it has no closed form."""
    if isinstance(prior, SubsetPrior):
        return prior.log_normaliser() - prior.log_probability(prior.start())
    assert isinstance(prior, GraphPrior)
    if prior.acyclic:
        alike = prior.exchangeable()
        return None if alike is None else acyclic_sum(len(alike[0]), alike[1] - alike[1][0])[0]
    by_size = prior.log_size - prior.log_size[:, :1] + log_column_sums(prior.counted_weights(), MOST_INPUTS)
    loops = np.logaddexp(0, prior.log_weight.diagonal()).sum() if prior.free_loops else 0.0
    return float(logsumexp(by_size, axis=1).sum() + loops)
