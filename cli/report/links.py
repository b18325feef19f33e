"""The finding of a fit whose indicators are edges."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from bayesieve.cli.report.answers import LIKELY, SURE, Answers
from bayesieve.cli.report.evidence import HINT, STRONG, Finding, odds_ratio, strength, undecided
from bayesieve.cli.report.words import chance, counted, joined
from bayesieve.diagnostics.answers.inclusion import ALWAYS
from bayesieve.models.priors.graph_prior import GraphPrior


class Links:
    """The edges between two nodes that the data decide. Without time, a pair's two edges are one link."""

    def __init__(self, answers: Answers) -> None:
        assert answers.edges is not None
        self.answers, self.nodes = answers, counted(len(answers.fit.names), "variable")
        edges = answers.edges[~((answers.edges["prior"] == 0) | (answers.edges["prior"] > ALWAYS))]
        is_loop = edges["source"] == edges["target"]
        self.lagged, self.loops = "link" not in edges, edges[is_loop]
        self.links = edges[~is_loop].assign(directed=True) if self.lagged else _paired(edges[~is_loop])
        self.sure = self.links[self.links["probability"] >= SURE]
        sets = answers.credible_sets
        self.unattributed = sets["target"][sets["size"] > 1].unique().tolist()

    def finding(self) -> Finding:
        """The Bayes factor is of the whole network, so it needs two checks before it speaks of links.

        Self-loops that aren't free can make it large alone. And many unlinked nodes make it small, even
        beside a link that is beyond chance: in noise, the data multiply a link's odds by 1 on average.
        """
        if self.links.empty:
            return Finding("nothing", "The settings left no link to choose.", [])
        evidence, rise = strength(self.answers), odds_ratio(self.answers, self.links).mean()
        prior = self.answers.fit.record.prior
        are_free = isinstance(prior, GraphPrior) and prior.free_loops
        by_loops = not (are_free or (odds_ratio(self.answers, self.loops) <= 1).all())
        if rise >= STRONG or (evidence == "strong" and not by_loops):
            return self._many() if self.sure.empty else self._clear()
        if evidence == "unknown":
            return undecided(self.answers, f"the {self.nodes} are linked")
        if evidence == "strong":
            return self._hint(
                "The past predicts the next step, but no link between two variables stands out."
            )
        if rise >= HINT or len(self.sure) or self.unattributed or (evidence == "hint" and not by_loops):
            return self._hint(f"The data only hint at links among the {self.nodes}.")
        return self._nothing()

    def _nothing(self) -> Finding:
        about, exact = self.answers.about, self.answers.verdict.exact
        scope = "Every network" if exact else "A sample of the networks"
        paragraphs = [
            f"{scope} that the prior allows was weighed, and no link stands out. {about.blind_spot} Among "
            "many pairs, noise alone makes some edges look probable.",
            f"This doesn't prove that there are no links: {counted(about.count, about.unit)} can hide weak "
            "ones, and the prior limits how many parents may act together.",
        ]
        shown = "The data show" if exact else "The search found"
        more = " more" * bool((self.answers.edges["prior"] > ALWAYS).any())  # type: ignore[index]
        return Finding("nothing", f"{shown} no{more} links among the {self.nodes}.", paragraphs)

    def _hint(self, headline: str) -> Finding:
        lead = f"{self._leaders()} Among many pairs, chance gives such leads now and then."
        return Finding("hint", headline, [lead, *self._notes()])

    def _many(self) -> Finding:
        headline = f"The {self.nodes} are linked, but the data can't say exactly how."
        lead = f"There is strong evidence of links, but none has a probability of {SURE:.0%}."
        return Finding("many", headline, [f"{lead} {self._leaders()}", *self._notes()])

    def _clear(self) -> Finding:
        listed = joined(map(self._spoken, self.sure.itertuples()), most=10)
        lead = f"Found with a probability of at least {SURE:.0%}: {listed}."
        if more := int((self.links["probability"] > LIKELY).sum()) - len(self.sure):
            lead += f" Another {'is' if more == 1 else f'{more:,} are'} more likely than not."
        headline = f"The data show {counted(len(self.sure), 'clear link')} among the {self.nodes}."
        return Finding("clear", headline, [lead, *self._notes()])

    def _leaders(self) -> str:
        top = (f"{self._spoken(link)} ({chance(link.probability)})" for link in self.links[:3].itertuples())
        return f"The likeliest: {joined(top)}."

    def _spoken(self, link: Any) -> str:
        names = self.answers.names
        return f"{names(link.source)} {'→' if link.directed else '—'} {names(link.target)}"

    def _notes(self) -> Iterator[str]:
        if self.lagged:
            yield "An arrow means that the first variable helps to predict the second one time step later."
        else:
            yield (
                "A link means that one variable helps to predict the other. Samples without an order in time "
                "often can't tell its direction, so it has an arrow only where that is clear too."
            )
        if self.unattributed:
            nodes = self.answers.names.joined(self.unattributed)
            yield f"For {nodes}, several variables stand in for each other as a parent: see Credible sets."


def _paired(edges: pd.DataFrame) -> pd.DataFrame:
    pairs = pd.Series(map(frozenset, zip(edges["source"], edges["target"], strict=True)), edges.index, object)
    links = edges.assign(probability=edges["link"], directed=edges["probability"] >= SURE)
    links["prior"] = edges["prior"].groupby(pd.factorize(pairs)[0]).transform("sum", min_count=1)
    return links[~pairs.duplicated()].sort_values("probability", ascending=False, kind="stable")
