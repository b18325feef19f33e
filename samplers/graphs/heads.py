"""Draw a node's parents from its list, among the sets that close no cycle.

Which those are depends on the node's descendants alone, and a chain meets the same ones again and again. So
it remembers what it read, by a 64-bit key.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import as_int, by_address, inlined_kernel, inner_kernel
from bayesieve.samplers.graphs.lists import ParentLists
from bayesieve.samplers.graphs.state import overlap
from bayesieve.samplers.subsets.state import variable_key

FAINT = 0.02  # a list is read until all that is left weighs this little beside the allowed sets so far
LONGEST_HEAD = 64
SLOTS = 2**12

_SUMMARY = np.dtype([("key", "u8"), ("count", "i8"), ("total", "f8"), ("log_total", "f8")])
_ENTRY = np.dtype([("place", "i4"), ("cumulative", "f8")])


@by_address
class Heads(NamedTuple):
    """For some nodes and descendants, the first sets of the node's list that it may take.

    A head's ``total`` is the weight of those plus that of the whole unread tail, allowed or not. That and
    ``cumulative`` are relative to the first set. A draw from the tail that closes a cycle is a rejection.
    """

    summary: NDArray  # [slot]
    entries: NDArray  # [slot, position]


def new_heads() -> Heads:
    """An empty memory, which is good for one `ParentLists`."""
    return Heads(np.zeros(SLOTS, _SUMMARY), np.empty((SLOTS, LONGEST_HEAD), _ENTRY))


@inlined_kernel
def read_head(lists: ParentLists, heads: Heads, node: int, blocked: NDArray[np.uint64]) -> int:
    """The slot that holds a node's head, until the next call."""
    key = variable_key(node)
    for word in blocked:
        key = variable_key(as_int(key ^ word))
    slot = as_int(key & np.uint64(SLOTS - 1))
    if heads.summary[slot].key != key:
        heads.summary[slot].key = key
        _read(lists, heads, slot, node, blocked)
    return slot


@inner_kernel
def _read(lists: ParentLists, heads: Heads, slot: int, node: int, blocked: NDArray[np.uint64]) -> None:
    summary, entries, count, weight, total = heads.summary[slot], heads.entries[slot], 0, 1.0, 0.0
    for place in range(np.uint64(lists.first[node]), np.uint64(lists.first[node + 1])):
        if not overlap(lists.bits[place], blocked):
            total += weight
            entries[count].place, entries[count].cumulative = place, total
            count += 1
            if weight * lists.tail[place] < FAINT * total or count == len(entries):
                total += weight * lists.tail[place]
                break
        weight *= lists.step[place] if count else 1.0
    summary.count, summary.total = count, total
    summary.log_total = lists.log_weight[entries[0].place] + math.log(total) if count else 0.0


@inlined_kernel
def draw_set(lists: ParentLists, heads: Heads, node: int, slot: int, uniform: float) -> int:
    """The place in the list at which the weights add up to this share of a head's total, or -1."""
    summary, entries = heads.summary[slot], heads.entries[slot]
    mark = uniform * summary.total
    for position in range(summary.count):
        if mark < entries[position].cumulative:
            return entries[position].place
    if not summary.count:
        return -1
    last = entries[summary.count - 1]
    mark, weight = (
        mark - last.cumulative,
        math.exp(lists.log_weight[last.place] - lists.log_weight[entries[0].place]),
    )
    for place in range(last.place + 1, lists.first[node + 1]):
        weight *= lists.step[place - 1]
        mark -= weight
        if mark < 0:
            return place
    return -1
