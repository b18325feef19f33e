"""The effect of each variable in a probit, in the variable's own units."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.regression.probit_family import ProbitFamily

MOST_DRAWS = 4000
COLUMNS = ["variable", "role", "class", "probability", "mean", "sd", "low", "high", "averaged"]


def coefficients(
    trace: xr.DataTree,
    *,
    interval: float = 0.95,
    min_probability: float = 0.05,
    var_name: str | None = None,
    random_seed: Any = 0,
) -> pd.DataFrame:
    """Summarise a probit's coefficients, for each unit of the original columns.

    With two classes they are those of an ordinary probit: the second class has probability
    Phi(intercept + x . coefficients). With more, they are each class's utility less the mean over the
    classes, or less the last class's in the published model, where the noise of each utility is N(0, 1).

    Parameters
    ----------
    trace
        A fit of a `MultinomialProbit`.
    interval
        The probability between ``low`` and ``high``, with equal tails.
    min_probability
        Leave out the variables that are in less often than this, whose intervals rest on few draws.
    var_name
        The likelihood's name, where the model has several.
    random_seed
        The coefficients are drawn given each draw's indicators and utilities.

    Returns
    -------
    DataFrame
        Indexed by variable, the most probable first, then the covariates and the intercept; with a row for
        each ``class`` when there are more than two. ``role`` is "variable", "covariate" or "intercept".
        ``mean``, ``sd``, ``low`` and ``high`` hold given that the variable is in, which has ``probability``.
        ``averaged`` is the mean that counts it as zero when it is out.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(80, 4))
    >>> table = bs.coefficients(bs.sample(bs.probit_model(X, X[:, 2] > 0), random_seed=1))
    >>> print(table.index[0], table["low"].iloc[0] > 0)
    2 True
    """
    if not (0 < interval < 1 and 0 <= min_probability <= 1):
        raise InputError("interval and min_probability must be between 0 and 1.")
    fit = Fit(trace, var_name)
    if not isinstance(family := fit.family, ProbitFamily):
        raise InputError(f"Only a probit has coefficients, and this is a {family.title}. Use bs.rules.")
    probabilities = fit.indicators.mean(axis=(0, 1))
    by_variable, fixed = _draw(fit, np.random.default_rng(random_seed))
    terms = [
        (family.names[variable], "variable", probabilities[variable], np.array(by_variable[variable]))
        for variable in sorted(by_variable, key=lambda variable: (-probabilities[variable], variable))
        if probabilities[variable] >= min_probability
    ]
    terms += [(name, "covariate", 1.0, fixed[:, term]) for term, name in enumerate(family.design.term_names)]
    terms += [("(intercept)", "intercept", 1.0, fixed[:, -1])] if family.intercept else []
    rows = [
        (name, role, label, probability, *_summary(values, interval), probability * values.mean())
        for name, role, probability, draws in terms
        for label, values in _by_class(draws, family)
    ]
    return pd.DataFrame(rows, columns=COLUMNS).set_index("variable")


def _draw(fit: Fit, rng: np.random.Generator) -> tuple[dict[int, list[NDArray]], NDArray[np.float64]]:
    """Each variable's draws while it is in, and ``[draw, covariates then intercept, class]``."""
    by_variable, fixed = defaultdict(list), []
    for state in fit.states(MOST_DRAWS):
        drawn = state.family.draw_parameters(state.indicators, rng)
        fixed.append(np.vstack([drawn["covariates"], drawn["intercept"]]))
        for variable, values in zip(np.flatnonzero(state.indicators), drawn["coefficients"], strict=True):
            by_variable[int(variable)].append(values)
    return by_variable, np.array(fixed)


def _by_class(draws: NDArray, family: ProbitFamily) -> list[tuple[Any, NDArray]]:
    if len(family.predicted) == 2:
        return [(family.predicted[1], (draws[:, 1] - draws[:, 0]) / np.sqrt(2))]
    return [(family.predicted[code], draws[:, code]) for code in np.flatnonzero(family.modelled)]


def _summary(values: NDArray, interval: float) -> tuple[float, ...]:
    return values.mean(), values.std(), *np.quantile(values, [0.5 - interval / 2, 0.5 + interval / 2])
