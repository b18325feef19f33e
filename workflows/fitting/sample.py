"""From a model to a trace that can be trusted: `sample` and `exact`."""

import math
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import Progress as ProgressBar

from bayesieve.data.errors import InputError, listing
from bayesieve.diagnostics.answers.inclusion import probabilities
from bayesieve.diagnostics.convergence.check import DEFAULT_PRECISION, ConvergenceWarning, Verdict, check
from bayesieve.diagnostics.fit import Fit
from bayesieve.samplers.pymc.blocks import Block, find_blocks, likelihood_of, other_terms
from bayesieve.samplers.pymc.conditional import Conditional
from bayesieve.samplers.pymc.hyperprior import integrated
from bayesieve.samplers.pymc.posterior import posterior_of
from bayesieve.workflows.fitting.chains import Budget, Progress
from bayesieve.workflows.fitting.pymc_rounds import run_pymc, sample_prior
from bayesieve.workflows.fitting.solve import Solution, solve
from bayesieve.workflows.fitting.step_chain import recorder
from bayesieve.workflows.fitting.traces import as_trace, set_constant

DEFAULT_MAX_SECONDS = 300.0


def sample(
    model: pm.Model | int | None = None,
    *,
    precision: float = DEFAULT_PRECISION,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    random_seed: int | np.random.Generator | None = None,
    chains: int = 4,
    cores: int | None = None,
    moves: str = "default",
    exact: bool | None = None,
    progressbar: bool = False,
    draws: int | None = None,
    tune: int | None = None,
    target_accept: float | None = None,
    **unknown: Any,
) -> xr.DataTree:
    """Sample until every inclusion probability is known to a precision, and the chains agree.

    It enumerates when that is cheaper, and otherwise stops when `check` is content. Whenever that isn't so of
    the result, as when the time runs out or at Ctrl-C, it gives a `ConvergenceWarning`. The seed fixes the
    result, whatever ``cores`` is, unless the time cut a part of the work short.

    Parameters
    ----------
    model
        Any PyMC model with bayesieve indicators; by default, the one in context. A number here is ``draws``,
        as in `pm.sample`.
    precision
        The Monte Carlo standard error that each probability must be under.
    max_seconds
        When to stop anyway. Compiling doesn't count.
    random_seed
        Recorded in the trace, as is the one that is drawn if this is None.
    chains, cores
        ``cores`` defaults to all that this process may use.
    moves
        "default", or "published" for the paper's algorithm alone.
    exact
        True always enumerates, as `exact` does; False never does.
    progressbar
        Show one on stderr.
    draws
        Make so many draws a chain, and stop whatever the verdict. By default there are as many as needed.
    tune
        The draws a chain that are spent on tuning. By default the steps decide.
    target_accept
        For NUTS, if the model has parameters that need it. By default 0.8, and 0.99 if that diverges.
        Giving it also leaves to NUTS a hyperparameter of the size, which is otherwise integrated out.
    **unknown
        Refused. `pm.sample` takes PyMC's other arguments, and runs the same steps.

    Returns
    -------
    DataTree
        As from `pm.sample`.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(60, 8))
    >>> trace = bs.sample(bs.boolean_model(X, X[:, 0] ^ X[:, 1]), random_seed=1)
    >>> sorted(bs.inclusion(trace).index[:2])
    [0, 1]
    """
    if isinstance(model, int) and draws is None:
        model, draws = None, model
    _check_pymc_arguments(draws, tune, target_accept, unknown)
    model = pm.modelcontext(model)
    if not (0 < precision < 1 and max_seconds > 0 and chains >= 1 and (cores is None or cores >= 1)):
        raise InputError(
            "precision must be between 0 and 1, and max_seconds, chains and cores must be positive."
        )
    if not (blocks := find_blocks(model)):
        raise InputError("This model has no bayesieve prior or likelihood. Use pm.sample.")
    if not isinstance(random_seed, int | np.integer):
        random_seed = int(np.random.default_rng(random_seed).integers(2**31))
    rng = np.random.default_rng(random_seed)
    with _progress(progressbar) as report:
        budget = Budget(precision, max_seconds, chains, cores or available_cores(), report)
        budget.fixed_draws, budget.tuning_draws = draws, tune
        if conditional := _only_target(model, blocks, may_integrate=target_accept is None):
            trace = _sample_block(model, blocks[0], conditional, moves, exact, budget, rng)
        elif exact:
            raise InputError("Only a model whose one free variable is the indicators can be enumerated.")
        else:
            trace = run_pymc(model, blocks, moves, budget, rng, target_accept=target_accept)
            _add_priors(trace, model, blocks, budget, rng)
    settings = {"random_seed": int(random_seed), "precision": precision, "moves": moves}
    trace["posterior"].attrs |= {**settings, "sampling_time": budget.seconds}
    if budget.interrupted:
        trace["posterior"].attrs["interrupted"] = 1  # so that a loop over fits can stop too
    if not budget.converged:
        _warn_unless_converged(trace, blocks, budget)
    return trace


