"""The multinomial probit on whole arrays: how soon runs agree, and beside whom.

    python benchmarks/probit.py                     # everything, in about half an hour
    python benchmarks/probit.py peers --millipede /path/to/python

millipede needs torch, so it runs in a Python of its own, which has `millipede-regression` installed.
Times are CPU seconds after compilation, tuning included, unless marked as wall time.
"""

import argparse
import itertools
import resource
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import bayesieve as bs
from bayesieve.data.preselect import largest_t
from bayesieve.models.core.distribution import distribution_of
from bayesieve.models.priors.prior_distribution import fixed_prior
from bayesieve.samplers.chain import Target
from bayesieve.samplers.regression.sampler import RegressionSampler
from bayesieve.workflows.fitting.chains import TUNING_SLICES

ARRAYS = {
    "colon": ("alon_colon/colon.csv.gz", "class"),
    "Golub, 2 classes": ("golub_leukemia/golub72.csv.gz", "class"),
    "Golub, 3 classes": ("golub_leukemia/golub72.csv.gz", "class3"),
    "Khan": ("khan_srbct/khan.csv.gz", "class"),
}
ANNOTATIONS = ["sample", "set", "class", "class3", "group"]


def arrays(options):
    for name, (file, outcome) in ARRAYS.items():
        table = pd.read_csv(options.data / file)
        yield name, table.drop(columns=ANNOTATIONS, errors="ignore"), table[outcome]


