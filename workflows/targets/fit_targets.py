"""A network of thousands of nodes: each in turn is the target, on all cores or on a cluster."""

import hashlib
import warnings
from collections.abc import Iterable
from contextlib import closing
from importlib.metadata import version
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, unknown_name
from bayesieve.data.networks.series import check_rows
from bayesieve.diagnostics.answers.target_fits import TargetFits
from bayesieve.diagnostics.convergence.check import DEFAULT_PRECISION, ConvergenceWarning
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.models.networks.network import chosen_family
from bayesieve.models.priors.subset import check_count, check_positive
from bayesieve.models.priors.target_prior import TargetPriors
from bayesieve.workflows.executor import Executor
from bayesieve.workflows.fitting.sample import DEFAULT_MAX_SECONDS
from bayesieve.workflows.targets.continuous_nodes import ContinuousNodes
from bayesieve.workflows.targets.journal import Journal
from bayesieve.workflows.targets.node_models import NodeFit, NodeModel, SampledNodes, ScoredNodes, Settings
from bayesieve.workflows.targets.time_left import counting

NODE_MODELS: dict[str, type[NodeModel]] = {
    "boolean": ScoredNodes,
    "continuous": ContinuousNodes,
    "probit": SampledNodes,
}
LEAST_MIN_PROBABILITY = 1e-4  # a target keeps at most its number of inputs over this many edges


def fit_targets(
    data: Any,
    series: Any = None,
    *,
    model: str | None = None,
    time: Any = None,
    intervened: Any = None,
    pseudotime: Any = None,
    hubs: bool | None = None,
    power: float | None = None,
    targets: Any = None,
    cut: Any = "default",
    offsets: bool | None = None,
    expected_parents: float = 2.0,
    max_parents: int | None = None,
    regulators: Any = None,
    required: Any = None,
    forbidden: Any = None,
    weights: Any = None,
    min_probability: float = 0.01,
    precision: float = DEFAULT_PRECISION,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    random_seed: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    scheduler: Any = None,
    checkpoint: str | PathLike | None = None,
    progressbar: bool = False,
) -> TargetFits:
    """Find the parents of each node on its own, in time and memory that suit a whole genome.

    For time series, Boolean nodes give the exact posterior of `network_model` with cell noise. For
    independent rows the result is a dependency network: it may have cycles, and an edge says that the
    source helps to predict the target, not that it causes it.

    Parameters
    ----------
    data, series, time, intervened, cut
        See `BooleanNetwork`.
    pseudotime, hubs, power
        See `infer_network`. Propensities are learned from up to 200 targets, for continuous nodes only.
    model
        By default "continuous" or "boolean", as `infer_network` chooses its nodes.
        "continuous": all sets of a target's candidates are scored; of over 120, the best 120 alone.
        "boolean": a target is a noisy truth table of its parents' levels, and all parent sets are scored.
        "probit": its level is a probit of their uncut values, and is sampled; in a time series its own
        last value is always in.
    targets
        The nodes to explain; by default all.
    offsets
        Let a target differ between series; by default, if the data show that some node does. That makes
        Boolean nodes slower, by about the number of series.
    expected_parents, max_parents, regulators, required, forbidden, weights
        See `Graph`. ``max_parents`` defaults to 2, and to 10 for probit.
    min_probability
        Less probable edges aren't kept.
    precision, max_seconds
        For each target; see `sample`. Boolean and continuous targets are exact, unless the seconds run out.
    random_seed
        Each target's seed follows from it, so the workers don't change the result. By default that of
        the checkpoint, or else a new one.
    n_jobs
        Threads on this machine; by default, one for each core.
    scheduler
        A Dask client or a scheduler's address, to run there instead.
    checkpoint
        A file to which each target is added as it ends. A later call goes on from it, and refuses if the
        data or settings have changed.
    progressbar
        Show the progress and the time left on stderr.

    Returns
    -------
    TargetFits
        With the tables ``edges`` and ``targets``. Targets that ``failed`` or didn't converge raise a
        `ConvergenceWarning`, and the others are kept.

    Examples
    --------
    >>> data = np.random.default_rng(0).integers(2, size=(60, 30))
    >>> data[1:, 7] = data[:-1, 2] ^ data[:-1, 5]
    >>> fits = bs.fit_targets(data, series=[0] * 60, targets=[7])
    >>> sorted(bs.edges(fits)["source"][:2])
    [2, 5]
    """
    if model is not None and model not in NODE_MODELS:
        raise unknown_name(model, NODE_MODELS, "node model")
    if not (0 < precision < 1 and max_seconds > 0):
        raise InputError("precision must be between 0 and 1, and max_seconds must be positive.")
    if not LEAST_MIN_PROBABILITY <= min_probability <= 1:
        raise InputError(
            f"min_probability must be from {LEAST_MIN_PROBABILITY:g} to 1, not {min_probability}."
        )
    executor = Executor(-1 if n_jobs is None else n_jobs, scheduler, threads=True)
    rows = check_rows(data, series, time, intervened, pseudotime)
    family = chosen_family(rows, "boolean" if model == "probit" else model, cut, power, hubs, offsets=offsets)
    model = model or family.node_kind
    if hubs and not NODE_MODELS[model].learns_hubs:
        raise InputError("Only continuous targets take `hubs`.")
    wanted = (
        range(len(family.names)) if targets is None else np.unique(family.data.positions(targets)).tolist()
    )
    largest = NODE_MODELS[model].usual_max_parents if max_parents is None else max_parents
    sizes = (
        float(check_positive("expected_parents", expected_parents)),
        int(check_count("max_parents", largest) or 0),
    )
    knowledge = {"regulators": regulators, "required": required, "forbidden": forbidden, "weights": weights}
    loops = family.prior_defaults()["self_loops"] == "free"
    priors = TargetPriors.of(family.names, family.candidates, sizes, loops, **knowledge)
    journal = None if checkpoint is None else Journal(Path(checkpoint))
    settings = Settings(
        float(min_probability), float(precision), float(max_seconds), _seed(random_seed, journal)
    )
    nodes = NODE_MODELS[model](family, priors, settings)
    used = {
        "model": model,
        "time_series": family.lagged,
        "expected_parents": priors.expected_parents,
        "max_parents": priors.max_parents,
        **family.node_settings,
        **{name: getattr(settings, name) for name in nodes.decided_by},
        "random_seed": settings.seed,
        "version": version("bayesieve"),
    }
    earlier = journal.begin(used | _digests(family, priors)) if journal else ()
    done, failed = _run(
        nodes, wanted, (NodeFit(**entry) for entry in earlier), executor, journal, progressbar
    )
    ordered = [done[target] for target in wanted if target in done]
    fits = _tabulate(ordered, nodes.signs(ordered), failed, family.names, used)
    for problem in fits.problems:
        warnings.warn(problem, ConvergenceWarning, stacklevel=2)
    return fits


