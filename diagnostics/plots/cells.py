"""Figure 2 of Mukherjee et al. (2009): the posterior of each cell's rate."""

import math
import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.special import betainc

from bayesieve.diagnostics.answers.truth_table import chosen_table
from bayesieve.models.tables.rules import explained

_COLUMNS = 4
_EDGES = np.linspace(0, 1, 51)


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
    table, classes = chosen_table(trace, variables, var_name)
    label = explained(classes, outcome)[-1]
    shown = np.sort(np.argsort(-table.counts.sum(axis=1), kind="stable")[:most])
    posterior = table._replace(counts=table.counts[shown]).posterior(label)
    # Mass by bin, because the density is infinite at an end when a cell holds one class only.
    masses = np.diff(posterior.weights @ betainc(*posterior.shapes, _EDGES[:, None, None]), axis=0).T
    columns, lines = min(_COLUMNS, len(shown)), math.ceil(len(shown) / _COLUMNS)
    size = (max(2.2 * columns, 4.5), 1.4 * lines + 1.0)
    figure, axes = plt.subplots(
        lines, columns, figsize=size, sharex=True, squeeze=False, layout="constrained"
    )
    for axis in axes.flat[len(shown) :]:
        axis.remove()
    cells = zip(axes.flat, table.states[shown], masses, posterior.hits, posterior.rows, strict=False)
    for axis, state, mass, hits, rows in cells:
        colour = "#999999" if rows == 0 else "#d55e00" if mass[len(mass) // 2 :].sum() > 0.5 else "#0072b2"
        axis.stairs(mass, _EDGES, fill=True, color=colour)
        axis.axvline(0.5, color="#555555", linestyle=":", linewidth=0.8)
        levels = ", ".join(str(each.labels[at]) for each, at in zip(table.inputs, state, strict=True))
        title = textwrap.fill(levels, 30) + "\n" + (f"{hits} of {rows}" if rows else "unseen")
        axis.set_title(title, fontsize=9, parse_math=False)
        axis.set(yticks=[], xticks=[0, 0.5, 1], xlim=(0, 1))
        axis.spines[["left", "right", "top"]].set_visible(False)
    names = ", ".join(str(each.name) for each in table.inputs) or "no input"
    part = f" (the {len(shown)} fullest of {len(table.counts):,})" if len(shown) < len(table.counts) else ""
    figure.suptitle(textwrap.fill(f"Cells of {names}{part}", 22 * max(columns, 2)), parse_math=False)
    figure.supxlabel(f"Rate of {classes[label]}", parse_math=False)
    return figure
