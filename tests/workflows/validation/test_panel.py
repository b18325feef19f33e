import pickle
from functools import cache

import fits
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.sparse import csc_array
from scipy.stats import norm

import bayesieve as bs
from bayesieve.diagnostics.answers import projection
from bayesieve.diagnostics.fit import Fit
from bayesieve.workflows.validation import cross_validation, held_out
from bayesieve.workflows.validation.panel import _shortest


def fitted(X, y, build=bs.regression_model, **settings):
    return bs.sample(build(X, y, **settings), precision=0.1, random_seed=1)


@cache
def planted():
    """Three columns matter, on very different scales, and so do a covariate and an offset."""
    X, rng = fits.measurements(80, 10)[0], np.random.default_rng(1)
    offset, site = rng.normal(size=80), rng.choice(["north", "south"], 80)
    y = rng.normal(3 * X.g4 - 2 * X.g1 + 1.5 * X.g7 + 2 * (site == "south") + offset)
    X = X.assign(g1=1e6 + 1e3 * X.g1, site=site)
    trace = fitted(X, y, covariates=["site"], offset=offset)
    return X, y, offset, trace, bs.cross_validate(trace, folds=3, precision=0.1, random_seed=0)


@cache
def spread():
    """Each of 40 columns is a noisy reading of what drives the outcome."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=60)
    X = pd.DataFrame(rng.normal(hidden[:, None], 0.7, (60, 40))).add_prefix("g")
    return X, rng.normal(hidden, 0.7)


def test_the_search_is_forward_least_squares_on_the_fits_predictions(monkeypatch):
    X, _, offset, trace, _ = planted()
    monkeypatch.setattr(projection, "MOST_STATES", 1000)  # the draws that bs.predict takes
    target, chosen = bs.predict(trace, X, offset=0)["mean"], []

    def projected(names):
        terms = np.column_stack(
            [np.ones(80), X.site == "south", (X[names] - X[names].mean()) / X[names].std()]
        )
        return terms @ np.linalg.lstsq(terms, target)[0]

    def left(names):
        return ((target - projected(names)) ** 2).sum()

    for _ in range(4):
        chosen.append(min(X.columns.drop([*chosen, "site"]), key=lambda name: left([*chosen, name])))
    panel = bs.panel(trace, size=4, folds=0)
    assert panel.variables == chosen
    np.testing.assert_allclose(
        panel.curve["kept"][:5], [1 - left(chosen[:k]) / left([]) for k in range(5)], atol=1e-9
    )
    np.testing.assert_allclose(
        panel.predict(X[["site", *chosen[::-1]]], offset=offset)["mean"], projected(chosen) + offset
    )


def test_the_planted_columns_are_the_panel_with_folds_and_without(monkeypatch):
    *_, trace, validation = planted()
    monkeypatch.setattr(cross_validation, "forecast_folds", None)  # nothing is refitted
    panel = bs.panel(trace, folds=validation)
    assert panel.variables == bs.panel(trace, folds=0).variables == ["g4", "g1", "g7"]
    assert "A panel of 3 variables: 'g4', 'g1'" in repr(panel) and "whole fit" in repr(panel)
    np.testing.assert_allclose(panel.curve["excess"], panel.curve["log_loss"] - panel.whole["log_loss"])


def test_a_folds_list_and_scores_are_those_of_a_fit_without_it(monkeypatch):
    (X, y), refits, sample = spread(), [], held_out.sample
    trace = fitted(X, y)
    monkeypatch.setattr(held_out, "sample", lambda *a, **k: refits.append(sample(*a, **k)) or refits[-1])
    validation, errors = bs.cross_validate(trace, folds=2, precision=0.2, random_seed=0), np.zeros(60)
    for fold, refit in enumerate(refits):
        held = (validation.folds == fold).to_numpy()
        assert Fit(refit).family.X.rows == X.index[~held].tolist()
        errors[held] = bs.panel(refit, size=2, folds=0).predict(X[held])["mean"] - y[held]
    assert bs.panel(trace, folds=validation).curve["rmse"][2] == pytest.approx(np.mean(errors**2) ** 0.5)


@pytest.mark.parametrize(
    ("log_loss", "accuracy", "length", "words"),
    [
        ([1, 0.3, 0.04, 0, 0], [0.5, 0.1, 0.03, 0, 0], 2, "the whole fit's gain"),
        ([1, 0.3, 0.04, 0, 0], [0.5, 0.1, 0.1, 0, 0], 3, "the whole fit's gain"),
        ([1, 0.6, 0.55, 0.52, 0.5], [0.5, 0, 0, 0, 0], 3, "the best list's gain"),
        ([1, 0.6, 0.5, 0.6, 0.6], [0.5, 0.3, 0.3, 0, 0], 2, "the best log loss"),
        ([-0.1, 0, 0, 0, 0], [0, 0, 0, 0, 0], 0, "the whole fit's gain"),
    ],
)
def test_the_length_follows_the_held_out_curve(log_loss, accuracy, length, words):
    excess = pd.DataFrame({"accuracy": accuracy, "log_loss": log_loss})
    found, reason = _shortest(excess, 0 * excess + [0.04, 0.5])
    assert found == length and words in reason


def test_what_a_list_leaves_out_becomes_noise():
    """The divergence is least where the variance is the fit's own plus the mean square that is left."""
    X, _, offset, trace, _ = planted()
    panel, sigma = bs.panel(trace, size=1, folds=0), Fit(trace).all_fields()["parameters"][..., 1]
    left = bs.predict(trace, X, offset=offset)["mean"] - panel.predict(X, offset=offset)["mean"]
    expected = np.mean(left**2) + np.exp(2 * sigma).mean()
    # The variance of the predictor adds about 1%, and 4,000 plain draws would have an error of 1%.
    assert np.exp(2 * panel._submodel.parameters[0]) == pytest.approx(expected, rel=0.04)


