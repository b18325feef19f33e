"""Vectors of 64 float32 or uint32, which kernels compute with as if they were one number.

An array of lanes is C-contiguous with the shape ``[row, LANES]``, and is loaded and stored by row.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.kernels.vectors.base import Vector, basics, broadcast, call, unary

LANES = 64
_FLOATS, _WORDS = Vector(types.float32, LANES), Vector(types.uint32, LANES)

spread, load, store, popcounts, as_floats = basics(_FLOATS, _WORDS, stride=LANES)

# A formula with many terms takes 16 lanes at a time: AVX2's registers hold only two vectors of 64.
QUARTERS = 4
_QUARTER = Vector(types.float32, LANES // QUARTERS)
spread_quarter, load_quarter, store_quarter, *_ = basics(
    _QUARTER, Vector(types.uint32, _QUARTER.width), stride=_QUARTER.width
)


def _counts_words() -> bool:
    """Whether the processor that numba compiles for counts the bits of each lane in one instruction."""
    try:
        features = config.CPU_FEATURES
        return "+avx512vpopcntdq" in (
            binding.get_host_cpu_features().flatten() if features is None else features
        )
    except RuntimeError:  # LLVM can't read the features of every processor
        return False


def _count_in_bytes(builder: Any, words: Any) -> Any:
    as_bytes = builder.bitcast(words, ir.VectorType(ir.IntType(8), 4 * LANES))
    return builder.bitcast(call(builder, f"ctpop.v{4 * LANES}i8", as_bytes.type, as_bytes), words.type)


COUNTS_WORDS = _counts_words()
byte_popcounts = unary(_WORDS, _count_in_bytes)  # each byte of a lane gets the count of its own bits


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
def multiply_add(typing_context: Any, left: Any, right: Any, term: Any) -> Any:
    """``left * right + term`` for a quarter on the left, in one instruction where there is one."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = [
            broadcast(context, builder, *each, _QUARTER) for each in zip(values, signature.args, strict=True)
        ]
        return call(builder, f"fmuladd.v{_QUARTER.width}f32", given[0].type, *given)

    return _QUARTER(_QUARTER, right, term), generate


@intrinsic
def where_less(typing_context: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """``np.where(left < right, then, otherwise)``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", values[0], values[1]), values[2], values[3])

    return _FLOATS(_FLOATS, _FLOATS, _FLOATS, _FLOATS), generate
