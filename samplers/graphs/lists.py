"""Each node's good parent sets, found once. They only shape proposals, so the lists needn't be complete."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.parents.sets import MOST_INPUTS, parent_sets
from bayesieve.kernels.runtime.compiled import by_address
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.samplers.graphs.state import as_bits
from bayesieve.samplers.graphs.target import GraphTarget

SCORED_SETS = 3e6  # of each size, over all nodes; past that only the best sets are extended
LISTED_SETS = 5e5
MOST_LISTED = 2000  # for one node
DOMINATED = 7.0  # nats by which all sets of a size together may fall short of their subsets


@by_address
class ParentLists(NamedTuple):
    """Parent sets, node after node, the heaviest first."""

    first: NDArray[np.int64]  # [node], and the end
    bits: NDArray[np.uint64]  # [set, word]
    log_weight: NDArray[np.float64]
    step: NDArray[np.float64]  # the next set's weight over this one's
    tail: NDArray[np.float64]  # that of all the node's later sets
    required: NDArray[np.uint64]  # [node, word]


class GoodSets(NamedTuple):
    """Parent sets, padded with -1; whose they are; and their weights at one point of the grid."""

    owners: NDArray[np.int64]
    sets: NDArray[np.int64]
    log_weight: NDArray[np.float64]
    point: int

    def weighed(self, target: GraphTarget, point: int) -> "GoodSets":
        """The same sets at another point, or a `TimeoutError`."""
        return self._replace(
            log_weight=target.at(point).log_weights_in_time(self.owners, self.sets), point=point
        )

    def lists(self, prior: GraphPrior) -> ParentLists:
        """Sort the sets by their weight."""
        count, log_weight = len(prior.required), self.log_weight
        order = np.lexsort((-log_weight, self.owners))
        order = order[log_weight[order] > -np.inf]
        bits = np.zeros((len(order), -(-count // 64)), np.uint64)
        for members in self.sets[order].T:
            rows = np.flatnonzero(members >= 0)
            bits[rows, members[rows] >> 6] |= np.uint64(1) << (members[rows] & 63).astype(np.uint64)
        step = np.exp(np.minimum(np.diff(log_weight[order], append=0.0), 0))
        first = np.searchsorted(self.owners[order], np.arange(count + 1))
        runs = np.split(log_weight[order], first[1:-1])
        tail = np.concatenate([np.expm1(np.logaddexp.accumulate(run[::-1])[::-1] - run) for run in runs])
        return ParentLists(first, bits, log_weight[order], step, tail, as_bits(prior.required.T))


NO_SETS = GoodSets(np.empty(0, np.int64), np.empty((0, MOST_INPUTS), np.int64), np.empty(0), 0)


def find_sets(target: GraphTarget, point: int) -> tuple[GoodSets, bool]:
    """Search each node's parent sets by size, and keep those that their own subsets don't dominate.

    Return also whether there was time for every node. Any other gets its required parents alone.
    """
    target, count, found = target.at(point), len(target.prior.required), list[tuple[NDArray, NDArray]]()
    with suppress(TimeoutError):
        for node in range(count):
            found.append(_search(target, node))
    left = np.arange(len(found), count)
    owners = np.append(np.repeat(np.arange(len(found)), [len(sets) for sets, _ in found]), left)
    bare = parent_sets(target.prior.required[:, left])
    found.append((bare, target.log_weights(left, bare)[:, 0]))
    sets, log_weight = map(np.concatenate, zip(*found, strict=True))
    return GoodSets(owners, sets, log_weight, point), not len(left)


def _search(target: GraphTarget, node: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    prior, count = target.prior, len(target.prior.required)
    required, candidates = (
        np.flatnonzero(prior.required[:, node]),
        np.flatnonzero(prior.log_weight[:, node] > -np.inf),
    )
    codes = np.random.default_rng(0).integers(2**62, size=count)  # a set's key is its members' sum
    largest = min(np.isfinite(prior.log_size[node]).sum() - 1 + prior.free_loops, MOST_INPUTS - len(required))
    beam = max(2, int(SCORED_SETS / count / max(len(candidates), 1)))
    chosen, keys, best = np.empty((1, 0), np.int64), np.zeros(1, np.int64), np.full(1, -np.inf)
    kept = list[tuple[NDArray, ...]]()
    for size in range(largest + 1):
        sets = np.full((len(chosen), MOST_INPUTS), -1)
        sets[:, : len(required)], sets[:, len(required) : len(required) + size] = required, chosen
        scores = target.log_weights_in_time(node, sets)
        gain = scores - best
        worthy = gain > -DOMINATED - math.log(len(sets))
        kept.append((sets[worthy], scores[worthy], gain[worthy]))
        best = np.maximum(best, scores)
        if size == min(largest, len(candidates)):
            break
        # Half the beam is for sets that beat their subsets: the heaviest may all hold one child.
        parents = np.union1d(np.argsort(-scores)[: beam // 2], np.argsort(-gain)[: beam // 2])
        grown = np.column_stack(
            [np.repeat(chosen[parents], len(candidates), axis=0), np.tile(candidates, len(parents))]
        )
        fresh = (grown[:, :-1] != grown[:, -1:]).all(axis=1)
        if size + 1 == largest and prior.free_loops and np.isinf(prior.log_size[node, largest]):
            fresh &= (grown == node).any(axis=1)
        grown_keys, first = np.unique(codes[grown[fresh]].sum(axis=1), return_index=True)
        if not len(first):
            break
        chosen = grown[fresh][first]
        subsets = grown_keys[:, None] - codes[chosen]
        places = np.searchsorted(keys, subsets).clip(max=len(keys) - 1)
        keys, best = grown_keys, np.where(keys[places] == subsets, best[places], -np.inf).max(axis=1)
    sets, scores, gain = map(np.concatenate, zip(*kept, strict=True))
    listed = np.argsort(-gain)[: min(MOST_LISTED, int(LISTED_SETS / count))]
    return sets[listed], scores[listed]
