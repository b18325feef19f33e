"""Stand-ins for the missing values of a continuous node, for use where it is a parent."""

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.networks.series import Transitions

ROUNDS = 3
PREDICTORS = 4
ROWS_PER_PREDICTOR = 5


def filled(values: NDArray[np.float64], design: Transitions) -> NDArray[np.float64]:
    """Draw each gap from a regression on the columns that go best with it, in its row and the neighbouring.

    A mean in place of the draw would let a grandparent speak for a missing parent. The seed is fixed.
    """
    if not (gaps := np.isnan(values)).any():
        return values
    rng, known, rows = np.random.default_rng(0), np.ma.masked_array(values, gaps), np.arange(len(values))
    centre, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    scaled = np.where(gaps, 0, values - centre) / np.where(spread > 0, spread, 1)
    earlier, later, moving = np.full(len(rows), -1), np.full(len(rows), -1), design.before != design.after
    earlier[design.after[moving]], later[design.before[moving]] = design.before[moving], design.after[moving]
    for _ in range(ROUNDS):
        padded = np.vstack([scaled, np.zeros(len(centre))])  # the last row is for those without a neighbour
        context = np.hstack([padded[each] for each in (rows, earlier, later)[: 1 + 2 * moving.any()]])
        for node in np.flatnonzero(gaps.any(axis=0) & (spread > 0)):
            seen = ~gaps[:, node]
            strength = np.abs((scaled[:, node] * seen) @ context)
            strength[node] = -1
            count = min(PREDICTORS, seen.sum() // ROWS_PER_PREDICTOR, len(strength) - 1)
            X = np.column_stack([np.ones(len(rows)), context[:, np.argsort(-strength)[:count]]])
            mean = X @ np.linalg.lstsq(X[seen], scaled[seen, node])[0]
            noise = (scaled[:, node] - mean)[seen].std(ddof=count + 1) * rng.normal(size=len(rows))
            context[~seen, node] = scaled[~seen, node] = (mean + noise)[~seen]
    return np.where(gaps, centre + spread * scaled, values)
