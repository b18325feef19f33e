"""All that we need of PyMC and it doesn't publish. `tests/models/core/test_internals.py` guards each."""

import inspect
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pytensor.graph import FunctionGraph, Op, Variable
from pytensor.tensor.random.basic import BernoulliRV


def without(model: pm.Model, names: set[str]) -> pm.Model:
    """A copy of a model that lacks these variables and dimensions, on which nothing else may depend."""
    initial_values = dict(model.rvs_to_initial_values)
    model.rvs_to_initial_values.update(dict.fromkeys(initial_values))  # PyMC can't copy them
    try:
        graph, _ = fgraph_from_model(model)
    finally:
        model.rvs_to_initial_values.update(initial_values)
    outputs = [output for output in graph.outputs if output.name not in names]
    kept = FunctionGraph(outputs=outputs, clone=False)
    kept._coords, kept._dim_lengths = (
        {name: value for name, value in part.items() if name not in names}
        for part in (graph._coords, graph._dim_lengths)
    )
    return model_from_fgraph(kept, mutate_fgraph=True)


class PredictiveCall(NamedTuple):
    """What `pm.sample_posterior_predictive` was given."""

    model: pm.Model
    observed_data: Any  # the trace's group, or None
    point: dict[str, Any]  # the draw of the trace that is being used


def posterior_predictive_call() -> PredictiveCall | None:
    """The call of `pm.sample_posterior_predictive` that is running, if any.

    PyMC draws both predictives from one graph, and they differ only by the variables in the trace. Where
    rates are summed out none need be, as after `pm.do` on the indicators, so only the caller can tell.
    """
    frame, code = inspect.currentframe(), inspect.unwrap(pm.sample_posterior_predictive).__code__
    while frame is not None and frame.f_code is not code:
        frame = frame.f_back
    return frame and PredictiveCall(*(frame.f_locals[name] for name in ("model", "observed_data", "param")))


def chain_number(rng: np.random.Generator) -> int:
    """PyMC doesn't tell a step which chain it is in, but it spawns their generators in order."""
    return int((getattr(rng.bit_generator.seed_seq, "spawn_key", None) or (0,))[0])


def bernoulli_probability(variable: Variable) -> Variable | None:
    """The parameter of a `pm.Bernoulli`, or of a vector from ``pymc.dims``. None for anything else."""
    op = variable.owner and variable.owner.op
    if isinstance(op, BernoulliRV):
        return op.dist_params(variable.owner)[0]
    if isinstance(getattr(op, "core_op", None), BernoulliRV) and variable.ndim == 1:
        return variable.owner.inputs[-1].values
    return None


def set_title(op: Op, title: str) -> None:
    """Name a distribution in a model's description."""
    op._print_name = (title, rf"\operatorname{{{title}}}")
