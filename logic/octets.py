"""Eight numbers at a time, for kernels whose loops are too short or too tangled to vectorise by themselves.

An octet holds float64 or int64, for sums that the 32 bits of `bayesieve.logic.lanes` would round.
Octets take ``+ - *``, and ``/`` or ``& ^ << >>``, with other octets or with
a number. LLVM maps them to whatever vector instructions the processor has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

EIGHT = 8
_FLOATS, _INTEGERS = ir.VectorType(ir.DoubleType(), EIGHT), ir.VectorType(ir.IntType(64), EIGHT)


class Octet(types.Type):
    """The numba type."""

    def __init__(self, number: types.Type) -> None:
        self.real = isinstance(number, types.Float)
        self.number = types.float64 if self.real else types.int64
        super().__init__(f"Octet({self.number})")


@register_model(Octet)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, octet: Octet) -> None:
        super().__init__(manager, octet, _FLOATS if octet.real else _INTEGERS)


def _spread(context: Any, builder: Any, value: Any, given: types.Type, octet: Octet) -> Any:
    if isinstance(given, Octet):
        return value
    empty, index = context.get_value_type(octet)(ir.Undefined), ir.IntType(32)
    first = builder.insert_element(empty, context.cast(builder, value, given, octet.number), index(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(index, EIGHT)([0] * EIGHT))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [start])


def _larger(builder: Any, left: Any, right: Any) -> Any:
    compare = builder.fcmp_ordered if left.type == _FLOATS else builder.icmp_signed
    return builder.select(compare(">", left, right), left, right)


def _define(function: Callable, for_floats: Any, for_integers: Any) -> None:
    @type_callable(function)
    def result_type(_: Any) -> Callable:
        return lambda left, right: left if isinstance(left, Octet) else None

    @lower_builtin(function, Octet, types.Any)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        octet, other = signature.args
        right = _spread(context, builder, values[1], other, octet)
        return (for_floats if octet.real else for_integers)(builder, values[0], right)


def maximum(left: Any, right: Any) -> Any:
    """The larger of each pair. Like all that follows, it is for use in kernels."""


_define(operator.add, ir.IRBuilder.fadd, ir.IRBuilder.add)
_define(operator.sub, ir.IRBuilder.fsub, ir.IRBuilder.sub)
_define(operator.mul, ir.IRBuilder.fmul, ir.IRBuilder.mul)
_define(operator.truediv, ir.IRBuilder.fdiv, None)
_define(operator.xor, None, ir.IRBuilder.xor)
_define(operator.and_, None, ir.IRBuilder.and_)
_define(operator.lshift, None, ir.IRBuilder.shl)
_define(operator.rshift, None, ir.IRBuilder.lshr)
_define(maximum, _larger, _larger)


@intrinsic
def spread(typing_context: Any, number: Any) -> Any:
    """The same number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], number, signature.return_type)

    return Octet(number)(number), generate


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    """Read from a contiguous array of 64-bit numbers, at a flat position."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = builder.bitcast(_address(context, builder, array, *values), vector.as_pointer())
        return builder.load(address, align=8)

    return Octet(array.dtype)(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, start: Any, octet: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=8)

    return types.none(array, types.int64, octet), generate


@intrinsic
def gather(typing_context: Any, table: Any, positions: Any) -> Any:
    """Read a contiguous array of floats at eight flat positions."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.ptrtoint(
            _address(context, builder, table, values[0], ir.IntType(64)(0)), ir.IntType(64)
        )
        offsets = builder.shl(values[1], _INTEGERS([3] * EIGHT))
        addresses = builder.add(offsets, _spread(context, builder, first, types.int64, positions))
        pointers = builder.inttoptr(addresses, ir.VectorType(ir.PointerType(), EIGHT))
        every = ir.VectorType(ir.IntType(1), EIGHT)([1] * EIGHT)
        return _call(
            builder,
            "masked.gather.v8f64.v8p0",
            _FLOATS,
            pointers,
            ir.IntType(32)(8),
            every,
            _FLOATS(ir.Undefined),
        )

    return Octet(types.float64)(table, positions), generate


def _unary(result: Any, build: Callable) -> Any:
    @intrinsic
    def function(typing_context: Any, octet: Any) -> Any:
        return result(octet), lambda context, builder, signature, values: build(builder, values[0])

    return function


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
    twos = _call(builder, "rint.v8f64", _FLOATS, builder.fmul(clipped, constant(1 / math.log(2))))
    rest = builder.fsub(clipped, builder.fmul(twos, constant(math.log(2))))
    series = constant(1 / math.factorial(11))
    for degree in range(10, -1, -1):
        series = _call(builder, "fmuladd.v8f64", _FLOATS, series, rest, constant(1 / math.factorial(degree)))
    exponent = builder.shl(builder.fptosi(twos, _INTEGERS), _INTEGERS([52] * EIGHT))
    value = builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)
    return builder.select(builder.fcmp_ordered(">", power, constant(-700.0)), value, constant(0.0))


count_bits = _unary(Octet(types.int64), lambda builder, bits: _call(builder, "ctpop.v8i64", _INTEGERS, bits))
as_floats = _unary(Octet(types.float64), lambda builder, integers: builder.sitofp(integers, _FLOATS))
exp = _unary(Octet(types.float64), _exp)
total = _unary(types.float64, _reduction(ir.IRBuilder.fadd))
largest = _unary(types.float64, _reduction(_larger))
