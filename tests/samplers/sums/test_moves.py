"""Sums of rules against an enumeration of all sums of three variables, and each move on its own."""

from functools import cache
from itertools import combinations, product
from math import comb, exp

import numpy as np
import pymc as pm
import pytest
from reference import errors_off

import bayesieve as bs
from bayesieve.models.core.distribution import distribution_of
from bayesieve.models.priors.prior_distribution import fixed_prior
from bayesieve.models.sums.terms import BLANK, LINEAR, STRIDE, XOR
from bayesieve.samplers.chain import Target
from bayesieve.samplers.regression.tuning import COLLAPSED, KEEPING, KINDS, QUADRATIC, REDRAWING
from bayesieve.samplers.sums import proposals
from bayesieve.samplers.sums.sampler import SumSampler
from bayesieve.samplers.weighted import weighted

ROWS, C, RATE, REUSE = 24, 10.0, 0.4, 0.03
X = np.array(list(product([0, 1], [0, 1], [0, 1, 2])) * 2)
NOISE = np.random.default_rng(3).normal(size=(ROWS, 2))
Y = 1.3 * X[:, 0] * (X[:, 2] > 0) + 0.6 * X[:, 1] + NOISE[:, 0]
GROUPS = (X[:, 1] + 2 * (NOISE[:, 1] > 0)).astype(int)


def all_terms():
    """Each one's column, variables, weight, and what the tests count of it."""
    sides = [[X[:, 0] > 0], [X[:, 1] > 0], [X[:, 2] > 0, X[:, 2] > 1]]
    yield X[:, 2], {2}, REUSE / 2, "linear"
    for size in (1, 2, 3):
        for variables in combinations(range(3), size):
            for cuts in (options := list(product(*(sides[each] for each in variables)))):
                weight = REUSE**size / len(options)
                if size == 1:
                    yield cuts[0], set(variables), weight / len(options), 1
                    continue
                yield np.sum(cuts, axis=0) % 2, set(variables), 0.2 * weight, "xor"
                for signs in product([False, True], repeat=size):
                    yield (
                        np.equal(cuts, np.c_[list(signs)]).all(axis=0),
                        set(variables),
                        0.8 * weight / 2**size,
                        size,
                    )


def normaliser(count):
    """Of all sets of terms that use all of so many variables, by inclusion and exclusion."""
    return sum((-1) ** (count - j) * comb(count, j) * exp((1 + REUSE) ** j - 1) for j in range(count + 1))


@cache
def exact(penalty=0.0, grouped=False):
    """Each variable's probability, and that of having a term of each kind. Five terms weigh under 1e-3."""
    columns, variables, weights, kinds = zip(*all_terms(), strict=True)
    marks = np.array(
        [
            [each in own for each in range(3)] + [kind == each for each in (1, 2, 3, "xor", "linear")]
            for own, kind in zip(variables, kinds, strict=True)
        ]
    )
    contrasts, logs = (
        np.linalg.svd(np.ones((1, ROWS)))[2][1:],
        np.linspace(-4, 4, 11) if grouped else [-np.inf],
    )
    columns, y, shared = contrasts @ np.array(columns, float).T, contrasts @ Y, contrasts @ np.eye(4)[GROUPS]
    found, gram, normalisers = [], columns.T @ columns, np.array([normaliser(count) for count in range(4)])
    for size in range(5):
        sums = np.array(list(combinations(range(len(weights)), size)), int)
        sums = sums[np.linalg.det(gram[sums[:, :, None], sums[:, None]]) > 1e-6]
        own, used, total = (sums[:, :, None], sums[:, None]), marks[sums].any(axis=1), 0.0
        for log in logs:
            inverse = np.linalg.inv(np.eye(ROWS - 1) + np.exp(2 * log) * shared @ shared.T)
            precision, pull = (columns.T @ inverse @ columns + gram / C)[own], (y @ inverse @ columns)[sums]
            left = y @ inverse @ y - (np.linalg.solve(precision, pull[..., None])[..., 0] * pull).sum(axis=1)
            volume = np.linalg.det(gram[own] / C) / np.linalg.det(precision) * np.linalg.det(inverse)
            total += volume**0.5 * left ** ((1 - ROWS) / 2) * (np.exp(-(log**2) / 2) if grouped else 1)
        count = used[:, :3].sum(axis=1)
        prior = np.array(weights)[sums].prod(axis=1) / normalisers[count] * (RATE / (1 - RATE)) ** count
        found.append(np.column_stack([total * prior * np.exp(-penalty * used[:, 0] * used[:, 2]), used]))
    table = np.vstack(found)
    return table[:, 0] @ table[:, 1:] / table[:, 0].sum()


def summary(indicators, summands):
    sizes, operators = (summands[..., 1:] != BLANK).sum(axis=-1), summands[..., 0]
    plain = [(sizes == size) & (operators != XOR) & (operators != LINEAR) for size in (1, 2, 3)]
    marks = np.stack([*plain, operators == XOR, operators == LINEAR], axis=-1).any(axis=-2)
    return np.concatenate([indicators, marks], axis=-1).reshape(-1, 8)


def model_of(penalty=0.0, **settings):
    with pm.Model() as model:
        gamma = pm.Bernoulli("gamma", RATE, shape=3)
        if penalty:
            pm.Potential("apart", -penalty * gamma[0] * gamma[2])
        bs.RuleSum("y", X, gamma, max_literals=3, c=C, **{"observed": Y, **settings})
    return model


