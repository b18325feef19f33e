"""Vectors of 64 float32 or uint32, which kernels compute with as if they were one number.

An array of lanes is C-contiguous with the shape ``[row, LANES]``, and is loaded and stored by row.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.kernels.vectors.base import Vector, basics, broadcast

LANES = 64
_FLOATS, _WORDS = Vector(types.float32, LANES), Vector(types.uint32, LANES)

spread, load, store, popcounts, as_floats = basics(_FLOATS, _WORDS, stride=LANES)


def new_lanes(rows: int, dtype: DTypeLike) -> NDArray:
    """Zeros that start on a cache line."""
    return aligned_zeros(rows, LANES // 2).view(dtype)


@intrinsic
def above(typing_context: Any, lanes: Any, bar: Any) -> Any:
    """A word with a bit set for each lane that exceeds a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        exceeds = builder.fcmp_ordered(">", values[0], broadcast(context, builder, values[1], bar, _FLOATS))
        return builder.bitcast(exceeds, ir.IntType(LANES))

    return types.uint64(_FLOATS, bar), generate


@intrinsic
def where_less(typing_context: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """``np.where(left < right, then, otherwise)``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", values[0], values[1]), values[2], values[3])

    return _FLOATS(_FLOATS, _FLOATS, _FLOATS, _FLOATS), generate
