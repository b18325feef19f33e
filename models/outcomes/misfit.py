"""Measures of how badly predictions suit what happened. Larger is worse; replicates tell what is large."""

import numpy as np
from numpy.typing import NDArray

from bayesieve.models.outcomes.views import just_before, kaplan_meier

BINS = 5


def of_numbers(values: NDArray, means: NDArray) -> dict[str, float]:
    errors = values - means
    scaled = (errors - errors.mean()) / (errors.std() or 1)
    return {
        "large errors": float(errors.std()),
        "outliers": float(np.abs(scaled).max()),
        "skewed errors": abs(float(np.mean(scaled**3))),
        "uneven errors": _correlation(np.abs(errors), means),
        "a curved relation": _correlation(errors, (means - means.mean()) ** 2),
    }


def of_classes(codes: NDArray, chances: NDArray) -> dict[str, float]:
    """The second is Hosmer and Lemeshow's statistic, over all classes."""
    distance = 0.0
    for code, own in enumerate(chances.T):
        bins = np.searchsorted(np.quantile(own, np.arange(1, BINS) / BINS), own)
        gaps = np.bincount(bins, (codes == code) - own)
        distance += float((gaps**2 / (np.bincount(bins, own * (1 - own)) + 0.5)).sum())
    surprise = -np.log(max(chances[np.arange(len(codes)), codes].min(), 1e-300))
    return {"outliers": float(surprise), "miscalibrated probabilities": distance}


def of_times(entry: NDArray, time: NDArray, event: NDArray, risk: NDArray) -> dict[str, float]:
    """The trend of the Schoenfeld residuals of the log risk, along the order of the events."""
    log_risk, ends = np.log(risk), time[event > 0]

    def at_risk(amounts: NDArray) -> NDArray:
        entries = just_before(entry, time)
        sums = [np.r_[0, amounts[np.argsort(-edge)].cumsum()] for edge in (time, entries)]
        counts = [np.searchsorted(np.sort(-edge), -ends, side="right") for edge in (time, entries)]
        return sums[0][counts[0]] - sums[1][counts[1]]

    residuals = log_risk[event > 0] - at_risk(risk * log_risk) / np.maximum(at_risk(risk), risk[event > 0])
    trend = _correlation(residuals, np.searchsorted(np.sort(ends), ends)) if np.ptp(log_risk) else 0.0
    return {"hazard ratios that change with time": trend}


def censoring_times(entry: NDArray, time: NDArray, event: NDArray, rng: np.random.Generator) -> NDArray:
    """When each row was censored, or, drawn from the reverse Kaplan-Meier curve, would have been."""
    times, followed = kaplan_meier(entry, time, 1 - event)
    left = rng.random(len(time)) * followed[np.searchsorted(times, time)]
    drawn = times[np.minimum(np.searchsorted(-followed, -left), len(times) - 1)]
    return np.where(event > 0, np.maximum(drawn, time), time)


def _correlation(one: NDArray, other: NDArray) -> float:
    """Its size, or 0 if either doesn't vary."""
    varies = len(one) > 1 and all(np.ptp(each) > 1e-9 * np.abs(each).max() for each in (one, other))
    return abs(float(np.corrcoef(one, other)[0, 1])) if varies else 0.0
