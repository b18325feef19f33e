"""Answers for networks: the best network, its noise, and the graph of probable edges."""

from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.data.networks.network import Network
from bayesieve.diagnostics.answers.inclusion import edges
from bayesieve.diagnostics.answers.target_fits import TargetFits
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.networks.draws import RuleDraws
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.models.networks.rules import rule_draws
from bayesieve.models.priors.graph_prior import on_cycles

if TYPE_CHECKING:
    import networkx as nx

RATE_DRAWS = 400


def best_network(trace: xr.DataTree, *, var_name: str | None = None) -> Network:
    """The network in which each node has its most probable parents and rule, as far as no cycle forbids.

    That makes the expected number of correct nodes largest. A node's rule has only the parents that it
    depends on, so under cell noise it may lack an edge that shifts a rate without turning the node.

    Examples
    --------
    >>> truth = bs.Network.from_rules({"A": "!C", "B": "A", "C": "A & B"})
    >>> data = truth.simulate(30, series=5, random_seed=1)
    >>> bs.best_network(bs.infer_network(data, "series", time="time", random_seed=1))
    A = ~C
    B = A
    C = A & B
    """
    fit = Fit(trace, var_name)
    family, prior = network_family_of(fit), fit.record.prior
    draws = rule_draws(family, list(fit.states()))
    chances = draws.probability[draws.chosen]
    modes = draws.chosen[chances.argmax(axis=0), np.arange(len(fit.names))]
    if family.lagged and not getattr(prior, "acyclic", False):
        return network_of(family, draws, modes)
    best = draws.chosen[chances.sum(axis=1).argmax()].copy()
    for node in np.tile(np.argsort(-chances.max(axis=0), kind="stable"), 2):
        was, best[node] = best[node], modes[node]
        if was != modes[node] and len(on_cycles(_adjacency(draws.sets[best]))):
            best[node] = was
    return network_of(family, draws, best)


def noise_rates(trace: xr.DataTree, *, var_name: str | None = None) -> pd.DataFrame:
    """The flip rate, under flip noise, and the rate at which each node is on when it is a root.

    Returns
    -------
    DataFrame
        Indexed by ``parameter`` ("flip_rate" or "root_rate") and ``node``, with the posterior ``mean`` and a
        95% interval from ``low`` to ``high``. ``probability`` is that of the node's having no parents.
    """
    from scipy.stats import beta

    fit, rows = Fit(trace, var_name), []
    family = network_family_of(fit)
    if family.noise == "flip":
        mean, variance = _flip_rate_moments(fit)
        size = mean * (1 - mean) / max(variance, 1e-18) - 1  # given the rules, the posterior is a Beta
        interval = beta(mean * size, (1 - mean) * size).interval(0.95) if variance > 1e-15 else (mean, mean)
        rows.append(("flip_rate", "", mean, *np.minimum(interval, 0.5), 1.0))
    for node, share in enumerate(1 - fit.indicators.any(axis=2).mean(axis=(0, 1))):
        if share > 0 and family.candidates[node]:
            rate = beta(*_root_shapes(family, node))
            rows.append(("root_rate", fit.names[node], rate.mean(), *rate.interval(0.95), share))
    columns = ["parameter", "node", "mean", "low", "high", "probability"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:2])


def to_networkx(
    trace: xr.DataTree | TargetFits, least: float = 0.5, *, var_name: str | None = None
) -> "nx.DiGraph":
    """All nodes, and the edges with at least this probability, which carry the columns of `edges`.

    ``networkx.write_graphml`` saves it for Cytoscape or Gephi.
    """
    import networkx as nx

    table, graph = edges(trace, var_name), nx.DiGraph()
    graph.add_nodes_from(node_names(trace, var_name))
    for row in table[table["probability"] >= least].to_dict("records"):
        graph.add_edge(row.pop("source"), row.pop("target"), **row)
    return graph


def node_names(fit: xr.DataTree | TargetFits, var_name: str | None = None) -> list:
    """The nodes of a network's fit, of any size."""
    return fit.names if isinstance(fit, TargetFits) else Fit(fit, var_name).names


def network_family_of(fit: Fit) -> NetworkFamily:
    """The family of a fit that must be a network's."""
    if not fit.family.is_network:
        raise InputError("This is not the fit of a network.")
    return cast(NetworkFamily, fit.family)


def network_of(family: NetworkFamily, draws: RuleDraws, numbers: NDArray[np.int64]) -> Network:
    """The network of these rules, one for each node."""
    rules, rates = [draws.rule(number) for number in numbers], np.full(len(numbers), np.nan)
    for node in np.flatnonzero([not rule.parents for rule in rules]).tolist():
        ones, others = _root_shapes(family, node)
        rates[node] = ones / (ones + others) if family.candidates[node] else family.is_on(node)
    return Network(family.names, rules, rates)


def _flip_rate_moments(fit: Fit) -> tuple[float, float]:
    values, weights = [], []
    for state in fit.states(RATE_DRAWS):
        family = cast(NetworkFamily, state.family)
        values.append(family.rates.values)
        weights.append(state.share * family.rate_weights(state.indicators))
    mean = np.average(np.concatenate(values), weights=np.concatenate(weights))
    return mean, np.average((np.concatenate(values) - mean) ** 2, weights=np.concatenate(weights))


def _root_shapes(family: NetworkFamily, node: int) -> tuple[float, float]:
    """The Beta posterior of the rate of a root's highest level."""
    root = family.node(node, np.empty(0, np.int64))
    shapes = root.shapes + root.counts.sum(axis=0)
    return shapes[-1], shapes[:-1].sum()


def _adjacency(sets: NDArray[np.int64]) -> NDArray[np.bool_]:
    adjacency = np.zeros((len(sets) + 1, len(sets)), bool)  # the last row takes the padding
    adjacency[sets, np.arange(len(sets))[:, None]] = True
    return adjacency[:-1]
