import warnings

import arviz as az
import numpy as np
import pytest
import reference

import bayesieve as bs
from bayesieve.diagnostics.convergence.check import judge
from bayesieve.diagnostics.convergence.mixing import hardly_moved
from bayesieve.models.tables.boolean import BooleanFamily


def trace_of(gamma, **others):
    statistics = {"gamma_size": gamma.sum(axis=2)}
    return az.from_dict({"posterior": {"gamma": gamma.astype(np.int8), **others}, "sample_stats": statistics})


@pytest.fixture
def draws():
    rates = np.r_[1.0, 0.5, 0.2, 0.01, np.full(200, 0.0005), np.zeros(796)]
    return np.random.default_rng(0).random((4, 1000, 1000)) < rates


def test_mostly_constant_indicators_pass_without_a_warning(draws):
    with warnings.catch_warnings(action="error"):
        verdict = bs.check(trace_of(draws))
    assert verdict
    assert repr(verdict).startswith("Converged")
    assert not verdict.details


def test_chains_that_disagree_on_a_variable_fail(draws):
    draws[0, :, 500], draws[1:, :, 501] = True, True
    verdict = bs.check(trace_of(draws))
    assert not verdict
    assert "disagree on 500: from 0.00 to 1.00" in repr(verdict)
    assert "take more draws" in verdict._repr_html_()


def test_a_slow_indicator_gets_a_large_error(draws):
    draws[:, :, 1] = np.repeat(draws[:, :10, 1], 100, axis=1)
    assert bs.inclusion(trace_of(draws)).loc[1, "mcse"] > 0.06
    assert any("Monte Carlo error" in problem for problem in bs.check(trace_of(draws)).problems)


def test_a_stuck_hyperparameter_fails(draws):
    rate = np.random.default_rng(1).normal(size=(4, 1000)) + np.arange(4)[:, None]
    assert "for rate" in repr(bs.check(trace_of(draws, rate=rate)))


def test_a_few_draws_are_too_few(draws):
    assert "too few" in repr(bs.check(trace_of(draws[:, :5])))


def test_it_speaks_up_when_the_posterior_piles_against_the_cap():
    X, _ = reference.small_problem(rows=200)
    y = X[:, 0] & X[:, 1] & X[:, 2]
    assert "max_size" in repr(bs.check(bs.sample(bs.boolean_model(X, y, max_size=2))))
    assert not bs.check(bs.sample(bs.boolean_model(X, y))).cautions


def test_the_published_moves_get_a_caution_and_their_own_advice():
    X, y, _ = bs.simulate.parity(variables=30, random_seed=0)
    model = bs.boolean_model(X, y)
    published = bs.check(bs.sample(model, moves="published", precision=0.2, random_seed=0), precision=1e-6)
    assert "Next: use the default moves" in repr(published) and "can miss one mode" in repr(published)
    assert "published" not in repr(bs.check(bs.sample(model, exact=False, random_seed=0)))


def walk(shape):
    return np.random.default_rng(1).normal(size=shape).cumsum(axis=1)


def test_one_slow_element_of_a_long_parameter_fails_however_small_its_scale(draws):
    effects = np.random.default_rng(2).normal(size=(4, 1000, 30, 20))
    assert bs.check(trace_of(draws[:, :, :9], effects=effects))
    effects[:, :, 21, 7] = 1e-9 * walk((4, 1000))
    assert "for effects[21, 7]" in repr(bs.check(trace_of(draws[:, :, :9], effects=effects)))


def test_a_coefficient_is_judged_by_the_draws_that_hold_its_variable(draws):
    def verdict(values, present):
        return judge(
            draws[:, :, :9].astype(np.int8), {"slope": np.where(present, values, np.nan)}, None, 0.02
        )

    assert verdict(np.random.default_rng(1).normal(50, size=(4, 1000)), draws[:, :, 1])
    assert "slope" in repr(verdict(50 + walk((4, 1000)), draws[:, :, 1]))
    assert verdict(walk((4, 1000)), draws[:, :, 3])


def test_what_a_family_watches_decides_when_sampling_stops(monkeypatch):
    rounds = []

    def watched(family, indicators, values):
        rounds.append(shape := indicators.shape[:2])
        return {"slope": walk(shape) if len(rounds) < 3 else np.random.default_rng(0).normal(size=shape)}

    monkeypatch.setattr(BooleanFamily, "watched", watched)
    bs.sample(bs.boolean_model(*reference.small_problem()), exact=False, random_seed=0)
    assert len(rounds) == 3


@pytest.mark.parametrize(("name", "said"), [("diverging", "diverged 1 times"), ("gamma_cut_short", "search")])
def test_a_divergence_or_a_search_cut_short_fails_and_more_draws_would_not_help(draws, name, said):
    trace, flags = trace_of(draws), np.full((4, 1000), name != "diverging")
    flags[2, 5] = True
    trace["sample_stats"][name] = trace["sample_stats"]["gamma_size"].copy(data=flags)
    verdict = bs.check(trace)
    assert not verdict and not verdict.needs_draws and said in verdict.problems[0]


def test_chains_that_stand_still_converge_only_if_they_started_apart():
    X = np.random.default_rng(0).integers(2, size=(3000, 5))
    model = bs.boolean_model(X, X[:, 0] & X[:, 1], alpha=0.9)
    trace = bs.sample(model, exact=False, random_seed=0)
    assert hardly_moved(trace["posterior"]["gamma"].values) and bs.check(trace)
    for settings in ({"chains": 1}, {"moves": "published"}):
        with pytest.warns(bs.ConvergenceWarning, match="proves nothing"):
            assert not bs.check(bs.sample(model, exact=False, random_seed=0, **settings))


def test_an_enumeration_fails_too_if_a_search_before_it_was_cut_short():
    trace = bs.exact(bs.boolean_model(*reference.small_problem()))
    trace["sample_stats"]["gamma_cut_short"] = trace["sample_stats"]["gamma_size"] * 0 + 1
    assert repr(bs.check(trace)).startswith("Not converged")
