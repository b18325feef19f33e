"""Compile all other terms of a model that depend on some indicators, so that kernels can call them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray
from pymc.pytensorf import compile as compile_graph
from pytensor import sparse
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, Variable, ancestors, graph_replace
from pytensor.tensor import TensorVariable

from bayesieve.kernels.runtime.scorer import Scorer, addresses
from bayesieve.models.core.pytensor_internals import numba_function
from bayesieve.models.core.symbolic import plain, refuse_unregistered, tensor_value
from bayesieve.samplers.acceptance import Beliefs
from bayesieve.samplers.pymc.origins import Origin


class Terms:
    """Log probability terms, as one compiled function of the indicators and the other variables.

    Parameters
    ----------
    model
        It holds the terms.
    origin
        That of the indicators. Its belief is a term too.
    terms
        Random variables and Potentials.
    """

    def __init__(self, model: pm.Model, origin: Origin, terms: Sequence[TensorVariable]) -> None:
        self.names, flat = [term.name for term in terms], pt.vector("selected", dtype="int8")
        logps = [plain(logp).sum() for logp in model.logp(vars=list(terms), sum=False)] if terms else []
        for name, logp in zip(self.names, logps, strict=True):
            refuse_unregistered(name, logp)
        candidates, carried = list(model.value_vars), {}
        for name, values in origin.carrying(flat).items():
            value = model.rvs_to_values[model[name]]
            carried[value] = value.type.filter_variable(values)
        if origin.has_belief:
            belief, gains = origin.belief(flat)
            self.names, logps, candidates = [*self.names, origin.name], [*logps, belief], [*candidates, gains]
        counted = pt.vector("counted", dtype="bool")
        total = pt.add(0.0, *(pt.switch(counted[place], logp, 0.0) for place, logp in enumerate(logps)))
        total, self.data = _data_as_inputs(graph_replace(total.astype("float64"), carried, strict=False))
        used = set(ancestors([total]))
        others = [variable for variable in candidates if variable in used]
        self.read = [variable.name for variable in others]
        self.others = [variable.name for variable in model.value_vars if variable in used]
        inputs = [flat, counted, *others, *self.data]
        self.function = compile_graph(inputs, total, mode="NUMBA", on_unused_input="ignore", trust_input=True)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "score"}

    @cached_property
    def score(self) -> Any:
        """The kernel for `Scorer`. It takes the indicators' address, and takes the tilt off again."""
        total = numba_function(self.function)

        @numba.njit(nogil=True)
        def score(pointer: Any, argument: NDArray[np.int64]) -> float:
            length, tilted, tilts, inputs = pointer[0]
            selected = numba.carray(_as_pointer(argument[0]), length)
            value = total(selected, *inputs)[0].item()
            for place in range(len(tilted)):
                value -= tilts[place] * selected[tilted[place]]
            return value

        return score


class BoundTerms:
    """The terms for one chain, at its values of the other variables.

    ``tilt`` is the part of each indicator's log odds that the chain's prior carries in their place, and
    ``groups`` are as in `Beliefs`.
    """

    def __init__(self, terms: Terms, point: Mapping[str, NDArray], tilt: NDArray, groups: NDArray) -> None:
        self.counted = np.ones(len(terms.names), np.bool_)
        self.others = {name: np.array(point[name]) for name in terms.read}
        inputs = (self.counted, *self.others.values(), *terms.data.values())
        tilted = np.flatnonzero(tilt)
        self._scorer = Scorer(terms.score, (len(tilt), tilted, tilt[tilted], inputs))
        self.beliefs = Beliefs(addresses([self._scorer]), np.zeros(1, np.int64), np.zeros(1), groups)

    def update(self, point: Mapping[str, NDArray]) -> None:
        """Follow the other variables."""
        for name, values in self.others.items():
            values[...] = point[name]


def _data_as_inputs(total: TensorVariable) -> tuple[TensorVariable, dict[Variable, NDArray]]:
    """Kernels pass plain arrays: one for each shared variable, and four for a sparse matrix."""
    arrays: dict[Variable, NDArray] = {}

    def as_input(values: Any, kind: Any = None) -> Variable:
        values = np.asarray(values)
        variable = kind() if kind else pt.tensor(dtype=values.dtype, shape=(None,))
        arrays[variable] = values
        return variable

    replaced = {}
    for root in ancestors([total]):
        if isinstance(root, SharedVariable | Constant) and isinstance(root.type, sparse.SparseTensorType):
            matrix = tensor_value(root)
            places = (np.asarray(part, np.int32) for part in (matrix.indices, matrix.indptr, matrix.shape))
            replaced[root] = sparse.CSM(matrix.format)(*map(as_input, (matrix.data, *places)))
        elif isinstance(root, SharedVariable):
            replaced[root] = as_input(tensor_value(root), root.type)
    return graph_replace(total, replaced, strict=False), arrays


@intrinsic
def _as_pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int8)(types.int64), generate
