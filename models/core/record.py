"""Write a likelihood into a model as data, so that it reaches every trace, and read it back."""

import dataclasses
import json
import typing
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.sparse import csc_array

from bayesieve.data.errors import InputError
from bayesieve.models.core.family import Family
from bayesieve.models.core.row_fields import RowLayout
from bayesieve.models.outcomes.outcome import Outcome
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.models.priors.subset_prior import SubsetPrior

_SUFFIX = "_record"
_PRIORS: dict[str, Any] = {prior.__name__: prior for prior in (SubsetPrior, GraphPrior)}


class Record(NamedTuple):
    """What a trace knows of one likelihood."""

    family: Family
    indicators: str  # the name of their variable
    random: dict[str, str]  # for each of the family's fields that differs by draw, the name of its variable
    observed_may_change: bool  # it was given as pm.Data, so `observed_data` may hold other rows by now
    prior: Any = None  # the arrays of the indicators' own prior, if we know it and nothing in it is random
    layouts: Mapping[str, RowLayout] = {}  # for the fields whose variable holds less than a value a row
    axes: Mapping[str, list[str]] = {}  # the labels along the dimensions of all its variables


def add_data(name: str, values: NDArray, dims: Any = None) -> TensorVariable:
    """Like ``pm.Data``, but it keeps NaN and narrow dtypes, and makes no copy."""
    model = pm.modelcontext(None)
    shared = pytensor.shared(values, model.name_for(name), borrow=True)
    model.register_data_var(shared, dims=dims)
    return shared


def axes_of(names: Iterable[str], dims: Any) -> dict[str, list[str]]:
    """The labels along these dimensions and those of these variables, in the model in context."""
    model, own = pm.modelcontext(None), [dims] if isinstance(dims, str) else list(dims or ())
    used = own + [dim for name in names for dim in model.named_vars_to_dims.get(name) or ()]
    return {dim: as_text(model.coords[dim]) for dim in used if model.coords.get(dim) is not None}


def as_text(labels: Any) -> list[str]:
    """Labels in a form that is the same for a model's coordinates and a trace's."""
    return pd.Index(labels, tupleize_cols=False).astype(str).tolist()


def write_record(name: str, record: Record) -> list[TensorVariable]:
    """Add a record to the model in context: arrays as data, which are returned, and the rest as JSON."""
    model = pm.modelcontext(None)
    before = len(model.data_vars)
    stored = {
        "kind": record.family.kind,
        "family": _encode(record.family, f"{name}_training"),
        "prior": _encode(record.prior, f"{name}_prior"),
        "layouts": {
            key: _encode(each, f"{name}_training_{key}_layout") for key, each in record.layouts.items()
        },
    }
    text = json.dumps(record._asdict() | stored, default=_plain)
    dimension = f"{model.name_for(name)}_settings"
    model.add_coord(dimension, [text])
    add_data(name + _SUFFIX, np.zeros(1, np.int8), dims=(dimension,))
    return list(model.data_vars)[before:]


def record_parts(model: pm.Model, name: str) -> set[str]:
    """The names of the data and the dimension that `write_record` added to a model."""
    prefixes = (f"{name}_training_", f"{name}_prior_")
    arrays = {data.name for data in model.data_vars if data.name.startswith(prefixes)}
    return arrays | {name + _SUFFIX, f"{name}_settings"}


def recorded_names(constant_data: xr.Dataset) -> list[str]:
    """The names of our likelihoods in a trace."""
    names = [
        str(name).removesuffix(_SUFFIX) for name in constant_data.data_vars if str(name).endswith(_SUFFIX)
    ]
    return [name for name in names if f"{name}_settings" in constant_data.coords]


def read_record(constant_data: xr.Dataset, name: str) -> Record:
    """Read back what `write_record` added."""
    stored = json.loads(constant_data[f"{name}_settings"].values.item())
    cls = _known(Family.kinds, stored.pop("kind"), "a likelihood")
    family = _decode(stored.pop("family"), cls, constant_data)
    layouts = {
        key: _decode(each, RowLayout, constant_data) for key, each in stored.pop("layouts", {}).items()
    }
    return Record(family, prior=_decode(stored.pop("prior"), None, constant_data), layouts=layouts, **stored)


def _known(kinds: Mapping[str, type], kind: str, what: str) -> type:
    if kind not in kinds:
        raise InputError(f"The fit has {what} of kind {kind!r}. Import the code that defines it first.")
    return kinds[kind]


def _plain(value: np.generic) -> Any:
    return value.item()


def _encode(value: Any, name: str) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": add_data(name, value).name}
    if isinstance(value, csc_array):
        arrays = {"data": value.data, "indices": value.indices, "indptr": value.indptr}
        return {"sparse": [_encode(x, f"{name}_{key}") for key, x in arrays.items()], "shape": value.shape}
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        fields = {field: _encode(getattr(value, field), f"{name}_{field}") for field in names}
        return {"fields": fields} | ({"kind": value.kind} if isinstance(value, Outcome) else {})
    if type(value).__name__ in _PRIORS:
        parts = {field: _encode(part, f"{name}_{field}") for field, part in value._asdict().items()}
        return {"prior": type(value).__name__, "parts": parts}
    if isinstance(value, Mapping):
        return {"pairs": list(value.items())}  # JSON would turn integer keys into text
    return value


def _decode(value: Any, annotation: Any, constant_data: xr.Dataset) -> Any:
    match value:
        case {"array": name}:
            return constant_data[name].values
        case {"sparse": parts, "shape": shape}:
            return csc_array(tuple(_decode(part, None, constant_data) for part in parts), tuple(shape))
        case {"prior": kind, "parts": parts}:
            return _PRIORS[kind](**{key: _decode(part, None, constant_data) for key, part in parts.items()})
        case {"pairs": pairs}:
            return dict(pairs)
        case {"fields": fields}:
            cls: Any = next(filter(dataclasses.is_dataclass, (annotation, *typing.get_args(annotation))))
            cls = _known(Outcome.kinds, value["kind"], "an outcome") if "kind" in value else cls
            annotations = typing.get_type_hints(cls)
            return cls(
                **{key: _decode(item, annotations[key], constant_data) for key, item in fields.items()}
            )
    return value
