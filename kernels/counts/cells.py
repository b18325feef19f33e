"""Count the outcomes in each cell of a subset's truth table.

A cell is one state of the subset. Cells are numbered in mixed radix, the first member most
significant, for as long as there are no more of them than `Counter` has room for. Past that, only
the occupied cells get a number.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import MISSING, Packed, Response, popcount
from bayesieve.kernels.runtime.compiled import inner_kernel

MOST_MASKS = 256  # counting by bits costs a mask for each cell and group, so big tables go row by row


class Cells(NamedTuple):
    """Each row's cell, and room to work it out."""

    of_row: NDArray[np.int32]  # -1 where a member is missing
    renumbered: NDArray[np.int32]
    room: int


class Counter(NamedTuple):
    """Cell counts, and room to work them out."""

    counts: NDArray[np.int32]  # [cell * groups + group]
    masks: NDArray[np.uint64]
    cells: Cells


def new_cells(packed: Packed) -> Cells:
    """Make room for `assign_cells`."""
    rows = packed.codes.shape[1]
    room = max(rows, 256)
    renumbered = np.empty(room * int(packed.levels.max(initial=1)), np.int32)
    return Cells(np.empty(rows, np.int32), renumbered, room)


def new_counter(packed: Packed, response: Response) -> Counter:
    """Make room for `count_cells`."""
    cells = new_cells(packed)
    groups, words = response.planes.shape
    return Counter(np.empty(cells.room * groups, np.int32), np.empty((MOST_MASKS, words), np.uint64), cells)


@inner_kernel
def assign_cells(packed: Packed, members: NDArray[np.int64], cells: Cells) -> int:
    """Fill ``cells.of_row``, and return the number of cells."""
    of_row = cells.of_row
    of_row[:] = 0
    count = 1
    for variable in members:
        levels, codes = np.int32(packed.levels[variable]), packed.codes[variable]
        for row in range(len(of_row)):
            lost = (of_row[row] < 0) | (codes[row] == MISSING)
            of_row[row] = np.int32(-1) if lost else np.int32(of_row[row] * levels + codes[row])
        count *= int(levels)
        if count > cells.room:
            count = _keep_occupied(cells, count)
    return count


@inner_kernel
def _keep_occupied(cells: Cells, count: int) -> int:
    cells.renumbered[:count] = -1
    occupied = 0
    for row, cell in enumerate(cells.of_row):
        if cell >= 0:
            if cells.renumbered[cell] < 0:
                cells.renumbered[cell] = occupied
                occupied += 1
            cells.of_row[row] = cells.renumbered[cell]
    return occupied


@inner_kernel
def count_cells(packed: Packed, response: Response, members: NDArray[np.int64], counter: Counter) -> int:
    """Fill ``counter.counts`` from the rows that are complete for the members; return the number of cells."""
    masks = len(response.planes)
    for variable in members:
        masks = min(masks * packed.levels[variable], MOST_MASKS + 1)
    if len(members) and masks <= min(MOST_MASKS, 24 * len(members)):
        return _count_by_bits(packed, response, members, counter)
    return _count_by_rows(packed, response, members, counter)


@inner_kernel
def _count_by_bits(packed: Packed, response: Response, members: NDArray[np.int64], counter: Counter) -> int:
    groups, words = response.planes.shape
    source, count = response.planes, groups
    for position in range(len(members) - 1, 0, -1):
        variable = members[position]
        # Level 0 goes last, because it overwrites the masks that the others read.
        for level in range(packed.levels[variable] - 1, -1, -1):
            plane = packed.planes[packed.first_plane[variable] + level]
            for mask in range(count):
                split, whole = counter.masks[level * count + mask], source[mask]
                for word in range(words):
                    split[word] = whole[word] & plane[word]
        source, count = counter.masks, count * packed.levels[variable]
    for level in range(packed.levels[members[0]]):
        plane = packed.planes[packed.first_plane[members[0]] + level]
        for mask in range(count):
            rows, whole = 0, source[mask]
            for word in range(words):
                rows += popcount(whole[word] & plane[word])
            counter.counts[level * count + mask] = rows
    return count * packed.levels[members[0]] // groups


@inner_kernel
def _count_by_rows(packed: Packed, response: Response, members: NDArray[np.int64], counter: Counter) -> int:
    groups = len(response.planes)
    cells = assign_cells(packed, members, counter.cells)
    counter.counts[: cells * groups] = 0
    for row, cell in enumerate(counter.cells.of_row):
        if cell >= 0 and response.groups[row] >= 0:
            counter.counts[np.uint64(cell * groups + response.groups[row])] += 1
    return cells
