"""Score an inferred network against a reference."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.data.networks.network import Network
from bayesieve.data.networks.rule import Rule, WideRule
from bayesieve.diagnostics.answers.inclusion import probabilities
from bayesieve.diagnostics.answers.network import best_network, network_family_of
from bayesieve.diagnostics.answers.target_fits import TargetFits
from bayesieve.diagnostics.fit import Fit
from bayesieve.formulas.formula import Literal, substitute
from bayesieve.models.priors.graph import edge_mask


def score_network(
    fit: xr.DataTree | Network | TargetFits, reference: Any, *, var_name: str | None = None
) -> pd.Series:
    """Compare a fit, or one network, with a known network.

    Parameters
    ----------
    fit
        A trace, a `Network`, or the result of `fit_targets`.
    reference
        A `Network`, a networkx graph, a table with ``source`` and ``target``, or a list of such pairs.

    Returns
    -------
    Series
        ``aupr`` is the average precision of the edges ranked by probability, and ``aupr_by_chance`` the share
        of true edges; both leave self-loops out. A link is a pair of nodes, whichever way its edge points:
        ``links`` are those of the reference, ``links_found`` those over 1/2, ``links_recovered``
        both, and ``links_by_chance`` what as many random links would recover. Against a `Network`,
        ``parent_sets`` is the share of nodes whose parents are right in the best network, and
        ``correct_rate`` the share whose rule is right too (Han et al. 2014).

    Examples
    --------
    >>> truth = bs.Network.from_rules({"A": "!C", "B": "A", "C": "A & B"})
    >>> guess = bs.Network.from_rules({"A": "!C", "B": "A", "C": "A | B"})
    >>> bs.score_network(guess, truth)[["parent_sets", "correct_rate"]].round(2).tolist()
    [1.0, 0.67]
    """
    from sklearn.metrics import average_precision_score

    if isinstance(fit, Network):
        names, boolean = fit.names, True
        probability = edge_mask(fit.edges, names).astype(float)
        linked = probability + probability.T > 0
    elif isinstance(fit, TargetFits):
        index = pd.Index(fit.names, tupleize_cols=False)
        names, boolean, probability = index.tolist(), False, np.zeros((len(index), len(index)))
        ends = tuple(index.get_indexer(fit.edges[end]) for end in ("source", "target"))
        probability[ends] = fit.edges["probability"]
        linked = np.maximum(probability, probability.T) > 0.5
    else:
        view = Fit(fit, var_name)
        names, boolean = view.names, network_family_of(view).levels.counts.max() <= 2
        probability = probabilities(view)["probability"].to_numpy().reshape(len(names), len(names))
        linked = (
            np.mean([(chain | chain.swapaxes(1, 2)).mean(axis=0) for chain in view.indicators], axis=0) > 0.5
        )
    true = edge_mask(reference.edges if isinstance(reference, Network) else reference, names)
    if isinstance(fit, TargetFits):  # nothing was said of the edges into other nodes
        true &= (fitted := index.isin(fit.targets.index))
    between = ~np.eye(len(names), dtype=bool) & (fitted if isinstance(fit, TargetFits) else True)
    scores = {
        "aupr": average_precision_score(true[between], probability[between])
        if true[between].any()
        else np.nan,
        "aupr_by_chance": true[between].sum() / max(between.sum(), 1),
        **_link_scores(linked, true | true.T),
    }
    if isinstance(reference, Network) and boolean and not isinstance(fit, TargetFits):
        scores |= rule_scores(
            fit if isinstance(fit, Network) else best_network(fit, var_name=var_name), reference
        )
    return pd.Series(scores)


def rule_scores(network: Network, reference: Network) -> dict[str, float]:
    """The shares of nodes with the right parents, and with the right rule too."""
    if absent := [name for name in network.names if name not in reference.names]:
        raise InputError(f"The reference has no node {listing(absent)}.")
    places = {name: place for place, name in enumerate(network.names)}
    pairs = [
        (
            network.rules[places[name]],
            _renumbered(rule, [places[reference.names[parent]] for parent in rule.parents]),
        )
        for name, rule in zip(reference.names, reference.rules, strict=True)
        if name in places
    ]
    return {
        "parent_sets": float(np.mean([own.parents == true.parents for own, true in pairs])),
        "correct_rate": float(np.mean([own == true for own, true in pairs])),
    }


def _renumbered(rule: Rule | WideRule, parents: list[int]) -> Rule | WideRule:
    if isinstance(rule, WideRule):
        ranks = np.argsort(np.argsort(parents)).tolist()
        moved = substitute(rule.formula, lambda leaf: Literal(ranks[leaf.input], leaf.levels))
        return WideRule(tuple(sorted(parents)), moved)
    if not parents:
        return rule
    return Rule.reduced(
        sorted(parents), np.reshape(rule.truth, (2,) * len(parents)).transpose(np.argsort(parents))
    )


def _link_scores(found: NDArray[np.bool_], true: NDArray[np.bool_]) -> dict[str, float]:
    pairs = np.triu_indices(len(true), 1)
    found, true = found[pairs], true[pairs]
    return {
        "links": int(true.sum()),
        "links_found": int(found.sum()),
        "links_recovered": int((found & true).sum()),
        "links_by_chance": found.sum() * true.sum() / max(len(true), 1),
    }
