import numpy as np
import pymc as pm
import pytest
import reference

import bayesieve as bs
from bayesieve.samplers.subsets.sampler import SubsetChain

CASES = ["boolean", "mukherjee", "defaults_missing", "ternary", "series_flip", "series_cell", "dag", "han"]
CASES += ["probit2", "probit3", "zhou"]


def case_model(case):
    data = {name: np.array(value) for name, value in case.items() if name in ("X", "y", "series")}
    return eval(case["call"], {"bs": bs, **data})


def worst_error(trace, case):
    name = "edges" if "edges" in trace["posterior"] else "gamma"
    return np.abs(trace["posterior"][name].mean(("chain", "draw")).values - case["answer"]).max()


@pytest.fixture(scope="module")
def wide():
    return bs.boolean_model(*reference.small_problem(count=60))


@pytest.mark.parametrize("name", CASES)
def test_known_posteriors_are_matched(exact_cases, name):
    trace = bs.sample(case_model(exact_cases[name]), precision=0.003, random_seed=0)
    assert worst_error(trace, exact_cases[name]) < 0.015


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_known_posteriors_are_matched_through_pymc(exact_cases, name):
    model = case_model(exact_cases[name])
    trace = pm.sample(
        12_000, model=model, chains=4, random_seed=0, quiet=True, compute_convergence_checks=False
    )
    assert worst_error(trace, exact_cases[name]) < 0.015


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES[:4] + CASES[-3:])
def test_known_posteriors_are_matched_by_the_published_moves(exact_cases, name):
    trace = bs.sample(case_model(exact_cases[name]), precision=0.003, moves="published", random_seed=0)
    assert worst_error(trace, exact_cases[name]) < 0.015


def test_it_runs_on_until_the_precision(wide):
    trace = bs.sample(wide, precision=0.005, moves="published", random_seed=0)
    assert bs.check(trace)
    assert 0 < bs.inclusion(trace)["mcse"].max() <= 0.005


def test_the_seed_fixes_the_result_whatever_the_cores(wide):
    first = bs.sample(wide, cores=1)
    second = bs.sample(wide, cores=2, random_seed=first["posterior"].attrs["random_seed"])
    assert first["posterior"].dataset.equals(second["posterior"].dataset)


def test_it_says_when_time_ran_out(wide):
    with pytest.warns(bs.ConvergenceWarning, match="seconds ran out"):
        trace = bs.sample(wide, precision=0.002, max_seconds=1e-9)
    assert not bs.check(trace)


def test_ctrl_c_returns_what_was_drawn(wide, monkeypatch):
    draw, calls = SubsetChain.draw, []

    def interrupted(chain, count, *thin):
        calls.extend(thin)
        if len(calls) > 8:
            raise KeyboardInterrupt
        return draw(chain, count, *thin)

    monkeypatch.setattr(SubsetChain, "draw", interrupted)
    with pytest.warns(bs.ConvergenceWarning, match="interrupted"):
        trace = bs.sample(wide, precision=0.002, exact=False, cores=1)
    assert trace["posterior"]["gamma"].shape == (4, 200, 60)


def test_small_problems_are_enumerated_and_large_ones_refused_with_the_count():
    X, y = reference.small_problem()
    prior, score = reference.subset_prior(6), reference.boolean_score(X, y)
    expected = reference.inclusion(6, 5, lambda members: prior(members) + score(members))
    trace = bs.sample(bs.boolean_model(X, y, alpha=0.9), random_seed=0)
    assert bs.check(trace).exact
    np.testing.assert_allclose(bs.inclusion(trace).sort_index()["probability"], expected)
    assert reference.trace_errors_off(trace, expected) < 4.5
    with pytest.raises(bs.InputError, match=r"8\.\d+e\+12 subsets"):
        bs.exact(bs.boolean_model(*reference.small_problem(count=1000)))


def test_a_precision_that_would_not_fit_in_memory_is_refused(wide):
    with pytest.raises(bs.InputError, match="GB"):
        bs.sample(wide, precision=1e-5)


def test_deterministics_are_recorded():
    with bs.boolean_model(*reference.small_problem()) as model:
        pm.Deterministic("both", bs.pick(model["gamma"], [0, 1]).prod())
    posterior = bs.sample(model)["posterior"]
    np.testing.assert_array_equal(posterior["both"], posterior["gamma"].values[:, :, :2].all(axis=2))


def test_a_model_that_is_not_ours_is_refused():
    with pm.Model(), pytest.raises(bs.InputError, match=r"Use pm\.sample"):
        pm.Normal("mean")
        bs.sample()
