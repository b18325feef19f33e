import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import CensoredData, binomtest, ecdf, ttest_1samp

from bayesieve.models.outcomes import misfit, views

SPELLS = st.lists(st.tuples(st.integers(0, 3), st.integers(1, 4), st.booleans()), min_size=1, max_size=15)


def spells(rows):
    entry, length, event = np.array(rows, float).T
    return entry, entry + length, event


@given(SPELLS)
def test_kaplan_meier_is_the_product_over_the_risk_sets(rows):
    entry, time, event = spells(rows)
    times, alive = views.kaplan_meier(entry, time, event)
    steps = [1 - event[time == at].sum() / ((entry < at) & (at <= time)).sum() for at in times]
    np.testing.assert_allclose(alive, np.cumprod(steps))


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=1, max_size=15))
def test_kaplan_meier_is_scipys_also_with_times_of_zero(rows):
    time, event = np.array(rows, float).T
    times, alive = views.kaplan_meier(0 * time, time, event)
    np.testing.assert_allclose(alive, ecdf(CensoredData.right_censored(time, event == 0)).sf.evaluate(times))


@given(SPELLS)
def test_the_trend_is_that_of_the_schoenfeld_residuals(rows):
    entry, time, event = spells([*rows, (0, 1, True), (0, 2, True), (0, 9, True)])
    risk, ends = np.random.default_rng(0).lognormal(size=len(time)), time[event > 0]
    means = [np.average(np.log(risk), weights=risk * (entry < at) * (at <= time)) for at in ends]
    expected = np.corrcoef(np.log(risk[event > 0]) - means, (ends < ends[:, None]).sum(axis=1))[0, 1]
    assert [*misfit.of_times(entry, time, event, risk).values()] == pytest.approx([abs(expected)])


def test_unseen_censoring_times_are_drawn_like_the_seen_ones():
    rng = np.random.default_rng(0)
    lived, followed = rng.exponential(2, 20_000), rng.random(20_000)
    time, event = np.minimum(lived, followed), 1.0 * (lived < followed)
    drawn = misfit.censoring_times(0 * time, time, event, rng)
    assert (drawn >= time).all() and (drawn == time)[event == 0].all()
    assert drawn[event > 0].mean() == pytest.approx(followed[event > 0].mean(), abs=0.02)


def test_intervals_are_wilsons_for_shares_and_students_for_means():
    (layer,) = views.reliability(np.full(20, 0.3), np.arange(20) < 7, "y").layers
    np.testing.assert_allclose(np.ravel(layer.ends), binomtest(7, 20).proportion_ci(method="wilson"), 1e-4)
    values = np.array([1.0, 4, 2, 8])
    _, means = views.strips(views.Measured("x", np.zeros(4, int), ["a"]), views.Measured("y", values)).layers
    np.testing.assert_allclose(np.ravel(means.ends), ttest_1samp(values, 0).confidence_interval())
