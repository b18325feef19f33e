"""The three models with their settings as published. The plain builders do better on real data."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bayesieve.data.inputs import Columns
from bayesieve.models.boolean import NoisyBoolean
from bayesieve.models.builders import supervised_model
from bayesieve.models.subset import ThresholdSubset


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
    """Build the model of Mukherjee et al. (2009), Bioinformatics 25:265.

    ``k0`` defaults to floor(log2(n / 15)) and ``max_size`` to floor(log2 n). See `ThresholdSubset` and
    `NoisyBoolean` for the settings.
    """

    def prior(columns: Columns) -> TensorVariable:
        largest = int(np.log2(len(columns.rows))) if max_size is None else max_size
        return ThresholdSubset("gamma", k0, largest, strength, forced, dims="variable")

    return supervised_model(X, y, covariates, prior, NoisyBoolean, alpha=alpha, cut=cut)