def exact(
    model: pm.Model | None = None, *, random_seed: int | np.random.Generator | None = None
) -> xr.DataTree:
    """Compute the posterior by enumeration, or refuse at once if that would take more than a few minutes.

    Returns
    -------
    DataTree
        The usual trace, of independent draws. `bs.inclusion` and `bs.edges` give its exact probabilities.
    """
    return sample(model, random_seed=random_seed, exact=True, max_seconds=math.inf)


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _check_pymc_arguments(draws: Any, tune: Any, target_accept: Any, unknown: dict[str, Any]) -> None:
    if unknown:
        raise InputError(
            f"bs.sample doesn't take {listing(list(unknown))}. Of PyMC's arguments it takes draws, tune, "
            "chains, cores, target_accept, random_seed and progressbar. For others use pm.sample, which "
            "runs the same steps."
        )
    for name, value, least in (("draws", draws, 1), ("tune", tune, 0)):
        if value is not None and not (isinstance(value, int | np.integer) and value >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if target_accept is not None and not 0 < target_accept < 1:
        raise InputError(f"target_accept must be between 0 and 1, not {target_accept!r}.")


def _only_target(model: pm.Model, blocks: list[Block], may_integrate: bool) -> Conditional | None:
    """That of a model which needs none of PyMC's steps."""
    if len(blocks) > 1:
        return None
    if len(model.free_RVs) == len(blocks[0].variables):
        return Conditional(model, blocks[0], {})
    origin = integrated(model, blocks[0]) if may_integrate else None
    return Conditional(model, blocks[0], {}, origin=origin) if origin else None


def _sample_block(
    model: pm.Model,
    block: Block,
    conditional: Conditional,
    moves: str,
    exact: bool | None,
    budget: Budget,
    rng: np.random.Generator,
) -> xr.DataTree:
    """Drive the kernels without PyMC."""
    name = conditional.name
    if model.deterministics:
        example = recorder(model)(model.initial_point())
        budget.derived_bytes = sum(example[each.name].nbytes for each in model.deterministics)

    def trace_of(solution: Solution) -> xr.DataTree:
        trace = as_trace(model, posterior_of(model, conditional, solution.draws, rng), solution.statistics)
        if solution.exact is not None:
            set_constant(trace, name, "exact", solution.exact.inclusion)
            trace["posterior"].attrs[f"{name}_log_evidence"] = solution.exact.log_evidence
        return trace

    judged: list[xr.DataTree] = []

    def verdict(solution: Solution, precision: float) -> Verdict:
        judged[:] = [trace_of(solution)]
        return check(judged[0], name, precision=precision)

    solved = solve(conditional, budget, rng, moves, exact, verdict)
    trace = judged[0] if judged and budget.converged else trace_of(solved)
    if not np.isnan(prior := conditional.prior_inclusion()).any():
        _set_prior(trace, name, prior)
    elif any(likelihood_of(term) for term in other_terms(model, block)):
        _add_priors(trace, model, [block], budget, rng)
    elif not budget.interrupted:
        alone = solve(conditional.without_likelihoods(), prior_budget := _fresh(budget), rng)
        if not prior_budget.spent:
            _set_prior(trace, name, alone.inclusion)
    return trace


def _add_priors(
    trace: xr.DataTree, model: pm.Model, blocks: list[Block], budget: Budget, rng: np.random.Generator
) -> None:
    """Where the prior has no closed form, sample the model without its likelihoods."""
    names = {block.indicators.name for block in blocks if block.factors}
    if budget.spent or all(probabilities(Fit(trace, name))["prior"].notna().all() for name in names):
        return
    prior_budget = _fresh(budget)
    drawn = sample_prior(model, prior_budget, rng)
    for name in names if not prior_budget.spent else ():
        _set_prior(trace, name, Fit(drawn, name).indicators.mean(axis=(0, 1)))


def _fresh(budget: Budget) -> Budget:
    """The budget of a run on the prior, which is cheap. It may overrun a little rather than be starved."""
    seconds = min(max(budget.left, budget.max_seconds / 8), budget.max_seconds / 4)
    return Budget(budget.precision, seconds, budget.chains, budget.cores, budget.report)


def _set_prior(trace: xr.DataTree, name: str, prior: NDArray[np.float64]) -> None:
    set_constant(trace, name, "prior", prior)
    trace["sample_stats"].dataset[f"{name}_prior_is_whole"].values[...] = True


def _warn_unless_converged(trace: xr.DataTree, blocks: list[Block], budget: Budget) -> None:
    cause = f"The {budget.max_seconds:g} seconds ran out first. " if budget.spent else ""
    cause = "Sampling was interrupted first. " if budget.interrupted else cause
    for name in dict.fromkeys(block.indicators.name for block in blocks):
        if not (verdict := check(trace, name)):
            warnings.warn(f"{cause}{verdict}", ConvergenceWarning, stacklevel=3)


@contextmanager
def _progress(shown: bool) -> Iterator[Callable[[Progress], None]]:
    if not shown:
        yield lambda progress: None
        return
    with ProgressBar(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Searching", total=None)
        yield lambda progress: bar.update(
            task, description=progress.stage, completed=progress.share, total=1.001
        )
