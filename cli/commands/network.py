"""The command `network`, up to the fit: read the table and check the options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bayesieve.cli.commands.predict import Recipe
from bayesieve.cli.folder import CHECKPOINT, choose_folder
from bayesieve.cli.inputs import chosen_variables, listed_rows, note_aloud, parse_cut, read_aloud, split_lists
from bayesieve.cli.options import Course, Run, Validation, Wiring
from bayesieve.cli.terminal import tell
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns, check_table
from bayesieve.data.networks.series import check_rows
from bayesieve.data.readers.choices import matching
from bayesieve.data.readers.table import Table

MOST_JOINT_NODES = 500  # a joint fit keeps every pair in every draw


@dataclass
class Experiment:
    """A network's input, read and checked."""

    path: Path
    table: Table
    data: Columns
    settings: dict[str, Any]
    out: Path
    per_target: bool
    groups: pd.Series | None  # of the rows, for cross-validation
    recipe: Recipe


def prepare(
    path: Path, keywords: dict[str, Any], course: Course, wiring: Wiring, validation: Validation, run: Run
) -> Experiment:
    """Everything that can be checked before the slow imports."""
    resumed = run.out is not None and (run.out / CHECKPOINT).is_file() and not run.overwrite
    out = choose_folder(run.out, path, "network", run.overwrite or resumed)
    branches = split_lists(course.pseudotime)
    labels = [name for name in (course.series, course.knock_outs, validation.group) if name]
    aside = list(dict.fromkeys(name for name in (*labels, course.time, *branches) if name))
    table = read_aloud(path, **keywords, aside=aside, groups=list(dict.fromkeys(labels)))
    rows = _rows(table, course, keywords.get("drop", []))
    data = check_table(table.drop(columns=[column.name for column in rows.values()], errors="ignore"))
    design = {role: column.to_numpy() for role, column in rows.items()}
    if branches:
        design["pseudotime"] = table.samples[branches].reset_index(drop=True)
        design = design if course.time else {role: own for role, own in design.items() if role != "time"}
    kept = check_rows(data, **design).columns.rows
    if validation.group and len(kept) != len(data.rows):
        raise InputError("--group can't be used where rows are averaged, as cells and replicates are.")
    per_target = _is_per_target(len(data.names), wiring, run)
    if resumed and not per_target:
        raise InputError(f"{out} holds a run with --per-target. Repeat that to resume, or add --overwrite.")
    groups = table.samples[validation.group] if validation.group else None
    recipe = Recipe(
        "", [], data.names, [], data.categories, table.preparation, missing=keywords.get("missing")
    )
    return Experiment(path, table, data, design | _settings(wiring, table), out, per_target, groups, recipe)


def _is_per_target(nodes: int, wiring: Wiring, run: Run) -> bool:
    """Only a joint fit has flip noise, so a wide table goes to genome scale unless that is asked for."""
    asked, joint = (
        bool(wiring.per_target or run.scheduler),
        wiring.paper or wiring.noise not in (None, "cell"),
    )
    if asked and joint:
        raise InputError("--paper and --noise flip need one joint fit, so no --per-target or --scheduler.")
    return asked or (nodes > MOST_JOINT_NODES and not joint)


def _rows(table: Table, course: Course, drop: list[str]) -> dict[str, pd.Series]:
    """Each row's series, time and knock-outs. Columns called series and time need no option."""
    named = {"series": course.series, "time": course.time, "intervened": course.knock_outs}
    rows = {role: table.samples[name] for role, name in named.items() if name}
    names = [*table.samples.columns, *table.columns]
    free = set(names) - set(matching(drop, names)) - set(named.values())
    for role in ("series", "time"):
        for name in [] if role in rows else free & {role, role.title()}:
            rows[role] = table[name] if name in table else table.samples[name]
            note_aloud(
                table, f"Column {name!r} is each row's {role}, not a gene. To ignore it: --drop {name}"
            )
    if course.pseudotime:
        return rows
    if not rows.keys() & {"series", "time"}:
        tell("The rows are taken as independent samples. For time series, give --series or --time.")
    elif "time" not in rows:
        note_aloud(
            table, "Each series is in the file's order. If a column holds the time, name it with --time."
        )
    return rows


def _settings(wiring: Wiring, table: Table) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "expected_parents": wiring.expected_parents,
        "max_parents": wiring.max_parents,
        "nodes": wiring.nodes,
        "noise": wiring.noise,
        "cut": wiring.cut and parse_cut(wiring.cut),
        "regulators": wiring.regulators and _regulators(wiring.regulators, table),
        "required": wiring.require and _edges(wiring.require, table),
        "forbidden": wiring.forbid and _edges(wiring.forbid, table),
    }
    if wiring.weights:
        weights = listed_rows(wiring.weights, table, 2, weighted=True)
        settings["weights"] = weights.groupby([0, 1])["weight"].max().to_dict()
    return {name: value for name, value in settings.items() if value is not None}


def _regulators(entries: list[str], table: Table) -> list[str]:
    files = [entry for entry in entries if entry not in table and Path(entry).is_file()]
    listed = [name for file in files for name in listed_rows(Path(file), table, 1)[0]]
    return list(dict.fromkeys(listed + chosen_variables(table, [x for x in entries if x not in files])))


def _edges(entries: list[str], table: Table) -> list[tuple[str, str]]:
    edges = []
    for entry in entries:
        if "->" in entry:
            sources, targets = (chosen_variables(table, [end.strip()]) for end in entry.split("->", 1))
            edges += [(source, target) for source in sources for target in targets]
        elif Path(entry).is_file():
            edges += list(listed_rows(Path(entry), table, 2)[[0, 1]].itertuples(index=False, name=None))
        else:
            raise InputError(f"{entry!r} is neither a file nor an edge. Write an edge in quotes: 'A->B'.")
    return list(dict.fromkeys(edges))
