"""Sums of rules: the scenarios of Hubin, Storvik and Frommlet (2020), beside LogicReg, and on public data.

    python benchmarks/rules.py scenarios --runs 100

A term is found at probability 0.5. Times are CPU seconds on one thread, from the table to the terms.
"""

import subprocess
import time

import numpy as np
import pandas as pd
from regression import run_sections, show
from sklearn.ensemble import HistGradientBoostingRegressor

import bayesieve as bs

SCENARIOS = {
    "S4": {"X5 & X9": 1.43, "X8 & X11": 0.89, "X1 & X4": 0.7},
    "S5": {"X37": 1.5, "X2 & X9": 3.5, "X7 & X12 & X20": 9, "X4 & X10 & X17 & X30": 7},
    "S6": {"X7": 1.5, "X8": 1.5, "X18 & X21": 6.6, "X2 & X9": 3.5, "X12 & X20 & X37": 9, "X1 & X3 & X27": 7}
    | {"X4 & X10 & X17 & X30": 7, "X11 & X13": 7, "X19 & X50": 7, "X11 & X13 & X19 & X50": -7},
}
LOGICREG = """
library(LogicReg); d <- read.csv("stdin"); X <- as.matrix(d[-1])
seconds <- sum(system.time(fit <- logreg(d$y, X, type = 3, select = 1, ntrees = 3, nleaves = 7,
  anneal.control = logreg.anneal.control(start = 2, end = -1, iter = 100000)))[1:2])
cat(seconds, "\\n"); for (tree in fit$model$trees) cat(tree$trees$knot[tree$trees$conc == 3], "\\n")
"""


def table(rng, inputs):
    return pd.DataFrame(
        rng.integers(2, size=(1000, inputs), dtype=np.int8), columns=[f"X{j + 1}" for j in range(inputs)]
    )


def random_sum(rng, inputs):
    """Two XORs and three ANDs with random negations, each about as strong as the weakest of S5."""
    names, terms = iter(f"X{j + 1}" for j in rng.permutation(inputs)), {}
    for size in (2, 2, 2, 3, 4):
        gate = " ^ " if len(terms) < 2 else " & "
        terms[gate.join("~" * rng.integers(2) + next(names) for _ in range(size))] = (
            rng.choice([-1, 1]) * 0.75 * size
        )
    return terms


def signal(terms, X):
    return sum(effect * bs.simulate.holds(term, X) for term, effect in terms.items())


def fit(X, y, seed):
    started = time.process_time()
    trace = bs.sample(bs.rule_sum_model(X, y), random_seed=seed, cores=1, max_seconds=60)
    return bs.rules(trace, None, by="term"), time.process_time() - started, bool(bs.check(trace))


def hits(found, terms, X):
    """A term and its opposite are one, since there is an intercept."""
    truths = [bs.simulate.holds(term, X) for term in terms]
    return sum(
        any(np.ptp(1 * (bs.simulate.holds(term, X) == truth)) == 0 for truth in truths) for term in found
    )


def scenarios(options, inputs=50):
    rng, rows = np.random.default_rng(options.seed), []
    for name in [*SCENARIOS, "Random"]:
        counts = np.zeros(5)
        for run in range(options.runs):
            X, terms = table(rng, inputs), SCENARIOS.get(name) or random_sum(rng, inputs)
            found, seconds, converged = fit(X, rng.normal(1 + signal(terms, X)), run)
            found = found["term"][found["probability"] >= 0.5]
            counts += hits(found, terms, X), len(found), len(terms), seconds, converged
        true, claimed, wanted, seconds, converged = counts
        rows.append(
            [name, true / wanted, 1 - true / claimed, seconds / options.runs, converged / options.runs]
        )
    show(
        f"{options.runs} tables of {inputs:,} inputs",
        pd.DataFrame(rows, columns=["sum", "power", "false discovery rate", "seconds", "converged"]),
    )


def wide(options):
    scenarios(options, 1000)


