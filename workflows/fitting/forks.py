"""Give each chain a process of its own, where its steps hold the GIL."""

import multiprocessing
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from operator import methodcaller

import numpy as np
from numpy.typing import NDArray

from bayesieve.samplers.chain import Chain, Draws, Target


def can_fork() -> bool:
    """We never spawn: that compiles the model again, and hangs in a script with no main guard."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    return (
        sys.platform == "linux" and chosen in (None, "fork") and not multiprocessing.current_process().daemon
    )


@contextmanager
def forked(chains: Sequence[Chain]) -> Iterator[list[Chain]]:
    """Stand-ins for these chains, which go on in processes that end with the context."""
    context, ends, processes = multiprocessing.get_context("fork"), [], []
    try:
        for chain in chains:
            ours, theirs = context.Pipe()
            ends.append(ours)
            process = context.Process(target=_serve, args=(chain, theirs, ends), daemon=True)
            process.start()
            processes.append(process)
            theirs.close()
        yield [_Remote(end) for end in ends]
    finally:
        for process in processes:
            process.kill()
            process.join()
        for end in ends:
            end.close()


class _Remote(Chain):
    def __init__(self, end: Connection) -> None:
        self.end = end

    def tune(self, count: int, progress: float) -> Draws:
        return self._ask(methodcaller("tune", count, progress))

    def draw(self, count: int, thin: int = 1) -> Draws:
        return self._ask(methodcaller("draw", count, thin))

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        raise NotImplementedError("A target holds addresses, which mean nothing in another process.")

    def _ask(self, request: methodcaller) -> Draws:
        try:
            self.end.send(request)
            answer = self.end.recv()
        except (EOFError, ConnectionError) as error:
            raise RuntimeError("A chain's process died, perhaps for lack of memory. Try cores=1.") from error
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(chain: Chain, end: Connection, inherited: Sequence[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    for other in inherited:  # or the parent's death would go unnoticed
        other.close()
    with suppress(EOFError, ConnectionError):
        while request := end.recv():
            try:
                answer = request(chain)
            except Exception as error:
                answer = error
            end.send(answer)
