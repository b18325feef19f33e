"""The probable rules of a fit, as formulas."""

from typing import Any

import pandas as pd
import xarray as xr

from bayesieve.data.errors import InputError, unknown_name
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.tables.rules import probable_rules

SUM_COLUMNS = ["outcome", "term", "probability", "effect", "low", "high", "rows", "variables"]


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
    states = list(fit.states())
    if (summed := fit.family.rule_terms(states)) is not None:
        return _of_sum(
            summed if by == "term" else fit.family.rules(states, threshold), by, most, outcome, fit.name
        )
    found = (
        fit.family.rules(states, threshold) if outcome is None else probable_rules(states, threshold, outcome)
    )
    table = pd.DataFrame(found)
    if by == "term":
        table = _by_term(table)
    elif "terms" in table:
        table["support"] = [
            "; ".join(f"{term}: {own['hits']}/{own['rows']}" for term, own in terms.items())
            for terms in table.pop("terms")
        ]
    chances = table.columns.intersection(["probability", "share"])
    table[chances] = table[chances].clip(upper=1.0)
    keys = {"group": pd.factorize(table.iloc[:, 0])[0], "rank": -table.get("share", table["probability"])}
    ranked = pd.DataFrame(keys).sort_values(["group", "rank"])
    kept = ranked if most is None else ranked.groupby("group").head(most)
    return table.loc[kept.index].reset_index(drop=True)


def _of_sum(rows: list[dict[str, Any]], by: str, most: int | None, outcome: Any, name: str) -> pd.DataFrame:
    """They come ranked. An outcome that has no classes goes by the likelihood's name."""
    columns = SUM_COLUMNS if by == "term" else ["outcome", "rule", "probability"]
    table = pd.DataFrame(
        [row | ({"outcome": name} if row["outcome"] is None else {}) for row in rows], columns=columns
    )
    if outcome is not None and by == "term" and len(table):
        if outcome not in (known := table["outcome"].unique().tolist()):
            raise unknown_name(outcome, known, "class")
        table = table[table["outcome"] == outcome]
    return table.groupby("outcome", sort=False).head(most or len(table)).reset_index(drop=True)


def _by_term(table: pd.DataFrame) -> pd.DataFrame:
    if "terms" not in table:
        raise InputError("This likelihood's rules can't be listed by term.")
    key = table.columns[0]
    rows = [
        {key: explained, "term": term, **own}
        for explained, terms in zip(table[key], table["terms"], strict=True)
        for term, own in terms.items()
    ]
    terms = pd.DataFrame(rows, columns=[key, "term", "probability", "hits", "rows"])
    summary = {"probability": "sum", "hits": "first", "rows": "first"}
    return terms.groupby([key, "term"], sort=False, as_index=False).agg(summary)
