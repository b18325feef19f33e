"""Noisy Boolean functions: what is found, how soon, and beside whom.

    python benchmarks/boolean.py                  # all but `table1` and `genome`, which take minutes
    python benchmarks/boolean.py table1 --share 0.1

LogicReg is compared if R can load it. Times are CPU seconds after compilation, unless marked as wall time.
"""

import argparse
import functools
import math
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pymc as pm
from sklearn.metrics import roc_auc_score, roc_curve

import bayesieve as bs
from bayesieve.kernels.counts.packed import pack, pack_response, popcount
from bayesieve.kernels.counts.table_score import dirichlet_terms
from bayesieve.kernels.runtime.clock import allowing
from bayesieve.kernels.runtime.compiled import kernel
from bayesieve.kernels.screens import screen
from bayesieve.samplers.subsets.sampler import MOVES_PER_DRAW

FORMULAS = {"M1": "M1", "M2": "M2", "M3": "M3", "parity": "A ^ B ^ C"}
LOGICREG = """
suppressMessages(library(LogicReg)); given <- commandArgs(TRUE); table <- read.csv(given[1]); set.seed(1)
control <- logreg.anneal.control(start = 2, end = -1, iter = as.numeric(given[2]))
time <- system.time(fit <- logreg(resp = table$y, bin = as.matrix(table[names(table) != "y"]), type = 1,
    select = 1, ntrees = 1, nleaves = 8, anneal.control = control))
cat(time[["user.self"]], names(table)[fit$model$trees[[1]]$trees$knot])
"""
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


def timed(work, clock=time.process_time):
    started = clock()
    return work(), clock() - started


def fit(X, y, seed=1, cores=None, **settings):
    return bs.sample(bs.boolean_model(X, y, **settings), random_seed=seed, cores=cores)


def probabilities(trace):
    return bs.inclusion(trace)["probability"]


def show(title, rows):
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.3g}'.format)}", flush=True)


@functools.cache
def has_logicreg():
    check = ["Rscript", "-e", "library(LogicReg)"]
    return bool(shutil.which("Rscript")) and not subprocess.run(check, capture_output=True).returncode


def logicreg(X, y, inputs):
    """Whether its tree holds all the true inputs, and its time."""
    with tempfile.TemporaryDirectory() as folder:
        X.assign(y=y).to_csv(path := Path(folder, "table.csv"), index=False)
        command = ["Rscript", "-e", LOGICREG, path, "1e6" if X.shape[1] <= 100 else "2e6"]
        seconds, *leaves = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return set(inputs) <= set(leaves), float(seconds)


def recovery(options):
    rows = []
    for variables in (100, 1000):
        for name, formula in FORMULAS.items():
            ours, theirs = [], []
            for repeat in range(20):
                X, y, inputs = bs.simulate.boolean(formula, variables=variables, random_seed=options.rng)
                trace, seconds = timed(functools.partial(fit, X, y))
                found = probabilities(trace)
                ours.append((found[inputs].min() > found.drop(inputs).max(), bool(bs.check(trace)), seconds))
                if repeat < options.peer_runs and has_logicreg():
                    theirs.append(logicreg(X, y, inputs))
            first, converged, seconds = np.transpose(ours)
            row = {"model": name, "variables": variables, "first of 20": first.sum()}
            rows.append(row | {"converged": converged.sum(), "seconds": np.median(seconds)})
            if theirs:
                hits, seconds = np.transpose(theirs)
                rows[-1] |= {f"LogicReg of {len(hits)}": hits.sum(), "its seconds": np.median(seconds)}
    show("The true inputs rank first (200 rows, noise 0.1)", rows)


