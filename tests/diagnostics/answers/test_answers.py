import fits
import numpy as np
import pytest
import reference

import bayesieve as bs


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
    assert bs.set_inclusion(trace, [("u", "v")])["probability"].item() == pytest.approx(drawn)
    assert bs.pair_inclusion(trace, [("u", "v"), ("v", "u")]).iloc[0, 0] == drawn
    assert bs.credible_sets(trace, 0.9)[["target", "variables"]].values.tolist() == [["v", ("u",)]]
    with pytest.raises(bs.InputError, match="source, target"):
        bs.set_inclusion(trace, ["u", "v"])


def test_an_unknown_name_is_an_error():
    with pytest.raises(bs.InputError, match="no variable 'z'"):
        bs.set_inclusion(fits.fit("boolean"), ["a", "z"])
