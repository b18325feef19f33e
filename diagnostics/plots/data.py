"""Plots that hold the data: the outcome against variables and against predictions, and the effects."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator, LogLocator, NullLocator
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns
from bayesieve.data.numbers import plain_labels
from bayesieve.data.outcome import MAX_DISCRETE
from bayesieve.diagnostics.answers.coefficients import coefficients
from bayesieve.diagnostics.answers.inclusion import inclusion
from bayesieve.diagnostics.answers.joint import check_count
from bayesieve.diagnostics.answers.predict import check_interval, forecast, some_states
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
    shortened,
    shown_names,
)
from bayesieve.diagnostics.plots.terms import term_view, variable_of
from bayesieve.models.core.family import Effect
from bayesieve.models.outcomes.views import Layer, Measured, View

PANEL_INCHES = (3.4, 2.9)
MOST_VECTOR_DOTS = 300  # more are drawn as pixels, which keeps a file small
LONG_TAIL = 6  # times the ninth decile: past this, a linear axis would squeeze most dots into a line
LONGEST_TERM, LETTER_INCHES = 80, 0.08
MOST_STATES = 100  # of the posterior, for the fit's own predictions


def plot_data(
    trace: xr.DataTree,
    variables: Any = 4,
    *,
    target: str = "outcome",
    labels: Mapping | None = None,
    var_name: str | None = None,
) -> Figure:
    """Plot the outcome against each of some variables, as measured, with nothing adjusted for.

    Survival gets Kaplan-Meier curves, by the variable's values or on each side of its median.

    Parameters
    ----------
    trace, var_name
        A fit with one outcome, as in `inclusion`.
    variables
        Their names, or how many of the most probable to show. A formula, such as a term of `rules`, gets
        a cell for each state of its parts, with 1 for true; or, if those are many, of the whole.
    target
        What to call the outcome.
    labels
        What to call variables, such as gene symbols for probes.
    """
    if isinstance(variables, int | np.integer):
        check_count(variables)
        variables = inclusion(trace, var_name=var_name).index[:variables]
    views = data_views(Fit(trace, var_name), variables, target, labels)
    if not views:
        raise InputError("Name at least one variable to plot.")
    columns = min(len(views), 2 if len(views) <= 4 else 3)
    lines = math.ceil(len(views) / columns)
    figure = new_figure(PANEL_INCHES[0] * columns, PANEL_INCHES[1] * lines)
    for place, view in enumerate(views, 1):
        draw(view, figure.add_subplot(lines, columns, place))
    return figure


def plot_calibration(
    trace: xr.DataTree,
    validation: Any = None,
    *,
    target: str = "outcome",
    ax: Axes | None = None,
    var_name: str | None = None,
) -> Figure:
    """Plot what happened against what was predicted.

    Classes get their observed share by predicted probability, and numbers their values by predicted mean.
    Survival gets Kaplan-Meier curves by thirds of the risk, and for the training rows the model's curves too.

    Parameters
    ----------
    trace, target, var_name
        As in `plot_data`.
    validation
        The result of `cross_validate`, for held-out predictions. Without it they are those of the training
        rows, which flatter the fit.
    ax
        Where to draw, in place of a new figure.
    """
    ax = ax or new_figure(4.8, 4.2).subplots()
    draw(calibration_view(Fit(trace, var_name), validation, target), ax)
    ax.set_title("Training rows" if validation is None else "Held-out rows", fontsize=10)
    return finished(ax)


def plot_effects(
    trace: xr.DataTree,
    count: int = 15,
    *,
    interval: float = 0.95,
    labels: Mapping | None = None,
    ax: Axes | None = None,
    var_name: str | None = None,
) -> Figure:
    """Plot the `coefficients` of the most probable variables, given that each is in, as a forest plot.

    Each is for one standard deviation of its variable, or for the step between its two values. A sum of rules
    gets the effects of its terms. Survival and counts get ratios. The parameters are as in `coefficients` and
    `plot_inclusion`.
    """
    check_count(count)
    fit = Fit(trace, var_name)
    drawn = fit.family.effects(
        fit.indicators, fit.all_fields(), np.zeros(0, int), np.random.default_rng(0), False
    )
    if "effect" in drawn:
        table = _term_effects(drawn["effect"], interval)
    else:
        table = coefficients(trace, interval=interval, var_name=var_name).query("role == 'variable'")
    table = table[table.index.isin(table.index.unique()[:count])]
    inputs, ratio = fit.family.units.inputs, fit.family.only_outcome.ratio_name()
    steps = np.array([step_of(inputs, name) for name in table.index])
    mean, low, high = table[["mean", "low", "high"]].to_numpy(float).T * steps
    names = shown_names(table.index, labels)
    if "effect" in drawn:  # a formula is unreadable once it is cut as short as a name
        names = [
            shortened(term, LONGEST_TERM) if variable_of(term, inputs) is None else name
            for term, name in zip(table.index, names, strict=True)
        ]
    if "contrast" in table:
        names = [
            f"{name}: {shortened(contrast, LONGEST_TERM)}" if isinstance(contrast, str) else name
            for name, contrast in zip(names, table["contrast"], strict=True)
        ]
    is_long = "effect" in drawn or "contrast" in table
    inches = 6.5 + LETTER_INCHES * max(0, max(map(len, names), default=0) - 10) * is_long
    ax = ax or new_figure(inches, 1.3 + ROW_INCHES * len(table)).subplots()
    scale, rows = np.exp if ratio else np.asarray, np.arange(len(table))
    colours = np.where(mean > 0, ORANGE, BLUE).tolist()
    ax.axvline(float(scale(0.0)), color=GREY, linewidth=0.8)
    ax.hlines(rows, scale(low), scale(high), colours)
    ax.scatter(scale(mean), rows, 24, colours or None, zorder=3)
    towards = [f" → {shortened(label)}" for label in table.get("class", [])] or [""] * len(table)
    texts = [
        f"{name}{to} ({p:.0%})".replace("(100%)", "(>99%)")
        for name, to, p in zip(names, towards, table["probability"], strict=True)
    ]
    name_rows(ax, table.index, labels)
    ax.set_yticklabels(texts, parse_math=False)
    if ratio:
        ax.set_xscale("log")
        width = np.ptp([0, *low, *high])
        ax.xaxis.set_major_locator(
            AutoLocator() if width < 1.5 else LogLocator(subs=(1, 2, 5) if width < 5 else (1,))
        )
        ax.xaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    what = (ratio or ("effect" if "effect" in drawn else "coefficient")).replace("_", " ").capitalize()
    ax.set_xlabel(f"{what} for one standard deviation, or between two values\nif in (with this probability)")
    return finished(ax)


def _term_effects(effect: Effect, interval: float) -> pd.DataFrame:
    """Like `coefficients`. A term's effect is zero in the draws that leave it out."""
    check_interval(interval)
    rows, tails = [], [0.5 - interval / 2, 0.5 + interval / 2]
    for term, draws in zip(effect.axes["rule"], np.moveaxis(effect.values, 2, 0), strict=True):
        is_in = np.atleast_3d(draws).any(axis=2)
        for label, own in zip(effect.axes.get("class", [None]), np.atleast_3d(draws)[is_in].T, strict=True):
            rows.append((term, label, is_in.mean(), own.mean(), *np.quantile(own, tails)))
    table = pd.DataFrame(rows, columns=["term", "class", "probability", "mean", "low", "high"])
    return table.set_index("term").drop(columns=[] if "class" in effect.axes else "class")


