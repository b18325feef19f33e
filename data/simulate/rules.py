"""Tables whose outcome is a noisy formula of a few columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, unknown_name
from bayesieve.data.numbers import check_size
from bayesieve.formulas.parser import Parsed, parse

PUBLISHED = {"M1": "A & ~(B ^ C)", "M2": "(A & ~B) ^ C", "M3": "(A & B) ^ (C & D)"}  # Mukherjee et al. (2009)


class Simulated(NamedTuple):
    """A table, its outcome, and the names of the columns that drive it."""

    X: pd.DataFrame
    y: pd.Series
    inputs: list[str]


def boolean(
    formula: str,
    rows: int = 200,
    variables: int = 100,
    noise: float = 0.1,
    *,
    levels: int | Sequence = 2,
    random_seed: Any = None,
) -> Simulated:
    """Simulate independent columns, and an outcome that is a formula of some of them.

    Parameters
    ----------
    formula
        "M1", "M2" or "M3" of Mukherjee et al. (2009), or a formula as `rules` prints them. Its inputs
        stand at random places among columns named ``x1``, ``x2``, ....
    rows, variables
        The table's shape.
    noise
        The probability that a row's outcome is flipped.
    levels
        The values that every column takes with equal probability, or their number.
    random_seed
        A seed or a Generator.

    Returns
    -------
    X, y, inputs

    Examples
    --------
    >>> X, y, inputs = bs.simulate.boolean("(SNP1 == 2) | (SNP2 == 0)", levels=3, random_seed=1)
    >>> inputs
    ['SNP1', 'SNP2']
    """
    formula = PUBLISHED.get(formula, formula)
    inputs = _parsed(formula).names
    values = np.arange(levels, dtype=np.int8) if isinstance(levels, int | np.integer) else np.asarray(levels)
    if not 0 <= noise <= 1:
        raise InputError(f"noise is a probability, so it can't be {noise}.")
    if rows < 1 or len(values) < 2 or variables < len(inputs):
        raise InputError(f"This formula needs at least 1 row, 2 levels and {len(inputs)} variables.")
    check_size(rows, variables)
    rng = np.random.default_rng(random_seed)
    others = [name for number in range(1, variables + 1) if (name := f"x{number}") not in inputs]
    names = others[: variables - len(inputs)]
    for name in inputs:
        names.insert(rng.integers(len(names) + 1), name)
    X = pd.DataFrame(values[rng.integers(len(values), size=(rows, variables), dtype=np.uint8)], columns=names)
    y = holds(formula, X) ^ (rng.random(rows) < noise)
    return Simulated(X, pd.Series(y.astype(np.int8), name="y"), inputs)


def parity(
    order: int = 3, rows: int = 200, variables: int = 100, noise: float = 0.1, *, random_seed: Any = None
) -> Simulated:
    """Simulate the XOR of ``order`` columns named A, B, .... See `boolean`."""
    if not 1 <= order <= 26:
        raise InputError(f"order must be between 1 and 26, not {order}.")
    formula = " ^ ".join(chr(ord("A") + position) for position in range(order))
    return boolean(formula, rows, variables, noise, random_seed=random_seed)


def holds(formula: str, X: pd.DataFrame) -> np.ndarray:
    """Evaluate a formula, as `rules` prints them, in each row of a table without missing cells."""
    parsed, known = _parsed(formula), {str(name): name for name in X.columns}
    for name in parsed.names:
        if name not in known:
            raise unknown_name(name, known)
        if X[known[name]].isna().any():
            raise InputError(f"Column {name!r} has missing cells, where the formula has no value.")
    try:
        return parsed.holds({name: X[known[name]].to_numpy() for name in parsed.names}, len(X))
    except (ValueError, TypeError):
        raise _unreadable(formula) from None


def _parsed(formula: str) -> Parsed:
    try:
        return parse(formula)
    except ValueError:
        raise _unreadable(formula) from None


def _unreadable(formula: str) -> InputError:
    return InputError(
        f"Can't read the formula {formula!r}. Use & | ^ ~, put comparisons in brackets and awkward names "
        "in backticks, as in (SNP1 == 3) | ~`HLA-A`."
    )
