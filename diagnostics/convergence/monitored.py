"""Let ArviZ's own summary and plots work on our traces."""

import numpy as np
import xarray as xr

from bayesieve.diagnostics.answers.joint import check_count
from bayesieve.diagnostics.fit import Fit


def monitored(trace: xr.DataTree, count: int = 6, *, var_name: str | None = None) -> xr.DataTree:
    """A small trace for ``arviz.summary``, ``plot_trace``, ``plot_rank`` and the like.

    Most indicators never move, which gives ArviZ thousands of empty panels, NaN for R-hat, and no ranks.
    This keeps the log posterior, the size, the ``count`` indicators that vary most and the model's scalar
    variables, less any that are constant.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(20, 8))
    >>> trace = bs.sample(bs.boolean_model(X, X[:, 0] & X[:, 1]), random_seed=1)
    >>> list(bs.monitored(trace)["posterior"])
    ['gamma_lp', 'gamma_size', 'gamma']
    """
    check_count(count)
    fit = Fit(trace, var_name)
    name, flat = fit.indicators_name, fit.indicators.reshape(*fit.indicators.shape[:2], -1)
    scalars = {f"{name}_lp": fit.statistic("lp"), f"{name}_size": flat.sum(axis=2, dtype=np.int32)}
    scalars |= {str(key): values.values for key, values in fit.posterior.items() if values.ndim == 2}
    moving = {key: values for key, values in scalars.items() if values is not None and np.ptp(1.0 * values)}
    draws = xr.Dataset({key: (("chain", "draw"), values) for key, values in moving.items()})
    distance = np.abs(flat.mean(axis=(0, 1)) - 0.5)
    if len(chosen := np.argsort(distance, kind="stable")[: min(count, (distance < 0.5).sum())]):
        labels = [
            " -> ".join(map(str, each if isinstance(each, tuple) else [each])) for each in fit.index[chosen]
        ]
        draws[name] = (("chain", "draw", "indicator"), flat[:, :, chosen])
        draws["indicator"] = [label.replace("$", r"\$") for label in labels]  # or matplotlib reads maths
    draws = draws.assign_coords(chain=fit.posterior["chain"], draw=fit.posterior["draw"])
    return xr.DataTree(children={"posterior": xr.DataTree(draws)})
