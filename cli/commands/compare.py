"""Rank the fits in some folders of results by how well they predict the samples that they leave out."""

from pathlib import Path
from typing import Any

import pandas as pd

from bayesieve.cli.commands.predict import Recipe
from bayesieve.cli.terminal import show, show_table, tell, working
from bayesieve.data.errors import InputError
from bayesieve.diagnostics.convergence.check import check
from bayesieve.diagnostics.fit import Fit
from bayesieve.workflows.storage import load
from bayesieve.workflows.validation.loo import compare, loo, require_same, scored

LEAST_GAP = 4.0  # below this a difference is small, and its error unreliable


def compare_folders(folders: list[Path], **options: Any) -> bool:
    """Show the ranking, and return whether all the fits and refits behind it converged."""
    if len({folder.resolve() for folder in folders}) < max(len(folders), 2):
        raise InputError("Give two or more folders of results, each once.")
    traces = {str(folder): load(folder / "trace.nc") for folder in folders}
    groups = _groups(folders)
    with working("Leaving out each " + ("sample" if groups is None else "group"), disposable=True):
        require_same({name: scored(Fit(trace)) for name, trace in traces.items()})
        results = {name: loo(trace, groups=groups, **options) for name, trace in traces.items()}
        ranking = compare(results).index
    best = results[ranking[0]].elpd_i.to_numpy()
    gaps = {name: best - results[name].elpd_i.to_numpy() for name in ranking}
    table = pd.DataFrame(
        {
            "folder": ranking,
            "model": [Fit(traces[name]).family.describe("").model for name in ranking],
            "elpd": [results[name].elpd for name in ranking],
            "behind": [gap.sum() for gap in gaps.values()],
            "error": [len(gap) ** 0.5 * gap.std() for gap in gaps.values()],
        }
    )
    show(f"{_headline(table)}\n")
    show_table(table, len(table))
    show(
        "elpd is the log probability of what was left out, in all; higher is better. `behind` is the gap to "
        "the first, and `error` its standard error."
    )
    rough = [name for name in ranking if results[name].warning or not check(traces[name])]
    for name in rough:
        tell(f"The score of {name} is rough: that fit or a refit didn't converge. Raise --max-seconds.")
    return not rough


def _groups(folders: list[Path]) -> list[int] | None:
    """Samples that one fit kept together are left out together by all."""
    recipes = [Recipe.load(folder) for folder in folders if (folder / "run.json").exists()]
    groupings = {tuple(recipe.groups) for recipe in recipes if recipe.groups}
    if len(groupings) > 1:
        raise InputError("These fits can't be compared: their samples, or their --group columns, differ.")
    return list(groupings.pop()) if groupings else None


def _headline(table: pd.DataFrame) -> str:
    first, others = table["folder"].iloc[0], table.iloc[1:]
    close = others["folder"][others["behind"] < (2 * others["error"]).clip(lower=LEAST_GAP)]
    if close.empty:
        return f"{first} predicts best."
    return f"{first} is ahead, but these data can't tell it from {' or '.join(close)}."
