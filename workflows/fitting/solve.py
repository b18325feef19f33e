"""Find one block's posterior without PyMC: by enumeration where that is cheaper, else by chains."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.kernels.runtime.clock import allowing
from bayesieve.samplers.chain import Draws, Exact, Target
from bayesieve.samplers.pymc.conditional import Conditional
from bayesieve.workflows.fitting.chains import USUAL_DRAWS, Budget, run_chains

MOST_EXACT_OPERATIONS = 2e11  # a few minutes


class Solution(NamedTuple):
    """Draws and their statistics, each with an axis for the chains in front."""

    draws: Draws
    statistics: dict[str, NDArray]
    exact: Exact | None

    @property
    def inclusion(self) -> NDArray[np.float64]:
        return self.draws.indicators.mean(axis=(0, 1)) if self.exact is None else self.exact.inclusion


def solve(
    conditional: Conditional,
    budget: Budget,
    rng: np.random.Generator,
    moves: str = "default",
    exact: bool | None = None,
) -> Solution:
    """Solve a block whose target is fixed. ``moves`` and ``exact`` are as in `bs.sample`."""
    bound = [conditional.bind({}) for _ in range(budget.chains)]
    targets, method = [conditional.target({}, each) for each in bound], conditional.sampler_class
    count, cost = budget.draws(conditional.start.size), method.enumeration_cost(targets[0])
    if exact and cost > MOST_EXACT_OPERATIONS:
        raise InputError(_refusal(method.state_count(targets[0]), cost))
    affordable = min(method.least_cost * max(1, count / USUAL_DRAWS), budget.max_seconds * 5e8)
    if exact or (exact is None and moves == "default" and cost <= min(affordable, MOST_EXACT_OPERATIONS)):
        count = budget.exact_draws(conditional.start.size)
        solved = method.enumerate(targets[0], budget.chains * count, rng)
        draws = _reshaped(solved.draws, 1, (budget.chains, count))
        return Solution(draws, _statistics(conditional, targets[0], draws, {}), solved)
    with allowing(budget.cores, budget.max_seconds / 2 - budget.seconds):
        sampler = method(targets[0], moves)
    begin = [
        partial(sampler.chain, target, chain_rng, conditional.start, index)
        for index, (target, chain_rng) in enumerate(zip(targets, rng.spawn(budget.chains), strict=True))
    ]
    draws = run_chains(begin, sampler.tuning_draws, budget)
    return Solution(draws, _statistics(conditional, targets[0], draws, sampler.facts), None)


def _refusal(count: float, cost: float) -> str:
    if count == np.inf:
        return (
            "This posterior can't be enumerated: a probit has no closed-form score, and acyclicity or a "
            "Potential ties a network's nodes together. Use bs.sample."
        )
    time = f", which would take about {cost / 6e10:,.3g} minutes" if cost < np.inf else ""
    return f"There are {count:,.4g} subsets to score{time}. Use bs.sample, or allow fewer variables in a set."


def _statistics(
    conditional: Conditional, target: Target, draws: Draws, facts: dict[str, int]
) -> dict[str, NDArray]:
    statistics = conditional.statistics(target, _reshaped(draws, 2, (-1,)), facts)
    return {name: values.reshape(draws.log_posterior.shape) for name, values in statistics.items()}


def _reshaped(draws: Draws, axes: int, shape: tuple[int, ...]) -> Draws:
    """Give the leading axes another shape."""
    indicators, log_posterior, *latent = (part.reshape(*shape, *part.shape[axes:]) for part in draws.parts)
    return Draws(indicators, log_posterior, dict(zip(draws.latent, latent, strict=True)))
