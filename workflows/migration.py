"""Bring a saved fit of an earlier format up to date."""

import json

import xarray as xr

from bayesieve.models.core.record import recorded_names


def from_format_1(group: xr.Dataset) -> xr.Dataset:
    """Every outcome was of classes, and the builders' dimension had a name that xarray reserves."""
    for name in recorded_names(group):
        record = json.loads(group[f"{name}_settings"].values.item())
        if "outcome" in (fields := record["family"]["fields"]):
            fields["outcome"]["kind"] = "classes"
            fields["outcome"]["fields"]["symmetric"] = fields.pop("symmetric", True)
        group = group.assign_coords({f"{name}_settings": [json.dumps(record)]})
    is_free = "variable" in group.dims and "predictor" not in group.dims
    return group.rename(variable="predictor") if is_free else group