def simulated(rows, variables, seed=0):
    """Four true variables, each with a partner that correlates with it at 0.7."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, variables))
    X[:, 1::2] = (X[:, ::2] + X[:, 1::2]) / np.sqrt(2)
    return X, (X[:, [0, 2, 4, 6]] @ [1.2, -1.0, 0.8, -0.6] + rng.normal(size=rows) > 0).astype(int)


def show(title, rows):
    print(f"\n{title}\n{pd.DataFrame(rows).round(4).to_string(index=False)}", flush=True)


def largest_gap(estimates):
    return max(np.abs(one - two).max() for one, two in itertools.combinations(estimates, 2))


def our_run(model, seconds, seed, moves="default"):
    """One chain's running estimates, and the times at which it had them."""
    started, target = (
        time.process_time(),
        Target.of(distribution_of(model["y"]).family, fixed_prior(model["gamma"])),
    )
    sampler = RegressionSampler(target, moves)
    chain = sampler.chain(target, np.random.default_rng(seed), target.prior.start(), seed)
    for done in range(1, TUNING_SLICES + 1):
        chain.tune(sampler.tuning_draws // TUNING_SLICES, done / TUNING_SLICES)
    times, estimates, counts, draws = [], [], 0, 0
    while not times or times[-1] < seconds:
        more = max(20, min(draws // 20, 200))
        counts, draws = counts + chain.draw(more).indicators.sum(axis=0, dtype=np.int32), draws + more
        times.append(time.process_time() - started)
        estimates.append(counts / draws)
    return np.array(times), np.array(estimates)


def millipede_run(python, X, y, seconds, seed):
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(source, X=X, y=y)
        script = Path(__file__).with_name("probit_millipede.py")
        subprocess.run([python, "-P", script, source, result, str(seconds), str(seed)], check=True)
        with np.load(result) as run:
            return run["times"], run["estimates"]


def stock_run(X, y, seconds, seed):
    """Bernoulli indicators and normal coefficients at the same prior scale, under PyMC's own steps."""
    with pm.Model():
        gamma = pm.Bernoulli("gamma", 4 / X.shape[1], shape=X.shape[1])
        mean = pm.Normal("intercept") + pm.math.dot(X, gamma * pm.Normal("beta", shape=X.shape[1]))
        pm.Bernoulli("y", pm.math.invprobit(mean), observed=y)
        times, draws = [], []

        def record(trace, draw):
            times.append(time.process_time())
            draws.append(draw.point["gamma"].copy())
            if times[-1] - times[0] > seconds:
                raise KeyboardInterrupt

        quiet = {"progressbar": False, "compute_convergence_checks": False, "discard_tuned_samples": False}
        pm.sample(20_000, tune=100, chains=1, random_seed=seed, callback=record, var_names=["gamma"], **quiet)
    first = min(100, len(draws) // 2)
    means = np.cumsum(draws[first:], axis=0) / np.arange(1, len(draws) - first + 1)[:, None]
    return np.array(times[first:]) - times[0], means


def time_to_agree(runs, tolerance=0.05):
    """The median over pairs of runs of the time from which they stay that close on every variable."""
    found = []
    for pair in itertools.combinations(runs, 2):
        clock = np.geomspace(max(times[0] for times, _ in pair), min(times[-1] for times, _ in pair), 100)
        one, two = (estimates[np.searchsorted(times, clock * (1 + 1e-9)) - 1] for times, estimates in pair)
        apart = np.flatnonzero(np.abs(one - two).max(axis=1) > tolerance)
        found.append(np.append(clock, np.inf)[apart[-1] + 1 if len(apart) else 0])
    return np.median(found)


def agreement(options):
    rows = []
    for name, X, y in arrays(options):
        started, wall = time.process_time(), time.monotonic()
        models = (bs.probit_model(X, y) for _ in range(2))
        runs = [bs.inclusion(bs.sample(model, random_seed=seed)) for seed, model in enumerate(models)]
        rows.append(
            {
                "data": name,
                "seconds": (time.process_time() - started) / 2,
                "wall seconds": (time.monotonic() - wall) / 2,
                "largest gap of 2 runs": largest_gap([run["probability"] for run in runs]),
                "largest mcse": max(run["mcse"].max() for run in runs),
                "mean size": runs[0]["probability"].sum(),
            }
        )
    show("bs.sample with its defaults", rows)


def efficiency(options):
    rows = []
    for name, X, y in arrays(options):
        model, row = bs.probit_model(X, y), {"data": name}
        for moves in ("published", "default"):
            runs = [our_run(model, 1.0, seed, moves) for seed in range(16)]
            variance = np.var([estimates[-1] for _, estimates in runs], axis=0, ddof=1)
            cost = variance * np.mean([times[-1] for times, _ in runs])
            row |= {f"{moves}, sum": cost.sum(), f"{moves}, worst gene": cost.max()}
        rows.append(
            row
            | {
                f"ratio, {kind}": row[f"published, {kind}"] / row[f"default, {kind}"]
                for kind in ("sum", "worst gene")
            }
        )
    show("Variance between 16 chains of a second, times seconds", rows)


def peers(options):
    rows, limit = [], options.peer_seconds
    for variables, table in itertools.product((1000, 10_000), range(3)):
        X, y = simulated(100, variables, table)
        model, row = bs.probit_model(X, y), {"variables": variables, "table": table}
        row["ours"] = time_to_agree([our_run(model, limit / 5, seed) for seed in range(3)])
        if options.millipede:
            row["millipede"] = time_to_agree(
                [millipede_run(options.millipede, X, y, limit, seed) for seed in range(2)]
            )
        if table == 0:
            row["stock PyMC"] = time_to_agree([stock_run(X, y, limit, seed) for seed in range(2)])
        rows.append(row)
    within = f"inf: not in {limit:g}, or {limit / 5:g} for ours"
    show(f"Seconds until two runs agree within 0.05, 100 rows ({within})", rows)


def scaling(options):
    rows = []
    for shape in [(50, 10), (100, 2000), (100, 20_000), (1000, 20_000)]:
        X, y = simulated(*shape)
        started = time.process_time()
        table = bs.inclusion(bs.sample(bs.probit_model(X, y), precision=0.021, random_seed=1))
        rows.append(
            {
                "rows x variables": "{} x {}".format(*shape),
                "seconds": time.process_time() - started,
                "largest mcse": table["mcse"].max(),
                "true variables above 0.5": (table["probability"][[0, 2, 4, 6]] > 0.5).sum(),
                "peak GB so far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
            }
        )
    show("Build, sample and tabulate at a fixed precision", rows)


def zhou(options):
    """Tables 2 to 4 in form. These aren't the paper's genes or its ternary calls, so nor are the numbers."""
    table = pd.read_csv(options.data / "bittner2000/melanoma31_ternary.csv")
    genes, groups = table.drop(columns=ANNOTATIONS, errors="ignore"), pd.factorize(table["group"])[0]
    differential = np.argsort(-largest_t(genes.to_numpy(float).T, groups), stable=True)[:26]
    genes, rows = genes.iloc[:, np.sort(differential)].set_axis(range(1, 27), axis=1), []
    for target in genes:
        X, y = genes.drop(columns=target), genes[target]
        strongest = bs.inclusion(bs.sample(bs.papers.zhou2004(X, y), random_seed=1)).index[:4].tolist()
        row = {"target": target, "strongest": " ".join(map(str, strongest))}
        for size in (2, 3, 4):
            probit = bs.cod(X, y, strongest[:size], predictor="zhou2004", random_seed=1).iloc[0]
            row |= {f"probit {size}": probit["cod"], f"accuracy {size}": probit["accuracy"]}
        for size in (3, 4):
            logic = bs.cod(X, y, strongest[:size], size=size, most=1)
            row |= {
                f"rank {size}": logic["rank"][0],
                f"best {size}": logic["cod"].max(),
                f"logic {size}": logic["cod"][0],
            }
        rows.append(row)
    show("Zhou's Tables 2 to 4 in form, on other data than the paper's", rows)
    show("Over the 26 targets", pd.DataFrame(rows).iloc[:, 2:].agg(["mean", "median"]).reset_index())


SECTIONS = {section.__name__: section for section in (scaling, agreement, efficiency, peers, zhou)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", choices=list(SECTIONS))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--millipede", help="a Python that can import millipede")
    parser.add_argument("--peer-seconds", type=float, default=40.0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for moves in ("default", "published"):  # compile
        bs.sample(bs.probit_model(*simulated(30, 8)), moves=moves, random_seed=0)
    for name in options.sections or SECTIONS:
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
