"""The example of a new likelihood gets the moves and the answers with no edit to the package."""

from math import lgamma, log
from pathlib import Path

import fits
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import reference
from scipy.stats import gamma

import bayesieve as bs

DOCS = Path(__file__).resolve().parents[2] / "docs"


def plain_score(X, y, members):
    cells = pd.Series(y).groupby([X[:, j] for j in members] or np.zeros(len(y)))
    by_cell = (
        log(0.2) + lgamma(1 + each.sum()) - (1 + each.sum()) * log(0.2 + len(each)) for _, each in cells
    )
    return sum(by_cell) - sum(lgamma(count + 1) for count in y)


def test_it_takes_under_100_lines():
    assert len((DOCS / "poisson.py").read_text().splitlines()) < 100


def test_its_logp_and_its_draws_match_enumeration():
    X, rule = reference.small_problem()
    y = np.random.default_rng(0).poisson(2 + 3 * rule)
    model, prior = fits.poisson_model(X, y), reference.subset_prior(6)
    logp = model.compile_logp([model["y"]], mode="FAST_COMPILE")
    assert logp({"gamma": np.int8([1, 0, 1, 0, 0, 0])}) == pytest.approx(plain_score(X, y, (0, 2)))
    expected = reference.inclusion(6, 4, lambda members: prior(members) + plain_score(X, y, members))
    assert reference.trace_errors_off(bs.sample(model, exact=False, random_seed=0), expected) < 4.5


def test_it_finds_a_pure_interaction_and_gets_the_answers(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(200, 300))
    mean = 2 + 4 * (X[:, 10] ^ X[:, 200])
    model = fits.poisson_model(X, rng.poisson(mean))
    bs.save(
        pm.sample(model=model, cores=1, quiet=True, compute_convergence_checks=False), tmp_path / "fit.nc"
    )
    trace = bs.load(tmp_path / "fit.nc")
    assert bs.check(trace)
    assert bs.top_models(trace)["variables"].iloc[0] == (10, 200)
    np.testing.assert_allclose(bs.predict(trace, X)["mean"], mean, atol=1.5)
    assert -2.5 * 200 < bs.loo(trace).elpd < -1.5 * 200
    assert bs.rules(trace)["rule"][0] == "`10` ^ `200`"


def test_its_truth_table_and_rules_follow_from_the_gamma_posterior():
    X, y = np.repeat([[0, 0], [0, 1], [1, 1]], 4, axis=0), np.array([1, 3, 2, 2, 4, 9, 3, 5, 4, 3, 6, 2])
    trace = bs.exact(fits.poisson_model(X, y))
    means = gamma(1 + np.array([8, 21, 0, 15]), scale=1 / np.array([4.2, 4.2, 0.2, 4.2]))
    table = bs.truth_table(trace, [0, 1], interval=0.8)
    expected = [means.mean(), means.ppf(0.1), means.ppf(0.9), means.sf(y.mean()), [0, 3, 0, 2]]
    np.testing.assert_allclose(table[["mean", "low", "high", "true", "hits"]].T, expected)
    assert bs.truth_table(trace, [0, 1], outcome="under 3.67")["true"].tolist() == pytest.approx(
        1 - table["true"]
    )
    with pytest.raises(bs.InputError, match="threshold"):
        bs.rules(trace, threshold=0.2)
