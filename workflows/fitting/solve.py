"""Find one block's posterior without PyMC: by enumeration where that is cheaper, else by chains."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.data.memory import make_room
from bayesieve.diagnostics.convergence.check import Verdict
from bayesieve.diagnostics.convergence.mixing import hardly_moved
from bayesieve.kernels.runtime.clock import allowing, out_of_time
from bayesieve.samplers.chain import Draws, Exact, Target
from bayesieve.samplers.pymc.conditional import Conditional
from bayesieve.workflows.fitting.chains import USUAL_DRAWS, Budget, Progress, run_chains, verdict_of
from bayesieve.workflows.fitting.challenge import withstands

MOST_EXACT_OPERATIONS = 2e11  # a few minutes
MOST_OPERATIONS_A_SECOND = 2e9  # twice the usual speed, so that we refuse only what can't be done in time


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
    check: Callable[[Solution, float], Verdict] = lambda solution, precision: verdict_of(
        solution.draws, precision
    ),
) -> Solution:
    """Solve a block whose target is fixed. ``moves`` and ``exact`` are as in `bs.sample`."""
    bound = [conditional.bind({}) for _ in range(budget.chains)]
    targets, method = [conditional.target({}, each) for each in bound], conditional.sampler_class
    count, cost = budget.draws(conditional.start.size), method.enumeration_cost(targets[0])
    if exact and cost > MOST_EXACT_OPERATIONS:
        raise InputError(_refusal(method.state_count(targets[0]), cost))
    affordable = min(method.least_cost * max(1, count / USUAL_DRAWS), budget.max_seconds * 5e8)
    unasked = exact is None and moves == "default" and method.prefers_enumeration(targets[0])
    if exact or (unasked and cost <= min(affordable, MOST_EXACT_OPERATIONS)):
        if cost <= budget.max_seconds * MOST_OPERATIONS_A_SECOND:
            with suppress(TimeoutError), allowing(budget.cores, budget.left if exact else budget.left / 2):
                return _enumerate(conditional, targets[0], budget, rng)
        if exact:
            raise InputError(
                f"Scoring {method.state_count(targets[0]):,.4g} subsets takes more than "
                f"{budget.max_seconds:g} seconds. Raise `max_seconds`, or leave out `exact`."
            )
    with allowing(budget.cores, budget.left / 2):
        sampler = method(targets[0], moves)
    facts = dict(sampler.facts)

    def solution(draws: Draws) -> Solution:
        known = facts | ({"cut_short": 1} if budget.hurried else {})
        return Solution(draws, _statistics(conditional, targets[0], draws, known), None)

    begin = [
        partial(sampler.chain, target, chain_rng, conditional.start, index)
        for index, (target, chain_rng) in enumerate(zip(targets, rng.spawn(budget.chains), strict=True))
    ]
    draws = run_chains(begin, sampler.tuning_draws, budget, lambda so_far, aim: check(solution(so_far), aim))
    if draws.latent and not (budget.converged or budget.spent) and hardly_moved(draws.indicators):
        budget.report(Progress("Trying other starts", 0.0))
        with allowing(budget.cores, budget.left):
            withstood = withstands(sampler, targets[0], draws.indicators[0, -1], rng)
            facts |= {"cut_short": 1} if out_of_time() else {"withstood_challenge": int(withstood)}
    return solution(draws)


def _enumerate(
    conditional: Conditional, target: Target, budget: Budget, rng: np.random.Generator
) -> Solution:
    count = budget.exact_draws(conditional.start.size)
    make_room(budget.chains * count * conditional.start.size)
    solved = conditional.sampler_class.enumerate(target, budget.chains * count, rng)
    draws, budget.converged = _reshaped(solved.draws, 1, (budget.chains, count)), True
    return Solution(draws, _statistics(conditional, target, draws, {}), solved)


def _refusal(count: float, cost: float) -> str:
    if count == np.inf:
        return (
            "This posterior can't be enumerated: a regression has no closed-form score, and a network's "
            "nodes are tied together by a Potential, or by acyclicity among more than 14. Use bs.sample."
        )
    time = f", which would take about {cost / 6e10:,.3g} minutes" if cost < np.inf else ""
    return f"There are {count:,.4g} subsets to score{time}. Use bs.sample, or allow fewer variables in a set."


def _statistics(
    conditional: Conditional, target: Target, draws: Draws, facts: dict[str, int]
) -> dict[str, NDArray]:
    by_chain = [
        conditional.statistics(target, Draws(indicators, log_posterior, {}), facts)
        for indicators, log_posterior in zip(draws.indicators, draws.log_posterior, strict=True)
    ]
    return {name: np.stack([each[name] for each in by_chain]) for name in by_chain[0]}


def _reshaped(draws: Draws, axes: int, shape: tuple[int, ...]) -> Draws:
    """Give the leading axes another shape."""
    indicators, log_posterior, *latent = (part.reshape(*shape, *part.shape[axes:]) for part in draws.parts)
    return Draws(indicators, log_posterior, dict(zip(draws.latent, latent, strict=True)))
