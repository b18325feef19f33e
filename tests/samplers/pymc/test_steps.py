import pickle

import numpy as np
import pymc as pm
import pytest
import reference
from pymc.sampling.mcmc import assign_step_methods
from pymc.step_methods import STEP_METHODS

import bayesieve as bs
from bayesieve.samplers.pymc.blocks import prior_alone

QUIET = {"quiet": True, "compute_convergence_checks": False}


def chosen(model, methods=None):
    steps = assign_step_methods(model, methods=methods)[1]
    return {step.__name__: [variable.name for variable in held] for step, held in steps.items()}


def all_three():
    """One model with each kind of indicators, one of them under a Potential."""
    X, y = reference.small_problem()
    with pm.Model() as model:
        inputs, genes = pm.Bernoulli("inputs", 0.6, shape=6), bs.Subset("genes", shape=6)
        pm.Potential("pair", inputs[2] * inputs[3])
        bs.NoisyBoolean("rule", X, inputs, observed=y)
        bs.MultinomialProbit("class", X, genes, observed=y)
        bs.BooleanNetwork("network", bs.Graph("edges", shape=(6, 6)), observed=X)
    return model


def test_pymc_picks_our_steps_inside_and_outside_the_with_block():
    model = all_three()
    expected = {
        "AddRemoveStep": ["inputs"],
        "QRGibbsStep": ["genes", "class_parameters"],
        "MixtureProposalStep": ["edges"],
    }
    assert chosen(model) == expected
    with model:
        assert chosen(model) == expected
    with pm.Model():
        assert chosen(model) == expected


def test_a_model_that_is_not_ours_keeps_its_steps():
    stock = [method for method in STEP_METHODS if not method.__module__.startswith("bayesieve")]
    with pm.Model() as model:
        gamma, mean = pm.Bernoulli("gamma", 0.5, shape=3), pm.Normal("mean")
        pm.Normal("y", mean * gamma.sum() + pm.Poisson("count", 2), observed=[1.0])
    assert len(stock) == len(STEP_METHODS) - 4
    assert chosen(model) == chosen(model, stock)
    assert chosen(model)["BinaryGibbsMetropolis"] == ["gamma"]


def test_other_indicators_in_our_model_keep_their_step():
    with bs.boolean_model(*reference.small_problem()) as model:
        pm.Bernoulli("other", 0.5, shape=6)
    assert chosen(model) == {"AddRemoveStep": ["gamma"], "BinaryGibbsMetropolis": ["other"]}


@pytest.mark.slow
def test_one_seed_gives_the_same_draws_on_one_core_and_two_under_fork_and_spawn():
    model, settings = all_three(), {"draws": 30, "tune": 20, "chains": 3, "random_seed": 5, **QUIET}
    serial = pm.sample(model=model, cores=1, **settings)["posterior"].dataset
    assert not np.array_equal(serial["inputs"][0], serial["inputs"][1])
    for method in ("fork", "spawn"):
        assert pm.sample(model=model, cores=2, mp_ctx=method, **settings)["posterior"].dataset.equals(serial)


@pytest.mark.parametrize("moves", ["default", "published"])
def test_plain_sampling_matches_enumeration(moves):
    X, y = reference.small_problem()
    prior, score = reference.subset_prior(6), reference.boolean_score(X, y)
    with bs.boolean_model(X, y, alpha=0.9, max_size=3):
        trace = pm.sample(1500, chains=2, cores=1, step=bs.AddRemoveStep(moves=moves), random_seed=0, **QUIET)
    assert trace["posterior"]["gamma"].dtype == np.int8
    assert reference.trace_errors_off(trace, reference.inclusion(6, 3, lambda s: prior(s) + score(s))) < 4.5
    np.testing.assert_allclose(bs.inclusion(trace)["prior"], reference.inclusion(6, 3, prior))
    np.testing.assert_array_equal(
        trace["sample_stats"]["gamma_size"], trace["posterior"]["gamma"].sum("predictor")
    )


def test_a_start_of_the_users_is_kept_or_refused():
    model = bs.boolean_model(*reference.small_problem(), max_size=3)
    step = pickle.loads(pickle.dumps(bs.AddRemoveStep(model=model)))
    start = np.array([0, 0, 1, 1, 1, 0], np.int8)
    np.testing.assert_array_equal(step._chain_at({"gamma": start}).walk.selected, start)
    with pytest.raises(bs.InputError, match="probability 0"):
        pm.sample(model=model, initvals={"gamma": np.ones(6, np.int8)}, cores=1, **QUIET)


def test_the_prior_alone_holds_nothing_of_the_likelihoods():
    prior, blocks, admitted_by = prior_alone(all_three())
    assert {variable.name for variable in prior.basic_RVs} == {"inputs", "genes", "edges"} == set(admitted_by)
    assert not [name for name in prior.named_vars if "record" in name or "training" in name]
    assert not any(block.likelihoods for block in blocks)


def test_the_wrong_step_names_the_right_one():
    with bs.boolean_model(*reference.small_problem()):
        with pytest.raises(bs.InputError, match="needs AddRemoveStep"):
            bs.QRGibbsStep()
        with pytest.raises(bs.InputError, match="not 'mean'"):
            bs.AddRemoveStep([pm.Normal("mean")])
        with pytest.raises(bs.InputError, match="'default' or 'published'"):
            bs.AddRemoveStep(moves="paper")


def test_drawing_ahead_changes_no_draw_and_stops_when_the_point_is_changed():
    X, y, _ = bs.simulate.boolean("M2", rows=30, variables=8, random_seed=1)
    model = bs.boolean_model(X, y)

    def draws(planned, set_at=None):
        step, point, found = bs.AddRemoveStep(model=model), model.initial_point(), []
        step.setup_chain(np.random.default_rng(0), 0, planned)
        for number in range(60):
            point, (statistics,) = step.step(
                {"gamma": 1 - np.eye(8, dtype=int)[0]} if number == set_at else point
            )
            assert statistics["gamma_size"] == point["gamma"].sum()
            found.append(point["gamma"])
        return np.array(found)

    assert np.array_equal(draws(60), draws(0))
    assert not np.array_equal(draws(60, set_at=40)[40:], draws(60)[40:])
