"""Figure 2 of Mukherjee et al. (2009): the posterior of each cell's rate."""

import math
import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from bayesieve.diagnostics.answers.truth_table import chosen_table
from bayesieve.models.tables.rules import explained

_COLUMNS = 4


def plot_cell_rates(
    trace: xr.DataTree,
    variables: Any = None,
    *,
    outcome: Any = None,
    most: int = 16,
    var_name: str | None = None,
) -> Figure:
    """Plot the posterior of one class's rate, by default the last, in each cell of `truth_table`.

    A table with more than ``most`` cells shows those with the most rows. A cell is orange where the rule
    is probably true, blue where it is probably false, and grey where no row was seen.
    """
    table = chosen_table(trace, variables, var_name)
    label = explained(table.classes, outcome)[-1]
    shown = np.sort(np.argsort(-table.counts.sum(axis=1), kind="stable")[:most])
    posterior = table.take(shown).posterior(label)
    (edges, masses), truths = posterior.histogram(), posterior.weights @ posterior.sides(0.5)[1]
    ticks = [edges[0], posterior.middle, edges[-1]]
    columns, lines = min(_COLUMNS, len(shown)), math.ceil(len(shown) / _COLUMNS)
    size = (max(2.2 * columns, 4.5), 1.4 * lines + 1.0)
    figure, axes = plt.subplots(
        lines, columns, figsize=size, sharex=True, squeeze=False, layout="constrained"
    )
    for axis in axes.flat[len(shown) :]:
        axis.remove()
    cells = zip(axes.flat, table.states[shown], masses, truths, posterior.hits, posterior.rows, strict=False)
    for axis, state, mass, true, hits, rows in cells:
        colour = "#999999" if rows == 0 else "#d55e00" if true > 0.5 else "#0072b2"
        axis.stairs(mass, edges, fill=True, color=colour)
        axis.axvline(posterior.middle, color="#555555", linestyle=":", linewidth=0.8)
        levels = ", ".join(str(each.labels[at]) for each, at in zip(table.inputs, state, strict=True))
        title = textwrap.fill(levels, 30) + "\n" + (f"{hits} of {rows}" if rows else "unseen")
        axis.set_title(title, fontsize=9, parse_math=False)
        axis.set(yticks=[], xticks=ticks, xticklabels=[f"{tick:.2g}" for tick in ticks], xlim=ticks[::2])
        axis.spines[["left", "right", "top"]].set_visible(False)
    names = ", ".join(str(each.name) for each in table.inputs) or "no input"
    part = f" (the {len(shown)} fullest of {len(table.counts):,})" if len(shown) < len(table.counts) else ""
    figure.suptitle(textwrap.fill(f"Cells of {names}{part}", 22 * max(columns, 2)), parse_math=False)
    figure.supxlabel(f"{posterior.quantity.capitalize()} ({table.classes[label]})", parse_math=False)
    return figure
