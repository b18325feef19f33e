"""A numba type for a vector of numbers, on which `lanes` and `doubles` are built.

LLVM splits a vector into the widest registers that the processor has, so the same code is right everywhere.
Vectors take ``+ - *``, and ``/`` or ``& ^ << >>``, with a vector or a number on the right.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


class Vector(types.Type):
    """So many numbers of one type."""

    def __init__(self, element: types.Type, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"Vector({element}, {width})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def broadcast(context: Any, builder: Any, value: Any, given: types.Type, wanted: Vector) -> Any:
    """Emit a number as a vector. A vector stays as it is."""
    if isinstance(given, Vector):
        return value
    empty, index = context.get_value_type(wanted)(ir.Undefined), ir.IntType(32)
    first = builder.insert_element(empty, context.cast(builder, value, given, wanted.element), index(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(index, wanted.width)(None))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of one of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def unary(result: types.Type, emit: Callable) -> Any:
    """A kernel's function of one vector, from ``emit(builder, vector)``."""

    @intrinsic
    def function(typing_context: Any, vector: Any) -> Any:
        return result(vector), lambda context, builder, signature, values: emit(builder, values[0])

    return function


def binary(function: Callable, emit: Callable) -> None:
    """Let a kernel's function take a vector on the left, by ``emit(builder, type, left, right)``."""

    @type_callable(function)
    def result_type(_: Any) -> Callable:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(function, Vector, types.Any)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, other = signature.args
        return emit(builder, vector, values[0], broadcast(context, builder, values[1], other, vector))


def basics(floats: Vector, integers: Vector, stride: int) -> tuple[Any, Any, Any, Any, Any]:
    """The functions ``spread``, ``load``, ``store``, ``count_bits`` and ``as_floats`` for a pair of types.

    ``load`` and ``store`` take a contiguous array and a position, in steps of ``stride`` numbers.
    """
    size = floats.element.bitwidth

    def vector_of(number: types.Type) -> Vector:
        return floats if isinstance(number, types.Float) else integers

    def address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = signature.args[0]
        data = context.make_array(array)(context, builder, values[0]).data
        first = builder.gep(data, [builder.mul(values[1], values[1].type(stride))])
        return builder.bitcast(first, context.get_value_type(vector_of(array.dtype)).as_pointer())

    @intrinsic
    def spread(typing_context: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return broadcast(context, builder, values[0], number, signature.return_type)

        return vector_of(number)(number), generate

    @intrinsic
    def load(typing_context: Any, array: Any, position: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = context.get_value_type(signature.return_type)
            return builder.load(address(context, builder, signature, values), align=size // 8, typ=vector)

        if array.dtype.bitwidth == size:
            return vector_of(array.dtype)(array, types.int64), generate

    @intrinsic
    def store(typing_context: Any, array: Any, position: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            builder.store(values[2], address(context, builder, signature, values), align=size // 8)

        if array.dtype.bitwidth == size:
            return types.none(array, types.int64, vector_of(array.dtype)), generate

    ctpop = f"ctpop.v{integers.width}i{size}"
    real = ir.VectorType(ir.FloatType() if size == 32 else ir.DoubleType(), floats.width)
    count_bits = unary(integers, lambda builder, bits: call(builder, ctpop, bits.type, bits))
    return spread, load, store, count_bits, unary(floats, lambda builder, whole: builder.sitofp(whole, real))


def _instruction(for_floats: str, for_integers: str) -> Callable:
    def emit(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        name = for_floats if isinstance(vector.element, types.Float) else for_integers
        return getattr(builder, name)(left, right)

    return emit


for _function, _names in {
    operator.add: ("fadd", "add"),
    operator.iadd: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.isub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.truediv: ("fdiv", ""),
    operator.and_: ("", "and_"),
    operator.xor: ("", "xor"),
    operator.lshift: ("", "shl"),
    operator.rshift: ("", "lshr"),
}.items():
    binary(_function, _instruction(*_names))