def _seed(random_seed: int | np.random.Generator | None, journal: Journal | None) -> int:
    if random_seed is None and journal and journal.job:
        return journal.job["random_seed"]
    drawn = np.random.default_rng(random_seed).integers(2**31)
    return int(random_seed if isinstance(random_seed, int | np.integer) else drawn)


def _digests(family: NetworkFamily, priors: TargetPriors) -> dict[str, str]:
    """All that decides the result and is too long to write out."""
    design, values = family.design, family.data.values
    parts = {
        "the column names": [np.array(repr(family.names))],
        "the data": [np.isnan(values), np.nan_to_num(values)],
        "series, time or intervened": [design.before, design.after, design.series, design.held, design.times],
        "the cuts": [np.nan_to_num(family.levels.points), family.levels.counts],
        "regulators": [priors.regulators],
        "required": [priors.required.indptr, priors.required.indices],
        "weights or forbidden": [priors.log_weight.indptr, priors.log_weight.indices, priors.log_weight.data],
    }
    return {name: _digest(arrays) for name, arrays in parts.items()}


def _digest(arrays: Iterable[np.ndarray | None]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(b"none" if array is None else repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()[:16]


def _run(
    nodes: NodeModel,
    wanted: Iterable[int],
    earlier: Iterable[NodeFit],
    executor: Executor,
    journal: Journal | None,
    progressbar: bool,
) -> tuple[dict[int, NodeFit], dict[int, str]]:
    """Fit the targets that earlier runs lack, or that ran out of fewer seconds than there are now."""
    seconds, wanted, failed = nodes.settings.max_seconds, list(wanted), {}
    done = {fit.target: fit for fit in earlier if fit.ran_out is None or fit.ran_out >= seconds}
    left = [target for target in wanted if target not in done]
    with (
        warnings.catch_warnings(),  # libraries that mute warnings on two threads at once can leave them muted
        counting("Targets", len(wanted) - len(left), len(wanted), progressbar) as advance,
        closing(executor.as_finished(nodes, left)) as finished,
    ):
        for position, fit in finished:
            if isinstance(fit, Exception):
                failed[left[position]] = str(fit) if isinstance(fit, InputError) else repr(fit)
            else:
                done[fit.target] = fit
                if journal:
                    journal.add(fit._asdict())
            advance()
    return done, failed


def _tabulate(
    fits: list[NodeFit], signs: np.ndarray, failed: dict[int, str], names: list, settings: dict
) -> TargetFits:
    labels = pd.Index(names, tupleize_cols=False)

    def column(field: str, dtype: type) -> np.ndarray:
        return np.fromiter(chain.from_iterable(getattr(fit, field) for fit in fits), dtype)

    places = np.array([fit.target for fit in fits], int)
    edges = pd.DataFrame(
        {
            "source": labels[column("sources", int)],
            "target": labels[places.repeat([len(fit.sources) for fit in fits])],
            **{field: column(field, float) for field in ("probability", "mcse", "prior")},
            "sign": signs,
        }
    )
    targets = pd.DataFrame(
        [(fit.rows, fit.parents, fit.ran_out is None) for fit in fits],
        index=labels[places].rename("target"),
        columns=["rows", "parents", "converged"],
    ).astype({"converged": bool})
    edges = edges.sort_values("probability", ascending=False, kind="stable", ignore_index=True)
    causes = {names[target]: failed[target] for target in sorted(failed)}
    return TargetFits(edges, targets, causes, settings, names)
