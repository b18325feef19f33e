import fits
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.diagnostics.answers.scores import score_predictions
from bayesieve.diagnostics.fit import Fit
from bayesieve.workflows.fitting.traces import as_trace
from bayesieve.workflows.validation import held_out
from bayesieve.workflows.validation.refit import Refit


def believing(X, y):
    """A model with a hyperprior, a Potential and a random parameter of the likelihood."""
    with pm.Model(coords={"predictor": X.columns}) as model:
        gamma = bs.Subset("gamma", pm.Exponential("size", 0.5), max_size=3, dims="predictor")
        pm.Potential("pair", 2.0 * bs.pick(gamma, list(X.columns[:2])).prod())
        if X.dtypes.iloc[0].kind == "f":
            bs.MultinomialProbit("y", X, gamma, c=10 * pm.Exponential("scale", 1), observed=y)
        else:
            bs.NoisyBoolean("y", X, gamma, alpha=pm.Exponential("scale", 1), observed=y)
    return model


def stand_in(model):
    """A trace with the model's record and no real draws, which is all that building a refit reads."""
    return as_trace(model, {"gamma": np.zeros((1, 1, len(model.coords["predictor"])), np.int8)}, {})


def test_a_fold_is_predicted_as_a_fit_of_the_other_rows_predicts_it_with_cuts_of_its_own():
    X, y = fits.measurements(40)
    result = bs.cross_validate(bs.exact(bs.boolean_model(X, y, max_size=3)), folds=2, random_seed=0)
    held = result.folds == 0
    by_hand = bs.exact(bs.boolean_model(X[~held], y[~held], max_size=3), random_seed=0)
    np.testing.assert_allclose(result.predictions[held], bs.predict(by_hand, X[held]), atol=2 / 2000**0.5)
    assert result.scores.loc["model", "accuracy"] == (result.predictions.idxmax(axis=1) == y).mean()
    refit = Refit(bs.exact(bs.boolean_model(X, y)), None, None).on(np.flatnonzero(~held))
    np.testing.assert_array_equal(
        Fit(bs.exact(refit)).family.levels.points, Fit(by_hand).family.levels.points
    )


def test_preselection_among_noise_is_redone_in_each_fold():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 2000)), np.arange(40) % 2
    trace = bs.sample(bs.probit_model(X, y, preselect=5), precision=0.05, random_seed=0)
    flattered = score_predictions(trace, X, y)
    assert flattered.loc["model", "log_loss"] < flattered.loc["baseline", "log_loss"]
    scores = bs.cross_validate(trace, folds=3, precision=0.1, random_seed=0).scores
    assert scores.loc["model", "log_loss"] > scores.loc["baseline", "log_loss"]


