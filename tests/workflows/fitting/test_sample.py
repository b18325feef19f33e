import subprocess
import sys

import numpy as np
import pymc as pm
import pytest
import reference

import bayesieve as bs
from bayesieve.data import memory
from bayesieve.samplers.subsets.sampler import SubsetChain
from bayesieve.workflows.fitting import chains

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
        calls.extend([count] * len(thin))
        if sum(calls) > 4 * 200:
            raise KeyboardInterrupt
        return draw(chain, count, *thin)

    monkeypatch.setattr(SubsetChain, "draw", interrupted)
    with pytest.warns(bs.ConvergenceWarning, match="interrupted"):
        trace = bs.sample(wide, precision=0.002, exact=False, cores=1)
    assert 100 <= trace["posterior"]["draw"].size <= 200 and trace["posterior"].attrs["interrupted"]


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


def hyperprior_model():
    X, y = reference.small_problem()
    with pm.Model() as model:
        gamma = pm.Bernoulli("gamma", pm.Beta("rate", 1, 3), shape=6)
        bs.NoisyBoolean("y", X, gamma, alpha=0.9, observed=y)
    return model


def test_it_takes_the_draws_and_tuning_that_a_pymc_user_asks_for(wide, monkeypatch):
    tune, tuned = SubsetChain.tune, []
    monkeypatch.setattr(SubsetChain, "tune", lambda *given: tuned.append(given[1]) or tune(*given))
    with wide, pytest.warns(bs.ConvergenceWarning, match="too few"):
        trace = bs.sample(7, tune=33, chains=2, exact=False)
    assert trace["posterior"]["gamma"].shape == (2, 7, 60) and sum(tuned) == 2 * 33
    small = bs.boolean_model(*reference.small_problem())
    assert bs.sample(small, draws=50, tune=0)["posterior"]["draw"].size == 50


@pytest.mark.parametrize("given", [{"init": "advi"}, {"draws": 0}, {"tune": 2.5}, {"target_accept": 95}])
def test_other_arguments_are_refused_by_name(wide, given):
    with pytest.raises(bs.InputError, match=next(iter(given))):
        bs.sample(wide, **given)


@pytest.mark.filterwarnings("ignore::bayesieve.ConvergenceWarning")
def test_nuts_beside_our_step_gives_one_result_in_one_process_or_several():
    settings = {"draws": 150, "tune": 150, "chains": 2, "target_accept": 0.95, "precision": 0.2}
    one, two = (bs.sample(hyperprior_model(), cores=cores, random_seed=1, **settings) for cores in (1, 2))
    assert one["posterior"].dataset.equals(two["posterior"].dataset)
    assert set(one["posterior"].data_vars) == {"gamma", "rate"}
    assert one["sample_stats"]["acceptance_rate"].mean() > 0.88
    assert len(np.unique(one["sample_stats"]["step_size"])) == 2  # each chain tuned its own, and then kept it


def test_the_draws_are_thinned_to_the_memory_or_refused(wide, monkeypatch):
    for module in (memory, chains):
        monkeypatch.setattr(module, "available_memory", lambda: 2e5)
    trace = bs.sample(wide, exact=False, random_seed=0)
    assert bs.check(trace) and trace["posterior"]["gamma"].nbytes < 2e5 / chains.COPIES_OF_DRAWS
    X, y = reference.small_problem(rows=200)
    with pytest.raises(bs.InputError, match="GB of memory"):
        bs.sample(bs.probit_model(X, y), precision=0.004)


def test_deterministics_count_towards_the_memory():
    with bs.boolean_model(*reference.small_problem()) as model:
        pm.Deterministic("vast", np.ones(10**6) * model["gamma"].sum())
        with pytest.raises(bs.InputError, match="8,000,006 bytes"):
            bs.sample()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesieve.ConvergenceWarning")
def test_divergences_are_met_with_smaller_steps_unless_the_user_chose_them():
    with bs.boolean_model(*reference.small_problem()):
        pm.Normal("effect", 0, pm.math.exp(pm.Normal("log_scale", 0, 1.5)))  # a funnel
        settings = {"draws": 500, "tune": 500, "cores": 1, "random_seed": 0}
        chosen, default = bs.sample(target_accept=0.8, **settings), bs.sample(**settings)
    assert "diverged" in repr(bs.check(chosen))
    assert default["sample_stats"]["acceptance_rate"].median() > 0.95  # a spell in the neck lowers the mean
    assert default["sample_stats"]["diverging"].sum() < chosen["sample_stats"]["diverging"].sum()


UNGUARDED = """
import multiprocessing, numpy as np, pymc as pm, bayesieve as bs
multiprocessing.set_start_method("spawn")
X = np.random.default_rng(0).integers(2, size=(60, 6))
with pm.Model():
    bs.NoisyBoolean("y", X, pm.Bernoulli("gamma", pm.Beta("rate", 1, 3), shape=6), observed=X[:, 0])
    assert bs.inclusion(bs.sample(200, tune=200, target_accept=0.8, cores=2, random_seed=0)).index[0] == 0
"""


@pytest.mark.slow
def test_a_hyperprior_is_fitted_under_spawn_in_a_script_with_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, timeout=300)
