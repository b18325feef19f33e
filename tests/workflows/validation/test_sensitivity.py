from functools import partial

import fits
import numpy as np
import pytest

import bayesieve as bs


def test_each_column_is_the_fit_of_its_setting():
    build = partial(bs.boolean_model, *fits.table())
    result = bs.sensitivity(build, {"expected_size": [0.5, 4], "alpha": [0.1, 0.9]}, random_seed=0)
    direct = bs.inclusion(bs.exact(build(expected_size=4, alpha=0.1)))["probability"]
    np.testing.assert_allclose(result.probability["expected_size=4, alpha=0.1"][direct.index], direct)
    np.testing.assert_allclose(result.correlation, np.corrcoef(result.probability.T))
    assert result.spread.iloc[0] == np.ptp(result.probability.to_numpy(), axis=1).max()
    assert result.settings["converged"].tolist() == [True] * 4
    assert "Over 4 settings" in str(result)


def test_a_list_of_settings_works_for_edges_too():
    result = bs.sensitivity(partial(bs.network_model, *fits.time_series()), [{}, {"noise": "flip"}])
    assert list(result.probability) == ["defaults", "noise=flip"]
    assert result.probability.index[0] == ("u", "v")


@pytest.mark.parametrize("grid", [{"alpha": 0.5}, {"alpha": [0.5]}, {"cut": "mean"}, [1, 2]])
def test_a_grid_that_is_none_is_explained(grid):
    with pytest.raises(bs.InputError, match="The grid needs"):
        bs.sensitivity(partial(bs.boolean_model, *fits.table()), grid)
