"""Regression beside susieR, and on tables that are hard to sample.

    python benchmarks/regression.py                  # everything, in about ten minutes
    python benchmarks/regression.py finemap --runs 200

It needs Rscript with susieR, MASS and survival. Times are CPU seconds on one thread after
compilation, from the table to the answer.
"""

import argparse
import json
import logging
import resource
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayesieve as bs

SUSIE = """
library(susieR); folder <- commandArgs(TRUE)[1]; rows <- as.integer(commandArgs(TRUE)[2])
table <- function(name) {
  path <- file.path(folder, name); matrix(readBin(path, "double", file.size(path) / 8), rows)
}
X <- table("X"); Y <- table("Y")
for (k in seq_len(ncol(Y))) {
  seconds <- sum(system.time(fit <- suppressMessages(susie(X, Y[, k])))[1:2])
  sets <- vapply(fit$sets$cs, function(set) paste0("[", toString(set - 1), "]"), "")
  cat("[", seconds, ", [", toString(sets), "]]\\n")
}
"""
STANDARD = {
    "normal": "lm(y ~ a + b, d)",
    "ordinal": 'MASS::polr(factor(y) ~ a + b, d, method = "probit", Hess = TRUE)',
    "count": "MASS::glm.nb(y ~ a + b, d)",
    "survival": "survival::coxph(survival::Surv(y, event) ~ a + b, d)",
}
PURITY = 0.5  # susieR reports only sets whose members all correlate at least this much; ours are held to it


def show(title, rows):
    print(f"\n{title}\n{pd.DataFrame(rows).round(3).to_string(index=False)}", flush=True)


def susie(X, outcomes):
    """Its seconds and its sets, for each outcome."""
    with tempfile.TemporaryDirectory() as folder:
        X.T.tofile(Path(folder, "X"))
        np.array(outcomes).tofile(Path(folder, "Y"))
        printed = subprocess.check_output(["Rscript", "-e", SUSIE, folder, str(len(X))], text=True)
    return [json.loads(line) for line in printed.splitlines()]


def ours(X, y, seed, background=False, **settings):
    started = time.process_time()
    trace = bs.sample(bs.regression_model(X, y, background=background), random_seed=seed, cores=1, **settings)
    sets = [list(members) for members in bs.credible_sets(trace)["variables"]]
    seconds = time.process_time() - started
    return seconds, [each for each in sets if np.abs(np.corrcoef(X[:, each].T)).min() >= PURITY]


def traits(X, count, rng):
    """One to five effects, which explain 5% to 40% of the variance at 574 rows, as in Wang et al. (2020)."""
    for run in range(count):
        causes = rng.choice(X.shape[1], 1 + run % 5, replace=False)
        signal, share = X[:, causes] @ rng.normal(size=len(causes)), rng.choice([0.05, 0.1, 0.2, 0.4])
        yield set(causes), signal / signal.std() * (share / (1 - share)) ** 0.5 + rng.normal(size=len(X))


def scored(method, found, causes):
    sets = [(set(each), truth) for (_, own), truth in zip(found, causes, strict=True) for each in own]
    held = sum(len(truth & set().union(*own)) for (_, own), truth in zip(found, causes, strict=True))
    return {
        "method": method,
        "mean seconds": np.mean([seconds for seconds, _ in found]),
        "median seconds": np.median([seconds for seconds, _ in found]),
        "sets": len(sets),
        "coverage": np.mean([bool(each & truth) for each, truth in sets]),
        "power": held / sum(map(len, causes)),
        "median size": np.median([len(each) for each, _ in sets]),
    }


def beside_susie(X, runs, rng):
    causes, outcomes = zip(*traits(X, runs, rng), strict=True)
    found = [ours(X, y, seed) for seed, y in enumerate(outcomes)]
    rows = [scored("ours", found, causes), scored("susieR", susie(X, outcomes), causes)]
    show(f"95% credible sets for {runs} traits, {X.shape[0]:,} x {X.shape[1]:,}", rows)


def genotypes(options):
    return pd.read_csv(options.data / "finemap_n3/genotypes.csv.gz").filter(like="snp").to_numpy()


def finemap(options):
    beside_susie(genotypes(options), options.runs, np.random.default_rng(options.seed))


