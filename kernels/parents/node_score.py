"""The log marginal likelihood of one node of a Boolean network, given its parents."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.cells import Counter, count_cells, new_counter
from bayesieve.kernels.counts.packed import MISSING, Packed, Response, pack
from bayesieve.kernels.counts.table_score import Dirichlet, TableWork, log_mean_exp, table_score
from bayesieve.kernels.parents.flip_score import LOG_RULES, Rates, log_rule_sums, new_work
from bayesieve.kernels.parents.sets import EVERY_POINT, MOST_INPUTS
from bayesieve.kernels.runtime.compiled import as_int, inlined_kernel, inner_kernel, kernel

ALPHA = 0.9  # of every cell's rates under cell noise


class Nodes(NamedTuple):
    """A network's data, read only. A unit is a transition, or an independent row.

    A node has one *layout* of cells, or at even odds a second with a table for each series. Under flip noise
    only a node without parents has the second.
    """

    packed: Packed  # what parents read
    groups: NDArray[np.int32]  # [layout, node, unit]; this and the next two make up a `Response`
    planes: NDArray[np.uint64]  # [layout, node, group, word]
    totals: NDArray[np.int32]  # [layout, node, group]
    strata: NDArray[np.int64]  # [layout]: how many
    of_count: NDArray[np.float64]  # [1, count]
    of_total: NDArray[np.float64]  # [classes, count]
    root: NDArray[np.float64]  # [3, count]: a root's score is [0, zeros] + [1, ones] - [2, both]
    flip: int  # 1 under flip noise
    even_roots: int  # 1 if a root of more than two levels is an `EvenRoot`


class Scratch(NamedTuple):
    """Room to score in. Each thread needs its own."""

    counter: Counter
    complete: NDArray[np.int32]
    layouts: NDArray[np.float64]
    score: NDArray[np.float64]
    balance: NDArray[np.int64]
    work: NDArray[np.float64]


class NodeWork(NamedTuple):
    """All that `requested_score` reads and writes."""

    nodes: Nodes
    scratch: Scratch
    rates: Rates
    curve: NDArray[np.float64]  # [rate]
    score: NDArray[np.float64]  # one number


def pack_nodes(
    before: NDArray[np.uint8],
    after: NDArray[np.uint8],
    levels: NDArray[np.integer],
    *,
    flip: bool = False,
    even_roots: bool = False,
    root_rate: tuple[float, float] = (1.0, 1.0),
    series: NDArray[np.integer] | None = None,
) -> Nodes:
    """Pack ``[unit, node]`` levels: those that parents show, and those that follow from them.

    `MISSING` in ``after`` drops that term. ``root_rate`` is a Beta prior, and ``series`` numbers each
    unit's series for the second layout.
    """
    units, classes = len(before), np.maximum(levels, 2)
    layouts = np.zeros((1, units), int) if series is None else np.stack([np.zeros_like(series), series])
    groups = np.where(after.T == MISSING, -1, layouts[:, None] * classes[:, None] + after.T)
    groups, strata = (
        np.ascontiguousarray(groups, np.int32),
        layouts.max(axis=1, initial=0).astype(np.int64) + 1,
    )
    planes = np.zeros((*groups.shape[:2], strata[-1] * classes.max(), -(-units // 64)), np.uint64)
    for group in range(planes.shape[2]):
        bits = np.packbits(groups == group, axis=2, bitorder="little")
        planes.view(np.uint8)[:, :, group, : bits.shape[2]] = bits
    totals = np.bitwise_count(planes).sum(axis=3, dtype=np.int32)
    of_total = log_rising(ALPHA * np.maximum(np.arange(classes.max() + 1), 1), units)
    root = log_rising(np.array([root_rate[1], root_rate[0], sum(root_rate)]), units)
    return Nodes(
        pack(before, classes),
        groups,
        planes,
        totals,
        strata,
        of_total[1:2],
        of_total,
        root,
        int(flip),
        int(even_roots),
    )


def log_rising(shapes: NDArray, count: int) -> NDArray[np.float64]:
    """[shape, n]: the log of Gamma(shape + n) / Gamma(shape)."""
    factors = np.log(shapes[:, None] + np.arange(count, dtype=float))
    return np.hstack([np.zeros((len(shapes), 1)), factors.cumsum(axis=1)])


def new_scratch(nodes: Nodes) -> Scratch:
    """Make room for the scores."""
    widest = Response(nodes.groups[-1, 0], nodes.planes[-1, 0], nodes.totals[-1, 0], 2)
    counter, complete = new_counter(nodes.packed, widest), np.empty_like(widest.totals)
    balance = np.empty(2**MOST_INPUTS, np.int64)
    return Scratch(counter, complete, np.empty(len(nodes.strata)), np.empty(1), balance, new_work())


@inner_kernel
def response_of(nodes: Nodes, layout: int, node: int) -> Response:
    """One node as an outcome."""
    classes = nodes.packed.levels[node]
    count = nodes.strata[layout] * classes
    planes, totals = nodes.planes[layout, node][:count], nodes.totals[layout, node][:count]
    return Response(nodes.groups[layout, node], planes, totals, classes)


@inner_kernel
def layout_score(nodes: Nodes, scratch: Scratch, layout: int, node: int, parents: NDArray[np.int64]) -> float:
    """The score under cell noise, given the layout."""
    response = response_of(nodes, layout, node)
    dirichlet = Dirichlet(nodes.of_count, nodes.of_total[response.classes : response.classes + 1])
    complete = scratch.complete[: len(response.totals)]
    return table_score(
        TableWork(nodes.packed, response, dirichlet, scratch.counter, complete, scratch.score), parents
    )


@inner_kernel
def root_score(root: NDArray[np.float64], zeros: int, ones: int) -> float:
    """The score of a node without parents, under flip noise."""
    return root[0, zeros] + root[1, ones] - root[2, zeros + ones]


@inlined_kernel
def node_scores(
    nodes: Nodes, scratch: Scratch, rates: Rates, first: int, node: int, parents: NDArray, scores: NDArray
) -> None:
    """Fill ``scores`` with the node's score at the flip rates from number ``first`` on."""
    if not nodes.flip:
        for layout in range(len(nodes.strata)):
            scratch.layouts[layout] = layout_score(nodes, scratch, layout, node, parents)
        score, classes = log_mean_exp(scratch.layouts), nodes.packed.levels[node]
        if len(parents) == 0 and classes > 2 and nodes.even_roots:
            even = 0.0
            for level in range(classes):
                even -= nodes.totals[0, node, level] * math.log(as_int(classes))
            score = np.logaddexp(score, even) - math.log(2)
        scores[:] = score
        return
    if len(parents) == 0:
        for layout in range(len(nodes.strata)):
            totals, scratch.layouts[layout] = nodes.totals[layout, node], 0.0
            for group in range(0, 2 * nodes.strata[layout], 2):
                zeros, ones = as_int(totals[group]), as_int(totals[group + 1])
                scratch.layouts[layout] += root_score(nodes.root, zeros, ones)
        scores[:] = log_mean_exp(scratch.layouts)
        return
    response = response_of(nodes, as_int(0), node)
    as_root = root_score(nodes.root, as_int(response.totals[0]), as_int(response.totals[1]))
    counts, zeros, ones, errors = scratch.counter.counts, 0, 0, 0
    for cell in range(count_cells(nodes.packed, response, parents, scratch.counter)):
        low, high = counts[2 * cell], counts[2 * cell + 1]
        zeros, ones, errors, scratch.balance[cell] = (
            zeros + low,
            ones + high,
            errors + min(low, high),
            high - low,
        )
    log_rule_sums(scratch.balance, len(parents), rates.cost[first:], scratch.work, scores)
    constant = as_root - root_score(nodes.root, zeros, ones) - LOG_RULES[len(parents)]
    for rate in range(len(scores)):
        scores[rate] += (
            constant + (zeros + ones) * rates.log_keep[first + rate] - errors * rates.cost[first + rate]
        )


