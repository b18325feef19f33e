"""Stand-ins for the missing values of a continuous node, for use where it is a parent."""

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.networks.series import Transitions

ROUNDS = 3
PREDICTORS = 4
ROWS_PER_PREDICTOR = 5
NODES_AT_ONCE = 200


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
    neighbours, nodes = (
        (rows, earlier, later)[: 1 + 2 * moving.any()],
        np.flatnonzero(gaps.any(axis=0) & (spread > 0)),
    )
    predictors = _predictors(scaled, _context(scaled, neighbours), nodes)
    for _ in range(ROUNDS):
        context = _context(scaled, neighbours)
        for node, best in zip(nodes, predictors, strict=True):
            seen = ~gaps[:, node]
            count = min(len(best), seen.sum() // ROWS_PER_PREDICTOR)
            X = np.column_stack([np.ones(len(rows)), context[:, best[:count]]])
            mean = X @ np.linalg.lstsq(X[seen], scaled[seen, node])[0]
            noise = (scaled[:, node] - mean)[seen].std(ddof=count + 1) * rng.normal(size=len(rows))
            context[~seen, node] = scaled[~seen, node] = (mean + noise)[~seen]
    return np.where(gaps, centre + spread * scaled, values)


def _context(scaled: NDArray[np.float64], neighbours: tuple[NDArray, ...]) -> NDArray[np.float64]:
    padded = np.vstack([scaled, np.zeros(scaled.shape[1])])  # the last row is for those without a neighbour
    return np.hstack([padded[each] for each in neighbours])


def _predictors(scaled: NDArray, context: NDArray, nodes: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    """For each node, the columns of the context that go best with it, the best first."""
    count, found = min(PREDICTORS, context.shape[1] - 1), []
    for batch in np.array_split(nodes, 1 + len(nodes) // NODES_AT_ONCE):
        for node, weakness in zip(batch, -np.abs(scaled[:, batch].T @ context), strict=True):
            weakness[node] = np.inf
            best = np.argpartition(weakness, count)[:count]
            found.append(best[np.argsort(weakness[best])])
    return found
