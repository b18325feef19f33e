"""The ways that we compile a function."""

import functools
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import typeof_impl

from bayesieve.kernels.runtime.internals import FOR_KERNELS_ONLY, LEAN, cache_on_disk
from bayesieve.kernels.runtime.reference import Reference
from bayesieve.kernels.runtime.stamp import source_stamp

# No fastmath: fresh and cached copies of a kernel would round differently, and one seed give two results.
_OPTIONS = {"nogil": True, "error_model": "numpy", **LEAN}

# Plain types. numba would compile a kernel anew for each literal, and for each other integer type.
as_int: Callable[[Any], Any] = np.int64
as_bool: Callable[[Any], Any] = np.bool_


@functools.cache
def _warn_of_no_cache() -> None:
    message = "No folder for compiled code is writable, so every run compiles anew. Set NUMBA_CACHE_DIR."
    warnings.warn(message, stacklevel=1)


def kernel[F: Callable](function: F) -> F:
    """Compile a function that neither creates nor returns an array.

    Without reference counts, passing a NamedTuple of arrays to a small function costs nothing.
    Assigning one array to a slice of another counts as creating one: write the loop.
    The cache is beside the source, or in the user's cache folder if the install is read-only.
    """
    dispatcher = numba.njit(**_OPTIONS)(function)
    if Path(function.__code__.co_filename).is_file():  # code typed at a prompt has no file to cache beside
        stamp = source_stamp(sys.modules[__name__]) + source_stamp(sys.modules[function.__module__])
        stamp += f"{numba.__version__} {np.__version__}".encode()
        try:
            cache_on_disk(dispatcher, stamp)
        except RuntimeError:
            _warn_of_no_cache()
    return dispatcher


def by_address[T: type](named_tuple: T) -> T:
    """Let kernels pass a large NamedTuple as a pointer. They read its fields by name, and can't make one."""

    @typeof_impl.register(named_tuple)
    def type_of(value: Any, context: Any) -> Reference | None:
        fields = {name: typeof_impl(field, context) for name, field in value._asdict().items()}
        return None if None in fields.values() else Reference(named_tuple.__name__, fields)

    return named_tuple


def inner_kernel[F: Callable](function: F) -> F:
    """A `kernel` for other kernels alone to call. It is optimised and cached as part of them."""
    return numba.njit(**_OPTIONS, **FOR_KERNELS_ONLY)(function)


def source_inlined_kernel[F: Callable](function: F) -> F:
    """An `inner_kernel` whose source is pasted into its callers. Only so can one return a view."""
    return numba.njit(**_OPTIONS, **FOR_KERNELS_ONLY, inline="always")(function)


def inlined_kernel[F: Callable](function: F) -> F:
    """An `inner_kernel` that is copied into each caller, where constant arguments unroll its loops."""
    return numba.njit(**_OPTIONS, **FOR_KERNELS_ONLY, forceinline=True)(function)
