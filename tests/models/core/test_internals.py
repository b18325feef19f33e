"""Each of these fails when PyMC or PyTensor changes something unpublished that we rely on."""

import warnings

import numba
import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.util import get_random_generator

import bayesieve as bs
from bayesieve.models.core import pymc_internals as internals
from bayesieve.models.core.claims import claim, claimed_moves
from bayesieve.models.core.pytensor_internals import numba_function
from bayesieve.models.priors.acyclic import AcyclicSum, acyclic_sum

PYTHON = {"compile_kwargs": {"mode": "FAST_COMPILE"}}


def test_a_copy_lacks_what_was_named_and_the_original_is_untouched():
    with pm.Model(coords={"kept": "ab", "dropped": "cd"}) as model:
        pm.Normal("child", pm.Normal("parent", dims="kept", initval=[1.0, 2.0]), dims="dropped")
    copy = internals.without(model, {"child", "dropped"})
    assert (list(copy.named_vars), list(copy.coords), list(copy.dim_lengths)) == (
        ["parent"],
        ["kept"],
        ["kept"],
    )
    assert list(model.coords) == ["kept", "dropped"]
    assert model.rvs_to_initial_values[model["parent"]].tolist() == [1, 2]


def test_only_the_posterior_predictive_is_seen_as_such_with_its_model_and_outcome():
    calls = []

    def random(mean, rng, size):
        calls.append(internals.posterior_predictive_call())
        return np.zeros(size)

    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("mean"), random=random, observed=[3.0])
        trace = pm.sample_prior_predictive(1, **PYTHON)
    assert calls == [None]
    trace["posterior"] = trace["prior"]
    pm.sample_posterior_predictive(trace, model, progressbar=False, **PYTHON)
    assert calls[1].model is model
    assert list(calls[1].point) == ["mean"]
    assert calls[1].observed_data["y"].values.tolist() == [3]


def test_a_steps_generator_tells_its_chain():
    numbers = []

    class Step(pm.Metropolis):
        def setup_chain(self, rng, tune, draws):
            numbers.append(internals.chain_number(rng))
            super().setup_chain(rng, tune, draws)

    with pm.Model(), pytensor.config.change_flags(mode="FAST_COMPILE"):
        step = Step([pm.Normal("mean")])
        pm.sample(1, tune=0, chains=3, cores=1, step=step, quiet=True, compute_convergence_checks=False)
    assert numbers == [0, 1, 2]
    assert internals.chain_number(get_random_generator(0)) == 0


def test_a_bernoulli_is_recognised_in_both_forms():
    with pm.Model(coords={"gene": "ab"}):
        for make in (pm.Bernoulli, pmd.Bernoulli):
            found = internals.bernoulli_probability(make(make.__module__, 0.25, dims="gene"))
            assert found.eval(mode="FAST_COMPILE") == pytest.approx(0.25)
        assert internals.bernoulli_probability(pm.Poisson("count", 0.25)) is None


def test_a_models_description_names_our_distributions():
    with pm.Model() as model:
        bs.Subset("gamma", shape=3)
    assert "gamma ~ Subset(" in model.str_repr()


def test_a_claim_survives_each_copy_of_a_model():
    with pm.Model(coords={"gene": "ab"}) as model:
        claim([pm.Bernoulli("gamma", pm.Beta("rate", 1, 1), dims="gene")], "some")
    for copy in (model.copy(), pm.do(model, {"rate": 0.5}), freeze_dims_and_data(model)):
        assert claimed_moves(copy["gamma"]) == "some"
    assert claimed_moves(model["rate"]) is None


def test_a_kernel_can_call_a_compiled_graph():
    values = pt.dvector()
    total = numba_function(pytensor.function([values], values.sum(), mode="NUMBA"))
    assert numba.njit(lambda values: total(values)[0].item())(np.arange(4.0)) == 6


def test_an_op_in_python_compiles_without_a_warning():
    log_odds = pt.dscalar()
    with warnings.catch_warnings(action="error"):
        found = pytensor.function([log_odds], AcyclicSum(3, (0.0, 0.0))(log_odds)[0], mode="NUMBA")(0.0)
    assert found == pytest.approx(acyclic_sum(3, np.zeros(2))[0])
