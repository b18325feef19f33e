"""Run the chains of one target on threads, until they reach a precision."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from operator import call, methodcaller
from typing import NamedTuple

import numpy as np

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.convergence.check import DEFAULT_PRECISION, Verdict, judge
from bayesieve.kernels.runtime.clock import working_clock
from bayesieve.samplers.chain import Chain, Draws

USUAL_DRAWS = 1000  # a chain
USUAL_BYTES = 4e8  # of indicators; a wide model keeps fewer draws than usual, further apart
EXACT_BYTES = 1e7
MOST_BYTES = 8e9
FINE_PRECISION = 0.007  # at which two runs agree within 0.03; sought with the chains' spare effort
MOST_GROWTH = 4  # of the number of draws, on the way there
TUNING_SLICES = 10
DRAWS_PER_SLICE = 100  # before thinning; between slices we look at the clock and hear Ctrl-C


class Progress(NamedTuple):
    """How far a run is. ``share`` is of the present stage."""

    stage: str
    share: float


@dataclass
class Budget:
    """When a run stops, and what it may use."""

    precision: float
    max_seconds: float
    chains: int
    cores: int
    report: Callable[[Progress], None] = lambda progress: None
    started: float = field(default_factory=working_clock)
    interrupted: bool = False
    frugal: bool = False  # one of many runs, which spends nothing on a finer precision

    @property
    def seconds(self) -> float:
        return working_clock() - self.started

    @property
    def spent(self) -> bool:
        return self.interrupted or self.seconds > self.max_seconds

    def draws(self, indicators: int) -> int:
        """The draws to keep of each chain: enough for the precision even if they are a little correlated."""
        needed = int(np.ceil(0.25 / self.precision**2 * 2.5 / self.chains))
        if (size := needed * self.chains * indicators) > MOST_BYTES:
            raise InputError(
                f"A precision of {self.precision:g} on {indicators:,} indicators needs {size / 1e9:,.0f} GB "
                f"of draws, and the limit is {MOST_BYTES / 1e9:.0f} GB. Ask for less precision."
            )
        usual = round(USUAL_DRAWS * min(1, DEFAULT_PRECISION / self.precision) ** 2)  # a rough fit is quicker
        return max(needed, 100, min(usual, int(USUAL_BYTES / (self.chains * indicators))))

    def exact_draws(self, indicators: int) -> int:
        """The same beside exact probabilities. Independent draws go further, so a wide model needs fewer."""
        needed = int(np.ceil(0.25 / self.precision**2 / self.chains))
        return min(self.draws(indicators), max(needed, 100, int(EXACT_BYTES / (self.chains * indicators))))


class Stored:
    """The latest draws of all chains, ``[chain, draw, ...]``, in arrays of a fixed size."""

    def __init__(self, example: Draws, chains: int, capacity: int) -> None:
        self.capacity, self.count, self._latent = capacity, 0, list(example.latent)
        self._arrays = [np.empty((chains, capacity, *part.shape[1:]), part.dtype) for part in example.parts]

    def add(self, by_chain: Sequence[Draws]) -> None:
        count = len(by_chain[0].indicators)
        for chain, draws in enumerate(by_chain):
            for array, part in zip(self._arrays, draws.parts, strict=True):
                array[chain, self.count : self.count + count] = part
        self.count += count

    def keep_every_second(self, first: int) -> None:
        """Make room, dropping all before draw ``first`` too."""
        kept = range(first + 1, self.count, 2)
        for chain in (chain for array in self._arrays for chain in array):
            chain[: len(kept)] = chain[kept.start : kept.stop : 2]
        self.count = len(kept)

    @property
    def draws(self) -> Draws:
        indicators, log_posterior, *latent = (array[:, : self.count] for array in self._arrays)
        return Draws(indicators, log_posterior, dict(zip(self._latent, latent, strict=True)))


def run_chains(begin: Sequence[Callable[[], Chain]], tuning_draws: int, budget: Budget) -> Draws:
    """Begin and tune each chain, then draw in rounds, each twice as long as the last.

    Every round ends at a count of moves, so a seed fixes the result unless the time or Ctrl-C ends it.
    The result has an axis for the chains in front.
    """
    with ThreadPoolExecutor(min(budget.cores, len(begin))) as pool:
        chains = list(pool.map(call, begin))
        latest = _tune(chains, tuning_draws, budget, pool)
        indicators = latest[0].indicators[0].size
        count, room = budget.draws(indicators), int(USUAL_BYTES / (len(chains) * indicators))
        generous = budget.precision <= DEFAULT_PRECISION and not budget.frugal
        spare = min(chain.spare_effort for chain in chains) if generous else 1
        stored = Stored(latest[0], len(chains), max(count, min(room, min(spare, MOST_GROWTH) * count)))
        try:
            _draw(chains, stored, count, spare, budget, pool)
        except KeyboardInterrupt:
            budget.interrupted = True
            if stored.count == 0:
                raise
    return stored.draws


def verdict_of(draws: Draws, precision: float) -> Verdict:
    """Judge draws that have an axis for the chains."""
    size = draws.indicators.reshape(*draws.log_posterior.shape, -1).sum(axis=2, dtype=np.int32)
    return judge(
        draws.indicators, {"the log posterior": draws.log_posterior, "the size": size}, None, precision
    )


def _tune(chains: list[Chain], tuning_draws: int, budget: Budget, pool: ThreadPoolExecutor) -> list[Draws]:
    count, latest = max(1, tuning_draws // TUNING_SLICES), []
    for done in range(1, TUNING_SLICES + 1):
        # Out of time, one more slice lets the chains finish adapting.
        progress = 1.0 if budget.seconds > budget.max_seconds / 2 else done / TUNING_SLICES
        latest = list(pool.map(methodcaller("tune", count, progress), chains))
        budget.report(Progress("Tuning", progress))
        if progress == 1.0:
            break
    return latest


def _draw(
    chains: list[Chain], stored: Stored, goal: int, spare: float, budget: Budget, pool: ThreadPoolExecutor
) -> None:
    thin, stage = 1, "Sampling"
    while True:
        while stored.count < goal:
            count = min(max(1, DRAWS_PER_SLICE // thin), goal - stored.count)
            stored.add(list(pool.map(methodcaller("draw", count, thin), chains)))
            budget.report(Progress(stage, stored.count / goal))
            if budget.spent:
                return
        spare /= 2
        precision = min(budget.precision, FINE_PRECISION) if spare >= 1 else budget.precision
        if verdict := verdict_of(stored.draws, precision):
            return
        stage = f"Sampling on (error {verdict.mcse:.3f})"
        far_apart = verdict.rhat > 1.2  # then the chains may still have been on their way in
        if 2 * goal <= stored.capacity and not far_apart:
            goal *= 2
        else:
            stored.keep_every_second(stored.count // 2 if far_apart else 0)
            thin *= 2
