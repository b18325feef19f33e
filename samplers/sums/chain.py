"""A chain over a sum's terms and their coefficients."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations, islice, product
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.models.sums.family import RuleSumFamily
from bayesieve.models.sums.prior import log_term_weight
from bayesieve.models.sums.simplest import Term, overlap, simpler, terms_of
from bayesieve.models.sums.terms import (
    AND,
    BLANK,
    EMPTY,
    LINEAR,
    STRIDE,
    key_of,
    literals_of,
)
from bayesieve.samplers.chain import Draws, Target
from bayesieve.samplers.regression.chain import UNCHECKED_CYCLES, CoefficientChain, new_likelihood
from bayesieve.samplers.regression.pilot import Start
from bayesieve.samplers.regression.quadratic import Quadratic
from bayesieve.samplers.regression.state import settle
from bayesieve.samplers.regression.tuning import (
    COLLAPSED,
    DRAW_COST,
    KEEPING,
    QUADRATIC,
    REDRAWING,
    REFERENCE,
    new_schedule,
    plan,
    plan_effects,
    shape_of,
)
from bayesieve.samplers.regression.walk import Likelihood
from bayesieve.samplers.sums.cycle import PRESENT, Sum, run
from bayesieve.samplers.sums.proposals import MOST_JUMPING, SHARES, Change, Proposals, Sums
from bayesieve.samplers.sums.slots import Slots, write
from bayesieve.samplers.weighted import weighted

FEWEST_STEPS, MOST_STEPS = 20, 400  # of a cycle's quadratic walks
STEPS_A_VARIABLE = 10
MOST_REWRITES = 250
MOST_SUMS = 500  # that a chain can jump between

type Terms = frozenset[Term]


class Guide(NamedTuple):
    """What the pilot found. It only shapes proposals and starts."""

    start: Start
    levels: NDArray[np.uint16]
    weights: NDArray[np.float64]  # of the rows, in the quadratic score
    pull: NDArray[np.float64]  # those times the working response
    listed: Mapping[Term, float]  # whole terms, with weights that sum to 1
    terms: list[Term]  # a good sum
    seen: Mapping[Terms, int] = {}  # it and its rivals, with how often


class SumChain(CoefficientChain):
    """See `run` for one draw."""

    spare_effort = 0.0

    def __init__(
        self, guide: Guide, target: Target, rng: np.random.Generator, start: NDArray[np.int8]
    ) -> None:
        super().__init__(target, rng)
        self.guide, self.visits = guide, Counter(guide.seen)
        self._allocate()
        if not self.select(self.singles(start)):
            names = listing([self.family.names[member] for member in np.flatnonzero(start)])
            raise InputError(f"{names} are linearly dependent. Force fewer of them, or start from fewer.")
        self._arrange()

    def _note(self, draws: Draws) -> None:
        self.visits.update(frozenset(terms_of(each)) for each in draws.latent["summands"])

    def _go_to(self, indicators: NDArray[np.int8]) -> None:
        if np.array_equal(indicators, self.selection.selected):
            self._set_members(indicators)
        else:
            self.select(self.singles(indicators))

    @property
    def family(self) -> RuleSumFamily:
        return cast(RuleSumFamily, self.families[0])

    @property
    def likelihood(self) -> Likelihood:
        return self.likelihoods[0]

    @property
    def terms(self) -> list[Term]:
        return [tuple(term) for term in self.state.slots.terms[self._members].tolist()]

    def select(self, terms: list[Term]) -> bool:
        """Go to a sum and to the mode of its coefficients, unless that has probability zero."""
        state, uses = self.state, np.zeros_like(self.state.uses)
        np.add.at(uses, [each[0] for term in terms for each in literals_of(term)], 1)
        indicators = (uses > 0).astype(np.int8)
        if not self._allows(indicators):
            return False
        is_usable = [
            write(state.slots, self.likelihood, slot, np.array(term, np.int32))
            for slot, term in enumerate(terms)
        ]
        state.lists[PRESENT, : len(terms)], state.sizes[:], state.uses[:] = (
            range(len(terms)),
            (len(terms), 0, 0),
            uses,
        )
        self._set_members(indicators)
        return all(is_usable) and self.settle() > -np.inf

    def settle(self) -> float:
        """Go to the mode of the coefficients, and return the Laplace score."""
        return settle(self.likelihood.part, self.likelihood.screen, self._members)[0]

    def roam(self, cycles: int = UNCHECKED_CYCLES) -> None:
        """Walk unchecked, and go to the mode after each cycle."""
        with self._unchecked():
            for _ in range(cycles):
                self._run(1, 1, tuning=True)
                self.settle()

    def restart(self, terms: list[Term], tries: int) -> None:
        """Roam from random halves of a sum, and keep the best end: one that is nearly right is a trap."""
        ends, first = [], self.terms
        for _ in range(tries):
            some = [term for term in terms if self.rng.random() < 0.5]
            if self.select(some) or self.select(list(dict.fromkeys(first + some))[: self.family.capacity]):
                self.roam()
                ends.append(self.terms)
        self.select_best(ends or [first])
        for _ in range(tries):
            best = self.terms
            self.select_best([best, *islice(_rewritten(best), MOST_REWRITES)])
            if self.terms == best:
                break

    def select_best(self, sums: list[list[Term]]) -> None:
        self.select(max(sums, key=self._log_posterior))

    def _log_posterior(self, terms: list[Term]) -> float:
        """By Laplace's approximation, at the present parameters."""
        if not self.select(terms):
            return -np.inf
        selection, family = self.selection, self.family
        total = (
            selection.prior.log_probability(selection.selected) - family.log_normalisers[selection.size[0]]
        )
        for term in np.array(terms, np.int32):
            total += log_term_weight(family.alphabet, term)
        return total + selection.beliefs.value[0] + self.settle()

    @property
    def _members(self) -> NDArray[np.int64]:
        return self.state.lists[PRESENT, : self.state.sizes[PRESENT]]

    def singles(self, indicators: NDArray) -> list[Term]:
        is_numeric, blanks = self.family.literals.is_numeric, [BLANK] * (self.family.max_literals - 1)
        return [
            (LINEAR if is_numeric[each] else AND, each * STRIDE, *blanks)
            for each in np.flatnonzero(indicators).tolist()
        ]

    def _cycles(self, thin: int, indicators: NDArray, log_posterior: NDArray, parameters: tuple) -> Draws:
        family = self.family
        terms = np.full((len(indicators), family.capacity, 1 + family.max_literals), BLANK, np.int32)
        terms[:, :, 0] = EMPTY
        out = indicators, log_posterior, terms, parameters[0]
        run(
            (self.likelihood,), self.selection, self.state, self.proposals, self.schedule, thin, out, self.rng
        )
        return Draws(indicators, log_posterior, dict(zip(family.latent, out[2:], strict=True)))

    def _allocate(self) -> None:
        family, guide, design = self.family, self.guide, self.family.design
        count, width, table = 2 * family.capacity + MOST_JUMPING, 1 + family.max_literals, design.predictors
        predictors = table._replace(
            along=np.zeros((count, design.fixed)),
            lengths=np.zeros(count),
            dense=aligned_zeros(count, design.rows),
        )
        weights, pull, response = aligned_zeros(3, design.rows)
        weights[: design.rows], pull[: design.rows] = guide.weights, guide.pull
        scale = float(guide.start.parameters[0]) if family.outcome.scaled else 0.0
        entries = (
            aligned_zeros(count, design.fixed),
            np.zeros(count),
            np.zeros(count),
            np.arange(count),
            np.zeros((count, count)),
        )
        effects = guide.start.effects._replace(
            variables=aligned_zeros(count, len(guide.start.effects.lengths))
        )
        start = guide.start._replace(
            quadratic=Quadratic(weights, *entries, float(guide.weights.mean()), scale), effects=effects
        )
        self.likelihoods = (new_likelihood(family, self.compiled[0], start, family.capacity, 1, predictors),)
        self.schedule = new_schedule([self.likelihood.part], [start.spread.copy()], 0)
        fixed = np.linalg.solve(np.linalg.cholesky(table.basis * weights @ table.basis.T), table.basis)
        slots = Slots(
            table,
            guide.levels,
            family.literals.is_labelled,
            family.least_rows,
            np.full((count, width), BLANK, np.int32),
            np.zeros(count, np.int64),
            np.zeros(count, bool),
            np.zeros(design.rows, np.uint8),
            np.ascontiguousarray(fixed),
            pull,
            response,
        )
        change = Change(np.zeros(MOST_JUMPING, np.int64), np.zeros((MOST_JUMPING, width), np.int32))
        lists, uses = np.zeros((3, count), np.int64), np.zeros(len(family.names), np.int64)
        self.state = Sum(slots, lists, np.zeros(3, np.int64), uses, change, family.log_normalisers)

    def _arrange(self) -> None:
        """Propose what the screen liked and what the chain has been unsure of, as often as it can afford."""
        self._renew_lists()
        kinds = self.schedule.excursions
        size = sum(self._shares().values()) if self.visits else max(len(self.guide.terms), 1)
        shape = shape_of(self.likelihood, len(self.family.names), size)
        plan_effects(self.likelihood.collapsed, shape)
        plan(self.schedule, [self.likelihood.part], [shape], size)
        rates, step = (
            (kinds["accepted"] + 1) / (kinds["proposed"] + 2),
            1200 + shape.rows * (1.5 + shape.terms / 5),
        )
        steps = np.clip(min(DRAW_COST / step, STEPS_A_VARIABLE * shape.variables), FEWEST_STEPS, MOST_STEPS)
        walks = 1 if self.family.outcome.gaussian else np.clip(1 / rates[QUADRATIC] ** 2, 1, 4)
        kinds["steps"][QUADRATIC], kinds["chance"][QUADRATIC] = steps / walks, walks * (shape.equations == 1)
        needed = (1 - rates[QUADRATIC]) * (not self.family.outcome.gaussian) if shape.equations == 1 else 2
        kinds["steps"][[REDRAWING, KEEPING]] = min(FEWEST_STEPS, steps)
        kinds["chance"][[REDRAWING, KEEPING]] = needed * np.clip(
            DRAW_COST / (FEWEST_STEPS * shape.fit_cost), 0.3, 1
        )
        kinds["steps"][COLLAPSED] = np.clip(
            DRAW_COST / (shape.effect_cost + step * shape.terms), 2, steps / 4
        )
        kinds["chance"][[COLLAPSED, REFERENCE]], kinds["sparse"] = (1, 0), False

    def _renew_lists(self) -> None:
        unsure = {term: (share * (1.02 - share)) ** 0.75 for term, share in self._shares().items()}
        own, total = Counter(self.guide.listed), max(sum(unsure.values()), 1)
        own.update({term: weight / total for term, weight in unsure.items()})
        listed, weights = np.array(list(own), np.int32), np.array(list(own.values()), float)
        keys, merit = np.array([key_of(term) for term in listed]), np.zeros(len(self.family.names) + 1)
        np.add.at(merit, listed[:, 1:] // STRIDE, weights[:, None])
        allowed = (self.selection.prior.log_weight > -np.inf) | (self.selection.selected > 0)
        even, order = allowed + 1e-3, np.argsort(keys)  # a hyperprior may allow the others later
        variables = weighted(even / even.sum() + merit[:-1] / merit[:-1].sum())
        self.proposals = Proposals(
            self.family.alphabet,
            weighted(SHARES),
            variables,
            listed[order],
            keys[order],
            weighted(weights[order]),
            self._sums(),
        )

    def _shares(self) -> dict[Term, float]:
        """Of the draws so far, for each term."""
        found, total = defaultdict[Term, float](float), self.visits.total()
        for terms, count in self.visits.items():
            for term in terms:
                found[term] += count / total
        return found

    def _sums(self) -> Sums:
        """The commonest, with flatter chances than their counts, which may be far off."""
        common = [each for each in self.visits.most_common() if len(each[0]) <= MOST_JUMPING][:MOST_SUMS]
        sums, counts = zip(*common or [(frozenset[Term](), 1)], strict=True)
        terms = np.full((len(sums), MOST_JUMPING, 1 + self.family.max_literals), BLANK, np.int32)
        keys, log_weight = np.zeros(len(sums), np.int64), np.zeros(len(sums))
        for place, own in enumerate(sums):
            for row, term in enumerate(np.array(sorted(own), np.int32)):
                terms[place, row] = term
                keys[place] ^= key_of(term)
                log_weight[place] += log_term_weight(self.family.alphabet, term)
        order = np.argsort(keys)
        return Sums(keys[order], terms[order], log_weight[order], weighted(np.array(counts)[order] ** 0.75))


def _rewritten(terms: list[Term]) -> Iterator[list[Term]]:
    """Two overlapping terms made simpler at once, which no one move does: ``~a & b`` and ``~b`` fit as well
    as ``a & b`` alone."""
    pairs = [pair for pair in combinations(terms, 2) if overlap(*pair)]
    for pair in sorted(pairs, key=lambda pair: -sum(each[2] for term in pair for each in literals_of(term))):
        rest = [term for term in terms if term not in pair]
        for new in product(*(dict.fromkeys([term, *simpler(term)]) for term in pair)):
            yield list(dict.fromkeys([*rest, *new]))
