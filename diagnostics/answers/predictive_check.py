"""Whether the data look like what the fitted model would produce."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.joint import check_count
from bayesieve.diagnostics.fit import Fit
from bayesieve.kernels.runtime.clock import out_of_time


def predictive_check(
    trace: xr.DataTree,
    draws: int = 300,
    *,
    random_seed: int | np.random.Generator | None = 0,
    var_name: str | None = None,
) -> pd.DataFrame:
    """Compare the ways in which the model misses the data with how it misses data simulated from itself.

    Each draw of the posterior simulates the outcome of the training rows. Survival times are censored as the
    real ones were.

    Parameters
    ----------
    trace
        A fit with one outcome.
    draws
        How many to simulate from, or all if the trace has fewer.
    random_seed
        It is fixed by default, so that one trace gives one answer.
    var_name
        The likelihood, where the model has several.

    Returns
    -------
    DataFrame
        A row for each kind of misfit, such as "outliers", with its mean size in the ``observed`` data and in
        the ``simulated``. ``p`` is the share of simulations that are at least as bad, counting the data as
        one. Below 0.01 it is a sign that the family doesn't suit the data.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 4))
    >>> trace = bs.sample(bs.regression_model(X, X[:, 1] + rng.lognormal(size=200)), random_seed=1)
    >>> bool(bs.predictive_check(trace).loc["skewed errors", "p"] < 0.01)
    True
    """
    check_count(draws)
    fit, rng = Fit(trace, var_name), np.random.default_rng(random_seed)
    outcome, observed, simulated = fit.family.only_outcome, [], []
    rows = fit.family.own_rows()
    for _, family, indicators, alike in fit.states(draws):
        if out_of_time():
            raise InputError("The time ran out before the predictive check was done.")
        predictions = family.predict(indicators, rows)
        observed += [outcome.misfit(predictions)] * len(alike)
        for _ in alike:
            replicate = outcome.replicate(family.simulate(indicators, None, rng, True), rng)
            simulated.append(replicate.misfit(predictions))
    real, made = pd.DataFrame(observed), pd.DataFrame(simulated)
    worse = (made >= real * (1 - 1e-9)).sum()
    table = {"observed": real.mean(), "simulated": made.mean(), "p": (worse + 1) / (len(made) + 1)}
    return pd.DataFrame(table).rename_axis("misfit")
