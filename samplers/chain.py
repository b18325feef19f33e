"""What every sampler offers: arrays in, arrays out. The PyMC steps and `bs.sample` both drive it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.models.core.family import Family
from bayesieve.models.priors.subset_prior import Prior
from bayesieve.samplers.acceptance import Beliefs, no_beliefs


class Target(NamedTuple):
    """A posterior over indicators: prior times likelihoods times all other beliefs.

    A sampler's listing says which families may come together. With none, the target is the prior.
    """

    families: tuple[Family, ...]  # their random parameters are given
    prior: Prior  # already admitted by the families
    beliefs: Beliefs

    @classmethod
    def of(cls, family: Family, prior: Prior) -> "Target":
        """The target of one family under a prior and nothing else."""
        return cls((family,), family.admit(prior), no_beliefs())


class Draws(NamedTuple):
    """Consecutive draws of one chain."""

    indicators: NDArray[np.int8]  # [draw, ...]
    log_posterior: NDArray[np.float64]  # up to a constant; it includes the beliefs
    latent: Mapping[str, NDArray]  # [draw, ...] for each of the family's latent variables

    @property
    def parts(self) -> list[NDArray]:
        return [self.indicators, self.log_posterior, *self.latent.values()]

    def followed_by(self, later: "Draws") -> "Draws":
        indicators, log_posterior, *latent = map(np.concatenate, zip(self.parts, later.parts, strict=True))
        return Draws(indicators, log_posterior, dict(zip(self.latent, latent, strict=True)))


def latent_key(field: str, place: int) -> str:
    """The key in `Draws.latent` of a latent variable of the family at this place in a `Target`."""
    return f"{field}_{place}" if place else field


class Exact(NamedTuple):
    """An enumerated posterior."""

    inclusion: NDArray[np.float64]
    draws: Draws  # independent
    log_evidence: float  # log of the sum over states of prior times likelihood, less that of `prior.start()`


class Chain(ABC):
    """One Markov chain. It takes all randomness from its generator, and its kernels release the GIL."""

    # The multiple of a usual run that is worth its cost. Above 1 it goes on a finer precision.
    spare_effort = 1.0

    @abstractmethod
    def tune(self, count: int, progress: float) -> Draws:
        """Make ``count`` draws, then adapt. ``progress`` is the share of tuning done by then; 1 is last.

        PyMC calls this with one draw at a time, `bs.sample` with many. A chain that was never tuned
        must still be right.
        """

    @abstractmethod
    def draw(self, count: int, thin: int = 1) -> Draws:
        """Make ``count`` draws, with ``thin`` times the usual number of moves in each."""

    @abstractmethod
    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        """Go on from these indicators, after other steps changed them or the target's parameters."""


class Sampler(ABC):
    """The work that the chains of one target share, such as a screen. It must pickle, and uses no seed.

    ``moves`` is "default" or "published".
    """

    tuning_draws: ClassVar[int] = 200  # what `bs.sample` and `pm.sample` spend unless told otherwise
    least_cost: ClassVar[float] = 5e7  # the operations of a default run; cheaper enumeration is preferred
    thin_in_pymc: ClassVar[int] = 1  # PyMC spends 0.1 ms on a draw, so cheaper draws should make more moves

    def __init__(self, target: Target, moves: str = "default") -> None:
        if moves not in ("default", "published"):
            raise InputError(f"moves must be 'default' or 'published', not {moves!r}.")
        self.published = moves == "published"
        self.facts = {"published": 1} if self.published else {}  # recorded with the draws, as statistics

    @abstractmethod
    def chain(
        self, target: Target, rng: np.random.Generator, start: NDArray[np.int8], index: int | None
    ) -> Chain:
        """Begin a chain.

        ``start`` is allowed by the prior and the beliefs. Chain number ``index`` moves on from there to
        a dispersed start that they allow too; None means that the user chose the start, so it stays.
        """

    @staticmethod
    def enumeration_cost(target: Target) -> float:
        """The operations, of about a nanosecond each, that `enumerate` takes. Infinite if it can't."""
        return np.inf

    @staticmethod
    def prefers_enumeration(target: Target) -> bool:
        """Whether to enumerate unasked, where that is affordable."""
        return True

    @staticmethod
    def state_count(target: Target) -> float:
        """How many subsets `enumerate` scores, for the message that refuses to."""
        return np.inf

    @staticmethod
    def enumerate(target: Target, draws: int, rng: np.random.Generator) -> Exact:
        """Compute the posterior exactly."""
        raise NotImplementedError

    @staticmethod
    def log_likelihoods(
        family: Family, indicators: NDArray[np.int8], hyperparameters: NDArray, rng: np.random.Generator
    ) -> NDArray[np.float64]:
        """The log probability of the data given each of these states, with all parameters summed out.

        The exception is the family's `hyperparameters`, a row for each state: their log prior is added.
        """
        return np.array([family.log_marginal(state) for state in indicators])
