"""Plots of a fit. They show the few indicators that matter, so they read alike for 10 and for 10,000."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.inclusion import frequencies, probabilities
from bayesieve.diagnostics.answers.joint import check_count, top_models
from bayesieve.diagnostics.fit import Fit
from bayesieve.diagnostics.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    ROW_INCHES,
    colour_of,
    finished,
    name_rows,
    new_figure,
    shown_names,
)

SMALL = 0.4  # if no probability reaches this, an axis stops short of 1


def plot_inclusion(
    trace: xr.DataTree,
    count: int = 20,
    *,
    labels: Mapping | None = None,
    ax: Axes | None = None,
    var_name: str | None = None,
) -> Figure:
    """Plot the most probable variables or edges, with two Monte Carlo errors and their prior.

    Parameters
    ----------
    trace, var_name
        As in `inclusion`.
    count
        How many to show.
    labels
        What to call variables, such as gene symbols for probes.
    ax
        Where to draw, in place of a new figure.
    """
    check_count(count)
    table = probabilities(Fit(trace, var_name)).sort_values("probability", ascending=False, kind="stable")
    shown, rest = table[:count], table[count:]
    ax = ax or new_figure(6.5, 1.3 + ROW_INCHES * len(shown)).subplots()
    rows = np.arange(len(shown))
    ax.barh(rows, shown["probability"], 0.7, color=BLUE, label="posterior")
    ax.errorbar(shown["probability"], rows, xerr=2 * shown["mcse"], fmt="none", ecolor="black", linewidth=1)
    if shown["prior"].notna().any():
        ax.plot(shown["prior"], rows, "D", color=ORANGE, mec="white", ms=6, clip_on=False, label="prior")
    name_rows(ax, shown.index, labels)
    highest = np.ceil(1000 * rest["probability"].max()) / 1000
    note = f"\nThe other {len(rest):,} are each at most {highest:g}" if len(rest) else ""
    widest = pd.concat([shown["probability"] + 2 * shown["mcse"], shown["prior"]]).max()
    ax.set(
        xlim=(0, 1.1 * widest if 0 < widest < SMALL else 1), xlabel=f"Probability of being in the model{note}"
    )
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return finished(ax)


def plot_trace(
    trace: xr.DataTree, count: int = 10, *, labels: Mapping | None = None, var_name: str | None = None
) -> Figure:
    """Plot the log posterior, the size and the most probable indicators, for the chains side by side.

    Chains that mix look alike. The parameters are as in `plot_inclusion`.
    """
    check_count(count)
    fit = Fit(trace, var_name)
    chains, draws = fit.indicators.shape[:2]
    flat = fit.indicators.reshape(chains, draws, -1)
    top = np.argsort(-flat.sum(axis=(0, 1), dtype=np.int32), kind="stable")[:count]
    series = {"Log posterior": fit.statistic("lp"), "Size": flat.sum(axis=2, dtype=np.int32)}
    lines = {name: values for name, values in series.items() if values is not None}
    heights = [1.2] * len(lines) + [max(ROW_INCHES * len(top), 0.5)]
    axes = new_figure(8, sum(heights) + 0.8).subplots(len(heights), sharex=True, height_ratios=heights)
    for ax, (name, values) in zip(axes, lines.items(), strict=False):
        for chain in range(chains):
            ax.plot(chain * draws + np.arange(draws), values[chain], color=colour_of(chain), linewidth=0.5)
        ax.set_ylabel(name)
    axes[-2].yaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    colours = np.repeat([to_rgb(colour_of(chain)) for chain in range(chains)], draws, axis=0)
    image = np.where(flat[:, :, top].reshape(-1, len(top)).T[..., None], colours, 1.0)
    # Several lines of pixels for each row, so that smoothing along the draws doesn't blur the rows.
    striped = np.repeat(image, 8, axis=0)
    striped[7::8] = 1.0
    axes[-1].imshow(striped, aspect="auto", extent=(0, chains * draws, len(top) - 0.5, -0.5))
    name_rows(axes[-1], fit.index[top], labels)
    axes[-1].set_xticks((np.arange(chains) + 0.5) * draws, [f"chain {chain}" for chain in range(chains)])
    axes[-1].set_xlabel(f"{draws:,} draws of each chain; coloured where in the model")
    return finished(*axes)


def plot_chains(
    trace: xr.DataTree, *, labels: Mapping | None = None, ax: Axes | None = None, var_name: str | None = None
) -> Figure:
    """Plot each chain's probabilities against those of the other chains, and name the widest gap.

    The parameters are as in `plot_inclusion`.
    """
    fit = Fit(trace, var_name)
    by_chain = frequencies(fit.indicators).by_chain
    if len(by_chain) < 2:
        raise InputError("This trace has one chain, so there is none to compare it with.")
    others = (by_chain.sum(axis=0) - by_chain) / (len(by_chain) - 1)
    ax = ax or new_figure(4.8, 5).subplots()
    ax.axline((0, 0), (1, 1), color=GREY, linewidth=0.8)
    for chain, points in enumerate(np.stack([others, by_chain], axis=2)):
        distinct = np.unique(points.round(3), axis=0).T
        ax.plot(*distinct, "o", ms=4, alpha=0.7, mew=0, color=colour_of(chain), label=f"chain {chain}")
    gaps = np.ptp(by_chain, axis=0)
    (widest,) = shown_names(fit.index[[gaps.argmax()]], labels)
    ax.set_title(f"Widest gap between chains: {gaps.max():.2f}\n({widest})", fontsize=10, parse_math=False)
    limits = np.array([-0.03, 1.03]) * (by_chain.max() if 0 < by_chain.max() < SMALL else 1)
    ax.set(
        xlim=limits, ylim=limits, xlabel="Probability in the other chains", ylabel="Probability in one chain"
    )
    ax.legend(loc="upper left", frameon=False)
    return finished(ax)


def plot_top_models(
    trace: xr.DataTree, count: int = 10, *, labels: Mapping | None = None, var_name: str | None = None
) -> Figure:
    """Plot the probabilities of the most probable models, over a grid of what each holds.

    The parameters are as in `plot_inclusion`.
    """
    table, most_rows = top_models(trace, count, var_name=var_name), 40
    members = list(dict.fromkeys(member for model in table["variables"] for member in model))
    if hidden := max(len(members) - most_rows, 0):  # those that all share tell the models apart least
        shared = set.intersection(*map(set, table["variables"]))
        members = sorted(members, key=shared.__contains__)[:most_rows]
    heights = [1.5, max(ROW_INCHES * len(members), 0.3)]
    bars, grid = new_figure(3.5 + 0.35 * len(table), sum(heights) + 0.9).subplots(
        2, sharex=True, height_ratios=heights
    )
    ranks = np.arange(1, len(table) + 1)
    bars.bar(ranks, table["probability"], yerr=2 * table["mcse"], color=BLUE)
    bars.set(ylabel="Probability", ylim=(0, None))
    bars.set_title(f"Together {table['probability'].sum():.1%} of the posterior", fontsize=10)
    for rank, model in zip(ranks, map(set, table["variables"]), strict=True):
        colours = [BLUE if member in model else "#e6e6e6" for member in members]
        grid.scatter([rank] * len(members), range(len(members)), 60, colours)
    name_rows(grid, members, labels)
    grid.set(
        xticks=ranks, xlabel="Model, by rank" + (f" ({hidden:,} more members not shown)" if hidden else "")
    )
    return finished(bars, grid)


def plot_sensitivity(result: Any, count: int = 15, *, labels: Mapping | None = None) -> Figure:
    """Plot the result of `sensitivity`: the highest probabilities under each setting, and their correlations.

    The other parameters are as in `plot_inclusion`.
    """
    check_count(count)
    if not isinstance(getattr(result, "probability", None), pd.DataFrame):
        raise InputError("plot_sensitivity takes the result of bs.sensitivity.")
    shown, correlation = result.probability[:count], result.correlation
    settings, heights = shown.shape[1], [ROW_INCHES * len(shown), ROW_INCHES * shown.shape[1]]
    figure = new_figure(4.5 + 0.45 * settings, sum(heights) + 1.3)
    upper, lower = figure.subplots(2, sharex=True, height_ratios=heights)
    _heat_map(upper, shown.to_numpy(), "Blues", "Probability")
    name_rows(upper, shown.index, labels)
    _heat_map(lower, correlation.to_numpy(), "Greys", "Correlation over all variables")
    named = [f"{label}  ({number})" for number, label in enumerate(shown.columns, 1)]
    lower.set_yticks(range(settings), named, parse_math=False, fontsize=8)
    lower.set_xticks(range(settings), [f"({number + 1})" for number in range(settings)])
    lower.set_xlabel("Setting")
    return figure


def _heat_map(ax: Axes, values: np.ndarray, colours: str, title: str) -> None:
    ax.imshow(values, colours, aspect="auto", vmin=0, vmax=1.2)
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value > 0.7 else "black"
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8, color=colour)
    ax.set_title(title, fontsize=10)
