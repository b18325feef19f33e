"""The sections below the finding. Each gives the arguments of its macro, or None if the fit lacks them."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesieve.cli.report.answers import GROUP_CORRELATION, LIKELY, SURE, Answers
from bayesieve.cli.report.evidence import Finding
from bayesieve.cli.report.methods import how_cut
from bayesieve.cli.report.words import readable
from bayesieve.data.networks.rule import NO_RULE
from bayesieve.diagnostics.plots.data import (
    PANEL_INCHES,
    calibration_view,
    column_of,
    data_views,
    draw,
    step_of,
    typical_step,
)
from bayesieve.diagnostics.plots.indicators import plot_chains, plot_inclusion
from bayesieve.diagnostics.plots.style import BLUE, GREY, ORANGE, finished
from bayesieve.diagnostics.plots.terms import variable_of
from bayesieve.models.outcomes.views import View
from bayesieve.models.tables.cell_posterior import describe
from bayesieve.workflows.validation.panel import Panel

type Content = dict[str, Any] | None

FEWEST_ROWS = 8
MOST_ROWS = 40
MOST_UNLIKELY = 16  # rows past this need a probability of a half
MOST_LISTED = 500  # in the table that can be searched
FEWEST_PANELS, MOST_PANELS, MOST_LEVELS = 4, 8, 16
MOST_CELLS = 32
MOST_RULES = 5
LEAST_RULE = 0.01
LEAST_DRAWN = 0.3
LEAST_SHOWN = 0.1  # a row past the fewest needs this probability, and twice its prior or a half


def inclusion(answers: Answers, found: Finding) -> Content:
    if (table := answers.inclusion) is None:
        return None
    count = len(_leading(table))
    figure = _image(plot_inclusion, answers, (5.4, 1.2 + 0.24 * count), count=count)
    table = table if answers.directions is None else table.join(answers.directions)
    keys = {"first": -table["probability"], "second": -table.filter(["correlation"]).abs().sum(axis=1)}
    listed = table.loc[pd.DataFrame(keys).sort_values(list(keys)).index[:MOST_LISTED]]
    return {"rows": listed.reset_index().to_dict("records"), "figure": figure, "count": len(table)}


def data(answers: Answers, found: Finding) -> Content:
    """The outcome against what was found, or else against the leaders."""
    if not found.has_leads or answers.associations is None or answers.inclusion is None:
        return None
    chances = answers.inclusion["probability"].drop(answers.forced)
    named = [*chances.index[chances >= SURE], *(members[0] for members in answers.credible_sets["variables"])]
    named = list(dict.fromkeys([*named, *chances.index[chances >= LIKELY]]))[:MOST_PANELS]
    names = named if found.kind == "clear" or len(named) > 1 else [*named, *chances.index[chances > 0]]
    names = list(dict.fromkeys(names))[: max(len(named), FEWEST_PANELS)]
    return _panels(data_views(answers.fit, names, answers.target or "outcome", answers.symbols))


def groups(answers: Answers, found: Finding) -> Content:
    if not found.has_leads or not answers.loose_groups:
        return None
    return {"rows": answers.loose_groups, "correlation": GROUP_CORRELATION}


def panel(answers: Answers, found: Finding) -> Content:
    if (chosen := answers.panel(found.kind)) is None:
        return None
    names = list(answers.validation.scores) if answers.validation else []
    scores = chosen.curve.loc[len(chosen.variables)]
    return {
        "chosen": chosen,
        "rows": answers.panel_table(chosen).to_dict("records"),
        "scores": [(answers.score(name), scores[name]) for name in names],
        "figure": bool(names) and _drawn((4.8, 3.2), partial(_draw_curve, chosen)),
    }


def _draw_curve(chosen: Panel, ax: Axes) -> None:
    assert chosen.whole is not None
    loss, error, length = chosen.curve["log_loss"], chosen.curve["excess_error"], len(chosen.variables)
    ax.fill_between(loss.index, loss - error, loss + error, color=BLUE, alpha=0.15, linewidth=0)
    ax.plot(loss, ".-", color=BLUE, label="A list of this length")
    ax.axhline(chosen.whole["log_loss"], color=GREY, linestyle="--", label="The whole fit")
    ax.plot(length, loss[length], "o", color=ORANGE, label="The panel's length")
    ax.set(xlabel="Variables", ylabel="Held-out log loss")
    ax.locator_params(axis="x", integer=True)
    ax.legend(frameon=False)
    finished(ax)


def edges(answers: Answers, found: Finding) -> Content:
    if (table := answers.edges) is None:
        return None
    from bayesieve.diagnostics.plots.network import MOST_EDGES, MOST_IDLE_NODES, plot_network  # and networkx

    loops = table["source"] == table["target"]
    drawn = table[~loops & (table["probability"] >= LEAST_DRAWN)].head(MOST_EDGES)
    nodes = max(len({*drawn["source"], *drawn["target"]}), min(len(answers.fit.names), MOST_IDLE_NODES))
    side = float(np.clip(1.3 * np.sqrt(nodes), 4.2, 8))
    return {
        "rows": _leading(table[~loops]).to_dict("records"),
        "loops": table["source"][loops & (table["probability"] >= SURE)].tolist(),
        "figure": len(drawn) and _image(plot_network, answers, (1.2 * side, side), least=LEAST_DRAWN),
        "inches": 1.2 * side,
    }


def rules(answers: Answers, found: Finding) -> Content:
    """The leading rules of each class, or the one of each node."""
    if not found.has_leads or (table := answers.rules) is None or answers.terms is not None:
        return None
    key = table.columns[0]
    if key == "target":
        table = table.drop_duplicates(key).sort_values("probability", ascending=False, kind="stable")
    table = table.groupby(key, sort=False).head(MOST_RULES)
    kept = (table["probability"] >= LEAST_RULE) | ~table[key].duplicated()
    table = table[kept & (table["rule"] != NO_RULE)]
    lagged = answers.edges is not None and "link" not in answers.edges
    return {"rows": table.to_dict("records"), "key": key, "lagged": lagged} if len(table) else None


def terms(answers: Answers, found: Finding) -> Content:
    """The terms of a sum, with a plot of each likely one; the best sums; and the pairs that interact."""
    table, sums, pairs = answers.terms, answers.rules, answers.interactions
    if not found.has_leads or table is None or table.empty or sums is None or pairs is None:
        return None
    distinct = table.drop_duplicates("term")
    count = np.clip((distinct["probability"] >= LEAST_SHOWN).sum(), MOST_RULES, MOST_ROWS)
    rows = table[table["term"].isin(distinct["term"][:count])].to_dict("records")
    for row in rows:
        name = variable_of(row["term"], answers.inputs)
        row["is_number"] = name is not None and pd.Series(column_of(answers.inputs, name)).nunique() > 2
        row["step"] = step_of(answers.inputs, row["term"])
    joint = distinct[[variable_of(term, answers.inputs) is None for term in distinct["term"]]]
    plotted = joint["term"][joint["probability"] >= LEAST_DRAWN][:MOST_PANELS]
    return {
        "rows": rows,
        "by_class": table["outcome"].nunique() > 1,
        "ratio": answers.fit.family.only_outcome.ratio_name(),
        "sums": sums.head(MOST_RULES).to_dict("records"),
        "pairs": pairs[pairs["probability"] >= LEAST_SHOWN].to_dict("records"),
        **_panels(data_views(answers.fit, plotted, answers.target or "outcome", answers.symbols)),
    }


def shares(answers: Answers, found: Finding) -> Content:
    return {"parts": answers.parts} if found.kind in ("clear", "many") and answers.parts else None


def truth_table(answers: Answers, found: Finding) -> Content:
    """That of the most probable set, or its fullest cells, with a column for each explained class."""
    if not found.has_leads or (table := answers.truth_table) is None or table.index.names == [None]:
        return None
    by_class = [part for _, part in table.groupby("outcome", sort=False)]
    fullest = np.sort(np.argsort(-by_class[0]["rows"].to_numpy(), kind="stable")[:MOST_CELLS])
    rows = [
        {
            "state": np.atleast_1d(np.array(by_class[0].index[cell], object)),
            "rates": [part.iloc[cell] for part in by_class],
        }
        for cell in fullest
    ]
    classes = table["outcome"].unique()
    shape = {"count": len(by_class[0]), "of_means": "mean" in table}
    return {"inputs": table.index.names, "classes": classes, "rows": rows, **shape}


def coefficients(answers: Answers, found: Finding) -> Content:
    """Each has the ``scale`` that puts its effect per standard deviation within -1 and 1.

    A ratio is shown for a ``step`` of its variable, since one unit can be far beyond the data.
    """
    if not found.has_leads or (table := answers.coefficients) is None:
        return None
    shown, ratio = _shown(answers), answers.fit.family.only_outcome.ratio_name()
    is_variable = table["role"] == "variable"
    table = table[is_variable & table["variable"].isin(shown) | (table["role"] == "covariate")]
    if table.empty:
        return None
    spreads = {name: np.nanstd(column_of(answers.inputs, name)) for name in shown}
    spread = table["variable"].map(spreads).where(is_variable).astype(float)
    widest = (table[["low", "high"]].abs().max(axis=1) * spread).max()
    steps = {name: typical_step(column_of(answers.inputs, name)) for name in shown}
    step = table["variable"].map(steps).where(is_variable).astype(float).fillna(1.0)
    rows = table.assign(scale=spread / widest, step=step).to_dict("records")
    return {"rows": rows, "by_class": "class" in table and not answers.about.rising, "ratio": ratio}


def credible_sets(answers: Answers, found: Finding) -> Content:
    """Single edges are listed above."""
    sets = answers.credible_sets
    by_target = "target" in sets
    return {
        "rows": (sets[sets["size"] > 1] if by_target else sets).to_dict("records"),
        "by_target": by_target,
    }


def validation(answers: Answers, found: Finding) -> Content:
    if (result := answers.validation) is None:
        return None
    view = answers.associations and calibration_view(answers.fit, result, answers.target or "outcome")
    rows = [(answers.score(name), result.scores[name]) for name in result.scores]
    return {
        "result": result,
        "rows": rows,
        "figure": view and _drawn((4.4, 3.7), partial(draw, view)),
        "view": view,
    }


def factors(answers: Answers, found: Finding) -> Content:
    """With a plot for the strongest of each kind that the outcome follows."""
    if not found.has_signal or not answers.factors:
        return None
    outcome, target = answers.fit.family.only_outcome, answers.target or "outcome"
    plotted = [each for each in answers.factors if each.followed and len(each.measured.levels) <= MOST_LEVELS]
    first = {each.kind: each for each in reversed(plotted)}.values()
    views = [outcome.take(each.rows).against(each.measured, target) for each in first]
    strong = [each for each in answers.factors if each.kind == "annotation"][:FEWEST_ROWS]
    rows = [
        each for each in answers.factors if each.kind != "annotation" or any(each is one for one in strong)
    ]
    return {"rows": rows, "count": len(answers.factors), **_panels(views)}


def convergence(answers: Answers, found: Finding) -> Content:
    compared = not answers.verdict.exact and len(answers.fit.indicators) > 1
    return {"verdict": answers.verdict, "figure": compared and _image(plot_chains, answers, (4.4, 4.2))}


def cuts(answers: Answers, found: Finding) -> Content:
    """Where the continuous variables on this page were cut, and how many samples fell on each side."""
    if not (sentences := list(how_cut(answers))):
        return None
    tabulated = [] if answers.truth_table is None else answers.truth_table.index.names
    wanted, rows = dict.fromkeys([*tabulated, *_shown(answers)]), []
    for _, columns, levels, _, pooled in answers.about.cuts:
        places = {columns.names[column]: column for column in np.flatnonzero(levels.continuous).tolist()}
        for name, place in ((name, places[name]) for name in wanted if name in places):
            points, values = describe(columns, levels, place).thresholds, columns.values[:, place]
            sizes = np.bincount(np.searchsorted(points, values[~np.isnan(values)]), minlength=len(points) + 1)
            spread = None if pooled is None else (pooled[:, place].min(), pooled[:, place].max())
            rows.append({"variable": name, "points": points, "sizes": sizes, "spread": spread})
    return {"sentences": sentences, "rows": rows}


SECTIONS = (
    inclusion,
    edges,
    shares,
    terms,
    data,
    rules,
    truth_table,
    coefficients,
    credible_sets,
    groups,
    panel,
    validation,
    factors,
    convergence,
    cuts,
)


def _shown(answers: Answers) -> list:
    return answers.fit.names if answers.inclusion is None else _leading(answers.inclusion).index.tolist()


def _leading(table: pd.DataFrame) -> pd.DataFrame:
    notable = table["probability"] >= np.clip(2 * table["prior"].fillna(0), LEAST_SHOWN, LIKELY)
    likely = (table["probability"] >= LIKELY).sum()
    return table.head(np.clip(max(min(notable.sum(), MOST_UNLIKELY), likely), FEWEST_ROWS, MOST_ROWS))


def _panels(views: list[View]) -> dict[str, Any]:
    """A figure for each, so that they can wrap on a narrow page."""
    figures = [
        (_drawn(PANEL_INCHES, partial(draw, view)), f"{view.y_name} by {view.x_name}") for view in views
    ]
    return {"figures": figures, "captions": list(dict.fromkeys(view.caption for view in views))}


def _image(plot: Callable[..., Figure], answers: Answers, inches: tuple[float, float], **options: Any) -> str:
    options |= {"labels": answers.symbols, "var_name": answers.var_name}
    return _drawn(inches, lambda ax: plot(answers.trace, ax=ax, **options))


def _drawn(inches: tuple[float, float], plot: Callable[[Axes], Any]) -> str:
    """A plot as an address that holds it. In an ``img``, an SVG can run no script and load nothing."""
    # Text stays text, so the reader's fonts draw any script, whatever matplotlib's own lack.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "report"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, drawn = Figure(inches, layout="constrained"), io.StringIO()
        plot(figure.subplots())
        figure.savefig(drawn, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(readable(drawn.getvalue()).encode()).decode()
