"""The probable rules of a fit, as formulas."""

from typing import Any

import pandas as pd
import xarray as xr

from bayesieve.data.errors import InputError, unknown_name
from bayesieve.diagnostics.fit import Fit


def rules(
    trace: xr.DataTree,
    most: int | None = 10,
    *,
    outcome: Any = None,
    by: str = "rule",
    threshold: float = 0.5,
    var_name: str | None = None,
) -> pd.DataFrame:
    """List the probable rules as short formulas in the user's names.

    A rule holds where the outcome's rate exceeds the threshold. Its probability is that of its being
    right in every state that holds a row; states with none are don't-cares. In a large or sparse table that
    is low for any formula, so rules are ranked by their ``share``: the posterior probability that the rule is
    the short formula for the states with enough rows to tell.

    ``&``, ``|``, ``^`` and ``~`` are AND, OR, XOR and NOT; awkward names are in backticks. Where cells have
    means in place of rates, a rule holds where the mean is over the outcome's average.

    Parameters
    ----------
    trace
        A fit of a Boolean function, a network or a sum of rules.
    most
        How many to list for each class or node. None lists all.
    outcome
        The class to explain; by default the second of two in sorted order, or each of more.
    by
        "rule", or "term" for the alternatives that the rules join by OR. Where many rules are about equally
        probable, the terms show what they agree on. A term's probability is that of its being in the
        short formula, and right in every state that it covers.
    threshold
        Lower it for a rare outcome, whose rate may stay under 1/2 in every cell.
    var_name
        The likelihood, where the model has several.

    Returns
    -------
    DataFrame
        ``outcome`` is the class for which the rule holds; a network has ``target`` instead. ``rule`` and
        ``probability`` follow. A Boolean function has ``share`` too; its ``accuracy`` is on the training
        rows, and ``support`` gives for each term its rows of that class and all its rows. By term these are
        ``hits`` and ``rows``.

        For a sum of rules, ``rule`` is a whole sum. By term there is its ``effect`` on the predictor, given
        that it is in, with a 95% interval from ``low`` to ``high``; the ``rows`` where it holds; and its
        ``variables``. Sums that can make the same functions count as one, in their simplest terms,
        and so do terms that differ only in a continuous variable's threshold, which is given at its median.

    Examples
    --------
    >>> X, y, _ = bs.simulate.boolean("M2", variables=10, random_seed=1)
    >>> bs.rules(bs.sample(bs.boolean_model(X, y), random_seed=1)).rule[0]
    'C ^ (A & ~B)'
    """
    if by not in ("rule", "term"):
        raise unknown_name(by, ["rule", "term"], "way to list rules")
    if not 0 < threshold < 1 or (most is not None and most < 1):
        raise InputError("threshold must be between 0 and 1, and most at least 1.")
    fit = Fit(trace, var_name)
    table = fit.family.rule_table(list(fit.states()), threshold, by, outcome)
    if table[explained := table.columns[0]].isna().all():
        table[explained] = fit.name
    return table.groupby(explained, sort=False).head(most or len(table)).reset_index(drop=True)
