"""The ways that we compile a function, and the cache that keeps the result."""

import functools
import hashlib
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.dispatcher import Dispatcher

# No fastmath: fresh and cached copies of a kernel would round differently, and one seed give two results.
_OPTIONS = {"nogil": True, "error_model": "numpy"}
_INNER = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# A plain int64. numba would compile a kernel anew for each literal, and for each other integer type.
as_int: Callable[[Any], Any] = np.int64


@functools.cache
def _source_stamp(module_name: str) -> str:
    """Hash a module's source and that of every module whose code is compiled into its kernels."""
    module = sys.modules[module_name]
    callees = {value.__module__ for value in vars(module).values() if _is_compiled_in(value)}
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
    for callee in sorted(callees - {module_name}):
        digest.update(_source_stamp(callee).encode())
    return digest.hexdigest()


def _is_compiled_in(value: Any) -> bool:
    """Kernels, all of this layer's functions, and the NamedTuples whose fields kernels find by position."""
    home = getattr(value, "__module__", None) or ""
    is_record = isinstance(value, type) and issubclass(value, tuple) and home.startswith("bayesieve.")
    return is_record or isinstance(value, Dispatcher) or home.startswith("bayesieve.kernels.")


class _SharedFiles(IndexDataCacheFile):
    """Safe for workers that compile at once, on different processors, into one folder.

    numba numbers its files, so two workers could take one number for different machine code.
    """

    def save(self, key: Any, data: Any) -> None:
        name = self._data_name(int(hashlib.sha256(repr(key).encode()).hexdigest()[:12], 16))
        self._save_data(name, data)
        self._save_index(self._load_index() | {key: name})


class _CalleeAwareCache(FunctionCache):
    """numba's own cache misses a change to a kernel that is called from another file."""

    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        stamp = _source_stamp(function.__module__)
        self._cache_file = _SharedFiles(self._cache_path, self._impl.filename_base, stamp)


def _compile(function: Callable, **options: Any) -> Any:
    """The cache is beside the source, or in the user's cache folder if the install is read-only."""
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    if Path(function.__code__.co_filename).is_file():  # code typed at a prompt has no file to cache beside
        try:
            dispatcher._cache = _CalleeAwareCache(function)
        except RuntimeError:
            _warn_of_no_cache()
    return dispatcher


@functools.cache
def _warn_of_no_cache() -> None:
    message = "No folder for compiled code is writable, so every run compiles anew. Set NUMBA_CACHE_DIR."
    warnings.warn(message, stacklevel=1)


def kernel[F: Callable](function: F) -> F:
    """Compile a function that neither creates nor returns an array.

    Without reference counts, passing a NamedTuple of arrays to a small function costs nothing.
    Assigning one array to a slice of another counts as creating one: write the loop.
    """
    return _compile(function, _nrt=False)


def inner_kernel[F: Callable](function: F) -> F:
    """A `kernel` for other kernels alone to call. Without a Python wrapper it compiles faster."""
    return numba.njit(**_OPTIONS, **_INNER)(function)


def source_inlined_kernel[F: Callable](function: F) -> F:
    """An `inner_kernel` that is compiled only as part of its callers.

    numba optimises a function together with all that it calls, so each layer above large kernels is slow.
    """
    return numba.njit(**_OPTIONS, **_INNER, inline="always")(function)


def inlined_kernel[F: Callable](function: F) -> F:
    """An `inner_kernel` that is copied into each caller, where constant arguments unroll its loops."""
    return numba.njit(**_OPTIONS, **_INNER, forceinline=True)(function)
