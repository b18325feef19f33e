"""The command `demo`: write three example tables, and run a real command on each."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from bayesieve.cli.folder import choose_folder, write_csv
from bayesieve.cli.terminal import NOT_CONVERGED, show
from bayesieve.data import simulate

RULE = "SHC | (FAK ^ IRS1)"
CIRCUIT = {"A": "~D", "B": "A", "C": "A & ~B", "D": "B | E", "E": "C ^ D"}


def demonstrate(out: Path | None, overwrite: bool, run: Callable[[Sequence[str]], int]) -> bool:
    """Return whether all three fits converged."""
    out = choose_folder(out, Path("bayesieve"), "demo", overwrite)
    circuit = ", ".join(f"{gene} = {rule}" for gene, rule in CIRCUIT.items())
    examples = [
        ("boolean", _planted, "--target active", f"Simulated: {RULE} among 500 variables, with 10% noise."),
        ("network", _time_series, "--series series --time time", f"Simulated, with 5% noise: {circuit}."),
        (
            "probit",
            _biopsies,
            "--target diagnosis",
            "Real: the 569 Wisconsin breast biopsies in scikit-learn.",
        ),
    ]
    converged = True
    for command, make, options, story in examples:
        table = out / f"{command}.csv"
        write_csv(table, make())
        arguments = [command, str(table), *options.split(), "--out", str(out / command)]
        show(f"\n# {story}\n$ bayesieve {shlex.join(arguments)}")
        code = run(arguments + ["--overwrite"] * overwrite)
        if code not in (0, NOT_CONVERGED):
            raise typer.Exit(code)
        converged &= code == 0
    return converged


def _planted() -> pd.DataFrame:
    X, y, _ = simulate.boolean(RULE, rows=200, variables=500, noise=0.1, random_seed=1)
    return X.assign(active=y)


def _time_series(n_series: int = 12, length: int = 10) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    state = pd.DataFrame(rng.integers(2, size=(n_series, len(CIRCUIT))), columns=list(CIRCUIT))
    steps = []
    for time in range(length):
        steps.append(state.assign(series=range(1, n_series + 1), time=time))
        following = pd.DataFrame({gene: simulate.holds(rule, state) for gene, rule in CIRCUIT.items()})
        state = (following ^ (rng.random(state.shape) < 0.05)).astype(int)
    return pd.concat(steps).sort_values(["series", "time"])[["series", "time", *CIRCUIT]]


def _biopsies() -> pd.DataFrame:
    from sklearn.datasets import load_breast_cancer

    biopsies = load_breast_cancer(as_frame=True)
    return biopsies.data.assign(diagnosis=biopsies.target_names[biopsies.target])
