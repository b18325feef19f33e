import numpy as np
import pytest

import bayesieve as bs

ROWS = 400
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, 2))
x, followed = X[:, 0], rng.exponential(2, ROWS)


def checked(y, family, **more):
    model = bs.regression_model(X, y, family=family, **more)
    return bs.predictive_check(bs.sample(model, precision=0.1, random_seed=0), 200)["p"]


def censored(times):
    return {"y": np.minimum(times, followed), "event": times < followed}


SOUND = {
    "normal": {"y": rng.normal(x)},
    "student": {"y": x + rng.standard_t(3, ROWS)},
    "count": {"y": rng.negative_binomial(2, 2 / (2 + np.exp(1 + x)))},
    "ordinal": {"y": np.digitize(rng.normal(x), [-1, 0, 1])},
    "survival": censored(rng.exponential(np.exp(-x))),
}
FAULTY = {
    "outliers": ("normal", SOUND["student"]),
    "uneven errors": ("normal", {"y": rng.normal(2 * x, np.exp(x / 2))}),
    "a curved relation": ("normal", {"y": rng.normal(x + x**2 / 2)}),
    "too many zeros": ("count", {"y": rng.poisson(np.exp(3 + x / 2)) * (rng.random(ROWS) < 0.8)}),
    "miscalibrated probabilities": ("ordinal", {"y": (rng.normal(x) > 0) + (rng.normal(x**2) > 2.5)}),
    "hazard ratios that change with time": (
        "survival",
        censored(np.exp(-x / 2) * rng.weibull(np.exp(-x / 2))),
    ),
}


@pytest.mark.parametrize("family", SOUND)
def test_data_from_the_model_pass(family):
    assert checked(family=family, **SOUND[family]).min() > 0.01


@pytest.mark.parametrize("misfit", FAULTY)
def test_a_fault_is_named(misfit):
    family, data = FAULTY[misfit]
    assert checked(family=family, **data)[misfit] < 0.01
