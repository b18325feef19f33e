"""Each move of the regression engine alone, against quadrature, and again with its ratio broken."""

import inspect
from functools import cache

import numpy as np
import pymc as pm
import pytest
import regression_reference as plain
from reference import as_indicators, errors_off, subset_prior
from scipy import special, stats

import bayesieve as bs
from bayesieve.kernels.runtime.compiled import inner_kernel, kernel
from bayesieve.models.core.distribution import distribution_of
from bayesieve.models.priors.prior_distribution import fixed_prior
from bayesieve.samplers.chain import Target
from bayesieve.samplers.regression import cycle
from bayesieve.samplers.regression.candidates import new_candidates
from bayesieve.samplers.regression.evidence import log_marginals
from bayesieve.samplers.regression.modes import Visits, new_jumps
from bayesieve.samplers.regression.sampler import RegressionSampler
from bayesieve.samplers.regression.tuning import KEEPING, KINDS, QUADRATIC, REDRAWING

C = 12.0


@cache
def target_of(kind, c=None, forced=None, utilities=False):
    case = plain.problem(kind)
    with pm.Model() as model:
        gamma = bs.Subset("gamma", 2, 0 if forced else plain.LARGEST, forced=forced, shape=plain.VARIABLES)
        if utilities:
            bs.MultinomialProbit("y", case.X, gamma, c, utilities=True, observed=case.y)
        else:
            bs.Regression("y", case.X, gamma, plain.family_name(kind), c=c, observed=case.y, **case.more)
    return Target.of(distribution_of(model["y"]).family, fixed_prior(model["gamma"]))


def chain_of(target, moves="default"):
    return RegressionSampler(target, moves).chain(target, np.random.default_rng(1), target.prior.start(), 1)


def exact(kind, c=None):
    return plain.posterior(plain.enumerated(kind, c), subset_prior(plain.VARIABLES))[0]


def making(kind, excursion, c=None):
    """A chain with one kind of excursion, whose variables are offered and taken out very unevenly."""
    chain = chain_of(target_of(kind, c))
    chain.schedule.excursions["chance"] = np.arange(KINDS) == excursion
    chain.selection = chain.selection._replace(jumps=new_jumps([], []))
    lists = new_candidates(chain.listed, np.ones(4), np.array([0.1, 1.0, 0.3, 0.6]), 8, 1)
    offered = np.full((3, 8), -1)
    offered[:, :2] = [[0, 1], [0, 2], [0, 3]]
    chain.candidates = lists._replace(
        lists=offered, first_slots=np.array([0, 3, 4, 5, 6]), shares=np.array([3, 1, 1, 1]) / 3
    )
    return chain


@pytest.mark.parametrize(
    ("kind", "excursion"),
    [
        *(
            (kind, each)
            for kind in ("two classes", "student", "count")
            for each in (QUADRATIC, REDRAWING, KEEPING)
        ),
        ("three classes", REDRAWING),
        ("three classes", KEEPING),
    ],
)
def test_each_excursion_alone_samples_the_posterior(kind, excursion):
    assert errors_off(making(kind, excursion).draw(12_000).indicators, exact(kind)) < 4.5


@pytest.mark.parametrize("excursion", [QUADRATIC, REDRAWING, KEEPING])
def test_an_excursion_fails_without_the_chance_of_being_offered(excursion):
    chain = making("two classes", excursion)
    chain.candidates.shares[:] = 1
    assert errors_off(chain.draw(12_000).indicators, exact("two classes")) > 8


@pytest.mark.parametrize("checked", [True, False])
def test_a_wrong_stand_in_costs_speed_and_only_the_check_keeps_it_exact(checked):
    chain = making("two classes", QUADRATIC)
    chain.likelihoods[0].quadratic.products[:] *= [0.6, 1.2, 1, 2]
    chain.schedule.excursions["checked"] = checked
    off = errors_off(chain.draw(30_000).indicators, exact("two classes"))
    assert off < 4.5 if checked else off > 8


@pytest.mark.parametrize("is_even", [True, False])
def test_jumps_alone_sample_the_posterior_if_each_is_listed_as_often_as_its_reverse(is_even):
    chain, singles = making("student", KEEPING), list(np.arange(4)[:, None])
    jumps = new_jumps(singles, [[{0}, {1, 2}, {1, 3}, {2, 3}]])
    if not is_even:
        jumps = jumps._make(part.repeat(1 + 30 * (jumps.states[:, 0] == 1), axis=0) for part in jumps)
    chain.selection = chain.selection._replace(jumps=jumps)
    chain.candidates.looseness[:], chain.candidates.lists[:] = 0, -1
    off = errors_off(chain.draw(20_000).indicators, exact("student"))
    assert off < 4.5 if is_even else off > 8


