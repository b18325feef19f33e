import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score, permutation_test_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesieve as bs

CLASSIFIERS = [bs.BooleanClassifier, bs.ProbitClassifier]
REGRESSIONS = [bs.ProbitClassifier, bs.SparseRegressor, bs.RuleSumClassifier, bs.RuleSumRegressor]


@pytest.fixture(scope="module")
def table():
    """Tumours are where `a` and `b` are both on. There is a text column, and there are gaps."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(90, 4)), columns=["n", "a", "TGF-β", "b"]).add(0.0)
    X.index = [f"s{row}" for row in X.index]
    y = (X.a * X.b).map({0: "normal", 1: "tumour"})
    X.iloc[:5, 0] = np.nan
    return X.assign(site=rng.choice(["north", "south"], len(X))), y


@pytest.fixture(scope="module", params=CLASSIFIERS)
def fitted(request, table):
    return request.param(random_state=0, precision=0.05).fit(*table)


@parametrize_with_checks([bs.BooleanClassifier()])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@parametrize_with_checks([each(precision=0.2) for each in REGRESSIONS], legacy=False)
def test_scikit_learns_interface_checks_pass_with_the_regressions(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks([bs.ProbitClassifier(), *(each(precision=0.1) for each in REGRESSIONS[1:])])
def test_scikit_learns_checks_all_pass_with_the_regressions(estimator, check):
    check(estimator)


def test_predictions_are_in_the_users_labels(fitted, table):
    X, y = table
    assert fitted.classes_.tolist() == ["normal", "tumour"]
    assert fitted.predict(X).tolist() == y.tolist()


def test_the_trace_gives_the_same_answers(fitted, table):
    X, _ = table
    assert bs.check(fitted.trace_)
    assert fitted.feature_importances_.tolist() == bs.inclusion(fitted.trace_).probability[X.columns].tolist()
    np.testing.assert_array_equal(fitted.predict_proba(X), bs.predict(fitted.trace_, X))


def test_the_planted_columns_are_selected_by_name(fitted, table):
    X, _ = table
    assert fitted.get_feature_names_out().tolist() == ["a", "b"]
    np.testing.assert_array_equal(fitted.transform(X[X.columns[::-1]]), X[["a", "b"]])
    assert fitted.transform(X).dtype == float
    assert clone(fitted).set_output(transform="pandas").fit_transform(*table).equals(X[["a", "b"]])


def test_new_columns_are_matched_by_name(fitted, table):
    X, _ = table
    shuffled = X[X.columns[::-1]].assign(extra=1)
    np.testing.assert_array_equal(fitted.predict_proba(shuffled), fitted.predict_proba(X))
    with pytest.raises(bs.InputError, match=r"lack columns.*'b'"):
        fitted.predict(X.drop(columns="b"))


def test_a_pickled_classifier_predicts_alike(fitted, table):
    X, _ = table
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(X), fitted.predict_proba(X)
    )


def test_labels_are_paired_by_position_and_threads_change_nothing(fitted, table):
    X, y = table
    again = clone(fitted).set_params(n_jobs=1).fit(X, y.set_axis(y.index[::-1]))
    np.testing.assert_array_equal(again.feature_importances_, fitted.feature_importances_)


def test_a_pipeline_that_renumbers_the_rows_keeps_their_labels(table):
    X, y = table[0][["a", "b"]].to_numpy(), table[1].set_axis(np.random.default_rng(0).permutation(90))
    pipeline = make_pipeline(StandardScaler(), bs.BooleanClassifier(random_state=0))
    assert pipeline.set_output(transform="pandas").fit(X, y).score(X, y) == 1


def test_permuted_labels_are_really_permuted(table):
    classifier = bs.BooleanClassifier(random_state=0)
    score, permuted, _ = permutation_test_score(classifier, *table, cv=2, n_permutations=2)
    assert score == 1 > permuted.max()


def test_it_selects_inside_a_cross_validated_pipeline(fitted, table):
    pipeline = make_pipeline(clone(fitted), DecisionTreeClassifier())
    assert cross_val_score(pipeline, *table, cv=3, error_score="raise").tolist() == [1, 1, 1]


def test_a_grid_search_finds_that_the_rule_needs_two_inputs(table):
    search = GridSearchCV(
        bs.BooleanClassifier(random_state=0), {"max_size": [1, 2]}, scoring="neg_log_loss", cv=3
    )
    assert search.fit(*table).best_params_ == {"max_size": 2}


def test_one_of_several_copies_is_kept(table):
    X, y = table
    classifier = bs.BooleanClassifier(random_state=0).fit(X.assign(a2=X.a, na=1 - X.a), y)
    kept = set(classifier.get_feature_names_out())
    assert classifier.feature_importances_[[1, -2, -1]].max() < 0.5
    assert len(kept) == 2
    assert kept - {"a", "a2", "na"} == {"b"}


def test_noise_selects_nothing():
    X = np.random.default_rng(0).integers(2, size=(100, 13))
    assert not bs.BooleanClassifier(random_state=0).fit(X[:, 1:], X[:, 0]).get_support().any()


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize("named", [True, False])
def test_covariates_are_always_kept(classifier, named, table):
    X, y = table[0].drop(columns="site"), table[1]
    X, covariates = (X, ["TGF-β"]) if named else (X.to_numpy(), [2])
    fitted = classifier(covariates=covariates, random_state=0, precision=0.05).fit(X, y)
    assert fitted.get_support(indices=True).tolist() == [1, 2, 3]
    assert fitted.score(X, y) == 1


@pytest.mark.parametrize("dtype", [float, object, "Int64", "boolean", "category"])
def test_rows_without_a_label_are_left_out_aloud(dtype, table):
    X, y = table
    labels = (y == "tumour").astype(int).astype(dtype).mask(np.arange(len(y)) < 3)
    with pytest.warns(bs.DataWarning, match="3 of 90"):
        classifier = bs.BooleanClassifier(random_state=0).fit(X, labels)
    assert classifier.classes_.tolist() == [0, 1]
    assert classifier.score(X, y == "tumour") == 1


def test_a_threshold_that_is_no_probability_is_refused(table):
    with pytest.raises(bs.InputError, match="threshold"):
        bs.BooleanClassifier(threshold=50).fit(*table)


@pytest.fixture(scope="module")
def graded():
    """The grades' order is not that of the alphabet."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 4))
    hidden = rng.normal(3 * X[:, 1])
    return X, hidden, pd.Series(pd.cut(hidden, [-np.inf, -1.5, 1.5, np.inf], labels=["low", "mid", "high"]))


