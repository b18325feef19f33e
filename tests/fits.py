"""One small fit of each model, made once for all the tests of what reads a trace."""

from functools import cache

import numpy as np
import pandas as pd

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
