"""A compiled score of a subset, which one compiled sampler can call whatever data it holds."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import ArrayLike, NDArray

from bayesieve.kernels.runtime.compiled import kernel


class Scorer:
    """A kernel ``score(pointer, members) -> float`` bound to its data.

    The kernel reads its data as ``pointer[0]``; ``members`` are column numbers in any order. Samplers
    call it by address, so they are compiled and cached once, and a new likelihood leaves them alone.

    Parameters
    ----------
    score
        The kernel.
    data
        A NamedTuple of arrays, integers, floats and further NamedTuples. If the kernel writes to it,
        each thread needs a scorer of its own.
    """

    def __init__(self, score: Callable, data: tuple) -> None:
        self.data = data
        self._struct = np.array(list(_as_words(data)), dtype=np.int64)
        self.addresses = (_address(score, numba.typeof(data)), self._struct.ctypes.data)

    def __call__(self, members: ArrayLike) -> float:
        return total_score(addresses([self]), np.array(members, dtype=np.int64))

    def each(self, sets: NDArray[np.int64]) -> NDArray[np.float64]:
        """Score each row of a table of subsets of one size."""
        scores = np.empty(len(sets))
        _score_rows(addresses([self]), np.ascontiguousarray(sets), scores)
        return scores


def addresses(scorers: Sequence[Scorer]) -> NDArray[np.int64]:
    """The form in which kernels take scorers. It is valid for as long as the scorers are alive."""
    return np.array([scorer.addresses for scorer in scorers], dtype=np.int64).reshape(-1, 2)


@functools.cache
def _address(score: Any, data_type: types.Type) -> int:
    arguments = (types.CPointer(data_type), types.int64[::1])
    score.compile(arguments)
    compiled = score.overloads[arguments]
    if compiled.signature.return_type != types.float64:
        raise TypeError(f"{score.__name__} must return a float, not {compiled.signature.return_type}.")
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _as_words(value: Any) -> Iterator[int]:
    """Lay a value out in 64-bit words, as numba does."""
    if isinstance(value, np.ndarray):
        yield from (0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides)
    elif isinstance(value, tuple):
        for field in value:
            yield from _as_words(field)
    elif isinstance(value, float):
        yield np.float64(value).view(np.int64).item()
    elif type(value) in (int, np.int64):
        yield int(value)
    else:
        raise TypeError(f"A scorer's data holds arrays, int64, float64 and tuples, not {type(value)}.")


@intrinsic
def _call(typing_context: Any, function: Any, pointer: Any, members: Any) -> Any:
    arguments = (types.voidptr, members)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = context.call_conv.get_function_type(types.float64, arguments)
        callee = builder.inttoptr(values[0], ir.PointerType(function_type))
        data = builder.inttoptr(values[1], context.get_value_type(types.voidptr))
        status, score = context.call_conv.call_function(
            builder, callee, types.float64, arguments, (data, values[2])
        )
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)
        return score

    return types.float64(types.int64, types.int64, members), generate


@kernel
def total_score(scorers: NDArray[np.int64], members: NDArray[np.int64]) -> float:
    """Sum the scores of one subset. ``scorers`` comes from `addresses`."""
    total = 0.0
    for term in range(len(scorers)):
        total += _call(scorers[term, 0], scorers[term, 1], members)
    return total


@kernel
def _score_rows(scorers: NDArray[np.int64], sets: NDArray[np.int64], scores: NDArray[np.float64]) -> None:
    for row in range(len(sets)):
        scores[row] = total_score(scorers, sets[row])
