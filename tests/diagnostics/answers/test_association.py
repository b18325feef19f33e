import fits
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesieve as bs
from bayesieve.diagnostics.answers.association import UNCLEAR, Associations
from bayesieve.samplers.pymc.blocks import likelihood_of


def associations(model):
    return Associations(likelihood_of(model["y"]).family)


def test_a_direction_is_that_of_the_partial_correlation_where_a_t_test_passes():
    rng = np.random.default_rng(0)
    X, age = pd.DataFrame(rng.normal(size=(30, 60))), rng.normal(size=30)
    y = rng.normal(age + X[0] - X[1])
    found = associations(bs.regression_model(X, y, covariates=pd.DataFrame({"age": age}))).directions("y")
    left, left_y = (
        values - np.polyval(np.polyfit(age, values, 1), at) for values, at in ((X, age[:, None]), (y, age))
    )
    expected = stats.pearsonr(left, left_y[:, None]).statistic
    np.testing.assert_allclose(found["correlation"], expected, atol=1e-6)
    p = 2 * stats.t.sf(np.abs(expected) * np.sqrt(27 / (1 - expected**2)), 27)
    assert (found["direction"] == UNCLEAR).tolist() == (p > 0.05).tolist()
    assert found["direction"][:2].tolist() == ["rises with y", "falls with y"]


@pytest.mark.parametrize(
    ("family", "words"),
    [("ordinal", "rises towards 3"), ("count", "rises with y"), ("survival", "higher with earlier events")],
)
def test_each_outcome_has_its_own_words(family, words):
    X, y, more = fits.outcome(family)
    assert associations(bs.regression_model(X, y, **more)).directions("y")["direction"]["g0"] == words


def test_a_link_is_the_analysis_of_variance_either_way_round():
    rng, group = np.random.default_rng(0), np.arange(40) % 4
    X, y = rng.normal(size=(40, 2)), rng.normal(group / 3)
    expected = stats.f_oneway(*(y[group == each] for each in range(4))).pvalue
    assert associations(bs.regression_model(X, y)).link(np.eye(4)[group]).p == pytest.approx(expected)
    assert associations(bs.probit_model(X, group)).link(y[:, None]).p == pytest.approx(expected)
