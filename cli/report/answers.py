"""The answers that the report and the result files draw on, each computed once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
import pymc as pm
import xarray as xr

from bayesieve.cli.report.words import Names
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns
from bayesieve.diagnostics.answers.coefficients import coefficients
from bayesieve.diagnostics.answers.credible import credible_sets
from bayesieve.diagnostics.answers.inclusion import edges, inclusion
from bayesieve.diagnostics.answers.rules import rules
from bayesieve.diagnostics.answers.truth_table import truth_table
from bayesieve.diagnostics.convergence.check import Verdict, check
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.core.description import Description
from bayesieve.workflows.evidence.bayes_factor import BayesFactor, bayes_factor
from bayesieve.workflows.validation.cross_validation import CrossValidation

SURE = 0.9
LIKELY = 0.5
ALWAYS = 1 - 1e-9  # the prior probability of what is forced in


@dataclass
class Answers:
    """One fit, with the user's words for its outcome and variables. An answer that refuses it is None."""

    trace: xr.DataTree
    target: str | None = None
    symbols: Mapping[Any, str] = field(default_factory=dict)
    validation: CrossValidation | None = None
    model: pm.Model | None = None
    var_name: str | None = None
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
        return self.ask(bayes_factor, model=self.model)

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
    def forced(self) -> list:
        """The variables that the prior puts in every model."""
        if self.inclusion is None:
            return []
        if (prior := self.fit.record.prior) is not None:
            return self.fit.index[prior.start() > 0].tolist()
        return self.inclusion.index[self.inclusion["prior"] > ALWAYS].tolist()

    @property
    def given(self) -> list:
        """All that is in every model."""
        return [*self.about.covariates, *self.forced]
