"""All that leans on numba beyond its documented interface, which is why `pyproject.toml` caps the version.

That is its cache, its ways to compile less, and its calling convention. The tests of this folder fail when
one of them changes.
"""

import contextlib
import hashlib
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.caching import Cache, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.serialize import dumps
from numba.extending import intrinsic

LEAN = {"_nrt": False, "no_cfunc_wrapper": True}  # no reference counts, and no entry from C


class _ForCallers(JITCodeLibrary):
    """Code that is only linked into its callers, and optimised there.

    numba would optimise each function with all that it calls, and make machine code that never runs.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _InnerCompiler(Compiler):
    def compile_extra(self, function: Callable) -> Any:
        self.state.library = _ForCallers(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        # numba knows a function by its entry from Python, which must be a built-in. This one raises KeyError.
        refusal = f"{{{function.__name__} is for kernels to call}}".format
        compiled = super().compile_extra(function)._replace(entry_point=refusal)
        self.state.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])
        return compiled


FOR_KERNELS_ONLY = {"no_cpython_wrapper": True, "pipeline_class": _InnerCompiler}


def cache_on_disk(dispatcher: Any, stamp: bytes) -> None:
    """Keep a kernel's machine code while the stamp is the same. RuntimeError if there is no folder."""
    cache = FunctionCache(dispatcher.py_func)
    cache._cache_file = _CheckedFiles(Path(cache.cache_path) / cache._impl.filename_base, stamp)
    dispatcher._cache = cache


class _CheckedFiles:
    """One file for each signature and processor, which starts with a checksum of the stamp and the code.

    numba numbers its files in an index, so two workers could take one number for different machine code.
    """

    def __init__(self, stem: Path, stamp: bytes) -> None:
        self._stem, self._stamp = stem, stamp

    def load(self, key: Any) -> Any:
        content = self._path(key).read_bytes()
        if content[:32] != self._checksum(content[32:]):
            return None
        saved_key, code = pickle.loads(content[32:])
        return code if saved_key == key else None

    def save(self, key: Any, code: Any) -> None:
        content, partial = dumps((key, code)), Path(f"{self._stem}.{uuid.uuid4().hex}.tmp")
        try:
            partial.write_bytes(self._checksum(content) + content)
            partial.replace(self._path(key))
        finally:
            partial.unlink(missing_ok=True)

    def flush(self) -> None:
        """There is no index to empty."""

    def _path(self, key: Any) -> Path:
        name = hashlib.sha256(repr((key, field_names(key))).encode()).hexdigest()[:16]
        return Path(f"{self._stem}.{name}.nbc")

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self._stamp + content).digest()


def field_names(kind: Any) -> list:
    """The fields of all NamedTuples within a signature, whose order is compiled in."""
    if isinstance(kind, types.CPointer):
        return field_names(kind.dtype)
    if isinstance(kind, tuple | types.BaseTuple):
        return [getattr(kind, "fields", ()), *map(field_names, kind)]
    return []


def _load_or_miss(cache: Any, signature: Any, context: Any) -> Any:
    try:
        return Cache.load_overload(cache, signature, context)
    except Exception:  # unpickling a damaged file can raise anything
        with contextlib.suppress(OSError):
            cache.flush()
        return None


def _save_if_possible(cache: Any, signature: Any, code: Any) -> None:
    with contextlib.suppress(Exception):  # a full disk, or a damaged index that can't be replaced
        Cache.save_overload(cache, signature, code)


# A broken cache costs a compilation, not the fit. PyTensor caches through this class too, and has no hook.
FunctionCache.load_overload, FunctionCache.save_overload = _load_or_miss, _save_if_possible


def score_address(score: Any, data: types.Type) -> int:
    """Compile ``score(pointer, members)`` for `call_score`."""
    arguments = (types.CPointer(data), types.int64[::1])
    score.compile(arguments)
    compiled = score.overloads[arguments]
    if compiled.signature.return_type != types.float64:
        raise TypeError(f"{score.__name__} must return a float, not {compiled.signature.return_type}.")
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def size_in_bytes(dispatcher: Any, data: types.Type) -> int:
    """The room that `store_at` needs."""
    return dispatcher.targetctx.get_abi_sizeof(dispatcher.targetctx.get_value_type(data))


@intrinsic
def store_at(typing_context: Any, address: Any, value: Any) -> tuple[Any, Callable]:
    """Write a value to memory as numba holds it, so that ``pointer[0]`` reads it back."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()))

    return types.none(types.int64, value), generate


@intrinsic
def call_score(typing_context: Any, function: Any, pointer: Any, members: Any) -> tuple[Any, Callable]:
    """Call a score by address. Unlike a C callback, it passes an exception on."""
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
