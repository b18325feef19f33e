"""Time every public feature at four sizes, then start-up, the largest inputs, and the peers.

    python benchmarks/everything.py                    # all of it, in about an hour
    python benchmarks/everything.py features --only probit --sizes usual columns
    python benchmarks/everything.py genome --targets 100

Each case runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from features import MODELS, SIZES, shape_of, simulated

HERE = Path(__file__).resolve().parent
PEERS = (
    "boolean.py",
    "networks.py",
    "probit.py",
    "regression.py",
    "prediction.py",
    "relatives.py",
    "rules.py",
    "priors.py",
    "answers.py",
)
IMPORTS = "import pymc, arviz, matplotlib.pyplot"
NOTICEABLE = 0.5  # seconds under which a step's growth is of no interest


class Cost(NamedTuple):
    wall: float
    cpu: float
    gigabytes: float
    output: str

    def __str__(self):
        return f"{self.wall:7.1f} s {self.cpu:7.1f} CPU s {self.gigabytes:5.2f} GB"


def cost_of(*arguments, environment=None):
    """Run Python with these arguments. The command line's exit code 3, not converged, is no failure."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
        child = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | (environment or {}))
        _, status, usage = os.wait4(child.pid, 0)
        wall, child.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        if child.returncode not in (0, 3):
            sys.exit(f"{command} failed:\n{errors.read()}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(wall, usage.ru_utime + usage.ru_stime, peak / 1e9, output.read())


def command_cost(model, folder, *options, environment=None):
    """The command on the table that `write_table` left in this folder."""
    name = "network" if model == "targets" else model
    own = {"network": [], "targets": ["--per-target", "boolean"]}.get(model, ["--target", "y"])
    arguments = [name, Path(folder, "table.csv"), *own, "--out", Path(folder, "out"), "--overwrite", *options]
    Path(folder, "out", "targets.jsonl").unlink(missing_ok=True)
    return cost_of("-m", "bayesieve.cli", *arguments, environment=environment)


def write_table(model, shape, folder):
    simulated(model, *shape).to_csv(Path(folder, "table.csv"), index=False, float_format="%.4g")


def features(options):
    """CPU seconds of each step, and its growth at ten times the rows and at ten times the columns."""
    for model in options.only:
        columns = {}
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as folder:
                write_table(model, shape_of(model, size), folder)
                run, command = cost_of(HERE / "features.py", model, folder), command_cost(model, folder)
            columns[size] = json.loads(run.output.splitlines()[-1]) | {
                "command line": command.cpu,
                "peak GB, Python": run.gigabytes,
                "peak GB, command line": command.gigabytes,
            }
        table = pd.DataFrame(columns)
        for size in {"rows", "columns"} & set(table) if "usual" in table else ():
            table[f"growth, {size}"] = (table[size] / table["usual"]).where(table[size] > NOTICEABLE).round(1)
        shapes = "; ".join("{} {:,} x {:,}".format(size, *shape_of(model, size)) for size in options.sizes)
        print(f"\n{model}: {shapes}\n{table.round(3).to_string(na_rep='')}", flush=True)


def startup(options):
    """The command on a small table, report included: with empty caches, and then beside the imports."""
    for model in options.only:
        with tempfile.TemporaryDirectory() as folder:
            write_table(model, shape_of(model, "small"), folder)
            caches = {"NUMBA_CACHE_DIR": f"{folder}/numba", "PYTENSOR_FLAGS": f"base_compiledir={folder}/pt"}
            first = command_cost(model, folder, environment=caches)
            runs = [
                (command_cost(model, folder, environment=caches), cost_of("-c", IMPORTS)) for _ in range(3)
            ]
        warm, imports = (min(costs) for costs in zip(*runs, strict=True))
        print(f"{model:8} first run {first}\n{'':8} later     {warm}\n{'':8} imports   {imports}")
        print(
            f"{'':8} ratio     {warm.wall / imports.wall:7.2f} wall {warm.cpu / imports.cpu:4.2f} CPU",
            flush=True,
        )


def limits(options):
    """The largest inputs, from a table in memory to its inclusion probabilities."""
    for model, rows, columns in (
        ("boolean", 1000, 20_000),
        ("probit", 1000, 20_000),
        ("snps", 2000, 100_000),
    ):
        run = cost_of(HERE / "features.py", model, "--largest", rows, columns)
        print(f"{model:8} {rows:,} x {columns:,}: {run}  {run.output.strip()}", flush=True)


def genome(options):
    """All of Spellman's genes through the command line, then a slice on one core and on two."""
    path = options.data / "spellman1998/spellman_all.csv.gz"
    if not path.exists():
        return print(f"Skipped: there is no {path}")
    import bayesieve as bs

    warnings.simplefilter("ignore", bs.DataWarning)  # of the uneven steps
    table = bs.read_table(path, aside=["series", "time"])
    course = {role: table.samples[role].to_numpy() for role in ("series", "time")}
    chosen = np.random.default_rng(0).permutation(table.columns)
    for model, count in (("boolean", options.targets), ("probit", options.targets // 10)):
        walls = []
        for cores, some in ((1, 1), (1, count), (2, count)):  # the first only compiles
            started = time.perf_counter()
            bs.fit_targets(table, **course, model=model, targets=chosen[:some], n_jobs=cores, random_seed=1)
            walls.append(time.perf_counter() - started)
        each = f"{walls[1] / count:.3f} s a target on one core"
        print(f"{model}, {count} targets: {each}; two cores are {walls[1] / walls[2]:.2f} times as fast")
    if not options.slice_only:
        with tempfile.TemporaryDirectory() as folder:
            run = cost_of(
                "-m", "bayesieve.cli", "network", "--nodes", "boolean", path, "--jobs", 2, "--out", folder
            )
        print(f"All {table.shape[1]:,} genes on two cores: {run}\n{run.output}", flush=True)


def peers(options):
    """Each topic's own benchmark, beside whichever peers are installed."""
    for script in PEERS:
        print(f"\n{script}", flush=True)
        subprocess.run([sys.executable, HERE / script, "--data", options.data], check=True)


def main():
    parts = {part.__name__: part for part in (features, startup, limits, genome, peers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--only", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--targets", type=int, default=200, help="in the genome's slice; a tenth for probit")
    parser.add_argument("--slice-only", action="store_true", help="leave out the whole genome")
    options = parser.parse_args()
    for name in options.parts or parts:
        print(f"\n== {name}: {parts[name].__doc__}", flush=True)
        parts[name](options)


if __name__ == "__main__":
    main()
