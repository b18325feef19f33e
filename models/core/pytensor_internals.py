"""All that we need of PyTensor and it doesn't publish. `tests/models/core/test_internals.py` guards each."""

import warnings
from typing import Any

from pytensor.compile import Function
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify


class PythonOp(Op):
    """An op whose `perform` is meant to run in Python, also in a graph that numba compiles."""


@numba_funcify.register(PythonOp)
def _in_object_mode(op: PythonOp, node: Apply, **_: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # it warns of object mode, which is what we ask for
        return generate_fallback_impl(op, node)


def numba_function(function: Function) -> Any:
    """The numba function behind a compiled graph, for kernels to call. It returns a tuple of the outputs.

    Its arguments are the graph's inputs, which must include every shared variable.
    """
    return function.vm.jit_fn
