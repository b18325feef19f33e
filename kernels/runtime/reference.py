"""A numba type for a NamedTuple that kernels hand on as one pointer.

numba passes a tuple of arrays word by word. A sampler's state has thousands, and LLVM then takes a minute.
"""

import hashlib
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr_generic, models, register_model, unbox

from bayesieve.kernels.runtime.internals import field_names


class Reference(types.Type):
    """The address of a NamedTuple's fields, which lie on the stack of the call from Python."""

    def __init__(self, title: str, fields: dict[str, types.Type]) -> None:
        self.fields = fields
        # A digest, because the name is part of the symbol of each function that takes one.
        layout = repr((fields, field_names(tuple(fields.values()))))
        super().__init__(f"{title}_{hashlib.sha256(layout.encode()).hexdigest()[:16]}")


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        fields = [manager.lookup(field).get_value_type() for field in reference.fields.values()]
        super().__init__(manager, reference, ir.LiteralStructType(fields).as_pointer())


@unbox(Reference)
def _from_python(reference: Reference, value: Any, conversion: Any) -> NativeValue:
    context, builder, failed = conversion.context, conversion.builder, cgutils.false_bit
    memory = cgutils.alloca_once(builder, context.get_value_type(reference).pointee)
    natives = []
    for place, field in enumerate(reference.fields.values()):
        natives.append(native := conversion.unbox(field, conversion.pyapi.tuple_getitem(value, place)))
        builder.store(native.value, cgutils.gep_inbounds(builder, memory, 0, place))
        failed = builder.or_(failed, native.is_error)

    def release() -> None:
        for field, native in zip(reference.fields.values(), natives, strict=True):
            if native.cleanup:
                native.cleanup()
            if context.enable_nrt:  # not in our kernels, but in a plain numba function
                context.nrt.decref(builder, field, native.value)

    return NativeValue(memory, failed, release)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> types.Type | None:
        return reference.fields.get(name)


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, reference: Reference, memory: Any, name: str) -> Any:
    pointer = cgutils.gep_inbounds(builder, memory, 0, list(reference.fields).index(name))
    return impl_ret_borrowed(context, builder, reference.fields[name], _load_constant(builder, pointer))


def _load_constant(builder: Any, pointer: Any) -> Any:
    """Word by word, each marked as never changing. Else no loop that writes to an array is vectorised."""
    kind = pointer.type.pointee
    if not isinstance(kind, ir.Aggregate):
        word = builder.load(pointer)
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word
    value = kind(ir.Undefined)
    for place in range(len(kind.elements)):
        part = _load_constant(builder, cgutils.gep_inbounds(builder, pointer, 0, place))
        value = builder.insert_value(value, part, place)
    return value
