"""A background, groups and kinship, against closed forms and against plain simulation from the prior."""

import inspect
from functools import cache
from itertools import combinations, product

import numpy as np
import pymc as pm
import pytest
from reference import errors_off
from scipy import special, stats

import bayesieve as bs
from bayesieve.kernels.runtime.compiled import inner_kernel, kernel
from bayesieve.models.core.distribution import distribution_of
from bayesieve.models.priors.prior_distribution import fixed_prior
from bayesieve.models.regression.parameters import Parameters
from bayesieve.samplers.chain import Target
from bayesieve.samplers.regression import transport
from bayesieve.samplers.regression.sampler import RegressionSampler
from bayesieve.samplers.regression.tuning import COLLAPSED, KINDS

ROWS, COLUMNS, C, RATE = 9, 3, 6.0, 0.3
SETS = [list(each) for size in range(COLUMNS + 1) for each in combinations(range(COLUMNS), size)]
_rng = np.random.default_rng(5)
GROUPS = np.arange(ROWS) % 3
X = _rng.normal(size=(ROWS, COLUMNS)) + np.outer(GROUPS, [0, 1, 0])
KINSHIP = 3 * 0.7 ** np.abs(np.subtract.outer(np.arange(ROWS), np.arange(ROWS)))
HIDDEN = X[:, 0] + GROUPS + 0.5 * _rng.normal(size=ROWS)
OUTCOMES = {"normal": HIDDEN, "two": stats.rankdata(HIDDEN) > 4, "three": (stats.rankdata(HIDDEN) - 1) // 3}
CENTRED = X - X.mean(axis=0)
FACTORS = {
    "background": CENTRED / CENTRED.std(axis=0) / COLUMNS**0.5,
    "kinship": np.linalg.cholesky(KINSHIP / 3),
    "groups": np.eye(3)[GROUPS],
}


def model_of(kind, parts):
    given = {"background": True, "kinship": KINSHIP, "groups": GROUPS}
    settings = {"c": C, "observed": OUTCOMES[kind], **{part: given[part] for part in parts}}
    with pm.Model() as model:
        likelihood = bs.Regression if kind == "normal" else bs.MultinomialProbit
        likelihood("y", X, pm.Bernoulli("gamma", RATE, shape=COLUMNS), **settings)
    return model


def basis(members):
    return np.linalg.qr(CENTRED[:, members])[0]


def normal_cells(members, parts):
    """The weight and the spreads over the noise's, on a grid. The intercept and the scale are summed out."""
    logs = np.linspace(-5, 5, 26)
    axes = [list(zip(np.exp(logs), special.softmax(-(logs**2) / 2), strict=True)) for _ in parts]
    if parts[0] == "background":
        axes[0].append((0.0, 1.0))
    spreads, chances = np.array(list(product(*axes))).transpose(2, 0, 1)
    kernels = np.array([FACTORS[part] @ FACTORS[part].T for part in parts])
    covariance = np.eye(ROWS) + C * basis(members) @ basis(members).T + np.tensordot(spreads**2, kernels, 1)
    contrasts = np.linalg.svd(np.ones((1, ROWS)))[2][1:]
    covariance, y = contrasts @ covariance @ contrasts.T, contrasts @ HIDDEN
    squares = np.linalg.inv(covariance) @ y @ y
    return chances.prod(axis=1) * np.linalg.det(covariance) ** -0.5 * squares ** ((1 - ROWS) / 2), spreads


def probit_cells(members, parts, codes, count=60_000):
    """The same by drawing each class's mean from the prior. A row's own noise is summed out by quadrature."""
    rng, classes = np.random.default_rng(0), codes.max() + 1
    spreads = rng.lognormal(size=(count, len(parts)))
    spreads[:, 0] *= (rng.random(count) < 0.5) | (parts[0] != "background")
    terms = np.column_stack([np.full(ROWS, ROWS**-0.5), basis(members)])
    means = C**0.5 * rng.normal(size=(count, classes, terms.shape[1])) @ terms.T
    for part, spread in zip(parts, spreads.T, strict=True):
        means += (
            spread[:, None, None]
            * rng.normal(size=(count, classes, FACTORS[part].shape[1]))
            @ FACTORS[part].T
        )
    gaps = means[:, codes, np.arange(ROWS)][:, None] - means
    if classes == 2:
        return special.ndtr(gaps.sum(axis=1) / 2**0.5).prod(axis=1), spreads
    is_own, (nodes, weights) = np.arange(classes)[:, None] == codes, special.roots_hermitenorm(9)
    wins = [np.where(is_own, 1, special.ndtr(gaps + node)).prod(axis=1) for node in nodes]
    return np.tensordot(weights / weights.sum(), wins, 1).prod(axis=1), spreads


@cache
def exact(kind, parts):
    """The probability of each variable, and of each spread's being over the size of the noise."""
    total, sums = 0.0, np.zeros(COLUMNS + len(parts))
    for members in SETS:
        weights, spreads = (
            normal_cells(members, parts)
            if kind == "normal"
            else probit_cells(members, parts, OUTCOMES[kind].astype(int), 150_000)
        )
        weights = weights * (RATE / (1 - RATE)) ** len(members)
        total += weights.sum()
        sums += np.append(np.isin(range(COLUMNS), members) * weights.sum(), weights @ squashed(spreads))
    return sums / total


def squashed(spreads):
    return spreads / (1 + spreads)


def chain_of(kind, parts, moves="default"):
    model = model_of(kind, parts)
    target = Target.of(distribution_of(model["y"]).family, fixed_prior(model["gamma"]))
    chain = RegressionSampler(target, moves).chain(target, np.random.default_rng(1), target.prior.start(), 1)
    chain.tune(200, 1.0)
    return chain, target.families[0]


def summary(family, indicators, parameters):
    drawn = Parameters.of(parameters, family)
    return np.hstack(
        [indicators, squashed(drawn.spreads / np.reshape(family.outcome.noise_size(drawn.own), (-1, 1)))]
    )


def off(chain, family, expected, count=6000):
    draws = chain.draw(count)
    return errors_off(summary(family, draws.indicators, draws.latent["parameters"]), expected)


BOTH, ALONE = ("background", "groups"), ("background",)
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "parts"),
    [
        ("normal", ALONE),
        ("normal", BOTH),
        ("normal", ("kinship", "groups")),
        ("two", BOTH),
        pytest.param("two", ("kinship",), marks=slow),
        pytest.param("three", BOTH, marks=slow),
    ],
)
def test_all_moves_together_sample_the_posterior(kind, parts):
    assert off(*chain_of(kind, parts), exact(kind, parts)) < 4.5


