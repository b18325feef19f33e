"""Choose a network's kind of node from its data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.discretize import Levels, fit_levels
from bayesieve.data.errors import InputError, listing, unknown_name
from bayesieve.data.inputs import Columns
from bayesieve.data.networks.series import Rows

KINDS = ("boolean", "continuous")
FEWEST_CUTS = 8
CUT_REACH = 1.6  # how far a cut may move, in standard deviations of the values on that side of it
MOST_DOUBTFUL = 0.1  # the share of values that the cut decides, up to which the data count as two-state
TWO_CLUSTERS = 0.8  # the share of variance that a cut explains; of normal values 0.64, of uniform ones 0.75


def are_continuous(rows: Rows, nodes: str | None, cut: Any, **boolean_only: Any) -> bool:
    """Whether to fit continuous nodes. A setting that only Boolean nodes have asks for those."""
    if nodes is not None and nodes not in KINDS:
        raise unknown_name(nodes, KINDS, "kind of node")
    given = [name for name, value in boolean_only.items() if value is not None]
    if nodes == "continuous" and given:
        raise InputError(f"Only Boolean nodes take {listing(given)}.")
    if nodes is not None or given or not (isinstance(cut, str) and cut == "default"):
        return nodes == "continuous"
    if rows.binned or rows.steady.any():
        return True
    columns = rows.columns
    if columns.values.dtype.kind != "f" or any(len(labels) > 2 for labels in columns.categories.values()):
        return False
    levels = fit_levels(columns.values, "default", columns.categorical)
    measured = levels.continuous.sum() > (~columns.constant).sum() / 2
    return bool(measured and not is_two_state(columns, levels) and _explained(columns, levels) < TWO_CLUSTERS)


def spread_cuts(columns: Columns, levels: Levels, count: int) -> NDArray[np.float64]:
    """[cut, node]: thresholds spread evenly around each node's own, in a different order for each node.

    They go no further than the median of either side, and stay close where the two sides are tight clusters.
    """
    cuts, rng = np.tile(levels.points[:, 0], (count, 1)), np.random.default_rng(0)
    for node in np.flatnonzero(movable(columns, levels)):
        values, centre = columns.values[:, node].astype(float), cuts[0, node]
        sides = values[values <= centre], values[values > centre]
        down, up = (min(abs(np.median(side) - centre), CUT_REACH * side.std()) for side in sides)
        shifts = (2 * rng.permutation(count) + 1) / count - 1
        cuts[:, node] = centre + shifts * np.where(shifts < 0, down, up)
    return cuts


def is_two_state(columns: Columns, levels: Levels) -> bool:
    """Whether one flip rate makes sense. The errors of a cut through a continuum are no flips."""
    cuts, values = spread_cuts(columns, levels, FEWEST_CUTS), columns.values
    doubtful = (values > cuts.min(axis=0)) & (values <= cuts.max(axis=0))
    return bool(levels.counts.max() <= 2 and doubtful.mean() <= MOST_DOUBTFUL)


def _explained(columns: Columns, levels: Levels) -> float:
    """The share of its variance that the typical continuous node's cut explains."""
    shares = []
    for node in np.flatnonzero(movable(columns, levels)):
        values = columns.values[~np.isnan(columns.values[:, node]), node].astype(float)
        shares.append(np.corrcoef(values, values > levels.points[node, 0])[0, 1] ** 2)
    return float(np.median(shares or [1.0]))


def movable(columns: Columns, levels: Levels) -> NDArray[np.bool_]:
    """Which nodes have one cut, with values on both sides of it."""
    centre = levels.points[:, 0]
    divides = (np.fmin.reduce(columns.values) <= centre) & (centre < np.fmax.reduce(columns.values))
    return levels.continuous & (levels.counts == 2) & divides
