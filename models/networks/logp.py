"""The likelihood of a Boolean network in PyTensor: its declaration, and the check on the compiled scores."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bayesieve.kernels.parents.flip_score import LOG_RULES, RESOLVED
from bayesieve.kernels.parents.node_score import ALPHA
from bayesieve.kernels.parents.sets import MOST_INPUTS


class SymbolicUnits(NamedTuple):
    """``[unit, node]`` tensors: the node's cell, its level, and whether its term counts."""

    cells: TensorVariable
    after: TensorVariable
    counted: TensorVariable
    complete: TensorVariable  # it counts, and no parent is missing
    most_cells: TensorVariable

    @classmethod
    def of(
        cls, before: TensorVariable, after: TensorVariable, edges: TensorVariable, levels: NDArray
    ) -> "SymbolicUnits":
        """Place each unit. Missing levels are negative."""
        factors = pt.switch(edges, levels[:, None].astype(float), 1.0)
        sizes = pt.cumprod(factors, axis=0)
        cells = pt.maximum(before, 0).astype("float64") @ (edges * sizes / factors)
        complete = (after >= 0) & pt.eq((before < 0).astype("float64") @ edges.astype("float64"), 0)
        return cls(
            cells.astype("int64"), pt.maximum(after, 0), after >= 0, complete, sizes.max().astype("int64")
        )

    def counts(self, cells: Any, size: Any, weight: TensorVariable, levels: NDArray) -> TensorVariable:
        """``[node, cell, class]``."""
        places = (np.arange(len(levels)) * size + cells) * levels.max() + self.after
        flat = pt.zeros((len(levels) * size * levels.max(),))[places.ravel()].inc(
            weight.ravel().astype("float64")
        )
        return flat.reshape((len(levels), size, levels.max()))


def cell_logp(
    units: SymbolicUnits, levels: NDArray, series: NDArray | None, even_roots: Any
) -> TensorVariable:
    """Cell noise. With ``series``, each node has at even odds a table for each of them.

    ``even_roots`` marks the nodes whose levels are at even odds equally likely.
    """

    def score(cells: Any, size: Any, weight: TensorVariable) -> TensorVariable:
        counts, total = units.counts(cells, size, weight, levels), ALPHA * levels[:, None]
        of_classes = (pt.gammaln(ALPHA + counts) - pt.gammaln(np.float64(ALPHA))).sum(axis=2)
        return (of_classes + pt.gammaln(total) - pt.gammaln(total + counts.sum(axis=2))).sum(axis=1)

    def layout(strata: Any, count: int) -> TensorVariable:
        table = score(units.cells * count + strata, units.most_cells * count, units.complete)
        return table + score(strata, count, units.counted) - score(strata, count, units.complete)

    learned = layout(0, 1)
    if series is not None:
        learned = pt.logaddexp(learned, layout(series[:, None], int(series.max()) + 1)) - np.log(2)
    even = -units.counted.sum(axis=0) * np.log(levels.astype(float))
    return pt.switch(even_roots, pt.logaddexp(learned, even) - np.log(2), learned).sum()


def flip_logp(
    units: SymbolicUnits,
    inputs: TensorVariable,
    root: NDArray,
    series: NDArray | None,
    rates: Any,
    log_weight: NDArray,
) -> Any:
    """Flip noise, summed over the rules and over a quadrature of the rate. ``inputs`` counts each node's.

    With ``series``, a node without parents has at even odds a rate for each of them.
    """
    levels = np.full(units.cells.type.shape[1], 2)

    def as_root(weight: TensorVariable, strata: Any = 0) -> TensorVariable:
        counts = units.counts(strata, int(np.max(strata)) + 1, weight, levels).astype("int64")
        zeros, ones, table = counts[..., 0], counts[..., 1], pt.as_tensor(root)
        return (table[0][zeros] + table[1][ones] - table[2][zeros + ones]).sum(axis=1)

    counts = units.counts(units.cells, units.most_cells, units.complete, levels)
    rates = pt.as_tensor(rates)[:, None]
    half_cost = pt.abs(pt.log1p(-rates) - pt.log(rates)) / 2
    ruled = counts.sum(axis=(1, 2)) * (pt.log(rates) + pt.log1p(-rates)) / 2 - pt.as_tensor(LOG_RULES)[inputs]
    ruled += _log_essential_sum(counts[..., 1] - counts[..., 0], inputs, half_cost) - as_root(units.complete)
    alone = pooled = as_root(units.counted)
    if series is not None:
        alone = pt.logaddexp(pooled, as_root(units.counted, series[:, None])) - np.log(2)
    return pt.logsumexp(log_weight + pt.switch(inputs > 0, pooled + ruled, alone).sum(axis=1))


def _log_essential_sum(balance: TensorVariable, inputs: TensorVariable, half_cost: TensorVariable) -> Any:
    """[rate, node]: the log sum over essential rules of ``exp(half_cost * (agreements - errors))``."""
    merge, kept, signs = (pt.as_tensor(table) for table in _inclusion_exclusion())
    cells, merged_cells = balance.shape[1], 3 ** inputs.max()
    merged = half_cost[..., None] * (balance @ merge[:merged_cells, :cells].T)
    best = half_cost * pt.abs(balance).sum(axis=1)
    terms = pt.tensordot(pt.logaddexp(merged, -merged), kept[:merged_cells, :cells], 1) - best[..., None]
    share, resolved = (signs[inputs, :cells] * pt.exp(terms)).sum(axis=2), np.exp(-RESOLVED)
    # Where the terms cancel, the best rule isn't essential, and only those one cell away from it count.
    singles = pt.switch(
        pt.arange(cells) < 2 ** inputs[:, None], -2 * half_cost[..., None] * pt.abs(balance), -1e30
    )
    return best + pt.switch(
        share > resolved, pt.log(pt.maximum(share, resolved)), pt.logsumexp(singles, axis=2)
    )


@functools.cache
def _inclusion_exclusion() -> tuple[NDArray, NDArray, NDArray]:
    """For each merged cell, its cells and the inputs that it keeps; and the sign of each such set."""
    merge = functools.reduce(np.kron, [np.array([[1.0, 1], [1, 0], [0, 1]])] * MOST_INPUTS)
    kept = functools.reduce(np.kron, [np.array([[1.0, 0], [0, 1], [0, 1]])] * MOST_INPUTS)
    inputs, sets = np.arange(MOST_INPUTS + 1)[:, None], np.arange(2**MOST_INPUTS)
    return merge, kept, (sets < 2**inputs) * (-1.0) ** (inputs + np.bitwise_count(sets))
