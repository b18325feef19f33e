"""The coefficient of determination of Zhou et al. (2004), by leave-one-out."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesieve.data.discretize import fit_levels
from bayesieve.data.errors import InputError, unknown_name
from bayesieve.data.inputs import Columns, check_rows
from bayesieve.kernels.counts.packed import MISSING, Packed, pack
from bayesieve.kernels.screens.full_logic import left_out_predictions, search_all
from bayesieve.kernels.screens.screen import MOST_MASK_WORDS
from bayesieve.kernels.screens.sweep import cost_of_sweep, most_cells
from bayesieve.kernels.screens.tiles import lay_out
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.outcomes.ordered import is_ordered
from bayesieve.workflows.validation.probit_refit import left_out_classes

MOST_OPERATIONS = 1e12  # about an hour of one core

# Beside "logic": each gives every row's class as predicted from the other rows.
PREDICTORS: dict[str, Callable[[Columns, Classes, np.random.Generator], NDArray[np.int64]]] = {
    "probit": partial(left_out_classes, learns_c=True),
    "zhou2004": partial(left_out_classes, c=10.0, intercept=False, symmetric=False),
}


def cod(
    X: Any,
    y: Any,
    variables: Any = None,
    *,
    size: int | None = None,
    most: int = 10,
    predictor: str = "logic",
    ordered: bool | None = None,
    cut: Any = "default",
    random_seed: Any = None,
) -> pd.DataFrame:
    """Measure how well sets of variables predict ``y``, as the share of a constant's error that they remove.

    This is equation 18 in Zhou et al. (2004). The set's error is by leave-one-out, and can exceed the best
    constant's. The best of many sets is flattered by the search: this ranks sets, and doesn't validate one.

    Parameters
    ----------
    X, y
        A table with a row for each sample, and each sample's class.
    variables
        One set to measure.
    size
        Search all sets of this size, and rank ``variables`` among them.
    most
        How many of the best sets to list.
    predictor
        "logic" predicts the best class for each state of the set. "probit" fits a multinomial probit
        regression with our defaults, and "zhou2004" one as published; both are for ``variables`` only.
    ordered
        True takes the squared difference of the classes as the error, and False the error rate. By default
        numbers and ordered Categoricals are ordered.
    cut
        How the logic predictor cuts continuous columns; see `NoisyBoolean`.
    random_seed
        For a predictor that samples.

    Returns
    -------
    DataFrame
        ``variables``, ``cod``, ``error`` and ``accuracy``, with the given set in the first row. A search adds
        ``rank``, which is one more than the number of sets with a smaller error, and ``given``.

    Examples
    --------
    >>> X, y, inputs = bs.simulate.parity(3, rows=60, variables=20, noise=0, random_seed=1)
    >>> given = bs.cod(X, y, inputs, size=3).iloc[0]
    >>> print(given["cod"], given["rank"])
    1.0 1
    """
    if predictor not in ("logic", *PREDICTORS):
        raise unknown_name(predictor, ["logic", *PREDICTORS], "predictor")
    if variables is None and size is None:
        raise InputError("Give the `variables` to measure, the `size` of the sets to search, or both.")
    if size is not None and (predictor != "logic" or size < 1 or most < 1):
        raise InputError("A search needs the logic predictor, and a size and `most` of at least 1.")
    columns, labels, _ = check_rows(X, y)
    outcome = Classes.of(labels)
    loss, unit = _loss(outcome.classes, y, ordered)
    names = [] if variables is None else [variables] if np.isscalar(variables) else variables
    sets = [] if variables is None else [np.unique(columns.positions(names))]
    if predictor == "logic":
        levels = fit_levels(columns.values, cut, columns.categorical)
        packed = pack(levels.encode(columns.values), levels.counts)
        predict: Callable = partial(_predict_by_logic, packed, outcome.codes, loss)
    else:
        rng = np.random.default_rng(random_seed)
        predict = lambda members: PREDICTORS[predictor](columns.select(members), outcome, rng)  # noqa: E731
    if size is None:
        return _measure(sets, predict, columns.names, outcome.codes, loss * unit)
    bar = loss[predict(sets[0]), outcome.codes].sum() * (1 - 1e-6) - 1e-3 if sets else 0.0
    best, better = _search(packed, outcome.codes, loss, size, most, bar)
    table = _measure([*sets, *best], predict, columns.names, outcome.codes, loss * unit)
    errors = table["error"].round(9).to_numpy()
    table["rank"] = 1 + np.searchsorted(np.sort(errors[len(sets) :]), errors)
    table["given"] = table.index < len(sets)
    table.loc[table["given"], "rank"] = 1 + better
    return table.drop_duplicates("variables", ignore_index=True)


def _loss(classes: list, y: Any, ordered: bool | None) -> tuple[NDArray[np.float64], float]:
    """``[predicted, actual]`` in units in which evenly spaced classes give whole numbers, and that unit."""
    numeric = all(isinstance(label, int | float) for label in classes)
    listed = is_ordered(y)
    if ordered and not (numeric or listed):
        raise InputError("Squared error needs the classes' order: give numbers, or an ordered Categorical.")
    if ordered is False or not (numeric or listed):
        return 1 - np.eye(len(classes)), 1.0
    values = np.array(classes if numeric else y.dtype.categories.get_indexer(classes), float)
    step = np.diff(np.sort(values)).min()
    return np.round(np.subtract.outer(values, values) ** 2 / step**2, 4), step**2


def _predict_by_logic(packed: Packed, outcome: NDArray, loss: NDArray, members: NDArray) -> NDArray[np.int64]:
    states = packed.codes[members].T
    cells = np.unique(states, axis=0, return_inverse=True)[1]
    return left_out_predictions(np.where((states == MISSING).any(axis=1), -1, cells), outcome, loss)


def _search(
    packed: Packed, outcome: NDArray, loss: NDArray, size: int, most: int, bar: float
) -> tuple[NDArray, int]:
    candidates = np.flatnonzero(packed.levels > 1)
    if size > len(candidates):
        raise InputError(f"There are no sets of {size}: only {len(candidates)} columns aren't constant.")
    tiles, count = lay_out(packed, candidates, outcome, len(loss)), math.comb(len(candidates), size)
    if (
        cost_of_sweep(tiles, size) > MOST_OPERATIONS
        or most_cells(tiles, size) * len(tiles.everything) > MOST_MASK_WORDS
    ):
        raise InputError(
            f"The {count:,} sets of {size} variables are too many. Use a smaller size, or bs.sample."
        )
    return search_all(tiles, outcome, loss, size, min(most, count), bar)


def _measure(sets: list, predict: Callable, names: list, outcome: NDArray, loss: NDArray) -> pd.DataFrame:
    constant, rows = loss[:, outcome].mean(axis=1).min(), []
    for members in sets:
        predicted = predict(members)
        error, named = loss[predicted, outcome].mean(), tuple(names[member] for member in members)
        rows.append((named, 1 - error / constant, error, np.mean(predicted == outcome)))
    return pd.DataFrame(rows, columns=["variables", "cod", "error", "accuracy"])
