"""Run PyMC's steps beside ours, for models that hold more than one block of indicators."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.initial_point import make_initial_point_fn
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import BlockedStep, CompoundStep, flatten_steps
from threadpoolctl import threadpool_limits

from bayesieve.diagnostics.convergence.check import Verdict, check
from bayesieve.kernels.runtime.clock import allowing
from bayesieve.models.core.family import Family
from bayesieve.samplers.chain import Chain, Draws
from bayesieve.samplers.pymc.blocks import Block, prior_alone
from bayesieve.samplers.pymc.steps import steps_for
from bayesieve.workflows.fitting.chains import LEAST_KEPT, Budget, run_chains
from bayesieve.workflows.fitting.forks import can_fork, forked
from bayesieve.workflows.fitting.step_chain import Point, StepChain, recorder, split
from bayesieve.workflows.fitting.traces import as_trace

USUAL_TUNING = 1000  # as in `pm.sample`
TARGETS = (0.8, 0.99)  # NUTS's usual rate of acceptance, and the one that we try if it diverges at that


def run_pymc(
    model: pm.Model,
    blocks: Sequence[Block],
    moves: str,
    budget: Budget,
    rng: np.random.Generator,
    admitted_by: Mapping[str, Sequence[Family]] | None = None,
    target_accept: float | None = None,
) -> xr.DataTree:
    """Sample until all indicators pass `check`, more draws can't help, or the budget is spent."""
    start_at, record = make_initial_point_fn(model=model, return_transformed=True), recorder(model)
    point, names = start_at(0), {block.indicators.name for block in blocks}
    budget.draws(sum(values.nbytes for values in record(point).values()))  # it refuses what won't fit
    with allowing(budget.cores, budget.left / 2):
        ours = steps_for(model, blocks, moves, initial_point=point, admitted_by=admitted_by)

    def run(target: float, is_last: bool) -> xr.DataTree:
        def verdict(draws: Draws, precision: float) -> Verdict:
            trace = as_trace(model, *split(draws))
            verdicts = [check(trace, name, precision=precision) for name in sorted(names)]
            worst = max(verdicts, key=lambda each: (each.needs_draws, not each))
            return worst if is_last or not _diverged(trace) else replace(worst, needs_draws=False)

        steps = _all_steps(model, ours, point, target)
        tune = budget.tuning(max(step.default_tune_steps or USUAL_TUNING for step in steps))
        *chains, trial = [
            StepChain(steps, record, start_at(int(own.integers(2**30))), tune, own)
            for own in rng.spawn(budget.chains + 1)
        ]
        with threadpool_limits(1), _running(chains, trial, budget) as (running, cores):
            begin = [partial(running.__getitem__, index) for index in range(len(running))]
            return as_trace(model, *split(run_chains(begin, tune, budget, verdict, cores)))

    trace = run(target_accept or TARGETS[0], is_last=target_accept is not None)
    if target_accept is None and _diverged(trace) and not budget.spent:
        careful = run(TARGETS[1], is_last=True)
        return careful if budget.converged or careful["posterior"]["draw"].size >= LEAST_KEPT else trace
    return trace


def _all_steps(model: pm.Model, ours: Any, point: Point, target_accept: float) -> list[BlockedStep]:
    """Our steps, and those that PyMC chooses for the other variables."""
    given, chosen = assign_step_methods(model, ours)
    settings = {"nuts": {"target_accept": target_accept}} if chosen.get(pm.NUTS) else {}
    steps = instantiate_steppers(model, given, chosen, step_kwargs=settings, initial_point=point)
    return flatten_steps(CompoundStep(steps) if isinstance(steps, list) else steps)


@contextmanager
def _running(chains: Sequence[Chain], trial: Chain, budget: Budget) -> Iterator[tuple[Sequence[Chain], int]]:
    """The chains, and how many may run at once. In one process they share their steps, and take turns."""
    if min(budget.cores, len(chains)) == 1 or not can_fork():
        yield chains, 1
        return
    with allowing(1, budget.left / 4):
        trial.tune(1, 0.0)  # so that all is compiled once, here, and off the clock
        trial.draw(1)
    with forked(chains) as stand_ins:
        yield stand_ins, budget.cores


def _diverged(trace: xr.DataTree) -> bool:
    return "diverging" in trace["sample_stats"] and bool(trace["sample_stats"]["diverging"].any())


def sample_prior(model: pm.Model, budget: Budget, rng: np.random.Generator) -> xr.DataTree:
    """Sample a model without our likelihoods, keeping only their limits on the indicators."""
    prior_model, blocks, admitted_by = prior_alone(model)
    return run_pymc(prior_model, blocks, "default", budget, rng, admitted_by)
