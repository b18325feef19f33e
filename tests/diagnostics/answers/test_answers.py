import fits
import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.diagnostics.answers.credible import _sets, _standardised


@pytest.fixture(scope="module")
def solved():
    """A sampled fit, with every subset and its exact probability."""
    X, y = reference.small_problem()
    prior, score = reference.subset_prior(6), reference.boolean_score(X, y)
    trace = bs.sample(bs.boolean_model(X, y, alpha=0.9), exact=False, random_seed=0)
    return trace, *reference.posterior(6, 5, lambda members: prior(members) + score(members))


def assert_within_errors(table, exact):
    assert (np.abs(table["probability"] - exact) < 4.5 * table["mcse"] + 1e-3).all()


def test_top_models_match_enumeration(solved):
    trace, states, probabilities = solved
    exact = {tuple(np.flatnonzero(state)): p for state, p in zip(states, probabilities, strict=True)}
    table = bs.top_models(trace, 5)
    assert table["variables"][0] == max(exact, key=exact.get)
    assert table["size"].tolist() == [len(members) for members in table["variables"]]
    assert_within_errors(table, [exact[members] for members in table["variables"]])


def test_sizes_sets_and_pairs_match_enumeration(solved):
    trace, states, probabilities = solved
    sizes = bs.size_distribution(trace)
    assert_within_errors(sizes, np.bincount(states.sum(axis=1), probabilities)[: len(sizes)])
    sets = {"copies": [0, 5], "noise": [2, 3, 4], "none": []}
    exact = [probabilities @ states[:, members].any(axis=1) for members in sets.values()]
    assert_within_errors(bs.set_inclusion(trace, sets), exact)
    pairs = bs.pair_inclusion(trace, [0, 5])
    assert pairs.loc[0, 5] == pytest.approx(
        pairs.loc[0, 0] + pairs.loc[5, 5] - bs.set_inclusion(trace, [0, 5]).iloc[0, 1]
    )
    assert bs.pair_inclusion(trace, 2).index.tolist() == bs.inclusion(trace).index[:2].tolist()


def test_a_networks_answers_go_by_edge():
    trace = fits.fit("series")
    assert ("u", "v") in bs.top_models(trace)["variables"][0]
    drawn = trace["posterior"]["edges"].sel(source="u", target="v").mean().item()
    assert bs.set_inclusion(trace, [("u", "v")])["probability"].item() == drawn
    assert bs.pair_inclusion(trace, [("u", "v"), ("v", "u")]).iloc[0, 0] == drawn
    assert bs.credible_sets(trace, 0.9)[["target", "variables"]].values.tolist() == [["v", ("u",)]]
    with pytest.raises(bs.InputError, match="source, target"):
        bs.set_inclusion(trace, ["u", "v"])


def test_an_unknown_name_is_an_error():
    with pytest.raises(bs.InputError, match="no variable 'z'"):
        bs.set_inclusion(fits.fit("boolean"), ["a", "z"])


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
def test_credible_sets_are_disjoint_pure_and_covering(seed, coverage, purity):
    rng = np.random.default_rng(seed)
    columns = _standardised(rng.normal(size=(20, 2)).repeat(4, axis=1) + 0.4 * rng.normal(size=(20, 8)))
    draws = rng.random((200, 8)) < rng.random(8)
    sets = list(_sets(draws, columns, coverage, purity, 25))
    assert sum(map(len, sets)) == len({member for members in sets for member in members})
    for members in sets:
        assert draws[:, members].any(axis=1).mean() >= coverage - 1e-9
        assert np.abs(np.corrcoef(columns)[np.ix_(members, members)]).min() >= purity - 1e-9
