"""The ways that we compile a function."""

import functools
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from bayesieve.kernels.runtime.internals import NO_REFERENCE_COUNTS, NO_WRAPPERS, cache_on_disk
from bayesieve.kernels.runtime.stamp import source_stamp

# No fastmath: fresh and cached copies of a kernel would round differently, and one seed give two results.
_OPTIONS = {"nogil": True, "error_model": "numpy", **NO_REFERENCE_COUNTS}

# A plain int64. numba would compile a kernel anew for each literal, and for each other integer type.
as_int: Callable[[Any], Any] = np.int64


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


def inner_kernel[F: Callable](function: F) -> F:
    """A `kernel` for other kernels alone to call. Without a Python wrapper it compiles faster."""
    return numba.njit(**_OPTIONS, **NO_WRAPPERS)(function)


def source_inlined_kernel[F: Callable](function: F) -> F:
    """An `inner_kernel` that is compiled only as part of its callers.

    numba optimises a function together with all that it calls, so each layer above large kernels is slow.
    """
    return numba.njit(**_OPTIONS, **NO_WRAPPERS, inline="always")(function)


def inlined_kernel[F: Callable](function: F) -> F:
    """An `inner_kernel` that is copied into each caller, where constant arguments unroll its loops."""
    return numba.njit(**_OPTIONS, **NO_WRAPPERS, forceinline=True)(function)
