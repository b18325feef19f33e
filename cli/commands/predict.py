"""Predictions for a new table from a saved folder, read and scaled as the training table was."""

import json
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.cli.folder import as_csv, write_csv
from bayesieve.cli.options import Source
from bayesieve.cli.terminal import show, tell, working
from bayesieve.data.errors import InputError, listing, unknown_name
from bayesieve.data.inputs import absent_columns
from bayesieve.data.preparation import Preparation
from bayesieve.data.readers.choices import keep_where
from bayesieve.data.readers.grid import reading
from bayesieve.data.readers.reader import code_like, dialect_of, finished, keep_variables, open_study
from bayesieve.data.readers.spelling import TRUTH, cell_text, is_gap, read_number
from bayesieve.data.readers.table import Table
from bayesieve.data.readers.tidy import MISSING_CODES


@dataclass
class Recipe:
    """How the training table became the model's input. It is kept in run.json."""

    target: str
    outcomes: list[str]  # The fit's classes, in its order.
    variables: list[str]
    covariates: list[str]
    categories: dict[str, list]
    preparation: Preparation
    positive: list[str] | None = None
    classes: list[str] | None = None
    target_cut: float | None = None
    missing: list[str] | None = None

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
            raise InputError(f"{folder} doesn't hold the results of `boolean` or `probit`.") from None


def predict_file(
    folder: Path,
    path: Path,
    source: Source,
    floor: float | None,
    allow_absent: bool,
    out: Path | None,
    overwrite: bool,
) -> None:
    recipe = Recipe.load(folder)
    if floor is not None:
        recipe.preparation = replace(recipe.preparation, floor=floor)
    if out is not None and (out.is_dir() or (out.exists() and not overwrite)):
        raise InputError(f"{out} exists. Give --out another file name, or add --overwrite.")
    table, absent = _read(path, source, recipe, allow_absent)
    tell(f"Read {path.name}: {table.summary()}")
    X = _as_in_training(table, recipe)
    with working("Predicting", disposable=True):
        from bayesieve.diagnostics.answers.predict import predict
        from bayesieve.workflows.storage import load

        trace = load(folder / "trace.nc")
        predictions = predict(trace, X)
    if absent:
        tell(_absence(trace, absent))
    chances = predictions.to_numpy()
    classes, observed = np.array(recipe.outcomes), _observed(table, recipe)
    numbered = pd.api.types.is_integer_dtype(table.index)
    columns = {"row": table.index + 1} if numbered else {"sample": table.index}
    columns["predicted"] = classes[chances.argmax(axis=1)]
    columns |= {f"P({label})": chance for label, chance in zip(classes, chances.T, strict=True)}
    if (observed >= 0).any():
        columns["observed"] = np.append(classes, "")[observed]
    if out is None:
        print(as_csv(pd.DataFrame(columns)), end="")
    else:
        write_csv(out, pd.DataFrame(columns))
        tell(f"Wrote {out}")
    if (observed >= 0).any():
        known = observed >= 0
        (tell if out is None else show)(_scores(trace, X[known], predictions.columns[observed[known]]))


def _read(path: Path, source: Source, recipe: Recipe, allow_absent: bool) -> tuple[Table, list[str]]:
    """The fit's variables, prepared as they were for it, and the columns that the file lacks."""
    path, missing = path.expanduser(), [*(recipe.missing or []), *(source.missing or [])]
    dialect = dialect_of(source.encoding or "utf-8-sig", source.decimal, missing)
    typed, spared = [recipe.target, *recipe.covariates], {*recipe.variables, recipe.target}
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
        covariates = [name for name in recipe.covariates if name in present]
        genes = keep_variables(sheet, recipe.variables, covariates, list(recipe.categories))
        return finished(sheet, recipe.preparation, genes), absent


def _absence(trace: Any, absent: list[str]) -> str:
    from bayesieve.diagnostics.answers.inclusion import inclusion

    chances = inclusion(trace)["probability"].reindex(absent).fillna(1.0)  # A covariate is always in.
    return (
        f"Absent, and so missing in every sample: {listing(absent)}. "
        f"The most needed is {chances.idxmax()!r}, with inclusion probability {chances.max():.2f}."
    )


def _scores(trace: Any, X: pd.DataFrame, observed: pd.Index) -> str:
    from bayesieve.diagnostics.answers.scores import score_predictions

    scores = score_predictions(trace, X, observed.to_numpy())
    return f"Scores on {len(observed):,} labelled samples\n{scores.to_string(float_format='{:.3f}'.format)}"


def _as_in_training(table: Table, recipe: Recipe) -> pd.DataFrame:
    parts = (table.reindex(columns=recipe.variables), table.samples.reindex(columns=recipe.covariates))
    X = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    for name, labels in recipe.categories.items():
        codes = _codes(X[name], labels)
        if unseen := X[name][codes < 0].dropna().unique().tolist():
            tell(f"{name!r} holds {listing(unseen)}, not seen in training and so treated as missing.")
        X[name] = pd.Categorical.from_codes(codes, labels)
    return X


def _codes(column: pd.Series, labels: list[str]) -> np.ndarray:
    """Each cell's place among the labels, whatever its case and however yes and no are spelled; else -1."""
    exact = {str(label): place for place, label in enumerate(labels)}
    loose = {_folded(label): place for label, place in exact.items()}
    loose = loose if len(loose) == len(exact) else {}
    return np.array([exact.get(text, loose.get(_folded(text), -1)) for text in map(cell_text, column)], int)


def _folded(label: str) -> str:
    return str(TRUTH.get(label.casefold(), label.casefold()))


def _observed(table: Table, recipe: Recipe) -> np.ndarray:
    """Each sample's class, or -1 if it has none of the fit's."""
    if recipe.target not in table.samples:
        return np.full(len(table), -1)
    column = table.samples[recipe.target]
    gaps = column.isna() | column.map(is_gap) | column.isin(MISSING_CODES)
    known = ~gaps.to_numpy() | (_codes(column, recipe.classes or [*recipe.outcomes, "-"]) >= 0)
    if recipe.target_cut is not None:
        values = np.array([read_number(str(cell)) for cell in column])
        codes = np.where(np.isnan(values) | ~known, -1, values > recipe.target_cut)
    elif recipe.positive is not None and recipe.outcomes[0].startswith("(not "):
        counted = known if recipe.classes is None else _codes(column, recipe.classes) >= 0
        codes = np.where(counted, _codes(column, recipe.positive) >= 0, -1)
    else:
        codes = _codes(column, recipe.outcomes)
    if others := column[known & (codes < 0)].unique().tolist():
        tell(
            f"{(known & (codes < 0)).sum():,} samples aren't scored: the fit has no class {listing(others)}."
        )
    return codes
