"""A hash of all that is compiled into a module's kernels. numba's own looks at the one file alone."""

import ast
import functools
import hashlib
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numba import extending

_CONSTANTS = (int, float, complex, str, bytes, tuple, np.generic, np.dtype)


def source_stamp(module: ModuleType) -> bytes:
    """Hash a module's source, the constants that it imports, and likewise the modules whose code it calls."""
    digest, modules = hashlib.sha256(), [module]
    for each in modules:
        own, callees = _own_stamp(each)
        digest.update(own)
        modules += [callee for callee in callees if callee not in modules]
    return digest.digest()


@functools.cache
def _own_stamp(module: ModuleType) -> tuple[bytes, list[ModuleType]]:
    source = Path(str(module.__file__)).read_bytes()
    digest, callees = hashlib.sha256(source), []
    for home, value in _imports(module, source):
        if isinstance(value, np.ndarray):
            digest.update(value.tobytes())
        elif isinstance(value, _CONSTANTS):
            digest.update(repr(value).encode())
        elif isinstance(value, type):
            digest.update(repr(getattr(value, "_fields", "")).encode())  # kernels find them by position
            callees += [home] * (_is_own(home, module) and _extends_numba(home))
        elif extending.is_jitted(value):
            callees.append(sys.modules[value.__module__])
        elif isinstance(value, ModuleType):
            callees += [value] * _is_own(value, module)
        elif _is_own(home, module) and _extends_numba(home):
            callees.append(home)
    return digest.digest(), callees


def _imports(module: ModuleType, source: bytes) -> Iterator[tuple[ModuleType, Any]]:
    """Each value that a module has imported at its top level, and the module that it is taken from."""
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            yield from ((home, home) for alias in statement.names if (home := sys.modules.get(alias.name)))
        elif isinstance(statement, ast.ImportFrom):
            name = resolve_name("." * statement.level + (statement.module or ""), module.__package__)
            if source_module := sys.modules.get(name):
                for alias in statement.names:
                    yield source_module, getattr(source_module, alias.name, source_module)


def _is_own(imported: ModuleType, importer: ModuleType) -> bool:
    """Ours, or of the importer's project. Other libraries change only with their version."""
    file = getattr(imported, "__file__", None) or ""
    packages = ("bayesieve", importer.__name__.partition(".")[0])
    is_beside = Path(file).parent == Path(str(importer.__file__)).parent
    return file.endswith(".py") and (imported.__name__.partition(".")[0] in packages or is_beside)


def _extends_numba(module: ModuleType) -> bool:
    """If so, its plain functions may be compiled in too."""
    ways = (extending, extending.intrinsic, extending.overload, extending.register_jitable)
    return any(value is way for value in vars(module).values() for way in ways)
