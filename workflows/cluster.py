"""The Dask side of `Executor`."""

import pickle
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

import cloudpickle
import distributed

from bayesieve.data.errors import InputError

_UNPACKING = threading.Lock()


class _Parcel(distributed.WorkerPlugin):
    """The work with its data. The scheduler gives it to each worker once, also to those that join later.

    Scattered data would be lost with the last worker that held it, as when SLURM ends their jobs together.
    """

    def __init__(self, work: Callable) -> None:
        self.work: Any = cloudpickle.dumps(work)

    def unpacked(self) -> Callable:
        """The first task does this, since the imports would stall the worker's heartbeat."""
        with _UNPACKING:
            if isinstance(self.work, bytes):
                self.work = pickle.loads(self.work)
        return self.work


class _Recall(distributed.SchedulerPlugin):
    """Take a parcel off the cluster if its sender is killed."""

    def __init__(self, name: str, sender: str) -> None:
        self.name, self.sender = name, sender

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.sender:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def on_cluster(scheduler: Any, work: Callable, tasks: list[tuple[int, Any]]) -> Generator[tuple[int, Any]]:
    """The results of numbered tasks as they end. Dask gives the tasks of a lost worker to the others."""
    with _connected(scheduler) as client, _delivered(client, work) as name:
        suspects = {}
        with closing(_finished(client, name, tasks, name)) as finished:
            for position, result in finished:
                if isinstance(result, distributed.KilledWorker):
                    suspects[position] = result
                else:
                    yield position, result
        if len(suspects) == 1:
            yield from suspects.items()
            return
        # Dask blames all the tasks that were on a worker when it died, so each gets a try on its own.
        for task in tasks:
            if task[0] in suspects:
                yield from _finished(client, name, [task], f"{name}-alone")


def _finished(
    client: distributed.Client, parcel: str, tasks: list[tuple[int, Any]], key: str
) -> Generator[tuple[int, Any]]:
    futures = client.map(partial(_run, parcel), tasks, key=[(key, position) for position, _ in tasks])
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                result = future.result()
            except distributed.KilledWorker as error:  # it was there when several workers died
                result = future.key[1], error
            except distributed.client.FutureCancelledError as error:
                raise ConnectionError(f"The Dask scheduler dropped the job ({error.reason})") from error
            future.release()
            yield result
    finally:
        if client.status == "running":
            client.cancel(futures)


def _run(name: str, task: Any) -> Any:
    parcel: Any = distributed.get_worker().plugins[name]
    return parcel.unpacked()(task)


@contextmanager
def _connected(scheduler: Any) -> Iterator[distributed.Client]:
    """A client that the caller gave stays open."""
    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler!r}: {error}") from error
    try:
        yield client
    finally:
        client.close()


@contextmanager
def _delivered(client: distributed.Client, work: Callable) -> Iterator[str]:
    name = f"bayesieve-{uuid4().hex}"
    client.register_plugin(_Recall(name, client.id), name)
    try:
        client.register_plugin(_Parcel(work), name)
        yield name
    finally:
        if client.status == "running":
            client.unregister_scheduler_plugin(name)
            client.unregister_worker_plugin(name)
