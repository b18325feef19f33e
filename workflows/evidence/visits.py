"""Posterior odds from how often the chains were on each side."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BATCHES = 8  # of each chain
LEAST_BATCHES = 5  # that must have seen each side
UNSEEN_DRAWS = 10  # a side that was hardly seen is taken to have deserved up to this many more


class Odds(NamedTuple):
    """A logarithm with its Monte Carlo standard error, or a bound on it."""

    log: float
    mcse: float = 0.0
    bound: int = 0  # 1 if the truth is larger than `log`, and -1 if it is smaller

    def over(self, log: float) -> "Odds":
        return self._replace(log=float(self.log - log))


def visited_odds(is_on: NDArray[np.bool_], log_tilts: NDArray | float = 0.0) -> Odds:
    """Of ``[chain, draw]``. ``log_tilts`` are what each draw's prior was multiplied by, which is undone."""
    weights = np.broadcast_to(np.exp(-log_tilts), is_on.shape)
    on, off = (
        np.concatenate([part.sum(axis=1) for part in np.array_split(weights * side, BATCHES, axis=1)])
        for side in (is_on, ~is_on)
    )
    if np.count_nonzero(off) < LEAST_BATCHES and is_on.mean() > 0.5:
        return Odds(
            float(np.log(on.sum() / (off.sum() + UNSEEN_DRAWS * np.exp(-np.max(log_tilts))))), bound=1
        )
    if np.count_nonzero(on) < LEAST_BATCHES:
        return Odds(float(np.log((on.sum() + UNSEEN_DRAWS * weights.max()) / off.sum())), bound=-1)
    error = (on / on.mean() - off / off.mean()).std(ddof=1) / np.sqrt(len(on))
    return Odds(float(np.log(on.sum() / off.sum())), float(error))