def test_the_modes_are_the_most_frequent_sets_of_the_variables_that_vary():
    visits = Visits(5)
    for row, count in (
        ([1, 0, 0, 1, 0], 30),
        ([0, 1, 1, 1, 0], 60),
        ([0, 1, 1, 1, 1], 1),
        ([1, 0, 0, 1, 0], 9),
    ):
        visits.add(np.tile(np.int8(row), (count, 1)))
    assert visits.modes() == [[{1, 2}, {0}]]


def test_renewing_the_lists_is_exact_and_does_not_depend_on_the_slices():
    whole, sliced = (chain_of(target_of("two classes")) for _ in range(2))
    for chain in (whole, sliced):
        chain.tune(100, 1.0)
    drawn = whole.draw(5000, 3).indicators
    assert errors_off(drawn, exact("two classes")) < 4.5
    np.testing.assert_array_equal(np.vstack([sliced.draw(7, 3).indicators for _ in range(100)]), drawn[:700])


def test_a_coefficient_whose_likelihood_is_flat_on_one_side_is_summed_out_exactly():
    """The carriers of a rare variable are all cases. Each group's mean is independent under the g-prior."""
    carrier, y, c = np.arange(400) < 4, np.arange(400) % 4 == 0, 2000.0
    y, grid = y | carrier, np.linspace(-150, 150, 300_001)

    def log_marginal(cases):
        terms = cases.sum() * special.log_ndtr(grid) + (~cases).sum() * special.log_ndtr(-grid)
        return special.logsumexp(terms + stats.norm.logpdf(grid, 0, np.sqrt(c / len(cases))), b=1e-3)

    log_odds = log_marginal(y[carrier]) + log_marginal(y[~carrier]) - log_marginal(y)
    with pm.Model() as model:
        gamma = pm.Bernoulli("gamma", special.expit(-log_odds), shape=1)
        bs.MultinomialProbit("y", carrier[:, None], gamma, c, observed=y)
    chain = chain_of(Target.of(distribution_of(model["y"]).family, fixed_prior(model["gamma"])))
    assert errors_off(chain.draw(20_000).indicators, np.array([0.5])) < 4.5


def along(kind, move, c=C):
    """Draws of one move in a fixed subset, as a distance along the line that it keeps to; and its mean."""
    chain, case = chain_of(target_of(kind, c, forced=(0,))), plain.problem(kind)
    chain.schedule.within["count"] = np.arange(3) == move
    start = chain.draw(1).latent["parameters"][0]
    start[-2] += start[-1] * case.X[:, 0].mean()
    grid = np.linspace(-6, 6, 2001)
    points, place = np.tile(start, (len(grid), 1)), {cycle.PARAMETERS: 1, cycle.STRETCH: -1, None: 0}[move]
    points[:, place if move != cycle.STRETCH else slice(1, -2)] += (
        grid[:, None] if move == cycle.STRETCH else grid
    )
    points[:, -2:] *= np.exp(grid[:, None] * (move == cycle.STRETCH))
    with np.errstate(all="ignore"):
        weights = special.softmax(plain.log_joint(case, [0], points, c) + 2 * grid * (move == cycle.STRETCH))
    return chain, place, weights @ points[:, place]


def off_in_a_subset(name, draw):
    """How many errors one kind of move is off. ``draw`` takes a chain and gives its parameters."""
    if name == "hamiltonian":
        chain = chain_of(target_of("two classes", C, forced=(0,)))
        chain.schedule.within["count"], chain.schedule.within["step"] = (1, 0, 0), 1.5
        chain.likelihoods[0].part.typical[:] *= 3
        drawn, table = draw(chain), plain.enumerated("two classes", C)
        return continuous_errors_off(drawn[:, -1], table[0].iloc[1])
    kind, move, c = {
        "move_parameters": ("normal", cycle.PARAMETERS, C),
        "stretch": ("ordinal", cycle.STRETCH, C),
        "move_c": ("normal", None, None),
    }[name]
    chain, place, expected = along(kind, move, c)
    return continuous_errors_off(draw(chain)[:, place], expected)


def continuous_errors_off(draws, expected):
    return abs(draws.mean() - expected) / stats.sem(draws.reshape(50, -1).mean(axis=1))


