"""Vectors of eight float64 or int64, for loops that are too short or too tangled to vectorise by themselves.

They serve sums that the 32 bits of `lanes` would round, and load from any flat position.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bayesieve.kernels.vectors.base import Vector, basics, binary, broadcast, call, unary

EIGHT = 8
_REAL, _WHOLE = Vector(types.float64, EIGHT), Vector(types.int64, EIGHT)
_FLOATS, _INTEGERS = ir.VectorType(ir.DoubleType(), EIGHT), ir.VectorType(ir.IntType(64), EIGHT)

spread, load, store, count_bits, as_floats = basics(_REAL, _WHOLE, stride=1)


def maximum(left: Any, right: Any) -> Any:
    """The larger of each pair, in a kernel."""


def _larger(builder: Any, left: Any, right: Any) -> Any:
    compare = builder.fcmp_ordered if left.type == _FLOATS else builder.icmp_signed
    return builder.select(compare(">", left, right), left, right)


@intrinsic
def gather(typing_context: Any, table: Any, positions: Any) -> Any:
    """Read a contiguous array of floats at eight flat positions."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.ptrtoint(context.make_array(table)(context, builder, values[0]).data, ir.IntType(64))
        offsets = builder.shl(values[1], _INTEGERS([3] * EIGHT))
        addresses = builder.add(offsets, broadcast(context, builder, first, types.int64, positions))
        pointers = builder.inttoptr(addresses, ir.VectorType(ir.PointerType(), EIGHT))
        alignment, every = ir.IntType(32)(8), ir.VectorType(ir.IntType(1), EIGHT)([1] * EIGHT)
        name = "masked.gather.v8f64.v8p0"
        return call(builder, name, _FLOATS, pointers, alignment, every, _FLOATS(ir.Undefined))

    return _REAL(table, positions), generate


@intrinsic
def look_up(typing_context: Any, table: Any, origin: Any, keys: Any, position: Any) -> Any:
    """``table.flat[origin + keys.flat[position : position + 8]]``.

    Most processors gather by taking a vector apart, which is slower than reading the keys one by one.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(context.make_array(table)(context, builder, values[0]).data, [values[1]])
        first_key = builder.gep(context.make_array(keys)(context, builder, values[2]).data, [values[3]])
        found = _FLOATS(ir.Undefined)
        for lane in map(ir.IntType(32), range(EIGHT)):
            key = builder.load(builder.gep(first_key, [lane]))
            found = builder.insert_element(found, builder.load(builder.gep(first, [key])), lane)
        return found

    return _REAL(table, types.int64, keys, types.int64), generate


def _reduction(combine: Callable) -> Callable:
    def build(builder: Any, vector: Any) -> Any:
        for distance in (4, 2, 1):
            partners = ir.VectorType(ir.IntType(32), EIGHT)([lane ^ distance for lane in range(EIGHT)])
            vector = combine(builder, vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return build


def _exp(builder: Any, power: Any) -> Any:
    """Good to 13 digits below 700, and 0 below -700."""

    def constant(number: float) -> Any:
        return _FLOATS([number] * EIGHT)

    clipped = _larger(builder, power, constant(-700.0))
    twos = call(builder, "rint.v8f64", _FLOATS, builder.fmul(clipped, constant(1 / math.log(2))))
    rest = builder.fsub(clipped, builder.fmul(twos, constant(math.log(2))))
    series = constant(1 / math.factorial(11))
    for degree in range(10, -1, -1):
        series = call(builder, "fmuladd.v8f64", _FLOATS, series, rest, constant(1 / math.factorial(degree)))
    # The sum's low bits are the whole number. Only AVX-512 can convert a vector of floats to int64.
    whole = builder.bitcast(builder.fadd(twos, constant(1.5 * 2**52)), _INTEGERS)
    exponent = builder.shl(whole, _INTEGERS([52] * EIGHT))
    value = builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)
    return builder.select(builder.fcmp_ordered(">", power, constant(-700.0)), value, constant(0.0))


def _any_negative(builder: Any, whole: Any) -> Any:
    signs = builder.bitcast(builder.icmp_signed("<", whole, _INTEGERS(None)), ir.IntType(EIGHT))
    return builder.icmp_unsigned("!=", signs, signs.type(0))


exp = unary(_REAL, _exp)
total = unary(types.float64, _reduction(ir.IRBuilder.fadd))
largest = unary(types.float64, _reduction(_larger))
any_negative = unary(types.boolean, _any_negative)
binary(maximum, lambda builder, vector, left, right: _larger(builder, left, right))
