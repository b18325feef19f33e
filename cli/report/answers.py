"""The answers that the report and the result files draw on, each computed once."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesieve.cli.report.factors import Factor, factors
from bayesieve.cli.report.shares import Part, has_background, parts, related
from bayesieve.cli.report.words import Names, Score
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns
from bayesieve.diagnostics.answers.association import UNCLEAR, Associations
from bayesieve.diagnostics.answers.coefficients import coefficients
from bayesieve.diagnostics.answers.credible import credible_sets
from bayesieve.diagnostics.answers.inclusion import edges, forced_in, inclusion
from bayesieve.diagnostics.answers.interactions import interactions
from bayesieve.diagnostics.answers.predictive_check import predictive_check
from bayesieve.diagnostics.answers.projection import Projection
from bayesieve.diagnostics.answers.rules import rules
from bayesieve.diagnostics.answers.stand_ins import StandIns, stand_ins
from bayesieve.diagnostics.answers.truth_table import truth_table
from bayesieve.diagnostics.convergence.check import Verdict, check
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.core.description import Description
from bayesieve.workflows.evidence.bayes_factor import BayesFactor, bayes_factor
from bayesieve.workflows.validation.cross_validation import CrossValidation
from bayesieve.workflows.validation.panel import Panel, panel_of

SURE = 0.9
LIKELY = 0.5
MOST_CHECKED = 30_000  # rows times predicted columns squared; a larger predictive check takes over some 10 s
GROUP_CORRELATION, LEAST_GROUP, MOST_GROUPS, MOST_LEADERS = 0.7, 0.2, 6, 30


@dataclass
class Answers:
    """One fit, with the user's words for its outcome and variables. An answer that refuses it is None."""

    trace: xr.DataTree
    target: str | None = None
    symbols: Mapping[Any, str] = field(default_factory=dict)
    validation: CrossValidation | None = None
    model: pm.Model | None = None
    var_name: str | None = None
    samples: pd.DataFrame | None = None  # annotations, with a row for each of the fit's
    advice: Callable[[bool], Iterable[str]] = lambda has_signal: ()  # on other commands
    remarks: list[tuple[str, str]] = field(default_factory=list)  # a title and a text, on what an option did
    refusals: dict[Callable, str] = field(default_factory=dict, init=False)

    def ask[Answer](self, answer: Callable[..., Answer], **options: Any) -> Answer | None:
        """Call one of the library's answers on this fit."""
        try:
            return answer(self.trace, var_name=self.var_name, **options)
        except InputError as error:
            self.refusals[answer] = str(error)
            return None

    @property
    def outcome(self) -> str:
        return "the outcome" if self.target is None else f"“{self.target}”"

    @property
    def names(self) -> Names:
        return Names(self.symbols)

    @cached_property
    def fit(self) -> Fit:
        return Fit(self.trace, self.var_name)

    @cached_property
    def about(self) -> Description:
        return self.fit.family.describe(self.outcome)

    @cached_property
    def inputs(self) -> Columns:
        return self.fit.family.units.inputs

    @cached_property
    def verdict(self) -> Verdict:
        return check(self.trace, self.var_name)

    @cached_property
    def bayes_factor(self) -> BayesFactor | None:
        factor = self.ask(bayes_factor, model=self.model)
        if factor is not None and np.isnan(factor.log):
            self.refusals[bayes_factor] = "These draws give no estimate of it."
            return None
        return factor

    @cached_property
    def inclusion(self) -> pd.DataFrame | None:
        return self.ask(inclusion)

    @cached_property
    def edges(self) -> pd.DataFrame | None:
        return self.ask(edges)

    @cached_property
    def rules(self) -> pd.DataFrame | None:
        return self.ask(rules)

    @cached_property
    def interactions(self) -> pd.DataFrame | None:
        return self.ask(interactions)

    @cached_property
    def terms(self) -> pd.DataFrame | None:
        """Those that add up, each with an effect. The fit's `rules` are then whole sums."""
        return None if self.interactions is None else self.ask(rules, by="term", most=None)

    @cached_property
    def stand_ins(self) -> StandIns | None:
        return None if self.truth_table is None else stand_ins(self.fit)

    @cached_property
    def has_background(self) -> bool:
        return has_background(self.fit)

    @cached_property
    def related(self) -> list[str]:
        return related(self.fit)

    @cached_property
    def parts(self) -> list[Part]:
        return parts(self.fit)

    @cached_property
    def truth_table(self) -> pd.DataFrame | None:
        return self.ask(truth_table, interval=0.95)

    @cached_property
    def coefficients(self) -> pd.DataFrame | None:
        table = self.ask(coefficients)
        return None if table is None else table.reset_index()

    @cached_property
    def credible_sets(self) -> pd.DataFrame:
        """Those that the data found: a forced variable is in one whatever they say."""
        sets = credible_sets(self.trace, var_name=self.var_name)
        return sets.loc[[not set(members) & set(self.forced) for members in sets["variables"]]]

    @cached_property
    def associations(self) -> Associations | None:
        return self.ask(lambda *_, **__: Associations(self.fit.family))

    @cached_property
    def directions(self) -> pd.DataFrame | None:
        return self.associations and self.associations.directions(self.target or "the outcome")

    @cached_property
    def fitted_directions(self) -> pd.DataFrame | None:
        """Each variable's ``coefficient`` given that it is in, and that in words; of several, the highest."""
        if (table := self.coefficients) is None:
            return None
        outcome, table = self.fit.family.only_outcome, table[table["role"] == "variable"]
        trends = outcome.trends(self.target or "the outcome")
        table = table.sort_values("mean", ascending=False).drop_duplicates("variable").set_index("variable")
        words = []
        for row in table.to_dict("records"):
            trend = trends[outcome.labels.index(row["class"]) if len(trends) > 1 else 0]
            words.append(trend.rising if row["low"] > 0 else trend.falling if row["high"] < 0 else UNCLEAR)
        table = table.assign(coefficient=table["mean"], direction=words).dropna(axis=1, how="all")
        return table.filter(["coefficient", "direction", "contrast"])

    @cached_property
    def factors(self) -> list[Factor]:
        relations = self.fit.family.units.relations
        adjusted = [*self.given, *(relations.labels if relations else ())]
        samples = None if self.samples is None else self.samples.drop(columns=adjusted, errors="ignore")
        return factors(self.associations, samples) if self.associations else []

    @cached_property
    def misfits(self) -> pd.DataFrame | None:
        family = self.fit.family
        is_quick = len(family.units.places) * len(family.predicted) ** 2 <= MOST_CHECKED
        return self.ask(predictive_check) if is_quick else None

    @cached_property
    def loose_groups(self) -> list[dict[str, Any]]:
        """Beyond the credible sets: a leading variable with all that resemble it, if one is often in."""
        if self.associations is None or self.inclusion is None:
            return []
        table, groups = self.inclusion.reindex(self.fit.index), []
        named = [*self.forced, *(name for members in self.credible_sets["variables"] for name in members)]
        chances, priors = table["probability"].to_numpy(), table["prior"].to_numpy()
        free = ~table.index.isin(named) & (priors != 0)
        leaders = np.argsort(-chances * free, kind="stable")[:MOST_LEADERS]
        for leader, alike in zip(
            leaders, self.associations.resembling(leaders, GROUP_CORRELATION).T, strict=True
        ):
            if free[leader] and len(members := np.flatnonzero(alike & free)) > 1:
                free[members] = False
                chance = self.fit.indicators[:, :, members].any(axis=2).mean()
                prior = priors[members].sum()  # which bounds that of one or more
                names = table.index[members[np.argsort(-chances[members], kind="stable")]].tolist()
                if chance >= LEAST_GROUP and not chance < 2 * prior:
                    groups.append({"variables": names, "probability": chance, "prior": prior})
        return sorted(groups, key=lambda group: -group["probability"])[:MOST_GROUPS]

    @cached_property
    def _panel(self) -> Panel | None:
        if self.inclusion is None or (projection := self.ask(lambda *_, **__: Projection(self.fit))) is None:
            return None
        sure = self.inclusion["probability"].reindex(self.fit.index).to_numpy() >= SURE
        if not projection.goes_beyond(np.flatnonzero(sure)):
            return None
        found = self.ask(lambda *_, **__: panel_of(projection, self.validation))
        return found if found is not None and len(found.variables) > len(self.forced) else None

    def panel(self, kind: str) -> Panel | None:
        """A short list, if this kind of finding is a signal, and the sure variables don't hold it."""
        return self._panel if kind in ("clear", "many") else None

    def panel_table(self, panel: Panel) -> pd.DataFrame:
        """Its variables in order, each with its probability and its direction."""
        assert self.inclusion is not None
        table = self.inclusion.loc[panel.variables, ["probability"]]
        return (table if self.directions is None else table.join(self.directions["direction"])).reset_index()

    def score(self, column: str) -> Score:
        return Score(column, self.fit.family.observed.dtype.kind != "f")

    def term(self, name: Any) -> str:
        """A variable's name, and for one of two labels which of them counts as the higher."""
        contrast = self.contrasts.get(name)
        return f"{self.names(name)} ({contrast})" if contrast else self.names(name)

    @cached_property
    def contrasts(self) -> dict[Any, str]:
        return self.fit.family.contrasts

    @cached_property
    def forced(self) -> list:
        """The variables that the prior puts in every model."""
        if self.inclusion is None:
            return []
        return self.fit.index[forced_in(self.fit)].tolist()

    @property
    def given(self) -> list:
        """All that is in every model."""
        return [*self.about.covariates, *self.forced]
