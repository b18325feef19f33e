"""Sums of rules: the scenarios of Hubin, Storvik and Frommlet (2020), beside LogicReg, and on public data."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import bayesieve as bs

from .harness import marked, mean, section, share, timed
from .peers import logicreg

SCENARIOS = {
    "S4": {"X5 & X9": 1.43, "X8 & X11": 0.89, "X1 & X4": 0.7},
    "S5": {"X37": 1.5, "X2 & X9": 3.5, "X7 & X12 & X20": 9, "X4 & X10 & X17 & X30": 7},
    "S6": {"X7": 1.5, "X8": 1.5, "X18 & X21": 6.6, "X2 & X9": 3.5, "X12 & X20 & X37": 9, "X1 & X3 & X27": 7}
    | {"X4 & X10 & X17 & X30": 7, "X11 & X13": 7, "X19 & X50": 7, "X11 & X13 & X19 & X50": -7},
}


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


def fit(run, X, y):
    """All terms, the seconds from the table to them, and whether the fit converged."""

    def work():
        trace = run.sample(bs.rule_sum_model(X, y))
        return trace, bs.rules(trace, None, by="term")

    (trace, terms), seconds = timed(work)
    return terms, seconds, bool(bs.check(trace))


def tally(run, X, y, terms):
    """True and claimed terms, seconds, and convergence. With an intercept, a term and its opposite are
    one."""
    found, seconds, converged = fit(run, X, y)
    claims = [bs.simulate.holds(term, X) for term in found["term"][found["probability"] >= 0.5]]
    truths = [bs.simulate.holds(term, X) for term in terms]
    true = sum(any(np.ptp(1 * (claim == truth)) == 0 for truth in truths) for claim in claims)
    return true, len(claims), seconds, converged


def recovered(run, inputs):
    for name in [*SCENARIOS, "Random"]:
        counts = []
        for _ in range(run.runs):
            X, terms = table(run.rng, inputs), SCENARIOS.get(name) or random_sum(run.rng, inputs)
            counts.append(tally(run, X, run.rng.normal(1 + signal(terms, X)), terms))
        true, claimed, seconds, converged = np.transpose(counts)
        row = {
            "Sum": name,
            "Power": true.mean() / len(terms),
            "False discovery rate": 1 - true.sum() / claimed.sum(),
        }
        yield row | {"Seconds": seconds.mean(), "Converged": share(converged)}


@section(runs=5, seconds=60)
def scenarios(run):
    """{runs} tables of each sum, with 1,000 rows and 50 inputs. A term is found at a probability of 0.5."""
    return recovered(run, 50)


@section(seconds=60)
def wide(run):
    """The same with 1,000 inputs, and a limit of {seconds} s. Tables of each sum: {runs}."""
    return recovered(run, 1000)


@section(runs=4, seconds=60)
def classes(run):
    """Means over {runs} tables of two classes, from three terms with logistic noise. LogicReg is told the
    numbers of trees and leaves, and has 100,000 steps. Its tree is true if it holds just the variables of a
    term."""
    terms = {"X5 & X9": 2, "X8 & X11": 1.5, "X1 & X4 & X20": 2}
    wanted = [{int(name[1:]) - 1 for name in term.split(" & ")} for term in terms]
    tables = [
        (X := table(run.rng, 50), 1 * (run.rng.logistic(signal(terms, X) - 1) > 0)) for _ in range(run.runs)
    ]
    theirs = logicreg(tables, type=3, trees=3, leaves=7, steps=1e5)
    for method, counts in (
        ("Ours", [tally(run, X, y, terms)[:3] for X, y in tables]),
        (
            "LogicReg",
            [(sum(tree in wanted for tree in trees), len(trees), seconds) for seconds, trees in theirs],
        ),
    ):
        true, claimed, seconds = np.mean(counts or [[np.nan] * 3], axis=0)
        yield {"Method": method, "True terms": true, "False terms": claimed - true, "Seconds": seconds}


@section(runs=5, seconds=60)
def noise(run):
    """False alarms in tables of 1,000 rows and 50 inputs."""
    alarms, interactions = [], []
    for _ in range(run.runs):
        X = table(run.rng, 50)
        alarms.append((fit(run, X, run.rng.normal(size=1000))[0]["probability"] > 0.9).any())
        found = fit(run, X, run.rng.normal(X.iloc[:, :6] @ np.linspace(0.4, 2, 6)))[0]
        interactions.append((found["variables"].map(len)[found["probability"] >= 0.5] > 1).any())
    yield {
        "Noise, with a term above 0.9": share(alarms),
        "Additive, with an interaction": share(interactions),
    }


@section(seconds=60)
def public(run):
    """The leading terms, with a limit of {seconds} s."""
    for name, outcome in (("logicfs/logicfs.csv", "class"), ("qtl_hyper/hyper_filled.csv", "bp")):
        y = (X := run.read(name)).pop(outcome)
        found, seconds, converged = fit(run, X.select_dtypes("number"), y)
        leading = [f"`{term}` {value:.2f}" for term, value in found[["term", "probability"]].to_numpy()[:4]]
        yield {"Data": name.split("/")[0], "Terms": leading, "Seconds": marked(seconds, converged)}


@section(seconds=10)
def hiv(run):
    """HIV resistance: RMSE on a held-out quarter of the rows. Our fits stop at an error of 0.1 or after
    {seconds} s."""
    data = run.read("hiv_nrti/nrti.csv")
    X, held = data.filter(like="RT"), run.rng.random(len(data)) < 0.25
    for drug in ("ABC", "3TC", "AZT", "D4T", "DDI"):
        y, predicted = data[drug], {}
        for name, build in (("Sum of rules", bs.rule_sum_model), ("Additive", bs.regression_model)):
            predicted[name] = bs.predict(run.sample(build(X[~held], y[~held]), precision=0.1), X[held])[
                "mean"
            ]
        boosted = HistGradientBoostingRegressor(min_samples_leaf=5).fit(X[~held], y[~held])
        predicted["Gradient boosting"] = boosted.predict(X[held])
        yield {"Drug": drug} | {name: mean((y[held] - each) ** 2) ** 0.5 for name, each in predicted.items()}
