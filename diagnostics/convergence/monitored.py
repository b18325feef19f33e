"""Let ArviZ's own summary and plots work on our traces."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from bayesieve.diagnostics.answers.joint import check_count
from bayesieve.diagnostics.fit import Fit

TIE_BREAK = 5e-7  # far above the rounding of a log posterior, and far below a real difference


def monitored(trace: xr.DataTree, count: int = 6, *, var_name: str | None = None) -> xr.DataTree:
    """A small trace for ``arviz.summary``, ``plot_trace``, ``plot_rank`` and the like.

    Most indicators never move, which gives ArviZ thousands of empty panels, NaN for R-hat, and no ranks.
    This keeps the log posterior, the size, the ``count`` indicators that vary most and the model's scalar
    variables, less any that are constant. Ties are broken at random, by under a millionth, since ArviZ's
    test of ranks rejects any discrete chain otherwise.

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
    rng = np.random.default_rng(0)
    draws = draws.map(lambda values: values + TIE_BREAK * rng.random(values.shape))
    draws = draws.assign_coords(chain=fit.posterior["chain"], draw=fit.posterior["draw"])
    return xr.DataTree(children={"posterior": xr.DataTree(draws)})


def _allow_variable_dimension() -> None:
    """Keep ``arviz.summary`` from failing on a dimension named "variable", which xarray needs for itself.

    Only calls that would have raised an error are changed.
    """
    module = importlib.import_module("arviz_stats.summary")
    if (tabulate := getattr(module, "dataset_to_dataframe", None)) and not hasattr(tabulate, "__wrapped__"):
        module.dataset_to_dataframe = _renaming(tabulate)  # type: ignore[attr-defined]


def _renaming(tabulate: Callable) -> Callable:
    @functools.wraps(tabulate)
    def renamed(dataset: xr.Dataset, *arguments: Any, **options: Any) -> Any:
        dataset = dataset.rename(variable="variable_") if "variable" in dataset.dims else dataset
        return tabulate(dataset, *arguments, **options)

    return renamed


_allow_variable_dimension()