def test_groups_are_paired_by_index_and_stay_together():
    X, _ = fits.table()
    patients = pd.Series(np.arange(40) // 4, X.index)
    result = bs.cross_validate(
        fits.fit("boolean"), groups=patients.sample(frac=1, random_state=0), random_seed=0
    )
    assert (result.folds.groupby(patients).nunique() == 1).all()
    by_series = bs.cross_validate(fits.fit("series"), groups="series", random_seed=0)
    assert by_series.folds.groupby(by_series.folds.index // 10).unique().explode().sort_values().tolist() == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groups": [1, 2]}, "40 rows"),
        ({"groups": [1] * 40}, "one group"),
        ({"groups": [1, None] * 20}, "row 's1' is missing"),
        ({"groups": pd.Series(range(40))}, "no row 's0'"),
        ({"groups": "batch"}, "no covariate"),
        ({"folds": 1}, "at least 2"),
        ({"model": pm.Model()}, "not the model"),
    ],
)
def test_bad_arguments_are_explained(options, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.cross_validate(fits.fit("boolean"), **options)


@given(st.lists(st.integers(0, 2), min_size=5), st.integers(2, 5))
def test_folds_differ_by_at_most_one_row_in_all_and_in_each_class(classes, count):
    folds = held_out.deal(np.arange(len(classes)), np.array(classes), count, np.random.default_rng(0))
    for rows in (slice(None), *(np.equal(classes, label) for label in range(3))):
        assert np.ptp(np.bincount(folds[rows], minlength=count)) <= 1


@pytest.mark.parametrize("kind", ["boolean", "probit"])
def test_a_refit_keeps_potentials_hyperpriors_and_random_parameters(kind):
    X, y = fits.inputs(kind)
    model, by_hand = believing(X, y), believing(X[:20], y[:20])
    with pytest.raises(bs.InputError, match="model="):
        Refit(stand_in(model), None, None)
    refit = Refit(stand_in(model), model, None).on(np.arange(20))
    point = {
        "gamma": np.int8([1, 1, 0, 1, 0][: X.shape[1]]),
        "size_log__": np.array(0.3),
        "scale_log__": np.array(-0.4),
    }
    if kind == "probit":
        point["y_parameters"] = by_hand.initial_point()["y_parameters"] + 0.1
    logps = [each.compile_logp(mode="FAST_COMPILE")(point) for each in (refit, by_hand)]
    assert np.isfinite(logps[0])
    assert logps[0] == pytest.approx(logps[1])
    assert "y_row" not in model.coords or len(model.coords["y_row"]) == len(X)


def test_a_potential_is_never_dropped_from_a_refit():
    X, y = fits.table()
    with pm.Model(coords={"predictor": X.columns}) as model:
        gamma = bs.Subset("gamma", dims="predictor")
        pm.Potential("never", pm.math.switch(gamma.sum() > 0, -np.inf, 0))
        bs.NoisyBoolean("y", X, gamma, observed=y)
    trace = bs.sample(model, random_seed=0)
    with pytest.raises(bs.InputError, match="model="):
        bs.cross_validate(trace)
    result = bs.cross_validate(trace, model, folds=2, random_seed=0)
    assert (result.predictions.groupby(result.folds).std() < 1e-12).all(axis=None)


def test_the_model_of_other_data_or_another_prior_is_refused():
    X, y = fits.table()
    for other in (bs.boolean_model(X, X.c), bs.boolean_model(X, y, expected_size=1)):
        with pytest.raises(bs.InputError, match="not the model of this trace"):
            bs.cross_validate(fits.fit("boolean"), other)


@pytest.mark.parametrize("build", ["boolean_model", "probit_model"])
def test_a_class_or_a_column_that_one_row_holds_is_held_out_too(build):
    X, y = fits.table()
    X, y = X.assign(rare=np.arange(40) == 3), y.mask(y.index == "s0", "cyst")
    trace = bs.sample(getattr(bs, build)(X, y), precision=0.1, random_seed=0)
    result = bs.cross_validate(trace, folds=2, precision=0.1, random_seed=0)
    assert np.isfinite(result.scores).all(axis=None)
    assert result.predictions.loc["s0"].idxmax() != "cyst"


def test_ctrl_c_in_one_fold_stops_them_all(monkeypatch):
    def interrupted(model, **options):
        trace = bs.sample(model, **options)
        trace["posterior"].attrs["interrupted"] = 1
        return trace

    monkeypatch.setattr(held_out, "sample", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bs.cross_validate(fits.fit("boolean"))


@pytest.mark.slow
def test_processes_give_the_same_result_as_one_and_take_any_model():
    X, y = fits.table()
    for model in (fits.model("boolean"), believing(X, y)):
        trace = bs.sample(model, precision=0.1, random_seed=0)
        one, two = (
            bs.cross_validate(trace, model, folds=2, precision=0.1, random_seed=0, n_jobs=n) for n in (1, 2)
        )
        pd.testing.assert_frame_equal(one.predictions, two.predictions)


@pytest.mark.parametrize(
    ("build", "role"),
    [
        (bs.regression_model, "groups"),
        (bs.regression_model, "kinship"),
        (bs.regression_model, "covariates"),
        (bs.rule_sum_model, "groups"),
        (bs.probit_model, "covariates"),
        (bs.boolean_model, "covariates"),
    ],
)
def test_noise_gets_no_credit_for_what_the_model_adjusts_for(build, role):
    rng, ward = np.random.default_rng(0), np.arange(80) % 4
    X, y = rng.integers(2, size=(80, 3)), rng.normal(4 * ward)
    given = {"groups": ward, "kinship": np.equal.outer(ward, ward) * 1.0, "covariates": ward[:, None] // 2}
    y = y > 6 if build in (bs.probit_model, bs.boolean_model) else y
    trace = bs.sample(build(X, y, **{role: given[role]}), precision=0.1, random_seed=0)
    found = bs.cross_validate(trace, folds=2, precision=0.1, random_seed=0)
    loss = found.scores["log_loss"]
    blind = bs.cross_validate(bs.sample(build(X, y), precision=0.1, random_seed=0), folds=2, precision=0.1)
    assert abs(loss["gain"]) < 0.1 < 0.4 < blind.scores.loc["baseline", "log_loss"] - loss["baseline"]
    assert f"The baseline predicts from the outcomes and the {role} alone." in str(found)


def test_a_variable_keeps_its_gain_beside_groups_and_a_forced_one_is_named():
    rng, ward = np.random.default_rng(0), np.arange(80) % 4
    X, offset = rng.normal(size=(80, 2)), rng.normal(0, 9, 80)
    model = bs.regression_model(
        X, rng.normal(4 * ward + 3 * X[:, 0] + offset), groups=ward, forced=[0], offset=offset
    )
    found = bs.cross_validate(
        bs.sample(model, precision=0.1, random_seed=0), folds=2, precision=0.1, random_seed=0
    )
    assert found.scores.loc[["model", "baseline"], "rmse"].tolist() == pytest.approx([1, 10**0.5], rel=0.25)
    assert "The gain includes that from the forced variables." in str(found)
