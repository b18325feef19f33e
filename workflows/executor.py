"""Independent tasks on shared data: on this machine through joblib, or on a Dask cluster."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib

from bayesieve.data.errors import InputError, from_extra


@dataclass(frozen=True)
class Executor:
    """Where tasks run. ``work`` holds the data that they share, and goes to each worker once.

    Attributes
    ----------
    n_jobs
        Local workers, as in joblib.
    scheduler
        A Dask client, or a scheduler's address. ``n_jobs`` then has no effect.
    threads
        Whether the work releases the GIL, so that local workers can be threads on one copy of the data.
    """

    n_jobs: int | None = None
    scheduler: Any = None
    threads: bool = False

    def __post_init__(self) -> None:
        if self.n_jobs == 0:
            raise InputError("n_jobs must be a number of cores, or -1 for all of them, not 0.")
        if not (self.scheduler is None or isinstance(self.scheduler, str) or hasattr(self.scheduler, "map")):
            raise InputError(f"scheduler must be a Dask client or an address, not {self.scheduler!r}.")
        if self.scheduler is not None:
            from_extra("dask", "distributed")

    @property
    def workers(self) -> int:
        """How many tasks surely run at once. A cluster may have lost all but one worker."""
        return 1 if self.scheduler is not None else joblib.effective_n_jobs(self.n_jobs)

    @property
    def cores_per_task(self) -> int | None:
        """The ``cores`` of `bs.sample`: all of them only if the tasks run in turn by default."""
        in_turn = self.scheduler is None and self.n_jobs is None and joblib.effective_n_jobs(None) == 1
        return None if in_turn else 1

    def as_finished[T, R](
        self, work: Callable[[T], R], tasks: Sequence[T]
    ) -> Generator[tuple[int, R | Exception]]:
        """Each task's position with its result, or with what it raised. Closing this cancels the rest."""
        attempt = partial(_attempt, work)
        if self.scheduler is not None:
            from bayesieve.workflows.cluster import on_cluster

            return on_cluster(self.scheduler, attempt, list(enumerate(tasks)))
        prefer = "threads" if self.threads else None
        try:
            parallel = joblib.Parallel(self.n_jobs, prefer=prefer, return_as="generator_unordered")
        except ValueError:  # the backend in context, such as "multiprocessing", gives no result until all end
            workers = joblib.effective_n_jobs(self.n_jobs)
            parallel = joblib.Parallel(workers, backend="loky", return_as="generator_unordered")
        return parallel(map(joblib.delayed(attempt), enumerate(tasks)))

    def map[T, R](self, work: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
        """All results in order. The first failure is raised."""
        results = {}
        with closing(self.as_finished(work, tasks)) as finished:
            for position, result in finished:
                if isinstance(result, Exception):
                    raise result
                results[position] = result
        return [results[position] for position in range(len(tasks))]


def _attempt[T, R](work: Callable[[T], R], numbered: tuple[int, T]) -> tuple[int, R | Exception]:
    position, task = numbered
    try:
        return position, work(task)
    except Exception as error:
        return position, error
