"""Whether series of draws have mixed, by ArviZ's R-hat and effective sample size."""

from collections.abc import Mapping

import numpy as np
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from bayesieve.data.numbers import blocks
from bayesieve.diagnostics.answers.inclusion import BATCHES_PER_CHAIN, LEAST_WATCHED_VARIANCE, MOST_WATCHED

LEAST_PRESENT = 0.1  # share of the draws; a variable that is in fewer has too few values to judge
LEAST_CHANGES = 2  # of its set, for each chain: away and back


def slowest(series: Mapping[str, NDArray]) -> dict[str, NDArray[np.float64]]:
    """Of all elements of arrays ``[chain, draw, ...]``, those that mix worst, as series ``[chain, draw]``.

    ArviZ takes a millisecond for each, so they are chosen by how much their means over batches differ.
    """
    found = []
    for name, values in series.items():
        flat = values.reshape(*values.shape[:2], -1)
        for part in blocks(flat.shape[2], flat.shape[0] * flat.shape[1]):
            slowness = _slowness(flat[:, :, part])
            for place in np.argsort(-slowness, kind="stable")[:MOST_WATCHED]:
                element = [int(each) for each in np.unravel_index(part.start + place, values.shape[2:])]
                found.append((slowness[place], f"{name}{element or ''}", flat[:, :, part.start + place]))
    ranked = sorted(found, key=lambda each: -each[0])[:MOST_WATCHED]
    return {name: _centred(values) for slowness, name, values in ranked if slowness >= 0}


def rhat(values: NDArray, method: str) -> float:
    """Chains that each stand still, but apart, give infinity."""
    with np.errstate(divide="ignore", invalid="ignore"):
        halves = values if len(values) > 1 else values[:, : values.shape[1] // 2 * 2].reshape(2, -1)
        return float(
            np.nan_to_num(array_stats.rhat(halves.astype(float), method=method), nan=1.0, posinf=np.inf)
        )


def effective_draws(values: NDArray[np.float64]) -> float:
    """For the mean of a series."""
    return float(array_stats.ess(values / values.std(), method="mean"))


def hardly_moved(indicators: NDArray[np.int8]) -> bool:
    """Whether the chains of ``[chain, draw, ...]`` stayed in the sets that they were in after tuning."""
    changes = 0
    for chain in indicators.reshape(*indicators.shape[:2], -1):
        for part in blocks(len(chain) - 1, chain.shape[1]):
            changes += (chain[1:][part] != chain[:-1][part]).any(axis=1).sum()
            if changes >= LEAST_CHANGES * len(indicators):
                return False
    return True


def _centred(values: NDArray) -> NDArray[np.float64]:
    """Less the mean, and 0 where NaN. The mean of that has the error of the mean over the other draws."""
    present = np.isfinite(values)
    values = np.where(present, values, 0).astype(float)
    return (values - values.sum(axis=(0, 1)) / np.maximum(present.sum(axis=(0, 1)), 1)) * present


def _slowness(values: NDArray) -> NDArray[np.float64]:
    """The share of each element's variance that lies between batches; -1 if it hardly varies."""
    centred = _centred(values)
    batches = np.stack([batch.mean(axis=1) for batch in np.array_split(centred, BATCHES_PER_CHAIN, axis=1)])
    usual = np.median(centred[:, :: max(1, centred.shape[1] // 8)], axis=(0, 1))
    rounding = 1e-12 * np.abs(np.where(np.isfinite(values), values, 0).astype(float)).max(axis=(0, 1))
    varies = (np.abs(centred - usual) > rounding).mean(axis=(0, 1)) > LEAST_WATCHED_VARIANCE
    judged = varies & (np.isfinite(values).mean(axis=(0, 1)) >= LEAST_PRESENT)
    return np.where(judged, batches.var(axis=(0, 1)) / np.where(judged, centred.var(axis=(0, 1)), 1), -1)