def finemap_large(options):
    """Ten copies of the region side by side, each with its own resample of the people."""
    X, rng = genotypes(options), np.random.default_rng(options.seed)
    X = np.hstack([X[rng.integers(len(X), size=10 * len(X))] for _ in range(10)])
    beside_susie(X, max(options.runs // 40, 3), rng)


def standard(options):
    """With two forced variables and 3,000 rows, the posterior should match maximum likelihood."""
    rng, rows = np.random.default_rng(options.seed), []
    X = pd.DataFrame(rng.normal([0, 5], [1, 3], (3000, 2)), columns=["a", "b"])
    mean, end = X @ [0.6, -0.1], rng.exponential(3, 3000)
    time_to = np.ceil(10 * rng.weibull(1.5, 3000) * np.exp(-mean / 1.5)) / 10
    outcomes = {
        "normal": rng.normal(mean),
        "ordinal": np.digitize(rng.normal(mean), [-1, 0, 0.5]),
        "count": rng.poisson(rng.gamma(2, np.exp(mean))),
        "survival": np.minimum(time_to, end),
    }
    for family, y in outcomes.items():
        table = X.assign(y=y, event=time_to <= end).astype(float).to_csv(index=False)
        script = f'd <- read.csv("stdin"); cat(t(coef(summary({STANDARD[family]}))[c("a", "b"), ]))'
        printed = subprocess.check_output(["Rscript", "-e", script], input=table, text=True)
        theirs = np.array(printed.split(), float).reshape(2, -1)[:, [0, 1 + (family == "survival")]]
        more = {"event": time_to <= end} if family == "survival" else {}
        model = bs.regression_model(X, y, family=family, forced=["a", "b"], **more)
        found = bs.coefficients(bs.sample(model, random_seed=0)).loc[["a", "b"], ["mean", "sd"]].to_numpy()
        shift, ratio = (found[:, 0] - theirs[:, 0]) / theirs[:, 1], found[:, 1] / theirs[:, 1]
        rows.append({"family": family, "shifts in errors": shift.round(2), "sd over error": ratio.round(2)})
    show("Coefficients beside R's", rows)


def hard_tables(rng):
    X = (rng.random((500, 2000)) < 0.02).astype(int)
    yield "Rare mutations", X, X[:, :6].any(axis=1) ^ (rng.random(500) < 0.03)
    blocks, strays = rng.random((2, 5000, 10)).repeat(30, axis=2) < 0.3, rng.random((2, 5000, 300))
    X = np.where(strays < 0.0005, strays < 0.00015, blocks).sum(axis=0)
    yield "Linked markers", X, rng.normal(X[:, [3, 40, 77]] @ [0.6, -0.6, 0.6]) > 0.36
    X = rng.normal(size=(1000, 1000))
    yield "Thirty effects", X, rng.normal(X[:, :30] @ rng.choice([-0.5, 0.5], 30)) > 0
    X = rng.normal(size=(400, 8))
    yield (
        "Fifteen classes",
        X,
        rng.normal(X[:, :3] @ rng.normal(0, [[3], [3], [0.8]], (3, 15))).argmax(axis=1),
    )
    X = rng.normal(size=(200_000, 20))
    yield "Tall", X, rng.normal(X[:, :3] @ [0.5, -0.1, 0.02]) > 0


def hard(options):
    rows = []
    for name, X, y in hard_tables(np.random.default_rng(options.seed)):
        started = time.process_time()
        trace = bs.sample(bs.probit_model(X, y, background=False), random_seed=options.seed, cores=1)
        rows.append(
            {
                "table": name,
                "shape": "{} x {}".format(*X.shape),
                "seconds": time.process_time() - started,
                "converged": bool(bs.check(trace)),
                "peak GB so far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
            }
        )
    show("Probits that are hard to sample", rows)


def compile_kernels():
    X = np.random.default_rng(0).normal(size=(30, 8))
    ours(X[:, 1:], X[:, 0] + X[:, 1], 0)
    for classes in (2, 3):
        bs.sample(bs.probit_model(X, np.arange(30) % classes), random_seed=0)


def run_sections(about, functions, runs, warm_up=compile_kernels):
    sections = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", choices=list(sections))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    warm_up()
    for name in options.sections or sections:
        sections[name](options)


if __name__ == "__main__":
    run_sections(__doc__, [hard, standard, finemap, finemap_large], 200)
