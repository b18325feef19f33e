"""Turn a `Distribution` (a logp in PyTensor, a sampler in NumPy) into a PyMC random variable."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import MeasurableOp, _logprob
from pytensor.compile import optdb
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Apply, Constant, Op, ancestors, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RNGConsumerOp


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

    def fitted(self) -> Self:
        """The distribution to sample from when the parameters come from a trace: the posterior predictive."""
        return self


class DistributionRV(SymbolicRandomVariable):
    """The op of every random variable that a `Distribution` defines."""

    distribution: Distribution
    parameter_names: tuple[str, ...]

    def tensors(self, inputs: Sequence[TensorVariable]) -> dict[str, TensorVariable]:
        """Name the inputs of a node of this op. The first is the random generator."""
        return dict(zip(self.parameter_names, inputs[1:], strict=True))


def random_variable(distribution: Distribution, **parameters: TensorVariable) -> TensorVariable:
    """Make a random variable that no model holds yet."""
    tensors = {name: pt.as_tensor(tensor) for name, tensor in parameters.items()}
    inner = {name: tensor.type() for name, tensor in tensors.items()}
    rng = pt.random.shared_rng(seed=None)
    inner_rng = rng.type()
    next_rng, seed = pt.random.integers(0, 2**62, rng=inner_rng, return_next_rng=True)
    shape = distribution.shape(**inner)
    static_shape = tuple(length if isinstance(length, int) else None for length in shape)
    draw = _Sample(distribution, tuple(inner), static_shape)(seed, pt.stack(shape), *inner.values())
    signature = ["[rng]", *(_axes(f"p{i}", tensor.ndim) for i, tensor in enumerate(inner.values()))]
    op = DistributionRV(
        inputs=[inner_rng, *inner.values()],
        outputs=[next_rng, draw],
        extended_signature=f"{','.join(signature)}->[rng],{_axes('d', len(shape))}",
        name=distribution.title,
    )
    op.distribution, op.parameter_names, op._print_name = (
        distribution,
        tuple(inner),
        (distribution.title, rf"\operatorname{{{distribution.title}}}"),
    )
    return op(rng, *tensors.values())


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


def only_tensors(**parameters: Any) -> dict[str, TensorVariable]:
    """Keep the parameters that are tensors."""
    return {name: value for name, value in parameters.items() if isinstance(value, TensorVariable)}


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


class _Sample(Op):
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


@numba_funcify.register(_Sample)
def _sample_in_object_mode(op: _Sample, node: Apply, **_: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # it warns of object mode, which is what we ask for
        return generate_fallback_impl(op, node)


@node_rewriter([_Sample])
def _condition_on_training_rows(fgraph: Any, node: Apply) -> list[TensorVariable] | None:
    """Switch to the posterior predictive when the parameters are fed in rather than drawn.

    PyMC uses one graph for both predictives. Our likelihoods sum their rates out, so that graph would
    draw fresh rates from the prior and forget the training rows.
    """
    parameters = node.inputs[2:]
    fed_in = any(
        variable.owner is None and not isinstance(variable, Constant | SharedVariable)
        for variable in ancestors(parameters)
    )
    drawn = any(
        variable.owner is not None and isinstance(variable.owner.op, RNGConsumerOp | MeasurableOp | _Sample)
        for variable in ancestors(parameters[:1])
    )
    if drawn or not fed_in or (fitted := node.op.distribution.fitted()) is node.op.distribution:
        return None
    return [_Sample(fitted, node.op.names, node.op.static_shape)(*node.inputs)]


optdb.register(
    "bayesieve_condition_on_training_rows",
    in2out(_condition_on_training_rows),
    "fast_run",
    "fast_compile",
    position=60,  # after random variables are inlined
)
