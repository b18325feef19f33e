"""Which few of these variables drive this outcome, by what rule, and how surely.

The public names are listed in ``__init__.pyi`` and load on first use, so that the command line can
answer before PyMC is imported.
"""

import importlib
import sys
from typing import Any

import lazy_loader

from bayesieve.kernels.runtime.folders import ensure_pytensor_folder

__version__ = "0.2.0"

ensure_pytensor_folder()
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_MODULES = {"papers": "bayesieve.models.papers", "simulate": "bayesieve.data.simulate"}


def _register_steps() -> None:
    """Any model of ours needs PyMC, so the steps can wait until it is imported."""
    if "pymc" in sys.modules:
        importlib.import_module("bayesieve.samplers.pymc.steps")


def __getattr__(name: str) -> Any:
    value = importlib.import_module(_MODULES[name]) if name in _MODULES else _load(name)
    _register_steps()
    return value


_register_steps()
