import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import check_estimator

from bayesieve.data.cuts import CUTS
from bayesieve.data.discretize import MISSING, fit_levels
from bayesieve.data.errors import InputError
from bayesieve.data.transformer import Discretizer

nan = np.nan
tables = arrays(
    float, (12, 3), elements=st.integers(-40, 40).map(lambda n: n / 4) | st.just(nan), fill=st.nothing()
)


def threshold(column, cut):
    return fit_levels(column[:, None], cut).points[0, 0]


@pytest.mark.parametrize("cut", CUTS)
@given(values=tables)
def test_levels_rise_with_the_values_and_only_gaps_are_missing(cut, values):
    levels = fit_levels(values, cut)
    codes = levels.encode(values)
    np.testing.assert_array_equal(codes == MISSING, np.isnan(values))
    for column, code, count in zip(values.T, codes.T, levels.counts, strict=True):
        rising = code[np.argsort(column)][: (~np.isnan(column)).sum()].astype(int)
        assert (np.diff(rising) >= 0).all()
        assert len(rising) == 0 or (rising[0], rising[-1]) == (0, count - 1)


@pytest.mark.parametrize("cut", CUTS)
def test_a_cut_follows_a_change_of_units_and_ignores_gaps(cut):
    column = np.random.default_rng(0).lognormal(size=60)
    moved = threshold(np.r_[nan, 1e4 * column - 7, nan], cut)
    assert moved == pytest.approx(1e4 * threshold(column, cut) - 7)


def test_two_means_finds_the_best_of_all_splits():
    column = np.sort(np.random.default_rng(1).gamma(2, size=40))
    best = min(range(1, 40), key=lambda k: column[:k].var() * k + column[k:].var() * (40 - k))
    assert threshold(column, "two-means") == pytest.approx((column[:best].mean() + column[best:].mean()) / 2)


def test_the_mixture_cut_is_where_scikit_learns_components_meet():
    column = np.random.default_rng(2).normal(size=400) + 4 * (np.arange(400) < 80)
    mixture = GaussianMixture(2, covariance_type="tied", tol=1e-10, random_state=0).fit(column[:, None])
    assert mixture.predict_proba([[threshold(column, "mixture")]])[0, 0] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("n", [40, 1000])
def test_an_outlier_or_unlogged_values_do_not_drag_the_default(n):
    on = np.arange(n) % 5 < 2
    logged = np.random.default_rng(3).normal(size=n) + 7 * on
    values = np.c_[logged, np.where(np.arange(n) == 0, 1e6, logged), 2**logged]
    agreement = {cut: (fit_levels(values, cut).encode(values) == on[:, None]).mean(0) for cut in CUTS}
    assert (agreement["default"] > 0.97).all()
    assert (agreement["two-means"][1:] < 0.9).all()


def test_discrete_columns_keep_their_values_and_unseen_ones_are_missing():
    levels = fit_levels(np.array([[-1, 0.1], [2, 0.1], [0, nan]]))
    assert (levels.counts.tolist(), levels.continuous.any()) == ([3, 1], False)
    assert levels.encode(np.array([[2, 0.1], [1, 0.2]])).tolist() == [[2, 0], [MISSING, MISSING]]
    assert [levels.label(0, level) for level in range(3)] == [-1, 0, 2]


def test_rounding_noise_is_one_level():
    values = (0.3 + np.arange(7) * 5.6e-17)[:, None]
    assert not fit_levels(values).encode(values).any()


def test_given_cuts_and_categories_are_respected():
    values = np.c_[np.arange(8), np.arange(8), np.arange(8) % 3]
    assert fit_levels(values, 3, np.array([False, True, False])).counts.tolist() == [2, 8, 3]
    levels = fit_levels(values, [[5, 2], [nan, nan], [0, nan]])
    assert levels.counts.tolist() == [3, 2, 2]
    assert [levels.label(0, level) for level in range(3)] == ["<= 2", "(2, 5]", "> 5"]
    with pytest.raises(InputError, match="Did you mean 'median'"):
        fit_levels(values, "medain")
    with pytest.raises(InputError, match="each of the 3"):
        fit_levels(values, [1, 2])


def test_the_discretizer_cuts_new_rows_as_it_cut_the_training_rows():
    train = pd.DataFrame({"g": np.arange(8.0), "t": list("uv") * 4})
    new = pd.DataFrame({"t": ["v", "w"], "g": [100, 2.5]})
    cutter = Discretizer({"g": 2}).set_output(transform="pandas").fit(train)
    np.testing.assert_array_equal(cutter.transform(new)[["g", "t"]], [[1, 1], [1, nan]])
    assert [cuts.tolist() for cuts in cutter.thresholds_] == [[2], []]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_discretizer_passes_the_estimator_checks():
    check_estimator(Discretizer())
