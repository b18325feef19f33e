"""The chains of a multinomial probit: their starts, and what they learn while tuning."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.data.preselect import between_within
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.models.regression.probit_family import ProbitFamily
from bayesieve.samplers.acceptance import log_belief, refresh
from bayesieve.samplers.chain import Chain, Draws, Sampler, Target
from bayesieve.samplers.probit.basis import delete, insert, new_basis
from bayesieve.samplers.probit.candidates import new_candidates
from bayesieve.samplers.probit.cycle import Saved, run_default, run_published
from bayesieve.samplers.probit.effort import Shape, plan_for
from bayesieve.samplers.probit.laplace import new_laplace, set_prior
from bayesieve.samplers.probit.moves import ProbitState
from bayesieve.samplers.probit.screen import new_screen
from bayesieve.samplers.probit.utilities import Utilities, draw_utilities, new_utilities

ADAPTATIONS = 10
MEMORY = 0.8  # the share of the merit that outlasts an adaptation
MARGINAL_SHARE = 0.1  # of the merit, kept for variables that do well alone and may lead another mode
FIRST_SLOTS, LAST_SLOTS = 2, 10  # for each variable; early lists look widely, later ones favour merit
MOST_PARAMETERS = 128  # of a Laplace fit; larger subsets are left to the moves given the utilities
DISPERSED_SIZE = 4


class ProbitSampler(Sampler):
    """The moves behind `QRGibbsStep`."""

    thin_in_pymc: ClassVar[int] = 2

    def __init__(self, target: Target, moves: str = "default") -> None:
        super().__init__(target, moves)
        family, prior = _parts(target)
        ratios = between_within(family.design.columns[:, : family.design.rows], family.outcome.codes)
        alone = 0.5 * family.design.rows * np.log1p(ratios) + prior.log_weight
        merit = 1 / (5 + np.argsort(np.argsort(-alone.round(6), stable=True)))
        self.marginal_merit = merit / merit.sum()

    def chain(
        self, target: Target, rng: np.random.Generator, start: NDArray[np.int8], index: int | None
    ) -> Chain:
        chain = ProbitChain(self, target, rng, start)
        if index:
            chain.disperse()
        return chain


class ProbitChain(Chain):
    """A chain over the indicators and the utilities."""

    def __init__(
        self, sampler: ProbitSampler, target: Target, rng: np.random.Generator, start: NDArray[np.int8]
    ) -> None:
        self.sampler, self.rng, self.adaptations = sampler, rng, 0
        (self.family, self.prior), self.beliefs = _parts(target), target.beliefs
        self._allocate(new_utilities(self.family))
        self._select(start)
        draw_utilities(self.state.utilities, rng)
        self.merit = np.zeros(len(start))
        self._arrange()

    def tune(self, count: int, progress: float) -> Draws:
        draws = self.draw(count)
        if not self.sampler.published and (due := int(progress * ADAPTATIONS)) > self.adaptations:
            self.adaptations, self.merit = due, MEMORY * self.merit + self.candidates.merit[:-1]
            self._arrange(draws.indicators.sum(dtype=np.int64) / count)
        return draws

    def draw(self, count: int, thin: int = 1) -> Draws:
        state, prior, beliefs = self.state, self.prior, self.beliefs
        utility = np.empty((count, len(state.utilities.codes), len(state.utilities.values)))
        out = np.zeros((count, len(state.selected)), np.int8), np.empty(count), utility
        if self.sampler.published:
            run_published(state, prior, beliefs, self.saved, thin, out, self.rng)
        else:
            run_default(state, prior, beliefs, self.candidates, self.saved, self.plan, thin, out, self.rng)
        return Draws(out[0], out[1], {"utility": utility})

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        capacity = _most_variables(self.prior)
        (self.family, self.prior), self.beliefs = _parts(target), target.beliefs
        if _most_variables(self.prior) > capacity:
            self._allocate(self.state.utilities)
        self.state.utilities.c[0] = self.family.scale
        set_prior(self.state.laplace, self.state.utilities)
        self._select(indicators)
        if (np.isfinite(self.prior.log_weight) > self.listed).any():
            self._arrange()

    def disperse(self) -> None:
        """Add a few random variables, as far as the prior and the beliefs allow."""
        basis, selected = self.state.basis, self.state.selected
        free = np.flatnonzero(self.listed > selected)
        for variable in self.rng.choice(free, min(DISPERSED_SIZE, len(free)), replace=False):
            if insert(basis, self.state.columns, variable):
                selected[variable] = 1
                if not self.prior.log_probability(selected) + log_belief(self.beliefs, selected) > -np.inf:
                    delete(basis, variable)
                    selected[variable] = 0
        refresh(self.beliefs, selected)

    def _allocate(self, utilities: Utilities) -> None:
        design = self.family.design
        basis, selected = (
            new_basis(design, _most_variables(self.prior)),
            np.zeros(len(design.columns), np.int8),
        )
        laplace = new_laplace(utilities, min(len(basis.q) * len(utilities.responses), MOST_PARAMETERS))
        self.state = ProbitState(
            design.columns, selected, basis, utilities, laplace, new_screen(utilities, len(basis.q))
        )
        self.saved = Saved(basis.members.copy(), basis.members.copy(), utilities.means.copy())

    def _select(self, indicators: NDArray[np.int8]) -> None:
        state = self.state
        state.selected[:], state.basis.size[0] = indicators, state.basis.fixed
        members = [*self.prior.forced, *np.flatnonzero(indicators > self.prior.start())]
        if not all(insert(state.basis, state.columns, variable) for variable in members):
            names = listing([self.family.names[member] for member in members])
            raise InputError(f"A chain can't start from {names}: their design is singular. Start from fewer.")
        refresh(self.beliefs, state.selected)

    def _arrange(self, size: float = DISPERSED_SIZE) -> None:
        """Set the lists of candidates by merit, and the moves of a cycle by their cost at this size."""
        self.listed = np.isfinite(self.prior.log_weight)
        regressions, terms = len(self.state.utilities.responses), self.state.basis.fixed + size
        shape = Shape(self.family.design.rows, int(self.listed.sum()), regressions, terms)
        self.plan, spare_effort = plan_for(shape)
        self.spare_effort = 1 if self.sampler.published else spare_effort
        merit = self.merit + MARGINAL_SHARE * max(self.merit.sum(), 1) * self.sampler.marginal_merit
        slots = FIRST_SLOTS + (LAST_SLOTS - FIRST_SLOTS) * (self.adaptations / ADAPTATIONS) ** 3
        self.candidates = new_candidates(self.listed, merit, shape.list_length, slots)


def _parts(target: Target) -> tuple[ProbitFamily, SubsetPrior]:
    (family,), prior = target.families, target.prior
    assert isinstance(family, ProbitFamily) and isinstance(prior, SubsetPrior)
    return family, prior


def _most_variables(prior: SubsetPrior) -> int:
    return len(prior.forced) + len(prior.log_size) - 1
