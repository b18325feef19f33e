"""Call `pm.sample` again and again, for models that hold more than one block of indicators."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import CompoundStep, flatten_steps

from bayesieve.diagnostics.convergence.check import check
from bayesieve.models.core.family import Family
from bayesieve.models.core.pymc_internals import without
from bayesieve.samplers.pymc.blocks import Block, find_blocks, likelihood_of, prior_moves
from bayesieve.samplers.pymc.steps import SieveStep, steps_for
from bayesieve.workflows.fitting.chains import Budget, Progress

MOST_DRAWS = 16  # times the first round's; past that, draws are spaced further apart


def run_pymc(
    model: pm.Model,
    blocks: Sequence[Block],
    moves: str,
    budget: Budget,
    rng: np.random.Generator,
    admitted_by: Mapping[str, Sequence[Family]] | None = None,
) -> xr.DataTree:
    """Sample with more draws each round, until all indicators pass `check` or the budget is spent."""
    point = model.initial_point()
    ours = steps_for(model, blocks, moves, initial_point=point, admitted_by=admitted_by)
    steps = instantiate_steppers(model, *assign_step_methods(model, ours), initial_point=point)
    step = CompoundStep(steps) if isinstance(steps, list) else steps
    names = {block.indicators.name for block in blocks}
    first = draws = budget.draws(sum(point[name].size for name in names))
    best = None
    while True:
        try:
            trace = _round(model, step, draws, budget, rng)
        except (ValueError, KeyboardInterrupt):  # PyMC's answer to being stopped before its first draw
            budget.interrupted |= not budget.spent and best is not None
            if best is None:
                raise
            return best
        is_whole = trace["posterior"]["chain"].size * trace["posterior"]["draw"].size == budget.chains * draws
        budget.interrupted |= not (is_whole or budget.spent)
        best = trace if is_whole or best is None else best
        if budget.spent or all(check(best, name, precision=budget.precision) for name in names):
            return best
        if draws < first * MOST_DRAWS:
            draws *= 2
        for method in flatten_steps(ours):
            assert isinstance(method, SieveStep)
            method.thin *= 2


def sample_prior(model: pm.Model, budget: Budget, rng: np.random.Generator) -> xr.DataTree:
    """Sample a model without our likelihoods, keeping only their limits on the indicators."""
    distributions = {
        variable: distribution for variable in model.observed_RVs if (distribution := likelihood_of(variable))
    }
    dropped = {variable.name for variable in distributions} | {
        variable.name for variable in model.deterministics
    }
    dropped |= {latent.name for block in find_blocks(model) for latent in block.latent}
    admitted_by: dict[str, list[Family]] = {}
    for block in find_blocks(model):
        admitted_by.setdefault(block.indicators.name, []).extend(
            distributions[each].family for each in block.likelihoods
        )
    prior_model = without(model, dropped)
    blocks = [Block(prior_moves(prior_model[name].ndim), prior_model[name]) for name in admitted_by]
    return run_pymc(prior_model, blocks, "default", budget, rng, admitted_by)


def _round(model: pm.Model, step: Any, draws: int, budget: Budget, rng: np.random.Generator) -> xr.DataTree:
    def watch(trace: Any, draw: Any) -> None:
        if draw.draw_idx % 50 == 0:
            share = (draw.chain + (0 if draw.tuning else min(len(trace) / draws, 1))) / budget.chains
            budget.report(Progress(f"Sampling {draws:,} draws a chain", share))
        if budget.spent and not draw.tuning:
            raise KeyboardInterrupt

    return pm.sample(
        draws,
        step=step,
        model=model,
        chains=budget.chains,
        cores=budget.cores,
        random_seed=rng,
        callback=watch,
        quiet=True,
        compute_convergence_checks=False,
    )
