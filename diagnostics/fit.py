"""One likelihood's view of a trace. Every answer starts here."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing, unknown_name
from bayesieve.models import kinds as _kinds  # noqa: F401  (a trace may hold any of the built-in families)
from bayesieve.models.core.family import Family
from bayesieve.models.core.record import Record, as_text, read_record, recorded_names


class State(NamedTuple):
    """A draw, or several equal ones."""

    share: float  # of the draws
    family: Family  # given the draw's random parameters and latent variables
    indicators: NDArray[np.int8]
    draws: NDArray[np.int64]  # which ones, counting through the chains in turn


class Fit:
    """The indicators of a trace, with the likelihood that they select for.

    Parameters
    ----------
    trace
        From `bs.sample`, `pm.sample` or `bs.load`.
    var_name
        The name of a likelihood, where the model has several, or that of the indicators.
    """

    def __init__(self, trace: xr.DataTree, var_name: str | None = None) -> None:
        require_trace(trace)
        self.trace, self.posterior = trace, trace["posterior"].dataset
        self.constant_data, self.statistics = (
            trace[group].dataset if group in trace.children else xr.Dataset()
            for group in ("constant_data", "sample_stats")
        )
        records = {name: read_record(self.constant_data, name) for name in recorded_names(self.constant_data)}
        self.latent_names = {
            record.random[field] for record in records.values() for field in record.family.latent
        }
        if var_name is not None:
            known = {*records, *self.posterior, *(each.indicators for each in records.values())}
            if var_name not in known and f"{var_name}_size" not in self.statistics:
                raise unknown_name(var_name, [*records, *self.posterior], "variable")
            records = {
                name: record for name, record in records.items() if var_name in (name, record.indicators)
            }
        self._records, self._arrays = records, dict[str, NDArray]()
        self.indicators_name = self._only_indicators(var_name)
        self.observed_data = (
            trace["observed_data"].dataset if "observed_data" in trace.children else xr.Dataset()
        )
        if self.indicators_name not in self.posterior:
            self.posterior = self.posterior.assign({self.indicators_name: self._held(self.indicators_name)})
        axes = {dim: labels for record in records.values() for dim, labels in self._axes(record).items()}
        self.posterior, self.observed_data = (
            _in_order(each, axes) for each in (self.posterior, self.observed_data)
        )
        self.constant_data = _in_order(self.constant_data, axes)

    def _only_indicators(self, var_name: str | None) -> str:
        sampled = [str(name) for name in self.posterior if f"{name}_size" in self.statistics]
        names = {record.indicators for record in self._records.values()} or (
            [var_name] if var_name else sampled
        )
        if not names:
            raise InputError("This trace has no bayesieve indicators or likelihood.")
        if len(names) > 1:
            raise InputError(f"Choose among {listing(list(self._records) or sampled)} with `var_name`.")
        (name,) = names
        return name

    def _held(self, name: str) -> xr.DataArray:
        """A variable that is data, as after `pm.do` or `pm.observe`, repeated for each draw."""
        for data in (self.constant_data, self.observed_data):
            if name in data:
                return data[name].expand_dims({dim: self.posterior.sizes[dim] for dim in ("chain", "draw")})
        raise InputError(f"The trace has no draws of {name!r}. Add it to `var_names` when you sample.")

    def _axes(self, record: Record) -> Mapping[str, list[str]]:
        """The record's labels. Indicators without any are numbered, and format 1 has only the family's."""
        indexes, names = self.posterior[record.indicators].indexes, as_text(record.family.names)
        axes = {}
        for dim in map(str, indexes.keys() - {"chain", "draw"}):
            is_named = "_dim_" not in dim and set(as_text(indexes[dim])) <= set(names)
            axes[dim] = names if is_named else as_text(range(len(names)))
        return axes | dict(record.axes)

    @property
    def is_network(self) -> bool:
        """Whether the indicators are edges, ``[source, target]``."""
        if self._records:
            return next(iter(self._records.values())).family.is_network
        return self.statistic("is_network") is not None

    @property
    def name(self) -> str:
        """The likelihood's name."""
        if not self._records:
            raise InputError("This answer needs a bayesieve likelihood, and the trace has none.")
        if len(self._records) > 1:
            raise InputError(f"Choose among the likelihoods {listing(list(self._records))} with `var_name`.")
        return next(iter(self._records))

    @property
    def record(self) -> Record:
        return self._records[self.name]

    @cached_property
    def family(self) -> Family:
        """The likelihood with its training data. Random parameters aren't set: see `states`."""
        family = self.record.family
        if self.record.observed_may_change or self.name not in self.observed_data:
            return family
        observed = self.observed_data[self.name].values
        return family if np.array_equal(observed, family.observed, True) else family.with_observed(observed)

    @property
    def row_fields(self) -> list[str]:
        """Those of the family's that this fit has, such as an offset, whether fixed or random."""
        family, random = self.family, self.record.random
        return [name for name in family.row_fields if name in random or getattr(family, name) is not None]

    @cached_property
    def indicators(self) -> NDArray[np.int8]:
        """[chain, draw, variable], or [chain, draw, source, target] for a network."""
        return np.ascontiguousarray(self.posterior[self.indicators_name].values, np.int8)

    @cached_property
    def names(self) -> list:
        """The labels along each axis of the indicators."""
        if self._records:
            return next(iter(self._records.values())).family.names
        variable = self.posterior[self.indicators_name]
        return variable[variable.dims[-1]].values.tolist()

    @cached_property
    def index(self) -> pd.Index:
        """A label for each indicator, in flat order: the variable, or the source and target."""
        if not self.is_network:
            return pd.Index(self.names, name="variable")
        return pd.MultiIndex.from_product([self.names, self.names], names=["source", "target"])

    def statistic(self, name: str) -> NDArray | None:
        """What the sampler recorded for each draw under ``<indicators>_<name>``, if it did."""
        key = f"{self.indicators_name}_{name}"
        return self.statistics[key].values if key in self.statistics else None

    def constant(self, name: str) -> NDArray | None:
        """The constant data stored under ``<indicators>_<name>``, if any."""
        key = f"{self.indicators_name}_{name}"
        return self.constant_data[key].values if key in self.constant_data else None

    def states(self, most: int | None = None) -> Iterator[State]:
        """Go through the posterior, most frequent state first, using at most ``most`` evenly spaced draws."""
        indicators = self.indicators.reshape(-1, *self.indicators.shape[2:])
        used = np.unique(
            np.linspace(0, len(indicators) - 1, most or len(indicators)).round().astype(np.int64)
        )
        varies = any(name in self.posterior for name in self.record.random.values())
        for draws in used[:, None] if varies else equal_draws(indicators, used):
            family = self.family.given(self.fields(draws[0]))
            yield State(len(draws) / len(used), family, indicators[draws[0]], draws)

    def fields(self, draw: int) -> dict[str, NDArray]:
        """The family's random parameters and latent variables in a draw, counting through the chains."""
        values = {field: self.values(name, draw) for field, name in self.record.random.items()}
        return values | {field: layout.spread(values[field]) for field, layout in self.record.layouts.items()}

    def all_fields(self, record: Record | None = None) -> dict[str, NDArray]:
        """All draws ``[chain, draw, ...]`` of a family's random and latent fields, as stored."""
        return {field: self._array(name) for field, name in (record or self.record).random.items()}

    def values(self, name: str, draw: int) -> NDArray:
        """A variable of the model in a draw, whether it was sampled or is data."""
        return self._array(name)[divmod(draw, self._array(name).shape[1])]

    def _array(self, name: str) -> NDArray:
        if name not in self._arrays:
            self._arrays[name] = (self.posterior[name] if name in self.posterior else self._held(name)).values
        return self._arrays[name]


