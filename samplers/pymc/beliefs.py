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
from pytensor.graph import ancestors, graph_replace
from pytensor.tensor import TensorVariable

from bayesieve.kernels.runtime.scorer import Scorer, addresses
from bayesieve.samplers.acceptance import Beliefs


class Terms:
    """Log probability terms, as one compiled function of the indicators and the other variables.

    Parameters
    ----------
    model
        It holds the terms.
    indicators
        The random variable.
    terms
        Random variables and Potentials.
    """

    def __init__(self, model: pm.Model, indicators: TensorVariable, terms: Sequence[TensorVariable]) -> None:
        self.names = [term.name for term in terms]
        value, flat = model.rvs_to_values[indicators], pt.vector("selected", dtype="int8")
        self.shape = pt.vector("shape", dtype="int64", shape=(indicators.ndim,))
        counted = pt.vector("counted", dtype="bool")
        logps = [getattr(logp, "values", logp).sum() for logp in model.logp(vars=list(terms), sum=False)]
        total = pt.add(0.0, *(pt.switch(counted[place], logp, 0.0) for place, logp in enumerate(logps)))
        selected = value.type.filter_variable(flat.reshape(self.shape).astype(value.dtype))
        total = graph_replace(total.astype("float64"), {value: selected}, strict=False)
        used = set(ancestors([total]))
        others = [variable for variable in model.value_vars if variable in used]
        self.others = [variable.name for variable in others]
        inputs = [flat, counted, self.shape, *others]
        self.function = compile_graph(inputs, total, mode="NUMBA", on_unused_input="ignore", trust_input=True)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "score"}

    @cached_property
    def score(self) -> Any:
        """The kernel for `Scorer`. It takes the indicators' address, and takes the tilt off again."""
        total = self.function.vm.jit_fn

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

    def __init__(
        self,
        terms: Terms,
        shape: tuple[int, ...],
        point: Mapping[str, NDArray],
        tilt: NDArray,
        groups: NDArray,
    ) -> None:
        self.counted = np.ones(len(terms.names), np.bool_)
        self.others = {name: np.array(point[name]) for name in terms.others}
        explicit = (self.counted, np.array(shape, np.int64), *self.others.values())
        shared = (np.asarray(cell.data) for cell in terms.function.input_storage[1 + len(explicit) :])
        tilted = np.flatnonzero(tilt)
        self._scorer = Scorer(terms.score, (len(tilt), tilted, tilt[tilted], (*explicit, *shared)))
        self.beliefs = Beliefs(addresses([self._scorer]), np.zeros(1, np.int64), np.zeros(1), groups)

    def update(self, point: Mapping[str, NDArray]) -> None:
        """Follow the other variables."""
        for name, values in self.others.items():
            values[...] = point[name]


@intrinsic
def _as_pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int8)(types.int64), generate
