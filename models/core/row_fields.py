"""Keep a tensor that has a value for each row, such as ``u[group] + log(exposure)``, small in a trace.

The trace holds each term's distinct values, and the record a fixed `RowLayout` that spreads them over rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import filterfalse
from operator import mul
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesieve.data.errors import InputError
from bayesieve.models.core.symbolic import can_change, is_random, shape_of, tensor_value


@dataclass(frozen=True, eq=False)
class RowLayout:
    """Each row's value is a weighted sum of stored values. Both arrays are ``[row, term]``."""

    index: NDArray[np.int64]
    weight: NDArray[np.float64]

    @classmethod
    def identity(cls, rows: int) -> "RowLayout":
        return cls(np.arange(rows)[:, None], np.ones((rows, 1)))

    def spread(self, stored: Any) -> Any:
        """``[..., row]`` from ``[..., stored value]``, an array or a tensor."""
        return (stored[..., self.index] * self.weight).sum(axis=-1)

    def take(self, rows: NDArray[np.int64]) -> "RowLayout":
        return RowLayout(self.index[rows], self.weight[rows])


class StoredField(NamedTuple):
    """A family's field that is a tensor, and the variable that holds it in a trace."""

    tensor: TensorVariable
    name: str
    layout: RowLayout | None = None
    data: tuple[TensorVariable, ...] = ()  # what the layout was worked out from, and could change


def store_field(name: str, tensor: TensorVariable, rows: int | None) -> StoredField:
    """Give a tensor a name in the model in context, unless it has one. ``rows`` is for a value a row."""
    model = pm.modelcontext(None)
    if rows is not None and (shape := shape_of(tensor)) != (rows,):
        raise InputError(f"{name!r} must have one value for each of {rows:,} rows, not the shape {shape}.")
    if model.named_vars.get(tensor.name) is tensor:
        return StoredField(tensor, tensor.name)
    if rows is None:
        named = pm.Deterministic(name, tensor)
        return StoredField(named, named.name)
    reader = _Reader(model, rows)
    values, indices, weights = zip(*reader.terms(tensor, np.ones(rows)), strict=True)
    starts = np.cumsum([0, *(index.max() + 1 for index in indices)])
    index = np.hstack([index + start for index, start in zip(indices, starts, strict=False)])
    stored = pm.Deterministic(f"{name}_terms", pt.concatenate(values).astype("float64"))
    return StoredField(tensor, stored.name, RowLayout(index, np.hstack(weights)), tuple(reader.data))


class _Reader:
    """Splits a tensor into terms. It never looks inside a named variable, which `pm.do` may replace."""

    def __init__(self, model: pm.Model, rows: int) -> None:
        self.named, self.rows = set(model.named_vars.values()), rows
        self.data: list[TensorVariable] = []

    def terms(
        self, tensor: TensorVariable, scale: NDArray
    ) -> Iterator[tuple[TensorVariable, NDArray, NDArray]]:
        """The values to store, with their part of the layout."""
        if not is_random(tensor):
            yield pt.ones(1), np.zeros((self.rows, 1), np.int64), (scale * self._value(tensor))[:, None]
            return
        operation, inputs = getattr(self._op(tensor), "scalar_op", None), tensor.owner.inputs
        if isinstance(operation, ps.Add | ps.Sub | ps.Neg):
            for place, addend in enumerate(inputs, 1):
                negated = place == len(inputs) and not isinstance(operation, ps.Add)
                yield from self.terms(addend, -scale if negated else scale)
        elif isinstance(operation, ps.Mul) and not all(map(is_random, inputs)):
            for factor in filterfalse(is_random, inputs):
                scale = scale * self._value(factor)
            yield from self.terms(reduce(mul, filter(is_random, inputs)), scale)
        elif isinstance(operation, ps.TrueDiv) and not is_random(inputs[1]):
            yield from self.terms(inputs[0], scale / self._value(inputs[1]))
        elif (source := self._multiplied(tensor)) is not None:
            stand_in = source.type()
            product = pytensor.function([stand_in], tensor, givens={source: stand_in}, mode="FAST_COMPILE")
            matrix = np.column_stack(
                [product(unit) for unit in np.eye(*shape_of(source), dtype=source.dtype)]
            )
            width = max((matrix != 0).sum(axis=1).max(), 1)
            index = np.argsort(matrix == 0, axis=1, kind="stable")[:, :width]
            yield source[: index.max() + 1], index, scale[:, None] * np.take_along_axis(matrix, index, 1)
        else:
            keys = np.column_stack([np.zeros(self.rows), *self._keys(tensor)])
            _, first, index = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            yield pt.broadcast_to(tensor, (self.rows,))[first], index.reshape(-1, 1), scale[:, None]

    def _keys(self, tensor: TensorVariable) -> Iterator[NDArray]:
        """Columns such that rows which agree in all of them have the same value in every draw."""
        op = self._op(tensor)
        if all(tensor.type.broadcastable):
            return
        if not is_random(tensor):
            yield np.broadcast_to(self._value(tensor), self.rows)
        elif isinstance(op, Elemwise):
            for part in tensor.owner.inputs:
                yield from self._keys(part)
        elif isinstance(op, AdvancedSubtensor) and all(
            "int" in index.dtype and index.ndim <= 1 and not is_random(index)
            for index in tensor.owner.inputs[1:]
        ):
            for index in tensor.owner.inputs[1:]:
                yield from self._keys(index)
        else:
            yield np.arange(self.rows)

    def _multiplied(self, tensor: TensorVariable) -> TensorVariable | None:
        """The short random vector that a tensor is a fixed matrix times, if it is."""
        matrices: list[TensorVariable] = []
        while not (matrices and tensor.ndim == 1):
            op = self._op(tensor)
            if not isinstance(getattr(op, "core_op", op), Dot | DimShuffle):
                return None
            drawn = list(filter(is_random, tensor.owner.inputs))
            if len(drawn) != 1:
                return None
            matrices += [part for part in tensor.owner.inputs if part is not drawn[0]]
            tensor = drawn[0]
        if shape_of(tensor)[0] >= self.rows:
            return None
        self.data += [matrix for matrix in matrices if can_change([matrix])]
        return tensor

    def _op(self, tensor: TensorVariable) -> object:
        return None if tensor in self.named or tensor.owner is None else tensor.owner.op

    def _value(self, tensor: TensorVariable) -> NDArray:
        if can_change([tensor]):
            self.data.append(tensor)
        return tensor_value(tensor)
