"""Apply what `bs.recalibrate` stored in a trace to a fit's class probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bayesieve.diagnostics.fit import Fit

GROUP = "recalibration"
LEAST_PROBABILITY = 1e-12


def is_recalibrated(fit: Fit) -> bool:
    return GROUP in fit.trace.children


def recalibrated(
    fit: Fit, predictions: NDArray, rows: Any, fields: dict[str, NDArray]
) -> NDArray[np.float64]:
    """Pool them with the background's, averaging over the powers of both. ``fields`` are the rows'."""
    stored, family = fit.trace[GROUP].dataset, fit.family.given(fields)
    draws = (family.given({"parameters": each}) for each in stored["parameters"].values)
    background = np.mean([each.predict(fit.record.prior.start(), rows) for each in draws], axis=0)
    return np.tensordot(stored["weight"].values, pooled(predictions, background, stored["powers"].values), 1)


def pooled(own: NDArray, background: NDArray, powers: NDArray) -> NDArray[np.float64]:
    """``[pair of powers, row, class]``."""
    logs = np.log(np.maximum([own, background], LEAST_PROBABILITY))
    return softmax(np.tensordot(powers, logs, 1), axis=2)
