"""Held-out prediction beside glmnet, on the same five folds.

    python benchmarks/prediction.py arrays --runs 3

It needs Rscript with glmnet. ``--runs`` is the number of splits. Our fits stop at a precision of 0.1 or after
a few seconds, since a prediction averages over many indicators.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from probit import ANNOTATIONS, ARRAYS
from probit import arrays as read_arrays
from regression import run_sections, show
from scipy.stats import sem
from sklearn.model_selection import KFold, StratifiedKFold

import bayesieve as bs
from bayesieve.models.outcomes.scores import Forecast
from bayesieve.models.outcomes.survival import Survival

GLMNET = """
suppressMessages(library(glmnet)); given <- commandArgs(TRUE); set.seed(1); family <- given[3]
M <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), as.integer(given[2])); X <- M[, -(1:3)]
y <- switch(family, multinomial = factor(M[, 2]), cox = cbind(time = M[, 2] + 1e-3, status = M[, 3]), M[, 2])
for (k in sort(unique(M[M[, 1] >= 0, 1]))) {
  out <- M[, 1] == k; known <- if (family == "cox") y[!out, ] else y[!out]
  fit <- suppressWarnings(cv.glmnet(X[!out, ], known, family = family, alpha = as.numeric(given[4]),
    nfolds = 5, nlambda = 30, lambda.min.ratio = if (family == "cox") 0.1 else 0.01))
  level <- if (family == "cox") exp(mean(predict(fit, X[!out, ], s = "lambda.min"))) else 1
  cat(t(drop(predict(fit, X[out, ], s = "lambda.min", type = "response"))) / level, "")
}
"""
PENALTIES = {"lasso": 1, "elastic net": 0.5, "ridge": 0}
ROUGH = {"precision": 0.1, "max_seconds": 8}


def glmnet(X, y, event, folds, family, alpha):
    """The predictions of each fold's rows in turn."""
    fold_of = np.full(len(X), -1)
    for fold, (_, held) in enumerate(folds):
        fold_of[held] = fold
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([fold_of, y, event, X]).astype(float).T.tofile(path := Path(folder, "table"))
        printed = subprocess.check_output(
            ["Rscript", "-e", GLMNET, path, str(len(X)), family, str(alpha)], text=True
        )
    return np.array(printed.split(), float).reshape((fold_of >= 0).sum(), -1)


def classes(tables, options):
    rows, calibration = [], []
    for name, X, y in tables:
        X, y, losses = np.asarray(X, float), pd.factorize(y, sort=True)[0], {}
        for split in range(options.runs):
            folds = list(StratifiedKFold(5, shuffle=True, random_state=options.seed + split).split(X, y))
            fits = [
                bs.ProbitClassifier(random_state=0, n_jobs=1, **ROUGH).fit(X[own], y[own]) for own, _ in folds
            ]
            pairs = [(fit, X[held]) for fit, (_, held) in zip(fits, folds, strict=True)]
            found = {
                "ours": np.vstack([fit.predict_proba(new) for fit, new in pairs]),
                "posterior": np.vstack(
                    [
                        bs.predict(fit.trace_.drop_nodes("recalibration", errors="ignore"), new)
                        for fit, new in pairs
                    ]
                ),
            } | {
                peer: glmnet(X, y, y, folds, "multinomial", PENALTIES[peer])
                for peer in ("lasso", "elastic net")
            }
            truth = y[np.concatenate([held for _, held in folds])]
            for method, each in found.items():
                losses.setdefault(method, []).append(-np.log(each[np.arange(len(y)), truth]).mean())
            calibration += zip(found["ours"].max(axis=1), found["ours"].argmax(axis=1) == truth, strict=True)
        rows.append({"data": name} | {method: np.mean(each) for method, each in losses.items()})
    show("Held-out log loss", [*rows, {"data": "mean", **pd.DataFrame(rows).iloc[:, 1:].mean()}])
    table = pd.DataFrame(calibration, columns=["stated", "right"])
    bins = table.groupby(pd.cut(table["stated"], [0, 0.7, 0.9, 0.99, 1]), observed=True)
    show("The likeliest class", bins.mean().assign(rows=bins.size()))


def arrays(options):
    classes(read_arrays(options), options)


