"""Noisy Boolean functions: what is found, how soon, and beside whom."""

import math

import numpy as np
import pandas as pd
import pymc as pm

import bayesieve as bs

from .harness import cpu_seconds, inefficiency, mean, probabilities, section, share, timed
from .peers import logicreg

FORMULAS = {"M1": "M1", "M2": "M2", "M3": "M3", "Three-way XOR": "A ^ B ^ C"}
SWEEPS = 300
DOCUMENTED = {  # file: outcome, inputs
    "boolean_benchmarks/corral.csv": ("target", ["A0", "A1", "B0", "B1"]),
    "boolean_benchmarks/monk1.csv": ("target", ["Head shape", "Body shape", "Jacket color"]),
    "boolean_benchmarks/monk2.csv": ("target", [f"attribute#{number}" for number in range(1, 7)]),
    "boolean_benchmarks/mux6.csv": (
        "target",
        ["Address bit 1", "Address bit 2", *(f"Bit {n}" for n in range(4))],
    ),
    "boolean_benchmarks/mofn_3_7_10.csv": ("target", [f"Bit-{number}" for number in range(2, 9)]),
    "boolean_benchmarks/parity5_plus_5.csv": ("target", [f"Bit {number}" for number in (2, 3, 4, 6, 8)]),
    "gametes/2way_1000atts_h0.4.csv.gz": ("target", ["P1", "P2"]),
    "gametes/2way_20atts_missing10.csv": ("Class", ["M0P0", "M0P1"]),
    "gametes/2way_20atts_3class.csv": ("Class", ["M0P0", "M0P1"]),
    "logicfs/logicfs.csv": ("class", [f"SNP{number}" for number in range(1, 7)]),
}


def rank_first(scores, inputs):
    return scores[inputs].min() > scores.drop(inputs).max()


@section(runs=20)
def recovery(run):
    """{runs} tables of 200 rows with a tenth of the outcomes flipped, and median seconds. A table counts
    if its true inputs rank first. LogicReg gets a quarter of the tables, and one counts if its tree holds all
    the inputs after one million annealing steps, or two million among 1,000 variables."""
    for variables, steps in ((100, 1e6), (1000, 2e6)):
        for name, formula in FORMULAS.items():
            tables = [
                bs.simulate.boolean(formula, variables=variables, random_seed=run.rng)
                for _ in range(run.runs)
            ]
            fits = [run.fit(bs.boolean_model, X, y) for X, y, _ in tables]
            pairs = zip(fits, tables, strict=True)
            some = [table[:2] for table in tables[: math.ceil(run.runs / 4)]]
            theirs = logicreg(some, type=1, trees=1, leaves=8, steps=steps)
            yield {
                "Rule": name,
                "Variables": variables,
                "Found": share(
                    rank_first(probabilities(trace), inputs) for (trace, _), (*_, inputs) in pairs
                ),
                "Seconds": np.median([seconds for _, seconds in fits]),
                "Fisher score": share(
                    rank_first(marginal_scores(X, y)["Fisher score"], inputs) for X, y, inputs in tables
                ),
                "LogicReg": share(
                    set(X.columns.get_indexer(inputs)) <= set().union(*trees)
                    for (_, trees), (X, _, inputs) in zip(theirs, tables, strict=False)
                ),
                "Its seconds": np.median([used for used, _ in theirs] or np.nan),
            }