def _in_order(data: xr.Dataset, axes: Mapping[str, list[str]]) -> xr.Dataset:
    """Undo any reordering or transposing of a group of a trace."""
    for dim in (dim for dim in axes if dim in data.indexes):
        found, labels = as_text(data.indexes[dim]), axes[dim]
        if found != labels and set(found) <= set(labels):
            if sorted(found) != sorted(labels) or len(set(found)) < len(found):
                raise InputError(
                    f"This trace was cut or reordered along {dim!r}. Select from the answer instead."
                )
            data = data.isel({dim: pd.Index(found).get_indexer(pd.Index(labels))})
    return data.transpose("chain", "draw", ..., missing_dims="ignore")


def require_trace(trace: object) -> None:
    """Refuse anything but a trace."""
    if not isinstance(trace, xr.DataTree) or "posterior" not in trace.children:
        raise InputError("Expected a trace with a posterior, as bs.sample and pm.sample return.")


def equal_draws(indicators: NDArray[np.int8], used: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    """Group the used draws by their indicators, the largest group first."""
    groups: dict[bytes, list[int]] = {}
    for draw in used.tolist():
        groups.setdefault(np.packbits(indicators[draw].view(np.uint8)).tobytes(), []).append(draw)
    return [np.array(group) for group in sorted(groups.values(), key=len, reverse=True)]
