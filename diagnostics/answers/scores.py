"""How good predictions are, beside those of a baseline that knows no variable."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.data.inputs import _paired
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.units import Units, units_of

LEAST_PROBABILITY = 1e-15


def baseline(units: Units, trained: NDArray[np.int64], previous: NDArray[np.int64]) -> NDArray[np.float64]:
    """``[unit, target, class]``: the class frequencies of the training units, with half a count added.

    In a time series they are given the node's own ``previous`` class.
    """
    most, targets = units.class_counts.max(), np.arange(len(units.class_counts))
    counts = np.full((len(targets), most + 1, most + 1), 0.5)  # the last places take the -1s
    np.add.at(counts, (targets, units.previous[trained], units.outcomes[trained]), 1)
    rates = counts[targets, previous, :-1] * (np.arange(most) < units.class_counts[:, None])
    return rates / rates.sum(axis=2, keepdims=True)


def of_outcomes(probabilities: NDArray[np.float64], outcomes: NDArray[np.int64]) -> NDArray[np.float64]:
    """``[unit, target]``: the probability of what happened, or 1 where there is nothing to score."""
    picked = np.take_along_axis(probabilities, outcomes[..., None], axis=2)[..., 0]
    return np.where(outcomes < 0, 1.0, np.maximum(picked, LEAST_PROBABILITY))


def scores(probabilities: NDArray[np.float64], outcomes: NDArray[np.int64]) -> dict[str, float]:
    """Score ``[unit, target, class]``. Classes that tie for the highest probability share the credit."""
    is_best, scored = probabilities >= probabilities.max(axis=2, keepdims=True) - 1e-12, outcomes >= 0
    right = (np.take_along_axis(is_best, outcomes[..., None], axis=2)[..., 0] / is_best.sum(axis=2))[scored]
    recalls = pd.Series(right).groupby([np.nonzero(scored)[1], outcomes[scored]]).mean()
    return {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(recalls.groupby(level=0).mean().mean()),
        "log_loss": float(-np.log(of_outcomes(probabilities, outcomes)[scored]).mean()),
    }


def score_table(model: NDArray[np.float64], trivial: NDArray[np.float64], outcomes: NDArray) -> pd.DataFrame:
    """The scores of the model and of the baseline, one row each."""
    return pd.DataFrame([scores(model, outcomes), scores(trivial, outcomes)], index=["model", "baseline"])


def score_predictions(
    trace: xr.DataTree, predictions: pd.DataFrame, y: Any, var_name: str | None = None
) -> pd.DataFrame:
    """Score the result of `bs.predict` against the true labels. Rows without one are left out."""
    units = units_of(Fit(trace, var_name).family)
    labels = pd.Series(np.ravel(_paired(y, predictions.index, len(predictions), "outcome")), dtype=object)
    codes = predictions.columns.get_indexer(labels)
    if unknown := labels[(codes < 0) & labels.notna()].unique().tolist():
        raise InputError(f"The fit knows the classes {listing(list(predictions))}, not {listing(unknown)}.")
    if (codes < 0).all():
        raise InputError("The outcome is missing in every row.")
    trivial = baseline(units, np.arange(len(units.places)), np.full((len(codes), 1), -1))
    return score_table(predictions.to_numpy()[:, None], trivial, codes[:, None])
