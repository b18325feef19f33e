"""All that we need of PyMC and it doesn't publish. `tests/models/core/test_internals.py` guards each."""

import pymc as pm
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pytensor.graph import FunctionGraph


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
