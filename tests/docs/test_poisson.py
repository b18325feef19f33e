"""The example of a new likelihood gets the moves and the answers with no edit to the package."""

import importlib
from math import lgamma, log
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import reference

import bayesieve as bs

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.fixture
def model_of(monkeypatch):
    monkeypatch.syspath_prepend(DOCS)
    likelihood = importlib.import_module("poisson").PoissonCells

    def build(X, y):
        with pm.Model() as model:
            likelihood("y", X, bs.Subset("gamma", max_size=4, shape=X.shape[1]), y)
        return model

    return build


def plain_score(X, y, members):
    cells = pd.Series(y).groupby([X[:, j] for j in members] or np.zeros(len(y)))
    by_cell = (
        log(0.2) + lgamma(1 + each.sum()) - (1 + each.sum()) * log(0.2 + len(each)) for _, each in cells
    )
    return sum(by_cell) - sum(lgamma(count + 1) for count in y)


def test_it_takes_under_100_lines():
    assert len((DOCS / "poisson.py").read_text().splitlines()) < 100


def test_its_logp_and_its_draws_match_enumeration(model_of):
    X, rule = reference.small_problem()
    y = np.random.default_rng(0).poisson(2 + 3 * rule)
    model, prior = model_of(X, y), reference.subset_prior(6)
    logp = model.compile_logp([model["y"]], mode="FAST_COMPILE")
    assert logp({"gamma": np.int8([1, 0, 1, 0, 0, 0])}) == pytest.approx(plain_score(X, y, (0, 2)))
    expected = reference.inclusion(6, 4, lambda members: prior(members) + plain_score(X, y, members))
    assert reference.trace_errors_off(bs.sample(model, exact=False, random_seed=0), expected) < 4.5


def test_it_finds_a_pure_interaction_and_gets_the_answers(model_of, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(200, 300))
    mean = 2 + 4 * (X[:, 10] ^ X[:, 200])
    model = model_of(X, rng.poisson(mean))
    bs.save(
        pm.sample(model=model, cores=1, quiet=True, compute_convergence_checks=False), tmp_path / "fit.nc"
    )
    trace = bs.load(tmp_path / "fit.nc")
    assert bs.check(trace)
    assert bs.top_models(trace)["variables"].iloc[0] == (10, 200)
    np.testing.assert_allclose(bs.predict(trace, X)["mean"], mean, atol=1.5)
    assert -2.5 * 200 < bs.loo(trace).elpd < -1.5 * 200
