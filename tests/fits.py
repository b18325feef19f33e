"""One small fit of each model, made once for all the tests of what reads a trace."""

import importlib
import sys
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pymc as pm

import bayesieve as bs

KINDS = ("boolean", "probit", "series", "dag")


def table(rows=40, seed=0):
    """``y`` is mostly ``a and b``, and ``e`` is a near copy of ``a``."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(2, size=(rows, 5)), columns=list("abcde"))
    X["e"] = X.a ^ (rng.random(rows) < 0.1).astype(int)
    X.index = [f"s{row}" for row in range(rows)]
    return X, pd.Series(np.where((X.a & X.b) ^ (rng.random(rows) < 0.15), "tumour", "normal"), X.index)


def measurements(rows=30, count=4, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, count)), columns=[f"g{j}" for j in range(count)])
    return X, pd.Series(np.where(X.g0 + rng.normal(size=rows) > 0, "tumour", "normal"))


def outcome(family, rows=45, seed=0):
    """Measurements, an outcome of this family that ``g0`` raises, and its further columns."""
    X, rng = measurements(rows, seed=seed)[0], np.random.default_rng(seed + 1)
    if family == "survival":
        lived, followed = rng.exponential(np.exp(-1.5 * X.g0)), rng.exponential(3, rows)
        return X, np.minimum(lived, followed), {"event": lived < followed}
    if family == "count":
        return X, rng.poisson(np.exp(1 + X.g0)), {}
    hidden = rng.normal(1.5 * X.g0)
    return X, 1 + np.digitize(hidden, [-1, 1]) if family == "ordinal" else hidden, {}


def poisson_model(X, y):
    """With the likelihood that the manual writes."""
    with patch.object(sys, "path", [str(Path(__file__).parents[1] / "docs"), *sys.path]):
        likelihood = importlib.import_module("poisson").PoissonCells
    with pm.Model() as model:
        likelihood("y", X, bs.Subset("gamma", max_size=4, shape=X.shape[1]), y)
    return model


def time_series(rows=30, seed=0):
    """Three series in which ``v`` follows ``u``."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.integers(2, size=(rows, 3)), columns=list("uvw"))
    data["v"] = np.roll(data.u, 1) ^ (rng.random(rows) < 0.15)
    return data, np.arange(rows) * 3 // rows


def independent_rows(rows=30, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.integers(2, size=(rows, 3)), columns=list("uvw"))
    return data.assign(v=data.u ^ (rng.random(rows) < 0.15).astype(int))


def inputs(kind):
    data = {"boolean": table, "probit": measurements, "series": time_series}
    return data[kind]() if kind in data else (independent_rows(),)


def model(kind):
    return {"boolean": bs.boolean_model, "probit": bs.probit_model}.get(kind, bs.network_model)(*inputs(kind))


@cache
def fit(kind):
    return bs.sample(model(kind), random_seed=1)


def families(count=30, size=6, markers=120, seed=0):
    """Siblings who share most of their markers, and each one's family."""
    rng = np.random.default_rng(seed)
    family = np.arange(count * size) // size
    X = rng.integers(2, size=(count, markers))[family] ^ (rng.random((len(family), markers)) < 0.05)
    return pd.DataFrame(X, [f"s{row}" for row in range(len(family))]).add_prefix("m"), family
