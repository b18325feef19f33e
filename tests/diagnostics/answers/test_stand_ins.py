import fits
import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.special import logsumexp

import bayesieve as bs
from bayesieve.diagnostics.answers.stand_ins import RATIOS, MixedModel, stand_ins
from bayesieve.diagnostics.fit import Fit


def test_the_evidence_is_that_of_the_whole_covariance_matrix():
    X, _ = fits.families(6, 4, 60)
    rng = np.random.default_rng(0)
    y, cells, dose = rng.integers(3, size=(3, len(X)))
    trace = bs.sample(
        bs.boolean_model(X.assign(dose=dose), y, covariates=["dose"], max_size=1), random_seed=1
    )
    model = MixedModel.of(Fit(trace).family)
    free = null_space(np.eye(3)[dose].T).T  # a table takes a covariate as labels
    units = free @ X.loc[:, X.std() > 0].to_numpy()
    units /= np.linalg.norm(units, axis=0)
    kinship, same = units @ units.T * len(X) / units.shape[1], free @ (cells[:, None] == cells) @ free.T
    whole = free.T @ kinship @ free
    kinship = (kinship + free @ whole**2 @ free.T / np.mean(whole.diagonal() ** 2)) / 2
    outcomes = free @ model.outcomes

    def log_evidence(of_background, of_cells):
        covariance = np.eye(len(free)) + of_background * kinship + of_cells * same
        left = outcomes.T @ np.linalg.solve(covariance, outcomes)
        return -(2 * np.linalg.slogdet(covariance)[1] + len(free) * np.linalg.slogdet(left)[1]) / 2

    logs = np.array([[log_evidence(one, other) for other in RATIOS] for one in (0, *RATIOS)])
    expected = [logsumexp(own) - np.log(own.size) for own in (logs[0], logs[1:])]
    assert model.log_evidence(cells) == pytest.approx(expected, abs=1e-4)


def test_a_true_rule_stands_out_among_relatives():
    X, _ = fits.families()
    found = stand_ins(Fit(bs.sample(bs.boolean_model(X, X.m3 ^ X.m7), random_seed=1)))
    assert found == ([], ["m3", "m7"])
