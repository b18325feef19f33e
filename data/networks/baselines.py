"""Whether nodes differ between series, in which case a shared difference would pass for an edge."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from bayesieve.kernels.counts.packed import MISSING

# Lenient, since offsets that aren't needed cost only time: each node has them at even odds.
SIGNIFICANCE = 0.05


def baselines_differ(levels: NDArray[np.uint8], series: NDArray[np.integer]) -> bool:
    """Test ``[unit, node]`` levels against each unit's series, by Pearson's chi-squared.

    It is enough that the nodes differ taken together, or that one does after Bonferroni's correction.
    """
    members = (series == np.unique(series)[:, None]).astype(np.float32)
    shown = range(1 + int(levels.max(where=levels != MISSING, initial=0)))
    counts = np.stack([members @ (levels == level) for level in shown]).astype(float)  # [level, series, node]
    of_level, of_series = counts.sum(axis=1, keepdims=True), counts.sum(axis=0, keepdims=True)
    expected = of_level * of_series / np.maximum(counts.sum(axis=(0, 1)), 1)
    statistic = ((counts - expected) ** 2 / np.where(expected > 0, expected, 1)).sum(axis=(0, 1))
    freedom = ((of_level > 0).sum(axis=(0, 1)) - 1).clip(0) * ((of_series > 0).sum(axis=(0, 1)) - 1).clip(0)
    if not (tested := freedom > 0).any():
        return False
    alone = chdtrc(freedom[tested], statistic[tested]).min() * tested.sum()
    return bool(min(alone, chdtrc(freedom.sum(), statistic.sum())) < SIGNIFICANCE)
