"""A compiled score of a subset, which one compiled sampler can call whatever data it holds."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numpy.typing import ArrayLike, NDArray

from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.kernels.runtime.internals import call_score, score_address, size_in_bytes, store_at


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
        address, size = _compiled(score, numba.typeof(data))
        self._memory = np.empty(-(-size // 8), np.int64)
        self.addresses = (address, self._memory.ctypes.data)
        _store(self.addresses[1], data)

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
def _compiled(score: Any, data: types.Type) -> tuple[int, int]:
    _require_plain(data)
    return score_address(score, data), size_in_bytes(score, data)


def _require_plain(kind: types.Type) -> None:
    if isinstance(kind, types.BaseTuple):
        for field in kind:
            _require_plain(field)
    elif not isinstance(kind, types.Array | types.Number):
        raise TypeError(f"A scorer's data holds arrays, integers, floats and tuples, not {kind}.")


@kernel
def _store(address: int, data: tuple) -> None:
    store_at(address, data)


@kernel
def total_score(scorers: NDArray[np.int64], members: NDArray[np.int64]) -> float:
    """Sum the scores of one subset. ``scorers`` comes from `addresses`."""
    total = 0.0
    for term in range(len(scorers)):
        total += call_score(scorers[term, 0], scorers[term, 1], members)
    return total


@kernel
def _score_rows(scorers: NDArray[np.int64], sets: NDArray[np.int64], scores: NDArray[np.float64]) -> None:
    for row in range(len(sets)):
        scores[row] = total_score(scorers, sets[row])
