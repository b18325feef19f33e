"""Held-out prediction beside `cv.glmnet`, on the same five folds.

Our fits stop at an error of 0.1 or after a few seconds, since a prediction averages over many indicators.
"""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.stats import sem
from sklearn.model_selection import KFold, StratifiedKFold

import bayesieve as bs
from bayesieve.models.outcomes.scores import Forecast
from bayesieve.models.outcomes.survival import Survival

from .harness import mean, section, share
from .peers import glmnet

ARRAYS = {
    "Colon": ("alon_colon/colon.csv", "class"),
    "Golub, two classes": ("golub_leukemia/golub72.csv", "class"),
    "Golub, three classes": ("golub_leukemia/golub72.csv", "class3"),
    "Khan": ("khan_srbct/khan.csv", "class"),
}
ANNOTATIONS = ["sample", "set", "class", "class3", "group"]
PENALTIES = {"Lasso": 1, "Elastic net": 0.5, "Ridge": 0}
PRECISION = 0.1


def array(run, file, outcome):
    table = run.read(file)
    return table.drop(columns=ANNOTATIONS, errors="ignore"), table[outcome]


def splits(run, splitter, X, y):
    """For each split, its folds and the held-out rows in turn."""
    for split in range(run.runs):
        folds = list(splitter(5, shuffle=True, random_state=run.seed + split).split(X, y))
        yield folds, np.concatenate([held for _, held in folds])


def log_losses(run, tables):
    rows, calls = [], []
    for name, X, y in tables:
        X, y, losses = np.asarray(X, float), pd.factorize(y, sort=True)[0], defaultdict(list)
        for folds, held in splits(run, StratifiedKFold, X, y):
            ours, plain = [], []
            for own, new in folds:
                fit = bs.ProbitClassifier(
                    random_state=0, n_jobs=1, precision=PRECISION, max_seconds=run.seconds
                )
                ours.append(fit.fit(X[own], y[own]).predict_proba(X[new]))
                plain.append(bs.predict(fit.trace_.drop_nodes("recalibration", errors="ignore"), X[new]))
            found = {
                "`ProbitClassifier`": (ours := np.vstack(ours)),
                "Without recalibration": np.vstack(plain),
            }
            found |= {
                peer: glmnet(X, y, folds, "multinomial", PENALTIES[peer]) for peer in ("Lasso", "Elastic net")
            }
            for method, each in found.items():
                losses[method].append(
                    np.nan if each is None else -np.log(each[range(len(y)), y[held]]).mean()
                )
            calls += zip(ours.max(axis=1), ours.argmax(axis=1) == y[held], strict=True)
        rows.append({method: mean(each) for method, each in losses.items()})
        yield {"Log loss": name} | rows[-1]
    yield {"Log loss": "Mean", **pd.DataFrame(rows).mean()}
    table = pd.DataFrame(calls, columns=["stated", "right"])
    for _, part in table.groupby(pd.cut(table["stated"], [0, 0.7, 0.9, 0.99, 1]), observed=True):
        yield {
            "The likeliest class was given": part["stated"].mean(),
            "Right": part["right"].mean(),
            "Rows": len(part),
        }


@section(seconds=8)
def arrays(run):
    """Splits into five folds: {runs}. Our fits stop at an error of 0.1 or after {seconds} s. The form of the
    recalibration was chosen on these tables."""
    return log_losses(run, [(name, *array(run, *source)) for name, source in ARRAYS.items()])


@section(seconds=8)
def other_classes(run):
    """The same on tables that had no part in the choice of the recalibration. Splits: {runs}."""
    X, y = run.rng.normal(size=(100, 1000)), np.arange(100) % 2
    tables = [
        ("Melanoma", *array(run, "bittner2000/melanoma38.csv", "class")),
        ("Three simulated genes", X, run.rng.normal(X[:, :3] @ [1.5, -1, 1]) > 0),
        ("Fifty simulated genes", X + np.outer(y, np.arange(1000) < 50) * 0.6, y),
    ]
    return log_losses(run, tables)


@section(seconds=60)
def khan(run):
    """Khan's published test samples, from one fit to the training samples."""
    (X, y), known = array(run, *ARRAYS["Khan"]), run.read(ARRAYS["Khan"][0])["set"] == "train"
    trace = run.sample(bs.probit_model(X[known], y[known]), precision=0.05)
    panel = bs.panel(trace, folds=0)
    for name, found in (
        ("The whole fit", bs.predict(bs.recalibrate(trace), X[~known])),
        (f"A panel of {len(panel.variables)} genes", panel.predict(X[~known])),
    ):
        yield {"Predictor": name, "Right": share(found.idxmax(axis=1) == y[~known])}


def scored(predicted, y, event):
    """The RMSE or the concordance, and its standard error."""
    if predicted is None:
        return np.nan, np.nan
    if event is None:
        squares = (predicted[:, 0] - y) ** 2
        return squares.mean() ** 0.5, sem(squares) / (2 * squares.mean() ** 0.5)
    score = Survival.of(y, event=event).scores(Forecast(predicted[:, :1], np.zeros(len(y))))["concordance"]
    return score.value, np.linalg.norm(score.influence)


@section(seconds=8)
def numbers(run):
    """RMSE for riboflavin, and concordance for survival. Splits into five folds: {runs}. Our fits stop at an
    error of 0.1 or after {seconds} s."""
    for name in ("riboflavin", "nki70", "dlbcl"):
        table = run.read(f"{name}/{name}.csv").select_dtypes("number")
        event = table.pop("event").to_numpy() if "event" in table else None
        y = table.pop("y" if event is None else "time").to_numpy(float)
        X, scores, covered = table.to_numpy(float), defaultdict(list), []
        for folds, held in splits(run, KFold, table, y):
            ours = []
            for own, new in folds:
                outcome = {"family": "normal"} if event is None else {"event": event[own]}
                ours.append(
                    bs.predict(
                        run.sample(bs.regression_model(X[own], y[own], **outcome), precision=PRECISION),
                        X[new],
                    )
                )
            found = {"Ours": (ours := np.vstack(ours))}
            if event is None:
                covered += list((ours[:, 1] <= y[held]) & (y[held] <= ours[:, 2]))
            target, family = (y, "gaussian") if event is None else (np.c_[y, event], "cox")
            found |= {peer: glmnet(X, target, folds, family, alpha) for peer, alpha in PENALTIES.items()}
            for method, each in found.items():
                scores[method].append(scored(each, y[held], None if event is None else event[held]))
        row = {"Data": name} | {method: np.mean(each, axis=0)[0] for method, each in scores.items()}
        yield row | {
            "Our standard error": np.mean(scores["Ours"], axis=0)[1],
            "Held by 90% intervals": mean(covered),
        }