def data_views(fit: Fit, variables: Any, target: str, labels: Mapping | None) -> list[View]:
    """The outcome against each variable or formula, on the rows that have it."""
    outcome, inputs, views = fit.family.only_outcome, fit.family.units.inputs, list[View]()
    for asked in [variables] if isinstance(variables, str) else plain_labels(variables):
        if (name := variable_of(asked, inputs)) is None:
            views += filter(None, [term_view(asked, outcome, inputs, target, labels)])
            continue
        name = inputs.names[inputs.positions([name])[0]]
        values, (shown,) = column_of(inputs, name), shown_names([name], labels)
        known = np.flatnonzero(~np.isnan(values))
        distinct, places = np.unique(values[known], return_inverse=True)
        variable = Measured(shown, values[known])
        if name in inputs.categories:
            variable = Measured(shown, places, [str(inputs.categories[name][int(at)]) for at in distinct])
        elif len(distinct) <= MAX_DISCRETE:
            variable = Measured(shown, places, [f"{value:.3g}" for value in distinct])
        if len(known):
            views.append(outcome.take(known).against(variable, target))
    return views


def calibration_view(fit: Fit, validation: Any, target: str) -> View:
    """Of held-out predictions, or else of the training rows'."""
    outcome = fit.family.only_outcome
    if validation is not None:
        predictions = getattr(validation, "predictions", None)
        if not isinstance(predictions, pd.DataFrame) or predictions.shape != (
            len(outcome),
            len(outcome.predicted),
        ):
            raise InputError("`validation` must be the result of bs.cross_validate for this fit.")
        return outcome.calibration(predictions.to_numpy(), target)
    rows = fit.family.own_rows()

    def curves(times: NDArray) -> NDArray:
        states = some_states(fit, MOST_STATES)
        return np.asarray(
            sum(each.share * each.family.survival(each.indicators, rows, times) for each in states)
        )

    return outcome.calibration(
        forecast(fit, rows, outcome, most_states=MOST_STATES).predictions, target, curves
    )


