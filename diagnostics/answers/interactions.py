"""Which variables act together."""

import pandas as pd
import xarray as xr

from bayesieve.diagnostics.fit import Fit


def interactions(
    trace: xr.DataTree, *, min_probability: float = 0.01, var_name: str | None = None
) -> pd.DataFrame:
    """The probability that two variables are in one term of a sum of rules, so that their effects don't add.

    Parameters
    ----------
    trace
        A fit of a `RuleSum`.
    min_probability
        Leave out the pairs below it.
    var_name
        The likelihood, where the model has several.

    Returns
    -------
    DataFrame
        ``first``, ``second`` and ``probability``, the most probable first.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.integers(2, size=(200, 6))
    >>> trace = bs.sample(bs.rule_sum_model(X, rng.normal(3 * (X[:, 1] ^ X[:, 4]))), random_seed=1)
    >>> bs.interactions(trace).loc[0, ["first", "second"]].astype(int).tolist()
    [1, 4]
    """
    fit = Fit(trace, var_name)
    pairs = fit.family.interactions(list(fit.states())).most_common()
    rows = [(*pair, min(share, 1.0)) for pair, share in pairs if share >= min_probability]
    return pd.DataFrame(rows, columns=["first", "second", "probability"])
