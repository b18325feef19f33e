"""The probabilistic truth table of one set of inputs, and the posterior of its cells' rates."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.predict import check_interval
from bayesieve.diagnostics.fit import Fit
from bayesieve.formulas.minimise import all_states
from bayesieve.models.tables.cell_posterior import describe
from bayesieve.models.tables.rules import by_indicators, explained
from bayesieve.models.tables.tabulated import Tabulated

MOST_STATES = 2**16  # past this, unseen states aren't listed


def truth_table(
    trace: xr.DataTree,
    variables: Any = None,
    *,
    outcome: Any = None,
    interval: float = 0.9,
    var_name: str | None = None,
) -> pd.DataFrame:
    """Tabulate the outcome's rate in each state of some inputs.

    Parameters
    ----------
    trace
        A fit of a Boolean function.
    variables
        The inputs; by default, the most probable set. Covariates are always in.
    outcome
        The class whose rate to give; by default the second of two in sorted order, or each of more.
    interval
        The probability within the central interval from ``low`` to ``high``.
    var_name
        The likelihood, where the model has several.

    Returns
    -------
    DataFrame
        Indexed by the state. Of its ``rows``, ``hits`` have the class ``outcome``. ``rate`` is the posterior
        mean, and ``true`` the probability that the rate exceeds 1/2. Where ``seen`` is False the figures are
        the prior's. A table of more than 65,536 states lists only those that were seen. For an outcome of
        numbers there is ``mean`` in place of ``rate``, and the two classes are the sides of its average.

    Examples
    --------
    >>> X, y, _ = bs.simulate.boolean("A & B", variables=5, random_seed=1)
    >>> table = bs.truth_table(bs.sample(bs.boolean_model(X, y), random_seed=1), ["A", "B"])
    >>> table["true"].round().tolist()
    [0.0, 0.0, 0.0, 1.0]
    """
    check_interval(interval)
    table, parts = chosen_table(trace, variables, var_name), []
    for label in explained(table.classes, outcome):
        posterior = table.posterior(label)
        columns = {
            "outcome": table.classes[label],
            "rows": posterior.rows,
            "hits": posterior.hits,
            posterior.quantity: posterior.mean(),
            "low": posterior.quantile((1 - interval) / 2),
            "high": posterior.quantile((1 + interval) / 2),
            "true": posterior.weights @ posterior.sides(0.5)[1],
            "seen": posterior.rows > 0,
        }
        parts.append(pd.DataFrame(columns, index=state_index(table)))
    return pd.concat(parts)


def cell_rates(
    trace: xr.DataTree,
    variables: Any = None,
    *,
    outcome: Any = None,
    draws: int = 1000,
    random_seed: Any = None,
    var_name: str | None = None,
) -> pd.DataFrame:
    """Draw the rate of one class, by default the last, in each cell of `truth_table`.

    Returns
    -------
    DataFrame
        A row for each draw and a column for each state.
    """
    table = chosen_table(trace, variables, var_name)
    rates = table.posterior(explained(table.classes, outcome)[-1]).draw(
        draws, np.random.default_rng(random_seed)
    )
    return pd.DataFrame(rates, columns=state_index(table)).rename_axis("draw")


def cuts(trace: xr.DataTree, *, var_name: str | None = None) -> pd.DataFrame:
    """List where a fit's continuous variables and covariates were cut.

    Returns
    -------
    DataFrame
        A row for each threshold, indexed by variable: ``cut``, and the training rows ``below`` or at it and
        ``above`` it. A network that pools several cuts gives the central one.
    """
    family, rows = Fit(trace, var_name).family, []
    if not (tables := family.describe("").cuts):
        raise InputError(f"{family.title} takes its variables as they are, and cuts none.")
    for _, columns, levels, _, _ in tables:
        for column in np.flatnonzero(levels.continuous).tolist():
            values, (name, _, thresholds) = columns.values[:, column], describe(columns, levels, column)
            rows += [(name, cut, np.sum(values <= cut), np.sum(values > cut)) for cut in np.array(thresholds)]
    return pd.DataFrame(rows, columns=["variable", "cut", "below", "above"]).set_index("variable")


def chosen_table(trace: xr.DataTree, variables: Any, var_name: str | None) -> Tabulated:
    """The table of these variables or of the most probable set, with its unseen states."""
    fit = Fit(trace, var_name)
    family, groups = fit.family, by_indicators(list(fit.states()))
    table = family.tabulated(groups[0])
    if variables is None:
        return _with_unseen(table)
    names = [variables] if np.ndim(variables) == 0 and not isinstance(variables, set) else list(variables)
    fixed = [
        each.name for each in table.inputs[: len(table.inputs) - np.count_nonzero(groups[0][0].indicators)]
    ]
    members = family.units.inputs.positions([name for name in dict.fromkeys(names) if name not in fixed])
    indicators = np.isin(np.arange(len(family.names)), members).astype(np.int8)
    visited = [group for group in groups if np.array_equal(group[0].indicators, indicators)]
    table = family.tabulated([state._replace(indicators=indicators) for state in (visited or groups)[0]])
    order = [*range(len(fixed)), *(len(fixed) + np.argsort(np.argsort(members)))]
    return _with_unseen(
        replace(table, inputs=[table.inputs[at] for at in order], states=table.states[:, order])
    )


def state_index(table: Tabulated) -> pd.Index:
    """Each cell's state in the user's terms."""
    if not table.inputs:
        return pd.Index(["all rows"])
    labels = [
        [each.labels[level] for level in column]
        for each, column in zip(table.inputs, table.states.T.tolist(), strict=True)
    ]
    if len(labels) == 1:
        return pd.Index(labels[0], name=table.inputs[0].name)
    return pd.MultiIndex.from_arrays(labels, names=[each.name for each in table.inputs])


def _with_unseen(table: Tabulated) -> Tabulated:
    if not table.inputs or math.prod(table.levels) > MOST_STATES:
        return table
    states = all_states(table.levels)
    cells = np.full(len(states), -1)
    cells[np.ravel_multi_index(tuple(table.states.T), table.levels)] = np.arange(len(table.states))
    return replace(table.take(cells), states=states)
