"""The progress of a long job on stderr: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 30.0
REMEMBERED_SECONDS = 120.0  # the pace is the recent one, since workers come and go


@contextmanager
def counting(what: str, done: int, total: int, shown: bool) -> Iterator[Callable[[], None]]:
    """Give a function to call as each item ends."""
    console = Console(stderr=True)
    columns = what, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "left"
    drawn, logged = shown and console.is_terminal, shown and not console.is_terminal
    bar = Progress(
        *columns, console=console, transient=True, disable=not drawn, speed_estimate_period=REMEMBERED_SECONDS
    )
    number, last_line = bar.add_task(what, total=total, completed=done), time.monotonic()

    def advance() -> None:
        nonlocal last_line
        bar.advance(number)
        if logged and time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line, task = time.monotonic(), bar.tasks[0]
            left = "" if task.time_remaining is None else f", {timedelta(seconds=task.time_remaining)} left"
            print(f"{what}: {task.completed:,.0f} of {total:,}{left}", file=sys.stderr, flush=True)

    if shown and done:
        print(f"{what}: {done:,} of {total:,} are saved already.", file=sys.stderr, flush=True)
    with bar:
        yield advance
