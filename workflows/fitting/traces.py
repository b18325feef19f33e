"""Lay draws out as the DataTree that `pm.sample` would return."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import issparse

from bayesieve.models.core.symbolic import tensor_value


def as_trace(
    model: pm.Model, posterior: Mapping[str, NDArray], statistics: Mapping[str, NDArray], **attrs: Any
) -> xr.DataTree:
    """Join draws ``[chain, draw, ...]`` of a model's variables and statistics to the model's data."""
    chains, draws = next(iter(posterior.values())).shape[:2]
    coords = {name: np.array(labels) for name, labels in model.coords.items() if labels is not None}
    coords |= {"chain": np.arange(chains), "draw": np.arange(draws)}
    observed = {variable.name: tensor_value(model.rvs_to_values[variable]) for variable in model.observed_RVs}
    constant = {variable.name: tensor_value(variable) for variable in model.data_vars}
    constant = {name: values for name, values in constant.items() if not issparse(values)}

    def group(values: Mapping[str, NDArray], leading: tuple[str, ...] = ()) -> xr.Dataset:
        variables = {}
        for name, array in values.items():
            given = model.named_vars_to_dims.get(name) or [None] * (np.ndim(array) - len(leading))
            variables[name] = (
                (*leading, *(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(given))),
                array,
            )
        used = {dim for dims, _ in variables.values() for dim in dims}
        return xr.Dataset(variables, {dim: labels for dim, labels in coords.items() if dim in used})

    groups = {
        "posterior": group(posterior, ("chain", "draw")).assign_attrs(inference_library="bayesieve", **attrs),
        "sample_stats": group(statistics, ("chain", "draw")),
        "observed_data": group(observed),
        "constant_data": group(constant),
    }
    return xr.DataTree(children={name: xr.DataTree(data) for name, data in groups.items() if data})


def set_constant(trace: xr.DataTree, indicators: str, name: str, values: NDArray) -> None:
    """Store one number for each indicator as the constant data ``<indicators>_<name>``."""
    key, shape = f"{indicators}_{name}", trace["posterior"][indicators].shape[2:]
    data = trace["constant_data"].to_dataset() if "constant_data" in trace.children else xr.Dataset()
    variable = ([f"{key}_dim_{axis}" for axis in range(len(shape))], values.reshape(shape))
    trace["constant_data"] = xr.DataTree(data.drop_vars(key, errors="ignore").assign({key: variable}))
