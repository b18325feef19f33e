"""An outcome of classes, and what tells classes from measurements and ids."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, listing
from bayesieve.data.numbers import sorted_codes

MAX_DISCRETE = 5  # A numeric column with more distinct values is continuous.
MAX_LEVELS = 64
MAX_NUMBERED_CLASSES = 20


class ClassCodes(NamedTuple):
    """Each row's class, as a place in the sorted list `classes`."""

    codes: np.ndarray
    classes: list[Any]


def check_classes(y: Any) -> ClassCodes:
    """Check that an outcome is a set of two or more classes, and code it."""
    values = outcome_values(y)
    codes, classes = sorted_codes(values)
    if (codes < 0).any():
        raise InputError(f"The outcome is missing in row {int(codes.argmin())}.")
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise InputError(f"The outcome is infinite in row {int(np.isinf(values).argmax())}.")
    if len(classes) < 2:
        raise InputError(f"The outcome has only one class ({listing(classes)}); it needs at least two.")
    if values.dtype.kind in "iuf" and _continuous(np.array(classes), len(codes)):
        raise InputError(
            f"The outcome is continuous: {len(classes):,} values from {classes[0]:g} to {classes[-1]:g}. "
            f"Give its cut, as in `y > {np.median(values):g}`, or --target-cut on the command line."
        )
    if like_ids(len(classes), len(codes)):
        raise InputError(
            f"The outcome has {len(classes):,} classes in {len(codes):,} rows ({listing(classes, 3)}), "
            f"like an id. Choose another outcome, or group its labels (at most {MAX_LEVELS})."
        )
    return ClassCodes(codes, classes)


def outcome_values(y: Any) -> np.ndarray:
    if np.ma.isMaskedArray(y):
        y = pd.DataFrame(y)
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise InputError(f"The outcome must be one column, but its shape is {values.shape}.")
    values = values.ravel()
    if values.dtype == object:
        inferred = pd.Series(values, dtype=object).infer_objects()
        return inferred.to_numpy() if inferred.dtype.kind in "biuf" else values
    return values


def _continuous(distinct: np.ndarray, n_rows: int) -> bool:
    return len(distinct) > MAX_DISCRETE and not may_number_classes(distinct, n_rows)


def may_number_classes(distinct: np.ndarray, n_rows: int) -> bool:
    """Whole numbers that each recur may be class numbers even when there are many."""
    return len(distinct) <= min(MAX_NUMBERED_CLASSES, n_rows / 3) and bool((distinct % 1 == 0).all())


def like_ids(n_labels: int, n_rows: int) -> bool:
    """Whether there are too many labels for them to be groups."""
    return n_labels > MAX_LEVELS or n_labels > max(MAX_DISCRETE, 0.9 * n_rows)
