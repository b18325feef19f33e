"""Predictions for a new table from a saved folder, read and scaled as the training table was."""

import json
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.cli.folder import as_csv, write_csv
from bayesieve.cli.inputs import read_aloud
from bayesieve.cli.options import Source, given
from bayesieve.cli.terminal import show, tell, working
from bayesieve.data.errors import InputError, listing, unknown_name
from bayesieve.data.readers.choices import take_logs
from bayesieve.data.readers.grid import cell_text
from bayesieve.data.readers.spelling import SURELY_MISSING, TRUTH, read_number
from bayesieve.data.readers.table import Table


@dataclass
class Recipe:
    """How the training table became the model's input. It is kept in run.json."""

    target: str
    outcomes: list[str]  # The fit's classes, in its order.
    variables: list[str]
    covariates: list[str]
    categories: dict[str, list]
    positive: list[str] | None = None
    classes: list[str] | None = None
    target_cut: float | None = None
    log_offset: float | None = None
    floor: float | None = None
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
            return cls(**json.loads((folder / "run.json").read_text(encoding="utf-8"))["recipe"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise InputError(f"{folder} doesn't hold the results of `boolean` or `probit`.") from None


def predict_file(
    folder: Path, path: Path, source: Source, floor: float | None, out: Path | None, overwrite: bool
) -> None:
    recipe = Recipe.load(folder)
    recipe.floor = recipe.floor if floor is None else floor
    if out is not None and (out.is_dir() or (out.exists() and not overwrite)):
        raise InputError(f"{out} exists. Give --out another file name, or add --overwrite.")
    reading = given(source) | {"missing": [*(recipe.missing or []), *(source.missing or [])]}
    labelled = [name for name in recipe.covariates if name in recipe.categories]
    table = read_aloud(path, **reading, predictors=recipe.variables, aside=recipe.covariates, groups=labelled)
    X = _as_in_training(table, recipe)
    with working("Predicting", disposable=True):
        from bayesieve.diagnostics.answers.predict import predict
        from bayesieve.workflows.storage import load

        trace = load(folder / "trace.nc")
        predictions = predict(trace, X)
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
        (tell if out is None else show)(
            _scores(trace, X[observed >= 0], predictions, observed[observed >= 0])
        )


def _scores(trace: Any, X: pd.DataFrame, predictions: pd.DataFrame, observed: np.ndarray) -> str:
    from bayesieve.diagnostics.answers.scores import score_predictions

    scores = score_predictions(trace, X, predictions.columns[observed].to_numpy())
    return f"Scores on {len(observed):,} labelled samples\n{scores.to_string(float_format='{:.3f}'.format)}"


def _as_in_training(table: Table, recipe: Recipe) -> pd.DataFrame:
    X = pd.DataFrame(table).reset_index(drop=True)
    if recipe.log_offset is not None:
        logged = X.drop(columns=list(recipe.categories), errors="ignore")
        logged, _ = take_logs(logged, recipe.floor, recipe.log_offset)
        X = pd.concat([logged, X.drop(columns=logged.columns)], axis=1)
    X = pd.concat([X, table.samples[recipe.covariates].reset_index(drop=True)], axis=1)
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
    spellings = {name.casefold(): name for name in table.samples}
    name = recipe.target if recipe.target in table.samples else spellings.get(recipe.target.casefold())
    if name is None:
        return np.full(len(table), -1)
    column = table.samples[name]
    known = (column.notna() & ~column.astype(str).str.casefold().isin(SURELY_MISSING)).to_numpy()
    if recipe.target_cut is not None:
        values = np.array([read_number(str(cell)) for cell in column])
        codes = np.where(np.isnan(values), -1, values > recipe.target_cut)
    elif recipe.positive is not None:
        counted = known if recipe.classes is None else _codes(column, recipe.classes) >= 0
        codes = np.where(counted, _codes(column, recipe.positive) >= 0, -1)
    else:
        codes = _codes(column, recipe.outcomes)
    if others := column[known & (codes < 0)].unique().tolist():
        tell(
            f"{(known & (codes < 0)).sum():,} samples aren't scored: the fit has no class {listing(others)}."
        )
    return codes