def column_of(inputs: Columns, name: Any) -> NDArray[np.float64]:
    return inputs.select(inputs.positions([name])).dense().values[:, 0].astype(float)


def typical_step(values: NDArray) -> float:
    """The change that an effect is shown for: that between two values, or else a standard deviation."""
    distinct = np.unique(values[~np.isnan(values)])
    return float(np.ptp(distinct) if len(distinct) == 2 else np.nanstd(values))


def step_of(inputs: Columns, term: Any) -> float:
    """The `typical_step` of a variable, or of a term: a formula goes from 0 to 1."""
    return 1.0 if (name := variable_of(term, inputs)) is None else typical_step(column_of(inputs, name))


def draw(view: View, ax: Axes) -> None:
    """Put a view on its axes. Names stay text."""
    series = 1 + max(layer.series for layer in view.layers)
    named = [
        (mark, layer.label) for layer in view.layers if (mark := _mark(layer, series, ax)) and layer.label
    ]
    dots = view.layers[0]
    is_long = [dots.style == "dots" and _has_long_tail(values) for values in (dots.x, dots.y)]
    is_long[0] &= not view.x_levels
    for axis, values, logged in zip("xy", (dots.x, dots.y), is_long, strict=True):
        if logged:  # linear near zero, so that zeros are shown
            getattr(ax, f"set_{axis}scale")(
                "symlog", linthresh=10 ** np.ceil(np.log10(np.quantile(values[values > 0], 0.02)))
            )
            getattr(ax, f"{axis}axis").set_major_formatter("{x:,.10g}")
    if view.diagonal:
        low, high = view.y_limits or (dots.x.min(), dots.x.max())
        line = np.linspace(low, high, 200)
        ax.plot(line, line, color=GREY, linewidth=0.8, zorder=0)
    if view.x_levels:
        _name_levels(view.x_levels, ax)
    if view.y_limits:
        ax.set_ylim(view.y_limits[0] - 0.02, view.y_limits[1] + 0.02)
    ax.set_xlabel(_wrapped(view.x_name + " (log scale)" * is_long[0]), parse_math=False)
    ax.set_ylabel(_wrapped(view.y_name + " (log scale)" * is_long[1]), parse_math=False)
    ax.set_title(view.title, fontsize=10, parse_math=False)
    if named:
        marks, texts = zip(*named, strict=True)
        is_full = view.layers[0].style == "bars"
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if is_full else {}
        legend = ax.legend(marks, [""] * len(marks), frameon=False, fontsize=8, handlelength=1, **beside)
        for entry, text in zip(legend.get_texts(), texts, strict=True):
            entry.set(text=shortened(text, 44), parse_math=False)
    finished(ax)


def _mark(layer: Layer, series: int, ax: Axes) -> Any:
    x, y, colour = layer.x, layer.y, colour_of(layer.series, series)
    low, high = layer.ends or (y, y)
    match layer.style:
        case "dots":
            many, size = len(x) > MOST_VECTOR_DOTS, float(np.clip(40 / np.sqrt(len(x)), 2, 5))
            return ax.plot(x, y, "o", ms=size, mew=0, alpha=0.3 if many else 0.6, c=colour, rasterized=many)[
                0
            ]
        case "means":
            ax.vlines(x, low, high, colour, linewidth=1.5, zorder=3)
            return ax.plot(x, y, "D", ms=5, mec="white", mew=0.5, color=colour, zorder=4)[0]
        case "bars":
            return ax.bar(x, high - low, 0.7, low, color=colour, edgecolor="white", linewidth=0.5)
        case "steps":
            return ax.step(x, y, where="post", color=colour)[0]
        case "dashes":
            return ax.plot(x, y, "--", color=colour, linewidth=1)[0]
        case "ticks":
            return ax.plot(x, y, "|", ms=5, color=colour, rasterized=len(x) > MOST_VECTOR_DOTS)[0]


def _has_long_tail(values: NDArray) -> bool:
    return bool(values.min() >= 0 and 0 < LONG_TAIL * np.quantile(values, 0.9) < values.max())


def _name_levels(levels: Sequence[str], ax: Axes) -> None:
    texts = ["\n".join(shortened(line, 18) for line in level.split("\n")) for level in levels]
    style: dict[str, Any] = {"fontsize": 9}
    if len(texts) * max(len(line) for text in texts for line in text.split("\n")) > 32:
        texts, style = [text.replace("\n", " ") for text in texts], {"rotation": 90, "fontsize": 8}
    ax.set_xticks(range(len(texts)), texts, parse_math=False, **style)
    ax.set_xlim(-0.6, len(texts) - 0.4)


def _wrapped(name: str) -> str:
    return textwrap.fill(name, 34, max_lines=2, placeholder="…")