@section(runs=10)
def efficiency(run):
    """M2 with 100 variables. Efficiency is one over the probabilities' summed variance between {runs} runs,
    or twice as many of `bs.sample`, times the seconds of one. The steps are driven directly, so that they pay
    for nothing but their draws."""
    X, y, _ = bs.simulate.boolean("M2", random_seed=run.rng)
    model, seeds = bs.boolean_model(X, y), range(max(run.runs, 2))

    def stepped(step, seed):
        step.setup_chain(np.random.default_rng(seed), 0, SWEEPS)
        point, draws = model.initial_point(), []
        step.step(point)
        started = cpu_seconds()
        for _ in range(SWEEPS):
            point = step.step(point)[0]
            draws.append(point["gamma"].copy())
        seconds = cpu_seconds() - started
        return np.mean(draws[SWEEPS // 10 :], axis=0), seconds

    steps = pm.BinaryGibbsMetropolis([model["gamma"]], model=model), bs.AddRemoveStep(model=model)
    costs = {
        f"`{type(step).__name__}`": inefficiency(stepped(step, seed) for seed in seeds) for step in steps
    }
    whole = [timed(run.sample, model, random_seed=seed) for seed in range(2 * len(seeds))]
    costs["`bs.sample`, screen included"] = inefficiency(
        (probabilities(trace)[X.columns], seconds) for trace, seconds in whole
    )
    for name, cost in costs.items():
        yield {"Sampler": name, "Relative efficiency": costs["`BinaryGibbsMetropolis`"] / cost}


def marginal_scores(X, y):
    cases, controls = X[y == 1], X[y == 0]
    log_odds = [np.log((part.sum() + 0.5) / (len(part) - part.sum() + 0.5)) for part in (cases, controls)]
    pooled = np.sqrt((len(cases) * cases.var() + len(controls) * controls.var()) / len(X))
    fisher = (cases.mean() - controls.mean()) ** 2 / pooled
    return {"log odds ratio": (log_odds[0] - log_odds[1]).abs(), "Fisher score": fisher}


@section(runs=100)
def noise(run):
    """False alarms, and the full-logic search."""
    rng = run.rng

    def top(X, y, **settings):
        return probabilities(run.sample(bs.boolean_model(X, y, **settings))).max()

    alarms = share(
        top(rng.integers(2, size=(200, 100)), rng.integers(2, size=200)) > 0.9 for _ in range(run.runs)
    )
    yield {"Job": "Tables of noise, 200 x 100, that give a variable more than 0.9", "Result": alarms}
    group = pd.Series(rng.integers(2, size=1000), name="group")
    X = rng.binomial(2, rng.uniform(0.1, 0.9, size=(2, 100))[group])
    y = rng.random(1000) < np.where(group, 0.75, 0.25)
    job = "The top SNP where a group drives the outcome and the SNPs; and with the group as a covariate"
    yield {"Job": job, "Result": [top(X, y), top(X, y, covariates=group)]}
    _, seconds = timed(
        bs.cod, rng.integers(-1, 2, size=(31, 600)), rng.integers(-1, 2, size=31), [0, 1, 2], size=3
    )
    yield {
        "Job": "Seconds of `bs.cod` for all 36 million triples of 600 ternary genes, 31 samples",
        "Result": seconds,
    }


@section(runs=8)
def public(run):
    """Public data, with default settings."""
    for name, (target, inputs) in DOCUMENTED.items():
        y = (X := run.read(name)).pop(target)
        trace, seconds = run.fit(bs.boolean_model, X, y)
        found = probabilities(trace)
        row = {
            "Table": name.split("/")[1].split(".csv")[0],
            "Documented inputs above 0.5": share(found[inputs] > 0.5),
        }
        yield row | {"Least": found[inputs].min(), "Best other": found.drop(inputs).max(), "Seconds": seconds}
    logic, hiv = run.read("logicfs/logicfs.csv"), run.read("hiv_nrti/nrti.csv")
    for name, X, y in (
        (
            "logicFS, a column for each genotype",
            pd.get_dummies(logic.drop(columns="class").astype(str)),
            logic["class"],
        ),
        ("HIV, threefold resistance to 3TC", hiv.filter(like="RT"), hiv["3TC"] > np.log10(3)),
    ):
        best = bs.rules(run.sample(bs.boolean_model(X, y)), 1).iloc[0]
        yield {
            "Data": name,
            "Rule": best["rule"],
            "Probability": best["probability"],
            "Accuracy": best["accuracy"],
        }
    y = (X := run.read("uci_splice/splice_binary.csv")).pop("Class")
    fits = [timed(run.sample, bs.boolean_model(X, y), random_seed=seed) for seed in range(run.runs)]
    yield {
        "Data": "Splice junctions",
        "Seeds that converge": share(bs.check(trace) for trace, _ in fits),
        "Seconds": mean(seconds for _, seconds in fits),
        "Widest gap": np.ptp([probabilities(trace).sort_index() for trace, _ in fits], axis=0).max(),
    }
