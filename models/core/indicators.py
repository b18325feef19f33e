"""The shape and labels of indicators, and picking them by name."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError, unknown_name
from bayesieve.data.numbers import plain_labels
from bayesieve.models.core.symbolic import plain, shape_of


def pick(indicators: TensorVariable, names: Any) -> TensorVariable:
    """Pick indicators by name, for use in a `pm.Potential` or `pm.Deterministic`.

    Parameters
    ----------
    indicators
        A variable of the model in context, whose dimensions have coordinates.
    names
        One name or a list of them. For edges, one ``(source, target)`` tuple or a list of them.

    Returns
    -------
    TensorVariable
        Zeros and ones, as int64 so that sums and products can't overflow.

    Examples
    --------
    >>> with pm.Model(coords={"predictor": ["SHC", "FAK", "IRS1"]}):
    ...     gamma = bs.Subset("gamma", dims="predictor")
    ...     both = pm.Potential("pair", 1.5 * bs.pick(gamma, ["SHC", "FAK"]).prod())
    """
    single = isinstance(names, tuple) if indicators.ndim > 1 else np.ndim(names) == 0 and _is_name(names)
    wanted, index = [names] if single else list(names), []
    for axis, length in enumerate(shape_of(indicators)):
        along = [name[axis] for name in wanted] if indicators.ndim > 1 else wanted
        index.append(positions(along, indicator_labels(indicators, axis) or list(range(length))))
    picked = plain(indicators)[tuple(index)].astype("int64")
    return picked[0] if single else picked


def positions(names: Iterable, labels: list) -> NDArray[np.int64]:
    """Where names stand among the labels. An unknown name is an error."""
    places = {label: place for place, label in enumerate(labels)}
    wanted = plain_labels([names] if _is_name(names) else list(names))
    for name in wanted:
        if name not in places:
            raise unknown_name(name, labels, "variable")
    return np.array([places[name] for name in wanted], dtype=np.int64)


def by_name(values: Any, labels: list, default: float) -> NDArray[np.float64]:
    """One number for each label, from a mapping or Series by name, or from a sequence in order."""
    if isinstance(values, Mapping | pd.Series):
        numbers = np.full(len(labels), default)
        numbers[positions(values.keys(), labels)] = [value for _, value in values.items()]
        return numbers
    numbers = np.asarray(values, dtype=np.float64)
    if numbers.shape != (len(labels),):
        raise InputError(
            f"Expected one number for each of {len(labels)} variables, not shape {numbers.shape}."
        )
    return numbers


def axis_labels(dims: Any, shape: Any) -> list:
    """The labels of the last axis of a new variable, from its dimension's coordinates or else its length."""
    if dims is not None:
        model, dimension = pm.modelcontext(None), dims if isinstance(dims, str) else dims[-1]
        if model.coords.get(dimension) is not None:
            return plain_labels(model.coords[dimension])
        if dimension in model.dim_lengths:
            shape = model.dim_lengths[dimension].eval(mode="FAST_COMPILE")
    if shape is None:
        raise InputError("Give `dims`, naming a dimension in the model's coords, or `shape`.")
    return list(range(int(np.ravel(shape)[-1])))


def indicator_labels(indicators: TensorVariable, axis: int = -1) -> list | None:
    """The coordinates of one axis of a variable of the model in context, if it has any."""
    model = pm.modelcontext(None)
    dims = model.named_vars_to_dims.get(indicators.name)
    labels = model.coords.get(dims[axis]) if dims else None
    return None if labels is None else plain_labels(labels)


def _is_name(value: Any) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable)
