"""Networks of continuous nodes, beside Boolean ones and beside random forests.

Run all parts, or name some: python benchmarks/measurements.py series cells
Times are CPU seconds after a warm-up. The forests are GENIE3's and dynGENIE3's methods, written here on
scikit-learn: a forest for each target, with the square root of the sources tried at each split.
"""

import argparse
import resource
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from networks import expression_course, show, timed
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import average_precision_score

import bayesieve as bs


def infer(table, **settings):
    return bs.infer_network(table, random_seed=1, cores=1, **settings)


def judged(fit, gold):
    true = set(map(tuple, np.asarray(gold, object)[:, :2]))
    likely = bs.edges(fit).query("probability > 0.5 and source != target")
    right = sum(edge in true for edge in zip(likely["source"], likely["target"], strict=True))
    return {"aupr": bs.score_network(fit, list(true))["aupr"], "above 0.5": len(likely), "true": right}


def forest(X, y, trees):
    model = RandomForestRegressor(trees, max_features="sqrt", random_state=0)
    return model.fit(X, y / y.std()).feature_importances_


def genie3(table, gold):
    scores = pd.concat(
        {
            target: pd.Series(forest(others, table[target], OPTIONS.trees), others.columns)
            for target in table
            for others in [table.drop(columns=target)]
        }
    )
    return average_precision_score(scores.index.isin(gold[["target", "source"]].values.tolist()), scores)


def dream(name):
    return pd.read_csv(next((OPTIONS.data / "dream4").glob(f"{name}.csv*"))).drop(
        columns="sample", errors="ignore"
    )


def series():
    rows = []
    for name in ("size10_1", "size10_2", "size100_1", "size100_2"):
        table, gold = dream(f"{name}_timeseries"), dream(f"{name}_gold")
        both = pd.concat([table, dream(f"{name}_wildtype"), dream(f"{name}_knockouts")], ignore_index=True)
        cases = {"default": (table, {}), "boolean": (table, {"nodes": "boolean"})}
        cases |= {"continuous": (table, {"nodes": "continuous"})} if "10_" in name else {}
        for case, (data, settings) in (cases | {"knock-outs": (both, {"intervened": "perturbed"})}).items():
            trace, seconds = timed(infer, data, **settings)
            kind = trace["posterior"].attrs["nodes"]
            rows.append({"data": name, "fit": case, "nodes": kind, **judged(trace, gold), "seconds": seconds})
    show("DREAM4's series", rows)


def simulated():
    rng, rows = np.random.default_rng(0), []
    for genes, count, repeats in ((10, 5, 10), (100, 10, 2)):
        courses = [expression_course(genes, count, rng) for _ in range(repeats)]
        for nodes in (None, "boolean"):
            found = pd.DataFrame([judged(infer(table, nodes=nodes), gold) for table, gold in courses])
            rows.append(
                {"genes": genes, "nodes": nodes or "default", **found.sum(), "aupr": found["aupr"].mean()}
            )
    show("Simulated transcription and translation", rows)


def steady():
    rows = []
    for name in ("multifactorial100_1", "multifactorial100_2"):
        table, gold = dream(name), dream(f"{name}_gold")
        trace, seconds = timed(infer, table)
        links = bs.score_network(trace, gold)[["links_found", "links_recovered"]]
        rows.append(
            {"data": name, **judged(trace, gold), **links, "seconds": seconds, "GENIE3": genie3(table, gold)}
        )
    show("DREAM4's multifactorial tables", rows)


def speed():
    table = dream("size100_1_timeseries")
    values = table.drop(columns=["series", "time"])
    after = values.groupby(table["series"]).shift(-1).dropna()
    before, some = values.loc[after.index], values.columns[::20]
    _, seconds = timed(lambda: [forest(before, after[target] - before[target] / 2, 1000) for target in some])
    show("100 genes", [{"bayesieve": timed(infer, table)[1], "dynGENIE3, from 5 targets": 20 * seconds}])


def cells():
    rows = []
    for path in sorted(OPTIONS.data.glob("beeline_*/cells*.csv.gz")):
        table, gold = pd.read_csv(path, index_col=0), pd.read_csv(path.with_name("edges.csv"))
        branches, shuffled = table.filter(like="pseudotime").columns, table.sample(frac=1, random_state=0)
        halves = [bs.edges(infer(shuffled[half::2], pseudotime=branches)) for half in (0, 1)]
        paired = halves[0].merge(halves[1], on=["source", "target"])
        rows.append(
            {
                "data": f"{path.parent.name}/{path.name}",
                **judged(infer(table, pseudotime=branches), gold),
                "halves": paired["probability_x"].corr(paired["probability_y"]),
                "GENIE3": genie3(table.drop(columns=branches), gold) if "dropout" in path.name else np.nan,
            }
        )
    show("BEELINE", rows)


def atlas():
    """5,000 cells by 1,000 genes, each of which follows one of 100 regulators."""
    rng, rows = np.random.default_rng(0), []
    values = rng.normal(size=(5000, 1000)).astype(np.float32)
    values[:, 100:] += 0.5 * values[:, parents := rng.integers(100, size=900)]
    gold, values = np.column_stack([parents, 100 + np.arange(900)]), np.exp(values / 2)
    branches = np.where(np.arange(5000)[:, None] % 3 == np.arange(3), rng.random((5000, 1)), np.nan)
    for name, pseudotime in (("independent", None), ("three branches of noise", branches)):
        fits, seconds = timed(bs.fit_targets, values, pseudotime=pseudotime, regulators=range(100), n_jobs=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        rows.append({"cells": name, **judged(fits, gold), "seconds": seconds, "GB": peak})
    show("Many cells", rows)


PARTS = {part.__name__: part for part in (atlas, series, simulated, steady, speed, cells)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=list(PARTS))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--trees", type=int, default=1000, help="for GENIE3")
    OPTIONS = parser.parse_args()
    warnings.simplefilter("ignore", bs.DataWarning)
    for nodes in ("boolean", "continuous"):
        for time in (None, range(40)):
            infer(np.random.default_rng(0).normal(size=(40, 4)), time=time, nodes=nodes)
    for name in OPTIONS.parts or PARTS:
        if OPTIONS.data.is_dir() or name in ("atlas", "simulated"):
            PARTS[name]()
