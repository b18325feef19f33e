"""What a Potential or a hyperprior costs, whether stated errors are honest, and how long `check` takes."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import bayesieve as bs

SEEDS = 50


def least_cpu_seconds(job, repeats=3):
    job()  # compiles
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def potential_cost():
    rng = np.random.default_rng(0)
    X, y, _ = bs.simulate.boolean("M2", rows=200, variables=1000, random_seed=0)
    genes = pd.DataFrame(rng.normal(size=(100, 1000)), columns=X.columns)
    label = genes.iloc[:, 5] + genes.iloc[:, 6] + rng.normal(size=100) > 0
    builders = {"Boolean": lambda: bs.boolean_model(X, y), "probit": lambda: bs.probit_model(genes, label)}
    for name, build in builders.items():
        with build() as believing:
            pm.Potential("pair", 1.5 * bs.pick(believing["gamma"], X.columns[:2]).prod())
        for interface, sample in {"pm.sample": by_pymc, "bs.sample": by_us}.items():
            plain, extra = (least_cpu_seconds(sample(model)) for model in (build(), believing))
            print(
                f"{name}, {interface}: {plain:.2f} s, {extra:.2f} s with a Potential ({extra / plain:.2f}x)"
            )


def hyperprior_model(X, y, kind, is_random):
    with pm.Model(coords={"predictor": X.columns}) as model:
        if kind == "rate":
            rate = pm.Beta("rate", 1, X.shape[1] / 2) if is_random else 2 / X.shape[1]
            gamma = pm.Bernoulli("gamma", rate, dims="predictor")
        else:
            gamma = bs.Subset("gamma", pm.Gamma("size", 2, 1) if is_random else 2, dims="predictor")
        bs.NoisyBoolean("y", X, gamma, observed=y)
    return model


def hyperprior_cost():
    for rows, variables in ((100, 100), (200, 1000)):
        X, y, _ = bs.simulate.boolean("M2", rows=rows, variables=variables, random_seed=1)
        for kind in ("rate", "expected size"):
            models = (hyperprior_model(X, y, kind, is_random) for is_random in (False, True))
            fixed, random = (least_cpu_seconds(by_us(model)) for model in models)
            print(f"{rows} x {variables}, {kind}: {fixed:.2f} s if fixed, {random:.2f} s with a hyperprior")


def by_pymc(model):
    step = (bs.QRGibbsStep if len(model.free_RVs) > 1 else bs.AddRemoveStep)(model=model)
    settings = {"chains": 4, "cores": 1, "quiet": True, "compute_convergence_checks": False}
    return lambda: pm.sample(model=model, step=step, random_seed=0, **settings)


def by_us(model):
    return lambda: bs.sample(model, cores=1, random_seed=0)


def honesty(name, model, precision):
    """The truth is the mean of all runs, whose own error is a seventh of each one's."""
    runs = [
        bs.inclusion(bs.sample(model, precision=precision, exact=False, random_seed=seed)).sort_index()
        for seed in range(SEEDS)
    ]
    found, stated = (np.array([run[column] for run in runs]) for column in ("probability", "mcse"))
    truth = found.mean(axis=0)
    counted = (truth > 0.05) & (truth < 0.999)
    within = (np.abs(found - truth) <= 2 * stated)[:, counted].mean()
    print(f"{name}: {within:.1%} of errors within two MCSE ({counted.sum()} variables, {SEEDS} seeds)")


def check_time():
    X, y, _ = bs.simulate.boolean("M2", rows=60, variables=10_000, random_seed=0)
    trace = bs.sample(bs.boolean_model(X, y), random_seed=0)
    shape = trace["posterior"]["gamma"].shape
    print(f"check on {shape}: {least_cpu_seconds(lambda: bs.check(trace)):.2f} s; {bs.check(trace).headline}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    data = parser.parse_args().data
    potential_cost()
    hyperprior_cost()
    check_time()
    if data.exists():
        splice = pd.read_csv(data / "uci_splice/splice_binary.csv.gz")
        honesty("splice, Boolean", bs.boolean_model(splice.drop(columns="Class"), splice["Class"]), 0.02)
        colon = pd.read_csv(data / "alon_colon/colon.csv.gz", index_col="sample")
        honesty("colon, probit", bs.probit_model(colon.drop(columns="class"), colon["class"]), 0.03)


if __name__ == "__main__":
    main()