BREAKS = {
    "hamiltonian": (
        "moved - 0.5 * dot(momentum, momentum) - before",
        "moved - value - 0.5 * dot(position, position)",
    ),
    "move_parameters": (
        "value + _log_priors(part, sums) - before",
        "value + _log_priors(part, sums) - before + parameters[0] - was[0]",
    ),
    "stretch": (" + coefficient_count(part) * log_factor", ""),
    "move_c": ("accept(proposed - value, rng)", "accept(proposed - value + now.log_c - was, rng)"),
}


@pytest.mark.parametrize("name", BREAKS)
def test_each_move_within_a_subset_matches_quadrature(name):
    assert off_in_a_subset(name, lambda chain: chain.draw(20_000).latent["parameters"]) < 4.5


@pytest.mark.slow
@pytest.mark.parametrize("name", BREAKS)
def test_a_move_within_a_subset_fails_with_a_broken_ratio(name):
    def recompiled(function, decorator, names, old="", new=""):
        source = inspect.getsource(function.py_func).split("\n", 1)[1]
        assert old in source
        exec(source.replace(old, new), names := function.py_func.__globals__ | names)
        return decorator(names[function.__name__])

    broken = recompiled(getattr(cycle, name), inner_kernel, {}, *BREAKS[name])
    move, record = (
        recompiled(cycle._move_within, kernel, {name: broken}),
        recompiled(cycle.record, kernel, {}),
    )

    def draw(chain):
        part, drawn = chain.likelihoods[0].part, np.zeros((20_000, chain.draw(1).latent["parameters"].size))
        for row in drawn:
            move(part, chain.schedule.within[0], chain.schedule.spreads[0], chain.rng)
            record(part, row)
        return drawn

    assert off_in_a_subset(name, draw) > 6


@pytest.mark.parametrize(("kind", "c"), [("two classes", C), ("three classes", C), ("two classes", None)])
def test_the_published_scan_samples_the_posterior(kind, c):
    chain = chain_of(target_of(kind, c), "published")
    assert errors_off(chain.draw(5000, thin=8).indicators, exact(kind, c)) < 4.5


@pytest.mark.parametrize("moves", ["default", "published"])
def test_stored_utilities_go_with_their_indicators(moves):
    """Given the indicators and the classes, a utility vector's length is free of both: chi-squared."""
    target = target_of("three classes", C, utilities=True)
    (family,), draws, squares = target.families, chain_of(target, moves).draw(300, thin=30), []
    for indicators, utility in zip(draws.indicators, draws.latent["utility"], strict=True):
        assert (utility.argmax(axis=1) == family.observed).all()
        basis = np.linalg.qr(family.terms(indicators, family.training_rows))[0]
        squares.append((utility**2).sum() - family.shrinkage * ((basis.T @ utility) ** 2).sum())
    assert stats.kstest(squares, stats.chi2(3 * plain.ROWS).cdf).pvalue > 1e-4


@pytest.mark.parametrize("kind", ["two classes", "three classes"])
def test_marginal_likelihoods_match_quadrature(kind):
    table, (family,) = plain.enumerated(kind, C), target_of(kind, C).families
    states = as_indicators(table.index, plain.VARIABLES).repeat(20, axis=0)
    found = log_marginals(family, states, np.zeros((len(states), 0)), np.random.default_rng(0))
    np.testing.assert_allclose(found.reshape(-1, 20).mean(axis=1), table["log_marginal"], atol=0.06)


@pytest.mark.parametrize("moves", ["default", "published"])
def test_the_factors_do_not_drift_between_draws(moves):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(14, 1)) + 1e-4 * rng.normal(size=(14, 8))
    model = bs.probit_model(X, np.arange(14) % 2, c=0.5, expected_size=20)
    chain = chain_of(Target.of(distribution_of(model["y"]).family, fixed_prior(model["gamma"])), moves)
    assert chain.draw(4, thin=3000).indicators.sum(axis=1).max() > 1
    part = chain.part if moves == "published" else chain.likelihoods[0].part
    basis, size = part.basis, part.basis.size[0]
    np.testing.assert_allclose(basis.q[:size] @ basis.q[:size].T, np.eye(size), atol=1e-10)
    product = np.tril(basis.r[:size, :size]) @ basis.q[:size]
    np.testing.assert_allclose(product[1:], part.predictors.dense[basis.members[1:size]], atol=1e-12)
