import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from scipy.stats import nbinom

import bayesieve as bs
from bayesieve.diagnostics.answers.scores import score_table
from bayesieve.kernels.concordance import concordant_pairs
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.outcomes.continuous import Normal
from bayesieve.models.outcomes.counts import Counts
from bayesieve.models.outcomes.scores import ClassTargets, Forecast
from bayesieve.models.outcomes.survival import Survival
from bayesieve.samplers.pymc.blocks import likelihood_of
from bayesieve.workflows.validation.held_out import baseline_folds


def test_scores_match_a_hand_calculation_and_ties_share_the_credit():
    outcome = ClassTargets(np.array([[0], [0], [0], [1], [-1]]), np.array([2]), np.full((5, 1), -1), True)
    found = outcome.scores(Forecast(np.array([[0.2], [0.6], [0.5], [0.9], [0.1]]), None))
    assert {name: score.value for name, score in found.items()} == pytest.approx(
        {"accuracy": 2.5 / 4, "balanced_accuracy": 0.75, "log_loss": -np.log([0.8, 0.4, 0.5, 0.9]).mean()}
    )


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.booleans(), st.integers(0, 3)), min_size=1)
)
def test_concordant_pairs_match_a_look_at_every_pair(rows):
    entry, length, event, risk = map(np.array, zip(*rows, strict=True))
    time = entry + length
    outlasts = (time > time[:, None]) | ((time == time[:, None]) & ~event)
    pairs = event[:, None] & outlasts & ((entry < time[:, None]) | (entry == 0))
    right = pairs * (np.sign(risk[:, None] - risk) + 1) / 2
    expected = [each.sum(axis=0) + each.sum(axis=1) for each in (right, pairs)]
    np.testing.assert_allclose(concordant_pairs(entry, time, event, risk), expected)


def scored(kind, rng, count=150):
    signal = rng.normal(size=count)
    noisy, density = signal + rng.normal(size=count), -rng.exponential(size=count)
    if kind == "classes":
        chance = 1 / (1 + np.exp(1 - signal))
        return Classes.of(noisy > 1), Forecast(np.column_stack([1 - chance, chance]), density)
    outcome = Normal.of(noisy) if kind == "normal" else Survival.of(np.exp(-noisy), rng.random(count) < 0.6)
    return outcome, Forecast(signal[:, None], density)


@pytest.mark.parametrize("kind", ["classes", "normal", "survival"])
def test_the_stated_errors_are_the_spread_between_samples(kind):
    rng, tables = np.random.default_rng(0), []
    guess = scored(kind, rng)[1]
    for _ in range(300):
        outcome, forecast = scored(kind, rng)
        tables.append(score_table(outcome, forecast, Forecast(*(rng.permutation(part) for part in guess))))
    _, _, error, gain, gain_error = np.moveaxis(tables, 1, 0)
    np.testing.assert_allclose(np.std(tables, axis=0)[0], error.mean(axis=0), rtol=0.15)
    assert gain.mean(axis=0)[0] > 0
    assert gain.std(axis=0)[0] == pytest.approx(gain_error.mean(axis=0)[0], rel=0.15)


def test_copies_in_one_group_add_no_certainty():
    outcome, forecast = scored("normal", np.random.default_rng(0))
    rows = np.arange(len(outcome)).repeat(3)
    copied = outcome.take(rows), Forecast(*(part[rows] for part in forecast))
    np.testing.assert_allclose(
        score_table(*copied, copied[0].baseline(outcome), rows),
        score_table(outcome, forecast, outcome.baseline(outcome)),
    )


@pytest.mark.parametrize("mean", [3, 20_000])
def test_the_baseline_of_counts_learns_their_dispersion(mean):
    truth = nbinom(2, 2 / (2 + mean))
    counts = Counts.of(truth.rvs(2000, random_state=0))
    assert counts.baseline(counts).log_density.mean() == pytest.approx(
        truth.logpmf(counts.values).mean(), abs=0.01
    )


def test_the_baseline_of_each_fold_knows_a_fixed_offset():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(400, 2)), rng.uniform(1, 100, 400)
    counts, folds = rng.poisson(0.3 * exposure), np.split(np.arange(400), 2)
    found = baseline_folds(
        likelihood_of(bs.regression_model(X, counts, offset=np.log(exposure))["y"]).family, folds
    )
    rates = [counts[fold].sum() / exposure[fold].sum() for fold in folds[::-1]]
    np.testing.assert_allclose(found.predictions[:, 0], np.repeat(rates, 200) * exposure, rtol=0.01)


@pytest.mark.parametrize("kind", ["classes", "normal", "survival"])
def test_a_constant_offset_leaves_the_baseline_and_a_true_one_improves_it(kind):
    rng = np.random.default_rng(0)
    outcome, forecast = scored(kind, rng)
    signal = forecast.predictions[:, -1]
    shift = outcome.offset_factor * (logit(signal) if kind == "classes" else signal)
    plain, moved = outcome.baseline(outcome), outcome.null_forecast(outcome, 3.0, 3.0)
    assert moved.log_density.mean() == pytest.approx(plain.log_density.mean(), abs=1e-3)
    assert (score_table(outcome, outcome.null_forecast(outcome, shift, shift), plain).loc["gain"] > 0).all()


def test_an_offset_alone_is_no_gain_in_cross_validation():
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(100, 2)), rng.normal(0, 10, 100)
    trace = bs.sample(bs.regression_model(X, rng.normal(offset), offset=offset), precision=0.1, random_seed=0)
    scores = bs.cross_validate(trace, folds=2, precision=0.1, random_seed=0).scores["rmse"]
    assert scores["baseline"] == pytest.approx(scores["model"], rel=0.05)