def test_ordered_labels_are_fitted_as_ordered_and_come_out_sorted(graded):
    X, _, grades = graded
    classifier = bs.ProbitClassifier(random_state=0, precision=0.1).fit(X, grades)
    in_order = bs.predict(classifier.trace_, X)
    assert list(in_order) == ["low", "mid", "high"]
    assert classifier.classes_.tolist() == ["high", "low", "mid"]
    np.testing.assert_array_equal(classifier.predict_proba(X), in_order[classifier.classes_])
    assert log_loss(grades, classifier.predict_proba(X)) < 0.6 < classifier.score(X, grades)


@pytest.mark.parametrize("family", ["normal", "count", "ordinal"])
def test_the_regressor_reads_the_family_and_scores_by_r_squared(graded, family):
    X, hidden, grades = graded
    counts = np.random.default_rng(0).poisson(np.exp(1 + X[:, 1]))
    y = {"normal": hidden, "count": counts, "ordinal": grades}[family]
    regressor = bs.SparseRegressor(random_state=0, precision=0.1).fit(X, y)
    assert (regressor.family_, regressor.get_support(indices=True).tolist()) == (family, [1])
    expected = r2_score(grades.cat.codes if y is grades else y, regressor.predict(X))
    assert regressor.score(X, y) == pytest.approx(expected) and expected > 0.6


