"""Which few of these variables drive this outcome, by what rule, and how surely.

The public names are listed in ``__init__.pyi`` and load on first use, so that the command line can
answer before PyMC is imported.
"""

import importlib
import sys
from typing import Any

import lazy_loader

__version__ = "0.1.0"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    value = _load(name)
    return value