def other_classes(options):
    """Tables that had no part in the choice of the recalibration."""
    rng, melanoma = (
        np.random.default_rng(options.seed),
        pd.read_csv(options.data / "bittner2000/melanoma38.csv"),
    )
    X, y = rng.normal(size=(100, 1000)), np.arange(100) % 2
    tables = [
        ("melanoma", melanoma.drop(columns=ANNOTATIONS, errors="ignore"), melanoma["class"]),
        ("noise", X, y),
    ]
    tables += [
        ("three genes", X, rng.normal(X[:, :3] @ [1.5, -1, 1]) > 0),
        ("fifty genes", X + np.outer(y, np.arange(1000) < 50) * 0.6, y),
    ]
    classes(tables, options)


def khan(options):
    table = pd.read_csv(options.data / ARRAYS["Khan"][0])
    X, y, known = table.drop(columns=ANNOTATIONS, errors="ignore"), table["class"], table["set"] == "train"
    trace = bs.sample(bs.probit_model(X[known], y[known]), random_seed=options.seed, precision=0.05)
    chosen = bs.panel(trace, folds=0)
    found = {
        "whole fit": bs.predict(bs.recalibrate(trace), X[~known]),
        f"panel of {len(chosen.variables)}": chosen.predict(X[~known]),
    }
    show(
        "Khan's 20 test samples",
        [{name: (each.idxmax(axis=1) == y[~known]).sum() for name, each in found.items()}],
    )


def beside_glmnet(name, X, y, event, splits, seconds):
    """The squared error or the concordance, and its standard error over the held-out rows."""
    X, y, scores, covered = np.asarray(X, float), np.asarray(y, float), {}, []
    for folds in splits:
        found, held = [], np.concatenate([each for _, each in folds])
        for own, new in folds:
            model = bs.regression_model(
                X[own], y[own], **({"family": "normal"} if event is None else {"event": event[own]})
            )
            found.append(
                bs.predict(
                    bs.sample(model, random_seed=0, cores=1, **ROUGH | {"max_seconds": seconds}), X[new]
                )
            )
        found, family = pd.concat(found).to_numpy(), "gaussian" if event is None else "cox"
        covered += [np.mean((found[:, 1] <= y[held]) & (y[held] <= found[:, 2]))] * (event is None)
        peers = {
            peer: glmnet(X, y, y if event is None else event, folds, family, alpha)
            for peer, alpha in PENALTIES.items()
        }
        for method, each in {"ours": found, **peers}.items():
            if event is None:
                squares = (each[:, 0] - y[held]) ** 2
                score = squares.mean() ** 0.5, sem(squares) / (2 * squares.mean() ** 0.5)
            else:
                outcome = Survival.of(y[held], event=event[held])
                own = outcome.scores(Forecast(each[:, :1], np.zeros(len(held))))["concordance"]
                score = own.value, np.linalg.norm(own.influence)
            scores.setdefault(method, []).append(score)
    means = {method: np.mean(each, axis=0) for method, each in scores.items()}
    return (
        {"data": name}
        | {method: each[0] for method, each in means.items()}
        | {"error": means["ours"][1], "covered": np.mean(covered or np.nan)}
    )


def numbers(options):
    rows = []
    for name in ("riboflavin", "dlbcl", "nki70"):
        table = pd.read_csv(options.data / f"{name}/{name}.csv.gz").select_dtypes("number")
        X, y = table.drop(columns=["y", "time", "event"], errors="ignore"), table.get("y", table.get("time"))
        splits = [
            list(KFold(5, shuffle=True, random_state=options.seed + split).split(X))
            for split in range(options.runs)
        ]
        rows.append(
            beside_glmnet(name, X, y, table["event"].to_numpy() if "event" in table else None, splits, 8)
        )
    show("Held-out RMSE for riboflavin, and else concordance", rows)


def mice(options):
    """Each split holds out one fifth."""
    X, traits, rows = (
        pd.read_csv(options.data / "mice/genotypes.csv.gz", index_col=0),
        pd.read_csv(options.data / "mice/phenotypes.csv.gz", index_col=0),
        [],
    )
    for trait in ("Biochem.HDL", "Obesity.BMI"):
        y = traits[trait].dropna()
        splits = [
            [next(KFold(5, shuffle=True, random_state=options.seed + split).split(y))]
            for split in range(options.runs)
        ]
        rows.append(beside_glmnet(trait, X.loc[y.index], y / y.std(), None, splits, 25))
    show("Held-out RMSE, in standard deviations", rows)


if __name__ == "__main__":
    run_sections(__doc__, [arrays, other_classes, khan, numbers, mice], 3)