@pytest.mark.parametrize(("kind", "trades"), [("normal", False), ("two", False), ("two", True)])
def test_the_collapsed_excursion_and_the_effects_moves_suffice(kind, trades):
    chain, family = chain_of(kind, BOTH)
    chain.likelihoods[0].collapsed.now["trades"] = trades
    chain.schedule.excursions["chance"], chain.schedule.within_chance[:] = (
        np.arange(KINDS) == COLLAPSED,
        kind == "normal",
    )
    assert off(chain, family, exact(kind, BOTH)) < 4.5


@pytest.mark.parametrize("checked", [True, False])
def test_a_wrong_stand_in_is_made_up_for_by_the_check_alone(checked):
    chain, family = chain_of("two", BOTH)
    chain.schedule.excursions["chance"] = 3 * (np.arange(KINDS) == COLLAPSED)
    chain.schedule.excursions["checked"] = checked
    chain.likelihoods[0].collapsed.rows[transport.MEAN_PREDICTOR, 0, :ROWS] += 1.5 * CENTRED[:, 2]
    found = off(chain, family, exact("two", BOTH))
    assert found < 4.5 if checked else found > 8


def test_trading_carries_a_learned_c_along():
    found = []
    for trades in (False, True):
        target = Target.of(
            distribution_of(
                (model := bs.probit_model(X, OUTCOMES["two"], background=True, groups=GROUPS))["y"]
            ).family,
            fixed_prior(model["gamma"]),
        )
        chain = RegressionSampler(target).chain(target, np.random.default_rng(1), target.prior.start(), 1)
        chain.tune(200, 1.0)
        chain.likelihoods[0].collapsed.now["trades"] = trades
        drawn = Parameters.of(chain.draw(8000).latent["parameters"], target.families[0])
        found.append(np.column_stack([drawn.log_c, squashed(drawn.spreads)]).reshape(50, -1, 3).mean(axis=1))
    assert np.abs(stats.ttest_ind(*found).statistic).max() < 4.5