def classes(options):
    """Logistic noise. A tree of LogicReg's is right if it holds just the variables of a term."""
    rng, rows, terms = (
        np.random.default_rng(options.seed),
        [],
        {"X5 & X9": 2, "X8 & X11": 1.5, "X1 & X4 & X20": 2},
    )
    wanted = [{int(name[1:]) for name in term.split(" & ")} for term in terms]
    for run in range(options.runs):
        X = table(rng, 50)
        y = 1 * (rng.logistic(signal(terms, X) - 1) > 0)
        found, seconds, _ = fit(X, y, run)
        found = found["term"][found["probability"] >= 0.5]
        rows.append(["ours", hits(found, terms, X), len(found) - hits(found, terms, X), seconds])
        text = pd.concat([pd.Series(y, name="y"), X], axis=1).to_csv(index=False)
        peer = subprocess.run(["Rscript", "-e", LOGICREG], input=text, text=True, capture_output=True)
        if not peer.returncode:
            seconds, *trees = peer.stdout.splitlines()
            right = [set(map(int, tree.split())) in wanted for tree in trees if tree.strip()]
            rows.append(["LogicReg", sum(right), len(right) - sum(right), float(seconds)])
    show(
        "Three terms, two classes",
        pd.DataFrame(rows, columns=["method", "true", "false", "seconds"])
        .groupby("method")
        .mean()
        .reset_index(),
    )


def null(options):
    rng, noise, additive = np.random.default_rng(options.seed), 0, 0
    for run in range(options.runs):
        X = table(rng, 50)
        noise += (fit(X, rng.normal(size=1000), run)[0]["probability"] > 0.9).any()
        found = fit(X, rng.normal(X.iloc[:, :6] @ np.linspace(0.4, 2, 6)), run)[0]
        additive += (found["variables"].map(len)[found["probability"] >= 0.5] > 1).any()
    show(
        "False alarms",
        [
            {
                "tables": options.runs,
                "noise with a term over 0.9": noise,
                "additive with an interaction": additive,
            }
        ],
    )


def public(options):
    hyper = pd.read_csv(options.data / "qtl_hyper/hyper_filled.csv.gz").select_dtypes("number")
    logic = pd.read_csv(options.data / "logicfs/logicfs.csv")
    for name, X, y in (
        ("qtl_hyper", hyper.drop(columns="bp"), hyper["bp"]),
        ("logicfs", logic.filter(like="SNP"), logic.drop(columns=logic.filter(like="SNP")).iloc[:, 0]),
    ):
        found, seconds, converged = fit(X, y, options.seed)
        show(
            f"{name}: {seconds:.0f} s, converged {converged}",
            found[["term", "probability", "effect"]].head(8),
        )


def hiv(options):
    data, rows = pd.read_csv(options.data / "hiv_nrti/nrti.csv"), []
    X, held = data.filter(like="RT"), np.random.default_rng(options.seed).random(len(data)) < 0.25
    for drug in ("ABC", "3TC", "AZT", "D4T", "DDI"):
        y, predicted = data[drug], {}
        for name, build in (("rules", bs.rule_sum_model), ("additive", bs.regression_model)):
            trace = bs.sample(
                build(X[~held], y[~held]), precision=0.1, max_seconds=10, random_seed=0, cores=1
            )
            predicted[name] = bs.predict(trace, X[held])["mean"]
        predicted["boosting"] = (
            HistGradientBoostingRegressor(min_samples_leaf=5).fit(X[~held], y[~held]).predict(X[held])
        )
        rows.append(
            {"drug": drug} | {name: np.mean((y[held] - each) ** 2) ** 0.5 for name, each in predicted.items()}
        )
    show("Held-out RMSE, of a quarter of the rows", rows)


if __name__ == "__main__":
    run_sections(
        __doc__,
        [scenarios, wide, classes, null, public, hiv],
        100,
        lambda: fit(X := table(np.random.default_rng(0), 3), 1.0 * X.X1 + np.arange(1000) % 3, 0),
    )
