"""From a table to a network in one call, with the modelling choices made from the data."""

import dataclasses
import warnings
from typing import Any

import numpy as np
import xarray as xr

from bayesieve.data.errors import InputError
from bayesieve.data.networks.series import check_rows
from bayesieve.diagnostics.convergence.check import DEFAULT_PRECISION, ConvergenceWarning
from bayesieve.kernels.runtime.clock import allowing, out_of_time, working_clock
from bayesieve.models.networks.choice import FEWEST_CUTS, spread_cuts
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.models.networks.network import chosen_family, model_of
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.models.priors.prior_distribution import fixed_prior
from bayesieve.models.priors.subset import check_count
from bayesieve.samplers.chain import Target
from bayesieve.samplers.graphs.enumeration import enumeration_cost, log_normaliser
from bayesieve.samplers.graphs.sampler import GraphSampler
from bayesieve.workflows.fitting.sample import DEFAULT_MAX_SECONDS, sample

AFFORDABLE = 1.5e10  # operations of about a nanosecond, for all cuts together
PILOT_COSTS = {2: 2e9, 3: 1e8}  # up to which the noise models are compared with so many parents
MOST_CUTS = 32
PILOT_SHARE = 0.25  # of max_seconds
LEAST_SECONDS = 1e-3
PILOT_DRAWS = 8  # in each tenth of tuning


def infer_network(
    data: Any,
    series: Any = None,
    *,
    time: Any = None,
    intervened: Any = None,
    pseudotime: Any = None,
    nodes: str | None = None,
    hubs: bool | None = None,
    power: float | None = None,
    noise: str | None = None,
    cut: Any = "default",
    cuts: int | None = None,
    offsets: bool | None = None,
    max_parents: int | None = None,
    flip_rate: Any = (1.0, 9.0),
    root_rate: Any = (1.0, 1.0),
    precision: float = DEFAULT_PRECISION,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    random_seed: int | np.random.Generator | None = None,
    cores: int | None = None,
    progressbar: bool = False,
    **prior: Any,
) -> xr.DataTree:
    """Infer a network from independent rows, time series, steady states or single cells.

    What is left at None is chosen from the data, and recorded in ``trace.posterior.attrs`` under the same
    name; ``summary`` there says it in words.

    Parameters
    ----------
    data
        A table with a row for each sample or time, and a column for each node.
    series, time, intervened, offsets, cut, flip_rate, root_rate
        See `BooleanNetwork`. In a table of series, a row with no series and no time is a steady state.
    pseudotime
        Each cell's, or the name of that column; or one for each branch, empty off it. The means of up to 18
        bins along each branch are then the series, and ``series`` names each cell's batch.
    nodes
        "boolean", or "continuous" for those of `ContinuousNetwork`. By default, continuous for measurements
        without two clear clusters, for steady states and for a pseudotime; but Boolean if ``noise``,
        ``cut``, ``cuts`` or ``offsets`` is given. Rules and predictions are of the levels either way.
    hubs
        Learn each node's propensity to regulate. By default, for continuous nodes.
    power
        To which the likelihood of continuous nodes is raised. The default, 1/2, keeps the probabilities
        honest where the model fits only roughly.
    noise
        "flip" or "cell". By default, the one under which the data are more probable; but "cell" if they
        have more levels, or are continuous without two clear clusters.
    cuts
        For continuous columns, how many cuts to pool around the default one, so that an edge that hangs on
        one threshold isn't sure. From 8 to 32 by the size of the job; 1 if ``cut`` is given. Rules and
        predictions are read at the central cut.
    max_parents
        3, or 2 for a time series in which three would take long to enumerate.
    precision, max_seconds, random_seed, cores, progressbar
        See `sample`. The seconds cover the choice of the noise model too, which may take a quarter of them.
    **prior
        ``expected_parents``, ``regulators``, ``required``, ``forbidden``, ``weights``, ``self_loops`` and
        ``acyclic``: see `Graph`.

    Returns
    -------
    DataTree
        For `edges`, `rules`, `best_network`, `attractors`, `predict` and the other answers.

    Examples
    --------
    >>> truth = bs.Network.from_rules({"A": "!C", "B": "A", "C": "A & B"})
    >>> data = truth.simulate(30, series=5, random_seed=1)
    >>> trace = bs.infer_network(data, "series", time="time", random_seed=1)
    >>> trace.posterior.attrs["noise"]
    'flip'
    """
    started, cut_short = working_clock(), False
    if not max_seconds > 0:
        raise InputError("max_seconds must be positive.")
    rows = check_rows(data, series, time, intervened, pseudotime)
    boolean_only = {"noise": noise, "cuts": cuts, "offsets": offsets}
    family = chosen_family(rows, nodes, cut, power, hubs, flip_rate, root_rate, **boolean_only)
    if check_count("cuts", cuts, 100) == 0:
        raise InputError("cuts must be at least 1.")
    if not family.may_pool_cuts or (cuts is None and not (isinstance(cut, str) and cut == "default")):
        cuts = 1
    graph = _graph(family, 3 if max_parents is None else max_parents, prior)
    odds = np.nan
    if noise is None and family.may_flip:
        flipped = dataclasses.replace(family, noise="flip")
        try:
            with allowing(1, PILOT_SHARE * max_seconds):
                pilot = _pilot_prior(family, graph)
                odds = _log_evidence(flipped, pilot) - _log_evidence(family, pilot)
        except TimeoutError:
            cut_short = True
        family = flipped if odds > 0 else family
    if max_parents is None:
        max_parents = 2 if AFFORDABLE < _cost(family, graph) * (cuts or FEWEST_CUTS) < np.inf else 3
    cuts = cuts or int(
        np.clip(AFFORDABLE / 4 / _cost(family, graph.capped(max_parents)), FEWEST_CUTS, MOST_CUTS)
    )
    if cuts > 1:
        family = dataclasses.replace(family, cuts=spread_cuts(family.data, family.levels, cuts))
    model = model_of(family, max_parents=max_parents, **prior)
    settings: dict = {
        "precision": precision,
        "max_seconds": max(round(max_seconds - (working_clock() - started), 1), LEAST_SECONDS),
        "cores": cores,
        "progressbar": progressbar,
    }
    trace = sample(model, random_seed=random_seed, **settings)
    chosen = {"noise": family.noise, "cuts": cuts, "offsets": int(family.offsets), "max_parents": max_parents}
    trace["posterior"].attrs |= {
        **chosen,
        "nodes": family.node_kind,
        "hubs": int(family.hubs),
        "log_odds_of_flip": odds,
        "summary": family.summary(max_parents, odds),
    }
    if cut_short:
        _mark_cut_short(trace)
    return trace


