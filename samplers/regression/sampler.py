"""The sampler of every regression."""

from typing import ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.data.memory import require_memory
from bayesieve.models.core.family import Family
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.regression.family import RegressionFamily
from bayesieve.samplers.chain import Chain, Sampler, Target
from bayesieve.samplers.regression.chain import RegressionChain, parts_of
from bayesieve.samplers.regression.evidence import log_marginals
from bayesieve.samplers.regression.pilot import run_pilot
from bayesieve.samplers.regression.published import UtilityChain

USUAL_CHAINS = 4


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
