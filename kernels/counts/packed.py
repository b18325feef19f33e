"""Discrete columns as bits, 64 rows to a word."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import kernel

MISSING = 255  # the code of a missing cell


class Packed(NamedTuple):
    """The input columns. A row in which a variable is missing is in none of its planes."""

    codes: NDArray[np.uint8]  # [variable, row]
    levels: NDArray[np.int64]
    has_gaps: NDArray[np.bool_]
    first_plane: NDArray[np.int64]
    planes: NDArray[np.uint64]  # [first_plane[variable] + level, word]: the rows at that level


class Response(NamedTuple):
    """The outcome, split by the strata of the covariates. A group is ``stratum * classes + class``."""

    groups: NDArray[np.int32]  # [row]; -1 where the outcome is missing or was set by intervention
    planes: NDArray[np.uint64]  # [group, word]
    totals: NDArray[np.int32]  # [group]
    classes: int


def pack(codes: NDArray[np.uint8], levels: NDArray[np.integer]) -> Packed:
    """Pack a rows-by-variables table of level numbers."""
    columns = np.ascontiguousarray(codes.T, dtype=np.uint8)
    counts = np.maximum(levels, 1).astype(np.int64)
    first_plane = np.cumsum(counts) - counts
    planes = np.zeros((counts.sum(), _words(len(codes))), np.uint64)
    packed = Packed(columns, counts, np.zeros(len(counts), np.bool_), first_plane, planes)
    _fill_planes(packed)
    return packed


def pack_response(outcome: NDArray[np.integer], classes: int, strata: NDArray | None = None) -> Response:
    """Pack class numbers, negative for rows that don't count, with each row's stratum number."""
    strata = np.zeros(len(outcome), np.int64) if strata is None else strata
    groups = np.where(outcome < 0, -1, strata * classes + outcome).astype(np.int32)
    in_group = np.zeros(((int(strata.max(initial=0)) + 1) * classes, 64 * _words(len(groups))), np.bool_)
    counted = np.flatnonzero(groups >= 0)
    in_group[groups[counted], counted] = True
    planes = np.packbits(in_group, axis=1, bitorder="little").view(np.uint64)
    return Response(groups, planes, in_group.sum(axis=1, dtype=np.int32), int(classes))


def _words(rows: int) -> int:
    return -(-rows // 64)


@kernel
def _fill_planes(packed: Packed) -> None:
    for variable in range(len(packed.codes)):
        for row, level in enumerate(packed.codes[variable]):
            if level == MISSING:
                packed.has_gaps[variable] = True
            else:
                bit = np.uint64(1) << np.uint64(row & 63)
                packed.planes[packed.first_plane[variable] + level, row >> 6] |= bit


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """Count the set bits of a word, with the best instruction that this processor has."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), generate
