"""The clock behind time limits, and the time and threads that the work in hand is allowed."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

_ALLOWED = ContextVar("allowed", default=(numba.config.NUMBA_NUM_THREADS, math.inf))


class _WorkingClock(event.Listener):
    """Monotonic seconds that stand still while any thread compiles a kernel or loads a compiled one."""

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
event.register("numba:compiler_lock", working_clock)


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


class Pace:
    """The sizes of the slices into which long work is cut, so as to look at the clock between them.

    They grow from 1 in fixed steps. Only one that would end past the deadline is shortened, so the clock has
    no say in work that ends in time.
    """

    GROWTH = 4
    LEEWAY = 0.3  # seconds

    def __init__(self, first: int = 1) -> None:
        self._next, self._seconds_each = first, 0.0

    @contextmanager
    def slice(self, most: int, weight: float = 1.0) -> Iterator[int]:
        """Time one slice of at most so many items, each of which is ``weight`` times the usual work."""
        count, started = min(self._next, most), working_clock()
        left = max(seconds_left(), 0) + self.LEEWAY
        if count * weight * self._seconds_each > left:
            count = max(1, int(left / (weight * self._seconds_each)))
        yield count
        self._next = max(self._next, count * self.GROWTH)
        self._seconds_each = (working_clock() - started) / (count * weight)


def scores_in_time(score: Callable[[NDArray], NDArray], sets: NDArray) -> NDArray[np.float64]:
    """Score rows in order. The first few are always scored; those that the time leaves get minus infinity."""
    scores, pace, done = np.full(len(sets), -np.inf), Pace(first=32), 0
    while done < len(sets) and not (done and out_of_time()):
        with pace.slice(len(sets) - done) as count:
            scores[done : done + count] = score(sets[done : done + count])
        done += count
    return scores
