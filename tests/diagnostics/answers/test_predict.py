import warnings

import fits
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import reference

import bayesieve as bs
from bayesieve.diagnostics.answers.scores import score_predictions

PYTHON = {"mode": "FAST_COMPILE"}


def test_predictions_are_the_ratio_of_evidences_with_and_without_the_new_row():
    X, y = reference.small_problem(count=4)
    trace = bs.exact(bs.boolean_model(X, y, alpha=0.9, max_size=4), random_seed=0)
    prior = reference.subset_prior(4)
    for row in X[:4]:
        joint = [reference.boolean_score(np.vstack([X, row]), np.append(y, label)) for label in (0, 1)]
        evidence = [sum(np.exp(prior(s) + score(s)) for s in reference.subsets(4, 4)) for score in joint]
        # A probability has a standard deviation under 1/2 over the 4,000 independent draws.
        assert bs.predict(trace, row)[1][0] == pytest.approx(evidence[1] / sum(evidence), abs=2 / 4000**0.5)


@pytest.mark.parametrize("kind", ["boolean", "probit"])
def test_columns_are_matched_by_name_and_classes_keep_their_labels(kind):
    X, trace = fits.inputs(kind)[0], fits.fit(kind)
    predictions = bs.predict(trace, X)
    assert list(predictions) == ["normal", "tumour"]
    assert predictions.index.equals(X.index)
    np.testing.assert_allclose(predictions.sum(axis=1), 1)
    pd.testing.assert_frame_equal(bs.predict(trace, X.iloc[:, ::-1].assign(extra="text")), predictions)
    np.testing.assert_allclose(bs.predict(trace, X.iloc[3]), predictions.iloc[[3]])
    with pytest.raises(bs.InputError, match=f"lack columns.*{X.columns[1]}"):
        bs.predict(trace, X.drop(columns=X.columns[1]))


def test_a_time_series_is_predicted_one_step_ahead():
    data, _ = fits.time_series()
    predictions = bs.predict(fits.fit("series"), data)
    assert list(predictions) == ["u", "v", "w"]
    assert predictions["v"][data.u == 0].mean() < 0.5 < predictions["v"][data.u == 1].mean()


def test_covariates_are_paired_with_the_rows_by_index():
    X, y = fits.table()
    trace = bs.exact(bs.boolean_model(X, y, covariates=["b"]))
    apart = bs.predict(trace, X.drop(columns="b"), X[["b"]][::-1])
    pd.testing.assert_frame_equal(apart, bs.predict(trace, X))


@pytest.mark.parametrize("kind", ["boolean", "probit"])
def test_pymcs_posterior_predictive_agrees_also_after_set_data(kind):
    X, trace = fits.inputs(kind)[0], fits.fit(kind).sel(draw=slice(0, 149))
    new = (fits.table if kind == "boolean" else fits.measurements)(7, seed=5)[0]
    with fits.model(kind):
        for rows in (X, new):
            pm.set_data({"y_X": rows.to_numpy(float)})
            drawn = pm.sample_posterior_predictive(
                trace, predictions=True, random_seed=0, progressbar=False, compile_kwargs=PYTHON
            )
            outcomes = drawn["predictions"]["y"].values.reshape(-1, len(rows))
            assert reference.errors_off(outcomes, bs.predict(trace, rows)["tumour"].to_numpy()) < 4.5


def test_new_rows_are_scored_against_the_training_frequencies():
    (X, y), trace = fits.table(), fits.fit("boolean")
    table = score_predictions(trace, X, y[::-1])
    assert table.loc["baseline", "accuracy"] == pytest.approx(y.value_counts(normalize=True).max())
    assert table.loc["model", "accuracy"] == pytest.approx((bs.predict(trace, X).idxmax(axis=1) == y).mean())
    with pytest.raises(bs.InputError, match="not 'cyst'"):
        score_predictions(trace, X, y.replace("normal", "cyst"))


@pytest.mark.parametrize("build", [bs.boolean_model, bs.probit_model, bs.rule_sum_model])
def test_an_unseen_label_is_named_and_a_gap_is_not(build):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(["a", "b"], 40) for name in ("arm", "site")})
    trace = bs.sample(build(X, X.arm == "a", covariates="site"), precision=0.1, random_seed=0)
    with warnings.catch_warnings(action="error"):
        missing = bs.predict(trace, X[:1].assign(arm=None, site=None))
    with pytest.warns(bs.DataWarning) as caught:
        found = bs.predict(trace, X[:1].assign(arm="A", site="z"))
    assert [str(each.message).split(",")[0] for each in caught] == ["'arm' holds 'A'", "'site' holds 'z'"]
    np.testing.assert_allclose(found, missing)


def test_a_number_that_a_truth_table_has_no_level_for_is_named():
    X = pd.DataFrame({"dose": np.arange(40) % 2 * 2})
    with pytest.warns(bs.DataWarning, match="'dose' holds 1"):
        bs.predict(bs.exact(bs.boolean_model(X, X.dose > 0)), pd.DataFrame({"dose": [0, 1]}))


def test_a_prediction_far_beyond_all_outcomes_is_flagged():
    X = np.random.default_rng(0).normal(size=(60, 1))
    y = np.random.default_rng(1).poisson(np.exp(1 + X[:, 0]))
    trace = bs.sample(bs.regression_model(X, y), precision=0.1, random_seed=0)
    with pytest.warns(bs.DataWarning, match="1 of 2 predictions lie far outside"):
        bs.predict(trace, [[X.max()], [8.0]])
