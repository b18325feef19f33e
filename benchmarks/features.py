"""One case of `everything.py`: the CPU seconds of each public feature of one model, on one table."""

import argparse
import json
import logging
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayesieve as bs

SIZES = ("small", "usual", "rows", "columns")
MODELS = {  # rows and columns of the small and of the usual table
    "boolean": ((60, 10), (200, 1000)),
    "probit": ((60, 10), (100, 2000)),
    "network": ((40, 6), (100, 20)),
    "targets": ((40, 6), (70, 200)),
}
PYMC_DRAWS = 200


def shape_of(model, size):
    small, (rows, columns) = MODELS[model]
    return {"small": small, "usual": (rows, columns), "rows": (10 * rows, columns)}.get(
        size, (rows, 10 * columns)
    )


def simulated(model, rows, columns):
    """A table with the outcome ``y``, or with ``series`` and ``time``."""
    rng = np.random.default_rng(0)
    if model in ("network", "targets"):
        network = bs.simulate.network(columns, acyclic=False, random_seed=rng)
        return network.simulate(10, series=rows // 10, noise=0.1, random_seed=rng)
    if model == "probit":
        X = rng.standard_normal((rows, columns), np.float32)
        y = X[:, :3].sum(axis=1) + 0.5 * rng.normal(size=rows) > 0
    else:
        X = rng.integers(3 if model == "snps" else 2, size=(rows, columns), dtype=np.int8)
        rule = (X[:, 0] == 1) ^ (X[:, 1] == 1) if model == "snps" else X[:, 0] & (X[:, 1] ^ X[:, 2])
        y = rule ^ (rng.random(rows) < 0.1)
    table = pd.DataFrame(X, columns=[f"v{column}" for column in range(columns)], copy=False)
    table["y"] = y.astype(int)
    return table


class Stopwatch(dict):
    def __call__(self, function, *arguments, label=None, **keywords):
        started = time.process_time()
        result = function(*arguments, **keywords)
        self[label or function.__name__] = time.process_time() - started
        return result


def supervised(timed, model, folder):
    table = timed(bs.read_table, folder / "table.csv", target="y")
    X, y, build = table, table.outcome, getattr(bs, f"{model}_model")
    built = timed(build, X, y, label="build")
    trace = timed(bs.sample, built, random_seed=1)
    for answer in (bs.inclusion, bs.size_distribution, bs.pair_inclusion, bs.top_models):
        timed(answer, trace)
    for answer in (bs.rules, bs.truth_table, bs.cell_rates) if model == "boolean" else (bs.coefficients,):
        timed(answer, trace)
    if model == "boolean":
        timed(bs.greedy_search, built)
    timed(bs.cod, X, y, list(X.columns[:3]))
    timed(bs.bayes_factor, trace)
    timed(bs.sensitivity, partial(build, X, y), {"expected_size": [1, 4]}, precision=0.04, random_seed=1)
    common(timed, built, trace, X, folder)
    estimator = getattr(bs, f"{model.title()}Classifier")(random_state=1)
    timed(estimator.fit, X, y, label="estimator fit")
    timed(estimator.predict_proba, X, label="estimator predict_proba")
    timed(estimator.transform, X, label="estimator transform")


def network(timed, model, folder):
    table = timed(bs.read_table, folder / "table.csv", aside=["series", "time"])
    course = {role: table.samples[role].to_numpy() for role in ("series", "time")}
    if model == "targets":
        timed(bs.fit_targets, table, **course, checkpoint=folder / "saved", label="fit_targets, Boolean")
        timed(bs.fit_targets, table, **course, checkpoint=folder / "saved", label="resume a finished job")
        some = {"targets": table.columns[:4], "random_seed": 1}
        timed(bs.fit_targets, table, **course, **some, model="probit", label="fit_targets, 4 probit targets")
        return
    built = timed(bs.network_model, table, **course, max_parents=2, label="build")
    trace = timed(bs.sample, built, random_seed=1)
    inferred = timed(bs.infer_network, table, **course, random_seed=1)
    for answer in (bs.edges, bs.rules, bs.best_network, bs.noise_rates, bs.to_networkx, bs.attractors):
        timed(answer, inferred)
    common(timed, built, trace, table, folder)


def common(timed, built, trace, X, folder):
    import pymc as pm

    from bayesieve.cli.report.answers import Answers
    from bayesieve.cli.report.page import write_report

    for answer in (bs.check, bs.credible_sets):
        timed(answer, trace)
    timed(bs.predict, trace, X)
    timed(bs.loo, trace, random_seed=1)
    validation = timed(bs.cross_validate, trace, random_seed=1)
    timed(bs.save, trace, folder / "trace.nc")
    timed(bs.load, folder / "trace.nc")
    timed(lambda: write_report(folder / "report.html", Answers(trace), validation=validation), label="report")
    quietly = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1}
    draws = {"draws": PYMC_DRAWS, "tune": PYMC_DRAWS, "chains": 2, "cores": 1}
    timed(pm.sample, model=built, **draws, **quietly, label=f"pm.sample, 2 x {PYMC_DRAWS} draws")


def each_feature(model, folder):
    run, timed = network if model in ("network", "targets") else supervised, Stopwatch()
    with tempfile.TemporaryDirectory() as other:  # loads the modules and most kernels
        simulated(model, *shape_of(model, "small")).to_csv(Path(other, "table.csv"), index=False)
        run(Stopwatch(), model, Path(other))
    run(timed, model, folder)
    print(json.dumps(timed))


def largest(model, rows, columns):
    X = simulated(model, rows, columns)
    y = X.pop("y")
    trace = bs.sample((bs.probit_model if model == "probit" else bs.boolean_model)(X, y), random_seed=1)
    verdict, found = bs.check(trace), bs.inclusion(trace).query("probability > 0.5").index
    screened = f", all sets of {verdict.exhaustive_order} scored" if verdict.exhaustive_order else ""
    print(f"{'converged' if verdict else 'NOT converged'}{screened}, found {sorted(found)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path, nargs="?", help="holds table.csv")
    parser.add_argument("--largest", type=int, nargs=2, help="only fit, on so many rows and columns")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    if options.largest:
        largest(options.model, *options.largest)
    else:
        each_feature(options.model, options.folder)
