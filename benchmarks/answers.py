"""CPU seconds of the answers that follow a fit, on real data, and the Bayes factors of two fits."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd

import bayesieve as bs


def models(data):
    colon = pd.read_csv(data / "alon_colon/colon.csv.gz", index_col="sample")
    X, y = colon.drop(columns="class"), colon["class"]
    yield "colon, Boolean", bs.boolean_model(X, y), X
    yield "colon, probit", bs.probit_model(X, y), X
    series = pd.read_csv(data / "dream4/size10_1_timeseries.csv")
    yield "DREAM4, 10 genes", bs.network_model(series, "series", time="time"), series
    sachs = pd.read_csv(data / "sachs2005/discrete.csv")[::10]
    yield "Sachs, every tenth cell", bs.network_model(sachs), sachs


def timed(work):
    started = time.process_time()
    return work(), round(time.process_time() - started, 2)


def measure(model, X, path):
    fit = partial(bs.sample, model, precision=0.03, exact=False)
    other, (trace, seconds) = fit(random_seed=2), timed(partial(fit, random_seed=1))
    print(" ", bs.bayes_factor(other))
    steps = {
        "save": partial(bs.save, trace, path),
        "load": partial(bs.load, path),
        "predict": partial(bs.predict, trace, X),
        "credible_sets": partial(bs.credible_sets, trace),
        "bayes_factor": partial(bs.bayes_factor, trace),
        "cross_validate": partial(bs.cross_validate, trace, random_seed=1),
        "loo": partial(bs.loo, trace, random_seed=1),
    }
    results = {name: timed(work) for name, work in steps.items()}
    loo, folds = results["loo"][0], results["cross_validate"][0]
    print(" ", results["bayes_factor"][0])
    print(f"  LOO {loo.elpd / loo.n_data_points:.3f} a {loo.unit}, {int(loo.refitted.sum())} refitted")
    print(
        f"  5-fold log loss {folds.scores['log_loss'].round(3).to_dict()}; {path.stat().st_size / 1e6:.1f} MB"
    )
    print(" ", {"sample": seconds} | {name: seconds for name, (_, seconds) in results.items()}, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    with tempfile.TemporaryDirectory() as folder:
        for name, model, X in models(parser.parse_args().data):
            print(name)
            measure(model, X, Path(folder) / "fit.nc")
