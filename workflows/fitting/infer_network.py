"""From a table to a network in one call, with the modelling choices made from the data."""

import dataclasses
import warnings
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayesieve.data.errors import InputError
from bayesieve.data.networks.series import check_network
from bayesieve.diagnostics.convergence.check import DEFAULT_PRECISION, ConvergenceWarning
from bayesieve.kernels.runtime.clock import allowing, out_of_time, working_clock
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.models.networks.network import model_of, network_family
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.models.priors.prior_distribution import fixed_prior
from bayesieve.models.priors.subset import check_count
from bayesieve.samplers.chain import Target
from bayesieve.samplers.graphs.enumeration import enumerate_graphs, enumeration_cost
from bayesieve.samplers.graphs.sampler import GraphSampler
from bayesieve.workflows.fitting.sample import DEFAULT_MAX_SECONDS, sample

AFFORDABLE = 1.5e10  # operations of about a nanosecond, for all cuts together
PILOT_COSTS = {2: 2e9, 3: 1e8}  # up to which the noise models are compared with so many parents
FEWEST_CUTS, MOST_CUTS = 8, 32
CUT_REACH = 1.6  # how far a cut may move, in standard deviations of the values on that side of it
PILOT_SHARE = 0.25  # of max_seconds
LEAST_SECONDS = 1e-3
PILOT_DRAWS = 8  # in each tenth of tuning
MOST_DOUBTFUL = 0.1  # the share of values that the cut decides, up to which the data count as two-state


def infer_network(
    data: Any,
    series: Any = None,
    *,
    time: Any = None,
    intervened: Any = None,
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
    """Infer a Boolean network from independent rows or from time series.

    What is left at None is chosen from the data, and recorded in ``trace.posterior.attrs`` under the same
    name; ``summary`` there says it in words.

    Parameters
    ----------
    data
        A table with a row for each sample or time, and a column for each node.
    series, time, intervened, offsets, cut, flip_rate, root_rate
        See `BooleanNetwork`.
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
    columns, design = check_network(data, series, time, intervened)
    family = network_family(columns, design, noise or "cell", flip_rate, root_rate, offsets, cut)
    if check_count("cuts", cuts, 100) == 0:
        raise InputError("cuts must be at least 1.")
    if not _movable(family).any() or (cuts is None and not (isinstance(cut, str) and cut == "default")):
        cuts = 1
    graph = _graph(family, 3 if max_parents is None else max_parents, prior)
    odds = np.nan
    if noise is None and _is_two_state(family):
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
        np.clip(AFFORDABLE / 4 / _cost(family, _capped(graph, max_parents)), FEWEST_CUTS, MOST_CUTS)
    )
    if cuts > 1:
        family = dataclasses.replace(family, cuts=spread_cuts(family, cuts))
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
        "log_odds_of_flip": odds,
        "summary": _summary(family, max_parents, odds),
    }
    if cut_short:
        _mark_cut_short(trace)
    return trace


def spread_cuts(family: NetworkFamily, count: int) -> NDArray[np.float64]:
    """[cut, node]: thresholds spread evenly around each node's own, in a different order for each node.

    They go no further than the median of either side, and stay close where the two sides are tight clusters.
    """
    cuts, rng = np.tile(family.levels.points[:, 0], (count, 1)), np.random.default_rng(0)
    for node in np.flatnonzero(_movable(family)):
        values, centre = family.data.values[:, node].astype(float), cuts[0, node]
        sides = values[values <= centre], values[values > centre]
        down, up = (min(abs(np.median(side) - centre), CUT_REACH * side.std()) for side in sides)
        shifts = (2 * rng.permutation(count) + 1) / count - 1
        cuts[:, node] = centre + shifts * np.where(shifts < 0, down, up)
    return cuts


def _is_two_state(family: NetworkFamily) -> bool:
    """Whether one flip rate makes sense. The errors of a cut through a continuum are no flips."""
    cuts, values = spread_cuts(family, FEWEST_CUTS), family.data.values
    doubtful = (values > cuts.min(axis=0)) & (values <= cuts.max(axis=0))
    return bool(family.levels.counts.max() <= 2 and doubtful.mean() <= MOST_DOUBTFUL)


def _movable(family: NetworkFamily) -> NDArray[np.bool_]:
    return family.levels.continuous & (family.levels.counts == 2) & family.candidates


def _graph(family: NetworkFamily, max_parents: int, prior: dict[str, Any]) -> GraphPrior:
    fixed = fixed_prior(model_of(family, max_parents=max_parents, **prior)["edges"])
    if fixed is None:
        raise InputError(
            "infer_network takes fixed settings. For hyperpriors, write the model with bs.Graph."
        )
    return family.admit(fixed)


def _capped(graph: GraphPrior, largest: int) -> GraphPrior:
    return graph._replace(
        log_size=np.where(np.arange(graph.log_size.shape[1]) > largest, -np.inf, graph.log_size)
    )


def _cost(family: NetworkFamily, graph: GraphPrior) -> float:
    return enumeration_cost(Target.of(family, graph))


def _pilot_prior(family: NetworkFamily, graph: GraphPrior) -> GraphPrior:
    """One prior for both noise models, with few enough parents to be quick under the slower, cell noise."""
    if graph.acyclic:
        return graph
    fitting = [size for size, most in PILOT_COSTS.items() if _cost(family, _capped(graph, size)) < most]
    return _capped(graph, max(fitting, default=1))


def _log_evidence(family: NetworkFamily, graph: GraphPrior) -> float:
    """Up to a constant of the prior: exactly for time series, and else that of the best graph found."""
    rng, start, target = np.random.default_rng(0), graph.start(), Target.of(family, graph)
    if not graph.acyclic:
        return enumerate_graphs(target, 1, rng).log_evidence + float(logsumexp(family.log_joint(start)))
    chain, best = GraphSampler(target).chain(target, rng, start, 0), -np.inf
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


def _summary(family: NetworkFamily, max_parents: int, odds: float) -> str:
    other = "cell" if family.noise == "flip" else "flip"
    parts = [f"{family.noise.capitalize()} noise"]
    parts[0] += "" if np.isnan(odds) else f" (the data favour it over {other} noise by {abs(odds):.1f} nats)"
    if family.noise == "cell" and not _is_two_state(family):
        parts[0] += " (a rate for each state of a node's parents, since the values aren't clearly on or off)"
    parts.append(f"up to {max_parents} parents a node")
    parts += ["nodes may differ between series"] * family.offsets
    parts += [] if family.cuts is None else [f"{len(family.cuts)} cuts pooled"]
    return "; ".join(parts) + "."
