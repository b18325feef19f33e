"""Nothing symbolic is frozen: what reaches us from a PyMC graph is followed exactly, or refused by name.

An argument is one of three things. A *parameter* may be any expression of the model's variables, and is read
anew at every point (`Parameters`). *Data* may be `pm.Data` but not random: they are read once, and a later
change is refused (`Snapshot`). A *setting* can't be symbolic at all.
"""

import functools
import inspect
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
from numpy.typing import NDArray
from pytensor.compile import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, Variable, ancestors, graph_replace
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType
from scipy import sparse

from bayesieve.data.errors import InputError

type Point = Mapping[str, NDArray]

_CONTAINERS = (list, tuple, set, Mapping, np.ndarray, pd.Series, pd.DataFrame)
_AS_GIVEN = ("cls", "gamma", "edges", "initval")  # indicators keep their names, and a start is only a hint


def accepts[**P, R](
    *, parameters: Iterable[str] = (), scalars: Iterable[str] = (), data: Iterable[str] = ()
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Say which arguments of a constructor are parameters and which are data. All others are settings.

    ``scalars`` are parameters that, as tensors, must be one number.
    """
    symbolic = {*parameters, *scalars, *data}

    def decorate(constructor: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(constructor)

        @functools.wraps(constructor)
        def checked(*arguments: P.args, **options: P.kwargs) -> R:
            given = signature.bind(*arguments, **options)
            for name, value in given.arguments.items():
                if name in _AS_GIVEN:
                    continue
                if isinstance(value, Variable) and name in symbolic:
                    given.arguments[name] = plain(value)
                    if name in data:
                        refuse_random(name, value)
                    elif name in scalars and value.ndim:
                        raise InputError(f"`{name}` must be one number, but it has {value.ndim} dimensions.")
                elif (found := next(_variables_in(value), None)) is not None:
                    remedy = "Give one tensor, or plain values" if name in symbolic else "Give plain values"
                    raise InputError(f"`{name}` can't hold the PyMC variable {_called(found)}. {remedy}.")
            return constructor(*given.args, **given.kwargs)

        return checked

    return decorate


def plain(variable: Variable) -> TensorVariable:
    """A variable without the labels that those of ``pymc.dims`` carry."""
    return getattr(variable, "values", variable)


def only_tensors(**arguments: Any) -> dict[str, TensorVariable]:
    """Keep the arguments that are tensors."""
    return {name: value for name, value in arguments.items() if isinstance(value, TensorVariable)}


def is_random(tensor: Variable) -> bool:
    """Whether any random variable enters a tensor, observed or not."""
    return any(isinstance(source.type, RandomType) for source in ancestors([tensor]))


def can_change(tensors: Iterable[Variable]) -> bool:
    """Whether sampling, `pm.set_data`, `pm.do` or `pm.observe` could give these tensors other values."""
    return any(
        source.name or (source.owner is None and not isinstance(source, Constant))
        for source in ancestors(tensors)
    )


def refuse_random(name: str, tensor: Variable) -> None:
    """Data can't be random."""
    values = list(explicit_graph_inputs(tensor))  # they stand for free variables in a logp
    if values or is_random(tensor):
        drawn = values + [
            each for each in ancestors([tensor]) if each.name and each.owner and is_random(each)
        ]
        raise InputError(
            f"`{name}` must be data, but it depends on the random variable {_called([*drawn, tensor][0])}. "
            "Give numbers or pm.Data, also where that variable is observed."
        )


def tensor_value(value: Any, name: str | None = None) -> Any:
    """The present value of a tensor that isn't random. Anything else is returned as is."""
    if isinstance(value, SharedVariable):
        return value.get_value(borrow=True)
    if isinstance(value, Constant):
        return value.data
    if not isinstance(value, Variable):
        return value
    refuse_random(name or value.name or "an argument", value)
    return value.eval(mode="FAST_COMPILE")


def shape_of(variable: Variable) -> tuple[int, ...]:
    """The present shape of a variable, without drawing it. Nothing is compiled where it is static."""
    if None not in variable.type.shape:
        return variable.type.shape
    return tuple(plain(variable).shape.eval(mode=Mode("py", "fast_run")).tolist())


def as_observed(model: pm.Model, tensors: list[Variable]) -> list[Variable]:
    """The tensors with each observed variable at its data. Free variables stay the same objects."""
    data = {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}
    reached = {each: data[each] for each in ancestors(tensors, model.basic_RVs) if each in data}
    if not reached:
        return tensors
    free = {each: each.type() for each in model.free_RVs}
    replaced = graph_replace(tensors, reached | free, strict=False)
    return graph_replace(replaced, {stand_in: each for each, stand_in in free.items()}, strict=False)


def refuse_unregistered(name: str, tensor: Variable) -> None:
    """Once a model's variables are replaced by their values, nothing may be left to draw."""
    if is_random(tensor):
        raise InputError(
            f"`{name}` depends on a random variable that isn't in this model, such as a `.dist()`, a "
            "Minibatch or another model's. Give it a name in this one."
        )


class Snapshot:
    """Notices a change of any `pm.Data` behind some tensors."""

    def __init__(self, tensors: Iterable[Variable]) -> None:
        shared = [each for each in ancestors(tensors) if isinstance(each, SharedVariable)]
        self.sums = {each: _checksum(each) for each in shared if not isinstance(each.type, RandomType)}

    def changed(self) -> list[str]:
        """The names of those that have other values by now."""
        return [each.name or "unnamed data" for each, then in self.sums.items() if _checksum(each) != then]


def same(first: Any, second: Any) -> bool:
    """Whether two arrays are equal, missing cells included."""
    return np.array_equal(first, second, equal_nan=True)


class Parameters:
    """Named tensors, evaluated at a point of the model. Observed variables stand at their data."""

    def __init__(self, model: pm.Model, tensors: Mapping[str, TensorVariable]) -> None:
        outputs = dict(zip(tensors, model.replace_rvs_by_values(list(tensors.values())), strict=True))
        free, self.fixed, varying = set(model.value_vars), {}, {}
        for name, output in outputs.items():
            refuse_unregistered(name, output)
            if free.isdisjoint(ancestors([output])):
                self.fixed[name] = np.array(tensor_value(output))
            else:
                varying[name] = output
        self.varying, self.is_random = list(varying), bool(varying)
        if varying:
            used = set(ancestors(varying.values()))
            inputs = [variable for variable in model.value_vars if variable in used]
            self.inputs = [(variable.name, variable.dtype) for variable in inputs]
            self.function = pytensor.function(inputs, list(varying.values()), trust_input=True)

    def __call__(self, point: Point) -> dict[str, NDArray]:
        if not self.is_random:
            return self.fixed
        values = self.function(*(np.asarray(point[name], dtype) for name, dtype in self.inputs))
        return self.fixed | dict(zip(self.varying, values, strict=True))


def check_ranges(values: Mapping[str, NDArray], ranges: Mapping[str, tuple[float, float]]) -> None:
    """Hold parameters that came as tensors to the open ranges that plain numbers are held to."""
    for name, value in values.items():
        low, high = ranges.get(name, (-np.inf, np.inf))
        if (outside := ~((low < value) & (value < high))).any():
            found = np.asarray(value)[outside].ravel()[0]
            raise InputError(f"`{name}` is {found:g}; it must be between {low:.3g} and {high:.3g}.")


def _checksum(data: SharedVariable) -> list[int]:
    value = tensor_value(data)
    parts = (value.data, value.indices, value.indptr) if sparse.issparse(value) else (value,)
    return [zlib.crc32(np.ascontiguousarray(part).data) for part in parts]


def _variables_in(value: Any) -> Iterator[Variable]:
    if isinstance(value, Variable):
        yield value
    elif isinstance(value, pd.DataFrame):
        yield from _variables_in(value.loc[:, (value.dtypes == "object").to_numpy()].to_numpy())
    elif isinstance(value, _CONTAINERS) and getattr(value, "dtype", "object") == "object":
        items = np.ravel(value) if isinstance(value, np.ndarray) else value
        items = list(items.values()) if isinstance(items, Mapping) else items
        if any(issubclass(kind, (Variable, *_CONTAINERS)) for kind in set(map(type, items))):
            for item in items:
                yield from _variables_in(item)


def _called(variable: Variable) -> str:
    return repr(variable.name) if variable.name else "that it was given"
