"""Vectors of 64 numbers that kernels compute with as if they were one.

LLVM splits each into the widest registers that the processor has, so the same code is right everywhere.
An array of lanes is C-contiguous with the shape ``[row, LANES]``, of float32 or uint32.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

LANES = 64
_CACHE_LINE = 64


class Lanes(types.Type):
    """The numba type of a vector."""

    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.element).get_value_type(), LANES))


_FLOATS, _WORDS = Lanes(types.float32), Lanes(types.uint32)


def new_lanes(rows: int, dtype: DTypeLike) -> NDArray:
    """Zeros that start on a cache line, since a vector that straddles two takes twice as long to load."""
    flat = np.zeros(rows * LANES + _CACHE_LINE, dtype)
    start = -flat.ctypes.data % _CACHE_LINE // flat.itemsize
    return flat[start : start + rows * LANES].reshape(rows, LANES)


def _row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type = signature.args[0]
    data = context.make_array(array_type)(context, builder, values[0]).data
    first = builder.gep(data, [builder.mul(values[1], values[1].type(LANES))])
    return builder.bitcast(first, context.get_value_type(Lanes(array_type.dtype)).as_pointer())


def _as_lanes(context: Any, builder: Any, value: Any, given: types.Type, wanted: Lanes) -> Any:
    if given == wanted:
        return value
    vector, index = context.get_value_type(wanted), ir.IntType(32)
    first = builder.insert_element(
        vector(None), context.cast(builder, value, given, wanted.element), index(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))


@intrinsic
def load(typing_context: Any, array: Any, row: Any) -> Any:
    """Read a row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_row(context, builder, signature, values), align=4, typ=vector)

    return Lanes(array.dtype)(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Write a row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _row(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, Lanes(array.dtype)), generate


@intrinsic
def spread(typing_context: Any, number: Any) -> Any:
    """Put one number in every lane: a float as float32, an integer as uint32."""
    wanted = _FLOATS if isinstance(number, types.Float) else _WORDS

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_lanes(context, builder, values[0], number, wanted)

    return wanted(number), generate


@intrinsic
def popcounts(typing_context: Any, words: Any) -> Any:
    """Count the set bits in each lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = ir.FunctionType(values[0].type, [values[0].type])
        function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.ctpop.v{LANES}i32")
        return builder.call(function, values)

    return _WORDS(_WORDS), generate


@intrinsic
def as_floats(typing_context: Any, counts: Any) -> Any:
    """Convert counts, which is exact up to 16 million."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(values[0], context.get_value_type(_FLOATS))

    return _FLOATS(_WORDS), generate


@intrinsic
def above(typing_context: Any, lanes: Any, bar: Any) -> Any:
    """A word with a bit set for each lane that exceeds a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        exceeds = builder.fcmp_ordered(">", values[0], _as_lanes(context, builder, values[1], bar, _FLOATS))
        return builder.bitcast(exceeds, ir.IntType(LANES))

    return types.uint64(_FLOATS, bar), generate


@intrinsic
def where_less(typing_context: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """``np.where(left < right, then, otherwise)``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", values[0], values[1]), values[2], values[3])

    return _FLOATS(_FLOATS, _FLOATS, _FLOATS, _FLOATS), generate


def _define(operators: list[Callable], instructions: dict[Lanes, str]) -> None:
    """Let operators take lanes on the left, and lanes or a number on the right."""

    def infer(typing_context: Any) -> Callable:
        return lambda left, right: left if left in instructions else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = signature.args
        flags = {"flags": ["contract", "nsz"]} if left == _FLOATS else {}
        other = _as_lanes(context, builder, values[1], right, left)
        return getattr(builder, instructions[left])(values[0], other, **flags)

    for function in operators:
        type_callable(function)(infer)
        lower_builtin(function, Lanes, types.Any)(generate)


_define([operator.add, operator.iadd], {_FLOATS: "fadd", _WORDS: "add"})
_define([operator.sub, operator.isub], {_FLOATS: "fsub"})
_define([operator.mul], {_FLOATS: "fmul"})
_define([operator.truediv], {_FLOATS: "fdiv"})
_define([operator.and_], {_WORDS: "and_"})
