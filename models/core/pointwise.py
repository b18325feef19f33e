"""Give ``pm.compute_log_likelihood`` a term for each row, so that ``arviz.loo`` means what it says.

Our likelihoods sum their rates out, so their logp is one number a draw. Leave-one-out needs each row's
probability given the others, and those terms don't add up to the logp.
"""

import inspect
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.stats.log_density import compute_log_density
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError
from bayesieve.models.core.family import Family, Supervised


def asked_for_pointwise() -> bool:
    """Whether the logp is being built for a trace's log likelihood. PyMC doesn't say, so ask the caller."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not compute_log_density.__code__:
        frame = frame.f_back
    return frame is not None


def pointwise_logp(families: Sequence[Family], value: TensorVariable, **tensors: TensorVariable) -> Any:
    """`Family.pointwise`, of the one among ``families`` that was fitted to this value."""
    if any(family.screens_by_outcome for family in families):
        raise InputError(
            "Preselection has seen every row's class, so pointwise terms would flatter this model. "
            "Use bs.loo, which refits."
        )
    return _Pointwise(tuple(families), tuple(tensors))(value, *tensors.values())


class _Pointwise(Op):
    __props__ = ("families", "names")

    def __init__(self, families: tuple[Family, ...], names: tuple[str, ...]) -> None:
        self.families, self.names = families, names

    def __str__(self) -> str:
        return "Pointwise"

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, [pt.as_tensor(each) for each in inputs], [pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[NDArray], outputs: list[list]) -> None:
        values = dict(zip(self.names, inputs[1:], strict=True))
        indicators, X = values.pop("indicators"), values.pop("X", None)
        family = next((each for each in self.families if np.array_equal(each.observed, inputs[0])), None)
        if family is None or (
            isinstance(family, Supervised) and X is not None and not np.array_equal(X, family.X.values, True)
        ):
            raise InputError("The data changed after the fit. Score new rows with bs.predict(trace, X).")
        outputs[0][0] = np.ascontiguousarray(family.given(values).pointwise(indicators), np.float64)


@numba_funcify.register(_Pointwise)
def _in_object_mode(op: _Pointwise, node: Apply, **_: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # it warns of object mode, which is what we ask for
        return generate_fallback_impl(op, node)
