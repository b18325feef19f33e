"""The background on the genotypes of 1,814 related mice, beside susieR and GEMMA.

    python benchmarks/relatives.py families --runs 20

It needs Rscript with susieR, and `gemma`. Times are CPU seconds on one thread.
"""

import resource
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from regression import ours, run_sections, scored, show, susie

import bayesieve as bs

ROUGH = {"precision": 0.08, "max_seconds": 30, "chains": 2, "cores": 1}
GEMMA_STEPS = 20_000


@cache
def mice(folder):
    X, traits, places = (
        pd.read_csv(folder / f"mice/{name}.csv.gz", index_col=0)
        for name in ("genotypes", "phenotypes", "map")
    )
    return X.astype(np.int8), traits, places.reset_index().set_index("snp_id")


def families(options):
    """The family explains half of the outcome's variance, and no marker has an effect."""
    (X, traits, _), rng, rows = mice(options.data), np.random.default_rng(options.seed), []
    family = pd.factorize(traits["family"])[0]
    for run in range(options.runs):
        y = rng.normal(rng.normal(size=family.max() + 1)[family])
        for name, model in (
            ("continuous", bs.regression_model(X, y)),
            ("two classes", bs.probit_model(X, y > 0)),
        ):
            rows.append([name, bs.inclusion(bs.sample(model, random_seed=run, **ROUGH))["probability"].max()])
    tops = pd.DataFrame(rows, columns=["outcome", "top"]).groupby("outcome")["top"]
    show(
        f"The top marker in {options.runs} data sets",
        tops.agg(lambda each: each.round(2).tolist()).reset_index(),
    )


def loci(options):
    (X, traits, places), rows = mice(options.data), []
    outcomes = {
        "albino": traits["CoatColour"] == "albino",
        "HDL": traits["Biochem.HDL"],
        "ALP": traits["Biochem.ALP"],
    }
    for name, y in outcomes.items():
        started, build = time.process_time(), bs.probit_model if name == "albino" else bs.regression_model
        settings = {} if name == "albino" else {"family": "normal", "covariates": traits[["GENDER"]]}
        trace = bs.sample(build(X, y, **settings), random_seed=options.seed, max_seconds=120, cores=1)
        seconds, verdict = time.process_time() - started, bs.check(trace)
        leads = [members[0] for members in bs.credible_sets(trace)["variables"]]
        rows.append(
            {
                "trait": name,
                "seconds": seconds,
                "converged": bool(verdict),
                "error": verdict.mcse,
                "peak GB so far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
                "sets' chromosomes": places.loc[leads, "chr"].tolist(),
            }
        )
    show("Known loci: albino on 7, HDL on 1, ALP on 4", rows)


def polygenic(options):
    """Every fifth marker. Three explain 3% of the variance each, and all together a further 40%."""
    X, rng, causes, outcomes = (
        mice(options.data)[0].to_numpy(float)[:, ::5],
        np.random.default_rng(options.seed),
        [],
        [],
    )
    units = (X - X.mean(axis=0)) / X.std(axis=0)
    for _ in range(options.runs):
        chosen, small = rng.choice(X.shape[1], 3, replace=False), units @ rng.normal(size=X.shape[1])
        causes.append(set(chosen))
        outcomes.append(
            rng.normal(units[:, chosen].sum(axis=1) * 0.03**0.5 + small / small.std() * 0.4**0.5, 0.51**0.5)
        )
    found = [ours(X, y, seed, background=None, precision=0.05) for seed, y in enumerate(outcomes)]
    show("95% credible sets", [scored("ours", found, causes), scored("susieR", susie(X, outcomes), causes)])


def sparse(options):
    """Five effects among 1,000 independent columns, some too weak to find."""
    rng, rows = np.random.default_rng(options.seed), []
    for run in range(options.runs):
        X = rng.normal(size=(300, 1000))
        hidden = rng.normal(X[:, :5] @ np.linspace(0.25, 0.65, 5))
        for name, build, y in (
            ("continuous", bs.regression_model, hidden),
            ("two classes", bs.probit_model, hidden > 0),
        ):
            for background in (None, False):
                started = time.process_time()
                found = bs.inclusion(bs.sample(build(X, y, background=background), random_seed=run, cores=1))
                rows.append(
                    [
                        name,
                        background is None,
                        (found["probability"][range(5)] > 0.5).sum(),
                        time.process_time() - started,
                    ]
                )
    table = pd.DataFrame(rows, columns=["outcome", "background", "found", "seconds"])
    show(f"Over {options.runs} tables", table.groupby(["outcome", "background"]).sum().reset_index())


def gemma(options):
    """Two runs of each on HDL, and the widest gap between their probabilities."""
    X, traits, _ = mice(options.data)
    y, rows = traits["Biochem.HDL"].dropna(), []
    started = time.process_time()
    runs = [bs.sample(bs.regression_model(X.loc[y.index], y), random_seed=seed, **ROUGH) for seed in (0, 1)]
    gap = (bs.inclusion(runs[0])["probability"] - bs.inclusion(runs[1])["probability"]).abs().max()
    rows.append({"method": "ours", "seconds a run": (time.process_time() - started) / 2, "gap": gap})
    with tempfile.TemporaryDirectory() as folder:
        X.loc[y.index].T.assign(a="A", b="C")[["a", "b", *y.index]].to_csv(Path(folder, "X"), header=False)
        y.to_csv(Path(folder, "y"), header=False, index=False)
        started, runs = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime, []
        for seed in ("1", "2"):
            steps = ["-w", str(GEMMA_STEPS // 4), "-s", str(GEMMA_STEPS), "-seed", seed, "-o", seed]
            subprocess.run(
                ["gemma", "-g", "X", "-p", "y", "-bslmm", "1", *steps],
                cwd=folder,
                check=True,
                capture_output=True,
            )
            runs.append(pd.read_table(Path(folder, f"output/{seed}.param.txt"))["gamma"])
    seconds = (resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - started) / 2
    show(
        "HDL", [*rows, {"method": "GEMMA", "seconds a run": seconds, "gap": (runs[0] - runs[1]).abs().max()}]
    )


if __name__ == "__main__":
    run_sections(__doc__, [families, loci, polygenic, sparse, gemma], 20)
