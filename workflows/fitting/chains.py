"""Run the chains of one target on threads, until they reach a precision."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from operator import call, methodcaller
from typing import Any, NamedTuple

import numpy as np

from bayesieve.data.errors import InputError
from bayesieve.data.memory import available_memory, make_room, require_memory
from bayesieve.diagnostics.convergence.check import DEFAULT_PRECISION, Verdict, judge, summaries
from bayesieve.kernels.runtime.clock import Pace, allowing, out_of_time, seconds_left, working_clock
from bayesieve.samplers.chain import Chain, Draws

type Judge = Callable[[Draws, float], Verdict]  # of draws with an axis for the chains, at a precision
type Each = Callable[[Callable, Sequence], list]  # a `map` on threads

USUAL_DRAWS = 1000  # a chain
USUAL_BYTES = 4e8  # of all draws; a large model keeps fewer than usual, further apart
EXACT_BYTES = 1e7
MOST_BYTES = 8e9
COPIES_OF_DRAWS = 1.5  # the draws, and what judging and summarising them takes
LEAST_KEPT = 100  # draws a chain
GRACE = 0.25  # seconds for those, even if the preparation took all the time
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
    fixed_draws: int | None = None  # the user's number, whatever the verdict
    tuning_draws: int | None = None  # the user's number
    derived_bytes: int = 0  # of the Deterministics that are added to each draw afterwards
    hurried: bool = False  # the time ended the chains' starts or their tuning
    converged: bool = False  # the run ended by a good verdict

    @property
    def seconds(self) -> float:
        return working_clock() - self.started

    @property
    def left(self) -> float:
        """The seconds that remain, also of a deadline that a larger job has set."""
        return min(self.max_seconds - self.seconds, seconds_left())

    @property
    def spent(self) -> bool:
        return self.interrupted or self.left < 0

    def draws(self, size: int, share_of_usual: float = 1.0) -> int:
        """The draws of this many bytes to keep of each chain: enough even if they are a little correlated."""
        needed = self.fixed_draws or max(
            LEAST_KEPT, int(np.ceil(0.25 / self.precision**2 * 2.5 / self.chains))
        )
        count, each = needed * self.chains, size + self.derived_bytes
        total, what = count * each, f"{count:,} draws of {each:,} bytes"
        advice = (
            "Ask for fewer `draws`." if self.fixed_draws else "Ask for less `precision`, or fewer `draws`."
        )
        if total > MOST_BYTES:
            raise InputError(
                f"{what} need {total / 1e9:,.0f} GB, and the limit is {MOST_BYTES / 1e9:.0f} GB. {advice}"
            )
        require_memory(COPIES_OF_DRAWS * total, what, advice)
        usual = round(USUAL_DRAWS * min(1, DEFAULT_PRECISION / self.precision) ** 2)  # a rough fit is quicker
        return self.fixed_draws or max(needed, min(round(share_of_usual * usual), self.room(size)))

    def exact_draws(self, size: int) -> int:
        """The same beside exact probabilities. Independent draws go further, so a wide model needs fewer."""
        needed, most = int(np.ceil(0.25 / self.precision**2 / self.chains)), self.draws(size)
        return self.fixed_draws or min(most, max(needed, LEAST_KEPT, int(EXACT_BYTES / (self.chains * size))))

    def room(self, size: int) -> int:
        """The most draws of this many bytes that a chain keeps of its own accord."""
        allowed = min(USUAL_BYTES, available_memory() / COPIES_OF_DRAWS)
        return int(allowed / (self.chains * (size + self.derived_bytes)))

    def tuning(self, usual: int) -> int:
        """The draws to tune each chain for."""
        return usual if self.tuning_draws is None else self.tuning_draws


class Stored:
    """The latest draws of all chains, ``[chain, draw, ...]``, in arrays of a fixed size."""

    def __init__(self, example: Draws, chains: int, capacity: int, derived_bytes: int) -> None:
        self.capacity, self.count, self._latent = capacity, 0, list(example.latent)
        make_room(chains * capacity * (_bytes_each(example) + derived_bytes))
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


def verdict_of(draws: Draws, precision: float) -> Verdict:
    """Judge the indicators of draws that have an axis for the chains."""
    return judge(draws.indicators, summaries(draws.indicators, draws.log_posterior), None, precision)


def run_chains(
    begin: Sequence[Callable[[], Chain]],
    tuning_draws: int,
    budget: Budget,
    verdict: Judge = verdict_of,
    threads: int | None = None,
) -> Draws:
    """Begin and tune each chain, then draw in rounds, each twice as long as the last, while the verdict asks.

    Every round ends at a count of moves, so a seed fixes the result unless the time or Ctrl-C ends it.
    The result has an axis for the chains in front.
    """
    with ThreadPoolExecutor(min(threads or budget.cores, len(begin))) as pool:

        def each(work: Callable, items: Sequence) -> list[Any]:
            contexts = [copy_context() for _ in items]  # they hold the deadline
            return list(pool.map(lambda context, item: context.run(work, item), contexts, items))

        with allowing(budget.cores, budget.left / 2):
            chains = each(call, begin)
            _tune(chains, budget.tuning(tuning_draws), budget, each)
        first = each(methodcaller("draw", 1, 1), chains)
        generous = budget.precision <= DEFAULT_PRECISION and not (budget.frugal or budget.fixed_draws)
        spare, size = min(chain.spare_effort for chain in chains), _bytes_each(first[0])
        spare, usual = spare if generous else min(spare, 1), budget.draws(size)
        count = budget.draws(size, min(spare, 1))
        capacity = max(usual, min(budget.room(size), int(min(spare, MOST_GROWTH) * usual)))
        stored = Stored(first[0], len(chains), capacity, budget.derived_bytes)
        stored.add(first)
        try:
            _draw(chains, stored, count, spare, budget, verdict, each)
        except KeyboardInterrupt:
            budget.interrupted = True
    return stored.draws


def _bytes_each(draws: Draws) -> int:
    return sum(part[0].nbytes for part in draws.parts)


def _tune(chains: list[Chain], total: int, budget: Budget, each: Each) -> None:
    pace, done, most = Pace(), 0, max(1, total // TUNING_SLICES)
    budget.hurried = out_of_time()
    while done < total:
        budget.hurried = out_of_time()  # then one last draw lets the chains finish adapting
        with pace.slice(1 if budget.hurried else min(most - done % most, total - done)) as count:
            before, done = done, total if budget.hurried else done + count
            latest = each(methodcaller("tune", count, done / total), chains)
        if not before:
            budget.draws(_bytes_each(latest[0]))  # it refuses now, if the draws won't fit
        budget.report(Progress("Tuning", done / total))


def _draw(
    chains: list[Chain],
    stored: Stored,
    goal: int,
    spare: float,
    budget: Budget,
    verdict_on: Judge,
    each: Each,
) -> None:
    pace, thin, stage, grace_ends = Pace(), 1, "Sampling", working_clock() + GRACE
    most = min(DRAWS_PER_SLICE, goal // 4 + 1)  # a slice is held twice for a moment
    while True:
        while stored.count < goal:
            left = max(budget.left, grace_ends - working_clock() if stored.count < LEAST_KEPT else -1)
            if left < 0:
                return
            with (
                allowing(budget.cores, left),
                pace.slice(min(max(1, most // thin), goal - stored.count), thin) as count,
            ):
                stored.add(each(methodcaller("draw", count, thin), chains))
            budget.report(Progress(stage, stored.count / goal))
        spare /= 2
        precision = min(budget.precision, FINE_PRECISION) if spare >= 1 else budget.precision
        verdict = verdict_on(stored.draws, precision)
        budget.converged = verdict.converged
        if budget.fixed_draws or budget.spent or not verdict.needs_draws:
            return
        stage = f"Sampling on (error {verdict.mcse:.3f})"
        far_apart = verdict.rhat > 1.2  # then the chains may still have been on their way in
        if 2 * goal <= stored.capacity and not far_apart:
            goal *= 2
        else:
            stored.keep_every_second(stored.count // 2 if far_apart else 0)
            thin *= 2
