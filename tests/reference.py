"""Slow, plain answers to check the product against, and bounds from Monte Carlo error."""

from collections import Counter, defaultdict
from itertools import combinations
from math import comb, lgamma, log

import numpy as np
from scipy.special import logsumexp


def subsets(count, largest):
    return [members for size in range(largest + 1) for members in combinations(range(count), size)]


def as_indicators(sets, count):
    return np.array([[j in members for j in range(count)] for members in sets], dtype=np.int8)


def posterior(count, largest, log_weight):
    """Every subset as indicators, and its probability. ``log_weight`` takes a tuple of members."""
    sets = subsets(count, largest)
    scores = np.array([log_weight(members) for members in sets], dtype=float)
    return as_indicators(sets, count), np.exp(scores - logsumexp(scores))


def inclusion(count, largest, log_weight):
    states, probabilities = posterior(count, largest, log_weight)
    return probabilities @ states


def subset_prior(count, expected_size=2.0):
    """Geometric in size and uniform within a size, not normalised."""
    return lambda members: (
        len(members) * log(expected_size / (1 + expected_size)) - log(comb(count, len(members)))
    )


def table_score(inputs, y, alpha, classes):
    cells = defaultdict(Counter)
    for state, outcome in zip(map(tuple, inputs), y, strict=True):
        cells[state][outcome] += 1
    return sum(
        lgamma(classes * alpha)
        - lgamma(classes * alpha + counts.total())
        + sum(lgamma(alpha + count) - lgamma(alpha) for count in counts.values())
        for counts in cells.values()
    )


def boolean_score(X, y, alphas=(0.9,), strata=None, classes=None):
    """The log likelihood of a tuple of members. ``X`` may hold NaN."""
    X, y = np.asarray(X, dtype=float), np.asarray(y)
    strata = np.zeros((len(y), 1)) if strata is None else np.reshape(strata, (len(y), -1))
    classes = classes or len(set(y))

    def score(members, alpha):
        inputs = np.hstack([strata, X[:, list(members)]])
        seen = ~np.isnan(inputs).any(axis=1)
        return (
            table_score(inputs[seen], y[seen], alpha, classes)
            + table_score(strata, y, alpha, classes)
            - table_score(strata[seen], y[seen], alpha, classes)
        )

    return lambda members: logsumexp([score(members, alpha) for alpha in alphas]) - log(len(alphas))


def errors_off(draws, expected, batches=50):
    """How many standard errors the worst mean of ``[draw, ...]`` is from its exact value.

    The error is from batch means, and never below that of independent draws. Over 4.5 is a failure.
    """
    draws = np.asarray(draws, dtype=float)
    means = np.array([batch.mean(axis=0) for batch in np.array_split(draws, batches)])
    least = np.sqrt((np.clip(expected * (1 - expected), 0, None) + 1 / len(draws)) / len(draws))
    error = np.maximum(means.std(axis=0, ddof=1) / np.sqrt(batches), least)
    return np.max(np.abs(draws.mean(axis=0) - expected) / error)


def trace_errors_off(trace, expected, name="gamma"):
    draws = trace["posterior"][name].values
    return errors_off(draws.reshape(-1, *draws.shape[2:]), expected)


def small_problem(rows=40, count=6, seed=0):
    """A noisy AND with a near copy of one input, so that the posterior is spread out."""
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(rows, count))
    X[:, -1] = X[:, 0] ^ (rng.random(rows) < 0.1)
    return X, (X[:, 0] & X[:, 1]) ^ (rng.random(rows) < 0.2)