def efficiency(options):
    """Against PyMC's own step, which is driven directly so that it pays for nothing but its sweeps."""
    X, y, _ = bs.simulate.boolean("M2", random_seed=options.rng)
    model, sweeps = bs.boolean_model(X, y), 300
    gibbs, step = pm.BinaryGibbsMetropolis([model["gamma"]], model=model), bs.AddRemoveStep(model=model)

    def run(method):
        method.setup_chain(options.rng.spawn(1)[0], 0, sweeps)
        point, draws = model.initial_point(), []
        method.step(point)
        started = time.process_time()
        for _ in range(sweeps):
            point = method.step(point)[0]
            draws.append(point["gamma"].copy())
        return np.mean(draws[sweeps // 10 :], axis=0), time.process_time() - started

    def cost(runs):
        estimates, seconds = zip(*runs, strict=True)
        return np.var(estimates, axis=0, ddof=1).sum() * np.mean(seconds)

    theirs, stepped = [run(gibbs) for _ in range(10)], [run(step) for _ in range(10)]
    whole = [timed(functools.partial(bs.sample, model, random_seed=seed)) for seed in range(20)]
    whole = [(probabilities(trace)[X.columns], seconds) for trace, seconds in whole]
    moves = {"BinaryGibbsMetropolis": X.shape[1], "AddRemoveStep": MOVES_PER_DRAW * step.thin}
    rows = [
        {"sampler": name, "variance x seconds": cost(runs), "times better": cost(theirs) / cost(runs)}
        | {"proposals a second": moves.get(name, np.nan) * sweeps / np.median([run[1] for run in runs])}
        for name, runs in zip([*moves, "bs.sample, screen included"], (theirs, stepped, whole), strict=True)
    ]
    show("Efficiency on M2 (200 x 100)", rows)


@kernel
def scalar_triples(ones, cases, controls, of_count, of_total, masks):
    """The baseline: one triple at a time, with the pair's masks hoisted and scores looked up."""
    best, words = -np.inf, len(cases)
    for first in range(len(ones)):
        for second in range(first):
            for cell in range(4):
                for word in range(words):
                    left = ones[first, word] if cell & 1 else ~ones[first, word]
                    both = left & (ones[second, word] if cell & 2 else ~ones[second, word])
                    masks[cell, 0, word], masks[cell, 1, word] = both & cases[word], both & controls[word]
            for third in range(second):
                score = 0.0
                for cell in range(4):
                    hits_on = hits_off = misses_on = misses_off = 0
                    for word in range(words):
                        on = ones[third, word]
                        hits_on += popcount(masks[cell, 0, word] & on)
                        hits_off += popcount(masks[cell, 0, word] & ~on)
                        misses_on += popcount(masks[cell, 1, word] & on)
                        misses_off += popcount(masks[cell, 1, word] & ~on)
                    score += of_count[hits_on] + of_count[misses_on] - of_total[hits_on + misses_on]
                    score += of_count[hits_off] + of_count[misses_off] - of_total[hits_off + misses_off]
                best = max(best, score)
    return best


def triples(options):
    X, y, _ = bs.simulate.parity(variables=1000, random_seed=options.rng)
    packed, response = pack(X.to_numpy(np.uint8), np.full(1000, 2)), pack_response(y.to_numpy(np.int64), 2)
    search = screen.prepare(packed, response, np.zeros(1000), np.empty(0, np.int64))
    terms, masks = [part[0] for part in dirichlet_terms(0.9, 2, 200)], np.empty((4, 2, 4), np.uint64)

    def vectorised(threads):
        with allowing(threads):
            screen.best_of_size(search, 3)

    ones = packed.planes[1::2][:300].copy()
    works = {
        "scalar loop": (lambda: scalar_triples(ones, *response.planes, *terms, masks), len(ones)),
        "screen, one core": (lambda: vectorised(1), 1000),
        "screen, two cores": (lambda: vectorised(2), 1000),
    }
    rows = [
        {
            "method": name,
            "wall ns a triple": min(timed(work, time.perf_counter)[1] for _ in range(8))
            * 1e9
            / math.comb(count, 3),
        }
        for name, (work, count) in works.items()
    ]
    show("All triples, 200 rows (best of 8)", rows)


def left_out_accuracy(name, seed, share):
    X, y, _ = bs.simulate.boolean(name, random_seed=seed)
    right = []
    for row in range(round(share * len(X))):
        trace = fit(X.drop(row), y.drop(row), seed, cores=1)
        right.append(bs.predict(trace, X.loc[[row]]).iloc[0].idxmax() == y[row])
    return name, np.mean(right), len(right)


def table1(options):
    jobs = [
        (name, seed, options.share)
        for name in ("M1", "M2", "M3")
        for seed in options.rng.integers(2**31, size=10)
    ]
    parallel = joblib.Parallel(n_jobs=-1)
    done, seconds = timed(
        lambda: parallel(joblib.delayed(left_out_accuracy)(*job) for job in jobs), time.perf_counter
    )
    table = pd.DataFrame(done, columns=["model", "accuracy", "fits"])
    summary = table.groupby("model")["accuracy"].agg(["mean", "std", "sem"]).reset_index()
    show(
        f"Table 1, selecting anew in each of {table['fits'].sum():,} fits: {seconds:.0f} s of wall time",
        summary,
    )


def marginal_scores(X, y):
    cases, controls = X[y == 1], X[y == 0]
    log_odds = [np.log((part.sum() + 0.5) / (len(part) - part.sum() + 0.5)) for part in (cases, controls)]
    pooled = np.sqrt((len(cases) * cases.var() + len(controls) * controls.var()) / len(X))
    fisher = (cases.mean() - controls.mean()) ** 2 / pooled
    return {"log odds ratio": (log_odds[0] - log_odds[1]).abs(), "Fisher score": fisher}


def roc(options):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), sharey=True, layout="constrained")
    rows = []
    for axis, name in zip(axes, ("M1", "M2", "M3"), strict=True):
        tables = []
        for _ in range(10):
            X, y, inputs = bs.simulate.boolean(name, random_seed=options.rng)
            scores = {"bayesieve": probabilities(fit(X, y))[X.columns], **marginal_scores(X, y)}
            tables.append(pd.DataFrame(scores).assign(true=X.columns.isin(inputs)))
        pooled = pd.concat(tables)
        rows.append({"model": name} | {each: roc_auc_score(pooled["true"], pooled[each]) for each in scores})
        for each in scores:
            axis.plot(*roc_curve(pooled["true"], pooled[each])[:2], label=each)
        axis.set(title=name, xlabel="False positive rate")
    axes[0].set_ylabel("True positive rate")
    axes[-1].legend()
    show("Area under the ROC curve, pooled over 10 data sets", rows)
    if options.figure:
        figure.savefig(options.figure)


