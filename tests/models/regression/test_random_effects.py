"""What users ask of a fit with a background, groups or kinship, against Gaussian closed forms."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.sparse import csc_array

import bayesieve as bs
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.regression import axes

ROWS, NEW, COLUMNS = 24, 3, 60
_rng = np.random.default_rng(0)
ALL = pd.DataFrame(
    _rng.normal(size=(ROWS + NEW, COLUMNS)), [f"s{row}" for row in range(ROWS + NEW)]
).add_prefix("g")
LABELS = pd.Series([*np.arange(ROWS) % 4, 0, 1, 9], ALL.index, name="cage")
KINSHIP = pd.DataFrame(
    0.6 ** np.abs(np.subtract.outer(*[_rng.permutation(ROWS + NEW)] * 2)), ALL.index, ALL.index
)
X, Y = ALL[:ROWS], pd.Series(_rng.normal(ALL[:ROWS].sum(axis=1) / 4 + LABELS[:ROWS]), ALL.index[:ROWS])
STANDARD = ((ALL - X.mean()) / X.std(ddof=0)).to_numpy()
KERNELS = {
    "background": STANDARD @ STANDARD.T / COLUMNS,
    "groups": np.equal.outer(*[LABELS.to_numpy()] * 2) * 1.0,
    "kinship": KINSHIP.to_numpy(),
}
GIVEN = {"background": {}, "groups": {"groups": LABELS[:ROWS]}, "kinship": {"kinship": KINSHIP}}
ASKED = {"background": {}, "groups": {"groups": LABELS[ROWS:]}, "kinship": {"kinship": KINSHIP}}
LOGS = np.linspace(-5, 5, 101)


@cache
def fit(part):
    model = bs.regression_model(X, Y, max_size=0, background=part == "background", **GIVEN[part])
    return bs.sample(model, draws=1000, random_seed=1)


def gaussian(part, known, asked):
    """For each spread, the log evidence of the known rows, and the t distribution of the others."""
    spreads, chances = np.exp(LOGS), special.softmax(-(LOGS**2) / 2)
    if part == "background":
        spreads, chances = np.append(spreads, 0), np.append(chances, 1) / 2
    covariance = np.eye(ROWS + NEW) + spreads[:, None, None] ** 2 * KERNELS[part] + 1e6
    own, cross, y = covariance[:, known][:, :, known], covariance[:, asked][:, :, known], Y.to_numpy()[known]
    squares, weights = np.linalg.inv(own) @ y @ y, cross @ np.linalg.inv(own)
    evidence = np.log(chances) - np.linalg.slogdet(own)[1] / 2 - (len(y) - 1) / 2 * np.log(squares)
    variances = covariance[:, asked, asked] - (weights * cross).sum(axis=2)
    return evidence, stats.t(len(y) - 1, weights @ y, np.sqrt(variances * squares[:, None] / (len(y) - 1)))


@pytest.mark.parametrize("part", KERNELS)
def test_new_rows_are_predicted_as_by_the_closed_form(part):
    evidence, each = gaussian(part, np.arange(ROWS), np.arange(ROWS, ROWS + NEW))
    found, weights = bs.predict(fit(part), ALL[ROWS:], **ASKED[part]), special.softmax(evidence)
    np.testing.assert_allclose(found["mean"], weights @ each.mean(), atol=0.1 * Y.std())
    for end, share in (("low", 0.05), ("high", 0.95)):
        np.testing.assert_allclose(weights @ each.cdf(found[end].to_numpy()), share, atol=0.02)


@pytest.mark.parametrize("part", ["background", "kinship"])
def test_leave_one_out_sums_a_rows_own_effect_out(part):
    terms, expected = bs.log_likelihood(fit(part))["log_likelihood"]["y"].values.reshape(-1, ROWS), []
    for row in range(ROWS):
        evidence, each = gaussian(part, np.delete(np.arange(ROWS), row), [row])
        expected.append(np.log(special.softmax(evidence) @ each.pdf(Y.iloc[row])[:, 0]))
    np.testing.assert_allclose(-np.log(np.exp(-terms).mean(axis=0)), expected, atol=0.15)


def test_the_bayes_factor_of_the_background_matches_the_closed_form():
    evidence, found = gaussian("background", np.arange(ROWS), [0])[0], bs.bayes_factor(fit("background"))
    assert found.log == pytest.approx(special.logsumexp(evidence[:-1]) - evidence[-1], abs=4 * found.mcse)
    assert found.mcse < 0.1 and not found.bound


@pytest.mark.parametrize(
    ("effects", "kind"),
    [
        (np.zeros(100), "nothing"),
        (np.eye(100)[0], "a few variables"),
        (np.resize([0.15, -0.15], 100), "many small effects"),
    ],
)
def test_the_fit_tells_a_few_variables_from_many_small_effects(effects, kind):
    rng = np.random.default_rng(1)
    table = rng.normal(size=(150, 100))
    trace = bs.sample(bs.regression_model(table, rng.normal(table @ effects)), precision=0.04, random_seed=1)
    factor, shares = bs.bayes_factor(trace), bs.effects(trace)["posterior"]["share"].mean(("chain", "draw"))
    assert factor.kind == kind and (kind == "nothing") != factor.verdict.startswith("very strong")
    assert (
        kind == "nothing" or shares.sel(part="selected" if kind == "a few variables" else "background") > 0.8
    )


def test_a_large_factor_beside_groups_is_bounded_and_says_so():
    trace = bs.sample(bs.regression_model(X.iloc[:, :3], Y + 30 * X.g0, groups=LABELS[:ROWS]), random_seed=1)
    factor = bs.bayes_factor(trace)
    assert factor.bound == 1 and "over" in repr(factor) and factor.verdict.startswith("very strong")


@pytest.mark.parametrize(
    "build", [bs.regression_model, lambda X, y, **more: bs.probit_model(X, y > 0, **more)]
)
def test_markers_that_only_tell_families_apart_are_not_selected(build):
    rng, family = np.random.default_rng(0), np.arange(300) % 12
    markers = (rng.random((300, 150)) < rng.beta(0.3, 0.3, (12, 150))[family]).astype(int)
    y = rng.normal(rng.normal(size=12)[family])
    tops = [
        bs.inclusion(bs.sample(build(markers, y, **more), precision=0.05, random_seed=1))["probability"]
        for more in ({"background": False}, {"background": False, "groups": family})
    ]
    assert tops[0].sum() > 3 and tops[1].max() < 0.5


@pytest.mark.slow
def test_a_saved_fit_predicts_alike_and_refits_keep_the_relations(tmp_path):
    model = bs.regression_model(X.assign(cage=LABELS), Y, groups="cage", kinship=KINSHIP)
    bs.save(trace := bs.sample(model, precision=0.1, random_seed=1), tmp_path / "fit.nc")
    loaded, new = bs.load(tmp_path / "fit.nc"), ALL[ROWS:].assign(cage=LABELS)
    pd.testing.assert_frame_equal(*(bs.predict(each, new, kinship=KINSHIP) for each in (trace, loaded)))
    assert "cage" not in Fit(loaded).names and not bs.predict(trace, new).equals(
        bs.predict(trace, ALL[ROWS:])
    )
    assert np.isfinite(bs.cross_validate(loaded, folds=2, precision=0.2, random_seed=0).scores).all(axis=None)


@pytest.mark.parametrize(
    "form",
    [
        lambda own: "cage",
        lambda own: ["cage"],
        lambda own: own.to_numpy(),
        lambda own: {"pen": own},
        lambda own: [own[::-1]],
    ],
)
def test_a_column_that_holds_the_groups_is_no_candidate_and_is_read_from_new_rows(form):
    table = ALL.iloc[:, :3].assign(cage=LABELS)
    trace = bs.sample(
        bs.regression_model(table[:ROWS], Y, groups=form(LABELS[:ROWS])), draws=50, random_seed=1
    )
    expected = bs.predict(trace, table.iloc[[ROWS], :3], groups=[0]).to_numpy()
    assert Fit(trace).names == ["g0", "g1", "g2"]
    for row in (table.iloc[[ROWS]], table.iloc[ROWS], table.iloc[ROWS].to_dict()):
        np.testing.assert_allclose(bs.predict(trace, row), expected)
    assert not np.allclose(bs.predict(trace, table.iloc[[ROWS], :3]), expected)


def test_groups_that_are_made_from_a_variable_leave_it_in_and_serve_as_folds():
    trace = bs.sample(
        bs.regression_model(X.iloc[:, :3], Y, groups=[X.g0 // 1, LABELS[:ROWS]]), draws=50, random_seed=1
    )
    assert Fit(trace).names == ["g0", "g1", "g2"]
    assert bs.cross_validate(trace, folds=2, groups="cage", precision=0.2, random_seed=0).independent == 4


def test_the_columns_of_a_labelled_kinship_are_matched_for_rows_without_labels():
    shuffled = KINSHIP.iloc[ROWS:, :ROWS].iloc[:, ::-1]
    found = bs.predict(fit("kinship"), ALL[ROWS:].to_numpy(), kinship=shuffled)
    np.testing.assert_allclose(found, bs.predict(fit("kinship"), ALL[ROWS:], kinship=KINSHIP))


def test_a_large_or_sparse_table_gets_its_leading_axes_and_says_so(monkeypatch):
    monkeypatch.setattr("bayesieve.data.matrices.LEAST_SPARSE_CELLS", 1)
    monkeypatch.setattr(axes, "LEADING", 12)
    values = np.abs(X.to_numpy() * (X.to_numpy() > 0.5)) + np.outer(
        LABELS[:ROWS] == 0, np.arange(COLUMNS) < 30
    )
    whole, part = (
        Fit(bs.sample(bs.regression_model(each, Y.to_numpy()), draws=20, random_seed=0)).family
        for each in (values, csc_array(values))
    )
    (effect,), exact = part.random_effects, whole.random_effects[0]
    assert "first 12 principal components" in " ".join(part.describe("y").methods)
    np.testing.assert_allclose(effect.lengths[:2], exact.lengths[:2], rtol=0.02)
    np.testing.assert_allclose(effect.directions @ effect.directions.T, np.eye(12), atol=1e-8)
    np.testing.assert_allclose(
        part.new_rows(csc_array(values)).reaches[0].loadings, effect.training_reach.loadings, atol=1e-8
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": np.zeros(ROWS)}, "one label for all rows"),
        ({"groups": np.arange(ROWS)}, "another label for each row"),
        ({"groups": LABELS[:ROWS].where(X.g0 < 1)}, "has no label"),
        ({"groups": "litter"}, "litter"),
        ({"kinship": KINSHIP[1:]}, "lacks 's0'"),
        ({"kinship": np.eye(5)}, "must be 24 x 24"),
        ({"kinship": np.triu(np.ones((ROWS, ROWS)))}, "symmetric"),
        ({"kinship": 1.1 - KINSHIP}, "not distances"),
        ({"background": "yes"}, "True, False or None"),
    ],
)
def test_bad_relations_are_refused_by_name(settings, message):
    with pytest.raises(bs.InputError, match=message):
        bs.regression_model(X, Y, **settings)