def test_survival_is_given_in_either_way_and_scored_by_concordance(graded):
    X, rng = graded[0], np.random.default_rng(1)
    time, event = rng.exponential(np.exp(-2 * X[:, 1])), rng.random(len(X)) < 0.8
    structured = np.array(list(zip(event, time, strict=True)), [("died", bool), ("days", float)])
    regressor = bs.SparseRegressor(random_state=0, precision=0.1)
    risk = regressor.fit(X, structured).predict(X)
    np.testing.assert_allclose(clone(regressor).fit(X, time, event=event).predict(X), risk)
    comparable = event[:, None] & (time[:, None] < time)
    assert regressor.score(X, structured) == pytest.approx((risk[:, None] > risk)[comparable].mean())
    assert cross_val_score(regressor, X, structured, cv=2, error_score="raise").min() > 0.7
    with pytest.raises(bs.InputError, match="event"):
        regressor.score(X, time)


def test_a_sum_of_rules_classifies_numbered_labels_and_selects(table):
    X, _ = table
    y = (2 * X.a * X.b + X.a * (1 - X.b)).astype(int)
    classifier = bs.RuleSumClassifier(random_state=0, precision=0.1).fit(X, y)
    assert classifier.predict(X).tolist() == y.tolist()
    np.testing.assert_array_equal(classifier.transform(X), X[["a", "b"]])


@pytest.mark.parametrize("related", ["groups", "kinship"])
@pytest.mark.parametrize("kind", [bs.SparseRegressor, bs.RuleSumRegressor])
def test_a_regressor_learns_from_related_rows(kind, related):
    rng, litter = np.random.default_rng(0), np.arange(120) % 10
    X = rng.integers(2, size=(120, 4))
    y, same = rng.normal(3 * X[:, 1] + rng.normal(0, 4, 10)[litter]), 1.0 * (litter[:, None] == litter)
    old, new = (
        (pd.Series(litter)[40:], pd.Series(litter)[:40])
        if related == "groups"
        else (same[40:, 40:], same[:40, 40:])
    )
    regressor = kind(random_state=0, precision=0.1).fit(X[40:], y[40:], **{related: old})
    assert regressor.get_support(indices=True).tolist() == [1]
    assert (
        r2_score(y[:40], regressor.predict(X[:40], **{related: new})) > 0.8 > regressor.score(X[:40], y[:40])
    )


def test_the_boolean_classifier_takes_a_column_as_its_groups(table):
    X, y = table
    classifier = bs.BooleanClassifier(random_state=0, precision=0.1).fit(X, y, groups="site")
    assert bs.rules(classifier.trace_, by="term").term[0] == "a & b"
    assert classifier.predict(X).tolist() == y.tolist()
    assert classifier.get_feature_names_out().tolist() == ["a", "b", "site"]


@pytest.mark.parametrize("estimator", [bs.SparseRegressor, bs.ProbitClassifier])
def test_an_offset_is_paired_by_position_and_reaches_predictions_and_scores(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 3)), np.arange(120)[::-1], list("abc"))
    offset = pd.Series(2 * X["a"].to_numpy())
    y = rng.normal(offset + X["b"].to_numpy())
    y = y if estimator is bs.SparseRegressor else y > 0
    fitted = estimator(random_state=0, precision=0.05).fit(X, y, offset=offset)
    assert fitted.get_feature_names_out().tolist() == ["b"]
    assert fitted.score(X, y, offset=offset) > 0.75 > fitted.score(X, y, offset=0)
    with pytest.raises(bs.InputError, match="give `offset`"):
        fitted.predict(X)
    with config_context(enable_metadata_routing=True):
        routed = fitted.set_fit_request(offset=True).set_score_request(offset=True)
        assert cross_val_score(routed, X, y, params={"offset": offset}, cv=2).mean() > 0.75