def null(options):
    rng, alarms = options.rng, 0
    for _ in range(100):
        alarms += probabilities(fit(rng.integers(2, size=(200, 100)), rng.integers(2, size=200))).max() > 0.9
    print(f"\nPure noise (200 x 100): {alarms} of 100 tables give a variable more than 0.9")
    group = rng.integers(2, size=1000)
    frequencies = rng.uniform(0.1, 0.9, size=(2, 100))[group]
    X, y = rng.binomial(2, frequencies), rng.random(1000) < np.where(group, 0.75, 0.25)
    plain, adjusted = (
        probabilities(fit(X, y, covariates=given)).max() for given in (None, pd.Series(group, name="group"))
    )
    print(f"A group drives outcome and SNPs: top probability {plain:.3f}; as a covariate, {adjusted:.3f}")


def real(options):
    if not options.data.is_dir():
        return print(f"\nThere is no folder {options.data}, so the real data are skipped.")
    rows = []
    for name, (target, inputs) in DOCUMENTED.items():
        X = pd.read_csv(options.data / name)
        trace, seconds = timed(functools.partial(fit, X.drop(columns=target), X[target]))
        found = probabilities(trace)
        row = {"table": Path(name).name, "over 0.5": f"{(found[inputs] > 0.5).sum()} of {len(inputs)}"}
        rows.append(
            row | {"least": found[inputs].min(), "best other": found.drop(inputs).max(), "seconds": seconds}
        )
    show("Documented inputs", rows)
    X = pd.read_csv(options.data / "logicfs/logicfs.csv")
    trace = fit(pd.get_dummies(X.drop(columns="class").astype(str)), X["class"])
    show("logicfs with a column for each genotype", bs.rules(trace, 1).drop(columns="support"))
    X = pd.read_csv(options.data / "hiv_nrti/nrti.csv")
    trace, seconds = timed(lambda: fit(X.filter(like="RT"), X["3TC"] > np.log10(3)))
    found, more = timed(lambda: bs.rules(trace, 2))
    show(
        f"Resistance to 3TC, over threefold: {seconds:.2f} s, and {more:.2f} s for rules",
        found.drop(columns="support"),
    )
    X = pd.read_csv(options.data / "uci_splice/splice_binary.csv.gz")
    runs = [timed(functools.partial(fit, X.drop(columns="Class"), X["Class"], seed)) for seed in range(8)]
    spread = np.ptp([probabilities(trace).sort_index() for trace, _ in runs], axis=0).max()
    converged, seconds = sum(bool(bs.check(trace)) for trace, _ in runs), np.median([run[1] for run in runs])
    print(f"\nSplice: {converged} of 8 seeds converge, in {seconds:.2f} s each, and differ by {spread:.3f}")


def cod(options):
    X, y = options.rng.integers(-1, 2, size=(31, 600)), options.rng.integers(-1, 2, size=31)
    bs.cod(X[:, :5], y, size=3)
    _, seconds = timed(lambda: bs.cod(X, y, [0, 1, 2], size=3))
    print(f"\nFull-logic search, {math.comb(600, 3):,} triples of ternary genes, 31 samples: {seconds:.2f} s")


def genome(options):
    """Run it alone: the peak memory is the whole process's."""
    for rows, snps in ((1000, 20_000), (2000, 100_000)):
        X, y, inputs = bs.simulate.boolean(
            "(A == 1) ^ (B == 1)", rows, snps, 0.3, levels=3, random_seed=options.rng
        )
        (trace, seconds), wall = timed(
            functools.partial(timed, functools.partial(fit, X, y)), time.perf_counter
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{snps:,} SNPs x {rows:,}: {seconds:.1f} s ({wall:.1f} wall), peak {peak:.2f} GB, "
            f"order {bs.check(trace).exhaustive_order}, true pair {probabilities(trace)[inputs].min():.2f}",
            flush=True,
        )


def main():
    usual = [recovery, efficiency, triples, roc, null, real, cod]
    parts = {part.__name__: part for part in [*usual, table1, genome]}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--seed", type=int, help="by default a fresh one, which is printed")
    parser.add_argument("--peer-runs", type=int, default=5, help="data sets for LogicReg, of each 20")
    parser.add_argument("--share", type=float, default=1.0, help="of the rows to leave out in table1")
    parser.add_argument("--figure", type=Path, help="where to save the ROC curves")
    options = parser.parse_args()
    seed = int(np.random.default_rng().integers(2**31)) if options.seed is None else options.seed
    options.rng = np.random.default_rng(seed)
    print(f"Seed {seed}")
    fit(*bs.simulate.parity(random_seed=0)[:2])
    for part in [parts[name] for name in options.parts] or usual:
        part(options)


if __name__ == "__main__":
    main()
