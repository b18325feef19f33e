import warnings

import arviz as az
import fits
import numpy as np
import pymc as pm
import pytest
import reference
from scipy.special import logsumexp

import bayesieve as bs
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.workflows.validation import loo as module

PYTHON = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def exact_terms(X, y, largest, left_out):
    """The log probability of each row of each list given all rows outside the list, by enumeration."""

    def evidence(rows):
        prior, score = (
            reference.subset_prior(X.shape[1]),
            reference.boolean_score(X[rows], y[rows], (0.3,), classes=2),
        )
        return logsumexp(
            [prior(members) + score(members) for members in reference.subsets(X.shape[1], largest)]
        )

    others = [np.setdiff1d(np.arange(len(y)), rows) for rows in left_out]
    return [
        sum(evidence(np.append(rest, row)) - evidence(rest) for row in rows)
        for rows, rest in zip(left_out, others, strict=True)
    ]


@pytest.fixture(scope="module")
def small():
    X, y = reference.small_problem(rows=24, count=4)
    return X, y, bs.exact(bs.boolean_model(X, y, alpha=0.3, max_size=3), random_seed=0)


def test_boolean_terms_match_enumeration_without_each_row(small):
    X, y, trace = small
    result = bs.loo(trace, random_seed=0)
    # Weights that vary by less than their mean give an error under 0.016 from 4,000 independent draws.
    np.testing.assert_allclose(result.elpd_i, exact_terms(X, y, 3, np.arange(24)[:, None]), atol=0.1)
    assert (result.unit, result.n_data_points, result.warning) == ("row", 24, False)
    assert result.elpd == pytest.approx(result.elpd_i.sum())
    assert 0 < result.p < 12


def test_a_group_is_scored_by_a_fit_of_the_other_groups(small):
    X, y, trace = small
    result = bs.loo(trace, groups=np.repeat(list("pqr"), 8), precision=0.01, random_seed=0)
    assert result.elpd_i["group"].values.tolist() == list("pqr")
    assert result.refitted.all()
    np.testing.assert_allclose(result.elpd_i, exact_terms(X, y, 3, np.arange(24).reshape(3, 8)), atol=0.1)


@pytest.mark.parametrize(
    "kind",
    ["series", pytest.param("dag", marks=pytest.mark.slow), pytest.param("probit", marks=pytest.mark.slow)],
)
def test_importance_sampling_agrees_with_a_refit_for_every_unit(kind, monkeypatch):
    weighted = bs.loo(fits.fit(kind), random_seed=0)
    monkeypatch.setattr(module, "GOOD_K", -np.inf)
    refitted = bs.loo(fits.fit(kind), max_refits=100, random_seed=0)
    assert refitted.refitted.all()
    assert weighted.refitted.mean() < 0.2
    assert weighted.unit == ("transition" if kind == "series" else "row")
    np.testing.assert_allclose(weighted.elpd_i, refitted.elpd_i, rtol=0.1, atol=0.05)


def test_a_row_that_alone_supports_a_variable_is_refitted():
    X = np.column_stack([np.arange(60) == 0, np.arange(60) % 2]).astype(int)
    trace = bs.exact(bs.boolean_model(X, X[:, 0], alpha=0.3, max_size=2), random_seed=0)
    trace["posterior"]["gamma"].values[...] = [1, 0]
    trace["posterior"]["gamma"].values[0, :10] = 0
    result = bs.loo(trace, random_seed=0)
    assert np.flatnonzero(result.refitted).tolist() == [0]
    trace["sample_stats"]["gamma_prior_is_fixed"].values[...] = False
    with pytest.warns(bs.ConvergenceWarning, match="unreliable for 1 rows.*model="):
        assert bs.loo(trace).warning


def test_preselection_is_refitted_for_all_rows_and_has_no_pointwise_group():
    model = bs.probit_model(*fits.measurements(), preselect=2)
    trace = bs.sample(model, precision=0.1, random_seed=0)
    assert bs.loo(trace, max_refits=2, precision=0.1, random_seed=0).refitted.all()
    with pytest.raises(bs.InputError, match=r"Use bs\.loo"):
        bs.log_likelihood(trace)


def test_families_and_codings_compare_on_the_same_rows():
    X, y = fits.table()
    probit = bs.sample(
        bs.probit_model(X.to_numpy(), (y == "normal").to_numpy()), precision=0.05, random_seed=0
    )
    blind = bs.exact(bs.boolean_model(X[["c", "d"]], y))
    traces = {"boolean": fits.fit("boolean"), "probit": probit, "blind": blind}
    table = az.compare({name: bs.loo(trace, max_refits=2, random_seed=0) for name, trace in traces.items()})
    assert table.index[-1] == "blind"


def test_fits_of_other_rows_outcomes_or_groups_are_not_compared():
    X, y = fits.table()
    renamed = X.rename(index=str.upper), y.rename(index=str.upper)
    others = [bs.loo(bs.exact(bs.boolean_model(*data))) for data in ((X, X.c), (X[::-1], y), renamed)]
    halves = [
        bs.loo(fits.fit("boolean"), groups=groups) for groups in (np.arange(40) % 2, np.arange(40) // 20)
    ]
    for pair in (*((bs.loo(fits.fit("boolean")), other) for other in others), halves):
        with pytest.raises(bs.InputError, match="can't be compared"):
            bs.compare(dict(zip("ab", pair, strict=True)))


@pytest.mark.parametrize("kind", ["boolean", "probit", "series"])
def test_the_log_likelihood_group_has_the_leave_one_out_term_of_each_unit(kind, monkeypatch):
    trace = fits.fit(kind).sel(draw=slice(0, 49))
    found = bs.log_likelihood(trace)["log_likelihood"]
    (terms,) = (values.values.reshape(200, -1) for values in found.values())
    monkeypatch.setattr(NetworkFamily, "has_factors", False)  # the group has one term for all nodes
    expected = module._weighted(module.Fit(trace))[0]
    np.testing.assert_allclose(np.log(200) - logsumexp(-terms, axis=0), expected)


@pytest.mark.parametrize("kind", ["boolean", "probit"])
def test_arviz_never_passes_pymcs_one_total_off_as_pointwise_terms(kind):
    trace = fits.fit(kind).sel(draw=slice(0, 49)).copy()
    pm.compute_log_likelihood(trace, model=fits.model(kind), **PYTHON)
    assert trace["log_likelihood"]["y"].dims == ("chain", "draw")
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            az.loo(trace)
        except ValueError:
            return
    assert any("same with the sum" in str(each.message) for each in caught)
