"""The sampler of every regression."""

from typing import ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.data.memory import require_memory
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.models.core.family import Family
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.regression.family import RegressionFamily
from bayesieve.samplers.acceptance import no_beliefs
from bayesieve.samplers.chain import Chain, Sampler, Target
from bayesieve.samplers.regression.chain import RegressionChain, parts_of
from bayesieve.samplers.regression.evidence import log_marginals
from bayesieve.samplers.regression.pilot import Pilot, run_pilot
from bayesieve.samplers.regression.published import UtilityChain
from bayesieve.samplers.regression.reference import reference_quadratic

USUAL_CHAINS = 4
REFERENCE_ROWS = 200  # with fewer, the collapsed score is cheap and a spread too unsure for a reference
TRIAL_CYCLES, BARRED_CYCLES, MOST_BARRED, SURE = 40, 10, 12, 0.7


class RegressionSampler(Sampler):
    """The moves behind `QRGibbsStep`."""

    thin_in_pymc: ClassVar[int] = 2

    def __init__(self, target: Target, moves: str = "default") -> None:
        super().__init__(target, moves)
        families, prior = parts_of(target)
        self.has_utilities = self.published or any("utility" in family.latent for family in families)
        if self.has_utilities and len(families) > 1:
            raise InputError("The published moves and the paper's utilities are for one outcome at a time.")
        if self.published and not (isinstance(families[0].outcome, Classes) and families[0].offset is None):
            raise InputError("The published moves are for classes without an order or an offset.")
        vectors = sum(family.design.rows * (family.outcome.equations + 6) ** 2 for family in families)
        require_memory(8 * USUAL_CHAINS * vectors, "The chains' working arrays", "Use fewer rows or classes.")
        self.pilot = run_pilot(families, prior)
        if any(each.random_effects and each.design.rows >= REFERENCE_ROWS for each in families):
            self._try_effects(target._replace(beliefs=no_beliefs()))

    def _try_effects(self, target: Target) -> None:
        """Run a short chain. If it keeps a random effect, the others go by what it found."""
        chain = RegressionChain(self.pilot, target, np.random.default_rng(0), target.prior.start())
        chain.disperse(1, walks=True)
        for _ in range(TRIAL_CYCLES // 10):
            is_present = any(each.part.spreads.any() for each in chain.likelihoods)
            if not is_present or out_of_time():
                return
            chain.tune(10, 0.0)
        merit = chain.candidates.merit[:-1] + 1e-9 * chain.listed
        merit, starts = merit / (merit.sum() or 1), list(self.pilot.starts)
        for place, (family, (part, *_, state, _)) in enumerate(
            zip(chain.families, chain.likelihoods, strict=True)
        ):
            if part.spreads.any() and family.outcome.equations == 1:
                effect = int(np.flatnonzero(part.spreads)[0])
                reference = reference_quadratic(state, part, family.design, effect, merit)
                starts[place] = starts[place]._replace(reference=reference, referenced=effect)
        members = np.flatnonzero(chain.selection.selected > target.prior.start()).tolist()
        self.pilot = Pilot(members, (merit + self.pilot.merit) / 2, starts)
        self.pilot = self.pilot._replace(seen=self._rival_sets(target))

    def _rival_sets(self, target: Target) -> NDArray[np.int8]:
        """Bar each sure variable in turn. Among linked markers, several others may stand in for it."""
        chain, prior = (
            RegressionChain(self.pilot, target, np.random.default_rng(0), target.prior.start()),
            parts_of(target)[1],
        )
        chain.disperse(0, walks=True)
        seen = [chain.tune(TRIAL_CYCLES, 0.0).indicators[TRIAL_CYCLES // 4 :]]
        shares = seen[0].mean(axis=0) * (prior.start() == 0)
        for variable in np.argsort(-shares, stable=True)[: min((shares > SURE).sum(), MOST_BARRED)]:
            if out_of_time():
                break
            is_barred = np.arange(len(shares)) == variable
            chain.retarget(
                target._replace(prior=prior.tilted(np.where(is_barred, -np.inf, 0))), seen[0][-1] * ~is_barred
            )
            seen.append(chain.draw(BARRED_CYCLES).indicators)
        return np.vstack(seen)

    def chain(
        self, target: Target, rng: np.random.Generator, start: NDArray[np.int8], index: int | None
    ) -> Chain:
        chain = RegressionChain(self.pilot, target, rng, start)
        if index is not None:
            chain.disperse(index, walks=not self.published)
        return UtilityChain(chain, self.published) if self.has_utilities else chain

    @staticmethod
    def log_likelihoods(
        family: Family, indicators: NDArray[np.int8], hyperparameters: NDArray, rng: np.random.Generator
    ) -> NDArray[np.float64]:
        return log_marginals(cast(RegressionFamily, family), indicators, hyperparameters, rng)
