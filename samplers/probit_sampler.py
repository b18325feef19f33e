"""The chains of a multinomial probit: their starts, and what they learn while tuning."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.models.probit_family import ProbitFamily
from bayesieve.models.subset_prior import SubsetPrior
from bayesieve.samplers.acceptance import log_belief, refresh
from bayesieve.samplers.chain import Chain, Draws, Sampler, Target
from bayesieve.samplers.probit_basis import delete, insert, new_basis
from bayesieve.samplers.probit_cycle import Plan, Saved, run_default, run_published
from bayesieve.samplers.probit_laplace import new_laplace, set_prior
from bayesieve.samplers.probit_moves import NOTHING, Candidates, State
from bayesieve.samplers.probit_screen import new_screen
from bayesieve.samplers.probit_utilities import Utilities, draw_utilities, new_utilities
from bayesieve.samplers.weighted import weighted

ADAPTATIONS = 10
UNLEARNED_SHARE = 0.15  # of the candidates, drawn by their prior weights alone
DISPERSED_SIZE = 4


class ProbitSampler(Sampler):
    """The moves behind `QRGibbsStep`."""

    tuning_draws: ClassVar[int] = 200

    def chain(
        self, target: Target, rng: np.random.Generator, start: NDArray[np.int8], index: int | None
    ) -> Chain:
        chain = ProbitChain(target, rng, start, self.published)
        if index:
            chain.disperse()
        return chain


class ProbitChain(Chain):
    """A chain over the indicators and the utilities."""

    def __init__(
        self, target: Target, rng: np.random.Generator, start: NDArray[np.int8], published: bool
    ) -> None:
        self.rng, self.published, self.adaptations = rng, published, 0
        self._take(target)
        self._allocate()
        self._select(start)
        draw_utilities(self.state.utilities, rng)
        variables, regressions = len(start), len(self.state.utilities.responses)
        self.plan, self.cycles = Plan(1, 4, 2), int(np.clip(variables // 100, 1, 10))
        self._offer(np.zeros(variables), min(64 * regressions, max(variables // 2, 1)))

    def tune(self, count: int, progress: float) -> Draws:
        draws = self.draw(count)
        if not self.published and (due := int(progress * ADAPTATIONS)) > self.adaptations:
            self.adaptations = due
            self._offer(0.7 * self.candidates.merit, len(self.candidates.variables) - 1)
        return draws

    def draw(self, count: int, thin: int = 1) -> Draws:
        state, beliefs = self.state, self.beliefs
        shape = (count, len(state.utilities.codes), len(state.utilities.values))
        out = np.zeros((count, len(state.selected)), np.int8), np.empty(count), np.empty(shape)
        if self.published:
            run_published(state, self.prior, beliefs, self.saved, thin, out, self.rng)
        else:
            run_default(
                state,
                self.prior,
                beliefs,
                self.candidates,
                self.saved,
                self.plan,
                self.cycles * thin,
                out,
                self.rng,
            )
        return Draws(out[0], out[1], {"utility": out[2]})

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        before = self.prior
        self._take(target)
        if len(self.prior.forced) + len(self.prior.log_size) > len(before.forced) + len(before.log_size):
            self._allocate(self.state.utilities)
        self.state.utilities.c[0] = self.family.scale
        set_prior(self.state.laplace, self.state.utilities)
        self._select(indicators)

    def disperse(self) -> None:
        """Add a few random variables, as far as the prior and the beliefs allow."""
        state, free = (
            self.state,
            np.flatnonzero(np.isfinite(self.prior.log_weight) & (self.state.selected == 0)),
        )
        for variable in self.rng.choice(free, min(DISPERSED_SIZE, len(free)), replace=False):
            if insert(state.basis, state.columns, variable):
                state.selected[variable] = 1
                if (
                    not self.prior.log_probability(state.selected) + log_belief(self.beliefs, state.selected)
                    > -np.inf
                ):
                    delete(state.basis, variable)
                    state.selected[variable] = 0
        refresh(self.beliefs, state.selected)

    def _take(self, target: Target) -> None:
        (family,), prior = target.families, target.prior
        assert isinstance(family, ProbitFamily) and isinstance(prior, SubsetPrior)
        self.family, self.prior, self.beliefs = family, prior, target.beliefs

    def _allocate(self, utilities: Utilities | None = None) -> None:
        design = self.family.design
        utilities = utilities or new_utilities(self.family)
        basis = new_basis(design, len(self.prior.forced) + len(self.prior.log_size) - 1)
        selected = np.zeros(len(design.columns), np.int8)
        laplace, screen = new_laplace(utilities, basis), new_screen(utilities, basis)
        self.state = State(design.columns, selected, basis, utilities, laplace, screen)
        self.saved = Saved(basis.members.copy(), basis.members.copy(), utilities.means.copy(), np.zeros(4))

    def _select(self, indicators: NDArray[np.int8]) -> None:
        state = self.state
        state.selected[:], state.basis.size[0] = indicators, state.basis.fixed
        free = np.flatnonzero(indicators > self.prior.start())
        for variable in (members := [*self.prior.forced, *free]):
            if not insert(state.basis, state.columns, variable):
                raise InputError(
                    f"The chain can't start from {listing([self.family.names[member] for member in members])}: "
                    "their design is singular. Start from fewer variables."
                )
        refresh(self.beliefs, state.selected)

    def _offer(self, merit: NDArray[np.float64], count: int) -> None:
        """Set how often each variable is a candidate: by the root of its merit, and at most about once a move."""
        log_weight = self.prior.log_weight
        base = np.exp(0.5 * (log_weight - max(log_weight.max(), -1e300))) + 1e-4
        shares = np.sqrt(merit) / np.sqrt(merit).sum() if merit.any() else 0.0
        shares = (1 - UNLEARNED_SHARE) * shares + UNLEARNED_SHARE * base / base.sum()
        for _ in range(3):
            shares = np.minimum(shares, shares.sum() / count)
        self.candidates = Candidates(
            weighted(shares), np.full(count + 1, NOTHING), np.zeros(count + 1), np.zeros(count + 1), merit
        )