def test_a_probit_without_one_of_its_variables_is_flatter():
    X, rng = fits.measurements(1500, 2)[0], np.random.default_rng(1)
    trace = fitted(X, rng.normal(2 * X.g0 + 1.5 * X.g1) > 0, bs.probit_model)
    first, second = bs.coefficients(trace).loc[["g0", "g1"], "mean"]
    chances = bs.panel(trace, size=1, folds=0).predict(pd.DataFrame({"g0": [0.0, 1.0]}))[True]
    # Summing over a normal g1 gives this slope. The rows' own g1 leave an error of about 4%.
    assert np.diff(norm.ppf(chances))[0] == pytest.approx(first / np.hypot(1, second), rel=0.12)


def test_each_of_several_classes_gets_its_marker():
    rng, classes = np.random.default_rng(0), np.arange(60) % 3
    X = rng.normal(size=(60, 6))
    X[:, [2, 4]] += 5 * (classes[:, None] == [0, 1])
    panel = bs.panel(fitted(X, classes, bs.probit_model), folds=0)
    assert set(panel.variables) == {2, 4}
    pd.testing.assert_frame_equal(panel.predict(X), panel.predict(X[:, panel.variables]))
    pd.testing.assert_frame_equal(panel.predict(X), pickle.loads(pickle.dumps(panel)).predict(csc_array(X)))
    assert (panel.predict(X).idxmax(axis=1) == classes).mean() > 0.95


def test_survival_is_predicted_at_times():
    X, y, more = fits.outcome("survival", 150)
    trace = fitted(X, y, **more)
    found, whole = (
        bs.panel(trace, size=4, folds=0).predict(X, times=[0, 1]),
        bs.predict(trace, X, times=[0, 1]),
    )
    assert (found - whole).abs().mean(axis=None) < 0.02


def test_what_the_groups_explain_is_not_projected():
    X, rng = fits.measurements(120, 6)[0], np.random.default_rng(1)
    ward = np.arange(120) % 6
    effects = np.array([-6.0, -3, -1, 1, 3, 6])[ward]
    X["g5"] += effects / 3  # it tells the wards apart, and no more
    trace = fitted(X, rng.normal(2 * X.g0 + effects), groups=ward)
    panel = bs.panel(trace, folds=2, precision=0.2, size=1, random_seed=0)
    assert bs.panel(trace, folds=0).variables == panel.variables == ["g0"]
    assert np.exp(panel._submodel.parameters[0]) > 0.9 * effects.std()


