"""The draws of a sum of rules, by term and in the user's names."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesieve.data.errors import unknown_name
from bayesieve.formulas.formula import join, negate, quote, write
from bayesieve.models.regression.parameters import Parameters
from bayesieve.models.sums.literals import FEW_CUTS, Literals
from bayesieve.models.sums.simplest import Term, simplest, terms_of
from bayesieve.models.sums.terms import AND, LINEAR, XOR, literals_of

if TYPE_CHECKING:
    from bayesieve.models.sums.family import RuleSumFamily

TAILS = (0.025, 0.975)
TERM_COLUMNS = ["outcome", "term", "probability", "effect", "low", "high", "rows", "variables"]


class DrawnSums:
    """Each draw in its simplest terms, from ``[draw, ...]`` of the two latent variables.

    Terms that differ only in where they cut a continuous variable count as one, at the median cut.
    """

    def __init__(self, family: "RuleSumFamily", summands: NDArray, parameters: NDArray) -> None:
        self.family, self.count, (self.labels, reported) = family, len(summands), family.outcome.reported()
        coefficients = Parameters.of(parameters, family).coefficients[:, family.design.fixed :] @ reported
        equal = dict[bytes, list[int]]()
        for draw, terms in enumerate(summands):
            equal.setdefault(terms.tobytes(), []).append(draw)
        self.sums = dict[frozenset[Term], list[int]]()  # the draws of each
        found = []
        for draws in equal.values():
            drawn = coefficients[draws].swapaxes(0, 1).reshape(coefficients.shape[1], -1)
            own = simplest(family.alphabet, terms_of(summands[draws[0]]), drawn)
            found.append((draws, own, _shapes(own, family.literals)))
        alike: dict[tuple, list[Term]] = {}
        for draws, _, shapes in found:
            for term, shape in shapes.items():
                alike.setdefault(shape, []).extend([term] * len(draws))
        middles = {
            shape: tuple(np.sort(terms, axis=0)[len(terms) // 2].tolist()) for shape, terms in alike.items()
        }
        parts: dict[Term, list[tuple[list[int], NDArray]]] = {}
        for draws, own, shapes in found:
            self.sums.setdefault(frozenset(map(middles.__getitem__, shapes.values())), []).extend(draws)
            for term, shape in shapes.items():
                parts.setdefault(middles[shape], []).append((draws, own[term].reshape(len(draws), -1)))
        # The draws that hold each term, and its effects ``[draw, class]`` in those.
        self.draws, self.effects = (
            {term: np.concatenate([each[which] for each in own]) for term, own in parts.items()}
            for which in (0, 1)
        )
        self.probability = {term: len(set(draws.tolist())) / self.count for term, draws in self.draws.items()}
        self.terms = sorted(self.effects, key=self._rank)
        self.alternatives = {term for term in self.terms if self._reads_as_or(term)}
        for term in self.alternatives:
            self.effects[term] *= -1
        self.text = functools.cache(self._text)

    def by_term(self, outcome: Any = None) -> pd.DataFrame:
        """For one class or for all. The effect and its interval hold given that the term is in."""
        if outcome is not None and outcome not in (self.labels or ()):
            raise unknown_name(outcome, self.labels or (), "class")
        found = []
        for term in self.terms:
            column = self.family.columns([term], self.family.X.values)[0]
            rows = len(column) if term[0] == LINEAR else int((column != (term in self.alternatives)).sum())
            for label, draws in zip(self.labels or [None], self.effects[term].T, strict=True):
                if outcome is None or label == outcome:
                    effect = draws.mean(), *np.quantile(draws, TAILS)
                    found.append(
                        (label, self.text(term), self.probability[term], *effect, rows, self._names(term))
                    )
        return pd.DataFrame(found, columns=TERM_COLUMNS)

    def by_sum(self) -> pd.DataFrame:
        label = self.labels[0] if self.labels and len(self.labels) == 1 else None
        ranked = sorted(self.sums.items(), key=lambda each: -len(each[1]))
        found = [(label, self._sum_text(terms), len(draws) / self.count) for terms, draws in ranked]
        return pd.DataFrame(found, columns=["outcome", "rule", "probability"])

    def series(self, least: float) -> Iterator[tuple[str, NDArray]]:
        """For `Family.watched`: the terms and the whole sums that have at least this probability."""
        for term in self.terms:
            if self.probability[term] >= least:
                yield self.text(term), self._marked(self.draws[term])
        for terms, draws in self.sums.items():
            if len(draws) >= least * self.count:
                yield f"just {self._sum_text(terms)}", self._marked(draws)

    def in_every_draw(self, term: Term) -> NDArray[np.float64]:
        """A term's effects, with zeros where it is out."""
        found = np.zeros((self.count, self.effects[term].shape[1]))
        found[self.draws[term]] = self.effects[term]
        return found

    def pairs(self) -> Counter[tuple]:
        """The probability that two variables are in one term."""
        found: Counter[tuple] = Counter()
        for terms, draws in self.sums.items():
            shared = {pair for term in terms for pair in combinations(self._names(term), 2)}
            found.update(dict.fromkeys(sorted(shared, key=str), len(draws) / self.count))
        return found

    def _marked(self, draws: ArrayLike) -> NDArray[np.int8]:
        return np.isin(np.arange(self.count), draws).astype(np.int8)

    def _sum_text(self, terms: frozenset[Term]) -> str:
        texts = [self.text(term) for term in sorted(terms, key=self._rank)]
        text = " + ".join(f"({each})" if " " in each and len(texts) > 1 else each for each in texts)
        return text or "(no term)"

    def _rank(self, term: Term) -> tuple:
        return -self.probability[term], term

    def _names(self, term: Term) -> tuple:
        return tuple(self.family.names[each[0]] for each in literals_of(term))

    def _reads_as_or(self, term: Term) -> bool:
        """Whether its opposite has fewer negations, and raises the outcome."""
        negated = [each[2] for each in literals_of(term)]
        is_raising = self.effects[term].mean() > 0 and self.effects[term].shape[1] == 1
        return term[0] == AND and 2 * sum(negated) > len(negated) and not is_raising

    def _text(self, term: Term) -> str:
        own, parts, inputs = self.family.literals, [], []
        if term[0] == LINEAR:
            return quote(self._names(term)[0])
        for place, (variable, cut, is_negated) in enumerate(literals_of(term)):
            literal, how = own.written(variable, cut, place)
            parts.append(negate(literal) if is_negated else literal)
            inputs.append(how)
        formula = join("^" if term[0] == XOR else "&", parts)
        return write(negate(formula) if term in self.alternatives else formula, inputs)


def _shapes(terms: Iterable[Term], literals: Literals) -> dict[Term, tuple]:
    """Each term without its cuts of continuous variables, and its rank among those that are then alike."""
    seen, found = Counter[tuple](), {}
    for term in sorted(terms):
        shape = (
            term[0],
            *(
                (
                    variable,
                    cut * (literals.is_labelled[variable] or literals.cuts[variable] <= FEW_CUTS),
                    side,
                )
                for variable, cut, side in literals_of(term)
            ),
        )
        found[term], seen[shape] = (shape, seen[shape]), seen[shape] + 1
    return found
