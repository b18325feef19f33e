"""The pointwise log likelihood of a fit, for ArviZ."""

import numpy as np
import xarray as xr

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.fit import Fit


def log_likelihood(trace: xr.DataTree, var_name: str | None = None) -> xr.DataTree:
    """A copy of a trace whose group ``log_likelihood`` has a term for each row, as ``arviz.loo`` needs.

    A term is the row's log probability given the draw and the other rows. Our likelihoods sum their rates
    out, so these terms don't add up to the logp, and `pm.compute_log_likelihood` can only give their one
    total. `bs.loo` uses the same terms, and refits where they aren't enough.

    Parameters
    ----------
    trace
        From `bs.sample`, `pm.sample` or `bs.load`.
    var_name
        The likelihood, where the model has several.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(60, 8))
    >>> trace = bs.sample(bs.boolean_model(X, X[:, 0] ^ X[:, 1]), random_seed=1)
    >>> bs.log_likelihood(trace)["log_likelihood"]["y"].dims
    ('chain', 'draw', 'y_unit')
    """
    fit = Fit(trace, var_name)
    if fit.family.screens_by_outcome:
        raise InputError(
            "Preselection has seen every row's outcome, so pointwise terms would flatter this model. "
            "Use bs.loo, which refits."
        )
    by_draw: dict[int, np.ndarray] = {}
    for state in fit.states():
        by_draw |= dict.fromkeys(state.draws.tolist(), state.family.pointwise(state.indicators))
    terms = np.reshape([by_draw[draw] for draw in range(len(by_draw))], (*fit.indicators.shape[:2], -1))
    coords = {dim: fit.posterior[dim] for dim in ("chain", "draw")}
    found = xr.Dataset({fit.name: (("chain", "draw", f"{fit.name}_unit"), terms)}, coords)
    extended = trace.copy()
    if "log_likelihood" in trace.children:
        found = trace["log_likelihood"].to_dataset().assign(found)
    extended["log_likelihood"] = xr.DataTree(found)
    return extended