def test_the_published_scan_takes_random_effects_too():
    assert off(*chain_of("two", BOTH, "published"), exact("two", BOTH)) < 4.5


@slow
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("trajectory", "", ""),
        ("trajectory", "gap - _energy(state) - before", "-_energy(state) - before + gap / 2"),
        ("trade", " + rows * math.log(factor)", ""),
        ("move_spread", " + moved - gap", ""),
        (
            "move_spread",
            "+ log_hyperprior(part)",
            "+ log_hyperprior(part) + math.log(part.spreads[effect] / spread)",
        ),
    ],
)
def test_a_move_of_the_effects_fails_with_a_broken_ratio(name, old, new):
    def recompiled(function, decorator, names, old="", new=""):
        source = inspect.getsource(function.py_func).split("\n", 1)[1]
        assert old in source
        exec(source.replace(old, new), names := function.py_func.__globals__ | names)
        return decorator(names[function.__name__])

    move = recompiled(
        transport.move_effects,
        kernel,
        {name: recompiled(getattr(transport, name), inner_kernel, {}, old, new)},
    )
    (chain, _), members, drawn = chain_of("two", BOTH), np.zeros(0, np.int64), []
    part, state = chain.likelihoods[0].part, chain.likelihoods[0].collapsed
    chain._go_to(np.zeros(COLUMNS, np.int8))
    state.now["tuning"], state.steps[:] = False, 1.2
    state.rows[transport.MEAN_PREDICTOR, 0, :ROWS] += CENTRED[:, 2]
    state.now["seen"], state.now["trades"] = transport.NONE, name == "trade"
    for _ in range(20_000):
        move(state, part, members, chain.rng)
        drawn.append(squashed(part.spreads))
    weights, spreads = probit_cells([], BOTH, OUTCOMES["two"].astype(int), 1_000_000)
    found = errors_off(np.array(drawn), weights @ squashed(spreads) / weights.sum())
    assert found > 6 if old else found < 4.5


def test_the_declared_density_is_the_one_that_is_sampled():
    """Along any line, PyMC's logp of a normal outcome differs from the plain one by a constant."""
    model, rng = model_of("normal", ("background", "kinship", "groups")), np.random.default_rng(0)
    family, logp, gaps = distribution_of(model["y"]).family, model.compile_logp(mode="FAST_COMPILE"), []
    for _ in range(3):
        vector = 0.5 * rng.normal(size=Parameters.length(family))
        drawn = Parameters.of(vector, family)
        drawn.spreads[:], noise = rng.lognormal(size=3), np.exp(drawn.own[0])
        predictor = family.predictor(np.zeros(COLUMNS), family.training_rows, drawn)[0]
        plain = (
            stats.norm.logpdf(HIDDEN, predictor, noise).sum()
            + stats.lognorm.logpdf(drawn.spreads, 1, scale=noise).sum()
        )
        plain += sum(stats.norm.logpdf(each).sum() for each in drawn.scores)
        gaps.append(logp({"gamma": np.zeros(COLUMNS, int), "y_parameters": vector}) - plain)
    np.testing.assert_allclose(gaps, 3 * np.log(1 - RATE) + np.log(0.5))
    for effect, factor in zip(family.random_effects, FACTORS.values(), strict=True):
        for reach in (effect.training_reach, effect.reach(X, np.ones((ROWS, 1)), family.relations)):
            np.testing.assert_allclose(
                reach.loadings @ (reach.loadings.T @ np.eye(ROWS)), factor @ factor.T, atol=1e-9
            )