def _graph(family: NetworkFamily, max_parents: int, prior: dict[str, Any]) -> GraphPrior:
    fixed = fixed_prior(model_of(family, max_parents=max_parents, **prior)["edges"])
    if fixed is None:
        raise InputError(
            "infer_network takes fixed settings. For hyperpriors, write the model with bs.Graph."
        )
    return family.admit(fixed)


def _cost(family: NetworkFamily, graph: GraphPrior) -> float:
    return enumeration_cost(Target.of(family, graph))


def _pilot_prior(family: NetworkFamily, graph: GraphPrior) -> GraphPrior:
    """One prior for both noise models, with few enough parents to be quick under the slower, cell noise."""
    if graph.acyclic:
        return graph
    fitting = [size for size, most in PILOT_COSTS.items() if _cost(family, graph.capped(size)) < most]
    return graph.capped(max(fitting, default=1))


def _log_evidence(family: NetworkFamily, graph: GraphPrior) -> float:
    """Up to a constant of the prior: exactly for time series, and else that of the best graph found."""
    target = Target.of(family, graph)
    if not graph.acyclic:
        return log_normaliser(target)
    chain, best = GraphSampler(target).chain(target, np.random.default_rng(0), graph.start(), 0), -np.inf
    for tenth in np.repeat(np.arange(1, 11), PILOT_DRAWS):
        if out_of_time():
            raise TimeoutError
        best = max(best, chain.tune(1, tenth / 10).log_posterior[0])
    return best


def _mark_cut_short(trace: xr.DataTree) -> None:
    """The fit may be sound, but more time could have chosen another model."""
    statistics = trace["sample_stats"]
    statistics["edges_cut_short"] = xr.ones_like(statistics.dataset["edges_size"])
    message = "There was no time to compare the noise models, so cell noise was taken."
    trace["posterior"].attrs["summary"] += f" {message}"
    warnings.warn(f"{message} Give `noise`, or more seconds.", ConvergenceWarning, stacklevel=3)
