"""The supervised commands, up to the fit: read the table and check the options."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bayesieve.cli.commands.outcome import event_codes, in_order, row_values
from bayesieve.cli.commands.predict import Recipe
from bayesieve.cli.commands.relatives import group_labels, kinship_of, why_not_adjusted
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
    y: pd.Series
    settings: dict[str, Any]
    recipe: Recipe
    out: Path
    samples: pd.DataFrame  # the annotations of the rows of X
    groups: pd.Series | None
    remarks: list[tuple[str, str]]  # See `Answers`.


def prepare(job: Job) -> Study:
    """Everything that can be checked before the slow imports."""
    out = choose_folder(job.run.out, job.path, job.model.command, job.run.overwrite)
    covariates, group = split_lists(job.prior.covariates), job.validation.group
    beside = job.rows.columns
    if job.target.target in covariates:
        raise InputError(f"{job.target.target!r} is the target, so it can't be a covariate.")
    for role, name in beside.items():
        if name == job.target.target or (role == "event" and name in covariates):
            raise InputError(f"{name!r} is the --{role}, so it can't be the target or a covariate too.")
    if job.rows.event_is and not job.rows.event:
        raise InputError("--event-is goes with --event.")
    if job.order and (job.prior.paper or job.target.positive or job.target.target_cut):
        raise InputError("--order can't go with --paper, --positive or --target-cut.")
    if group == job.target.target:
        raise InputError(f"{group!r} is the target, so it can't be the --group.")
    if job.validation.folds == 1:
        raise InputError("Cross-validation needs --folds of 2 or more.")
    aside = list(dict.fromkeys([*covariates, *beside.values(), *([group] if group else [])]))
    groups = [name for name in aside if name == group or names_a_grouping(name)]
    reading = given(job.source) | given(job.variables) | given(job.target)
    table = read_aloud(job.path, **reading, aside=aside, groups=groups)
    assert table.outcome is not None
    events = event_codes(table.samples[job.rows.event], job.rows.event_is) if job.rows.event else {}
    values = row_values(table.samples, beside, events)
    if not (known := values.notna().all(axis=1).to_numpy()).all():
        lacking = " or ".join(repr(beside[role]) for role in values.columns[values.isna().any()])
        if not known.any():
            raise InputError(f"Every sample lacks {lacking}.")
        note_aloud(table, f"{(~known).sum():,} of {len(known):,} samples lack {lacking} and are left out.")
    X, _, fixed = check_rows(
        table, table.outcome, table.samples[covariates] if covariates else None, sparse=True
    )
    if not known.all():
        X, fixed = X.take(known), fixed.take(known)
    y = in_order(table.outcome[known], job.order) if job.order else table.outcome[known]
    if job.model.of_classes:
        check_classes(y)
    note_constants(table, X)
    for name in fixed.names:
        kind = f"{len(fixed.categories[name])} labels" if name in fixed.categories else "a number"
        note_aloud(table, f"The covariate {name!r} is read as {kind}.")
    settings = _settings(job, table) | ({"covariates": fixed} if covariates else {})
    settings |= dict(values[known].items())
    samples, recipe = table.samples[known], _recipe(job, table, X, fixed, events)
    if "kinship" in settings and not job.prior.paper:
        settings["kinship"] = kinship_of(job.settings["kinship"], table, samples.index)
    labels, remarks = group_labels(table, samples[group]) if group else None, []
    if labels is not None:
        recipe.groups = pd.factorize(labels)[0].tolist()
        if not (reason := why_not_adjusted(job, labels)):
            settings["groups"], recipe.group = labels, group
        elif job.validation.folds:
            remarks.append((f"--group only kept each “{group}” in one fold.", reason))
        else:
            raise InputError(f"--group can only keep samples in one fold here, and needs --folds. {reason}")
    table.methods += _choices(job, recipe)
    return Study(table, X, y, settings, recipe, out, samples, labels, remarks)


def _choices(job: Job, recipe: Recipe) -> Iterator[str]:
    """What the options made of the table, for the methods paragraph."""
    target, beside = f"“{recipe.target}”", job.rows.columns
    if job.source.where:
        yield f"Only samples with {' and '.join(job.source.where)} were used."
    if recipe.classes:
        yield f"Only samples whose {target} was {' or '.join(recipe.classes)} were used."
    if job.variables.predictors:
        yield f"The variables were those named {' or '.join(job.variables.predictors)}."
    if job.variables.drop:
        yield f"Columns named {' or '.join(split_lists(job.variables.drop))} were left out."
    if recipe.target_cut is not None:
        yield f"{target} was split at {recipe.target_cut:g}."
    if recipe.positive:
        yield f"{' or '.join(recipe.positive)} was set against all other classes of {target}."
    if "event" in beside:
        labels = " or ".join(label for label, code in recipe.events.items() if code)
        yield f"A time ended in the event if “{beside['event']}” was {labels}, and was otherwise censored."
    if "entry" in beside:
        yield f"Each sample was at risk from its “{beside['entry']}”."
    if path := job.settings.get("kinship"):
        yield f"The samples' kinship was read from {path.name}."
    if "offset" in beside:
        yield f"The offset was “{beside['offset']}”."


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


def _recipe(job: Job, table: Table, X: Columns, fixed: Columns, events: dict[str, int]) -> Recipe:
    return Recipe(
        target=job.target.target,
        outcomes=[],  # The fit decides these.
        variables=X.names,
        covariates=fixed.names,
        categories=X.categories | fixed.categories,
        positive=split_lists([job.target.positive]) if job.target.positive else None,
        classes=split_lists(job.target.classes) or None,
        preparation=table.preparation,
        missing=job.source.missing,
        target_cut=table.recipe.get("target_cut"),
        columns=job.rows.columns,
        events=events,
    )
