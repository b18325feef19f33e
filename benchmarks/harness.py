"""What the benchmarks share: sections, clocks and tables.

A section is a generator of rows, and a row is a dict from column to value. A row with other columns than the
last starts a new table. This module and `speed` use only public names, so that they run on older releases.
"""

import inspect
import multiprocessing
import os
import resource
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numba.core import event

import bayesieve as bs

COMPILING_SHARE = 0.05  # of a time, above which it is taken again


class MissingData(Exception):
    """A public data set isn't in the folder."""


@dataclass
class Section:
    rows: Callable
    runs: int
    seconds: float
    labels: int

    def caption(self, run):
        return inspect.getdoc(self.rows).format(runs=run.runs, seconds=f"{run.seconds:g}")


def section(runs=1, seconds=300, labels=0):
    """Declare a section, with its default number of runs and its limit on a fit.

    Its docstring is the caption, and may quote ``{runs}`` and ``{seconds}``. If ``labels`` says how many
    leading columns name a row, the others can be compared with a baseline's.
    """
    return lambda rows: Section(rows, runs, seconds, labels)


@dataclass
class Run:
    """The settings of one section. Notes are printed after its tables."""

    runs: int
    seconds: float
    seed: int
    data: Path
    only: str
    profile: bool
    is_baseline: bool
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, section, options):
        own = options.runs or section.runs, options.max_seconds or section.seconds
        return cls(*own, options.seed, options.data, options.only, options.profile, options.as_baseline)

    @cached_property
    def rng(self):
        return np.random.default_rng(self.seed)

    @property
    def settings(self):
        return {"random_seed": self.seed, "max_seconds": self.seconds, "cores": 1}

    def sample(self, model, **settings):
        return bs.sample(model, **self.settings | settings)

    def fit(self, build, *data, **settings):
        """The trace, and the seconds from the table to it."""
        return timed(lambda: self.sample(build(*data, **settings)))

    def infer(self, table, **settings):
        return bs.infer_network(table, **self.settings | settings)

    def path(self, name):
        """That of a public data set, compressed or not."""
        for path in (self.data / name, self.data / f"{name}.gz"):
            if path.exists():
                return path
        raise MissingData(self.data / name)

    def read(self, name, **settings):
        return pd.read_csv(self.path(name), **settings)

    def wants(self, *names):
        return self.only in " ".join(names)


def cpu_seconds():
    """Those of this process and its finished children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def clocked(work, *arguments, **settings):
    started = cpu_seconds()
    return work(*arguments, **settings), cpu_seconds() - started


def timed(work, *arguments, **settings):
    """The result and its CPU seconds. If kernels had to be compiled or loaded, those of a second call."""
    compiling = []
    with event.install_timer("numba:compiler_lock", compiling.append):
        result, seconds = clocked(work, *arguments, **settings)
    if sum(compiling) > COMPILING_SHARE * seconds:
        return clocked(work, *arguments, **settings)
    return result, seconds


def with_peak(work, *arguments):
    """The result from a process of its own, and the gigabytes which that took at most."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def _with_peak(work, *arguments):
    warnings.simplefilter("ignore")
    result = work(*arguments)
    if sys.platform != "linux":
        return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    # Linux's ru_maxrss would include the parent's memory.
    return result, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def probabilities(trace):
    return bs.inclusion(trace)["probability"]


def inefficiency(runs):
    """The summed variance of the estimates between (estimates, seconds) runs, times the seconds of one."""
    estimates, seconds = zip(*runs, strict=True)
    return np.var(estimates, axis=0, ddof=1).sum() * np.mean(seconds)


def mean(values):
    """Blank if there are none, as when a peer is missing."""
    values = list(values)
    return float(np.mean(values)) if values else None


def share(flags):
    flags = list(flags)
    return f"{sum(map(bool, flags))} of {len(flags)}" if flags else None


def marked(seconds, converged):
    return cell(seconds) + ("" if converged or np.isnan(seconds) else "*")


def cell(value):
    if isinstance(value, tuple | list):
        return ", ".join(map(cell, value))
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        places = sum(abs(value) < bound for bound in (99.95, 9.995, 0.9995))  # three figures
        return "" if np.isnan(value) else f"{value:,.{places}f}"
    return "" if value is None else str(value)


def markdown(rows):
    def line(cells):
        return "| " + " | ".join(cell(each).replace("|", r"\|") for each in cells) + " |"

    columns = None
    for row in rows:
        if list(row) != columns:
            columns = list(row)
            yield f"\n{line(columns)}\n{'|---' * len(columns)}|"
        yield line(row.values())
