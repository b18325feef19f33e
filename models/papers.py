"""The three models with their settings as published. The plain builders do better on real data."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bayesieve.data.inputs import Columns
from bayesieve.models.builders import supervised_model
from bayesieve.models.networks.network import network_model
from bayesieve.models.priors.subset import LARGEST_MAX_SIZE, ThresholdSubset, check_positive
from bayesieve.models.regression.probit import MultinomialProbit
from bayesieve.models.tables.boolean import NoisyBoolean


def mukherjee2009(
    X: Any,
    y: Any,
    *,
    k0: int | None = None,
    max_size: int | None = None,
    strength: float = 3.0,
    forced: Any = None,
    alpha: Any = 0.9,
    covariates: Any = None,
    cut: Any = "default",
) -> pm.Model:
    """Build the model of Mukherjee et al. (2009).

    ``k0`` defaults to floor(log2(n / 15)) and ``max_size`` to floor(log2 n). See `ThresholdSubset` and
    `NoisyBoolean` for the settings.
    """

    def prior(columns: Columns) -> TensorVariable:
        largest = int(np.log2(len(columns.rows))) if max_size is None else max_size
        return ThresholdSubset("gamma", k0, largest, strength, forced, dims="predictor")

    return supervised_model(X, y, covariates, prior, NoisyBoolean, alpha=alpha, cut=cut)


def han2014(data: Any, series: Any = None, **settings: Any) -> pm.Model:
    """Build the model of Han et al. (2014), PLoS ONE 9:e115806.

    All acyclic graphs with at most two parents a node are equally likely, for time series too. The noise
    flips a rule, and continuous columns are cut at their means. ``settings`` are as in `network_model`.
    """
    published = {
        "expected_parents": "uniform",
        "max_parents": 2,
        "acyclic": True,
        "noise": "flip",
        "cut": "mean",
        "offsets": False,
    }
    return network_model(data, series, **{**published, **settings})


def zhou2004(
    X: Any,
    y: Any,
    *,
    expected_size: float = 8.0,
    forced: Any = None,
    c: float = 10.0,
    covariates: Any = None,
    preselect: int | None = None,
    min_t: float | None = None,
) -> pm.Model:
    """Build the model of Zhou, Wang and Dougherty (2004), EURASIP J. Appl. Signal Process. 2004:115.

    There is no intercept, and the last class has no coefficients. Each of the p genes, or of the
    ``preselect`` best, is in with probability ``expected_size / p``, at most a half. See
    `MultinomialProbit` for the other settings.
    """

    def prior(columns: Columns) -> TensorVariable:
        genes = len(columns.names) if preselect is None else min(max(preselect, 1), len(columns.names))
        odds_against = max(genes / check_positive("expected_size", expected_size) - 1, 1.0)
        # Independent indicators, but for sizes that the rows would make singular anyway
        largest = min(max(len(columns.rows), 50), LARGEST_MAX_SIZE)
        return ThresholdSubset("gamma", 0, largest, np.log(odds_against), forced, dims="predictor")

    settings = {"c": c, "intercept": False, "symmetric": False, "utilities": True}
    return supervised_model(
        X, y, covariates, prior, MultinomialProbit, preselect=preselect, min_t=min_t, **settings
    )
