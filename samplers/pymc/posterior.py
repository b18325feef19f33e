"""From the draws of a model's only block to all that `pm.sample` would have stored."""

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import NDArray

from bayesieve.models.core.symbolic import plain, refuse_unregistered
from bayesieve.samplers.chain import Draws
from bayesieve.samplers.pymc.conditional import Conditional


def posterior_of(
    model: pm.Model, conditional: Conditional, draws: Draws, rng: np.random.Generator
) -> dict[str, NDArray]:
    """The indicators, factors, latent variables and Deterministics. All have the axes chain and draw."""
    shape = draws.log_posterior.shape
    posterior = {conditional.name: draws.indicators.reshape(*shape, *conditional.shape)}
    posterior |= {conditional.latent[key]: values for key, values in draws.latent.items()}
    if not conditional.origin.is_own:
        states = draws.indicators.reshape(draws.log_posterior.size, -1)
        posterior |= _stacked([conditional.origin.draw(state, {}, rng) for state in states], shape)
    posterior |= conditional.origin.hyperparameters(draws.indicators, rng)
    if derived := {each.name: plain(each) for each in model.deterministics if each.name not in posterior}:
        outputs = dict(zip(derived, model.replace_rvs_by_values(list(derived.values())), strict=True))
        for name, output in outputs.items():
            refuse_unregistered(name, output)
        inputs = model.value_vars
        function = pytensor.function(inputs, list(outputs.values()), on_unused_input="ignore")
        found = (function(*(posterior[each.name][at] for each in inputs)) for at in np.ndindex(shape))
        posterior |= _stacked([dict(zip(outputs, values, strict=True)) for values in found], shape)
    return {name: values for name, values in posterior.items() if name in model.named_vars}


def _stacked(points: list[dict[str, NDArray]], shape: tuple[int, ...]) -> dict[str, NDArray]:
    return {
        name: np.reshape([point[name] for point in points], (*shape, *np.shape(first)))
        for name, first in points[0].items()
    }
