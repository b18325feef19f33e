"""Save a trace as one netCDF file, and load it again."""

import json
import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.target_fits import TargetFits
from bayesieve.diagnostics.fit import require_trace
from bayesieve.workflows.migration import from_format_1

FORMAT = 2
LIBRARIES = ("bayesieve", "pymc", "pytensor", "arviz", "numba", "numpy", "xarray")
LEAST_COMPRESSED_BYTES = 4096  # a smaller array takes less room than the index of its chunks
CHUNK_BYTES = 2**21
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_JSON_ATTRS, _JSON_VALUES = "bayesieve_json_attrs", "bayesieve_json_values"


def save(trace: xr.DataTree | TargetFits, path: str | os.PathLike) -> None:
    """Write a trace to one compressed netCDF file, which `load` and ``arviz.from_netcdf`` open.

    The file holds the draws, the training data and all settings, so every answer works without the
    model. It appears whole or not at all, and replaces any file of that name. The result of
    `fit_targets` is saved too, as its tables.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(60, 8))
    >>> trace = bs.sample(bs.boolean_model(X, X[:, 0] ^ X[:, 1]), random_seed=1)
    >>> bs.save(trace, "fit.nc")  # doctest: +SKIP
    """
    if isinstance(trace, TargetFits):
        trace = trace.to_datatree()
    else:
        require_trace(trace)
    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        cause = "it is a folder" if target.is_dir() else f"there is no folder {target.parent}"
        raise InputError(f"Can't save to {path}: {cause}.")
    versions = {f"{name}_version": version(name) for name in LIBRARIES}
    stamped = trace.copy()
    stamped.attrs = versions | {"python_version": platform.python_version()} | trace.attrs
    stamped.attrs["bayesieve_format"] = FORMAT
    groups = {node.path: _storable(node.to_dataset(inherit=False)) for node in stamped.subtree}
    encoding = {name: _compression(group) for name, group in groups.items()}
    # HDF5 can't recover from a full disk, so it writes to memory.
    content = xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf", encoding=encoding)
    partial = target.with_name(f".bayesieve-{uuid4().hex[:8]}")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def load(path: str | os.PathLike) -> Any:
    """Read a file that `save` wrote, whole, into memory. Nothing in it is run as code."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise InputError(
            f"{path} is a folder, not a saved fit." if source.is_dir() else f"There is no file {path}."
        )
    with source.open("rb") as file:
        if not _SIGNATURE.startswith(file.read(len(_SIGNATURE))):
            raise InputError(f"{path} is not a fit that bs.save wrote: it is not a netCDF-4 file.")
    try:
        with xr.open_datatree(source, engine="h5netcdf", phony_dims="sort") as stored:
            _check_format(found := stored.attrs.get("bayesieve_format"), path)
            groups = {node.path: _restored(node.to_dataset(inherit=False).load()) for node in stored.subtree}
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} is cut off or damaged. Copy or save it again. ({error})") from error
    if found == 1:
        groups = {name: from_format_1(group) for name, group in groups.items()}
    tree = xr.DataTree.from_dict(groups)
    return TargetFits.from_datatree(tree) if "targets" in tree.children else tree


def _check_format(found: Any, path: str | os.PathLike) -> None:
    if not isinstance(found, int | np.integer):
        raise InputError(f"{path} is not a fit that bs.save wrote. For other traces, use arviz.from_netcdf.")
    if found > FORMAT:
        raise InputError(
            f"{path} is in format {found}, and this bayesieve reads up to {FORMAT}. Upgrade bayesieve."
        )


def _storable(group: xr.Dataset) -> xr.Dataset:
    """Write as JSON what netCDF has no type for: labels of mixed types, and such attributes as None."""
    variables = {}
    for name, variable in group.variables.items():
        values, attrs = variable.values, _storable_attrs(variable.attrs)
        if values.dtype.kind in "OU" and not all(map(_is_plain_text, labels := values.ravel().tolist())):
            attrs[_JSON_VALUES] = _as_json(labels)
            texts = [label if _is_plain_text(label) else ascii(label) for label in labels]
            values = np.array(texts, object).reshape(values.shape)
        variables[name] = xr.Variable(variable.dims, values, attrs)
    return _assembled(group, variables, _storable_attrs(group.attrs))


def _restored(group: xr.Dataset) -> xr.Dataset:
    variables = {}
    for name, variable in group.variables.items():
        values, attrs = variable.values, _restored_attrs(variable.attrs)
        if _JSON_VALUES in attrs:
            labels = (tuple(x) if isinstance(x, list) else x for x in json.loads(attrs.pop(_JSON_VALUES)))
            values = np.fromiter(labels, object).reshape(values.shape)
        variables[name] = xr.Variable(variable.dims, values, attrs)
    return _assembled(group, variables, _restored_attrs(group.attrs))


def _assembled(like: xr.Dataset, variables: dict, attrs: dict) -> xr.Dataset:
    coords = {name: variables.pop(name) for name in like.coords}
    return xr.Dataset(variables, coords, attrs)


def _storable_attrs(attrs: dict) -> dict:
    plain = {name: value for name, value in attrs.items() if _is_plain_text(value) or _is_number(value)}
    rest = {name: value for name, value in attrs.items() if name not in plain}
    return plain | ({_JSON_ATTRS: _as_json(rest)} if rest else {})


def _restored_attrs(attrs: dict) -> dict:
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in attrs.items()}
    rest = json.loads(plain.pop(_JSON_ATTRS, "{}"))
    return plain | rest


def _is_plain_text(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable()


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and np.asarray(value).dtype.kind in "iuf"


def _as_json(value: Any) -> str:
    return json.dumps(value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item))


def _compression(group: xr.Dataset) -> dict:
    return {
        name: {
            "zlib": True,
            "complevel": 1,
            "shuffle": variable.dtype.itemsize > 1,
            "chunksizes": _chunks(variable.shape, variable.dtype.itemsize),
        }
        for name, variable in group.variables.items()
        if variable.dtype.kind in "biuf" and variable.nbytes >= LEAST_COMPRESSED_BYTES
    }


def _chunks(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Runs of consecutive cells, which need no reordering."""
    room, lengths = CHUNK_BYTES // itemsize, []
    for length in reversed(shape):
        lengths.append(min(length, max(room, 1)))
        room //= length
    return tuple(reversed(lengths))
