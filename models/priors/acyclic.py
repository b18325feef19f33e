"""Sum and draw acyclic graphs whose weight is a product over nodes of a term for the number of parents.

Robinson's recursion alternates in sign, and loses all its digits by a hundred nodes. This one builds a
graph in layers, each node with a parent in the layer before, so all its terms are positive.
"""

import functools
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable
from scipy.special import comb, gammaln, softmax

from bayesieve.models.core.pytensor_internals import PythonOp

STEP = 1e-5  # of the central difference that gives the mean number of edges


def _set_weights(nodes: int, log_size: Sequence[float]) -> NDArray[np.float64]:
    """[m, k]: the total weight of the parent sets of size k among m nodes."""
    return comb(np.arange(nodes + 1)[:, None], np.arange(len(log_size))) * np.exp(log_size)


def _next_layer(totals: NDArray, completions: NDArray, placed: int, last: NDArray) -> NDArray[np.float64]:
    """[last, size - 1]: the log weight of going on with a layer of each size."""
    left = len(totals) - 1 - placed
    sizes = np.arange(1, left + 1)
    each = totals[placed] - (totals[placed - last] if placed else 0 * last)
    ways = gammaln(left + 1) - gammaln(sizes + 1) - gammaln(left - sizes + 1)
    return np.log(np.maximum(each, 1e-300))[:, None] * sizes + (ways + completions[placed + sizes, sizes])


@functools.lru_cache(maxsize=8)
def _completions(nodes: int, log_size: tuple[float, ...]) -> NDArray[np.float64]:
    """[m, k]: the log weight of all ways to finish a graph with m nodes placed, k in the last layer."""
    totals, completions = _set_weights(nodes, log_size).sum(axis=1), np.zeros((nodes + 1, nodes + 1))
    for placed in range(nodes - 1, -1, -1):
        terms = _next_layer(totals, completions, placed, np.arange(placed + 1))
        top = terms.max(axis=1)
        completions[placed, : placed + 1] = top + np.log(np.exp(terms - top[:, None]).sum(axis=1))
    return completions


def acyclic_sum(nodes: int, log_size: NDArray) -> tuple[float, float]:
    """The log total weight of all acyclic graphs, and their mean number of edges."""
    tilt = STEP * np.arange(len(log_size))
    up, down = (_completions(nodes, tuple(log_size + sign * tilt))[0, 0] for sign in (1, -1))
    return (up + down) / 2, (up - down) / (2 * STEP)


def draw_acyclic(nodes: int, log_size: NDArray, rng: np.random.Generator) -> NDArray[np.int8]:
    """Draw ``[source, target]`` in proportion to its weight."""
    weights, completions = _set_weights(nodes, tuple(log_size)), _completions(nodes, tuple(log_size))
    edges, placed, last = np.zeros((nodes, nodes), np.int8), 0, 0
    while placed < nodes:
        terms = _next_layer(weights.sum(axis=1), completions, placed, np.array([last]))[0]
        size = 1 + int(rng.choice(len(terms), p=softmax(terms)))
        by_size = weights[placed] - weights[placed - last]
        for node in range(placed, placed + size) if placed else ():
            count = rng.choice(len(by_size), p=by_size / by_size.sum())
            while (parents := rng.choice(placed, count, replace=False)).max() < placed - last:
                pass
            edges[parents, node] = 1
        placed, last = placed + size, size
    order = rng.permutation(nodes)
    return edges[np.ix_(order, order)]


class AcyclicSum(PythonOp):
    """`acyclic_sum` as a function of the log odds that every edge gains."""

    __props__ = ("nodes", "log_size")

    def __init__(self, nodes: int, log_size: tuple[float, ...]) -> None:
        self.nodes, self.log_size = nodes, log_size

    def make_node(self, log_odds: TensorVariable) -> Apply:
        return Apply(self, [log_odds], [pt.dscalar(), pt.dscalar()])

    def perform(self, node: Apply, inputs: Sequence[NDArray], outputs: list[list]) -> None:
        log_size = np.array(self.log_size) + inputs[0] * np.arange(len(self.log_size))
        outputs[0][0], outputs[1][0] = map(np.array, acyclic_sum(self.nodes, log_size))

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list[TensorVariable]:
        return [cotangents[0] * outputs[1]]
