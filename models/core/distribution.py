"""Turn a `Distribution` (a logp in PyTensor, a sampler in NumPy) into a PyMC random variable."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from bayesieve.models.core.pymc_internals import set_title
from bayesieve.models.core.pytensor_internals import PythonOp


class Distribution(ABC):
    """A distribution over one array.

    Fixed settings are attributes. Parameters that are tensors, such as other random variables, are
    passed to `random_variable` by name, and come back under those names: as tensors to `logp` and
    `shape`, as arrays to `sample`.
    """

    dtype = "int8"
    title = "Distribution"  # as printed in a model's description

    @abstractmethod
    def shape(self, **tensors: TensorVariable) -> Sequence[int | TensorVariable]:
        """The shape of one draw."""

    @abstractmethod
    def logp(self, value: TensorVariable, **tensors: TensorVariable) -> TensorVariable:
        """The normalised log probability, as a scalar."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, **values: NDArray) -> NDArray:
        """Draw once."""

    def start(self, **tensors: TensorVariable) -> TensorVariable | NDArray:
        """A point of positive probability."""
        return pt.zeros(self.shape(**tensors), self.dtype)

    def axes(self) -> dict[str, Sequence]:
        """For a latent variable: a name and the labels of each axis, or nothing to leave them unnamed."""
        return {}


class DistributionRV(SymbolicRandomVariable):
    """The op of every random variable that a `Distribution` defines."""

    distribution: Distribution
    parameter_names: tuple[str, ...]

    def tensors(self, inputs: Sequence[TensorVariable]) -> dict[str, TensorVariable]:
        """Name the inputs of a node of this op. The first is the random generator."""
        return dict(zip(self.parameter_names, inputs[1:], strict=False))

    def dist_params(self, node: Apply) -> tuple[TensorVariable, ...]:
        return tuple(self.tensors(node.inputs).values())


def random_variable(
    distribution: Distribution, kept: Sequence[TensorVariable] = (), /, **parameters: TensorVariable
) -> TensorVariable:
    """Make a random variable that no model holds yet. Pruning a model leaves it the data in ``kept``."""
    tensors = {name: pt.as_tensor(tensor) for name, tensor in parameters.items()}
    inner = {name: tensor.type() for name, tensor in tensors.items()}
    rng = pt.random.shared_rng(seed=None)
    inner_rng = rng.type()
    next_rng, seed = pt.random.integers(0, 2**62, rng=inner_rng, return_next_rng=True)
    shape = distribution.shape(**inner)
    static_shape = tuple(length if isinstance(length, int) else None for length in shape)
    draw = _Sample(distribution, tuple(inner), static_shape)(seed, pt.stack(shape), *inner.values())
    inputs = [*inner.values(), *(data.type() for data in kept)]
    signature = ["[rng]", *(_axes(f"p{i}", tensor.ndim) for i, tensor in enumerate(inputs))]
    op = DistributionRV(
        inputs=[inner_rng, *inputs],
        outputs=[next_rng, draw],
        extended_signature=f"{','.join(signature)}->[rng],{_axes('d', len(shape))}",
        name=distribution.title,
    )
    op.distribution, op.parameter_names = distribution, tuple(inner)
    set_title(op, distribution.title)
    return op(rng, *tensors.values(), *kept)


def distribution_of(variable: TensorVariable) -> Distribution | None:
    """The distribution that defines a variable, if it is one of ours."""
    return (
        variable.owner.op.distribution
        if variable.owner and isinstance(variable.owner.op, DistributionRV)
        else None
    )


def tensors_of(variable: TensorVariable) -> dict[str, TensorVariable]:
    """The tensor parameters of one of our variables, by name."""
    return variable.owner.op.tensors(variable.owner.inputs)


def register(name: str, variable: TensorVariable, dims: Any = None, **options: Any) -> TensorVariable:
    """Add a random variable to the model in context."""
    dims = (dims,) if isinstance(dims, str) else dims
    return pm.modelcontext(None).register_rv(variable, name, dims=dims, default_transform=None, **options)


def _axes(prefix: str, count: int) -> str:
    return f"({','.join(f'{prefix}_{axis}' for axis in range(count))})"


@_logprob.register(DistributionRV)
def _distribution_logp(
    op: DistributionRV, values: Sequence[TensorVariable], *inputs: TensorVariable, **_: Any
) -> Any:
    return op.distribution.logp(values[0], **op.tensors(inputs))


@_support_point.register(DistributionRV)
def _distribution_start(
    op: DistributionRV, variable: TensorVariable, *inputs: TensorVariable
) -> TensorVariable:
    return pt.as_tensor(op.distribution.start(**op.tensors(inputs))).astype(op.distribution.dtype)


class _Sample(PythonOp):
    """Call a distribution's NumPy sampler from a graph."""

    __props__ = ("distribution", "names", "static_shape")

    def __init__(
        self, distribution: Distribution, names: tuple[str, ...], static_shape: tuple[int | None, ...]
    ) -> None:
        self.distribution, self.names, self.static_shape = distribution, names, static_shape

    def __str__(self) -> str:
        return f"Sample{self.distribution.title}"

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, list(inputs), [pt.tensor(dtype=self.distribution.dtype, shape=self.static_shape)])

    def infer_shape(self, *arguments: Any) -> list[list[TensorVariable]]:
        node = arguments[-2]
        return [[node.inputs[1][axis] for axis in range(len(self.static_shape))]]

    def perform(self, node: Apply, inputs: Sequence[NDArray], outputs: list[list]) -> None:
        seed, _shape, *values = inputs
        named: Mapping[str, NDArray] = dict(zip(self.names, values, strict=True))
        draw = self.distribution.sample(np.random.default_rng(int(seed)), **named)
        outputs[0][0] = np.ascontiguousarray(draw, dtype=self.distribution.dtype)
