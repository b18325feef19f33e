"""What the commands print: results on stdout, everything else on stderr."""

import gc
import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len
from rich.console import Console

if TYPE_CHECKING:
    import pandas as pd

NOT_CONVERGED, INTERRUPTED = 3, 130
PATIENCE_SECONDS = 3
SHOWN_ROWS, SHOWN_EDGES = 10, 15


def tell(message: str) -> None:
    """Say something that isn't a result."""
    print(_printable(message), file=sys.stderr, flush=True)


def show(message: str = "") -> None:
    print(_printable(message), flush=True)


def show_table(table: "pd.DataFrame", rows: int = SHOWN_ROWS) -> None:
    """The first rows, in aligned columns, followed by an empty line."""
    columns = []
    for name, column in table.head(rows).items():
        numeric = column.dtype.kind in "if"
        cells = [str(name), *(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in column)]
        gaps = [" " * (max(map(cell_len, cells)) - cell_len(cell)) for cell in cells]
        columns.append([gap + cell if numeric else cell + gap for gap, cell in zip(gaps, cells, strict=True)])
    for row in zip(*columns, strict=True):
        show("  ".join(row).rstrip())
    show()


def show_edges(edges: "pd.DataFrame") -> None:
    show_table(edges[edges["source"] != edges["target"]], SHOWN_EDGES)


def show_verdict(verdict: Any, out: Path) -> bool:
    """End a run by saying whether to trust it and where it is. Return whether it converged."""
    show(str(verdict))
    show(f"Results are in {out}; start with {out / 'report.html'}")
    return bool(verdict)


def typed_command() -> str:
    return shlex.join(["bayesieve", *sys.argv[1:]])


@contextmanager
def importing() -> Iterator[None]:
    """Import PyMC without collecting garbage, then or later, among its objects. They all stay."""
    gc.disable()
    try:
        import arviz_base  # noqa: F401 (it searches all loaded modules, so it is quickest first)

        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def working(task: str, disposable: bool = False) -> Iterator[None]:
    """Announce a long step, and say so if it has to compile. Ctrl-C ends it without a result.

    A `disposable` step leaves nothing on disk, so Ctrl-C need not wait for threads that are compiling.
    """
    from numba.core import event

    class CompileNotice(event.Listener):
        def on_start(self, started: Any) -> None:
            if str(started.data["dispatcher"].py_func.__module__).startswith("bayesieve"):
                _tell_once("Compiling for this machine. That takes up to a minute, on first use only.")

        def on_end(self, ended: Any) -> None:
            pass

    tell(f"{task} ...")
    with event.install_listener("numba:compile", CompileNotice()), stopping(disposable):
        yield


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """The first line of a warning, without the place in the code that it came from."""
    _tell_once(f"Note: {message}".splitlines()[0])


@cache
def _tell_once(message: str) -> None:
    tell(message)


@contextmanager
def stopping(disposable: bool) -> Iterator[None]:
    """Samplers answer Ctrl-C by returning early. Here it must stop the command as well."""
    received: list[bool] = []
    deadline = threading.Timer(PATIENCE_SECONDS, _abandon)

    def stop(*_: Any) -> None:
        if disposable and not received:
            deadline.start()
        received.append(True)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        deadline.cancel()
        signal.signal(signal.SIGINT, previous)
    if received:
        raise KeyboardInterrupt


def _abandon() -> None:
    Console(stderr=True).show_cursor()  # A progress bar may have hidden it.
    os._exit(INTERRUPTED)


def _printable(text: str) -> str:
    """Names come from files, so keep their control characters away from the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)