@kernel
def requested_score(pointer: Any, request: NDArray[np.int64]) -> float:
    """The kernel of `NodeScores.scorer`."""
    work, node, rate = pointer[0], request[0], request[1]
    scores = work.curve if rate == EVERY_POINT else work.score
    node_scores(work.nodes, work.scratch, work.rates, max(rate, 0), node, request[2:], scores)
    return scores[0]


@kernel
def score_sets(
    nodes: Nodes, scratch: Scratch, rates: Rates, owners: NDArray, sets: NDArray, scores: NDArray
) -> None:
    """Fill ``scores[set, rate]`` for parent sets padded with -1, each of the node in ``owners``."""
    for row in range(len(sets)):
        size = 0
        while size < sets.shape[1] and sets[row, size] >= 0:
            size += 1
        node_scores(nodes, scratch, rates, as_int(0), owners[row], sets[row][:size], scores[row])


def scores_of(nodes: Nodes, rates: Rates, owners: NDArray | int, sets: NDArray) -> NDArray[np.float64]:
    """`score_sets` at all rates."""
    scores, owners = np.empty((len(sets), len(rates.values))), owners + np.zeros(len(sets), np.int64)
    score_sets(nodes, new_scratch(nodes), rates, owners, np.ascontiguousarray(sets, np.int64), scores)
    return scores
