"""A chain over the subset and each likelihood's coefficients: its start, and what it learns while tuning."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.kernels.columns import Predictors
from bayesieve.models.outcomes.outcome import Compiled
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.models.regression.family import RegressionFamily
from bayesieve.models.regression.parameters import Parameters
from bayesieve.samplers.acceptance import log_belief, refresh
from bayesieve.samplers.chain import Chain, Draws, Target, latent_key
from bayesieve.samplers.regression.candidates import Candidates, new_candidates
from bayesieve.samplers.regression.collapsed import NONE
from bayesieve.samplers.regression.cycle import run
from bayesieve.samplers.regression.effects import new_collapsed, typical_spread
from bayesieve.samplers.regression.modes import Visits, new_jumps
from bayesieve.samplers.regression.pilot import Pilot, Start
from bayesieve.samplers.regression.quadratic import new_solved
from bayesieve.samplers.regression.screen import new_screen
from bayesieve.samplers.regression.state import new_part, set_given, settle
from bayesieve.samplers.regression.tuning import (
    Schedule,
    Shape,
    adapt,
    new_schedule,
    plan,
    plan_effects,
    shape_of,
)
from bayesieve.samplers.regression.walk import Likelihood, Selection

ADAPTATIONS = 5
# After tuning, the lists and jumps are renewed each time that the run has doubled, since a mode may be found
# late. Adapting ever more rarely leaves the averages right (Chimisov, Latuszynski and Roberts 2018).
FIRST_RENEWAL = 400
MEMORY = 0.7  # the share of the merit that outlasts an adaptation
MOST_BLIND = 40  # the variables that vary most are also flipped blindly, in case the screen misjudges them
PILOT_SHARE = 0.1  # of the merit, kept for variables that the pilot liked, which may lead another mode
FIRST_SLOTS, LAST_SLOTS = 2, 10  # for each variable; early lists look widely, later ones favour merit
LEAST_LOOSENESS = 0.1  # of a variable that has always been in, so that a rival still gets its turn
DISPERSED_SIZE = 4
UNCHECKED_CYCLES = 4


class CoefficientChain(Chain):
    """What the chains of regressions and of sums share: when they adapt, and how they follow a target."""

    likelihoods: tuple[Likelihood, ...]
    schedule: Schedule

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.rng, self.adaptations, (self.families, prior) = rng, 0, parts_of(target)
        self.cycles, self.next_lists, count = 0, FIRST_RENEWAL, len(prior.log_weight)
        members, size = np.zeros(count + 1, np.int64), np.zeros(1, np.int64)
        self.selection = Selection(
            np.zeros(count, np.int8), members, size, prior, target.beliefs, new_jumps([], [])
        )
        self.compiled = [family.outcome.compiled() for family in self.families]

    def tune(self, count: int, progress: float) -> Draws:
        self._note(draws := self._run(count, 1, tuning=True))
        if (due := int(progress * ADAPTATIONS)) > self.adaptations:
            self.adaptations = due
            adapt(self.schedule)
            self._arrange()
        return draws

    def draw(self, count: int, thin: int = 1) -> Draws:
        if self.adaptations < ADAPTATIONS:
            return self._run(count, thin)
        draws = self._run(min(count, math.ceil((self.next_lists - self.cycles) / thin)), thin)
        self._note(draws)
        self.cycles += thin * len(draws.indicators)
        if self.cycles >= self.next_lists:
            self.next_lists = 2 * self.cycles
            self._renew_lists()
        left = count - len(draws.indicators)
        return draws.followed_by(self.draw(left, thin)) if left else draws

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        was, (self.families, prior) = self.selection.prior, parts_of(target)
        self.selection = self.selection._replace(prior=prior, beliefs=target.beliefs)
        for each, family in zip(self.likelihoods, self.families, strict=True):
            set_given(each.part, family)
            each.collapsed.now["seen"] = NONE
        if not (
            np.array_equal(indicators, self.selection.selected) and np.array_equal(prior.forced, was.forced)
        ):
            self._go_to(indicators)
        refresh(target.beliefs, self.selection.selected)

    def _run(self, count: int, thin: int, tuning: bool = False) -> Draws:
        for each in self.likelihoods:
            each.collapsed.now["tuning"] = tuning
        parameters = tuple(np.zeros((count, Parameters.length(family))) for family in self.families)
        indicators = np.zeros((count, len(self.selection.selected)), np.int8)
        return self._cycles(thin, indicators, np.empty(count), parameters)

    @contextmanager
    def _unchecked(self) -> Iterator[None]:
        """Walk on the rough scores alone. Far from the posterior, no checked excursion would be accepted."""
        self.schedule.excursions["checked"] = False
        yield
        self.schedule.excursions["checked"] = True
        self.schedule.excursions["proposed"] = self.schedule.excursions["accepted"] = 0

    def _allows(self, indicators: NDArray[np.int8]) -> bool:
        prior, beliefs = self.selection.prior, self.selection.beliefs
        return prior.log_probability(indicators) + log_belief(beliefs, indicators) > -np.inf

    def _set_members(self, indicators: NDArray[np.int8]) -> NDArray[np.int64]:
        """Select these variables, and return them."""
        selection, prior = self.selection, self.selection.prior
        members = np.concatenate([prior.forced, np.flatnonzero(indicators > prior.start())])
        selection.selected[:], selection.size[0] = indicators, len(members)
        selection.members[: len(members)] = members
        refresh(selection.beliefs, selection.selected)
        return members

    @abstractmethod
    def _cycles(self, thin: int, indicators: NDArray, log_posterior: NDArray, parameters: tuple) -> Draws:
        """Fill these arrays with draws."""

    @abstractmethod
    def _go_to(self, indicators: NDArray[np.int8]) -> None:
        """Take on these indicators, under a prior that may force others than before."""

    @abstractmethod
    def _note(self, draws: Draws) -> None:
        """Keep what `_arrange` needs of some draws."""

    @abstractmethod
    def _arrange(self) -> None:
        """Set the moves of a cycle by their cost and their success."""

    @abstractmethod
    def _renew_lists(self) -> None:
        """Propose what the draws so far suggest."""


class RegressionChain(CoefficientChain):
    """See `run` for one draw."""

    def __init__(
        self, pilot: Pilot, target: Target, rng: np.random.Generator, start: NDArray[np.int8]
    ) -> None:
        super().__init__(target, rng)
        self.pilot, self.merit, self.visits = pilot, np.zeros(len(start)), Visits(len(start))
        prior = self.selection.prior
        self._allocate(len(prior.forced) + len(prior.log_size) - 1)
        self._go_to(start)
        self._arrange()
        if pilot.seen is not None:
            self.visits.add(pilot.seen)

    def _note(self, draws: Draws) -> None:
        self.visits.add(draws.indicators)

    def _cycles(self, thin: int, indicators: NDArray, log_posterior: NDArray, parameters: tuple) -> Draws:
        out = indicators, log_posterior, parameters
        run(self.likelihoods, self.selection, self.candidates, self.schedule, thin, out, self.rng)
        latent = {latent_key("parameters", place): each for place, each in enumerate(parameters)}
        return Draws(indicators, log_posterior, latent)

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        super().retarget(target, indicators)
        if (np.isfinite(self.selection.prior.log_weight) > self.listed).any():
            self._arrange()

    def disperse(self, index: int, walks: bool) -> None:
        """The first chain starts from the pilot's variables, and the others from a few random ones.

        Each then ``walks`` unchecked for a while.
        """
        selected = self.selection.selected.copy()
        free = np.flatnonzero(self.listed > selected)
        some = self.rng.choice(free, min(DISPERSED_SIZE, len(free)), replace=False)
        for variable in some if index else np.intersect1d(self.pilot.members, free):
            selected[variable] = 1
            selected[variable] = self._allows(selected) and not any(
                each.is_singular(selected) for each in self.families
            )
        self._go_to(selected)
        for each in self.likelihoods:
            if index % 2 or each.collapsed.now[0]["referenced"] != NONE:
                each.part.spreads[:] = typical_spread(each.part)
        if walks:
            with self._unchecked():
                self._run(1, UNCHECKED_CYCLES, tuning=True)
            self._go_to(self.selection.selected.copy())

    def _allocate(self, largest: int) -> None:
        self.likelihoods = tuple(
            new_likelihood(*each, largest, self._list_length())
            for each in zip(self.families, self.compiled, self.pilot.starts, strict=True)
        )
        spreads = [start.spread.copy() for start in self.pilot.starts]
        self.schedule = new_schedule([each.part for each in self.likelihoods], spreads, len(self.merit))

    def _go_to(self, indicators: NDArray[np.int8]) -> None:
        """Go to a subset, and to the mode of its coefficients."""
        members = self._set_members(indicators)
        if not all(settle(each.part, each.screen, members)[0] > -np.inf for each in self.likelihoods):
            names = listing([self.families[0].names[member] for member in members])
            raise InputError(f"A chain can't start from {names}: their design is singular. Start from fewer.")

    def _list_length(self) -> int:
        equations = max(family.outcome.equations for family in self.families)
        return Shape(0, len(self.merit), equations, 0).list_length

    def _arrange(self) -> None:
        self.listed, shares = np.isfinite(self.selection.prior.log_weight), self.visits.shares()
        size: float = len(self.selection.prior.forced) + max(len(self.pilot.members), 1)
        self._renew_lists()
        loose = float((shares * self.candidates.looseness) @ self.listed) if self.visits.draws else size
        size = shares.sum() if self.visits.draws else size
        shapes = [shape_of(each, int(self.listed.sum()), size) for each in self.likelihoods]
        for each, shape in zip(self.likelihoods, shapes, strict=True):
            plan_effects(each.collapsed, shape)
        self.spare_effort = plan(self.schedule, [each.part for each in self.likelihoods], shapes, loose)

    def _renew_lists(self) -> None:
        """Offer variables by their merit so far, and jump between the modes that were seen."""
        if self.visits.draws:
            self.merit = MEMORY * self.merit + self.candidates.merit[:-1]
        shares = self.visits.shares()
        looseness = np.maximum(1 - shares**2, LEAST_LOOSENESS)
        merit = self.merit + PILOT_SHARE * max(self.merit.sum(), 1) * self.pilot.merit
        slots = FIRST_SLOTS + (LAST_SLOTS - FIRST_SLOTS) * (self.adaptations / ADAPTATIONS) ** 3
        self.candidates: Candidates = new_candidates(
            self.listed, merit, looseness, self._list_length(), slots
        )
        varying = np.argsort(-shares * (1 - shares), stable=True)
        singles = varying[self.listed[varying], None][:MOST_BLIND]
        jumps = new_jumps(
            [*self.selection.beliefs.groups, *singles],
            self.visits.modes(self.families[0].design.unit_columns),
        )
        self.selection = self.selection._replace(jumps=jumps)


def new_likelihood(
    family: RegressionFamily,
    compiled: Compiled,
    start: Start,
    largest: int,
    list_length: int,
    predictors: Predictors | None = None,
) -> Likelihood:
    """At the pilot's parameters."""
    part = new_part(family, compiled, largest, predictors)
    part.typical[:], part.rows.parameters[:] = start.typical, start.parameters
    part.now["log_c"] = start.log_c if family.learns_c else part.now["log_c"]
    collapsed = new_collapsed(start.effects, part)
    collapsed.now["referenced"] = start.referenced
    collapsed.now["trades"] = family.outcome.is_sign and family.offset is None
    return Likelihood(
        part, new_screen(part), start.quadratic, new_solved(part, list_length), collapsed, start.reference
    )


def parts_of(target: Target) -> tuple[Sequence[RegressionFamily], SubsetPrior]:
    """A target's families, and its prior without the sizes that they have no room for."""
    families, prior = cast(Sequence[RegressionFamily], target.families), cast(SubsetPrior, target.prior)
    room = min(family.capacity for family in families) - len(prior.forced)
    return families, prior._replace(log_size=prior.log_size[: room + 1])
