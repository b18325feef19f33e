"""Predictions for a new table from a saved folder, read and scaled as the training table was."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.cli.commands.outcome import label_codes, row_values
from bayesieve.cli.commands.relatives import kinship_of
from bayesieve.cli.folder import as_csv, write_csv
from bayesieve.cli.inputs import split_lists
from bayesieve.cli.options import Source
from bayesieve.cli.terminal import show, tell, working
from bayesieve.data.errors import InputError, listing, unknown_name, warn_of_unseen
from bayesieve.data.inputs import absent_columns
from bayesieve.data.preparation import Preparation
from bayesieve.data.readers.choices import keep_where
from bayesieve.data.readers.grid import reading
from bayesieve.data.readers.reader import code_like, dialect_of, finished, keep_variables, open_study
from bayesieve.data.readers.spelling import cell_text, is_gap, read_number
from bayesieve.data.readers.table import Table
from bayesieve.data.readers.tidy import MISSING_CODES


@dataclass
class Recipe:
    """How the training table became the model's input. It is kept in run.json."""

    target: str  # Empty for a network.
    outcomes: list[str]  # The fit's classes, in its order; none if it has numbers.
    variables: list[str]
    covariates: list[str]
    categories: dict[str, list]
    preparation: Preparation
    positive: list[str] | None = None
    classes: list[str] | None = None
    target_cut: float | None = None
    missing: list[str] | None = None
    columns: dict[str, str] = field(default_factory=dict)  # See `RowOptions`.
    events: dict[str, int] = field(default_factory=dict)  # See `event_codes`.
    groups: list[int] | None = None  # The number of each training sample's --group.
    group: str | None = None  # That column, if the fit adjusts for it.
    failed: list[str] = field(default_factory=list)  # The checks that spoke against the fit.

    def save(self, folder: Path, command: str) -> None:
        record = {"version": version("bayesieve"), "command": command, "recipe": asdict(self)}
        (folder / "run.json").write_text(json.dumps(record, indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Recipe":
        if not folder.is_dir():
            beside = [str(other) for other in sorted(folder.parent.glob("*")) if other.is_dir()]
            raise unknown_name(str(folder), beside, "folder")
        try:
            fields = json.loads((folder / "run.json").read_text(encoding="utf-8"))["recipe"]
            # Version 0.1 kept these two in place of the preparation.
            logs = {name: fields.pop(name) for name in ("floor", "log_offset") if name in fields}
            return cls(preparation=Preparation(**fields.pop("preparation", logs)), **fields)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise InputError(f"{folder} doesn't hold the results of a fit that can predict.") from None


def predict_file(
    folder: Path,
    path: Path,
    source: Source,
    floor: float | None,
    allow_absent: bool,
    out: Path | None,
    overwrite: bool,
    *,
    times: list[str] | None,
    interval: float,
    kinship: Path | None,
) -> None:
    recipe = Recipe.load(folder)
    if floor is not None:
        recipe.preparation = replace(recipe.preparation, floor=floor)
    if out is not None and (out.is_dir() or (out.exists() and not overwrite)):
        raise InputError(f"{out} exists. Give --out another file name, or add --overwrite.")
    table, absent = _read(path, source, recipe, allow_absent)
    tell(f"Read {path.name}: {table.summary()}")
    X, values = _as_in_training(table, recipe), _row_values(table, recipe)
    with working("Predicting", disposable=True):
        from bayesieve.diagnostics.answers.predict import predict
        from bayesieve.diagnostics.fit import Fit
        from bayesieve.workflows.storage import load

        trace = load(folder / "trace.nc")
        related = _related(fit := Fit(trace), table, X, recipe, kinship)
        ask = partial(predict, trace, X, offset=values.get("offset"), kinship=related)
        if fit.is_network:
            labels, parts = [], [ask().rename(columns="P({})".format)]
        else:
            outcome = fit.family.only_outcome
            labels, parts = outcome.labels, [outcome.for_file(ask(interval=interval))]
        if times:
            parts.append(ask(times=split_lists(times)).rename(columns="survival({:g})".format))
    if absent:
        tell(f"Absent, and so missing: {listing(absent)}." if fit.is_network else _absence(trace, absent))
    observed = _observed(table, recipe, labels)
    if observed.notna().any():
        parts += [observed.rename("observed"), values.filter(["event"])]
    numbered = pd.api.types.is_integer_dtype(table.index)
    names = pd.DataFrame({"row": table.index + 1} if numbered else {"sample": table.index})
    written = pd.concat([names, *parts], axis=1)
    if out is None:
        print(as_csv(written), end="")
    else:
        write_csv(out, written)
        tell(f"Wrote {out}")
    if observed.notna().any():
        (tell if out is None else show)(_scores(trace, X, observed, values, recipe, related))
    for text in recipe.failed:
        tell(f"Caution, from the checks of this fit: {text}")


def _read(path: Path, source: Source, recipe: Recipe, allow_absent: bool) -> tuple[Table, list[str]]:
    """The fit's variables, prepared as they were for it, and the columns that the file lacks."""
    path, missing = path.expanduser(), [*(recipe.missing or []), *(source.missing or [])]
    dialect = dialect_of(source.encoding or "utf-8-sig", source.decimal, missing)
    aside = [*recipe.covariates, *recipe.columns.values(), *([] if recipe.outcomes else [recipe.target])]
    groups = [recipe.group] if recipe.group else []
    aside += groups
    typed, spared = [recipe.target, *aside], {*recipe.variables, *recipe.columns.values(), recipe.target}
    sheet = open_study(
        path, dialect, typed, spared, source.labels, source.join, source.genes_in_rows, source.sheet
    )
    with reading(path):
        for condition in source.where or []:
            keep_where(sheet, condition)
        code_like(sheet, recipe.preparation, recipe.variables)
        present = set(sheet.names)
        if present.isdisjoint(recipe.variables):
            turned = "" if source.genes_in_rows else " If the rows are genes, add --genes-in-rows."
            raise InputError(f"It has none of the fit's variables ({listing(recipe.variables, 3)}).{turned}")
        absent = [name for name in recipe.variables + recipe.covariates if name not in present]
        if absent and not allow_absent:
            raise absent_columns(absent, "add --allow-absent")
        aside = [name for name in aside if name in present]
        genes = keep_variables(sheet, recipe.variables, aside, [*recipe.categories, *groups])
        return finished(sheet, recipe.preparation, genes), absent


def _related(fit: Any, table: Table, X: pd.DataFrame, recipe: Recipe, path: Path | None) -> np.ndarray | None:
    """Say which samples the fit has relatives of, and return their kinship to its own."""
    relations = fit.family.units.relations
    if recipe.group:
        known = X[recipe.group].isin(relations.labels[recipe.group]).sum()
        tell(
            f"{known:,} of {len(X):,} samples are of a {recipe.group!r} that the "
            "fit knows, and get its effect."
        )
    if relations is None or relations.factor is None:
        if path is not None:
            raise InputError("This fit has no kinship. Leave out --kinship.")
    elif path is None:
        tell("Without --kinship, these samples count as unrelated to the fit's.")
    return None if path is None else kinship_of(path, table, table.index, fit.family.units.rows)


def _absence(trace: Any, absent: list[str]) -> str:
    from bayesieve.diagnostics.answers.inclusion import inclusion

    chances = inclusion(trace)["probability"].reindex(absent).fillna(1.0)  # A covariate is always in.
    return (
        f"Absent, and so missing in every sample: {listing(absent)}. "
        f"The most needed is {chances.idxmax()!r}, with inclusion probability {chances.max():.2f}."
    )


def _row_values(table: Table, recipe: Recipe) -> pd.DataFrame:
    values = row_values(table.samples, recipe.columns, recipe.events).reset_index(drop=True)
    if (name := recipe.columns.get("offset")) and ("offset" not in values or values["offset"].isna().any()):
        raise InputError(f"The fit has the offset {name!r}, so each new sample needs a value in that column.")
    return values


def _scores(
    trace: Any, X: pd.DataFrame, observed: pd.Series, values: pd.DataFrame, recipe: Recipe, kinship: Any
) -> str:
    from bayesieve.diagnostics.answers.scores import remarks, score_predictions
    from bayesieve.diagnostics.fit import Fit
    from bayesieve.workflows.validation.held_out import REFIT_PRECISION, null_family, null_trace

    if absent := [name for role, name in recipe.columns.items() if role not in values]:
        return f"There are no scores, since the table lacks {listing(absent)}."
    fit, more = Fit(trace), dict[str, Any](values.items())
    try:
        if (family := null_family(fit)) is not None:
            with working("Fitting the baseline", disposable=True):
                more["null"] = null_trace(family, precision=REFIT_PRECISION, random_seed=0)
        scores = score_predictions(trace, X, observed, kinship=kinship, **more)
    except InputError as error:
        return f"There are no scores. {error}"
    count = (observed.notna() & values.notna().all(axis=1)).sum()
    table = scores.to_string(float_format="{:.3f}".format)
    return "\n".join([f"Scores on {count:,} labelled samples", table, *remarks(fit, scores, count)])


def _as_in_training(table: Table, recipe: Recipe) -> pd.DataFrame:
    parts = (table.reindex(columns=recipe.variables), table.samples.reindex(columns=recipe.covariates))
    X = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    for name, labels in recipe.categories.items():
        codes = label_codes(X[name], labels)
        warn_of_unseen(name, X[name][codes < 0].dropna().unique().tolist())
        X[name] = pd.Categorical.from_codes(codes, labels)
    if recipe.group:
        column = table.samples.reindex(columns=[recipe.group])[recipe.group].astype(object)
        X[recipe.group] = column.map(cell_text, na_action="ignore").to_numpy()
    return X


def _observed(table: Table, recipe: Recipe, labels: list) -> pd.Series:
    """Each sample's outcome as the fit had it, or NaN."""
    column = table.samples.reindex(columns=[recipe.target])[recipe.target].reset_index(drop=True)
    if not labels or column.isna().all():
        return column
    return pd.Series(labels, dtype=object).reindex(_classes(column, recipe)).reset_index(drop=True)


def _classes(column: pd.Series, recipe: Recipe) -> np.ndarray:
    """Each sample's class, or -1 if it has none of the fit's."""
    gaps = column.isna() | column.map(is_gap) | column.isin(MISSING_CODES)
    known = ~gaps.to_numpy() | (label_codes(column, recipe.classes or [*recipe.outcomes, "-"]) >= 0)
    if recipe.target_cut is not None:
        values = np.array([read_number(str(cell)) for cell in column])
        codes = np.where(np.isnan(values) | ~known, -1, values > recipe.target_cut)
    elif recipe.positive is not None and recipe.outcomes[0].startswith("(not "):
        counted = known if recipe.classes is None else label_codes(column, recipe.classes) >= 0
        codes = np.where(counted, label_codes(column, recipe.positive) >= 0, -1)
    else:
        codes = label_codes(column, recipe.outcomes)
    if others := column[known & (codes < 0)].unique().tolist():
        tell(
            f"{(known & (codes < 0)).sum():,} samples aren't scored: the fit has no class {listing(others)}."
        )
    return codes
