"""What many draws of a network's edges say of its signs and rules, worked out for all of them at once."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.networks.rule import Rule
from bayesieve.kernels.counts.packed import MISSING
from bayesieve.kernels.parents.flip_score import Rates, draw_essential, used_inputs
from bayesieve.kernels.parents.node_score import ALPHA, Nodes, scores_of
from bayesieve.kernels.parents.sets import MOST_INPUTS

CELLS_AT_ONCE = 2**22
CONSISTENT = 0.5  # the share of an edge's effect by which one direction must exceed the other to give a sign
CLEAR = 2.5  # standard errors of a change, at the largest variance that the levels allow


class Distinct(NamedTuple):
    """The distinct parent sets of some draws."""

    owners: NDArray[np.int64]  # [set]
    sets: NDArray[np.int64]  # [set, position], ascending and padded with -1
    chosen: NDArray[np.int64]  # [draw, node]: the set

    @classmethod
    def of(cls, graphs: Sequence[NDArray[np.int8]]) -> "Distinct":
        count = len(graphs[0])
        sets = np.full((len(graphs), count, MOST_INPUTS), -1, np.int16)
        for own, graph in zip(sets, graphs, strict=True):
            sources, targets = np.divmod(np.flatnonzero(graph.view(bool)), count)
            order = np.argsort(targets, kind="stable")
            targets = targets[order]
            own[targets, np.arange(len(targets)) - np.searchsorted(targets, targets)] = sources[order]
        owners, rows = np.tile(np.arange(count), len(graphs)), sets.reshape(-1, MOST_INPUTS)
        first, chosen = _distinct_rows(owners, *rows.T)
        return cls(owners[first], rows[first].astype(np.int64), chosen.reshape(-1, count))

    def tables(self, nodes: Nodes) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
        """Batches of sets of one shape: their numbers, and counts ``[set, each parent..., class]``."""
        packed = nodes.packed
        shapes = np.column_stack(
            [np.where(self.sets < 0, 0, packed.levels[self.sets]), packed.levels[self.owners]]
        )
        first, kinds = _distinct_rows(*shapes.T)
        for kind, shape in enumerate(shapes[first]):
            shape, alike = shape[shape > 0], np.flatnonzero(kinds == kind)
            batch = max(1, CELLS_AT_ONCE // max(packed.codes.shape[1], int(shape.prod())))
            for rows in np.split(alike, np.arange(batch, len(alike), batch)):
                outcome = nodes.groups[0, self.owners[rows]]
                cells, complete = np.arange(len(rows), dtype=np.int32)[:, None], outcome >= 0
                for members, levels in zip(self.sets[rows].T, shape[:-1].tolist(), strict=False):
                    cells, complete = (
                        cells * levels + packed.codes[members],
                        complete & (packed.codes[members] != MISSING),
                    )
                counts = np.bincount(
                    (cells * int(shape[-1]) + outcome)[complete], minlength=len(rows) * shape.prod()
                )
                yield rows, counts.reshape(len(rows), *shape)


class RuleDraws(NamedTuple):
    """Whole networks of two-level nodes. A rule is listed once for each node that draws it."""

    owners: NDArray[np.int64]  # [rule]
    sets: NDArray[np.int64]  # [rule, position]: the parents that it depends on
    truth: NDArray[np.uint64]  # [rule]: a bit for each cell
    chosen: NDArray[np.int64]  # [draw, node]: the rule
    flip_rates: NDArray[np.float64]  # [draw]

    @property
    def probability(self) -> NDArray[np.float64]:
        return np.bincount(self.chosen.ravel(), minlength=len(self.owners)) / len(self.chosen)

    def rule(self, number: int) -> Rule:
        parents, truth = self.sets[number][self.sets[number] >= 0].tolist(), int(self.truth[number])
        return Rule(
            tuple(parents),
            tuple(bool(truth >> cell & 1) for cell in range(2 ** len(parents) * bool(parents))),
        )


def edge_signs(nodes: Nodes, graphs: Sequence[NDArray[np.int8]]) -> NDArray[np.int64]:
    """[source, target]: 1 if the source raises the target whatever the other parents are, -1 if it lowers."""
    distinct, count = Distinct.of(graphs), len(graphs[0])
    draws, totals = np.bincount(distinct.chosen.ravel()), np.zeros((count + 1, count, 2))
    np.add.at(
        totals, (distinct.sets, distinct.owners[:, None]), draws[:, None, None] * effects(nodes, distinct)
    )
    return signs_of(totals[:-1])  # the last row took the padding


def effects(nodes: Nodes, distinct: Distinct) -> NDArray[np.float64]:
    """[set, position, 2]: a parent's net effect over the states of the others, and its gross effect.

    One that clearly raises the target in one state and lowers it in another has no net effect, however much
    commoner one of those is.
    """
    found = np.zeros((*distinct.sets.shape, 2))
    for rows, counts in distinct.tables(nodes):
        totals = counts.sum(axis=-1)
        means = counts @ np.arange(counts.shape[-1]) / np.maximum(totals, 1)
        for axis in range(1, totals.ndim):
            sizes, change = np.moveaxis(totals, axis, -1), np.diff(np.moveaxis(means, axis, -1))
            low, high = sizes[..., :-1], sizes[..., 1:]
            weight = (low * high / np.maximum(low + high, 1)).reshape(len(rows), -1)
            change = change.reshape(weight.shape)
            each, clear = change * weight, CLEAR * (counts.shape[-1] - 1) / 2
            sizes = change * np.sqrt(weight)
            is_mixed = (sizes > clear).any(axis=1) & (sizes < -clear).any(axis=1)
            found[rows, axis - 1] = np.column_stack([each.sum(axis=1) * ~is_mixed, np.abs(each).sum(axis=1)])
    return found


def signs_of(found: NDArray[np.float64]) -> NDArray[np.int64]:
    """Read `effects`, or sums of them."""
    net, gross = found[..., 0], found[..., 1]
    return (np.sign(net) * (np.abs(net) > CONSISTENT * gross)).astype(np.int64)


def draw_rules(
    nodes: Nodes, rates: Rates | NDArray, distinct: Distinct, rng: np.random.Generator
) -> RuleDraws:
    """Draw each node's rule given its parents. ``rates`` is a quadrature, or each draw's flip rate.

    Under cell noise a rule is true where the cell's rate exceeds 1/2, and may ignore a parent.
    """
    flip_rates = _draw_rates(nodes, rates, distinct, rng) if isinstance(rates, Rates) else rates
    chosen, count = distinct.chosen.ravel(), distinct.chosen.shape[1]
    sets, truth = distinct.sets[chosen], np.zeros(len(chosen), np.uint64)
    for rows, counts in distinct.tables(nodes):
        places = np.flatnonzero(np.isin(chosen, rows))
        own = counts.reshape(len(rows), -1, 2)[np.searchsorted(rows, chosen[places])]
        if own.shape[1] > 1:
            cost = np.abs(np.log(1 / flip_rates[places // count] - 1))[:, None]
            drawn = (
                draw_essential(own[..., 1] - own[..., 0], cost, rng)
                if nodes.flip
                else rng.gamma(ALPHA + own).argmax(axis=2) == 1
            )
            sets[places], truth[places] = _reduced(sets[places], drawn)
    first, numbers = _distinct_rows(distinct.owners[chosen], truth.view(np.int64), *sets.T)
    return RuleDraws(
        distinct.owners[chosen[first]], sets[first], truth[first], numbers.reshape(-1, count), flip_rates
    )


def _draw_rates(
    nodes: Nodes, rates: Rates, distinct: Distinct, rng: np.random.Generator
) -> NDArray[np.float64]:
    log_joint = rates.log_weight + rng.gumbel(size=(len(distinct.chosen), len(rates.values)))
    for node, chosen in enumerate(distinct.chosen.T if len(rates.values) > 1 else ()):
        own, places = np.unique(chosen, return_inverse=True)
        log_joint += scores_of(nodes, rates, node, distinct.sets[own])[places]
    return rates.values[log_joint.argmax(axis=1)]


def _reduced(
    sets: NDArray[np.int64], tables: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
    """Drop the parents that each table ignores, and pack what is left of it."""
    used, inputs = used_inputs(tables), tables.shape[1].bit_length() - 1
    reduced, truth = np.full_like(sets, -1), np.zeros(len(sets), np.uint64)
    first, kinds = _distinct_rows(*used.T)
    for kind, pattern in enumerate(used[first]):
        if pattern.any():
            alike = kinds == kind
            cut: Any = (slice(None), *(slice(None) if use else 0 for use in pattern))
            kept = tables[alike].reshape(-1, *[2] * inputs)[cut].reshape(alike.sum(), -1)
            reduced[alike, : pattern.sum()] = sets[alike][:, np.flatnonzero(pattern)]
            truth[alike] = kept @ (np.uint64(1) << np.arange(kept.shape[1], dtype=np.uint64))
    return reduced, truth


def _distinct_rows(*columns: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first of each kind of row, and each row's kind, by a 64-bit hash."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = (keys ^ (keys >> np.uint64(29)) ^ column.astype(np.uint64)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
