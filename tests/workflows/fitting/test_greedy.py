import numpy as np
import pytest

import bayesieve as bs
from bayesieve.diagnostics.fit import Fit


def test_every_climb_ends_at_a_peak_of_the_published_posterior():
    X, y, _ = bs.simulate.boolean("M3", rows=60, variables=12, random_seed=1)
    model = bs.papers.mukherjee2009(X, y)
    score = Fit(bs.exact(model, random_seed=1)).family.scorer()

    def height(members):
        return score(sorted(members)) + 3 * min(0, 2 - len(members)) if len(members) <= 5 else -np.inf

    peaks = bs.greedy_search(model, 30, random_seed=1)
    sets = [set(X.columns.get_indexer(variables)) for variables in peaks["variables"]]
    assert peaks["climbs"].sum() == 31
    assert np.ptp(peaks["log_posterior"] - [height(members) for members in sets]) < 1e-9
    assert all(height(members ^ {other}) <= height(members) + 1e-9 for members in sets for other in range(12))


def test_restarts_find_what_the_climb_from_nothing_misses():
    X, y, inputs = bs.simulate.parity(2, variables=8, random_seed=1)
    model = bs.boolean_model(X, y)
    assert bs.greedy_search(model, 0)["variables"].tolist() == [()]
    assert set(bs.greedy_search(model, 50, random_seed=1)["variables"][0]) == set(inputs)


def test_forced_variables_stay_in():
    X, y, _ = bs.simulate.boolean("A", variables=5, random_seed=1)
    assert all("x1" in peak for peak in bs.greedy_search(bs.boolean_model(X, y, forced=["x1"]))["variables"])


def test_a_model_with_latent_variables_is_refused():
    X, y, _ = bs.simulate.boolean("A", variables=5, random_seed=1)
    with pytest.raises(bs.InputError, match="one free variable"):
        bs.greedy_search(bs.probit_model(X, y))
