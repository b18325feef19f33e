"""The answers that the report and the result files draw on, each computed once."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayesieve.cli.report.words import Names
from bayesieve.diagnostics.answers.coefficients import coefficients
from bayesieve.diagnostics.answers.credible import credible_sets
from bayesieve.diagnostics.answers.inclusion import edges, inclusion
from bayesieve.diagnostics.answers.rules import rules
from bayesieve.diagnostics.convergence.check import Verdict, check
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.priors.graph_prior import log_column_sums

SURE = 0.9
LIKELY = 0.5
STRONG = 20.0  # a Bayes factor
RARE = 0.005  # the draws don't measure a smaller share well


class Answers:
    """One fit, with the user's words for its outcome and variables."""

    def __init__(
        self, trace: xr.DataTree, target: str | None = None, symbols: Mapping[Any, str] | None = None
    ) -> None:
        self.trace, self.fit, self.names = trace, Fit(trace), Names(symbols or {})
        self.target = "the outcome" if target is None else f"“{target}”"
        self.kind, self.is_network = self.family.kind, self.family.kind == "network"
        self.samples = len(self.family.design.after if self.is_network else self.family.X.rows)
        self.unit = "transition" if self.is_network and self.family.lagged else "sample"

    @property
    def family(self) -> Any:
        return self.fit.family

    @cached_property
    def verdict(self) -> Verdict:
        return check(self.trace)

    @cached_property
    def inclusion(self) -> pd.DataFrame:
        return inclusion(self.trace)

    @cached_property
    def edges(self) -> pd.DataFrame:
        return edges(self.trace)

    @cached_property
    def credible_sets(self) -> pd.DataFrame:
        """Those that the data found: a forced variable is in one whatever they say."""
        sets = credible_sets(self.trace)
        if self.is_network:
            return sets
        return sets.loc[[not set(members) & set(self.forced) for members in sets["variables"]]]

    @cached_property
    def rules(self) -> pd.DataFrame:
        return rules(self.trace)

    @cached_property
    def forced(self) -> list:
        return self.inclusion.index[self.inclusion["prior"] > 1 - 1e-9].tolist()

    @cached_property
    def candidates(self) -> pd.Series:
        """The probabilities of the variables that were neither forced in nor ruled out."""
        return self.inclusion["probability"][self.inclusion["prior"] != 0].drop(self.forced)

    @cached_property
    def sure(self) -> list:
        return self.candidates.index[self.candidates >= SURE].tolist()

    @cached_property
    def groups(self) -> list[dict[str, Any]]:
        """The credible sets of which no member is sure by itself."""
        sets = self.credible_sets.to_dict("records")
        return [each for each in sets if not set(each["variables"]) & set(self.sure)]

    @cached_property
    def free_sizes(self) -> NDArray[np.int32]:
        """How many candidates each draw holds."""
        return self.fit.indicators.sum(axis=2, dtype=np.int32).ravel() - len(self.forced)

    @property
    def largest_size(self) -> int | None:
        """The most candidates that the prior allows at a time."""
        prior = self.fit.record.prior
        return None if prior is None else min(len(prior.log_size) - 1, len(self.candidates))

    @cached_property
    def evidence(self) -> float:
        """The Bayes factor for some candidate mattering, over none. Past `STRONG` it is a lower bound."""
        if self.candidates.empty or not self.largest_size:
            return 1.0
        prior, empty = self.family.admit(self.fit.record.prior), self.free_sizes == 0
        none = np.exp(prior.log_probability(prior.start()) - prior.log_normaliser())
        counted = float(_odds_ratio(max(empty.mean(), RARE), none))
        if counted >= STRONG or empty.mean() >= RARE:
            return counted
        from bayesieve.workflows.evidence.bayes_factor import bayes_factor

        return float(np.exp(min(bayes_factor(self.trace).log, 100)))  # the prior itself seldom allows none

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        return coefficients(self.trace).reset_index()

    @cached_property
    def links(self) -> pd.DataFrame:
        """The edges between two nodes that the data decide. Without time, a pair's two edges are one link."""
        table = self.edges[(self.edges["source"] != self.edges["target"]) & ~self.edges["prior"].isin([0, 1])]
        if self.family.lagged:
            return table.assign(directed=True)
        pairs = pd.Series(map(frozenset, zip(table["source"], table["target"], strict=True)), table.index)
        links = table.assign(probability=table["link"], directed=table["probability"] >= SURE)
        links["prior"] = table["prior"].groupby(pd.factorize(pairs)[0]).transform("sum")
        return links[~pairs.duplicated()].sort_values("probability", ascending=False, kind="stable")

    @cached_property
    def unattributed(self) -> list:
        """The nodes that surely have another node for a parent, though none is surely the one."""
        sure = self.links[self.links["probability"] >= SURE]
        explained = {*sure["target"], *sure["source"][~sure["directed"]]}
        driven = self._node_evidence.index[self._node_evidence >= STRONG]
        return [name for name in driven if name not in explained]

    @cached_property
    def network_evidence(self) -> float:
        """The mean Bayes factor of a link, or of a node's having any parent.

        Among many nodes some link is probable by chance, but in noise these means are about 1.
        """
        absent = np.maximum(1 - self.links["probability"], 1 / self.fit.indicators[..., 0, 0].size)
        factors = _odds_ratio(absent, 1 - self.links["prior"])
        return float(np.nanmax([0.0, factors.mean(), self._node_evidence.mean()]))

    @cached_property
    def _node_evidence(self) -> pd.Series:
        """For each node that may have another for a parent, the Bayes factor for that."""
        prior, draws = self.family.admit(self.fit.record.prior), self.fit.indicators
        parents = draws.sum(axis=2, dtype=np.int16) - np.diagonal(draws, axis1=2, axis2=3)
        parents -= prior.required.sum(axis=0) - prior.required.diagonal()
        others = np.where(np.eye(len(self.fit.names), dtype=bool), -np.inf, prior.log_weight)
        by_size = prior.log_size + log_column_sums(others, prior.log_size.shape[1] - 1)
        before = np.exp(by_size[:, 0] - logsumexp(by_size, axis=1))
        after = np.maximum((parents == 0).mean(axis=(0, 1)), 1 / parents[..., 0].size)
        return pd.Series(_odds_ratio(after, before), self.fit.names)[before < 1]


def _odds_ratio(posterior_none: Any, prior_none: Any) -> Any:
    """How the data changed the odds against "none"."""
    return (1 - posterior_none) / posterior_none * prior_none / np.maximum(1 - prior_none, 1e-300)
