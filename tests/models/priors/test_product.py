"""Indicators that are products of Bernoulli variables, against a sum over all values of the factors."""

from itertools import product

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import betaln, logsumexp

import bayesieve as bs
from bayesieve.models.priors.product import Factor, Product, read_product

X, Y = reference.small_problem()
SCORE, GROUP = reference.boolean_score(X, Y), np.array([0, 0, 1, 1, 1, 2])
STATES = np.array(list(product((0, 1), repeat=9)))  # three groups, then six genes
GAMMAS = STATES[:, GROUP] * STATES[:, 3:]
SCORES = np.array([SCORE(tuple(np.flatnonzero(gamma))) for gamma in GAMMAS])
QUIET = {"quiet": True, "compute_convergence_checks": False, "cores": 1, "random_seed": 0}


def log_bernoulli(states, rates):
    return np.log(np.where(states, rates, 1 - rates)).sum(axis=-1)


LOG_PRIOR = log_bernoulli(STATES, np.repeat([0.4, 0.6], [3, 6]))


def mean(values, log_weights):
    return np.exp(log_weights - logsumexp(log_weights)) @ values


def two_levels(group_rate=0.4, gene_rate=0.6):
    groups, genes = pm.Bernoulli("groups", group_rate, shape=3), pm.Bernoulli("genes", gene_rate, shape=6)
    return pm.Deterministic("gamma", groups[GROUP] * genes)


def assert_matches(trace, log_prior, scores=SCORES):
    for name, values in {"gamma": GAMMAS, "groups": STATES[:, :3], "genes": STATES[:, 3:]}.items():
        assert reference.trace_errors_off(trace, mean(values, log_prior + scores), name) < 4.5
    posterior = trace["posterior"]
    np.testing.assert_array_equal(
        posterior["gamma"], posterior["groups"].values[..., GROUP] * posterior["genes"].values
    )


@given(st.lists(st.integers(0, 2), min_size=4, max_size=4), st.integers(0, 99))
def test_three_nested_factors_are_summed_out_and_drawn_exactly(group, seed):
    rng, group, top = np.random.default_rng(seed), np.array(group), np.array([0, 0, 1])
    entries = {"own": np.arange(4), "group": group, "top": top[group]}
    rates = {name: rng.uniform(0.1, 0.9, size) for name, size in zip(entries, (4, 3, 2), strict=True)}
    nested = Product(
        tuple(Factor(name, rates[name].shape, "int64", entries[name]) for name in rates), np.ones(4, bool)
    )
    log_prior = log_bernoulli(STATES, np.concatenate(list(rates.values())))
    values = STATES[:, :4] * STATES[:, 4 + group] * STATES[:, 7 + top[group]]
    allowed = rng.random(4) < 0.7
    within = (values <= allowed).all(axis=1)
    np.testing.assert_allclose(nested.inclusion(rates, allowed), mean(values[within], log_prior[within]))
    state = (rng.random(4) < 0.3).astype(np.int8)
    agree = (values == state).all(axis=1)
    assert nested.log_probability(state, rates) == pytest.approx(logsumexp(log_prior[agree]))
    draws = [nested.draw(state, rates, rng) for _ in range(200)]
    assert all((nested.value(draw) == state).all() for draw in draws)
    flat = [np.concatenate([draw[name] for name in rates]) for draw in draws]
    assert reference.errors_off(flat, mean(STATES[agree], log_prior[agree])) < 4.5


