"""Any outcome of a sum of rules: the family behind `RuleSum`."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bayesieve.data.design import Design
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns
from bayesieve.kernels.columns import SINGULAR
from bayesieve.models.core.description import Description
from bayesieve.models.core.distribution import Distribution
from bayesieve.models.core.family import Effect, Summand, Supervised
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior
from bayesieve.models.regression.family import RegressionFamily, Rows
from bayesieve.models.regression.parameters import Parameters, Selected, symbolic_design, symbolic_units
from bayesieve.models.sums.answers import DrawnSums
from bayesieve.models.sums.literals import Literals
from bayesieve.models.sums.prior import REUSE, TermPrior, log_normalisers, log_term_weight
from bayesieve.models.sums.simplest import terms_of
from bayesieve.models.sums.terms import BLANK, EMPTY, LINEAR, STRIDE, XOR, Alphabet, holds

DEFAULT_LITERALS, MOST_LITERALS = 4, 8
MOST_VARIABLES, LEAST_ROWS = 100, 5
SPARE_TERMS = 8  # beyond one for each variable
LISTED_PROBABILITY = 0.05  # of the terms in `bs.effects`, and of the terms and sums that are judged


@dataclass(eq=False)
class RuleSumFamily(RegressionFamily):
    """The selected columns are terms, and the indicators mark the variables that some term uses."""

    kind: ClassVar[str] = "rule_sum"
    title: ClassVar[str] = "RuleSum"
    moves: ClassVar[str] = "sum"
    is_linear: ClassVar[bool] = False
    latent: ClassVar[tuple[str, ...]] = ("summands", "parameters")

    max_literals: int = DEFAULT_LITERALS
    summands: Any = None  # [term, place], in the order of their coefficients

    @cached_property
    def design(self) -> Design:
        """Only `Literals` reads the columns of several labels."""
        return Design(dataclasses.replace(self.X, categories={}), self.covariates, self.intercept, self.wild)

    @cached_property
    def literals(self) -> Literals:
        return Literals(self.X)

    @cached_property
    def alphabet(self) -> Alphabet:
        return Alphabet(self.literals.cuts, self.literals.is_numeric, self.literals.is_labelled)

    @property
    def levels(self) -> NDArray[np.uint16]:
        """``[variable, row]``."""
        return self.literals.levels(self.X.values, np.arange(len(self.names)))

    @property
    def most_variables(self) -> int:
        return min(super().capacity, MOST_VARIABLES)

    @property
    def capacity(self) -> int:
        return min(self.most_variables + SPARE_TERMS, self.design.rows - self.design.fixed)

    @property
    def least_rows(self) -> int:
        """On each side of a term of several literals. Some such term can single out any one odd row."""
        return min(LEAST_ROWS, self.design.rows // 20)

    @property
    def log_normalisers(self) -> NDArray[np.float64]:
        return log_normalisers(self.most_variables, self.max_literals, self.capacity)

    def latent_distribution(self, field: str) -> Distribution:
        return TermPrior(self) if field == "summands" else super().latent_distribution(field)

    def admit(self, prior: Prior) -> Prior:
        admitted = Supervised.admit(self, prior)
        assert isinstance(admitted, SubsetPrior)
        if (room := self.most_variables - len(admitted.forced)) < 0:
            raise InputError(
                f"A sum of rules takes {self.most_variables} variables at most here. Force fewer."
            )
        has_room = self.most_variables == len(self.names)
        return admitted if has_room else admitted._replace(log_size=admitted.log_size[: room + 1])

    def summable(self) -> None:
        return None

    def likeliest_part(self, indicators: NDArray, values: Mapping[str, NDArray]) -> Summand | None:
        """The sum that was drawn most often, which is a regression on its terms."""
        sums, flat = np.concatenate(values["summands"]), np.concatenate(indicators)
        keys = [frozenset(terms_of(each)) for each in sums]
        if self.relations or not any(keys):
            return None
        best = Counter(filter(None, keys)).most_common(1)[0][0]
        used, terms = flat[keys.index(best)], np.array(sorted(best), np.int32)
        X = Columns(self.columns(terms.tolist(), self.X.values).T, list(range(len(terms))), self.X.rows, {})
        settings = {name: getattr(self, name) for name in ("c", "learns_c", "intercept", "offset")}
        log_weight = sum(log_term_weight(self.alphabet, term) for term in terms)
        return Summand(
            RegressionFamily(X, self.outcome, self.covariates, wild=[], **settings),
            used,
            log_weight - self.log_normalisers[np.count_nonzero(used)],
        )

    def columns(self, terms: Iterable, values: NDArray) -> NDArray[np.float64]:
        """``[term, row]``, for any rows."""

        def levels(variable: int) -> NDArray:
            return self.literals.levels(values, np.array([variable]))[0]

        found = [
            self.design.selected_matrix(values, np.array([term[1] // STRIDE]))[:, 0]
            if term[0] == LINEAR
            else holds(term, levels, self.literals.is_labelled)
            for term in terms
            if term[0] != EMPTY
        ]
        return np.array(found, float).reshape(len(found), len(values))

    def terms(self, indicators: NDArray, rows: Rows) -> NDArray[np.float64]:
        return np.hstack([rows.fixed, self.columns(self.summands.tolist(), rows.values).T])

    def selected(self, indicators: NDArray) -> Selected:
        columns = self.columns(self.summands.tolist(), self.X.values)
        left = columns - (along := columns @ self.design.basis.T) @ self.design.basis
        lengths = np.linalg.norm(left, axis=1)
        lengths *= lengths**2 > SINGULAR * columns.var(axis=1) * self.design.rows + 1e-20
        return Selected(left / np.where(lengths > 0, lengths, np.inf)[:, None], lengths, along)

    def symbolic_selected(self, **tensors: TensorVariable) -> Selected:
        terms, design = tensors["summands"][pt.neq(tensors["summands"][:, 0], EMPTY)], self.design
        literals, operators = pt.maximum(terms[:, 1:], 0), terms[:, :1]
        variables, cuts = literals // STRIDE, (literals % STRIDE // 2)[:, :, None]
        levels, is_labelled = (
            pytensor.shared(each)[variables] for each in (self.levels, self.literals.is_labelled)
        )
        sides = pt.neq(
            pt.switch(is_labelled[:, :, None], pt.eq(levels, cuts), levels > cuts), (literals % 2)[:, :, None]
        )
        is_there = pt.neq(terms[:, 1:], BLANK)
        true = (sides * is_there[:, :, None]).sum(axis=1)
        logical = pt.switch(pt.eq(operators, XOR), true % 2, pt.eq(true, is_there.sum(axis=1, keepdims=True)))
        own = (
            pytensor.shared(each)[variables[:, 0]]
            for each in (design.predictors.lengths, design.predictors.along)
        )
        numbers = symbolic_design(design, Selected(symbolic_units(design, variables[:, 0]), *own))[
            design.fixed :
        ]
        columns, basis = pt.switch(pt.eq(operators, LINEAR), numbers, logical), pytensor.shared(design.basis)
        left = columns - columns @ basis.T @ basis
        lengths = pt.sqrt((left**2).sum(axis=1))
        is_usable = lengths**2 > SINGULAR * columns.var(axis=1) * design.rows + 1e-20
        fewer = pt.minimum(logical.sum(axis=1), design.rows - logical.sum(axis=1))
        is_usable &= (is_there.sum(axis=1) < 2) | (fewer >= self.least_rows)
        return Selected(left / pt.switch(is_usable, lengths, np.inf)[:, None], lengths, columns @ basis.T)

    def coefficient_effects(
        self, indicators: NDArray, values: Mapping[str, NDArray], drawn: Parameters, variables: NDArray | None
    ) -> dict[str, Effect]:
        """Terms have effects here, and not variables."""
        if variables is None:
            return {}
        sums = self._of_chains(values)
        terms = [term for term in sums.terms if sums.probability[term] >= LISTED_PROBABILITY]
        draws = np.array([sums.in_every_draw(term) for term in terms]).reshape(
            len(terms), *indicators.shape[:2], len(sums.labels or [0])
        )
        return {"effect": self.by_class(np.moveaxis(draws, 0, 2), rule=[sums.text(term) for term in terms])}

    def watched(self, indicators: NDArray, values: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """The variables can all be sure while the chains still differ on how they combine."""
        own = self._of_chains(values).series(LISTED_PROBABILITY)
        return super().watched(indicators, values) | {
            name: draws.reshape(indicators.shape[:2]) for name, draws in own
        }

    def _of_chains(self, values: Mapping[str, NDArray]) -> DrawnSums:
        return DrawnSums(self, *(np.concatenate(values[field]) for field in self.latent))

    def selected_variance(
        self, indicators: NDArray, values: Mapping[str, NDArray], drawn: Parameters
    ) -> NDArray:
        found, whitening, known = np.zeros(indicators.shape[:2]), np.linalg.inv(self.equation_factor), {}
        for at in np.ndindex(found.shape):
            if (key := values["summands"][at].tobytes()) not in known:
                units, lengths, _ = self.given({"summands": values["summands"][at]}).selected(indicators[at])
                known[key] = units @ units.T * np.outer(lengths, lengths)
            slopes = drawn.coefficients[at][self.design.fixed :][: len(known[key])] @ whitening.T
            found[at] = (known[key] @ slopes * slopes).sum()
        return found / self.design.rows

    def rule_table(self, states: Sequence[Any], threshold: float, by: str, outcome: Any) -> pd.DataFrame:
        sums = self._of_states(states)
        return sums.by_term(outcome) if by == "term" else sums.by_sum()

    def interactions(self, states: Sequence[Any]) -> Counter[tuple]:
        return self._of_states(states).pairs()

    def _of_states(self, states: Sequence[Any]) -> DrawnSums:
        return DrawnSums(
            self, *(np.array([getattr(each.family, field) for each in states]) for field in self.latent)
        )

    def describe(self, outcome: str) -> Description:
        plain = super().describe(outcome)
        structure = (
            f"The model was {plain.model.lower()} on a sum of rules. Each was an AND, OR or XOR of up to "
            f"{self.max_literals} variables, at labels or thresholds that were learned, or a numeric "
            "variable by itself. All ways to deal the selected variables into rules were equally likely a "
            f"priori, and each further use of a variable was {1 / REUSE:.0f} times less so."
        )
        methods = [each for each in plain.methods[1:] if not each.startswith("A missing value")]
        if np.isnan(self.X.values.sum(dtype=np.float64)):
            methods.append("In a rule, a missing value was set to its variable's median or commonest label.")
        return dataclasses.replace(
            plain,
            model=f"{plain.model} on a sum of rules",
            methods=(structure, *methods),
            blind_spot=f"This model can miss rules of more than {self.max_literals} variables.",
        )
