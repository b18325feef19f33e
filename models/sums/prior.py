"""The prior of a sum's terms, given the variables that it uses.

A term of s literals weighs ``REUSE**s``, shared among its forms, and a sum the product of its terms. Every
variable must be used once, so all ways to deal them into terms are equally likely, and each further use of
one costs a factor of `REUSE`. The prior of the indicators charges for the search among the variables.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.special import comb, gammaln, logsumexp, softmax

from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.models.core.distribution import Distribution
from bayesieve.models.sums.terms import (
    AND,
    BLANK,
    EMPTY,
    LINEAR,
    STRIDE,
    XOR,
    XOR_SHARE,
    Alphabet,
    draw_literal,
    draw_operator,
    log_form,
    settle,
    size_of,
)

if TYPE_CHECKING:
    from bayesieve.models.sums.family import RuleSumFamily

REUSE = 0.03  # so that 20 variables are expected to have about one spare term among them


@kernel
def log_term_weight(alphabet: Alphabet, term: NDArray) -> float:
    """A term's factor in the prior of a sum."""
    return size_of(term) * math.log(REUSE) + log_form(alphabet, term)


def _steps(variables: int, longest: int) -> NDArray[np.float64]:
    """``[unused, size, new]``: the log weight of all terms of a size that have so many unused variables."""
    unused, size, new = np.ogrid[: variables + 1, : longest + 1, : longest + 1]
    with np.errstate(divide="ignore"):
        return np.log(
            comb(unused, new) * comb(variables - unused, size - new) * (size > 0)
        ) + size * math.log(REUSE)


def _covers(variables: int, longest: int, most: int) -> NDArray[np.float64]:
    """``[terms, unused]``: the log weight of all lists of so many terms that leave no variable unused."""
    steps, table = logsumexp(_steps(variables, longest), axis=1), np.full((most + 1, variables + 1), -np.inf)
    table[0, 0], left = 0.0, np.subtract.outer(np.arange(variables + 1), np.arange(longest + 1)).clip(0)
    for count in range(1, most + 1):
        table[count] = np.logaddexp.reduce(steps + table[count - 1, left], axis=1)
    return table


@cache
def log_normalisers(variables: int, longest: int, most: int) -> NDArray[np.float64]:
    """The log weight of all sums of at most ``most`` terms, for each number of variables up to this one."""
    orders = gammaln(np.arange(most + 1) + 1)
    return np.array(
        [logsumexp(_covers(each, longest, most)[:, -1] - orders) for each in range(variables + 1)]
    )


class TermPrior(Distribution):
    """``[term, place]``: the terms in any order, and then empty rows."""

    dtype = "int32"
    title = "Terms"

    def __init__(self, family: "RuleSumFamily") -> None:
        self.family = family

    def shape(self, **_: TensorVariable) -> Sequence[int]:
        return self.family.capacity, 1 + self.family.max_literals

    def start(self, **tensors: TensorVariable) -> TensorVariable:
        members, terms = (
            pt.flatnonzero(tensors["indicators"])[: self.family.capacity],
            pt.as_tensor(self._empty()),
        )
        return terms[: members.shape[0], 0].set(AND)[: members.shape[0], 1].set(members * STRIDE)

    def sample(self, rng: np.random.Generator, **values: NDArray) -> NDArray:
        family, terms = self.family, self._empty()
        members = rng.permutation(np.flatnonzero(values["indicators"])[: family.most_variables])
        steps, unused = _steps(len(members), family.max_literals), len(members)
        covers = _covers(len(members), family.max_literals, family.capacity)
        count = rng.choice(len(covers), p=softmax(covers[:, -1] - gammaln(np.arange(len(covers)) + 1)))
        for left, draft in zip(range(count - 1, -1, -1), terms, strict=False):
            weights = steps[unused] + covers[left, (unused - np.arange(steps.shape[2])).clip(0)]
            size, new = divmod(rng.choice(weights.size, p=softmax(weights.ravel())), steps.shape[2])
            chosen = [
                *members[unused - new : unused],
                *rng.choice(members[unused:], size - new, replace=False),
            ]
            draft[: size + 1] = [
                draw_operator(rng),
                *(draw_literal(family.alphabet, each, rng) for each in chosen),
            ]
            settle(family.alphabet, draft)
            unused -= new
        return terms

    def logp(self, value: TensorVariable, **tensors: TensorVariable) -> TensorVariable:
        family, terms, used = self.family, value[pt.neq(value[:, 0], EMPTY)], pt.neq(tensors["indicators"], 0)
        is_there, variables = pt.neq(terms[:, 1:], BLANK), pt.maximum(terms[:, 1:], 0) // STRIDE
        sizes, is_numeric = is_there.sum(axis=1), pytensor.shared(family.literals.is_numeric)[variables[:, 0]]
        joined = pt.switch(
            pt.eq(terms[:, 0], XOR), np.log(XOR_SHARE), np.log(1 - XOR_SHARE) - sizes * np.log(2)
        )
        forms = pt.switch(sizes > 1, joined, -np.log(2) * is_numeric)
        log_cuts = (pytensor.shared(np.log(family.literals.cuts))[variables] * is_there).sum(axis=1)
        logp = (forms - log_cuts * pt.neq(terms[:, 0], LINEAR) + sizes * np.log(REUSE)).sum()
        logp -= (
            pt.gammaln(terms.shape[0] + 1.0)
            + pt.as_tensor(family.log_normalisers)[pt.minimum(used.sum(), family.most_variables)]
        )
        uses = pt.zeros(len(family.names))[variables.ravel()].inc(is_there.ravel())
        return pt.switch(pt.all(pt.eq(uses > 0, used)), logp, -np.inf)

    def _empty(self) -> NDArray[np.int32]:
        terms = np.full(self.shape(), BLANK, np.int32)
        terms[:, 0] = EMPTY
        return terms