SPELLINGS = {
    "index": lambda groups, genes: genes.ravel() * groups[np.arange(6) // 2],
    "and": lambda groups, genes: (pt.repeat(groups, 2) & genes.ravel()).astype("int8"),
    "broadcast": lambda groups, genes: (groups[:, None] * genes).ravel(),
    "membership": lambda groups, genes: (np.eye(3).repeat(2, axis=0) @ groups) * genes.ravel(),
}


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_a_product_is_read_however_it_is_written(spelling):
    with pm.Model() as model:
        whole = spelling(pm.Bernoulli("groups", 0.5, shape=3), pm.Bernoulli("genes", 0.5, shape=(3, 2)))
        found = read_product(model, pm.Deterministic("gamma", whole * (np.arange(6) != 4)))
    assert found.open.tolist() == [1, 1, 1, 1, 0, 1]
    assert [(each.name, each.entries.tolist()) for each in found.factors] == [
        ("genes", [0, 1, 2, 3, 5]),
        ("groups", [0, 0, 1, 1, 2]),
    ]


def test_a_product_in_pymc_dims_has_its_prior_in_closed_form_however_wide():
    with pm.Model(coords={"gene": range(600), "group": range(30)}):
        group = pmd.as_xtensor(np.arange(600) // 20, dims=("gene",))
        genes, groups = pmd.Bernoulli("genes", 0.1, dims="gene"), pmd.Bernoulli("groups", 0.05, dims="group")
        gamma = pmd.Deterministic("gamma", genes * groups.isel(group=group))
        bs.NoisyBoolean("y", np.tile(X, 100), gamma, screen_order=1, observed=Y)
        np.testing.assert_allclose(bs.AddRemoveStep().conditional.prior_inclusion(), 0.005)


REFUSED = {
    "operation": lambda groups, genes: groups[GROUP] | genes,
    "operation Sub": lambda groups, genes: (1 - groups[GROUP]) * genes,
    "follow several of 'groups'": lambda groups, genes: groups[GROUP] * groups[0] * genes,
    "other values": lambda groups, genes: 2 * groups[GROUP] * genes,
    "no factor has an entry for each": lambda groups, genes: groups[GROUP],
    "cross": lambda groups, genes: (
        groups[GROUP] * genes * pm.Bernoulli("odd", 0.5, shape=2)[np.arange(6) % 2]
    ),
    "z.* is no pm.Bernoulli": lambda groups, genes: (pm.Normal("z", shape=6) > 0) * genes,
    "rate of 1": lambda groups, genes: groups[GROUP] * pm.Bernoulli("sure", 1.0, shape=6),
    "'few' depends on the factor 'groups'": lambda groups, genes: (
        pm.Potential("few", -groups.sum()),
        groups[GROUP] * genes,
    )[1],
    "'tied' depends on the factor 'groups'": lambda groups, genes: (
        groups[GROUP] * pm.Bernoulli("tied", 0.1 + 0.2 * groups.sum(), shape=6)
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_any_other_expression_is_refused_by_name(cause):
    with pm.Model():
        gamma = REFUSED[cause](pm.Bernoulli("groups", 0.5, shape=3), pm.Bernoulli("genes", 0.5, shape=6))
        bs.NoisyBoolean("y", X, pm.Deterministic("gamma", gamma), observed=Y)
        with pytest.raises(bs.InputError, match=cause):
            bs.AddRemoveStep(initial_point={"groups": np.ones(3, int), "genes": np.zeros(6, int)})


def test_enumeration_and_both_samplers_match_the_sum_over_the_factors():
    with pm.Model() as model:
        bs.NoisyBoolean("y", X, gamma := two_levels(), alpha=0.9, observed=Y)
        pm.Potential("pair", 1.5 * gamma[2] * gamma[5])
    log_prior, exact = LOG_PRIOR + 1.5 * GAMMAS[:, 2] * GAMMAS[:, 5], bs.exact(model, random_seed=0)
    table = bs.inclusion(exact).sort_index()
    np.testing.assert_allclose(table["probability"], mean(GAMMAS, log_prior + SCORES))
    np.testing.assert_allclose(table["prior"], mean(GAMMAS, log_prior))
    for trace in (
        exact,
        bs.sample(model, exact=False, random_seed=0),
        pm.sample(chains=2, model=model, **QUIET),
    ):
        assert_matches(trace, log_prior)
    some = GAMMAS.any(axis=1)
    expected = logsumexp((log_prior + SCORES)[some]) - logsumexp(log_prior[some]) - SCORE(())
    assert bs.bayes_factor(exact, model).log == pytest.approx(expected, abs=0.1)


@pytest.mark.slow
def test_the_rates_of_the_factors_may_be_random():
    with pm.Model() as model:
        gamma = two_levels(pm.Beta("group_rate", 2, 3), pm.Beta("gene_rate", 3, 2))
        bs.NoisyBoolean("y", X, gamma, alpha=0.9, observed=Y)
    groups, genes = STATES[:, :3].sum(axis=1), STATES[:, 3:].sum(axis=1)
    log_prior = betaln(2 + groups, 6 - groups) + betaln(3 + genes, 8 - genes)
    trace = bs.sample(model, random_seed=0, cores=1)
    assert_matches(trace, log_prior)
    np.testing.assert_allclose(bs.inclusion(trace).sort_index()["prior"], mean(GAMMAS, log_prior), atol=0.04)
    assert trace["posterior"]["gene_rate"].mean() == pytest.approx(
        mean((3 + genes) / 11, log_prior + SCORES), abs=0.02
    )


@pytest.mark.slow
def test_a_likelihood_with_no_closed_form_takes_a_product():
    """The same prior, written as a table over all 64 states of free indicators."""
    numbers = 2 ** np.arange(6)
    table = np.log(np.bincount(GAMMAS @ numbers, np.exp(LOG_PRIOR)))
    with pm.Model() as multiplied:
        bs.MultinomialProbit("y", X, two_levels(), observed=Y)
    with pm.Model() as tabled:
        bs.MultinomialProbit("y", X, gamma := pm.Bernoulli("gamma", 0.5, shape=6), observed=Y)
        pm.Potential("table", pt.as_tensor(table)[gamma @ numbers])
    traces = [bs.sample(each, precision=0.01, random_seed=0) for each in (multiplied, tabled)]
    found, expected = (bs.inclusion(trace).sort_index() for trace in traces)
    error = np.hypot(found["mcse"], expected["mcse"]) + 1e-3
    assert ((found["probability"] - expected["probability"]).abs() / error).max() < 4.5
    np.testing.assert_allclose(found["prior"], mean(GAMMAS, LOG_PRIOR))
    assert bs.cross_validate(traces[0], multiplied, folds=2, random_seed=0).predictions.shape == (40, 2)


@pytest.mark.slow
def test_a_network_takes_a_product():
    """A node regulates nothing unless its own factor is on."""
    data, states = X[:, [0, 5]], STATES[::8, :6]
    edges = states[:, [0, 0, 1, 1]] * states[:, 2:]

    def model_of(prior):
        with pm.Model() as model:
            bs.BooleanNetwork("y", prior(), series=np.zeros(40), noise="cell", observed=data)
        return model

    def multiplied():
        hubs, own = pm.Bernoulli("hubs", 0.7, shape=2), pm.Bernoulli("own", 0.8, shape=(2, 2))
        return pm.Deterministic("gamma", hubs[:, None] * own)

    flat = model_of(lambda: pm.Bernoulli("gamma", 0.5, shape=(2, 2))).compile_logp(mode="FAST_COMPILE")
    scores = np.array([flat({"gamma": each.reshape(2, 2)}) for each in edges])
    expected = mean(edges, log_bernoulli(states, np.repeat([0.7, 0.8], [2, 4])) + scores).reshape(2, 2)
    assert reference.trace_errors_off(bs.sample(model_of(multiplied), random_seed=0), expected) < 4.5


@pytest.mark.slow
def test_factors_that_do_has_cut_off_go_back_to_pymc():
    with pm.Model() as model:
        bs.MultinomialProbit("y", X, two_levels(), observed=Y)
    with pm.do(model, {"gamma": np.eye(6, dtype=int)[0]}), pytensor.config.change_flags(mode="FAST_COMPILE"):
        trace = pm.sample(200, tune=10, chains=1, **QUIET)
    assert reference.trace_errors_off(trace, np.full(3, 0.4), "groups") < 4.5
    assert bs.inclusion(trace)["probability"].tolist() == [1, 0, 0, 0, 0, 0]
