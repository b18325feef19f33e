import fits
import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csc_array

import bayesieve as bs
from bayesieve.diagnostics.answers.credible import MOST_TOGETHER, _Limits, _sets, _standardised

ROWS, BLOCKS, WIDTH = 400, 10, 10


def measured_block(rng):
    """Columns that share a factor, or whose correlation decays with their distance."""
    strength, lags = rng.uniform(0.7, 0.98), np.abs(np.subtract.outer(*[np.arange(WIDTH)] * 2))
    correlation = strength ** (lags if rng.random() < 0.5 else lags > 0)
    return rng.multivariate_normal(np.zeros(WIDTH), correlation, ROWS, method="cholesky")


def linked_block(rng):
    """Genotypes from six founder haplotypes, so that some SNPs are copies or nearly so."""
    founders = rng.permuted(np.arange(6)[:, None] < rng.integers(1, 4, WIDTH), axis=0)
    founders = founders[:, np.sort(rng.integers(WIDTH // 2, size=WIDTH))]
    mutated = rng.random((2, ROWS, WIDTH)) < rng.choice([0, 0.005, 0.02], WIDTH)
    return (founders[rng.integers(6, size=(2, ROWS))] ^ mutated).sum(axis=0)


def simulated(seed):
    """A table with one to five signals, which may share a block, and their columns."""
    rng = np.random.default_rng(seed)
    X = np.hstack([(measured_block, linked_block)[seed % 2](rng) for _ in range(BLOCKS)]).astype(float)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    if seed % 4 == 0:
        X = 0.8 * X + 0.6 * rng.normal(size=(ROWS, 1))  # the blocks are correlated too
    true = rng.choice(X.shape[1], 1 + seed % 5, replace=False)
    effects = rng.uniform(0.3, 0.8, len(true)) * rng.choice([-1, 1], len(true), p=[0.25, 0.75])
    return X, X[:, true] @ effects + rng.normal(size=ROWS) > 0, set(true.tolist())


@pytest.mark.slow
def test_over_simulated_tables_a_set_holds_one_true_variable():
    held, signals = [], 0
    for seed in range(100):
        X, y, true = simulated(seed)
        trace = bs.sample(bs.probit_model(X, y), precision=0.05, random_seed=seed)
        held += [len(true & set(members)) for members in bs.credible_sets(trace)["variables"]]
        signals += len(true)
    print(f"{len(held)} sets for {signals} signals; true members {np.bincount(held)}")
    assert np.mean(np.array(held) >= 1) >= 0.93
    assert np.mean(np.array(held) >= 2) <= 0.05
    assert len(held) >= 0.75 * signals


def test_two_correlated_signals_with_proxies_get_a_set_each():
    rng = np.random.default_rng(3)
    sources = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 400, method="cholesky")
    X = np.hstack([sources.repeat(8, axis=1) + 0.1 * rng.normal(size=(400, 16)), rng.normal(size=(400, 40))])
    trace = bs.sample(bs.probit_model(X, 0.7 * (X[:, 0] + X[:, 8]) > rng.normal(size=400)), random_seed=1)
    sets = bs.credible_sets(trace)["variables"]
    assert sorted(sorted({member // 8 for member in members}) for members in sets) == [[0], [1]]


@pytest.mark.parametrize(("stand_in", "expected"), [(True, [[0, 2]]), (False, [])])
def test_a_separate_signal_never_tops_up_a_set(stand_in, expected):
    rng = np.random.default_rng(0)
    columns = _standardised(rng.normal(size=(50, 1)) + 0.3 * rng.normal(size=(50, 3)))
    draws = rng.random((4000, 3)) < [0.94, 0.2, 0]
    draws[:, 2] = ~draws[:, 0] & (rng.random(4000) < 0.5) & stand_in
    assert draws[:, :2].any(axis=1).mean() > draws[:, 0].mean() + 0.005
    found = _sets(csc_array(draws), columns, _Limits(draws[:, 0].mean() + 0.005, 0.5, 25))
    assert [members.tolist() for members in found] == expected


@pytest.mark.parametrize("exact", [True, False])
def test_a_column_its_copy_and_its_negation_are_equally_probable_and_one_credible_set(exact):
    X = pd.DataFrame(
        reference.as_indicators(reference.subsets(3, 3), 3).repeat(8, axis=0), columns=list("abc")
    )
    trace = bs.sample(bs.boolean_model(X.assign(a2=X.a, na=1 - X.a), X.a & X.b), exact=exact, random_seed=0)
    copies = bs.inclusion(trace).loc[["a", "a2", "na"]]
    assert np.ptp(copies["probability"]) <= 4.5 * 2**0.5 * copies["mcse"].max() + 1e-12
    sets = bs.credible_sets(trace)
    assert [sorted(members) for members in sets["variables"]] == [["b"], ["a", "a2", "na"]]
    np.testing.assert_allclose(sets[["probability", "least_correlation"]], 1)


def test_a_probits_rescaled_copy_joins_its_credible_set():
    X, y = fits.measurements(80)
    trace = bs.sample(bs.probit_model(X.assign(twice=2 * X.g0), y), random_seed=0)
    assert [sorted(members) for members in bs.credible_sets(trace)["variables"]] == [["g0", "twice"]]
    copies = bs.inclusion(trace).loc[["g0", "twice"]]
    assert np.ptp(copies["probability"]) <= 4.5 * copies["mcse"].sum()


def test_forty_copies_stay_together_and_noise_has_no_set():
    X, _ = fits.table(60)
    wide = X.join(pd.DataFrame({f"b{copy}": X.b for copy in range(39)}))
    assert bs.credible_sets(bs.exact(bs.boolean_model(wide, X.b, max_size=2)))["size"].tolist() == [40]
    noise = np.random.default_rng(3).integers(2, size=60)
    assert bs.credible_sets(bs.exact(bs.boolean_model(X, noise))).empty


@given(st.integers(0, 2**32 - 1), st.floats(0.5, 1), st.floats(0, 0.9))
def test_credible_sets_are_disjoint_pure_covering_and_seldom_in_together(seed, coverage, purity):
    rng = np.random.default_rng(seed)
    columns = _standardised(rng.normal(size=(20, 2)).repeat(4, axis=1) + 0.4 * rng.normal(size=(20, 8)))
    draws = np.hstack([rng.multinomial(1, rng.dirichlet(np.ones(4)), 200) for _ in range(2)]) > 0
    draws |= rng.random((200, 8)) < rng.random(8) ** 6
    sets = list(_sets(csc_array(draws), columns, _Limits(coverage, purity, 25)))
    assert sum(map(len, sets)) == len({member for members in sets for member in members})
    for members in sets:
        assert draws[:, members].any(axis=1).mean() >= coverage - 1e-9
        assert (draws[:, members].sum(axis=1) > 1).mean() <= MOST_TOGETHER + 1e-9
        assert np.abs(np.corrcoef(columns)[np.ix_(members, members)]).min() >= purity - 1e-9