@pytest.mark.slow
def test_a_random_offset_is_left_out_and_added_back():
    X, y, _ = fits.outcome("normal", 60)
    ward = np.arange(60) % 2
    with pm.Model() as model:
        offset = pm.Normal("ward", [0.0, 10.0], 0.01)[ward]
        bs.Regression("y", X, bs.Subset("gamma", shape=4), offset=offset, observed=y + 10 * ward)
    trace = bs.sample(model, precision=0.2, random_seed=1)
    assert bs.panel(trace, model, folds=2, precision=0.2, random_seed=0).curve["rmse"][1] < 1.5


def test_forced_variables_come_first_and_those_ruled_out_never():
    X, y, _ = fits.outcome("normal")
    trace = fitted(X.assign(copy=X.g0), y, forced=["g2"], weights=[0, 1, 1, 1, 1])
    assert bs.panel(trace, folds=0).variables == ["g2", "copy"]
    assert "g0" not in bs.panel(trace, size=5, folds=0).variables
    with pytest.raises(bs.InputError, match="at least 1, the number of forced"):
        bs.panel(trace, size=0)
    assert bs.panel(fitted(X[["g0"]], y, forced=["g0"]), folds=0).variables == ["g0"]


def test_a_huge_table_is_searched_among_its_most_promising_columns(monkeypatch):
    monkeypatch.setattr(projection, "MOST_CELLS", 4 * 80)
    monkeypatch.setattr(projection, "BLOCK_CELLS", 3 * 80)
    assert bs.panel(planted()[3], folds=0).variables == ["g4", "g1", "g7"]


def test_noise_gives_an_empty_list():
    X, y = fits.measurements(50, 30)[0], np.random.default_rng(1).normal(size=50)
    regressor = bs.SparseRegressor(precision=0.1, random_state=1).fit(X, y)
    panel = bs.panel(regressor.trace_, folds=0)
    assert panel.variables == [] and not regressor.get_support().any()
    assert "An empty panel" in repr(panel)
    np.testing.assert_allclose(panel.predict(X)["mean"], regressor.predict(X).mean(), atol=0.02)


def test_a_spread_signal_gives_transform_and_the_report_a_list(tmp_path):
    X, y = spread()
    regressor = bs.SparseRegressor(threshold=0.999, precision=0.1, random_state=1).fit(X, y)
    trace, names = regressor.trace_, regressor.get_feature_names_out().tolist()
    assert (regressor.feature_importances_ > 0.999).sum() < len(names) < 20
    assert np.corrcoef(regressor.transform(X).mean(axis=1), X.mean(axis=1))[0, 1] > 0.9
    validation = bs.cross_validate(trace, folds=2, precision=0.2, random_seed=0)
    for folds in (validation, None):
        bs.write_report(trace, tmp_path / "report.html", validation=folds)
        section = (tmp_path / "report.html").read_text("utf-8").split('id="panel"')[1].split("</section>")[0]
        assert all(f">{name}<" in section for name in bs.panel(trace, folds=folds or 0).variables)
        assert ("<img" in section) == (folds is not None)


def test_the_report_has_no_panel_where_variables_stand_out(tmp_path):
    bs.write_report(planted()[3], tmp_path / "report.html")
    assert 'id="panel"' not in (tmp_path / "report.html").read_text("utf-8")


def test_bad_input_is_refused():
    X, y, _, trace, validation = planted()
    panel = bs.panel(trace, folds=0)
    for call, message in [
        (lambda: bs.panel(trace, size=1.5), "size must be"),
        (lambda: bs.panel(trace, folds=1), "folds must be"),
        (lambda: bs.panel(fitted(X[["g4"]], y), folds=validation), "another fit"),
        (lambda: panel.predict(X), "has an offset"),
        (lambda: panel.predict(X.drop(columns="g4"), offset=0), "lack columns.*'g4'"),
        (lambda: panel.predict(X, offset=0, times=[1]), "for a survival"),
    ]:
        with pytest.raises(bs.InputError, match=message):
            call()
