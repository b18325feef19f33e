"""The supervised commands, up to the fit: read the table and check the options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayesieve.cli.commands.predict import Recipe
from bayesieve.cli.folder import choose_folder
from bayesieve.cli.inputs import (
    chosen_variables,
    listed_rows,
    note_aloud,
    note_constants,
    parse_cut,
    read_aloud,
    split_lists,
)
from bayesieve.cli.options import Job, given
from bayesieve.data.covariates import names_a_grouping
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns, check_rows
from bayesieve.data.outcome import check_classes
from bayesieve.data.readers.table import Table


@dataclass
class Study:
    """A job's input, read and checked."""

    table: Table
    X: Columns
    y: Any
    settings: dict[str, Any]
    recipe: Recipe
    out: Path


def prepare(job: Job) -> Study:
    """Everything that can be checked before the slow imports."""
    out = choose_folder(job.run.out, job.path, job.model.command, job.run.overwrite)
    covariates, group = split_lists(job.prior.covariates), job.validation.group
    if job.target.target in covariates:
        raise InputError(f"{job.target.target!r} is the target, so it can't be a covariate.")
    if job.validation.folds == 1 or (group and not job.validation.folds):
        raise InputError("Cross-validation needs --folds of 2 or more.")
    aside = list(dict.fromkeys([*covariates, *([group] if group else [])]))
    groups = [name for name in aside if name == group or names_a_grouping(name)]
    reading = given(job.source) | given(job.variables) | given(job.target)
    table = read_aloud(job.path, **reading, aside=aside, groups=groups)
    X, y, fixed = check_rows(
        table, table.outcome, table.samples[covariates] if covariates else None, sparse=True
    )
    classes = check_classes(y).classes if job.model.of_classes else []
    note_constants(table, X)
    for name in fixed.names:
        kind = f"{len(fixed.categories[name])} labels" if name in fixed.categories else "a number"
        note_aloud(table, f"The covariate {name!r} is read as {kind}.")
    settings = _settings(job, table) | ({"covariates": fixed} if covariates else {})
    return Study(table, X, y, settings, _recipe(job, table, X, fixed, classes), out)


def _settings(job: Job, table: Table) -> dict[str, Any]:
    prior = job.prior
    settings = {"expected_size": prior.expected_size, "max_size": prior.max_size, **job.settings}
    if settings.get("cut"):
        settings["cut"] = parse_cut(settings["cut"])
    if prior.force:
        settings["forced"] = chosen_variables(table, prior.force)
    if prior.weights:
        settings["weights"] = listed_rows(prior.weights, table, 1, weighted=True).groupby(0)["weight"].max()
    return {name: value for name, value in settings.items() if value is not None}


def _recipe(job: Job, table: Table, X: Columns, fixed: Columns, classes: list) -> Recipe:
    return Recipe(
        target=job.target.target,
        outcomes=[str(label) for label in classes],
        variables=X.names,
        covariates=fixed.names,
        categories=X.categories | fixed.categories,
        positive=split_lists([job.target.positive]) if job.target.positive else None,
        classes=split_lists(job.target.classes) or None,
        preparation=table.preparation,
        missing=job.source.missing,
        target_cut=table.recipe.get("target_cut"),
    )
