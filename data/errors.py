"""What goes wrong with a user's input, and the wording that every interface shares."""

import difflib
import importlib
import warnings
from collections.abc import Iterable, Sequence
from typing import Any


class InputError(ValueError):
    """The input can't be used as given. The message names the cause and the remedy."""


class DataWarning(UserWarning):
    """Part of the input was left out or changed."""


class MissingExtra(ModuleNotFoundError):
    """An optional dependency isn't installed. The message names the extra that has it."""


def from_extra(extra: str, module: str) -> Any:
    """Import a module that needs one of our extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        remedy = f'In a clone of bayesieve, run: pip install ".[{extra}]"'
        raise MissingExtra(f"This needs {error.name}, from the extra {extra!r}. {remedy}") from None


def listing(items: Sequence[object], limit: int = 6) -> str:
    """Quote the first few items and count the rest."""
    shown = ", ".join(repr(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def warn_of_unseen(column: object, labels: Sequence[object]) -> None:
    """Say that new rows hold these labels, if there are any, and the training rows didn't."""
    if labels:
        message = f"{column!r} holds {listing(labels)}, not seen in training and so treated as missing."
        warnings.warn(message, DataWarning, stacklevel=3)


def unknown_name(name: object, known: Iterable[object], kind: str = "column") -> InputError:
    """The error for a name that isn't among the known ones, which offers the nearest."""
    known = list(known)
    spellings = {str(item).casefold(): item for item in known}
    nearest = difflib.get_close_matches(str(name).casefold(), spellings, n=1)
    if nearest:
        return InputError(f"There is no {kind} {name!r}. Did you mean {spellings[nearest[0]]!r}?")
    choices = f" The choices are {listing(known, 10)}." if known else ""
    return InputError(f"There is no {kind} {name!r}.{choices}")