@cache
def prepared(grouped):
    model = model_of(groups=GROUPS if grouped else None)
    target = Target.of(distribution_of(model["y"]).family, fixed_prior(model["gamma"]))
    return SumSampler(target), target


def chain_of(grouped=False):
    sampler, target = prepared(grouped)
    chain = sampler.chain(target, np.random.default_rng(1), target.prior.start(), 1)
    chain.tune(100, 1.0)
    return chain


def off(chain, expected, count=8000):
    draws = chain.draw(count)
    return errors_off(summary(draws.indicators, draws.latent["summands"]), expected)


def making(move):
    """Most moves keep the number of terms or of literals, so a few others lead between those."""
    chain, shares = chain_of(), np.eye(proposals.MOVES)[[move, proposals.ADD_OR_DROP]].T @ [1, 0.03]
    chain.next_lists = 10**9  # or it would renew its proposals
    chain.proposals = chain.proposals._replace(
        moves=weighted(shares), variables=weighted(np.array([5.0, 1, 2]))
    )
    chain.schedule.excursions["steps"][QUADRATIC] = 100
    return chain


@pytest.mark.parametrize("move", range(proposals.MOVES))
def test_each_move_samples_the_posterior(move):
    assert off(making(move), exact()) < 4.5


@pytest.mark.parametrize(
    "move",
    [
        proposals.ADD_OR_DROP,
        proposals.REPLACE,
        proposals.TWO_FOR_ONE,
        proposals.GROW_OR_SHRINK,
        proposals.SWAP,
    ],
)
def test_a_move_fails_without_its_chance_of_being_proposed(move):
    chain = making(move)
    is_whole = move < proposals.GROW_OR_SHRINK
    chances = chain.proposals.terms if is_whole else chain.proposals.variables
    chances.log_probability[:] = chances.log_probability.mean()
    assert off(chain, exact()) > 8


@pytest.mark.parametrize("part", ["chances", "weights"])
def test_a_jump_fails_without_either_part_of_its_ratio(part):
    sums = (chain := making(proposals.JUMP)).proposals.sums
    (sums.chances.log_probability if part == "chances" else sums.log_weight)[:] = 0
    assert off(chain, exact()) > 8


@pytest.mark.parametrize("kind", [QUADRATIC, REDRAWING, KEEPING, COLLAPSED])
def test_each_excursion_samples_the_posterior_beside_groups(kind):
    chain = chain_of(grouped=True)
    chain.schedule.excursions["chance"] = np.arange(KINDS) == kind
    assert off(chain, exact(grouped=True)) < 4.5


def test_a_potential_on_the_variables_is_honoured():
    drawn = bs.sample(model_of(2.0), draws=2000, random_seed=1)["posterior"]
    found = summary(drawn["gamma"].values, drawn["y_summands"].values)
    assert errors_off(found, exact(2.0)) < 4.5 < 8 < errors_off(found, exact())


@pytest.mark.slow
def test_plain_pymc_samples_it_too():
    drawn = pm.sample(
        2000, chains=2, cores=1, model=model_of(), random_seed=1, quiet=True, compute_convergence_checks=False
    )["posterior"]
    assert errors_off(summary(drawn["gamma"].values, drawn["y_summands"].values), exact()) < 4.5


@pytest.mark.slow
def test_a_sum_for_two_classes_is_calibrated_over_data_from_the_prior():
    """The posterior's mean, over data that were drawn with the truth, is the truth's."""
    model, rng, gaps = model_of(observed=Y > 1), np.random.default_rng(0), []
    family, priors = (
        distribution_of(model["y"]).family,
        [distribution_of(model[f"y_{each}"]) for each in ("summands", "parameters")],
    )
    while len(gaps) < 400:
        gamma = (rng.random(3) < RATE).astype(np.int8)
        truth = family.given({"summands": (terms := priors[0].sample(rng, indicators=gamma))})
        units = truth.selected(gamma).units
        if (np.linalg.eigvalsh(units @ units.T) < 1e-8).any():
            continue
        y = truth.given({"parameters": priors[1].sample(rng, indicators=gamma, summands=terms)}).simulate(
            gamma, None, rng, False
        )
        target = Target.of(family.with_observed(y), fixed_prior(model["gamma"]))
        draws = SumSampler(target).chain(target, rng, target.prior.start(), 1).draw(200)
        found = summary(draws.indicators, draws.latent["summands"])[50:].mean(axis=0)
        miss = summary(gamma, terms)[0] - found
        gaps.append([*miss, miss @ (found - 0.5)])
    assert np.abs(np.mean(gaps, axis=0) / np.std(gaps, axis=0)).max() * len(gaps) ** 0.5 < 4


def test_the_declared_prior_of_the_terms_is_the_enumerated_one():
    model = model_of()
    terms, logp = (
        model.initial_point()["y_summands"],
        model.compile_logp(model["y_summands"], mode="FAST_COMPILE"),
    )
    terms[:2] = [[XOR, 0, 2 * STRIDE + 2, BLANK], [LINEAR, 2 * STRIDE, BLANK, BLANK]]
    point = {
        "gamma": np.array([1, 0, 1]),
        "y_summands": terms,
        "y_parameters": model.initial_point()["y_parameters"],
    }
    weight = 0.2 * REUSE**2 / 2 * REUSE / 2
    assert logp(point) == pytest.approx(np.log(weight / 2 / (normaliser(2))), abs=1e-3)
    assert logp(point | {"gamma": np.array([1, 1, 1])}) == -np.inf
