import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import bayesieve as bs


def fitted(shift):
    """Forty of the genes differ a little between the classes."""
    rng, y = np.random.default_rng(0), np.arange(350) % 2
    X = rng.normal(size=(350, 150)) + shift * np.outer(y, np.arange(150) < 40)
    return bs.sample(bs.probit_model(X[:50], y[:50]), draws=200, random_seed=1), X[50:], y[50:]


@pytest.mark.slow
def test_a_spread_out_signal_is_predicted_better_also_after_saving(tmp_path):
    trace, X, y = fitted(0.9)
    bs.save(sharper := bs.recalibrate(trace), tmp_path / "fit.nc")
    found = bs.predict(bs.load(tmp_path / "fit.nc"), X)
    assert log_loss(y, found) < 0.7 * log_loss(y, bs.predict(trace, X))
    np.testing.assert_allclose(found.sum(axis=1), 1)
    pd.testing.assert_frame_equal(bs.inclusion(sharper), bs.inclusion(trace))
    held_out = [bs.cross_validate(each, folds=3, precision=0.1, random_seed=0) for each in (sharper, trace)]
    assert np.less(*(each.scores.loc["model", "log_loss"] for each in held_out))


def test_noise_is_not_sharpened():
    trace = fitted(0.0)[0]
    assert bs.recalibrate(trace) is trace
