"""The clock behind time limits, and the time and threads that the work in hand is allowed."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numba
from numba.core import event

_ALLOWED = ContextVar("allowed", default=(numba.config.NUMBA_NUM_THREADS, math.inf))


class _WorkingClock(event.Listener):
    """Monotonic seconds that stand still while any thread compiles, so that no time limit pays for that."""

    def __init__(self) -> None:
        self._lock, self._depth, self._stopped_at, self._lost = threading.Lock(), 0, 0.0, 0.0

    def __call__(self) -> float:
        with self._lock:
            return (self._stopped_at if self._depth else time.monotonic()) - self._lost

    def on_start(self, _: Any) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._stopped_at = time.monotonic()

    def on_end(self, _: Any) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                self._lost += time.monotonic() - self._stopped_at


working_clock = _WorkingClock()
event.register("numba:compile", working_clock)


@contextmanager
def allowing(threads: int, seconds: float = math.inf) -> Iterator[None]:
    """Limit the work done in this context. Outside one, it uses every core and runs to its end.

    An inner context can't put off the deadline of an outer one. A new thread starts outside any, unless it
    runs in a `contextvars.copy_context`.
    """
    token = _ALLOWED.set((threads, min(_ALLOWED.get()[1], working_clock() + seconds)))
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def allowed_threads() -> int:
    """The threads given to `allowing`."""
    return _ALLOWED.get()[0]


def seconds_left() -> float:
    """What remains of the seconds given to `allowing`."""
    return _ALLOWED.get()[1] - working_clock()


def out_of_time() -> bool:
    """Whether the seconds given to `allowing` have passed."""
    return seconds_left() < 0
