"""The clock behind time limits."""

import threading
import time
from typing import Any

from numba.core import event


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
