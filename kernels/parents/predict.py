"""Predict every Boolean node of one network from its parents in new rows."""

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import MISSING
from bayesieve.kernels.parents.flip_score import Rates, rule_truths
from bayesieve.kernels.parents.node_score import Nodes, Scratch, new_scratch
from bayesieve.kernels.runtime.compiled import inlined_kernel, kernel


def level_probabilities(
    nodes: Nodes, sets: NDArray[np.int64], shapes: NDArray, rates: Rates, codes: NDArray[np.uint8]
) -> NDArray[np.float64]:
    """``[node, row, level]`` for ``[row, node]`` levels, with the series pooled.

    ``sets`` is from `parent_sets`, ``shapes`` is the Dirichlet prior of each level, and the weights of
    ``rates`` are their posterior. Where a parent is missing, a node is predicted as if it had none.
    """
    levels = np.append(nodes.packed.levels, 1)  # the last is for the padding
    cells, classes = int(levels[sets].prod(axis=1).max()), int(levels.max())
    table, found = np.zeros((cells + 1, classes)), np.zeros((len(sets), len(codes), classes))
    truths = np.empty((cells * nodes.flip + 1, len(rates.values)))
    places = np.empty(max(len(codes), nodes.groups.shape[2]), np.int64)
    by_node, weights = np.ascontiguousarray(codes.T), np.exp(rates.log_weight)
    _predict(nodes, new_scratch(nodes), sets, shapes, rates, weights, by_node, table, truths, places, found)
    return found


@kernel
def _predict(
    nodes: Nodes,
    scratch: Scratch,
    sets: NDArray[np.int64],
    shapes: NDArray[np.float64],
    rates: Rates,
    weights: NDArray[np.float64],
    codes: NDArray[np.uint8],
    table: NDArray[np.float64],
    truths: NDArray[np.float64],
    places: NDArray[np.int64],
    found: NDArray[np.float64],
) -> None:
    levels = nodes.packed.levels
    for node in range(len(sets)):
        size, cells, classes = 0, 1, levels[node]
        while size < sets.shape[1] and sets[node, size] >= 0:
            size, cells = size + 1, cells * levels[sets[node, size]]
        _assign(nodes.packed.codes, levels, sets[node][:size], cells, places)
        for level in range(classes):
            table[:cells, level] = 0.0
            table[cells, level] = nodes.totals[0, node, level]
        for unit, level in enumerate(nodes.groups[0, node]):
            if level >= 0 and places[unit] < cells:
                table[places[unit], level] += 1
        has_rule = nodes.flip == 1 and size > 0
        for cell in range(cells * has_rule, cells + 1):
            for level in range(classes):
                table[cell, level] += shapes[level]
        if has_rule:
            for cell in range(cells):
                scratch.balance[cell] = table[cell, 1] - table[cell, 0]
            rule_truths(scratch.balance, size, rates.cost, scratch.work, truths)
            for cell in range(cells):
                high = 0.0
                for rate, flip in enumerate(rates.values):
                    high += weights[rate] * (flip + truths[cell, rate] * (1 - 2 * flip))
                table[cell, 0], table[cell, 1] = 1 - high, high
        _assign(codes, levels, sets[node][:size], cells, places)
        for row in range(codes.shape[1]):
            total = 0.0
            for level in range(classes):
                total += table[places[row], level]
            for level in range(classes):
                found[node, row, level] = table[places[row], level] / total


@inlined_kernel
def _assign(codes: NDArray[np.uint8], levels: NDArray, parents: NDArray, cells: int, places: NDArray) -> None:
    """Each row's cell, with the first parent most significant; ``cells`` where one is missing."""
    places[:] = 0
    for parent in parents:
        for row, level in enumerate(codes[parent]):
            places[row] = cells if level == MISSING else min(places[row] * levels[parent] + level, cells)
