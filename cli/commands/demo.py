"""The command `demo`: write three example tables, and run a real command on each."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
import typer

from bayesieve.cli.folder import choose_folder, write_csv
from bayesieve.cli.terminal import NOT_CONVERGED, show
from bayesieve.data import simulate
from bayesieve.data.networks.network import Network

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


def _time_series() -> pd.DataFrame:
    return Network.from_rules(CIRCUIT).simulate(10, series=12, noise=0.05, random_seed=1)


def _biopsies() -> pd.DataFrame:
    from sklearn.datasets import load_breast_cancer

    biopsies = load_breast_cancer(as_frame=True)
    return biopsies.data.assign(diagnosis=biopsies.target_names[biopsies.target])
